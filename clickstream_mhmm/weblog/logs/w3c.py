"""The W3C extended format of IIS and CloudFront, whose directives describe the rows below them."""

import re
from dataclasses import dataclass, field, replace
from datetime import timedelta

import pandas as pd
import polars as pl

from ..names import request_columns
from ..times import read_times
from .formats import TEXT
from .records import Reading


@dataclass(frozen=True)
class W3C:
    """The rows under a ``#Fields`` line. Without a column for it, they have the ``date``.

    That is the day of ``latest``, which starts at ``#Date`` and follows the rows past midnight.
    """

    fields: tuple[str, ...]
    date: str = ""
    latest: pd.Timestamp | None = field(default=None, compare=False)

    @property
    def name(self) -> str:
        its_own = any(name.startswith(("x-edge-", "x-host-header")) for name in self.fields)
        return "cloudfront" if its_own else "iis"

    @property
    def positions(self) -> dict[str, int]:
        """Where each field of a request stands in a row."""
        found = request_columns(self.fields)
        return {role: self.fields.index(names[0]) for role, names in found.items()}

    @property
    def is_usable(self) -> bool:
        return self.positions.keys() >= {"time", "target"}

    def cut(self, lines: pl.DataFrame, reading: Reading) -> pl.DataFrame:
        at = {name: at for at, name in enumerate(self.fields)}
        own = {to: at[name.lower()] for to, name in reading.own.items() if name.lower() in at}
        positions = self.positions | own
        if not lines["text"].str.contains('[\t"]').any():
            found = self._pick(lines, TEXT.str.split(" "), positions)
        else:
            tabbed = TEXT.str.contains("\t", literal=True)
            tokens = TEXT.str.extract_all(r'"(?:[^"]|"")*"(?: |$)|[^ ]+')
            quoted = TEXT.str.contains(' "', literal=True)
            splits = (
                (tabbed, TEXT.str.split("\t")),
                (~tabbed & quoted, tokens.list.eval(pl.element().str.strip_suffix(" "))),
                (~tabbed & ~quoted, TEXT.str.split(" ")),
            )
            found = pl.concat(self._pick(lines.filter(rows), by, positions) for rows, by in splits)
            # The quotes of an agent stay for now: inside them a "+" is not a space.
            found = found.with_columns(pl.exclude("line", "user_agent").str.strip_chars('"'))
        date = pl.col("date") if "date" in found else pl.lit(self.date)
        stamps = found.select(date + " " + pl.col("time")).to_series()
        return found.with_columns(time=read_times(stamps, "%Y-%m-%d %H:%M:%S%.f"))

    def _pick(self, lines: pl.DataFrame, split: pl.Expr, positions: dict[str, int]) -> pl.DataFrame:
        rows = lines.select("line", split)
        values = {f: TEXT.list.get(at, null_on_oob=True) for f, at in positions.items()}
        return rows.select("line", **values).filter(rows["text"].list.len() == len(self.fields))


def headers(lines: pl.DataFrame, before: W3C | None) -> dict[int, W3C]:
    """The formats that start in a block, by the number of the line that they follow."""
    header = before or W3C(())
    events = TEXT.str.starts_with("#")
    directives = lines.filter(events)["text"].str.to_lowercase()
    is_dateless = ~directives.str.contains(r"\bdate\b") & directives.str.starts_with("#fields:")
    tens_of_minutes = TEXT.str.extract(r"(?:^|[ \t])(\d\d:\d)\d")
    if is_dateless.any() or (before and "date" not in before.fields):
        events |= tens_of_minutes.ne_missing(tens_of_minutes.shift())
    changes: dict[int, W3C] = {}
    for text, line, clock in lines.filter(events).with_columns(clock=tens_of_minutes).iter_rows():
        if directive := re.match(r"#(fields|date):\s*(\S.*)", text.lower()):
            if directive[1] == "fields":
                header = replace(header, fields=tuple(directive[2].split()))
            elif not pd.isna(start := pd.to_datetime(directive[2].upper(), errors="coerce")):
                header = replace(header, latest=start.tz_localize(None))
        elif text.startswith("#") or not clock or header.latest is None:
            continue
        else:
            # Lines are a little out of order, so only a long step back is the next day.
            earliest = header.latest - timedelta(hours=1)
            time = earliest.normalize() + timedelta(
                hours=int(clock[:2]), minutes=10 * int(clock[3])
            )
            header = replace(header, latest=time if time >= earliest else time + timedelta(days=1))
        if header.fields:
            is_dated = "date" in header.fields or header.latest is None
            header = replace(header, date="" if is_dated else f"{header.latest:%Y-%m-%d}")
            changes[line if directive else line - 1] = header
    return changes
