"""Intervals for rates and their differences, which hold for rare events too."""

from statistics import NormalDist
from typing import Any

import numpy as np

from .checks import check_level


def normal_margin(level: float) -> float:
    """How many standard errors an interval reaches to each side: 1.96 for 0.95."""
    check_level(level)
    return NormalDist().inv_cdf((1 + level) / 2)


def wilson(rate: Any, n: Any, level: float = 0.95) -> Any:
    """The lower and the upper end of Wilson's interval, for a rate among ``n`` cases."""
    extra = normal_margin(level) ** 2 / n
    half = np.sqrt(extra * rate * (1 - rate) + extra**2 / 4)
    return ((rate + extra / 2 + np.array([-half, half])) / (1 + extra)).clip(0, 1)


def newcombe(first: Any, second: Any) -> dict[str, Any]:
    """Newcombe's interval for the first rate less the second, each as (rate, lower, upper)."""
    rate, lower, upper = first
    other, other_lower, other_upper = second
    return {
        "lower": rate - other - np.hypot(rate - lower, other_upper - other),
        "upper": rate - other + np.hypot(upper - rate, other - other_lower),
    }
