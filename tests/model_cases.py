"""Small random models and sessions, and the truth about them from every hidden path."""

from itertools import product

import numpy as np

import clickstream_mhmm as cm


def random_model(rng, n_states, n_symbols, hidden=True, covariates=False):
    sizes = n_states if hidden else [n_symbols] * len(n_states)
    parts = {
        "initial": [rng.dirichlet(np.ones(s)) for s in sizes],
        "transition": [rng.dirichlet(np.ones(s), s) for s in sizes],
        "cluster_weights": rng.dirichlet(np.full(len(sizes), 3)),
    }
    if covariates:
        parts["coefficients"] = rng.normal(size=(3, len(sizes)))
        parts["covariates"] = {"device": ["PC", "mobile"], "age": None}
    if not hidden:
        return cm.MMM(**parts)
    return cm.MHMM(**parts, emission=[rng.dirichlet(np.ones(n_symbols), s) for s in sizes])


def random_sessions(rng, n, n_symbols, longest, missing=0.2):
    rows = [
        [None if rng.random() < missing else rng.integers(n_symbols) for _ in range(length)]
        for length in rng.integers(1, longest + 1, n)
    ]
    rows[0][0] = 0
    covariates = {"device": rng.choice(["PC", "mobile"], n), "age": rng.normal(size=n)}
    return cm.Sequences.from_lists(rows, range(n_symbols), covariates, rng.uniform(0.5, 3, n))


def every_path(model, sessions):
    """For each session, {(cluster, path): P(cluster, path, session)}."""
    for row, (_, x) in zip(sessions.to_lists(), sessions.covariates.iterrows(), strict=True):
        prior = model.cluster_weights
        if model.design.levels:
            odds = np.exp([1, x.device == "mobile", x.age] @ model.coefficients.to_numpy())
            prior = odds / odds.sum()
        joint = {}
        for k, n in enumerate(model.n_states):
            for path in product(range(n), repeat=len(row)):
                chance = prior[k] * model.initial[k][path[0]]
                chance *= np.prod(model.transition[k][path[:-1], path[1:]])
                for state, symbol in zip(path, row, strict=True):
                    chance *= 1 if symbol is None else model.emission[k][state, symbol]
                if chance > 0:
                    joint[k, path] = chance
        yield joint
