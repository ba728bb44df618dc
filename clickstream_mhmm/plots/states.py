"""State graphs: a pie for each hidden state's emissions, an arrow for each likely move."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Wedge

from ..models.mixture.model import Mixture
from ..models.profiles.tables import chosen_clusters
from ..sequences import Array
from ..support.words import duration
from .graphs import Link, darker, draw_links, draw_node, probability
from .style import (
    CENTRED,
    FAINT,
    MUTED,
    WIDTH,
    add_keys,
    commonest_colours,
    is_among_largest,
    longest_line,
    new_panels,
    styled,
    wrapped,
)
from .transitions import pooled

_SMALL = 0.05
_MOST_LOOPS = 6  # with more states, the chance of staying is written, not drawn
# The height of a line and the width of a letter, in inches, of the words beside a state.
_LINE = 0.125
_LETTER = 0.06


class _Graph(NamedTuple):
    """One cluster: its moves, and the words beside each state."""

    moves: pd.DataFrame
    words: list[str]


@styled
def state_graphs(
    model: Mixture, clusters: Iterable[int | str] | None = None, least: float | None = None
) -> Figure:
    """A graph for each cluster (Figure 5.25).

    Moves under ``least`` are left out, and emissions under it are pooled as "others". By default
    each graph has as many arrows as stay readable, however rarely its states are left. A chain's
    states are its usual pages, and the number in each is the chance of staying.
    """
    chosen = chosen_clusters(model, clusters)
    loops = model.hidden and max(model.n_states[k] for k in chosen) <= _MOST_LOOPS
    graphs = [
        _hidden_graph(model, k, loops) if model.hidden else _chain_graph(model, k) for k in chosen
    ]
    # Everything is laid out in inches, so that words and arrows keep their room.
    sizes = [len(graph.words) for graph in graphs]
    texts = [words for graph in graphs for words in graph.words]
    n_lines = 1 + max(text.count("\n") for text in texts)
    radius = 0.24 if loops else 0.15
    beside = radius + (0.58 if loops else 0.06)
    step = max(0.9 if loops else 0.52, _LINE * n_lines + 0.06)
    across = min(1.6, 0.6 + 0.13 * max(sizes))
    half = across + beside + _LETTER * longest_line(texts)
    columns = 2 if len(chosen) > 1 and 4 * half <= (1.7 if len(chosen) > 4 else 1.05) * WIDTH else 1
    spans = [math.ceil(size / 2) * step + 0.55 for size in sizes]
    rows = [max(spans[i : i + columns]) for i in range(0, len(spans), columns)]
    options: dict[str, Any] = {"width": 2 * half * columns, "height_ratios": rows}
    figure, panels = new_panels(len(chosen), columns, float(np.mean(rows)), **options)
    if model.hidden:
        emitted = _large_emissions(model, least)
        colours = commonest_colours(emitted.max())
        emitted = emitted[list(colours)]
        names = wrapped(model.symbols)
        shown = emitted.columns[emitted.loc[chosen].any()]
        add_keys(figure, {"": [*((names[s], colours[s]) for s in shown), ("others", FAINT)]})
    else:
        colours = commonest_colours(sum(_click_shares(model, k) for k in model.clusters))
    figure.set_layout_engine("none")
    bottom = 1 - sum(rows) / figure.get_figheight()
    panels[0].get_gridspec().update(left=0, right=1, bottom=bottom, top=1, wspace=0, hspace=0)
    for place, (k, axes, (moves, words)) in enumerate(zip(chosen, panels, graphs, strict=True)):
        axes.set_position(axes.get_subplotspec().get_position(figure))
        centres = _oval(len(words), across, step)
        chances = moves.to_numpy()
        top = spans[place] / 2 + 0.18
        axes.set(xlim=(-half, half), ylim=(top - rows[place // columns], top))
        axes.axis("off")
        inks = [MUTED if model.hidden else darker(colours.get(s, FAINT)) for s in moves.index]
        drawn = _chosen_moves(chances, least, loops)
        links = [
            Link(i, j, 0.5 + (1.5 if loops else 3) * p, inks[i], label=_chance(p))
            for (i, j), p in np.ndenumerate(chances)
            if drawn[i, j]
        ]
        draw_links(axes, centres, radius, links, (0.3, 0.15), is_oval=True)
        for state, (label, (x, y)) in enumerate(zip(moves.index, centres, strict=True)):
            if model.hidden:
                _draw_pie(axes, (x, y), radius, emitted.loc[[k]].iloc[state], colours)
                axes.text(x, y, str(state), size=9 if loops else 7, weight="bold", **CENTRED)
            else:
                staying = probability(chances[state, state])
                draw_node(axes, (x, y), radius, colours.get(label, FAINT), staying, 7)
            side = "left" if x >= 0 else "right"
            axes.text(x + math.copysign(beside, x), y, words[state], size=7.5, ha=side, va="center")
        back = "" if model.back is None else f", Back {model.back[k]:.0%}"
        title = f"{model.cluster_name(k)} ({model.cluster_weights[k]:.0%}){back}"
        axes.set_title(wrapped([title], int(22 * half), 1)[title], loc="center", y=1, pad=-14)
        if (left_out := chances[~drawn & ~np.eye(len(words), dtype=bool)].max(initial=0)) >= 5e-4:
            note = f"moves not drawn: {_chance(left_out)} or less"
            axes.text(0, top - 0.3, note, size=7, color=MUTED, **CENTRED)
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
    is_notable = onward >= (0.1 * onward.sum(axis=1, keepdims=True)).clip(5e-4, _SMALL)
    room = max(15, 3 * n // 2)
    largest = onward > np.sort(np.append(onward[is_notable], np.zeros(room)))[-room]
    is_likeliest = (onward.argmax(axis=1)[:, None] == np.arange(n)) & (onward >= 5e-4)
    return is_likeliest | (is_notable & largest) | (loops & staying & (chances >= _SMALL))


def _hidden_graph(model: Mixture, k: int, loops: bool) -> _Graph:
    moves = model.known_moves(k).fillna(0)
    names = wrapped(model.symbols, 20)
    words = []
    for state, name in enumerate(wrapped(moves.index, 20).values()):
        shares = model.emission[k][state]
        lines = [] if name == str(state) else [name]
        lines.append(f"{names[model.symbols[shares.argmax()]]}: {shares.max():.0%}")
        words.append("\n".join([*lines, *_more_lines(model, k, state, not loops)]))
    return _Graph(moves, words)


def _click_shares(model: Mixture, k: int, clicks: int = 30) -> pd.Series:
    """Each page's share of a chain's first clicks."""
    here = total = model.initial[k]
    for _ in range(clicks - 1):
        here = (here * (1 - model.exits[k]) if model.exits else here) @ model.transition[k]
        total = total + here
    return pd.Series(total / total.sum(), list(model.symbols))


def _chain_graph(model: Mixture, k: int) -> _Graph:
    """Pages with under 1% of the clicks are pooled, since their rows rest on few of them."""
    shares = _click_shares(model, k)
    names = wrapped(model.symbols, 20)
    kept = is_among_largest(shares, 8) | (is_among_largest(shares) & (shares >= 0.01))
    moves = pooled(model.known_moves(k).fillna(0), shares, kept)
    words = [
        "\n".join([names[page], *_more_lines(model, k, model.symbols.index(page))])
        if page in names
        else page
        for page in moves.index
    ]
    return _Graph(moves, words)


def _more_lines(model: Mixture, k: int, state: int, staying: bool = False) -> list[str]:
    """A state's commonest label in each channel, its chances, and its median stay."""
    lines = []
    for name, tables in model.channels.items():
        shares = tables[k][state]
        labels = model.channel_symbols[name]
        lines.append(f"{wrapped(labels, 20)[labels[shares.argmax()]]}: {shares.max():.0%}")
    chances = [f"start {model.initial[k][state]:.2f}"] if model.initial[k][state] >= 0.005 else []
    if staying and model.transition[k][state, state] >= 0.005:
        chances.append(f"↻ {model.transition[k][state, state]:.2f}")
    times = []
    if model.stays:
        median = model.stays[k][state, 0]
        unit = model.stay_unit
        times.append(f"stay {duration(median)}" if median >= unit else f"stay < {duration(unit)}")
    times += [f"exit {model.exits[k][state]:.2f}"] if model.exits else []
    lines += ["no move known"] if model.known_moves(k).iloc[state].hasnans else []
    return lines + [", ".join(words) for words in (chances, times) if words]


def _oval(n: int, across: float, step: float) -> Array:
    """(n, 2) places, clockwise and evenly spaced in height, so that their words never meet."""
    right, left = (np.linspace(1, -1, 2 * size + 1)[1::2] for size in (n - n // 2, n // 2))
    heights = np.append(right, -left)
    sides = np.where(np.arange(n) < len(right), 1, -1) * (n > 1)
    return np.column_stack(
        [sides * across * np.sqrt(1 - heights**2), heights * len(right) * step / 2]
    )


def _draw_pie(axes: Axes, at: Any, radius: float, shares: pd.Series, colours: dict) -> None:
    slices = [(colours[s], p) for s, p in shares[shares > 0].sort_values(ascending=False).items()]
    angle = 90.0
    for colour, share in [*slices, (FAINT, max(0, 1 - shares.sum()))]:
        start = angle
        angle -= 360 * share
        axes.add_patch(Wedge(at, radius, angle, start, width=radius / 2, fc=colour, ec="w", lw=0.5))
