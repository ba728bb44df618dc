"""Parsing a log a block at a time, so that every line is a record, rejected, or skipped."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import polars as pl
from polars import col

from ...support.notes import Option, Refusal
from ...support.words import listed
from .. import files
from ..files import MAX_LINE_BYTES, Advance, first_text, line_blocks, split_lines
from ..recipe import Recipe
from .formats import FORMAT_STRINGS, FormatString, compile_format
from .records import Reading, as_requests, unread
from .request_tables import JsonLines
from .w3c import DIRECTIVE, W3C, with_dates

_BATCH_LINES = 20_000
_BATCH_FILES = 100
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
_MESSAGE = r'^\{.*?"(?:log|message|MESSAGE)" *: *("(?:[^"\\]|\\.)*")'
_PADDING = "\0\ufeff\x1a\r "
_IS_SHORT = col.text.str.len_bytes() <= MAX_LINE_BYTES


@dataclass(frozen=True)
class _Wrapped:
    """Lines of a format behind a collector's prefix, or as the message of its JSON record."""

    inner: "FormatString | JsonLines"

    @property
    def name(self) -> str:
        return self.inner.name

    def n_fitting(self, text: pl.Series) -> int:
        inside = _unwrapped(text)
        return self.inner.n_fitting(inside.filter(inside != text))

    def cut(self, lines: pl.DataFrame, reading: Reading) -> pl.DataFrame:
        return self.inner.cut(lines.with_columns(text=_unwrapped(lines["text"])), reading)


def _unwrapped(text: pl.Series) -> pl.Series:
    message = text.str.extract(_MESSAGE).str.json_path_match("$").fill_null(text)
    return message.str.replace(f"^(?:{'|'.join(_PREFIXES)})+", "").str.strip_chars()


LogFormat: TypeAlias = FormatString | JsonLines | _Wrapped | W3C
# The formats that a line shows by itself; W3C's needs its header.
_KNOWN_FORMATS = (*FORMAT_STRINGS, JsonLines())


def log_jobs(
    paths: Iterable[tuple[int, Path]], reading: Reading, advance: Advance
) -> Iterator[Callable[[], pl.DataFrame]]:
    """The parsing of each block of numbered files. Small ones, as clouds write, share a block."""
    recipe = reading.recipe
    formats = [one for one in _KNOWN_FORMATS if one.name in recipe.format or not recipe.format]
    if recipe.log_format:
        formats = [compile_format(recipe.log_format)]
    parts = (part for path in paths for part in _parts(*path, formats, reading, advance))
    for log_format, run in groupby(parts, itemgetter(0)):
        batch = []
        for _, lines in run:
            batch.append(lines)
            if sum(map(len, batch)) >= _BATCH_LINES or len(batch) > _BATCH_FILES:
                yield partial(_parse, batch, log_format, formats, reading)
                batch = []
        if batch:
            yield partial(_parse, batch, log_format, formats, reading)


def _parts(
    number: int, file: Path, formats: list, reading: Reading, advance: Advance
) -> Iterator[tuple[LogFormat | None, pl.DataFrame]]:
    """The runs of a file's lines that have one format, without blank lines and directives."""
    log_format: LogFormat | None = None
    latest = pd.NaT
    n_lines = longest = 0
    for n_blocks, text in enumerate(line_blocks(file, advance), 1):
        block = _numbered(text, n_lines + 1).with_columns(file_number=number)
        n_lines += len(block)
        for lines in block.partition_by("section"):
            directive = re.match(DIRECTIVE, lines["text"][0])
            if directive and directive[1].lower() == "date":
                latest = pd.to_datetime(directive[2], errors="coerce")
            elif directive and not reading.recipe.log_format:
                header = W3C(tuple(directive[2].lower().split()))
                if not (log_format or header.is_usable):
                    raise ValueError(
                        f"The #Fields line of {file} lacks time or cs-uri-stem. Log them both."
                    )
                log_format = header
            rows = lines.filter(~col.text.str.contains("^(?:#|[ \t]*$)"))
            reading.n_skipped += len(lines) - len(rows)
            if isinstance(log_format, W3C) and "date" not in log_format.fields:
                rows, latest = with_dates(rows, latest)
            if len(rows):
                log_format = log_format or _recognise(rows["text"], formats)
                yield log_format, rows
        if not log_format:
            longest = max([longest, *block["text"].str.len_bytes().top_k(1)])
            if n_blocks * files.BLOCK_BYTES >= _GIVE_UP_AFTER_BYTES:
                raise _no_log(file, longest or _GIVE_UP_AFTER_BYTES, reading.recipe)
    if not log_format:
        raise _no_log(file, longest, reading.recipe)


def _numbered(text: pl.Series, first: int) -> pl.DataFrame:
    """Trimmed lines, each with its ``line`` number. Each W3C directive starts a ``section``."""
    text = text.str.strip_chars(_PADDING)
    lines = text.to_frame("text").with_row_index("line", first)
    return lines.with_columns(section=text.str.contains(DIRECTIVE).cum_sum())


def _no_log(file: Path, longest: int, recipe: Recipe) -> ValueError:
    """Why no line of a file could be read. ``longest`` is the length of its longest."""
    if longest > MAX_LINE_BYTES:
        return Refusal(f"{file} is not a web log: it has a line over the limit of 1 MB.")
    if not longest:
        return Refusal(f"{file} is empty. Leave it out.")
    if recipe.log_format:
        remedy = ". Compare it with the server's configuration."
        return Refusal(f"No line of {file} fits ", Option("log_format"), remedy)
    if recipe.format:
        return Refusal(
            f"No line of {file} has the recipe's format, {listed(recipe.format)}. Leave the "
            "file out, or read it without the recipe."
        )
    return Refusal(
        f"{file} is not a web log in a known format. Leave it out (with a glob such as "
        "'access.log*'), give the server's format as ",
        Option("log_format"),
        ", or, for a table of clicks, name the column of pages as ",
        Option("page"),
        ".",
    )


def _recognise(text: pl.Series, formats: Iterable) -> LogFormat | None:
    """The format that fits most lines of a sample, or failing that of the block."""
    for sample in (text.gather_every(len(text) // 100 + 1), text):
        # A time in front of a line would pass for a virtual host, so a wrapping is tried first.
        wrapped = map(_Wrapped, formats) if (_unwrapped(sample) != sample).any() else ()
        counts = {}
        for one in (*wrapped, *formats):
            counts[one] = one.n_fitting(sample)
            if 2 * counts[one] > len(sample):
                break
        if any(counts.values()):
            return max(counts, key=counts.__getitem__)
    return None


def _parse(
    batch: list[pl.DataFrame], main: LogFormat | None, formats: list, reading: Reading
) -> pl.DataFrame:
    """The requests in some lines of one format."""
    lines = pl.concat(batch, rechunk=True).with_row_index("row")
    short = lines.filter(_IS_SHORT)
    name = main.name if main else "log"
    requests = as_requests(main.cut(short, reading) if main else short.clear(), name, reading)
    # A server may change its format within a file. A lone line is more likely a cut one.
    has_neighbour = (col.row.diff() == 1) | (col.row.diff(-1) == -1)
    runs = unread(short, requests).filter(has_neighbour)
    for other in formats:
        if len(runs) and other.n_fitting(runs["text"]):
            more = as_requests(other.cut(runs, reading), other.name, reading)
            requests = pl.concat([requests, more.sort("row").filter(has_neighbour)])
            runs = unread(runs, more)
    misfit = pl.lit(f"does not fit the {name} format")
    reason = pl.when(_IS_SHORT).then(misfit).otherwise(pl.lit("longer than 1 MB"))
    return reading.accounted(lines, requests, reason)


def is_log(file: Path) -> bool:
    """Whether a file starts like a log."""
    text = first_text(file)
    if re.search(r"(?im)^\0*#fields:", text) or not text.strip("\0"):
        return True
    return bool(_recognise(split_lines(text).str.strip_chars(_PADDING), _KNOWN_FORMATS))
