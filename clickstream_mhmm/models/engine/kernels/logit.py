"""Cluster membership by multinomial logit (eq. 3.1), on distinct covariate patterns.

    P(k | x) = exp(γ_k · x) / Σ_j exp(γ_j · x)

Coefficients lie flat as (K × columns). Newton's method leaves those of cluster 0 where they are.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import helper, inlined
from .lanes import (
    Lanes,
    Pointer,
    any_above,
    exp,
    fill,
    if_above,
    larger,
    log,
    smaller,
    spread,
)

FLOOR = 1e-20  # EM takes no probability below this: it can grow back, and new data stay possible
_DAMPING = 1e-12  # per session; keeps the step finite where a level separates the clusters
_LONGEST_STEP = 4.0
# A Newton step that moves no log-odds by more than d changes the curvature by at most e^(2d), so
# it is sure to ascend while e^(2d) − 2d − 1 < (2d)². Such a step needs no line search.
_SAFE_STEP = 0.89


class SparseDesign(NamedTuple):
    """The design matrix in compressed rows, one row per distinct covariate pattern."""

    starts: NDArray[np.int64]
    columns: NDArray[np.int64]
    values: NDArray[np.float64]
    sessions: NDArray[np.float64]  # (patterns,) total weight
    n_columns: int
    n_sessions: float
    reach: float  # the largest sum of a row's absolute values


@helper
def softmax(x: SparseDesign, n_clusters: int, gamma: Pointer, prior: Pointer) -> None:
    """Fill ``prior`` (patterns × K) with P(k | x)."""
    for row in range(len(x.sessions)):
        out = prior + row * n_clusters
        top = spread(-np.inf)
        total = spread(0.0)
        for k in range(n_clusters):
            score = spread(0.0)
            for entry in range(x.starts[row], x.starts[row + 1]):
                score += gamma[k * x.n_columns + x.columns[entry]] * x.values[entry]
            out[k] = score
            top = larger(top, score)
        for k in range(n_clusters):
            out[k] = exp(out[k] - top)
            total += out[k]
        total = 1.0 / total
        for k in range(n_clusters):
            out[k] *= total


@inlined
def _sum(size: int, values: Pointer) -> Lanes:
    total = spread(0.0)
    for i in range(size):
        total += values[i]
    return total


@helper
def _objective(size: int, assigned: Pointer, prior: Pointer) -> Lanes:
    total = spread(0.0)
    for i in range(size):
        total += assigned[i] * log(prior[i])
    return total


@helper
def _derivatives(
    x: SparseDesign,
    n_clusters: int,
    assigned: Pointer,
    prior: Pointer,
    score: Pointer,
    lower: Pointer,
) -> None:
    """The score and the lower triangle of the information, for clusters 1 and up."""
    size = (n_clusters - 1) * x.n_columns
    fill(score, size, 0.0)
    fill(lower, size * size, 0.0)
    for row in range(len(x.sessions)):
        p = prior + row * n_clusters
        entries = range(x.starts[row], x.starts[row + 1])
        sessions = _sum(n_clusters, assigned + row * n_clusters)
        for k in range(1, n_clusters):
            expected = p[k] * sessions
            for a in entries:
                i = (k - 1) * x.n_columns + x.columns[a]
                score[i] += (assigned[row * n_clusters + k] - expected) * x.values[a]
                for other in range(1, k + 1):
                    curvature = expected * ((1.0 if other == k else 0.0) - p[other]) * x.values[a]
                    block = lower + (i * size + (other - 1) * x.n_columns)
                    for b in entries:
                        block[x.columns[b]] += curvature * x.values[b]


@helper
def _solve(size: int, lower: Pointer, vector: Pointer, damping: float) -> Lanes:
    """Overwrite ``vector`` with (lower + damping)⁻¹ vector by L D Lᵀ; return the decrement."""
    decrement = spread(0.0)
    for j in range(size):
        # Column j of L goes above the diagonal, where it is contiguous.
        column = lower + j * size
        pivot = larger(lower[j * size + j], 0.0) + damping
        inverse = 1.0 / pivot
        for i in range(j + 1, size):
            entry = lower[i * size + j]
            row = lower + i * size
            column[i] = entry * inverse
            vector[i] -= column[i] * vector[j]
            for m in range(j + 1, i + 1):
                row[m] -= entry * column[m]
        decrement += vector[j] * vector[j] * inverse
        vector[j] *= inverse
    for j in range(size - 1, -1, -1):
        for i in range(j + 1, size):
            vector[j] -= lower[j * size + i] * vector[i]
    return decrement


@helper
def maximise_membership(
    x: SparseDesign,
    n_clusters: int,
    gamma: Pointer,
    assigned: Pointer,
    prior: Pointer,
    spare: Pointer,
    n_steps: int,
) -> None:
    """Raise Σ assigned log P(k | x) in place, from the ``prior`` that ``gamma`` gives.

    ``spare`` has room for (K × columns + 1)².
    """
    if x.n_columns == 1:
        for k in range(n_clusters):
            gamma[k] = log(larger(assigned[k] / _sum(n_clusters, assigned), FLOOR))
        return
    size = (n_clusters - 1) * x.n_columns
    cells = len(x.sessions) * n_clusters
    free = gamma + x.n_columns
    step = spare
    old = spare + size
    lower = spare + 2 * size
    for _ in range(n_steps):
        _derivatives(x, n_clusters, assigned, prior, step, lower)
        decrement = _solve(size, lower, step, _DAMPING * x.n_sessions)
        longest = spread(0.0)
        for i in range(size):
            old[i] = free[i]
            longest = larger(longest, larger(step[i], 0.0 - step[i]))
        length = if_above(decrement, 0.0, smaller(1.0, _LONGEST_STEP / longest), 0.0)
        if n_steps == 1 and not any_above(longest * x.reach, _SAFE_STEP):
            for i in range(size):
                free[i] = if_above(length, 0.0, old[i] + step[i], old[i])
            return
        least = _objective(cells, assigned, prior) - 1e-14 * x.n_sessions
        for attempt in range(12):
            for i in range(size):
                free[i] = if_above(length, 0.0, old[i] + length * step[i], old[i])
            softmax(x, n_clusters, gamma, prior)
            value = _objective(cells, assigned, prior)
            if not any_above(least, value):
                break
            length = if_above(least, value, length * (0.3 if attempt < 10 else 0.0), length)
        if not any_above(decrement, 1e-12 * x.n_sessions):
            break
