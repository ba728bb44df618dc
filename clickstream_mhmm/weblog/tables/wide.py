"""From a table with one row per session to its clicks."""

import re

import polars as pl

from ...support.notes import Option, Refusal
from ...support.words import listed
from ..recipe import Recipe
from .clicks import CHANNEL, by_start
from .columns import Roles, has_value_per_click, is_session_table, step_columns
from .keys import read_visitors
from .table import ARROW, CHANNEL_COLUMN, NOT_OBSERVED, Table, labels
from .times import table_times

_ARROWS = (ARROW, "->", "→", ">")
_MARKS = (";", "|", ",", " ", "-")
# TraMineR's marks for a place after the end, and for a state that is missing.
_VOID = "%"
_GAP = "*"
# Two notations that stand in place of a separator, with the pattern of a whole cell.
_NOTATIONS = {"spells": r"^(\([^(),]+,\d{1,4}\)-?)+$", "list": r"^\[.*\]$"}


def wide_clicks(table: Table, recipe: Recipe, roles: Roles) -> tuple[Table, pl.DataFrame]:
    """The rows that are used, and their clicks: ``session``, ``page``, ``row`` in that table."""
    is_own = is_session_table(table)
    sources = {"page": roles.get("steps") or roles["sequence"]}
    saved = [name for name in table.cells.columns if is_own and name.startswith(CHANNEL_COLUMN)]
    for name in recipe.channels or [n.removeprefix(CHANNEL_COLUMN) for n in saved]:
        source = step_columns(table, CHANNEL_COLUMN + name if is_own else name)
        sources[CHANNEL + name] = roles[f"channel {name!r}"] = source
    if is_own and has_value_per_click(table, "stays"):
        sources["stay"] = roles["stays"] = ["stays"]
    lists = pl.DataFrame(
        _cells(table, names).alias(role)
        if "steps" in roles
        else _split(table, names[0], recipe.sequence_separator).alias(role)
        for role, names in sources.items()
    )
    lengths = lists.select(pl.max_horizontal(pl.all().list.len()).fill_null(0)).to_series()
    if "steps" in roles:
        if len({len(names) for names in sources.values()}) > 1:
            raise Refusal(
                "Each of the ", Option("channels"), f" needs {len(roles['steps'])} columns."
            )
        # Missing values after the last click of every channel are padding.
        last = pl.all().list.eval(pl.element().is_not_null().arg_true() + 1).list.max()
        lengths = lists.select(pl.max_horizontal(last).fill_null(0)).to_series()
    else:
        are_equal = pl.all_horizontal(pl.all().list.len().fill_null(0) == lengths)
        problem = "the channels are not as long as the session"
        table.require(lists.select(are_equal).to_series(), problem, "Write NA for a gap.")
    if "time" in roles:
        lists = lists.with_columns(time=_cells(table, roles["time"]))
    lists = lists.select(pl.all().list.head(pl.lit(lengths))).filter(lengths > 0)
    table = table.without(lengths == 0, "no click")
    if roles.keys() & {"user", "address"}:
        known = read_visitors(table, roles).select(visitor=pl.coalesce("person", "address"))
        lists = lists.hstack(known)
    clicks = lists.with_row_index("row").explode(pl.selectors.list()).with_columns(session="row")
    for role in sources:
        # In this package's own table, "null" is the name of an area.
        gap = NOT_OBSERVED if is_own else _GAP
        values = clicks[role] if is_own else labels(clicks[role]).cast(pl.String)
        clicks = clicks.with_columns(values.replace(gap, None))
    if "stay" in clicks:
        clicks = clicks.with_columns(pl.col("stay").cast(pl.Float64, strict=False))
    if "time" in clicks:
        times = table_times(clicks["time"].alias(roles["time"][0]), recipe.time_format, table)
        clicks = by_start(clicks.with_columns(time=times))
    return table, clicks


def _cells(table: Table, names: list[str]) -> pl.Series:
    steps = (labels(table.cells[name]).cast(pl.String).replace(_VOID, None) for name in names)
    return pl.select(pl.concat_list(steps)).to_series()


def _split(table: Table, name: str, mark: str | None) -> pl.Series:
    paths = table.cells[name]
    if paths.dtype == pl.List:
        return paths.cast(pl.List(pl.String))
    text = paths.cast(pl.String).str.strip_chars().replace("", None)
    if mark == "spells":
        spells = (re.findall(r"\(([^(),]+),(\d+)\)", row or "") for row in text)
        return pl.Series([[s for s, n in row for _ in range(int(n))] for row in spells])
    if mark == "list":
        items = text.str.extract_all(r"""'[^']*'|"[^"]*"|[^\s,\[\]][^,\]]*""")
        return items.list.eval(pl.element().str.strip_chars("'\"").replace("None", None))
    return _parts(text, mark or ARROW)


def _parts(text: pl.Series, mark: str) -> pl.Series:
    if mark == " ":
        return text.str.extract_all(r"\S+")
    # A separator at the end of a path is no part of the last page.
    parts = text.str.strip_suffix(mark.rstrip()).str.split(mark)
    return parts.list.eval(pl.element().str.strip_chars())


def infer_mark(table: Table, name: str) -> str | None:
    """What parts the pages in a column: the first mark that occurs, unless another has a claim."""
    if table.cells[name].dtype == pl.List:
        return None
    text = table.cells[name].cast(pl.String).str.strip_chars().replace("", None)
    for notation, pattern in _NOTATIONS.items():
        if text.str.contains(pattern).all():
            table.notes.append(f"The pages of a session are read as {notation!r}.")
            return notation
    rows = {mark: text.str.contains(mark, literal=True).sum() for mark in (*_ARROWS, *_MARKS)}
    first, *later = [mark for mark in rows if rows[mark]] or [" "]

    def has_claim(mark: str) -> bool:
        if mark != "-":
            return rows[mark] > 2 * rows[first]
        # Dashes are common within labels, but splitting there makes more of them.
        return rows[mark] >= rows[first] and n_labels(mark) <= n_labels(first)

    def n_labels(mark: str) -> int:
        return _parts(text, mark).explode().n_unique()

    if first == "-" and n_labels("-") > text.n_unique():
        return ARROW
    if first not in _ARROWS and (rivals := list(filter(has_claim, later))):
        raise Refusal(
            f"In {table.name}, the pages of a session could be split at any of "
            f"{listed([first, *rivals])}. Give one as ",
            Option("sequence_separator"),
            ".",
        )
    if first != ARROW:
        table.notes.append(f"The pages of a session are split at {first!r}.")
    return first
