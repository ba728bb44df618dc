from functools import cache
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clickstream_mhmm import Sequences
from clickstream_mhmm.explore import compare_clusterings, distances, k_medoids, leader_clustering

words = st.lists(st.text("abc", min_size=1, max_size=6), min_size=1, max_size=5)
RATES = {"substitution": "rates"}
ANY_LENGTH = [
    ("om_constant", "distance", "om", {}),
    ("om_trate", "distance", "om", RATES),
    ("om_trate", "distance_norm_maxlength", "om", RATES | {"normalize": True}),
    ("om_trate_indel_1_5", "distance", "om", RATES | {"indel": 1.5}),
    ("lcs", "distance", "lcs", {}),
    ("lcp", "distance", "lcp", {}),
    ("lcp", "distance_norm_gmean", "lcp", {"normalize": True}),
]
ONE_LENGTH = [("hamming", "distance", "hamming", {}), ("dhd", "distance", "dynamic_hamming", {})]


@pytest.mark.parametrize(
    "data, key, field, metric, options",
    [("ragged", *case) for case in ANY_LENGTH]
    + [("equal_length", *case) for case in ANY_LENGTH + ONE_LENGTH],
)
def test_distances_equal_traminer(reference, data, key, field, metric, options):
    traminer = reference("traminer_distances")[data]
    found = distances(Sequences.from_lists(traminer["sequences"]), metric, **options)
    np.testing.assert_allclose(found, traminer[key][field], atol=1e-12)


@given(words, st.sampled_from([0.5, 1, 1.5]), st.sampled_from([0.7, 1, 1.5, 2, 5]))
def test_optimal_matching_equals_its_recursion(rows, indel, substitution):
    @cache
    def cheapest(a, b):
        if not a or not b:
            return indel * len(a + b)
        swap = cheapest(a[1:], b[1:]) + substitution * (a[0] != b[0])
        return min(swap, cheapest(a[1:], b) + indel, cheapest(a, b[1:]) + indel)

    found = distances(Sequences.from_lists(map(list, rows)), indel=indel, substitution=substitution)
    np.testing.assert_allclose(found, [[cheapest(a, b) for b in rows] for a in rows])


@given(words)
def test_prefix_distance_counts_the_clicks_after_the_common_start(rows):
    starts = [{row[:end] for end in range(1, len(row) + 1)} for row in rows]
    expected = [[len(a ^ b) for b in starts] for a in starts]
    assert distances(Sequences.from_lists(map(list, rows)), "lcp").to_numpy().tolist() == expected


@pytest.mark.parametrize("metric, options", [("dynamic_hamming", {}), ("om", RATES)])
def test_estimated_costs_honour_weights(weighted_and_repeated, metric, options):
    weighted, repeated = (sessions.with_length(4, 4) for sessions in weighted_and_repeated)
    labels = repeated.covariates.index
    np.testing.assert_allclose(
        distances(weighted, metric, **options).loc[labels, labels],
        distances(repeated, metric, **options),
    )


@pytest.mark.parametrize(
    "rows, options, message",
    [
        (["AB", "A"], {"metric": "hamming"}, "one length"),
        (["AB", "A"], {"metric": "dynamic_hamming"}, "one length"),
        ([["A", None]], {}, "missing clicks"),
        (["AB"], {"metric": "euclid"}, "metric must be one of"),
        (["AB"], {"metric": "lcs", "indel": 2}, "costs of metric='om'"),
        (["AB"], {"substitution": -1}, "substitution must be a positive number"),
        (["A"] * 15_001, {}, "fit in memory"),
    ],
)
def test_what_has_no_distance_is_refused(rows, options, message):
    with pytest.raises(ValueError, match=message):
        distances(Sequences.from_lists(map(list, rows)), **options)


@pytest.mark.parametrize("seed", range(8))
def test_k_medoids_finds_the_weighted_optimum(weighted_and_repeated, seed):
    rng = np.random.default_rng(seed)
    sessions = weighted_and_repeated[0][rng.choice(120, 14)].with_weights(rng.integers(1, 60, 14))
    matrix = distances(sessions).to_numpy()
    k = 1 + seed % 4
    best = min(sessions.weights @ matrix[:, c].min(axis=1) for c in combinations(range(14), k))
    found = k_medoids(sessions, k, n_init=10)
    assert found.cost == best
    assert found.clusters["sessions"].is_monotonic_decreasing
    assert np.bincount(found.labels, sessions.weights).tolist() == list(found.clusters["sessions"])


def test_k_medoids_needs_a_matrix_of_the_distinct_sessions_only():
    sessions = Sequences.from_lists(map(list, ["AAA", "AAB", "AAA", "CC"] * 10_000))
    found = k_medoids(sessions, 2)
    assert found.clusters["representative"].tolist() == [tuple("AAA"), tuple("CC")]
    assert found.labels.tolist() == [0, 0, 0, 1] * 10_000
    assert k_medoids(sessions, 1).clusters["representative"].tolist() == [tuple("AAA")]
    with pytest.raises(ValueError, match="3 distinct sessions"):
        k_medoids(sessions, 4)
    with pytest.raises(ValueError, match="leader_clustering"):
        k_medoids(Sequences.from_lists(map(list, map(str, range(15_001)))), 2)


@given(words, st.integers(0, 6))
def test_leaders_lie_apart_and_cover_every_session(rows, radius):
    sessions = Sequences.from_lists(map(list, rows))
    found = leader_clustering(sessions, radius)
    leaders = np.array([rows.index("".join(pages)) for pages in found.clusters["representative"]])
    matrix = distances(sessions).to_numpy()
    assert all(matrix[a, b] > radius for a, b in combinations(leaders, 2))
    to_leader = matrix[np.arange(len(rows)), leaders[found.labels]]
    assert to_leader.max() <= radius
    assert to_leader.sum() == found.cost


def test_the_default_radius_parts_two_plain_groups():
    sessions = Sequences.from_lists(map(list, ["AAAA", "AAAB", "CCCC", "CCCD"] * 5))
    truth = [0, 0, 1, 1] * 5
    table = compare_clusterings(truth, {"leader": leader_clustering(sessions)})
    assert table.loc["leader"].tolist() == [2, 1]


def test_adjusted_rand_equals_a_count_by_hand():
    # Of 15 pairs, the truth joins 6 and the clustering 3, of which 2 are the same.
    found = compare_clusterings(list("aaabbb"), {"found": [0, 0, 1, 1, 2, 2]})
    assert found.loc["found", "adjusted_rand"] == pytest.approx((2 - 18 / 15) / (4.5 - 18 / 15))


@given(st.lists(st.tuples(*[st.integers(1, 3)] * 3), min_size=1, max_size=12))
def test_adjusted_rand_equals_a_count_of_all_pairs_of_the_repeated_labels(rows):
    items = [(truth, label) for truth, label, weight in rows for _ in range(weight)]
    pairs = [(a[0] == b[0], a[1] == b[1]) for a, b in combinations(items, 2)]
    both, first, second, neither = map(pairs.count, [(1, 1), (1, 0), (0, 1), (0, 0)])
    room = (both + first) * (first + neither) + (both + second) * (second + neither)
    expected = 2 * (both * neither - first * second) / room if room else 1
    truth, labels, weights = np.array(rows).T
    found = compare_clusterings(truth, {"found": labels}, weights)
    assert found.loc["found", "adjusted_rand"] == pytest.approx(expected)
