"""One state's log-normal stay, seen only as the interval that it falls in.

``shape`` holds the median and the spread σ, and ``chances`` the intervals' probabilities; both
step by ``n``, the number of states. With z = log(edge / median) / σ, a chance is Φ(z₁) − Φ(z₀).
"""

import math
from typing import Any

from . import helper
from .lanes import Pointer, erfc, exp, if_above, larger, log, spread, sqrt
from .logit import FLOOR

_ROOT_HALF = math.sqrt(0.5)
_DENSITY = 1 / math.sqrt(2 * math.pi)


@helper
def fill_chances(log_edges: Any, n: int, shape: Pointer, chances: Pointer) -> None:
    """Each is a difference of the tails on its own side of the median, which keeps its digits."""
    centre = log(shape[0])
    scale = _ROOT_HALF / shape[n]
    lower = spread(-1.0)
    lower_tail = spread(0.0)
    for interval in range(len(log_edges) - 1):
        upper = (log_edges[interval + 1] - centre) * scale
        tail = 0.5 * erfc(larger(upper, 0.0 - upper))
        below = if_above(upper, 0.0, 1.0 - tail, tail) - lower_tail
        chances[interval * n] = larger(if_above(lower, 0.0, lower_tail - tail, below), FLOOR)
        lower = upper
        lower_tail = tail


@helper
def carry_to_shape(
    log_edges: Any, n: int, shape: Pointer, by_chances: Pointer, by_shape: Pointer
) -> None:
    """The derivatives by the median and by σ, from those by the chances."""
    centre = log(shape[0])
    scale = 1.0 / shape[n]
    last = len(log_edges) - 1
    first_moment = spread(0.0)
    second_moment = spread(0.0)
    for edge in range(1, last + 1):
        z = (log_edges[edge] - centre) * scale
        above = by_chances[edge * n] if edge < last else spread(0.0)
        pull = (above - by_chances[(edge - 1) * n]) * _DENSITY * exp(-0.5 * z * z)
        first_moment += pull
        second_moment += pull * z
    by_shape[0] = first_moment * scale / shape[0]
    by_shape[n] = second_moment * scale


@helper
def update_shape(n_intervals: int, n: int, old: Pointer, counts: Pointer, shape: Pointer) -> None:
    """The M-step: the mean and variance of the log stays, each expected within its interval.

    On entry ``shape`` holds the derivatives by log median and log σ, which are Σ E[z] / σ and
    Σ (E[z²] − 1).
    """
    total = spread(1e-100)
    for interval in range(n_intervals):
        total += counts[interval * n]
    mean = shape[0] * old[n] / total
    square = 1.0 + shape[n] / total
    shape[0] = old[0] * exp(mean * old[n])
    shape[n] = old[n] * sqrt(larger(square - mean * mean, 0.0))
