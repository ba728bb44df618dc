"""The second step of the cleaning, over the whole log: what only behaviour shows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from ...support.notes import Note, Option
from ...support.words import listed
from ..filters import filters_of, private_conditions
from ..logs.records import SCHEMA, carried, field_of
from ..privacy import shared_values
from ..recipe import Finding, Recipe
from ..rules import NO_PATH, NO_VISITOR, SWITCHES
from ..series import in_another_file, per_distinct
from ..visitors import traced
from . import pages, robots
from .lines import Screened, is_among, named_pages
from .proxies import forwarded_views, infer_proxies

# Stands for every shape or agent that too few visitors share for it to be named.
OTHERS = "(those of under five visitors)"
_SUSPECT_SHARE = 0.01
_REASON = pl.col("reason")
_IS_VIEW = _REASON.is_null()

# Each rule, and the column by which its findings are listed. What a browser does by itself goes
# first, so that it cannot make its owner look like a robot.
_BEHAVIOUR: dict[str, tuple[Callable[[pl.DataFrame], pl.DataFrame], str]] = {
    "parts": (pages.parts, "shape"),
    "bursts": (pages.bursts, "shape"),
    "forwards": (pages.forwards, "shape"),
    "heartbeats": (pages.heartbeats, "shape"),
    "robots-txt": (robots.robots_txt, "user_agent"),
    "speed": (robots.speed, "user_agent"),
    "agent-changes": (robots.agent_changes, "user_agent"),
    "disguises": (robots.disguises, "user_agent"),
}


class Cleaned(NamedTuple):
    """People's page views in the order of the log, and how they came about.

    ``held`` numbers each view among the held requests. ``reasons`` has the rule or filter that
    removed each request of the log, or null. ``recipe`` has what was inferred, and ``n_forwarded``
    counts the views whose forwarded address is taken as the visitor's.
    """

    views: pl.DataFrame
    reasons: pl.Series
    recipe: Recipe
    n_forwarded: int


def clean_until_settled(
    screened: Callable[[Recipe], Sequence[Screened]], recipe: Recipe
) -> Cleaned:
    """Clean the blocks that a function screens. If some files turn out to be pages, do it again."""
    cleaned = _clean(screened(recipe), recipe, look_for_pages=not recipe.format)
    if cleaned.recipe.pages == recipe.pages:
        return cleaned
    recipe = replace(recipe, pages=cleaned.recipe.pages)
    return _clean(screened(recipe), recipe, look_for_pages=False)


def _clean(blocks: Sequence[Screened], recipe: Recipe, look_for_pages: bool) -> Cleaned:
    """Apply a recipe to screened requests. One that is not complete gets what the rules find."""
    held, lines, files = (pl.concat(parts, rechunk=True) for parts in zip(*blocks, strict=True))
    filters = filters_of(recipe)
    steps = pl.Enum([NO_PATH, NO_VISITOR, *SWITCHES, *(one.step for one in filters)])
    held = held.cast({"reason": steps}).with_row_index("held")
    forwarded = forwarded_views(held).with_columns(
        is_view=pl.lit(held["reason"].is_null()).gather("index")
    )
    if not recipe.format:
        proxies = infer_proxies(forwarded.filter("is_view"), held["reason"].null_count())
        recipe = replace(recipe, proxies=recipe.proxies or proxies)
    forwarded = forwarded.filter(pl.col("proxy").is_in(recipe.proxies))
    if len(forwarded):
        clients = held["client"].cast(pl.String).scatter(forwarded["index"], forwarded["origin"])
        held = held.with_columns(clients.cast(pl.Categorical))
    held = _traced(_without_repeats_and_crawlers(held, recipe))
    found = held.sort("held")["reason"]
    views = held.filter(_IS_VIEW)
    views = pages.with_traces(views.with_columns(pages.shapes(views["path"])))
    if look_for_pages:
        more = pages.pages_that_look_like_files(views, files)
        recipe = recipe.with_options(pages=[*recipe.pages, *more])
    named = is_among(named_pages(recipe))
    is_named = per_distinct(
        views["path"], lambda paths: paths.to_frame().with_columns(x=named)["x"]
    )
    views = views.with_columns(is_named=is_named)

    n_lines = n_would_be(lines["reason"])
    findings = []
    removed = {}
    for rule in _BEHAVIOUR:
        goes, removed[rule], counts = _judge(views, rule, recipe)
        findings += [Finding(rule, what, n, n / n_lines, remedy) for what, n, remedy in counts]
        if goes.any():
            found.scatter(views["held"].filter(goes), rule)
            views = views.filter(~goes)
            views = pages.with_traces(views) if rule in ("parts", "bursts") else views

    def values_of(column: str) -> pl.Series:
        # Who the client is has only now been settled.
        name = "client" if field_of(column) == "client" else carried(column)
        if not field_of(column) and (name not in held or not held[name].count()):
            raise ValueError(f"The log has no column {column!r}. It has {listed(SCHEMA, 20)}.")
        return views[name]

    private = private_conditions(recipe, values_of, views["visitor"])
    for one in filters:
        goes = one.removes(values_of(one.column))
        found.scatter(views["held"].filter(goes), one.step)
        views = views.filter(~goes)
    findings = [one for one in findings if not one.remedy or one.share >= _SUSPECT_SHARE]
    recipe = replace(recipe, removed=removed, findings=tuple(findings), private=private)
    reasons = lines["reason"].cast(steps).scatter(lines["is_held"].arg_true(), found)
    # What is left of a part or a forward must not name an area, which would make it a page.
    is_leftover = pl.col("shape").is_in([*removed["parts"], *removed["forwards"]])
    views = views.select(*blocks[0].held.columns, "held", is_leftover=is_leftover).sort("held")
    return Cleaned(views, reasons, recipe, int(forwarded["is_view"].sum()))


def n_would_be(reasons: pl.Series) -> int:
    """The number of would-be page views: all requests but those for assets or for nothing."""
    return len(reasons) - int(reasons.is_in(["assets", NO_PATH]).sum())


def _without_repeats_and_crawlers(held: pl.DataFrame, recipe: Recipe) -> pl.DataFrame:
    """The requests with reasons for the lines that two files share, and for listed robots."""
    tests = {"robot-list": robots.is_listed(held["user_agent"])}
    if held["file_number"].n_unique() > 1:
        line = held.select("time", "client", "user_agent", "method", "path", "query", "referrer")
        tests = {"overlap": in_another_file(line, held["file_number"])} | tests
    reasons = held["reason"].clone()
    is_open = reasons.is_in(["prefetch", "rsc"]).fill_null(True)
    for rule, test in reversed(tests.items()):
        if rule not in recipe.skip:
            reasons.scatter((test & is_open).arg_true(), rule)
    return held.with_columns(reasons)


def _traced(held: pl.DataFrame) -> pl.DataFrame:
    """The requests in order of ``visitor`` and time, with where each came from.

    A visitor is here always an address with an agent. A prefetch that was opened is a view.
    """
    client, agent = (pl.col(name).to_physical().cast(pl.Int64) for name in ("client", "user_agent"))
    held = held.with_columns(visitor=client * 2**32 + agent.fill_null(-1))
    held = held.sort("visitor", "time", "held")
    is_prefetch = _REASON.is_in(["prefetch", "rsc"])
    # A page may prefetch its own link, which must not pass for the view that is clicked from.
    is_own_link = pl.col("referrer").cast(pl.String).str.ends_with(pl.col("path").cast(pl.String))
    may_be_source = _IS_VIEW | (is_prefetch & ~is_own_link.fill_null(False))
    held = held.hstack(traced(held.with_columns(pl.when(may_be_source).then("path"))))
    if held.select(is_prefetch.any()).item():
        is_view = is_prefetch.fill_null(False) & pages.were_opened(held)
        held = held.with_columns(reason=pl.when(~is_view).then(_REASON))
    return robots.with_habits(held)


def _judge(
    views: pl.DataFrame, rule: str, recipe: Recipe
) -> tuple[pl.Series, tuple[str, ...], list[tuple[str, int, str]]]:
    """The views that a rule removes, its entry of the recipe, and what it found.

    Each finding is a shape or an agent, its number of views and, for a suspect, what would remove
    it. Under a complete recipe, what is guilty but not listed is only a suspect.
    """
    test, column = _BEHAVIOUR[rule]
    rows = views.select("visitor", name=column, suspect=False).with_columns(
        test(views).fill_null(False)
    )
    rows = rows.with_columns(liable=pl.coalesce("^liable$", "guilty"))
    doubtful = rows.filter(pl.col("guilty") | pl.col("suspect"))
    shared = shared_values(doubtful["name"], doubtful["visitor"])
    name = pl.col("name")
    is_shared = name.is_in(shared.implode()).fill_null(False)
    names = recipe.removed.get(rule, ())
    if not recipe.format:
        guilty = (
            doubtful.filter("guilty", is_shared).group_by("name").len().cast({"name": pl.String})
        )
        names = tuple(guilty.sort("len", "name", descending=[True, False])["name"])
        names += () if rule in ("parts", "forwards") else (OTHERS,)
    is_listed = name.is_in(names).fill_null(False)
    has_others = OTHERS in names
    goes = (pl.col("liable") & is_listed) | (pl.col("guilty") & ~is_shared & has_others)
    rows = rows.with_columns(goes=goes & (rule not in recipe.skip))
    is_suspect = (pl.col("guilty") | pl.col("suspect")) & is_shared & ~is_listed
    what = pl.when(is_listed | is_shared).then(name).otherwise(pl.lit(OTHERS))
    counts = rows.filter(pl.col("goes") | is_suspect).group_by("goes", what=what).len()
    findings = []
    for is_gone, text, n in (
        counts.cast({"what": pl.String}).sort("len", "what", descending=True).rows()
    ):
        findings.append((text, n, "" if is_gone else _remedy(rule, text)))
    return rows["goes"], names, [] if rule in recipe.skip else findings


def _remedy(rule: str, name: str) -> str:
    """How to remove a suspect. Only a disguise makes all requests of its agent a robot's."""
    if rule == "disguises":
        return Note("give ", Option("drop", f"agent={name}"))
    return f"add {name!r} to {rule}, under [removed] in the recipe"
