"""From page views to sessions (section 2.1.3 of the thesis)."""

from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from numpy.typing import ArrayLike
from polars import col

from ..sequences import MISSING, Channel, Sequences
from ..support.notes import Option, Refusal
from .areas import AreaMap, map_areas
from .enrich import describe_agents, locate
from .privacy import pooled, pooling_notes
from .recipe import Recipe
from .series import changes
from .times import check_timezone
from .visitors import comparable_page, referring_views, with_visitors

# Spelled out because the calendar module follows the machine's locale.
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_MONTHS = "January February March April May June July August September October November December"
# What this package says of a session. None of it names a visitor.
ATTRIBUTES = (
    *("visitor", "start", "duration", "weekday", "month", "clicks", "pages"),
    *("device", "browser", "system", "country", "region"),
)


def _session_starts(views: pl.DataFrame, rules: Recipe) -> pl.Series:
    """Whether each view starts a session. The views are sorted by ``visitor``, then by time."""
    starts = changes("visitor") | (col.time.diff().dt.total_microseconds() > rules.timeout * 1e6)
    if rules.links is not None:
        page = comparable_page(col.path)
        move = pl.concat_str(page.shift(), page, separator="\n")
        starts |= (page != page.shift()) & ~move.is_in(_moves(rules.links).implode())
    found = views.select(starts.fill_null(True)).to_series()
    if rules.max_duration is None and not rules.by_referrer:
        return found
    # These two rules depend on where the session began, so they cannot be vectorised.
    is_start = found.to_list()
    first = 0
    times = views["time"].dt.epoch("us").to_list()
    sources: Any = range(len(views))
    if rules.by_referrer:
        sources = referring_views(views).cast(pl.Int64).fill_null(-1).to_list()
    longest = np.inf if rules.max_duration is None else rules.max_duration * 1e6
    for row, source in enumerate(sources):
        if is_start[row] or source < first or times[row] - times[first] > longest:
            is_start[row] = True
            first = row
    return pl.Series(is_start)


def _moves(pairs: list[Any]) -> pl.Series:
    if any(isinstance(pair, str) or len(pair) != 2 for pair in pairs):
        raise Refusal(Option("links"), " must be a networkx graph or (from, to) pairs of paths.")
    table = pl.DataFrame(pairs, {"from": pl.String, "to": pl.String}, orient="row")
    return table.select(pl.concat_str(comparable_page(pl.all()), separator="\n")).to_series()


def build_sessions(
    views: pl.DataFrame, rules: Recipe, to_share: bool = False
) -> tuple[Sequences, AreaMap | None, list[str]]:
    """Sessions from compact views, the mapping that gave their symbols, and notes on it.

    Sessions ``to_share`` show only paths that enough visitors share.
    """
    if views.is_empty():
        raise ValueError("There are no page views. See in funnel(log) which step removed them.")
    views = with_visitors(views, rules.visitor).sort("visitor", maintain_order=True)
    paths = views["path"]
    if to_share and rules.areas == "path" and not rules.identifiers:
        paths = pooled(paths, views["visitor"])
    symbols, area_map = map_areas(paths, rules.areas, views)
    notes = pooling_notes(symbols, rules.areas)
    views = views.with_columns(symbol=symbols, session=_session_starts(views, rules).cum_sum())
    views = views.sort(pl.first("arrival").over("session"), maintain_order=True)
    firsts = views.filter(changes("session"))
    table = pl.concat(
        [
            firsts.select("visitor"),
            timing(views, rules.timezone),
            views.group_by("session", maintain_order=True)
            .agg(clicks=pl.len().cast(pl.Int64), pages=col.path.n_unique().cast(pl.Int64))
            .drop("session"),
            describe_agents(firsts["user_agent"]),
            locate(firsts["client"]),
        ],
        how="horizontal",
    )
    if rules.identifiers:
        known = ["client", "identity"] if firsts["identity"].count() else ["client"]
        table = table.with_columns(firsts.select(known).cast(pl.String))
    return assemble(views, coded(views["symbol"]), table), area_map, notes


def timing(views: pl.DataFrame, timezone: str = "UTC") -> pl.DataFrame:
    """Start, duration in seconds, weekday and month of each session, in the order of the views."""
    check_timezone(timezone)
    is_first = changes("session")
    spans = views.select(
        start=col.time.filter(is_first), end=col.time.filter(is_first.shift(-1, fill_value=True))
    )
    duration = (col.end - col.start).dt.total_microseconds() / 1e6
    if views["time"].dtype == pl.Duration:  # since some start, which has no date
        return spans.select(duration=duration)
    start = col.start.dt.convert_time_zone(timezone)

    def named(number: pl.Expr, names: str) -> pl.Expr:
        return (number - 1).cast(pl.UInt32).cat.to(pl.Enum(names.split()))

    return spans.select(
        start,
        *([] if _are_dates(views["time"]) else [duration.alias("duration")]),
        weekday=named(start.dt.weekday(), _WEEKDAYS),
        month=named(start.dt.month(), _MONTHS),
    )


def assemble(
    clicks: pl.DataFrame,
    pages: Channel,
    attributes: pl.DataFrame,
    weights: ArrayLike | None = None,
    labels: np.ndarray | None = None,
    channels: dict[str, Channel] | None = None,
) -> Sequences:
    """Sequences from clicks in order, each with its ``session``."""
    starts = clicks.select(changes("session")).to_series().arg_true()
    covariates = attributes.to_pandas().reindex(range(len(starts)))
    for name in covariates.select_dtypes("category"):
        covariates[name] = covariates[name].cat.remove_unused_categories()
    covariates.index = pd.Index(covariates.index if labels is None else labels, name="session")
    offsets = np.append(starts, len(clicks))
    stays = _stays(clicks)
    return Sequences(
        pages.codes, offsets, pages.symbols, weights, covariates, channels or {}, stays
    )


def coded(symbols: pl.Series) -> Channel:
    """An Enum as a channel."""
    codes = symbols.to_physical().cast(pl.Int32).fill_null(MISSING)
    return Channel(codes.to_numpy(), tuple(symbols.dtype.categories))  # type: ignore[attr-defined]


def _are_dates(times: pl.Series) -> bool:
    """Whether the times lack a time of day."""
    return times.dtype == pl.Datetime and (times.to_physical() % 86_400_000_000 == 0).all()


def _stays(clicks: pl.DataFrame) -> np.ndarray | None:
    """Seconds to the next click of the session. Dates without a time of day give none."""
    if "time" not in clicks:
        return clicks["stay"].to_numpy() if "stay" in clicks else None
    if _are_dates(clicks["time"]):
        return None
    seconds = (col.time.shift(-1) - col.time).dt.total_microseconds() / 1e6
    is_seen = (col.session == col.session.shift(-1)) & (seconds >= 0)
    return clicks.select(pl.when(is_seen).then(seconds)).to_series().to_numpy()
