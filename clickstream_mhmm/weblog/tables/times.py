"""Finding how a table spells its times."""

import polars as pl

from ...support.notes import Option, Refusal
from ..times import EPOCH_UNITS, UTC, parse_time, read_times
from .table import Table, as_numbers

_ELAPSED = pl.Duration("us")
_DOTTED = r"^\d+\.\d\d?\.\d+$"  # a date, and no number
_DATES = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%y-%m-%d"),
    *(
        separator.join([*order, year])
        for separator in "/.-"
        for order in (["%d", "%m"], ["%m", "%d"], ["%d", "%b"])
        for year in ("%Y", "%y")
    ),
    *("%d%b%y", "%d%b%Y", "%d %B %Y", "%B %d, %Y", "%B %d %Y", "%a, %d %b %Y"),
]
_CLOCKS = [
    *(" %H:%M:%S", "T%H:%M:%S", "T%H:%M:%SZ"),  # these Polars reads fastest
    *(f"{gap}%H:%M:%S%.f{zone}" for gap in " T:" for zone in ("", "%#z", " %#z", " UTC", " GMT")),
    *(" %H:%M", "T%H:%M", " %H:%M%#z", "T%H:%M%#z", " %I:%M:%S%.f %p", " %I:%M %p"),
    *(", %H:%M:%S", ", %H:%M", ", %I:%M:%S %p", ", %I:%M %p", "%H%M%S", " %H%M%S", ""),
]


def click_times(
    table: Table, names: list[str], time_format: str | None
) -> tuple[pl.Series, list[str]]:
    """The time of each row, and the columns that gave it."""
    values = table.cells[names[-1]]
    dates = names[:-1] or [name for name in table.candidates("date") if name not in names][:1]
    if dates and (joined := date_and_time(table.cells[dates[0]], values)) is not values:
        values = joined
        names = [dates[0], names[-1]]
    elif len(names) == 2:
        values = table.cells[names[0]].cast(pl.String) + " " + values.cast(pl.String)
    times = table_times(values, time_format, table)
    problem = f"{names[-1]!r} is no time"
    table.require(
        times.is_not_null(),
        problem,
        "Mend it, or give its spelling as ",
        Option("time_format"),
        ". A time of day needs a column of dates.",
    )
    return times, names


def date_and_time(date: pl.Series | None, time: pl.Series) -> pl.Series:
    """One column of times, joined to the date where it holds only the clock."""
    if date is None or time.dtype == pl.Duration:
        return time
    # Workbooks put a time of day on their day zero, and a date at its midnight.
    clock = time.cast(pl.String).str.replace(r"^1899-12-3\d ", "")
    day = date.cast(pl.String).str.replace(r"[ T]00:00:00.*", "")
    if not clock.str.contains(r"^\d\d?:\d\d").any():
        is_long = clock.str.contains(r"^\d{5,6}$").any()
        clock = clock.str.zfill(6)
        if not (is_long and clock.str.contains(r"^([01]\d|2[0-3])[0-5]\d[0-5]\d$").all()):
            return time
    return (day + " " + clock).alias(time.name)


def table_times(
    values: pl.Series, time_format: str | None = None, table: Table | None = None
) -> pl.Series:
    """A table's times under the spelling that fits most of them; null where it does not fit.

    Given their ``table``, numbers too small for dates are durations since some start.
    """
    if values.dtype in (pl.Datetime, pl.Date):
        return values.cast(UTC)
    if values.dtype == pl.Duration and table:
        return values.cast(_ELAPSED)
    text = values.cast(pl.String)
    if time_format is not None and time_format not in EPOCH_UNITS:
        if "%" not in time_format and time_format not in ("excel", "iso"):
            raise Refusal(
                "As ",
                Option("time_format"),
                " give a strftime format such as '%d/%m/%Y %H:%M', or one of "
                f"s, ms, us, ns, excel and iso; got {time_format!r}.",
            )
        return read_times(text.str.strip_chars(), time_format)
    sample = text.drop_nulls().gather_every(text.count() // 20 + 1).str.strip_chars()
    compact = sample.str.contains(r"^(19|20)\d\d[01]\d[0-3]\d( ?\d{6})?$").all()
    are_numbers = sample.str.contains(r"^-?\d[\d.,]*([eE][+-]?\d+)?$") & ~sample.str.contains(
        _DOTTED
    )
    if time_format or (not compact and are_numbers.sum() * 2 > len(sample)):
        numbers = as_numbers(text.str.strip_chars(), table.points if table else "")
        unit = time_format or _epoch_unit(numbers)
        times = read_times(numbers.cast(pl.String), unit)
        if table and (times.dt.year() < 1973).all():
            table.notes.append(f"{values.name!r} is the time since some start, in {unit}.")
            return times.cast(pl.Int64).cast(_ELAPSED)
        return times
    readings = sorted(_readings(text, sample), key=lambda reading: reading[1].null_count())
    if not readings:
        return pl.repeat(None, len(text), dtype=UTC, eager=True)
    spelling, best = readings[0]
    for other, times in readings[1:]:
        if times.null_count() == best.null_count() and (differ := (times != best).arg_true()).len():
            raise Refusal(
                f"The time {text[differ[0]]!r} in column {values.name!r} is ambiguous: day and "
                "month can be read two ways. Give ",
                Option("time_format", spelling),
                f" or {other!r}.",
            )
    return best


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


def _readings(text: pl.Series, examples: pl.Series) -> list[tuple[str, pl.Series]]:
    """The times under each spelling of the date that fits a sample, beside that spelling."""
    sample = examples.to_frame("time")
    column = pl.col("time")
    readings = []
    for date in _DATES:
        starts = column.str.to_date(date, strict=False, exact=False).is_not_null().any()
        if not sample.select(starts).item():
            continue
        spellings = [date + clock for clock in _CLOCKS]
        hits = sample.select(parse_time(column, s).count().alias(s) for s in spellings)
        spellings.sort(key=lambda spelling: -hits[spelling].item())
        if not hits[spellings[0]].item():
            continue
        # Spreadsheets drop zero seconds and midnight, so the clock may vary within a column.
        times = read_times(text, spellings[0])
        for spelling in spellings:
            if (left := (times.is_null() & text.is_not_null()).arg_true()).len():
                times.scatter(left, read_times(text[left].str.strip_chars(), spelling))
        readings.append((spellings[0], times))
    return readings
