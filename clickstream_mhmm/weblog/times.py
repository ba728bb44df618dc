"""Times as logs and tables spell them, as UTC. Nothing here depends on the machine's locale."""

from __future__ import annotations

import polars as pl

from .tables import as_numbers

UTC = pl.Datetime("us", "UTC")
COMMON = "%d/%b/%Y:%H:%M:%S %z"
EPOCH_UNITS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_EXCEL_DAYS_TO_1970 = 25569

# How servers under German, French, Spanish, Italian, Portuguese and Dutch locales begin a month.
_MONTHS = {
    "Jan": "jan|jän|ene|gen",
    "Feb": "feb|f[eé]v",
    "Mar": "m[aä]r|mrz|mrt",
    "Apr": "apr|avr|abr",
    "May": "ma[yig]|mei",
    "Jun": "jun|juin|giu",
    "Jul": "jul|juil|lug",
    "Aug": "aug|ao[uû]|ago",
    "Sep": "se[pt]",
    "Oct": "o[cktu]t",
    "Nov": "nov",
    "Dec": "d[eé][cz]|dic",
}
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
    *(f"{gap}%H:%M:%S%.f{zone}" for gap in " T:" for zone in ("", "%#z", " %#z", " UTC", " GMT")),
    *(" %H:%M", "T%H:%M", " %H:%M%#z", "T%H:%M%#z", " %I:%M:%S%.f %p", " %I:%M %p"),
    *(", %H:%M:%S", ", %I:%M:%S %p", "%H%M%S", ""),
]


def parse_time(text: pl.Expr, time_format: str) -> pl.Expr:
    """Text under a strftime format, an epoch unit, "excel" or "iso"; null where it does not fit."""
    if time_format == "iso":
        return pl.coalesce(parse_time(text, "%Y-%m-%dT%H:%M:%S%.f" + z) for z in ("%#z", ""))
    number = text.cast(pl.Float64, strict=False)
    if time_format == "excel":
        return _from_epoch(((number - _EXCEL_DAYS_TO_1970) * 86400).round(3) * 1e6)
    if time_format in EPOCH_UNITS:
        return _from_epoch(number * EPOCH_UNITS[time_format])
    time = text.str.to_datetime(time_format, time_unit="us", time_zone="UTC", strict=False)
    # %Y would take "97" for the year 97.
    return pl.when(time.is_between(_from_epoch(pl.lit(-2.3e15)), _from_epoch(pl.lit(7e15)))).then(
        time
    )


def _from_epoch(microseconds: pl.Expr) -> pl.Expr:
    return pl.when(microseconds.abs() <= 7e15).then(microseconds.round()).cast(pl.Int64).cast(UTC)


def log_times(text: pl.Series, time_format: str) -> pl.Series:
    """A log's times, with months in any of the known languages; null where one is no time."""
    column = pl.col("time")
    times = text.to_frame("time").select(parse_time(column, time_format)).to_series()
    if "%b" not in time_format or times.null_count() == text.null_count():
        return times
    for month, starts in _MONTHS.items():
        column = column.str.replace(rf"(?i)\b(?:{starts})\pL*\.?", month)
    left = times.is_null().arg_true()
    return times.scatter(
        left, text[left].to_frame("time").select(parse_time(column, time_format)).to_series()
    )


def date_and_time(date: pl.Series | None, time: pl.Series) -> pl.Series:
    """One column of times, joined to the date where it holds only the clock."""
    clock = time.cast(pl.String)
    if date is None or not clock.str.contains(r"^\d\d?:\d\d").any():
        return time
    return (date.cast(pl.String) + " " + clock).alias(time.name)


def table_times(values: pl.Series, time_format: str | None = None) -> pl.Series:
    """A table's times under the spelling that fits most of them; null where it does not fit."""
    if values.dtype in (pl.Datetime, pl.Date):
        return values.cast(UTC)
    text = values.cast(pl.String).str.strip_chars()
    if time_format is not None:
        if "%" not in time_format and time_format not in (*EPOCH_UNITS, "excel", "iso"):
            raise ValueError(
                f"time_format must be a strftime format such as '%d/%m/%Y %H:%M', or one of "
                f"s, ms, us, ns, excel and iso; got {time_format!r}."
            )
        return log_times(text, time_format)
    numbers = as_numbers(text)
    compact = text.str.contains(r"^(19|20)\d\d[01]\d[0-3]\d(\d{6})?$").all()
    if numbers.count() * 2 > text.count() and not compact:
        return log_times(numbers.cast(pl.String), _epoch_unit(numbers))
    readings = sorted(_readings(text), key=lambda reading: reading[1].null_count())
    if not readings:
        return pl.repeat(None, len(text), dtype=UTC, eager=True)
    spelling, best = readings[0]
    for other, times in readings[1:]:
        if times.null_count() == best.null_count() and (differ := (times != best).arg_true()).len():
            raise ValueError(
                f"The time {text[differ[0]]!r} in column {values.name!r} is ambiguous: day and "
                f"month can be read two ways. Give time_format={spelling!r} or {other!r}."
            )
    return best


def _epoch_unit(numbers: pl.Series) -> str:
    size = float(numbers.abs().median())  # type: ignore[arg-type]
    if 30_000 < size < 60_000 and numbers.is_between(20_000, 70_000).all():
        raise ValueError(
            f"The times in column {numbers.name!r} could be seconds or a spreadsheet's days. "
            "Give time_format='s' or time_format='excel'."
        )
    return next((unit for unit, scale in EPOCH_UNITS.items() if size * scale < 1e17), "ns")


def _readings(text: pl.Series) -> list[tuple[str, pl.Series]]:
    """The times under each spelling of the date that fits a sample, beside that spelling."""
    sample = text.drop_nulls().gather_every(text.count() // 20 + 1).to_frame("time")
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
        times = log_times(text, spellings[0])
        for spelling in spellings[1:]:
            if (left := (times.is_null() & text.is_not_null()).arg_true()).len():
                times.scatter(left, log_times(text[left], spelling))
        readings.append((spellings[0], times))
    return readings
