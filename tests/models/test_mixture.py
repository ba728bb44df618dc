"""Building, saving and showing models."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_cases import random_model, random_sessions

import clickstream_mhmm as cm

ONE = {"initial": [[1]], "transition": [[[1]]], "emission": [[[0.5, 0.5]]]}


@given(st.integers(0, 999), st.booleans(), st.booleans())
def test_a_saved_model_comes_back_exactly(tmp_path_factory, seed, hidden, covariates):
    rng, path = np.random.default_rng(seed), tmp_path_factory.mktemp("saved") / "model.json"
    model, sessions = (
        random_model(rng, (2, 3), 3, hidden, covariates),
        random_sessions(rng, 9, 3, 6),
    )
    model.save(path)
    loaded = cm.load_model(path)
    assert type(loaded) is type(model)
    assert loaded.score_samples(sessions).equals(model.score_samples(sessions))


def test_format_version_1_opens(tmp_path):
    (tmp_path / "m.json").write_text(
        '{"format": "clickstream_mhmm.model", "version": 1, "model": "MHMM",'
        '"initial": [[1], [1]], "transition": [[[1]], [[1]]], "emission": [[[1, 0]], [[0.5, 0.5]]],'
        '"cluster_weights": [0.5, 0.5], "symbols": ["Home", 7], "coefficients": [[0, 0], [0, 2]],'
        '"covariates": {"device": ["PC", "mobile"]}}'
    )
    sessions = cm.Sequences.from_lists([["Home"]], covariates={"device": ["mobile"]})
    expected = 1 / (1 + np.exp(2) / 2)
    assert cm.load_model(tmp_path / "m.json").predict_proba(sessions).loc[0, 0] == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": "clickstream_mhmm.model", "version": 3}', "version 3. Upgrade"),
        ('{"format": "clickstream', "not a whole file"),
        (json.dumps([1]), "not a whole file"),
    ],
)
def test_other_files_are_refused(tmp_path, text, message):
    (tmp_path / "m.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        cm.load_model(tmp_path / "m.json")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"initial": [1]}, "one array for each cluster"),
        ({"transition": [[[0.9]]]}, r"transition\[0\].*sums of 0.9"),
        ({"emission": [[[1.5, -0.5]]]}, "least entry of -0.5"),
        ({"symbols": "abc"}, r"shape \(1, 3\)"),
        ({"symbols": "aa"}, "occurs twice"),
        ({"coefficients": [[0], [1]]}, "Describe the rows by covariates="),
    ],
)
def test_bad_parameters_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        cm.MHMM(**ONE | change)


def test_sessions_are_matched_by_label_and_keep_their_index():
    model = cm.MHMM(**ONE | {"emission": [[[0.2, 0.8]]]}, symbols=["Info", "Home"])
    sessions = cm.Sequences.from_lists([["Home"]], covariates=pd.DataFrame(index=["s1"]))
    assert model.score_samples(sessions)["s1"] == pytest.approx(np.log(0.8))
    with pytest.raises(ValueError, match="Unknown symbol 'Shop'"):
        model.predict(cm.Sequences.from_lists([["Home", "Shop"]]))


def test_an_impossible_session_scores_minus_infinity_and_has_no_cluster():
    model, sessions = cm.MMM([[1, 0]], [np.eye(2)]), cm.Sequences.from_lists([[0], [0, 1]])
    assert model.score_samples(sessions).tolist() == [0, -np.inf]
    for method in model.predict, model.viterbi, model.entropy:
        with pytest.raises(ValueError, match="Session 1 has probability zero"):
            method(sessions)


def test_a_model_cannot_be_changed():
    model = cm.MHMM(**ONE)
    with pytest.raises(AttributeError):
        model.symbols = ()
    with pytest.raises(ValueError, match="read-only"):
        model.emission[0][0, 0] = 1


def test_labels_stay_text_in_html():
    covariates = {"<i>": ["<u>", "<s>"]}
    sessions = cm.Sequences.from_lists([["<em>", "a"], ["a"]], covariates=covariates)
    fit = cm.fit_mhmm(sessions, (1, 2), covariates="<i>")
    for shown in sessions, fit.model, fit.summary():
        html = shown._repr_html_()
        assert "&lt;em&gt;" in html
        assert not any(tag in html for tag in ("<em>", "<i>", "<u>"))


@pytest.mark.parametrize("name", ["mhmm_v1.json", "mmm_v1.json"])
def test_files_of_format_version_1_open_and_score_as_they_did(name):
    folder = Path(__file__).with_name("released")
    saved = json.loads((folder / "expected.json").read_bytes())
    sessions = cm.Sequences.from_lists(saved["sessions"], covariates=saved["covariates"])
    scores = cm.load_model(folder / name).score_samples(sessions)
    assert scores.tolist() == pytest.approx(saved["score_samples"][name], abs=1e-12)


def test_only_a_page_that_nobody_leaves_has_no_moves_to_show(tmp_path):
    # From "a" all three pages are equally likely, which is a finding.
    sessions = cm.Sequences.from_lists([["a", "a", "b", "a", "c"]] * 5)
    cm.fit_mmm(sessions, 1).model.save(tmp_path / "model.json")
    moves = cm.load_model(tmp_path / "model.json").known_moves(0)
    assert moves.isna().sum(axis=1).tolist() == [0, 0, 3]
    assert moves.loc["a"].tolist() == pytest.approx([1 / 3] * 3)
    by_hand = cm.MMM([[1, 0, 0]], [np.full((3, 3), 1 / 3)])
    assert by_hand.known_moves(0).notna().all(axis=None)


@pytest.mark.parametrize(("given", "shown"), [(None, "session"), ("case", "case")])
def test_the_rows_of_the_posterior_have_their_own_heading(given, shown):
    sessions = cm.Sequences.from_lists(
        [[0]], covariates=pd.DataFrame(index=pd.Index([7], name=given))
    )
    table = cm.MMM([[1]], [[[1]]]).predict_proba(sessions)
    assert (table.index.name, table.columns.name, table.index.tolist()) == (shown, "cluster", [7])


def test_new_moves_are_shown_even_for_a_page_that_the_fit_never_left():
    model = cm.fit_mmm(cm.Sequences.from_lists([[0, 1]] * 5), 1).model
    assert model.known_moves(0).loc[1].isna().all()
    assert model.changed(cluster_weights=[1]).known_moves(0).loc[1].isna().all()
    assert model.changed(transition=[np.eye(2)]).known_moves(0).loc[1].tolist() == [0, 1]
