"""EM for eight starts at once, plain or with safeguarded momentum.

With momentum, the next point lies beyond the EM update, along the line from the update before
(Nesterov's scheme, on the square roots of the probabilities). A point that lowers the objective is
thrown away and the momentum starts again from a plain update, so the accepted points never descend.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import helper, kernel
from .forward_backward import Buffers, e_step
from .lanes import (
    WIDTH,
    Lanes,
    Pointer,
    any_above,
    fill,
    if_above,
    larger,
    log,
    pointer,
    smaller,
    spread,
    sqrt,
)
from .logit import SparseDesign, maximise_membership, softmax
from .stays import carry_to_shape, fill_chances, update_shape
from .table import carry_back, compute_rows
from .tree import Forest

# The vectors and the numbers that a start carries from one call to the next.
POINT, ACCEPTED, COUNTS, UPDATE, N_VECTORS = range(5)
OBJECTIVE, LOG_LIKELIHOOD, ITERATIONS, MOMENTUM_AGE, QUIET, RUNNING, WEIGHTING, N_NUMBERS = range(8)

PATIENCE = 8  # fresh momentum moves slowly, so one small gain proves nothing


class ParameterMap(NamedTuple):
    """Where each parameter lies: the clusters' probabilities, then the membership coefficients."""

    n_states: NDArray[np.int64]  # (K,)
    blocks: NDArray[np.int64]  # (K + 1,) where each cluster starts, then the coefficients
    rows: NDArray[np.uint32]  # entries with one number sum to 1; len(rows) marks a free one
    floors: NDArray[np.float64]
    tables: NDArray[np.int64]  # (K + 1,) like blocks, but with room for every token's row
    terms: NDArray[np.uint32]  # (n, 3) how those rows are computed
    ties: NDArray[np.int64]  # (n, 2) an entry that is a copy, and its original
    held: NDArray[np.int64]  # the entries that keep their starting values
    stays: NDArray[np.int64]  # (n, 3) each stay's shape, its chances, and their stride
    log_edges: NDArray[np.float64]  # of the stays' intervals


class RunOptions(NamedTuple):
    n_steps: int  # E-steps in this call
    max_iter: int
    min_gain: float  # in nats an iteration; -inf never converges
    accelerate: bool
    with_entropy: bool


@helper
def _normalise(places: ParameterMap, values: Pointer, old: Pointer, totals: Pointer) -> None:
    """Scale each row to sum to 1. Zeros of ``old`` stay, and so does a row with nothing in it."""
    rows = places.rows
    fill(totals, len(rows), 0.0)
    for i in range(len(rows)):
        totals[rows[i]] += values[i]
    totals[len(rows)] = 1.0
    for i in range(len(rows)):
        share = if_above(totals[rows[i]], 1e-200, values[i] / totals[rows[i]], old[i])
        values[i] = if_above(old[i], 0.0, larger(share, places.floors[i]), 0.0)


@helper
def _stay_at(places: ParameterMap, stay: int) -> tuple[int, int, int]:
    return places.stays[stay, 0], places.stays[stay, 1], places.stays[stay, 2]


@helper
def _fill_tables(places: ParameterMap, point: Pointer, tables: Pointer) -> None:
    """Before the E-step: every token's probability in every state."""
    for stay in range(len(places.stays)):
        shape, chances, stride = _stay_at(places, stay)
        fill_chances(places.log_edges, stride, point + shape, point + chances)
    for k, n in enumerate(places.n_states):
        own = tables + places.tables[k]
        size = places.blocks[k + 1] - places.blocks[k]
        for i in range(size):
            own[i] = point[places.blocks[k] + i]
        fill(own + size, places.tables[k + 1] - places.tables[k] - size, 0.0)
        fill(own + size, n, 1.0)
        compute_rows(places.terms, n, own + (n + n * n))


@helper
def _carry_back(
    places: ParameterMap, point: Pointer, tables: Pointer, by_tables: Pointer, slope: Pointer
) -> None:
    """After the E-step: the derivative by each parameter, from those by the tokens."""
    for k, n in enumerate(places.n_states):
        emission = places.tables[k] + n + n * n
        carry_back(places.terms, n, tables + emission, by_tables + emission)
        for i in range(places.blocks[k + 1] - places.blocks[k]):
            slope[places.blocks[k] + i] = by_tables[places.tables[k] + i]
    for stay in range(len(places.stays)):
        shape, chances, stride = _stay_at(places, stay)
        carry_to_shape(places.log_edges, stride, point + shape, slope + chances, slope + shape)


@helper
def _judge(numbers: NDArray[np.float64], found: NDArray[np.float64], options: RunOptions) -> None:
    """Accept or refuse each lane's point, from its objective and log-likelihood in ``found``.

    Leaves in ``found`` whether the point is accepted, and the momentum for the next.
    """
    for lane in range(WIDTH):
        state = numbers[:, lane]
        gain = found[0, lane] - state[OBJECTIVE]
        accepted = state[RUNNING] > 0 and (gain >= 0 or state[MOMENTUM_AGE] <= 1)
        if accepted:
            state[OBJECTIVE] = found[0, lane]
            state[LOG_LIKELIHOOD] = found[1, lane]
            state[QUIET] = state[QUIET] + 1 if gain < options.min_gain else 0
        if state[RUNNING] > 0:
            state[ITERATIONS] += 1
            state[MOMENTUM_AGE] = state[MOMENTUM_AGE] + 1 if accepted and options.accelerate else 0
            converged = state[QUIET] >= (PATIENCE if options.accelerate else 1)
            spent = state[ITERATIONS] >= options.max_iter
            state[RUNNING] = not (converged or spent or state[OBJECTIVE] == -np.inf)
        age = state[MOMENTUM_AGE]
        found[0, lane] = accepted
        found[1, lane] = max(0.0, (age - 1) / (age + 2))


@helper
def _log_prior(size: int, pseudocounts: Pointer, theta: Pointer) -> Lanes:
    total = spread(0.0)
    for i in range(size):
        if any_above(pseudocounts[i], 0.0):
            total += pseudocounts[i] * log(theta[i])
    return total


@helper
def m_step(
    places: ParameterMap,
    patterns: SparseDesign,
    old: Pointer,
    slope: Pointer,
    new: Pointer,
    work: Buffers,
    spare: Pointer,
    n_newton: int,
) -> None:
    """Fill ``new``: each row's expected counts over their sum, then the logit's coefficients."""
    n_probabilities = len(places.rows)
    n_clusters = len(places.n_states)
    for i in range(n_probabilities):
        new[i] = old[i] * slope[i] + pointer(work.pseudocounts)[i]
    for tie in places.ties:
        new[tie[1]] += new[tie[0]]
    for tie in places.ties:
        new[tie[0]] = new[tie[1]]
    for stay in range(len(places.stays)):
        shape, chances, stride = _stay_at(places, stay)
        update_shape(len(places.log_edges) - 1, stride, old + shape, new + chances, new + shape)
    _normalise(places, new, old, spare)
    gamma = new + n_probabilities
    assigned = pointer(work.assigned)
    prior = pointer(work.prior)
    for i in range(n_clusters * patterns.n_columns):
        gamma[i] = old[n_probabilities + i]
    maximise_membership(patterns, n_clusters, gamma, assigned, prior, spare, n_newton)


@kernel
def advance(
    forest: Forest,
    patterns: SparseDesign,
    places: ParameterMap,
    options: RunOptions,
    vectors: NDArray[np.float64],
    numbers: NDArray[np.float64],
    work: Buffers,
    scratch: NDArray[np.float64],
) -> None:
    """Run up to ``options.n_steps`` iterations on ``vectors`` (N_VECTORS, P, WIDTH), in place.

    POINT is evaluated next. ACCEPTED is the last point that was kept, COUNTS its expected counts,
    UPDATE its EM update, and ``numbers`` (N_NUMBERS, WIDTH) describe it.
    """
    size = vectors.shape[1]
    n_probabilities = len(places.rows)
    n_clusters = len(places.n_states)
    point = pointer(vectors[POINT])
    accepted = pointer(vectors[ACCEPTED])
    counts = pointer(vectors[COUNTS])
    update = pointer(vectors[UPDATE])
    found = pointer(scratch)
    prior = pointer(work.prior)
    tables = pointer(work.tables[0])
    by_tables = pointer(work.tables[1])
    slope = found + 2
    new = found + (2 + size)
    spare = found + (2 + 2 * size)
    for _ in range(options.n_steps):
        softmax(patterns, n_clusters, point + n_probabilities, prior)
        _fill_tables(places, point, tables)
        found[1] = e_step(
            forest, places.n_states, places.tables, tables, by_tables, work, options.with_entropy
        )
        _carry_back(places, point, tables, by_tables, slope)
        found[0] = found[1] + _log_prior(n_probabilities, pointer(work.pseudocounts), point)
        _judge(numbers, scratch, options)
        keep = found[0]
        momentum = found[1]

        for i in range(size):
            accepted[i] = if_above(keep, 0.0, point[i], accepted[i])
        for i in range(n_probabilities):
            counts[i] = if_above(keep, 0.0, point[i] * slope[i], counts[i])
        if options.max_iter == 0:
            return
        m_step(places, patterns, point, slope, new, work, spare, 1 if options.accelerate else 100)

        for i in range(size):
            before = update[i]
            after = if_above(keep, 0.0, new[i], update[i])
            if i < n_probabilities:
                root = sqrt(after) + momentum * (sqrt(after) - sqrt(before))
                beyond = root * root
            else:
                beyond = after + momentum * smaller(larger(after - before, -1.0), 1.0)
            update[i] = after
            point[i] = if_above(momentum, 0.0, beyond, after)
        if options.accelerate:
            _normalise(places, point, update, spare)
        for i in places.held:
            point[i] = accepted[i]
        if not any_above(pointer(numbers)[RUNNING], 0.0):
            return
