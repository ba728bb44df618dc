"""How well models predict sessions that they have not seen.

Whole sessions are held out, and whole visitors where the sessions name them.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..sequences import MISSING, Array, Sequences
from ..support.checks import check_whole
from ..support.folds import Units, deal_folds
from .mixture.model import Mixture
from .refitting import N_FOLDS, Refits, Z
from .training import Estimate, Size, TrainingSet, family_for

ONE_STATE = "one state"
ONE_CHAIN = "one Markov chain"


def cross_validate(fit: Estimate, n_folds: int = N_FOLDS, random_state: Any = 0) -> float:
    """The log-likelihood of all sessions, each under a refit from scratch that left it out.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> sessions = cm.Sequences.from_lists([list("aaabbb")] * 60 + [list("ababab")] * 40)
    >>> one, two = cm.fit_mmm(sessions, 1), cm.fit_mmm(sessions, 2)
    >>> cm.cross_validate(one) < cm.cross_validate(two) < two.log_likelihood
    True
    """
    refits = Refits(fit.training, random_state, check_whole("n_folds", n_folds, 2))
    return float(fit.sessions.weights @ refits.held_out([fit.size])[0])


def split_sessions(sessions: Sequences, random_state: Any = 0) -> tuple[Sequences, Sequences]:
    """Four fifths of the sessions to fit, and the fifth to score."""
    if (n := Units.of(sessions.weights, sessions.visitors).copies.sum()) < 10:
        raise ValueError(f"{n} sessions or visitors are too few to hold some out; 10 are needed.")
    rng = np.random.default_rng(random_state)
    held = deal_folds(sessions.weights, N_FOLDS, rng, sessions.visitors)[0]
    rest = sessions.weights - held
    return sessions.with_weights(rest)[rest > 0], sessions.with_weights(held)[held > 0]


def compare_held_out(
    sessions: Sequences, models: Mapping[str, Mixture], random_state: Any = 0
) -> pd.DataFrame:
    """Fit each model's structure afresh on five folds, and score every session as held out.

    One row per model, after two baselines; ``held_out_table`` describes the columns. The models
    must agree on channels, stays and exits, which the baselines get too.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> sessions = cm.Sequences.from_lists([list("aaabbb")] * 60 + [list("ababab")] * 40)
    >>> table = cm.compare_held_out(sessions, {"two chains": cm.fit_mmm(sessions, 2).model})
    >>> table["log_likelihood"].sort_values().index.tolist()  # the worst first
    ['one state', 'one Markov chain', 'two chains']
    """
    observed = {(tuple(m.channels), bool(m.stays), bool(m.exits)) for m in models.values()}
    if len(observed) > 1:
        raise ValueError("These models differ in channels, stays or exits. Compare them apart.")
    family = family_for(sessions, False, False, *observed.pop() if observed else ((), False, False))
    seed = np.random.default_rng(random_state).integers(2**32)

    def refits(covariates: Any) -> Refits:
        return Refits(TrainingSet(sessions, family, covariates), seed)

    scores = {}
    for name, model in models.items():
        own = replace(family, hidden=model.hidden, back=model.family.back)
        size = Size(own, tuple(sorted(model.structure)))
        scores[name] = refits(model.design.terms).held_out([size])[0]
    return held_out_table(refits(None), scores)


def held_out_table(refits: Refits, scores: Mapping[str, Array]) -> pd.DataFrame:
    """Each model's held-out ``log_likelihood`` in nats per click, and its paired gains.

    ``gain`` and ``standard_error`` are against one state; ``gain_over_chain`` and
    ``chain_standard_error`` against one Markov chain.
    """
    plain = [Size(refits.training.of_kind(hidden, False).family) for hidden in (True, False)]
    state, chain = refits.held_out(plain)
    rows = {
        name: [refits.gain(own).mean, *refits.gain(own, state), *refits.gain(own, chain)]
        for name, own in {ONE_STATE: state, ONE_CHAIN: chain, **scores}.items()
    }
    columns = [
        "log_likelihood",
        "gain",
        "standard_error",
        "gain_over_chain",
        "chain_standard_error",
    ]
    return pd.DataFrame(rows.values(), pd.Index(rows, name="model"), columns)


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
    verb = "beats" if gain > Z * error else "loses to" if gain < -Z * error else "is level with"
    return (
        f"On held-out sessions the {name} {verb} one Markov chain: the difference is {gain:+.3f} "
        f"nats per click (standard error {error:.3f}). That chain gains "
        f"{table.loc[ONE_CHAIN, 'gain']:.3f} over a one-state model."
    )
