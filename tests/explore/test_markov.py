from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import softmax

from clickstream_mhmm import Sequences, explore

MOVES = np.array([[0.1, 0.8, 0.1], [0.15, 0.05, 0.8], [0.7, 0.1, 0.2]])
rows_with_gaps = st.lists(
    st.lists(st.sampled_from([*"aabbc", None]), min_size=1, max_size=8), min_size=1, max_size=8
)


def simulate(next_click, n=600, length=12):
    """Sessions over three pages; ``next_click`` maps the two clicks before to probabilities."""
    rng = np.random.default_rng(3)
    clicks = rng.integers(3, size=(n, length))
    for t in range(2, length):
        cumulative = next_click(clicks[:, t - 2], clicks[:, t - 1]).cumsum(axis=1)
        clicks[:, t] = (rng.random((n, 1)) > cumulative).sum(axis=1)
    return Sequences.from_lists(clicks)


def raftery(older, last):
    return 0.6 * MOVES[last] + 0.4 * MOVES[older]


def test_lags_starts_and_exits_equal_the_clickstream_package(reference):
    clickstream = reference("clickstream_markov")
    sessions, fit = Sequences.from_lists(clickstream["sequences"]), clickstream["fits"][-1]
    np.testing.assert_allclose(
        list(explore.lag_matrices(sessions, 3).values()), fit["lag_transition"]
    )
    exits, chain = explore.exit_probabilities(sessions), explore.markov_chain(sessions)
    np.testing.assert_allclose(exits["exit_share"], fit["end"])
    np.testing.assert_allclose(chain.start, fit["start"])
    np.testing.assert_allclose(chain.transition, fit["lag_transition"][0])
    np.testing.assert_allclose(chain.exit, exits["exit_rate"])


@given(rows_with_gaps)
def test_lag_counts_equal_a_loop_over_pairs(rows):
    sessions = Sequences.from_lists(rows, "abc", weights=np.arange(len(rows)) + 0.5)
    assume(sessions.n_observed)
    for lag, counts in explore.lag_matrices(sessions, 9, counts=True).items():
        expected = pd.DataFrame(0.0, list("abc"), list("abc"))
        for row, weight in zip(rows, sessions.weights, strict=True):
            for a, b in zip(row, row[lag:], strict=False):
                if a and b:
                    expected.loc[a, b] += weight
        np.testing.assert_allclose(counts, expected)


def test_exit_share_and_exit_rate_differ():
    sessions = Sequences.from_lists([list("AAAA"), list("AB"), ["B", None]], weights=[1, 2, 1])
    exits = explore.exit_probabilities(sessions)
    assert exits.loc["A"].tolist() == pytest.approx([6, 3 / 4, 1 / 3, 1 / 6])
    assert exits.loc["B"].tolist() == pytest.approx([3, 1 / 4, 2 / 3, 2 / 3])


@given(rows_with_gaps, st.integers(1, 10))
def test_a_chain_equals_counted_histories(rows, order):
    counts = Counter(
        (tuple(row[max(0, t - order) : t]), [*row, "exit"][t])
        for row in rows
        for t in range(1, len(row) + 1)
    )
    histories = {history for history, _ in counts if None not in history}
    assume(histories)
    chain = explore.markov_chain(Sequences.from_lists(rows, "abc"), order)
    assert set(chain.exit.index) == histories
    for history, moves in chain.transition.iterrows():
        onward = np.array([counts[history, page] for page in "abc"])
        visits = onward.sum() + counts[history, None] + counts[history, "exit"]
        assert chain.exit[history] == pytest.approx(counts[history, "exit"] / visits)
        np.testing.assert_allclose(moves, onward / max(onward.sum(), 1))


def test_a_chain_as_long_as_the_sessions_gives_each_its_own_share():
    sessions = Sequences.from_lists([list("AB"), list("ABA"), list("B")], weights=[2, 1, 5])
    expected = sessions.weights @ np.log(sessions.weights / 8)
    assert explore.markov_chain(sessions, 3).log_likelihood == pytest.approx(expected)


def test_raftery_reaches_the_maximum_that_a_general_optimiser_finds():
    sessions = simulate(raftery)
    clicks = np.array(sessions.to_lists())
    older, last, target = clicks[:, :-2], clicks[:, 1:-1], clicks[:, 2:]

    def loss(free):
        (near, far), moves = softmax(free[:2]), softmax(free[2:].reshape(3, 3), axis=1)
        return -np.log(near * moves[last, target] + far * moves[older, target]).sum()

    fit = explore.mixture_transition(sessions, 2)
    assert fit.converged
    assert fit.n_clicks == target.size
    assert fit.log_likelihood == pytest.approx(-minimize(loss, np.zeros(11)).fun, abs=1e-4)
    np.testing.assert_allclose(fit.lag_weights, [0.6, 0.4], atol=0.04)
    np.testing.assert_allclose(fit.transition, MOVES, atol=0.04)


@pytest.mark.parametrize(
    "next_click, truth",
    [
        (lambda older, last: MOVES[0 * last], ["chain", 0]),
        (lambda older, last: MOVES[last], ["chain", 1]),
        (lambda older, last: MOVES[(older + last) % 3], ["chain", 2]),
        (raftery, ["Raftery", 2]),
    ],
)
def test_the_true_order_is_chosen(next_click, truth):
    table = explore.compare_orders(simulate(next_click), 3)
    best = table.loc[table["BIC"].idxmin()]
    assert best[["model", "order"]].tolist() == truth
    assert best["held_out"] > table["held_out"].max() - 0.001
    assert (table["held_out"] * table["clicks"] < table["log_likelihood"]).all()
    assert table["df"].tolist()[:3] + table["df"].tolist()[4:] == [2, 6, 18, 7, 8]


def test_every_order_predicts_the_same_clicks():
    rows = [list("AAB"), list("ABA"), list("BB"), ["A", None, "B", "B"]]
    table = explore.compare_orders(Sequences.from_lists(rows), 2, folds=2)
    assert (table["clicks"] == 2).all()
    assert table["log_likelihood"][:3].tolist() == pytest.approx([2 * np.log(0.5), 0, 0])
    # Order 0, trained on the other page alone: (0 + 1/4) / (1 + 1).
    assert table["held_out"][0] == pytest.approx(np.log(1 / 8))


def test_weights_count_as_repeats(weighted_and_repeated):
    weighted, repeated = weighted_and_repeated
    for method in (
        lambda s: explore.markov_chain(s, 2).transition,
        lambda s: explore.mixture_transition(s, 2).transition,
        lambda s: explore.compare_orders(s, 2).drop(columns="held_out"),
        explore.exit_probabilities,
    ):
        pd.testing.assert_frame_equal(method(weighted), method(repeated))


def test_a_heavy_session_is_dealt_out_over_the_folds():
    sessions = Sequences.from_lists([list("AB"), list("BA")], weights=[1000, 1000])
    assert explore.compare_orders(sessions, 1)["held_out"][1] > -0.001


def test_an_order_longer_than_the_sessions_is_refused():
    with pytest.raises(ValueError, match="Lower the order"):
        explore.compare_orders(Sequences.from_lists([list("AB")] * 9), 2)
    with pytest.raises(ValueError, match="Only one session"):
        explore.compare_orders(Sequences.from_lists([list("ABAB"), list("A")]), 2)


def test_route_shapes():
    shows = {
        "A": "path",
        "AABBC": "path",
        "BCABC": "loop ring",
        "ABCDB": "loop",
        "ABCCB": "loop spike",
        "CBC": "loop ring spike",
    }
    shapes = explore.route_shapes(Sequences.from_lists(map(list, shows)))
    for (_, row), names in zip(shapes.iterrows(), shows.values(), strict=True):
        assert [name for name in ("path", "loop", "ring", "spike") if row[name]] == names.split()
        assert row["shape"] == names.split()[-1]
    with pytest.raises(ValueError, match="missing clicks, and session 1"):
        explore.route_shapes(Sequences.from_lists([["A"], ["A", None]]))
