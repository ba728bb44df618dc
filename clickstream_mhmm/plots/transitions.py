"""Pictures of how sessions move: transition graphs and heatmaps, exits, and Markov orders."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyArrowPatch
from matplotlib.path import Path
from matplotlib.ticker import PercentFormatter

from .style import (
    ACCENT,
    INK,
    WIDTH,
    ink_on,
    new_figure,
    short,
    styled,
    symbol_colours,
)

MOST_NUMBERED_LINKS = 60


class Link(NamedTuple):
    """A line between two nodes of a ring, given by their positions; the width is in points."""

    source: int
    target: int
    width: float
    colour: str
    arrow: str = "-|>"
    label: str = ""


def draw_ring(
    axes: Axes,
    names: Sequence[Any],
    links: Sequence[Link],
    colours: Mapping[Any, str],
    inside: Sequence[str] | None = None,
    bend: float = 0.1,
) -> None:
    """Nodes on a circle with their names outside it, where no line can cross them."""
    n = len(names)
    angles = np.pi / 2 - 2 * np.pi * (np.arange(n) + 0.5) / n
    centres = np.column_stack([np.cos(angles), np.sin(angles)])
    radius = min(0.15 if inside else 0.07, 1.45 / n)
    for node, (name, (x, y)) in enumerate(zip(names, centres, strict=True)):
        axes.add_patch(Circle((x, y), radius, color=colours[name], zorder=3))
        if inside and n <= 20:
            ink, size = ink_on(colours[name]), 8 if n <= 12 else 7
            axes.text(x, y, inside[node], ha="center", va="center", size=size, color=ink, zorder=4)
        place: dict[str, Any] = {"ha": "left" if x > 0 else "right", "va": "center"}
        if n > 24:  # only spokes leave room for so many names
            spoke = np.degrees(angles[node]) + 180 * (x <= 0)
            place |= {"rotation": spoke, "rotation_mode": "anchor", "size": min(8, 600 / n)}
        elif abs(x) < 1e-9:
            place = {"ha": "center", "va": "top"}
        axes.text(x * (1.06 + radius), y * (1.06 + radius), short(name), **place)

    along = np.linspace(0, 1, 101)[:, None]
    curves = []
    for link in links:
        start, end = centres[link.source], centres[link.target]
        # A pull inward clears the nodes in between; a bend parts the two directions of a pair.
        neighbours = (link.source - link.target) % n in (1, n - 1)
        middle = (start + end) / 2 * (1 if neighbours else max(0.55, min(1, 7 / n)))
        middle += bend * (1 + neighbours * n / 12) * (end - start)[::-1] * [-1, 1]
        curve = (1 - along) ** 2 * start + 2 * along * (1 - along) * middle + along**2 * end
        clear = np.minimum(*(np.hypot(*(curve - node).T) for node in (start, end))) > radius
        curves.append(curve[clear])
        axes.add_patch(
            FancyArrowPatch(
                path=Path(curves[-1]),
                arrowstyle=link.arrow,
                mutation_scale=7 + 1.5 * link.width,
                linewidth=link.width,
                color=link.colour,
                joinstyle="miter",
                capstyle="butt",
            )
        )
    _label_links(axes, links, curves, centres, radius)
    reach = 1.2 + radius
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    axes.set_axis_off()


def _label_links(
    axes: Axes, links: Sequence[Link], curves: list[np.ndarray], nodes: np.ndarray, radius: float
) -> None:
    """Put each number where its line is clear of nodes and numbers, then of other lines."""

    def gap(spots: np.ndarray, others: np.ndarray) -> np.ndarray:
        return np.linalg.norm(spots[:, None] - others, axis=2).min(axis=1, initial=9)

    taken = np.empty((0, 2))
    numbered = [index for index, link in enumerate(links) if link.label]
    for index in sorted(numbered, key=lambda index: len(curves[index])):
        spots = curves[index][: -len(curves[index]) // 5]
        lines = np.vstack([taken, *curves[:index], *curves[index + 1 :]])
        room = np.minimum(np.minimum(gap(spots, taken), gap(spots, nodes) - radius + 0.06), 0.16)
        off_centre = np.abs(np.linspace(-1, 1, len(spots)))
        x, y = spots[np.argmax(5 * room + np.minimum(gap(spots, lines), 0.09) - 0.01 * off_centre)]
        box = {"facecolor": "white", "edgecolor": links[index].colour, "linewidth": 0.5}
        box["boxstyle"] = "round,pad=0.15"
        axes.text(x, y, links[index].label, ha="center", va="center", size=7, bbox=box, zorder=5)
        taken = np.vstack([taken, [x, y]])


@styled
def transition_graph(
    matrix: pd.DataFrame,
    threshold: float = 0.1,
    title: str = "",
    colours: Mapping[Any, str] | None = None,
    axes: Axes | None = None,
) -> Figure:
    """Arrows for the probabilities from ``threshold`` up; in each node, that of staying."""
    names = list(matrix.index)
    values = matrix.loc[names, names].to_numpy(float)
    colours = colours or symbol_colours(names)
    if axes is None:
        _, axes = new_figure(width=WIDTH, height=4.2 if len(names) <= 10 else 5.8)
    moves = np.argwhere((values >= threshold) & (values > 0) & ~np.eye(len(names), dtype=bool))
    numbered = len(moves) <= MOST_NUMBERED_LINKS
    links = [
        Link(i, j, 0.4 + 4.5 * p, _darker(colours[names[i]]), label=_probability(p) * numbered)
        for (i, j), p in zip(moves, values[tuple(moves.T)], strict=True)
    ]
    stays = [_probability(row[i]) if row.any() else "–" for i, row in enumerate(values)]
    draw_ring(axes, names, links, colours, stays)
    axes.set_title(title, loc="center")
    return axes.get_figure(root=True)  # type: ignore[return-value]


def _darker(colour: str) -> str:
    """A pale colour that suits a disc would vanish as a thin line."""
    rgb = np.array(to_rgb(colour))
    return to_hex(tuple(rgb * min(1, 0.62 / max(rgb @ [0.3, 0.59, 0.11], 0.62))))


def _probability(value: float) -> str:
    return f"{value:.2f}".removeprefix("0").replace("1.00", "1")


@styled
def transition_heatmap(
    matrices: pd.DataFrame | Mapping[str, pd.DataFrame], from_: str = "From", to: str = "To"
) -> Figure:
    """One labelled matrix of probabilities, or several under their titles, on one colour scale.

    Small matrices stand two abreast. Numbers are printed in the cells as long as they fit.
    """
    import seaborn as sns

    panels = {"": matrices} if isinstance(matrices, pd.DataFrame) else dict(matrices)
    size = max(max(matrix.shape) for matrix in panels.values())
    columns = 2 if size <= 9 and len(panels) > 1 else 1
    rows = -(-len(panels) // columns)
    height = min(1.2 + size * (0.3 if size <= 9 else 0.2), 8)
    width = WIDTH if columns == 2 else min(WIDTH, 2.2 + 0.45 * size)
    figure, grid = new_figure(rows, columns, width=width, height=rows * height, squeeze=False)
    for axes in grid.flat[len(panels) :]:
        axes.remove()
    shared = len({tuple(matrix.index) for matrix in panels.values()}) == 1
    for place, (axes, (title, matrix)) in enumerate(zip(grid.flat, panels.items(), strict=False)):
        names_rows = place % columns == 0 or not shared
        step = 1 + size // 60
        sns.heatmap(
            matrix.rename(index=short, columns=short),
            ax=axes,
            vmin=0,
            vmax=1,
            cmap="Blues",
            cbar=False,
            annot=matrix.map(_probability).to_numpy() if size <= 21 else None,
            fmt="",
            annot_kws={"size": 7.5 if size <= 7 else 6.5},
            linewidths=0.5 * (size <= 40),
            xticklabels=step,
            yticklabels=step if names_rows else False,
        )
        axes.set(title=title, xlabel=to, ylabel=from_ * names_rows)
        axes.tick_params(length=0, labelsize=8 if size <= 21 else 6)
        axes.tick_params("y", rotation=0)
        if max(len(str(name)) for name in matrix.columns) > 2 or size > 21:
            for label in axes.get_xticklabels():
                slant = 40 if size <= 21 else 90
                label.set(rotation=slant, ha="right", va="center", rotation_mode="anchor")
    if size > 21:
        figure.colorbar(grid[0, 0].collections[0], ax=grid, shrink=0.5, label="Probability")
    return figure


@styled
def entries_and_exits(exits: pd.DataFrame) -> Figure:
    """The three shares of `exit_probabilities`, side by side."""
    titles = {"start_share": "Sessions that start", "exit_share": "Sessions that end"}
    titles["exit_rate"] = "Clicks that are the last"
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
    panels[0].set_yticks(range(len(shown)), map(short, shown.index))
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
    panels[1].set_title("Held-out log-likelihood a click")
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
