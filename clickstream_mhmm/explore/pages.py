"""Which pages a visit holds, and how pairs of them go together (Blanc and Giudici 3 and 5)."""

from collections.abc import Iterable
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from ..sequences import Sequences, Symbol
from ..support.checks import check_share, check_whole
from ..support.intervals import normal_margin
from .common import check_cells, pages_within_limit, presence, symbol_index, total_weight
from .pattern_growth import ROUNDING


def keep_pages(
    sessions: Sequences, min_share: float = 0.05, top_pages: int | None = None
) -> Sequences:
    """Keep the pages with at least ``min_share`` of the sessions of the commonest one.

    ``top_pages`` caps their number. The symbols come by falling sessions. Clicks on other pages
    become missing, so that every visit still counts and no new neighbours appear.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> sessions = cm.Sequences.from_lists(map(list, ["AB", "A", "AC", "B"]))
    >>> cm.explore.keep_pages(sessions, top_pages=2).to_lists()
    [['A', 'B'], ['A'], ['A', None], ['B']]
    """
    total_weight(sessions)
    check_share("min_share", min_share, zero=True)
    if top_pages is not None:
        check_whole("top_pages", top_pages)
    visits = sessions.weights @ presence(sessions)
    enough = (visits > 0) & (visits >= min_share * visits.max() * ROUNDING)
    kept = np.argsort(-visits, kind="stable")[: enough.sum()][:top_pages]
    codes = pd.Index(kept).get_indexer(sessions.codes)
    symbols = symbol_index(sessions)[kept]
    return Sequences(codes, sessions.offsets, symbols, sessions.weights, sessions.covariates)


def visit_table(sessions: Sequences) -> pd.DataFrame:
    """One row per visit: ``start``, ``length`` in seconds, ``clicks``, ``weekday``, 0/1 by page.

    The times come from the covariates ``start`` and ``duration``, and are left out without them.
    ``weight`` appears if any is not 1. A page named like one of these columns gets " (page)".
    """
    total_weight(sessions)
    check_cells(len(sessions), len(sessions.symbols), "The visit table", "Use keep_pages first.")
    known = sessions.covariates
    start = known.select_dtypes(["datetime", "datetimetz"]).get("start")
    facts = {
        "start": start,
        "length": known.get("duration"),
        "clicks": sessions.lengths,
        "weekday": known.get("weekday", None if start is None else start.dt.day_name()),
        "weight": sessions.weights if (sessions.weights != 1).any() else None,
    }
    table = pd.DataFrame(
        {name: fact for name, fact in facts.items() if fact is not None}, known.index
    )
    names = [f"{page} (page)" if page in table else page for page in sessions.symbols]
    seen = pd.DataFrame(presence(sessions).toarray().view(np.int8), known.index, names)
    return pd.concat([table, seen], axis=1)


def pair_counts(sessions: Sequences) -> NDArray[np.float64]:
    """(2, 2, pages, pages): entry [x, y, a, b] weighs the visits with page a = x and page b = y."""
    total = total_weight(sessions)
    pages_within_limit(sessions, 16, "The tables of all pairs")
    seen = presence(sessions).astype(float)
    both = (seen.T @ seen.multiply(sessions.weights[:, None])).toarray()
    only = np.diag(both)[:, None] - both
    counts = np.array([[total - both - only - only.T, only.T], [only, both]])
    # Subtracting fractional weights must not leave dust in a cell that is empty.
    return np.where(counts > total * 1e-12, counts, 0)


def page_pairs(sessions: Sequences) -> tuple[NDArray, NDArray, pd.DataFrame]:
    """The codes a < b of each pair of pages, and a table of their names."""
    a, b = np.triu_indices(len(sessions.symbols), 1)
    pages = symbol_index(sessions)
    return a, b, pd.DataFrame({"page_a": pages[a], "page_b": pages[b]})


def graph_of(graph: Any, pages: Iterable[Symbol], edges: pd.DataFrame, *ends: str) -> Any:
    """An empty graph, filled: each row of ``edges`` joins the pages in its two columns ``ends``."""
    graph.add_nodes_from(pages)
    for edge in edges.to_dict("records"):
        graph.add_edge(*map(edge.get, ends), **edge)
    return graph


def contingency_table(sessions: Sequences, page_a: Any, page_b: Any) -> pd.DataFrame:
    """Weighted visits with (1) and without (0) each of two pages, and the totals."""
    counts = pair_counts(sessions)[:, :, sessions.code_of(page_a), sessions.code_of(page_b)]
    table = pd.DataFrame(counts).rename_axis(index=page_a, columns=page_b).iloc[::-1, ::-1].copy()
    table["total"] = table.sum(axis="columns")
    table.loc["total"] = table.sum()
    return table


def odds_ratios(sessions: Sequences, level: float = 0.95) -> pd.DataFrame:
    """A row for each pair of pages, by falling odds ratio.

    Holds the weighted visits with ``both``, ``only_a``, ``only_b`` and ``neither``; the
    ``odds_ratio`` with Woolf's interval, ``lower`` to ``upper``; and ``confidence_ab``, the share
    of visits with a that hold b, and its reverse. A table with an empty cell is ``corrected`` by
    half a visit in each. A page in every visit or in none has no odds ratio.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> visits = [["A", "B"], ["A"], ["B"], ["C"]]
    >>> sessions = cm.Sequences.from_lists(visits, weights=[60, 10, 20, 40])
    >>> print(*cm.explore.odds_ratios(sessions).loc[0, ["page_a", "page_b", "odds_ratio"]])
    A B 12.0
    """
    counts = pair_counts(sessions)
    a, b, table = page_pairs(sessions)
    cells = counts[:, :, a, b]
    (neither, only_b), (only_a, both) = cells
    defined = cells.sum(axis=0).all(axis=0) & cells.sum(axis=1).all(axis=0)
    corrected = defined & ~cells.all(axis=(0, 1))
    cells = np.where(defined, cells + 0.5 * corrected, np.nan).reshape(4, -1)
    ratio = cells[0] * cells[3] / (cells[1] * cells[2])
    reach = np.exp(normal_margin(level) * np.sqrt(sum(1 / cells)))
    with np.errstate(invalid="ignore"):  # a page in no visit has no confidence
        table = table.assign(
            both=both,
            only_a=only_a,
            only_b=only_b,
            neither=neither,
            odds_ratio=ratio,
            lower=ratio / reach,
            upper=ratio * reach,
            corrected=corrected,
            confidence_ab=both / (both + only_a),
            confidence_ba=both / (both + only_b),
        )
    return table.sort_values("odds_ratio", ascending=False, kind="stable", ignore_index=True)


def page_order(sessions: Sequences) -> list[Symbol]:
    """The pages in a row in which those that go together are neighbours, for `plots.page_graph`.

    It is the optimal leaf order of an average-linkage tree on the correlations of their visits.
    """
    if len(sessions.symbols) < 3:
        return list(sessions.symbols)
    (neither, only_b), (only_a, both) = pair_counts(sessions)
    covariance = neither * both - only_b * only_a
    spread = np.sqrt(np.diag(covariance)).clip(1e-100)
    correlation = squareform(covariance / np.outer(spread, spread), checks=False)
    tree = linkage((1 - correlation).clip(0), "average", optimal_ordering=True)
    return [sessions.symbols[page] for page in leaves_list(tree)]


def odds_ratio_graph(
    sessions: Sequences,
    threshold: float = 4,
    strong: float = 8,
    *,
    level: float = 0.95,
    by_lower_bound: bool = False,
) -> nx.Graph:
    """Join the pages whose odds ratio is above ``threshold``, with an interval above 1.

    Each edge holds its row of `odds_ratios`, and is ``strong`` above that second threshold.
    ``by_lower_bound`` holds the lower end of the interval to both thresholds instead.
    """
    pairs = odds_ratios(sessions, level)
    measure = pairs["lower" if by_lower_bound else "odds_ratio"]
    # The correction alone can lift two rare pages that never meet above 1.
    shown = (measure > threshold) & (pairs["lower"] > 1) & (pairs["both"] > 0)
    edges = pairs.assign(strong=measure > strong)[shown]
    return graph_of(nx.Graph(strong=strong), sessions.symbols, edges, "page_a", "page_b")


def orient_by_confidence(graph: nx.Graph, strong_only: bool = True) -> nx.DiGraph:
    """Turn the edges of `odds_ratio_graph` into arrows: A → B if B implies A more than A does B.

    The two confidences share a numerator, so an arrow always runs from the commoner page to
    the rarer; a tie gives both. It says nothing of which page came first.
    """
    arrows = graph.to_directed()
    for source, target, pair in list(arrows.edges(data=True)):
        lead = pair["only_a"] - pair["only_b"]
        is_from_rarer = lead < 0 if source == pair["page_a"] else lead > 0
        if is_from_rarer or (strong_only and not pair["strong"]):
            arrows.remove_edge(source, target)
    return arrows
