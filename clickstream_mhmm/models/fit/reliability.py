"""Quick checks of a fit, for a report: refits start from it, and large data is sampled."""

from typing import Any

import numpy as np
import pandas as pd

from ..engine.packing import Prior
from ..engine.search import EMSettings
from ..mixture.model import Mixture
from ..training import Estimate, TrainingSet
from ..uncertainty.bootstrapping import refit
from ..validation import ONE_CHAIN, ONE_STATE, held_out_table, split_sessions
from .fitting import fit_hmm, fit_mmm

MOST_CLICKS = 500_000
_SETTINGS = EMSettings(100, 1e-7, prior=Prior(1.1, 1.1, 1.1))  # as in cross_validate


def on_sample(fit: Estimate, seed: int) -> Estimate:
    """The fit itself or, past ``MOST_CLICKS``, its model with about so many of its clicks."""
    sessions = fit.sessions
    own = fit.training
    if len(sessions.codes) <= MOST_CLICKS:
        return fit
    drawn = np.random.default_rng(seed).random(len(sessions)) < MOST_CLICKS / len(sessions.codes)
    training = TrainingSet(sessions[drawn], own.family, own.design, own.settings)
    return Estimate(fit.model, training)


def _observed(model: Mixture) -> dict[str, Any]:
    return {
        "channels": list(model.channels),
        "stays": bool(model.stays),
        "exits": bool(model.exits),
    }


def one_population(fit: Estimate) -> Mixture:
    """By BIC, one chain or, for a hidden fit, one cluster with as many states as its largest."""
    options = {"back": fit.model.family.back, **_observed(fit.model)}
    fits = [fit_mmm(fit.sessions, 1, **options)]
    if fit.model.hidden:
        fits.append(fit_hmm(fit.sessions, max(fit.model.n_states), **options))
    return min(fits, key=lambda one: one.criteria["BIC"]).model


def held_out_gains(groups: Estimate, alike: Mixture, seed: int) -> pd.DataFrame:
    """``held_out_table`` against ``alike`` as ``ONE_CHAIN``, with rows "groups" and "chain"."""
    train, test = split_sessions(groups.sessions, seed)
    models = {ONE_STATE: fit_hmm(train, 1, prior=1.1, n_init=1, **_observed(alike)).model}
    models["chain"] = fit_mmm(train, 1, prior=1.1, n_init=1, **_observed(alike)).model
    for name, model in (ONE_CHAIN, alike), ("groups", groups.model):
        start = Estimate(model, TrainingSet(train, model.family, model.design, _SETTINGS))
        models[name] = refit(start, train.weights, _SETTINGS)
    return held_out_table(models, test)
