"""A profile that is reported must really be there."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import clickstream_mhmm as cm
from clickstream_mhmm.models import training
from clickstream_mhmm.models.criteria import plausible_clusters
from clickstream_mhmm.models.validation import split_sessions
from clickstream_mhmm.thesis.site_like import random_model, random_sessions, second_order_sessions


def simulate(n_states, n=2000, hidden=True, back=None):
    rng = np.random.default_rng(1)
    model = random_model(n_states, 8, rng, hidden=hidden)
    return random_sessions(type(model)(**model.arguments() | {"back": back}), n, rng)


@pytest.mark.parametrize(
    ("truth", "key"),
    [
        ({"n_states": [1], "hidden": False}, ("chain", 1)),
        ({"n_states": [1], "hidden": False, "back": [0.2]}, ("chain with Back", 1)),
        ({"n_states": [5]}, ("hidden", (5,))),
        ({"n_states": [1, 1], "hidden": False}, ("chain", 2)),
        ({"n_states": [2, 3], "back": [0.1, 0.3]}, ("hidden with Back", (2, 3))),
    ],
)
@pytest.mark.parametrize("criterion", ["held-out", "BIC"])
def test_the_true_family_and_size_are_chosen_whatever_the_limit_on_states(truth, key, criterion):
    choice = cm.select_model(simulate(**truth), max_states=4, criterion=criterion)
    is_one = len(truth["n_states"]) == 1
    assert choice.best is choice.fits[key] and choice.best.converged and not choice.at_edge
    assert choice.verdict.startswith("The visitors do not fall into groups.") == is_one
    assert choice.table.BIC.iloc[0] == choice.best.criteria["BIC"]
    assert choice.best.log_likelihood == pytest.approx(
        choice.best.model.score(choice.best.sessions)
    )


def test_a_grid_keeps_its_own_kind_but_says_first_that_one_population_wins():
    grid = cm.select_mhmm(simulate([1], hidden=False), [2, 3], [3])
    assert grid.best.model.hidden and grid.best.model.n_clusters > 1 and len(grid.table) == 2
    assert grid.verdict.startswith("The visitors do not fall into groups: one population")
    assert grid.plausible_clusters == (1,) and not grid.one_population.model.hidden
    chains = cm.select_mmm(simulate([1], hidden=False, back=[0.3]), range(1, 4))
    assert "Back button) beats every candidate" in chains.verdict and chains.best.model.back is None


def test_a_longer_memory_is_not_taken_for_groups():
    sessions = second_order_sessions(4, 5000, np.random.default_rng(0))
    choice = cm.select_model(sessions, max_clusters=3, max_states=2)
    assert choice.best.model.n_clusters == 1 and "remembers two pages" in choice.verdict
    steps = pd.DataFrame(
        (*[-1, -1, *row][t : t + 2], page)
        for row in sessions.to_lists()
        for t, page in enumerate(row)
    )
    shares = steps.groupby([0, 1, 2])[2].transform("size") / steps.groupby([0, 1])[2].transform(
        "size"
    )
    assert choice.rivals.log_likelihood.iloc[0] == pytest.approx(np.log(shares).sum())


def test_plausible_sizes_run_from_bic_to_aic3_and_take_in_close_ones():
    table = pd.DataFrame({"n_clusters": range(1, 8), "BIC": [10, 9, 0, 30, 60, 90, 99]})
    assert plausible_clusters(table.assign(AIC3=[90, 60, 40, 20, 0, 9, 10])) == (2, 3, 4, 5, 6)


def test_the_verdict_names_a_limit_and_a_fit_that_did_not_converge():
    sessions = simulate([3, 3, 3])
    assert "edge of the search" in cm.select_model(sessions, max_clusters=2).verdict
    assert "did not converge" in cm.select_mhmm(sessions, [3], [3], max_iter=3).verdict


def test_a_search_that_starts_on_samples_ends_on_all_sessions(monkeypatch):
    monkeypatch.setattr(training, "_FIRST_SAMPLE", 1000)
    sessions = simulate([2, 3, 2], 5000)
    choice = cm.select_model(sessions)
    assert choice.best is choice.fits["hidden", (2, 2, 3)]
    for fit in choice.fits.values():
        assert fit.log_likelihood == pytest.approx(fit.model.score(sessions))
    with ThreadPoolExecutor(3) as pool:
        assert cm.select_model(sessions, executor=pool).table.equals(choice.table)


def test_the_e_shop_has_no_groups_but_firm_segments(real_data):
    shop = cm.load_sessions(
        real_data / "eshop_clothing_2008.csv.gz", page="page 1 (main category)"
    ).sessions.with_length(2)
    choice = cm.select_model(shop)
    assert not choice.has_groups and choice.best.model.n_clusters == 1
    assert choice.by("BIC").table.n_clusters.iloc[0] > 3
    found = choice.assess(choice.segments)
    assert found.is_firm.all() and found.over_chain.is_clear and not found.gain.is_clear


def test_held_out_gains_are_paired_with_one_chain():
    table = cm.select_mmm(simulate([1, 1], hidden=False), [1, 2]).held_out()
    assert table.loc["one Markov chain", "chain_standard_error"] == 0
    assert table.loc["choice", "gain_over_chain"] > 3 * table.loc["choice", "chain_standard_error"]


def test_a_visitor_is_held_out_whole():
    sessions = simulate([2], 300).with_covariates({"visitor": np.arange(300) % 50})
    train, test = (set(part.covariates.visitor) for part in split_sessions(sessions))
    assert (len(train), len(test), train & test) == (40, 10, set())


def test_sessions_collapsed_into_weights_are_held_out_as_sessions():
    chain = cm.MMM([[0.5, 0.5]], [[[0.9, 0.1], [0.3, 0.7]]])
    sessions = chain.sample([4] * 5000, 0)
    rows, counts = np.unique(sessions.codes.reshape(-1, 4), axis=0, return_counts=True)
    collapsed = cm.Sequences.from_lists(rows, weights=counts)
    plain = cm.compare_held_out(sessions, {}).loc["one Markov chain"]
    for seed in range(5):
        weighted = cm.compare_held_out(collapsed, {}, seed).loc["one Markov chain"]
        assert weighted.gain == pytest.approx(plain.gain, abs=4 * plain.standard_error)
        assert weighted.standard_error == pytest.approx(plain.standard_error, rel=0.2)


def test_data_on_which_size_would_be_free_are_refused():
    with pytest.raises(ValueError, match="charges nothing for size"):
        cm.select_model(cm.Sequences.from_lists([[0, 1], [1, 1]]), criterion="ssBIC")


def test_a_grid_of_one_cluster_makes_no_claim_about_groups():
    verdict = cm.select_mhmm(simulate([1], 300, hidden=False), [1], [2]).verdict
    assert verdict.startswith("Another kind of model is better: one population")
