"""Reading tables as people save them."""

import io
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import pandas as pd
import polars as pl

from ..files import first_text, read_text, split_lines
from ..recipe import Recipe
from .columns import named_columns
from .json_lines import json_table
from .layout import (
    REMARK,
    SAMPLE_LINES,
    first_rows,
    has_row_names,
    is_headless,
    sniff,
    start_with_names,
)
from .table import ARROW, Table, frame_table

PARQUET = "Parquet"
WORKBOOK = "workbook"
JSON = "JSON lines"
TEXT = "text"


def kind_of(path: Path) -> str:
    """What a file holds. Many a file called .xls holds text."""
    start = first_text(path, 1 << 10)
    if start.startswith("PAR1") and "\0" in start:
        return PARQUET
    if "\0" in start and re.fullmatch(r"(?i)\.(xls[xmb]?|ods)", path.suffix):
        return WORKBOOK
    return JSON if re.match(r'\s*\{\s*"', start) else TEXT


def read_tables(files: list[Path], recipe: Recipe) -> tuple[Table, Recipe]:
    """Files as one table. Without a header, its one column is the recipe's ``sequence``."""
    named = named_columns(recipe)
    is_open = recipe.header is None and not named and kind_of(files[0]) == TEXT
    if recipe.header is False or (is_open and is_headless(files[0], recipe.separator)):
        tables = [_sequence_lines(file, recipe.separator) for file in files]
        recipe = replace(recipe, header=False, sequence=recipe.sequence or ("sequence",))
    else:
        tables = [read_table(file, recipe.separator, named + recipe.filtered) for file in files]
    return _joined(tables) if len(tables) > 1 else tables[0], recipe


def _joined(tables: list[Table]) -> Table:
    cells = pl.concat((table.cells for table in tables), how="diagonal_relaxed")
    joined = Table("The table", cells, pl.concat(table.lines.cast(int) for table in tables))
    for table in tables:
        # The keys of JSON lines come and go with the events.
        if table.cells.width < cells.width and kind_of(Path(table.name)) != JSON:
            raise ValueError(f"{table.name} has other columns than the rest. Read them apart.")
        joined.points = max(joined.points, table.points)
        joined.notes += table.notes
        joined.left_out.update(table.left_out)
    names = pl.Enum(table.name for table in tables)
    joined.files = pl.concat(
        pl.repeat(t.name, len(t.cells), dtype=names, eager=True) for t in tables
    )
    # Rows without a time cannot show an overlap, but a whole file can show that it is a copy.
    copies = [b.name for a, b in combinations(tables, 2) if a.cells.equals(b.cells)]
    joined.drop(joined.files.is_in(copies), "a copy of another file")
    return joined


def read_table(
    path: Path,
    separator: str | None = None,
    expected: Iterable[str] = (),
    errors: str = "strict",
    n_rows: int | None = None,
) -> Table:
    """Parquet, a workbook, JSON lines or delimited text, with the ``expected`` columns.

    Of a Parquet file, only ``n_rows`` are read.
    """
    kind = kind_of(path)
    if kind == PARQUET:
        try:
            return frame_table(pl.read_parquet(path, n_rows=n_rows, glob=False), path)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise ValueError(f"{path} is a broken Parquet file. Export it again.") from error
    text, notes = _sheet_text(path) if kind == WORKBOOK else (read_text(path, errors), [])
    if kind == JSON:
        return json_table(split_lines(text).str.strip_chars(), path, expected)
    separator, start, rows = sniff(text, path, separator, expected)
    names = ["", *rows[0]] if text[0] == '"' and has_row_names(rows) else rows[0]
    data = (text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text).encode()
    del text  # as large as the file
    frame = _trimmed(_cells(data, path, separator, start, max(map(len, rows))), data)
    is_header = (pl.nth(at).eq_missing(name or None) for at, name in enumerate(rows[0]))
    is_blank = pl.all_horizontal(pl.all().is_null())
    is_row = frame.select(~is_blank & ~pl.all_horizontal(is_header)).to_series().scatter(0, False)
    cells = frame[1:] if is_row[1:].all() else frame.filter(is_row)
    table = Table(path, cells, is_row.arg_true() + start + 1, start + len(frame) - len(cells))
    table.notes += notes
    # Where semicolons part the fields, commas mostly mark the decimals.
    table.points = ".," if separator == ";" else ""
    _name_columns(table, names)
    return table


def _sheet_text(path: Path) -> tuple[str, list[str]]:
    """A workbook's first visible sheet with cells, as CSV, and a note if it has others."""
    import fastexcel

    try:
        book = fastexcel.read_excel(path.read_bytes())
        sheets = [book.load_sheet(n, header_row=None, dtypes="string") for n in book.sheet_names]
    except fastexcel.FastExcelError as error:
        raise ValueError(f"{path} is a broken or locked workbook. Save it as CSV.") from error
    shown = [sheet for sheet in sheets if sheet.height and sheet.visible == "visible"]
    first = (shown or sheets)[0]
    notes = [f"Only the sheet {first.name!r} of {path.name} is read. It has more."]
    return first.to_polars().write_csv(include_header=False), notes if shown[1:] else []


def _cells(data: bytes, path: Path, separator: str, start: int, width: int) -> pl.DataFrame:
    """The lines from ``start`` on as text. Polars is fast, and pandas forgives more."""
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    if separator != " " and f'{separator} "'.encode() not in data:
        with suppress(pl.exceptions.PolarsError):
            return pl.read_csv(
                data, has_header=False, separator=separator, skip_lines=start, schema=schema
            )
    try:
        forgiven = pd.read_csv(
            io.BytesIO(data),
            sep=separator,
            skiprows=start,
            names=list(schema),
            index_col=False,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        cause = str(error).split("error: ")[-1].strip()
        raise ValueError(f"{path} is not a regular table: {cause}. Mend that line.") from None
    return pl.from_pandas(forgiven).cast(pl.String)


def _trimmed(frame: pl.DataFrame, data: bytes) -> pl.DataFrame:
    """Cells without the blanks around them, and null if nothing is left."""
    value = pl.all()
    # Trimming copies every cell, which costs more than reading did.
    blanks = (blank for blank in " \t\xa0" if blank.encode()[:1] in data)
    padded = (value.str.starts_with(blank) | value.str.ends_with(blank) for blank in blanks)
    if any(frame.select(pl.any_horizontal(one).any()).item() for one in padded):
        value = value.str.strip_chars()
    # Spreadsheets, and this package's own CSV files, put ' before text that looks like a formula.
    if b"'" in data:
        value = value.str.replace(r"^'([=+@-])", "$1")
    return frame.select(pl.when(value != "").then(value))


def _name_columns(table: Table, names: list[str]) -> None:
    for extra in table.cells.get_columns()[len(names) :]:
        table.require(
            extra.is_null(),
            f"there are more values than the header's {len(names)}",
            "Put quotes around values that hold the separator.",
        )
    for name, n in Counter(filter(None, names)).items():
        if n > 1:
            raise ValueError(f"{table.name} has two columns named {name!r}. Rename one.")
    table.cells = table.cells.select(
        pl.nth(at).alias(name) for at, name in enumerate(names) if name
    )


def _sequence_lines(file: Path, separator: str | None) -> Table:
    """A file of one sequence per line, as a column whose pages are parted by arrows or spaces."""
    text = read_text(file)
    lines = pl.Series(re.split(r"\r\n?|\n", text.rstrip())).str.strip_chars()
    is_data = (lines != "") & ~lines.str.contains(REMARK)
    mark = separator or (" " if ">" in text else first_rows(text, file, None)[0])
    if mark != " ":
        bare = lines.str.replace_all(rf'(^|{pl.escape_regex(mark)})"([^"]*)"', "${1}${2}")
        lines = bare.str.strip_chars_end(mark).str.replace_all(mark, ARROW, literal=True)
    # UCI's MSNBC file names its symbols, numbered from 1, above the sequences.
    if named := re.match(r"%.*\s+(\w.*)\s+% Sequences:", text):
        symbol = pl.element().replace({str(n): name for n, name in enumerate(named[1].split(), 1)})
        is_data[is_data.arg_true()[0]] = False
        lines = lines.str.extract_all(r"\S+").list.eval(symbol).list.join(" ")
    lines = lines.filter(is_data)
    notes = ["There is no header, and each line is one session."]
    mark = ARROW if lines.str.contains(ARROW).any() else " "
    if start_with_names(lines.head(SAMPLE_LINES).str.split(mark).to_list()):
        lines = lines.str.splitn(mark, 2).struct[1]
        notes.append("The first word of each line is the session's name, and no page.")
    table = Table(
        file, lines.to_frame("sequence"), is_data.arg_true() + 1, len(is_data) - len(lines)
    )
    table.notes += notes
    return table
