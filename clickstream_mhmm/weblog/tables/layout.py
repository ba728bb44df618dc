"""How a text file is laid out: its separator, and where its header is or that it has none."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from statistics import median_high

from ...support.notes import Option, Refusal
from ..files import MAX_LINE_BYTES, first_text
from ..names import is_known, plain_name
from .table import MISSING_MARKS

SAMPLE_LINES = 200
REMARK = "^[#%]"
# How a text starts that is no table, and what to say of it.
_NO_TABLE = {
    r"[\s,;]*$": "is empty. Give a file that holds data.",
    r".*\0|PK\x03\x04": "is not a text file. Save it as CSV, as .xlsx or as Parquet.",
    r'\s*\[\s*\{\s*"': "is one JSON array. Save it with one object per line, or as CSV.",
    r"\s*<[?!]?\w.*>[ \t]*(\r|\n|$)": "is XML or HTML, as XES is. Export its events as CSV.",
}


def first_rows(text: str, file: Path, separator: str | None) -> tuple[str, list[list[str]]]:
    """The separator, which is a space if no other parts most lines, and the first rows."""
    text = text[:MAX_LINE_BYTES]
    for start, problem in _NO_TABLE.items():
        if re.match(start, text):
            raise ValueError(f"{file} {problem}")
    if separator is not None and len(separator) != 1:
        raise ValueError(f"The separator of a table is one character; got {separator!r}.")
    lines = re.split(r"\r\n?|\n", text, maxsplit=SAMPLE_LINES)[:SAMPLE_LINES]

    def split(mark: str) -> list[list[str]]:
        short = (line.strip(" ")[: csv.field_size_limit()] for line in lines)
        return [next(csv.reader([line], delimiter=mark, skipinitialspace=True)) for line in short]

    def merit(mark: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in split(mark) if len(row) > 1)
        return widths.total() + max(widths.values(), default=0), max(widths, default=0)

    if not separator:
        separator = max("\t,;|", key=merit)
        if 2 * merit(separator)[0] <= sum(map(bool, lines)):
            separator = " "
    return separator, [list(map(str.strip, row)) for row in split(separator)]


def sniff(
    text: str, file: Path, separator: str | None = None, expected: Iterable[str] = ()
) -> tuple[str, int, list[list[str]]]:
    """The separator, the number of lines above the header, and the first rows from there on.

    The header is among the first three rows that are about as wide as the data. It is the one with
    most known names, or else the first that is full.
    """
    if not separator and re.match(r"\s*[^\s,;|]+ *[\r\n]+[^\t,;|]*$", text[:MAX_LINE_BYTES]):
        separator = "\t"  # one column, whose values may hold spaces
    separator, rows = first_rows(text, file, separator)
    if len(text) > MAX_LINE_BYTES and len(rows) == 1:
        raise ValueError(f"{file} is not a table: its first line is over the limit of 1 MB.")
    wanted = set(map(plain_name, expected))
    filled = [sum(map(bool, row)) for row in rows]
    usual = median_high(list(filter(None, filled)) or [0])

    def merit(at: int) -> tuple[int, bool]:
        n_known = sum(plain_name(cell) in wanted or is_known(cell) for cell in set(rows[at]))
        # pandas and R leave the cell above the row names empty, or R leaves it out.
        lacks_one = not any(rows[at][:1]) or text.startswith('"')
        return max(n_known, 1), n_known > 1 or filled[at] + lacks_one >= usual

    wide = [at for at, n in enumerate(filled) if n == usual or n >= max(usual - 1, 2)]
    start = max(wide[:3], key=merit)
    return separator, start, rows[start:]


def is_headless(file: Path, separator: str | None) -> bool:
    """Whether the first line is a sequence: its words come again below, as no header's do."""
    if ".seq" in file.suffixes:
        return True
    text = re.sub(f"(?m){REMARK}.*", "", first_text(file, 1 << 18))
    cells = first_rows(text, file, separator)[1]
    rows = [kept for row in cells if (kept := [c for c in row if c not in MISSING_MARKS])]
    numbers = list(map(str, range(max(3, *map(len, cells)))))
    if not rows or rows[0] == numbers:  # pandas numbers the columns that have no names
        return False
    first, *others = [row[1:] for row in rows] if start_with_names(rows) else rows
    below = set().union(*others)
    words = below.union(first)
    # Clicks without a header mix ids with pages; prose has far more words than a site has areas.
    are_symbols = len(set(map(str.isdecimal, words))) == 1 and len(words) <= 20 + len(rows)
    has_times = re.search(r"\d:\d\d|\d{9}", " ".join(words))
    if not are_symbols or has_times or 2 * sum(word in below for word in first) < len(first):
        return False
    if _may_be_clicks([first, *others]):
        raise Refusal(
            f"{file} has no header, and its lines could be single clicks or whole sessions. Add a "
            "header such as session,page; or give ",
            Option("header", False),
            " for one sequence per line.",
        )
    return True


def _may_be_clicks(rows: list[list[str]]) -> bool:
    """Whether rows of one width may be an id and a page, with or without more about the click."""
    ids = [row[0] for row in rows]
    are_grouped = len(rows) > len(list(groupby(ids))) == len(set(ids))
    are_apart = set(ids).isdisjoint(word for row in rows for word in row[1:])
    widths = (2, 3, 4) if are_grouped or are_apart else (2,)
    return len(set(ids)) > 1 and any({width} == set(map(len, rows)) for width in widths)


def has_row_names(rows: list[list[str]]) -> bool:
    """Whether the header has no place for a first column of names, as from R's write.table."""
    header, *body = filter(None, rows)
    is_short = set(map(len, body)) == {len(header) + 1} and any(row[-1] for row in body)
    return is_short and len({row[0] for row in body}) == len(body)


def start_with_names(rows: list[list[str]]) -> bool:
    """Whether each row starts with a name of its own, as R's clickstream package writes them."""
    names = {row[0] for row in rows}
    pages = {page for row in rows for page in row[1:]}
    if not 1 < len(rows) == len(names) or names & pages or min(map(len, rows)) < 2:
        return False
    stems, others = ({re.sub(r"\d+$", "#", word) for word in words} for words in (names, pages))
    return len(rows) >= 10 or (len(stems) == 1 and not stems & others)
