"""Telling robots from people. A robot is an address with an agent, never an address alone."""

import re
from datetime import timedelta
from functools import cache

import polars as pl
from crawlerdetect import providers

MAX_VIEWS_PER_MINUTE = 30
ROBOTS_TXT_REACH = timedelta(days=1)
VISIT_PAUSE = timedelta(minutes=30)
BURST_GAP = timedelta(seconds=3)
BURST_AGENTS = 4
HARDLY_EVER = 0.1
ENOUGH_PAGES = 10

ASKED = "robot: asked for /robots.txt"
REASONS = (
    "robot: agent on the list",
    ASKED,
    "robot: too many pages a minute",
    "robot: quick changes of agent",
    "robot: no referrers and no assets",
)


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
    distinct = agents.unique().drop_nulls()
    rest = distinct.cast(pl.String).str.strip_chars().str.replace_all(harmless, "")
    return agents.is_in(distinct.filter(rest.str.contains(names)).implode()).fill_null(False)


def robot_reasons(requests: pl.DataFrame, assets: pl.DataFrame) -> pl.Series:
    """Why each request of an agent that is not on the list is a robot's, or null.

    ``requests`` are page views and requests for robots.txt, whose ``reason`` is ``ASKED``.
    ``assets`` has the number ``n`` of style sheets, scripts and pictures of each ``user_agent``.
    """
    time = pl.col("time")
    rows = (
        requests.select(
            "time",
            pl.col("client", "user_agent", "path").cast(pl.Categorical).to_physical(),
            is_robots_txt=pl.col("reason").eq_missing(ASKED),
            referred=pl.col("referrer").is_not_null(),
        )
        .with_row_index("row")
        .filter(pl.col("client").is_not_null())
        .sort("client", "time", maintain_order=True)
    )
    agent_changes = changes("user_agent") & (time.diff() <= BURST_GAP) & ~changes("client")
    burst = (~agent_changes.fill_null(False)).cum_sum()
    rows = rows.with_columns(burst=burst).with_columns(
        in_burst=pl.col("user_agent").n_unique().over("burst") >= BURST_AGENTS
    )
    rows = rows.sort("client", "user_agent", maintain_order=True)
    rows = rows.with_columns(pair=changes("client", "user_agent").cum_sum())
    rows = rows.with_columns(visit=(changes("pair") | (time.diff() > VISIT_PAUSE)).cum_sum())

    asked = pl.when("is_robots_txt").then(pl.col("pair", "time"))
    rows = rows.with_columns(
        asked.forward_fill().name.suffix("_before"), asked.backward_fill().name.suffix("_after")
    )
    near_robots_txt = pl.any_horizontal(
        (pl.col(f"pair_{side}") == pl.col("pair"))
        & ((pl.col(f"time_{side}") - time).abs() <= ROBOTS_TXT_REACH)
        for side in ("before", "after")
    )
    too_fast = (pl.col("visit").diff(MAX_VIEWS_PER_MINUTE) == 0) & (
        time.diff(MAX_VIEWS_PER_MINUTE) <= timedelta(minutes=1)
    )
    # People behind one busy address also alternate, but they follow links and pause to read.
    rows = rows.with_columns(too_fast=too_fast, odd=pl.col("in_burst") & ~pl.col("referred"))
    tests = (
        near_robots_txt,
        pl.col("too_fast").any().over("visit"),
        pl.col("odd").all().over("visit"),
    )
    code = pl.coalesce(pl.when(test).then(code) for code, test in enumerate(tests, 1))
    rows = rows.with_columns(code=code)
    found = pl.Series(dtype=pl.Int32).extend_constant(None, len(requests))
    found.scatter(rows["row"], rows["code"])
    found.scatter(_disguised(rows.filter(pl.col("code").is_null()), assets), len(REASONS) - 1)
    return pl.Series(REASONS, dtype=pl.Enum(REASONS)).gather(found)


def _disguised(rows: pl.DataFrame, assets: pl.DataFrame) -> pl.Series:
    """The views of agents that send no referrer and fetch no asset, in a log where people do."""
    fetched = assets.group_by(pl.col("user_agent").to_physical()).agg(n_assets=pl.sum("n"))
    agents = rows.group_by("user_agent").agg(pl.len(), n_referred=pl.sum("referred"))
    agents = agents.join(fetched, on="user_agent", how="left").drop_nulls("user_agent")
    rates = [pl.col(n).fill_null(0) / pl.col("len") for n in ("n_referred", "n_assets")]
    suspects = agents.filter(pl.max_horizontal(rates) <= HARDLY_EVER)
    people = agents.filter(pl.min_horizontal(rates) > HARDLY_EVER)
    if int(people["len"].sum()) * 2 + int(suspects["len"].sum()) <= agents["len"].sum():
        return rows["row"].clear()
    # A reader who returns to a bookmark has no referrer either, but keeps to a few pages.
    n_pages = pl.struct("client", "path").n_unique().over("user_agent")
    found = rows.join(suspects, on="user_agent", how="semi")
    return found.filter(n_pages >= ENOUGH_PAGES, ~pl.col("referred").any().over("pair"))["row"]


def changes(*columns: str) -> pl.Expr:
    """Whether a row differs from the one before it in any of these columns."""
    differs = (pl.col(name).ne_missing(pl.col(name).shift()) for name in columns)
    return pl.any_horizontal(differs)
