import re
from itertools import pairwise, product

import numpy as np
import pandas as pd
import pytest

from clickstream_mhmm import Sequences, fit_mmm, load_sessions, plots
from clickstream_mhmm.models import MHMM
from clickstream_mhmm.models.profiles.contrasts import area_name
from clickstream_mhmm.models.profiles.describing import (
    describe_profiles,
    profiles_of,
    visitor_findings,
    visitor_mix,
)
from clickstream_mhmm.notebook import Analysis

# Cluster 0 sees only a and b, and cluster 1 only c, so that every share can be counted.
MODEL = MHMM(
    [[1.0]] * 2, [[[1.0]]] * 2, [[[0.5, 0.5, 0]], [[0, 0, 1.0]]], symbols=["a", "b", "<c>"]
)
SESSIONS = Sequences.from_lists(
    [list("aab"), ["a", None, "a"], list("bababa"), ["<c>", "<c>"]],
    weights=[300, 200, 100, 400],
    covariates={"device": ["PC", "PC", "PC", "phone"]},
)


def test_profiles_equal_counts_by_hand():
    first, second = describe_profiles(MODEL, SESSIONS, ["device"])
    assert (first.share, first.mean_clicks, first.certainty) == pytest.approx((0.6, 3.5, 1))
    assert first.areas["a"] == pytest.approx(13 / 19)
    assert (first.entries["a"], first.exits["b"]) == pytest.approx((5 / 6, 1 / 2))
    paths = {"a → b": 3 / 6, "a only": 2 / 6, "b → a → b → a → …": 1 / 6}
    assert first.paths.to_dict() == pytest.approx(paths)
    assert (first.name, second.name) == ("Views a, avoids <c>", "Views <c>, avoids a")
    words = second._repr_markdown_()
    assert "on phone (100%, against 40% overall)" in words
    assert "<c>" not in words and "(0%)" not in words


def test_a_whole_number_stays_whole_beside_a_covariate_of_fractions():
    sessions = SESSIONS.with_covariates({"floor": [1, 1, 1, 3], "zoom": [0.5, 0.5, 0.5, 1.5]})
    words = describe_profiles(MODEL, sessions, ["floor", "zoom"])[1].lines["Who they are"]
    assert "with floor 3 (" in words and "with zoom 1.5 (" in words


@pytest.mark.parametrize(
    "pair",
    [
        [True, False],
        [7, 8],
        [0.5, np.nan],
        ["x", 3],
        [None, None],
        pd.array([1, None], "Int64"),
        pd.to_datetime(["2024-03-01", "2024-04-01"], utc=True),
    ],
)
def test_a_covariate_of_any_type_is_described_and_drawn(pair):
    sessions = SESSIONS.with_covariates(
        {"x": pd.Series(pair).array[[0, 0, 0, 1]], "y": [1, 2, 3, 4]}
    )
    traits = describe_profiles(MODEL, sessions, ["x", "y"])[0].traits
    told = traits.share[traits.index.get_level_values("covariate") == "x"].tolist()
    assert told == ([1] if pd.notna(pair[1]) else [])  # a lone level says nothing
    assert visitor_mix(sessions, ["y"]) == {"y": "4 (40%), 1 (30%) and 2 (20%)"}
    n_levels = len(set(map(str, pair)))
    assert len(plots.covariate_mix(MODEL, sessions, "x").axes[0].containers[0]) == n_levels
    assert len(plots.index_plot(sessions, by="x").axes) == n_levels


def test_a_few_sessions_are_not_described_by_their_noise():
    profile = describe_profiles(MODEL, SESSIONS.with_weights(np.ones(4)), ["device"])[1]
    assert "no large and clear difference from the others" in profile._repr_markdown_()


def test_an_empty_cluster_is_described_as_such():
    words = describe_profiles(MODEL, SESSIONS[:3], ["device"])[1]._repr_markdown_()
    assert "No session" in words and "nan" not in words


def names_of(lengths, seconds):
    """The names of groups that view the same areas alike, and are known for certain."""
    rng, n = np.random.default_rng(0), len(lengths)
    group = np.repeat(range(n), 300)
    rows = [rng.choice(list("abcd"), lengths[k] + rng.integers(3)) for k in group]
    stays = [
        seconds[k] * rng.lognormal(0, 0.1, len(row)) for k, row in zip(group, rows, strict=True)
    ]
    model = MHMM([[1.0]] * n, [[[1.0]]] * n, [[[0.25] * 4]] * n, symbols="abcd")
    sessions = Sequences.from_lists(rows, stays=stays)
    return [one.name for one in profiles_of(model, sessions, np.eye(n)[group], [], assigned=True)]


def test_profiles_that_differ_only_in_pace_or_length_are_named_by_it():
    assert names_of([5] * 3, [3, 30, 300]) == [
        "Moves on quickly",
        "Keeps a middling pace",
        "Lingers on pages",
    ]
    assert names_of([3, 10, 20], [9] * 3)[::2] == ["Makes short visits", "Makes long visits"]
    # Only a third of all sessions can be long, which is two in three of this profile's.
    assert names_of([3, 20], [9, 9])[1] == "More often makes long visits"


@pytest.mark.parametrize("seconds", [[2, 4, 8, 16, 32, 64], [9] * 6])
def test_no_two_profiles_share_a_name(seconds):
    names = names_of([5] * 6, seconds)
    assert len(set(names)) == 6
    assert any("cluster" in name for name in names) == (len(set(seconds)) == 1)


@pytest.mark.parametrize(
    ("rows", "name"),
    [
        ({"ab": 90, "ba": 10}, "Starts at a"),
        ({"ab": 52, "ba": 48}, "More often starts at a"),
    ],
)
def test_a_plain_name_holds_for_most_of_the_profile(rows, name):
    assert first_name(rows, {"ab": 4, "ba": 96}).startswith(name)


@pytest.mark.parametrize(("n_viewing", "name"), [(5, "Avoids c"), (21, "Less often views c")])
def test_an_area_is_avoided_only_if_hardly_any_view_it(n_viewing, name):
    own = {"abab": 100 - n_viewing, "acab": n_viewing}
    assert name.lower() in first_name(own, {"acab": 50, "abcb": 50}).lower()


def first_name(own, others):
    """The name of the first of two groups, each given as the percent of sessions of each path."""
    weights = 10 * np.array([*own.values(), *others.values()])
    sessions = Sequences.from_lists(map(list, [*own, *others]), symbols="abc", weights=weights)
    model = MHMM([[1.0]] * 2, [[[1.0]]] * 2, [[[1 / 3] * 3]] * 2, symbols="abc")
    group = np.repeat([0, 1], [len(own), len(others)])
    return profiles_of(model, sessions, np.eye(2)[group], [], assigned=True)[0].name


def test_a_channels_label_is_told_in_plain_words():
    rows = [["look", "save"], ["look", "look"], ["look", "save"]]
    sessions = Sequences.from_lists(
        [["a", "a"]] * 3, weights=[5000, 5000, 1], channels={"action": rows}
    )
    shown = {"channels": {"action": [[[0.5, 0.5]]] * 2}, "channel_symbols": {"action": rows[0]}}
    model = MHMM([[1.0]] * 2, [[[1.0]]] * 2, [[[1.0]]] * 2, symbols="a", **shown)
    savers, others = profiles_of(model, sessions, np.eye(2)[[0, 1, 1]], [], assigned=True)
    assert savers.name == "Has the action “save”"
    assert others.name == "Avoids the action “save”"
    assert "under 0.1% have the action “save”" in others.sentence and "only" not in others.sentence


def test_rare_pages_and_many_countries_give_no_findings_by_chance():
    rng = np.random.default_rng(0)
    country = {"country": rng.integers(40, size=5000).astype(str)}
    sessions = Sequences.from_lists(rng.integers(200, size=(5000, 8)), covariates=country)
    assert visitor_findings(sessions, ["country"]) == []


def test_the_scale_of_survey_weights_makes_no_findings():
    rng = np.random.default_rng(0)
    country = {"country": rng.integers(5, size=300).astype(str)}
    sessions = Sequences.from_lists(rng.integers(9, size=(300, 4)), covariates=country)
    assert visitor_findings(sessions.with_weights(np.full(300, 100.5)), ["country"]) == []
    assert visitor_findings(sessions.with_weights(np.full(300, 100)), ["country"])


# What a session's areas must do, by the words of a description.
DEEDS = {
    "view (.*)": lambda row, area: area in row,
    "start at (.*)": lambda row, area: row[0] == area,
    "end at (.*)": lambda row, area: row[-1] == area,
    "go from (.*) to (.*)": lambda row, *move: move in pairwise(row),
    r"make over (\d+) clicks": lambda row, n: len(row) > int(n),
    r"make at most (\d+) clicks": lambda row, n: len(row) <= int(n),
    "keep to one area": lambda row: len(set(row)) == 1,
    "step to another area and straight back": lambda row: any(
        a == c != b for a, b, c in zip(row, row[1:], row[2:], strict=False)
    ),
}


@pytest.mark.parametrize(
    ("file", "reading", "n_clusters"),
    [
        ("eshop_clothing_2008.csv.gz", {"page": "page 1 (main category)"}, 4),
        ("sepsis.csv.gz", {"session": "case_id", "page": "activity"}, 3),
        ("nasa_1995-08-01.tsv.gz", {}, 2),
    ],
)
def test_every_contrast_and_name_is_true_of_real_sessions(real_data, file, reading, n_clusters):
    data = load_sessions(real_data / file, **reading)
    sessions = data.sessions.with_length(2)
    fit = fit_mmm(sessions, n_clusters, n_init=2)
    cluster = fit.model.predict(sessions).to_numpy()
    rows = [list(map(area_name, row)) for row in sessions.to_lists()]
    n_checked = 0
    for profile in Analysis(data, fit).profiles:
        for contrast, (words, deed) in product(profile.contrasts, DEEDS.items()):
            if found := re.fullmatch(words, contrast.habit.deed):
                does = np.array([deed(row, *found.groups()) for row in rows])
                own, others = (does[(cluster == profile.cluster) == side].mean() for side in (1, 0))
                assert (contrast.share, contrast.others) == pytest.approx((own, others))
                assert "often" in contrast.name or own >= 0.75 or own <= 0.1
                n_checked += 1
    assert n_checked >= n_clusters
