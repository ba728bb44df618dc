"""Tables with one row per request, which are cleaned like logs. JSON lines are such a table."""

import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import polars as pl

from ...support.notes import Option, Refusal
from ..files import text_blocks
from ..names import candidates, plain_name, request_columns, request_field
from ..tables.json_lines import json_table
from ..tables.reading import is_parquet, is_workbook, read_parquet, read_table, sniff
from ..tables.table import Table, observed
from ..tables.times import infer_time_format, is_clock, joined_times, table_times
from ..times import COMMON, read_times
from .records import REJECTED, Block, Reading, as_requests, or_null

# Keys that only some lines have.
_HEADERS = ("referer", "agent", "cookie", "forwarded-for", "purpose", "dest", "uri")


def is_request_table(file: Path) -> bool:
    """Whether a delimited file, Parquet file or workbook ``holds_requests``."""
    if file.is_file() and is_parquet(file):
        return holds_requests(read_parquet(file, n_rows=0).cells.columns)
    if file.is_file() and is_workbook(file):
        return holds_requests(read_table(file).cells.columns)
    text = next(text_blocks(file, 1 << 14), "")
    is_log = "#fields:" in text.lower() or '{"' in text.partition("\n")[0]
    if is_log or not re.search(r"(?i)time|date|\bts\b", text[:2000]):
        return False
    try:
        return holds_requests(sniff(text, str(file))[2][0])
    except ValueError:
        return False


def holds_requests(columns: Sequence[str], is_json: bool = False) -> bool:
    """Whether there is a time, a path and a visitor, with what only a server would write."""
    found = request_columns(columns)
    needs = ["time date", "target"]
    if "host" not in columns:
        needs.append("client forwarded_for user cookie")
    # An export of clicks may give the agent too, but it names its users.
    names_users = candidates("person", columns)
    needs.append("status method" if names_users else "status method user_agent")
    is_complete = all(found.keys() & set(roles.split()) for roles in needs)
    # A server may log its session id among the keys.
    is_servers = is_json and {"status", "method"} <= found.keys()
    return is_complete and (is_servers or not candidates("session", columns))


def _infer_columns(cells: pl.DataFrame, is_json: bool) -> dict[str, list[str]]:
    """The columns of each field, by their usual names and their first values."""
    found = request_columns(cells.columns)
    first = cells.head(100).select(pl.exclude(pl.List(pl.String)).cast(pl.String, strict=False))

    def narrow(role: str, pattern: str) -> list[str]:
        return [
            n for n in found.get(role, ()) if n in first and first[n].str.contains(pattern).any()
        ]

    # A time is also how long the answer took, as in nginx's request_time.
    elapsed = [name for name in found.get("time", ()) if "request" not in name.lower()]
    found["time"] = narrow("time", r"[:/]|\d-|^\d{5}") or elapsed
    found["target"] = narrow("target", "/") or found.get("target", [])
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
    """The ``line``, the parsed ``time`` and the other fields as text."""
    cells = table.cells
    wanted = reading.recipe.fields or _infer_columns(cells, is_json)
    if not is_json:
        wanted = {role: list(map(table.column, names)) for role, names in wanted.items()}
    found = {r: here for r, names in wanted.items() if (here := [n for n in names if n in cells])}
    if "target" not in found or not found.keys() & {"time", "date"}:
        raise Refusal(
            f"{table.name} needs columns named time and path to be read as requests. "
            f"{table.describe()} Rename them, or name the column of pages as ",
            Option("page"),
            ".",
        )

    def text(name: str) -> pl.Series:
        values = cells[name]
        is_cookie = "cookie" in name.lower()
        is_list = values.dtype == pl.List
        return values.list.join("; " if is_cookie else ", ") if is_list else values.cast(pl.String)

    fields = pl.DataFrame({"line": table.lines})
    for role, names in found.items():
        reading.found.update((role, name) for name in names)
        choices = [or_null(pl.lit(text(name))) for name in names[:-1]]
        fields = fields.with_columns(pl.coalesce(*choices, text(names[-1])).alias(role))
    for carried, name in reading.own.items():
        alike = [column for column in cells.columns if plain_name(column) == plain_name(name)]
        fields = fields.with_columns(text(column).alias(carried) for column in alike[:1])
    if "status" in fields:
        fields = fields.with_columns(observed(fields["status"]).str.strip_suffix(".0"))
    if fields["target"].drop_nulls().head(100).str.contains("^[A-Z]+ ").mean():
        fields = fields.rename({"target": "request"}).drop("method", strict=False)
    stamps = joined_times(cells.select(*found.get("date", [])[:1], *found.get("time", [])[:1]))
    time_format = reading.recipe.time_format or _infer_time_format(stamps)
    if time_format:
        reading.found.add(("time_format", time_format))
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
    is_usable = True

    def n_fitting(self, text: pl.Series) -> int:
        if not text.str.starts_with("{").any():
            return 0
        table = json_table(text, "", expected=_HEADERS)[0]
        return len(table.cells) if holds_requests(table.cells.columns, is_json=True) else 0

    def cut(self, lines: pl.DataFrame, reading: Reading) -> pl.DataFrame:
        named = [*reading.own.values(), *chain(*reading.recipe.fields.values())]
        own = set(map(plain_name, named))
        table = json_table(
            lines["text"],
            "The log",
            first_line=0,
            expected=(*_HEADERS, *reading.own.values()),
            wanted=lambda name: request_field(name) or plain_name(name) in own,
        )[0]
        if not {"time", "target"} <= request_columns(table.cells.columns).keys():
            return lines.clear()
        fields = _fields(table, reading, is_json=True).with_columns(line=lines["line"][table.lines])
        return fields.drop_nulls("request" if "request" in fields else "target")


def table_block(table: Table, file_number: int, reading: Reading) -> Block:
    requests = as_requests(_fields(table, reading), "table", reading)
    if requests.is_empty() and len(table.cells):
        raise Refusal(f"{table.name} has no readable time. Give ", Option("time_format"), ".")
    lost = table.lines.filter(~table.lines.is_in(requests["line"].implode())).to_frame("line")
    rejects = lost.select(
        file=pl.lit(table.name), line="line", reason=pl.lit("its time or status is unreadable")
    )
    requests = requests.with_columns(pl.col("file_number").fill_null(file_number))
    return Block(requests, rejects.cast(REJECTED), table.n_skipped)
