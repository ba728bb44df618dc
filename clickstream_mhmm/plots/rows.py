"""Charts with a named row for each item: bars of shares, stacked bars, and intervals."""

from collections.abc import Collection, Iterable
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .style import ACCENT, MUTED, add_keys, ink_on, most_lines, new_panels, symbol_colours, wrapped

NEUTRAL = "#8FA9BF"  # the colour of no area


def row_panels(
    labels: Collection[Any], titles: Iterable[str] = ("",), letters: int = 28, **options: Any
) -> tuple[Figure, list[Any]]:
    """A panel under each title. All have the labels at y = 0, 1, … from the top."""
    texts = wrapped(labels, letters)
    height = 0.25 + len(labels) * (0.1 + 0.13 * most_lines(texts.values()))
    figure, panels = new_panels(titles, height, sharey=True, **options)
    panels[0].set_yticks(range(len(labels)), map(texts.get, labels))
    panels[0].set_ylim(len(labels) - 0.4, -0.6)
    return figure, panels


def bar_panels(shares: pd.DataFrame, colours: Any = NEUTRAL, form: str = ".0%") -> Figure:
    """A panel for each column of shares, on one scale. ``colours`` is one, or one for each row."""
    figure, panels = row_panels(shares.index, shares, sharex=True)
    for axes, column in zip(panels, shares.to_numpy().T, strict=True):
        draw_bars(axes, column, colours, form)
    return figure


def draw_bars(axes: Axes, shares: Any, colours: Any, form: str) -> None:
    """Bars with their values in a column on the left, clear of any marks on the bars."""
    axes.barh(range(len(shares)), shares, 0.75, color=colours)
    for row, share in enumerate(shares):
        words = "" if pd.isna(share) else format(share, form)
        axes.annotate(words, (0, row), (-3, 0), textcoords="offset points", ha="right", va="center")
    axes.set(xticks=[], xmargin=0.15)
    axes.tick_params(length=0, pad=38)
    axes.spines["bottom"].set_visible(False)


def stacked_bars(shares: pd.DataFrame, title: str) -> Figure:
    """A bar for each row of shares, with a colour for each column."""
    figure, (axes,) = row_panels(shares.index, [title], margin=0.5)
    colours = symbol_colours(shares)
    left = 0
    for name, share in shares.items():
        bars = axes.barh(range(len(shares)), share, left=left, color=colours[name])
        numbers = [f"{p:.0%}" if p >= 0.07 else "" for p in share]
        axes.bar_label(bars, numbers, label_type="center", size=8, color=ink_on(colours[name]))
        left = left + share
    axes.set(xlim=(0, 1), xticks=[])
    add_keys(figure, {"": colours.items()})
    return figure


def draw_intervals(
    axes: Axes, estimates: pd.Series, lower: Any, upper: Any, no_effect: float
) -> None:
    """A dot and a level line in each row of the index, and an upright line at no effect."""
    axes.axvline(no_effect, color=MUTED, linewidth=0.8)
    axes.hlines(estimates.index, lower, upper, ACCENT)
    axes.plot(estimates, estimates.index, "o", color=ACCENT)
    axes.grid(axis="x")
