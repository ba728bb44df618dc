"""A table's cells, and its missing values and numbers."""

import re
from dataclasses import dataclass, field, replace

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from ...support.notes import Option, Refusal
from ...support.words import listed
from ..files import Frame
from ..names import candidates, plain_name

# How ``session_table`` writes a session.
ARROW = " > "
NOT_OBSERVED = "(not observed)"
CHANNEL_COLUMN = "sequence: "
COVARIATE_SUFFIX = " (covariate)"
_SPREADSHEET_ERRORS = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"]
MISSING_MARKS = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", *_SPREADSHEET_ERRORS]


@dataclass(frozen=True)
class Table:
    """Cells, with the name of their source and the line (or row) that each row stood on.

    ``files`` says where each row is from, if there are several. ``points`` are the marks that
    may stand before decimals, if not just as English does. ``notes`` and ``left_out`` gather what
    the reading has decided, and how many rows went for each reason.
    """

    name: str
    cells: pl.DataFrame
    lines: pl.Series
    n_skipped: int = 0
    files: pl.Series | None = None
    points: str = ""
    notes: list[str] = field(default_factory=list)
    left_out: dict[str, int] = field(default_factory=dict)

    def candidates(self, role: str) -> list[str]:
        """The columns whose names suggest a role."""
        return candidates(role, self.cells.columns)

    def head(self, n_rows: int) -> "Table":
        return replace(self, cells=self.cells.head(n_rows))

    def without(self, rows: pl.Series, reason: str) -> "Table":
        """The other rows, with these counted."""
        left_out = self.left_out | {reason: int(rows.sum())}
        if not rows.any():
            return replace(self, left_out=left_out)
        if rows.all():
            raise ValueError(f"No row of {self.name} is left after the step {reason!r}.")
        cells = self.cells.filter(~rows)
        lines = self.lines.filter(~rows)
        files = None if self.files is None else self.files.filter(~rows)
        return replace(self, cells=cells, lines=lines, files=files, left_out=left_out)

    def numbers(self, name: str, rows: pl.Series | None = None) -> pl.Series:
        values = self.cells[name]
        return as_numbers(values if rows is None else values.gather(rows), self.points)

    def required_numbers(self, name: str) -> pl.Series:
        numbers = self.numbers(name)
        self.require(numbers.is_not_null(), f"{name!r} is no number", "Write it as 1234 or 0.5.")
        return numbers

    def column(self, name: str) -> str:
        """The column of this name, whatever its case, spacing and punctuation."""
        spellings = (plain_name(str(name)), plain_name(f"{name}{COVARIATE_SUFFIX}"))
        alike = [c for c in self.cells.columns if plain_name(c) in spellings]
        if name in self.cells.columns or len(alike) == 1:
            return name if name in self.cells.columns else alike[0]
        raise ValueError(f"{self.name} has no column {name!r}. {self.describe()}")

    def describe(self) -> str:
        # In a file without a header, the "names" are some visitor's data.
        private = re.compile(r"@|\d[.:]+\w+[.:]+\w|\w[.:]+\w*\d[.:]+\w|\w{24}")
        names = ["…" if private.search(name) else name for name in self.cells.columns]
        return f"Its columns are {listed(names, 20)}."

    def require(self, good: pl.Series, problem: str, *remedy: str | Option) -> None:
        """Stop at the first row that is not good."""
        if (bad := (~good).arg_true()).len():
            more = f" (and {len(bad) - 1:,} more)" if len(bad) > 1 else ""
            source = self.name if self.files is None else self.files[bad[0]]
            raise Refusal(f"{source}, line {self.lines[bad[0]]}{more}: {problem}. ", *remedy)


def frame_table(frame: Frame, name: str = "The table") -> Table:
    """A pandas or Polars frame as a table."""
    if isinstance(frame, pd.DataFrame):
        named = [level for level in frame.index.names if level and level not in frame.columns]
        frame = (frame.reset_index(named) if named else frame).rename(columns=str)
        # Polars knows only zones by name, and no column of several types or several zones.
        zoned = frame.select_dtypes("datetimetz").columns
        mixed = [name for name in frame.select_dtypes(exclude="number") if _is_mixed(frame[name])]
        in_utc = frame.astype({name: f"datetime64[{frame[name].dt.unit}, UTC]" for name in zoned})
        frame = pl.from_pandas(in_utc.astype(dict.fromkeys(mixed, "string")))
    return Table(name, frame.clone(), pl.int_range(1, len(frame) + 1, eager=True))


def _is_mixed(values: pd.Series) -> bool:
    kind = pd.api.types.infer_dtype(values)
    if kind == "mixed":
        return not values.dropna().map(pd.api.types.is_list_like).all()
    return kind in ("mixed-integer", "datetime", "period", "interval")


def numbered(keys: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
    """Rows numbered from 0 as they first appear, and the distinct values of the last column."""
    numbers = None
    for column in keys:
        if column.dtype.is_nested():
            raise ValueError(f"The column {column.name!r} holds lists or records. Name another.")
        plain = column if column.dtype.is_numeric() else column.cast(pl.String)
        # Arrow's own pool holds on to what it has freed.
        encoded = pc.dictionary_encode(
            plain.to_arrow(), "encode", memory_pool=pa.system_memory_pool()
        )
        own = pl.Series(encoded.indices).cast(pl.UInt32)
        if numbers is not None:
            own = numbered((numbers.cast(pl.UInt64) * len(keys) + own).to_frame())[0]
        numbers = own
    return own, pl.Series(encoded.dictionary)


def labels(values: pl.Series) -> pl.Series:
    """A sorted Enum, with whole numbers spelled alike whether they were saved as 3 or 3.0."""
    numbers, distinct = numbered(values.to_frame())
    text = observed(distinct.cast(pl.String)).str.replace(r"^(-?\d+)\.0+$", "$1")
    coded = text.cast(pl.Enum(text.drop_nulls().unique().sort()))
    return coded.gather(numbers).alias(values.name)


def observed(values: pl.Series) -> pl.Series:
    """Nulls in place of the ways in which programs write a missing value."""
    if values.dtype == pl.String:
        return values.replace(MISSING_MARKS, None)
    return values.fill_nan(None) if values.dtype.is_float() else values


def as_numbers(values: pl.Series, points: str = "") -> pl.Series:
    """Numbers with either decimal mark, and any mark of thousands; null for other text."""
    if values.dtype.is_numeric():
        return observed(values)
    text = observed(values.cast(pl.String))
    if (whole := text.cast(pl.Int64, strict=False)).count() == text.count():
        return whole
    plain = text.cast(pl.Float64, strict=False)
    if plain.count() == text.count() and "," not in points:
        return plain
    if not text.str.contains(r"^-?[\d.,'\s]+$").any():
        return plain
    readings = []
    for point, thousands in ((".", r"[,'\s]"), (",", r"[.'\s]")):
        fits = text.str.contains(rf"^-?([1-9]\d{{0,2}}({thousands}\d{{3}})+|\d+)([{point}]\d+)?$")
        number = (
            text.str.replace_all(thousands, "").str.replace(",", ".").cast(pl.Float64, strict=False)
        )
        readings.append(number.zip_with(fits, plain if point == "." else plain.clear(len(plain))))
    english, other = readings
    if len(points) == 1:
        return english if points == "." else other
    if english.count() == other.count() == text.count() and not english.equals(other):
        raise Refusal(
            f"In column {values.name!r}, the mark in {text.filter(english != other)[0]!r} could "
            "stand for decimals or thousands. Give ",
            Option("decimal", "."),
            " or ",
            Option("decimal", ","),
            ".",
        )
    return max(readings, key=pl.Series.count)
