"""Telling robots from people. A robot is an address with an agent, never an address alone.

The rules here take and give what those of ``pages`` do, and are listed by agent.
"""

import re
from datetime import timedelta
from functools import cache

import polars as pl
from crawlerdetect import providers
from polars import col

from ..series import PAUSE, changes, per_distinct
from ..visitors import STARTS_VISIT
from .pages import AT_ONCE, HARDLY_EVER, is_one_of

MAX_VIEWS_PER_MINUTE = 30
ROBOTS_TXT_REACH = timedelta(days=1)
BURST_AGENTS = 4
ENOUGH_PAGES = 10

# A web view names itself, leaves out Safari, or ends in the name of its app.
_PLAIN_BROWSER = r"MSIE|Trident|(?:Safari|Firefox|Edg\w*|OPR|Version)/[\w.]+$"
_APP = r"\bwv\b|Electron"
_VISIT = STARTS_VISIT.cum_sum()


@cache
def _crawler_regexes() -> tuple[str, str]:
    """CrawlerDetect's harmless words and robot names, for Polars, which has no look-ahead."""
    harmless = list(providers.exclusions.data)
    names = []
    for name in providers.crawlers.data:
        if unless := re.fullmatch(r"(\w+)\(\?!(\w+)\)", name):
            harmless.append(unless[1] + unless[2])
            names.append(unless[1])
        elif not re.search(r"\(\?<?[!=]", name):
            names.append(name)
    return "(?i)" + "|".join(harmless), "(?i)" + "|".join(names)


def is_listed(agents: pl.Series) -> pl.Series:
    """Whether each agent is on the list, which is searched once for each distinct one."""
    harmless, names = _crawler_regexes()

    def search(texts: pl.Series) -> pl.Series:
        return texts.str.strip_chars().str.replace_all(harmless, "").str.contains(names)

    return per_distinct(agents, search).fill_null(False)


def with_habits(held: pl.DataFrame) -> pl.DataFrame:
    """The requests with whether their visitor ``has_assets``, and ``read_robots_txt`` that day."""
    asked = pl.when(col.reason == "robots-txt").then(pl.struct("visitor", "time"))
    is_near = (
        (side.struct["visitor"] == col.visitor)
        & ((side.struct["time"] - col.time).abs() <= ROBOTS_TXT_REACH)
        for side in (asked.forward_fill(), asked.backward_fill())
    )
    return held.with_columns(
        has_assets=col.visitor.is_in(col.visitor.filter(col.reason == "assets").implode()),
        read_robots_txt=pl.any_horizontal(is_near).fill_null(False),
    )


def _unless_browsing(views: pl.DataFrame, is_robot: pl.Expr) -> pl.DataFrame:
    """A test that spares the visitors who follow links and fetch assets, as far as the log shows.

    A log may record only one of the two. If it records neither, nobody is spared.
    """
    followed = pl.when("logs_referrer").then(col.source.is_not_null())
    follows_links = followed.mean().over("visitor") > HARDLY_EVER
    browses = follows_links.fill_null(False)
    if views["has_assets"].any():
        browses = follows_links.fill_null(True) & col.has_assets
    return views.select(guilty=is_robot & ~browses)


def robots_txt(views: pl.DataFrame) -> pl.DataFrame:
    return _unless_browsing(views, col.read_robots_txt)


def speed(views: pl.DataFrame) -> pl.DataFrame:
    """Whole visits in which one login, or nobody logged in, views too many pages in a minute."""
    visits = views.select("row", "time", "user", visit=_VISIT)
    visits = visits.filter(pl.len().over("visit") > MAX_VIEWS_PER_MINUTE)
    is_quick = col.time.diff(MAX_VIEWS_PER_MINUTE) <= timedelta(minutes=1)
    too_fast = visits.filter(is_quick.any().over("visit", "user"))
    return _unless_browsing(views, is_one_of(too_fast))


def agent_changes(views: pl.DataFrame) -> pl.DataFrame:
    """Visits without a referrer, in which each view has another agent than the one just before."""
    rows = views.select("row", "time", "client", "user_agent", "referrer", visit=_VISIT)
    rows = rows.filter(col.user_agent.n_unique().over("client") >= BURST_AGENTS)
    goes_on = changes("user_agent") & (PAUSE <= AT_ONCE) & ~changes("client")
    rows = rows.sort("client", "time", "row").with_columns(burst=(~goes_on).cum_sum())
    in_burst = col.user_agent.n_unique().over("burst") >= BURST_AGENTS
    # People behind one busy address also alternate, but they follow links and pause to read.
    rows = rows.with_columns(is_odd=in_burst & col.referrer.is_null())
    found = rows.filter(col.is_odd.all().over("visit"))
    return views.select(guilty=is_one_of(found) & ~col.has_assets)


def disguises(views: pl.DataFrame) -> pl.DataFrame:
    """Agents that claim to be a plain browser, but send no referrer and fetch no asset.

    They count only in a log where most others do both. An agent that lacks only one of the two, or
    that may be an app with assets of its own, is a suspect.
    """
    is_referred = col.referrer.is_not_null()
    agents = views.group_by("user_agent").agg(
        pl.len(),
        is_silent=is_referred.filter("logs_referrer").mean() <= HARDLY_EVER,
        is_bare=pl.mean("has_assets") <= HARDLY_EVER,
        # A reader who returns to a bookmark has no referrer either, but keeps to a few pages.
        is_busy=pl.struct("visitor", "page").filter("logs_referrer").n_unique() >= ENOUGH_PAGES,
    )
    others = col.len.filter(~col.is_silent).sum()
    is_bare = col.is_bare & (2 * col.len.filter(~col.is_silent, ~col.is_bare).sum() > others)
    is_odd = col.is_busy & (col.is_silent | is_bare) & (others > 0)
    text = col.user_agent.cast(str)
    is_plain = text.str.contains(_PLAIN_BROWSER) & ~text.str.contains(_APP)
    is_robot = is_odd & col.is_silent & is_bare & is_plain
    agents = agents.select("user_agent", is_robot=is_robot, suspect=is_odd & ~is_robot)
    views = views.join(agents, "user_agent", "left", maintain_order="left")
    liable = ~is_referred.any().over("visitor") & ~col.has_assets
    return views.select("suspect", liable=liable, guilty=liable & col.is_robot)
