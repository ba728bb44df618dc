"""The two mixtures as graphical models (Figures 3.1 and 3.2)."""

from itertools import pairwise
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyBboxPatch

from .style import FORMULA, INK, MUTED, new_figure, styled

_OBSERVED = "#CFE3F0"


@styled
def plate_diagram(hidden: bool = True) -> Figure:
    """What depends on what in a mixture of hidden Markov models, or of plain Markov chains."""
    low = -1.8 if hidden else -0.55
    figure, axes = new_figure(height=0.62 * (3.9 - low))
    axes.set(xlim=(-0.8, 9.3), ylim=(low - 1.2, 2.7), aspect="equal")
    axes.axis("off")

    def write(x: float, y: float, text: str, color: str = MUTED, **style: Any) -> None:
        axes.text(x, y, text, gid=FORMULA, va="center", color=color, **style)

    def node(name: str, x: float, y: float, face: str = "white", edge: str = INK) -> Circle:
        write(x, y, f"${name}$", INK, ha="center", size=12)
        return axes.add_patch(Circle((x, y), 0.36, fc=face, ec=edge))

    def link(*nodes: Circle) -> None:
        for a, b in pairwise(nodes):
            look = {"arrowstyle": "-|>", "patchA": a, "patchB": b, "color": INK}
            axes.annotate("", b.center, a.center, size=11, arrowprops=look)

    def box(left: float, bottom: float, right: float, top: float, line: str = "-") -> None:
        size = (right - left, top - bottom)
        corners = "round,pad=0,rounding_size=0.12"
        axes.add_patch(FancyBboxPatch((left, bottom), *size, corners, fc="none", ec=MUTED, ls=line))

    chain = []
    for t, x in (("1", 4.2), ("2", 5.55), ("T", 8.25)):
        page = node(f"Y_{{i{t}}}", x, -1.25 if hidden else 0, _OBSERVED)
        chain.append(node(f"U_{{i{t}}}", x, 0) if hidden else page)
        if hidden:
            link(chain[-1], page)
    link(*chain[:2], node(r"\cdots", 6.9, 0, edge="none"), chain[2])

    # The dashed box is a gate: all within it follows the parameters of the session's own cluster.
    box(3.6, low, 8.85, 0.55, "--")
    prior = node(r"\omega_i", 1.25, 0, edge="none")
    link(node("X_i", 0, 0, _OBSERVED), prior, node("C_i", 2.5, 0), Circle((3.6, 0), 0.01))
    link(node(r"\gamma_k", 1.25, 1.75, edge="none"), prior)
    parts = r"\pi^k, A^k, B^k" if hidden else r"\pi^k, A^k"
    link(node(rf"\Theta^k = \{{{parts}\}}", 6.2, 1.75, "none", "none"), Circle((6.2, 0.55), 0.01))

    box(-0.6, low - 0.45, 9.1, 0.8)
    write(-0.45, low - 0.22, r"sessions $i = 1, \ldots, n$")
    write(8.85, low - 0.22, r"model $M^k$ of the session's cluster, $k = C_i$", ha="right")
    box(-0.6, 1.2, 9.1, 2.55)
    write(-0.45, 2.3, r"clusters $k = 1, \ldots, K$")
    key = r"$X$ covariates    $\omega$ prior membership    $C$ cluster    "
    state = "$U$ hidden state    " if hidden else ""
    write(-0.6, low - 0.8, f"{key}{state}$Y$ page area    shaded: observed", size=8)
    return figure
