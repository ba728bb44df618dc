"""The funnel: how many lines each step removed, and how many it left."""

from typing import cast

import pandas as pd
import polars as pl

from .rules import SWITCHES


def funnel_table(removed: dict[str, int], n_left: int) -> pd.DataFrame:
    counts = pd.Series({"lines read": 0, **removed}).rename_axis("step")
    return pd.DataFrame({"removed": counts, "left": n_left + counts.sum() - counts.cumsum()})


def step_names(reasons: pl.Series) -> pd.Series:
    """An Enum of rules and filters, as the funnel's steps. Some rules share a step."""
    steps = cast(pl.Enum, reasons.dtype).categories.replace(SWITCHES)
    steps = steps.cast(pl.Enum(steps.unique(maintain_order=True)))
    return steps.gather(reasons.to_physical()).to_pandas()


def log_funnel(n_skipped: int, n_rejected: int, reasons: pl.Series) -> pd.DataFrame:
    removed = {"blank, directive or header": n_skipped, "rejected": n_rejected}
    removed |= step_names(reasons).value_counts(sort=False).items()
    return funnel_table(removed, reasons.null_count())
