"""Which column of a table holds what, according to a recipe."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import polars as pl

from ...support.notes import Option, Refusal
from ...support.words import in_words
from ..names import plain_name
from ..recipe import CLICKS, Recipe
from .table import ARROW, Table, as_numbers

# The table's own names of the columns that serve as "session", "time" and so on.
Roles: TypeAlias = dict[str, list[str]]

_ROLES = (
    "session",
    "page",
    "user",
    "address",
    "time",
    "order",
    "event_id",
    "sequence",
    "steps",
    "weight",
)


def named_columns(recipe: Recipe) -> list[str]:
    entries = (*_ROLES, "channels", "covariates", "categorical")
    return [name for entry in entries for name in getattr(recipe, entry)]


def roles_of(table: Table, recipe: Recipe) -> Roles:
    """The table's columns for each role that a recipe names."""
    runs = ("steps", "time") if recipe.steps else ()
    return {
        role: [column for name in names for column in step_columns(table, name, role in runs)]
        for role in _ROLES
        if (names := getattr(recipe, role))
    }


def check_roles(table: Table, recipe: Recipe, roles: Roles) -> None:
    """Refuse roles that do not say what each click is and whose, or that belong to two layouts."""
    if recipe.format == (CLICKS,):
        recipe.refuse("sequence steps sequence_separator", "with one row per click")
        has_visitors = "time" in roles and bool(roles.keys() & {"user", "address"})
        is_whole = "page" in roles and ("session" in roles or has_visitors)
    else:
        recipe.refuse("page order event_id", "with one row per session")
        is_whole = bool(roles.keys() & {"sequence", "steps"})
    if "steps" in roles:
        recipe.refuse("sequence sequence_separator", "with ", Option("steps"))
    if not is_whole:
        raise Refusal(
            f"Cannot tell how {table.name} holds its clicks. {table.describe()} Name them as ",
            Option("page"),
            " with ",
            Option("session"),
            ", or with ",
            Option("user"),
            " and ",
            Option("time"),
            "; or as ",
            Option("sequence"),
            " or ",
            Option("steps"),
            ". If the file has no header, add one, or give ",
            Option("header", False),
            " for one sequence per line.",
        )
    if "time" not in roles:
        recipe.refuse("time_format", "without time")


def described(table: Table, recipe: Recipe) -> list[str]:
    """The columns whose values go into the sessions, as covariates or channels."""
    saved = [] if is_session_table(table) else recipe.channels
    channels = [column for name in saved for column in step_columns(table, name)]
    return [*map(table.column, recipe.covariates + recipe.categorical), *channels]


def describe_columns(roles: Mapping[str, Sequence[str]]) -> str:
    def names(columns: Sequence[str]) -> str:
        return span(columns) if len(columns) > 3 else in_words(map(repr, columns))

    return f"Columns taken: {'; '.join(f'{names(roles[role])} as {role}' for role in roles)}."


def span(columns: Sequence[str]) -> str:
    return f"{columns[0]!r} to {columns[-1]!r}"


def is_session_table(table: Table) -> bool:
    """Whether ``session_table`` made it, so that every other column describes the sessions."""
    names = table.cells.columns
    return "session" in names and "clicks" in names and has_value_per_click(table, "sequence")


def has_value_per_click(table: Table, name: str) -> bool:
    cells = table.cells
    if cells.schema.get(name) != pl.String:
        return False
    return (cells[name].str.count_matches(ARROW) + 1 == as_numbers(cells["clicks"])).all()


def numbered_columns(table: Table) -> dict[str, list[str]]:
    """Each run of columns such as t0, t1, t2, by what their names share."""
    runs: dict[str, dict[int, str]] = defaultdict(dict)
    for name in table.cells.columns:
        if match := re.fullmatch(r"(\D*)(\d{1,6})(\D*)", name):
            stem = f"{match[1].rstrip('_. -')}{match[3]}".lower()
            runs[stem][int(match[2])] = name
    return {
        stem: [run[number] for number in sorted(run)]
        for stem, run in runs.items()
        if max(run) - min(run) == len(run) - 1 and len(run) > (1 if min(run) <= 1 else 2)
    }


def step_columns(table: Table, name: str, may_be_several: bool = True) -> list[str]:
    """The columns that a name stands for: one column, a run, or ``first:last``."""
    names = table.cells.columns
    first, _, last = name.partition(":")
    if may_be_several and name not in names:
        if first in names and last in names[names.index(first) :]:
            return names[names.index(first) : names.index(last) + 1]
        for stem, run in numbered_columns(table).items():
            if plain_name(stem) == plain_name(name):
                return run
    return [table.column(name)]
