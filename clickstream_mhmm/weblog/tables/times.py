"""The times of a table: finding how they are spelt, and reading them in that spelling."""

import re
from collections.abc import Iterator
from itertools import product
from typing import Any

import polars as pl

from ...support.notes import Option, Refusal
from ..recipe import Recipe
from ..times import EPOCH_UNITS, UTC, parse_time, read_times
from .table import Table, as_numbers

CLOCK = r"(^|[ T:])\d\d?:\d\d(:\d\d[\d.]*)? ?([AP]M|Z|UTC|GMT|[+-][\d:]+)?$"
DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](19|20)?\d\d)( |T|$)"
# Fewer seconds than these, which end in 1973, are the time since some start.
LEAST_DATE = 1e8
_ELAPSED = pl.Duration("us")
_NUMBER = r"^-?\d[\d.,]*([eE][+-]?\d+)?$"
_DOTTED = r"^\d+\.\d\d?\.\d+$"  # a date, and no number
_YEAR_LAST = ("%d/%m/%Y", "%d/%m/%y", "%m/%d/%Y", "%m/%d/%y", "%d/%b/%Y", "%d/%b/%y")
_DATES = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%y-%m-%d"),
    *(date.replace("/", mark) for mark in "/.-" for date in _YEAR_LAST),
    *("%d%b%y", "%d%b%Y", "%d %B %Y", "%B %d, %Y", "%B %d %Y", "%a, %d %b %Y"),
]
_CLOCKS = [
    *(" %H:%M:%S", "T%H:%M:%S", "T%H:%M:%SZ"),  # these Polars reads fastest
    *(f"{gap}%H:%M:%S%.f{zone}" for gap in " T:" for zone in ("", "%#z", " %#z", " UTC", " GMT")),
    *(" %H:%M", "T%H:%M", " %H:%M%#z", "T%H:%M%#z", " %I:%M:%S%.f %p", " %I:%M %p"),
    *(", %H:%M:%S", ", %H:%M", ", %I:%M:%S %p", ", %I:%M %p", "%H%M%S", " %H%M%S", ""),
]


def click_times(table: Table, recipe: Recipe) -> pl.Series:
    """The time of each row, from one column, or from those of its date and its clock."""
    values = joined_times(table.cells.select(recipe.time))
    if recipe.time_format == "excel":  # the day's number, and the fraction of a day
        values = sum(map(table.numbers, recipe.time))  # type: ignore[assignment]
    times = table_times(values, recipe.time_format, table)
    table.require(
        times.is_not_null(),
        f"{recipe.time[-1]!r} is no time",
        "Mend it, or give its spelling as ",
        Option("time_format"),
        ". A time of day needs a column of dates.",
    )
    return times


def _as_clock(values: pl.Series) -> pl.Series:
    """Times of day as text. Workbooks put them on their day zero, and numbers lose their zeros."""
    text = values.cast(str).str.replace(r"^1899-12-3\d ", "")
    return text.str.zfill(6) if text.str.contains(r"^\d{5,6}$").any() else text


def is_clock(values: pl.Series) -> bool:
    """Whether a column holds times of day without their date."""
    if values.dtype == pl.Duration:
        return False
    text = _as_clock(values.gather_every(len(values) // 1000 + 1))
    is_compact = text.str.contains(r"^([01]\d|2[0-3])[0-5]\d[0-5]\d$").all()
    return is_compact or text.str.contains(r"^\d\d?:\d\d").any()


def joined_times(cells: pl.DataFrame) -> pl.Series:
    """One column of times. The date may be in one column or three, and the clock in up to three."""
    first, *rest = cells
    if not rest:
        return first
    day: Any = first.cast(str).str.replace(r"[ T]00:00:00.*", "")
    if len(rest) > 1 and day.str.contains(r"^\d{4}$").all():  # a year
        day, rest = pl.concat_str(first, *rest[:2], separator="-"), rest[2:]
    if rest:
        day += " " + pl.concat_str(map(_as_clock, rest), separator=":")
    return pl.select(day.alias(cells.columns[-1])).to_series()


def table_times(
    values: pl.Series, time_format: str | None, table: Table | None = None
) -> pl.Series:
    """Times in a spelling, or in the one that fits most of them; null where it does not fit.

    Given their ``table``, numbers too small for dates are durations since some start.
    """
    if values.dtype in (pl.Datetime, pl.Date):
        return values.cast(UTC)
    if values.dtype == pl.Duration and table:
        return values.cast(_ELAPSED)
    points = table.points if table else ""
    time_format = time_format or infer_time_format(values, points) or "iso"
    text = values.cast(str)
    if time_format in EPOCH_UNITS:
        times = read_times(as_numbers(text.str.strip_chars(), points), time_format)
        if table and (times.dt.epoch("s") < LEAST_DATE).all():
            table.notes.append(f"{values.name!r} is the time since some start, in {time_format}.")
            return times.cast(int).cast(_ELAPSED)
        return times
    if not re.search("%[-_0]?[YyGFDsc+vx]|^(excel|iso)$", time_format):
        raise Refusal(
            "As ",
            Option("time_format"),
            " give a strftime format with a year, such as '%d/%m/%Y %H:%M', or one of "
            f"s, ms, us, ns, excel and iso; got {time_format!r}. Add any missing year.",
        )
    times = read_times(text, time_format)
    # Spreadsheets drop zero seconds and midnight, so the clock may vary within a column.
    dates = filter(time_format.replace("iso", _DATES[0]).startswith, _DATES)
    for spelling in [time_format, *map("".join, product(dates, _CLOCKS))]:
        if times.null_count() == text.null_count():
            break
        left = times.is_null().arg_true()
        times.scatter(left, read_times(text[left].str.strip_chars(), spelling))
    return times


def infer_time_format(values: pl.Series, points: str = "") -> str | None:
    """The spelling that fits most times. There is none for a column that is not text or numbers."""
    if values.dtype.is_temporal():
        return None
    text = values.cast(str)
    sample = text.drop_nulls().gather_every(text.count() // 20 + 1).str.strip_chars()
    is_compact = sample.str.contains(r"^(19|20)\d\d[01]\d[0-3]\d( ?\d{6})?$").all()
    is_number = sample.str.contains(_NUMBER) & ~sample.str.contains(_DOTTED)
    if not is_compact and is_number.sum() * 2 > len(sample):
        return _epoch_unit(as_numbers(text.str.strip_chars(), points))
    spellings = list(_spellings(sample))
    if len(spellings) < 2:
        return next(iter(spellings), None)
    readings = (table_times(text, spelling).alias(spelling) for spelling in spellings)
    best, *others = sorted(readings, key=pl.Series.null_count)
    for other in others:
        if other.count() == best.count() and (other != best).any():
            raise Refusal(
                f"The time {text.filter(other != best)[0]!r} in column {values.name!r} is "
                "ambiguous: day and month can be read two ways. Give ",
                Option("time_format", best.name),
                f" or {other.name!r}.",
            )
    return best.name


def _epoch_unit(numbers: pl.Series) -> str:
    size = float(numbers.abs().median())  # type: ignore[arg-type]
    if 30_000 < size < 60_000 and numbers.is_between(20_000, 70_000).all():
        raise Refusal(
            f"The times in column {numbers.name!r} could be seconds or a spreadsheet's days. Give ",
            Option("time_format", "s"),
            " or ",
            Option("time_format", "excel"),
            ".",
        )
    return next((unit for unit, scale in EPOCH_UNITS.items() if size * scale < 1e17), "ns")


def _spellings(sample: pl.Series) -> Iterator[str]:
    """Each spelling of the date that fits some examples, with the clock that fits most of them."""
    for date in _DATES:
        if sample.str.to_date(date, strict=False, exact=False).count():
            spellings = (date + clock for clock in _CLOCKS)
            times = pl.select(parse_time(pl.lit(sample), one).alias(one) for one in spellings)
            if (best := max(times, key=pl.Series.count)).count():
                yield best.name
