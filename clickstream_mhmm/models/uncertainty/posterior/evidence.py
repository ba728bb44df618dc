"""The evidence p(data | model), by bridge sampling along a ladder of densities.

The rungs are reference^(1 − β) × (likelihood × prior)^β, for a reference that integrates to 1. Each
pair of neighbours gives the ratio of their integrals, and the product of these is the evidence.
There are two references, as neither serves for every posterior.

A normal density near the posterior is a few rungs away. It has one labelling, so the chains are
kept to the fit's, and the result is multiplied by the number of labellings. That fails where the
data are so weak that labels switch all the time, as the chains then hardly move.

The prior treats all labellings alike, and needs no such care. That fails where the data are so
strong that chains which come up from the prior end in local optima.
"""

from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from ....sequences import Array
from ....support.parallel import progress_bar
from .density import Normal
from .hamiltonian import Chains
from .labels import Labels

_RUNG = 0.7  # the distance between rungs, in deviations of the log-ratio of their densities
_GOOD_ENOUGH = 1.0  # nats of error


class Evidence(NamedTuple):
    error: float
    log_value: float


def _ladder(rung: Any, chains: Chains, n_draws: int, bar: Any, is_inside: Any = None) -> Evidence:
    """Each chain goes down to the reference and up again, on the densities ``rung(x, power)``.

    Chains that lag behind give too much on the way down, and too little on the way up. So the error
    holds half the gap between the two, besides the scatter among the chains.
    """
    chains = deepcopy(chains)
    n = max(10, n_draws // 20)

    def log_ratios(beta: float) -> Array:
        target = partial(rung, power=beta)
        chains.run(target, n // 2, bar, True, is_inside)
        draws = chains.run(target, n, bar, False, is_inside)
        chains.learn_scale(4 * n)
        return np.array([rung(x, 1)[0] - rung(x, 0)[0] for x in draws])

    beta = 1.0
    here = log_ratios(beta)
    totals = np.zeros((2, len(chains.x)))
    for total, sign in zip(totals, (-1, 1), strict=True):
        while abs(step := np.clip(sign * _RUNG / (here.std() + 1e-9), -beta, 1 - beta)) > 0:
            beta += step
            there = log_ratios(beta)
            # The bridge is the geometric mean of the two rungs.
            total += sign * (logsumexp(step / 2 * here, 0) - logsumexp(-step / 2 * there, 0))
            here = there
    down, up = totals.mean(axis=1)
    scatter = totals.var(axis=1, ddof=1).mean() / totals.size
    return Evidence(np.sqrt(scatter + (down - up) ** 2 / 4), totals.mean())


def _from_prior(labels: Labels, chains: Chains, draws: Array, bar: Any) -> Evidence:
    return _ladder(labels.density, chains, len(draws), bar)


def _from_normal(labels: Labels, chains: Chains, draws: Array, bar: Any) -> Evidence:
    mean = draws.mean(axis=(0, 1))
    trials = mean + chains.rng.normal(size=draws.shape) @ chains.scale
    n_inside = sum(labels.are_in_order(x).sum() for x in trials)
    if not n_inside:
        return Evidence(np.inf, np.nan)
    inside = n_inside / trials[..., 0].size  # of the normal density
    normal = Normal(mean, chains.scale)

    def rung(x: Array, power: float) -> list[Array]:
        return [a + power * (b - a) for a, b in zip(normal(x), labels.density(x), strict=True)]

    found = _ladder(rung, chains, len(draws), bar, labels.are_in_order)
    error = np.sqrt(found.error**2 + (1 - inside) / n_inside)
    return Evidence(error, found.log_value + np.log(inside) + labels.log_count)


def evidence(
    labels: Labels, chains: Chains, draws: Array, switching: float, progress: bool
) -> Evidence:
    """From the reference that suits the share of iterations ``switching`` labels, or the better.

    The ``chains`` and their ``draws`` (n, 8, d) have the fit's labels.
    """
    ways = (_from_prior, _from_normal) if switching > 1 / 2 else (_from_normal, _from_prior)
    with progress_bar("Evidence", None, progress, "draws") as bar:
        first, second = (partial(way, labels, chains, draws, bar) for way in ways)
        found = first()
        return found if found.error < _GOOD_ENOUGH else min(found, second())
