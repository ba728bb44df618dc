"""Times in a given spelling, as UTC. Nothing here depends on the machine's locale."""

import re
import zoneinfo
from datetime import datetime
from functools import cache

import polars as pl

from ..support.notes import Option, Refusal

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


def parse_time(text: pl.Expr, time_format: str) -> pl.Expr:
    """Text under a strftime format, an epoch unit, "excel" or "iso"; null where it does not fit."""
    if time_format == "iso":
        return pl.coalesce(parse_time(text, "%Y-%m-%dT%H:%M:%S%.f" + z) for z in ("%#z", ""))
    number = text.cast(float, strict=False)
    if time_format == "excel":
        microseconds = ((number - _EXCEL_DAYS_TO_1970) * 86400).round(3) * 1e6
    elif time_format in EPOCH_UNITS:
        microseconds = number * EPOCH_UNITS[time_format]
    else:
        time = text.str.to_datetime(time_format, time_unit="us", time_zone="UTC", strict=False)
        microseconds = time.to_physical()
    # From 1897 to 2191: %Y would take "97" for the year 97.
    is_likely = microseconds.is_between(-2.3e15, 7e15)
    return pl.when(is_likely).then(microseconds.round()).cast(int).cast(UTC)


def read_times(text: pl.Series, time_format: str) -> pl.Series:
    """Times with months in any of the known languages; null where one is no time."""
    column = pl.first()
    times = text.to_frame().select(parse_time(column, time_format)).to_series()
    if "%b" not in time_format or times.count() == text.count():
        return times
    for month, starts in _MONTHS.items():
        column = column.str.replace(rf"(?i)\b(?:{starts})\pL*\.?", month)
    left = text.to_frame().select(pl.when(times.is_null()).then(pl.first()))
    return times.fill_null(left.select(parse_time(column, time_format)).to_series())


def is_local(time_format: str) -> bool:
    return "%" in time_format and not re.search("%[#:]*[zZs]|Z$", time_format)


def server_times(text: pl.Series, time_format: str, timezone: str) -> pl.Series:
    """A server's clock, in the zone that the line gives by offset or name, or else ``timezone``."""
    if "%Z" in time_format:
        # The year and the rest are digits, so a zone is the one word in capitals.
        words = text.str.extract(r"\b([A-Z]{3,5})\b").unique().drop_nulls()
        text = text.str.replace_many({word: _offset(word, timezone) for word in words})
        return read_times(text, time_format.replace("%Z", "%#z"))
    times = read_times(text, time_format)
    if timezone == "UTC" or not is_local(time_format):
        return times
    local = times.dt.replace_time_zone(timezone, ambiguous="earliest", non_existent="null")
    return local.dt.convert_time_zone("UTC")


@cache
def _offset(abbreviation: str, timezone: str) -> str:
    """What CET stands for. CST and IST mean several things, so ``timezone`` is asked first."""
    for zones in [timezone], zoneinfo.available_timezones():
        days = (datetime(2024, m, 15, tzinfo=zoneinfo.ZoneInfo(z)) for z in zones for m in (1, 7))
        if len(offsets := {f"{day:%z}" for day in days if day.tzname() == abbreviation}) == 1:
            return offsets.pop()
    raise Refusal(
        f"The log's zone {abbreviation} is ambiguous. Give the server's as ",
        Option("timezone"),
        ".",
    )
