"""Pictures of the sessions themselves, before any model."""

import numpy as np
from matplotlib.figure import Figure

from ..sequences import Sequences
from .rows import bar_panels
from .style import ACCENT, MUTED, new_figure, styled, symbol_colours


@styled
def session_lengths(sessions: Sequences, longest: int = 30) -> Figure:
    """Sessions by their number of clicks; those over ``longest`` share the last bar."""
    if not sessions.weights.any():
        raise ValueError("There are no sessions to draw.")
    counts = np.bincount(np.minimum(sessions.lengths, longest + 1), sessions.weights)
    clicks = np.arange(counts.nonzero()[0][0], len(counts))
    figure, axes = new_figure(height=2.9)
    axes.bar(clicks, counts[clicks], color=np.where(clicks > longest, MUTED, ACCENT))
    ticks = clicks[:: -1 - len(clicks) // 21]
    axes.set_xticks(ticks, np.where(ticks > longest, f">{longest}", ticks))
    axes.set(xlabel="Clicks in the session", ylabel="Sessions")
    axes.locator_params("y", nbins=6, integer=True)
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.grid(axis="y")
    mean = np.average(sessions.lengths, weights=sessions.weights)
    summary = f"{counts.sum():,.0f} sessions, {mean:.1f} clicks on average"
    axes.set_title(summary, loc="right", weight="normal", color=MUTED)
    return figure


@styled
def symbol_shares(sessions: Sequences, most: int = 30) -> Figure:
    """The share of all clicks that falls on each of the ``most`` commonest areas."""
    counts = sessions.symbol_counts()
    shares = (counts / counts.sum()).nlargest(most)
    rest = f" ({len(counts) - most:,} rarer areas not shown)" if len(counts) > most else ""
    colours = shares.index.map(symbol_colours(sessions.symbols))
    return bar_panels(shares.to_frame(f"Share of {counts.sum():,.0f} clicks{rest}"), colours, ".1%")
