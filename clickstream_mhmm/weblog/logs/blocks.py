"""Parsing a log a block at a time, so that every line is a record, rejected, or skipped."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeAlias

import polars as pl

from ...support.notes import Option, Refusal
from ...support.words import listed
from .. import files
from ..files import MAX_LINE_BYTES, line_blocks, split_lines, text_blocks
from ..recipe import Recipe
from .formats import FORMAT_STRINGS, TEXT, FormatString, compile_format
from .records import RAW_SCHEMA, REJECTED, Block, Reading, as_requests, in_file_order
from .request_tables import JsonLines
from .w3c import W3C, headers

_BATCH_LINES = 20_000
_GIVE_UP_AFTER_BYTES = 32 << 20
_STAMP = r"\d{4}-\d\d-\d\dT[^ ]+"
_PREFIXES = (
    # syslog
    rf"(?:<\d+>)?(?:[A-Z][a-z]{{2}} +\d+ [\d:.]+|{_STAMP})(?: [\w.:-]+)? [\w./\[\]-]+: ",
    r"<\d+>1(?: [^ ]+){5} (?:-|\[.*?\]) ",  # syslog, RFC 5424
    r"(?:\x1b\[[\d;]*m)?[\w.@-]+ +\| ?(?:\x1b\[0m)? ?",  # compose
    r"\[pod/[^ ]+\] ",  # kubectl --prefix
    rf"{_STAMP} (?:std(?:out|err) F )?",  # --timestamps, and a Kubernetes node's files
)
_MESSAGE = r'"(?:log|message|MESSAGE)" *: *("(?:[^"\\]|\\.)*")'


@dataclass(frozen=True)
class _Wrapped:
    """Lines of a format behind a collector's prefix, or as the message of its JSON record."""

    inner: "FormatString | JsonLines"
    is_usable = True

    @property
    def name(self) -> str:
        return self.inner.name

    def n_fitting(self, text: pl.Series) -> int:
        inside = _unwrapped(text)
        return self.inner.n_fitting(inside.filter(inside != text))

    def cut(self, lines: pl.DataFrame, reading: Reading) -> pl.DataFrame:
        return self.inner.cut(lines.with_columns(text=_unwrapped(lines["text"])), reading)


def _unwrapped(text: pl.Series) -> pl.Series:
    if len(records := text.str.starts_with("{").arg_true()):
        message = text[records].str.extract(_MESSAGE).str.json_path_match("$")
        text = text.clone().scatter(records, message.fill_null(text[records]))
    return text.str.replace(f"^(?:{'|'.join(_PREFIXES)})+", "").str.strip_chars()


# The formats that a line shows by itself; W3C's needs its header.
LineFormat: TypeAlias = FormatString | JsonLines | _Wrapped
LogFormat: TypeAlias = LineFormat | W3C
_Formats: TypeAlias = tuple[FormatString | JsonLines, ...]
KNOWN_FORMATS: _Formats = (*FORMAT_STRINGS, JsonLines())


def _numbered(lines: pl.Series, first: int = 1) -> pl.DataFrame:
    lines = lines.str.strip_chars("\0\ufeff\x1a\r ")
    return pl.DataFrame(
        {"text": lines, "line": pl.int_range(first, first + len(lines), eager=True)}
    )


@dataclass
class _Batch:
    """Lines to parse together. Their numbers run on across files.

    ``starts`` and ``files`` give the format, and the number and name of the file, that hold after
    a line number.
    """

    lines: list[pl.DataFrame] = field(default_factory=list)
    starts: dict[int, LogFormat | None] = field(default_factory=dict)
    files: dict[int, tuple[int, str]] = field(default_factory=dict)


def log_jobs(
    paths: Iterable[tuple[int, Path]], reading: Reading, advance: Callable[[int], object]
) -> Iterator[Callable[[], Block]]:
    """The parsing of each block of numbered files. Small ones, as clouds write, share a block."""
    recipe = reading.recipe
    formats = tuple(one for one in KNOWN_FORMATS if one.name in recipe.format or not recipe.format)
    if recipe.log_format:
        formats = (compile_format(recipe.log_format),)
    batch = _Batch()
    offset = 0
    likely = formats
    for number, file in paths:
        before = offset
        for lines, starts in _file_blocks(file, before, likely, recipe, advance):
            if batch.lines and not set(starts.values()) & set(batch.starts.values()):
                yield partial(_parse, batch, formats, reading)
                batch = _Batch()
            batch.lines.append(lines)
            batch.starts |= starts
            batch.files[before] = (number, str(file))
            offset += len(lines)
            likely = tuple(sorted(formats, key=lambda known: known not in starts.values()))
            if sum(map(len, batch.lines)) >= _BATCH_LINES or len(batch.lines) > 100:
                yield partial(_parse, batch, formats, reading)
                batch = _Batch()
    if batch.lines:
        yield partial(_parse, batch, formats, reading)


def _file_blocks(
    file: Path, offset: int, formats: _Formats, recipe: Recipe, advance: Callable[[int], object]
) -> Iterator[tuple[pl.DataFrame, dict[int, LogFormat | None]]]:
    """Numbered lines and their formats. What a block must know of earlier ones is settled here."""
    log_format: LogFormat | None = None
    n_unknown = 0
    longest = 0
    for block in line_blocks(file, advance):
        lines = _numbered(block, offset + 1)
        changes = {} if recipe.log_format else _headers(lines, log_format, file)
        if log_format is None and not changes and not (log_format := _recognise(lines, formats)):
            longest = max(longest, *lines["text"].str.len_bytes().top_k(1), 0)
            n_unknown += files.BLOCK_BYTES
            if n_unknown >= _GIVE_UP_AFTER_BYTES:
                longest = longest or n_unknown
                break
        if len(lines):
            yield lines, {offset: log_format, **changes}
        offset += len(lines)
        log_format = changes[max(changes)] if changes else log_format
    if log_format is None:
        if longest > MAX_LINE_BYTES:
            raise ValueError(f"{file} is not a web log: it has a line over the limit of 1 MB.")
        if not longest:
            raise ValueError(f"{file} is empty. Leave it out.")
        if recipe.format and not recipe.log_format:
            raise ValueError(
                f"No line of {file} has the recipe's format, {listed(recipe.format)}. Leave the "
                "file out, or read it without the recipe."
            )
        if recipe.log_format:
            raise Refusal(
                f"No line of {file} fits ",
                Option("log_format"),
                ". Compare it with the server's configuration.",
            )
        raise Refusal(
            f"{file} is not a web log in a known format. Leave it out (with a glob such as "
            "'access.log*'), give the server's format as ",
            Option("log_format"),
            ", or, for a table of clicks, name the column of pages as ",
            Option("page"),
            ".",
        )


def _headers(lines: pl.DataFrame, log_format: LogFormat | None, file: Path) -> dict[int, W3C]:
    """The W3C formats that start in a block, by line number."""
    changes = headers(lines, log_format if isinstance(log_format, W3C) else None)
    if changes and log_format is None and not any(header.is_usable for header in changes.values()):
        raise ValueError(f"The #Fields line of {file} lacks time or cs-uri-stem. Log them both.")
    return changes


def _recognise(lines: pl.DataFrame, formats: _Formats) -> LogFormat | None:
    """The format that fits most lines of a sample, or failing that of the block."""
    text = lines["text"]
    for sample in (text.gather_every(len(text) // 100 + 1), text):
        # A time in front of a line would pass for a virtual host, so a wrapping is tried first.
        is_wrapped = (_unwrapped(sample) != sample).any()
        counts: dict[LineFormat, int] = {}
        for log_format in (*map(_Wrapped, formats), *formats) if is_wrapped else formats:
            counts[log_format] = log_format.n_fitting(sample)
            if counts[log_format] * 2 > len(sample):
                break
        if any(counts.values()):
            return max(counts, key=counts.__getitem__)
    return None


def _requests(lines: pl.DataFrame, log_format: LogFormat | None, reading: Reading) -> pl.DataFrame:
    if log_format is None or not log_format.is_usable or lines.is_empty():
        return pl.DataFrame(schema={**RAW_SCHEMA, **dict.fromkeys(reading.own, pl.String)})
    return as_requests(log_format.cut(lines, reading), log_format.name, reading)


def _parse(batch: _Batch, others: _Formats, reading: Reading) -> Block:
    """Parse each line under the format in force."""
    lines = pl.concat(batch.lines, rechunk=True)
    starts = batch.starts
    n_lines = len(lines)
    lines = lines.filter(~TEXT.str.contains("^(?:#|[ \t]*$)"))
    is_short = TEXT.str.len_bytes() <= MAX_LINE_BYTES
    formats = list(dict.fromkeys(starts.values()))
    short = lines.filter(is_short)
    if len(formats) == 1:
        parts = [_requests(short, formats[0], reading)]
    else:
        codes = pl.Series([formats.index(log_format) for log_format in starts.values()])
        in_force = codes[pl.Series(list(starts)).search_sorted(short["line"]) - 1]
        parts = [_requests(short.filter(in_force == n), f, reading) for n, f in enumerate(formats)]

    def unread() -> pl.DataFrame:
        if sum(map(len, parts)) == len(lines):
            return lines.clear()
        return lines.filter(~pl.col("line").is_in(pl.concat(p["line"] for p in parts).implode()))

    # A server may change its format within a file. A lone line is more likely a cut one.
    has_neighbour = (pl.col("line").diff() == 1) | (pl.col("line").diff(-1) == -1)
    left = unread()
    for log_format in others if len(left) > 1 else ():
        if log_format not in formats and len(runs := left.filter(has_neighbour, is_short)):
            parts.append(_requests(runs, log_format, reading).sort("line").filter(has_neighbour))
            left = unread() if len(parts[-1]) else left
    main = starts[max(starts)]
    name = "#Fields line" if isinstance(main, W3C) else f"{main.name if main else 'log'} format"
    misfit = pl.lit(f"does not fit the {name}")
    reason = pl.when(is_short).then(misfit).otherwise(pl.lit("longer than 1 MB"))
    offsets = pl.Series(list(batch.files))
    numbers, names = map(pl.Series, zip(*batch.files.values(), strict=True))
    file = offsets.search_sorted(left["line"]) - 1
    rejects = left.select(file=names[file], line=left["line"] - offsets[file], reason=reason)
    requests = in_file_order(parts)
    file_numbers = numbers.cast(pl.Int32)[offsets.search_sorted(requests["line"]) - 1]
    requests = requests.with_columns(file_number=file_numbers)
    return Block(requests, rejects.cast(REJECTED), n_lines - len(lines))


def is_log(file: Path, json: bool = False) -> bool:
    """Whether a file starts like a log. Bare JSON lines are a table too, and count if ``json``."""
    text = next(text_blocks(file, 1 << 16), "")
    if re.search(r"(?im)^\0*#fields:", text) or not text.strip("\0"):
        return True
    found = _recognise(_numbered(split_lines(text)), KNOWN_FORMATS)
    return found is not None and (json or not isinstance(found, JsonLines))
