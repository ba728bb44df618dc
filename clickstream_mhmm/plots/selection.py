"""Pictures for choosing a model: the candidates, a check of the fit, and studies of criteria."""

from collections.abc import Collection, Iterator
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ..explore.common import row_shares
from ..explore.transitions import lag_matrices
from ..models.fit.results import Fit
from ..models.fit.verdict import Selection
from ..sequences import Array
from ..support.words import counted
from .style import (
    ACCENT,
    FAINT,
    INK,
    MOST_LABELS,
    MUTED,
    PALETTE,
    add_keys,
    new_figure,
    new_panels,
    shortened,
    styled,
    wrapped,
)

_MARKERS = "os^Dv<>P"


@styled
def criteria(selection: Selection) -> Figure:
    """Every candidate under every criterion, one panel each, with the criterion's choice ringed."""
    table = selection.table
    choices = selection.choices
    labels = "Free parameters", "Distance from the best"
    figure, panels = new_panels(choices.index, 1.8, 4, 0.2, *labels, sharey=True)
    colours = dict(zip(sorted(set(table.n_clusters)), cycle(PALETTE)))
    markers = dict(zip(sorted(set(table.family)), cycle(_MARKERS)))
    for axes, (name, choice) in zip(panels, choices.iterrows(), strict=True):
        for family, group in table.groupby("family"):
            excess = group[name] - table[name].min()
            axes.scatter(
                group.df, excess, 14, group.n_clusters.map(colours), marker=markers[family], lw=0
            )
        axes.scatter(choice.df, 0, 70, "none", edgecolors=INK, linewidths=0.8)
        size = f"{', '.join(map(str, choice.n_states))} states"
        size = size if "hidden" in choice.family else counted(choice.n_clusters, "chain")
        size += " + Back" * ("Back" in choice.family)
        weight = "bold" if name == selection.criterion else "normal"
        axes.set_title(f"{name}\n{shortened(size, 18, 2)}", weight=weight)
        axes.locator_params("x", nbins=3, integer=True)
        axes.margins(x=0.1)
        axes.grid(axis="y")
    axes.set_yscale("symlog", linthresh=10, linscale=0.5)
    axes.set_ylim(bottom=-6)
    families = [(name, Line2D([], [], ls="", marker=m, color=MUTED)) for name, m in markers.items()]
    add_keys(figure, {"": [(f"K = {k}", colour) for k, colour in colours.items()] + families})
    return figure


@styled
def fit_check(fit: Fit, lags: tuple[int, ...] = (1, 2, 4), random_state: Any = 0) -> Figure:
    """The sessions against ones simulated from their fit: area shares, and lag matrices.

    In a lag's panel a dot is a cell of the matrix, sized by its pairs of clicks. A model that
    fits puts the large dots on the diagonal; the cell that it misses by most pairs is named.
    """
    observed = fit.model.recoded(fit.sessions)
    copies = observed[np.tile(np.arange(len(observed)), -(-200_000 // len(observed.codes)))]
    lengths = len(copies) if fit.model.exits else copies.lengths
    drawn = fit.model.sample(lengths, random_state, copies.covariates)
    simulated = drawn.with_weights(copies.weights)
    seen, expected = (s.symbol_counts() / s.n_observed for s in (observed, simulated))
    seen = seen.nlargest(MOST_LABELS)
    figure, _ = new_figure(height=5.2)
    figure.clear()
    top, *panels = figure.subplot_mosaic([[0] * len(lags), list(lags)]).values()
    places = range(len(seen))
    top.bar(places, seen, color=FAINT, label="observed")
    top.plot(places, expected.loc[seen.index], "D", color=ACCENT, label="simulated")
    top.set_xticks(places, wrapped(seen.index, 24, 1).values(), rotation=35, ha="right")
    top.set(title="Area shares", ylabel="Share of clicks")
    top.legend()
    pairs = lag_matrices(observed, max(lags), counts=True)
    chances = lag_matrices(simulated, max(lags))
    for axes, lag in zip(panels, lags, strict=True):
        _lag_panel(axes, pairs[lag], chances[lag].to_numpy())
        axes.set(title=f"Lag {lag}", xlabel="Observed probability", ylabel="Simulated probability")
        axes.label_outer()
    return figure


def _lag_panel(axes: Any, observed: pd.DataFrame, y: Array) -> None:
    """The shares of the ``observed`` pairs against the simulated chances ``y``."""
    pairs = observed.to_numpy()
    x = row_shares(pairs)
    expected = y * pairs.sum(axis=1, keepdims=True)
    sizes = np.sqrt(np.maximum(pairs, expected) / max(1, pairs.max()))
    axes.plot([0, 1], [0, 1], color=MUTED, linewidth=0.6)
    axes.scatter(x, y, 70 * sizes.clip(max=1), ACCENT, alpha=0.6, linewidths=0)
    if (missed := abs(pairs - expected)).any():
        worst = np.unravel_index(missed.argmax(), missed.shape)
        axes.scatter(x[worst], y[worst], 90, "none", edgecolors=INK, linewidths=0.8)
        ends = observed.index[list(worst)].map(wrapped(observed.index, 22))
        axes.text(0, 1, "Worst cell, ringed:\n" + "\n→ ".join(ends), size=7.5, va="top")


@styled
def rate_curves(rates: pd.DataFrame, ylabel: str, xlabel: str, columns: int = 3) -> Figure:
    """A study's rates: rows indexed by (panel, position on the x axis), and one line per column."""
    titles = rates.index.unique(0)
    figure, panels = new_panels(titles, 1.8, columns, 0.5, xlabel, ylabel, sharey=True)
    for axes, title in zip(panels, titles, strict=True):
        table = rates.loc[title]
        for name, places, look in _series(table, 0.2):
            axes.plot(places, table[name], linewidth=1.2, **look)
        labels = [f"{x:,}" if isinstance(x, int) else x for x in table.index]
        axes.set_xticks(range(len(table)), labels, size=8)
        axes.set_ylim(-0.04, 1.04)
        axes.grid(axis="y")
    add_keys(figure, {"": zip(rates, axes.lines, strict=True)})
    return figure


def _series(table: pd.DataFrame, spread: float) -> Iterator[tuple[Any, Array, dict[str, Any]]]:
    """Each column's name, places and look. Rates often coincide, so the places are spread."""
    shifts = np.linspace(-spread / 2, spread / 2, table.shape[1])
    for name, shift, colour, marker in zip(table, shifts, cycle(PALETTE), cycle(_MARKERS)):
        yield name, np.arange(len(table)) + shift, {"color": colour, "marker": marker}


@styled
def rate_dots(
    rates: pd.DataFrame, marked: pd.Series, muted: Collection[str], xlabel: str
) -> Figure:
    """A study's rates: rows indexed by (panel, line), and on each line one dot per column.

    ``marked`` has printed rates for some columns, drawn as upright lines. ``muted`` ones are grey.
    """
    titles = rates.index.unique(0)
    height = 0.3 + 0.4 * len(rates) / len(titles)
    figure, panels = new_panels(titles, height, 1, 0.5, xlabel, sharex=True)
    printed: dict[str, Any] = {"linestyle": "--", "linewidth": 1, "zorder": 1}
    for axes, title in zip(panels, titles, strict=True):
        table = rates.loc[title]
        key = []
        for name, places, look in _series(table, 0.6):
            if name in marked:
                axes.axvline(marked[name], color=look["color"], **printed)
            if name in muted:
                look |= {"color": MUTED, "mfc": "none"}
            key.append((name, *axes.plot(table[name], places, linewidth=0, **look)))
        for row in range(0, len(table), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="0.95", zorder=0)
        axes.set_yticks(range(len(table)), table.index)
        axes.set(xlim=(-0.02, 1), ylim=(len(table) - 0.5, -0.5))
    add_keys(figure, {"": [*key, ("printed rate", Line2D([], [], color=INK, **printed))]})
    return figure
