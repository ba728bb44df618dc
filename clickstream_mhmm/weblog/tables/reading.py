"""Tables as people save them: finding the separator and the header, or that there is none."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, groupby
from pathlib import Path

import pandas as pd
import polars as pl

from ...support.notes import Option, Refusal
from ...support.words import counted
from ..files import MAX_LINE_BYTES, read_text, split_lines, text_blocks
from ..names import is_known, plain_name
from ..recipe import Recipe
from .columns import named_columns
from .json_lines import json_table
from .table import ARROW, MISSING_MARKS, Table, frame_table

_SAMPLE_LINES = 200
_REMARK = "^[#%]"


def read_tables(files: list[Path], recipe: Recipe) -> tuple[Table, Recipe]:
    """Files as one table. Without a header, its one column is the recipe's ``sequence``."""
    named = named_columns(recipe)
    if recipe.header is None and not named and _is_headless(files[0], recipe.separator):
        recipe = replace(recipe, header=False)
    if recipe.header is False:
        if set(named) - {"sequence"}:
            raise ValueError("A file without a header has no columns to name. Leave them out.")
        tables = [_sequence_lines(file, recipe.separator) for file in files]
        recipe = replace(recipe, sequence=("sequence",))
    else:
        tables = [read_table(file, recipe.separator, named + recipe.filtered) for file in files]
    if len(tables) == 1:
        return tables[0], recipe
    for table, file in zip(tables, files, strict=True):
        # The keys of JSON lines come and go with the events.
        if set(table.cells.columns) != set(tables[0].cells.columns) and not _is_json(file):
            raise ValueError(f"{table.name} has other columns than {files[0]}. Read them apart.")
    names = pl.Enum([table.name for table in tables])
    joined = Table(
        "The table",
        pl.concat((table.cells for table in tables), how="diagonal_relaxed"),
        pl.concat(table.lines.cast(pl.Int64) for table in tables),
        sum(table.n_skipped for table in tables),
        pl.concat(pl.repeat(t.name, len(t.cells), dtype=names, eager=True) for t in tables),
        max(table.points for table in tables),
        list(dict.fromkeys(note for table in tables for note in table.notes)),
        {"rejected": sum(table.left_out.get("rejected", 0) for table in tables)},
    )
    # Rows without a time cannot show an overlap, but a whole file can show that it is a copy.
    copies = [b.name for a, b in combinations(tables, 2) if a.cells.equals(b.cells)]
    return joined.without(joined.files.is_in(copies), "a copy of another file"), recipe  # type: ignore[union-attr]


def is_workbook(path: Path) -> bool:
    """Many a file called .xls holds text."""
    with path.open("rb") as file:
        is_binary = file.read(4) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
    return is_binary and path.suffix.lower() in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def holds_text_lines(path: Path) -> bool:
    """Whether a file is plain lines, which may be a log or sequences as well as a table."""
    return not (is_parquet(path) or is_workbook(path) or _is_json(path))


def _is_json(path: Path) -> bool:
    return bool(re.match(r'\s*\{\s*"', next(text_blocks(path, 1 << 10), "")))


def is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def read_parquet(path: Path, n_rows: int | None = None) -> Table:
    try:
        return frame_table(pl.read_parquet(path, n_rows=n_rows, glob=False), str(path))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise ValueError(f"{path} is a broken Parquet file. Export it again.") from error


def _sheet_text(path: Path) -> tuple[str, list[str]]:
    """A workbook's first visible sheet with cells, as CSV, and a note if it has others."""
    import fastexcel

    try:
        book = fastexcel.read_excel(path.read_bytes())
        sheets = [book.load_sheet(n, header_row=None, dtypes="string") for n in book.sheet_names]
    except fastexcel.FastExcelError as error:
        raise ValueError(f"{path} is a broken or locked workbook. Save it as CSV.") from error
    first, *others = [one for one in sheets if one.height and one.visible == "visible"] or sheets[
        :1
    ]
    note = f"Only the sheet {first.name!r} of {path.name} is read. It has {len(others)} more."
    return first.to_polars().write_csv(include_header=False), [note] if others else []


def read_table(
    path: Path, separator: str | None = None, expected: Iterable[str] = (), errors: str = "strict"
) -> Table:
    """Parquet, a workbook, JSON lines or delimited text, with the ``expected`` columns."""
    if is_parquet(path):
        return read_parquet(path)
    if _is_json(path):
        table, broken = json_table(
            split_lines(read_text(path, errors)), str(path), expected=expected
        )
        if len(broken):
            count = counted(len(broken), "line")
            table.notes.append(f"{path.name} has {count} of broken JSON, from line {broken[0]}.")
        return replace(table, left_out={"rejected": len(broken)})
    text, notes = _sheet_text(path) if is_workbook(path) else (read_text(path, errors), [])
    separator, start, rows = sniff(text, str(path), separator, expected)
    names = [cell.strip() for cell in rows[0]]
    # R's write.table gives the column of row names no place in the header.
    body = [row for row in rows[1:20] if row]
    is_short = all(len(row) == len(names) + 1 for row in body) and any(row[-1] for row in body)
    has_row_names = is_short and text[0] == '"' and len({row[0] for row in body}) == len(body)
    data = (text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text).encode()
    del text  # as large as the file
    frame = _cells(data, str(path), separator, start, max(map(len, rows)))
    is_header = (pl.col(str(at)).eq_missing(name or None) for at, name in enumerate(names))
    skipped = frame.select(
        pl.all_horizontal(pl.all().is_null()) | pl.all_horizontal(is_header)
    ).to_series()
    skipped[0] = True
    lines = (~skipped).arg_true() + start + 1
    # Where semicolons part the fields, commas mostly mark the decimals.
    points = ".," if separator == ";" else ""
    cells = frame.filter(~skipped) if skipped[1:].any() else frame[1:]
    table = Table(str(path), cells, lines, start + int(skipped.sum()), points=points, notes=notes)
    return _named(table, ["", *names] if has_row_names else names)


def _cells(data: bytes, name: str, separator: str, start: int, width: int) -> pl.DataFrame:
    """The lines from ``start`` on as trimmed text. Polars is fast, and pandas forgives more."""
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    frame = None
    if separator != " " and f'{separator} "'.encode() not in data:
        with suppress(pl.exceptions.PolarsError):
            frame = pl.read_csv(
                data, has_header=False, separator=separator, skip_lines=start, schema=schema
            )
    if frame is None:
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
            raise ValueError(f"{name} is not a regular table: {cause}. Mend that line.") from None
        frame = pl.from_pandas(forgiven).cast(pl.String)
    value = pl.all()
    # Trimming copies every cell, which costs more than reading did.
    blanks = [blank for blank in " \t\xa0" if blank != separator and blank.encode()[:1] in data]
    padded = (value.str.starts_with(blank) | value.str.ends_with(blank) for blank in blanks)
    if any(frame.select(pl.any_horizontal(one).any()).item() for one in padded):
        value = value.str.strip_chars()
    # Spreadsheets, and this package's own CSV files, put ' before text that looks like a formula.
    if b"'" in data:
        value = value.str.replace(r"^'([=+@-])", "$1")
    return frame.select(pl.when(value != "").then(value))


def _named(table: Table, names: list[str]) -> Table:
    for extra in table.cells.columns[len(names) :]:
        table.require(
            table.cells[extra].is_null(),
            f"there are more values than the header's {len(names)}",
            "Put quotes around values that hold the separator.",
        )
    if twice := [name for name, n in Counter(filter(None, names)).items() if n > 1]:
        raise ValueError(f"{table.name} has two columns named {twice[0]!r}. Rename one.")
    cells = table.cells.select(pl.col(str(at)).alias(name) for at, name in enumerate(names) if name)
    return replace(table, cells=cells)


def sniff(
    text: str,
    name: str,
    separator: str | None = None,
    expected: Iterable[str] = (),
    header: bool = True,
) -> tuple[str, int, list[list[str]]]:
    """The separator, the number of lines above the table, and its first rows."""
    lines = re.split(r"\r\n?|\n", text[:MAX_LINE_BYTES], maxsplit=_SAMPLE_LINES)[:_SAMPLE_LINES]
    if not any(line.strip() for line in lines):
        raise ValueError(f"{name} is empty. Give a file that holds data.")
    if "\0" in lines[0] or text.startswith("PK\x03\x04"):
        raise ValueError(f"{name} is not a text file. Save it as CSV, as .xlsx or as Parquet.")
    if re.match(r'\s*\[\s*\{\s*"', text):
        raise ValueError(f"{name} is one JSON array. Save it with one object per line, or as CSV.")
    if re.match(r"\s*<[?!]?\w", text) and lines[0].rstrip().endswith(">"):
        raise ValueError(f"{name} is XML or HTML, as XES is. Export it as CSV, one event per row.")
    if header and len(lines[0]) == MAX_LINE_BYTES:
        raise ValueError(f"{name} is not a table: its first line is over the limit of 1 MB.")
    if separator is not None and len(separator) != 1:
        raise ValueError(f"The separator of a table is one character; got {separator!r}.")

    def split(mark: str) -> list[list[str]]:
        short = (line.strip(" ")[: csv.field_size_limit()] for line in lines)
        return [next(csv.reader([line], delimiter=mark, skipinitialspace=True)) for line in short]

    def filled(row: list[str]) -> int:
        return sum(bool(cell.strip()) for cell in row)

    def merit(mark: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in split(mark) if len(row) > 1)
        return (widths.total() + max(widths.values(), default=0), max(widths, default=0))

    if separator is None:
        separator = max("\t,;|", key=merit)
        if merit(separator)[0] <= sum(map(bool, lines)) / 2:
            is_one_column = header and " " not in text.lstrip().partition("\n")[0].strip()
            separator = "\t" if is_one_column else " "
    rows = split(separator)
    if not header:
        return separator, 0, rows
    # The header is the first row with the most known names, among those as wide as the data.
    wanted = {plain_name(str(column)) for column in expected}
    widths = sorted(filter(None, map(filled, rows))) or [0]
    wide = [at for at, row in enumerate(rows) if filled(row) >= widths[len(widths) // 2] - 1]
    wide = [at for at in wide if filled(rows[at]) >= min(2, widths[len(widths) // 2])][:3]
    hits = [sum(plain_name(c) in wanted or is_known(c) for c in set(rows[at])) for at in wide]
    # pandas and R leave the cell above the row names empty, or R leaves it out.
    unnamed = [not rows[at][0].strip() or lines[at].startswith('"') for at in wide]
    full = [
        at
        for at, lacks_one in zip(wide, unnamed, strict=True)
        if filled(rows[at]) + lacks_one >= widths[len(widths) // 2]
    ]
    start = wide[hits.index(max(hits))] if max(hits) > 1 else (full or wide)[0]
    return separator, start, rows[start:]


def _is_headless(file: Path, separator: str | None) -> bool:
    """Whether the first line is a sequence: its words come again below, as no header's do."""
    if not holds_text_lines(file):
        return False
    if ".seq" in file.suffixes:
        return True
    text = re.sub(f"(?m){_REMARK}.*", "", next(text_blocks(file, 1 << 18), ""))
    cells = sniff(text, str(file), separator, header=False)[2]
    rows = [kept for row in cells if (kept := [c for c in row if c.strip() not in MISSING_MARKS])]
    if not rows:
        return False
    if len(rows[0]) > 2 and rows[0] == [str(at) for at in range(max(map(len, cells)))]:
        return False  # pandas numbers the columns that have no names
    if _start_with_names(rows):
        rows = [row[1:] for row in rows]
    words = {word for row in rows for word in row}
    # Clicks without a header mix ids with pages; prose has far more words than a site has areas.
    are_symbols = len({word.isdecimal() for word in words}) == 1 and len(words) <= 20 + len(rows)
    if not are_symbols or any(re.search(r"\d:\d\d|\d{9}", word) for word in words):
        return False
    below = {word for row in rows[1:] for word in row}
    is_headless = sum(word in below for word in rows[0]) * 2 >= len(rows[0])
    if is_headless and _are_clicks(rows):
        raise Refusal(
            f"{file} has no header, and its lines could be single clicks or whole sessions. Add a "
            "header such as session,page; or give ",
            Option("header", False),
            " for one sequence per line.",
        )
    return is_headless


def _start_with_names(rows: list[list[str]]) -> bool:
    """Whether each row starts with a name of its own, as R's clickstream package writes them."""
    names = {row[0] for row in rows}
    pages = {page for row in rows for page in row[1:]}
    if len(names) < len(rows) or len(rows) < 2 or names & pages or min(map(len, rows)) < 2:
        return False
    stems, others = ({re.sub(r"\d+$", "#", word) for word in words} for words in (names, pages))
    return len(rows) >= 10 or (len(stems) == 1 and not stems & others)


def _are_clicks(rows: list[list[str]]) -> bool:
    """Whether rows of one width may be an id and a page, with or without more about the click."""
    firsts = [row[0] for row in rows]
    if len({len(row) for row in rows}) > 1 or len(rows[0]) < 2 or len(set(firsts)) < 2:
        return False
    are_grouped = len(rows) > len(list(groupby(firsts))) == len(set(firsts))
    are_apart = not set(firsts) & {word for row in rows for word in row[1:]}
    return len(rows[0]) == 2 or (len(rows[0]) <= 4 and (are_grouped or are_apart))


def _sequence_lines(file: Path, separator: str | None) -> Table:
    text = read_text(file)
    lines = pl.Series("sequence", re.split(r"\r\n?|\n", text.rstrip())).str.strip_chars()
    is_data = (lines != "") & ~lines.str.contains(_REMARK)
    notes = ["There is no header, and each line is one session."]
    if separator or not lines.str.contains(">", literal=True).any():
        mark = separator or sniff(text, str(file), header=False)[0]
        if mark != " ":
            quoted = rf'(^|{pl.escape_regex(mark)})"([^"]*)"'
            bare = lines.str.replace_all(quoted, "${1}${2}").str.strip_chars_end(mark)
            lines = bare.str.replace_all(mark, ARROW, literal=True)
    mark = ARROW if lines.str.contains(ARROW, literal=True).any() else " "
    if _start_with_names(lines.filter(is_data).head(_SAMPLE_LINES).str.split(mark).to_list()):
        lines = lines.str.splitn(mark, 2).struct[1].alias("sequence")
        notes.append("The first word of each line is the session's name, and no page.")
    # UCI's MSNBC file names its symbols, numbered from 1, above the sequences.
    if named := re.match(r"%.*\s+(\w.*)\s+% Sequences:", text):
        numbered = {str(number): name for number, name in enumerate(named[1].split(), 1)}
        is_data = is_data.scatter(is_data.arg_true()[0], False)
        lines = (
            lines.str.extract_all(r"\S+").list.eval(pl.element().replace(numbered)).list.join(" ")
        )
    cells = lines.filter(is_data).to_frame()
    n_skipped = int((~is_data).sum())
    return Table(str(file), cells, is_data.arg_true() + 1, n_skipped, notes=notes)
