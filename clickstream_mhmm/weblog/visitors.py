"""Telling visitors apart (section 2.1.2 of the thesis)."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..support.notes import Option, Refusal
from .logs.records import ORIGIN
from .robots import VISIT_PAUSE


def with_visitors(views: pl.DataFrame, visitor: str) -> pl.DataFrame:
    """Views sorted by time, stably, with a ``visitor`` number."""
    views = views.sort("time", maintain_order=True).with_row_index("arrival")
    keys = ["client"] if visitor == "address" else ["client", "user_agent"]
    views = views.with_columns(visitor=pl.col("arrival").first().over(keys))
    if visitor == "referrer":
        # A chain is named by the view that it goes back to.
        root = referring_views(views)
        root = np.where(root < 0, np.arange(len(root)), root)
        while not np.array_equal(root, further := root[root]):
            root = further
        views = views.with_columns(visitor=root)
    elif visitor not in ("agent", "address"):
        identity = pl.col("identity")
        time = pl.col("time")
        if views["identity"].null_count() == len(views):
            raise Refusal(
                f"No page view has a {visitor}. Check the log, or use ",
                Option("visitor", "agent"),
                ".",
            )
        # The first request of a visit comes before the cookie is set, or the visitor logs in.
        identified_at = pl.when(identity.is_not_null()).then(time).backward_fill()
        soon = pl.when(identified_at - time <= VISIT_PAUSE).then(identity.backward_fill())
        views = views.with_columns(identity=soon.over("visitor"))
        key = [identity, pl.when(identity.is_null()).then("visitor")]
        views = views.with_columns(visitor=pl.col("arrival").first().over(key))
    return views.with_columns(visitor=pl.col("visitor").rank("dense").cast(pl.Int64) - 1)


def without_parameters(path: pl.Expr) -> pl.Expr:
    """A path without ``;jsessionid=…`` or ASP.NET's ``/(S(…))``, which hold session cookies."""
    return path.str.replace(r";[\w.-]+=.*|#.*|/\((?:[A-Z]\([\w-]*\))+\)", "")


def comparable_page(text: pl.Expr) -> pl.Expr:
    """A path or URL in the form in which pages are compared."""
    path = text.cast(pl.String).str.replace(ORIGIN + "/?", "/").str.replace(r"\?.*", "")
    return without_parameters(path).str.to_lowercase()


def referring_views(views: pl.DataFrame) -> NDArray[np.int64]:
    """For each view, the row of its visitor's latest earlier view of the referrer, or -1."""
    if views["referrer"].null_count() == len(views):
        raise ValueError("No page view has a referrer. Use the address, the agent and the time.")
    rows = views.select("visitor", "path", "referrer", row=pl.int_range(pl.len()))
    site = pl.col("referrer").cast(pl.String).str.extract(r"://(?:www\.)?([^/?#:]*)")
    found = rows.select(
        "visitor", "row", page=comparable_page(pl.col("referrer")), site=site
    ).join_asof(
        rows.select("visitor", "row", page=comparable_page(pl.col("path")), source="row"),
        on="row",
        by=["visitor", "page"],
        allow_exact_matches=False,
        check_sortedness=False,
    )
    # Another site's "/" is not ours. Referrers from ours are mostly pages that were just seen.
    seen = pl.col("source").is_not_null().sum() * 2 > pl.col("page").count()
    source = pl.when(seen.over("site") | pl.col("site").is_null()).then("source").otherwise(-1)
    return found.select(source.fill_null(-1)).to_series().to_numpy()
