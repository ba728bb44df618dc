"""Inferring how a table holds its clicks. Where two readings differ, it asks."""

import re
from dataclasses import replace

import polars as pl

from ...support.notes import Note, Option, Refusal
from ...support.words import in_words, listed
from ..names import candidates, plain_name
from ..privacy import MANY_VISITORS
from ..recipe import CLICKS, SESSIONS, Recipe
from ..series import changes
from .columns import (
    Roles,
    described,
    is_session_table,
    numbered_columns,
    roles_of,
    span,
)
from .keys import has_several, read_ids
from .table import ARROW, Table, numbered
from .times import CLOCK, DATE, click_times, infer_time_format, is_clock, joined_times
from .wide import infer_mark

_EPOCH = r"^1\d{9}(\d{3}){0,2}$"


def infer_table(table: Table, given: Recipe) -> Recipe:
    """The complete recipe for a table, with what was ``given`` as it is."""
    roles = roles_of(table, given)
    if _has_row_per_click(table, given, roles):
        recipe = _for_clicks(table, given, roles)
    else:
        recipe = _for_sessions(table, given, roles)
    taken = [*described(table, given), *(name for names in roles.values() for name in names)]
    if not is_session_table(table):
        unused = [n for n in _holding(table, f"{CLOCK}|{DATE}|{_EPOCH}") if n not in taken]
        if unused:
            fact = f"Not used, although it may hold times: {listed(unused, 3)}. If it is the "
            table.notes.append(Note(fact, "time of the clicks, name it as ", Option("time"), "."))
        if "weight" in table.cells and "weight" not in taken:
            table.notes.append(
                "Each session counts once: the column 'weight' was not named as such."
            )
    codes = [name for name in map(table.column, given.covariates) if _is_code(table, name)]
    if "steps" in roles:  # a run goes by its name, since the next export may have more columns
        roles = {role: names for role, names in roles.items() if role not in ("steps", "time")}
    return recipe.with_options(**roles, categorical=[*given.categorical, *codes])


def _is_code(table: Table, name: str) -> bool:
    is_named_so = candidates("code", [name]) or re.search(r"(?i)(\b|_)(id|code)$", name)
    is_code = is_named_so and table.numbers(name).count()
    if is_code:
        table.notes.append(f"By its name, {name!r} holds categories and no amounts.")
    return bool(is_code)


def _holding(table: Table, pattern: str) -> list[str]:
    """The columns in which most of some values, as text, match a pattern."""
    sample = table.cells.gather_every(len(table.cells) // 50 + 1).select(~pl.selectors.nested())
    texts = (values for values in sample if values.dtype not in (pl.Duration, pl.Binary, pl.Object))
    return [t.name for t in texts if 2 * t.cast(pl.String).str.contains(pattern).sum() > t.count()]


def _has_row_per_click(table: Table, given: Recipe, roles: Roles) -> bool:
    if roles.keys() & {"time", "order", "page"}:
        return True
    if given.steps or given.sequence or is_session_table(table):
        return False
    ids = roles.get("session") or table.candidates("session")[:1]
    users = roles.get("user") or table.candidates("person") or table.candidates("client")
    in_runs = {name for run in numbered_columns(table).values() for name in run}
    pages = [name for name in table.candidates("page") if name not in in_runs]
    has_times = bool(set(table.candidates("time")) - in_runs)
    journeys = [name for name in pages if name in _holding(table, ARROW)]
    if not (in_runs or journeys or table.candidates("sequence")):
        return True
    # A column "sequence" may number the clicks, and x1 and x2 may describe them.
    ids_repeat = ids and table.cells.select(dict.fromkeys(ids + users).keys()).is_duplicated().any()
    if (ids_repeat and (pages or has_times)) or (pages and users and has_times):
        return True
    _guess(table, roles, "sequence", journeys)
    return False


def _for_clicks(table: Table, given: Recipe, roles: Roles) -> Recipe:
    kept = described(table, given)
    # To name the user alone is to ask for sessions by the timeout.
    if "user" not in roles or not ("time" in roles or table.candidates("time") or _dates(table)):
        _guess(table, roles, "session")
    pages = table.candidates("page")
    _guess(table, roles, "page", [name for name in pages if name not in kept] or pages)
    _guess_user(table, given, roles)
    _guess_time(table, given, roles)
    if "time" not in roles:
        _guess(table, roles, "order")
    else:  # here an order only breaks ties, which is no reason to ask or to stop
        complete = (n for n in table.candidates("order") if not table.numbers(n).has_nulls())
        _guess(table, roles, "order", list(complete)[:1])
    # An id that many rows share is the kind of an event.
    events = (
        n for n in table.candidates("event_id") if 2 * table.cells[n].n_unique() > len(table.cells)
    )
    _guess(table, roles, "event_id", list(events)[:1])
    _ask_about_other_events(table, given, [*roles.get("page", ()), *kept])
    time_format = _settle_time(table, given, roles) if "time" in roles else given.time_format
    return replace(given, format=(CLICKS,), time_format=time_format)


def _ask_about_other_events(table: Table, given: Recipe, used: list[str]) -> None:
    """A tracker repeats the page in every event, such as a scroll, that happens on it."""
    for name in set(table.candidates("page")) - {*used, *map(table.column, given.filtered)}:
        kinds = table.cells.select(name).unique().to_series()
        if kinds.dtype == pl.String and len(kinds) > 1:
            for kind in kinds.filter(kinds.str.contains(r"(?i)^\$?page.?view$")):
                raise Refusal(
                    f"In {table.name}, {name!r} shows other events than page views. Give ",
                    Option("keep", f"{name}={kind}"),
                    " for the views alone, or ",
                    Option("keep", f"{name}=*"),
                    " for all.",
                )


def _dates(table: Table) -> list[str]:
    """The column of dates, or those of the year, month and day."""
    parts = [name for part in ("year", "month", "day") for name in table.candidates(part)[:1]]
    return table.candidates("date")[:1] or (parts if len(parts) == 3 else [])


def _guess_time(table: Table, given: Recipe, roles: Roles) -> None:
    """The column of a usual name, or else the one that holds times. A clock gets its date."""
    _guess(table, roles, "time")
    moments = _holding(table, CLOCK)
    dates = _dates(table) or [name for name in _holding(table, DATE) if name not in moments][:1]
    keys = roles.get("session") or roles.get("user") or roles.get("address")
    if keys and "time" not in roles and (dates or not (given.order or table.candidates("order"))):
        # What is the same throughout a session, as the time of signing up is, describes it.
        n_keys = table.cells.select(keys).n_unique() if moments else 0
        names = [n for n in moments if n not in [*described(table, given), *keys, *dates]]
        names = [n for n in names if table.cells.select(*keys, n).n_unique() > n_keys]
        _guess(table, roles, "time", [n for n in names if dates or not is_clock(table.cells[n])])
    if "time" not in roles and _dates(table):
        clock = [
            name for part in ("hour", "minute", "second") for name in table.candidates(part)[:1]
        ]
        roles["time"] = dates + (clock if len(clock) > 1 else [])
    elif len(times := roles.get("time", [])) == 1 and times != dates:
        values = table.cells[times[0]]
        is_fraction = given.time_format == "excel" and (table.numbers(times[0]) < 1).all()
        roles["time"] = dates + times if is_fraction or is_clock(values) else times


def _settle_time(table: Table, given: Recipe, roles: Roles) -> str | None:
    """The spelling of the times, which are given up if they are in doubt and an order is not.

    A column that is only called time may hold anything, such as the time spent on the page.
    """
    names = roles["time"]
    has_order = not given.time and {"session", "order"} <= roles.keys()
    try:
        time_format = given.time_format or infer_time_format(
            joined_times(table.cells[names]), table.points
        )
        times = click_times(table if has_order else table.head(100), names, time_format)
    except ValueError:
        # A position may be that of a link in a list.
        is_sure = has_order and (given.order or roles["order"][0].lower() != "position")
        if given.time_format or not is_sure:
            raise
        return _without_times(table, roles)
    if times.dtype != pl.Duration:
        return time_format
    if "session" not in roles and not given.time_format and (dates := table.candidates("date")):
        raise Refusal(
            f"In {table.name}, {names[0]!r} could be seconds or a time of day. Give ",
            Option("time_format", "s"),
            f"; or name {dates[0]!r} and it as ",
            Option("time"),
            ", with their ",
            Option("time_format"),
            ".",
        )
    if not has_order:
        return time_format
    owner = numbered(table.cells[list(dict.fromkeys(roles["session"] + roles.get("user", [])))])[0]
    clicks = pl.DataFrame(
        {"owner": owner, "order": table.numbers(roles["order"][0]), "time": times}
    )
    if (
        clicks.sort(pl.all())
        .filter(~changes("owner"), pl.col("time").diff().to_physical() < 0)
        .is_empty()
    ):
        return time_format
    if not given.order:
        raise Refusal(
            f"In {table.name}, {names[0]!r} and {roles['order'][0]!r} put the clicks in "
            "different orders. Name the right one, as ",
            Option("time"),
            " or as ",
            Option("order"),
            ".",
        )
    return _without_times(table, roles)


def _without_times(table: Table, roles: Roles) -> str | None:
    table.notes.append(f"{roles.pop('time')[0]!r} is not used: it is not clearly the clicks' time.")
    return None


def _for_sessions(table: Table, given: Recipe, roles: Roles) -> Recipe:
    if not given.steps:
        _guess(table, roles, "sequence")
    runs = numbered_columns(table)
    if not roles.keys() & {"steps", "sequence"}:
        channels = list(map(plain_name, given.channels))
        stems = [stem for stem in runs if plain_name(stem) not in channels] or list(runs)
        stems = candidates("steps", stems) or stems
        if len(stems) > 1:
            in_runs = [n for n in table.cells.columns if any(n in runs[stem] for stem in stems)]
            choices = [f"{stem!r} ({span(runs[stem])})" for stem in stems[:4]]
            choices.append(f"'{in_runs[0]}:{in_runs[-1]}' (all of them)")
            raise Refusal(
                f"{table.name} has several runs of columns. As ",
                Option("steps"),
                f" give {in_words(choices, 'or')}.",
            )
        roles["steps"] = runs[stems[0]]
        given = replace(given, steps=(f"{stems[0]}#",))
    recipe = replace(given, format=(SESSIONS,))
    for stem in candidates("time", runs)[:1]:
        run = runs[stem]
        if len(run) == len(roles.get("steps", ())) and run != roles["steps"]:
            roles["time"] = run
            times = table.cells.select(pl.col(run).cast(pl.String)).unpivot()["value"].alias(run[0])
            recipe = recipe.with_options(
                time=f"{stem}#", time_format=given.time_format or infer_time_format(times)
            )
    ids = [name for name in table.cells.columns if plain_name(name) == "id"]
    _guess(table, roles, "session", (table.candidates("session") + ids)[:1])
    if is_session_table(table):
        _guess(table, roles, "weight", ["weight"] if "weight" in table.cells else [])
        return replace(recipe, sequence_separator=ARROW)
    _guess_user(table, given, roles)
    if "sequence" in roles and not given.sequence_separator:
        recipe = replace(recipe, sequence_separator=infer_mark(table, roles["sequence"][0]))
    return recipe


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
        fact = f"In {table.name}, {role} could be any of {listed(names)}. Name one as "
        needs_session = role == "user" and "session" in roles
        more = (", together with ", Option("session", roles["session"][0])) if needs_session else ()
        raise Refusal(fact, Option(role), *more, ".")
    roles[role] = names[:1]


def ids_of(role: str, table: Table, given: Recipe) -> list[str]:
    """The columns named like such ids. A covariate "visitor" of few values is a kind of visitor."""
    kept = described(table, given)
    names = table.candidates(role)
    return [n for n in names if n not in kept or table.cells[n].n_unique() >= MANY_VISITORS]


def _names_somebody(table: Table, name: str) -> bool:
    return any(read_ids(part, [name])["id"].count() for part in (table.head(1000), table))


def _guess_user(table: Table, given: Recipe, roles: Roles) -> None:
    """A named person, with the address as a stand-in for rows that name none."""
    if "user" in roles:
        return
    persons = ids_of("person", table, given)
    names = [name for name in persons if _names_somebody(table, name)]
    if len(names) > 1:
        # A login is blank for most visitors, where a cookie is not.
        fewest = min(table.cells[name].null_count() for name in names)
        names = [name for name in names if table.cells[name].null_count() == fewest]
        keys = [dict.fromkeys([*roles.get("session", []), name]) for name in names]
        first, *others = (numbered(table.cells[list(key)])[0] for key in keys)
        names = names[:1] if all(map(first.equals, others)) else names
    _guess(table, roles, "address", table.candidates("client")[:1])
    if persons and not names and "address" in roles and "session" not in roles:
        raise Refusal(
            f"In {table.name}, {persons[0]!r} names nobody, and several people may share an "
            "address. Export the names or ids, or accept addresses with ",
            Option("user", roles["address"][0]),
            ".",
        )
    _guess(table, roles, "user", names or [name for name in persons if table.cells[name].count()])
    if "session" not in roles or "page" not in roles:
        return
    # In a process log, the user is whoever did the step.
    is_whole = given.session or plain_name(roles["session"][0]).startswith("case")
    if is_whole and "user" in roles and has_several(table, roles["session"], roles["user"]).any():
        user = roles.pop("user")[0]
        fact = f"Some sessions have several values of {user!r}. If ids count within each, give "
        table.notes.append(Note(fact, Option("user", user), "."))
    # One visit may move between addresses. Most do only where the id counts an address's visits.
    may_count = not is_whole and "user" not in roles and "address" in roles
    if may_count and 2 * has_several(table, roles["session"], roles["address"]).sum() > len(
        table.cells
    ):
        roles["user"] = roles.pop("address")
