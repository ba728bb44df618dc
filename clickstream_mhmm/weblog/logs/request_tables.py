"""Tables with one row per request, which are cleaned like logs. JSON lines are such a table."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path

import polars as pl
from polars import col

from ...support.notes import Option, Refusal
from ..files import first_text
from ..names import candidates, plain_name, request_columns, request_field
from ..tables.json_lines import json_table
from ..tables.layout import sniff
from ..tables.reading import PARQUET, WORKBOOK, kind_of, read_table
from ..tables.table import Table, observed
from ..tables.times import infer_time_format, is_clock, joined_times, table_times
from ..times import COMMON, read_times
from .records import Reading, as_requests, or_null

# Keys that only some lines have.
_HEADERS = ("referer", "agent", "cookie", "forwarded-for", "purpose", "dest", "uri")


def is_request_table(file: Path) -> bool:
    """Whether a delimited file, Parquet file or workbook ``holds_requests``."""
    if kind_of(file) in (PARQUET, WORKBOOK):
        return holds_requests(read_table(file, n_rows=0).cells.columns)
    text = first_text(file, 1 << 14)
    is_log = re.search(r'(?i)#fields:|^.*\{"', text)
    if not is_log and re.search(r"(?i)time|date|\bts\b", text[:2000]):
        with suppress(ValueError):
            return holds_requests(sniff(text, file)[2][0])
    return False


def holds_requests(columns: Sequence[str], is_json: bool = False) -> bool:
    """Whether there is a time, a path and a visitor, with what only a server would write."""
    found = request_columns(columns).keys()
    has_visitor = "host" in columns or found & {"client", "forwarded_for", "user", "cookie"}
    of_server = found & {"status", "method"}
    # An export of clicks may give the agent too, but it names its users.
    is_servers = of_server or ("user_agent" in found and not candidates("person", columns))
    # A server may log its session id among the keys.
    if candidates("session", columns):
        is_servers = is_json and len(of_server) == 2
    return bool(found & {"time", "date"} and "target" in found and has_visitor and is_servers)


def _infer_columns(cells: pl.DataFrame, is_json: bool) -> dict[str, list[str]]:
    """The columns of each field, by their usual names and their first values."""
    found = request_columns(cells.columns)

    def holding(role: str, pattern: str) -> list[str]:
        first = cells.head(100).select(found.get(role, [])).cast(pl.String)
        return [values.name for values in first if values.str.contains(pattern).any()]

    # A time is also how long the answer took, as in nginx's request_time.
    elapsed = [name for name in found.get("time", ()) if "request" not in name.lower()]
    found["time"] = holding("time", r"[:/]|\d-|^\d{5}") or elapsed
    found["target"] = holding("target", "/") or found.get("target", [])
    if found["time"] and not is_clock(cells[found["time"][0]]):
        found.pop("date", None)
    # The Common Log Format calls the client "host". A site's own is the same in every row.
    has_client = is_json or found.keys() & {"client", "forwarded_for"}
    if not has_client and "host" in cells and cells["host"].n_unique() > 1:
        found["client"] = found.pop("host")[:1]
    # The key of an address changes with a server's version.
    return {
        r: names if r in ("client", "forwarded_for") else names[:1] for r, names in found.items()
    }


def _fields(table: Table, reading: Reading, is_json: bool = False) -> pl.DataFrame:
    """The parsed ``time`` of each row, and the other fields as text."""
    cells = table.cells.with_columns(col(pl.List(pl.String)).list.join(", "))
    wanted = reading.recipe.fields or _infer_columns(cells, is_json)
    # The keys of JSON lines come and go, and a table must have every column.
    find = partial(filter, cells.__contains__) if is_json else partial(map, table.column)
    found = {role: here for role, names in wanted.items() if (here := list(find(names)))}
    times = found.get("date", [])[:1] + found.get("time", [])[:1]
    if "target" not in found or not times:
        raise Refusal(
            f"{table.name} needs columns named time and path to be read as requests. "
            f"{table.describe()} Rename them, or name the column of pages as ",
            Option("page"),
            ".",
        )
    texts = {}
    for role, names in found.items():
        reading.columns[role].update(names)
        *better, last = (col(name).cast(str) for name in names)
        texts[role] = pl.coalesce(*map(or_null, better), last)
    for role, name in reading.own.items():
        alike = (column for column in cells.columns if plain_name(column) == plain_name(name))
        texts[role] = pl.coalesce(None, *alike).cast(str)
    fields = cells.select(**texts)
    if "status" in fields:
        fields = fields.with_columns(observed(fields["status"]).str.strip_suffix(".0"))
    if fields["target"].drop_nulls().head(100).str.contains("^[A-Z]+ ").any():
        fields = fields.with_columns(request="target")
    stamps = joined_times(cells[times])
    time_format = reading.recipe.time_format or _infer_time_format(stamps)
    reading.time_formats.add(time_format)
    return fields.with_columns(time=table_times(stamps, time_format))


def _infer_time_format(stamps: pl.Series) -> str | None:
    """Servers' usual spellings are tried first, as a search in every block would be slow."""
    for spelling in ("s", "iso", COMMON) if stamps.dtype == pl.String else ():
        if (read_times(stamps.head(5), spelling).dt.year() > 1990).fill_null(False).all():
            return spelling
    return infer_time_format(stamps)


class JsonLines:
    """The format of lines that are JSON objects with the usual names for their keys."""

    name = "json"

    def n_fitting(self, text: pl.Series) -> int:
        if not text.str.starts_with("{").any():
            return 0
        cells = json_table(text, "", _HEADERS).cells
        return len(cells) if holds_requests(cells.columns, is_json=True) else 0

    def cut(self, lines: pl.DataFrame, reading: Reading) -> pl.DataFrame:
        own = reading.own.values()
        named = set(map(plain_name, chain(own, *reading.recipe.fields.values())))

        def is_wanted(name: str) -> object:
            return request_field(name) or plain_name(name) in named

        table = json_table(lines["text"], "The log", [*_HEADERS, *own], is_wanted)
        if not request_columns(table.cells.columns).keys() >= {"time", "target"}:
            return lines.clear()
        fields = _fields(table, reading, is_json=True)
        return fields.with_columns(lines["row"][table.lines - 1]).drop_nulls("target")


def table_requests(table: Table, file_number: int, reading: Reading) -> pl.DataFrame:
    """The raw requests in a table."""
    requests = as_requests(_fields(table, reading).with_row_index("row"), "table", reading)
    if requests.is_empty() and len(table.cells):
        raise Refusal(f"{table.name} has no readable time. Give ", Option("time_format"), ".")
    lines = table.lines.to_frame("line").with_columns(file_number=file_number).with_row_index("row")
    return reading.accounted(lines, requests, pl.lit("its time or status is unreadable"))
