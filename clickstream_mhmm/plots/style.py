"""The one look of every picture: sizes for print, safe colours, and labels that stay text."""

import io
import math
import textwrap
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import matplotlib as mpl
import numpy as np
import pandas as pd
from cycler import cycler
from matplotlib.artist import setp
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.font_manager import FontEntry, findfont, findSystemFonts, fontManager, get_font
from matplotlib.patches import Patch
from matplotlib.text import Text
from matplotlib.ticker import LogFormatter, NullFormatter, StrMethodFormatter
from matplotlib.transforms import offset_copy

Label = TypeVar("Label")

WIDTH = 6.4  # inches: the text width of a page, so that type prints at its nominal size
INK = "#222222"
MUTED = "#666666"
FAINT = "#DDDDDD"
ACCENT = "#33658A"
CENTRED: dict[str, Any] = {"ha": "center", "va": "center"}
FORMULA = "formula"  # the gid of a Text that is ours, and may be mathtext
_TITLE_LETTERS = 60  # that fit across a figure
MOST_LABELS = 20  # in a key, or along an axis; rarer ones are pooled

# Okabe and Ito's seven, then Paul Tol's muted and light schemes: all made for colour-blind readers.
PALETTE = (
    *("#0072B2", "#E69F00", "#CC79A7", "#009E73", "#56B4E9", "#D55E00", "#F0E442"),
    *("#332288", "#882255", "#999933", "#44BB99", "#FFAABB", "#117733", "#AA4499"),
    *("#99DDFF", "#663333", "#BBCC33", "#EE8866", "#225555", "#EEDD88", "#555555"),
)
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "text.color": INK,
    "text.parse_math": False,
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.edgecolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=PALETTE),
    "grid.color": FAINT,
    "grid.linewidth": 0.6,
    "figure.titlesize": 10,
    "legend.frameon": False,
    "lines.markersize": 4.5,
    "pdf.fonttype": 42,
    "savefig.bbox": "tight",
    "savefig.dpi": 200,
}
# Runs a plot function in the house style, leaving the user's matplotlib settings alone.
styled = mpl.rc_context(STYLE)


@cache
def _installed_fonts() -> list[FontEntry]:
    """All fonts, regular sans-serif ones first, with those that Matplotlib's cached list lacks."""
    for path in set(findSystemFonts()) - {font.fname for font in fontManager.ttflist}:
        with suppress(OSError, RuntimeError):
            fontManager.addfont(path)
    fonts = [font for font in fontManager.ttflist if "Last Resort" not in font.name]
    return sorted(fonts, key=lambda font: (font.weight != 400, "Sans" not in font.name, font.name))


def _has_glyph(path: str, character: str) -> bool:
    with suppress(OSError, RuntimeError):
        return bool(get_font(path).get_char_index(ord(character)))
    return False


@cache
def _family_with(character: str) -> str:
    """The name of the first font that has a character."""
    fonts = _installed_fonts()
    return next((font for font in fonts if _has_glyph(font.fname, character)), fonts[0]).name


def _add_fonts(text: Text) -> None:
    """Let a text fall back on installed fonts for the characters that its own font lacks."""
    for character in set(text.get_text()):
        if not (character.isascii() or _has_glyph(findfont(text.get_fontproperties()), character)):
            families = [*text.get_fontfamily(), _family_with(character)]
            text.set_fontfamily(list(dict.fromkeys(families)))


class _PlainFigure(Figure):
    """A figure that never reads a label as mathtext, and shows in Jupyter without pyplot."""

    @styled
    def draw(self, renderer: Any) -> None:
        for axis in self.findobj(Axis):
            if isinstance(axis.get_major_formatter(), LogFormatter):  # it writes mathtext
                axis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
            if isinstance(axis.get_minor_formatter(), LogFormatter):
                axis.set_minor_formatter(NullFormatter())
        for text in self.findobj(Text):
            text.set_parse_math(text.get_gid() == FORMULA)
            _add_fonts(text)
        super().draw(renderer)

    savefig = styled(Figure.savefig)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        png = io.BytesIO()
        self.savefig(png, format="png", dpi=150)
        return png.getvalue(), {"width": round(self.get_figwidth() * 100)}


@styled
def new_figure(
    rows: int = 1, columns: int = 1, width: float = WIDTH, height: float = 3.2, **options: Any
) -> tuple[Figure, Any]:
    """A figure and its axes, as from ``plt.subplots``; sizes in inches."""
    figure = _PlainFigure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def new_panels(
    titles: Iterable[Any],
    row_height: float,
    abreast: int = 4,
    margin: float = 0.2,
    xlabel: str = "",
    ylabel: str = "",
    **options: Any,
) -> tuple[Figure, list[Any]]:
    """A panel under each title, at most so many ``abreast``. ``options`` go to `new_figure`.

    The labels of the axes stand along the lower and the left edge.
    """
    names = list(titles)
    rows, columns = even_grid(len(names), abreast)
    texts = wrapped(names, _TITLE_LETTERS // columns, 3)
    height = margin + rows * (row_height + 0.16 * most_lines(texts.values()))
    figure, grid = new_figure(rows, columns, height=height, **options)
    for unused in np.ravel(grid)[len(names) :]:
        unused.remove()
    panels: Any = figure.axes
    setp(panels[-columns:], xlabel=xlabel)
    setp(panels[::columns], ylabel=ylabel)
    for axes, name in zip(panels, names, strict=True):
        axes.set_title(texts[name])
    return figure, panels


def even_grid(n: int, abreast: int) -> tuple[int, int]:
    """The rows and columns of ``n`` panels: the fewest rows, evenly filled."""
    rows = math.ceil(n / abreast)
    return rows, math.ceil(n / rows)


def symbol_colours(symbols: Iterable[Label], skip: int = 0) -> dict[Label, str]:
    """A colour for each symbol, whatever their order. Pass them all, not only those drawn.

    ``skip`` passes over the first colours, so that a second set of labels gets others.
    """
    labels = list(symbols)
    ranks = {label: rank for rank, label in enumerate(sorted(labels, key=str), skip)}
    return {label: PALETTE[ranks[label] % len(PALETTE)] for label in labels}


def commonest_colours(amounts: pd.Series, skip: int = 0) -> dict[Any, str]:
    """Distinct colours for the labels with the largest amounts, in the order given."""
    shown = amounts.index[(amounts > 0) & is_among_largest(amounts)]
    colours = symbol_colours(amounts.index if len(amounts) <= len(PALETTE) else shown, skip)
    return {label: colours[label] for label in shown}


def is_among_largest(amounts: pd.Series, most: int = MOST_LABELS) -> pd.Series:
    """Which labels keep their names: the ``most`` largest, or all if only one more is left."""
    return amounts.rank(ascending=False, method="first") <= most + (len(amounts) == most + 1)


def lightness(colour: Any) -> float:
    """How light a colour looks, from 0 to 1."""
    return np.dot(to_rgb(colour), [0.299, 0.587, 0.114])


def ink_on(colour: Any) -> str:
    """Dark or white, whichever reads better on a background."""
    return INK if lightness(colour) > 0.52 else "white"


def shortened(label: Any, width: int, lines: int = 1) -> str:
    """A label on a few lines. A longer one loses its middle, since paths differ at their ends."""
    text = " ".join(str(label).split())
    half = min(len(text), width * lines) // 2
    while len(parts := textwrap.wrap(text, width)) > lines:
        text = f"{text[:half]}…{text[-half:]}"
        half -= 1
    return "\n".join(parts)


def wrapped(labels: Iterable[Label], width: int = 24, lines: int = 2) -> dict[Label, str]:
    """Each label `shortened`, and numbered if it would then look like another."""
    texts = {label: shortened(label, width, lines) for label in labels}
    twins = Counter(texts.values())
    seen = Counter[str]()
    for label in sorted(texts, key=str):
        if twins[text := texts[label]] > 1:
            seen[text] += 1
            texts[label] += f" [{seen[text]}]"
    return texts


def cluster_titles(model: Any) -> list[str]:
    """The wrapped name of each of a model's clusters."""
    return list(wrapped(map(model.cluster_name, model.clusters)).values())


def draw_cells(axes: Axes, chances: Any, rows: Collection[str], least: float, size: float) -> Any:
    """A heat map of probabilities in named rows. Those from the ``least`` up are written out."""
    image = axes.imshow(chances, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), p in np.ndenumerate(chances):
        if p >= least:
            ink = ink_on(image.cmap(p))
            axes.text(column, row, probability(p), size=size, color=ink, in_layout=False, **CENTRED)
    axes.set_yticks(range(len(rows)), rows)
    axes.tick_params(length=0, labelsize=8)
    axes.set_frame_on(False)
    return image


def probability(value: float) -> str:
    return f"{value:.2f}".removeprefix("0").replace("1.00", "1")


def most_lines(texts: Iterable[str]) -> int:
    return 1 + max((text.count("\n") for text in texts), default=0)


def longest_line(texts: Iterable[str]) -> int:
    return max(map(len, "\n".join(texts).split("\n")))


def add_keys(figure: Figure, keys: Mapping[str, Iterable[tuple[str, Any]]]) -> None:
    """Lengthen a figure by keys: under each title, pairs of words and a colour or an artist."""
    width, above = figure.get_size_inches()
    below = 0.0
    for title, entries in reversed(list(keys.items())):
        words, looks = zip(*entries, strict=True)
        legend = figure.legend(
            [Patch(color=look) if isinstance(look, str) else look for look in looks],
            words,
            title=title,
            loc="lower left",
            # Pinned, or it would follow the edge of a cropped page.
            bbox_to_anchor=(0, 0),
            bbox_transform=offset_copy(figure.transFigure, figure, y=below),
            ncols=max(1, int(width / (0.4 + 0.065 * longest_line(words)))),
            fontsize=8,
            title_fontproperties={"size": 8, "weight": "bold"},
            alignment="left",
            handlelength=1.2,
            columnspacing=1.2,
        )
        for text in legend.findobj(Text):
            _add_fonts(text)
        below += legend.get_window_extent().height / figure.dpi
    figure.set_figheight(height := above + below + 0.08)
    figure.set_layout_engine("constrained", rect=(0, 1 - above / height, 1, above / height))
