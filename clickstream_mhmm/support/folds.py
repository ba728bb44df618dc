"""Random splits of weighted sessions, for holding some out."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

_MOST_DRAWS = 10**9  # NumPy's limit for drawing without replacement


def survey_scale(weights: NDArray[np.float64]) -> float:
    """The mean of survey weights, whose scale says nothing; 1 for whole weights, which count."""
    return float(weights[weights > 0].mean()) if (weights % 1).any() else 1.0


class Units(NamedTuple):
    """The independent draws behind weighted rows.

    Whole weights are frequencies: a row of weight 3 is three draws. Any others are survey weights,
    which travel with their row. Rows of one group, such as a visitor, are a single draw.
    """

    of_row: NDArray[np.int64]  # (n,) the unit of each row
    copies: NDArray[np.int64]  # (units,) how many draws each stands for
    row_weight: NDArray[np.float64]  # (n,) a row's weight in one draw

    @classmethod
    def of(cls, weights: NDArray[np.float64], groups: NDArray[np.int64] | None = None) -> Self:
        if groups is None or groups.max() + 1 == len(groups):
            groups = np.arange(len(weights))
            if (weights % 1 == 0).all() and weights.sum() < _MOST_DRAWS:
                return cls(groups, weights.astype(np.int64), np.ones(len(weights)))
        return cls(groups, (np.bincount(groups, weights) > 0).astype(np.int64), weights)

    @property
    def are_plain_sessions(self) -> bool:
        """Whether every draw is one session that counts once."""
        return len(self.copies) == len(self.of_row) and bool((self.row_weight == 1).all())

    def weights(self, copies: NDArray[np.int64]) -> NDArray[np.float64]:
        """The rows' weights if the units were drawn so many times."""
        return copies[self.of_row] * self.row_weight

    def resample(self, rng: np.random.Generator) -> NDArray[np.float64]:
        """The rows' weights after as many draws as there are, with replacement."""
        return self.weights(rng.multinomial(self.copies.sum(), self.copies / self.copies.sum()))

    def covariance_of_sums(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """(p, p) sampling covariance of the weighted sums of (n, p) values that sum to zero."""
        totals = np.array([np.bincount(self.of_row, self.row_weight * v) for v in values.T])
        n_draws = self.copies.sum()
        return (totals * self.copies) @ totals.T * n_draws / max(1, n_draws - 1)


def deal_folds(
    weights: NDArray[np.float64],
    n_folds: int,
    rng: np.random.Generator,
    groups: NDArray[np.int64] | None = None,
) -> NDArray[np.float64]:
    """(n_folds, n) each row's weight in folds that hold equally many whole ``Units``."""
    units = Units.of(weights, groups)
    left = units.copies
    folds = np.empty((n_folds, len(weights)))
    for fold in range(n_folds):
        drawn = rng.multivariate_hypergeometric(left, left.sum() // (n_folds - fold))
        folds[fold] = units.weights(drawn)
        left = left - drawn
    return folds
