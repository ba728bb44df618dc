"""Random walks through cluster k, all sessions a click at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...sequences import MAX_STAY, MISSING
from .parameters import Parameters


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
    model: Parameters,
    k: int,
    sessions: NDArray[np.int64],
    lengths: NDArray[Any],
    rng: np.random.Generator,
) -> list[list[NDArray[Any]]]:
    """For each place in a session: the sessions that reach it, their pages, channels and stays.

    A session ends after its length or, in a model with exits, when it leaves.
    """
    move = RowSampler(model.transition[k], rng)
    emit = RowSampler(model.emission[k], rng)
    channels = [RowSampler(tables[k], rng) for tables in model.channels.values()]
    state = RowSampler(model.initial[k][None], rng).draw(np.zeros_like(sessions))
    last = before_last = np.full(len(sessions), MISSING)
    steps: list[list[NDArray[Any]]] = []
    while len(sessions):
        page = emit.draw(state)
        if model.back is not None and len(steps) >= 2:
            page = np.where(rng.random(len(page)) < model.back[k], before_last, page)
            state = state if model.hidden else page
        going_on = lengths > len(steps) + 1
        if model.exits:
            going_on = rng.random(len(state)) >= model.exits[k][state]
        steps.append([sessions, page, *(channel.draw(state) for channel in channels)])
        if model.stays:
            median, spread = model.stays[k][state].T
            unit = model.stay_unit
            ticks = np.rint(rng.lognormal(np.log(median), spread) / unit).clip(0, MAX_STAY // unit)
            steps[-1].append(np.where(going_on, ticks * unit, np.nan))
        sessions = sessions[going_on]
        lengths = lengths[going_on]
        state = move.draw(state[going_on])
        before_last = last[going_on]
        last = page[going_on]
    return steps
