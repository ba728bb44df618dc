"""Types of visitor, and outcomes by cluster or type."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import clickstream_mhmm as cm

STARTS = [[0.6, 0.3, 0.1], [0.2, 0.3, 0.5]]
MOVES = [np.eye(3) * 0.55 + 0.15, np.tile([0.3, 0.3, 0.4], (3, 1))]
TRUTH = cm.MMM(STARTS, MOVES, cluster_weights=[0.6, 0.4])
MIXES = np.array([0.15, 0.75])


def fitted(chances, counts, clicks=10, seed=0, **traits):
    """A fit to visitors with so many sessions, each of cluster 1 with its visitor's chance."""
    rng = np.random.default_rng([seed, 1])  # apart from the stream that drew the counts
    counts = np.broadcast_to(counts, len(chances))
    table = pd.DataFrame({"visitor": range(len(chances)), "chance": chances, **traits})
    table = table.loc[table.index.repeat(counts)].reset_index(drop=True)
    table["kind"] = 1 * (rng.random(len(table)) < table.chance)
    certain = TRUTH.changed(coefficients=[[0, -50], [0, 100]], covariates={"kind": None})
    return cm.fit_mmm(certain.sample([clicks] * len(table), rng, table), init=TRUTH)


def refitted(fit, sessions):
    return cm.fit_mmm(sessions, init=fit.model, tol=1e-14)


def with_columns(fit, **columns):
    return refitted(fit, fit.sessions.with_covariates(fit.sessions.covariates.assign(**columns)))


@pytest.fixture(scope="module")
def two_types():
    return cm.visitor_types(fitted(MIXES[np.repeat([0, 1], [600, 400])], 6))


def test_posteriors_and_likelihood_equal_a_sum_over_all_assignments():
    fit = fitted(MIXES[np.arange(60) % 2], np.arange(60) // 2 % 4 + 1)
    names = "v" + (99 - fit.sessions.covariates.visitor).astype(str)
    fit = with_columns(fit, visitor=names)
    fit = refitted(fit, fit.sessions[np.random.default_rng(0).permutation(len(names))])
    types = cm.visitor_types(fit, 2)
    model = fit.model
    chance = [
        np.exp(cm.MMM([start], [moves]).score_samples(fit.sessions))
        for start, moves in zip(model.initial, model.transition, strict=True)
    ]

    def enumerated(shares, mix):
        by_type = {}
        by_cluster = pd.DataFrame(0.0, fit.sessions.covariates.index, range(2))
        total = 0
        for name, rows in fit.sessions.covariates.groupby("visitor").groups.items():
            joint = np.zeros(2)
            clusters = np.zeros((len(rows), 2))
            for t, *kinds in product(range(2), repeat=1 + len(rows)):
                terms = [mix[t, k] * chance[k][row] for k, row in zip(kinds, rows, strict=True)]
                joint[t] += shares[t] * np.prod(terms)
                clusters[range(len(rows)), kinds] += shares[t] * np.prod(terms)
            by_type[name] = joint / joint.sum()
            by_cluster.loc[rows] = clusters / joint.sum()
            total += np.log(joint.sum())
        return pd.DataFrame(by_type).T, by_cluster, total

    by_type, by_cluster, total = enumerated(types.shares, types.mix.to_numpy())
    assert types.predict_proba().index.tolist() == sorted(set(names))
    assert_allclose(types.predict_proba(), by_type, atol=1e-9)
    assert_allclose(types.session_proba(), by_cluster, atol=1e-9)
    assert types.table.log_likelihood[2] == pytest.approx(total - fit.log_likelihood)
    # At a maximum, an EM step changes nothing.
    assert_allclose(by_type.mean(), types.shares, atol=1e-3)
    assert enumerated(types.shares, 0.97 * types.mix.to_numpy() + 0.015)[2] < total


def test_known_types_are_found_at_their_full_distance(two_types):
    assert two_types.n_types == 2 and not two_types.by_activity
    assert_allclose(two_types.shares, [0.6, 0.4], atol=0.04)
    assert_allclose(two_types.mix[1], MIXES, atol=0.04)
    truth = two_types.sessions.covariates.kind
    alone = two_types.model.predict(two_types.sessions)
    assert (two_types.session_proba().idxmax(axis=1) == truth).mean() > (alone == truth).mean()
    assert "Types of visitor: 2" in repr(two_types) and "<table" in two_types._repr_html_()


@pytest.mark.parametrize("seed", range(5))
def test_no_types_are_found_where_there_are_none(seed):
    types = cm.visitor_types(fitted(np.full(300, 0.4), 7, seed=seed))
    assert types.n_types == 1 and (types.predict_proba() == 1).all(axis=None)


def test_visitors_with_one_session_show_no_types_but_get_probabilities():
    chances = MIXES[np.arange(2000) % 2]
    once = fitted(chances, 1)
    assert cm.visitor_types(once).n_types == 1
    with pytest.raises(ValueError, match="visitors who come back"):
        cm.visitor_types(once, 2)
    types = cm.visitor_types(fitted(chances, np.where(np.arange(2000) < 300, 8, 1)))
    certainty = types.predict_proba().max(axis=1)
    assert types.n_types == 2 and certainty[300:].mean() < 0.85 < certainty[:300].mean()


def test_a_type_that_comes_more_often_gets_no_larger_share():
    kind = np.repeat([0, 1], [2100, 900])
    counts = 1 + np.random.default_rng(0).poisson(2 + 5 * kind)
    types = cm.visitor_types(fitted(MIXES[kind], counts, 6))
    assert types.by_activity
    assert_allclose(types.shares, [0.7, 0.3], atol=0.04)


def test_counts_repeat_a_session_but_a_visitors_weight_does_not(two_types):
    few = two_types.sessions[3000:4200]
    counts = np.random.default_rng(0).integers(1, 3, len(few))
    weighted, copied = (
        cm.visitor_types(refitted(two_types.fit, sessions), 2)
        for sessions in (few.with_weights(counts), few[np.arange(len(few)).repeat(counts)])
    )
    assert_allclose(weighted.predict_proba(), copied.predict_proba(), atol=2e-3)
    fit = fitted(np.full(300, 0.4), 5)
    for weights in 100 + fit.sessions.covariates.visitor, np.linspace(20, 30, 1500):
        assert cm.visitor_types(refitted(fit, fit.sessions.with_weights(weights))).n_types == 1


def test_types_need_visitors_and_may_lack_some(two_types):
    with pytest.raises(ValueError, match="no covariate 'visitor'"):
        cm.visitor_types(cm.fit_mmm(TRUTH.sample([5] * 50, 0), 2))
    visitor = two_types.sessions.covariates.visitor
    types = cm.visitor_types(with_columns(two_types.fit, visitor=visitor.where(visitor > 0)))
    assert types.n_types == 2 and len(types.predict_proba()) == 999 + 6


def test_the_pictures_show_the_mixes_and_the_sessions_in_order_of_time():
    fit = fitted(np.tile([0.0, 1.0, 1.0], 20), 4, 80)
    table = fit.sessions.covariates
    # The first type's visitors get a session of the other kind, which is last in the table.
    visitor = table.visitor.mask(
        (table.index % 4 == 3) & (table.visitor % 3 == 1), table.visitor - 1
    )
    start = pd.Timestamp("2024", tz="UTC") - pd.to_timedelta(table.index, "h")
    types = cm.visitor_types(with_columns(fit, visitor=visitor, start=start), 2)
    bars = cm.plots.type_mixes(types).axes[0].patches
    assert_allclose([bar.get_width() for bar in bars], types.mix.T.to_numpy().ravel())
    line = cm.plots.type_histories(types).axes[1].images[0].get_array()[0]
    assert (line[0] != line[1]).any() and (line[1:] == line[1]).all()


@pytest.fixture(scope="module")
def plain():
    """Sessions whose one page gives their cluster away, so that outcomes are least squares."""
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"k": rng.integers(3, size=600), "town": rng.choice(list("PQR"), 600)})
    x["age"] = rng.normal(40 + 5 * x.k, 9)
    x["y"] = 1e6 * rng.normal(x.k + 0.1 * x.age + (x.town == "Q"), 1 + x.k)
    sessions = cm.Sequences.from_lists(x[["k"]].to_numpy(), covariates=x)
    return cm.fit_mmm(sessions, init=cm.MMM(np.eye(3), [np.eye(3)] * 3)), x


def test_adjusted_means_and_errors_are_those_of_statsmodels(plain):
    fit, x = plain
    centred = x.assign(Q=x.town == "Q", R=x.town == "R")[["age", "Q", "R"]].astype(float)
    data = x[["y", "k"]].join(centred - centred.mean())
    peer = smf.ols("y ~ 0 + C(k) + age + Q + R", data).fit(cov_type="HC0")
    result = cm.outcome_by_profile(fit, "y", adjust=["age", "town"])
    assert_allclose(result.table.estimate, peer.params[:3])
    assert_allclose(result.table.standard_error, peer.bse[:3] * (600 / 599) ** 0.5)
    assert "adjusted for age and town" in result.description


def test_an_outcome_may_have_more_than_two_labels(plain):
    fit, x = plain
    result = cm.outcome_by_profile(fit, "town")
    assert_allclose(result.table.estimate.unstack(), pd.crosstab(x.town, x.k, normalize="columns"))
    assert result.df == 4 and result.p_value > 0.01
    with pytest.raises(ValueError, match="2 to 12 labels"):
        cm.outcome_by_profile(with_columns(fit, name=x.y.astype(str)), "name")
    with pytest.raises(ValueError, match="no session with a value"):
        cm.outcome_by_profile(with_columns(fit, y=x.y.where(x.k > 0)), "y")


def test_the_intervals_count_the_models_own_error():
    results = []
    for rng in np.random.default_rng(0).spawn(60):
        sessions = TRUTH.sample([6] * 1500, rng)
        y = rng.normal(sessions.covariates.cluster, 0.1)
        fit = cm.fit_mmm(sessions.with_covariates({"y": y}), init=TRUTH)
        own, known = (cm.outcome_by_profile(fit, "y", conditional=c).table for c in (False, True))
        results.append([own.estimate, own.standard_error, known.standard_error])
    estimates, own, known = np.moveaxis(results, 1, 0)
    assert_allclose(np.median(own, axis=0), estimates.std(axis=0), rtol=0.25)
    assert (np.median(known, axis=0) < 0.6 * estimates.std(axis=0)).all()


def test_a_sample_gives_the_models_error_on_large_data(monkeypatch):
    fit = fitted(np.full(30_000, 0.4), 1, 6)
    sampled = cm.outcome_by_profile(fit, "kind").table
    monkeypatch.setattr("clickstream_mhmm.models.profiles.visitors._SAMPLE_SESSIONS", 10**6)
    assert_allclose(sampled, cm.outcome_by_profile(fit, "kind").table, rtol=0.1)


def test_a_visitors_grade_counts_once_and_their_activity_can_be_allowed_for():
    rng = np.random.default_rng(0)
    kind = np.arange(1200) % 2
    counts = 1 + rng.poisson(3 + 4 * kind)
    grades = rng.normal(0.5 * counts)
    fit = fitted(MIXES[kind], counts, grade=grades)
    by_cluster = cm.outcome_by_profile(fit, "grade")
    assert by_cluster.table.estimate.min() < grades.mean() < by_cluster.table.estimate.max()
    assert "counting each visitor once" in by_cluster.description
    assert "each visitor" not in cm.outcome_by_profile(fit, "kind").description
    types = cm.visitor_types(fit)
    result = cm.outcome_by_profile(types, "grade")
    assert_allclose(np.sort(result.table.estimate), [2, 4], atol=0.2)
    assert result.p_value < 1e-9 and "Equal in all types" in repr(result)
    assert cm.outcome_by_profile(types, "grade", adjust=["n_sessions"]).p_value > 0.01


def test_adjusting_for_activity_keeps_the_types_own_effect():
    rng = np.random.default_rng(0)
    kind = np.arange(12_000) % 2
    counts = 1 + rng.poisson(3 + 4 * kind)
    types = cm.visitor_types(fitted(MIXES[kind], counts, 6, grade=kind + 0.1 * counts), 2)
    result = cm.outcome_by_profile(types, "grade", adjust=["n_sessions"], conditional=True)
    assert np.ptp(result.table.estimate) == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("option", ["back", "exits", "stays"])
def test_richer_models_have_types_and_outcomes(two_types, option):
    sessions = two_types.sessions[3000:4200]
    stays = np.random.default_rng(0).lognormal(3, 1, (1200, 10))
    sessions = cm.Sequences.from_lists(sessions.to_lists(), None, sessions.covariates, stays=stays)
    fit = cm.fit_mmm(sessions, 2, **{option: True}).renamed(["one", "other"])
    types = cm.visitor_types(fit, 2)
    assert types.mix.columns.tolist() == ["one", "other"]
    for source in fit, types:
        own, known = (cm.outcome_by_profile(source, "chance", conditional=c) for c in (False, True))
        assert (own.table.standard_error / known.table.standard_error).between(1, 5).all()
