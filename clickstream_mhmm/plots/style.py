"""The one look of every picture: sizes for print, safe colours, and labels that stay text."""

import io
import math
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from itertools import cycle, islice
from typing import Any, TypeVar

import matplotlib as mpl
import numpy as np
import pandas as pd
from cycler import cycler
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.patches import Patch
from matplotlib.text import Text
from matplotlib.ticker import LogFormatter, NullFormatter, StrMethodFormatter

Label = TypeVar("Label")

WIDTH = 6.4  # inches: the text width of a page, so that type prints at its nominal size
INK = "#222222"
MUTED = "#666666"
FAINT = "#DDDDDD"
ACCENT = "#33658A"
CENTRED: dict[str, Any] = {"ha": "center", "va": "center"}
FORMULA = "formula"  # the gid of a Text that is ours, and may be mathtext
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
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.edgecolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=PALETTE),
    "grid.color": FAINT,
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "savefig.bbox": "tight",
    "savefig.dpi": 200,
}
# Runs a plot function in the house style, leaving the user's matplotlib settings alone.
styled = mpl.rc_context(STYLE)


@cache
def _installed_fonts() -> list[font_manager.FontEntry]:
    """All fonts, regular sans-serif ones first, with those that Matplotlib's cached list lacks."""
    manager = font_manager.fontManager
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with suppress(OSError, RuntimeError):
            manager.addfont(path)
    fonts = [font for font in manager.ttflist if "Last Resort" not in font.name]
    return sorted(fonts, key=lambda font: (font.weight != 400, "Sans" not in font.name, font.name))


def _has_glyph(path: str, character: str) -> bool:
    with suppress(OSError, RuntimeError):
        return bool(font_manager.get_font(path).get_char_index(ord(character)))
    return False


@cache
def _font_with(character: str) -> str | None:
    return next((f.name for f in _installed_fonts() if _has_glyph(f.fname, character)), None)


def _add_fonts(text: Text) -> None:
    """Let a text fall back on installed fonts for the characters that its own font lacks."""
    if not text.get_text().isascii():
        own = font_manager.findfont(text.get_fontproperties())
        lacking = [c for c in text.get_text() if not c.isascii() and not _has_glyph(own, c)]
        families = [*text.get_fontfamily(), *filter(None, map(_font_with, lacking))]
        text.set_fontfamily(list(dict.fromkeys(families)))


class _PlainFigure(Figure):
    """A figure that never reads a label as mathtext, and shows in Jupyter without pyplot."""

    @styled
    def draw(self, renderer: Any) -> None:
        for axis in (axis for axes in self.axes for axis in (axes.xaxis, axes.yaxis)):
            if isinstance(axis.get_major_formatter(), LogFormatter):  # it writes mathtext
                axis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
            if isinstance(axis.get_minor_formatter(), LogFormatter):
                axis.set_minor_formatter(NullFormatter())
        for text in self.findobj(Text):
            text.set_parse_math(text.get_gid() == FORMULA)
            _add_fonts(text)
        super().draw(renderer)

    @styled
    def savefig(self, *args: Any, **kwargs: Any) -> None:
        if self.legends and isinstance(self.get_layout_engine(), ConstrainedLayoutEngine):
            self.draw_without_rendering()
            self.set_layout_engine("none")
        for legend in self.legends:  # pinned, or it would follow the edge of a cropped page
            if legend.get_bbox_to_anchor() is self.bbox:
                legend.set_bbox_to_anchor((0, 0, 1, 1), self.transFigure)
        super().savefig(*args, **kwargs)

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
    n: int, columns: int, row_height: float, margin: float = 0, **options: Any
) -> tuple[Figure, list[Any]]:
    """A figure with ``n`` panels, ``columns`` abreast; ``options`` are those of `new_figure`."""
    rows = math.ceil(n / columns)
    figure, grid = new_figure(rows, min(columns, n), height=margin + rows * row_height, **options)
    panels = list(np.ravel(grid))
    for unused in panels[n:]:
        unused.remove()
    return figure, panels[:n]


def even_columns(n: int, most: int) -> int:
    """How many of ``n`` panels stand abreast, in the fewest rows and evenly filled ones."""
    return math.ceil(n / math.ceil(n / most))


def symbol_colours(symbols: Iterable[Label], skip: int = 0) -> dict[Label, str]:
    """A colour for each symbol, whatever their order. Pass them all, not only those drawn.

    ``skip`` passes over the first colours, so that a second set of labels gets others.
    """
    labels = list(symbols)
    colours = dict(zip(sorted(labels, key=str), islice(cycle(PALETTE), skip, None), strict=False))
    return {label: colours[label] for label in labels}


def commonest_colours(amounts: pd.Series, skip: int = 0) -> dict[Any, str]:
    """Distinct colours for the labels with the largest amounts, in the order given."""
    shown = amounts.index[(amounts > 0) & is_among_largest(amounts)]
    colours = symbol_colours(amounts.index if len(amounts) <= len(PALETTE) else shown, skip)
    return {label: colours[label] for label in shown}


def is_among_largest(amounts: pd.Series, most: int = MOST_LABELS) -> pd.Series:
    """Which labels keep their names: the ``most`` largest, or all if only one more is left."""
    return amounts.rank(ascending=False, method="first") <= most + (len(amounts) == most + 1)


def ink_on(colour: Any) -> str:
    """Dark or white, whichever reads better on a background."""
    red, green, blue = to_rgb(colour)
    return INK if 0.299 * red + 0.587 * green + 0.114 * blue > 0.52 else "white"


def wrapped(labels: Iterable[Label], width: int = 24, lines: int = 2) -> dict[Label, str]:
    """Each label on a few lines. Longer ones are cut, and numbered if they would look alike."""

    def wrap(label: Label) -> str:
        text = " ".join(str(label).split())
        half = min(len(text), width * lines) // 2
        while len(parts := textwrap.wrap(text, width)) > lines:
            text = f"{text[:half]}…{text[len(text) - half :]}"  # paths differ at their ends
            half -= 1
        return "\n".join(parts)

    texts = {label: wrap(label) for label in labels}
    twins = Counter(texts.values())
    seen = Counter[str]()
    for label in sorted(texts, key=str):
        if twins[text := texts[label]] > 1:
            seen[text] += 1
            texts[label] = f"{text} [{seen[text]}]"
    return texts


def cluster_titles(model: Any, width: int, lines: int = 2) -> list[str]:
    """The wrapped name of each of a model's clusters."""
    return list(wrapped(map(model.cluster_name, model.clusters), width, lines).values())


def draw_cells(
    axes: Axes, chances: Any, is_numbered: Any, words: Callable[[float], str], size: float
) -> Any:
    """A heatmap of probabilities without a frame, with ``words`` in the cells that are numbered."""
    image = axes.imshow(chances, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for row, column in np.argwhere(is_numbered):
        p = chances[row, column]
        ink = ink_on(image.cmap(p))
        axes.text(column, row, words(p), size=size, color=ink, in_layout=False, **CENTRED)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return image


def draw_intervals(axes: Axes, rows: Any, lower: Any, upper: Any, no_effect: float) -> None:
    """A level line for each row, and an upright one at the value that means no effect."""
    axes.axvline(no_effect, color=MUTED, linewidth=0.8)
    axes.hlines(rows, lower, upper, color=ACCENT)
    axes.grid(axis="x")


def name_rows(axes: Axes, labels: Iterable[Any], width: int = 28, size: float = 9) -> None:
    """Labels at y = 0, 1, …; the figure grows if they take two lines."""
    names = list(labels)
    texts = wrapped(names, width)
    axes.set_yticks(range(len(names)), [texts[name] for name in names], size=size)
    if any("\n" in text for text in texts.values()):
        figure: Any = axes.figure
        figure.set_figheight(figure.get_figheight() + 0.14 * len(names) * axes.get_gridspec().nrows)  # type: ignore[union-attr]


def longest_line(texts: Iterable[str]) -> int:
    return max(map(len, "\n".join(texts).split("\n")))


def add_keys(figure: Figure, keys: Mapping[str, Iterable[tuple[str, str]]]) -> None:
    """Lengthen a figure by keys to its colours: under each title, pairs of words and a colour."""
    width, above = figure.get_size_inches()
    below = 0.0
    legends = {}
    for title, entries in reversed(list(keys.items())):
        patches: list[Any] = [Patch(color=colour, label=words) for words, colour in entries]
        longest = longest_line(patch.get_label() for patch in patches)
        columns = max(1, min(len(patches), int(width / (0.4 + 0.065 * longest))))
        legend = figure.legend(
            handles=patches,
            title=title or None,
            loc="lower left",
            ncols=columns,
            fontsize=8,
            title_fontproperties={"size": 8, "weight": "bold"},
            alignment="left",
            handlelength=1,
            columnspacing=1.2,
        )
        for text in legend.findobj(Text):
            _add_fonts(text)
        legends[legend] = below
        below += legend.get_window_extent().height / figure.dpi
    figure.set_figheight(height := above + below + 0.08)
    for legend, inches in legends.items():
        legend.set_bbox_to_anchor((0, inches / height), figure.transFigure)
    figure.set_layout_engine("constrained", rect=(0, 1 - above / height, 1, above / height))


def stacked_bars(shares: pd.DataFrame, colours: list[str], title: str) -> Figure:
    """A bar for each row of shares, with a colour for each column, whose label is wrapped."""
    figure, axes = new_figure(height=0.8 + 0.26 * len(shares))
    left = 0
    for share, colour in zip(shares.to_numpy().T, colours, strict=True):
        bars = axes.barh(range(len(shares)), share, left=left, color=colour)
        numbers = [f"{p:.0%}" if p >= 0.07 else "" for p in share]
        axes.bar_label(bars, numbers, label_type="center", size=8, color=ink_on(colour))
        left = left + share
    name_rows(axes, shares.index)
    axes.set(xlim=(0, 1), xticks=[], ylim=(len(shares) - 0.5, -0.5), title=title)
    add_keys(figure, {"": zip(shares, colours, strict=True)})
    return figure
