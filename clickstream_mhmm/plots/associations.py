"""Pictures of which pages go together: Blanc and Giudici's graphs, odds ratios, and rules."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from ..support.words import listed
from .graphs import Link, draw_ring
from .style import (
    ACCENT,
    CENTRED,
    INK,
    MUTED,
    draw_intervals,
    name_rows,
    new_figure,
    styled,
    symbol_colours,
)

# A line's width and colour.
WEAK = 0.8, "#7F97AB"
STRONG = 1.6, INK
ONE_WAY = 0.8, "#D55E00"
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
    """
    names = list(graph) if order is None else list(order)
    if len(names) != len(graph) or set(names) != set(graph):
        raise ValueError(f"order must name each page of the graph once: {listed(graph)}.")
    colours = colours or symbol_colours(names)
    if len(names) > _MOST_PAGES:
        title += f"\nThe {_MOST_PAGES} most linked of {len(names):,} pages"
        graph = graph.subgraph(sorted(names, key=graph.degree, reverse=True)[:_MOST_PAGES])
        names = [name for name in names if name in graph]
    layers = _by_predictor(graph) if best_predictors else _by_odds_ratio(graph, strong)
    links = []
    keys = []
    for label, (width, colour), edges in layers:
        for source, target in edges:
            i, j = map(names.index, (source, target))
            is_mutual = (target, source) in edges
            if i < j or not is_mutual:
                heads = "<|-|>" if is_mutual else "-|>"
                arrow = heads + _HEADS if graph.is_directed() else "-"
                links.append(Link(i, j, width, colour, arrow))
        if edges:
            keys.append(Line2D([], [], linewidth=width, color=colour, label=label))
    figure, axes = new_figure(height=3.8 if len(names) <= 10 else 5.8)
    draw_ring(axes, names, links, colours, bend=0)
    axes.set_title(title, loc="center")
    if not links:
        axes.text(0, 0, "No pair qualifies", color=MUTED, **CENTRED)
    if len(keys) > 1:
        axes.legend(handles=keys, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=len(keys))
    return figure


class _Layer(NamedTuple):
    """The edges that share one look and one entry in the key."""

    label: str
    look: tuple[float, str]
    edges: list[tuple[Any, Any]]


def _by_odds_ratio(graph: nx.Graph, strong: float) -> list[_Layer]:
    bold = {
        frozenset([source, target])
        for source, target, edge in graph.edges(data=True)
        if edge.get("strong", edge.get("estimate", 0) > np.log(strong))
    }
    limit = graph.graph.get("strong", strong)
    thin = [edge for edge in graph.edges if frozenset(edge) not in bold]
    thick = [edge for edge in graph.edges if frozenset(edge) in bold]
    return [
        _Layer(f"odds ratio up to {limit:g}", WEAK, thin),
        _Layer(f"above {limit:g}", STRONG, thick),
    ]


def _by_predictor(graph: nx.DiGraph) -> list[_Layer]:
    if not graph.is_directed():
        raise ValueError("best_predictors needs the graph of page_regressions.")
    best = [
        max(graph.in_edges(page), key=lambda edge: graph.edges[edge]["estimate"])
        for page in graph
        if graph.in_degree(page)
    ]
    mutual = [(a, b) for a, b in graph.edges if graph.has_edge(b, a)]
    lone = [(a, b) for a, b in graph.edges if not graph.has_edge(b, a)]
    return [
        _Layer("both ways", WEAK, mutual),
        _Layer("one way only", ONE_WAY, lone),
        _Layer("from a page's strongest predictor", STRONG, best),
    ]


@styled
def odds_ratio_intervals(pairs: pd.DataFrame, most: int = 21) -> Figure:
    """Rows of `odds_ratios` with their intervals; of a long table, the highest and the lowest."""
    pairs = pairs.dropna(subset="odds_ratio").sort_values("odds_ratio", ascending=False)
    if cut := len(pairs) > most:
        pairs = pd.concat([pairs.head(most - most // 3), pairs.tail(most // 3)])
    figure, axes = new_figure(height=0.9 + 0.19 * len(pairs))
    rows = np.arange(len(pairs))
    draw_intervals(axes, rows, pairs["lower"], pairs["upper"], 1)
    faces = np.where(pairs["corrected"], "white", ACCENT)
    axes.scatter(pairs["odds_ratio"], rows, s=18, c=faces, edgecolors=ACCENT, zorder=3)
    if cut:
        axes.axhline(most - most // 3 - 0.5, color=MUTED, linewidth=0.8, linestyle=":")
    name_rows(axes, map("{} and {}".format, pairs["page_a"], pairs["page_b"]), 48, 8)
    hollow = "; hollow: a cell was empty" if pairs["corrected"].any() else ""
    axes.set(xscale="log", xlabel=f"Odds ratio{hollow}", ylim=(len(pairs), -1))
    low, high = np.log2(axes.get_xlim())
    stride = int((high - low) // 7) + 1
    ticks = 2.0 ** (stride * np.arange(np.ceil(low / stride), high / stride))
    axes.set_xticks(ticks, [f"{x:,.0f}" if x >= 1 else f"1/{1 / x:,.0f}" for x in ticks])
    axes.minorticks_off()
    return figure


@styled
def top_rules(rules: pd.DataFrame, most: int = 15, joiner: str = ", ") -> Figure:
    """Support, confidence and lift of the first rules; sequence rules read best with " → "."""
    rules = rules.head(most)
    figure, panels = new_figure(1, 3, height=0.9 + 0.2 * len(rules), sharey=True)
    rows = np.arange(len(rules))
    for axes, column in zip(panels, ("support", "confidence", "lift"), strict=True):
        if column == "lift":
            draw_intervals(axes, rows, 1, rules[column], 1)
            axes.plot(rules[column], rows, "o", color=ACCENT, markersize=4)
        else:
            axes.barh(rows, rules[column], color=ACCENT, height=0.6)
            axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
            axes.grid(axis="x")
        axes.locator_params(axis="x", nbins=3 if column == "lift" else 2)
        axes.set_title(column.capitalize())
    names = [
        f"{joiner.join(map(str, body))} → {head}"
        for body, head in zip(rules["antecedent"], rules["consequent"], strict=True)
    ]
    name_rows(panels[0], names, 48, 8)
    panels[0].set_ylim(len(rules), -1)
    return figure
