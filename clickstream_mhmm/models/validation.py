"""How well models predict sessions that they have not seen.

Whole sessions are held out, and whole visitors where the sessions name them.
"""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..sequences import MISSING, Array, Sequences
from ..support.checks import check_whole
from ..support.folds import Units, deal_folds
from ..support.parallel import in_parallel
from .engine.packing import Prior
from .engine.search import EMSettings, Search
from .mixture.model import Mixture
from .training import Estimate, TrainingSet, family_for
from .uncertainty.bootstrapping import refit

ONE_STATE = "one state"
ONE_CHAIN = "one Markov chain"
# A tenth of a count in every cell, so that one move that training lacks cannot decide a score.
_PRIOR = 1.1


def cross_validate(fit: Estimate, n_folds: int = 5, random_state: Any = 0) -> float:
    """The log-likelihood of all sessions, each under a refit from ``fit`` that left it out."""
    rng = np.random.default_rng(random_state)
    prior = fit.training.settings.prior
    n_folds = check_whole("n_folds", n_folds, 2)
    folds = deal_folds(fit.sessions.weights, n_folds, rng, fit.sessions.visitors)
    settings = EMSettings(100, 1e-7, prior=Prior(*[_PRIOR] * 3) if prior == Prior() else prior)

    def score(held_out: Array) -> float:
        model = refit(fit, fit.sessions.weights - held_out, settings)
        return model.score(fit.sessions.with_weights(held_out)[held_out > 0])

    return sum(in_parallel(score, list(folds)))


def split_sessions(sessions: Sequences, random_state: Any = 0) -> tuple[Sequences, Sequences]:
    """Four fifths of the sessions to fit, and the fifth to score."""
    if (n := Units.of(sessions.weights, sessions.visitors).copies.sum()) < 10:
        raise ValueError(f"{n} sessions or visitors are too few to hold some out; 10 are needed.")
    held = deal_folds(sessions.weights, 5, np.random.default_rng(random_state), sessions.visitors)[
        0
    ]
    rest = sessions.weights - held
    return sessions.with_weights(rest)[rest > 0], sessions.with_weights(held)[held > 0]


def compare_held_out(
    sessions: Sequences, models: Mapping[str, Mixture], random_state: Any = 0
) -> pd.DataFrame:
    """Fit each model's structure afresh to four fifths of the sessions, and score the rest.

    One row per model, after two baselines; ``held_out_table`` describes the columns. The models
    must agree on channels, stays and exits, which the baselines get too.
    """
    observed = {(tuple(m.channels), bool(m.stays), bool(m.exits)) for m in models.values()}
    if len(observed) > 1:
        raise ValueError("These models differ in channels, stays or exits. Compare them apart.")
    channels, stays, exits = observed.pop() if observed else ((), False, False)
    train, test = split_sessions(sessions, random_state)

    def fitted(hidden: bool, structure: Any, back: bool = False, covariates: Any = None) -> Mixture:
        family = family_for(train, hidden, back, channels, stays, exits)
        settings = EMSettings(5000, 1e-10, prior=Prior(*[_PRIOR] * 3))
        training = TrainingSet(train, family, covariates, settings)
        search = Search(training.corpus, structure, settings, np.random.default_rng(random_state))
        return training.model_of(search.batch, search.improve())

    fits = {ONE_STATE: fitted(True, (1,)), ONE_CHAIN: fitted(False, (1,))}
    for name, model in models.items():
        structure = tuple(sorted(model.structure))
        fits[name] = fitted(model.hidden, structure, model.family.back, model.design.request)
    return held_out_table(fits, test)


def held_out_table(models: Mapping[str, Mixture], test: Sequences) -> pd.DataFrame:
    """Each model's ``log_likelihood`` on new sessions, in nats per click, and its paired gains.

    ``gain`` and ``standard_error`` are against one state; ``gain_over_chain`` and
    ``chain_standard_error`` against one Markov chain.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The model was not fitted on")  # a rare covariate level
        scores = pd.DataFrame({name: model.score_samples(test) for name, model in models.items()})
    clicks = np.bincount(test.session_of_click, test.codes != MISSING)
    units = Units.of(test.weights, test.visitors)
    table = pd.DataFrame({"log_likelihood": test.weights @ scores / test.n_observed})
    for baseline, gain, error in (
        (ONE_STATE, "gain", "standard_error"),
        (ONE_CHAIN, "gain_over_chain", "chain_standard_error"),
    ):
        gains = scores.sub(scores[baseline], axis=0).to_numpy()
        table[gain] = test.weights @ gains / test.n_observed
        variances = units.covariance_of_sums(gains - np.outer(clicks, table[gain])).diagonal()
        table[error] = np.sqrt(variances) / test.n_observed
    return table.rename_axis("model")


def next_click_scores(model: Mixture, sessions: Sequences, random_state: Any = 0) -> pd.Series:
    """log P(next page | the session so far, it goes on), at one random click of each session.

    Unlike the likelihood, this can be compared between models that see different things.
    """
    sessions = model.recoded(sessions).with_length(2)
    n_seen = np.random.default_rng(random_state).integers(1, sessions.lengths)
    page = sessions.codes[sessions.offsets[:-1] + n_seen]
    chances = model.predict_next(sessions.first_clicks(n_seen)).to_numpy()[:, : len(model.symbols)]
    scores = np.log(chances[np.arange(len(page)), page] / chances.sum(axis=1))
    return pd.Series(scores, sessions.covariates.index, name="next_click")[page != MISSING]


def held_out_verdict(table: pd.DataFrame, name: str) -> str:
    """One row of `compare_held_out` in a sentence."""
    gain, error = table.loc[name, ["gain_over_chain", "chain_standard_error"]]
    verb = "beats" if gain > 2 * error else "loses to" if gain < -2 * error else "is level with"
    return (
        f"On held-out sessions the {name} {verb} one Markov chain: the difference is {gain:+.3f} "
        f"nats per click (standard error {error:.3f}). That chain gains "
        f"{table.loc[ONE_CHAIN, 'gain']:.3f} over a one-state model."
    )
