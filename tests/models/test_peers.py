"""Agreement with seqHMM's saved outputs, with hmmlearn, and with fits published for real data."""

import json

import numpy as np
import pandas as pd
import pytest
from model_cases import random_model
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

import clickstream_mhmm as cm


def model_from(parameters, **membership):
    parts = {k: [c[k] for c in parameters["components"]] for k in parameters["components"][0]}
    if "weights" in parameters:
        membership = {"cluster_weights": parameters["weights"]}
    else:
        membership["coefficients"] = parameters["coefficients"]
    return (cm.MHMM if "emission" in parts else cm.MMM)(**parts, **membership)


@pytest.fixture(
    scope="module",
    params=[
        (kind, lengths, membership)
        for kind in ("mhmm", "mmm")
        for lengths in ("equal", "ragged")
        for membership in ("with_covariates", "without_covariates")
    ],
    ids="-".join,
)
def seqhmm(request, reference_data):
    kind, lengths, membership = request.param
    saved = json.loads((reference_data / f"seqhmm_{kind}_{lengths}.json").read_text())
    sessions = cm.Sequences.from_lists(saved["sequences"], covariates=saved["covariates"])
    model = model_from(saved[membership]["parameters"], covariates=sessions.covariates)
    return sessions, model, getattr(cm, f"fit_{kind}"), saved[membership]


def test_seqhmm_at_given_parameters(seqhmm):
    sessions, model, fit, saved = seqhmm
    given, result = saved["at_parameters"], fit(sessions, init=model, max_iter=0, tol=0)
    assert_allclose(model.score_samples(sessions), given["loglik_per_sequence"], atol=1e-9)
    assert_allclose(model.predict_proba(sessions), given["cluster_posterior"], atol=1e-9)
    assert model.predict(sessions).tolist() == given["cluster_by_posterior"]
    states = np.vstack(given["state_posterior_first5"])
    assert_allclose(model.state_posteriors(sessions[:5]), states, atol=1e-9)
    paths = model.viterbi(sessions)
    assert paths.cluster.tolist() == given["viterbi"]["cluster"]
    assert [path.tolist() for path in paths.path] == given["viterbi"]["paths"]
    assert_allclose(paths.log_probability, given["viterbi"]["log_prob"], atol=1e-9)
    assert (result.df, result.n_observed) == (given["df"], given["nobs"])
    assert_allclose(result.criteria[["AIC", "BIC"]], [given["aic"], given["bic"]], rtol=1e-12)
    assert_allclose(result.classification_table, given["classification_table"], atol=1e-9)
    errors = result.coefficient_table(conditional=True).standard_error
    assert_allclose(errors, np.ravel(given["coef_se_conditional"]["se"], "F"), rtol=1e-8)


def test_seqhmm_after_one_step(seqhmm):
    sessions, model, fit, saved = seqhmm
    step = saved["after_one_em_step"]
    result = fit(sessions, init=model, max_iter=1, tol=0, accelerate=False)
    expected = model_from(step["parameters"], covariates=sessions.covariates)
    transition = step.get("transition_true_lengths_derived", expected.transition)
    for k in model.clusters:
        assert_allclose(result.model.initial[k], expected.initial[k], atol=1e-9)
        assert_allclose(result.model.transition[k], transition[k], atol=1e-9)
        assert_allclose(result.model.emission[k], expected.emission[k], atol=1e-9)
    assert_allclose(result.model.coefficients, expected.coefficients, atol=1e-6)
    if len(set(sessions.lengths)) == 1:
        assert result.log_likelihood == pytest.approx(step["loglik_at_new_parameters"], abs=1e-6)


def test_seqhmm_at_convergence(seqhmm):
    sessions, model, fit, saved = seqhmm
    result = fit(sessions, init=model, max_iter=100_000, tol=1e-15, accelerate=False)
    assert result.converged
    assert result.log_likelihood == pytest.approx(saved["em_converged"]["loglik"], rel=0, abs=1e-6)
    assert fit(sessions, init=model).log_likelihood > result.log_likelihood - 1e-3


def test_seqhmm_errors_from_the_full_hessian(seqhmm):
    sessions, _, fit, saved = seqhmm
    model = model_from(saved["em_converged"]["parameters"], covariates=sessions.covariates)
    errors = fit(sessions, init=model, max_iter=0, tol=0).coefficient_table().standard_error
    # seqHMM's numerical Hessian moves estimates on the boundary too, which we hold fixed.
    assert_allclose(
        errors, np.ravel(saved["em_converged"]["coef_se_full_hessian"]["se"], "F"), 0.02
    )


@pytest.mark.parametrize("n_states", [(1, 2, 3), (4, 5), (6, 7), (12,)])
def test_ten_updates_equal_hmmlearns(n_states):
    hmm = pytest.importorskip("hmmlearn.hmm")  # it has no wheels from Python 3.14 on
    rng = np.random.default_rng(0)
    sessions = random_model(rng, (3, 2), 5).sample(rng.integers(1, 70, 150), rng)
    start = random_model(rng, n_states, 5)
    peer = hmm.CategoricalHMM(sum(n_states), n_iter=10, tol=-1, init_params="")
    weighted = [w * p for w, p in zip(start.cluster_weights, start.initial, strict=True)]
    peer.startprob_, peer.transmat_ = np.concatenate(weighted), block_diag(*start.transition)
    peer.emissionprob_ = np.vstack(start.emission)
    peer.fit(sessions.codes[:, None], sessions.lengths)
    fit = cm.fit_mhmm(sessions, init=start, max_iter=10, tol=0, accelerate=False)
    assert_allclose(block_diag(*fit.model.transition), peer.transmat_, atol=1e-10)
    assert_allclose(np.vstack(fit.model.emission), peer.emissionprob_, atol=1e-10)
    assert_allclose(
        fit.log_likelihood, peer.score(sessions.codes[:, None], sessions.lengths), 1e-12
    )


@pytest.mark.parametrize("name", ["hmm_mvad", "mhmm_mvad"])
def test_the_search_matches_seqhmms_mvad_fits(real_data, reference_data, name):
    saved = json.loads((reference_data / "seqhmm_mvad_fits.json").read_text())[name]
    sessions = cm.Sequences.from_lists(
        pd.read_csv(real_data / "mvad.csv").loc[:, "t00":].to_numpy()
    )
    assert model_from(saved["parameters"]).score(sessions) == pytest.approx(saved["loglik"], 1e-12)
    assert cm.fit_mhmm(sessions, saved["n_states"]).log_likelihood > saved["loglik"] - 1e-4


def test_markov_mixtures_match_clickclust_on_msnbc(real_data):
    sessions = cm.Sequences.from_lists(pd.read_csv(real_data / "msnbc323.csv").sequence.str.split())
    fits = [cm.fit_mmm(sessions, k) for k in (1, 2, 3, 4)]
    assert fits[0].log_likelihood == pytest.approx(-56825.55, abs=0.01)
    for fit, clickclust in zip(fits[1:], [-55042.1, -54134.2, -53447.4], strict=True):
        assert fit.log_likelihood > clickclust - 0.05
