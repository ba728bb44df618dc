"""Pictures of a fitted mixture: its clusters, who is in them, and one session's place in them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..models.mixture.model import Mixture
from ..models.profiles.tables import chosen_clusters, level_weights
from ..sequences import Sequences
from .rows import bar_panels
from .style import (
    FAINT,
    INK,
    MUTED,
    WIDTH,
    add_keys,
    cluster_titles,
    draw_cells,
    is_among_largest,
    longest_line,
    new_figure,
    styled,
    symbol_colours,
    wrapped,
)
from .transitions import transition_heatmap

_MOST_CLICKS = 30


def _posterior(model: Mixture, sessions: Sequences) -> pd.DataFrame:
    """The clusters' probabilities under their names, with the rows by position."""
    names = map(model.cluster_name, model.clusters)
    return pd.DataFrame(model.predict_proba(sessions).to_numpy(), columns=names)


@styled
def cluster_sizes(model: Mixture, sessions: Sequences) -> Figure:
    """Each cluster's share of the sessions, which count by their posterior probabilities."""
    counts = sessions.weights @ _posterior(model, sessions)
    figure = bar_panels((counts / counts.sum()).to_frame(f"Share of {counts.sum():,.0f} sessions"))
    axes: Any = figure.gca()
    axes.bar_label(axes.containers[0], counts.map("{:,.0f}".format), padding=3, color=MUTED)
    return figure


@styled
def covariate_mix(model: Mixture, sessions: Sequences, covariate: str) -> Figure:
    """How each cluster divides among a covariate's levels; a tick marks the share in all."""
    counts = level_weights(sessions, covariate).T @ _posterior(model, sessions)
    overall = counts.sum(axis=1) / sessions.weights.sum()
    figure = bar_panels(counts / counts.sum())
    for axes in figure.axes:
        (ticks,) = axes.plot(overall, range(len(overall)), "|", color=INK, markersize=11, mew=1.3)
    add_keys(figure, {"": [("all sessions", ticks)]})
    figure.suptitle(f"Share of each cluster's sessions, by {covariate}")
    return figure


@styled
def initial_probabilities(model: Mixture, clusters: Iterable[int | str] | None = None) -> Figure:
    """Where the sessions of each cluster of a mixture of Markov chains begin."""
    chosen = _chosen(model, clusters)
    table = pd.DataFrame({model.cluster_name(k): model.initial[k] for k in chosen}, model.symbols)
    table = table[is_among_largest(table.max(axis=1))]
    figure = bar_panels(table, table.index.map(symbol_colours(model.symbols)))
    figure.suptitle("Probability of the first click")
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
    whole = model.recoded(sessions[position])
    joint = model.state_posteriors(whole).head(_MOST_CLICKS)
    clicks = whole.to_lists()[0][:_MOST_CLICKS]
    is_roomy = len(clicks) <= 16
    words: dict[Any, str] = wrapped(model.symbols, 22, 1)
    heights = [0.6, *model.n_states]
    height = 0.9 + 0.065 * longest_line(words.values()) + 0.24 * sum(heights)
    width = min(WIDTH, 3.6 + 0.45 * len(clicks))
    figure, (top, *panels) = new_figure(
        len(heights), 1, width, height, height_ratios=heights, sharex=True
    )
    colours: dict[Any, str] = symbol_colours(model.symbols)
    top.axis("off")
    for t, click in enumerate(clicks):
        top.bar(t, 1, 0.94, color=colours.get(click, FAINT))
        top.text(t - 0.2, 1.3, words.get(click, "?"), size=8, rotation=45 if is_roomy else 90)
    for k, (axes, title) in enumerate(zip(panels, cluster_titles(model), strict=True)):
        block = joint[model.cluster_labels[k]].to_numpy().T
        form = "{} · {}" if model.hidden else "{}"
        usual = np.take(list(words.values()), model.emission[k].argmax(axis=1))
        names = list(map(form.format, usual, wrapped(model.states(k), 22, 1).values()))
        draw_cells(axes, block, names, 0.05 if is_roomy else np.inf, 7)
        share = f"{title}\n{block[:, 0].sum():.0%}"
        axes.text(1.02, 0.5, share, transform=axes.transAxes, va="center", weight="bold", size=8)
    ticks = np.arange(0, len(clicks), 1 if is_roomy else 2)
    axes.set_xticks(ticks, ticks + 1)
    axes.set_xlabel(f"Click, of {len(whole.codes):,}")
    return figure
