"""Inferring how a table holds its clicks. Where two readings differ, it asks.

Each step takes the recipe so far, and returns it with what it has found.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, takewhile

import polars as pl
from polars import col

from ...support.notes import Note, Option, Refusal
from ...support.words import listed
from ..names import candidates, plain_name
from ..privacy import MANY_VISITORS
from ..recipe import CLICKS, SESSIONS, Recipe
from ..series import changes
from .columns import ROLES, described, numbered_columns, resolved, span
from .keys import names_somebody, share_with_several
from .table import ARROW, Table, as_numbers, numbered
from .times import CLOCK, DATE, LEAST_DATE, click_times, infer_time_format, is_clock, joined_times
from .wide import infer_mark

_EPOCH = r"^1\d{9}(\d{3}){0,2}$"


def infer_table(table: Table, given: Recipe) -> Recipe:
    """The complete recipe for a table, with what was ``given`` as it is."""
    # A run of steps goes by its name, since the next export may have more columns.
    recipe = replace(resolved(table, given), steps=given.steps)
    infer = _for_clicks if _has_row_per_click(table, recipe) else _for_sessions
    recipe = infer(table, recipe)
    if not table.is_saved:
        used = _taken(resolved(table, recipe)) + described(table, recipe)
        if unused := [n for n in _holding(table, f"{CLOCK}|{DATE}|{_EPOCH}") if n not in used]:
            fact = f"Not used, although it may hold times: {listed(unused, 3)}. If it is the "
            table.notes.append(Note(fact, "time of the clicks, name it as ", Option("time"), "."))
        if "weight" in table.cells and "weight" not in used:
            table.notes.append("Each session counts once: 'weight' was not named as the weight.")
    for name in recipe.covariates:
        is_named_so = candidates("code", [name]) or re.search(r"(?i)(\b|_)(id|code)$", name)
        if is_named_so and table.numbers(name).count():
            table.notes.append(f"By its name, {name!r} holds categories and no amounts.")
            recipe = recipe.with_options(categorical=[*recipe.categorical, name])
    return recipe


def _taken(recipe: Recipe) -> list[str]:
    return [name for role in ROLES for name in getattr(recipe, role)]


def _guess(table: Table, recipe: Recipe, role: str, names: Iterable[str] | None = None) -> Recipe:
    """Take the one column of a usual name, and ask if others would give another result."""
    names = table.candidates(role) if names is None else names
    names = [name for name in names if name not in _taken(recipe)]
    if getattr(recipe, role) or not names:
        return recipe
    if len(names) > 1:
        names = [name for name in names if table[name].n_unique() > 1] or names
    first, *others = table.cells[names]
    if not all(map(first.equals, others)):
        fact = f"In {table.name}, {role} could be any of {listed(names)}. Name one as "
        needs_session = role == "user" and recipe.session
        more = (", together with ", Option("session", recipe.session[0])) if needs_session else ()
        raise Refusal(fact, Option(role), *more, ".")
    return recipe.with_options(**{role: first.name})


def _holding(table: Table, pattern: str) -> list[str]:
    """The columns in which most of some values, as text, match a pattern."""
    sample = table.cells.gather_every(len(table.cells) // 50 + 1).select(~pl.selectors.nested())
    texts = sample.select(pl.exclude(pl.Duration, pl.Binary, pl.Object).cast(str))
    return [text.name for text in texts if 2 * text.str.contains(pattern).sum() > text.count()]


def _sequences(table: Table) -> list[str]:
    """The columns that may hold whole sessions: those of pages with arrows, or of a usual name."""
    return candidates("page", _holding(table, ARROW)) or table.candidates("sequence")


def _has_row_per_click(table: Table, recipe: Recipe) -> bool:
    if recipe.time or recipe.order or recipe.page:
        return True
    if recipe.steps or recipe.sequence or table.is_saved:
        return False
    in_runs = set(chain(*numbered_columns(table).values()))
    if not (in_runs or _sequences(table)):
        return True
    # A column "sequence" may number the clicks, and x1 and x2 may describe them.
    pages, times = (set(table.candidates(role)) - in_runs for role in ("page", "time"))
    ids = recipe.session or _first_of(table, "session")
    users = recipe.user or table.candidates("person") or table.candidates("client")
    ids_repeat = ids and table.cells.select({*ids, *users}).is_duplicated().any()
    return bool((ids_repeat and (pages or times)) or (pages and users and times))


def _for_clicks(table: Table, given: Recipe) -> Recipe:
    recipe = replace(given, format=(CLICKS,))
    kept = described(table, given)
    # To name the user alone is to ask for sessions by the timeout.
    if not (given.user and (given.time or table.candidates("time") or _dates(table))):
        recipe = _guess(table, recipe, "session")
    pages = table.candidates("page")
    recipe = _guess(table, recipe, "page", [name for name in pages if name not in kept] or pages)
    recipe = _guess_user(table, recipe)
    if recipe.session and not given.user and (recipe.user or recipe.address):
        recipe = _settle_user(table, recipe, is_named=bool(given.session))
    recipe = _guess_time(table, recipe)
    orders = table.candidates("order")
    if recipe.time:  # here an order only breaks ties, which is no reason to ask or to stop
        orders = [name for name in orders if not table.numbers(name).has_nulls()][:1]
    recipe = _guess(table, recipe, "order", orders)
    # An id that many rows share is the kind of an event.
    events = [n for n in table.candidates("event_id") if 2 * table[n].n_unique() > len(table.cells)]
    recipe = _guess(table, recipe, "event_id", events[:1])
    # A tracker repeats the page in every event, such as a scroll, that happens on it.
    for name in pages:
        if name not in [*recipe.page, *kept, *map(table.column, given.filtered)]:
            _ask_about_other_events(table, name)
    return _settle_time(table, recipe, given) if recipe.time else recipe


def _ask_about_other_events(table: Table, name: str) -> None:
    kinds = table[name].unique()
    if kinds.dtype == pl.String and len(kinds) > 1:
        for kind in kinds.filter(kinds.str.contains(r"(?i)^\$?page.?view$")):
            raise Refusal(
                f"In {table.name}, {name!r} shows other events than page views. Give ",
                Option("keep", f"{name}={kind}"),
                " for the views alone, or ",
                Option("keep", f"{name}=*"),
                " for all.",
            )


def _first_of(table: Table, *parts: str) -> list[str]:
    """The first column of a usual name for each part, as far as the table has each in turn."""
    return [names[0] for names in takewhile(bool, map(table.candidates, parts))]


def _dates(table: Table) -> list[str]:
    """The column of dates, or those of the year, month and day."""
    parts = _first_of(table, "year", "month", "day")
    return _first_of(table, "date") or (parts if len(parts) == 3 else [])


def _guess_time(table: Table, recipe: Recipe) -> Recipe:
    """The column of a usual name, or else the one that holds times. A clock gets its date."""
    recipe = _guess(table, recipe, "time")
    moments = _holding(table, CLOCK)
    dates = _dates(table) or [name for name in _holding(table, DATE) if name not in moments][:1]
    keys = recipe.session or recipe.user or recipe.address

    def may_be_time(name: str) -> bool:
        if name in dates + described(table, recipe) or (not dates and is_clock(table[name])):
            return False
        # What is the same throughout a session, as the time of signing up is, describes it.
        return table.cells.n_unique(list({*keys, name})) > table.cells.n_unique(list(keys))

    if keys and not recipe.time and (dates or not (recipe.order or table.candidates("order"))):
        recipe = _guess(table, recipe, "time", filter(may_be_time, moments))
    names = list(recipe.time)
    if not names and _dates(table):
        clock = _first_of(table, "hour", "minute", "second")
        names = dates + clock if len(clock) > 1 else dates
    elif len(names) == 1:
        is_fraction = recipe.time_format == "excel" and (table.numbers(*names) < 1).all()
        names = dates + names if is_fraction or is_clock(table[names[0]]) else names
    return recipe.with_options(time=names)


def _settle_time(table: Table, recipe: Recipe, given: Recipe) -> Recipe:
    """The spelling of the times, which are given up if they are in doubt and an order is not.

    A column that is only called time may hold anything, such as the time spent on the page.
    """
    name = recipe.time[0]
    has_rival = not given.time and recipe.session and recipe.order
    try:
        recipe = _with_time_format(table, recipe)
        if not has_rival or not _run_backwards(table, recipe):
            return recipe
    except ValueError:
        # A position may be that of a link in a list.
        is_sure = has_rival and (given.order or recipe.order[0].lower() != "position")
        if given.time_format or not is_sure:
            raise
    else:
        if not given.order:
            raise Refusal(
                f"In {table.name}, {name!r} and {recipe.order[0]!r} put the clicks in different "
                "orders. Name the right one, as ",
                Option("time"),
                " or as ",
                Option("order"),
                ".",
            )
    table.notes.append(f"{name!r} is not used: it is not clearly the clicks' time.")
    return replace(recipe, time=(), time_format=None)


def _with_time_format(table: Table, recipe: Recipe) -> Recipe:
    if recipe.time_format:
        return recipe
    values = joined_times(table.cells.select(recipe.time))
    spelling = infer_time_format(values, table.points)
    may_be_clock = spelling == "s" and not recipe.session and table.candidates("date")
    if may_be_clock and (as_numbers(values, table.points) < LEAST_DATE).all():
        raise Refusal(
            f"In {table.name}, {values.name!r} could be seconds or a time of day. Give ",
            Option("time_format", "s"),
            "; or name the date and it as ",
            Option("time"),
            ", with their ",
            Option("time_format"),
            ".",
        )
    return replace(recipe, time_format=spelling)


def _run_backwards(table: Table, recipe: Recipe) -> bool:
    """Whether the times are small numbers, and fall somewhere as a session's order rises."""
    times = click_times(table, recipe)
    if times.dtype != pl.Duration:
        return False
    owner = numbered(table.cells.select({*recipe.session, *recipe.user}))
    clicks = pl.DataFrame({"owner": owner, "order": table.numbers(*recipe.order), "time": times})
    falls = clicks.sort(pl.all()).filter(~changes("owner"), col.time < col.time.shift())
    return not falls.is_empty()


def _for_sessions(table: Table, recipe: Recipe) -> Recipe:
    recipe = replace(recipe, format=(SESSIONS,))
    ids = _first_of(table, "session") or _first_of(table, "id")
    recipe = _guess(table, recipe, "session", ids)
    if table.is_saved:
        recipe = _guess(table, recipe, "weight", {"weight"}.intersection(table.cells.columns))
        return replace(recipe, sequence=recipe.sequence or ("sequence",), sequence_separator=ARROW)
    if not recipe.steps:
        recipe = _guess(table, recipe, "sequence", _sequences(table))
    recipe = _guess_user(table, recipe)
    if recipe.sequence:
        mark = recipe.sequence_separator or infer_mark(table, *recipe.sequence)
        return replace(recipe, sequence_separator=mark)
    runs = numbered_columns(table)
    if runs and not recipe.steps:
        recipe = recipe.with_options(steps=_guess_run(table, recipe, runs))
    steps = list(resolved(table, recipe).steps)
    for stem in candidates("time", runs)[:1]:
        if len(runs[stem]) == len(steps) and runs[stem] != steps:
            times = table.cells[runs[stem]].cast(pl.String).unpivot()["value"].alias(stem)
            spelling = recipe.time_format or infer_time_format(times)
            recipe = recipe.with_options(time=f"{stem}#", time_format=spelling)
    return recipe


def _guess_run(table: Table, recipe: Recipe, runs: dict[str, list[str]]) -> str:
    """The name of the one run of columns that may be the steps."""
    channels = set(map(plain_name, recipe.channels))
    stems = [stem for stem in runs if plain_name(stem) not in channels] or list(runs)
    first, *others = stems = candidates("steps", stems) or stems
    if others:
        in_runs = sorted(chain(*map(runs.__getitem__, stems)), key=table.cells.get_column_index)
        choices = ", ".join(f"{stem!r} ({span(runs[stem])})" for stem in stems[:4])
        raise Refusal(
            f"{table.name} has several runs of columns. As ",
            Option("steps"),
            f" give {choices} or '{in_runs[0]}:{in_runs[-1]}' (all of them).",
        )
    return f"{first}#"


def ids_of(role: str, table: Table, recipe: Recipe) -> list[str]:
    """The columns named like such ids. A covariate "visitor" of few values is a kind of visitor."""
    kept = described(table, recipe)
    names = table.candidates(role)
    return [name for name in names if name not in kept or table[name].n_unique() >= MANY_VISITORS]


def _guess_user(table: Table, recipe: Recipe) -> Recipe:
    """A named person, with the address as a stand-in for rows that name none."""
    if recipe.user:
        return recipe
    persons = ids_of("person", table, recipe)
    names = [name for name in persons if names_somebody(table[name])]
    if len(names) > 1:
        # A login is blank for most visitors, where a cookie is not.
        fewest = min(table.cells[names].null_count().row(0))
        names = [name for name in names if table[name].null_count() == fewest]
        first, *others = (numbered(table.cells.select({*recipe.session, name})) for name in names)
        names = names[:1] if all(map(first.equals, others)) else names
    recipe = _guess(table, recipe, "address", _first_of(table, "client"))
    if persons and not names and recipe.address and not recipe.session:
        raise Refusal(
            f"In {table.name}, {persons[0]!r} names nobody, and several people may share an "
            "address. Export the names or ids, or accept addresses with ",
            Option("user", *recipe.address),
            ".",
        )
    return _guess(table, recipe, "user", names or [name for name in persons if table[name].count()])


def _settle_user(table: Table, recipe: Recipe, is_named: bool) -> Recipe:
    """Whether session ids count within a guessed user or address. A named session stays whole."""
    # In a process log, the user is whoever did the step.
    if is_named or plain_name(recipe.session[0]).startswith("case"):
        if recipe.user and share_with_several(table, recipe.session, recipe.user):
            (user,) = recipe.user
            fact = f"Some sessions have several values of {user!r}. If ids count within each, give "
            table.notes.append(Note(fact, Option("user", user), "."))
            return replace(recipe, user=())
    # One visit may move between addresses. Most do only where the id counts an address's visits.
    elif not recipe.user and share_with_several(table, recipe.session, recipe.address) > 0.5:
        return replace(recipe, user=recipe.address, address=())
    return recipe
