"""What a notebook shows, as Markdown and HTML: words, tables, pictures and their captions."""

import base64
import html
import inspect
import io
import re
from typing import Any

import mistune
import pandas as pd
from IPython.display import Markdown, display
from matplotlib.figure import Figure

from ..support.bundled import bundled
from ..support.escaping import plain as plain
from ..support.escaping import plain_html
from ..support.frames import as_text, flattened
from ..support.words import counted as counted

DPI = 200
_NAMES = r"\b(carlo|markov)\b"
_CAPITALS = r"\b(mh?mm|bic|k)\b"

# The page loads nothing and runs nothing, whatever a label in it may say.
_PAGE = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title><style>{style}</style></head>
<body><main>{body}</main></body></html>
"""


def page_html(title: str, body: str) -> str:
    """One self-contained page in the report's style."""
    style = (bundled("data") / "report.css").read_text(encoding="utf-8")
    return _PAGE.format(title=html.escape(title), style=style, body=body)


def prose(text: str) -> str:
    """Markdown as HTML. Pass any label that comes from the data through `plain` first."""
    return str(mistune.html(text))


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
    """``figure_5_04`` is "Figure 5.4"; a name without a number is spelt out."""
    if number := ".".join(map(str, numbering(name))):
        paper = "Blanc and Giudici, " if name.startswith("bg_") else ""
        return f"{paper}{'Table' if 'table' in name else 'Figure'} {number}"
    words = name.replace("_", " ").capitalize()
    return re.sub(_NAMES, lambda m: m[0].title(), re.sub(_CAPITALS, lambda m: m[0].upper(), words))


def captioned(body: str, name: str, caption: str) -> str:
    title = f"<b>{item_title(name)}.</b> " if name[-1].isdigit() else ""
    return f'{body}<p class="caption">{title}{plain_html(caption)}</p>'


def figure_html(figure: Figure, description: str) -> str:
    """A picture inside the page, with words for those who cannot see it."""
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=DPI, bbox_inches="tight")
    return image_html(png.getvalue(), description)


def image_html(png: bytes, description: str) -> str:
    """A picture of ``DPI`` dots per inch inside the page, at a size that suits a screen."""
    width = round(int.from_bytes(png[16:20]) * 110 / DPI)  # from the PNG's header
    data = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return f'<img src="{data}" alt="{html.escape(description)}" width="{width}">'


def table_html(frame: pd.DataFrame, max_rows: int = 60) -> str:
    """A table with rounded numbers, in which every label stays text."""
    flat = flattened(frame.head(max_rows))
    sides = ["right" if dtype.kind in "iuf" else "left" for dtype in flat.dtypes]

    def row(tag: str, cells: Any) -> str:
        pairs = zip(sides, map(plain_html, cells), strict=True)
        return "".join(f'<{tag} style="text-align:{side}">{cell}</{tag}>' for side, cell in pairs)

    body = "".join(f"<tr>{row('td', cells)}</tr>" for cells in as_text(flat).to_numpy())
    more = f"<p>The first {max_rows} of {len(frame):,} rows.</p>" if len(frame) > max_rows else ""
    head = f"<thead><tr>{row('th', flat.columns)}</tr></thead>"
    return f'<div class="table"><table>{head}<tbody>{body}</tbody></table></div>{more}'


def funnel_html(funnel: pd.DataFrame) -> str:
    """The lines that were read, and the steps of cleaning that removed any."""
    return table_html(funnel[(funnel["removed"] > 0) | (funnel.index == "lines read")])
