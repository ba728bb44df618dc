"""The funnel: how many lines each step removed, and how many it left."""

from typing import cast

import pandas as pd
import polars as pl

from .rules import SWITCHES


def funnel_table(removed: dict[str, int], n_left: int) -> pd.DataFrame:
    counts = pd.Series({"lines read": 0, **removed}).rename_axis("step")
    return pd.DataFrame({"removed": counts, "left": n_left + counts.sum() - counts.cumsum()})


def step_names(reasons: pl.Series) -> pl.Series:
    """An Enum of rules and filters, as one of the funnel's steps. Some rules share a step."""
    steps = cast(pl.Enum, reasons.dtype).categories.replace(SWITCHES)
    return steps.cast(pl.Enum(steps.unique(maintain_order=True))).gather(reasons.to_physical())


def log_funnel(n_skipped: int, n_rejected: int, reasons: pl.Series) -> pd.DataFrame:
    steps = step_names(reasons)
    counts = dict.fromkeys(cast(pl.Enum, steps.dtype).categories, 0) | dict(
        steps.drop_nulls().value_counts().rows()
    )
    removed = {"blank, directive or header": n_skipped, "rejected": n_rejected, **counts}
    return funnel_table(removed, reasons.null_count())
