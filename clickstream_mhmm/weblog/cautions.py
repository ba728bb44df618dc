"""Notes on what may distort a result: a busy visitor or agent, a suspect, a step that took much."""

import pandas as pd
import polars as pl

from ..sequences import Sequences
from ..support.notes import Note, Option
from ..support.words import listed
from .cleaning.steps import Cleaned, n_would_be
from .default_areas import other_sites
from .privacy import MANY_VISITORS
from .rules import NO_PATH, SWITCHES

OUTSIZE = "outsize"
SUSPECT = "suspect"
LARGE_STEP = "large step"

VISITOR_SHARE = 0.02
TIMES_THE_MEAN = 10
AGENT_SHARE = 0.2
LARGE_SHARE = 0.1


def outsize_visitor(sessions: Sequences, condition: str) -> tuple[Note, ...]:
    """``condition`` is the filter that would drop a visitor, with a placeholder for who it is."""
    if sessions.visitors is None:
        return ()
    sizes = pd.Series(sessions.weights * sessions.lengths)
    clicks = sizes.groupby(sessions.covariates["visitor"].to_numpy()).sum()
    if not 0 < max(VISITOR_SHARE * clicks.sum(), TIMES_THE_MEAN * clicks.mean()) <= clicks.max():
        return ()
    fact = (
        f"One visitor, number {clicks.idxmax()}, made {clicks.max() / clicks.sum():.0%} of all "
        "clicks. If that is a script or your own staff, see who it is with "
    )
    remedy = (Option("identifiers", True), ", and give ", Option("drop", condition), ".")
    return (Note(fact, *remedy, kind=OUTSIZE),)


def outsize_agent(views: pl.DataFrame) -> tuple[Note, ...]:
    agent, n = views["user_agent"].value_counts(sort=True).row(0)
    if agent is None or not AGENT_SHARE * len(views) <= n < len(views):
        return ()
    n_addresses = views.filter(user_agent=agent)["client"].n_unique()
    shown = agent if n_addresses >= MANY_VISITORS else "AGENT"
    fact = (
        f"One agent, from {n_addresses:,} of the addresses, made {n / len(views):.0%} of all "
        "clicks. It may just be a popular browser. If it is a robot, give "
    )
    return (Note(fact, Option("drop", f"agent={shown}"), ".", kind=OUTSIZE),)


def cleaning_notes(cleaned: Cleaned) -> list[str]:
    """What a reader should know of a cleaning: proxies, other sites, large steps and suspects."""
    notes = []
    if proxies := cleaned.recipe.proxies:
        notes.append(
            f"Requests came through a proxy ({', '.join(proxies)}), so their forwarded address is "
            "taken as the visitor's."
        )
    if sites := other_sites(cleaned.views.with_columns(visitor="client")):
        fact = (
            f"The log holds several sites: the busiest, and {listed(sites)}. By default each other "
            "one is a single area. To study one alone, give "
        )
        notes.append(Note(fact, Option("keep", "host=NAME"), "."))
    total = n_would_be(cleaned.reasons)
    for rule, n in cleaned.reasons.drop_nulls().value_counts().sort("reason").rows():
        if rule not in ("assets", NO_PATH) and n >= LARGE_SHARE * total:
            step = SWITCHES.get(rule, rule)
            fact = f"The step “{step}” removed {n / total:.0%} of the would-be page views."
            remedy = (" To keep them, give ", Option("skip", rule), ".") if rule in SWITCHES else ()
            notes.append(Note(fact, *remedy, kind=LARGE_STEP))
    for one in cleaned.recipe.findings:
        if one.remedy:
            fact = (
                f"A suspect of “{one.step}” is kept, with {one.share:.1%} of the would-be "
                "page views. To remove it, "
            )
            notes.append(Note(fact, one.remedy, ".", kind=SUSPECT))
    return notes
