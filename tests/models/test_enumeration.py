"""Inference against a sum over every hidden path."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_cases import FEATURES, every_path, random_model, random_sessions
from numpy.testing import assert_allclose

import clickstream_mhmm as cm

MIXES = [mix for n in range(len(FEATURES) + 1) for mix in combinations(FEATURES, n)]


@st.composite
def cases(draw, mixes=MIXES):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    n_states = draw(st.lists(st.integers(1, 3), min_size=1, max_size=3))
    n_symbols, hidden, covariates = (
        draw(st.integers(2, 3)),
        draw(st.booleans()),
        draw(st.booleans()),
    )
    model = random_model(rng, n_states, n_symbols, hidden, covariates, draw(st.sampled_from(mixes)))
    return model, random_sessions(rng, 7, n_symbols, 5)


@pytest.mark.parametrize("mix", MIXES, ids="+".join)
@pytest.mark.parametrize("hidden", [True, False])
def test_every_mix_of_back_channels_stays_and_exits(hidden, mix):
    rng = np.random.default_rng(0)
    case = random_model(rng, (2, 3), 3, hidden, True, mix), random_sessions(rng, 12, 3, 5, 0.3)
    for test in test_likelihood_and_posteriors, test_viterbi, test_entropies, test_next_click:
        test.hypothesis.inner_test(case)


def fit(model, sessions, **options):
    function = cm.fit_mhmm if model.hidden else cm.fit_mmm
    return function(sessions, init=model, tol=0, accelerate=False, **options)


def close(found, expected):
    assert_allclose(found, expected, rtol=0, atol=1e-9)


@given(cases())
def test_likelihood_and_posteriors(case):
    model, sessions = case
    scores, clusters = model.score_samples(sessions), model.predict_proba(sessions)
    states = model.state_posteriors(sessions)
    for i, joint in enumerate(every_path(model, sessions)):
        total = sum(joint.values())
        close(scores[i], np.log(total))
        expected = [np.zeros((sessions.lengths[i], n)) for n in model.n_states]
        for (k, path), chance in joint.items():
            expected[k][range(len(path)), path] += chance / total
        close(states.loc[i], np.hstack(expected))
        close(clusters.loc[i], [table[0].sum() for table in expected])
    close(fit(model, sessions, max_iter=0).log_likelihood, scores @ sessions.weights)


@given(cases())
def test_viterbi(case):
    model, sessions = case
    found = model.viterbi(sessions)
    for best, joint in zip(found.itertuples(), every_path(model, sessions), strict=True):
        close(best.log_probability, np.log(max(joint.values())))
        close(best.log_probability, np.log(joint[best.cluster, tuple(best.path)]))


@given(cases())
def test_entropies(case):
    model, sessions = case
    cluster = state = 0
    for weight, joint in zip(sessions.weights, every_path(model, sessions), strict=True):
        total = sum(joint.values())
        for k in model.clusters:
            paths = np.array([chance for (c, _), chance in joint.items() if c == k])
            cluster -= weight * paths.sum() / total * np.log(paths.sum() / total)
            state -= weight * (paths / total * np.log(paths / paths.sum())).sum()
    close(model.entropy(sessions), (cluster, state))
    close(fit(model, sessions, max_iter=0).entropy, (cluster, state))


@given(cases([()]), st.sampled_from([1, 2.5]))
def test_one_em_step(case, prior):
    model, sessions = case
    initial = [np.full(a.shape, prior - 1.0) for a in model.initial]
    transition = [np.full(a.shape, prior - 1.0) for a in model.transition]
    emission = [np.full(a.shape, prior - 1.0) for a in model.emission]
    # A prior counts against survey weights as if their mean were 1.
    weights = sessions.weights
    weights = weights / weights[weights > 0].mean() if (weights % 1).any() else weights
    rows = zip(sessions.to_lists(), weights, every_path(model, sessions), strict=True)
    for row, weight, joint in rows:
        total = sum(joint.values())
        for (k, path), chance in joint.items():
            share = weight * chance / total
            initial[k][path[0]] += share
            for t, symbol in enumerate(row):
                if t:
                    transition[k][path[t - 1], path[t]] += share
                if symbol is not None:
                    emission[k][path[t], symbol] += share
    new = fit(model, sessions, max_iter=1, prior=prior).model
    expected = initial + transition + emission * model.hidden
    found = new.initial + new.transition + new.emission * model.hidden
    for counts, estimate in zip(expected, found, strict=True):
        close(estimate * counts.sum(axis=-1, keepdims=True), counts)


@given(cases())
def test_next_click(case):
    """It is a ratio of the chances of two unfinished sessions."""
    model, sessions = case[0], case[1].with_length(1, 4)

    def chances(data, finished):
        return np.array([sum(joint.values()) for joint in every_path(model, data, finished)])

    found, so_far, ends = (
        model.predict_next(sessions),
        chances(sessions, False),
        sessions.offsets[1:],
    )
    for symbol in model.symbols:
        longer = cm.Sequences(
            np.insert(sessions.codes, ends, symbol),
            sessions.offsets + np.arange(len(sessions) + 1),
            model.symbols,
            covariates=sessions.covariates,
            channels={n: (np.insert(c, ends, -1), s) for n, (c, s) in sessions.channels.items()},
            stays=np.insert(sessions.stays, ends, np.nan),
        )
        close(found[symbol], chances(longer, False) / so_far)
    if model.exits:
        close(found["(leave)"], chances(sessions, True) / so_far)


@pytest.mark.parametrize("features", [(), ("back",)])
@pytest.mark.parametrize("hidden", [True, False])
def test_simulated_sessions_occur_as_often_as_they_should(hidden, features):
    model = random_model(np.random.default_rng(1), (2, 3), 3, hidden, features=features)
    drawn = model.sample([3] * 40_000, random_state=0)
    rows, counts = np.unique(drawn.codes.reshape(-1, 3), axis=0, return_counts=True)
    expected = 40_000 * np.exp(model.score_samples(cm.Sequences.from_lists(rows)))
    assert ((counts - expected) ** 2 / expected).sum() < 54  # chi-square, 26 df, p = 0.001
    assert_allclose(drawn.covariates.cluster.mean(), model.cluster_weights[1], atol=0.01)
