"""Sessions in one call: streamed from logs of any size, or from whatever a user has."""

import os
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import pandas as pd
import polars as pl

from ..sequences import Sequences
from ..support.arguments import from_arguments
from ..support.finding import find_files
from ..support.notes import Note, Option, Refusal
from .areas import AreaMap, Areas, read_area_rules
from .cleaning import Screened, clean, funnel_table, own_columns, screen
from .enrich import UNKNOWN
from .events import read_events, table_sessions
from .files import Frame, Source
from .filters import Conditions, Filter, read_filters
from .logs.blocks import is_log
from .logs.reading import NONE_FORWARDED, map_blocks
from .logs.records import Reading, decode
from .logs.request_tables import holds_requests, is_request_table
from .outsize import outsize_agent, outsize_visitor
from .proxies import hidden_visitors
from .sessions import DEFAULT_TIMEOUT, SessionRules, build_sessions
from .summaries import session_table
from .tables.columns import Columns, Names
from .tables.reading import is_parquet
from .tables.table import frame_table

SITE_COVARIATES = ("region", "device", "month")
MODELLED_CLICKS = (2, 20)
UNUSED_COVARIATE = "unused covariate"  # the kind of a note


@dataclass(frozen=True, eq=False, repr=False)
class Loaded:
    """Sessions and how they came about. A table of clicks has no ``rejected``.

    ``source`` describes the input for a caption, ``covariates`` are those fit for a model, and
    ``notes`` say what a reader should know. Only a simulated site has a ``truth``. ``outsize`` are
    sentences on a visitor or an agent with too large a share. ``paths`` and ``options`` would
    load the same again.
    """

    sessions: Sequences
    source: str
    covariates: list[str]
    notes: list[str]
    area_map: AreaMap | None
    funnel: pd.DataFrame | None = None
    rejected: pd.DataFrame | None = None
    truth: Any = None
    outsize: tuple[str, ...] = ()
    paths: list[str] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def modelled(self) -> Sequences:
        """The sessions of 2 to 20 clicks, which are those that the thesis models."""
        if not len(modelled := self.sessions.with_length(*MODELLED_CLICKS)):
            raise ValueError(
                f"{self.source} has no session of 2 to 20 clicks. "
                "Give more data or a longer timeout."
            )
        return modelled

    def with_modelled_covariates(self) -> Self:
        """The same, with only the covariates that vary among the ``modelled`` sessions."""
        covariates, notes = _usable_covariates(self.modelled, self.covariates)
        return replace(self, covariates=covariates, notes=self.notes + notes)

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per session."""
        return session_table(self.sessions)

    def __repr__(self) -> str:
        return f"Loaded({self.source}: {self.sessions!r})"


def log_sessions(
    source: Source,
    *,
    areas: Areas = None,
    keep: Conditions = None,
    drop: Conditions = None,
    log_format: str | None = None,
    forwarded: bool = False,
    time_format: str | None = None,
    timeout: float | None = DEFAULT_TIMEOUT,
    visitor: str = "agent",
    max_duration: float | None = None,
    by_referrer: bool = False,
    links: Any = None,
    timezone: str = "UTC",
    identifiers: bool = False,
    progress: bool = False,
) -> Loaded:
    """``read_logs``, ``page_views`` and ``sessionize`` in one pass, which holds only page views.

    The arguments are those of ``read_logs`` and ``sessionize``.
    """
    source = _reusable(source)
    arguments = dict(locals())
    rules = from_arguments(SessionRules, locals())
    area_rules = read_area_rules(areas)
    filters = read_filters(keep, drop, areas)

    def finish(requests: pl.DataFrame) -> Screened:
        block = screen(requests, filters, partial(decode, forwarded=forwarded))
        return block._replace(candidates=rules.compact(block.candidates))

    reading = Reading(log_format, time_format, timezone, own_columns(filters))
    blocks, rejected, n_skipped, of_reading = map_blocks(finish, source, reading, progress)
    if forwarded and not any(block.candidates["origin"].count() for block in blocks):
        raise Refusal(NONE_FORWARDED)
    views, reasons, of_cleaning = clean(blocks, filters)
    funnel = funnel_table(n_skipped, len(rejected), reasons)
    if views.is_empty():
        removed = ", ".join(f"{step}: {n:,}" for step, n in funnel["removed"].items() if n)
        raise ValueError(f"{_describe(source)} holds no page view by a person ({removed}).")
    sessions, area_map = build_sessions(views, rules, area_rules)
    covariates, notes = _usable_covariates(sessions, SITE_COVARIATES)
    is_by_address = not visitor.startswith(("login", "cookie"))
    notes[:0] = of_reading + of_cleaning + (hidden_visitors(views) if is_by_address else [])
    if n_rejected := len(rejected):
        file, line, reason = rejected.iloc[0]
        notes.append(
            f"{n_rejected:,} of {funnel['left'].iloc[0]:,} lines could not be read; the first is "
            f"line {line} of {Path(file).name} ({reason})."
        )
    if timeout is not None:
        by_default = "address and agent" if views["user_agent"].count() else "address alone"
        notes.append(
            f"Visitors are known by {by_default if visitor == 'agent' else visitor}"
            f", and a pause of over {timeout:g} s ends a session."
        )
    condition = {"login": "user=NAME", "cookie": "cookie=*ID*"}.get(visitor[:6], "client=ADDRESS")
    outsize = (*outsize_visitor(sessions, condition), *outsize_agent(views))
    loaded = Loaded(sessions, _describe(source), covariates, notes, area_map, funnel, rejected)
    return _with_origin(replace(loaded, outsize=outsize), source, arguments, filters)


def load_sessions(
    source: Source,
    *,
    timeout: float | None = DEFAULT_TIMEOUT,
    areas: Areas = None,
    keep: Conditions = None,
    drop: Conditions = None,
    identifiers: bool = False,
    progress: bool = False,
    log_format: str | None = None,
    forwarded: bool = False,
    visitor: str = "agent",
    max_duration: float | None = None,
    by_referrer: bool = False,
    links: Any = None,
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
) -> Loaded:
    """Sessions from logs, a table of requests or a table of clicks, whichever this is.

    The arguments are those of ``log_sessions`` and, from ``session`` on, of ``read_events``.
    Naming a column makes the input a table of clicks.
    """
    arguments = dict(locals())
    source = _reusable(source)
    columns = from_arguments(Columns, arguments)
    for_tables = [n for n, v in vars(columns).items() if v is not None and n != "time_format"]
    defaults = log_sessions.__kwdefaults__ or {}
    for_logs = {name: arguments[name] for name in defaults if arguments[name] is not None}
    for_logs["timeout"] = timeout  # here None means no limit
    if log_format is not None or (not for_tables and _holds_requests(source)):
        columns.refuse(" ".join(for_tables), Note("with ", Option("log_format")))
        return log_sessions(source, **for_logs)
    for_both = {"identifiers", "progress", *(read_events.__kwdefaults__ or {})}
    if unusable := sorted(n for n in for_logs.keys() - for_both if for_logs[n] != defaults[n]):
        raise Refusal("The option ", Option(unusable[0]), " is for logs, and this is not one.")
    rules = SessionRules(timeout, timezone=timezone, identifiers=identifiers)
    filters = read_filters(keep, drop, areas)
    found = table_sessions(source, columns, rules, areas, filters, to_share=True)
    wanted = found.asked_for or [n for n in SITE_COVARIATES if n in found.sessions.covariates]
    usable, notes = _usable_covariates(found.sessions, wanted)
    notes = found.notes + notes
    loaded = Loaded(found.sessions, _describe(source), usable, notes, found.area_map, found.funnel)
    loaded = replace(loaded, outsize=tuple(outsize_visitor(found.sessions, "USER_COLUMN=ID")))
    return _with_origin(loaded, source, arguments, filters)


def _with_origin(
    loaded: Loaded, source: Any, arguments: dict[str, Any], filters: tuple[Filter, ...]
) -> Loaded:
    """With the arguments that were given, a rules file's filters among them, and notes on rules."""
    options = {
        name: arguments[name]
        for name, default in (load_sessions.__kwdefaults__ or {}).items()
        if arguments.get(name, default) is not default
        and name not in ("areas", "keep", "drop", "identifiers", "progress")
    }
    if isinstance(arguments["areas"], str | os.PathLike):
        options["areas"] = os.fspath(arguments["areas"])
    for one in filters:
        conditions = [f"{one.column}={pattern}" for pattern in one.patterns]
        options.setdefault("keep" if one.keeps else "drop", []).extend(conditions)
    paths = [] if isinstance(source, Frame) else _listed(source)
    notes = loaded.notes + (loaded.area_map.notes if loaded.area_map and arguments["areas"] else [])
    return replace(loaded, paths=list(map(os.fspath, paths)), options=options, notes=notes)


def _listed(paths: Any) -> list[Any]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def _reusable(source: Source) -> Source:
    """What ``Path.glob`` returns can be gone through only once."""
    return list(source) if isinstance(source, Iterator) else source


def _holds_requests(source: Source) -> bool:
    if isinstance(source, Frame):
        return holds_requests(frame_table(source.head(0)))
    with warnings.catch_warnings(action="ignore"):
        files = find_files(source)
    return any(
        ".log" in file.suffixes
        or is_request_table(file)
        or (not is_parquet(file) and is_log(file, json=True))
        for file in files
    )


def _describe(source: Source) -> str:
    """The input by name, without the folders above it."""
    if isinstance(source, Frame):
        return "a table in memory"
    paths = _listed(source)
    first = Path(paths[0]).absolute().name
    return first if len(paths) == 1 else f"{first} and {len(paths) - 1:,} more"


def _usable_covariates(sessions: Sequences, names: Iterable[str]) -> tuple[list[str], list[str]]:
    """The covariates that vary among these sessions, and a sentence on each of the others."""
    usable = []
    notes = []
    for name in names:
        values = sessions.covariates[name].dropna().unique()
        if len(values) > 1:
            usable.append(name)
        elif len(values) and values[0] != UNKNOWN:
            notes.append(f"The covariate {name} is left out: it is the same in every session.")
        else:
            notes.append(f"The covariate {name} is left out: the input does not give it.")
    return usable, [Note(note, kind=UNUSED_COVARIATE) for note in notes]
