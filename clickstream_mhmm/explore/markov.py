"""Markov chains of any order, Raftery's mixture transition model, and the choice among them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import xlogy

from ..sequences import MISSING, Sequences
from ..support.checks import check_whole
from ..support.compiling import kernel
from ..support.folds import deal_folds
from .common import (
    check_cells,
    distinct_rows,
    pages_within_limit,
    penalised,
    row_shares,
    symbol_index,
    table_of_moves,
    total_weight,
)

BEFORE_START = MISSING - 1
# From the windows' counts: how often each window's move and its origin occur, as (windows, lags)
# each, and the weights of the lags.
_Counted: TypeAlias = Callable[[NDArray], tuple]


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


def _windows(sessions: Sequences, width: int, whole: bool) -> tuple[NDArray, NDArray, NDArray]:
    """The runs of ``width`` observed clicks; if ``whole``, only those wholly within a session.

    Returns the distinct runs, (runs, width), whose column g lies g clicks before the last; the run
    that ends at each usable click; and which clicks are usable.
    """
    check_cells(len(sessions.codes), width, "The histories", "Lower the order.")
    pages = np.array([sessions.earlier(lag, BEFORE_START) for lag in range(width)], np.int32).T
    usable = (pages > MISSING if whole else pages != MISSING).all(axis=1) & (
        sessions.weight_of_click > 0
    )
    if not usable.any():
        raise ValueError(
            f"No session has {width} observed clicks in a row (the longest has "
            f"{sessions.lengths.max()} clicks). Lower the order."
        )
    pages = pages[usable]
    first, kind = distinct_rows(pages)
    return pages[first], kind, usable


def markov_chain(sessions: Sequences, order: int = 1) -> MarkovChain:
    """Fit a chain of any order. Histories and moves with a missing click are left out.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> sessions = cm.Sequences.from_lists(map(list, ["ABA", "BBB"]))
    >>> chain = cm.explore.markov_chain(sessions, order=2)
    >>> chain.transition["A"].to_dict()["A", "B"]
    1.0
    """
    total_weight(sessions)
    width = min(check_whole("order", order), sessions.lengths.max())
    pages, kind, clicks = _windows(sessions, width, whole=False)
    size = len(sessions.symbols)
    check_cells(len(pages), 2 * size, "The transition table", "Lower the order.")
    following = np.roll(sessions.codes, -1)
    following[sessions.offsets[1:] - 1] = size
    counts = np.zeros((len(pages), size + 2))  # columns: each page, the exit, a missing click
    np.add.at(counts, (kind, following[clicks]), sessions.weight_of_click[clicks])
    rows = np.lexsort([*pages.T, (pages >= 0).sum(axis=1)])
    moves = counts[rows, :size]
    exits = counts[rows, size]
    visits = counts[rows].sum(axis=1)
    histories = [
        tuple(sessions.symbols[code] for code in row if code >= 0)
        for row in pages[rows, ::-1].tolist()
    ]
    index = pd.Index(histories, name="history", tupleize_cols=False)
    firsts = sessions.first_clicks(1).symbol_counts().to_numpy()
    outcomes = firsts, moves, np.c_[exits, visits - exits]
    return MarkovChain(
        order,
        float(sum(xlogy(part, row_shares(part)).sum() for part in outcomes)),
        pd.Series(row_shares(firsts), symbol_index(sessions), name="start"),
        pd.DataFrame(row_shares(moves), index, symbol_index(sessions, "to")),
        pd.Series(exits / visits, index, name="exit"),
        pd.Series(visits, index, name="visits"),
    )


def mixture_transition(sessions: Sequences, order: int = 2) -> MixtureTransition:
    """Fit Raftery's (1985) model by maximum likelihood: one matrix, and a weight for each lag.

    The weights are kept non-negative. EM starts from equal weights and from each lag in turn.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> sessions = cm.Sequences.from_lists(map(list, ["AABBAABBAABB"]))
    >>> cm.explore.mixture_transition(sessions, order=2).lag_weights.round(2).to_dict()
    {1: 0.0, 2: 1.0}
    """
    total_weight(sessions)
    size = pages_within_limit(sessions, 4, "The transition tables")
    pages, kind, clicks = _windows(sessions, check_whole("order", order) + 1, whole=True)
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
    first, kind = distinct_rows(pages[counts > 0])
    pages = pages[counts > 0][first].astype(np.int64)
    counts = np.bincount(kind, counts[counts > 0])
    # EM keeps only the moves that occur: with many pages, nearly all of the matrix is zero.
    cells, occurring = pd.factorize((pages[:, 1:] * size + pages[:, :1]).ravel())
    em = partial(_raftery_em, cells.reshape(len(pages), -1), occurring // size, counts)
    order = pages.shape[1] - 1
    trials = (
        em(weights, np.bincount(cells, np.outer(counts, weights).ravel()), 25)
        for weights in row_shares(np.vstack([np.ones(order), np.eye(order) + 0.05]))
    )
    *fit, moves = em(*max(trials, key=itemgetter(0))[2:], 20_000)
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
    previous = -np.inf
    for iteration in range(max_iter):
        matrix = moves / np.maximum(np.bincount(origin, moves)[origin], 1e-300)
        new_moves = np.zeros(moves.size)
        new_weights = np.zeros(len(weights))
        log_likelihood = 0.0
        for window, count in enumerate(counts):
            probability = 0.0
            for lag, weight in enumerate(weights):
                probability += weight * matrix[cells[window, lag]]
            log_likelihood += count * np.log(probability)
            for lag, weight in enumerate(weights):
                share = count / probability * weight * matrix[cells[window, lag]]
                new_moves[cells[window, lag]] += share
                new_weights[lag] += share
        new_moves[new_moves < 1e-150] = 0  # on their way to zero, denormals would slow every step
        converged = log_likelihood - previous < 1e-10 * counts.sum()
        if converged or iteration == max_iter - 1:
            break
        previous = log_likelihood
        weights = new_weights / new_weights.sum()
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

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> sessions = cm.Sequences.from_lists(map(list, ["ABCABCAB"] * 20))
    >>> table = cm.explore.compare_orders(sessions, max_order=2)
    >>> print(*table.loc[table["BIC"].idxmin(), ["model", "order"]])
    chain 1
    """
    total_weight(sessions)
    pages, kind, clicks = _windows(sessions, check_whole("max_order", max_order) + 1, whole=True)
    size = pages_within_limit(sessions, 4, "The transition tables")
    # The sessions that hold a window are dealt out whole.
    members, member = np.unique(sessions.session_of_click[clicks], return_inverse=True)
    rng = np.random.default_rng(random_state)
    dealt = deal_folds(sessions.weights[members], check_whole("folds", folds, 2), rng)
    tests = [np.bincount(kind, weights[member]) for weights in dealt if weights.any()]
    if len(tests) < 2:
        raise ValueError(
            "Only one session is long enough for this order, so none can be held out. "
            "Lower max_order, or cut the session into parts."
        )
    counts = np.sum(tests, axis=0)
    total = counts.sum()
    target = pages[:, 0]
    free = len(np.unique(target)) - 1

    def row(model: str, order: int, df: int, counted: _Counted) -> dict[str, Any]:
        def score(train: NDArray, test: NDArray, extra: float) -> float:
            moves, departures, weights = counted(train)
            popularity = row_shares(np.bincount(target, train, size) + 1 / size)[target, None]
            return xlogy(test, (moves + extra * popularity) / (departures + extra) @ weights).sum()

        fit = score(counts, counts, 1e-300)
        held_out = sum(score(counts - test, test, 1) for test in tests) / total
        facts = {"model": model, "order": order, "clicks": total, "log_likelihood": fit, "df": df}
        return {**facts, **penalised(fit, df, total), "held_out": held_out}

    chains = []
    mixtures = []
    for order in range(max_order + 1):
        run = pages[:, : order + 1]
        histories, history = distinct_rows(run[:, 1:])
        counted = partial(_chain_counts, distinct_rows(run)[1], history)
        chains.append(row("chain", order, free * len(histories), counted))
        if order > 1:
            df = free * len(np.unique(run[:, 1:])) + order - 1
            mixtures.append(row("Raftery", order, df, partial(_raftery_counts, run, size)))
    return pd.DataFrame(chains + mixtures)


def _chain_counts(move: NDArray, history: NDArray, counts: NDArray) -> tuple:
    """A chain is a mixture of one lag, which is the whole history."""
    return *(np.bincount(kind, counts)[kind, None] for kind in (move, history)), [1]


def _raftery_counts(run: NDArray, size: int, counts: NDArray) -> tuple:
    *_, weights, moves = _fit_raftery(run, counts, size)
    before = run[:, 1:]
    return moves[before, run[:, :1]], moves.sum(axis=1)[before], weights
