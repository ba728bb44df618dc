"""The user's own filters, on any column of a log or a table."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias
from urllib.parse import unquote

import polars as pl

from ..support.notes import Option, Refusal
from .names import candidates, plain_name
from .privacy import MANY_VISITORS
from .recipe import NOT_SAVED, Names, Recipe, column_of
from .series import per_distinct, per_value, wildcard

_IDENTIFYING = ("client", "forwarded_for", "person", "session")


# It gives a column by its name.
ValuesOf: TypeAlias = Callable[[str], pl.Series]


def _matches(values: pl.Series, *conditions: str) -> pl.Series:
    patterns = [unquote(condition.partition("=")[2]) for condition in conditions]
    www = r"(?:www\.)?" if plain_name(column_of(conditions[0])) == "host" else ""
    zero = r"(?:\.0)?" if values.dtype.is_float() else ""
    regex = f"(?is)^{www}(?:{'|'.join(map(wildcard, patterns))}){zero}$"
    matches = per_distinct(values, lambda texts: per_value(texts, unquote, "%").str.contains(regex))
    # A missing value matches only the empty pattern, so that user=* means those logged in.
    return matches.fill_null("" in patterns)


def _removes(conditions: list[str], keeps: bool, values_of: ValuesOf) -> pl.Series:
    return _matches(values_of(column_of(conditions[0])), *conditions) != keeps


def filters_of(recipe: Recipe) -> dict[str, Callable[[ValuesOf], pl.Series]]:
    """Each filter's line in the funnel, which shows no pattern, and its test of the rows to remove.

    The values to keep in one column are alternatives.
    """
    for condition in recipe.keep + recipe.drop:
        if condition.endswith(NOT_SAVED):
            raise Refusal(
                f"The recipe filters rows by {column_of(condition)}. The values may name people, "
                "so they were not saved. Give them all again, as ",
                Option("keep" if condition in recipe.keep else "drop", f"{column_of(condition)}=…"),
                ", or delete that entry.",
                kind="filter not saved",
            )
    kept = defaultdict(list)
    for condition in recipe.keep:
        kept[plain_name(column_of(condition))].append(condition)
    filters: dict[str, Any] = {
        f"keep: another {column_of(some[0])}": partial(_removes, some, True)
        for some in kept.values()
    }
    for number, condition in enumerate(recipe.drop, 1):
        filters[f"drop {number}: by {column_of(condition)}"] = partial(_removes, [condition], False)
    return filters


def private_conditions(recipe: Recipe, values_of: ValuesOf, visitors: pl.Series) -> Names:
    """The conditions that may not be saved, with all others on the same columns.

    ``visitors`` has an entry for each row.
    """
    conditions = recipe.keep + recipe.drop
    ids = recipe.session + recipe.user + recipe.address
    private = set()
    for condition in conditions:
        column, _, pattern = condition.partition("=")
        values = values_of(column)
        identifies = values.name in ids or any(candidates(role, [column]) for role in _IDENTIFYING)
        is_shared = visitors.filter(_matches(values, condition)).n_unique() >= MANY_VISITORS
        if pattern.strip("*") and (identifies or not is_shared):
            private.add(column)
    return tuple(condition for condition in conditions if column_of(condition) in private)
