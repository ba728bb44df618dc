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
from .enrich import describe_visitors
from .privacy import pooled
from .recipe import Recipe
from .series import PAUSE, changes, seconds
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
    starts = changes("visitor") | (seconds(PAUSE) > rules.timeout)
    if rules.links is not None:
        page = comparable_page(col.path)
        is_link = pl.struct(a=page.shift(), b=page).is_in(_moves(rules.links).implode())
        starts |= (page != page.shift()) & ~is_link
    found = views.select(starts).to_series()
    if rules.max_duration is None and not rules.by_referrer:
        return found
    # These two rules depend on where the session began, so they cannot be vectorised.
    is_start = found.to_list()
    times = views["time"].dt.epoch("us").to_list()
    sources: Any = (
        referring_views(views).cast(int).fill_null(-1) if rules.by_referrer else range(len(views))
    )
    longest = np.inf if rules.max_duration is None else rules.max_duration * 1e6
    first = 0
    for row, source in enumerate(sources):
        if is_start[row] or source < first or times[row] - times[first] > longest:
            is_start[row] = True
            first = row
    return pl.Series(is_start)


def _moves(pairs: list[Any]) -> pl.Series:
    if any(isinstance(pair, str) or len(pair) != 2 for pair in pairs):
        raise Refusal(Option("links"), " must be a networkx graph or (from, to) pairs of paths.")
    return (
        pl.DataFrame(pairs, ["a", "b"], orient="row").select(comparable_page(pl.all())).to_struct()
    )


def build_sessions(
    views: pl.DataFrame, rules: Recipe, to_share: bool = False
) -> tuple[Sequences, AreaMap | None]:
    """Sessions from compact views, and the mapping that gave their symbols.

    Sessions ``to_share`` show only paths that enough visitors share.
    """
    if views.is_empty():
        raise ValueError("There are no page views. See in funnel(log) which step removed them.")
    views = with_visitors(views, rules.visitor).sort("visitor", maintain_order=True)
    paths = views["path"]
    if to_share and rules.areas == "path" and not rules.identifiers:
        paths = pooled(paths, views["visitor"])
    symbols, area_map = map_areas(paths, rules.areas, views)
    views = views.with_columns(symbol=symbols, session=_session_starts(views, rules).cum_sum())
    views = views.sort(col.arrival.first().over("session"), maintain_order=True)
    firsts = views.group_by("session", maintain_order=True).agg(
        col("visitor", "client", "user_agent", "identity").first(),
        clicks=pl.len(),
        pages=col.path.n_unique(),
    )
    table = firsts.select(
        "visitor",
        *timing(views, rules.timezone),
        col("clicks", "pages").cast(int),
        *describe_visitors(firsts),
    )
    if rules.identifiers:
        table = table.with_columns(
            one.cast(str) for one in firsts["client", "identity"] if one.count()
        )
    return assemble(views, coded(views["symbol"]), table), area_map


def timing(views: pl.DataFrame, timezone: str) -> pl.DataFrame:
    """Start, duration in seconds, weekday and month of each session, in the order of the views."""
    spans = views.group_by("session", maintain_order=True).agg(
        start=col.time.first(), duration=seconds(col.time.last() - col.time.first())
    )
    if views["time"].dtype == pl.Duration:  # since some start, which has no date
        return spans.select("duration")
    start = spans["start"].dt.convert_time_zone(timezone)
    spans = spans.select(
        start,
        "duration",
        weekday=_named(start.dt.weekday(), _WEEKDAYS),
        month=_named(start.dt.month(), _MONTHS),
    )
    return spans.drop("duration") if _are_dates(views["time"]) else spans


def _named(numbers: pl.Series, names: str) -> pl.Series:
    return pl.Series(names.split(), dtype=pl.Enum(names.split())).gather(numbers - 1)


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
    stay = seconds(PAUSE.shift(-1))
    is_seen = pl.when(col.session == col.session.shift(-1), stay >= 0)
    return clicks.select(is_seen.then(stay)).to_series().to_numpy()
