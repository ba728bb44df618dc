"""From a table with one row per session to its clicks."""

import re
from collections.abc import Sequence

import polars as pl
from polars import col

from ...support.notes import Option, Refusal
from ...support.words import listed
from ..recipe import Recipe
from .clicks import CHANNEL, by_start
from .columns import channel_columns
from .keys import VISITOR, read_visitors
from .table import ARROW, MISSING_MARKS, NOT_OBSERVED, Table, labels
from .times import table_times

_ARROWS = (ARROW, "->", "→", ">")
_MARKS = (";", "|", ",", " ", "-")
# TraMineR's marks for a place after the end, and for a state that is missing.
_VOID = "%"
_GAP = "*"
# Two notations that stand in place of a separator, with the pattern of a whole cell.
_NOTATIONS = {"spells": r"^(\([^(),]+,\d{1,4}\)-?)+$", "list": r"^\[.*\]$"}


def wide_clicks(table: Table, recipe: Recipe) -> pl.DataFrame:
    """The clicks, each with its ``session``, its ``page`` and its ``row`` in what is left."""
    sources: dict[str, Sequence[str]] = {"page": recipe.steps or recipe.sequence}
    sources |= {CHANNEL + name: names for name, names in channel_columns(table, recipe).items()}
    if table.is_saved and table.has_per_click("stays"):
        sources["stay"] = ("stays",)
    if recipe.steps:
        if len(set(map(len, sources.values()))) > 1:
            raise Refusal(
                "Each of the ", Option("channels"), f" needs {len(recipe.steps)} columns."
            )
        lists = table.cells.select(**{role: _steps(names) for role, names in sources.items()})
        # Missing values after the last click of every channel are padding.
        sizes = pl.all().list.eval(pl.element().is_not_null().arg_true() + 1).list.max()
    else:
        mark = recipe.sequence_separator or ARROW
        lists = pl.DataFrame({role: _split(table[n[0]], mark) for role, n in sources.items()})
        sizes = pl.all().list.len()
    lengths = lists.select(pl.max_horizontal(sizes, 0)).to_series()
    are_whole = lists.select(pl.all_horizontal(pl.all().list.len().fill_null(0) >= lengths))
    problem = "the channels are not as long as the session"
    table.require(are_whole.to_series(), problem, "Write NA for a gap.")
    if recipe.time:
        lists = lists.hstack(table.cells.select(time=_steps(recipe.time)))
    lists = lists.select(pl.all().list.head(pl.lit(lengths))).filter(lengths > 0)
    table.drop(lengths == 0, "no click")
    if recipe.user or recipe.address:
        lists = lists.hstack(read_visitors(table, recipe).select(visitor=VISITOR))
    clicks = lists.with_row_index("row").explode(pl.selectors.list()).with_columns(session="row")
    texts = clicks.select(*sources)
    if table.is_saved:  # where "null" is the name of an area
        clicks = clicks.with_columns(one.replace(NOT_OBSERVED, None) for one in texts)
    else:
        clicks = clicks.with_columns(labels(one.replace(_GAP, None)) for one in texts)
    if recipe.time:
        times = table_times(clicks["time"].alias(recipe.time[0]), recipe.time_format, table)
        clicks = by_start(clicks.with_columns(time=times))
    return clicks.with_columns(col("^stay$").cast(float, strict=False))


def _steps(names: Sequence[str]) -> pl.Expr:
    return pl.concat_list(col(names).cast(str).replace([*MISSING_MARKS, _VOID], None))


def _text(paths: pl.Series) -> pl.Series:
    return paths.cast(str).str.strip_chars().replace("", None)


def _split(paths: pl.Series, mark: str) -> pl.Series:
    """The pages of each path, which are parted by a mark or written in a notation."""
    if paths.dtype == pl.List:
        return paths.cast(pl.List(pl.String))
    text = _text(paths)
    if mark == "spells":
        spells = (re.findall(r"\(([^(),]+),(\d+)\)", row or "") for row in text)
        return pl.Series([[s for s, n in row for _ in range(int(n))] for row in spells])
    if mark == "list":
        items = text.str.extract_all(r"""'[^']*'|"[^"]*"|[^\s,\[\]][^,\]]*""")
        return items.list.eval(pl.element().str.strip_chars("'\"").replace("None", None))
    if mark == " ":
        return text.str.extract_all(r"\S+")
    # A separator at the end of a path is no part of the last page.
    parts = text.str.strip_suffix(mark.rstrip()).str.split(mark)
    return parts.list.eval(pl.element().str.strip_chars())


def infer_mark(table: Table, name: str) -> str | None:
    """What parts the pages in a column: the first mark that occurs, unless another has a claim."""
    if table[name].dtype == pl.List:
        return None
    text = _text(table[name])
    for notation, pattern in _NOTATIONS.items():
        if text.str.contains(pattern).all():
            table.notes.append(f"The pages of a session are read as {notation!r}.")
            return notation
    rows = {mark: text.str.contains(mark, literal=True).sum() for mark in _ARROWS + _MARKS}
    first, *later = list(filter(rows.get, rows)) or [" "]

    def n_labels(mark: str) -> int:
        return _split(text, mark).explode().n_unique()

    def has_claim(mark: str) -> bool:
        if mark != "-":
            return rows[mark] > 2 * rows[first]
        # Dashes are common within labels, but splitting there makes more of them.
        return rows[mark] >= rows[first] and n_labels(mark) <= n_labels(first)

    if first == ARROW or (first == "-" and n_labels("-") > text.n_unique()):
        return ARROW
    if first in _MARKS and (rivals := list(filter(has_claim, later))):
        raise Refusal(
            f"In {table.name}, the pages of a session could be split at any of "
            f"{listed([first, *rivals])}. Give one as ",
            Option("sequence_separator"),
            ".",
        )
    table.notes.append(f"The pages of a session are split at {first!r}.")
    return first
