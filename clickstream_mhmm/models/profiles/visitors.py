"""Sessions by visitor: what their weights mean, and samples of whole visitors."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ...sequences import Array, Sequences
from ...support.folds import Units

_SAMPLE_SESSIONS = 10_000
_SAMPLE_VISITORS = 500
_SEED = 7_340_033  # not a usual one, which may also have drawn the clusters of simulated sessions


def varies(values: ArrayLike, visitors: NDArray[np.int64]) -> bool:
    """Whether any visitor has two different values."""
    return pd.Series(values).groupby(visitors).nunique().max() > 1


def repeats(weights: Array, visitors: NDArray[np.int64]) -> Array:
    """(n,) how many times its visitor had each session.

    Whole weights that vary within visitors are such counts. Any others say how many people a
    visitor stands for, and are no evidence that anybody did the same thing twice.
    """
    are_counts = not (weights % 1).any() and varies(weights, visitors)
    return weights if are_counts else np.ones(len(weights))


def sample_of(sessions: Sequences) -> Sequences:
    """Whole visitors at random, with about 10,000 sessions; all of them if there are fewer."""
    units = Units.of(sessions.weights, sessions.visitors)
    share = max(_SAMPLE_SESSIONS / len(sessions), _SAMPLE_VISITORS / len(units.copies))
    return sessions[np.random.default_rng(_SEED).random(len(units.copies))[units.of_row] < share]
