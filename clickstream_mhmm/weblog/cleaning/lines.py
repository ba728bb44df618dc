"""The first step of the cleaning, a block at a time: what one line shows by itself."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import polars as pl
from polars import col

from ..logs.addresses import WITH_PORT, bare_address, origin
from ..logs.records import carried, field_of, or_null
from ..recipe import Recipe
from ..rules import NO_PATH, NO_VISITOR, SWITCHES
from ..series import mapped, wildcard
from ..visitors import IS_ANONYMOUS, compact, without_parameters


def _ending_in(extensions: str) -> str:
    return rf"(?i)(?:\.|%2e)(?:{'|'.join(extensions.split())})(?:$|[;#])"


_ASSETS = """
    css js mjs map wasm json xml rss atom webmanifest axd swf class jar
    png jpg jpeg jpe gif svg ico webp avif bmp tif tiff xbm heic cur jfif jxl apng
    woff woff2 ttf otf eot mp3 mp4 m4a m4s m4v m3u8 ts mpg mpeg mov avi wmv flv webm ogg ogv wav au
    aac flac opus mkv mpd 3gp vtt
"""
_DOWNLOADS = """
    pdf ps eps txt csv doc docx xls xlsx ppt pptx odt ods odp rtf epub ics
    zip gz tgz bz2 xz tar rar 7z exe msi dmg iso apk deb rpm gem whl bin
"""
FILE = _ending_in(_ASSETS + _DOWNLOADS)
# What a browser fetches to show a page, and a crawler has no use for.
_FOR_SHOWING = r"(?i)\.(?:css|js|png|jpe?g|gif|svg|webp|avif|woff2?)$"
# Paths that WordPress, Next.js, Cloudflare and Socket.IO reserve for their scripts.
_FRAMEWORKS = r"^/(?:wp-json|_next|cdn-cgi|socket\.io)/|/admin-ajax\.php$"

REASON = pl.Enum([NO_PATH, NO_VISITOR, *SWITCHES])
# Lines with these reasons are held, because the lines around them are judged by them or with them.
_HELD = ["robots-txt", "prefetch", "rsc"]
_IS_HTML = col.response_type.str.contains("html")


class Screened(NamedTuple):
    """A block of requests after the first step.

    ``held`` are the would-be page views, the prefetches, the requests for robots.txt, and a
    sample of each visitor's assets. ``reasons`` has a ``reason`` or null for every request, and
    whether it ``is_held``. ``files`` counts the requests for each ``path`` that looks like a file.
    """

    held: pl.DataFrame
    reasons: pl.DataFrame
    files: pl.DataFrame


def named_pages(recipe: Recipe) -> list[str]:
    """The recipe's ``pages`` and ``goal``, and each single path that its areas spell out."""
    rules = recipe.areas if isinstance(recipe.areas, dict) else {}
    paths = (re.sub(r"(?<!/)\*$", "", pattern) for found in rules.values() for pattern in found)
    goal = recipe.goal
    goals = rules.get(goal) or [f"*/{goal}", f"*/{goal}/", f"*/{goal}.*"] if goal else []
    return [*recipe.pages, *goals, *(path for path in paths if re.fullmatch(r"\*?/[^*?]*", path))]


def is_among(paths: Any, patterns: list[str]) -> Any:
    """Whether each path matches a pattern, in which only a leading * crosses a slash."""
    choices = (f"^{wildcard(one, '[^/]*')}$".removeprefix("^[^/]*") for one in patterns)
    return paths.str.contains("(?i)" + "|".join(["^$", *choices]))


def _is_file(recipe: Recipe, extensions: str) -> pl.Expr:
    """Whether a request is for such a file, unless the server or the recipe calls it a page."""
    is_file = col.path.str.contains(_ending_in(extensions)) & _IS_HTML.ne_missing(True)
    named = [page for page in named_pages(recipe) if re.search(FILE, page)]
    return is_file & ~is_among(col.path, named) if named else is_file


def first_failed(tests: Mapping[str, pl.Expr | pl.Series], recipe: Recipe) -> pl.Expr:
    """The first rule that is not skipped and whose test holds, or null."""
    return pl.coalesce(
        pl.when(test & (rule not in recipe.skip)).then(pl.lit(rule, REASON))
        for rule, test in tests.items()
    )


def _tests(recipe: Recipe) -> dict[str, pl.Expr]:
    """The test of each rule that a line other than an asset's can fail, in the order of trying."""
    return {
        "robots-txt": col.path.str.contains(r"(?i)^/robots\.txt$"),
        NO_PATH: col.path.is_null(),
        "downloads": _is_file(recipe, _DOWNLOADS),
        "errors": ~col.status.is_between(200, 399),
        "redirects": col.status.is_between(300, 399) & (col.status != 304),
        "ranges": col.status.is_between(204, 206),
        "methods": ~col.method.str.to_uppercase().is_in(["GET", "POST"]),
        "dotfiles": col.path.str.contains(r"^/+\.\w"),
        "frameworks": col.path.str.contains(_FRAMEWORKS),
        "prefetch": col.purpose.str.contains("prefetch|preview"),
        "rsc": col.query.str.contains("(?:^|&)_rsc="),
        "headers": pl.any_horizontal(
            col.request_source.str.contains("^[a-z]") & (col.request_source != "eyeball"),
            col.destination.str.contains("^[a-z]") & (col.destination != "document"),
            col.response_type.str.contains("/") & ~_IS_HTML & ~col.path.str.contains(FILE),
        ),
    }


def screen(
    requests: pl.DataFrame,
    recipe: Recipe,
    decode: Callable[[pl.DataFrame], pl.DataFrame] = pl.DataFrame,
) -> Screened:
    """Give each request the reason of the first test that it fails. Only those held are decoded."""
    # Most lines are for assets, and need no further test.
    is_asset = _is_file(recipe, _ASSETS) & ("assets" not in recipe.skip)
    requests = requests.with_columns(is_asset=is_asset.fill_null(False))
    others = requests.lazy().remove("is_asset").select(first_failed(_tests(recipe), recipe))
    reasons = pl.repeat("assets", len(requests), dtype=REASON, eager=True)
    reasons.scatter((~requests["is_asset"]).arg_true(), others.collect().to_series())
    # Where a log states prefetches, the assets of a page also show that it was opened.
    states_purpose = col.purpose.count() + col.destination.count() > 0
    tells_of_page = ~col.is_asset | (or_null(col.purpose).is_null() & states_purpose)
    requests = requests.with_columns(pl.when(tells_of_page).then("referrer"), reason=reasons)
    sender = pl.struct("client", "user_agent", "forwarded_for", "referrer").hash()
    is_shown = col.is_asset & col.path.str.contains(_FOR_SHOWING)
    is_sample = pl.when(is_shown).then(sender).is_last_distinct() & is_shown
    lines = requests.select("reason", is_held=col.reason.is_in(_HELD).fill_null(True) | is_sample)
    held = _in_one_spelling(decode(requests.filter(lines["is_held"])))
    # Compacting drops or shortens some fields, and a filter must see them whole.
    fields = {carried(name): field for name in recipe.filtered if (field := field_of(name))}
    files = requests["path"].filter(reasons.is_in(["assets", "downloads"])).value_counts()
    held = compact(held.with_columns(**fields), recipe.visitor)
    return Screened(held, lines, files.cast({"path": pl.Categorical}))


def _in_one_spelling(held: pl.DataFrame) -> pl.DataFrame:
    """Decoded requests with each page and host in one spelling, and their forwarded address."""
    path = without_parameters(col.path)
    return held.with_columns(
        path=pl.when(col.format == "iis")
        .then(path.str.to_lowercase())
        .when(col.format == "cloudfront")
        .then(path.str.replace_all("%25", "%", literal=True))
        .otherwise(path),
        host=col.host.str.to_lowercase().str.replace(r"\.?:\d+$", ""),
        origin=mapped(bare_address(held["forwarded_for"]), origin, str),
        has_port=col.forwarded_for.str.contains(WITH_PORT),
        reason=pl.coalesce("reason", pl.when(IS_ANONYMOUS).then(pl.lit(NO_VISITOR, REASON))),
    )
