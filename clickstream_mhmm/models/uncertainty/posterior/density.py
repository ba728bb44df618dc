"""The posterior density in coordinates without bounds, and its gradient from the E-step.

    coordinates                                                   prior
    log-odds against the largest entry of a row of probabilities  Dirichlet
    the same for the clusters' intercepts                         Dirichlet
    the slopes of clusters 1 and up                               normal
    the logarithms of a stay's median and spread                  normal

The derivative of the log-likelihood by the logarithm of a probability is its expected count
(Fisher's identity). So one E-step gives the gradient at eight points, whatever the family.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from scipy.special import gammaln

from ....sequences import Array
from ...engine.batch_em import BatchEM
from ...engine.kernels import em
from ...engine.kernels.logit import FLOOR

Height: TypeAlias = tuple[Array, Array]  # a log-density (n,) and its gradient (n, d)

_WIDE = 2.5  # the prior deviation of a slope, and of the logarithm of a stay's median
_USUAL_STAY = 60.0  # seconds
_TINY = 1e-300


class Normal:
    """The distribution of ``mean + z @ scale``, for standard normal z."""

    def __init__(self, mean: Array, scale: Array) -> None:
        self.mean = mean
        self.inverse = np.linalg.inv(scale)
        self.constant = np.linalg.slogdet(self.inverse / np.sqrt(2 * np.pi))[1]

    def __call__(self, x: Array) -> Height:
        z = (x - self.mean) @ self.inverse
        return self.constant - (z**2).sum(axis=1) / 2, -z @ self.inverse.T


class Density:
    """Likelihood times prior, at eight rows of coordinates x.

    What is fixed or zero at ``point`` stays so. ``prior`` has the concentration of each part.
    """

    def __init__(self, batch: BatchEM, point: Array, prior: Mapping[str, float]) -> None:
        self.batch = batch
        self.point = point.copy()
        gamma = batch.gamma(self.point)
        gamma -= gamma[0].copy()
        self.originals = np.arange(batch.size)
        self.is_logit = self.originals >= batch.n_probabilities
        copies, originals = batch.places.ties.T
        self.originals[copies] = originals
        # Entries of one row share a number; so do the coefficients of one column of the design.
        rows = np.append(batch.places.rows, batch.size + np.indices(gamma.shape)[1])

        alpha = np.zeros(batch.size)
        for part, concentration in prior.items():
            alpha[np.hstack(batch.entries(part))] = concentration
        batch.gamma(alpha)[:, 1:] = 0
        alpha *= batch.is_estimated & (self.is_logit | (point > 0))
        order = np.lexsort([-point, rows])
        self.shares = order[alpha[order] > 0]
        self.alpha = alpha[self.shares]
        self.floors = FLOOR * (alpha[self.originals] > 0)
        _, self.baselines, self.row = np.unique(rows[self.shares], True, True)
        self.odds = np.delete(np.arange(len(self.shares)), self.baselines)
        totals = np.add.reduceat(self.alpha, self.baselines)
        self.constant = gammaln(totals).sum() - gammaln(self.alpha).sum()

        mean, deviation = np.zeros((2, batch.size))
        batch.gamma(deviation)[1:, 1:] = _WIDE
        for median, _, stride in batch.places.stays:
            both = [median, median + stride]
            rows[both] = both
            mean[median] = np.log(_USUAL_STAY)
            deviation[both] = _WIDE, 1
        self.others = own = np.flatnonzero(deviation * batch.is_estimated)
        # Slopes against one cluster correlate by ½, so that it does not matter which one it is.
        correlation = (np.equal.outer(rows[own], rows[own]) + np.eye(len(own))) / 2
        self.normal = Normal(mean[own], np.linalg.cholesky(correlation).T * deviation[own])
        self.is_drawn = (alpha + deviation > 0) & batch.is_estimated
        self.size = len(self.odds) + len(own)

    def _by_row(self, values: Array, operation: Any = np.add) -> Array:
        return operation.reduceat(values, self.baselines, axis=-1)[..., self.row]

    def _logs(self, x: Array) -> Array:
        """(n, batch.size) the logarithm of each probability and stay, and the coefficients."""
        odds = np.zeros((len(x), len(self.shares)))
        logs = np.zeros((len(x), self.batch.size))
        odds[:, self.odds] = x[:, : len(self.odds)]
        logs[:, self.shares] = odds - self._by_row(odds, np.logaddexp)
        logs[:, self.others] = x[:, len(self.odds) :]
        return logs

    def _points(self, logs: Array) -> Array:
        drawn = np.where(self.is_logit, logs, np.exp(logs) + _TINY)
        return np.where(self.is_drawn, drawn, self.point)[:, self.originals]

    def points(self, x: Array) -> Array:
        """The engine's vectors, (n, batch.size)."""
        return self._points(self._logs(x))

    def coordinates(self, points: Array) -> Array:
        """The reverse of ``points``."""
        logs = np.where(self.is_logit, points, np.log(points.clip(_TINY)))
        gamma = self.batch.gamma(logs)
        gamma -= gamma[:, :1].copy()
        odds = logs[:, self.shares] - logs[:, self.shares[self.baselines][self.row]]
        return np.hstack([odds[:, self.odds], logs[:, self.others]])

    def __call__(self, x: Array, power: float = 1.0) -> Height:
        """With the likelihood to a ``power``. At 0 this is the prior, which integrates to 1."""
        batch = self.batch
        corpus = batch.corpus
        logs = self._logs(x)
        # The fast sweeps would lose a state whose probability is next to nothing.
        starts, work = batch.evaluate(self._points(logs) + self.floors)
        scores = batch.tied(starts.vectors[:, em.COUNTS])
        surplus = work.assigned - work.prior * corpus.patterns.sessions[:, None, None]
        batch.gamma(scores)[:] = surplus.T @ corpus.matrix

        # In these coordinates a Dirichlet density is Π p^α / B(α), so α adds to the counts.
        shares = logs[:, self.shares]
        counts = power * scores[:, self.shares] + self.alpha
        by_shares = counts - np.exp(shares) * self._by_row(counts)
        value, by_others = self.normal(logs[:, self.others])
        value += shares @ self.alpha + self.constant + power * starts.numbers[:, em.LOG_LIKELIHOOD]
        by_others += power * scores[:, self.others]
        return value, np.hstack([by_shares[:, self.odds], by_others])
