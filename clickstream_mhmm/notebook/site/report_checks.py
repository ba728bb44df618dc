"""The numbers in the report's sections on how far to trust it."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from ...models import refitting
from ...models.fit.finalists import Assessment
from ...models.fit.results import Fit
from ...models.fit.selection import assess
from ...models.fit.verdict import Selection
from ...models.refitting import Z

N_RESAMPLES = refitting.N_RESAMPLES
DISSOLVES = refitting.FIRM


def prediction(fit: Fit, choice: Selection | None, seed: int) -> dict[str, Any] | None:
    """The profiles, or else the best split that lost, against one population."""
    groups = fit if fit.model.n_clusters > 1 else choice and choice.segments
    if not groups:
        return None
    found = _assessed(groups, choice, seed)
    gain, error = found.gain
    lower, mean, upper = np.expm1([gain - Z * error, gain, gain + Z * error])
    return {"groups": groups, "mean": mean, "lower": lower, "upper": upper}


@lru_cache(1)
def _assessed(fit: Fit, choice: Selection | None, seed: int) -> Assessment:
    return choice.assess(fit) if choice else assess(fit, seed)


def stability(fit: Fit, choice: Selection | None, seed: int) -> dict[str, Any]:
    """Each cluster's ``overlap`` with the clusters of resamples, and its ``answer``."""
    found = _assessed(fit, choice, seed)
    return {"overlap": found.overlap, "answer": np.where(found.is_firm, "yes", "no")}


def best_of_each_size(choice: Selection) -> pd.DataFrame:
    best = choice.table.groupby("n_clusters")[["BIC", "AIC3"]].min()
    table = (best - best.min()).round().astype(int).add_suffix(" behind the best")
    table["plausible"] = np.where(best.index.isin(choice.plausible_clusters), "yes", "no")
    return table.rename_axis("clusters")
