"""Pictures of how sessions move: transition graphs and heatmaps, exits, and Markov orders."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import setp
from matplotlib.figure import Figure

from ..support.words import counted
from .graphs import Link, darker, draw_ring, ring_figure
from .rows import bar_panels
from .style import (
    FAINT,
    INK,
    WIDTH,
    draw_cells,
    is_among_largest,
    longest_line,
    new_panels,
    probability,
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
) -> Figure:
    """Arrows for the probabilities from ``threshold`` up; in each node, that of staying.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> sessions = cm.Sequences.from_lists(map(list, ["ABB", "AC", "BCA"]))
    >>> cm.plots.transition_graph(cm.lag_matrices(sessions)[1]).savefig("moves.png")
    """
    shown = _readable(matrix.loc[:, matrix.index].fillna(0))
    names = list(shown.index)
    values = shown.to_numpy(float)
    colours = {names[-1]: FAINT, **(colours or symbol_colours(n for n in names if n in matrix))}
    figure, axes = ring_figure(len(names))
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
    return figure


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

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> sessions = cm.Sequences.from_lists(map(list, ["ABB", "AC", "BCA"]))
    >>> lags = cm.lag_matrices(sessions)
    >>> cm.plots.transition_heatmap({"Lag 1": lags[1], "Lag 2": lags[2]}).savefig("lags.png")
    """
    given = {"": matrices} if isinstance(matrices, pd.DataFrame) else matrices
    panels = {title: _readable(matrix) for title, matrix in given.items()}
    size = max(max(matrix.shape) for matrix in panels.values())
    is_small = size <= 9
    is_numbered = size <= 21
    abreast = 2 if is_small else 1
    height = min(1 + size * (0.3 if is_small else 0.2), 8)
    width = min(WIDTH, len(panels) * (2.2 + 0.45 * size))
    shared = len({tuple(matrix.index) for matrix in panels.values()}) == 1
    figure, grid = new_panels(panels, height, abreast, 0, to, from_, width=width, sharey=shared)
    least = (0 if is_small else 0.005) if is_numbered else np.inf
    for axes, matrix in zip(grid, panels.values(), strict=True):
        rows, heads = (wrapped(labels, 22, 1 + is_small).values() for labels in matrix.axes)
        image = draw_cells(axes, matrix.to_numpy(float), rows, least, 7.5 if size <= 7 else 6.5)
        axes.set_xticks(range(len(heads)), heads)
        if not is_numbered or longest_line(heads) > 2:
            angle = 40 if is_numbered else 90
            setp(
                axes.get_xticklabels(),
                rotation=angle,
                rotation_mode="anchor",
                ha="right",
                va="center",
            )
    if not is_numbered:
        figure.colorbar(image, ax=grid, shrink=0.5, label="Probability")
    return figure


@styled
def entries_and_exits(exits: pd.DataFrame) -> Figure:
    """The three shares of `exit_probabilities`, side by side."""
    titles = {
        "start_share": "Sessions that start",
        "exit_share": "Sessions that end",
        "exit_rate": "Clicks that are last",
    }
    shown = exits.nlargest(30, "clicks")[list(titles)].rename(columns=titles)
    return bar_panels(shown, shown.index.map(symbol_colours(exits.index)))


@styled
def markov_orders(table: pd.DataFrame) -> Figure:
    """BIC and held-out likelihood against the order, from `compare_orders`; rings mark the best."""
    titles = "BIC above the best", "Held-out fit (nats per click)"
    figure, panels = new_panels(titles, 2.4, xlabel="Order")
    # A long chain loses by so much that only a log scale shows the close calls.
    panels[0].set_yscale("symlog", linthresh=10)
    table = table.assign(BIC=table["BIC"] - table["BIC"].min())
    winners = {"BIC": table["BIC"].idxmin(), "held_out": table["held_out"].idxmax()}
    for axes, (name, best) in zip(panels, winners.items(), strict=True):
        for (model, rows), form in zip(
            table.groupby("model", sort=False), ["o-", "s-"], strict=False
        ):
            axes.plot(rows["order"], rows[name], form, label=model)
        axes.plot(*table.loc[best, ["order", name]], "o", ms=13, mfc="none", color=INK)
        axes.set_xticks(table["order"].unique())
        axes.margins(0.08)
        axes.grid(axis="y")
    axes.legend()
    return figure


@styled
def route_shares(shapes: pd.DataFrame) -> Figure:
    """The share of sessions under each shape of `route_shapes`, and of all that show it."""
    shown = shapes[shapes["shape"].cat.categories]
    kinds = {
        "Sessions that show the shape": shown,
        "Sessions classed as it": pd.get_dummies(shapes["shape"]),
    }
    weights = shapes["weight"] / shapes["weight"].sum()
    return bar_panels(
        pd.DataFrame({title: weights @ kind for title, kind in kinds.items()}), form=".1%"
    )
