"""How sessions move: where a click leads, where they start and end, the shape of their route."""

import numpy as np
import pandas as pd

from ..sequences import MISSING, Sequences
from ..support.checks import check_whole
from .common import (
    pages_within_limit,
    presence,
    refuse_missing,
    row_shares,
    symbol_index,
    table_of_moves,
    total_weight,
)


def lag_matrices(
    sessions: Sequences, max_lag: int = 6, *, counts: bool = False
) -> dict[int, pd.DataFrame]:
    """For each lag g from 1 to ``max_lag``, P(y[t+g] = column | y[t] = row).

    These are the thesis's "order g" matrices: shares of the weighted pairs of observed clicks
    that lie g apart in one session, not powers of the first. A row with no such pair is zero.
    ``counts=True`` gives the pairs themselves.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> sessions = cm.Sequences.from_lists(map(list, ["ABA", "AAB"]))
    >>> cm.lag_matrices(sessions, 2)[2].loc["A"].to_dict()
    {'A': 0.5, 'B': 0.5}
    """
    total_weight(sessions)
    size = pages_within_limit(sessions, check_whole("max_lag", max_lag), "The lag matrices")
    # Row and column 0 collect the pairs with a missing click.
    weights = sessions.weight_of_click
    matrices = {}
    for lag in range(1, max_lag + 1):
        cells = (sessions.earlier(lag, MISSING) + 1) * (size + 1) + sessions.codes + 1
        pairs = np.bincount(cells, weights, (size + 1) ** 2).reshape(size + 1, -1)[1:, 1:]
        matrices[lag] = table_of_moves(sessions, pairs if counts else row_shares(pairs))
    return matrices


def exit_probabilities(sessions: Sequences) -> pd.DataFrame:
    """Where sessions start and end, one row per page.

    ``start_share`` and ``exit_share`` (the thesis's "exit probability") are shares of the
    sessions whose first or last click was observed. ``exit_rate`` is P(exit | page), the share
    of the page's ``clicks`` that end a session: a busy page has many exits without losing anyone.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> sessions = cm.Sequences.from_lists(map(list, ["AAAA", "AB"]))
    >>> cm.exit_probabilities(sessions).loc["A", ["exit_share", "exit_rate"]].tolist()
    [0.5, 0.2]
    """
    total_weight(sessions)
    clicks = sessions.symbol_counts()
    starts, exits = (
        np.bincount(sessions.codes[ends] + 1, sessions.weights, len(clicks) + 1)[1:]
        for ends in (sessions.offsets[:-1], sessions.offsets[1:] - 1)
    )
    return pd.DataFrame(
        {
            "clicks": clicks,
            "start_share": row_shares(starts),
            "exit_share": row_shares(exits),
            "exit_rate": exits / clicks,
        },
        index=symbol_index(sessions),
    )


def route_shapes(sessions: Sequences) -> pd.DataFrame:
    """The shapes of chapter 2 of the thesis that each session shows, one row per session.

    Staying on a page is no move, so repeats in a row count once. A ``path`` returns to no page;
    a ``loop`` returns to some page; a ``ring`` returns to its first page; a ``spike`` turns back
    the way it came (A, B, A). A route can show several; ``shape`` is the first of spike, ring,
    loop and path that it shows, and ``weight`` is the session's.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> sessions = cm.Sequences.from_lists(map(list, ["ABC", "ABCA", "ABA"]))
    >>> cm.explore.route_shapes(sessions)["shape"].tolist()
    ['path', 'ring', 'spike']
    """
    total_weight(sessions)
    refuse_missing(sessions, "route_shapes")
    moved = sessions.codes != sessions.earlier(1, MISSING)
    pages = sessions.codes[moved]
    session = sessions.session_of_click[moved]
    route = Sequences(pages, np.append(0, np.bincount(session).cumsum()), sessions.symbols)
    loop = route.lengths > presence(route).sum(axis=1)
    ring = np.bincount(session, pages == pages[route.offsets[session]]) > 1
    spike = np.bincount(session, pages == route.earlier(2, MISSING)) > 0
    shapes = {"path": ~loop, "loop": loop, "ring": ring, "spike": spike}
    shape = pd.Categorical.from_codes(np.select([spike, ring, loop], [3, 2, 1]), list(shapes))
    return pd.DataFrame(
        {**shapes, "shape": shape, "weight": sessions.weights}, index=sessions.covariates.index
    )
