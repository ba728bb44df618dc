"""A log a step at a time, as pandas tables: its page views, their visitors and their sessions."""

import warnings
from typing import Any

import pandas as pd
import polars as pl
from polars import col

from ..sequences import Sequences
from .cautions import cleaning_notes
from .cleaning.lines import screen
from .cleaning.proxies import hidden_visitors
from .cleaning.steps import Cleaned, clean
from .files import Frame
from .funnels import log_funnel, step_names
from .logs.reading import Log, read_logs
from .logs.records import SCHEMA
from .recipe import DEFAULT_TIMEOUT, Recipe, taking
from .sessions import build_sessions
from .visitors import IS_ANONYMOUS, compact, with_visitors

_CLEANING = ("keep", "drop", "pages", "skip")


def _as_log(log: Log | pd.DataFrame) -> Log:
    if not isinstance(log, Log | Frame):
        raise TypeError("Expected what read_logs returns, or a DataFrame. Call read_logs first.")
    return log if isinstance(log, Log) else read_logs(log)


def _as_polars(requests: pd.DataFrame) -> pl.DataFrame:
    """``Log.requests`` again in the form that the cleaning works on."""
    return pl.from_pandas(requests[list(SCHEMA)]).cast(SCHEMA)


def _cleaned(log: Log | pd.DataFrame, options: dict[str, Any]) -> Cleaned:
    requests = _as_polars(_as_log(log).requests)
    recipe = Recipe().with_options(**options)
    return clean(lambda one: [screen(requests, one)], recipe)


@taking(*_CLEANING)
def page_views(log: Log | pd.DataFrame, **options: Any) -> pd.DataFrame:
    """The requests that are people's page views: no assets, errors, redirects, frames or robots.

    Takes what ``read_logs`` returns, or a table of requests. The options are entries of a
    ``Recipe``. The index is the row in ``log.requests``. What the cleaning guessed is in
    ``attrs["notes"]``.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> import pandas as pd
    >>> requests = pd.DataFrame({"path": ["/", "/logo.png", "/gone"], "status": [200, 200, 404]})
    >>> log = cm.read_logs(requests.assign(time="2024-03-05 09:00:00", client="192.0.2.1"))
    >>> cm.page_views(log)["path"].tolist()
    ['/']
    >>> cm.page_views(log, skip="errors")["path"].tolist()
    ['/', '/gone']
    """
    log = _as_log(log)
    cleaned = _cleaned(log, options)
    for note in hidden_visitors(cleaned.views):
        warnings.warn(note, stacklevel=3)
    table = log.requests[cleaned.reasons.is_null().to_numpy()]
    respelt = cleaned.views.select("path", "host", "client").cast(pl.String).to_pandas()
    table = table.assign(**respelt.set_axis(table.index))
    table.attrs["notes"] = cleaning_notes(cleaned)
    return table


@taking(*_CLEANING)
def drop_reasons(log: Log | pd.DataFrame, **options: Any) -> pd.Series:
    """Why each row of ``log.requests`` is no page view; missing for those that are.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> import pandas as pd
    >>> requests = pd.DataFrame({"path": ["/", "/logo.png", "/gone"], "status": [200, 200, 404]})
    >>> log = cm.read_logs(requests.assign(time="2024-03-05 09:00:00", client="192.0.2.1"))
    >>> cm.weblog.drop_reasons(log).dropna().to_dict()
    {1: 'asset or download', 2: 'error'}
    """
    return step_names(_cleaned(log, options).reasons)


@taking(*_CLEANING)
def funnel(log: Log | pd.DataFrame, **options: Any) -> pd.DataFrame:
    """The lines that each step removes and leaves, from all those read to the page views.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> import pandas as pd
    >>> requests = pd.DataFrame({"path": ["/", "/logo.png", "/gone"], "status": [200, 200, 404]})
    >>> log = cm.read_logs(requests.assign(time="2024-03-05 09:00:00", client="192.0.2.1"))
    >>> cm.funnel(log).loc[["lines read", "asset or download", "error"], "left"].tolist()
    [3, 2, 1]
    """
    log = _as_log(log)
    return log_funnel(log.n_skipped, len(log.rejected), _cleaned(log, options).reasons)


@taking("areas", "visitor", "max_duration", "by_referrer", "links", "timezone", "identifiers")
def sessionize(
    views: pd.DataFrame, timeout: float | None = DEFAULT_TIMEOUT, **options: Any
) -> Sequences:
    """Cut page views into sessions, ordered by their start, with attributes as covariates.

    Parameters
    ----------
    views : what ``page_views`` returns, or a table with time, path and client.
    timeout : a longer stay on a page, in seconds, ends the session. ``None`` for no limit.
    areas : a rules file, a mapping of areas to patterns, or ``"path"`` for one symbol per page.
        By default the first part of the URL that tells pages apart, with the rare ones pooled.
    visitor : ``"agent"`` (address and agent), ``"address"``, ``"referrer"`` (also a chain of
        referrers), ``"login"`` or ``"cookie:NAME"``.
    max_duration : a session ends after this many seconds in all.
    by_referrer : a view whose referrer is no page of the session starts another.
    links : a networkx graph or (from, to) pairs of paths; a move along no link starts a session.
    timezone : in which start, weekday and month are given.
    identifiers : also keep each session's ``client`` address, and its login or cookie.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> import pandas as pd
    >>> times = pd.to_datetime([0, 60, 900], unit="s", origin="2024-03-05 09:00")
    >>> views = pd.DataFrame({"time": times, "path": ["/", "/rooms/1", "/"], "client": "192.0.2.1"})
    >>> cm.sessionize(views).to_lists()
    [['Home', 'rooms'], ['Home']]
    >>> cm.sessionize(views, timeout=None, areas={"Booking": "/rooms/*"}).to_lists()
    [['Other', 'Booking', 'Other']]
    """
    recipe = Recipe().with_options(timeout=timeout, **options)
    return build_sessions(compact(_as_frame(views), recipe.visitor), recipe)[0]


def identify_visitors(views: pd.DataFrame, visitor: str = "agent") -> pd.Series:
    """The visitor of each page view, numbered from 0 in order of arrival.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> import pandas as pd
    >>> views = pd.DataFrame({"user_agent": ["Firefox", "Safari", "Firefox"], "path": "/"})
    >>> views = views.assign(time="2024-03-05 09:00:00", client="192.0.2.1")
    >>> cm.weblog.identify_visitors(views).tolist()
    [0, 1, 0]
    >>> cm.weblog.identify_visitors(views, "address").tolist()
    [0, 0, 0]
    """
    rows = compact(_as_frame(views), Recipe(visitor=visitor).visitor).with_row_index("row")
    numbers = with_visitors(rows, visitor).sort("row")["visitor"]
    return pd.Series(numbers.to_numpy(), views.index, name="visitor")


def _as_frame(views: pd.DataFrame) -> pl.DataFrame:
    if not isinstance(views, Frame):
        raise TypeError("Expected a table of page views. Call page_views on the log first.")
    has_fields = isinstance(views, pd.DataFrame) and set(SCHEMA) <= set(views.columns)
    is_ready = has_fields and pd.api.types.is_datetime64_any_dtype(views["time"])
    # The columns and times of a table of the user's own have yet to be recognised.
    frame = _as_polars(views if is_ready else read_logs(views).requests)
    is_whole = ~IS_ANONYMOUS & pl.all_horizontal(col("time", "path").is_not_null())
    if lacking := len(views) - len(frame.filter(is_whole)):
        raise ValueError(
            f"{lacking:,} of the views lack a time, a path, or a client, user or cookie. "
            "Pass the table through page_views first."
        )
    return frame
