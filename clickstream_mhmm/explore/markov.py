"""Markov chains of any order, Raftery's mixture transition model, and the choice among them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..sequences import MISSING, Sequences
from ..support.checks import check_whole
from ..support.compiling import kernel
from ..support.folds import deal_folds
from .common import (
    check_cells,
    first_of_each,
    row_shares,
    symbol_index,
    total_weight,
)
from .transitions import exit_probabilities

BEFORE_START = MISSING - 1


@dataclass(frozen=True, eq=False)
class MarkovChain:
    """A chain whose next click depends on the last ``order`` pages, by maximum likelihood.

    ``start`` is P(first page). The other tables have a row for each history that occurs, as a
    tuple of pages, oldest first; early in a session it is shorter than ``order``. ``exit`` is
    P(the session ends | history), ``transition`` is P(next page | history, it goes on), and
    ``visits`` is the weighted count of the history. ``log_likelihood`` covers starts, moves and
    exits, so that chains of different orders describe the same events if no click is missing.
    """

    order: int
    log_likelihood: float
    start: pd.Series = field(repr=False)
    transition: pd.DataFrame = field(repr=False)
    exit: pd.Series = field(repr=False)
    visits: pd.Series = field(repr=False)


@dataclass(frozen=True, eq=False)
class MixtureTransition:
    """Raftery's model: P(y[t] = j | past) = Σ_g lag_weights[g] · transition[y[t−g], j].

    ``log_likelihood`` is that of the ``n_clicks`` (weighted) that follow ``order`` observed ones.
    """

    order: int
    log_likelihood: float
    n_clicks: float
    converged: bool
    lag_weights: pd.Series = field(repr=False)
    transition: pd.DataFrame = field(repr=False)


class _Windows(NamedTuple):
    """Distinct runs of clicks; ``pages[:, g]`` lies g clicks before the last, ``pages[:, 0]``."""

    pages: NDArray  # (n_windows, width)
    kind: NDArray  # the window that ends at each usable click
    clicks: NDArray  # the usable clicks: those with no missing click in their window


def _windows(sessions: Sequences, width: int, whole: bool) -> _Windows:
    """``whole`` leaves out the windows that reach back past the start of their session."""
    check_cells(len(sessions.codes), width, "The histories", "Lower the order.")
    positions = sessions.position_of_click
    clicks = np.flatnonzero(positions >= (width - 1 if whole else 0))
    pages = np.empty((len(clicks), width), dtype=np.int32, order="F")
    for lag in range(width):
        earlier = sessions.codes[np.maximum(clicks - lag, 0)]
        pages[:, lag] = np.where(positions[clicks] >= lag, earlier, BEFORE_START)
    usable = (pages != MISSING).all(axis=1)
    if not sessions.weights[sessions.session_of_click[clicks[usable]]].any():
        raise ValueError(
            f"No session has {width} observed clicks in a row (the longest has "
            f"{sessions.lengths.max()} clicks). Lower the order."
        )
    pages = pages[usable]
    *_, kind = _histories(pages)
    return _Windows(pages[first_of_each(kind)], kind, clicks[usable])


def _histories(pages: NDArray) -> Iterator[NDArray]:
    """The rows numbered by their first 0, 1, 2, ... columns."""
    kind = np.zeros(len(pages), dtype=np.int64)
    yield kind
    for column in pages.T:
        kind, _ = pd.factorize(kind * (int(column.max()) + 1 - BEFORE_START) + column)
        yield kind


def _weighted_log(weights: NDArray, probabilities: NDArray) -> float:
    counted = weights > 0
    return float(weights[counted] @ np.log(probabilities[counted]))


def markov_chain(sessions: Sequences, order: int = 1) -> MarkovChain:
    """Fit a chain of any order. Histories and moves with a missing click are left out."""
    total_weight(sessions)
    check_whole("order", order)
    sessions = sessions[sessions.weights > 0]
    pages, kind, clicks = _windows(sessions, min(order, sessions.lengths.max()), whole=False)
    size = len(sessions.symbols)
    check_cells(len(pages), 2 * size, "The transition table", "Lower the order.")
    following = np.append(sessions.codes[1:], 0)
    following[sessions.offsets[1:] - 1] = size
    # Columns: a missing click, each page, the exit.
    cells = kind * (size + 2) + following[clicks] + 1
    weights = sessions.weights[sessions.session_of_click[clicks]]
    counts = np.bincount(cells, weights, len(pages) * (size + 2)).reshape(-1, size + 2)
    rows = np.lexsort([*pages.T, (pages >= 0).sum(axis=1)])
    counts = counts[rows]
    histories = pd.Index(
        [
            tuple(sessions.symbols[code] for code in row if code >= 0)
            for row in pages[rows, ::-1].tolist()
        ],
        name="history",
        tupleize_cols=False,
    )
    visits = counts.sum(axis=1)
    moves = counts[:, 1:-1]
    exits = counts[:, -1]
    transition = row_shares(moves)
    start = exit_probabilities(sessions)["start_share"].rename("start")
    firsts = sessions.codes[sessions.offsets[:-1]]
    log_likelihood = (
        _weighted_log(sessions.weights * (firsts != MISSING), start.to_numpy()[firsts])
        + _weighted_log(moves, transition)
        + _weighted_log(exits, exits / visits)
        + _weighted_log(counts[:, :-1].sum(axis=1), 1 - exits / visits)
    )
    return MarkovChain(
        order,
        log_likelihood,
        start,
        pd.DataFrame(transition, histories, symbol_index(sessions, "to")),
        pd.Series(exits / visits, histories, name="exit"),
        pd.Series(visits, histories, name="visits"),
    )


def mixture_transition(sessions: Sequences, order: int = 2) -> MixtureTransition:
    """Fit Raftery's (1985) model by maximum likelihood: one matrix, and a weight for each lag.

    The weights are kept non-negative. EM starts from equal weights and from each lag in turn.
    """
    total_weight(sessions)
    check_whole("order", order)
    size = len(sessions.symbols)
    check_cells(4 * size, size, "The transition tables", "Group the pages into areas.")
    pages, kind, clicks = _windows(sessions, order + 1, whole=True)
    counts = np.bincount(kind, sessions.weights[sessions.session_of_click[clicks]])
    log_likelihood, converged, weights, moves = _fit_raftery(pages, counts, size)
    return MixtureTransition(
        order,
        log_likelihood,
        float(counts.sum()),
        converged,
        pd.Series(weights, pd.RangeIndex(1, order + 1, name="lag"), name="weight"),
        pd.DataFrame(
            row_shares(moves), symbol_index(sessions, "from"), symbol_index(sessions, "to")
        ),
    )


def _fit_raftery(pages: NDArray, counts: NDArray, size: int) -> tuple:
    """Log-likelihood, convergence, lag weights and expected moves, from the best start."""
    *_, kind = _histories(pages)
    counts = np.bincount(kind, counts)
    pages = pages[first_of_each(kind)]
    counts, pages = counts[counts > 0], pages[counts > 0].astype(np.int64)
    # EM keeps only the moves that occur: with many pages, nearly all of the matrix is zero.
    cells, occurring = pd.factorize((pages[:, 1:] * size + pages[:, :1]).ravel())
    data = (cells.reshape(len(pages), -1), occurring // size, counts)
    order = pages.shape[1] - 1
    trials = []
    for weights in row_shares(np.vstack([np.ones(order), np.eye(order) + 0.05])):
        moves = np.bincount(cells, np.outer(counts, weights).ravel())
        trials.append(_raftery_em(*data, weights, moves, 25))
    _, _, weights, moves = max(trials, key=lambda trial: trial[0])
    *fit, moves = _raftery_em(*data, weights, moves, 20_000)
    return *fit, np.bincount(occurring, moves, size**2).reshape(size, size)


@kernel
def _raftery_em(
    cells: NDArray,
    origin: NDArray,
    counts: NDArray,
    weights: NDArray,
    moves: NDArray,
    max_iter: int,
) -> tuple:
    """EM with the lag that explains a click as its hidden variable."""
    total = counts.sum()
    previous = -np.inf
    for iteration in range(max_iter):
        matrix = moves / np.maximum(np.bincount(origin, moves)[origin], 1e-300)
        new_moves = np.zeros(moves.size)
        new_weights = np.zeros(len(weights))
        log_likelihood = 0.0
        for window in range(len(cells)):
            probability = 0.0
            for lag in range(len(weights)):
                probability += weights[lag] * matrix[cells[window, lag]]
            log_likelihood += counts[window] * np.log(probability)
            scale = counts[window] / probability
            for lag in range(len(weights)):
                share = scale * weights[lag] * matrix[cells[window, lag]]
                new_moves[cells[window, lag]] += share
                new_weights[lag] += share
        new_moves[new_moves < 1e-150] = 0  # on their way to zero, denormals would slow every step
        converged = log_likelihood - previous < 1e-10 * total
        if converged or iteration == max_iter - 1:
            break
        previous = log_likelihood
        weights = new_weights / total
        moves = new_moves
    return log_likelihood, converged, weights, moves


def compare_orders(
    sessions: Sequences, max_order: int = 3, *, folds: int = 5, random_state: int | None = 0
) -> pd.DataFrame:
    """Chains of order 0 to ``max_order`` and Raftery's models from order 2, one row each.

    Every row predicts the same ``clicks``: those that follow ``max_order`` observed ones. A
    chain's ``df`` is (pages − 1) for each history that occurs; Raftery's is that of one matrix and
    the free weights. ``held_out`` is the log-likelihood per click, cross-validated by session,
    with one extra click in each row of a table, spread as the pages are, so that no move is
    impossible. The best rows have the least ``BIC`` and the greatest ``held_out``.
    """
    total_weight(sessions)
    check_whole("max_order", max_order)
    check_whole("folds", folds, 2)
    sessions = sessions[sessions.weights > 0]
    pages, kind, clicks = _windows(sessions, max_order + 1, whole=True)
    size = len(sessions.symbols)
    target = pages[:, 0]
    check_cells(4 * size, size, "The transition tables", "Group the pages into areas.")
    held = _fold_counts(sessions, kind, clicks, folds, random_state)
    counts = held.sum(axis=0)
    splits = [(counts - test, test) for test in held if test.any()]
    free = len(np.unique(target)) - 1
    spread = [
        row_shares(np.bincount(target, train, size) + 1 / size)[target] for train, _ in splits
    ]

    rows = []
    for order, history in enumerate(_histories(pages[:, 1:])):
        move, _ = pd.factorize(history * size + target)
        fit = _weighted_log(counts, _pooled(move, counts) / _pooled(history, counts))
        score = sum(
            _weighted_log(test, (_pooled(move, train) + extra) / (_pooled(history, train) + 1))
            for (train, test), extra in zip(splits, spread, strict=True)
        )
        rows.append(("chain", order, fit, free * (history.max() + 1), score))
    for order in range(2, max_order + 1):
        run = pages[:, : order + 1]
        score = 0.0
        for (train, test), extra in zip(splits, spread, strict=True):
            *_, weights, moves = _fit_raftery(run, train, size)
            smoothed = moves[run[:, 1:], run[:, :1]] + extra[:, None]
            score += _weighted_log(test, smoothed / (moves.sum(axis=1)[run[:, 1:]] + 1) @ weights)
        df = free * len(np.unique(run[:, 1:])) + order - 1
        rows.append(("Raftery", order, _fit_raftery(run, counts, size)[0], df, score))

    table = pd.DataFrame(rows, columns=["model", "order", "log_likelihood", "df", "held_out"])
    total = counts.sum()
    return table.assign(
        AIC=2 * table["df"] - 2 * table["log_likelihood"],
        BIC=np.log(total) * table["df"] - 2 * table["log_likelihood"],
        held_out=table["held_out"] / total,
        clicks=total,
    )[["model", "order", "clicks", "log_likelihood", "df", "AIC", "BIC", "held_out"]]


def _pooled(group: NDArray, counts: NDArray) -> NDArray:
    """For each window, the count of its whole group."""
    return np.bincount(group, counts)[group]


def _fold_counts(
    sessions: Sequences, kind: NDArray, clicks: NDArray, folds: int, random_state: int | None
) -> NDArray:
    """(folds, n_windows), with the sessions that hold a window dealt out whole."""
    members, member = np.unique(sessions.session_of_click[clicks], return_inverse=True)
    dealt = deal_folds(sessions.weights[members], folds, np.random.default_rng(random_state))
    if dealt.any(axis=1).sum() < 2:
        raise ValueError(
            "Only one session is long enough for this order, so none can be held out. "
            "Lower max_order, or cut the session into parts."
        )
    return np.array([np.bincount(kind, weights[member]) for weights in dealt])
