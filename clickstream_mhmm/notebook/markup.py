"""What a notebook shows, as Markdown and HTML: words, tables, pictures and their captions."""

import base64
import inspect
import io
import re
from typing import Any

import pandas as pd
from IPython.display import Markdown, display
from matplotlib.figure import Figure

from ..support.escaping import plain as plain
from ..support.frames import as_text, flattened
from ..support.templating import part
from ..support.words import counted as counted

DPI = 200
_NAMES = r"\b(carlo|markov)\b"
_CAPITALS = r"\b(mh?mm|bic|k)\b"


def say(text: str) -> None:
    """Show Markdown. Pass any label that comes from the data through `plain` first."""
    display(Markdown(text))


def show_source(*functions: Any) -> None:
    """Show the code of some functions."""
    say("```python\n" + "\n\n".join(map(inspect.getsource, functions)) + "```")


def numbering(name: str) -> list[int]:
    """The number that an item has in print: (5, 4) for ``figure_5_04``, and none for our own."""
    is_printed = re.fullmatch(r"(bg_)?(table|figure)(_\d+)+", name)
    return list(map(int, re.findall(r"\d+", name))) if is_printed else []


def item_title(name: str) -> str:
    """An item's title: "Figure 5.4" for ``figure_5_04``, and for one without a number its words."""
    if number := ".".join(map(str, numbering(name))):
        paper = "Blanc and Giudici, " if name.startswith("bg_") else ""
        return f"{paper}{'Table' if 'table' in name else 'Figure'} {number}"
    words = name.replace("_", " ").capitalize()
    return re.sub(_NAMES, lambda m: m[0].title(), re.sub(_CAPITALS, lambda m: m[0].upper(), words))


def captioned(markup: str, name: str, caption: str) -> str:
    """A table or picture above its caption, which begins with its number if it has one."""
    return part("captioned", markup, item_title(name) if name[-1].isdigit() else "", caption)


def figure_html(figure: Figure, description: str) -> str:
    """A picture inside the page, with words for those who cannot see it."""
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=DPI, bbox_inches="tight")
    return image_html(png.getvalue(), description)


def image_html(png: bytes, description: str) -> str:
    """A picture of ``DPI`` dots per inch inside the page, at a size that suits a screen."""
    width = round(int.from_bytes(png[16:20]) * 110 / DPI)  # from the PNG's header
    return part("picture", data_url(png), description, width)


def data_url(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def table_html(frame: pd.DataFrame, max_rows: int = 60) -> str:
    """A table with rounded numbers, in which every label stays text."""
    flat = flattened(frame.head(max_rows))
    sides = ["right" if dtype.kind in "iuf" else "left" for dtype in flat.dtypes]
    return part("table", flat.columns, as_text(flat).to_numpy(), sides, len(frame))
