"""Applying the rules that judge behaviour, and listing what each of them finds."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl
from polars import col

from ...support.notes import Note, Option
from ..privacy import shared_values
from ..recipe import Finding, Recipe
from . import pages, robots

# Stands for every shape or agent that too few visitors share for it to be named.
OTHERS = "(those of under five visitors)"
_SUSPECT_SHARE = 0.01
# These rules condemn a whole shape, which takes five visitors' evidence.
BY_SHAPE = ("parts", "forwards")

# Each rule, and the column by which its findings are listed. What a browser does by itself goes
# first, so that it cannot make its owner look like a robot.
RULES: dict[str, tuple[Callable[[pl.DataFrame], pl.DataFrame], str]] = {
    "parts": (pages.parts, "shape"),
    "bursts": (pages.bursts, "shape"),
    "forwards": (pages.forwards, "shape"),
    "heartbeats": (pages.heartbeats, "shape"),
    "robots-txt": (robots.robots_txt, "user_agent"),
    "speed": (robots.speed, "user_agent"),
    "agent-changes": (robots.agent_changes, "user_agent"),
    "disguises": (robots.disguises, "user_agent"),
}


def judge(
    views: pl.DataFrame, rule: str, recipe: Recipe, n_would_be: int
) -> tuple[pl.Series, Recipe]:
    """The ``held`` numbers of the views that a rule removes, and the recipe with its findings.

    A recipe that is not complete first gets the rule's entry: the shapes or agents of the guilty.
    Only what is listed there goes. What is guilty and not listed is a suspect.
    """
    test, column = RULES[rule]
    rows = views.select("held", "visitor", name=column, suspect=False)
    rows = rows.with_columns(test(views).fill_null(False))
    doubtful = rows.filter(col.guilty | col.suspect)
    is_shared = col.name.is_in(shared_values(*doubtful["name", "visitor"]).implode())
    if not recipe.format:
        names = [name for name, _ in _counted(doubtful.filter("guilty", is_shared))]
        names += [] if rule in BY_SHAPE else [OTHERS]
        recipe = replace(recipe, removed={**recipe.removed, rule: tuple(names)})
    if rule in recipe.skip:
        return rows["held"].clear(), recipe
    is_listed = col.name.is_in(recipe.removed.get(rule, ()))
    shown = pl.when(is_listed | is_shared).then("name").otherwise(pl.lit(OTHERS))
    # A listed name makes its views liable. Under OTHERS, only the guilty go.
    liable = pl.when(is_listed).then(pl.coalesce("^liable$", "guilty")).otherwise("guilty")
    gone = rows.with_columns(shown, liable=liable).filter(is_listed, "liable")
    found = [Finding(rule, what, n, n / n_would_be, "") for what, n in _counted(gone)]
    for what, n in _counted(doubtful.filter(is_shared, ~is_listed)):
        if n >= _SUSPECT_SHARE * n_would_be:
            found.append(Finding(rule, what, n, n / n_would_be, _remedy(rule, what)))
    return gone["held"], replace(recipe, findings=(*recipe.findings, *found))


def _counted(rows: pl.DataFrame) -> list[tuple[str, int]]:
    """Each name with its count, the commonest first."""
    return rows.group_by("name").len().sort("len", "name", descending=[True, False]).rows()


def _remedy(rule: str, name: str) -> str:
    """How to remove a suspect. Only a disguise makes all requests of its agent a robot's."""
    if rule == "disguises":
        return Note("give ", Option("drop", f"agent={name}"))
    return f"add {name!r} to {rule}, under [removed] in the recipe"
