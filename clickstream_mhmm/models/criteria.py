"""Information criteria; smaller is better. N is the weighted number of observed clicks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Criterion(NamedTuple):
    formula: str
    source: str


CRITERIA = {
    "AIC": Criterion("−2ℓ + 2 df", "eq. 4.1"),
    "AIC3": Criterion("−2ℓ + 3 df", "eq. 4.1"),
    "CAIC": Criterion("−2ℓ + (1 + log N) df", "eq. 4.1"),
    "BIC": Criterion("−2ℓ + log N · df", "eq. 4.1"),
    "ssBIC": Criterion("−2ℓ + log((N + 2) / 24) df", "eq. 4.1"),
    "ICL_BIC": Criterion("BIC + 2 H(C | y) + 2 H(U | C, y)", "eq. 4.6"),
    "ICL": Criterion("BIC + 2 H(C | y)", "eq. 4.6 without 4.5"),
}


def information_criteria(facts: Any) -> dict[str, Any]:
    """Every criterion, from ``Fit.facts()`` or from a table with a row of them for each fit."""
    deviance, df, n_observed = -2 * facts["log_likelihood"], facts["df"], facts["n_observed"]
    cluster_entropy, state_entropy = facts["cluster_entropy"], facts["state_entropy"]
    bic = deviance + np.log(n_observed) * df
    return {
        "AIC": deviance + 2 * df,
        "AIC3": deviance + 3 * df,
        "CAIC": bic + df,
        "BIC": bic,
        "ssBIC": deviance + np.log((n_observed + 2) / 24) * df,
        "ICL_BIC": bic + 2 * (cluster_entropy + state_entropy),
        "ICL": bic + 2 * cluster_entropy,
    }


def degrees_of_freedom(n_states: Sequence[int], n_symbols: int, hidden: bool, rank: int = 1) -> int:
    """Σ_k [S - 1 + S (S - 1) + S (R - 1)] + (K - 1) × rank of the design; a chain emits freely."""
    within = sum((s + 1) * (s - 1) + hidden * s * (n_symbols - 1) for s in n_states)
    return within + (len(n_states) - 1) * rank
