"""Standard errors of the membership coefficients, from the observed information or a sandwich."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...sequences import Array
from ...support.folds import Units
from ...support.parallel import in_parallel
from ..engine.batch_em import BatchEM, Evaluation, in_lanes
from ..engine.kernels import em
from ..mixture.parameters import log_softmax
from ..training import Estimate

MAX_FREE = 3000
_STEP = 1e-4
_BOUNDARY = 1e-3  # a probability with a smaller expected count is held fixed
_NO_INFORMATION = 1e-3  # a direction with less has a standard error above 30


class TooManyParameters(ValueError):
    """The observed information would not fit in memory."""


class Covariance(NamedTuple):
    """Of the coefficients of clusters 1 and up, in directions that the data do or do not bound."""

    bounded: Array  # (coefficients, m)
    unbounded: Array  # (coefficients, the other directions)
    matrix: Array  # (m, m)

    def between(self, contrasts: Array) -> Array:
        loadings = contrasts @ self.bounded
        return loadings @ self.matrix @ loadings.T

    def errors(self, contrasts: Array) -> Array:
        """The standard error of each row of weights on the coefficients."""
        known, unknown = (((contrasts @ part) ** 2).sum(axis=1) for part in self[:2])
        variances = self.between(contrasts).diagonal().clip(0)
        return np.where(unknown < 1e-4 * known, np.sqrt(variances), np.inf)


def _scores(batch: BatchEM, points: Array) -> Array:
    """Derivatives of the objective by the log-odds of each probability, and by the coefficients."""
    starts, work = batch.evaluate(points)
    end = batch.n_probabilities
    corpus = batch.corpus
    scores = batch.tied(starts.vectors[:, em.COUNTS])
    scores[:, :end] += batch.pseudocounts * (points[:, :end] > 0)
    scores[:, :end] -= points[:, :end] * batch.row_totals(scores) * batch.is_count[:end]
    surplus = work.assigned - work.prior * corpus.patterns.sessions[:, None, None]
    batch.gamma(scores)[:] = np.einsum("pc,pkl->lkc", corpus.matrix, surplus[..., : len(points)])
    return scores


def _moved(batch: BatchEM, point: Array, steps: Array) -> Array:
    """The point after each of some steps, which are in logarithms but for the coefficients."""
    end = batch.n_probabilities
    steps = batch.tied(steps.copy())
    steps[:, :end] = np.expm1(steps[:, :end]) * point[:end]
    return batch.normalised(point + steps)


def _free_entries(batch: BatchEM, point: Array, least: float) -> NDArray[np.int64]:
    """The places of the parameters that lie off a boundary and that no others determine."""
    end = batch.n_probabilities
    places = batch.places
    counts = batch.tied(batch.at(point).counts[None])[0, :end]
    is_free = batch.is_estimated.copy()
    is_free[:end] &= (counts + batch.pseudocounts[0] > least) & (point[:end] > 0)
    by_size = np.argsort(-counts, kind="stable")
    is_free[by_size[np.unique(places.rows[by_size], return_index=True)[1]]] = False  # baselines
    batch.gamma(is_free)[0] = False
    shapes, intervals = batch.stays
    is_seen = counts[intervals].sum(axis=1, keepdims=True) > least
    is_free[shapes] = batch.is_estimated[shapes] & is_seen & (point[shapes] > places.floors[shapes])
    is_free[intervals] = False
    free = np.flatnonzero(is_free)
    if len(free) > MAX_FREE:
        raise TooManyParameters(
            f"Standard errors take at most {MAX_FREE:,} free parameters, and this fit has "
            f"{len(free):,}. Use fit.bootstrap(), or conditional=True to treat the model as known."
        )
    return free


def nudged(batch: BatchEM, point: Array, step: float) -> Iterator[Evaluation]:
    """The E-step at a point, and then with each free parameter in turn moved by a step."""
    free = _free_entries(batch, point, _BOUNDARY * batch.corpus.weights.mean())
    steps = step * (np.append(-1, free)[:, None] == np.arange(batch.size))
    return batch.at_each(_moved(batch, point, steps), with_scores=True)


def _observed_information(batch: BatchEM, point: Array, least: float) -> tuple[Array, Array]:
    """Information on the coefficients of clusters 1 and up, with all else profiled out.

    Also (coefficients, size) how every entry follows a coefficient in that profile. The Hessian is
    the central difference of the exact score, which one E-step gives.
    """
    free = _free_entries(batch, point, least)
    n_other = int((free < batch.n_probabilities).sum())

    def columns(group: np.ndarray) -> Array:
        steps = _STEP * (group[:, None] == np.arange(batch.size))
        down, up = (_scores(batch, _moved(batch, point, s)) for s in (-steps, steps))
        return (down - up)[:, free] / (2 * _STEP)

    full = np.vstack(in_parallel(columns, in_lanes(free)))
    full = (full + full.T) / 2
    other = full[:n_other, :n_other]
    cross = full[n_other:, :n_other]
    follows = np.zeros((len(free) - n_other, batch.size))
    follows[:, free] = np.hstack(
        [-cross @ np.linalg.pinv(other, 1e-10, True), np.eye(len(follows))]
    )
    return follows[:, free] @ full[:, n_other:], follows


def _conditional_information(batch: BatchEM, point: Array) -> Array:
    """Σ_i (diag(p_i) - p_i p_iᵀ) ⊗ x_i x_iᵀ: the information if clusters were observed."""
    matrix = batch.corpus.matrix
    sessions = batch.corpus.patterns.sessions
    prior = np.exp(log_softmax(matrix @ batch.gamma(point).T)[0])
    clusters = range(1, prior.shape[1])
    weights = [
        [sessions * prior[:, k] * ((k == m) - prior[:, m]) for m in clusters] for k in clusters
    ]
    return np.block([[(matrix.T * weight) @ matrix for weight in row] for row in weights])


def _session_scores(batch: BatchEM, point: Array, directions: Array) -> Array:
    """(n, directions) the derivatives of each session's log-likelihood, less their mean."""
    steps = _STEP / abs(directions).max(axis=1, keepdims=True)
    down, up = (batch.classify(_moved(batch, point, s * directions))[0] for s in (-steps, steps))
    scores = np.transpose((up - down) / (2 * steps))
    return scores - np.average(scores, 0, batch.corpus.weights)


def covariance_of(fit: Estimate, conditional: bool = False) -> Covariance:
    """I⁻¹ or, unless all draws are single sessions, the sandwich I⁻¹ Var(score) I⁻¹."""
    n_others = fit.model.n_clusters - 1
    sessions = fit.sessions
    batch, point = fit.in_engine()
    if not (n_others and batch.is_estimated[-1]):
        n = n_others * len(fit.training.basis)
        return Covariance(np.eye(n), np.zeros((n, 0)), np.full((n, n), np.nan))
    units = Units.of(sessions.weights, sessions.visitors)
    # The engine has survey weights at a mean of 1, but not the whole weights of visitors.
    scale = units.row_weight[sessions.weights > 0].mean()
    if conditional:
        information = _conditional_information(batch, point)
    else:
        information, follows = _observed_information(
            batch, point, _BOUNDARY * scale / batch.corpus.scale
        )
    amounts, directions = np.linalg.eigh(information * batch.corpus.scale)
    known = amounts > _NO_INFORMATION * scale
    matrix = np.diag(1 / amounts[known])
    if not (conditional or units.are_plain_sessions) and known.any():
        scores = _session_scores(batch, point, directions[:, known].T @ follows)
        matrix = matrix @ units.covariance_of_sums(scores) @ matrix
    loadings = np.kron(np.eye(n_others), fit.training.basis) @ directions
    return Covariance(loadings[:, known], loadings[:, ~known], matrix)
