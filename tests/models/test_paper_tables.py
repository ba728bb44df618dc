"""Tests, effects, sandwich errors, outcomes and names."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import clickstream_mhmm as cm

LISTS = cm.Sequences.from_lists


@pytest.fixture(scope="module")
def known():
    """Sessions whose one page gives their cluster away, so that membership is a plain logit."""
    rng = np.random.default_rng(0)
    x = pd.DataFrame(
        {"device": rng.choice(["PC", "TV", "mobile"], 900), "age": rng.normal(40, 9, 900)}
    )
    scores = np.outer(x.device == "mobile", [0, 1, -1]) + np.outer(x.age - 40, [0, 0.05, 0.1])
    x["y"] = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return LISTS(x[["y"]].to_numpy(), covariates=x), cm.MMM(np.eye(3), [np.eye(3)] * 3)


def test_an_interaction_its_tests_and_odds_ratios_are_those_of_statsmodels(known, tmp_path):
    sessions, start = known
    fit = cm.fit_mmm(sessions, init=start, covariates="~ device * age")
    peer = smf.mnlogit("y ~ device * age", sessions.covariates).fit(disp=0)
    assert_allclose(fit.coefficient_table().p_value, peer.pvalues.unstack(), rtol=1e-3)
    assert_allclose(fit.odds_ratios().odds_ratio, np.exp(peer.params[1:]).unstack(), rtol=1e-5)
    for term, columns in {"device": [1, 2, 4, 5], "device:age": [4, 5]}.items():
        test = peer.wald_test(np.eye(12)[[*columns, *np.add(columns, 6)]], scalar=True)
        expected = [test.statistic, 2 * len(columns), test.pvalue]
        assert_allclose(fit.covariate_tests().loc[term], expected, rtol=1e-3)
    fit.model.save(tmp_path / "m.json")
    assert cm.load_model(tmp_path / "m.json").score(sessions) == pytest.approx(peer.llf)


def test_marginal_effects_and_shares_are_those_of_statsmodels(known):
    sessions, start = known
    fit = cm.fit_mmm(sessions, init=start, covariates=["device", "age"])
    peer = smf.mnlogit("y ~ device + age", x := sessions.covariates).fit(disp=0)
    effects, margins = fit.marginal_effects(), peer.get_margeff()
    assert_allclose(effects.estimate["age"], margins.margeff[2], rtol=1e-4)
    assert_allclose(effects.standard_error["age"], margins.margeff_se[2], rtol=1e-3)
    at = {level: peer.predict(x.assign(device=level)).mean() for level in ("PC", "TV", "mobile")}
    assert_allclose(fit.predicted_shares("device"), pd.DataFrame(at).T, atol=1e-6)
    assert_allclose(effects.estimate["device[mobile]"], at["mobile"] - at["PC"], atol=1e-6)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("~ device:age", "lower terms"),
        ("~ age - 1", "intercept"),
        ("~ age +", "Cannot read"),
        ("~ log(age)", "no covariate 'log"),
    ],
)
def test_a_formula_that_cannot_be_used_is_refused(known, formula, message):
    with pytest.raises(ValueError, match=message):
        cm.fit_mmm(known[0], 2, covariates=formula)


def test_errors_by_visitor_are_the_clustered_ones_of_statsmodels(known):
    x = known[0].covariates.assign(visitor=np.arange(900) // 4, y=lambda x: 1 * (x.y > 0))
    sessions, start = LISTS(x[["y"]].to_numpy(), covariates=x), cm.MMM(np.eye(2), [np.eye(2)] * 2)
    table = cm.fit_mmm(sessions, init=start, covariates="age").coefficient_table()
    options = {"cov_type": "cluster", "cov_kwds": {"groups": x.visitor}}
    peer = sm.Logit(x.y, sm.add_constant(x.age)).fit(disp=0, **options)
    assert_allclose(table.standard_error, peer.bse, rtol=1e-3)


def test_sandwich_errors_equal_the_jackknife_where_clusters_are_hidden():
    truth = cm.MHMM(
        [[0.8, 0.2], [1]],
        [[[0.8, 0.2], [0.3, 0.7]], [[1]]],
        [[[0.8, 0.1, 0.1], [0.1, 0.8, 0.1]], [[0.2, 0.2, 0.6]]],
        coefficients=[[0, 0], [0, 1]],
        covariates={"x": None},
    )
    rng = np.random.default_rng(0)
    sessions = truth.sample([8] * 150, rng, {"x": rng.normal(size=150)})
    weights = rng.lognormal(0, 0.7, 150)
    fit = cm.fit_mhmm(sessions.with_weights(weights), init=truth, tol=1e-15)
    changes = [
        cm.fit_mhmm(
            sessions.with_weights(weights * (1 + 0.01 * one)), init=fit.model, tol=1e-15
        ).model.logits[:, 1]
        - fit.model.logits[:, 1]
        for one in np.eye(150)
    ]
    expected = np.sqrt(np.square(changes).sum(axis=0) * 150 / 149) / 0.01
    assert_allclose(fit.coefficient_table().standard_error, expected, rtol=0.01)


def test_a_new_level_does_not_discard_the_other_covariates(known):
    sessions, start = known
    model = cm.fit_mmm(sessions, init=start, covariates=["device", "age"]).model
    new = LISTS([[None]] * 4, [0], {"device": ["watch", "PC", "TV", "mobile"], "age": [70] * 4})
    with pytest.warns(UserWarning, match=r"device\[watch\]"):
        prior = model.predict_proba(new).to_numpy()
    assert_allclose(
        prior[0], sessions.covariates.device.value_counts(True).sort_index() @ prior[1:]
    )


def test_two_new_levels_get_the_mean_prior_over_every_pair_of_known_ones():
    levels = {"a": ["p", "q"], "b": ["r", "s"]}
    shares = {"a": [0.2, 0.8], "b": [0.7, 0.3]}
    slopes = [[0, 0], [0, 1], [0, -2]]
    model = cm.MMM([[1]] * 2, [[[1]]] * 2, None, None, slopes, levels, level_shares=shares)
    new = LISTS([[0]] * 3, covariates={"a": ["new", "new", "q"], "b": ["new", "s", "r"]})
    with pytest.warns(UserWarning, match="not fitted on"):
        found = model.predict_proba(new)[1]
    prior = 1 / (1 + np.exp(-np.add.outer([0, 1], [0, -2])))
    assert_allclose(
        found, [shares["a"] @ prior @ shares["b"], shares["a"] @ prior[:, 1], prior[1, 0]]
    )


def test_a_model_with_an_interaction_is_compared_with_it(known):
    sessions, start = known
    fit = cm.fit_mmm(sessions[:150], init=start, covariates="~ device * age")
    assert fit.training.design.of(sessions.covariates, fit.model.design.terms) == fit.model.design
    assert np.isfinite(cm.compare_held_out(fit.sessions, {"own": fit.model})).all(axis=None)


def test_starts_whose_covariates_have_other_baselines_are_refused(known):
    sessions, start = known
    first, second = (
        start.changed(coefficients=np.eye(3), covariates={"device": levels})
        for levels in (["PC", "TV", "mobile"], ["TV", "PC", "mobile"])
    )
    assert cm.fit_mmm(sessions, init=[start, second]).model.design == second.design
    with pytest.raises(ValueError, match="differs from the other arguments"):
        cm.fit_mmm(sessions, init=[first, second])


def test_bch_is_unbiased_where_grouping_by_predict_is_not():
    stay = [[[0.8, 0.2], [0.4, 0.6]], [[0.4, 0.6], [0.2, 0.8]]]
    truth = cm.MMM(
        [[0.7, 0.3], [0.3, 0.7]], stay, coefficients=[[0, 0], [0, 1]], covariates={"x": None}
    )
    rng = np.random.default_rng(0)
    sessions = truth.sample([5] * 60_000, rng, {"x": rng.choice([-1, 1], 60_000)})
    x = sessions.covariates
    bought = rng.random(len(x)) < 0.15 + 0.4 * x.cluster + 0.1 * x.x
    labels = np.where(rng.random(len(x)) < 0.1, None, np.where(bought, "yes", "no"))
    fit = cm.fit_mmm(sessions.with_covariates(x.assign(bought=labels)), init=truth)
    result, rates = cm.outcome_by_profile(fit, "bought"), bought.groupby(x.cluster).mean()
    assert_allclose(result.table.estimate, rates, atol=0.015)
    assert abs(result.table.by_predict - rates).min() > 0.04
    assert result.p_value < 1e-9 and "rate of bought = yes, leaving out" in repr(result)
    with pytest.raises(ValueError, match="helped to form"):
        cm.outcome_by_profile(fit, "x")


def test_names_appear_in_results_and_are_saved(tmp_path):
    sessions = LISTS([[1, 1, 2, 2]] * 30 + [[3, 3, 3]] * 20)
    plain = cm.fit_mhmm(sessions, (2, 1))
    fit = plain.renamed(["movers", "stayers"], {0: ["early", "late"]}, {1: "Home", "3": "Café"})
    fit.model.save(tmp_path / "m.json")
    model = cm.load_model(tmp_path / "m.json")
    assert model.predict(sessions).tolist() == ["movers"] * 30 + ["stayers"] * 20
    assert model.score(sessions) == model.score(fit.sessions) == plain.model.score(sessions)
    assert model.state_posteriors(sessions).columns[1] == ("movers", "late")
    assert model.predict_next(sessions).columns.tolist() == ["Home", 2, "Café"]
    assert cm.fit_mhmm(sessions, init=model).model.names.states == (("early", "late"), ())
    assert fit.bootstrap(3).stability.index.tolist() == ["movers", "stayers"]
    assert "Cluster 0" not in repr(fit.summary()) and "stayers: emissions" in repr(fit.summary())
    with pytest.raises(ValueError, match="2 different names"):
        model.renamed(["same", "same"])
