"""Who belongs to which cluster: the tables of the membership model that a paper reports."""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np
import pandas as pd

from ...sequences import Array
from ...support.checks import check_choice
from ...support.intervals import normal_margin
from ..mixture.parameters import log_softmax
from ..training import Estimate
from .standard_errors import Covariance, covariance_of

_GRID = 50  # values of a numeric covariate


def wald_table(estimates: pd.Series, errors: Array, level: float) -> pd.DataFrame:
    """Estimates with their errors and normal intervals."""
    margin = normal_margin(level) * errors
    table = pd.DataFrame({"estimate": estimates, "standard_error": errors})
    return table.assign(lower=estimates - margin, upper=estimates + margin)


def wald_test(estimates: Array, covariance: Array) -> dict[str, float]:
    """Whether all the estimates could be zero."""
    from scipy.special import chdtrc

    scale = np.sqrt(covariance.diagonal()).clip(1e-150)
    z = estimates / scale
    correlation = covariance / np.outer(scale, scale)
    statistic = z @ np.linalg.pinv(correlation, 1e-12, True) @ z
    df = len(estimates)
    return {"chi_square": statistic, "df": df, "p_value": chdtrc(df, statistic) if df else np.nan}


def _with_p_values(table: pd.DataFrame) -> pd.DataFrame:
    z = (table.estimate / table.standard_error).abs()
    return table.assign(p_value=[2 * NormalDist().cdf(-value) for value in z])


@dataclass(frozen=True, eq=False, repr=False)
class MembershipTables(Estimate):
    """The part of a ``Fit`` that is about its covariates."""

    @cached_property
    def _covariance(self) -> Covariance:
        return covariance_of(self)

    def coefficient_table(self, level: float = 0.95, conditional: bool = False) -> pd.DataFrame:
        """Membership coefficients against cluster 0, with errors, Wald intervals and p-values.

        The errors come from the observed information of the whole model, and are infinite where
        the data set no bound. They are sandwich errors under survey weights, or where a visitor has
        several sessions. ``conditional`` gives those that treat the clusters as known and the
        sessions as independent, as seqHMM does by default.
        """
        estimates = self.model.coefficients.iloc[:, 1:].unstack()
        covariance = covariance_of(self, conditional=True) if conditional else self._covariance
        errors = covariance.errors(np.eye(len(estimates)))
        aliased = np.tile(~self.training.basis.any(axis=1), self.model.n_clusters - 1)
        reasons = ["aliased with earlier terms", "separated or unidentified", "fixed"]
        notes = np.select([aliased, np.isinf(errors), np.isnan(errors)], reasons, "")
        return _with_p_values(wald_table(estimates, errors, level)).assign(note=notes)

    def odds_ratios(self, level: float = 0.95) -> pd.DataFrame:
        """By what factor one unit of a term multiplies the odds of a cluster against cluster 0."""
        table = self.coefficient_table(level).rename(columns={"estimate": "odds_ratio"})
        table = table[table.index.get_level_values("term") != self.model.design.columns[0]]
        with np.errstate(over="ignore"):
            return np.exp(table[["odds_ratio", "lower", "upper"]]).join(table[["p_value", "note"]])

    def covariate_tests(self) -> pd.DataFrame:
        """A joint Wald test for each covariate, with its interactions, and for each interaction.

        Coefficients with an infinite error are left out, and do not count in ``df``.
        """
        design = self.model.design
        table = self.coefficient_table()
        tests = {}
        for term in design.terms:
            holds = np.repeat([set(term) <= set(other) for other in design.terms], design.widths)
            chosen = np.tile(np.append(False, holds), self.model.n_clusters - 1)
            chosen &= np.isfinite(table.standard_error.to_numpy())
            covariance = self._covariance.between(np.eye(len(table))[chosen])
            tests[":".join(term)] = wald_test(table.estimate.to_numpy()[chosen], covariance)
        columns = ["chi_square", "df", "p_value"]
        return pd.DataFrame(tests.values(), pd.Index(tests, name="covariate"), columns)

    def _mean_shares(self, name: str, values: object) -> Array:
        """(K, 1 + coefficients) the mean prior if everyone had these values, and its gradient."""
        patterns = self.training.corpus.patterns
        matrix = self.model.design.matrix(self.training.rows.assign(**{name: values}))
        prior = np.exp(log_softmax(matrix @ self.model.logits)[0])
        shares = prior.T * patterns.sessions / patterns.n_sessions
        clusters = self.model.clusters
        by_score = [shares * ((clusters == m) - prior[:, [m]]).T @ matrix for m in clusters[1:]]
        return np.column_stack([shares.sum(axis=1), *by_score])

    def predicted_shares(self, covariate: str) -> pd.DataFrame:
        """The clusters' shares at each value of a covariate, with the others as they are."""
        name = str(covariate)
        check_choice("covariate", name, self.model.design.levels)
        seen = self.training.rows[name]
        values = self.model.design.levels[name] or np.linspace(seen.min(), seen.max(), _GRID)
        shares = [self._mean_shares(name, value)[:, 0] for value in values]
        return pd.DataFrame(shares, pd.Index(values, name=name), self.model.cluster_labels)

    def marginal_effects(self, level: float = 0.95) -> pd.DataFrame:
        """The average change in each cluster's probability, with errors by the delta method.

        It is per unit of a number, and for a level against the baseline.
        """
        effects = {}
        for name, levels in self.model.design.levels.items():
            if levels is None:
                values = self.training.rows[name].astype(float)
                step = 1e-4 * (np.ptp(values.quantile([0.25, 0.75]).to_numpy()) or 1.0)
                changes = {name: (values - step, values + step, 2 * step)}
            else:
                changes = {f"{name}[{other}]": (levels[0], other, 1) for other in levels[1:]}
            for term, (before, after, size) in changes.items():
                change = self._mean_shares(name, after) - self._mean_shares(name, before)
                effects[term] = change / size
        if not effects:
            raise ValueError("This fit has no covariate that varies. Fit with covariates=[...].")
        table = np.vstack(list(effects.values()))
        index = pd.MultiIndex.from_product(
            [effects, self.model.cluster_labels], names=["term", "cluster"]
        )
        errors = self._covariance.errors(table[:, 1:])
        return _with_p_values(wald_table(pd.Series(table[:, 0], index), errors, level))
