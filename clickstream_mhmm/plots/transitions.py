"""Pictures of how sessions move: transition graphs and heatmaps, exits, and Markov orders."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ..support.words import counted
from .graphs import Link, darker, draw_ring, probability
from .style import (
    ACCENT,
    FAINT,
    INK,
    WIDTH,
    draw_cells,
    is_among_largest,
    longest_line,
    name_rows,
    new_figure,
    new_panels,
    styled,
    symbol_colours,
    wrapped,
)

MOST_NUMBERED_LINKS = 60
_MOST_PAGES = 40


@styled
def transition_graph(
    matrix: pd.DataFrame,
    threshold: float = 0.1,
    title: str = "",
    colours: Mapping[Any, str] | None = None,
    axes: Axes | None = None,
) -> Figure:
    """Arrows for the probabilities from ``threshold`` up; in each node, that of staying."""
    shown = _readable(matrix.loc[:, matrix.index])
    names = list(shown.index)
    values = shown.to_numpy(float)
    colours = {names[-1]: FAINT, **(colours or symbol_colours(n for n in names if n in matrix))}
    if axes is None:
        _, axes = new_figure(height=4.2 if len(names) <= 10 else 5.8)
    links = [
        Link(i, j, 0.4 + 4.5 * p, darker(colours[names[i]]), label=probability(p))
        for (i, j), p in np.ndenumerate(values)
        if i != j and p > 0 and p >= threshold
    ]
    if len(links) > MOST_NUMBERED_LINKS:
        links = [link._replace(label="") for link in links]
    stays = [probability(row[i]) if row.any() else "–" for i, row in enumerate(values)]
    draw_ring(axes, names, links, colours, stays)
    axes.set_title(title, loc="center")
    return axes.get_figure(root=True)  # type: ignore[return-value]


def pooled(matrix: pd.DataFrame, clicks: pd.Series, kept: pd.Series) -> pd.DataFrame:
    """Moves among the pages that are kept, and the others as one, each counting by its clicks."""
    keep = kept.to_numpy()
    if (~keep).sum() < 2:
        return matrix
    members = np.vstack([np.eye(len(keep))[keep], ~keep])
    weights = members * clicks.to_numpy().clip(1e-300)
    moves = weights / weights.sum(axis=1, keepdims=True) @ matrix.fillna(0).to_numpy() @ members.T
    labels = [*matrix.index[keep], f"({counted((~keep).sum(), 'other')})"]
    return pd.DataFrame(moves, labels, labels)


def _readable(matrix: pd.DataFrame) -> pd.DataFrame:
    """Of a large transition matrix, the pages that are most moved to, and the others as one."""
    if len(matrix) <= _MOST_PAGES or not matrix.index.equals(matrix.columns):
        return matrix
    return pooled(matrix, matrix.sum(), is_among_largest(matrix.sum()))


@styled
def transition_heatmap(
    matrices: pd.DataFrame | Mapping[str, pd.DataFrame], from_: str = "From", to: str = "To"
) -> Figure:
    """One labelled matrix of probabilities, or several under their titles, on one colour scale.

    Small matrices stand two abreast. Numbers are printed in the cells as long as they fit.
    """
    given = {"": matrices} if isinstance(matrices, pd.DataFrame) else matrices
    panels = {title: _readable(matrix) for title, matrix in given.items()}
    size = max(max(matrix.shape) for matrix in panels.values())
    columns = 2 if size <= 9 and len(panels) > 1 else 1
    height = min(1.2 + size * (0.3 if size <= 9 else 0.2), 8)
    width = WIDTH if columns == 2 else min(WIDTH, 2.2 + 0.45 * size)
    figure, grid = new_panels(len(panels), columns, height, width=width)
    titles = wrapped(panels, 56 // columns)
    shared = len({tuple(matrix.index) for matrix in panels.values()}) == 1
    for place, (axes, (title, matrix)) in enumerate(zip(grid, panels.items(), strict=True)):
        names_rows = place % columns == 0 or not shared
        chances = matrix.to_numpy(float)
        is_numbered = (chances >= (0 if size <= 9 else 0.005)) & (size <= 21)
        image = draw_cells(axes, chances, is_numbered, probability, 7.5 if size <= 7 else 6.5)
        rows, heads = (wrapped(labels, 22, 2 if size <= 9 else 1) for labels in matrix.axes)
        slant: dict[str, Any] = {}
        if size > 21 or longest_line(heads.values()) > 2:
            angle = 40 if size <= 21 else 90
            slant = {"rotation": angle, "rotation_mode": "anchor", "ha": "right", "va": "center"}
        axes.set_xticks(range(len(heads)), heads.values(), **slant)
        axes.set_yticks(range(len(rows)), rows.values())
        axes.set(title=titles[title], xlabel=to, ylabel=from_ if names_rows else "")
        axes.tick_params(labelsize=8 if size <= 21 else 6, labelleft=names_rows)
    if size > 21:
        figure.colorbar(image, ax=grid, shrink=0.5, label="Probability")
    return figure


@styled
def entries_and_exits(exits: pd.DataFrame) -> Figure:
    """The three shares of `exit_probabilities`, side by side."""
    titles = {
        "start_share": "Sessions that start",
        "exit_share": "Sessions that end",
        "exit_rate": "Clicks that are the last",
    }
    colours = symbol_colours(exits.index)
    shown = exits.nlargest(30, "clicks")
    figure, panels = new_figure(1, 3, height=0.7 + 0.22 * len(shown), sharey=True, sharex=True)
    for axes, (column, title) in zip(panels, titles.items(), strict=True):
        bars = axes.barh(range(len(shown)), shown[column], color=[colours[p] for p in shown.index])
        axes.bar_label(bars, fmt="{:.0%}", padding=2, size=8)
        axes.set_title(title, size=9)
        axes.set_xticks([])
        axes.spines["bottom"].set_visible(False)
        axes.margins(x=0.25, y=0.02)
    name_rows(panels[0], shown.index)
    panels[0].invert_yaxis()
    return figure


@styled
def markov_orders(table: pd.DataFrame) -> Figure:
    """BIC and held-out likelihood against the order, from `compare_orders`; rings mark the best."""
    figure, panels = new_figure(1, 2, height=2.8)
    # A long chain loses by so much that only a log scale shows the close calls.
    excess = table["BIC"] - table["BIC"].min()
    panels[0].set_yscale("symlog", linthresh=10)
    panels[0].yaxis.set_major_formatter("{x:,.0f}")
    for axes, values in zip(panels, (excess, table["held_out"]), strict=True):
        for model, colour, marker in (("chain", ACCENT, "o"), ("Raftery", "#D55E00", "s")):
            rows = table["model"] == model
            axes.plot(table["order"][rows], values[rows], marker=marker, color=colour, label=model)
        best = values.idxmin() if values is excess else values.idxmax()
        axes.plot(table["order"][best], values[best], "o", ms=13, mfc="none", color=INK)
        axes.set(xlabel="Order", xticks=table["order"].unique())
        axes.margins(0.08)
        axes.grid(axis="y")
    panels[0].set_title("BIC above the best")
    panels[1].set_title("Held-out log-likelihood per click")
    panels[1].legend()
    return figure


@styled
def route_shares(shapes: pd.DataFrame) -> Figure:
    """The share of sessions under each shape of `route_shapes`, and of all that show it."""
    names = list(shapes["shape"].cat.categories)
    weights = shapes["weight"] / shapes["weight"].sum()
    figure, axes = new_figure(height=2.2)
    for shift, label, colour, shares in (
        (-0.2, "shows the shape", "#B5C4D1", [weights[shapes[name]].sum() for name in names]),
        (0.2, "is classed as it", ACCENT, [weights[shapes["shape"] == n].sum() for n in names]),
    ):
        bars = axes.barh(np.arange(len(names)) + shift, shares, 0.38, color=colour, label=label)
        axes.bar_label(bars, fmt="{:.1%}", padding=2, size=8)
    axes.set(yticks=range(len(names)), yticklabels=names, xlabel="Share of sessions")
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.margins(x=0.1)
    axes.invert_yaxis()
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    return figure
