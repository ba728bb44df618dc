"""Reading logs and tables of requests, whole or a block at a time."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Any, TypeVar

import pandas as pd
import polars as pl
import pyarrow as pa
from polars import col

from ...support.finding import find_files
from ...support.notes import Option, Refusal
from ..files import Frame, Source
from ..recipe import Recipe, taking
from ..tables.columns import describe_columns
from ..tables.reading import read_table
from ..tables.table import SKIPPED, frame_table
from ..times import is_local
from .blocks import is_log, log_jobs
from .formats import compile_format
from .records import Reading
from .request_tables import is_request_table, table_requests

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

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> from pathlib import Path
    >>> line = '192.0.2.1 - - [05/Mar/2024:10:00:00 +0100] "GET /rooms?beds=2 HTTP/1.1" 200 512'
    >>> _ = Path("access.log").write_text(f"{line}\\nThe server has started.\\n")
    >>> log = cm.read_logs("access.log")
    >>> log.requests.loc[0, ["path", "query", "format"]].tolist()
    ['/rooms', 'beds=2', 'common']
    >>> log.rejected["reason"][0]
    'does not fit the common format'
    """
    reader = LogReader(source, Recipe().with_options(**options), progress)
    # Arrow copies the fields out, which frees the text of the lines.
    tables = reader.map(lambda requests: reader.decode(requests).to_arrow())
    requests = pa.concat_tables(tables).to_pandas(types_mapper={pa.int16(): pd.Int16Dtype()}.get)
    return Log(requests, reader.rejected, reader.n_skipped, reader.notes)


class LogReader(Reading):
    """The reading of some logs or tables of requests, which gives them a block at a time."""

    def __init__(self, source: Source, recipe: Recipe, progress: bool) -> None:
        super().__init__(recipe)
        self.source = source if isinstance(source, Frame) else find_files(source)
        self.progress = progress

    def map(self, finish: Callable[[pl.DataFrame], T]) -> list[T]:
        """``finish`` of each block's raw requests, in order. The other lines are counted.

        Threads share the work, and only a few blocks are held at a time.
        """
        self.rejects = []
        self.n_skipped = 0
        n_threads = min(pl.thread_pool_size(), 8)
        futures = []
        with ThreadPoolExecutor(n_threads) as pool:
            for job in self._jobs():
                futures.append(pool.submit(lambda parse: finish(parse()), job))
                if len(futures) > n_threads:
                    futures[-1 - n_threads].result()
        results = [future.result() for future in futures]
        if not results:
            raise ValueError("The log has only directives, and no page view. Give a longer one.")
        if self.recipe.forwarded and not self.is_forwarded:
            raise Refusal(
                "The option ",
                Option("forwarded"),
                " needs a forwarded address, and the log has none. Have the server log "
                "X-Forwarded-For, or give the ",
                Option("log_format"),
                " that shows where it stands.",
            )
        return results

    @property
    def rejected(self) -> pd.DataFrame:
        names = ["The table"] if isinstance(self.source, Frame) else map(str, self.source)
        rejects = pl.concat(self.rejects).sort("file_number", "line")
        files = pl.Series("file", names).gather(rejects["file_number"])
        return rejects.select(files, col.line.cast(int), "reason").to_pandas()

    @property
    def notes(self) -> list[str]:
        """What was guessed."""
        recipe = self.recipe
        if recipe.log_format and is_local(compile_format(recipe.log_format).time_format):
            return [f"The log's times have no zone, and are taken as {recipe.timezone}."]
        return [describe_columns(self.fields)] if self.columns else []

    def _jobs(self) -> Iterator[Callable[[], pl.DataFrame]]:
        from tqdm.auto import tqdm

        recipe = self.recipe
        if isinstance(self.source, Frame):
            recipe.refuse("log_format", "with a table")
            yield partial(table_requests, frame_table(self.source), 0, self)
            return
        files = self.source
        tables = [file for file in files if not recipe.log_format and is_request_table(file)]
        if recipe.format == ("table",):
            tables = files
        if recipe.time_format and not (recipe.format or tables) and all(map(is_log, files)):
            recipe.refuse("time_format", "with a log. Give its format as ", Option("log_format"))
        size = sum(file.stat().st_size for file in files)
        bar = tqdm(desc="Reading", total=size, unit="B", unit_scale=True, disable=not self.progress)
        with bar:
            for are_tables, run in groupby(enumerate(files), lambda one: one[1] in tables):
                if not are_tables:
                    yield from log_jobs(run, self, bar.update)
                    continue
                for number, file in run:
                    table = read_table(file, errors="replace")
                    self.n_skipped += table.left_out[SKIPPED]
                    yield partial(table_requests, table, number, self)
                    bar.update(file.stat().st_size)
