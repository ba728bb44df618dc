"""From requests to people's page views, with a reason for every line that is left out."""

from __future__ import annotations

from collections import Counter

import pandas as pd
import polars as pl

from . import robots
from .reading import Log, as_polars, read_logs
from .records import bare_address

# Anything else is a page, with or without an extension.
_ASSET_EXTENSIONS = """
    css js mjs map wasm json xml rss atom txt csv webmanifest axd swf class jar
    png jpg jpeg jpe gif svg ico webp avif bmp tif tiff xbm heic eps cur
    woff woff2 ttf otf eot mp3 mp4 m4a m4s m4v m3u8 ts mpg mpeg mov avi wmv flv webm ogg ogv wav au
    vtt pdf ps doc docx xls xlsx ppt pptx odt rtf epub ics
    zip gz tgz bz2 xz tar rar 7z exe msi dmg iso apk deb rpm gem whl bin
"""
_ASSET = rf"(?i)\.(?:{'|'.join(_ASSET_EXTENSIONS.split())})(?:$|[;#])"
_PROXY = r"(?i)^(?:10\.|127\.|192\.168\.|172\.(?:1[6-9]|2\d|3[01])\.|::1$|f[cd][0-9a-f]{2}:)"

NO_VISITOR = "no address, login or cookie"
IS_ROBOTS_TXT = pl.col("path").str.contains(r"(?i)^/robots\.txt$").fill_null(False)
_TESTS = {
    "no request": pl.col("path").is_null(),
    "asset or download": pl.col("path").str.contains(_ASSET),
    "error": ~pl.col("status").is_between(200, 399),
    "redirect": pl.col("status").is_between(300, 399) & (pl.col("status") != 304),
    "not GET or POST": ~pl.col("method").str.to_uppercase().is_in(["GET", "POST"]),
}
REASON = pl.Enum([*_TESTS, NO_VISITOR, *robots.REASONS])
# After screen: the page views, and the requests that give robots away.
IS_CANDIDATE = pl.col("reason").is_null() | pl.col("is_robots_txt")


def without_parameters(path: pl.Expr) -> pl.Expr:
    """A path without ``;jsessionid=…`` or ASP.NET's ``/(S(…))``, which hold session cookies."""
    return path.str.replace(r";[\w.-]+=.*|#.*|/\((?:[A-Z]\([\w-]*\))+\)", "")


def screen(requests: pl.DataFrame) -> pl.DataFrame:
    """Add the ``reason`` for leaving a request out that its own line gives."""
    tests = {robots.ASKED: pl.col("is_robots_txt"), **_TESTS}
    reasons = (pl.when(test).then(pl.lit(name, REASON)) for name, test in tests.items())
    requests = requests.with_columns(is_robots_txt=IS_ROBOTS_TXT)
    return requests.with_columns(reason=pl.coalesce(reasons))


def as_views(candidates: pl.DataFrame) -> pl.DataFrame:
    """Decoded requests with IIS paths in lower case, and the client behind a private proxy."""
    path, client = without_parameters(pl.col("path")), pl.col("client")
    behind = pl.when(client.str.contains(_PROXY)).then(bare_address(candidates["forwarded_for"]))
    anonymous = pl.all_horizontal(pl.col("client", "user", "cookie").is_null())
    return candidates.with_columns(
        path=pl.when(pl.col("format") == "iis").then(path.str.to_lowercase()).otherwise(path),
        client=pl.coalesce(behind, client),
        reason=pl.coalesce("reason", pl.when(anonymous).then(pl.lit(NO_VISITOR, REASON))),
    )


def mark_robots(candidates: pl.DataFrame) -> pl.DataFrame:
    found = robots.robot_reasons(candidates).cast(pl.String).cast(REASON)
    return candidates.with_columns(pl.coalesce("reason", found))


def _as_log(log: Log | pd.DataFrame) -> Log:
    if not isinstance(log, Log | pd.DataFrame | pl.DataFrame):
        raise TypeError("Expected what read_logs returns, or a DataFrame. Call read_logs first.")
    return log if isinstance(log, Log) else read_logs(log)


def _clean(log: Log) -> tuple[pl.DataFrame, pl.Series]:
    """The page views, and the reason of every request."""
    requests = screen(as_polars(log.requests)).with_row_index("row")
    marked = mark_robots(as_views(requests.filter(IS_CANDIDATE)))
    reasons = requests["reason"].scatter(marked["row"], marked["reason"])
    return marked.filter(pl.col("reason").is_null()).drop("reason", "is_robots_txt"), reasons


def page_views(log: Log | pd.DataFrame) -> pd.DataFrame:
    """The requests that are people's page views: no assets, errors, redirects or robots.

    Takes what ``read_logs`` returns, or a table of requests. The index is the row in
    ``log.requests``.
    """
    views = _clean(_as_log(log))[0].cast({"row": pl.Int64}).to_pandas()
    return views.astype({"status": "Int16"}).set_index("row").rename_axis(None)


def drop_reasons(log: Log | pd.DataFrame) -> pd.Series:
    """Why each row of ``log.requests`` is no page view; missing for those that are."""
    return _clean(_as_log(log))[1].to_pandas()


def funnel(log: Log | pd.DataFrame) -> pd.DataFrame:
    """The lines that each step removes and leaves, from all those read to the page views."""
    log = _as_log(log)
    return funnel_table(log.n_skipped, len(log.rejected), count_reasons(_clean(log)[1]))


def count_reasons(reasons: pl.Series) -> Counter[str | None]:
    return Counter(dict(reasons.value_counts().iter_rows()))


def funnel_table(n_skipped: int, n_rejected: int, counts: Counter[str | None]) -> pd.DataFrame:
    removed = pd.Series(
        {
            "lines read": 0,
            "blank, directive or header": n_skipped,
            "rejected": n_rejected,
            **{reason: counts[reason] for reason in REASON.categories},
        }
    ).rename_axis("step")
    left = removed.sum() + counts[None] - removed.cumsum()
    return pd.DataFrame({"removed": removed, "left": left})
