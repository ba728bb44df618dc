"""The user's own filters, on any column of a log or a table."""

from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import unquote

import polars as pl

from ..support.notes import Option, Refusal
from .names import candidates, plain_name
from .privacy import MANY_VISITORS
from .recipe import NOT_SAVED, Names, Recipe, column_of
from .series import per_distinct, per_value, wildcard

_IDENTIFYING = ("client", "forwarded_for", "person", "session")


class Filter(NamedTuple):
    """Conditions on one column. ``step`` is their line in the funnel, and shows no pattern."""

    step: str
    keeps: bool
    column: str
    conditions: Names

    def removes(self, values: pl.Series) -> pl.Series:
        return _matches(values, *self.conditions) != self.keeps


def _matches(values: pl.Series, *conditions: str) -> pl.Series:
    patterns = [unquote(condition.partition("=")[2]) for condition in conditions]
    www = r"(?:www\.)?" if plain_name(column_of(conditions[0])) == "host" else ""
    zero = r"(?:\.0)?" if values.dtype.is_float() else ""
    regex = f"(?is)^{www}(?:{'|'.join(map(wildcard, patterns))}){zero}$"
    matches = per_distinct(values, lambda texts: per_value(texts, unquote, "%").str.contains(regex))
    # A missing value matches only the empty pattern, so that user=* means those logged in.
    return matches.fill_null("" in patterns)


def filters_of(recipe: Recipe) -> list[Filter]:
    """A recipe's filters in order. The values to keep in one column are alternatives."""
    for option in ("keep", "drop"):
        for condition in getattr(recipe, option):
            if condition.endswith(NOT_SAVED):
                column = column_of(condition)
                raise Refusal(
                    f"The recipe filters rows by {column}. The values may name people, so they "
                    "were not saved. Give them all again, as ",
                    Option(option, f"{column}=…"),
                    ", or delete that entry.",
                    kind="filter not saved",
                )
    kept: dict[str, list[str]] = {}
    for condition in recipe.keep:
        kept.setdefault(plain_name(column_of(condition)), []).append(condition)
    filters = []
    for conditions in kept.values():
        column = column_of(conditions[0])
        filters.append(Filter(f"keep: another {column}", True, column, tuple(conditions)))
    for number, condition in enumerate(recipe.drop, 1):
        column = column_of(condition)
        filters.append(Filter(f"drop {number}: by {column}", False, column, (condition,)))
    return filters


def private_conditions(
    recipe: Recipe, values_of: Callable[[str], pl.Series], visitors: pl.Series
) -> Names:
    """The conditions that may not be saved, with all others on the same columns.

    ``values_of`` gives a column by its name, and ``visitors`` has an entry for each of its rows.
    """
    conditions = recipe.keep + recipe.drop
    ids = recipe.session + recipe.user + recipe.address
    private = set()
    for condition in conditions:
        column, _, pattern = condition.partition("=")
        values = values_of(column)
        identifies = values.name in ids or any(candidates(r, [column]) for r in _IDENTIFYING)
        is_shared = visitors.filter(_matches(values, condition)).n_unique() >= MANY_VISITORS
        if pattern.strip("*") and (identifies or not is_shared):
            private.add(column)
    return tuple(condition for condition in conditions if column_of(condition) in private)
