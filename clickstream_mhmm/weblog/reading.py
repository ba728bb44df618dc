"""Reading logs a block at a time, so that every line is a record, rejected, or skipped."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, TypeAlias, TypeVar

import pandas as pd
import polars as pl
from tqdm.auto import tqdm

from .files import MAX_LINE_BYTES, Paths, find_files, line_blocks, text_blocks
from .layouts import KNOWN_LAYOUTS, TEXT, W3C, Layout, compile_format
from .records import SCHEMA, as_requests, decode
from .tables import Table, frame_table, is_parquet, observed, read_parquet, read_table, sniff
from .times import date_and_time, log_times, table_times

Source: TypeAlias = Paths | pd.DataFrame | pl.DataFrame
T = TypeVar("T")

_GIVE_UP_AFTER_BLOCKS = 4
_REJECTED = pl.Schema({"file": pl.Categorical(), "line": pl.Int64(), "reason": pl.Categorical()})


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """The requests of some logs. Lines read = requests + rejected + ``n_skipped``.

    ``n_skipped`` counts blank lines, directives and headers. ``records`` and ``rejects`` are the
    Polars frames behind ``requests`` and ``rejected``.
    """

    records: pl.DataFrame
    rejects: pl.DataFrame
    n_skipped: int

    @cached_property
    def requests(self) -> pd.DataFrame:
        """A row a request, in file order, with times in UTC."""
        return self.records.to_pandas().astype({"status": "Int16"})

    @cached_property
    def rejected(self) -> pd.DataFrame:
        """The file, line and reason of each line that is no request. Its text is not kept."""
        return self.rejects.cast({"file": pl.String, "reason": pl.String}).to_pandas()

    @property
    def n_lines(self) -> int:
        return len(self.records) + len(self.rejects) + self.n_skipped

    def __repr__(self) -> str:
        return (
            f"Log({self.n_lines:,} lines: {len(self.records):,} requests, "
            f"{len(self.rejects):,} rejected, {self.n_skipped:,} blank or directives)"
        )


class Block(NamedTuple):
    """Part of a file: its requests, not yet decoded, in a frame for each named format."""

    parts: list[tuple[str, pl.DataFrame]]
    rejects: pl.DataFrame
    n_skipped: int


def read_logs(
    source: Source,
    *,
    log_format: str | None = None,
    forwarded: bool = False,
    time_format: str | None = None,
    progress: bool = False,
) -> Log:
    """Read web server logs, or a table of requests, whose format is recognised from the content.

    Parameters
    ----------
    source : a path, folder, glob, list of those, or a DataFrame of requests.
    log_format : an Apache ``LogFormat`` or nginx ``log_format`` string, for any other format.
    forwarded : take the client from ``X-Forwarded-For`` where that was logged.
    time_format : how a table spells its times, where that is ambiguous.
    """

    def finish(block: Block) -> Log:
        return Log(
            in_file_order([decode(part, name, forwarded) for name, part in block.parts]),
            block.rejects,
            block.n_skipped,
        )

    return joined(list(map_blocks(finish, source, log_format, time_format, progress)))


def joined(logs: list[Log]) -> Log:
    return Log(
        pl.concat(log.records for log in logs),
        pl.concat(log.rejects for log in logs),
        sum(log.n_skipped for log in logs),
    )


def in_file_order(parts: list[pl.DataFrame]) -> pl.DataFrame:
    if not parts:
        return pl.DataFrame(schema=SCHEMA)
    requests = pl.concat(parts)
    return (requests if requests["line"].is_sorted() else requests.sort("line")).drop("line")


def map_blocks(
    finish: Callable[[Block], T],
    source: Source,
    log_format: str | None = None,
    time_format: str | None = None,
    progress: bool = False,
) -> Iterator[T]:
    """``finish`` of each block, in order. Threads share the work, and few blocks are held."""
    is_frame = isinstance(source, pd.DataFrame | pl.DataFrame)
    files = [] if is_frame else find_files(source)  # type: ignore[arg-type]
    tables = {file for file in files if not log_format and is_request_table(file)}
    if time_format and not (is_frame or tables):
        raise ValueError("time_format is for tables. Describe a log's times in log_format.")
    if is_frame:
        if log_format:
            raise ValueError("log_format is for log files, and a table was given. Leave it out.")
        yield finish(_table_block(frame_table(source), time_format))
        return
    layouts = (compile_format(log_format),) if log_format else KNOWN_LAYOUTS
    size = sum(file.stat().st_size for file in files)
    n_threads = min(pl.thread_pool_size(), 8)
    bar = tqdm(desc="Reading", total=size, unit="B", unit_scale=True, disable=not progress)
    with bar, ThreadPoolExecutor(n_threads) as pool:
        running: deque[Future[T]] = deque()
        for file in files:
            if file in tables:
                table = read_table(file)
                jobs = iter([partial(_table_block, table, time_format)])
                bar.update(file.stat().st_size)
            else:
                jobs = _jobs(file, layouts, bar.update)
            for job in jobs:
                running.append(pool.submit(lambda job: finish(job()), job))
                if len(running) > n_threads:
                    yield running.popleft().result()
        yield from (future.result() for future in running)


def _lines(text: str, first: int = 1) -> pl.DataFrame:
    lines = pl.read_lines(text.encode(), name="text") if text else pl.DataFrame({"text": [""]})[:0]
    number = pl.int_range(first, first + len(lines), eager=True)
    return lines.select(TEXT.str.strip_chars("\0\ufeff\x1a\r "), line=number)


def _jobs(
    file: Path, layouts: tuple[Layout, ...], advance: Callable[[int], object]
) -> Iterator[partial[Block]]:
    """The parsing of each block. What one block must know of earlier ones is settled here."""
    layout: Layout | None = None
    first, has_text, too_long = 1, False, False
    for count, text in enumerate(line_blocks(file, advance)):
        if layout is None and count >= _GIVE_UP_AFTER_BLOCKS:
            break
        lines = _lines(text, first)
        if lines.is_empty():
            continue
        first += len(lines)
        changes = _headers(lines, layout, file) if layouts is KNOWN_LAYOUTS else {}
        if layout is None:
            has_text |= bool(text.strip())
            too_long |= (lines["text"].str.len_bytes() > MAX_LINE_BYTES).any()
            layout = None if changes else _recognise(lines, layouts)
        yield partial(_parse, str(file), lines, {0: layout, **changes}, layouts)
        layout = changes[max(changes)] if changes else layout
    if layout is None:
        if too_long or (not has_text and count >= _GIVE_UP_AFTER_BLOCKS):
            raise ValueError(f"{file} is not a web log: it has a line over the limit of 1 MB.")
        if not has_text:
            raise ValueError(f"{file} is empty. Leave it out.")
        raise ValueError(
            f"{file} is not a web log in a known format. Leave it out (with a glob such as "
            "'access.log*'), give its LogFormat string as log_format, or, for a table of clicks, "
            "use read_events."
            if layouts is KNOWN_LAYOUTS
            else f"No line of {file} fits log_format. Compare it with the server's configuration."
        )


def _headers(lines: pl.DataFrame, layout: Layout | None, file: Path) -> dict[int, W3C]:
    """The W3C layouts that start in a block, by line number."""
    changes: dict[int, W3C] = {}
    fields, date = (layout.fields, layout.date) if isinstance(layout, W3C) else ((), "")
    for text, line in lines.filter(TEXT.str.starts_with("#")).iter_rows():
        directive = re.match(r"#(fields|date):\s*(\S.*)", text.lower())
        if directive and directive[1] == "date":
            date = directive[2][:10]
        elif directive:
            fields = tuple(directive[2].split())
        if directive and fields:
            changes[line] = W3C(fields, "" if "date" in fields else date)
    if changes and layout is None and not any(header.is_usable for header in changes.values()):
        raise ValueError(f"The #Fields line of {file} lacks time or cs-uri-stem. Log them both.")
    return changes


def _recognise(lines: pl.DataFrame, layouts: tuple[Layout, ...]) -> Layout | None:
    """The layout that fits most lines of a sample, or failing that of the block."""
    lines = lines.filter(TEXT != "", TEXT.str.len_bytes() <= MAX_LINE_BYTES)
    for sample in (lines.gather_every(len(lines) // 100 + 1), lines):
        counts = []
        for layout in layouts:
            counts.append(len(_requests(sample, layout)))
            if counts[-1] * 2 > len(sample):
                break
        if max(counts):
            return layouts[counts.index(max(counts))]
    return None


def _requests(lines: pl.DataFrame, layout: Layout | None) -> pl.DataFrame:
    if layout is None or lines.is_empty() or (isinstance(layout, W3C) and not layout.is_usable):
        return pl.DataFrame(schema={"line": pl.Int64, **SCHEMA})
    fields = layout.cut(lines)
    times = log_times(fields["time"], layout.time_format)
    return as_requests(fields.with_columns(time=times), layout.name)


def _parse(
    file: str, lines: pl.DataFrame, starts: dict[int, Layout | None], others: tuple[Layout, ...]
) -> Block:
    """Parse each line under the layout in force, which ``starts`` gives by line number."""
    n_lines = len(lines)
    lines = lines.filter(TEXT.str.strip_chars() != "", ~TEXT.str.starts_with("#"))
    is_short = TEXT.str.len_bytes() <= MAX_LINE_BYTES
    layouts = list(dict.fromkeys(starts.values()))
    short = lines.filter(is_short)
    if len(layouts) == 1:
        parts = [_requests(short, layouts[0])]
    else:
        codes = pl.Series([layouts.index(layout) for layout in starts.values()])
        in_force = codes[pl.Series(list(starts)).search_sorted(short["line"]) - 1]
        parts = [_requests(short.filter(in_force == at), one) for at, one in enumerate(layouts)]

    def unread() -> pl.DataFrame:
        if sum(map(len, parts)) == len(lines):
            return lines.clear()
        return lines.filter(~pl.col("line").is_in(pl.concat(p["line"] for p in parts).implode()))

    # A server may change its format within a file. A lone line is more likely a cut one.
    has_neighbour = (pl.col("line").diff() == 1) | (pl.col("line").diff(-1) == -1)
    left = unread()
    for layout in others:
        if layout not in layouts and len(runs := left.filter(has_neighbour, is_short)):
            parts.append(_requests(runs, layout).sort("line").filter(has_neighbour))
            left = unread() if len(parts[-1]) else left
    main = layouts[-1]
    what = (
        "its #Fields line"
        if isinstance(main, W3C)
        else f"the {main.name if main else 'log'} format"
    )
    reason = pl.when(is_short).then(pl.lit(f"does not fit {what}"))
    rejects = left.select(
        file=pl.lit(file), line="line", reason=reason.otherwise(pl.lit("longer than 1 MB"))
    )
    named = [(part["format"][0], part) for part in parts if len(part)]
    return Block(named, rejects.cast(_REJECTED), n_lines - len(lines))


def is_log(file: Path) -> bool:
    """Whether a file starts like a log in a known format."""
    text = next(text_blocks(file, 1 << 16), "")
    is_w3c = re.search(r"(?im)^\0*#fields:", text) is not None
    return is_w3c or not text.strip("\0") or bool(_recognise(_lines(text), KNOWN_LAYOUTS))


def is_request_table(file: Path) -> bool:
    """Whether a file is a table with a time, a path, and a status, a method or an agent."""
    if file.is_file() and is_parquet(file):
        return holds_requests(read_parquet(file, n_rows=0))
    text = next(text_blocks(file, 1 << 14), "")
    try:
        names = sniff(text, str(file))[2][0]
    except ValueError:
        return False
    header = Table("", pl.DataFrame(schema=dict.fromkeys(names, pl.String)), pl.Series())
    return holds_requests(header) and "#fields:" not in text.lower()


def holds_requests(table: Table) -> bool:
    needs = [["time", "date"], ["target"], ["status", "method", "user_agent"]]
    return all(any(map(table.candidates, roles)) for roles in needs)


def _table_block(table: Table, time_format: str | None) -> Block:
    roles = [*(name for name in SCHEMA if name not in ("path", "user")), "date", "target", "login"]
    found = {role: table.cells[names[0]] for role in roles if (names := table.candidates(role))}
    if "client" not in found and "host" in found:
        found["client"] = found.pop("host")
    date = found.pop("date", None)
    time = found.pop("time", date)
    if time is None or "target" not in found:
        raise ValueError(
            f"{table.name} needs columns named time and path to be read as requests. "
            f"{table.describe()} Rename them, or use read_events."
        )
    fields = pl.DataFrame(found).cast(pl.String).rename({"login": "user"}, strict=False)
    if "status" in fields:
        fields = fields.with_columns(observed(fields["status"]).str.strip_suffix(".0"))
    if fields["target"].str.contains("^[A-Z]+ ").sum() * 2 > len(fields):
        fields = fields.rename({"target": "request"}).drop("method", strict=False)
    times = table_times(date_and_time(date, time), time_format)
    requests = as_requests(fields.with_columns(line=table.lines, time=times), "table")
    if requests.is_empty() and len(fields):
        raise ValueError(
            f"{table.name} has no readable time in column {time.name!r}. Give time_format."
        )
    lost = table.lines.filter(~table.lines.is_in(requests["line"].implode())).to_frame("line")
    rejects = lost.select(
        file=pl.lit(table.name), line="line", reason=pl.lit("its time or status is unreadable")
    )
    return Block([("table", requests)], rejects.cast(_REJECTED), table.n_skipped)
