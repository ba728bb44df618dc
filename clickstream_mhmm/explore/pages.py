"""Which pages a visit holds, and how pairs of them go together (Blanc and Giudici 3 and 5)."""

from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.cluster.hierarchy import leaves_list, linkage

from ..sequences import MISSING, Sequences, Symbol
from ..support.checks import check_share, check_whole
from ..support.intervals import normal_margin
from .common import check_cells, pages_within_limit, presence, total_weight
from .pattern_growth import ROUNDING


def keep_pages(
    sessions: Sequences, min_share: float = 0.05, top_pages: int | None = None
) -> Sequences:
    """Keep the pages with at least ``min_share`` of the sessions of the commonest one.

    ``top_pages`` caps their number. The symbols come by falling sessions. Clicks on other pages
    become missing, so that every visit still counts and no new neighbours appear.
    """
    total_weight(sessions)
    check_share("min_share", min_share, zero=True)
    if top_pages is not None:
        check_whole("top_pages", top_pages)
    visits = sessions.weights @ presence(sessions)
    ranked = np.argsort(-visits, kind="stable")
    enough = (visits > 0) & (visits >= min_share * visits.max() * ROUNDING)
    kept = ranked[enough[ranked]][:top_pages]
    new_code = np.full(len(visits) + 1, MISSING)
    new_code[kept] = np.arange(len(kept))
    return Sequences(
        new_code[sessions.codes],
        sessions.offsets,
        [sessions.symbols[code] for code in kept],
        sessions.weights,
        sessions.covariates,
    )


def visit_table(sessions: Sequences) -> pd.DataFrame:
    """One row per visit: ``start``, ``length`` in seconds, ``clicks``, ``weekday``, 0/1 by page.

    The times come from the covariates ``start`` and ``duration``, and are left out without them.
    ``weight`` appears if any is not 1. A page named like one of these columns gets " (page)".
    """
    total_weight(sessions)
    check_cells(len(sessions), len(sessions.symbols), "The visit table", "Use keep_pages first.")
    known = sessions.covariates
    facts: dict[str, Any] = {}
    if timed := "start" in known and known["start"].dtype.kind == "M":
        facts["start"] = known["start"].array
    if "duration" in known:
        facts["length"] = known["duration"].array
    facts["clicks"] = sessions.lengths
    if "weekday" in known:
        facts["weekday"] = known["weekday"].array
    elif timed:
        facts["weekday"] = known["start"].dt.day_name().array
    if (sessions.weights != 1).any():
        facts["weight"] = sessions.weights
    names = [f"{page} (page)" if page in facts else page for page in sessions.symbols]
    seen = pd.DataFrame(presence(sessions).toarray().view(np.int8), columns=names)
    return pd.concat([pd.DataFrame(facts), seen], axis=1).set_axis(known.index)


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


def _each_pair(sessions: Sequences) -> tuple[NDArray, NDArray, NDArray]:
    """The codes a < b of each pair of pages, and its table: (2, 2, pairs)."""
    tables = pair_counts(sessions)
    a, b = np.triu_indices(len(sessions.symbols), 1)
    return a, b, tables[:, :, a, b]


def contingency_table(sessions: Sequences, page_a: Any, page_b: Any) -> pd.DataFrame:
    """Weighted visits with (1) and without (0) each of two pages, and the totals."""
    a = sessions.code_of(page_a)
    b = sessions.code_of(page_b)
    counts = pair_counts(sessions)[::-1, ::-1, a, b]
    table = pd.DataFrame(counts, pd.Index([1, 0], name=page_a), pd.Index([1, 0], name=page_b))
    table["total"] = table.sum(axis="columns")
    table.loc["total"] = table.sum()
    return table


def odds_ratios(sessions: Sequences, level: float = 0.95) -> pd.DataFrame:
    """A row for each pair of pages, by falling odds ratio.

    Holds the weighted visits with ``both``, ``only_a``, ``only_b`` and ``neither``; the
    ``odds_ratio`` with Woolf's interval, ``lower`` to ``upper``; and ``confidence_ab``, the share
    of visits with a that hold b, and its reverse. A table with an empty cell is ``corrected`` by
    half a visit in each. A page in every visit or in none has no odds ratio.
    """
    a, b, cells = _each_pair(sessions)
    (neither, only_b), (only_a, both) = cells
    defined = cells.sum(axis=0).all(axis=0) & cells.sum(axis=1).all(axis=0)
    corrected = defined & (cells == 0).any(axis=(0, 1))
    cells = np.where(defined, cells + 0.5 * corrected, np.nan)
    ratio = cells[0, 0] * cells[1, 1] / (cells[0, 1] * cells[1, 0])
    reach = normal_margin(level) * np.sqrt((1 / cells).sum(axis=(0, 1)))
    pages = pd.Index(sessions.symbols)
    table = pd.DataFrame(
        {
            "page_a": pages[a],
            "page_b": pages[b],
            "both": both,
            "only_a": only_a,
            "only_b": only_b,
            "neither": neither,
            "odds_ratio": ratio,
            "lower": ratio / np.exp(reach),
            "upper": ratio * np.exp(reach),
            "corrected": corrected,
        }
    )
    table["confidence_ab"] = table["both"] / (both + only_a)
    table["confidence_ba"] = table["both"] / (both + only_b)
    return table.sort_values("odds_ratio", ascending=False, kind="stable", ignore_index=True)


def page_order(sessions: Sequences) -> list[Symbol]:
    """The pages in a row in which those that go together are neighbours, for `plots.page_graph`.

    It is the optimal leaf order of an average-linkage tree on the correlations of their visits.
    """
    if len(sessions.symbols) < 3:
        return list(sessions.symbols)
    _, _, cells = _each_pair(sessions)
    (neither, only_b), (only_a, both) = cells
    spread = np.sqrt(cells.sum(axis=0).prod(axis=0) * cells.sum(axis=1).prod(axis=0))
    correlation = (neither * both - only_b * only_a) / spread.clip(1e-300)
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
    graph = nx.Graph(strong=strong)
    graph.add_nodes_from(sessions.symbols)
    for pair in pairs.assign(strong=measure > strong)[shown].to_dict("records"):
        graph.add_edge(pair["page_a"], pair["page_b"], **pair)
    return graph


def orient_by_confidence(graph: nx.Graph, strong_only: bool = True) -> nx.DiGraph:
    """Turn the edges of `odds_ratio_graph` into arrows: A → B if B implies A more than A does B.

    The two confidences share a numerator, so an arrow always runs from the commoner page to
    the rarer; a tie gives both. It says nothing of which page came first.
    """
    arrows = nx.DiGraph(**graph.graph)
    arrows.add_nodes_from(graph)
    for _, _, pair in graph.edges(data=True):
        if pair["strong"] or not strong_only:
            if pair["confidence_ba"] >= pair["confidence_ab"]:
                arrows.add_edge(pair["page_a"], pair["page_b"], **pair)
            if pair["confidence_ab"] >= pair["confidence_ba"]:
                arrows.add_edge(pair["page_b"], pair["page_a"], **pair)
    return arrows
