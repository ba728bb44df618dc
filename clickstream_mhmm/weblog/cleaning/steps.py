"""The second step of the cleaning, over the whole log: what only behaviour shows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import polars as pl
from polars import col

from ...support.words import listed
from ..filters import filters_of, private_conditions
from ..logs.records import SCHEMA, carried, field_of
from ..recipe import Recipe
from ..rules import NO_PATH
from ..series import in_another_file, per_distinct
from ..visitors import traced
from . import pages, robots
from .findings import BY_SHAPE, RULES, judge
from .lines import REASON, Screened, first_failed, is_among, named_pages
from .proxies import behind_proxies

_IS_VIEW = col.reason.is_null()
_IS_PREFETCH = col.reason.is_in(["prefetch", "rsc"])


class Cleaned(NamedTuple):
    """People's page views in the order of the log, and how they came about.

    ``reasons`` has the rule or filter that removed each request of the log, or null. ``recipe``
    has what was inferred and found.
    """

    views: pl.DataFrame
    reasons: pl.Series
    recipe: Recipe


def clean(screened: Callable[[Recipe], Sequence[Screened]], given: Recipe) -> Cleaned:
    """Clean the blocks that a function screens. A recipe that is not complete gets what is found.

    If some files turn out to be pages, the log is screened again.
    """
    filters = filters_of(given)
    steps = pl.Enum([*REASON.categories, *filters])
    held, lines, files = map(pl.concat, zip(*screened(given), strict=True))
    held = held.rechunk().cast({"reason": steps}).with_row_index("held")
    columns = held.columns
    held, recipe = behind_proxies(held, replace(given, findings=()))
    held = _traced(_without_repeats_and_crawlers(held, recipe))
    found = held["reason"].gather(held["held"].arg_sort())
    views = held.filter(_IS_VIEW)
    is_named = per_distinct(views["path"], partial(is_among, patterns=named_pages(recipe)))
    views = pages.with_traces(views.with_columns(pages.shapes(views["path"]), is_named=is_named))
    more = () if given.format else pages.pages_that_look_like_files(views, files)
    if set(more) - set(given.pages):
        return clean(screened, given.with_options(pages=[*given.pages, *more]))

    def without(gone: pl.Series, reason: str) -> pl.DataFrame:
        found.scatter(gone, reason)
        return views.remove(col.held.is_in(gone.implode()))

    def values_of(column: str) -> pl.Series:
        # Who the client is has only now been settled.
        name = "client" if field_of(column) == "client" else carried(column)
        if not field_of(column) and (name not in held or not held[name].count()):
            raise ValueError(f"The log has no column {column!r}. It has {listed(SCHEMA, 20)}.")
        return views[name]

    total = n_would_be(lines["reason"])
    for rule in RULES:
        gone, recipe = judge(views, rule, recipe, total)
        if len(gone):
            views = without(gone, rule)
            views = pages.with_traces(views) if rule in ("parts", "bursts") else views
    recipe = replace(recipe, private=private_conditions(recipe, values_of, views["visitor"]))
    for step, removes in filters.items():
        views = without(views["held"].filter(removes(values_of)), step)
    # What is left of a part or a forward must not name an area, which would make it a page.
    shapes = [one.what for one in recipe.findings if one.rule in BY_SHAPE and not one.remedy]
    views = views.select(*columns, is_leftover=col.shape.is_in(shapes) & ~col.is_named)
    reasons = lines["reason"].cast(steps).scatter(lines["is_held"].arg_true(), found)
    return Cleaned(views.sort("held"), reasons, recipe)


def n_would_be(reasons: pl.Series) -> int:
    """The number of would-be page views: all requests but those for assets or for nothing."""
    return len(reasons) - int(reasons.is_in(["assets", NO_PATH]).sum())


def _without_repeats_and_crawlers(held: pl.DataFrame, recipe: Recipe) -> pl.DataFrame:
    """The requests with reasons for the lines that two files share, and for listed robots."""
    tests = {}
    if held["file_number"].n_unique() > 1:
        line = held["time", "client", "user_agent", "method", "path", "query", "referrer"]
        tests["overlap"] = in_another_file(line, held["file_number"])
    tests["robot-list"] = robots.is_listed(held["user_agent"])
    found = pl.when(_IS_VIEW | _IS_PREFETCH).then(first_failed(tests, recipe))
    return held.with_columns(reason=pl.coalesce(found.cast(held["reason"].dtype), "reason"))


def _traced(held: pl.DataFrame) -> pl.DataFrame:
    """The requests in order of ``visitor`` and time, with where each came from.

    A visitor is here always an address with an agent. A prefetch that was opened is a view.
    """
    client, agent = (one.to_physical().cast(int) for one in held["client", "user_agent"])
    held = held.with_columns(visitor=client * 2**32 + agent.fill_null(-1))
    held = held.sort("visitor", "time", "held")
    # A page may prefetch its own link, which must not pass for the view that is clicked from.
    is_own_link = col.referrer.cast(str).str.ends_with(col.path.cast(str))
    may_be_source = _IS_VIEW | (_IS_PREFETCH & is_own_link.ne_missing(True))
    held = held.hstack(traced(held.with_columns(pl.when(may_be_source).then("path"))))
    if held.select(_IS_PREFETCH.any()).item():
        held = held.with_columns(pl.when(~(_IS_PREFETCH & pages.was_opened())).then("reason"))
    return robots.with_habits(held)
