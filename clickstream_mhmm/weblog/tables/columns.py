"""Which column of a table holds what: as the user names them, or else by their usual names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import polars as pl

from ...support.notes import Note, Option, Refusal
from ...support.words import in_words, listed
from .table import ARROW, Table, as_numbers, is_usual, numbered, plain_name

Names: TypeAlias = Sequence[str] | str | None
# The table's own names of the columns that serve as "session", "time" and so on.
Roles: TypeAlias = dict[str, list[str]]

_NAMED_ROLES = ("session", "user", "time", "order", "page", "sequence", "weight")


@dataclass(frozen=True)
class Columns:
    """The arguments of ``read_events`` that say how a table is laid out."""

    session: Names = None
    user: Names = None
    time: Names = None
    order: str | None = None
    page: str | None = None
    sequence: str | None = None
    steps: Names = None
    channels: Names = None
    covariates: Names = None
    categorical: Names = None
    weight: str | None = None
    time_format: str | None = None
    decimal: str | None = None
    separator: str | None = None
    sequence_separator: str | None = None
    header: bool | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise Refusal(Option("decimal"), f" must be '.' or ','; got {self.decimal!r}.")
        if len(as_names(self.time)) > 2:
            raise Refusal(
                "As ", Option("time"), " give one column, or two: the date, then the time of day."
            )

    def named(self) -> list[str]:
        roles = (*_NAMED_ROLES, "steps", "channels", "covariates", "categorical")
        return [name for role in roles for name in as_names(getattr(self, role))]

    def kept(self) -> list[str]:
        return as_names(self.covariates) + as_names(self.categorical)

    def refuse(self, names: str, because: str) -> None:
        for name in names.split():
            if getattr(self, name) is not None:
                raise Refusal("The option ", Option(name), " cannot be used ", because, ".")


def as_names(names: Names) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str | int) else list(names)


def find_columns(table: Table, given: Columns) -> Roles:
    """The columns in use. Those of a table with one row per click include a ``page``."""
    roles = {
        role: list(map(table.column, names))
        for role in _NAMED_ROLES
        if (names := as_names(getattr(given, role)))
    }
    if _has_row_per_click(table, given, roles):
        given.refuse("sequence steps sequence_separator", "with one row per click")
        _guess_for_clicks(table, given, roles)
    else:
        _guess_for_sessions(table, given, roles)
    if "time" not in roles:
        given.refuse("time_format", "without time")
    return roles


def _has_row_per_click(table: Table, given: Columns, roles: Roles) -> bool:
    if roles.keys() & {"time", "order", "page"}:
        return True
    if as_names(given.steps) or given.sequence or is_session_table(table):
        return False
    runs = numbered_columns(table)
    if not runs and not table.candidates("sequence"):
        return True
    # A column "sequence" may number the clicks, and x1 and x2 may describe them.
    in_runs = {name for run in runs.values() for name in run}
    ids = roles.get("session") or table.candidates("session")
    has_users = "user" in roles or any(map(table.candidates, ("user", "client")))
    return bool(set(table.candidates("page")) - in_runs) and (
        (has_users and bool(set(table.candidates("time")) - in_runs))
        or any(table.cells[name].is_duplicated().any() for name in ids)
    )


def _guess_for_clicks(table: Table, given: Columns, roles: Roles) -> None:
    # To name the user alone is to ask for sessions by the timeout.
    if "user" not in roles or not ("time" in roles or any(map(table.candidates, ("time", "date")))):
        _guess(table, roles, "session")
    described = list(map(table.column, given.kept() + as_names(given.channels)))
    pages = table.candidates("page")
    _guess(table, roles, "page", [name for name in pages if name not in described] or pages)
    _guess_user(table, roles)
    _guess(table, roles, "time")
    if "time" not in roles:
        _guess(table, roles, "order")
    else:  # here an order only breaks ties, which is no reason to ask or to stop
        complete = (n for n in table.candidates("order") if not table.numbers(n).has_nulls())
        _guess(table, roles, "order", list(complete)[:1])
    if not {"session", "order"} <= roles.keys():
        _guess(table, roles, "time", table.candidates("date"))
    has_visitors = "time" in roles and bool(roles.keys() & {"user", "address"})
    if "page" not in roles or not ("session" in roles or has_visitors):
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
            kind="unknown columns",
        )


def _guess_for_sessions(table: Table, given: Columns, roles: Roles) -> None:
    if names := as_names(given.steps):
        given.refuse("sequence sequence_separator", Note("with ", Option("steps")))
        roles["steps"] = [column for name in names for column in step_columns(table, name)]
    else:
        _guess(table, roles, "sequence")
    runs = numbered_columns(table)
    if not roles.keys() & {"steps", "sequence"}:
        channels = list(map(plain_name, as_names(given.channels)))
        stems = [stem for stem in runs if plain_name(stem) not in channels] or list(runs)
        stems = [stem for stem in stems if is_usual("steps", stem)] or stems
        if len(stems) > 1:
            choices = in_words((f"{stem!r} ({_span(runs[stem])})" for stem in stems), "or")
            raise Refusal(
                f"{table.name} has several runs of columns. As ",
                Option("steps"),
                f" give {choices}.",
            )
        roles["steps"] = runs[stems[0]]
    for stem, run in runs.items():
        is_beside = len(run) == len(roles.get("steps", ())) and run != roles["steps"]
        if is_beside and is_usual("time", stem):
            roles.setdefault("time", run)
    _guess(table, roles, "session", (table.candidates("session") + table.candidates("id"))[:1])
    if not is_session_table(table):
        _guess_user(table, roles)
    elif "weight" in table.cells:
        roles.setdefault("weight", ["weight"])


def _guess(table: Table, roles: Roles, role: str, names: list[str] | None = None) -> None:
    """Take the one column of a usual name, and ask if others would give another result."""
    taken = {name for columns in roles.values() for name in columns}
    names = [n for n in (table.candidates(role) if names is None else names) if n not in taken]
    if role in roles or not names:
        return
    if len(names) > 1:
        names = [name for name in names if table.cells[name].n_unique() > 1] or names
    first, *others = (table.cells[name] for name in names)
    if not all(map(first.equals, others)):
        remedy = Note("Name one as ", Option(role))
        if role == "user" and "session" in roles:
            remedy = Note(*remedy.parts, ", together with ", Option("session", roles["session"][0]))
        raise Refusal(
            f"In {table.name}, {role} could be any of {listed(names)}. ", *remedy.parts, "."
        )
    roles[role] = names[:1]


def _guess_user(table: Table, roles: Roles) -> None:
    """A named person, with the address as a stand-in for rows that name none."""
    names = [name for name in table.candidates("user") if table.cells[name].count()]
    if "user" not in roles and len(names) > 1:
        # A login is blank for most visitors, where a cookie is not.
        fewest = min(table.cells[name].null_count() for name in names)
        names = [name for name in names if table.cells[name].null_count() == fewest]
        keys = [[*roles.get("session", []), name] for name in names]
        first, *others = (numbered(table.cells.select(key))[0] for key in keys)
        names = names[:1] if all(map(first.equals, others)) else names
    if "user" not in roles:
        _guess(table, roles, "address", table.candidates("client")[:1])
    _guess(table, roles, "user", names)


def describe_columns(roles: Roles) -> str:
    def names(columns: list[str]) -> str:
        return _span(columns) if len(columns) > 3 else in_words(map(repr, columns))

    return f"Columns taken: {'; '.join(f'{names(roles[role])} as {role}' for role in roles)}."


def _span(columns: list[str]) -> str:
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


def step_columns(table: Table, name: str) -> list[str]:
    """The columns that a name stands for: one column, a run, or ``first:last``."""
    names = table.cells.columns
    (first, _, last) = str(name).partition(":")
    if name not in names:
        if first in names and last in names[names.index(first) :]:
            return names[names.index(first) : names.index(last) + 1]
        for stem, run in numbered_columns(table).items():
            if plain_name(stem) == plain_name(str(name)):
                return run
    return [table.column(name)]
