"""Sessions in one call: streamed from logs of any size, or from whatever a user has."""

import logging
import os
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from ..sequences import Sequences
from ..support.finding import find_files
from .cautions import cleaning_notes, outsize_agent, outsize_visitor
from .cleaning.lines import screen
from .cleaning.proxies import hidden_visitors
from .cleaning.steps import clean
from .events import table_sessions
from .files import Frame, Source
from .funnels import log_funnel
from .loaded import MODELLED_CLICKS as MODELLED_CLICKS
from .loaded import UNUSED_COVARIATE as UNUSED_COVARIATE
from .loaded import Loaded as Loaded
from .loaded import usable_covariates
from .logs.blocks import is_log
from .logs.reading import LogReader
from .logs.request_tables import holds_requests, is_request_table
from .privacy import pooling_notes
from .recipe import CLICKS, LOGS, SESSIONS, TABLES, Recipe, options_for, taking
from .sessions import build_sessions
from .tables.table import frame_table

SITE_COVARIATES = ("region", "device", "month")

RecipeOrFile: TypeAlias = Recipe | str | os.PathLike[str] | None


@taking(*options_for(LOGS, TABLES))
def load_sessions(
    source: Source, *, recipe: RecipeOrFile = None, progress: bool = False, **options: Any
) -> Loaded:
    """Sessions from logs, a table of requests or a table of clicks, whichever this is.

    Without a ``recipe``, one is inferred from the input. With one, or the name of its file, it is
    applied and nothing is guessed. Each further option replaces its entry; see ``Recipe``. Naming
    a column makes the input a table of clicks.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> import pandas as pd
    >>> times = ["2024-03-05 09:00", "2024-03-05 09:05", "2024-03-05 11:00"]
    >>> clicks = pd.DataFrame({"user_id": 7, "time": times, "page": ["Home", "Rooms", "Home"]})
    >>> loaded = cm.load_sessions(clicks)
    >>> loaded.sessions.to_lists()
    [['Home', 'Rooms'], ['Home']]
    >>> loaded.notes[0]
    "Columns taken: 'page' as page; 'user_id' as user; 'time' as time."

    The recipe reads other data in the same way, and an option replaces its entry.

    >>> loaded.recipe.save("recipe.toml")
    >>> cm.load_sessions(clicks, recipe="recipe.toml", timeout=60).sessions.to_lists()
    [['Home'], ['Rooms'], ['Home']]
    """
    source = _reusable(source)
    given = _recipe(recipe, options)
    if _holds_requests(source, given):
        return log_sessions(source, recipe=given, progress=progress)
    given.refuse_for(LOGS)
    loaded = table_sessions(source, given, to_share=True)
    return _finished(loaded, source, "USER_COLUMN=ID")


@taking(*options_for(LOGS))
def log_sessions(
    source: Source, *, recipe: RecipeOrFile = None, progress: bool = False, **options: Any
) -> Loaded:
    """``read_logs``, ``page_views`` and ``sessionize`` in one pass, which holds only page views.

    The arguments are as for ``load_sessions``.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> from pathlib import Path
    >>> line = '192.0.2.1 - - [05/Mar/2024:09:0{}:00 +0100] "GET {} HTTP/1.1" 200 512\\n'
    >>> requests = enumerate(["/", "/logo.png", "/rooms/1"])
    >>> _ = Path("access.log").write_text("".join(line.format(*one) for one in requests))
    >>> loaded = cm.log_sessions("access.log")
    >>> loaded.sessions.to_lists()
    [['Home', 'rooms']]
    >>> loaded.funnel.query("removed > 0")["removed"].to_dict()
    {'asset or download': 1}
    """
    source = _reusable(source)
    given = _recipe(recipe, options)
    given.refuse_for(TABLES)
    reader = LogReader(source, given, progress)
    cleaned = clean(
        lambda one: reader.map(partial(screen, recipe=one, decode=reader.decode)), given
    )
    views = cleaned.views
    rejected = reader.rejected
    funnel = log_funnel(reader.n_skipped, len(rejected), cleaned.reasons)
    if views.is_empty():
        removed = ", ".join(f"{step}: {n:,}" for step, n in funnel["removed"].items() if n)
        raise ValueError(f"{_describe(source)} holds no page view by a person ({removed}).")
    sessions, area_map = build_sessions(views, given, to_share=True)
    notes = reader.notes + cleaning_notes(cleaned)
    known_by = given.visitor
    condition = {"login": "user=NAME", "cookie": "cookie=*ID*"}.get(known_by[:6])
    if not condition:
        notes += hidden_visitors(views)
    for file, line, reason in rejected.head(1).to_numpy():
        notes.append(
            f"{len(rejected):,} of {funnel['left'].max():,} lines could not be read; the first "
            f"is line {line} of {Path(file).name} ({reason})."
        )
    if known_by == "agent":
        known_by = "address and agent" if views["user_agent"].count() else "address alone"
    notes.append(
        f"Visitors are known by {known_by}, and a pause of over {given.timeout:g} s ends a session."
    )
    recipe = reader.completed(cleaned.recipe)
    outsize = outsize_agent(views)
    loaded = Loaded(
        sessions, "", [], notes, area_map, funnel, rejected, outsize=outsize, recipe=recipe
    )
    return _finished(loaded, source, condition or "client=ADDRESS")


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

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> import pandas as pd
    >>> clicks = pd.DataFrame({"id": [1, 1, 2], "step": [2, 1, 1], "page": list("bac")})
    >>> cm.read_events(clicks, session="id").to_lists()
    [['a', 'b'], ['c']]
    >>> paths = pd.DataFrame({"sequence": ["Home > Info", "Home"], "age": [31, 58]})
    >>> cm.read_events(paths, covariates="age").covariates["age"].tolist()
    [31, 58]
    """
    loaded = table_sessions(source, Recipe().with_options(**options), to_share=False)
    logging.getLogger("clickstream_mhmm").warning("\n".join(loaded.notes))
    return loaded.sessions


def _recipe(recipe: RecipeOrFile, options: dict[str, Any]) -> Recipe:
    if isinstance(recipe, str | os.PathLike):
        return Recipe.read(recipe, **options)
    return (recipe or Recipe()).with_options(**options)


def _finished(loaded: Loaded, source: Any, condition: str) -> Loaded:
    """With what logs and tables both get. ``condition`` would drop one visitor."""
    sessions = loaded.sessions
    names = loaded.covariates or [name for name in SITE_COVARIATES if name in sessions.covariates]
    covariates, notes = usable_covariates(sessions, names)
    has_rules = loaded.area_map and loaded.recipe.areas
    notes += loaded.area_map.notes if has_rules else pooling_notes(sessions)  # type: ignore[union-attr]
    return replace(
        loaded,
        source=_describe(source),
        covariates=covariates,
        notes=loaded.notes + notes,
        outsize=outsize_visitor(sessions, condition) + loaded.outsize,
        paths=[] if isinstance(source, Frame) else list(map(os.fspath, source)),
    )


def _reusable(source: Source) -> Any:
    """A frame, or a list of paths. What ``Path.glob`` returns can be gone through only once."""
    if isinstance(source, Frame):
        return source
    return [source] if isinstance(source, str | os.PathLike) else list(source)


def _holds_requests(source: Source, recipe: Recipe) -> bool:
    if recipe.format:
        return recipe.format[0] not in (CLICKS, SESSIONS)
    if recipe.log_format or recipe.given_for(TABLES):
        return bool(recipe.log_format)
    if isinstance(source, Frame):
        return holds_requests(frame_table(source.head(0)).cells.columns)
    with warnings.catch_warnings(action="ignore"):
        files = find_files(source)
    return any(".log" in file.suffixes or is_request_table(file) or is_log(file) for file in files)


def _describe(source: Any) -> str:
    """The input by name, without the folders above it."""
    if isinstance(source, Frame):
        return "a table in memory"
    first = Path(source[0]).absolute().name
    return first if len(source) == 1 else f"{first} and {len(source) - 1:,} more"
