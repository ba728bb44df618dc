"""Types of visitor: each type is a mix of the clusters of sessions.

The model has two levels. A visitor is of type t with chance δ(t), and each of their sessions is
then of cluster k with chance M(t, k). With y_1..n the visitor's sessions,

    P(y_1..n) = Σ_t δ(t) Π_i Σ_k M(t, k) P(y_i | k)

It is fitted in two steps (Di Mari, Bakk, Oser and Kuha 2023): P(y | k) comes from a fit to the
sessions, and then stays fixed. Frequent visitors say most about δ, which therefore favours a type
that comes more often, unless log δ may have a slope in log n.

The ``logits`` have a row for each type: that of δ, then any slope, then the K of M.
"""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from ...sequences import Array, Sequences
from ...support.checks import check_whole
from ...support.summary import Summarised, Summary
from ..mixture.model import Mixture
from ..mixture.parameters import log_softmax
from ..training import Estimate
from .visitors import repeats, sample_of

_N_STARTS = 10
_FAR = 15  # a logit beyond this is as good as a chance of 0 or 1


class Evidence:
    """What each visitor's sessions say about their type, under one model of sessions."""

    def __init__(self, model: Mixture, sessions: Sequences) -> None:
        model = model.without_covariates()
        # P(y | k) / P(y), by Bayes' rule. The divisor is the same for every type.
        self.ratios = model.predict_proba(sessions).to_numpy() / model.cluster_weights.clip(1e-300)
        visitors: Any = sessions.visitors
        times = repeats(sessions.weights, visitors)
        self.sessions_of = csr_array((times, (visitors, np.arange(len(times)))))
        self.n_sessions = np.bincount(visitors, times)
        weights = np.bincount(visitors, sessions.weights) / self.n_sessions
        self.weights = weights / weights.mean()
        activity = np.log(self.n_sessions)
        self.design = np.vander(activity - activity.mean(), 2, increasing=True)

    def chances(self, logits: Array) -> tuple[Array, Array]:
        """Each visitor's δ, (V, T), and M, (T, K)."""
        of_shares, of_mix = np.hsplit(logits, [-self.ratios.shape[1]])
        return softmax(of_shares @ self.design.T[: of_shares.shape[1]], 0).T, softmax(of_mix, 1)

    def given(self, logits: Array) -> tuple[Array, Array, Array]:
        """Each visitor's log-likelihood, (V,), and posterior, (V, T); and the total's gradient."""
        prior, mix = self.chances(logits)
        by_type = self.ratios @ mix.T
        joint = np.asfortranarray(self.sessions_of @ np.log(by_type)) + np.log(prior)
        log_posterior, log_likelihood = log_softmax(joint)
        posterior = np.exp(log_posterior)
        # The derivative by a logit is its expected count, less the count that it predicts.
        by_shares = (posterior - prior).T * self.weights @ self.design
        weighted = self.sessions_of.T @ (posterior * self.weights[:, None])
        counts = mix * ((weighted / by_type).T @ self.ratios)
        by_mix = counts - counts.sum(axis=1, keepdims=True) * mix
        gradient = np.hstack([by_shares[:, : logits.shape[1] - mix.shape[1]], by_mix])
        return log_likelihood, posterior, gradient

    def maximum(self, start: Array) -> tuple[float, Array]:
        """The greatest log-likelihood near some logits, and the logits that have it."""

        def loss(flat: Array) -> tuple[float, Array]:
            log_likelihood, _, gradient = self.given(flat.reshape(start.shape))
            return -self.weights @ log_likelihood, -gradient.ravel()

        best = minimize(loss, start.ravel(), jac=True, bounds=[(-_FAR, _FAR)], tol=1e-8)
        return -best.fun, best.x.reshape(start.shape)


@dataclass(frozen=True, eq=False, repr=False)
class VisitorTypes(Summarised):
    """Types of visitor, numbered from 0 by falling share, of the ``sessions`` that have weight.

    Attributes
    ----------
    shares, mix : each type's share of the visitors, and P(cluster | type).
    table : a row for each number of types that was tried. Its ``log_likelihood`` is the gain over
        sessions that have nothing to do with each other, and its ``BIC`` counts visitors.
    by_activity : whether, by BIC, the types differ in their numbers of sessions, and are fitted so.
    posterior : (n, T) for each session, the probability that its visitor is of each type.
    sloped : the logits of the fit with slopes, whether or not BIC took it.
    """

    fit: Estimate
    sessions: Sequences
    shares: pd.Series
    mix: pd.DataFrame
    table: pd.DataFrame
    by_activity: bool
    posterior: Array
    sloped: Array

    @property
    def model(self) -> Mixture:
        """The model of sessions."""
        return self.fit.model

    @property
    def n_types(self) -> int:
        return len(self.shares)

    def predict_proba(self) -> pd.DataFrame:
        """P(type | all their sessions): one row per visitor, sorted, and one column per type."""
        table = pd.DataFrame(self.posterior, self.sessions.covariates["visitor"], self.mix.index)
        return table[~pd.Index(self.sessions.visitors).duplicated()].sort_index()

    def session_proba(self) -> pd.DataFrame:
        """P(cluster | all the visitor's sessions): one row per session, one column per cluster."""
        ratios = Evidence(self.model, self.sessions).ratios
        mix = self.mix.to_numpy()
        posterior = ratios * (self.posterior / (ratios @ mix.T) @ mix)
        return pd.DataFrame(posterior, self.sessions.covariates.index, self.mix.columns)

    def _summary(self) -> Summary:
        line = f"Types of visitor: {self.n_types}"
        line += ", which also differ in how often they come" * self.by_activity
        tables = {"Shares": self.shares.to_frame(), "Mixes": self.mix, "Numbers tried": self.table}
        return Summary((line,), tables)


@threadpool_limits.wrap(1)  # on such small matrices, NumPy's and SciPy's threads only hinder
def visitor_types(
    fit: Estimate, n_types: int | None = None, *, max_types: int = 8, random_state: Any = 0
) -> VisitorTypes:
    """Find the types of visitor behind a fit whose sessions have the covariate ``visitor``.

    Without ``n_types``, types are added for as long as BIC improves, so one is a possible answer.
    The types take the place of any covariates of the fit.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> rows = [list("AAAA")] * 120 + [list("ABAB")] * 40
    >>> sessions = cm.Sequences.from_lists(rows, covariates={"visitor": sorted([*range(40)] * 4)})
    >>> cm.visitor_types(cm.fit_mmm(sessions, 2)).shares.round(2).tolist()
    [0.75, 0.25]
    """
    sessions = fit.sessions[fit.sessions.weights > 0]
    sessions.covariate("visitor")  # refuses sessions without it
    evidence = Evidence(fit.model, sessions)
    n_clusters = fit.model.n_clusters
    tried: Any = range(1, check_whole("max_types", max_types) + 1)
    if n_types is not None:
        tried = [check_whole("n_types", n_types)]
        if n_types > 1 and min(evidence.n_sessions.max(), n_clusters) == 1:
            raise ValueError("Several types need several clusters, and visitors who come back.")
    rng = np.random.default_rng(random_state)
    sample = Evidence(fit.model, sample_of(sessions))
    price = np.log(len(evidence.weights))
    table = pd.DataFrame(columns=["log_likelihood", "df", "BIC"]).rename_axis("types")
    for size in tried:
        starts = rng.normal(size=(_N_STARTS, size, 1 + n_clusters))
        _, start = max(map(sample.maximum, starts), key=itemgetter(0))
        gain, logits = evidence.maximum(start)
        df = size * n_clusters - 1
        table.loc[size] = gain, df, price * df - 2 * gain
        if table["BIC"].idxmin() < size:
            break
        best = gain, logits
    gain, logits = best
    sloped_gain, sloped = evidence.maximum(np.insert(logits, 1, 0, axis=1))
    by_activity = bool(2 * (sloped_gain - gain) > price * max(1, len(logits) - 1))
    logits = sloped if by_activity else logits
    prior, mix = evidence.chances(logits)
    shares = np.average(prior, 0, evidence.weights)
    order = np.argsort(-shares)
    return VisitorTypes(
        fit,
        sessions,
        pd.Series(shares[order], name="share").rename_axis("type"),
        pd.DataFrame(mix[order], columns=fit.model.cluster_labels).rename_axis("type"),
        table,
        by_activity,
        evidence.given(logits[order])[1][sessions.visitors],
        sloped[order],
    )
