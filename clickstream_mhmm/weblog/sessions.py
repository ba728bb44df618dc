"""From page views to sessions (section 2.1.3 of the thesis)."""

import re
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from numpy.typing import ArrayLike

from ..sequences import MISSING, Sequences
from ..support.arguments import from_arguments
from ..support.notes import Option, Refusal
from .areas import AreaMap, AreaRules, Areas, map_areas, read_area_rules
from .cleaning import IS_ANONYMOUS
from .enrich import describe_agents, locate
from .files import Frame
from .logs.reading import as_polars, read_logs
from .logs.records import SCHEMA
from .robots import changes
from .times import check_timezone
from .visitors import comparable_page, referring_views, with_visitors

# Spelled out because the calendar module follows the machine's locale.
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_MONTHS = "January February March April May June July August September October November December"
_TIME = pl.col("time")
# What this package says of a session. None of it names a visitor.
ATTRIBUTES = (
    *("visitor", "start", "duration", "weekday", "month", "clicks", "pages"),
    *("device", "browser", "system", "country", "region"),
)


class _Default(int):
    """A number that ``is`` tells from an equal one that the caller gave."""


DEFAULT_TIMEOUT = _Default(600)


@dataclass(frozen=True)
class SessionRules:
    """The arguments of ``sessionize``, checked before any file is read."""

    timeout: float | None = DEFAULT_TIMEOUT
    visitor: str = "agent"
    max_duration: float | None = None
    by_referrer: bool = False
    links: Any = None
    timezone: str = "UTC"
    identifiers: bool = False

    def __post_init__(self) -> None:
        for name, seconds in (("timeout", self.timeout), ("max_duration", self.max_duration)):
            if seconds is not None and not (isinstance(seconds, Real) and seconds >= 0):
                raise Refusal(Option(name), f" must be seconds, 0 or more; got {seconds!r}.")
        if not re.fullmatch("agent|address|login|referrer|cookie(:.+)?", str(self.visitor)):
            raise Refusal(
                Option("visitor"),
                " must be 'agent', 'address', 'referrer', 'login' or 'cookie:NAME'; "
                f"got {self.visitor!r}.",
            )
        check_timezone(self.timezone)

    def compact(self, views: pl.DataFrame) -> pl.DataFrame:
        """Only what these rules need of each view, with each distinct text held once."""
        identity = pl.lit(None, pl.String)
        if self.visitor == "login":
            identity = pl.col("user")
        elif self.visitor.startswith("cookie"):
            name = re.sub(r"[^\w-]", r"[\g<0>]", self.visitor.partition(":")[2])
            identity = pl.col("cookie").str.extract(rf"(?:^|; *){name}=([^;]+)" if name else "(.+)")
        texts = [
            pl.col("path", "query", "host", "user_agent", "^(origin|filter .*)$").cast(pl.String),
            pl.col("referrer").str.splitn("?", 2).struct[0].alias("referrer"),
            identity.alias("identity"),
            pl.coalesce("client", "user", "cookie").alias("client"),
        ]
        return views.select(pl.col("^(time|reason|has_port)$"), *texts).cast(
            {pl.String: pl.Categorical}
        )


def sessionize(
    views: pd.DataFrame,
    timeout: float | None = DEFAULT_TIMEOUT,
    *,
    areas: Areas = None,
    visitor: str = "agent",
    max_duration: float | None = None,
    by_referrer: bool = False,
    links: Any = None,
    timezone: str = "UTC",
    identifiers: bool = False,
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
    """
    rules = from_arguments(SessionRules, locals())
    return build_sessions(rules.compact(_as_frame(views)), rules, read_area_rules(areas))[0]


def identify_visitors(views: pd.DataFrame, visitor: str = "agent") -> pd.Series:
    """The visitor of each page view, numbered from 0 in order of arrival."""
    rules = SessionRules(visitor=visitor)
    numbers = with_visitors(rules.compact(_as_frame(views)).with_row_index("row"), visitor)
    return pd.Series(numbers.sort("row")["visitor"].to_numpy(), views.index, name="visitor")


def _as_frame(views: pd.DataFrame) -> pl.DataFrame:
    if not isinstance(views, Frame):
        raise TypeError("Expected a table of page views. Call page_views on the log first.")
    has_fields = isinstance(views, pd.DataFrame) and set(SCHEMA) <= set(views.columns)
    if has_fields and pd.api.types.is_datetime64_any_dtype(views["time"]):
        frame = as_polars(views)
        n_rejected = 0
    else:  # a table of the user's own, whose columns and times have yet to be recognised
        log = read_logs(views)
        frame = as_polars(log.requests)
        n_rejected = len(log.rejected)
    is_lacking = IS_ANONYMOUS | _TIME.is_null() | pl.col("path").is_null()
    if lacking := n_rejected + len(frame.filter(is_lacking)):
        raise ValueError(
            f"{lacking:,} of the views lack a time, a path, or a client, user or cookie. "
            "Pass the table through page_views first."
        )
    return frame


def _session_starts(views: pl.DataFrame, rules: SessionRules) -> pl.Series:
    """Whether each view starts a session. The views are sorted by ``visitor``, then by time."""
    starts = changes("visitor")
    if rules.timeout is not None:
        starts |= _TIME.diff().dt.total_microseconds() > rules.timeout * 1e6
    if rules.links is not None:
        page = comparable_page(pl.col("path"))
        move = pl.concat_str(page.shift(), page, separator="\n")
        starts |= (page != page.shift()) & ~move.is_in(_moves(rules.links).implode())
    found = views.select(starts.fill_null(True)).to_series()
    if rules.max_duration is None and not rules.by_referrer:
        return found
    # These two rules depend on where the session began, so they cannot be vectorised.
    is_start = found.to_list()
    first = 0
    times = views["time"].dt.epoch("us").to_list()
    sources = referring_views(views).tolist() if rules.by_referrer else range(len(views))
    longest = np.inf if rules.max_duration is None else rules.max_duration * 1e6
    for row, source in enumerate(sources):
        if is_start[row] or source < first or times[row] - times[first] > longest:
            is_start[row] = True
            first = row
    return pl.Series(is_start)


def _moves(links: Any) -> pl.Series:
    pairs = list(links.to_directed().edges() if hasattr(links, "edges") else links)
    if any(isinstance(pair, str) or len(pair) != 2 for pair in pairs):
        raise Refusal(Option("links"), " must be a networkx graph or (from, to) pairs of paths.")
    table = pl.DataFrame(pairs, {"from": pl.String, "to": pl.String}, orient="row")
    return table.select(pl.concat_str(comparable_page(pl.all()), separator="\n")).to_series()


def build_sessions(
    views: pl.DataFrame, rules: SessionRules, area_rules: AreaRules | str | None
) -> tuple[Sequences, AreaMap | None]:
    """Sessions from compact views, and the mapping that gave their symbols."""
    if views.is_empty():
        raise ValueError("There are no page views. See in funnel(log) which step removed them.")
    views = with_visitors(views, rules.visitor).sort("visitor", maintain_order=True)
    context = views.select("host", "query", visitor=pl.coalesce("identity", "client"))
    symbols, area_map = map_areas(views["path"], area_rules, context)
    views = cut_sessions(views.with_columns(symbol=symbols), rules, "arrival")
    firsts = views.filter(changes("session"))
    table = pl.concat(
        [
            firsts.select("visitor"),
            timing(views, rules.timezone),
            views.group_by("session", maintain_order=True)
            .agg(clicks=pl.len().cast(pl.Int64), pages=pl.col("path").n_unique().cast(pl.Int64))
            .drop("session"),
            describe_agents(firsts["user_agent"]),
            locate(firsts["client"]),
        ],
        how="horizontal",
    )
    if rules.identifiers:
        known = ["client", "identity"] if firsts["identity"].count() else ["client"]
        table = table.with_columns(firsts.select(known).cast(pl.String))
    return assemble(views, table), area_map


def cut_sessions(views: pl.DataFrame, rules: SessionRules, *start: str) -> pl.DataFrame:
    """Views with a ``session``, in the order of the ``start`` columns of each session's first."""
    views = views.with_columns(session=_session_starts(views, rules).cum_sum())
    return views.sort(pl.col(*start).first().over("session"), maintain_order=True)


def timing(views: pl.DataFrame, timezone: str = "UTC") -> pl.DataFrame:
    """Start, duration in seconds, weekday and month of each session, in the order of the views."""
    is_first = changes("session")
    spans = views.select(
        start=_TIME.filter(is_first), end=_TIME.filter(is_first.shift(-1, fill_value=True))
    )
    duration = (pl.col("end") - pl.col("start")).dt.total_microseconds() / 1e6
    if views["time"].dtype == pl.Duration:  # since some start, which has no date
        return spans.select(duration=duration)
    start = pl.col("start").dt.convert_time_zone(timezone)

    def named(number: pl.Expr, names: str) -> pl.Expr:
        return (number - 1).cast(pl.UInt32).cat.to(pl.Enum(names.split()))

    return spans.select(
        start,
        duration=duration,
        weekday=named(start.dt.weekday(), _WEEKDAYS),
        month=named(start.dt.month(), _MONTHS),
    )


def assemble(
    clicks: pl.DataFrame,
    attributes: pl.DataFrame,
    weights: ArrayLike | None = None,
    labels: np.ndarray | None = None,
    channels: dict[str, pl.Series] | None = None,
) -> Sequences:
    """Sequences from clicks in order, with ``session`` and an Enum ``symbol``."""
    starts = clicks.select(changes("session")).to_series().arg_true()
    n_sessions = len(starts)
    covariates = (
        attributes.to_pandas() if attributes.width else pd.DataFrame(index=range(n_sessions))
    )
    for name in covariates.select_dtypes("category"):
        covariates[name] = covariates[name].cat.remove_unused_categories()
    covariates.index = pd.Index(range(n_sessions) if labels is None else labels, name="session")
    codes, symbols = _coded(clicks["symbol"])
    more = {name: _coded(map_areas(one, "path")[0]) for name, one in (channels or {}).items()}
    offsets = np.append(starts.to_numpy(), len(clicks))
    return Sequences(codes, offsets, symbols, weights, covariates, more, _stays(clicks))


def _coded(symbols: pl.Series) -> tuple[np.ndarray, pl.Series]:
    codes = symbols.to_physical().cast(pl.Int32).fill_null(MISSING)
    return codes.to_numpy(), symbols.dtype.categories  # type: ignore[attr-defined]


def _stays(clicks: pl.DataFrame) -> np.ndarray | None:
    """Seconds to the next click of the session. Dates without a time of day give none."""
    if "time" not in clicks:
        return clicks["stay"].to_numpy() if "stay" in clicks else None
    times = clicks["time"]
    if times.dtype == pl.Datetime and (times.to_physical() % 86_400_000_000 == 0).all():
        return None
    seconds = (_TIME.shift(-1) - _TIME).dt.total_microseconds() / 1e6
    is_seen = (pl.col("session") == pl.col("session").shift(-1)) & (seconds >= 0)
    return clicks.select(pl.when(is_seen).then(seconds)).to_series().to_numpy()
