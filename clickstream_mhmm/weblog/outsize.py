"""Notes on a visitor or an agent that may pass for a kind of visitor. They name nobody."""

import numpy as np
import polars as pl

from ..sequences import Sequences
from ..support.notes import Note, Option

VISITOR_SHARE = 0.02
TIMES_THE_MEAN = 10
AGENT_SHARE = 0.2
LEAST_ADDRESSES = 5  # an agent that fewer share could point to a person


def outsize_visitor(sessions: Sequences, condition: str) -> list[str]:
    """``condition`` is the filter that would drop a visitor, with a placeholder for who it is."""
    if sessions.visitors is None or not sessions.weights.any():
        return []
    clicks = np.bincount(sessions.visitors, sessions.weights * sessions.lengths)
    if clicks.max() < max(VISITOR_SHARE * clicks.sum(), TIMES_THE_MEAN * clicks.mean()):
        return []
    number = sessions.covariates["visitor"].iloc[np.argmax(sessions.visitors == clicks.argmax())]
    return [
        Note(
            f"One visitor, number {number}, made {clicks.max() / clicks.sum():.0%} of all clicks. "
            "If that is a script or your own staff, see who it is with ",
            Option("identifiers", True),
            ", and give ",
            Option("drop", condition),
            ".",
            kind="outsize",
        )
    ]


def outsize_agent(views: pl.DataFrame) -> list[str]:
    agents = views.group_by("user_agent").agg(pl.len(), pl.col("client").n_unique())
    for agent, n, addresses in agents.drop_nulls().top_k(1, by="len").rows():
        if AGENT_SHARE * len(views) <= n < len(views):
            shown = agent if addresses >= LEAST_ADDRESSES else "AGENT"
            return [
                Note(
                    f"One agent, from {addresses:,} of the addresses, made {n / len(views):.0%} of "
                    "all clicks. It may just be a popular browser. If it is a robot, give ",
                    Option("drop", f"agent={shown}"),
                    ".",
                    kind="outsize",
                )
            ]
    return []
