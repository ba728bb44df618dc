"""Pictures of the sessions themselves, before any model."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..sequences import Sequences
from .style import ACCENT, MUTED, name_rows, new_figure, styled, symbol_colours


@styled
def session_lengths(sessions: Sequences, longest: int = 30) -> Figure:
    """Sessions by their number of clicks; those over ``longest`` share the last bar."""
    if not len(sessions):
        raise ValueError("There are no sessions to draw.")
    counts = np.bincount(np.minimum(sessions.lengths, longest + 1), sessions.weights)
    clicks = np.arange(min(sessions.lengths.min(), longest + 1), len(counts))
    figure, axes = new_figure(height=2.9)
    axes.bar(clicks, counts[clicks], color=[ACCENT if n <= longest else MUTED for n in clicks])
    ticks = clicks if len(clicks) <= 20 else [n for n in clicks if n == 1 or n % 5 == 0]
    ticks = [n for n in ticks if n < longest or n == clicks[-1]]
    if clicks[-1] > longest:
        ticks = sorted({*ticks, longest + 1})
    axes.set_xticks(ticks, [str(n) if n <= longest else f">{longest}" for n in ticks])
    axes.set(xlabel="Clicks in the session", ylabel="Sessions")
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.grid(axis="y")
    mean = np.average(sessions.lengths, weights=sessions.weights)
    summary = f"{counts.sum():,.0f} sessions, {mean:.1f} clicks on average"
    axes.set_title(summary, loc="right", size=9, weight="normal", color=MUTED)
    return figure


@styled
def symbol_shares(sessions: Sequences, most: int = 30) -> Figure:
    """The share of all clicks that falls on each of the ``most`` commonest areas."""
    counts = sessions.symbol_counts()
    shares = (counts / counts.sum()).nlargest(most)
    colours = symbol_colours(sessions.symbols)
    figure, axes = new_figure(height=0.8 + 0.26 * len(shares))
    bars = axes.barh(range(len(shares)), shares, color=[colours[s] for s in shares.index])
    axes.bar_label(bars, fmt="{:.1%}", padding=3)
    name_rows(axes, shares.index)
    axes.tick_params(axis="y", length=0)
    axes.invert_yaxis()
    axes.margins(x=0.1, y=0.02)
    axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    rest = f" ({len(counts) - most:,} rarer areas not shown)" if len(counts) > most else ""
    axes.set_xlabel(f"Share of {counts.sum():,.0f} clicks{rest}")
    return figure
