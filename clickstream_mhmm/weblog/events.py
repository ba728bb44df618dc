"""Sessions from tables with one row per click or one row per session."""

import logging
import re
from dataclasses import replace
from typing import NamedTuple

import pandas as pd
import polars as pl

from ..sequences import Channel, Sequences
from ..support.arguments import from_arguments
from ..support.finding import find_files
from ..support.notes import Option, Refusal
from ..support.words import counted
from .areas import AreaMap, Areas, map_areas, read_area_rules
from .files import Frame, Source, without_copies
from .filters import Conditions, Filter, filter_reasons, read_filters
from .logs.blocks import is_log
from .page_urls import page_areas, without_queries
from .robots import changes
from .sessions import ATTRIBUTES, DEFAULT_TIMEOUT, SessionRules, assemble, timing
from .tables.clicks import CHANNEL, long_clicks
from .tables.columns import (
    Columns,
    Names,
    Roles,
    as_names,
    describe_columns,
    find_columns,
    is_session_table,
)
from .tables.covariates import covariate, session_labels
from .tables.reading import holds_text_lines, read_tables
from .tables.table import CHANNEL_COLUMN, Table, frame_table, numbered
from .tables.wide import wide_clicks


class TableSessions(NamedTuple):
    """Sessions, the covariates that were asked for, and how the table was read."""

    sessions: Sequences
    asked_for: list[str]
    notes: list[str]
    area_map: AreaMap | None
    funnel: pd.DataFrame


def read_events(
    source: Source,
    *,
    timeout: float | None = DEFAULT_TIMEOUT,
    areas: Areas = None,
    keep: Conditions = None,
    drop: Conditions = None,
    timezone: str = "UTC",
    session: Names = None,
    user: Names = None,
    time: Names = None,
    order: str | None = None,
    page: str | None = None,
    sequence: str | None = None,
    steps: Names = None,
    channels: Names = None,
    covariates: Names = None,
    categorical: Names = None,
    weight: str | None = None,
    time_format: str | None = None,
    decimal: str | None = None,
    separator: str | None = None,
    sequence_separator: str | None = None,
    header: bool | None = None,
) -> Sequences:
    """Read sessions from CSV, Parquet, a workbook, JSON lines, lines of sequences or a DataFrame.

    Columns with usual names are found without being named. What was taken for what, and how many
    rows were left out, is shown through the logger ``clickstream_mhmm``.

    Parameters
    ----------
    session, page : one row per click. A session id counts within its ``user``.
    user, time, page : one row per click; a stay of over ``timeout`` seconds ends a session.
        Keys may have several columns, and ``time`` two: the date and the time of day.
    order : orders the clicks of one time, or all without ``time``. Else file order counts.
    sequence : one row per session, its pages in this column, parted by ``sequence_separator``.
    steps : one row per session, with a click in each of these columns (a path matrix). A name
        may stand for a run (``"t"`` for t1, t2, …) or a range (``"Jan:Dec"``).
    channels : further labels of each click: columns, or with ``steps`` runs or ranges of them.
    covariates : columns to keep, each from the first row of the session.
    categorical : covariates whose numbers are codes.
    weight : the column that says how many times a session counts.
    areas : rules that map pages to areas. By default, each label is a symbol.
    keep, drop : the rows to use or leave out, as ``"COLUMN=PATTERN"``, a list or a mapping.
    timezone : in which start, weekday and month are given.
    time_format : a strftime format, or one of s, ms, us, ns and excel.
    decimal, separator, header : where in doubt. ``header=False`` is one sequence per line.
    """
    columns = from_arguments(Columns, locals())
    rules = SessionRules(timeout, timezone=timezone)
    found = table_sessions(source, columns, rules, areas, read_filters(keep, drop, areas))
    logging.getLogger("clickstream_mhmm").warning("\n".join(found.notes))
    return found.sessions


def table_sessions(
    source: Source,
    columns: Columns,
    rules: SessionRules,
    areas: Areas,
    filters: tuple[Filter, ...],
    to_share: bool = False,
) -> TableSessions:
    """``read_events`` in full. Sessions ``to_share`` hold no query, and no id unless asked for."""
    area_rules = read_area_rules(areas)
    table, columns = _read(source, columns, filters)
    roles = find_columns(table, columns)
    if "weight" in table.cells and "weight" not in roles and "weight" not in columns.named():
        table.notes.append("Each session counts once: the column 'weight' was not named as such.")
    if "page" in roles:
        table, clicks = long_clicks(table, columns, roles, rules.timeout)
    else:
        table, clicks = wide_clicks(table, columns, roles)
    if rules.timeout is not DEFAULT_TIMEOUT and not ("uncut" in clicks and clicks["uncut"].any()):
        raise Refusal(
            f"{table.name} is already cut into sessions. Leave ", Option("timeout"), " out."
        )
    if not clicks["page"].count():
        raise ValueError(f"{table.name} holds no page. {table.describe()}")
    if to_share and not is_session_table(table):
        symbols, area_map = page_areas(clicks, area_rules)
    else:
        symbols, area_map = map_areas(clicks["page"], area_rules or "path")
    is_private = to_share and not rules.identifiers
    channels = {
        labels.name.removeprefix(CHANNEL): without_queries(labels) if is_private else labels
        for labels in clicks.select(pl.selectors.starts_with(CHANNEL))
    }
    firsts = clicks.filter(changes("session"))
    rows = firsts["row"]
    own = _own_attributes(table, roles, clicks, firsts, rules)
    saved = _saved_attributes(table, roles, rows, is_private)
    asked = _covariates(table, columns, rows, is_private)
    attributes = pl.DataFrame({one.name: one for one in [*own, *saved, *asked]})
    weights = table.required_numbers(roles["weight"][0]).gather(rows) if "weight" in roles else None
    ids = None
    if len(roles.get("session", ())) == 1:
        ids = session_labels(table.cells[roles["session"][0]].gather(rows))
    # Long or textual session ids are often cookies.
    if is_private and ids is not None and not (ids.dtype.kind == "i" and abs(ids).max() < 10**8):
        ids = None
    sessions = assemble(clicks.with_columns(symbol=symbols), attributes, weights, ids, channels)
    notes = _notes(table, roles, columns)
    names = [one.name for one in asked]
    return TableSessions(_with_whole_numbers(sessions), names, notes, area_map, _funnel(table))


def _read(source: Source, columns: Columns, filters: tuple[Filter, ...]) -> tuple[Table, Columns]:
    if isinstance(source, Frame):
        columns.refuse("separator header", "with a DataFrame")
        table = frame_table(source)
    else:
        files, copies = without_copies(find_files(source))
        if holds_text_lines(files[0]) and files[0].stat().st_size and is_log(files[0]):
            raise ValueError(f"{files[0]} is a web log. Load it without naming any column.")
        table, columns = read_tables(files, columns, [one.column for one in filters])
        table.notes.extend(copies)
    if table.cells.is_empty():
        raise ValueError(f"{table.name} has no rows. Give a table that holds clicks.")
    for one in filters:
        table = table.without(filter_reasons(table.cells, [one]).is_not_null(), one.step)
    return replace(table, points=columns.decimal or table.points), columns


def _own_attributes(
    table: Table, roles: Roles, clicks: pl.DataFrame, firsts: pl.DataFrame, rules: SessionRules
) -> list[pl.Series]:
    found = []
    if "visitor" in firsts:
        # A session of nobody known has a visitor to itself.
        keys = firsts.select("visitor", pl.when(pl.col("visitor").is_null()).then("session"))
        found.append(numbered(keys)[0].cast(pl.Int64).alias("visitor"))
    if "time" in clicks:
        found.extend(timing(clicks, rules.timezone))
    for role, name in (("address", "client"), ("user", "identity")):
        if rules.identifiers and role in roles:
            ids = table.cells[firsts["row"]].select(pl.concat_str(roles[role], separator=" "))
            found.append(ids.to_series().alias(name))
    return found


def _saved_attributes(
    table: Table, roles: Roles, rows: pl.Series, is_private: bool
) -> list[pl.Series]:
    """The other columns of what ``session_table`` wrote; if private, those known to name nobody."""
    if not is_session_table(table):
        return []
    taken = {name for names in roles.values() for name in names}
    names = [n for n in table.cells.columns if n not in taken and not n.startswith(CHANNEL_COLUMN)]
    names = [name for name in names if name in ATTRIBUTES or not is_private]
    return [covariate(table, name, rows) for name in names]


def _covariates(
    table: Table, columns: Columns, rows: pl.Series, is_private: bool
) -> list[pl.Series]:
    codes = list(map(table.column, as_names(columns.categorical)))
    names = dict.fromkeys(map(table.column, columns.kept()))
    found = [covariate(table, name, rows, name in codes) for name in names]
    return [without_queries(v) if is_private and v.dtype == pl.String else v for v in found]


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


def _notes(table: Table, roles: Roles, columns: Columns) -> list[str]:
    taken = [] if columns.header is False else [describe_columns(roles)]
    notes = list(dict.fromkeys(taken + table.notes))
    gone = [f"{counted(n, 'row')} ({reason})" for reason, n in table.left_out.items() if n]
    return [*notes, f"Left out: {', '.join(gone)}."] if gone else notes


def _funnel(table: Table) -> pd.DataFrame:
    steps = {"lines read": 0, "blank, title or header": table.n_skipped, **table.left_out}
    removed = pd.Series(steps).rename_axis("step")
    left = len(table.cells) + removed.sum() - removed.cumsum()
    return pd.DataFrame({"removed": removed, "left": left})
