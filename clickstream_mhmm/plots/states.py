"""State graphs: a pie for each hidden state's emissions, an arrow for each likely move."""

import math
from collections.abc import Iterable
from itertools import chain
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..models.mixture.model import Mixture
from ..models.profiles.tables import chosen_clusters
from ..sequences import Array
from ..support.words import duration
from .graphs import Link, darker, draw_links, draw_node
from .style import (
    CENTRED,
    FAINT,
    MUTED,
    WIDTH,
    add_keys,
    commonest_colours,
    is_among_largest,
    longest_line,
    most_lines,
    new_panels,
    probability,
    shortened,
    styled,
    wrapped,
)
from .transitions import pooled

_SMALL = 0.05
_TINY = 5e-4  # it would be written as 0.000
_FEW = 6  # with more states, the chance of staying is written, not drawn
# The height of a line and the width of a letter, in inches, of the words beside a state.
_LINE = 0.125
_LETTER = 0.06
# A state's radius, the gap to its words, and a sure move's points of width.
_WITH_LOOPS = 0.24, 0.82, 1.5
_WITHOUT_LOOPS = 0.15, 0.21, 3


@styled
def state_graphs(
    model: Mixture, clusters: Iterable[int | str] | None = None, least: float | None = None
) -> Figure:
    """A graph for each cluster (Figure 5.25).

    Moves under ``least`` are left out, and emissions under it are pooled as "others". By default
    each graph has as many arrows as stay readable, however rarely its states are left. A chain's
    states are its usual pages, and the number in each is the chance of staying.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> moves = [[0.7, 0.3], [0.1, 0.9]]
    >>> shown = [[0.9, 0.1], [0.2, 0.8]]
    >>> model = cm.MHMM([[0.8, 0.2]], [moves], [shown], symbols=["Sights", "Rooms"])
    >>> cm.plots.state_graphs(model).savefig("states.png")
    """
    moves = {k: _moves(model, k) for k in chosen_clusters(model, clusters)}
    size = max(map(len, moves.values()))
    loops = model.hidden and size <= _FEW
    words = {k: [_words(model, k, state, loops) for state in moves[k].index] for k in moves}
    # Everything is laid out in inches, so that words and arrows keep their room.
    texts = list(chain(*words.values()))
    radius, beside, boldest = _WITH_LOOPS if loops else _WITHOUT_LOOPS
    step = max(0.9 if size <= _FEW else 0.52, _LINE * most_lines(texts) + 0.1)
    across = min(1.6, 0.6 + 0.13 * size)
    half = across + beside + _LETTER * longest_line(texts)
    fits_twice = 4 * half <= (1.7 if len(moves) > 4 else 1.05) * WIDTH
    columns = min(len(moves), 1 + fits_twice)
    spans = [math.ceil(len(table) / 2) * step + 0.4 for table in moves.values()]
    rows = [max(spans[i : i + columns]) for i in range(0, len(spans), columns)]
    figure, panels = new_panels(
        [""] * len(moves), fmean(rows), columns, 0, width=2 * half * columns, height_ratios=rows
    )
    if model.hidden:
        emitted = _large_emissions(model, least)
        colours = commonest_colours(emitted.max())
        emitted = emitted.loc[list(moves), list(colours)]
        names = wrapped(model.symbols)
        key = [(names[page], colours[page]) for page in colours if emitted[page].any()]
        add_keys(figure, {"": [*key, ("others", FAINT)]})
    else:
        colours = commonest_colours(sum(_click_shares(model, k) for k in model.clusters))
    for place, (axes, (k, table)) in enumerate(zip(panels, moves.items(), strict=True)):
        top = spans[place] / 2 + 0.08
        axes.set(xlim=(-half, half), ylim=(top - rows[place // columns], top), aspect="equal")
        axes.axis("off")
        centres = _oval(len(table), across, step)
        chances = table.to_numpy()
        faces = [MUTED if model.hidden else colours.get(page, FAINT) for page in table.index]
        drawn = _chosen_moves(chances, least, loops)
        links = [
            Link(i, j, 0.5 + boldest * p, darker(faces[i]), label=_chance(p))
            for (i, j), p in np.ndenumerate(chances)
            if drawn[i, j]
        ]
        draw_links(axes, centres, radius, links, (0.3, 0.15), is_oval=True)
        for state, at in enumerate(centres):
            if model.hidden:
                _draw_pie(axes, at, radius, emitted.loc[[k]].iloc[state], colours)
                axes.annotate(state, at, size=9 if loops else 7, weight="bold", **CENTRED)
            else:
                draw_node(axes, at, radius, faces[state], probability(chances[state, state]), 7)
            side, gap = ("left", beside) if at[0] >= 0 else ("right", -beside)
            axes.text(at[0] + gap, at[1], words[k][state], size=7.5, ha=side, va="center")
        back = "" if model.back is None else f", Back {model.back[k]:.0%}"
        title = f"{model.cluster_name(k)} ({model.cluster_weights[k]:.0%}){back}"
        axes.set_title(shortened(title, int(22 * half)), loc="center", pad=0)
        np.fill_diagonal(drawn, True)
        if (left_out := chances[~drawn].max(initial=0)) >= _TINY:
            note = f"moves not drawn: {_chance(left_out)} or less"
            axes.text(0, top - 0.1, note, size=7, color=MUTED, **CENTRED)
    return figure


def _large_emissions(model: Mixture, least: float | None) -> pd.DataFrame:
    """A row for each state, labelled by its cluster; emissions too small to draw are zero."""
    clusters = np.repeat(model.clusters, model.n_states)
    emitted = pd.DataFrame(np.vstack(model.emission), clusters, list(model.symbols))
    smallest = np.minimum(_SMALL, emitted.max(axis=1) / 3) if least is None else least
    return emitted.where(emitted.ge(smallest, axis=0), 0)


def _chance(value: float) -> str:
    """Two decimals, or three where two would round the value to 0 or 1."""
    return f"{value:.3f}" if min(value, 1 - value) < 0.0095 and value < 0.9995 else f"{value:.2f}"


def _chosen_moves(chances: Array, least: float | None, loops: bool) -> Any:
    """Which moves to draw: by default each state's likeliest way out, and the largest that fit."""
    n = len(chances)
    staying = np.eye(n, dtype=bool)
    if least is not None:
        return (chances >= least) & (chances > 0) & (loops | ~staying)
    onward = np.where(staying, 0, chances)
    notable = onward * (onward >= (0.1 * onward.sum(axis=1, keepdims=True)).clip(_TINY, _SMALL))
    is_large = notable > np.sort(notable, None)[-max(15, 3 * n // 2) :][0]
    is_likeliest = (onward.argmax(axis=1)[:, None] == np.arange(n)) & (onward >= _TINY)
    return is_likeliest | is_large | (loops & staying & (chances >= _SMALL))


def _click_shares(model: Mixture, k: int, clicks: int = 30) -> pd.Series:
    """Each page's share of a chain's first clicks."""
    here = total = model.initial[k]
    for _ in range(clicks - 1):
        here = (here * (1 - model.exits[k]) if model.exits else here) @ model.transition[k]
        total = total + here
    return pd.Series(total / total.sum(), list(model.symbols))


def _moves(model: Mixture, k: int) -> pd.DataFrame:
    """The moves to draw from. A chain's pages with under 1% of its clicks are pooled."""
    moves = model.known_moves(k).fillna(0)
    if model.hidden:
        return moves
    shares = _click_shares(model, k)
    kept = is_among_largest(shares, 8) | (is_among_largest(shares) & (shares >= 0.01))
    return pooled(moves, shares, kept)


def _words(model: Mixture, k: int, label: Any, loops: bool) -> str:
    """A state's name, its commonest page and labels, its chances, and its median stay."""
    states = model.states(k)
    if label not in states:  # the pooled pages
        return label
    state = states.get_loc(label)
    lines = [wrapped(states, 20)[label]] if model.names.states[k] or not model.hidden else []
    emitted: list[Any] = [model.tables(k).emission] * model.hidden
    for table in *emitted, *(model.channel_table(k, name) for name in model.channels):
        shares = table.iloc[state]
        lines.append(f"{wrapped(table, 20)[shares.idxmax()]}: {shares.max():.0%}")
    chances = {"start": model.initial[k][state]}
    if model.hidden and not loops:
        chances["↻"] = model.transition[k][state, state]
    if model.exits:
        chances["exit"] = model.exits[k][state]
    lines.append(", ".join(f"{name} {p:.2f}" for name, p in chances.items() if p >= 0.005))
    if model.stays:
        median = model.stays[k][state, 0]
        unit = model.stay_unit
        lines.append(f"stay {duration(median)}" if median >= unit else f"stay < {duration(unit)}")
    if model.known_moves(k).iloc[state].hasnans:
        lines.append("no move known")
    return "\n".join(filter(None, lines))


def _oval(n: int, across: float, step: float) -> Array:
    """(n, 2) places, clockwise and evenly spaced in height, so that their words never meet."""
    right, left = (np.linspace(1, -1, 2 * size + 1)[1::2] for size in (n - n // 2, n // 2))
    heights = np.r_[right, -left]
    sides = np.repeat([n > 1, -1], [len(right), len(left)])
    return np.c_[sides * across * np.sqrt(1 - heights**2), heights * len(right) * step / 2]


def _draw_pie(axes: Axes, at: Any, radius: float, shares: pd.Series, colours: dict) -> None:
    shares = shares[shares > 0].sort_values(ascending=False)
    axes.pie(
        [*shares, max(0, 1 - shares.sum())],
        colors=[*shares.index.map(colours), FAINT],
        center=at,
        radius=radius,
        startangle=90,
        counterclock=False,
        frame=True,
        wedgeprops={"width": radius / 2, "edgecolor": "white", "linewidth": 0.5},
    )
