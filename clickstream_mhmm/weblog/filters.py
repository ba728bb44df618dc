"""The user's own filters, on any column of a log or a table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote

import polars as pl

from ..support.conditions import Conditions as Conditions
from ..support.conditions import condition_pairs
from .areas import Areas, rules_file, wildcard
from .logs.records import per_value
from .tables.table import frame_table, plain_name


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
    for column, pattern in condition_pairs("keep", saved.get("keep"), keep):
        kept.setdefault(spellings.setdefault(plain_name(column), column), []).append(pattern)
    dropped = enumerate(condition_pairs("drop", saved.get("drop"), drop), 1)
    return (
        *(Filter(f"keep: another {name}", True, name, tuple(kept[name])) for name in kept),
        *(Filter(f"drop {n}: by {name}", False, name, (one,)) for n, (name, one) in dropped),
    )


def filter_reasons(frame: pl.DataFrame, filters: Sequence[Filter]) -> pl.Series:
    """The first filter that removes each row, or null, as an Enum of the filters' steps."""
    steps = pl.Enum([one.step for one in filters])
    table = frame_table(frame, "The input")
    reasons = pl.Series("reason", dtype=steps).extend_constant(None, len(frame))
    for one in reversed(filters):
        reasons.scatter(one.removes(frame[table.column(one.column)]).arg_true(), one.step)
    return reasons
