"""Telling visitors apart (section 2.1.2 of the thesis)."""

import re
from datetime import timedelta
from typing import TypeVar

import numpy as np
import polars as pl
from polars import col

from ..support.notes import Option, Refusal
from .logs.records import ORIGIN
from .series import PAUSE, changes, per_distinct

VISIT_PAUSE = timedelta(minutes=30)
STARTS_VISIT = changes("visitor") | (PAUSE > VISIT_PAUSE)
IS_ANONYMOUS = pl.all_horizontal(col("client", "user", "cookie").is_null())

Text = TypeVar("Text", pl.Expr, pl.Series)


def compact(views: pl.DataFrame, visitor: str) -> pl.DataFrame:
    """Only what the later steps need of each view, with each distinct text held once.

    ``identity`` is the login or cookie that tells visitors apart, if ``visitor`` names one.
    """
    identity = pl.lit(None, pl.String)
    if visitor == "login":
        identity = col.user
    elif visitor.startswith("cookie"):
        name = re.sub(r"[^\w-]", r"[\g<0>]", visitor.partition(":")[2])
        identity = col.cookie.str.extract(rf"(?:^|; *){name}=([^;]+)" if name else "(.+)")
    return views.select(
        *("time", "path", "query", "host", "user_agent", "user", "method", "file_number"),
        *("logs_referrer", "^(reason|origin|has_port|filter .*)$"),
        referrer=col.referrer.str.splitn("?", 2).struct[0],
        identity=identity,
        client=pl.coalesce("client", "user", "cookie"),
        is_document=col.destination.eq_missing("document"),
    ).cast({pl.String: pl.Categorical})


def with_visitors(views: pl.DataFrame, visitor: str) -> pl.DataFrame:
    """Views sorted by time, stably, with a ``visitor`` number."""
    views = views.sort("time", maintain_order=True).with_row_index("arrival")
    keys = ["client"] if visitor == "address" else ["client", "user_agent"]
    views = views.with_columns(visitor=col.arrival.first().over(keys))
    if visitor == "referrer":
        # A chain is named by the view that it goes back to.
        root = referring_views(views).fill_null(views["arrival"]).to_numpy()
        while not np.array_equal(root, further := root[root]):
            root = further
        views = views.with_columns(visitor=root)
    elif visitor not in ("agent", "address"):
        if not views["identity"].count():
            remedy = Option("visitor", "agent")
            raise Refusal(f"No page view has a {visitor}. Check the log, or use ", remedy, ".")
        # The first request of a visit comes before the cookie is set, or the visitor logs in.
        identified_at = pl.when(col.identity.is_not_null()).then("time").backward_fill()
        soon = pl.when(identified_at - col.time <= VISIT_PAUSE).then(col.identity.backward_fill())
        views = views.with_columns(identity=soon.over("visitor"))
        key = ["identity", pl.when(col.identity.is_null()).then("visitor")]
        views = views.with_columns(visitor=col.arrival.first().over(key))
    return views.with_columns(visitor=col.visitor.rank("dense").cast(int) - 1)


def without_parameters(path: Text) -> Text:
    """A path without ``;jsessionid=…`` or ASP.NET's ``/(S(…))``, which hold session cookies."""
    return path.str.replace(r";[\w.-]+=.*|#.*|/\((?:[A-Z]\([\w-]*\))+\)", "")


def comparable_page(text: Text) -> Text:
    """A path or URL in the form in which pages are compared."""
    path = text.cast(str).str.replace(ORIGIN, "/").str.replace(r"\?.*", "")
    return without_parameters(path).str.to_lowercase()


def _page_and_site(urls: pl.Series) -> pl.DataFrame:
    site = urls.str.extract(r"://(?:www\.)?([^/?#:]*)").cast(pl.Categorical)
    return pl.DataFrame({"referring_page": comparable_page(urls).hash(), "site": site})


def traced(views: pl.DataFrame) -> pl.DataFrame:
    """Where each view came from. Each visitor's views must be in order of time.

    ``page`` and ``referring_page`` are numbers that are equal for equal pages. ``source`` is the
    row of the visitor's latest earlier view of the referrer, if there is one. A view ``is_arrival``
    if its referrer is on another site.
    """
    rows = views.select(
        "visitor",
        *per_distinct(views["referrer"], _page_and_site),
        page=per_distinct(views["path"], _page_and_site)["referring_page"],
    ).with_row_index("row")
    found = rows.join_asof(
        rows.select("visitor", "row", referring_page="page", source="row"),
        on="row",
        by=["visitor", "referring_page"],
        allow_exact_matches=False,
        check_sortedness=False,
    )
    # Another site's "/" is not ours. Referrers from ours are mostly pages that were just seen.
    could_be_seen = col.referring_page.is_in(col.page.unique().implode())
    is_ours = (2 * col.source.count() > could_be_seen.sum()).over("site")
    is_arrival = ~is_ours & col.site.is_not_null()
    source = pl.when(~is_arrival).then("source")
    return found.select("row", "page", "referring_page", source=source, is_arrival=is_arrival)


def referring_views(views: pl.DataFrame) -> pl.Series:
    """The ``source`` of each view, for rules that cannot do without referrers."""
    if not views["referrer"].count():
        raise ValueError("No page view has a referrer. Use the address, the agent and the time.")
    return traced(views)["source"]
