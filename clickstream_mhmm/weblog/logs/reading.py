"""Reading logs and tables of requests, whole or a block at a time."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TypeVar

import pandas as pd
import polars as pl
import pyarrow as pa

from ...support.finding import find_files
from ...support.notes import Note, Option, Refusal
from ..files import Frame, Source, without_copies
from ..tables.reading import read_table
from ..tables.table import frame_table
from ..times import check_timezone, is_local
from .blocks import is_log, log_jobs
from .formats import compile_format
from .records import SCHEMA, Block, Reading, decode
from .request_tables import is_request_table, table_block

T = TypeVar("T")
NONE_FORWARDED = Note(
    "The option ",
    Option("forwarded"),
    " needs a forwarded address, and the log has none. Have the server log "
    "X-Forwarded-For, or give the ",
    Option("log_format"),
    " that shows where it stands.",
)


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """The requests of some logs. Lines read = requests + rejected + ``n_skipped``.

    Attributes
    ----------
    requests : one row per request, in file order, with times in UTC.
    rejected : the file, line and reason of each line that is no request. Its text is not kept.
    n_skipped : blank lines, directives and headers.
    notes : what was guessed, such as the columns of a table, and the files left out as copies.
    """

    requests: pd.DataFrame
    rejected: pd.DataFrame
    n_skipped: int
    notes: list[str] = field(default_factory=list)

    @property
    def n_lines(self) -> int:
        return len(self.requests) + len(self.rejected) + self.n_skipped

    def __repr__(self) -> str:
        return (
            f"Log({self.n_lines:,} lines: {len(self.requests):,} requests, "
            f"{len(self.rejected):,} rejected, {self.n_skipped:,} blank or directives)"
        )


def read_logs(
    source: Source,
    *,
    log_format: str | None = None,
    forwarded: bool = False,
    time_format: str | None = None,
    timezone: str = "UTC",
    progress: bool = False,
) -> Log:
    """Read web server logs, or a table of requests, whose format is recognised from the content.

    Parameters
    ----------
    source : a path, folder, glob, list of those, or a DataFrame of requests.
    log_format : an Apache ``LogFormat`` or nginx ``log_format``, for any other format.
    forwarded : take the client from ``X-Forwarded-For`` already here, and insist on it.
    time_format : how a table spells its times, where that is ambiguous.
    timezone : the server's, for a ``log_format`` whose time has no offset.
    """

    def finish(requests: pl.DataFrame) -> pa.Table:
        # Arrow copies the fields out, which frees the text of the lines.
        return decode(requests, forwarded).to_arrow()

    reading = Reading(log_format, time_format, timezone)
    tables, rejected, n_skipped, notes = map_blocks(finish, source, reading, progress)
    requests = pa.concat_tables(tables).to_pandas(types_mapper={pa.int16(): pd.Int16Dtype()}.get)
    if forwarded and not requests["forwarded_for"].count():
        raise Refusal(NONE_FORWARDED)
    return Log(requests, rejected, n_skipped, notes)


def as_polars(requests: pd.DataFrame) -> pl.DataFrame:
    """``Log.requests`` again in the form that the cleaning works on."""
    return pl.from_pandas(requests[list(SCHEMA)]).cast(SCHEMA)


def map_blocks(
    finish: Callable[[pl.DataFrame], T], source: Source, reading: Reading, progress: bool
) -> tuple[list[T], pd.DataFrame, int, list[str]]:
    """``finish`` of each block's requests in order, rejected lines, the number skipped, and notes.

    Threads share the work, and only a few blocks are held at a time.
    """

    def run(job: Callable[[], Block]) -> tuple[T, pl.DataFrame, int]:
        block = job()
        return finish(block.requests), block.rejects, block.n_skipped

    check_timezone(reading.timezone)
    notes: list[str] = []
    if not isinstance(source, Frame):
        files, notes = without_copies(find_files(source))
        jobs = _jobs(files, reading, progress)
    elif reading.log_format:
        raise Refusal(
            Option("log_format"), " is for log files, and a table was given. Leave it out."
        )
    else:
        jobs = iter([partial(table_block, frame_table(source), reading)])
    n_threads = min(pl.thread_pool_size(), 8)
    futures = []
    with ThreadPoolExecutor(n_threads) as pool:
        for job in jobs:
            futures.append(pool.submit(run, job))
            if len(futures) > n_threads:
                futures[-1 - n_threads].result()
    results, rejects, skipped = zip(*(future.result() for future in futures), strict=True)
    if reading.log_format and is_local(compile_format(reading.log_format).time_format):
        notes.append(f"The log's times have no zone, and are taken as {reading.timezone}.")
    if taken := ", ".join(f"{name!r} as {role}" for role, name in sorted(reading.taken)):
        notes.append(f"Columns taken: {taken}.")
    return list(results), pl.concat(rejects).to_pandas(), sum(skipped), notes


def _jobs(files: list[Path], reading: Reading, progress: bool) -> Iterator[Callable[[], Block]]:
    tables = {file for file in files if not reading.log_format and is_request_table(file)}
    if reading.time_format and not tables and all(map(is_log, files)):
        raise Refusal(
            "The option ",
            Option("time_format"),
            " is for tables. Give a log's as ",
            Option("log_format"),
            ".",
        )
    size = sum(file.stat().st_size for file in files)
    from tqdm.auto import tqdm

    with tqdm(desc="Reading", total=size, unit="B", unit_scale=True, disable=not progress) as bar:
        for are_tables, run in groupby(files, tables.__contains__):
            if not are_tables:
                yield from log_jobs(run, reading, bar.update)
                continue
            for file in run:
                yield partial(table_block, read_table(file), reading)
                bar.update(file.stat().st_size)
