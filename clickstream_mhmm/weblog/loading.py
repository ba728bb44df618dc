"""Sessions in one call: streamed from logs of any size, or from whatever a user has."""

import logging
import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self, TypeAlias

import pandas as pd

from ..sequences import Sequences
from ..support.finding import find_files
from ..support.notes import Note, Option, Refusal
from .areas import AreaMap
from .cautions import cleaning_notes, outsize_agent, outsize_visitor
from .cleaning.lines import screen
from .cleaning.proxies import hidden_visitors
from .cleaning.steps import clean
from .enrich import UNKNOWN
from .events import table_sessions
from .files import Frame, Source
from .funnels import log_funnel
from .logs.blocks import is_log
from .logs.reading import map_blocks
from .logs.records import Reading, decode
from .logs.request_tables import holds_requests, is_request_table
from .recipe import CLICKS, LOGS, SESSIONS, TABLES, Recipe, options_for, taking
from .sessions import build_sessions
from .summaries import session_table
from .tables.reading import is_parquet
from .tables.table import frame_table

SITE_COVARIATES = ("region", "device", "month")
MODELLED_CLICKS = (2, 20)
UNUSED_COVARIATE = "unused covariate"  # the kind of a note

RecipeOrFile: TypeAlias = Recipe | str | os.PathLike[str] | None


@dataclass(frozen=True, eq=False, repr=False)
class Loaded:
    """Sessions and how they came about. A table of clicks has no ``rejected``.

    ``source`` describes the input for a caption, ``covariates`` are those fit for a model, and
    ``notes`` say what a reader should know. Only a simulated site has a ``truth``. ``outsize`` are
    sentences on a visitor or an agent with too large a share. ``paths`` and ``recipe`` would load
    the same again.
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
    recipe: Recipe = field(default_factory=Recipe)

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

    @property
    def removed(self) -> pd.DataFrame:
        """What went for its behaviour, with its share of the would-be page views."""
        gone = (one for one in self.recipe.findings if not one.remedy)
        rows = [(one.step, one.what, one.views, one.share) for one in gone]
        return pd.DataFrame(rows, columns=["step", "path or agent", "requests", "share"])

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per session."""
        return session_table(self.sessions)

    def __repr__(self) -> str:
        return f"Loaded({self.source}: {self.sessions!r})"


@taking(*options_for(LOGS, TABLES))
def load_sessions(
    source: Source, *, recipe: RecipeOrFile = None, progress: bool = False, **options: Any
) -> Loaded:
    """Sessions from logs, a table of requests or a table of clicks, whichever this is.

    Without a ``recipe``, one is inferred from the input. With one, or the name of its file, it is
    applied and nothing is guessed. Each further option replaces its entry; see ``Recipe``. Naming
    a column makes the input a table of clicks.
    """
    source = _reusable(source)
    given = _recipe(recipe, options)
    if given.format:
        is_table = given.format[0] in (CLICKS, SESSIONS)
    else:
        is_table = not given.log_format and (
            bool(given.given_for(TABLES)) or not _holds_requests(source)
        )
    if not is_table:
        return log_sessions(source, recipe=given, progress=progress)
    _refuse_options(given, LOGS)
    found = table_sessions(source, given, to_share=True)
    asked = found.covariates or [n for n in SITE_COVARIATES if n in found.sessions.covariates]
    loaded = Loaded(
        found.sessions, "", asked, found.notes, found.area_map, found.funnel, recipe=found.recipe
    )
    return _finished(loaded, source, given, "USER_COLUMN=ID")


@taking(*options_for(LOGS))
def log_sessions(
    source: Source, *, recipe: RecipeOrFile = None, progress: bool = False, **options: Any
) -> Loaded:
    """``read_logs``, ``page_views`` and ``sessionize`` in one pass, which holds only page views.

    The arguments are as for ``load_sessions``.
    """
    source = _reusable(source)
    given = _recipe(recipe, options)
    _refuse_options(given, TABLES)
    reading = Reading(given)
    finish = partial(decode, forwarded=given.forwarded)

    def blocks(one: Recipe) -> Any:
        return map_blocks(partial(screen, recipe=one, decode=finish), source, reading, progress)

    cleaned = clean(blocks, given)
    views = cleaned.views
    rejected = reading.rejected.to_pandas()
    funnel = log_funnel(reading.n_skipped, len(rejected), cleaned.reasons)
    if views.is_empty():
        removed = ", ".join(f"{step}: {n:,}" for step, n in funnel["removed"].items() if n)
        raise ValueError(f"{_describe(source)} holds no page view by a person ({removed}).")
    sessions, area_map, of_areas = build_sessions(views, given, to_share=True)
    visitor = given.visitor
    notes = reading.notes + cleaning_notes(cleaned) + of_areas
    if not visitor.startswith(("login", "cookie")):
        notes += hidden_visitors(views)
    for file, line, reason in reading.rejected.head(1).rows():
        notes.append(
            f"{len(rejected):,} of {funnel['left'].iloc[0]:,} lines could not be read; the first "
            f"is line {line} of {Path(file).name} ({reason})."
        )
    by_default = "address and agent" if views["user_agent"].count() else "address alone"
    notes.append(
        f"Visitors are known by {by_default if visitor == 'agent' else visitor}"
        f", and a pause of over {given.timeout:g} s ends a session."
    )
    loaded = Loaded(sessions, "", list(SITE_COVARIATES), notes, area_map, funnel, rejected)
    recipe = reading.completed(cleaned.recipe)
    loaded = replace(loaded, outsize=tuple(outsize_agent(views)), recipe=recipe)
    condition = {"login": "user=NAME", "cookie": "cookie=*ID*"}.get(visitor[:6], "client=ADDRESS")
    return _finished(loaded, source, given, condition)


@taking(*(name for name in options_for(TABLES) if name != "identifiers"))
def read_events(source: Source, **options: Any) -> Sequences:
    """Read sessions from CSV, Parquet, a workbook, JSON lines, lines of sequences or a DataFrame.

    Columns with usual names are found without being named. What was taken for what, and how many
    rows were left out, is shown through the logger ``clickstream_mhmm``.

    Parameters
    ----------
    session, page : one row per click. A session id counts within its ``user``.
    user, time, page : one row per click; a stay of over ``timeout`` seconds ends a session.
        Keys may have several columns, and so may ``time``: the date's, then the clock's.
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
    found = table_sessions(source, Recipe().with_options(**options), to_share=False)
    logging.getLogger("clickstream_mhmm").warning("\n".join(found.notes))
    return found.sessions


def _recipe(recipe: RecipeOrFile, options: dict[str, Any]) -> Recipe:
    if isinstance(recipe, str | os.PathLike):
        return Recipe.read(recipe, **options)
    return (recipe or Recipe()).with_options(**options)


def _refuse_options(recipe: Recipe, scope: str) -> None:
    for name in recipe.given_for(scope):
        raise Refusal("The option ", Option(name), f" is for {scope}, and this is not read as one.")


def _finished(loaded: Loaded, source: Any, given: Recipe, condition: str) -> Loaded:
    """With what logs and tables both get. ``condition`` would drop one visitor."""
    covariates, notes = _usable_covariates(loaded.sessions, loaded.covariates)
    area_map = loaded.area_map
    notes += area_map.notes if area_map and given.areas else []
    paths = [] if isinstance(source, Frame) else source
    return replace(
        loaded,
        source=_describe(source),
        covariates=covariates,
        notes=loaded.notes + notes,
        outsize=(*outsize_visitor(loaded.sessions, condition), *loaded.outsize),
        paths=list(map(os.fspath, paths)),
    )


def _reusable(source: Source) -> Any:
    """A frame, or a list of paths. What ``Path.glob`` returns can be gone through only once."""
    if isinstance(source, Frame):
        return source
    return [source] if isinstance(source, str | os.PathLike) else list(source)


def _holds_requests(source: Source) -> bool:
    if isinstance(source, Frame):
        return holds_requests(frame_table(source.head(0)).cells.columns)
    with warnings.catch_warnings(action="ignore"):
        files = find_files(source)
    return any(
        ".log" in file.suffixes
        or is_request_table(file)
        or (not is_parquet(file) and is_log(file, json=True))
        for file in files
    )


def _describe(source: Any) -> str:
    """The input by name, without the folders above it."""
    if isinstance(source, Frame):
        return "a table in memory"
    first = Path(source[0]).absolute().name
    return first if len(source) == 1 else f"{first} and {len(source) - 1:,} more"


def _usable_covariates(sessions: Sequences, names: Iterable[str]) -> tuple[list[str], list[str]]:
    """The covariates that vary among these sessions, and a sentence on each of the others."""
    usable = []
    notes: list[str] = []
    for name in names:
        values = sessions.covariates[name].dropna().unique()
        if len(values) > 1:
            usable.append(name)
            continue
        is_given = len(values) and values[0] != UNKNOWN
        why = "it is the same in every session" if is_given else "the input does not give it"
        notes.append(Note(f"The covariate {name} is left out: {why}.", kind=UNUSED_COVARIATE))
    return usable, notes
