"""The permutation test of known groups, against counts by hand and all permutations."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.stats.proportion import confint_proportions_2indep

import clickstream_mhmm as cm

LISTS = cm.Sequences.from_lists
EVEN = np.full((3, 3), 1 / 3)


def chains(moves, n, seed, clicks=6):
    return cm.MMM([EVEN[0]], [moves], symbols="abc").sample([clicks] * n, seed).to_lists()


def by_move(result):
    return result.differences.set_index(["group", "from", "to"]).sort_index()


@pytest.fixture(scope="module")
def arms():
    """In arm B alone, page a leads to b more often, and to c less."""
    moves = np.array([[1 / 3, 0.55, 2 / 3 - 0.55], *EVEN[1:]])
    rows = chains(EVEN, 400, 0) + chains(moves, 400, 1)
    return LISTS(rows, covariates={"arm": ["A"] * 400 + ["B"] * 400})


def test_a_planted_difference_is_found_and_no_other(arms):
    result = cm.compare_groups(arms, "arm")
    clear = result.differences.query("p_value < 0.05")
    assert result.p_value == pytest.approx(1 / 1001)
    assert set(zip(clear["from"], clear["to"], strict=True)) == {("a", "b"), ("a", "c")}
    table = by_move(result).loc["B"]
    for column, part in ("others", arms[:400]), ("probability", arms[400:]):
        assert_allclose(table[column].drop("(start)").unstack(), cm.lag_matrices(part, 1)[1])
        assert_allclose(table[column]["(start)"], cm.exit_probabilities(part).start_share)
    assert table.lower["a", "b"] < 0.55 - 1 / 3 < table.upper["a", "b"]
    assert "2 groups by arm; 1,000 permutations of 800 sessions" in repr(result)


def test_intervals_of_single_clicks_are_newcombes():
    rows = [["a"]] * 300 + [["b"]] * 500 + [["a"]] * 40 + [["b"]] * 360
    sessions = LISTS(rows, covariates={"arm": [0] * 800 + [1] * 400})
    row = by_move(cm.compare_groups(sessions, "arm", n_permutations=1, level=0.9)).iloc[0]
    expected = confint_proportions_2indep(40, 400, 300, 800, "newcomb", alpha=0.1)
    assert_allclose([row.lower, row.upper], expected, atol=1e-4)


def test_the_p_value_is_that_of_all_permutations_of_whole_visitors():
    firsts = list("aaaab" + "abbbb")
    table = {"visitor": np.repeat(range(10), 3), "arm": np.repeat([0, 1], 15)}
    sessions = LISTS([[page] for page in np.repeat(firsts, 3)], covariates=table)
    as_uneven = [arm.count("a") in (0, 1, 4, 5) for arm in combinations(firsts, 5)]
    result = cm.compare_groups(sessions, "arm", n_permutations=4000)
    assert result.p_value == pytest.approx(np.mean(as_uneven), abs=0.02)
    assert_allclose(result.differences.p_value, result.p_value)
    assert cm.compare_groups(sessions.with_covariates({"arm": table["arm"]}), "arm").p_value < 0.01


def test_a_group_that_changes_within_visitors_is_permuted_within_them():
    # Five visitors change from a to b, and twenty never change, which says nothing about months.
    pages = ["ab"] * 5 + ["aa", "bb"] * 10
    table = {"visitor": np.repeat(range(25), 2), "month": [4, 5] * 25}
    sessions = LISTS([[page] for page in "".join(pages)], covariates=table)
    exact = np.mean([abs(sum(signs)) == 5 for signs in product([-1, 1], repeat=5)])
    found = cm.compare_groups(sessions, "month", n_permutations=4000).p_value
    assert found == pytest.approx(exact, abs=0.012)


def test_the_level_holds_where_one_group_only_clicks_more():
    rejected = []
    for rng in np.random.default_rng(0).spawn(150):
        habits = rng.dirichlet(np.ones(3), 80)
        arm = np.arange(80) < 20
        rows = [rng.choice(3, 60 if k else 5, p=p) for k, p in zip(arm, habits, strict=True)]
        sessions = LISTS(rows, covariates={"arm": arm})
        rejected.append(cm.compare_groups(sessions, "arm", n_permutations=39).p_value < 0.051)
    assert np.mean(rejected) < 0.11


def test_whole_weights_are_copies_and_survey_weights_have_no_scale(arms):
    few = arms[360:440]
    weights = np.random.default_rng(0).integers(4, size=80)
    weighted = cm.compare_groups(few.with_weights(weights), "arm")
    copied = cm.compare_groups(few[np.arange(80).repeat(weights)], "arm")
    pd.testing.assert_frame_equal(by_move(weighted), by_move(copied))
    small, large = (cm.compare_groups(few.with_weights(weights * k), "arm") for k in (0.01, 77.7))
    pd.testing.assert_frame_equal(by_move(small), by_move(large))


def test_rare_levels_are_pooled_and_missing_ones_counted(arms):
    codes = np.r_[np.arange(780) % 20, 90, 90, 91, 92, [np.nan] * 16]
    result = cm.compare_groups(arms.with_covariates({"country": codes}), "country")
    assert result.sizes.index.tolist() == [*range(20), "(3 others)"]
    assert result.p_value > 0.05 and "leaving out 16 sessions" in result.description
    ages = arms.with_covariates({"age": np.linspace(18, 80, 800)})
    assert cm.compare_groups(ages, "age", n_permutations=1).sizes.tolist() == [200] * 4


def test_a_click_that_was_not_observed_is_in_no_move():
    rows = [["a", None, "b", "a"]] * 5 + [[None, "b", "a"]] * 3 + [["b", "b"]] * 2
    result = cm.compare_groups(LISTS(rows, covariates={"arm": [0] * 5 + [1] * 5}), "arm")
    expected = {("(start)", "a"): 0, ("(start)", "b"): 1, ("b", "a"): 0.6, ("b", "b"): 0.4}
    assert by_move(result).loc[1].probability.to_dict() == expected
    assert result.differences.notna().all(axis=None)


@pytest.mark.parametrize(
    ("values", "by", "message"),
    [
        (range(800), "x", "no two groups"),
        ([1] * 800, "x", "no two groups"),
        ([None] * 800, "x", "no two groups"),
        (range(800), "town", "no covariate 'town'"),
    ],
)
def test_what_holds_no_groups_is_refused(arms, values, by, message):
    with pytest.raises(ValueError, match=message):
        cm.compare_groups(arms.with_covariates({"x": values}), by)


def test_the_graph_draws_the_clear_differences_on_one_layout(arms):
    thirds = arms.with_covariates({"arm": np.repeat(["A", "$x$", "B", "B"], 200)})
    result = cm.compare_groups(thirds, "arm")
    figure = cm.plots.difference_graph(result)
    figure.draw_without_rendering()
    places = [{t.get_text(): t.get_position() for t in axes.texts} for axes in figure.axes]
    assert len(places) == 3 and all(place["a"] == places[0]["a"] for place in places)
    gap = by_move(result).difference["B", "a", "b"]
    assert f"+{100 * gap:.0f}" in places[2]
    assert sum(text.startswith(("+", "-")) for text in places[2]) == 2
    (empty,) = cm.plots.difference_graph(result, alpha=0).axes
    assert "No single move differs" in empty.get_title("left")


def test_the_shops_months_differ_in_the_sale(real_data):
    path = real_data / "eshop_clothing_2008.csv.gz"
    sessions = cm.read_events(path, page="page 1 (main category)", covariates=["month"])
    result = cm.compare_groups(sessions, "month", n_permutations=99)
    first = result.differences.iloc[0]
    assert result.p_value < 0.011 and (first["from"], str(first["to"])) == ("(start)", "4")
