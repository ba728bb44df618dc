"""The default choice: held-out scores from scratch, firmness, and the rule that joins them."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import gammaln

import clickstream_mhmm as cm
from clickstream_mhmm.models import refitting, training
from clickstream_mhmm.models.fit import selection
from clickstream_mhmm.models.fit.selection import assess
from clickstream_mhmm.models.refitting import Refits, overlaps
from clickstream_mhmm.models.shrinkage import strength
from clickstream_mhmm.thesis.site_like import random_model, random_sessions


def chains(n_clusters, n, seed=0, n_pages=6):
    rng = np.random.default_rng(seed)
    return random_sessions(random_model([1] * n_clusters, n_pages, rng, hidden=False), n, rng)


def apart(n, share=0.5):
    """Two chains that go round four pages in opposite directions."""
    onward = np.roll(np.eye(4), 1, axis=1) * 0.88 + 0.03
    return cm.MMM([[0.25] * 4] * 2, [onward, onward.T], [1 - share, share]).sample([10] * n, 0)


def best_alpha(counts, centre):
    """By brute force, for a table of counts whose rows have these centres."""
    alphas = np.geomspace(0.01, 1e6, 4000)[:, None, None]
    cells = (gammaln(alphas * centre + counts) - gammaln(alphas * centre)).sum(axis=(1, 2))
    totals = counts.sum(axis=1, keepdims=True)
    rows = (gammaln(alphas) - gammaln(alphas + totals)).sum(axis=(1, 2))
    return alphas.ravel()[np.argmax(cells + rows)]


def test_the_strength_of_the_prior_is_that_which_made_the_rows():
    rng = np.random.default_rng(0)
    centre = np.array([0.5, 0.3, 0.15, 0.05])
    counts = rng.multinomial(40, rng.dirichlet(7 * centre, 2000))
    found = strength(counts.ravel(), np.arange(2000).repeat(4), np.tile(centre, 2000))
    assert found == pytest.approx(7, rel=0.1)


def test_the_held_out_scores_of_chains_of_order_one_and_two_equal_a_count_by_hand():
    sessions = chains(2, 200, n_pages=4)
    fit = cm.fit_mmm(sessions, 1)
    refits = Refits(fit.training)
    steps = [
        np.array([(*[4, 4, *row][t : t + 2], page) for t, page in enumerate(row)]).T
        for row in sessions.to_lists()
    ]
    expected = np.zeros((2, 200))
    for held in refits.held > 0:
        triples = np.zeros((5, 5, 4))
        for i in np.flatnonzero(~held):
            np.add.at(triples, tuple(steps[i]), 1)
        pairs = triples.sum(axis=0)
        chances = (pairs.sum(axis=0) + 1) / (pairs.sum() + 4)
        for order, counts in enumerate([pairs, triples]):
            centre = np.broadcast_to(chances, counts.shape)
            counts = counts + centre * best_alpha(counts.reshape(-1, 4), centre.reshape(-1, 4))
            chances = counts / counts.sum(axis=-1, keepdims=True)
            for i in np.flatnonzero(held):
                expected[order, i] = np.log(chances[tuple(steps[i][1 - order :])]).sum()
    np.testing.assert_allclose(refits.held_out([fit.size])[0], expected[0], atol=0.02)
    np.testing.assert_allclose(refits.gain_from_memory, expected[1] - expected[0], atol=0.02)


@pytest.mark.parametrize("hidden", [False, True])
def test_a_refit_learns_nothing_from_the_visitors_that_it_holds_out(hidden):
    # Each visitor keeps to a page of their own, which nobody else could help to predict.
    visitor = np.arange(200) % 10
    sessions = cm.Sequences.from_lists(visitor[:, None].repeat(5, 1), None, {"visitor": visitor})
    fit = cm.fit_mhmm(sessions, (1, 1)) if hidden else cm.fit_mmm(sessions, 2)
    assert cm.cross_validate(fit) < 200 * np.log(1 / 10) * 2 < 200 * np.log(1 / 10) + 1
    anonymous = cm.fit_mmm(sessions.with_covariates(None), 1)
    assert cm.cross_validate(anonymous) == pytest.approx(200 * np.log(1 / 10), rel=0.1)


def test_the_overlap_is_hennigs():
    sessions = apart(60)
    fit = cm.fit_mmm(sessions, 2)
    rng = np.random.default_rng(0)
    own = fit.model.predict(sessions).to_numpy()
    others = np.where(rng.random((3, 60)) < 0.8, 1 - own, own)
    drawn = rng.poisson(1, (3, 60))
    for found, labels, times in zip(
        overlaps(sessions, 2, own, others, drawn), others, drawn, strict=True
    ):
        ours, theirs = (
            [set(np.flatnonzero((x == k) & (times > 0))) for k in (0, 1)] for x in (own, labels)
        )
        expected = [max(len(a & b) / len(a | b) for b in theirs) for a in ours]
        assert found.tolist() == pytest.approx(expected)


@pytest.fixture(scope="module")
def three_chains():
    return cm.select_model(chains(3, 1500, seed=3, n_pages=10))


def test_groups_of_chains_that_bic_misses_are_found(three_chains):
    assert three_chains.best.key == ("chain", 3) and three_chains.segments is three_chains.best
    assert three_chains.by("BIC").best.model.n_clusters < 3
    assert three_chains.stability().min() > 0.6


def test_the_choice_follows_from_the_table_that_is_shown(three_chains):
    table = three_chains.finalists
    firm = table[(table.n_clusters == 1) | (table.overlap >= 0.6)]
    assert (firm.held_out.max() - table.held_out).tolist() == pytest.approx(table.behind.tolist())
    assert firm.df[firm.behind <= 1.96 * firm.standard_error].min() == three_chains.best.df
    own = table.held_out[table.df == three_chains.best.df].item()
    rival = table.held_out[table.n_clusters == 1].max()
    assert three_chains.assess().gain.mean == pytest.approx(own - rival)
    assert three_chains.held_out().log_likelihood["choice"] == pytest.approx(own)
    assert three_chains.table.df.iloc[0] == three_chains.best.df


def test_a_candidate_that_is_looked_up_has_had_the_full_search(three_chains):
    key = max((key for key in three_chains.fits if key[0] == "hidden"), key=lambda k: sum(k[1]))
    alone = cm.fit_mhmm(three_chains.best.sessions, key[1])
    assert three_chains.fits[key].log_likelihood > alone.log_likelihood - 5
    assert three_chains.fits[key].converged


@pytest.mark.parametrize("more", [{"covariates": "x"}, {"exits": True}])
def test_a_fit_that_sees_other_things_is_not_judged_on_the_choices_folds(more):
    sessions = apart(60).with_covariates({"x": np.arange(60) % 2})
    choice = cm.select_model(sessions, max_clusters=2)
    assert choice.assess(cm.fit_mmm(sessions, 2, back=True)).is_firm.all()
    with pytest.raises(ValueError, match="differs from the candidates"):
        choice.assess(cm.fit_mmm(sessions, 2, **more))


def test_a_grid_offers_only_the_criteria_that_it_has():
    with pytest.raises(ValueError, match=r"'held-out' here. Choose from 'AIC'.*'ICL'\.$"):
        cm.select_mmm(apart(20), 1).by("held-out")


def test_a_few_visitors_are_no_profile_however_odd():
    sessions = apart(400, share=0.1)
    is_odd = sessions.covariates.cluster == 1
    for n_odd, n_clusters in (4, 1), (20, 2):
        visitor = np.where(is_odd, -1 - np.arange(400) % n_odd, np.arange(400)) + 100
        choice = cm.select_model(sessions.with_covariates({"visitor": visitor}))
        assert choice.best.model.n_clusters == n_clusters


@pytest.mark.parametrize("criterion", ["held-out", "BIC"])
def test_the_scale_of_survey_weights_changes_no_choice(criterion):
    sessions = chains(1, 500, n_pages=4)
    weights = np.random.default_rng(0).uniform(0.5, 1.5, 500)
    small, large = (
        cm.select_model(sessions.with_weights(weights * scale), criterion=criterion)
        for scale in (1 / 1024, 8)
    )
    assert small.best.key == large.best.key == ("chain", 1)
    columns = ["AIC", "BIC", "ICL_BIC", criterion]
    pd.testing.assert_frame_equal(small.table[columns], large.table[columns])
    assert large.best.log_likelihood == pytest.approx(large.best.model.score(large.best.sessions))


def test_a_size_that_is_asked_for_is_given_and_called_loose_if_it_is():
    sessions = apart(300)
    loose = cm.select_model(sessions, n_clusters=5, family="chain")
    assert loose.best.model.n_clusters == 5 and "not firm" in loose.verdict
    assert loose.segments.model.n_clusters == 2
    firm = cm.select_model(sessions, n_clusters=2, family="hidden")
    assert firm.best.model.hidden and firm.best.model.n_clusters == 2
    assert assess(cm.fit_mmm(sessions, 2)).is_firm.all()
    assert not assess(cm.fit_mmm(chains(1, 300), 2)).is_firm.all()


@pytest.mark.parametrize(
    "rows", [[[0]], [[0, 1]], [[0, 0]] * 30, [[0], [1], [1]], [[0, None, 1], [None, 1]] * 4]
)
def test_next_to_no_data_give_one_population(rows):
    choice = cm.select_model(cm.Sequences.from_lists(rows))
    assert choice.best.model.n_clusters == 1 and choice.segments is None
    assert np.isfinite(choice.finalists.held_out).all() and repr(choice)


def test_seeds_agree_on_the_best_chains_of_a_real_course(real_data):
    file = real_data / "moodle_course_events.csv.gz"
    course = cm.load_sessions(file, page="Action", user="user", time="timecreated", timeout=900)
    found = [cm.fit_mmm(course.sessions, 4, random_state=seed).log_likelihood for seed in (0, 1)]
    # The best of many hundred searches is −121,265.5; most starts end 25 nats or more below it.
    assert min(found) > -121_265.5 - 10


def test_one_population_gets_no_more_states_than_the_mixtures_do():
    # With more states than BIC allows, one hidden model beats any mixture of BIC's size.
    rng = np.random.default_rng(5)
    choice = cm.select_model(random_sessions(random_model((4, 4), 11, rng), 500, rng))
    singles = choice.finalists.query("n_clusters == 1 and family.str.startswith('hidden')")
    by_bic = choice.rivals[choice.rivals.family.str.startswith("hidden")]
    assert singles.df.tolist() == by_bic.df.tolist()[:1]
    assert choice.best.model.n_clusters == 2


def test_large_data_are_judged_on_a_sample_and_fitted_whole(monkeypatch):
    for module in refitting, selection:
        monkeypatch.setattr(module, "MOST_CLICKS", 3000)
    monkeypatch.setattr(training, "_FIRST_SAMPLE", 4000)
    sessions = apart(1500)
    choice = cm.select_model(sessions.with_covariates({"visitor": np.arange(1500) // 3}))
    judged = choice.refits.training.sessions
    assert len(judged.codes) == 3000 and set(judged.covariates.visitor.value_counts()) == {3}
    assert choice.best.log_likelihood == pytest.approx(cm.fit_mmm(sessions, 2).log_likelihood)
    assert choice.best.key == ("chain", 2) and len(choice.best.sessions) == 1500
    assert choice.assess().is_firm.all() and choice.assess().over_chain.is_clear
