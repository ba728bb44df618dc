"""The user's own filters, on any column of a log or a table."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias
from urllib.parse import unquote

import polars as pl

from ..support.notes import Option, Refusal
from .areas import Areas, rules_file, wildcard
from .logs.records import per_value
from .tables.table import frame_table, plain_name

Conditions: TypeAlias = str | Sequence[str] | Mapping[str, object] | None


@dataclass(frozen=True)
class Filter:
    """``step`` is its line in the funnel. It never shows the patterns, which may name a person."""

    step: str
    keeps: bool
    column: str
    patterns: tuple[str, ...] = field(repr=False)

    def removes(self, values: pl.Series) -> pl.Series:
        choices = "|".join(wildcard(unquote(pattern)) for pattern in self.patterns)
        text = per_value(values.cast(pl.String), unquote, "%")
        if values.dtype.is_float():
            text = text.str.strip_suffix(".0")
        www = r"(?:www\.)?" if plain_name(self.column) == "host" else ""
        # A missing value matches only the empty pattern, so that user=* means those logged in.
        matches = text.str.contains(f"(?is)^{www}(?:{choices})$")
        return matches.fill_null("" in self.patterns) != self.keeps


def read_filters(keep: Conditions, drop: Conditions, areas: Areas = None) -> tuple[Filter, ...]:
    """The filters of a rules file, then those given. Values to keep in one column are choices."""
    saved = rules_file(areas)
    kept: dict[str, list[str]] = {}
    spellings: dict[str, str] = {}
    for column, pattern in _pairs("keep", saved.get("keep"), keep):
        kept.setdefault(spellings.setdefault(plain_name(column), column), []).append(pattern)
    dropped = enumerate(_pairs("drop", saved.get("drop"), drop), 1)
    return (
        *(Filter(f"keep: another {name}", True, name, tuple(kept[name])) for name in kept),
        *(Filter(f"drop {n}: by {name}", False, name, (one,)) for n, (name, one) in dropped),
    )


def _pairs(option: str, *given: Conditions) -> Iterator[tuple[str, str]]:
    for conditions in filter(None, given):
        if isinstance(conditions, Mapping):
            for column, values in conditions.items():
                for value in values if isinstance(values, list | tuple | set) else [values]:
                    if isinstance(value, Mapping):
                        raise ValueError(f"Under {option}, put quotes around a dotted column name.")
                    yield column, str(value)
            continue
        for condition in [conditions] if isinstance(conditions, str) else conditions:
            if not (parts := re.fullmatch(r"(?s)([^=]+)=(.*)", str(condition))):
                raise Refusal(
                    "Write a filter as COLUMN=VALUE, as in ", Option(option, "path=/shop/*"), "."
                )
            yield parts[1].strip(), parts[2].strip()


def filter_reasons(frame: pl.DataFrame, filters: Sequence[Filter]) -> pl.Series:
    """The first filter that removes each row, or null, as an Enum of the filters' steps."""
    steps = pl.Enum([one.step for one in filters])
    table = frame_table(frame, "The input")
    reasons = pl.Series("reason", dtype=steps).extend_constant(None, len(frame))
    for one in reversed(filters):
        reasons.scatter(one.removes(frame[table.column(one.column)]).arg_true(), one.step)
    return reasons
