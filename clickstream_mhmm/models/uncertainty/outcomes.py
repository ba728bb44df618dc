"""An outcome in each cluster, corrected for uncertain membership (Bolck, Croon and Hagenaars).

Sessions are placed in their likeliest cluster W, and D(k, j) = P(W = j | cluster k) says how often
that errs. Giving a session the weight D⁻¹(W, k) in cluster k undoes the errors on average.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...support.folds import Units
from ...support.summary import Summarised, Summary
from ...support.words import counted
from ..mixture.covariates import column
from ..training import Estimate
from .membership import wald_table, wald_test


@dataclass(frozen=True, eq=False, repr=False)
class Outcome(Summarised):
    """Each cluster's mean in ``table``, and a Wald test that all are equal.

    The column ``by_predict`` has the plain mean of the sessions placed there, to compare.
    """

    description: str
    table: pd.DataFrame
    chi_square: float
    df: int
    p_value: float

    def _summary(self) -> Summary:
        test = (
            f"Equal in all clusters: χ²({self.df}) = {self.chi_square:,.2f}, p = {self.p_value:.2g}"
        )
        return Summary((self.description, test), {"By cluster, corrected by BCH": self.table})


def outcome_by_profile(fit: Estimate, outcome: str, level: float = 0.95) -> Outcome:
    """The mean or rate in each cluster of ``outcome``, a column of the sessions' covariates.

    The outcome must not be read off the clicks: within a cluster, the two are taken as independent.
    """
    model = fit.model
    sessions = fit.sessions[fit.sessions.weights > 0]
    if str(outcome) in model.design.levels:
        raise ValueError(f"{outcome!r} helped to form the clusters. Fit without it as a covariate.")
    values, description = _as_numbers(column(sessions.covariates, outcome))
    posterior = model.predict_proba(sessions).to_numpy()
    # Placing by clicks alone keeps W free of covariates that may bear on the outcome too.
    placed = model.without_covariates().predict_proba(sessions).to_numpy().argmax(axis=1)
    errors = (posterior.T * sessions.weights) @ np.eye(model.n_clusters)[placed]
    errors /= errors.sum(axis=1, keepdims=True).clip(1e-300)
    if np.linalg.cond(errors) > 1e6:
        raise ValueError("The clicks do not tell some of these clusters apart. Fit fewer clusters.")

    known = ~np.isnan(values)
    values = np.nan_to_num(values)
    shares = np.linalg.inv(errors)[placed] * known[:, None]
    shares /= sessions.weights @ shares
    means = (sessions.weights * values) @ shares
    units = Units.of(sessions.weights, sessions.visitors)
    covariance = units.covariance_of_sums(shares * (values[:, None] - means))
    table = wald_table(
        pd.Series(means, model.cluster_labels), np.sqrt(covariance.diagonal()), level
    )
    plain = np.eye(model.n_clusters)[posterior.argmax(axis=1)].T * sessions.weights * known
    table["by_predict"] = plain @ values / plain.sum(axis=1).clip(1e-300)
    if not known.all():
        description += f", leaving out {counted((~known).sum(), 'session')} without it"
    steps = np.diff(np.eye(model.n_clusters), axis=0)
    test = wald_test(steps @ means, steps @ covariance @ steps.T)
    return Outcome(description, table, test["chi_square"], int(test["df"]), test["p_value"])


def _as_numbers(values: pd.Series) -> tuple[np.ndarray, str]:
    if values.dtype.kind in "iuf" and values.count() and not np.isinf(values.dropna()).any():
        return values.to_numpy(np.float64, na_value=np.nan), f"The mean of {values.name}"
    codes, levels = pd.factorize(values, sort=True)
    if len(levels) != 2:
        raise ValueError(
            f"The outcome {values.name!r} must hold finite numbers, or two labels; it has "
            f"{counted(len(levels), 'value')}. Make a true/false column for the one that matters."
        )
    return np.where(codes < 0, np.nan, codes), f"The rate of {values.name} = {levels[1]}"
