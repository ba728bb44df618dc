"""Sessions from tables with one row per click or one row per session."""

import math
import re
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from itertools import chain

import polars as pl
from polars import col

from ..sequences import Channel
from ..support.finding import find_files
from ..support.notes import Option, Refusal
from ..support.words import counted
from .areas import map_areas
from .files import Frame, Source
from .filters import filters_of, private_conditions
from .funnels import funnel_table
from .loaded import Loaded
from .logs.blocks import is_log
from .page_urls import page_areas, without_private_urls
from .recipe import CLICKS, DEFAULT_TIMEOUT, Recipe
from .series import as_symbols, changes
from .sessions import ATTRIBUTES, assemble, coded, timing
from .tables.clicks import CHANNEL, long_clicks
from .tables.columns import (
    ROLES,
    channel_columns,
    check_roles,
    describe_columns,
    described,
    resolved,
)
from .tables.covariates import covariate, session_labels
from .tables.inference import ids_of, infer_table
from .tables.reading import TEXT, kind_of, read_tables
from .tables.table import CHANNEL_COLUMN, SKIPPED, Table, encoded, frame_table, labels, numbered
from .tables.wide import wide_clicks


def table_sessions(source: Source, given: Recipe, to_share: bool) -> Loaded:
    """Read a table, infer what its recipe lacks, and apply it.

    Sessions ``to_share`` hold no query, and no id or rare path unless identifiers are asked for.
    """
    table, recipe = _read(source, given)
    whole = copy(table)
    for step, removes in filters_of(recipe).items():
        table.drop(removes(table.__getitem__), step)
    if not recipe.format:
        recipe = infer_table(table, recipe)
    roles = resolved(table, recipe)
    check_roles(table, roles)
    if recipe.filtered:
        keys = roles.user or roles.address or roles.session
        visitors = numbered(whole.cells.select(keys)) if keys else whole.lines
        recipe = replace(recipe, private=private_conditions(roles, whole.__getitem__, visitors))
    is_private = to_share and not recipe.identifiers
    if is_private:
        _refuse_identifying(table, roles)
    clicks = _clicks(table, roles)
    # A session of nobody known has a visitor to itself.
    clicks = clicks.with_columns(visitor=pl.coalesce("^visitor$", -1 - col.session.cast(int)))
    visitors = clicks["visitor"]
    # The areas of a saved table of sessions are named already.
    rules = recipe.areas or ("path" if table.is_saved or not to_share else None)
    if to_share:
        symbols, area_map = page_areas(clicks["page"], rules, visitors, is_private)
    else:
        symbols, area_map = map_areas(clicks["page"], rules)
    rows, first_visitors = clicks.filter(changes("session"))["row", "visitor"]
    wanted = dict.fromkeys(roles.covariates + roles.categorical)
    asked = [covariate(table, name, rows, name in roles.categorical) for name in wanted]
    channels = clicks.select(f"^{CHANNEL}.*$").get_columns()
    if is_private:
        asked = [without_private_urls(one, first_visitors) for one in asked]
        channels = [without_private_urls(one, visitors) for one in channels]
    own = []
    if roles.user or roles.address:
        own.append(encoded(first_visitors)[0].cast(int).alias("visitor"))
    if roles.time:
        own.extend(timing(clicks, roles.timezone))
    attributes = chain(own, _other_attributes(table, roles, rows, is_private), asked)
    sessions = assemble(
        clicks,
        _with_whole_numbers(symbols),
        pl.DataFrame({one.name: one for one in attributes}),
        table.required_numbers(*roles.weight).gather(rows) if roles.weight else None,
        session_labels(table, roles, rows, is_private),
        {one.name.removeprefix(CHANNEL): _with_whole_numbers(as_symbols(one)) for one in channels},
    )
    funnel = funnel_table(table.left_out, len(table.cells))
    names = [one.name for one in asked]
    return Loaded(sessions, "", names, _notes(table, roles), area_map, funnel, recipe=recipe)


def _read(source: Source, recipe: Recipe) -> tuple[Table, Recipe]:
    if isinstance(source, Frame):
        if not recipe.format:
            recipe.refuse("separator header", "with a DataFrame")
        table = frame_table(source)
    else:
        first, *_ = files = find_files(source)
        if kind_of(first) == TEXT and first.stat().st_size and is_log(first):
            raise ValueError(f"{first} is a web log. Load it without naming any column.")
        table, recipe = read_tables(files, recipe)
    if table.cells.is_empty():
        raise ValueError(f"{table.name} has no rows. Give a table that holds clicks.")
    table.points = recipe.decimal or table.points
    return table, recipe


def _clicks(table: Table, recipe: Recipe) -> pl.DataFrame:
    clicks = (long_clicks if recipe.format == (CLICKS,) else wide_clicks)(table, recipe)
    is_cut = "uncut" not in clicks or not clicks["uncut"].any()
    if is_cut and recipe.timeout not in (DEFAULT_TIMEOUT, math.inf):
        recipe.refuse("timeout", f"here: {table.name} is already cut into sessions")
    if not clicks["page"].count():
        raise ValueError(f"{table.name} holds no page. {table.describe()}")
    return clicks


def _refuse_identifying(table: Table, recipe: Recipe) -> None:
    ids = [*recipe.session, *recipe.user, *recipe.address]
    if not table.is_saved:
        ids += ids_of("client", table, recipe) + ids_of("person", table, recipe)
    for name in described(table, recipe):
        if name in ids:
            fact = f"The column {name!r} identifies visitors. Leave it out, or give "
            raise Refusal(fact, Option("identifiers", True), ".")


def _other_attributes(
    table: Table, recipe: Recipe, rows: pl.Series, is_private: bool
) -> Iterator[pl.Series]:
    """Any identifiers, and what ``session_table`` wrote: if private, only what names nobody."""
    for name, keys in ("client", recipe.address), ("identity", recipe.user):
        if keys and recipe.identifiers:
            yield from table.cells[rows].select(pl.concat_str(keys, separator=" ").alias(name))
    for name in table.cells.columns if table.is_saved else ():
        is_of_clicks = re.match(f"(session|sequence|stays|weight)$|{CHANNEL_COLUMN}", name)
        if name in ATTRIBUTES or not (is_private or is_of_clicks):
            values = covariate(table, name, rows, name in table.candidates("code"))
            # Somebody else may have made such a table, with names for its visitors.
            has_names = is_private and name == "visitor" and not values.dtype.is_integer()
            yield labels(values).to_physical() if has_names else values


def _with_whole_numbers(symbols: pl.Series) -> Channel:
    """An Enum as a channel, whose symbols are numbers if all its labels are."""
    channel = coded(symbols)
    if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", str(symbol)) for symbol in channel.symbols):
        return channel.recoded(sorted(map(int, channel.symbols)))
    return channel


def _notes(table: Table, recipe: Recipe) -> list[str]:
    roles = {role: getattr(recipe, role) for role in ROLES}
    roles["channels"] = list(chain(*channel_columns(table, recipe).values()))
    notes = [] if recipe.header is False else [describe_columns(roles)]
    notes += dict.fromkeys(table.notes)
    left_out = +table.left_out
    del left_out[SKIPPED]
    if left_out:
        gone = (f"{counted(n, 'row')} ({reason})" for reason, n in left_out.items())
        notes.append(f"Left out: {', '.join(gone)}.")
    return notes
