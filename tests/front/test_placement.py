import numpy as np
import pytest
from scipy.stats import binomtest

from clickstream_mhmm import MHMM, Sequences
from clickstream_mhmm.models.placement import place_sessions

MODEL = MHMM([[1.0]] * 2, [[[1.0]]] * 2, [[[0.5, 0.5, 0]], [[0, 0.1, 0.9]]], symbols="abc")
ROWS = ["aa", "ab", "cc", "cb", "b", "a"]
SESSIONS = Sequences.from_lists(map(list, ROWS), weights=[30, 10, 15, 5, 4, 36])


def test_one_click_visits_keep_their_rows_and_weights_count():
    placed = place_sessions(MODEL, SESSIONS)
    assert placed.sizes["sessions"].tolist() == [40, 20, 40]
    assert placed.table["cluster"].fillna(-1).tolist() == [0, 0, 1, 1, -1, -1]
    assert placed.table["profile"].iloc[-1] == "One-click visits"
    assert placed.table["probability 1"].fillna(-1).tolist() == [0, 0, 1, 1, -1, -1]
    assert place_sessions(MODEL, SESSIONS[4:]).sizes["share"].tolist() == [0, 0, 1]


def test_goal_rates_have_the_intervals_of_scipy():
    rates = place_sessions(MODEL, SESSIONS).goal_rates("b")
    cases = [(10, 40), (5, 20), (4, 40), (19, 100)]
    for (hits, n), row in zip(cases, rates.itertuples(), strict=True):
        assert (row.reached, row.sessions) == (hits, n)
        interval = binomtest(hits, n).proportion_ci(method="wilson")
        assert (row.lower, row.upper) == pytest.approx(interval, abs=0.002)
    with pytest.raises(ValueError, match="Choose from 'a'"):
        place_sessions(MODEL, SESSIONS).goal_rates("d")


def test_a_visitor_who_comes_ten_times_is_one_piece_of_evidence():
    rows = [list("ab" if visitor < 20 else "aa") for visitor in range(80) for _ in range(10)]
    sessions = Sequences.from_lists(rows, covariates={"visitor": np.repeat(range(80), 10)})
    row = place_sessions(MODEL, sessions).goal_rates("b").iloc[0]
    interval = binomtest(20, 80).proportion_ci(method="wilson")
    assert (row.lower, row.upper) == pytest.approx(interval, abs=0.002)


@pytest.mark.parametrize("path", ["aa", "ab"])
def test_visitors_count_once_at_a_rate_of_none_or_all(path):
    visitors = {"visitor": np.repeat(range(20), 50)}
    sessions = Sequences.from_lists([list(path)] * 1000, symbols="abc", covariates=visitors)
    row = place_sessions(MODEL, sessions).goal_rates("b").iloc[0]
    interval = binomtest(20 * ("b" in path), 20).proportion_ci(method="wilson")
    assert (row.lower, row.upper) == pytest.approx(interval)


@pytest.mark.parametrize("n_reaching", [0, 15, 60])
@pytest.mark.parametrize("scale", [0.013, 1.1, 10.7])
def test_the_scale_of_survey_weights_does_not_matter(n_reaching, scale):
    """Equal survey weights are as good as none, and unequal ones are worse."""
    rows = [list("ab" if i < n_reaching else "aa") for i in range(60)]
    widths = []
    for weights in np.ones(60), np.tile([1, 5], 30):
        sessions = Sequences.from_lists(rows, symbols="abc", weights=scale * weights)
        row = place_sessions(MODEL, sessions).goal_rates("b").iloc[0]
        widths.append(row.upper - row.lower)
    lower, upper = binomtest(n_reaching, 60).proportion_ci(method="wilson")
    assert widths[0] == pytest.approx(upper - lower, abs=0.002) and widths[1] > 1.1 * widths[0]
