"""Pictures of which pages go together: Blanc and Giudici's graphs, odds ratios, and rules."""

from collections import Counter
from collections.abc import Mapping, Sequence
from heapq import nlargest
from operator import itemgetter
from typing import Any, TypeAlias

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ..support.words import listed
from .graphs import Link, draw_ring, ring_figure
from .rows import NEUTRAL, draw_bars, draw_intervals, row_panels
from .style import (
    CENTRED,
    INK,
    MUTED,
    add_keys,
    styled,
    symbol_colours,
)

# The edges that share a look, by their words in the key, their width and their colour.
_Layers: TypeAlias = dict[tuple[str, float, str], list[tuple[Any, Any]]]
_WEAK = 0.8, "#7F97AB"
_STRONG = 1.6, INK
_HEADS = ",head_length=0.6,head_width=0.24"
_MOST_PAGES = 60


@styled
def page_graph(
    graph: nx.Graph,
    title: str = "",
    colours: Mapping[Any, str] | None = None,
    strong: float = 8,
    *,
    order: Sequence[Any] | None = None,
    best_predictors: bool = False,
) -> Figure:
    """Any of the graphs of pages, clockwise in one ``order``, so that two can be compared by eye.

    An edge is bold if it is marked ``strong`` or, with no such mark, if its conditional odds ratio
    is above ``strong``. Arrows in both directions share one line. For the graph of the regressions,
    ``best_predictors`` instead makes the largest coefficient of each page bold, and colours the
    arrows that have none coming back.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> visits = [["A", "B"], ["A"], ["B"], ["C"]]
    >>> sessions = cm.Sequences.from_lists(visits, weights=[60, 10, 20, 40])
    >>> cm.plots.page_graph(cm.explore.odds_ratio_graph(sessions)).savefig("pages.png")
    """
    names = list(graph) if order is None else list(order)
    if Counter(names) != Counter(iter(graph)):
        raise ValueError(f"order must name each page of the graph once: {listed(graph)}.")
    colours = colours or symbol_colours(names)
    if len(names) > _MOST_PAGES:
        title += f"\nThe {_MOST_PAGES} most linked of {len(names):,} pages"
        graph = graph.subgraph(nlargest(_MOST_PAGES, names, graph.degree))
        names = list(filter(graph.has_node, names))
    layers = _by_predictor(graph) if best_predictors else _by_odds_ratio(graph, strong)
    links = []
    keys = []
    for (label, width, colour), edges in layers.items():
        for source, target in edges:
            i, j = map(names.index, (source, target))
            is_mutual = (target, source) in edges
            if i < j or not is_mutual:
                heads = "<|-|>" if is_mutual else "-|>"
                links.append(
                    Link(i, j, width, colour, heads + _HEADS if graph.is_directed() else "-")
                )
        if edges:
            keys.append((label, Line2D([], [], linewidth=width, color=colour)))
    figure, axes = ring_figure(len(names))
    draw_ring(axes, names, links, colours, bend=0)
    axes.set_title(title, loc="center")
    if not links:
        axes.text(0, 0, "No pair qualifies", color=MUTED, **CENTRED)
    if len(keys) > 1:
        add_keys(figure, {"": keys})
    return figure


def _by_odds_ratio(graph: nx.Graph, strong: float) -> _Layers:
    bold = nx.Graph(
        (source, target)
        for source, target, edge in graph.edges(data=True)
        if edge.get("strong", edge.get("estimate", 0) > np.log(strong))
    ).edges
    limit = graph.graph.get("strong", strong)
    return {
        (f"odds ratio up to {limit:g}", *_WEAK): [e for e in graph.edges if e not in bold],
        (f"above {limit:g}", *_STRONG): [e for e in graph.edges if e in bold],
    }


def _by_predictor(graph: nx.DiGraph) -> _Layers:
    if not graph.is_directed():
        raise ValueError("best_predictors needs the graph of page_regressions.")
    rising = sorted(graph.edges(data="estimate"), key=itemgetter(2))
    best = {target: (source, target) for source, target, _ in rising}
    lone = nx.difference(graph, graph.reverse()).edges
    return {
        ("both ways", *_WEAK): [edge for edge in graph.edges if edge not in lone],
        ("one way only", 0.8, "#D55E00"): lone,
        ("from a page's strongest predictor", *_STRONG): list(best.values()),
    }


@styled
def odds_ratio_intervals(pairs: pd.DataFrame, most: int = 21) -> Figure:
    """Rows of `odds_ratios` with their intervals; of a long table, the highest and the lowest."""
    pairs = pairs.dropna(subset="odds_ratio").sort_values(
        "odds_ratio", ascending=False, ignore_index=True
    )
    n_highest = most - most // 3
    n_left_out = max(0, len(pairs) - most)
    pairs = pairs.drop(pairs.index[n_highest:][:n_left_out]).reset_index()
    hollow = pairs["odds_ratio"][pairs["corrected"]]
    names = list(map("{} and {}".format, pairs["page_a"], pairs["page_b"]))
    xlabel = "Odds ratio" + "; hollow: a cell was empty" * (not hollow.empty)
    figure, (axes,) = row_panels(names, letters=48, xlabel=xlabel)
    draw_intervals(axes, pairs["odds_ratio"], pairs["lower"], pairs["upper"], 1)
    axes.plot(hollow, hollow.index, "w.")
    if n_left_out:
        axes.axhline(n_highest - 0.5, color=MUTED, linewidth=0.8, linestyle=":")
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(lambda x, _: f"{x:,.0f}" if x >= 1 else f"1/{1 / x:,.0f}")
    return figure


@styled
def top_rules(rules: pd.DataFrame, most: int = 15, joiner: str = "") -> Figure:
    """Support, confidence and lift of the first rules.

    A sequence rule reads A → B → C, and an association rule, which has no order, A, B ⇒ C.
    A ``joiner`` replaces what stands between A and B.
    """
    rules = rules.head(most).reset_index()
    between, arrow = (", ", "⇒") if "leverage" in rules else (" → ", "→")
    names = [
        f"{(joiner or between).join(map(str, body))} {arrow} {head}"
        for body, head in zip(rules["antecedent"], rules["consequent"], strict=True)
    ]
    figure, (support, confidence, lift) = row_panels(names, ["Support", "Confidence", "Lift"], 40)
    draw_bars(support, rules["support"], NEUTRAL, ".1%")
    draw_bars(confidence, rules["confidence"], NEUTRAL, ".1%")
    draw_intervals(lift, rules["lift"], 1, rules["lift"], 1)
    return figure
