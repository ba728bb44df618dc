"""From requests to people's page views, with a reason for every line that is left out."""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import pandas as pd
import polars as pl

from ..support.notes import Note, Option
from ..support.words import listed
from . import automatic, robots
from .default_areas import other_sites
from .files import Frame
from .filters import Conditions, Filter, filter_reasons, read_filters
from .logs.addresses import WITH_PORT, origins
from .logs.reading import Log, as_polars, read_logs
from .logs.records import SCHEMA
from .proxies import behind_proxies, hidden_visitors
from .tables.table import plain_name
from .visitors import without_parameters

# Anything else is a page, with or without an extension.
_ASSET_EXTENSIONS = """
    css js mjs map wasm json xml rss atom txt csv webmanifest axd swf class jar
    png jpg jpeg jpe gif svg ico webp avif bmp tif tiff xbm heic eps cur jfif jxl apng
    woff woff2 ttf otf eot mp3 mp4 m4a m4s m4v m3u8 ts mpg mpeg mov avi wmv flv webm ogg ogv wav au
    aac flac opus mkv mpd 3gp vtt pdf ps doc docx xls xlsx ppt pptx odt ods odp rtf epub ics
    zip gz tgz bz2 xz tar rar 7z exe msi dmg iso apk deb rpm gem whl bin
"""
_ASSET = rf"(?i)(?:\.|%2e)(?:{'|'.join(_ASSET_EXTENSIONS.split())})(?:$|[;#])"
# What a browser fetches to show a page, and a crawler has no use for.
_PAGE_PART = r"(?i)\.(?:css|js|png|jpe?g|gif|svg|webp|avif|woff2?)$"
_CALL = r"^/(?:\.well-known|_next|cdn-cgi|wp-json|socket\.io)/|[/_-]ajax(?:\.php|/|$)"

_ASSET_REASON = "asset or download"
NO_VISITOR = "no address, login or cookie"
_TESTS = {
    robots.ASKED: pl.col("path").str.contains(r"(?i)^/robots\.txt$"),
    "no request": pl.col("path").is_null(),
    _ASSET_REASON: pl.col("path").str.contains(_ASSET),
    "error": ~pl.col("status").is_between(200, 399),
    "redirect": pl.col("status").is_between(300, 399) & (pl.col("status") != 304),
    "range or beacon": pl.col("status").is_between(204, 206),
    "not GET or POST": ~pl.col("method").str.to_uppercase().is_in(["GET", "POST"]),
    "call by a script": pl.col("path").str.contains(_CALL),
    automatic.PREFETCH: pl.col("purpose").str.contains("prefetch|preview")
    | pl.col("query").str.contains("(?:^|&)_rsc="),
}
_LATER = [NO_VISITOR, automatic.FRAME, automatic.HEARTBEAT, *robots.REASONS]
REASON = pl.Enum([*(name for name in _TESTS if name != robots.ASKED), *_LATER])
IS_ANONYMOUS = pl.all_horizontal(pl.col("client", "user", "cookie").is_null())
_IS_CANDIDATE = pl.col("reason").is_null() | (pl.col("reason") == robots.ASKED)
_FIELDS = {plain_name(name): name for name in SCHEMA} | {
    "agent": "user_agent",
    "address": "client",
    "referer": "referrer",
}


class Screened(NamedTuple):
    """A block's page views and requests for robots.txt, and a reason or null for every request.

    ``assets`` counts the parts of pages that each agent fetched.
    """

    candidates: pl.DataFrame
    reasons: pl.DataFrame
    assets: pl.DataFrame


def own_columns(filters: Sequence[Filter]) -> dict[str, str]:
    """Where to carry the columns that filters name, and that are no fields of a request."""
    return {_carried(f): f.column for f in filters if plain_name(f.column) not in _FIELDS}


def _carried(one: Filter) -> str:
    return f"filter {one.column}"


def screen(
    requests: pl.DataFrame,
    filters: Sequence[Filter],
    decode: Callable[[pl.DataFrame], pl.DataFrame] = lambda done: done,
) -> Screened:
    """The first step, a block at a time: what a line shows alone. Only candidates are decoded."""
    # Most lines are such parts, and need no further test.
    is_part = requests["path"].str.contains(_PAGE_PART).fill_null(False)
    tests = (pl.when(test).then(pl.lit(name, REASON)) for name, test in _TESTS.items())
    others = requests.filter(~is_part).with_columns(reason=pl.coalesce(tests))
    reasons = pl.repeat(_ASSET_REASON, len(requests), dtype=REASON, eager=True)
    reasons.scatter((~is_part).arg_true(), others["reason"])
    views = _as_views(decode(others.filter(_IS_CANDIDATE)))
    views = views.with_columns(
        pl.col(field).alias(_carried(one))
        for one in {one.column: one for one in filters}.values()
        if (field := _FIELDS.get(plain_name(one.column)))
    )
    agents = (
        requests.select("user_agent", "format", row=pl.int_range(pl.len()))
        .filter(is_part)
        .group_by("user_agent", "format")
        .agg(pl.first("row"), n=pl.len())
    )
    assets = decode(requests[agents["row"]].with_columns(agents["n"]))
    assets = assets.select(pl.col("user_agent").cast(pl.Categorical), "n")
    return Screened(views, reasons.to_frame("reason"), assets)


def _as_views(candidates: pl.DataFrame) -> pl.DataFrame:
    """Decoded requests with each page and host in one spelling, and their forwarded address."""
    path = without_parameters(pl.col("path"))
    log_format = pl.col("format")
    return candidates.with_columns(
        path=pl.when(log_format == "iis")
        .then(path.str.to_lowercase())
        .when(log_format == "cloudfront")
        .then(path.str.replace_all("%25", "%", literal=True))
        .otherwise(path),
        host=pl.col("host").str.to_lowercase().str.replace(r"\.?:\d+$", ""),
        origin=origins(candidates["forwarded_for"]),
        has_port=pl.col("forwarded_for").str.contains(WITH_PORT),
        reason=pl.coalesce("reason", pl.when(IS_ANONYMOUS).then(pl.lit(NO_VISITOR, REASON))),
    )


def clean(
    blocks: Sequence[Screened], filters: Sequence[Filter]
) -> tuple[pl.DataFrame, pl.Series, list[str]]:
    """The second step, over all blocks: people's page views, every request's reason, and notes."""
    candidates, reasons, assets = (pl.concat(parts) for parts in zip(*blocks, strict=True))
    clients, notes = behind_proxies(candidates)
    candidates = candidates.with_columns(clients).rechunk()
    steps = pl.Enum([*REASON.categories, *(one.step for one in filters)])
    found = candidates["reason"].cast(steps)
    is_listed = robots.is_listed(candidates["user_agent"])
    found.scatter((is_listed & found.is_null()).arg_true(), robots.REASONS[0])

    def judge(among: pl.Series, test: Callable[[pl.DataFrame], pl.Series]) -> None:
        rows = candidates.filter(among).with_columns(pl.coalesce("client", "^(user|cookie)$"))
        verdicts = test(rows).cast(pl.String).cast(steps)
        found.scatter(among.arg_true(), found.filter(among).fill_null(verdicts))

    # What a browser does by itself must not make its owner look like a robot.
    judge(found.is_null(), automatic.automatic_reasons)
    asked = found.eq_missing(robots.ASKED) & ~is_listed
    judge(found.is_null() | asked, lambda rows: robots.robot_reasons(rows, assets))
    judge(found.is_null(), lambda rows: _filtered(rows, filters))
    views = candidates.filter(found.is_null())
    if sites := other_sites(views):
        notes.append(
            Note(
                f"The log holds several sites: the busiest, and {listed(sites)}. By default each "
                "other one is a single area. To study one alone, give ",
                Option("keep", "host=NAME"),
                ".",
                kind="several sites",
            )
        )
    rows = reasons.select(_IS_CANDIDATE.arg_true()).to_series()
    views = views.drop("reason", "origin", "has_port", "^filter .*$")
    return views, reasons["reason"].cast(steps).scatter(rows, found), notes


def _filtered(views: pl.DataFrame, filters: Sequence[Filter]) -> pl.Series:
    for column, name in own_columns(filters).items():
        if len(views) and (column not in views or not views[column].count()):
            raise ValueError(f"The log has no column {name!r}. It has {listed(SCHEMA, 20)}.")
    # The client is known only now.
    is_client = {one: _FIELDS.get(plain_name(one.column)) == "client" for one in filters}
    columns = {one.column: views["client" if is_client[one] else _carried(one)] for one in filters}
    return filter_reasons(views.select("time").with_columns(**columns), filters)


def _steps(reasons: pl.Series) -> pl.Series:
    return cast(pl.Enum, reasons.dtype).categories


def _as_log(log: Log | pd.DataFrame) -> Log:
    if not isinstance(log, Log | Frame):
        raise TypeError("Expected what read_logs returns, or a DataFrame. Call read_logs first.")
    return log if isinstance(log, Log) else read_logs(log)


def _clean(
    log: Log, keep: Conditions, drop: Conditions
) -> tuple[pl.DataFrame, pl.Series, list[str]]:
    filters = read_filters(keep, drop)
    return clean([screen(as_polars(log.requests), filters)], filters)


def page_views(
    log: Log | pd.DataFrame, *, keep: Conditions = None, drop: Conditions = None
) -> pd.DataFrame:
    """The requests that are people's page views: no assets, errors, redirects, frames or robots.

    Takes what ``read_logs`` returns, or a table of requests. ``keep`` and ``drop`` are filters such
    as ``"host=shop.example"``. The index is the row in ``log.requests``. What the cleaning guessed
    is in ``attrs["notes"]``.
    """
    views, reasons, notes = _clean(_as_log(log), keep, drop)
    for note in hidden_visitors(views):
        warnings.warn(note, stacklevel=2)
    rows = reasons.is_null().arg_true().cast(pl.Int64).to_numpy()
    table = views.to_pandas().astype({"status": "Int16"}).set_axis(rows)
    table.attrs["notes"] = notes
    return table


def drop_reasons(
    log: Log | pd.DataFrame, *, keep: Conditions = None, drop: Conditions = None
) -> pd.Series:
    """Why each row of ``log.requests`` is no page view; missing for those that are."""
    return _clean(_as_log(log), keep, drop)[1].to_pandas()


def funnel(
    log: Log | pd.DataFrame, *, keep: Conditions = None, drop: Conditions = None
) -> pd.DataFrame:
    """The lines that each step removes and leaves, from all those read to the page views."""
    log = _as_log(log)
    return funnel_table(log.n_skipped, len(log.rejected), _clean(log, keep, drop)[1])


def funnel_table(n_skipped: int, n_rejected: int, reasons: pl.Series) -> pd.DataFrame:
    removed = pd.Series(
        {
            "lines read": 0,
            "blank, directive or header": n_skipped,
            "rejected": n_rejected,
            **{reason: (reasons == reason).sum() for reason in _steps(reasons)},
        }
    ).rename_axis("step")
    left = removed.sum() + reasons.null_count() - removed.cumsum()
    return pd.DataFrame({"removed": removed, "left": left})
