"""Tables with one row per request, which are cleaned like logs. JSON lines are such a table."""

import re
from functools import lru_cache
from pathlib import Path

import polars as pl

from ...support.notes import Option, Refusal
from ..files import text_blocks
from ..tables.json_lines import json_table
from ..tables.reading import is_parquet, is_workbook, read_parquet, read_table, sniff
from ..tables.table import Table, observed, plain_name
from ..tables.times import date_and_time, table_times
from ..times import COMMON, read_times
from .records import REJECTED, Block, Reading, as_requests, or_null

# The usual names of each field, the better first, in lower case and without punctuation.
_NAMES = {
    "time": "(edge)?start(utc|time(stamp)?) (event|click)?(time(stamp|local|utc|iso8601)?|datetime)"
    "|ts msec",
    "date": "date",
    "client": "client(ip|host|addr(ess)?)? remote(ip|addr(ess)?|host) (c|source)?ip(address)?"
    "|address",
    "forwarded_for": "x?forwardedfor|xff cfconnectingip|trueclientip|x?realip",
    "user": "(remote|auth|client)?user(name)? userid",
    "method": "method",
    "host": "v?host servername|hostname",
    "target": "request(line)? (client)?requestur[il] (page)?ur[il](original)?|uristem (page)?path"
    " page",
    "query": "(uri)?query(string)?|args",
    "status": "(edgeresponse|downstream)?status(code)? response(status|code)?",
    "referrer": "referr?er|ref",
    "user_agent": "useragent(original)?|ua agent",
    "cookie": "cookie",
    "purpose": "(sec|x)?purpose|xmoz",
    "format": "format",
}
_PREFIX = "(cs|sc|http|(client)?request)*"
# Keys that only some lines have.
_HEADERS = ("referer", "agent", "cookie", "forwarded-for", "purpose", "uri")


@lru_cache(1 << 12)
def _role(column: str) -> tuple[str, int] | None:
    """The field that a column's name suggests, and its rank. Keys about the server give none."""
    if re.match(r"(host|server|destination|upstream|resp\w*headers)\.", column):
        return None
    keys = column.split(".")
    for name in (plain_name("".join(keys[-2:])), plain_name(keys[-1])):
        for role, names in _NAMES.items():
            for rank, usual in enumerate(names.split()):
                if re.fullmatch(f"{_PREFIX}({usual})", name):
                    return role, 100 * rank + len(keys)
    return None


def _columns(table: Table) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for (role, _), name in sorted((r, c) for c in table.cells.columns if (r := _role(c))):
        found.setdefault(role, []).append(name)
    return found


def is_request_table(file: Path) -> bool:
    """Whether a delimited file, Parquet file or workbook ``holds_requests``."""
    if file.is_file() and is_parquet(file):
        return holds_requests(read_parquet(file, n_rows=0))
    if file.is_file() and is_workbook(file):
        return holds_requests(read_table(file))
    text = next(text_blocks(file, 1 << 14), "")
    is_log = "#fields:" in text.lower() or '{"' in text.partition("\n")[0]
    if is_log or not re.search(r"(?i)time|date|\bts\b", text[:2000]):
        return False
    try:
        names = sniff(text, str(file))[2][0]
    except ValueError:
        return False
    header = Table("", pl.DataFrame(schema=dict.fromkeys(names, pl.String)), pl.Series())
    return holds_requests(header)


def holds_requests(table: Table, is_json: bool = False) -> bool:
    """Whether there is a time, a path and a visitor, with what only a server would write."""
    found = _columns(table)
    needs = ["time date", "target"]
    if "host" not in table.cells:
        needs.append("client forwarded_for user cookie")
    # An export of clicks may give the agent too, but it names its users.
    names_users = "user" in found or table.candidates("user")
    needs.append("status method" if names_users else "status method user_agent")
    is_complete = all(found.keys() & set(roles.split()) for roles in needs)
    # A server may log its session id among the keys.
    is_servers = is_json and {"status", "method"} <= found.keys()
    return is_complete and (is_servers or not table.candidates("session"))


def _fields(table: Table, found: dict[str, list[str]], reading: Reading) -> pl.DataFrame:
    """The ``line``, the parsed ``time`` and the other fields as text."""
    cells = table.cells
    # A time is also how long the answer took, as in nginx's request_time.
    if durations := [name for name in found.get("time", ()) if _is_small(cells[name])]:
        dates = [name for name in found.pop("time") if name not in durations]
        elapsed = [name for name in durations if "request" not in name.lower()]
        found |= {"time": dates or elapsed} if dates or elapsed else {}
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

    paths = [name for name in found["target"] if text(name).head(100).str.contains("/").any()]
    found["target"] = paths or found["target"]
    fields = pl.DataFrame({"line": table.lines})
    for role, names in found.items():
        # The key of an address changes with a server's version.
        names = names if role in ("client", "forwarded_for") else names[:1]
        if role != "date" or "time" not in found:
            reading.taken.update((role, name) for name in names)
        choices = [or_null(pl.lit(text(name))) for name in names[:-1]]
        fields = fields.with_columns(pl.coalesce(*choices, text(names[-1])).alias(role))
    for carried, name in reading.own.items():
        alike = [column for column in cells.columns if plain_name(column) == plain_name(name)]
        fields = fields.with_columns(text(column).alias(carried) for column in alike[:1])
    if "status" in fields:
        fields = fields.with_columns(observed(fields["status"]).str.strip_suffix(".0"))
    if fields["target"].drop_nulls().head(100).str.contains("^[A-Z]+ ").mean():
        fields = fields.rename({"target": "request"}).drop("method", strict=False)
    date, time = (cells[found[role][0]] if role in found else None for role in ("date", "time"))
    stamps = date_and_time(date, date if time is None else time)  # type: ignore[arg-type]
    return fields.with_columns(time=_times(stamps, reading.time_format))


def _is_small(values: pl.Series) -> bool:
    numbers = values.head(100).cast(pl.String).cast(pl.Float64, strict=False)
    return numbers.count() > 0 and (numbers < 10**4).all()


def _times(stamps: pl.Series, time_format: str | None) -> pl.Series:
    """Servers' usual spellings are tried first, as a search in every block would be slow."""
    for spelling in ("s", "iso", COMMON) if stamps.dtype == pl.String and not time_format else ():
        is_recent = (read_times(stamps.head(5), spelling).dt.year() > 1990).any()
        if is_recent and (times := read_times(stamps, spelling)).count() == stamps.count():
            return times
    return table_times(stamps, time_format)


class JsonLines:
    """The format of lines that are JSON objects with the usual names for their keys."""

    name = "json"
    is_usable = True

    def n_fitting(self, text: pl.Series) -> int:
        if not text.str.starts_with("{").any():
            return 0
        table = json_table(text, "", expected=_HEADERS)[0]
        return len(table.cells) if holds_requests(table, is_json=True) else 0

    def cut(self, lines: pl.DataFrame, reading: Reading) -> pl.DataFrame:
        own = set(map(plain_name, reading.own.values()))
        table = json_table(
            lines["text"],
            "The log",
            first_line=0,
            expected=(*_HEADERS, *reading.own.values()),
            wanted=lambda name: _role(name) or plain_name(name) in own,
        )[0]
        if not {"time", "target"} <= (found := _columns(table)).keys():
            return lines.clear()
        fields = _fields(table, found, reading).with_columns(line=lines["line"][table.lines])
        return fields.drop_nulls("request" if "request" in fields else "target")


def table_block(table: Table, reading: Reading) -> Block:
    found = _columns(table)
    # The Common Log Format calls the client "host". A site's own is the same in every row.
    if "host" in table.cells and not found.keys() & {"client", "forwarded_for"}:
        found |= {"client": found.pop("host")[:1]} if table.cells["host"].n_unique() > 1 else {}
    fields = _fields(table, found, reading)
    requests = as_requests(fields, "table", reading.own)
    if requests.is_empty() and len(fields):
        raise Refusal(f"{table.name} has no readable time. Give ", Option("time_format"), ".")
    lost = table.lines.filter(~table.lines.is_in(requests["line"].implode())).to_frame("line")
    rejects = lost.select(
        file=pl.lit(table.name), line="line", reason=pl.lit("its time or status is unreadable")
    )
    return Block(requests, rejects.cast(REJECTED), table.n_skipped)
