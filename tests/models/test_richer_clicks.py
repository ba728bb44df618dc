"""Back, channels, stays and exits, from the fit to the saved file."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_cases import FEATURES, random_model, random_sessions
from numpy.testing import assert_allclose
from statsmodels.tools.numdiff import approx_hess

import clickstream_mhmm as cm

LISTS = cm.Sequences.from_lists
both_kinds = pytest.mark.parametrize("hidden", [True, False])


def fit_from(model, sessions, **options):
    return (cm.fit_mhmm if model.hidden else cm.fit_mmm)(sessions, init=model, **options)


@given(st.integers(0, 999), st.booleans(), st.sets(st.sampled_from(FEATURES)), st.booleans())
def test_no_iteration_lowers_the_likelihood(seed, hidden, features, accelerate):
    rng = np.random.default_rng(seed)
    data, start = (
        random_sessions(rng, 30, 3, 20),
        random_model(rng, (2, 3), 3, hidden, False, features),
    )
    fits = [
        fit_from(start, data, max_iter=n, tol=0, accelerate=accelerate) for n in (*range(6), 30, 31)
    ]
    assert np.diff([fit.log_likelihood for fit in fits]).min() > -1e-10
    assert fits[-1].log_likelihood == pytest.approx(fits[-1].model.score(data), rel=1e-12)


@both_kinds
def test_em_ends_where_no_change_of_the_new_parameters_gains(hidden):
    rng = np.random.default_rng(0)
    truth = random_model(rng, (2, 1), 3, hidden, features=FEATURES)
    sessions = truth.sample(600, rng)
    fit = fit_from(truth, sessions, tol=1e-14)
    given = fit.model.arguments()
    for name, k, factor in product(["back", "exits", "stays"], (0, 1), (0.999, 1.001)):
        for at in np.ndindex(np.shape(given[name][k])):
            values = [np.array(part) for part in given[name]]
            values[k][at] *= factor
            assert type(truth)(**given | {name: values}).score(sessions) < fit.log_likelihood


@both_kinds
def test_the_default_search_recovers_simulated_parameters(hidden):
    truth = random_model(np.random.default_rng(3), (2, 2), 3, hidden, features=FEATURES)
    sessions = truth.sample(8000, 0)
    near = fit_from(truth, sessions)
    assert 0.5 < 2 * (near.log_likelihood - truth.score(sessions)) / near.df < 1.7
    options = {"back": True, "channels": ["event", "colour"], "stays": True, "exits": True}
    found = (
        cm.fit_mhmm(sessions, (2, 2), **options) if hidden else cm.fit_mmm(sessions, 2, **options)
    )
    assert found.log_likelihood > near.log_likelihood - 0.1
    assert found.df == (2 * (3 + 2 * 8 + 1) if hidden else 2 * (8 + 3 * 6 + 1)) + 1
    assert np.isnan(sessions.stays[sessions.offsets[1:] - 1]).all()


@both_kinds
def test_expected_clicks_and_reach_are_those_of_simulated_sessions(hidden):
    model = random_model(np.random.default_rng(2), (3, 2), 4, hidden, features=["back", "exits"])
    drawn = model.sample(200_000, 0)
    reached = np.bincount(drawn.session_of_click, drawn.codes == 2) > 0
    means = drawn.covariates.assign(clicks=drawn.lengths, reached=reached).groupby("cluster").mean()
    assert_allclose(model.expected_clicks(), means.clicks, rtol=0.015)
    assert_allclose(model.reach_probability(2), means.reached, atol=0.006)


def test_a_model_that_may_never_end_is_not_sampled():
    endless = cm.MMM([[1, 0]], [[[0.5, 0.5], [0, 1]]], exits=[[0.5, 0]])
    assert endless.expected_clicks().item() == np.inf
    assert endless.reach_probability(1).item() == pytest.approx(1 / 3)
    with pytest.raises(ValueError, match="limit"):
        endless.sample(10)


@pytest.mark.parametrize(
    "difference",
    [{"stays": [[[5, 1]] * 3, [[30, 1]] * 3]}, {"exits": [[0.5] * 3, [0.08] * 3]}],
    ids=["pace", "leaving"],
)
def test_groups_that_move_alike_are_found_only_by_what_sets_them_apart(difference):
    chain = random_model(np.random.default_rng(0), (1,), 3, hidden=False)
    truth = cm.MMM(chain.initial * 2, chain.transition * 2, [0.6, 0.4], **difference)
    sessions = truth.sample(3000 if truth.exits else [6] * 3000, 0)
    assert cm.select_model(sessions).best.model.n_clusters == 1
    found = cm.select_model(sessions, **dict.fromkeys(difference, True)).best.model
    assert found.n_clusters == 2
    assert (found.predict(sessions) == truth.predict(sessions)).mean() > 0.9


@pytest.mark.parametrize(
    ("stays", "unit"), [([0], 1), ([7], 7), ([0, 0, 0, 60], 60), ([0.1, 4], 0.1)]
)
def test_zeros_and_ties_are_ordinary_stays(stays, unit):
    seconds = [[stay, None] for stay in stays] * 20
    fit = cm.fit_mhmm(LISTS([[0, 1]] * len(seconds), stays=seconds), (2, 1), stays=True)
    assert fit.model.stay_unit == unit and fit.converged and fit.log_likelihood <= 1e-9
    assert np.vstack(fit.model.stays)[:, 1].min() >= 0.1


def test_errors_equal_those_of_a_numerical_hessian():
    def build(eta):
        p, shapes = 1 / (1 + np.exp(-eta[2:16])), np.exp(eta[16:]).reshape(3, 2)
        rows = np.c_[p, 1 - p]
        return cm.MHMM(
            [rows[0], [1]],
            [rows[1:3], [[1]]],
            [rows[3:5], rows[5:6]],
            coefficients=np.c_[[0, 0], eta[:2]],
            covariates={"x": None},
            back=p[6:8],
            exits=[p[8:10], p[10:11]],
            channels={"c": [rows[11:13], rows[13:]]},
            stays=[shapes[:2], shapes[2:]],
        )

    rng = np.random.default_rng(1)
    odds = [0.5, 1, -1, 1, -1, 0, -1, -1.5, -2, -1.5, -1, 1, -1, 0]
    truth = build(np.array([0, 1, *odds, 1, 0, 2.5, 0, 2, 0]))
    sessions = truth.sample(500, rng, {"x": rng.normal(size=500)})
    fit = cm.fit_mhmm(sessions, init=truth, tol=1e-14)
    m = fit.model
    firsts = [np.vstack(tables)[:, 0] for tables in (m.transition[:1], m.emission, m.channels["c"])]
    p = np.concatenate([m.initial[0][:1], *firsts[:2], m.back, *m.exits, firsts[2]])
    eta = np.concatenate(
        [m.coefficients[1], np.log(p / (1 - p)), np.log(np.vstack(m.stays)).ravel()]
    )
    hessian = approx_hess(eta, lambda eta: build(eta).score(sessions), 1e-3)
    expected = np.sqrt(np.linalg.inv(-hessian).diagonal()[:2])
    assert_allclose(fit.coefficient_table().standard_error, expected, rtol=1e-3)


@both_kinds
def test_results_show_save_and_resample_everything(hidden, tmp_path):
    truth = random_model(np.random.default_rng(0), (2, 2), 3, hidden, features=FEATURES)
    sessions = truth.sample(500, 0)
    fit = fit_from(truth, sessions)
    fit.model.save(tmp_path / "model.json")
    assert json.loads((tmp_path / "model.json").read_bytes())["version"] == 2
    assert cm.load_model(tmp_path / "model.json").score(sessions) == fit.model.score(sessions)
    assert all(word in repr(fit.summary()) for word in ("Back", "median_seconds", "exit", "green"))
    table = fit.bootstrap(5).table
    assert_allclose(table.estimate["back"], fit.model.back)
    assert (table.standard_error[["back", "exit", "stay", "channel event"]] > 0).all()
    words = cm.describe_profiles(fit.model, sessions)[0]._repr_markdown_()
    assert all(part in words for part in ("go back", "Time on a page", "Their colour"))
    figure = cm.plots.state_graphs(fit.model)
    assert f"exit {fit.model.exits[0].max():.2f}" in "".join(
        t.get_text() for t in figure.axes[0].texts
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stays": True}, "have no stays"),
        ({"channels": ["event"]}, "no channel 'event'"),
        ({"back": 0.2}, "back must be one of"),
        ({"exits": True, "init": cm.MMM([[0.5, 0.5]], [np.full((2, 2), 0.5)])}, "differs"),
    ],
)
def test_what_the_sessions_or_the_start_lack_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        cm.fit_mmm(LISTS([[0, 1]]), 1, **options)


@pytest.fixture(scope="module")
def seqhmm(reference_data):
    return json.loads((reference_data / "seqhmm_multichannel.json").read_bytes())


def as_model(saved, names, **others):
    pages, *more = zip(*saved["emission"], strict=True)
    channels = dict(zip(names, more, strict=True))
    return cm.MHMM(saved["initial"], saved["transition"], pages, channels=channels, **others)


def test_two_channels_equal_seqhmm_before_after_one_step_and_at_convergence(seqhmm):
    sessions = LISTS(seqhmm["sequences"][0], channels={"b": seqhmm["sequences"][1]})
    start, stepped = (
        as_model(seqhmm[key], ["b"], cluster_weights=seqhmm[key]["cluster_weights"])
        for key in ("parameters", "after_one_em_step")
    )
    given = seqhmm["at_parameters"]
    assert_allclose(start.score_samples(sessions), given["loglik_by_sequence"], rtol=0, atol=1e-9)
    assert_allclose(start.predict_proba(sessions), given["cluster_posterior"], atol=1e-9)
    step = fit_from(start, sessions, max_iter=1, tol=0, accelerate=False)
    assert (step.df, step.n_observed) == (given["df"], given["nobs"])
    assert step.log_likelihood == pytest.approx(seqhmm["after_one_em_step"]["loglik"], abs=1e-6)
    for ours, theirs in zip(
        step.model.parameter_tables().values(), stepped.parameter_tables().values(), strict=True
    ):
        assert_allclose(ours, theirs, atol=1e-9)
    end = fit_from(start, sessions, tol=1e-14, accelerate=False, max_iter=100_000)
    assert end.log_likelihood == pytest.approx(seqhmm["em_converged"]["loglik"], abs=1e-5)


def test_the_published_fit_of_biofam_is_matched_or_beaten(seqhmm, real_data):
    saved, table = seqhmm["biofam"], pd.read_csv(real_data / "biofam3c.csv.gz")
    first, *names = saved["channels"]
    rows = {name: table.filter(regex=f"^{name}").to_numpy() for name in saved["channels"]}
    sessions = LISTS(rows.pop(first), covariates=table[saved["covariates"]], channels=rows)
    labels = {
        "symbols": saved["symbols"][0],
        "channel_symbols": dict(zip(names, saved["symbols"][1:], strict=True)),
    }
    model = as_model(
        saved, names, coefficients=saved["coefficients"], covariates=sessions.covariates, **labels
    )
    assert model.score(sessions) == pytest.approx(-12_713.083, abs=1e-3)
    found = cm.fit_mhmm(sessions, (4, 4, 6), channels=names, covariates=saved["covariates"])
    assert found.log_likelihood > saved["loglik"] - 1e-3


def test_many_wide_channels_do_not_underflow():
    rng = np.random.default_rng(0)
    channels = {f"c{i}": rng.integers(50, size=(60, 40)) for i in range(15)}
    sessions = LISTS(rng.integers(3, size=(60, 40)), channels=channels)
    fit = cm.select_mhmm(sessions, [1], [2], channels=list(channels), max_iter=20).best
    assert fit.log_likelihood == pytest.approx(fit.model.score(sessions))
