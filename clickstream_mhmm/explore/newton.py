"""Maximum likelihood for models of 0/1 pages, where an estimate may well be infinite.

Empty cells can let the likelihood rise for ever along some direction. The fitted probabilities
still converge, and the information vanishes in just those directions. So a term with no share in
them has its usual estimate and Wald test, and any other is tested by the likelihood ratio.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtrc

# Terms -> log-likelihood, gradient and information, each for an average visit.
Objective: TypeAlias = Callable[[NDArray], tuple[float, NDArray, NDArray]]

TESTS = ("wald", "likelihood_ratio")
NO_INFORMATION = 1e-10
FAR = 50.0  # exp(-FAR) is nothing beside 1


class Maximum(NamedTuple):
    terms: NDArray
    value: float
    information: NDArray


def maximise(objective: Objective, start: NDArray, without: int | None = None) -> Maximum:
    """Newton's method from a start; the term ``without`` is held at zero."""
    free = np.arange(len(start)) != without
    terms = start * free
    value, gradient, information = objective(terms)
    reach = 4.0
    for iteration in range(1000):
        ridge = np.eye(len(free)) * (1e-14 * information.trace() + 1e-30)
        step = np.linalg.solve(information * np.outer(free, free) + ridge, gradient * free)
        promise = step @ gradient
        step /= max(1, abs(step).max() / reach)
        while not (trial := objective(terms + step))[0] >= value - 1e-13:
            step /= 2
        reach = max(4.0, 2 * abs(step).max())
        terms = terms + step
        value, gradient, information = trial
        # A near tie among separated visits makes the last steps creep, to no effect on the fit.
        if promise < (1e-13 if iteration < 100 else 1e-9):
            return Maximum(terms, value, information)
    raise ValueError("The fit did not converge. Keep fewer pages, with keep_pages.")


def estimate_terms(
    objective: Objective,
    start: NDArray,
    visits: float,
    tested: NDArray[np.bool_],
    test: str,
) -> tuple[Maximum, pd.DataFrame]:
    """The fit, and by term: ``estimate``, ``se``, chi-square ``statistic``, ``p_value``, ``test``.

    The ``test`` is for the ``tested`` terms. An estimate that the data leave open is NaN.
    """
    best = maximise(objective, start)
    curvature, directions = np.linalg.eigh(best.information)
    informed = curvature > NO_INFORMATION
    finite = (directions[:, ~informed] ** 2).sum(axis=1) < 1e-6
    variance = directions[:, informed] ** 2 @ (1 / curvature[informed]) / visits
    se = np.where(finite, np.sqrt(variance), np.nan)
    statistic = (best.terms / se) ** 2
    refitted = ~finite | (tested & (test == "likelihood_ratio"))
    for term in np.flatnonzero(refitted).tolist():
        smaller = maximise(objective, best.terms, term)
        statistic[term] = max(0, 2 * visits * (best.value - smaller.value))
    # If the fit is as good with the term at zero, nothing drives it to either infinity.
    unbounded = np.where(statistic > 1e-3, np.copysign(np.inf, best.terms), np.nan)
    return best, pd.DataFrame(
        {
            "estimate": np.where(finite, best.terms, unbounded),
            "se": se,
            "statistic": statistic,
            "p_value": chdtrc(1, statistic),
            "test": np.take(TESTS, refitted),
        }
    )
