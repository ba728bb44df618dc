"""The W3C extended format of IIS and CloudFront, whose directives describe the rows below them."""

from dataclasses import dataclass
from urllib.parse import unquote

import pandas as pd
import polars as pl
from polars import col

from ..names import request_columns
from ..series import per_value
from ..times import read_times
from .records import Reading

DIRECTIVE = r"(?i)^#(fields|date):\s*(\S.*)"
_VALUE = r'"(?:[^"]|"")*"(?: |$)|[^ ]+'
_HOUR = 3600


@dataclass(frozen=True)
class W3C:
    """The rows under a ``#Fields`` line. Without a field for the date, they come ``with_dates``."""

    fields: tuple[str, ...]

    @property
    def name(self) -> str:
        its_own = any(name.startswith(("x-edge-", "x-host-header")) for name in self.fields)
        return "cloudfront" if its_own else "iis"

    @property
    def is_usable(self) -> bool:
        return request_columns(self.fields).keys() >= {"time", "target"}

    def cut(self, lines: pl.DataFrame, reading: Reading) -> pl.DataFrame:
        if not self.is_usable:
            return lines.clear()
        wanted = {role: names[0] for role, names in request_columns(self.fields).items()}
        wanted |= {role: name.lower() for role, name in reading.own.items()}
        values = {
            role: col.text.list.get(self.fields.index(name), null_on_oob=True)
            for role, name in wanted.items()
            if name in self.fields
        }
        has_quotes = lines["text"].str.contains('"', literal=True).any()
        rows = lines.with_columns(text=_values(lines["text"], has_quotes))
        rows = rows.with_columns(width=col.text.list.len(), **values).drop("text")
        rows = rows.filter(width=len(self.fields))
        if self.name == "cloudfront":
            texts = rows.select("^(user_agent|cookie|forwarded_for)$")
            rows = rows.with_columns(per_value(one, _unquoted_twice, "%") for one in texts)
        else:
            agent = col("^user_agent$")
            spaced = agent.str.replace_all("+", " ", literal=True)
            # Inside quotes, a "+" is not a space.
            kept = pl.when(agent.str.starts_with('"')).then(agent).otherwise(spaced)
            rows = rows.with_columns(
                kept if has_quotes else spaced,
                col("^(cookie|forwarded_for)$").str.replace_all(r"([;,])\+", "$1 "),
            )
        if has_quotes:
            bare = col(values.keys()).str.strip_prefix('"').str.strip_suffix('"')
            rows = rows.with_columns(bare.str.replace_all('""', '"'))
        stamps = rows["date"] + " " + rows["time"]
        return rows.with_columns(time=read_times(stamps, "%Y-%m-%d %H:%M:%S%.f"))


def _values(text: pl.Series, has_quotes: bool) -> pl.Series | pl.Expr:
    """The values of each row, which are parted by tabs, or by spaces outside quotes."""
    if text.head(9).str.contains("\t").median():
        return text.str.split("\t")
    if not has_quotes:
        return text.str.split(" ")
    quoted = pl.when(text.str.contains(' "')).then(text).str.extract_all(_VALUE)
    return quoted.list.eval(pl.element().str.strip_suffix(" ")).fill_null(text.str.split(" "))


def _unquoted_twice(text: str) -> str:
    return unquote(unquote(text))


def with_dates(lines: pl.DataFrame, latest: pd.Timestamp) -> tuple[pl.DataFrame, pd.Timestamp]:
    """Rows with a ``date`` that follows their clocks on from ``latest``, and the time at their end.

    Rows are a little out of order, so only a step back of over an hour is one to the next day.
    """
    if pd.isna(latest):
        return lines.with_columns(date=pl.lit("")), latest
    clock = lines["text"].str.extract(r"(?:^|[ \t])(\d\d:\d\d)").str.to_time("%H:%M", strict=False)
    start = int(latest.timestamp())
    seconds = (clock.to_physical() // 10**9).forward_fill().fill_null(start)
    steps = (seconds - seconds.shift(fill_value=start) + _HOUR) % (24 * _HOUR) - _HOUR
    dates = pl.from_epoch(start + steps.cum_sum()).dt.strftime("%F")
    return lines.with_columns(date=dates), latest + pd.Timedelta(seconds=steps.sum())
