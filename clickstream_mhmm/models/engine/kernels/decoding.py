"""Session-by-session recursions of one HMM, for results that are given click by click.

``emitted[codes[click]]`` is P(what the click shows | state), and ``transitions[moves[click]]`` is
the matrix of the move into it; ``moves`` has one spare entry at its end.
States of probability zero are skipped, so a Markov chain costs O(R) per click and not O(R²).
"""

from typing import Any

import numpy as np

from . import kernel


@kernel
def forward(
    codes: Any,
    offsets: Any,
    initial: Any,
    transitions: Any,
    moves: Any,
    emitted: Any,
    filtered: Any,
    row: Any,
) -> Any:
    """log P(session), (n,). Writes P(state | clicks so far) to ``filtered[row[click]]``."""
    n = len(initial)
    log_likelihood = np.zeros(len(offsets) - 1)
    predicted = np.empty(n)
    for session in range(len(log_likelihood)):
        product = 1.0
        for i in range(n):
            predicted[i] = initial[i]
        for click in range(offsets[session], offsets[session + 1]):
            here = row[click]
            code = codes[click]
            total = 0.0
            move = moves[click + 1]
            for i in range(n):
                filtered[here, i] = predicted[i] * emitted[code, i]
                total += filtered[here, i]
                predicted[i] = 0.0
            if product * total < 1e-200:
                log_likelihood[session] += np.log(product) + np.log(total)
                product = 1.0
            else:
                product *= total
            for i in range(n):
                if filtered[here, i] > 0:
                    alpha = filtered[here, i] = filtered[here, i] / total
                    for j in range(n):
                        predicted[j] += alpha * transitions[move, i, j]
        log_likelihood[session] += np.log(product)
    return log_likelihood


@kernel
def smooth(offsets: Any, transitions: Any, moves: Any, filtered: Any) -> None:
    """Turn P(u_t | y_1..t) into P(u_t | y) in place.

    P(u_t = i | y) = Σ_j P(u_t = i | u_t+1 = j, y_1..t) P(u_t+1 = j | y), which cannot overflow.
    """
    n = filtered.shape[1]
    smoothed = np.empty(n)
    for session in range(len(offsets) - 1):
        for click in range(offsets[session + 1] - 2, offsets[session] - 1, -1):
            smoothed[:] = 0.0
            move = moves[click + 1]
            for j in range(n):
                if filtered[click + 1, j] > 0:
                    predicted = 0.0
                    for i in range(n):
                        predicted += filtered[click, i] * transitions[move, i, j]
                    for i in range(n):
                        came_from = filtered[click, i] * transitions[move, i, j] / predicted
                        smoothed[i] += came_from * filtered[click + 1, j]
            for i in range(n):
                filtered[click, i] = smoothed[i]


@kernel
def viterbi(
    codes: Any, offsets: Any, initial: Any, transitions: Any, moves: Any, emitted: Any, longest: int
) -> Any:
    """max log P(path, session), (n,), and the paths, (n_clicks,), from logarithms of parameters."""
    n = len(initial)
    log_probability = np.empty(len(offsets) - 1)
    paths = np.zeros(len(codes), np.int32)
    came_from = np.zeros((longest, n), np.int32)
    score = np.empty(n)
    ahead = np.empty(n)
    for session in range(len(log_probability)):
        start = offsets[session]
        length = offsets[session + 1] - offsets[session]
        for i in range(n):
            ahead[i] = initial[i]
        for t in range(length):
            move = moves[start + t + 1]
            for i in range(n):
                score[i] = ahead[i] + emitted[codes[start + t], i]
                ahead[i] = -np.inf
            for i in range(n):
                if score[i] > -np.inf:
                    for j in range(n):
                        if score[i] + transitions[move, i, j] > ahead[j]:
                            ahead[j] = score[i] + transitions[move, i, j]
                            came_from[t, j] = i
        state = np.argmax(score)
        log_probability[session] = score[state]
        paths[start + length - 1] = state
        for t in range(length - 2, -1, -1):
            paths[start + t] = state = came_from[t, state]
    return log_probability, paths


@kernel
def in_logarithms(offsets: Any, initial: Any, transition: Any, emitted: Any) -> Any:
    """log P(state, earlier clicks), (n_clicks, S), from logarithms; ``emitted`` is by click.

    Where moves are impossible, a state can fall behind another by more than a double can hold, and
    still win in the end. This is slower than ``forward``, and loses nothing.
    """
    predicted = np.full(emitted.shape, -np.inf)
    for session in range(len(offsets) - 1):
        predicted[offsets[session]] = initial
        for click in range(offsets[session], offsets[session + 1] - 1):
            for i, j in np.ndindex(transition.shape):
                step = predicted[click, i] + emitted[click, i] + transition[i, j]
                predicted[click + 1, j] = np.logaddexp(predicted[click + 1, j], step)
    return predicted
