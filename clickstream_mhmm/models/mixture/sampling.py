"""Random walks through a cluster, all sessions a click at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...sequences import MAX_STAY, MISSING, Array
from ..engine.corpus import ModelCluster
from ..engine.observations import LEAVE, MEDIAN, SPREAD, Family


class RowSampler:
    """Draws from many rows of a stochastic matrix in one search."""

    def __init__(self, matrix: NDArray[Any], rng: np.random.Generator) -> None:
        cumulative = matrix.cumsum(axis=1)
        self.edges = (cumulative / cumulative[:, -1:] + np.arange(len(matrix))[:, None]).ravel()
        self.width = matrix.shape[1]
        self.rng = rng

    def draw(self, rows: NDArray[Any]) -> NDArray[Any]:
        return np.searchsorted(self.edges, rows + self.rng.random(len(rows)), "right") % self.width


def walk(
    cluster: ModelCluster,
    family: Family,
    sessions: NDArray[np.int64],
    lengths: NDArray[Any],
    rng: np.random.Generator,
) -> list[list[NDArray[Any]]]:
    """For each place in a session: the sessions that reach it, their pages, channels and stays.

    A session ends after its length or, in a model with exits, when it leaves.
    """
    move = RowSampler(cluster.transition, rng)
    emit = RowSampler(cluster.emission, rng)
    channels = [RowSampler(table, rng) for table in cluster.extras[: len(family.channels)]]
    state = RowSampler(cluster.initial[None], rng).draw(np.zeros(len(sessions), int))
    last = before_last = np.full(len(sessions), MISSING)
    steps: list[list[NDArray[Any]]] = []
    while len(sessions):
        page = emit.draw(state)
        if cluster.back is not None and len(steps) >= 2:
            page = np.where(rng.random(len(page)) < cluster.back, before_last, page)
            state = state if family.hidden else page
        going_on = lengths > len(steps) + 1
        if family.exits:
            going_on = rng.random(len(state)) >= cluster.extras[-1][state, LEAVE]
        steps.append([sessions, page, *(channel.draw(state) for channel in channels)])
        if cluster.stays is not None and family.stay_unit:
            seconds = _stays(cluster.stays[state], family.stay_unit, rng)
            steps[-1].append(np.where(going_on, seconds, np.nan))
        sessions = sessions[going_on]
        lengths = lengths[going_on]
        state = move.draw(state[going_on])
        before_last = last[going_on]
        last = page[going_on]
    return steps


def _stays(shapes: Array, unit: float, rng: np.random.Generator) -> Array:
    seconds = rng.lognormal(np.log(shapes[:, MEDIAN]), shapes[:, SPREAD])
    return np.minimum(np.rint(seconds / unit), MAX_STAY // unit) * unit
