"""Pictures for choosing a model: the candidates, a check of the fit, and studies of criteria."""

from collections.abc import Collection
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from ..explore.common import row_shares
from ..explore.transitions import lag_matrices
from ..models.fit.results import Fit
from ..models.fit.verdict import Selection
from ..support.words import counted
from .style import (
    ACCENT,
    FAINT,
    INK,
    MOST_LABELS,
    MUTED,
    PALETTE,
    new_figure,
    new_panels,
    styled,
    wrapped,
)

_MARKERS = "os^Dv<>P"


@styled
def criteria(selection: Selection) -> Figure:
    """Every candidate under every criterion, one panel each, with the criterion's choice ringed."""
    table = selection.table
    choices = selection.choices
    figure, axes = new_figure(2, -(-len(choices) // 2), height=4.4, sharex=True, sharey=True)
    colours = dict(zip(sorted(set(table.n_clusters)), cycle(PALETTE)))
    markers = dict(zip(sorted(set(table.family)), cycle("o^sv")))
    for ax, (name, choice) in zip(axes.flat, choices.iterrows(), strict=False):
        excess = table[name] - table[name].min()
        for (k, family), group in table.groupby(["n_clusters", "family"]):
            points = group.df, excess[group.index]
            ax.scatter(*points, 14, color=colours[k], marker=markers[family], linewidths=0)
        ax.scatter(choice.df, 0, 70, facecolors="none", edgecolors=INK, linewidths=0.8)
        size = f"{', '.join(map(str, choice.n_states))} states"
        size = size if "hidden" in choice.family else counted(choice.n_clusters, "chain")
        size += " + Back" if "Back" in choice.family else ""
        weight = "bold" if name == selection.criterion else "normal"
        ax.set_title(f"{name}\n{wrapped([size], 18)[size]}", size=8.5, weight=weight)
        ax.xaxis.set_major_locator(MaxNLocator(3, integer=True))
        ax.grid(axis="y")
    for position in range(len(choices), axes.size):
        axes.flat[position].remove()
        axes.flat[position - axes.shape[1]].tick_params(labelbottom=True)
    families = [Line2D([], [], ls="", marker=m, color=MUTED, label=f) for f, m in markers.items()]
    figure.legend(
        handles=families, loc="lower right", bbox_to_anchor=(1, 0.15), handletextpad=0, fontsize=8
    )
    ax.set_yscale("symlog", linthresh=10, linscale=0.5)
    ax.set_ylim(bottom=-6)
    for ax in axes.flat[: axes.shape[1] + 1 : axes.shape[1]]:
        ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    sizes = [Patch(color=colour, label=f"K = {k}") for k, colour in colours.items()]
    _label_panels(figure, "Free parameters", "Distance from the best candidate", sizes)
    return figure


def _label_panels(figure: Figure, xlabel: str, ylabel: str, handles: list[Any]) -> None:
    """One pair of axis labels, and one legend, for panels that show the same series."""
    figure.supxlabel(xlabel, size=9)
    figure.supylabel(ylabel, size=9)
    figure.legend(
        handles=handles,
        loc="outside upper center",
        ncols=7,
        columnspacing=1,
        handletextpad=0.3,
    )


@styled
def fit_check(fit: Fit, lags: tuple[int, ...] = (1, 2, 4), random_state: Any = 0) -> Figure:
    """The sessions against ones simulated from their fit: area shares, and lag matrices.

    In a lag's panel a dot is a cell of the matrix, sized by its pairs of clicks. A model that
    fits puts the large dots on the diagonal; the cell that it misses by most pairs is named.
    """
    observed = fit.model.recoded(fit.sessions)
    copies = observed[np.tile(np.arange(len(observed)), -(-200_000 // len(observed.codes)))]
    lengths = len(copies) if fit.model.exits else copies.lengths
    simulated = fit.model.sample(lengths, random_state, copies.covariates)
    both = observed, simulated.with_weights(copies.weights)
    shares = [s.symbol_counts() / s.symbol_counts().sum() for s in both]
    common = shares[0].nlargest(MOST_LABELS).index
    figure, spare = new_figure(height=5.2)
    spare.remove()
    rows = figure.add_gridspec(2, height_ratios=[1, 1.1])
    ax = figure.add_subplot(rows[0])
    places = np.arange(len(common))
    ax.bar(places, shares[0][common], color=FAINT, label="observed")
    ax.scatter(places, shares[1][common], color=ACCENT, marker="D", s=16, label="simulated")
    ax.set_xticks(places, wrapped(common, 24, 1).values(), rotation=35, ha="right")
    ax.set(title="Area shares", ylabel="Share of clicks")
    ax.legend()
    counts = [lag_matrices(s, max(lags), counts=True) for s in both]
    panels = rows[1].subgridspec(1, len(lags)).subplots(sharey=True, squeeze=False)[0]
    for ax, lag in zip(panels, lags, strict=True):
        _lag_panel(ax, lag, counts[0][lag], counts[1][lag])
    panels[0].set_ylabel("Simulated probability")
    return figure


def _lag_panel(ax: Any, lag: int, observed: pd.DataFrame, simulated: pd.DataFrame) -> None:
    x = row_shares(observed.to_numpy())
    y = row_shares(simulated.to_numpy())
    pairs = observed.to_numpy()
    missed = abs(x - y) * pairs.sum(axis=1, keepdims=True)
    sizes = (np.maximum(pairs, y * pairs.sum(axis=1, keepdims=True)) / max(1, pairs.max())) ** 0.5
    ax.axline((0, 0), slope=1, color=MUTED, linewidth=0.6)
    ax.scatter(x, y, 70 * sizes.clip(max=1), color=ACCENT, alpha=0.6, linewidths=0)
    limits = (-0.04, 1.04)
    ax.set(title=f"Lag {lag}", xlabel="Observed probability", xlim=limits, ylim=limits)
    if missed.any():
        a, b = np.unravel_index(missed.argmax(), missed.shape)
        ax.scatter(x[a, b], y[a, b], 90, facecolors="none", edgecolors=INK, linewidths=0.8)
        names = wrapped(observed.index, 22)
        words = f"Worst cell, ringed:\n{names[observed.index[a]]}\n→ {names[observed.columns[b]]}"
        ax.text(0.03, 0.98, words, size=7.5, va="top", transform=ax.transAxes)


@styled
def rate_curves(rates: pd.DataFrame, ylabel: str, xlabel: str, columns: int = 3) -> Figure:
    """A study's rates: rows indexed by (panel, position on the x axis), and one line per column."""
    panels = rates.index.unique(0)
    figure, axes = new_panels(len(panels), columns, 1.9, 0.9, sharey=True)
    for ax, panel in zip(axes, panels, strict=True):
        table = rates.loc[panel]
        labels = [f"{x:,}" if isinstance(x, int) else str(x) for x in table.index.tolist()]
        for position, (name, values) in enumerate(table.items()):
            # Rates often coincide at 1, so each line is moved a little to the side.
            places = np.arange(len(table)) + 0.04 * (position - table.shape[1] / 2)
            marker = _MARKERS[position % len(_MARKERS)]
            ax.plot(places, values, label=name, ms=4, linewidth=1.2, marker=marker)
        ax.set_xticks(range(len(table)), labels, size=8)
        ax.set(title=panel, ylim=(-0.04, 1.04))
        ax.grid(axis="y")
    _label_panels(figure, xlabel, ylabel, axes[0].get_legend_handles_labels()[0])
    return figure


@styled
def rate_dots(
    rates: pd.DataFrame, marked: pd.Series, muted: Collection[str], xlabel: str
) -> Figure:
    """A study's rates: rows indexed by (panel, line), and on each line one dot per column.

    ``marked`` has printed rates for some columns, drawn as upright lines. ``muted`` ones are grey.
    """
    panels = rates.index.unique(0)
    height = 0.45 + 0.4 * len(rates) / len(panels)
    figure, axes = new_panels(len(panels), 1, height, 1, sharex=True)
    colours = dict(zip(rates.columns, cycle(PALETTE), strict=False))
    for ax, panel in zip(axes, panels, strict=True):
        table = rates.loc[panel]
        for position, (name, values) in enumerate(table.items()):
            # Rates often coincide, so each column has its own height within a line.
            heights = np.arange(len(table)) + 0.7 * ((position + 0.5) / table.shape[1] - 0.5)
            look = {"color": MUTED, "mfc": "none"} if name in muted else {"color": colours[name]}
            ax.plot(values, heights, _MARKERS[position % len(_MARKERS)], label=name, ms=5, **look)
        for row in range(0, len(table), 2):
            ax.axhspan(row - 0.5, row + 0.5, color=FAINT, alpha=0.4, linewidth=0)
        for name, rate in marked.items():
            ax.axvline(rate, color=colours[name], linestyle="--", linewidth=1, zorder=1)
        ax.set_yticks(range(len(table)), table.index)
        ax.tick_params(axis="y", length=0)
        ax.set(title=panel, xlim=(-0.02, 1), ylim=(len(table) - 0.5, -0.5))
    printed = Line2D([], [], color=INK, linestyle="--", linewidth=1, label="printed rate")
    handles = [*axes[0].get_legend_handles_labels()[0], printed]
    figure.legend(handles=handles, loc="outside upper center", ncols=4, handletextpad=0.3)
    axes[-1].set_xlabel(xlabel)
    return figure
