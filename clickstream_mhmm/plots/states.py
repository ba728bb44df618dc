"""Hidden-state graphs: a pie for each state's emissions, an arrow for each likely move."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, Patch, Wedge
from matplotlib.path import Path
from numpy.typing import NDArray

from .style import FAINT, MUTED, WIDTH, new_figure, short, styled, symbol_colours

if TYPE_CHECKING:
    from ..models.mixture import Mixture

_RADIUS = 0.36
_TEXT_SHAPE = np.array([0.8, 1.5])  # a number is wider than it is tall
_ALONG = np.linspace(0, 1, 61)[:, None]
_CENTRED: dict[str, Any] = {"ha": "center", "va": "center"}


@styled
def state_graphs(
    model: Mixture, clusters: Iterable[int] | None = None, least: float = 0.05
) -> Figure:
    """A graph for each cluster (Figure 5.25).

    Moves under ``least`` are left out, and emissions under it are pooled as "others".
    """
    chosen = list(range(model.n_clusters) if clusters is None else clusters)
    most = max(model.n_states[k] for k in chosen)
    ring = 1.0 if most < 5 else 1.3 if most == 5 else 0.35 * most
    columns = 2 if len(chosen) > 1 and most <= 5 else 1
    rows = [chosen[i : i + columns] for i in range(0, len(chosen), columns)]
    places = {k: _places(model.n_states[k], ring if model.n_states[k] > 4 else 1) for k in chosen}
    spans = [max(np.ptp(places[k][:, 1]) for k in row) + 1.75 for row in rows]
    width = min(WIDTH, 1.6 * (ring + 1) * columns)
    inches = width / columns / (2 * ring + 2.1)
    colours = symbol_colours(model.symbols)
    shown = np.vstack([model.emission[k] for k in chosen]).max(axis=0) >= least
    key = [
        Patch(color=colours[s], label=short(s, 16))
        for s, on in zip(model.symbols, shown, strict=True)
        if on
    ]
    key.append(Patch(color=FAINT, label=f"others (< {least:.0%})"))
    key_columns = int(width / 1.3)
    height = sum(spans) * inches + 0.3 * len(rows) + 0.19 * -(-len(key) // key_columns)
    figure, grid = new_figure(len(rows), columns, width, height, squeeze=False, height_ratios=spans)
    for row, span, panels in zip(rows, spans, grid, strict=True):
        for axes in panels:
            axes.set(xlim=(-ring - 1.05, ring + 1.05), ylim=(-span / 2, span / 2), aspect="equal")
            axes.axis("off")
        for k, axes in zip(row, panels, strict=False):
            axes.set_title(f"Cluster {k} ({model.cluster_weights[k]:.0%})", loc="center")
            _draw_moves(axes, places[k], model.transition[k], least)
            for state, place in enumerate(places[k]):
                emitted = pd.Series(model.emission[k][state], model.symbols)
                _draw_pie(axes, place, emitted[emitted >= least], colours)
                axes.text(*place, str(state), weight="bold", **_CENTRED)
                words = f"{short(emitted.idxmax(), 14)}: {emitted.max():.0%}"
                _name_state(axes, place, places[k], f"{words}\nstart {model.initial[k][state]:.2f}")
    figure.legend(
        handles=key,
        loc="outside lower center",
        ncols=key_columns,
        fontsize=8,
        handlelength=1,
        columnspacing=1.2,
    )
    return figure


def _places(n_states: int, ring: float) -> NDArray[np.float64]:
    """(n_states, 2) corners of a regular polygon that stands on a side, clockwise."""
    turns = np.pi / 2 + (np.pi / n_states) * (1 - n_states % 2 - 2 * np.arange(n_states))
    corners = np.column_stack([np.cos(turns), np.sin(turns)])
    if n_states > 1:
        corners *= ring / np.abs(corners[:, 0]).max()
    corners[:, 1] -= (corners[:, 1].max() + corners[:, 1].min()) / 2
    return corners.round(6)


def _draw_pie(axes: Axes, place: Any, shares: pd.Series, colours: dict[Any, str]) -> None:
    slices = [(colours[s], share) for s, share in shares.sort_values(ascending=False).items()]
    angle = 90.0
    for colour, share in [*slices, (FAINT, max(0, 1 - shares.sum()))]:
        start, angle = angle, angle - 360 * share
        axes.add_patch(Wedge(place, _RADIUS, angle, start, width=0.22, fc=colour, ec="w", lw=0.5))


def _name_state(axes: Axes, place: Any, places: NDArray[np.float64], words: str) -> None:
    """Words above or below a pie, moved outwards where another pie lies beyond it."""
    x, y = place
    up = 1 if y >= 0 else -1
    crowded = (up * places[:, 1] > up * y + 0.1).any()
    at = (x + crowded * np.sign(x) * 0.45, y + up * (_RADIUS + 0.07))
    axes.text(*at, words, size=7.5, ha="center", va="bottom" if up > 0 else "top")


def _draw_moves(axes: Axes, places: NDArray[np.float64], moves: Any, least: float) -> None:
    taken = [*places * _TEXT_SHAPE, *[np.zeros(2)] * (len(places) > 3)]
    for source, target in sorted(np.argwhere(moves >= least), key=lambda at: -moves[tuple(at)]):
        a, b, probability = places[source], places[target], moves[source, target]
        if source == target:
            side = np.array([1 if a[0] >= 0 else -1, 1])
            curve = a + side * _bezier([0.33, 0.17], [0.78, 0.45], [0.78, -0.45], [0.33, -0.17])
            label = a + side * [0.88, 0]
        else:
            across = np.array([b[1] - a[1], a[0] - b[0]]) / np.linalg.norm(b - a)
            curve = _bezier(a + 0.05 * across, (a + b) / 2 + 0.24 * across, b + 0.05 * across)
            curve = curve[_distance(curve, [a, b]) > _RADIUS + 0.02]
            # Diagonals cross, so each label takes the freest spot along its arrow.
            spots = curve[len(curve) // 7 : -len(curve) // 4]
            room = np.minimum(_distance(spots * _TEXT_SHAPE, taken), 0.42)
            off_centre = np.linalg.norm(spots - curve[len(curve) // 2], axis=1)
            label = spots[np.argmax(room - 0.05 * off_centre)] if room.max() > 0.3 else None
        arrow = FancyArrowPatch(path=Path(curve), arrowstyle="-|>", mutation_scale=8, color=MUTED)
        axes.add_patch(arrow).set_linewidth(0.5 + 1.5 * probability)
        if label is not None:  # in a dense graph the weakest arrows go without
            taken.append(label * _TEXT_SHAPE)
            box = {"fc": "white", "ec": "none", "pad": 0.6}
            axes.text(label[0], label[1], f"{probability:.2f}", size=7.5, bbox=box, **_CENTRED)


def _bezier(*points: Any) -> NDArray[np.float64]:
    """(61, 2) points along a Bézier curve, by de Casteljau's recursion."""
    if len(points) == 1:
        return np.asarray(points[0])
    return (1 - _ALONG) * _bezier(*points[:-1]) + _ALONG * _bezier(*points[1:])


def _distance(points: NDArray[np.float64], others: list[Any]) -> NDArray[np.float64]:
    return np.linalg.norm(points[:, None] - np.array(others), axis=2).min(axis=1)
