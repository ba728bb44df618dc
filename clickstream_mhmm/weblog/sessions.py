"""From page views to visitors and sessions (sections 2.1.2 and 2.1.3 of the thesis)."""

from __future__ import annotations

import re
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from numpy.typing import NDArray

from ..sequences import MISSING, Sequences
from .areas import AreaMap, Areas, map_areas, read_rules
from .cleaning import without_parameters
from .enrich import describe_agents, locate
from .reading import as_polars, read_logs
from .records import ORIGIN
from .robots import VISIT_PAUSE, changes

# Spelled out because the calendar module follows the machine's locale.
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_MONTHS = "January February March April May June July August September October November December"
_TIME = pl.col("time")


@dataclass(frozen=True)
class SessionRules:
    """The arguments of ``sessionize``, checked before any file is read."""

    timeout: float | None = 600
    visitor: str = "agent"
    max_duration: float | None = None
    by_referrer: bool = False
    links: Any = None
    timezone: str = "UTC"
    identifiers: bool = False

    def __post_init__(self) -> None:
        for name, seconds in (("timeout", self.timeout), ("max_duration", self.max_duration)):
            if seconds is not None and not (isinstance(seconds, Real) and seconds >= 0):
                raise ValueError(f"{name} must be seconds, 0 or more, or None; got {seconds!r}.")
        if not re.fullmatch("agent|address|login|referrer|cookie(:.+)?", str(self.visitor)):
            raise ValueError(
                "visitor must be 'agent', 'address', 'referrer', 'login' or 'cookie:NAME'; "
                f"got {self.visitor!r}."
            )
        try:
            pl.Series([0], dtype=pl.Datetime).dt.convert_time_zone(self.timezone)
        except pl.exceptions.PolarsError:
            raise ValueError(
                f"Unknown timezone {self.timezone!r}. Give a name such as 'Europe/Rome'."
            ) from None

    def compact(self, views: pl.DataFrame) -> pl.DataFrame:
        """Only what these rules need of each view, with each distinct text held once."""
        identity = pl.lit(None, pl.String)
        if self.visitor == "login":
            identity = pl.col("user")
        elif self.visitor.startswith("cookie"):
            name = re.sub(r"[^\w-]", r"[\g<0>]", self.visitor.partition(":")[2])
            identity = pl.col("cookie").str.extract(rf"(?:^|; *){name}=([^;]+)" if name else "(.+)")
        referrer = pl.col("referrer")
        if not (self.by_referrer or self.visitor == "referrer"):
            referrer = referrer.str.head(0)
        texts: list[str | pl.Expr] = [
            "path",
            "user_agent",
            referrer,
            identity.alias("identity"),
            pl.coalesce("client", "user", "cookie").alias("client"),
        ]
        marks = [name for name in ("reason", "is_robots_txt") if name in views]
        return views.select("time", *marks, *texts).cast({pl.String: pl.Categorical})


def sessionize(
    views: pd.DataFrame,
    timeout: float | None = 600,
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
    areas : a rules file, a mapping of areas to patterns, or ``"path"`` for a symbol a page.
        By default the first segment of the path, with the rare ones pooled.
    visitor : ``"agent"`` (address and agent), ``"address"``, ``"referrer"`` (also a chain of
        referrers), ``"login"`` or ``"cookie:NAME"``.
    max_duration : a session ends after this many seconds in all.
    by_referrer : a view whose referrer is no page of the session starts another.
    links : a networkx graph or (from, to) pairs of paths; a move along no link starts a session.
    timezone : in which start, weekday and month are given.
    identifiers : also keep each session's ``client`` address, and its login or cookie.
    """
    rules = SessionRules(timeout, visitor, max_duration, by_referrer, links, timezone, identifiers)
    return build_sessions(rules.compact(_as_frame(views)), rules, read_rules(areas))[0]


def identify_visitors(views: pd.DataFrame, visitor: str = "agent") -> pd.Series:
    """The visitor of each page view, numbered from 0 in order of arrival."""
    rules = SessionRules(visitor=visitor)
    numbers = _with_visitors(rules.compact(_as_frame(views)).with_row_index("row"), visitor)
    return pd.Series(numbers.sort("row")["visitor"].to_numpy(), views.index, name="visitor")


def _as_frame(views: pd.DataFrame) -> pl.DataFrame:
    if not isinstance(views, pd.DataFrame | pl.DataFrame):
        raise TypeError("Expected a table of page views. Call page_views on the log first.")
    log = read_logs(views)
    frame = as_polars(log.requests)
    no_visitor = pl.all_horizontal(pl.col("client", "user", "cookie").is_null())
    if lacking := len(log.rejected) + len(frame.filter(no_visitor | pl.col("path").is_null())):
        raise ValueError(
            f"{lacking:,} of the views lack a time, a path, or a client, user or cookie. "
            "Pass the table through page_views first."
        )
    return frame


def _with_visitors(views: pl.DataFrame, visitor: str) -> pl.DataFrame:
    """Views sorted by time, stably, with a ``visitor`` number."""
    views = views.sort("time", maintain_order=True).with_row_index("arrival")
    keys = ["client"] if visitor == "address" else ["client", "user_agent"]
    views = views.with_columns(visitor=pl.col("arrival").first().over(keys))
    if visitor == "referrer":
        # A chain is named by the view that it goes back to.
        root = _referring_views(views)
        root = np.where(root < 0, np.arange(len(root)), root)
        while not np.array_equal(root, further := root[root]):
            root = further
        views = views.with_columns(visitor=root)
    elif visitor not in ("agent", "address"):
        identity = pl.col("identity")
        if views["identity"].null_count() == len(views):
            raise ValueError(
                f"No page view has a {visitor}. Check the log, or use visitor='agent'."
            )
        # The first request of a visit comes before the cookie is set, or the visitor logs in.
        identified_at = pl.when(identity.is_not_null()).then(_TIME).backward_fill()
        soon = pl.when(identified_at - _TIME <= VISIT_PAUSE).then(identity.backward_fill())
        views = views.with_columns(identity=soon.over("visitor"))
        key = [identity, pl.when(identity.is_null()).then("visitor")]
        views = views.with_columns(visitor=pl.col("arrival").first().over(key))
    return views.with_columns(visitor=pl.col("visitor").rank("dense").cast(pl.Int64) - 1)


def _page(text: pl.Expr) -> pl.Expr:
    """A path or URL in the form in which pages are compared."""
    path = text.cast(pl.String).str.replace(ORIGIN + "/?", "/").str.replace(r"\?.*", "")
    return without_parameters(path).str.to_lowercase()


def _referring_views(views: pl.DataFrame) -> NDArray[np.int64]:
    """For each view, the row of its visitor's latest earlier view of the referrer, or -1."""
    if views["referrer"].null_count() == len(views):
        raise ValueError("No page view has a referrer. Use the address, the agent and the time.")
    rows = views.select("visitor", "path", "referrer", row=pl.int_range(pl.len()))
    site = pl.col("referrer").cast(pl.String).str.extract(r"://(?:www\.)?([^/?#:]*)")
    found = rows.select("visitor", "row", page=_page(pl.col("referrer")), site=site).join_asof(
        rows.select("visitor", "row", page=_page(pl.col("path")), source="row"),
        on="row",
        by=["visitor", "page"],
        allow_exact_matches=False,
        check_sortedness=False,
    )
    # Another site's "/" is not ours. Referrers from ours are mostly pages that were just seen.
    seen = pl.col("source").is_not_null().sum() * 2 > pl.col("page").count()
    source = pl.when(seen.over("site") | pl.col("site").is_null()).then("source").otherwise(-1)
    return found.select(source.fill_null(-1)).to_series().to_numpy()


def session_starts(views: pl.DataFrame, rules: SessionRules) -> pl.Series:
    """Whether each view starts a session. The views are sorted by ``visitor``, then by time."""
    starts = changes("visitor")
    if rules.timeout is not None:
        starts |= _TIME.diff().dt.total_microseconds() > rules.timeout * 1e6
    if rules.links is not None:
        page = _page(pl.col("path"))
        move = pl.concat_str(page.shift(), page, separator="\n")
        starts |= (page != page.shift()) & ~move.is_in(_moves(rules.links).implode())
    found = views.select(starts.fill_null(True)).to_series()
    if rules.max_duration is None and not rules.by_referrer:
        return found
    # These two rules depend on where the session began, so they cannot be vectorised.
    is_start, first = found.to_list(), 0
    times = views["time"].dt.epoch("us").to_list()
    sources = _referring_views(views).tolist() if rules.by_referrer else range(len(views))
    longest = np.inf if rules.max_duration is None else rules.max_duration * 1e6
    for row, source in enumerate(sources):
        if is_start[row] or source < first or times[row] - times[first] > longest:
            is_start[row], first = True, row
    return pl.Series(is_start)


def _moves(links: Any) -> pl.Series:
    pairs = list(links.to_directed().edges() if hasattr(links, "edges") else links)
    if any(isinstance(pair, str) or len(pair) != 2 for pair in pairs):
        raise ValueError("links must be a networkx graph or a list of (from, to) pairs of paths.")
    table = pl.DataFrame(pairs, {"from": pl.String, "to": pl.String}, orient="row")
    return table.select(pl.concat_str(_page(pl.all()), separator="\n")).to_series()


def build_sessions(
    views: pl.DataFrame, rules: SessionRules, area_rules: Any
) -> tuple[Sequences, AreaMap | None]:
    """Sessions from compact views, and the mapping that gave their symbols."""
    if views.is_empty():
        raise ValueError("There are no page views. See in funnel(log) which step removed them.")
    views = _with_visitors(views, rules.visitor).sort("visitor", maintain_order=True)
    symbols, area_map = map_areas(views["path"], area_rules)
    views = views.with_columns(symbol=symbols, session=session_starts(views, rules).cum_sum())
    views = in_order_of_start(views, "arrival")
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


def in_order_of_start(views: pl.DataFrame, *keys: str) -> pl.DataFrame:
    return views.sort(pl.col(*keys).first().over("session"), maintain_order=True)


def timing(views: pl.DataFrame, timezone: str = "UTC") -> pl.DataFrame:
    """Start, duration in seconds, weekday and month of each session, in the order of the views."""
    spans = views.group_by("session", maintain_order=True).agg(start=_TIME.min(), end=_TIME.max())
    start = pl.col("start").dt.convert_time_zone(timezone)

    def named(number: pl.Expr, names: str) -> pl.Expr:
        return (number - 1).cast(pl.UInt32).cat.to(pl.Enum(names.split()))

    return spans.select(
        start,
        duration=(pl.col("end") - pl.col("start")).dt.total_microseconds() / 1e6,
        weekday=named(start.dt.weekday(), _WEEKDAYS),
        month=named(start.dt.month(), _MONTHS),
    )


def assemble(
    clicks: pl.DataFrame, attributes: pl.DataFrame, weights: Any = None, labels: Any = None
) -> Sequences:
    """Sequences from clicks in order, with ``session`` and an Enum ``symbol``."""
    n_sessions = clicks["session"].n_unique()
    covariates = (
        attributes.to_pandas() if attributes.width else pd.DataFrame(index=range(n_sessions))
    )
    for name in covariates.select_dtypes("category"):
        covariates[name] = covariates[name].cat.remove_unused_categories()
    covariates.index = pd.Index(range(n_sessions) if labels is None else labels, name="session")
    starts = clicks.select(changes("session")).to_series().arg_true()
    codes = clicks["symbol"].to_physical().cast(pl.Int32).fill_null(MISSING)
    symbols = clicks["symbol"].dtype.categories  # type: ignore[attr-defined]
    offsets = np.append(starts.to_numpy(), len(clicks))
    return Sequences(codes.to_numpy(), offsets, symbols, weights, covariates)
