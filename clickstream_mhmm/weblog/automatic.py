"""Requests that a person's browser makes by itself, known by their behaviour."""

from datetime import timedelta

import polars as pl

from .robots import changes
from .visitors import comparable_page

AT_ONCE = timedelta(seconds=2)
NEARLY_ALWAYS = 0.9
LEAST_REQUESTS = 5
LEAST_VISITORS = 3
LEAST_PREFETCHED = 4
LEAST_BEATS = 6
SHORTEST_BEAT_SECONDS = 5

FRAME, PREFETCH, HEARTBEAT = REASONS = ("frame or automatic forward", "prefetch", "heartbeat")
_TIME = pl.col("time")


def automatic_reasons(views: pl.DataFrame) -> pl.Series:
    """Why each view is no click, or null."""
    rows = views.select(
        "time",
        visitor=pl.struct(_numbered("client"), _numbered("user_agent")).hash(),
        page=_as_numbers(views["path"], comparable_page(pl.first())),
        source=_as_numbers(views["referrer"], comparable_page(pl.first())),
        # A long number in a query is there to get past caches.
        query=_as_numbers(views["query"], pl.first().str.replace_all(r"\d{6,}", "")),
    )
    rows = rows.with_row_index("row").sort("time", maintain_order=True)
    reasons = pl.Series(dtype=pl.Enum(REASONS)).extend_constant(None, len(views))
    reasons.scatter(_heartbeats(rows), HEARTBEAT)
    # Times given to the minute cannot show what came at once.
    if rows["source"].count() and rows["time"].dt.second().max():
        followers = _followers(rows)
        frames = _frames(followers)
        reasons.scatter(
            _prefetches(followers.filter(~pl.col("row").is_in(frames.implode()))), PREFETCH
        )
        reasons.scatter(frames, FRAME)
    return reasons


def _numbered(column: str) -> pl.Expr:
    return pl.col(column).cast(pl.Categorical).to_physical()


def _as_numbers(texts: pl.Series, simplified: pl.Expr) -> pl.Series:
    """Equal numbers for texts that are equal once simplified, which is done once for each."""
    codes = texts.cast(pl.Categorical)
    distinct = codes.unique().drop_nulls()
    numbers = distinct.cast(pl.String).to_frame().select(simplified.hash()).to_series()
    return codes.to_physical().replace_strict(
        distinct.to_physical(), numbers, default=None, return_dtype=pl.UInt64
    )


def _followers(rows: pl.DataFrame) -> pl.DataFrame:
    """The views with a referrer, and when their visitor last saw it, if it is another page."""
    seen = rows.select("visitor", source="page", time="time", seen="time")
    return (
        rows.drop_nulls("source")
        .join_asof(seen, on="time", by=["visitor", "source"], check_sortedness=False)
        .with_columns(seen=pl.when(pl.col("source") != pl.col("page")).then("seen"))
        .with_columns(at_once=(_TIME - pl.col("seen") <= AT_ONCE).fill_null(False))
    )


def _frames(followers: pl.DataFrame) -> pl.Series:
    """Paths that nearly always come at once. Who arrives at one from elsewhere has clicked."""
    at_once = pl.col("at_once")
    pages = followers.group_by("page").agg(n=at_once.sum(), share=at_once.mean())
    pages = pages.filter(pl.col("n") >= LEAST_REQUESTS, pl.col("share") >= NEARLY_ALWAYS)
    found = followers.drop_nulls("seen").join(pages, on="page", how="semi")
    return found.filter(pl.col("visitor").n_unique().over("page") >= LEAST_VISITORS)["row"]


def _prefetches(followers: pl.DataFrame) -> pl.Series:
    """More of a page's links at once than a hand can open."""
    n_pages = pl.col("page").n_unique().over("visitor", "source", "seen")
    return followers.filter("at_once").filter(n_pages >= LEAST_PREFETCHED)["row"]


def _heartbeats(rows: pl.DataFrame) -> pl.Series:
    """Requests that repeat at a steady pace, and the paths that most visitors call in this way."""
    call = ("visitor", "page", "query")
    repeated = rows.filter(pl.len().over("visitor", "page") >= LEAST_BEATS)
    gap = pl.when(~changes(*call)).then(_TIME.diff().dt.total_seconds(fractional=True))
    is_steady = (gap >= SHORTEST_BEAT_SECONDS) & (gap.diff().abs() <= 1 + gap / 50)
    # A run starts at the second request, whose gap sets the pace: the first may be a click.
    beats = (
        repeated.sort(*call, maintain_order=True)
        .with_columns(run=(~is_steady.fill_null(False)).cum_sum())
        .filter(pl.len().over("run") >= LEAST_BEATS - 1)
    )
    # A page that reloads itself names itself as referrer, or nothing.
    from_another = pl.col("source") != pl.col("page")
    n_visitors = pl.col("visitor").n_unique()
    callers = beats.filter(from_another).group_by("page").agg(n_callers=n_visitors)
    calls = rows.join(callers, on="page").filter(2 * pl.col("n_callers") > n_visitors.over("page"))
    return pl.concat([beats["row"], calls.filter(from_another)["row"]])
