"""Telling pages from what a browser fetches by itself: a page is something that people click from.

The rules here take would-be page views, sorted by ``visitor`` and time, with the columns that
``with_traces`` adds. Each gives a column that says which are ``guilty`` in this input. It may also
say which are ``liable`` once their shape is listed in a recipe, and which are only ``suspect``.
"""

from datetime import timedelta

import polars as pl
from polars import col

from ..privacy import MANY_VISITORS
from ..series import PAUSE, changes, per_distinct, seconds
from ..visitors import STARTS_VISIT, comparable_page
from .lines import FILE

AT_ONCE = timedelta(seconds=3)
IN_SERIES = timedelta(seconds=1)
MOSTLY = 0.75
HARDLY_EVER = 0.1
NEXT_TO_NEVER = 0.02
LEAST_IN_BURST = 4
LEAST_BEATS = 6
SHORTEST_BEAT_SECONDS = 5

_IS_POST = col.method == "POST"


def shapes(paths: pl.Series) -> pl.Series:
    """Each path with # for its numbers and hashes, and * for the name of a file."""

    def shape(texts: pl.Series) -> pl.Series:
        page = comparable_page(texts)
        as_file = page.str.replace(r"[^/]*(\.\w+)$", "*${1}")
        as_page = page.str.replace_all(r"[0-9a-f-]{8,}\d[0-9a-f]*|\d+", "#")
        return as_file.zip_with(texts.str.contains(FILE), as_page).cast(pl.Categorical)

    return per_distinct(paths, shape).alias("shape")


def is_one_of(views: pl.DataFrame) -> pl.Expr:
    return col.row.is_in(views["row"].implode())


def _is_source_of(clicks: pl.Expr) -> pl.Expr:
    """Whether any of some requests names each row's page as its referrer."""
    return col.row.is_in(col.source.filter(clicks).implode())


def _share(rows: pl.Expr) -> pl.Expr:
    """The share of such rows in each shape, among the lines that record referrers."""
    return pl.when("logs_referrer").then(rows).mean().over("shape").fill_null(0)


def was_opened() -> pl.Expr:
    """Whether each request would be a view if the log calls it a prefetch.

    It is one if its visitor goes on from it. A site whose prefetches are mostly used makes them
    as a link is clicked, and there it is enough that the visitor does not stay behind.
    """
    is_used = _is_source_of(col.source.is_not_null())
    prefetches_on_click = is_used.filter(col.reason == "prefetch").mean() > 0.5
    is_last = STARTS_VISIT.shift(-1, fill_value=True)
    return is_used | (prefetches_on_click.fill_null(False) & is_last)


def with_traces(views: pl.DataFrame) -> pl.DataFrame:
    """The views with what their neighbours show of them.

    A view comes ``at_once`` if it follows its visitor's last request within three seconds. The
    ``head`` is the position of the latest view that did not. A view ``is_read`` if its visitor
    pauses and then follows one of its links. It is ``clicked_from`` if it is read, or leads to a
    view that leads further, as when people leaf through photos. Its shape ``is_page`` if that is
    read more than next to never.
    """
    # Times given to the minute cannot show what came at once.
    has_seconds = col.time.dt.second().max() > 0
    views = views.with_columns(at_once=~changes("visitor") & (PAUSE <= AT_ONCE) & has_seconds)
    views = views.with_columns(
        head=pl.when(~col.at_once).then(pl.int_range(pl.len())).forward_fill(),
        is_read=_is_source_of(~col.at_once),
        leads_further=_is_source_of(_is_source_of(col.source.is_not_null())),
    )
    return views.with_columns(
        clicked_from=col.is_read | col.leads_further,
        is_page=_share(col.is_read) > NEXT_TO_NEVER,
    )


def parts(views: pl.DataFrame) -> pl.DataFrame:
    """Frames, scripts' calls and pictures: shapes that come by themselves, and lead nowhere.

    A request comes by itself if it follows at once on a page, or on its own kind. What follows at
    once on anything else may be where a forward leads. A form that leaves its visitor where they
    were is a script's call too.
    """
    repeats = col.at_once & ~changes("shape")
    # A hand can open one tab after another, but not as fast as a script asks.
    follows = pl.when(repeats).then(PAUSE <= IN_SERIES).otherwise(col.is_page.gather("head"))
    stays = col.source == col.source.shift(-1)
    # Among many people behind one address, even clicks come at once.
    haste = pl.when("clicked_from").then(2 * col.at_once.cast(int) - 1)
    views = views.with_columns(
        by_itself=((col.at_once & follows) | (_IS_POST & stays)).fill_null(False),
        is_crowd=haste.sum().over("visitor") > MANY_VISITORS,
    )
    n_clicking, n_visitors = (
        col.visitor.filter(col.logs_referrer & rows).n_unique() for rows in (col.clicked_from, True)
    )
    views = views.with_columns(
        evidence=_share(pl.when(~col.is_crowd).then(col.by_itself & ~col.is_document)),
        is_dead_end=(n_clicking <= HARDLY_EVER * n_visitors).over("shape"),
    )
    is_alone = ~(col.at_once | _IS_POST | repeats.shift(-1, fill_value=False))
    may_be_click = pl.any_horizontal(
        is_alone, "clicked_from", "is_arrival", "is_document", "is_named"
    )
    leads_nowhere = ~may_be_click & col.is_dead_end
    return views.select(
        liable=~may_be_click,
        guilty=leads_nowhere & (col.evidence >= MOSTLY),
        suspect=leads_nowhere & (col.evidence >= 0.5),
    )


def bursts(views: pl.DataFrame) -> pl.DataFrame:
    """More of a page's links at once than a hand can open, less those that are then used."""
    follows_its_referrer = col.source == col.row.gather("head")
    is_soon = col.time - col.time.gather("head") <= AT_ONCE
    views = views.with_columns(with_page=follows_its_referrer & is_soon & changes("page"))
    is_burst = col.with_page & (pl.sum("with_page").over("head") >= LEAST_IN_BURST)
    return views.select(guilty=is_burst & ~col.clicked_from)


def forwards(views: pl.DataFrame) -> pl.DataFrame:
    """Shapes that nobody reads, and that people leave at once, always for the same page.

    A last page with a frame looks the same. So a forward must answer a form, or lead to a page.
    """
    is_left = (col.at_once & changes("shape")).shift(-1)
    leads_on = is_left & (_IS_POST | col.is_page.shift(-1))
    views = views.with_columns(
        target=pl.when(leads_on).then(col.shape.shift(-1)),
        liable=is_left & ~col.is_read & ~col.is_named,
    )
    usual = col.target.drop_nulls().mode().first().over("shape")
    views = views.with_columns(is_usual=col.target == usual)
    is_forward = ~col.is_page & (_share(col.is_usual.fill_null(False)) >= MOSTLY)
    return views.select("liable", guilty=col.liable & is_forward)


def heartbeats(views: pl.DataFrame) -> pl.DataFrame:
    """Requests that repeat at a steady pace, and the paths that most visitors call in this way."""
    call = ("visitor", "page", "query")
    # A clock's reading or a random fraction in a query is there to get past caches.
    query = col.query.cast(str).str.replace_all(r"\b[12]\d{9}(\d{3})?\b|0\.\d{6,}", "")
    repeated = views.filter(pl.len().over("visitor", "page") >= LEAST_BEATS).with_columns(query)
    gap = pl.when(~changes(*call)).then(seconds(PAUSE))
    is_steady = (gap >= SHORTEST_BEAT_SECONDS) & (gap.diff().abs() <= 1 + gap / 50)
    # A run starts at the second request, whose gap sets the pace: the first may be a click.
    beats = (
        repeated.sort(*call, maintain_order=True)
        .with_columns(run=(~is_steady.fill_null(False)).cum_sum())
        .filter(pl.len().over("run") >= LEAST_BEATS - 1)
    )
    # A page that reloads itself names itself as referrer, or nothing.
    from_another = col.referring_page != col.page
    callers = beats.filter(from_another).group_by("page").agg(n_callers=col.visitor.n_unique())
    is_polled = 2 * col.n_callers > col.visitor.n_unique().over("page")
    calls = views.join(callers, "page").filter(is_polled, from_another)
    return views.select(guilty=is_one_of(beats) | is_one_of(calls))


def pages_that_look_like_files(views: pl.DataFrame, files: pl.DataFrame) -> list[str]:
    """The shapes of ``files`` whose paths people pause on, and then leave for a page."""
    clicks = views.filter(~col.at_once, ~col.is_arrival, "is_page", col.source.is_null())
    left = (
        clicks.group_by(shapes(clicks["referrer"]))
        .agg(pl.len(), col.visitor.n_unique())
        .filter(col.visitor >= MANY_VISITORS, col.shape.cast(str).str.contains(FILE))
    )
    if left.is_empty():
        return []
    asked = files.group_by(shapes(files["path"])).agg(pl.sum("count"))
    return sorted(left.join(asked, "shape").filter(col.len > HARDLY_EVER * col.count)["shape"])
