"""The table of true against placed clusters, and how uncertain a fitted model leaves it.

The table is Σ_i w_i P(cluster | y_i) W_iᵀ, where W_i marks the cluster in which session i is
placed. Nudging each parameter in turn gives the table's derivatives G and each session's score s.
Through the fit, a session then moves the table by sᵀ I⁻¹ G, with the information I = Σ w s sᵀ.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ...sequences import Array, Sequences
from ...support.folds import Units
from ..engine.batch_em import BatchEM, Evaluation
from ..engine.corpus import Corpus
from ..profiles.types import Evidence, VisitorTypes
from ..profiles.visitors import sample_of
from ..training import Estimate
from .standard_errors import nudged

_STEP = 1e-6
_RIDGE = 1e-3  # information that keeps a parameter on which nothing depends from dividing by zero


def placed(fit: Estimate | VisitorTypes, sessions: Sequences) -> tuple[Array, Array]:
    """Each session's posterior and its W, both (n, K). A visitor's sessions share one of types.

    The posterior of types rests on the number of sessions too, and so may the outcome. That number
    is then a further column of both, and the correction allows for it.
    """
    if not isinstance(fit, VisitorTypes):
        # Placing by clicks alone keeps W free of covariates that may bear on the outcome too.
        by_clicks = fit.model.without_covariates().predict_proba(sessions).to_numpy()
        chosen = np.eye(fit.model.n_clusters)[by_clicks.argmax(axis=1)]
        return fit.model.predict_proba(sessions).to_numpy(), chosen
    evidence = Evidence(fit.model, sessions)
    posterior = evidence.given(fit.sloped)[1]
    n_sessions = evidence.n_sessions[:, None]
    everyone: Any = fit.sessions.visitors
    activity = [n_sessions] if np.ptp(np.bincount(everyone)) else []
    posterior_and_activity = np.hstack([posterior, *activity]) / n_sessions
    chosen = np.hstack([np.eye(fit.n_types)[posterior.argmax(axis=1)], *activity])
    return posterior_and_activity[sessions.visitors], chosen[sessions.visitors]


def table_covariance(fit: Estimate | VisitorTypes, sessions: Sequences) -> Array:
    """The covariance of the table's cells. A sample is enough to estimate it."""
    sample = sample_of(sessions)
    chosen = placed(fit, sample)[1]
    effects: Any = 0

    def table(found: Evaluation) -> Array:
        return np.ravel(found.work.assigned.T @ chosen) * found.batch.corpus.scale

    if isinstance(fit, VisitorTypes):
        table, effects = _through_types(fit, sample, sample.weights_in(chosen))
        fit = fit.fit
    batch = _by_session(fit, sample)
    cases = batch.corpus.forest.session_case
    evaluations = nudged(batch, fit.training.point_of(batch, fit.model), _STEP)
    measured = ((found.work.scores[cases, 0], table(found)) for found in evaluations)
    scores, response = _response(measured, sample.weights)
    units = Units.of(sample.weights, sample.visitors)
    covariance = units.covariance_of_sums(effects + scores @ response)
    return covariance * sessions.weights.sum() / sample.weights.sum()


def _by_session(fit: Estimate, sample: Sequences) -> BatchEM:
    """EM in which each session has a row of the design, so that it shows each one's posterior."""
    training = fit.training
    matrix = training.design.matrix(sample.covariates) @ training.basis
    in_logarithms = training.corpus.forest.in_logarithms
    corpus = Corpus(sample, training.family, np.arange(len(sample)), matrix, False, in_logarithms)
    return BatchEM(corpus, fit.model.structure, training.settings.prior)


def _through_types(types: VisitorTypes, sample: Sequences, marks: Array) -> tuple[Any, Array]:
    """The table as a function of the model of sessions, and each session's effect by the types."""
    evidence = Evidence(types.model, sample)
    visitors: Any = sample.visitors
    marks = evidence.sessions_of.sign() @ marks / evidence.n_sessions[:, None]

    def at_logits(step: Array) -> tuple[Array, Array]:
        logits = types.sloped + step.reshape(types.n_types, -1)
        log_likelihood, posterior, _ = evidence.given(logits)
        return log_likelihood, np.ravel(posterior.T @ marks)

    steps = _STEP * np.eye(types.sloped.size + 1)[:, 1:]
    scores, response = _response(map(at_logits, steps), evidence.weights)

    def table(found: Evaluation) -> Array:
        # Each session's ratios are off by its weight, which is the same for every type.
        evidence.ratios = found.work.assigned / found.work.prior.clip(1e-300)
        _, posterior, gradient = evidence.given(types.sloped)
        # Under another model the types would be fitted anew, by about one step of Newton's.
        return np.ravel(posterior.T @ marks) + gradient.ravel() @ response

    per_weight = evidence.weights / np.bincount(visitors, sample.weights)
    return table, (per_weight[:, None] * scores @ response)[visitors]


def _response(measured: Iterable[tuple[Array, Array]], weights: Array) -> tuple[Array, Array]:
    """s and I⁻¹ G, from the log-likelihoods and the table at the fit, and then after each nudge."""
    both = map(np.array, zip(*measured, strict=True))
    scores, slopes = ((values[1:] - values[0]) / _STEP for values in both)
    information = (scores * weights) @ scores.T + _RIDGE * weights.mean() * np.eye(len(scores))
    return scores.T, np.linalg.solve(information, slopes)
