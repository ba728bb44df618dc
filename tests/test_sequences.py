import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clickstream_mhmm import Sequences

sessions = st.lists(st.lists(st.sampled_from(["a", "b", "", 3, None]), min_size=1), max_size=8)


@given(sessions)
def test_lists_come_back_unchanged(rows):
    data = Sequences.from_lists(rows)
    assert data.to_lists() == rows
    assert data[::-2].to_lists() == rows[::-2]
    assert data.with_length(2, 3).to_lists() == [row for row in rows if 2 <= len(row) <= 3]


def test_n_counts_weighted_observed_clicks():
    data = Sequences.from_lists([["a", None, "b"], [np.nan, "a"]], weights=[2, 0.5])
    assert data.n_observed == 4.5
    assert data.symbol_counts().to_dict() == {"a": 2.5, "b": 2}


def test_a_selection_keeps_its_covariates_and_weights():
    data = Sequences.from_lists([[1], [2], [3]], covariates={"x": list("pqr")}, weights=[1, 2, 3])
    chosen = data[data.covariates.x != "q"]
    assert chosen.covariates.x.to_dict() == {0: "p", 2: "r"}
    assert chosen.weights.tolist() == [1, 3]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sessions": [["a"], []]}, "Session 1 has no clicks"),
        ({"sessions": ["Home", "Info"]}, "list of pages"),
        ({"sessions": [["a", "z"]], "symbols": ["a"]}, "Unknown symbol 'z'"),
        ({"sessions": [[1, "1"]]}, "occurs twice"),
        ({"sessions": [["a"]], "weights": [-1]}, "not negative"),
        ({"sessions": [["a"]], "weights": [1, 1]}, "Expected 1 weights"),
        ({"sessions": [["a"]], "covariates": {"x": [1, 2]}}, "Expected 1 rows"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Sequences.from_lists(**arguments)


@given(sessions)
def test_positions_count_from_zero_in_each_session(rows):
    expected = [position for row in rows for position in range(len(row))]
    assert Sequences.from_lists(rows).position_of_click.tolist() == expected


def test_only_a_covariate_with_many_numbers_is_cut_into_quartiles():
    covariates = {"age": range(24), "month": [*range(12)] * 2, "id": map(str, range(24))}
    data = Sequences.from_lists([["a"]] * 24, covariates=covariates)
    assert data.levels("age").value_counts().tolist() == [6] * 4
    assert [data.levels(name).nunique() for name in ("month", "id")] == [12, 24]
    with pytest.raises(ValueError, match="no covariate 'town'; they have 'age'"):
        data.levels("town")


def test_a_table_of_sessions_shows_the_path_first():
    page = Sequences.from_lists(
        [["a", "b"]], covariates={"device": ["PC"], "path": ["own"]}
    )._repr_html_()
    assert page.index("a → b") < page.index("PC") < page.index("own")
