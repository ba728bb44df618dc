"""Parsing a log a block at a time, so that every line is a record, rejected, or skipped."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from . import files
from .files import MAX_LINE_BYTES, line_blocks, split_lines, text_blocks
from .layouts import KNOWN_LAYOUTS, TEXT, W3C, Candidate, Layout
from .records import SCHEMA, as_requests
from .times import log_times

_BATCH_LINES = 10_000
_GIVE_UP_AFTER_BYTES = 32 << 20
REJECTED = pl.Schema({"file": pl.String(), "line": pl.Int64(), "reason": pl.String()})


class Block(NamedTuple):
    """Part of a file: its requests, not yet decoded, in a frame for each named format."""

    parts: list[tuple[str, pl.DataFrame]]
    rejects: pl.DataFrame
    n_skipped: int


def _numbered(lines: pl.Series, first: int = 1) -> pl.DataFrame:
    lines = lines.str.strip_chars("\0\ufeff\x1a\r ")
    return pl.DataFrame(
        {"text": lines, "line": pl.int_range(first, first + len(lines), eager=True)}
    )


@dataclass
class _Batch:
    """Lines to parse together. Their numbers run on across files.

    ``starts`` and ``files`` give the layout and the file that hold after a line number.
    """

    lines: list[pl.DataFrame] = field(default_factory=list)
    starts: dict[int, Layout | None] = field(default_factory=dict)
    files: dict[int, str] = field(default_factory=dict)


def log_jobs(
    paths: Iterable[Path], layouts: tuple[Candidate, ...], advance: Callable[[int], object]
) -> Iterator[Callable[[], Block]]:
    """The parsing of each block. Small files, which clouds write by the thousand, share one."""
    batch, offset, likely = _Batch(), 0, layouts
    for file in paths:
        before = offset
        for lines, starts in _file_blocks(file, before, likely, advance):
            if batch.lines and not set(starts.values()) & set(batch.starts.values()):
                yield partial(_parse, batch, layouts)
                batch = _Batch()
            batch.lines.append(lines)
            batch.starts |= starts
            batch.files[before] = str(file)
            offset += len(lines)
            likely = tuple(sorted(layouts, key=lambda layout: layout not in starts.values()))
            if sum(map(len, batch.lines)) >= _BATCH_LINES or len(batch.lines) > 100:
                yield partial(_parse, batch, layouts)
                batch = _Batch()
    if batch.lines:
        yield partial(_parse, batch, layouts)


def _file_blocks(
    file: Path, offset: int, layouts: tuple[Candidate, ...], advance: Callable[[int], object]
) -> Iterator[tuple[pl.DataFrame, dict[int, Layout | None]]]:
    """Numbered lines and their layouts. What a block must know of earlier ones is settled here."""
    layout: Layout | None = None
    is_custom, n_unknown, longest = len(layouts) == 1, 0, 0
    for block in line_blocks(file, advance):
        lines = _numbered(block, offset + 1)
        changes = {} if is_custom else _headers(lines, layout, file)
        if layout is None and not changes and not (layout := _recognise(lines, layouts)):
            longest = max(longest, *lines["text"].str.len_bytes().top_k(1), 0)
            n_unknown += files.BLOCK_BYTES
            if n_unknown >= _GIVE_UP_AFTER_BYTES:
                longest = longest or n_unknown
                break
        if len(lines):
            yield lines, {offset: layout, **changes}
        offset += len(lines)
        layout = changes[max(changes)] if changes else layout
    if layout is None:
        if longest > MAX_LINE_BYTES:
            raise ValueError(f"{file} is not a web log: it has a line over the limit of 1 MB.")
        if not longest:
            raise ValueError(f"{file} is empty. Leave it out.")
        raise ValueError(
            f"{file} is not a web log in a known format. Leave it out (with a glob such as "
            "'access.log*'), give its LogFormat string as log_format, or, for a table of clicks, "
            "use read_events."
            if not is_custom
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


def _recognise(lines: pl.DataFrame, layouts: tuple[Candidate, ...]) -> Layout | None:
    """The layout that fits most lines of a sample, or failing that of the block."""
    text = lines["text"]
    for sample in (text.gather_every(len(text) // 100 + 1), text):
        counts = []
        for layout in layouts:
            counts.append(sample.str.contains(layout.pattern).sum())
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


def _parse(batch: _Batch, others: tuple[Candidate, ...]) -> Block:
    """Parse each line under the layout in force."""
    lines, starts = pl.concat(batch.lines, rechunk=True), batch.starts
    n_lines = len(lines)
    lines = lines.filter(~TEXT.str.contains("^(?:#|[ \t]*$)"))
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
    for layout in others if len(left) > 1 else ():
        if layout not in layouts and len(runs := left.filter(has_neighbour, is_short)):
            parts.append(_requests(runs, layout).sort("line").filter(has_neighbour))
            left = unread() if len(parts[-1]) else left
    main = starts[max(starts)]
    name = "#Fields line" if isinstance(main, W3C) else f"{main.name if main else 'log'} format"
    misfit = pl.lit(f"does not fit the {name}")
    reason = pl.when(is_short).then(misfit).otherwise(pl.lit("longer than 1 MB"))
    offsets = pl.Series(list(batch.files))
    file = offsets.search_sorted(left["line"]) - 1
    rejects = left.select(
        file=pl.Series(list(batch.files.values()))[file],
        line=left["line"] - offsets[file],
        reason=reason,
    )
    named = [(part["format"][0], part) for part in parts if len(part)]
    return Block(named, rejects.cast(REJECTED), n_lines - len(lines))


def is_log(file: Path) -> bool:
    """Whether a file starts like a log in a known format."""
    text = next(text_blocks(file, 1 << 16), "")
    is_w3c = re.search(r"(?im)^\0*#fields:", text) is not None
    return (
        is_w3c
        or not text.strip("\0")
        or bool(_recognise(_numbered(split_lines(text)), KNOWN_LAYOUTS))
    )
