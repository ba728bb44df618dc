"""Pictures of a fitted mixture: its clusters, who is in them, and one session's place in them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..models.mixture.model import Mixture
from ..models.profiles.describing import covariate_shares
from ..models.profiles.tables import chosen_clusters
from ..sequences import Sequences
from .style import (
    FAINT,
    INK,
    MUTED,
    WIDTH,
    cluster_titles,
    draw_cells,
    even_columns,
    is_among_largest,
    longest_line,
    name_rows,
    new_figure,
    new_panels,
    styled,
    symbol_colours,
    wrapped,
)
from .transitions import transition_heatmap

_NEUTRAL = "#8FA9BF"  # the colour of no area
_MOST_CLICKS = 30


@styled
def cluster_sizes(model: Mixture, sessions: Sequences) -> Figure:
    """Each cluster's share of the sessions, which count by their posterior probabilities."""
    counts = sessions.weights @ model.predict_proba(sessions).to_numpy()
    figure, axes = new_figure(height=0.5 + 0.32 * len(counts))
    shares = counts / counts.sum()
    _bars(axes, shares, _NEUTRAL, shares.max())
    axes.bar_label(axes.containers[0], [f"{n:,.0f}" for n in counts], padding=3, color=MUTED)
    name_rows(axes, map(model.cluster_name, model.clusters))
    axes.set_xlabel(f"Share of {counts.sum():,.0f} sessions")
    return figure


@styled
def covariate_mix(model: Mixture, sessions: Sequences, covariate: str) -> Figure:
    """How each cluster divides among a covariate's levels; a tick marks the share in all."""
    weights = sessions.weights_in(model.predict_proba(sessions))
    shares = covariate_shares(sessions, covariate, weights)
    if len(shares) > 12:
        rare = shares["all"].rank(ascending=False, method="first") > 11
        pooled = shares[rare].sum().to_frame(f"{rare.sum()} others").T
        shares = pd.concat([shares[~rare].sort_values("all", ascending=False), pooled])
    overall = shares.pop("all")
    figure, panels = _bar_panels(model, shares, _NEUTRAL, overall)
    figure.legend(panels[0].lines, ["all sessions"], loc="outside lower right", handletextpad=0)
    figure.suptitle(f"Share of each cluster's sessions, by {covariate}", size=10)
    return figure


@styled
def initial_probabilities(model: Mixture, clusters: Iterable[int | str] | None = None) -> Figure:
    """Where the sessions of each cluster of a mixture of Markov chains begin."""
    table = pd.DataFrame({k: model.initial[k] for k in _chosen(model, clusters)}, model.symbols)
    table = table[is_among_largest(table.max(axis=1))]
    colours = symbol_colours(model.symbols)
    figure, _ = _bar_panels(model, table, [colours[symbol] for symbol in table.index])
    figure.suptitle("Probability of the first click", size=10)
    return figure


def transition_matrices(model: Mixture, clusters: Iterable[int | str] | None = None) -> Figure:
    """The transition matrix of each cluster of a mixture of Markov chains."""
    chosen = _chosen(model, clusters)
    return transition_heatmap({model.cluster_name(k): model.known_moves(k) for k in chosen})


def _chosen(model: Mixture, clusters: Iterable[int | str] | None) -> list[int]:
    if model.hidden:
        raise ValueError("This picture is for a mixture of Markov chains. Use state_graphs.")
    return chosen_clusters(model, clusters)


@styled
def session_posterior(model: Mixture, sessions: Sequences, position: int = 0) -> Figure:
    """One session, click by click: the probability of each cluster and state given all of it."""
    session = model.recoded(sessions[position])
    clicks = session.to_lists()[0]
    joint = model.state_posteriors(session).to_numpy().T
    shown = min(len(clicks), _MOST_CLICKS)
    words: dict[Any, str] = wrapped(model.symbols, 22, 1)
    margin = 0.9 + 0.065 * longest_line(words.values())
    heights = [0.6, *model.n_states]
    width = min(WIDTH, 3.6 + 0.45 * shown)
    figure, (top, *panels) = new_figure(
        len(heights), 1, width, margin + 0.24 * sum(heights), height_ratios=heights, sharex=True
    )
    colours: dict[Any, str] = {None: FAINT, **symbol_colours(model.symbols)}
    top.bar(range(shown), 1, 0.94, color=[colours[click] for click in clicks[:shown]])
    roomy = shown <= 16
    slant: dict[str, Any] = {"rotation": 45} if roomy else {"rotation": 90, "ha": "center"}
    for t, click in enumerate(clicks[:shown]):
        top.text(t, 1.3, words.get(click, "?"), size=8, **slant)
    top.axis("off")
    titles = cluster_titles(model, 20)
    blocks = np.split(joint[:, :shown], np.cumsum(model.n_states)[:-1])
    for k, (axes, block) in enumerate(zip(panels, blocks, strict=True)):
        draw_cells(axes, block, roomy & (block >= 0.05), "{:.2f}".format, 7)
        names = [words[model.symbols[code]] for code in model.emission[k].argmax(axis=1)]
        if model.hidden:
            states = wrapped(model.states(k), 22, 1).values()
            names = list(map("{} · {}".format, names, states))
        axes.set_yticks(range(len(block)), names, size=8)
        share = f"{titles[k]}\n{block[:, 0].sum():.0%}"
        axes.text(1.02, 0.5, share, transform=axes.transAxes, va="center", weight="bold", size=8)
    ticks = range(0, shown, 1 + shown // 21)
    panels[-1].set_xticks(ticks, [str(t + 1) for t in ticks])
    cut = f" (the first {shown} of {len(clicks):,})" if shown < len(clicks) else ""
    panels[-1].set_xlabel(f"Click{cut}")
    return figure


def _bar_panels(
    model: Mixture, table: pd.DataFrame, colour: str | list[str], marks: pd.Series | None = None
) -> tuple[Figure, list[Axes]]:
    """Bars of shares on one scale: a panel for each cluster (column), a bar for each row."""
    n = table.shape[1]
    columns = even_columns(n, 4)
    titles = cluster_titles(model, 48 // columns, lines=3)
    height = 0.45 + 0.21 * len(table) + 0.16 * max(title.count("\n") for title in titles)
    figure, panels = new_panels(n, columns, height, 0.5, sharex=True, sharey=True)
    for axes, (k, shares) in zip(panels, table.items(), strict=True):
        _bars(axes, shares, colour, table.max(axis=None))
        if marks is not None:
            axes.plot(marks, range(len(table)), "|", color=INK, markersize=11, mew=1.3)
        axes.set_title(titles[k], size=9)
    name_rows(panels[0], table.index)
    return figure, panels


def _bars(axes: Axes, shares: Any, colour: str | list[str], top: float) -> None:
    """Bars with their values in a column on the left, clear of any marks on the bars."""
    for row, bar in enumerate(axes.barh(range(len(shares)), shares, 0.75, color=colour)):
        words = f"{bar.get_width():.0%}"
        axes.annotate(words, (0, row), (-3, 0), textcoords="offset points", ha="right", va="center")
    axes.set(xlim=(0, 1.25 * top), ylim=(row + 0.5, -0.5), xticks=[])
    axes.tick_params(length=0, pad=34)
    axes.spines["bottom"].set_visible(False)
