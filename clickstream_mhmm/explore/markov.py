"""Markov chains of any order, Raftery's mixture transition model, and the choice among them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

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
    pages_within_limit,
    row_shares,
    symbol_index,
    table_of_moves,
    total_weight,
)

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
    clicks: NDArray  # which clicks are usable: those with no missing click in their window


def _windows(sessions: Sequences, width: int, whole: bool) -> _Windows:
    """The runs of ``width`` clicks; if ``whole``, only those that lie wholly within a session."""
    check_cells(len(sessions.codes), width, "The histories", "Lower the order.")
    pages = np.array([sessions.earlier(lag, BEFORE_START) for lag in range(width)], np.int32).T
    usable: Any = (pages > MISSING if whole else pages != MISSING).all(axis=1)
    if not sessions.weight_of_click[usable].any():
        raise ValueError(
            f"No session has {width} observed clicks in a row (the longest has "
            f"{sessions.lengths.max()} clicks). Lower the order."
        )
    pages = pages[usable]
    *_, kind = _histories(pages)
    return _Windows(pages[first_of_each(kind)], kind, usable)


def _histories(pages: NDArray) -> Iterator[NDArray]:
    """Numbers for the rows, equal for rows that agree in their first 0, 1, 2, ... columns."""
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
    weights = sessions.weight_of_click[clicks]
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
    totals = counts.sum(axis=1)
    moves = counts[:, 1:-1]
    exits = counts[:, -1] / totals
    transition = row_shares(moves)
    firsts = sessions.first_clicks(1).symbol_counts().to_numpy()
    start = row_shares(firsts)
    log_likelihood = (
        _weighted_log(firsts, start)
        + _weighted_log(moves, transition)
        + _weighted_log(counts[:, -1], exits)
        + _weighted_log(counts[:, :-1].sum(axis=1), 1 - exits)
    )
    return MarkovChain(
        order,
        log_likelihood,
        pd.Series(start, symbol_index(sessions, "page"), name="start"),
        pd.DataFrame(transition, histories, symbol_index(sessions, "to")),
        pd.Series(exits, histories, name="exit"),
        pd.Series(totals, histories, name="visits"),
    )


def mixture_transition(sessions: Sequences, order: int = 2) -> MixtureTransition:
    """Fit Raftery's (1985) model by maximum likelihood: one matrix, and a weight for each lag.

    The weights are kept non-negative. EM starts from equal weights and from each lag in turn.
    """
    total_weight(sessions)
    check_whole("order", order)
    size = pages_within_limit(sessions, 4, "The transition tables")
    pages, kind, clicks = _windows(sessions, order + 1, whole=True)
    counts = np.bincount(kind, sessions.weight_of_click[clicks])
    log_likelihood, converged, weights, moves = _fit_raftery(pages, counts, size)
    return MixtureTransition(
        order,
        log_likelihood,
        float(counts.sum()),
        converged,
        pd.Series(weights, pd.RangeIndex(1, order + 1, name="lag"), name="weight"),
        table_of_moves(sessions, row_shares(moves)),
    )


def _fit_raftery(pages: NDArray, counts: NDArray, size: int) -> tuple:
    """Log-likelihood, convergence, lag weights and expected moves, from the best start."""
    *_, kind = _histories(pages)
    counts = np.bincount(kind, counts)
    pages = pages[first_of_each(kind)]
    pages = pages[counts > 0].astype(np.int64)
    counts = counts[counts > 0]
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
    size = pages_within_limit(sessions, 4, "The transition tables")
    target = pages[:, 0]
    held = _fold_counts(sessions, kind, clicks, folds, random_state)
    counts = held.sum(axis=0)
    splits = []
    for test in held[held.any(axis=1)]:
        train = counts - test
        extra = row_shares(np.bincount(target, train, size) + 1 / size)[target]
        splits.append((train, test, extra))
    free = len(np.unique(target)) - 1
    total = counts.sum()

    def row(model: str, order: int, fit: float, df: int, score: float) -> dict[str, Any]:
        criteria = {"AIC": 2 * (df - fit), "BIC": np.log(total) * df - 2 * fit}
        facts = {"model": model, "order": order, "clicks": total, "log_likelihood": fit, "df": df}
        return {**facts, **criteria, "held_out": score / total}

    rows = []
    for order, history in enumerate(_histories(pages[:, 1:])):
        move, _ = pd.factorize(history * size + target)
        fit = _weighted_log(counts, _pooled(move, counts) / _pooled(history, counts))
        score = sum(
            _weighted_log(test, (_pooled(move, train) + extra) / (_pooled(history, train) + 1))
            for train, test, extra in splits
        )
        rows.append(row("chain", order, fit, free * (history.max() + 1), score))
    for order in range(2, max_order + 1):
        run = pages[:, : order + 1]
        before = run[:, 1:]
        score = 0.0
        for train, test, extra in splits:
            *_, weights, moves = _fit_raftery(run, train, size)
            smoothed = moves[before, run[:, :1]] + extra[:, None]
            score += _weighted_log(test, smoothed / (moves.sum(axis=1)[before] + 1) @ weights)
        df = free * len(np.unique(before)) + order - 1
        rows.append(row("Raftery", order, _fit_raftery(run, counts, size)[0], df, score))
    return pd.DataFrame(rows)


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
