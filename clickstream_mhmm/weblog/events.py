"""Sessions from tables with one row per click or one row per session."""

import re
from dataclasses import replace
from typing import NamedTuple

import pandas as pd
import polars as pl

from ..sequences import Channel, Sequences
from ..support.finding import find_files
from ..support.notes import Option, Refusal
from ..support.words import counted
from .areas import AreaMap, map_areas
from .files import Frame, Source
from .filters import filters_of, private_conditions
from .funnels import funnel_table
from .logs.blocks import is_log
from .page_urls import page_areas, without_private_urls
from .privacy import pooling_notes
from .recipe import CLICKS, DEFAULT_TIMEOUT, Recipe
from .series import changes
from .sessions import ATTRIBUTES, assemble, timing
from .tables.clicks import CHANNEL, long_clicks
from .tables.columns import (
    Roles,
    check_roles,
    describe_columns,
    described,
    is_session_table,
    roles_of,
)
from .tables.covariates import covariate, session_labels
from .tables.inference import ids_of, infer_table
from .tables.reading import holds_text_lines, read_tables
from .tables.table import CHANNEL_COLUMN, Table, frame_table, numbered
from .tables.wide import wide_clicks


class TableSessions(NamedTuple):
    """Sessions, the covariates that were asked for, and how the table was read."""

    sessions: Sequences
    covariates: list[str]
    notes: list[str]
    area_map: AreaMap | None
    funnel: pd.DataFrame
    recipe: Recipe


def table_sessions(source: Source, recipe: Recipe, to_share: bool) -> TableSessions:
    """Read a table, infer what its recipe lacks, and apply it.

    Sessions ``to_share`` hold no query, and no id or rare path unless identifiers are asked for.
    """
    whole, recipe = _read(source, recipe)
    table = whole
    for one in filters_of(recipe):
        table = table.without(one.removes(table.cells[table.column(one.column)]), one.step)
    if not recipe.format:
        recipe = infer_table(table, recipe)
    roles = roles_of(table, recipe)
    check_roles(table, recipe, roles)
    if recipe.filtered:
        recipe = replace(recipe, private=_private_conditions(whole, recipe, roles))
    is_private = to_share and not recipe.identifiers
    if is_private:
        _refuse_identifying(table, recipe, roles)
    table, clicks = _clicks(table, recipe, roles)
    # A session of nobody known has a visitor to itself.
    nobody = -1 - pl.col("session").cast(pl.Int64)
    visitors = clicks.select(pl.coalesce("^visitor$", nobody)).to_series()
    if to_share:
        # The areas of a saved table of sessions are named already.
        rules = recipe.areas or ("path" if is_session_table(table) else None)
        symbols, area_map = page_areas(clicks["page"], rules, visitors, is_private)
        table.notes.extend(pooling_notes(symbols, recipe.areas))
    else:
        symbols, area_map = map_areas(clicks["page"], recipe.areas or "path")
    channels = clicks.select(pl.selectors.starts_with(CHANNEL)).get_columns()
    is_first = clicks.select(changes("session")).to_series()
    rows = clicks["row"].filter(is_first)
    asked = _covariates(table, recipe, rows)
    if is_private:
        channels = [without_private_urls(one, visitors) for one in channels]
        asked = [without_private_urls(one, visitors.filter(is_first)) for one in asked]
    own = []
    if "visitor" in clicks:
        own.append(
            numbered(visitors.filter(is_first).to_frame())[0].cast(pl.Int64).alias("visitor")
        )
    if "time" in clicks:
        own.extend(timing(clicks, recipe.timezone))
    if recipe.identifiers:
        own.extend(_identifiers(table, roles, rows))
    own.extend(_saved_attributes(table, roles, rows, is_private))
    attributes = pl.DataFrame({one.name: one for one in [*own, *asked]})
    weights = table.required_numbers(roles["weight"][0]).gather(rows) if "weight" in roles else None
    ids = None
    if len(roles.get("session", ())) == 1:
        ids = session_labels(table.cells[roles["session"][0]].gather(rows))
    # Long or textual session ids are often cookies.
    if is_private and ids is not None and not (ids.dtype.kind == "i" and abs(ids).max() < 10**8):
        ids = None
    named = {one.name.removeprefix(CHANNEL): one for one in channels}
    sessions = assemble(clicks.with_columns(symbol=symbols), attributes, weights, ids, named)
    funnel = funnel_table(
        {"blank, title or header": table.n_skipped, **table.left_out}, len(table.cells)
    )
    names = [one.name for one in asked]
    notes = _notes(table, roles, recipe)
    return TableSessions(_with_whole_numbers(sessions), names, notes, area_map, funnel, recipe)


def _read(source: Source, recipe: Recipe) -> tuple[Table, Recipe]:
    if isinstance(source, Frame):
        if not recipe.format:
            recipe.refuse("separator header", "with a DataFrame")
        table = frame_table(source)
    else:
        files = find_files(source)
        if holds_text_lines(files[0]) and files[0].stat().st_size and is_log(files[0]):
            raise ValueError(f"{files[0]} is a web log. Load it without naming any column.")
        table, recipe = read_tables(files, recipe)
    if table.cells.is_empty():
        raise ValueError(f"{table.name} has no rows. Give a table that holds clicks.")
    return replace(table, points=recipe.decimal or table.points), recipe


def _clicks(table: Table, recipe: Recipe, roles: Roles) -> tuple[Table, pl.DataFrame]:
    """The rows that are used, and their clicks in order."""
    read = long_clicks if recipe.format == (CLICKS,) else wide_clicks
    table, clicks = read(table, recipe, roles)
    is_cut = "uncut" not in clicks or not clicks["uncut"].any()
    if is_cut and recipe.timeout not in (DEFAULT_TIMEOUT, float("inf")):
        raise Refusal(
            f"{table.name} is already cut into sessions. Leave ", Option("timeout"), " out."
        )
    if not clicks["page"].count():
        raise ValueError(f"{table.name} holds no page. {table.describe()}")
    return table, clicks


def _private_conditions(table: Table, recipe: Recipe, roles: Roles) -> tuple[str, ...]:
    keys = roles.get("user") or roles.get("address") or roles.get("session")
    visitors = numbered(table.cells[keys])[0] if keys else table.lines
    return private_conditions(recipe, lambda name: table.cells[table.column(name)], visitors)


def _refuse_identifying(table: Table, recipe: Recipe, roles: Roles) -> None:
    ids = [name for role in ("session", "user", "address") for name in roles.get(role, ())]
    ids += (
        []
        if is_session_table(table)
        else ids_of("client", table, recipe) + ids_of("person", table, recipe)
    )
    for name in described(table, recipe):
        if name in ids:
            fact = f"The column {name!r} identifies visitors. Leave it out, or give "
            raise Refusal(fact, Option("identifiers", True), ".")


def _identifiers(table: Table, roles: Roles, rows: pl.Series) -> list[pl.Series]:
    names = {"address": "client", "user": "identity"}
    ids = (pl.concat_str(roles[r], separator=" ").alias(names[r]) for r in names if r in roles)
    return table.cells[rows].select(ids).get_columns()


def _saved_attributes(
    table: Table, roles: Roles, rows: pl.Series, is_private: bool
) -> list[pl.Series]:
    """The other columns of what ``session_table`` wrote; if private, those known to name nobody."""
    if not is_session_table(table):
        return []
    taken = {name for names in roles.values() for name in names}
    names = [n for n in table.cells.columns if n not in taken and not n.startswith(CHANNEL_COLUMN)]
    names = [name for name in names if name in ATTRIBUTES or not is_private]
    return [covariate(table, name, rows, name in table.candidates("code")) for name in names]


def _covariates(table: Table, recipe: Recipe, rows: pl.Series) -> list[pl.Series]:
    codes = list(map(table.column, recipe.categorical))
    names = dict.fromkeys(map(table.column, recipe.covariates + recipe.categorical))
    found = (covariate(table, name, rows, name in codes) for name in names)
    # The covariate "visitor" says whose sessions belong together.
    is_own = is_session_table(table)
    return [
        one.alias("visitor (covariate)") if one.name == "visitor" and not is_own else one
        for one in found
    ]


def _with_whole_numbers(sessions: Sequences) -> Sequences:
    """Symbols as numbers, in the pages and in each channel whose labels all are."""

    def converted(channel: Channel) -> Channel:
        if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", str(symbol)) for symbol in channel.symbols):
            return channel.recoded(sorted(map(int, channel.symbols)))
        return channel

    codes, symbols = converted(Channel(sessions.codes, sessions.symbols))
    if symbols == sessions.symbols and not sessions.channels:
        return sessions
    channels = {name: converted(channel) for name, channel in sessions.channels.items()}
    return replace(sessions, codes=codes, symbols=symbols, channels=channels)


def _notes(table: Table, roles: Roles, recipe: Recipe) -> list[str]:
    taken = [] if recipe.header is False else [describe_columns(roles)]
    notes = list(dict.fromkeys(taken + table.notes))
    gone = [f"{counted(n, 'row')} ({reason})" for reason, n in table.left_out.items() if n]
    return [*notes, f"Left out: {', '.join(gone)}."] if gone else notes
