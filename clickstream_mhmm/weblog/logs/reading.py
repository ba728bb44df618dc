"""Reading logs and tables of requests, whole or a block at a time."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
import polars as pl
import pyarrow as pa

from ...support.finding import find_files
from ...support.notes import Option, Refusal
from ..files import Frame, Source
from ..recipe import Recipe, taking
from ..tables.columns import describe_columns
from ..tables.reading import read_table
from ..tables.table import frame_table
from ..times import check_timezone, is_local
from .blocks import is_log, log_jobs
from .formats import compile_format
from .records import SCHEMA, Block, Reading, decode, or_null
from .request_tables import is_request_table, table_block

T = TypeVar("T")


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """The requests of some logs. Lines read = requests + rejected + ``n_skipped``.

    Attributes
    ----------
    requests : one row per request, in file order, with times in UTC.
    rejected : the file, line and reason of each line that is no request. Its text is not kept.
    n_skipped : blank lines, directives and headers.
    notes : what was guessed, such as the columns of a table.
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


@taking("log_format", "forwarded", "time_format", "timezone")
def read_logs(source: Source, *, progress: bool = False, **options: Any) -> Log:
    """Read web server logs, or a table of requests, whose format is recognised from the content.

    Parameters
    ----------
    source : a path, folder, glob, list of those, or a DataFrame of requests.
    log_format : an Apache ``LogFormat`` or nginx ``log_format``, for any other format.
    forwarded : take the client from ``X-Forwarded-For`` already here, and insist on it.
    time_format : how a table spells its times, where that is ambiguous.
    timezone : the server's, for a ``log_format`` whose time has no offset.
    """
    reading = Reading(Recipe().with_options(**options))

    def finish(requests: pl.DataFrame) -> pa.Table:
        # Arrow copies the fields out, which frees the text of the lines.
        return decode(requests, reading.recipe.forwarded).to_arrow()

    tables = map_blocks(finish, source, reading, progress)
    requests = pa.concat_tables(tables).to_pandas(types_mapper={pa.int16(): pd.Int16Dtype()}.get)
    return Log(requests, reading.rejected.to_pandas(), reading.n_skipped, reading.notes)


def as_polars(requests: pd.DataFrame) -> pl.DataFrame:
    """``Log.requests`` again in the form that the cleaning works on."""
    return pl.from_pandas(requests[list(SCHEMA)]).cast(SCHEMA)


def map_blocks(
    finish: Callable[[pl.DataFrame], T], source: Source, reading: Reading, progress: bool
) -> list[T]:
    """``finish`` of each block's requests, in order. ``reading`` is told of the other lines.

    Threads share the work, and only a few blocks are held at a time.
    """

    def run(job: Callable[[], Block]) -> tuple[T, pl.DataFrame, int, bool]:
        requests, rejects, n_skipped = job()
        is_forwarded = (
            recipe.forwarded and requests.select(or_null(pl.col("forwarded_for")).count()).item()
        )
        return finish(requests), rejects, n_skipped, is_forwarded

    recipe = reading.recipe
    check_timezone(recipe.timezone)
    jobs: Iterator[Callable[[], Block]]
    if isinstance(source, Frame):
        recipe.refuse("log_format", "with a table")
        jobs = iter([partial(table_block, frame_table(source), 0, reading)])
    else:
        jobs = _jobs(find_files(source), reading, progress)
    n_threads = min(pl.thread_pool_size(), 8)
    futures = []
    with ThreadPoolExecutor(n_threads) as pool:
        for job in jobs:
            futures.append(pool.submit(run, job))
            if len(futures) > n_threads:
                futures[-1 - n_threads].result()
    results, rejects, skipped, forwarded = zip(*(one.result() for one in futures), strict=True)
    if recipe.forwarded and not any(forwarded):
        raise Refusal(
            "The option ",
            Option("forwarded"),
            " needs a forwarded address, and the log has none. Have the server log "
            "X-Forwarded-For, or give the ",
            Option("log_format"),
            " that shows where it stands.",
        )
    reading.rejected = pl.concat(rejects)
    reading.n_skipped = sum(skipped)
    reading.notes = []
    if recipe.log_format and is_local(compile_format(recipe.log_format).time_format):
        reading.notes.append(f"The log's times have no zone, and are taken as {recipe.timezone}.")
    if fields := reading.completed(recipe).fields:
        reading.notes.append(describe_columns(fields))
    return list(results)


def _jobs(files: list[Path], reading: Reading, progress: bool) -> Iterator[Callable[[], Block]]:
    recipe = reading.recipe
    tables = {file for file in files if not recipe.log_format and is_request_table(file)}
    if recipe.format == ("table",):
        tables = set(files)
    if recipe.time_format and not recipe.format and not tables and all(map(is_log, files)):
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
        for are_tables, run in groupby(enumerate(files), lambda numbered: numbered[1] in tables):
            if not are_tables:
                yield from log_jobs(run, reading, bar.update)
                continue
            for number, file in run:
                yield partial(table_block, read_table(file, errors="replace"), number, reading)
                bar.update(file.stat().st_size)
