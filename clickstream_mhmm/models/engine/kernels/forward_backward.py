"""The E-step: forward-backward on a forest of prefixes, for eight starts at once.

At a node reached by token y, in a cluster with parameters (π, A, B),

    alpha(i) = predicted_parent(i) B[i, y],    predicted(j) = Σ_i alpha(i) A[i, j],

from predicted_root = π. The backward pass finds the derivative of the log-likelihood by each
alpha. That is the textbook's β, summed over the sessions below the node with weights
P(cluster | session), and a parameter times its derivative is its expected count. A cluster's
parameters lie flat as π (S), A (S × S) and Bᵀ (tokens × S).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import helper, inlined
from .in_logarithms import backward_sweep, forward_sweep
from .lanes import (
    LOG_2,
    Lanes,
    Pointer,
    exponent,
    fill,
    if_above,
    larger,
    log,
    pointer,
    power_of_two,
    registers,
    smaller,
    spread,
)
from .tree import ANCHOR, FIRST_CASE, FIRST_END, FIRST_NODE, PARENT, TOKEN, Forest

_SMALLEST = 1e-270  # a rescaled likelihood below this counts as zero
_LARGEST = 1e280  # bounds the derivative at unreachable states, where it could grow to infinity


class Buffers(NamedTuple):
    """Scratch arrays, each with the lanes as its last axis; ``widest`` is the forest's."""

    predicted: NDArray[np.float64]  # (all states × widest)
    shifts: NDArray[np.float64]  # (K, widest) powers of two taken out of a rescaled node
    end_values: NDArray[np.float64]  # (K, widest) P(session | cluster), then its derivative
    derivative: NDArray[np.float64]  # (most states × widest) of `predicted`
    spare: NDArray[np.float64]  # ((most states + 5)² + 3K)
    prior: NDArray[np.float64]  # (patterns, K) P(cluster | covariates)
    assigned: NDArray[np.float64]  # (patterns, K) expected sessions
    cluster_entropy: NDArray[np.float64]  # (1,)
    tables: NDArray[np.float64]  # (2, size) each cluster's π, A and tokens, and their derivatives
    pseudocounts: NDArray[np.float64]  # (probabilities,) of each lane's Dirichlet prior
    shares: NDArray[np.float64]  # (cases or 1,) each lane's multiple of a case's weight
    scores: NDArray[np.float64]  # (cases or 0, 2) a case's log-likelihood and likeliest cluster


@inlined
def _multiply(
    n: int, block: int, vector: Pointer, matrix: Pointer, along: int, across: int, out: Pointer
) -> None:
    """``out[j] = Σ_i vector[i] matrix[i × along + j × across]``, with ``block`` sums under way.

    A lone sum would wait for each of its additions. The last block overlaps the one before it.
    """
    sums = registers()
    for start in range(0, n, block):
        first = min(start, n - block)
        for j in range(block):
            sums[j] = vector[0] * matrix[(first + j) * across]
        for i in range(1, n):
            for j in range(block):
                sums[j] += vector[i] * matrix[i * along + (first + j) * across]
        for j in range(block):
            out[first + j] = sums[j]


@inlined
def _add_products(n: int, group: int, left: Pointer, right: Pointer, matrix: Pointer) -> None:
    """Add the outer products of ``group`` pairs of vectors in one pass over the matrix."""
    factors = registers()
    for i in range(n):
        for pair in range(group):
            factors[pair] = left[pair * n + i]
        for j in range(n):
            total = matrix[i * n + j]
            for pair in range(group):
                total += factors[pair] * right[pair * n + j]
            matrix[i * n + j] = total


@inlined
def _forward(n: int, block: int, group: int, local: Pointer, given: Any) -> None:
    theta, nodes, ends, buffers = given
    predicted, shifts, end_values, _, _ = buffers
    alpha = local
    transition = local + n
    emission = theta + (n + n * n)
    for i in range(n * n):
        transition[i] = theta[n + i]
    for i in range(n):
        predicted[i] = theta[i]
    for node in range(1, len(nodes)):
        parent = nodes[node, PARENT]
        before = predicted + parent * n
        emitted = emission + nodes[node, TOKEN] * n
        for i in range(n):
            alpha[i] = before[i] * emitted[i]
        if nodes[node, ANCHOR] == node:  # rescale, by a power of two so that no digit is lost
            total = spread(0.0)
            for i in range(n):
                total += alpha[i]
            shifts[node] = shifts[nodes[parent, ANCHOR]] + exponent(total)
            for i in range(n):
                alpha[i] *= power_of_two(0.0 - exponent(total))
        _multiply(n, block, alpha, transition, n, 1, predicted + node * n)
    for end in range(len(ends)):
        before = predicted + ends[end, PARENT] * n
        emitted = emission + ends[end, TOKEN] * n
        total = before[0] * emitted[0]
        for i in range(1, n):
            total += before[i] * emitted[i]
        end_values[end] = total


@inlined
def _backward(n: int, block: int, group: int, local: Pointer, given: Any) -> None:
    """Add to the gradient; ``derivative`` is all zero on entry and on return."""
    theta, nodes, ends, buffers = given
    predicted, shifts, end_values, derivative, gradient = buffers
    alphas = local
    afters = local + group * n
    beta = afters + group * n
    d_transition = beta + n
    fill(local, 2 * group * n, 0.0)
    transition = theta + n
    emission = theta + (n + n * n)
    d_emission = gradient + (n + n * n)
    for i in range(n * n):
        d_transition[i] = gradient[n + i]
    for end in range(len(ends)):
        before = ends[end, PARENT] * n
        token = ends[end, TOKEN] * n
        seed = end_values[end]
        for i in range(n):
            d_emission[token + i] += seed * predicted[before + i]
            derivative[before + i] += seed * emission[token + i]
    for node in range(len(nodes) - 1, 0, -1):
        parent = nodes[node, PARENT]
        before = parent * n
        token = nodes[node, TOKEN] * n
        slot = (node - 1) % group * n
        after = afters + slot
        for j in range(n):
            after[j] = derivative[node * n + j]
            derivative[node * n + j] = 0.0
        if nodes[node, ANCHOR] == node:
            factor = power_of_two(shifts[nodes[parent, ANCHOR]] - shifts[node])
            for j in range(n):
                after[j] = smaller(after[j] * factor, _LARGEST)
        for i in range(n):
            alphas[slot + i] = predicted[before + i] * emission[token + i]
        if slot == 0:
            _add_products(n, group, alphas, afters, d_transition)
        _multiply(n, block, after, transition, 1, n, beta)
        for i in range(n):
            d_emission[token + i] += beta[i] * predicted[before + i]
            derivative[before + i] += beta[i] * emission[token + i]
    for i in range(n * n):
        gradient[n + i] = d_transition[i]
    for i in range(n):
        gradient[i] += derivative[i]
        derivative[i] = 0.0


def _for_each_size(sweep: Any) -> Any:
    """Compile a sweep for each small number of states: a literal argument unrolls its loops.

    Larger matrices do not fit in the registers, and are worked through four rows at a time.
    """

    @helper
    def dispatch(n: int, spare: Pointer, theta: Pointer, nodes: Any, ends: Any, rest: Any) -> None:
        given = theta, nodes, ends, rest
        if n == 1:
            sweep(1, 1, 1, registers(), given)
        elif n == 2:
            sweep(2, 2, 1, registers(), given)
        elif n == 3:
            sweep(3, 3, 1, registers(), given)
        elif n == 4:
            sweep(4, 4, 1, registers(), given)
        elif n == 5:
            sweep(5, 5, 1, registers(), given)
        elif n == 6:
            sweep(6, 6, 1, registers(), given)
        else:
            sweep(n, 4, 4, spare, given)

    return dispatch


_forward_sweep = _for_each_size(_forward)
_backward_sweep = _for_each_size(_backward)


@helper
def _mix(forest: Forest, chunk: int, n_clusters: int, work: Buffers, with_entropy: bool) -> Lanes:
    """Mix the clusters at a chunk's ends, and leave there d log L / d P(session | cluster)."""
    root = forest.chunks[chunk, FIRST_NODE]
    first_end = forest.chunks[chunk, FIRST_END]
    stride = forest.widest
    value = pointer(work.spare)
    factor = value + n_clusters
    seed = value + 2 * n_clusters
    has_shares = int(len(work.shares) > 1)
    log_likelihood = spread(0.0)
    for end in range(first_end, forest.chunks[chunk + 1, FIRST_END]):
        end_values = pointer(work.end_values) + (end - first_end)
        anchor = forest.nodes[root + forest.ends[end, PARENT], ANCHOR]
        shifts = pointer(work.shifts) + anchor
        top = spread(0.0)
        for k in range(n_clusters):
            value[k] = end_values[k * stride]
            factor[k] = 1.0
            seed[k] = 0.0
        if anchor:
            top = spread(-1e300)
            for k in range(n_clusters):
                size = shifts[k * stride] + exponent(value[k])
                top = if_above(value[k], _SMALLEST, larger(top, size), top)
            for k in range(n_clusters):
                factor[k] = if_above(value[k], _SMALLEST, power_of_two(shifts[k * stride] - top), 0)
                value[k] *= factor[k]
        for case in range(forest.ends[end, FIRST_CASE], forest.ends[end + 1, FIRST_CASE]):
            row = forest.case_pattern[case] * n_clusters
            weight = forest.case_weight[case] * pointer(work.shares)[case * has_shares]
            prior = pointer(work.prior) + row
            assigned = pointer(work.assigned) + row
            total = spread(0.0)
            for k in range(n_clusters):
                total += prior[k] * value[k]
            score = if_above(total, _SMALLEST, log(total) + top * LOG_2, -np.inf)
            log_likelihood += if_above(weight, 0.0, weight * score, 0.0)
            share = weight / larger(total, _SMALLEST)
            for k in range(n_clusters):
                seed[k] += share * prior[k]
                assigned[k] += share * prior[k] * value[k]
            if len(work.scores):
                scores = pointer(work.scores) + 2 * case
                scores[0] = score
                highest = spread(0.0)
                for k in range(n_clusters):
                    scores[1] = if_above(prior[k] * value[k], highest, k, scores[1])
                    highest = larger(highest, prior[k] * value[k])
            if with_entropy:
                for k in range(n_clusters):
                    expected = share * prior[k] * value[k]
                    pointer(work.cluster_entropy)[0] -= expected * log(expected * (1 / weight))
        for k in range(n_clusters):
            end_values[k * stride] = seed[k] * factor[k]
    return log_likelihood


@helper
def e_step(
    forest: Forest,
    n_states: Any,
    blocks: Any,
    theta: Pointer,
    gradient: Pointer,
    work: Buffers,
    with_entropy: bool,
) -> Lanes:
    """The log-likelihood under ``work.prior``; fills ``gradient`` and ``work.assigned``.

    Cluster ``k`` has its parameters from ``blocks[k]`` on, in ``theta`` and ``gradient`` alike.
    """
    n_clusters = len(n_states)
    stride = forest.widest
    spare = pointer(work.spare)
    fill(gradient, blocks[n_clusters], 0.0)
    fill(pointer(work.assigned), len(work.assigned) * n_clusters, 0.0)
    pointer(work.cluster_entropy)[0] = 0.0
    log_likelihood = spread(0.0)
    for chunk in range(len(forest.chunks) - 1):
        here = forest.chunks[chunk]
        following = forest.chunks[chunk + 1]
        nodes = forest.nodes[here[FIRST_NODE] : following[FIRST_NODE]]
        ends = forest.ends[here[FIRST_END] : following[FIRST_END]]
        for is_backward in False, True:
            if is_backward:
                log_likelihood += _mix(forest, chunk, n_clusters, work, with_entropy)
            predicted = pointer(work.predicted)
            for k in range(n_clusters):
                buffers = (
                    predicted,
                    pointer(work.shifts) + k * stride,
                    pointer(work.end_values) + k * stride,
                    pointer(work.derivative),
                    gradient + blocks[k],
                )
                given = n_states[k], spare, theta + blocks[k], nodes, ends, buffers
                if forest.in_logarithms and is_backward:
                    backward_sweep(*given)
                elif forest.in_logarithms:
                    forward_sweep(*given)
                elif is_backward:
                    _backward_sweep(*given)
                else:
                    _forward_sweep(*given)
                predicted = predicted + n_states[k] * len(nodes)
    return log_likelihood
