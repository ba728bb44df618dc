"""Information criteria; smaller is better. N is the weighted number of observed clicks."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..support.words import listed

# On Kass and Raftery's (1995) scale, a difference in BIC of 10 or more is very strong evidence.
VERY_STRONG = 10.0
HELD_OUT = "held-out"  # the default choice, which is by no formula


class Criterion(NamedTuple):
    """−2ℓ + price(N) × df, plus twice the first ``n_entropies`` of H(C | y) and H(U | C, y)."""

    formula: str
    source: str
    price: Callable[[Any], Any]
    n_entropies: int = 0


CRITERIA = {
    "AIC": Criterion("−2ℓ + 2 df", "eq. 4.1", lambda n: 2),
    "AIC3": Criterion("−2ℓ + 3 df", "eq. 4.1", lambda n: 3),
    "CAIC": Criterion("−2ℓ + (1 + log N) df", "eq. 4.1", lambda n: 1 + np.log(n)),
    "BIC": Criterion("−2ℓ + log N · df", "eq. 4.1", np.log),
    "ssBIC": Criterion("−2ℓ + log((N + 2) / 24) df", "eq. 4.1", lambda n: np.log((n + 2) / 24)),
    "ICL_BIC": Criterion("BIC + 2 H(C | y) + 2 H(U | C, y)", "eq. 4.6", np.log, 2),
    "ICL": Criterion("BIC + 2 H(C | y)", "eq. 4.6 without 4.5", np.log, 1),
}


def criterion_named(name: str, in_grid: bool = False) -> str:
    """The criterion in its own spelling. A grid lacks the rivals that held-out prediction needs."""
    known = {known.lower(): known for known in (CRITERIA if in_grid else [HELD_OUT, *CRITERIA])}
    if str(name).lower() not in known:
        raise ValueError(
            f"There is no criterion {name!r} here. Choose from {listed(known.values())}."
        )
    return known[name.lower()]


def information_criteria(facts: pd.DataFrame | pd.Series) -> dict[str, Any]:
    """Every criterion, from a table with a row of ``Fit.facts()`` for each fit.

    Survey weights are first brought to a mean of 1, since their scale says nothing.
    """
    scale = facts.get("weight_scale", 1)
    entropies = [facts.cluster_entropy, facts.state_entropy]
    return {
        name: rule.price(facts.n_observed / scale) * facts.df
        + 2 * (sum(entropies[: rule.n_entropies]) - facts.log_likelihood) / scale
        for name, rule in CRITERIA.items()
    }


def plausible_clusters(table: pd.DataFrame, criterion: str = "BIC") -> tuple[int, ...]:
    """The numbers of clusters that a table of candidates does not rule out.

    BIC tends to too few on weak data, and AIC3 finds more. So they run from the fewest to the most
    that either of them, or the criterion in use, has no very strong evidence against.
    """
    values = table[["BIC", "AIC3", criterion]].to_numpy()
    near = table.n_clusters[(values - values.min(axis=0) < VERY_STRONG).any(axis=1)]
    inside = table.n_clusters.between(near.min(), near.max())
    return tuple(sorted(set(table.n_clusters[inside].tolist())))
