"""A table's cells, and its missing values and numbers."""

import re
from collections import Counter
from functools import cached_property
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from ...support.notes import Option, Refusal
from ...support.words import listed
from ..files import Frame
from ..names import candidates, plain_name
from ..series import as_symbols

# How ``session_table`` writes a session.
ARROW = " > "
NOT_OBSERVED = "(not observed)"
CHANNEL_COLUMN = "sequence: "
COVARIATE_SUFFIX = " (covariate)"
SKIPPED = "blank, title or header"
MISSING_MARKS = [
    *("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
]
# In a file without a header, the names of the columns are some visitor's data.
_PRIVATE = r"@|\d[.:]+\w+[.:]+\w|\w[.:]+\w*\d[.:]+\w|\w{24}"


class Table:
    """Cells, with the name of their source and the line (or row) that each row stood on.

    ``files`` says where each row is from, if there are several. ``points`` are the marks that
    may stand before decimals, if not just as English does. ``notes`` and ``left_out`` gather what
    the reading has decided, and how many rows went for each reason.
    """

    files: pl.Series | None = None
    points = ""

    def __init__(
        self, name: str | Path, cells: pl.DataFrame, lines: pl.Series, n_skipped: int = 0
    ) -> None:
        self.name = str(name)
        self.cells = cells
        self.lines = lines
        self.notes: list[str] = []
        self.left_out = Counter({SKIPPED: n_skipped})

    def __getitem__(self, name: str) -> pl.Series:
        return self.cells[self.column(name)]

    def column(self, name: str) -> str:
        """The column of this name, whatever its case, spacing and punctuation."""
        if name in self.cells:
            return name
        spellings = plain_name(name), plain_name(name + COVARIATE_SUFFIX)
        alike = [column for column in self.cells.columns if plain_name(column) in spellings]
        if len(alike) != 1:
            raise ValueError(f"{self.name} has no column {name!r}. {self.describe()}")
        return alike[0]

    def candidates(self, role: str) -> list[str]:
        """The columns whose names suggest a role."""
        return candidates(role, self.cells.columns)

    @cached_property
    def is_saved(self) -> bool:
        """Whether ``session_table`` made it, so that every other column describes the sessions."""
        return {"session", "clicks"} <= set(self.cells.columns) and self.has_per_click("sequence")

    def has_per_click(self, name: str) -> bool:
        """Whether a column of a saved table has one value for each click."""
        if self.cells.schema.get(name) != pl.String:
            return False
        return (self[name].str.count_matches(ARROW) + 1 == self.numbers("clicks")).all()

    def drop(self, rows: pl.Series, reason: str) -> None:
        """Leave some rows out, and count them."""
        self.left_out[reason] = int(rows.sum())
        if not rows.any():
            return
        if rows.all():
            raise ValueError(f"No row of {self.name} is left after the step {reason!r}.")
        self.cells = self.cells.filter(~rows)
        self.lines = self.lines.filter(~rows)
        if self.files is not None:
            self.files = self.files.filter(~rows)

    def numbers(self, name: str) -> pl.Series:
        return as_numbers(self[name], self.points)

    def required_numbers(self, name: str) -> pl.Series:
        numbers = self.numbers(name)
        self.require(numbers.is_not_null(), f"{name!r} is no number", "Write it as 1234 or 0.5.")
        return numbers

    def describe(self) -> str:
        names = ("…" if re.search(_PRIVATE, name) else name for name in self.cells.columns)
        return f"Its columns are {listed(names, 20)}."

    def require(self, good: pl.Series, problem: str, *remedy: str | Option) -> None:
        """Stop at the first row that is not good."""
        if n_bad := (~good).sum():
            row = (~good).arg_true()[0]
            more = f" (and {n_bad - 1:,} more)" if n_bad > 1 else ""
            source = self.name if self.files is None else self.files[row]
            raise Refusal(f"{source}, line {self.lines[row]}{more}: {problem}. ", *remedy)


def frame_table(frame: Frame, name: str | Path = "The table") -> Table:
    """A pandas or Polars frame as a table."""
    if isinstance(frame, pd.DataFrame):
        named = [level for level in frame.index.names if level and level not in frame.columns]
        frame = (frame.reset_index(named) if named else frame).rename(columns=str)
        # Polars knows only zones by name, and no column of several types or several zones.
        zoned = dict.fromkeys(frame.select_dtypes("datetimetz"), "datetime64[us, UTC]")
        mixed = {name: "string" for name, values in frame.items() if _is_mixed(values)}
        frame = pl.from_pandas(frame.astype(zoned | mixed))
    return Table(name, frame.clone(), pl.int_range(1, len(frame) + 1, eager=True))


def _is_mixed(values: pd.Series) -> bool:
    kind = pd.api.types.infer_dtype(values)
    if kind == "mixed":
        return not values.dropna().map(pd.api.types.is_list_like).all()
    return kind in ("mixed-integer", "datetime", "period", "interval")


def encoded(values: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Values numbered from 0 as they first appear, and the distinct ones as text."""
    if values.dtype.is_nested():
        raise ValueError(f"The column {values.name!r} holds lists or records. Name another.")
    plain = values if values.dtype.is_numeric() else values.cast(str)
    # Arrow's own pool holds on to what it has freed.
    found = pc.dictionary_encode(plain.to_arrow(), "encode", memory_pool=pa.system_memory_pool())
    return pl.Series(found.indices, dtype=pl.UInt32), pl.Series(found.dictionary).cast(str)


def numbered(keys: pl.DataFrame) -> pl.Series:
    """Rows numbered from 0 as they first appear."""
    numbers, *others = (encoded(values)[0] for values in keys)
    for more in others:
        numbers = encoded(numbers.cast(pl.UInt64) * len(keys) + more)[0]
    return numbers


def without_point_zero(text: pl.Series) -> pl.Series:
    """Whole numbers spelled alike, whether they were saved as 3 or 3.0."""
    return text.str.replace(r"^(-?\d+)\.0+$", "$1")


def labels(values: pl.Series) -> pl.Series:
    """Values as a sorted Enum, with nulls for those that are missing."""
    numbers, distinct = encoded(values)
    return as_symbols(without_point_zero(observed(distinct))).gather(numbers).alias(values.name)


def observed(values: pl.Series) -> pl.Series:
    """Text with nulls in place of the ways in which programs write a missing value."""
    return values.cast(str).replace(MISSING_MARKS, None)


def as_numbers(values: pl.Series, points: str = "") -> pl.Series:
    """Numbers with either decimal mark, and any mark of thousands; null for other text."""
    if values.dtype.is_numeric():
        return values.fill_nan(None) if values.dtype.is_float() else values
    text = observed(values)
    if (whole := text.cast(pl.Int64, strict=False)).count() == text.count():
        return whole
    plain = text.cast(pl.Float64, strict=False)
    if plain.count() == text.count() and "," not in points:
        return plain
    readings = {".": _with_point(text, ".").fill_null(plain), ",": _with_point(text, ",")}
    if points in readings:
        return readings[points]
    english, other = readings.values()
    if english.count() == other.count() == text.count() and not english.equals(other):
        raise Refusal(
            f"In column {values.name!r}, the mark in {text.filter(english != other)[0]!r} could "
            "stand for decimals or thousands. Give ",
            Option("decimal", "."),
            " or ",
            Option("decimal", ","),
            ".",
        )
    return max(english, other, key=pl.Series.count)


def _with_point(text: pl.Series, point: str) -> pl.Series:
    thousands = r"[.,'\s]".replace(point, "")
    number = text.str.extract(rf"^-?([1-9]\d?\d?({thousands}\d{{3}})+|\d+)([{point}]\d+)?$", 0)
    return number.str.replace_all(thousands, "").str.replace(",", ".").cast(float, strict=False)
