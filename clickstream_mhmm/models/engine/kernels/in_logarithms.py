"""The two sweeps of ``forward_backward`` for models with impossible moves, or tiny probabilities.

There a state can fall behind another by more than a double can hold, and still win in the end. So
``predicted`` holds logarithms, and the backward sweep passes on expected counts, not derivatives.
"""

from typing import Any

from . import helper, inlined
from .lanes import LOG_2, Lanes, Pointer, exp, if_above, larger, log, rounded, spread
from .tree import PARENT, TOKEN

_NEVER = -1e30  # the logarithm of zero


@inlined
def _log(x: Lanes) -> Lanes:
    return if_above(x, 0.0, log(x), _NEVER)


@inlined
def _exp(x: Lanes) -> Lanes:
    return if_above(x, 700.0, 0.0, exp(x))  # only the difference of two impossibles is so large


@helper
def forward_sweep(
    n: int, alpha: Pointer, theta: Pointer, nodes: Any, ends: Any, buffers: tuple[Pointer, ...]
) -> None:
    predicted, shifts, end_values, _, _ = buffers
    transition = theta + n
    emission = theta + (n + n * n)
    for i in range(n):
        predicted[i] = _log(theta[i])
    for node in range(1, len(nodes)):
        before = nodes[node, PARENT] * n
        token = nodes[node, TOKEN] * n
        highest = spread(_NEVER)
        for i in range(n):
            alpha[i] = predicted[before + i] + _log(emission[token + i])
        for j in range(n):
            top = spread(_NEVER)
            total = spread(0.0)
            for i in range(n):
                top = larger(top, alpha[i] + _log(transition[i * n + j]))
            for i in range(n):
                total += _exp(alpha[i] + _log(transition[i * n + j]) - top)
            predicted[node * n + j] = larger(top + _log(total), _NEVER)
            highest = larger(highest, top)
        shifts[node] = if_above(highest, _NEVER / 2, rounded(highest * (1 / LOG_2)), 0.0)
    for end in range(len(ends)):
        node = ends[end, PARENT]
        token = ends[end, TOKEN] * n
        total = spread(0.0)
        for i in range(n):
            total += _exp(predicted[node * n + i] - shifts[node] * LOG_2) * emission[token + i]
        end_values[end] = total


@helper
def backward_sweep(
    n: int, _spare: Pointer, theta: Pointer, nodes: Any, ends: Any, buffers: tuple[Pointer, ...]
) -> None:
    predicted, shifts, end_values, counts, gradient = buffers
    emission = theta + (n + n * n)
    d_emission = gradient + (n + n * n)
    for end in range(len(ends)):
        node = ends[end, PARENT]
        token = ends[end, TOKEN] * n
        for i in range(n):
            slope = end_values[end] * _exp(predicted[node * n + i] - shifts[node] * LOG_2)
            d_emission[token + i] += slope
            counts[node * n + i] += slope * emission[token + i]
    for node in range(len(nodes) - 1, 0, -1):
        before = nodes[node, PARENT] * n
        token = nodes[node, TOKEN] * n
        for j in range(n):
            for i in range(n):
                emitted = emission[token + i]
                move = theta[n + i * n + j]
                share = predicted[before + i] + _log(emitted) + _log(move) - predicted[node * n + j]
                count = counts[node * n + j] * _exp(share)
                counts[before + i] += count
                gradient[n + i * n + j] += if_above(move, 0.0, count / move, 0.0)
                d_emission[token + i] += if_above(emitted, 0.0, count / emitted, 0.0)
            counts[node * n + j] = 0.0
    for i in range(n):
        gradient[i] += if_above(theta[i], 0.0, counts[i] / theta[i], 0.0)
        counts[i] = 0.0
