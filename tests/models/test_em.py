"""The EM driver on awkward data, and the options of a fit."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_cases import random_model, random_sessions
from numpy.testing import assert_allclose

import clickstream_mhmm as cm

LISTS = cm.Sequences.from_lists


@pytest.fixture(scope="module")
def sessions():
    return random_sessions(np.random.default_rng(0), 150, 4, 12)


def assert_valid(fit):
    assert np.isfinite(fit.criteria).all()
    assert np.isfinite(fit.model.coefficients).all(axis=None)
    assert fit.log_likelihood == pytest.approx(fit.model.score(fit.sessions), rel=1e-10, abs=1e-9)
    assert not fit.coefficient_table().isna().any(axis=None)
    for title, table in fit.summary().tables.items():
        # A row of moves is blank where nobody leaves the state.
        shown = table.dropna(how="all") if "transitions" in title else table
        assert len(shown) and not shown.isna().any(axis=None)


@given(st.integers(0, 999), st.booleans(), st.booleans(), st.booleans())
def test_no_iteration_lowers_the_likelihood(seed, hidden, covariates, accelerate):
    rng = np.random.default_rng(seed)
    data, start = random_sessions(rng, 30, 3, 20), random_model(rng, (2, 3), 3, hidden, covariates)
    function = cm.fit_mhmm if hidden else cm.fit_mmm
    options = {"init": start, "tol": 0, "accelerate": accelerate}
    fits = [function(data, max_iter=n, **options) for n in [*range(8), *range(40, 44)]]
    assert np.diff([fit.log_likelihood for fit in fits]).min() > -1e-10
    assert fits[-1].n_iter == 43
    assert fits[-1].log_likelihood == pytest.approx(fits[-1].model.score(data), rel=1e-12)


@pytest.mark.parametrize("hidden", [True, False])
def test_twenty_thousand_clicks_do_not_underflow(hidden):
    model = random_model(np.random.default_rng(0), (2, 3), 6, hidden)
    data = model.sample([20_000, 5, 20_000], random_state=0)
    assert_valid((cm.fit_mhmm if hidden else cm.fit_mmm)(data, init=model, max_iter=5, tol=0))
    assert_allclose(model.state_posteriors(data).sum(axis=1), 1)
    assert (model.viterbi(data).log_probability <= model.score_samples(data) + 1e-6).all()


def test_an_unreachable_state_that_would_fit_better_does_not_overflow():
    model = cm.MHMM([[1, 0]], [np.eye(2)], [[[0.01, 0.99], [0.99, 0.01]]])
    fit = cm.fit_mhmm(LISTS([[0] * 5000]), init=model, max_iter=1, tol=0)
    assert fit.log_likelihood == pytest.approx(0, abs=1e-9)


def test_tiny_probabilities_do_not_underflow():
    model = cm.MHMM([[0.5, 0.5]], [np.full((2, 2), 0.5)], [[[1e-90, 1], [1e-90, 1]]])
    data = LISTS([[0] * 40], symbols=[0, 1])
    expected = 40 * np.log(1e-90)
    assert model.score(data) == pytest.approx(expected)
    assert cm.fit_mhmm(data, init=model, max_iter=0, tol=0).log_likelihood == pytest.approx(
        expected
    )
    assert model.entropy(data).state == pytest.approx(40 * np.log(2))


@pytest.mark.parametrize(
    "rows",
    [[["a"], ["b"], ["a"]], [["a", "a", "end"], ["a", "end"]], [["a"] * 3], [[None], ["a", None]]],
    ids=["one click each", "a page never left", "one symbol", "nothing observed in a session"],
)
def test_degenerate_data_give_valid_fits(rows):
    assert_valid(cm.fit_mhmm(LISTS(rows), (2, 3, 1)))
    assert_valid(cm.fit_mmm(LISTS(rows), 3))


def test_an_empty_cluster_keeps_valid_parameters():
    model = cm.MMM([[1, 0], [0, 1]], [np.eye(2)] * 2)
    fit = cm.fit_mmm(LISTS([[0, 0], [0]]), init=model)
    assert_valid(fit)
    assert_allclose(fit.model.cluster_weights, [1, 0], atol=1e-12)


def test_running_out_of_iterations_is_not_convergence(sessions):
    with pytest.warns(cm.ConvergenceWarning, match="after 3 iterations"):
        assert not cm.fit_mhmm(sessions, (2, 2), max_iter=3).converged
    assert cm.fit_mhmm(sessions, (2, 2)).converged


def test_each_given_start_runs_as_if_alone(sessions):
    starts = [random_model(np.random.default_rng(i), (2, 3), 4) for i in range(11)]
    options = {"max_iter": 20, "tol": 0, "accelerate": False}
    together = cm.fit_mhmm(sessions, init=starts, **options).starts.set_index("origin")
    for i in 0, 7, 10:
        alone = cm.fit_mhmm(sessions, init=starts[i], **options)
        assert together.log_likelihood[f"init[{i}]"] == alone.log_likelihood
    assert (together.iterations == 20).all()


def test_clusters_of_equal_size_start_apart(sessions):
    model = cm.fit_mhmm(sessions, (2, 2), n_init=1, max_iter=0, tol=0).model
    assert abs(model.emission[0] - model.emission[1]).max() > 0.05


def test_a_weight_counts_like_a_repeat(sessions):
    start, counts = random_model(np.random.default_rng(1), (2, 2), 4), np.arange(150) % 3
    repeated = sessions[np.repeat(np.arange(150), counts)].with_weights(np.ones(150))
    a, b = (
        cm.fit_mhmm(data, init=start, covariates=["device", "age"], max_iter=9, tol=0)
        for data in (sessions.with_weights(counts), repeated)
    )
    assert_allclose(a.criteria, b.criteria)


def test_degrees_of_freedom_and_criteria_by_hand():
    data = random_sessions(np.random.default_rng(0), 40, 7, 6).with_weights(np.ones(40))
    fit = cm.fit_mhmm(data, (3, 2, 4), covariates=["device", "age"], n_init=1, max_iter=2, tol=0)
    n = sum(click is not None for row in data.to_lists() for click in row)
    assert (fit.df, fit.n_observed) == (26 + 15 + 39 + 2 * 3, n)
    per_parameter = (fit.criteria + 2 * fit.log_likelihood) / fit.df
    expected = [2, 3, 1 + np.log(n), np.log(n), np.log((n + 2) / 24)]
    assert_allclose(per_parameter[["AIC", "AIC3", "CAIC", "BIC", "ssBIC"]], expected)
    entropy = sum(fit.model.entropy(data))
    assert fit.criteria["ICL_BIC"] == pytest.approx(fit.criteria["BIC"] + 2 * entropy)


def test_only_declared_zeros_lower_df(sessions):
    template = cm.MHMM(
        [[1, 0], [1]], [[[0.5, 0.5], [0, 1]], [[1]]], [[[0.25] * 4] * 2, [[0.25] * 4]]
    )
    declared = cm.fit_mhmm(sessions, structural_zeros=template, prior=2)
    assert declared.model.initial[0][1] == declared.model.transition[0][1, 0] == 0
    warm = cm.fit_mhmm(sessions, init=template)
    assert warm.model.transition[0][1, 0] == 0
    assert (warm.df, declared.df) == (13, 11)


def test_declared_zeros_in_a_chain():
    template = cm.MMM([[0.5, 0.5]] * 2, [[[0, 1], [0.5, 0.5]], [[0.5, 0.5]] * 2])
    fit = cm.fit_mmm(template.sample([6] * 50, 0), structural_zeros=template)
    assert (fit.model.transition[0][0, 0], fit.df) == (0, 6)


def test_a_prior_adds_pseudocounts():
    fit = cm.fit_mmm(LISTS([list("aab")]), 1, prior={"transition": 3})
    assert_allclose(fit.model.transition[0], [[0.5, 0.5], [0.5, 0.5]])
    assert_allclose(
        cm.fit_mmm(LISTS([list("aaab")]), 1, prior=2).model.transition[0][0], [0.6, 0.4]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Give n_states"),
        ({"n_states": 3}, "each cluster's states"),
        ({"n_states": (2, 0)}, "1 or more"),
        ({"n_states": (2.5,)}, "whole numbers"),
        ({"n_states": (51,)}, "limit of 50"),
        ({"n_states": (2,) * 5000}, "would not fit in memory"),
        ({"n_states": (2,), "covariates": ["Device"]}, "no covariate 'Device'.*'device'"),
        ({"n_states": (2,), "prior": 0.5}, "Dirichlet"),
        ({"n_states": (2,), "tol": -1}, "tol"),
        ({"n_states": (3,), "init": cm.MHMM([[1]], [[[1]]], [[[0.25] * 4]])}, "differs"),
        ({"init": cm.MHMM([[1]], [[[1]]], [[[1, 0, 0, 0]]])}, "probability zero"),
        ({"init": cm.MHMM([[1]], [[[1]]], [[[0.5, 0.25, 0.25]]])}, "Unknown symbol 3"),
    ],
)
def test_bad_arguments_are_named(sessions, arguments, message):
    with pytest.raises(ValueError, match=message):
        cm.fit_mhmm(sessions, **arguments)


def test_too_many_symbols_are_refused():
    with pytest.raises(ValueError, match=r"1,001 symbols.*1,000"):
        cm.fit_mmm(LISTS([range(1001)]), 2)


def test_models_import_no_log_reader_or_plotting():
    code = "import sys, clickstream_mhmm as cm; cm.select_mhmm; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"polars", "matplotlib", "clickstream_mhmm.weblog"} & set(loaded)
