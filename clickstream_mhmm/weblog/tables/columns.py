"""Which column of a table holds what, according to a recipe."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain

from ...support.notes import Option, Refusal
from ...support.words import in_words
from ..names import plain_name
from ..recipe import CLICKS, Names, Recipe, as_names
from .table import CHANNEL_COLUMN, Table

ROLES = "session page user address time order event_id sequence steps weight".split()  # noqa: SIM905
_ENTRIES = [*ROLES, "covariates", "categorical"]


def named_columns(recipe: Recipe) -> list[str]:
    return [name for entry in [*_ENTRIES, "channels"] for name in getattr(recipe, entry)]


def resolved(table: Table, recipe: Recipe) -> Recipe:
    """The recipe with the table's own names of the columns, and each run of steps spelt out."""

    def columns(entry: str) -> Names:
        names = getattr(recipe, entry)
        if recipe.steps and entry in ("steps", "time"):
            return tuple(chain(*(step_columns(table, name) for name in names)))
        return as_names(map(table.column, names))

    return replace(recipe, **{entry: columns(entry) for entry in _ENTRIES})  # type: ignore[arg-type]


def check_roles(table: Table, recipe: Recipe) -> None:
    """Refuse roles that do not say what each click is and whose, or that belong to two layouts."""
    if recipe.format == (CLICKS,):
        recipe.refuse("sequence steps sequence_separator", "with one row per click")
        has_visitors = recipe.time and (recipe.user or recipe.address)
        is_whole = recipe.page and (recipe.session or has_visitors)
    else:
        recipe.refuse("page order event_id", "with one row per session")
        is_whole = recipe.sequence or recipe.steps
    if recipe.steps:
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
    if not recipe.time:
        recipe.refuse("time_format", "without time")


def channel_columns(table: Table, recipe: Recipe) -> dict[str, Sequence[str]]:
    """The columns of each channel. A saved table gives all its own, unless some are named."""
    if not table.is_saved:
        return {name: step_columns(table, name) for name in recipe.channels}
    saved = (name for name in table.cells.columns if name.startswith(CHANNEL_COLUMN))
    names = recipe.channels or [name.removeprefix(CHANNEL_COLUMN) for name in saved]
    return {name: [table.column(CHANNEL_COLUMN + name)] for name in names}


def described(table: Table, recipe: Recipe) -> list[str]:
    """The columns whose values go into the sessions, as covariates or channels."""
    channels = channel_columns(table, recipe).values()
    return list(chain(recipe.covariates, recipe.categorical, *channels))


def describe_columns(roles: Mapping[str, Sequence[str]]) -> str:
    taken = (f"{span(names)} as {role}" for role, names in roles.items() if names)
    return f"Columns taken: {'; '.join(taken)}."


def span(names: Sequence[str]) -> str:
    return f"{names[0]!r} to {names[-1]!r}" if len(names) > 3 else in_words(map(repr, names))


def numbered_columns(table: Table) -> dict[str, list[str]]:
    """Each run of columns such as t0, t1, t2, by what their names share."""
    runs: dict[str, dict[int, str]] = defaultdict(dict)
    for name in table.cells.columns:
        if match := re.fullmatch(r"(\D*?)[_. -]*(\d{1,6})(\D*)", name):
            before, number, after = match.groups()
            runs[(before + after).lower()][int(number)] = name
    return {
        stem: list(map(run.__getitem__, sorted(run)))
        for stem, run in runs.items()
        if max(run) - min(run) + 1 == len(run) > (1 if min(run) <= 1 else 2)
    }


def step_columns(table: Table, name: str) -> list[str]:
    """The columns that a name stands for: one column, a run, or ``first:last``."""
    names = table.cells.columns
    first, _, last = name.partition(":")
    if name not in names:
        if first in names and last in names[names.index(first) :]:
            return names[names.index(first) : names.index(last) + 1]
        for stem, run in numbered_columns(table).items():
            if plain_name(stem) == plain_name(name):
                return run
    return [table.column(name)]
