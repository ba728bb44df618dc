from collections import Counter
from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from mlxtend import frequent_patterns as mlxtend

from clickstream_mhmm import Sequences
from clickstream_mhmm.explore import (
    association_rules,
    pattern_growth,
    sequence_rules,
    sequential_patterns,
)

weighted_rows = st.lists(
    st.tuples(st.lists(st.sampled_from([*"abc", None]), min_size=1, max_size=7), st.integers(0, 5)),
    min_size=1,
    max_size=8,
)


def by_rule(rules, columns):
    keys = zip(rules["antecedent"], rules["consequent"], strict=True)
    return dict(zip(keys, map(pytest.approx, rules[columns].to_numpy().tolist()), strict=True))


def reference_rules(rules, columns):
    return {
        (tuple(rule["antecedent"]), rule["consequent"][0]): [
            np.inf if rule[column] is None else rule[column] for column in columns
        ]
        for rule in rules
        if rule["antecedent"]
    }


def test_association_rules_equal_arules(reference):
    arules = reference("arules_apriori")
    columns = ["count", "support", "confidence", "lift", "leverage", "conviction"]
    rules = association_rules(Sequences.from_lists(arules["sessions"]), 0.05, 0.3)
    assert by_rule(rules, columns) == reference_rules(arules["rules"], columns)


@pytest.mark.parametrize("key, gap", [("any_gap", None), ("contiguous", 1), ("max_gap_2", 2)])
def test_patterns_equal_cspade(reference, key, gap):
    cspade = reference("arules_cspade")
    found = sequential_patterns(Sequences.from_lists(cspade["sessions"]), 0.05, max_gap=gap)
    expected = {tuple(row["pattern"]): row["count"] for row in cspade[key]["patterns"]}
    assert found.set_index("pattern")["count"].to_dict() == expected


def test_sequence_rules_equal_cspade(reference):
    cspade = reference("arules_cspade")
    columns = ["support", "confidence", "lift"]
    rules = sequence_rules(Sequences.from_lists(cspade["sessions"]), 0.05, min_confidence=0.3)
    expected = reference_rules(cspade["any_gap"]["rules_min_confidence_0_3"], columns)
    assert by_rule(rules, columns) == expected


def test_association_rules_equal_the_apriori_search_of_mlxtend(weighted_and_repeated):
    weighted, repeated = weighted_and_repeated
    held = pd.DataFrame([{page: page in row for page in "abcd"} for row in repeated.to_lists()])
    rules = mlxtend.association_rules(mlxtend.apriori(held, 0.3, True), min_threshold=0.6)
    expected = {
        (tuple(sorted(rule.antecedents)), *rule.consequents): [rule.support, rule.lift]
        for rule in rules.itertuples()
        if len(rule.consequents) == 1
    }
    assert len(expected) > 10
    assert by_rule(association_rules(weighted, 0.3, 0.6), ["support", "lift"]) == expected


@given(weighted_rows, st.sampled_from([None, 1, 2, 3]), st.sampled_from([None, 1, 3]))
def test_patterns_equal_enumeration(rows, gap, longest):
    sessions = Sequences.from_lists([row for row, _ in rows], weights=[w for _, w in rows])
    assume(sessions.n_observed)
    counts = Counter()
    for row, weight in rows:
        held = {
            tuple(row[click] for click in clicks)
            for size in range(1, (longest or len(row)) + 1)
            for clicks in combinations(range(len(row)), size)
            if all(b - a <= (gap or len(row)) for a, b in pairwise(clicks))
        }
        counts.update({pattern: weight for pattern in held if None not in pattern})
    expected = {key: n for key, n in counts.items() if 5 * n >= sessions.weights.sum()}
    found = sequential_patterns(sessions, 0.2, longest, max_gap=gap)
    assert dict(zip(found["pattern"], found["count"], strict=True)) == expected


def test_a_session_counts_once_and_a_repeat_needs_two_views():
    sessions = Sequences.from_lists([list("ABAB"), list("AB"), list("BA"), list("C")])
    rules = by_rule(sequence_rules(sessions, 0.25, 2), ["count", "confidence", "lift"])
    assert rules[("A",), "B"] == [2, 2 / 3, (2 / 3) / (3 / 4)]
    assert rules[("A",), "A"] == [1, 1 / 3, (1 / 3) / (3 / 4)]


@pytest.mark.parametrize("find", [association_rules, sequence_rules])
def test_a_rule_exactly_on_both_thresholds_is_kept(find):
    sessions = Sequences.from_lists([["A", "B"], ["A"], ["C"]], weights=[7, 18, 75])
    assert (("A",), "B") in by_rule(find(sessions, 0.07, min_confidence=0.28), ["count"])


@pytest.mark.parametrize("find", [association_rules, sequence_rules])
@pytest.mark.parametrize("support", [0.5, 1])
def test_no_rule_is_an_empty_table(find, support):
    rules = find(Sequences.from_lists([["A"], ["B"]]), support)
    assert rules.empty
    assert {"antecedent", "consequent", "support", "confidence", "lift"} <= set(rules)


def test_consequent_and_length_select_rules(weighted_and_repeated):
    sessions, _ = weighted_and_repeated
    rules = association_rules(sessions, consequent="b", max_length=2)
    assert set(by_rule(rules, ["count"])) == {((page,), "b") for page in "acd"}
    with pytest.raises(ValueError, match="There is no area 'z'"):
        association_rules(sessions, consequent="z")


@pytest.mark.parametrize("find", [association_rules, sequence_rules])
@pytest.mark.parametrize("pages", [18, 60])
def test_a_search_too_large_for_memory_is_refused(find, pages):
    sessions = Sequences.from_lists([list(range(pages)) * 2] * 3)
    with pytest.raises(ValueError, match="Raise min_support or lower max_length"):
        find(sessions)
    assert len(find(sessions, max_length=2)) >= pages * (pages - 1)


def test_a_long_run_of_one_page_is_no_explosion():
    assert len(sequential_patterns(Sequences.from_lists([["A"] * 500]))) == 500


@pytest.mark.parametrize(
    "options", [{"min_support": 5}, {"min_confidence": 30}, {"max_length": 1}, {"max_gap": 0}]
)
def test_bad_arguments_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        sequence_rules(Sequences.from_lists([["A", "B"]]), **options)


def uniform_sessions(n, length, n_pages):
    codes = np.random.default_rng(0).integers(n_pages, size=n * length)
    return Sequences(codes, np.arange(n + 1) * length, range(n_pages))


@pytest.mark.parametrize("search", [association_rules, sequence_rules])
def test_an_oversized_search_is_refused_after_a_small_part_of_its_work(search, monkeypatch):
    extend, work = pattern_growth._Search.extend, []

    def counted(*arguments):
        step = extend(*arguments)
        work.append(step.work)
        return step

    monkeypatch.setattr(pattern_growth._Search, "extend", counted)
    with pytest.raises(ValueError, match="Raise min_support"):
        search(uniform_sessions(20_000, 40, 30), 0.01)
    # A million patterns, each in 200 sessions or more, would take billions.
    assert sum(work) < 2e8


def test_the_estimate_is_near_the_size_of_the_search(monkeypatch):
    sessions, estimate, found = uniform_sessions(30_000, 10, 6), pattern_growth._Search.estimate, []

    def noted(*arguments):
        found.append(estimate(*arguments))
        return found[0]

    monkeypatch.setattr(pattern_growth._Search, "estimate", noted)
    monkeypatch.setattr(pattern_growth, "_BEFORE_ESTIMATE", 0)
    n_patterns = len(sequential_patterns(sessions, 0.005))
    assert found == [pytest.approx(n_patterns / pattern_growth.MAX_PATTERNS, rel=0.25)]
