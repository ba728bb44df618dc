"""The one way to draw a graph: nodes around a ring, curved arrows, and numbers clear of both."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.bezier import BezierSegment
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyArrowPatch
from matplotlib.path import Path
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from .style import CENTRED, ink_on, lightness, new_figure, wrapped

_ALONG = np.linspace(0, 1, 101)
# A move from a node to itself, in radii from its centre: a Bézier curve, and its label's place.
_LOOP = [[0.9, 0.47], [2.15, 1.25], [2.15, -1.25], [0.9, -0.47]]
_BESIDE_LOOP = [[2.45, 0]]


class Link(NamedTuple):
    """A line between two nodes of a ring, given by their positions; the width is in points."""

    source: int
    target: int
    width: float
    colour: str
    arrow: str = "-|>"
    label: str = ""


def ring_figure(n: int) -> tuple[Figure, Axes]:
    """A figure with room for a ring of ``n`` nodes."""
    return new_figure(height=4.2 if n <= 10 else 5.8)


def draw_ring(
    axes: Axes,
    names: Sequence[Any],
    links: Sequence[Link],
    colours: Mapping[Any, str],
    inside: Sequence[str] | None = None,
    bend: float = 0.1,
) -> None:
    """Nodes on a circle with their names outside it, where no line can cross them."""
    n = len(names)
    words = wrapped(names, 22, 2 if n <= 12 else 1)
    angles = 2 * np.pi * (np.arange(n) + 0.5) / n  # clockwise from the top
    centres = np.column_stack([np.sin(angles), np.cos(angles)])
    radius = min(0.15, 1.45 / n) if inside else min(0.07, 0.9 / n)
    for node, (name, at) in enumerate(zip(names, centres, strict=True)):
        number = inside[node] if inside and n <= 21 else ""
        draw_node(axes, at, radius, colours[name], number, 8 if n <= 12 else 7)
        x, y = at
        place: dict[str, Any] = {"ha": "left" if x > 0 else "right", "va": "center"}
        if n > 24:  # only spokes leave room for so many names
            spoke = np.degrees(np.arctan(y / x))
            place |= {"rotation": spoke, "rotation_mode": "anchor", "size": min(8, 600 / n)}
        elif abs(x) < 1e-9:
            place = {"ha": "center", "va": "top"}
        axes.annotate(words[name], at * (1.06 + radius), **place)
    draw_links(axes, centres, radius, links, label_size=(0.145, 0.1), bend=bend)
    reach = 1.2 + radius
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    axes.axis("off")


def draw_node(axes: Axes, at: Any, radius: float, colour: str, words: str, size: float) -> None:
    axes.add_patch(Circle(at, radius, color=colour, zorder=3))
    if words:
        axes.annotate(words, at, size=size, color=ink_on(colour), zorder=4, **CENTRED)


def draw_links(
    axes: Axes,
    centres: NDArray,
    radius: float,
    links: Sequence[Link],
    label_size: tuple[float, float],
    bend: float = 0.1,
    is_oval: bool = False,
) -> None:
    """Arrows among nodes that lie around the origin; ``label_size`` is a number's width and height.

    A number goes where its line is clear of nodes and numbers, then of other lines. The widest
    lines choose first, and in a dense graph a thin one that finds no room goes without.
    """

    def gap(spots: NDArray, others: NDArray) -> NDArray:
        """How far each spot is from the nearest of the others; labels touch at 1."""
        return _to_nearest(spots / label_size, others / label_size, "chebyshev")

    routes = {link: _route(link, centres, radius, bend, is_oval) for link in links}
    for link, (curve, _) in routes.items():
        arrow = FancyArrowPatch(
            path=Path(curve),
            color=link.colour,
            linewidth=link.width,
            arrowstyle=link.arrow,
            mutation_scale=7 + 1.5 * link.width,
            joinstyle="miter",
            capstyle="butt",
        )
        axes.add_patch(arrow)
    taken = np.empty((0, 2))
    for link in sorted(links, key=lambda link: -link.width):
        own, spots = routes[link]
        if link.label and len(spots := spots[gap(spots, taken) >= 1]):
            lines = np.vstack(
                [taken, *(curve[::3] for curve, _ in routes.values() if curve is not own)]
            )
            from_nodes = (_to_nearest(spots, centres) - radius) / label_size[0] + 0.4
            room = np.minimum(gap(spots, taken), from_nodes).clip(max=1.15)
            off_centre = np.abs(np.linspace(-1, 1, len(spots)))
            at = spots[np.argmax(5 * room + gap(spots, lines).clip(max=0.7) - 0.1 * off_centre)]
            box = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": link.colour, "lw": 0.5}
            axes.annotate(link.label, at, size=7, bbox=box, zorder=5, **CENTRED)
            taken = np.vstack([taken, at])


def _to_nearest(points: NDArray, others: Any, metric: str = "euclidean") -> NDArray:
    """How far each point is from the nearest of the others; far, if there are none."""
    return cdist(points, others, metric).min(axis=1, initial=9)


def darker(colour: str) -> str:
    """The colour, darkened if it is so pale that a thin line of it would vanish."""
    return to_hex(np.multiply(to_rgb(colour), 0.62 / max(lightness(colour), 0.62)))  # type: ignore[arg-type]


def _route(
    link: Link, centres: NDArray, radius: float, bend: float, is_oval: bool
) -> tuple[NDArray, NDArray]:
    """The points along a link from rim to rim, and those at which its label may stand."""
    start = centres[link.source]
    end = centres[link.target]
    n = len(centres)
    if link.source == link.target:
        outward = np.array([radius if start[0] >= 0 else -radius, radius])
        return BezierSegment(start + outward * _LOOP)(_ALONG), start + outward * _BESIDE_LOOP
    # A pull inward clears the nodes in between; a bend parts the two directions of a pair.
    middle = (start + end) / 2
    sideways = bend * (end - start)[::-1] * [-1, 1]
    if is_oval:
        if start[0] * end[0] > 0:
            pull = np.sign(start[0]) * (0.55 + 0.3 * abs(end[1] - start[1]))
            sideways = [-pull * (1.4 if end[1] > start[1] else 0.7), 0]
        middle += sideways
    elif (link.source - link.target) % n in (1, n - 1):
        middle += sideways * (1 + n / 12)
    else:  # longer lines bow more, so that the arrows into one node arrive apart
        middle = middle * (1 - radius - min(0.75, n / 25) * (1 - middle @ middle)) + sideways
    curve = BezierSegment([start, middle, end])(_ALONG)
    curve = curve[_to_nearest(curve, [start, end]) > radius]
    return curve, curve[: -len(curve) // 5]
