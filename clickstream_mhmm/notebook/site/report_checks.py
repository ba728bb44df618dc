"""The numbers in the report's sections on how far to trust it."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from ...models.fit.reliability import held_out_gains, on_sample, one_population
from ...models.fit.results import Fit
from ...models.fit.verdict import Selection
from ...models.uncertainty.bootstrapping import bootstrap
from ...models.validation import ONE_CHAIN

N_RESAMPLES = 10
# Bounds on the mean Jaccard overlap, as R's fpc::clusterboot advises.
DISSOLVES = 0.6
COMES_BACK = 0.75


def prediction(fit: Fit, choice: Selection | None, seed: int) -> dict[str, Any] | None:
    """The profiles, or else the best split that lost, against one population."""
    groups = fit
    if choice and fit.model.n_clusters == 1:
        splits = (one for one in choice.fits.values() if one.model.n_clusters > 1)
        groups = min(splits, key=lambda one: one.criteria[choice.criterion], default=fit)
    if groups.model.n_clusters == 1:
        return None
    sample = on_sample(groups, seed)
    alike = choice.one_population.model if choice else one_population(sample)
    table = held_out_gains(sample, alike, seed)
    gain, error = table.loc["groups", ["gain_over_chain", "chain_standard_error"]]
    return {
        "groups": groups,
        "sample": sample,
        "alike": alike,
        "mean": np.expm1(gain),
        "lower": np.expm1(gain - 1.96 * error),
        "upper": np.expm1(gain + 1.96 * error),
        "over_popularity": np.expm1(table.loc[ONE_CHAIN, "gain"]),
        "over_chain": np.expm1(table.log_likelihood["groups"] - table.log_likelihood["chain"]),
    }


@lru_cache(1)
def stability(fit: Fit, seed: int) -> dict[str, Any]:
    """Each cluster's ``overlap`` with refits to resamples of a ``sample``, and its ``answer``."""
    sample = on_sample(fit, seed)
    overlap = bootstrap(sample, N_RESAMPLES, random_state=seed, progress=False).stability.to_numpy()
    answer = np.array(["no", "in part", "yes"])[np.digitize(overlap, [DISSOLVES, COMES_BACK])]
    return {"sample": sample, "overlap": overlap, "answer": answer}


def best_of_each_size(choice: Selection) -> pd.DataFrame:
    best = choice.table.groupby("n_clusters")[sorted({choice.criterion, "AIC3"})].min()
    table = (best - best.min()).round().astype(int).add_suffix(" behind the best")
    table["plausible"] = np.where(best.index.isin(choice.plausible_clusters), "yes", "no")
    return table.rename_axis("clusters")
