"""Index and distribution plots, read back from what they draw."""

from itertools import groupby

import numpy as np
import pytest
from matplotlib.colors import to_hex

from clickstream_mhmm import MHMM, Sequences, plots

APART = MHMM(
    [[1, 0], [1]],
    [[[0, 1], [0, 1]], [[1]]],
    [[[1, 0, 0], [0, 1, 0]], [[0, 0, 1]]],
    symbols="abc",
)


def key(figure):
    return {
        to_hex(patch.get_facecolor()): text.get_text()
        for legend in figure.legends
        for patch, text in zip(legend.get_patches(), legend.get_texts(), strict=True)
    }


def bands(figure, panel=0):
    """The lines of an index plot from the top, as words, each with its share of the height."""
    words, rows = key(figure) | {"#ffffff": "."}, figure.axes[panel].images[0].get_array()
    lines = [" ".join(words[to_hex(cell)] for cell in row) for row in np.asarray(rows)]
    return [(line, len(list(run)) / len(lines)) for line, run in groupby(lines)]


@pytest.mark.parametrize(
    ("sort", "order"), [("start", [0, 1, 2]), ("end", [2, 1, 0]), ("length", [1, 0, 2])]
)
def test_lines_are_sorted_and_as_thick_as_their_weights(sort, order):
    rows = map(list, ["ba", "ac", "acb", "ba", "cc"])
    figure = plots.index_plot(Sequences.from_lists(rows, weights=[1, 2, 5, 2, 0]), sort=sort)
    lines = [("a c .", 0.2), ("a c b", 0.5), ("b a .", 0.3)]
    assert bands(figure) == [lines[position] for position in order]


def test_clusters_stand_abreast_above_their_hidden_paths():
    sessions = Sequences.from_lists([["a", "b"], ["c", None], ["a", "b"], ["a", "b"]])
    figure = plots.index_plot(sessions, APART, hidden=True)
    drawn = [bands(figure, panel)[0][0] for panel in range(4)]
    assert drawn == ["a b", "c not observed", "0 1", "0 0"]
    titles = [axes.get_title("left") for axes in figure.axes[:2]]
    assert titles == ["Cluster 0\n75%, n = 3", "Cluster 1\n25%, n = 1"]


def test_a_covariate_makes_the_panels_and_channels_are_stacked():
    sessions = Sequences.from_lists(
        [["a"], ["b"], ["c"]],
        covariates={"device": ["PC", None, "PC"]},
        channels={"event": [["view"], ["buy"], ["buy"]]},
    )
    figure = plots.index_plot(sessions, by="device")
    assert figure.axes[1].get_title("left").startswith("device: unknown")
    assert bands(figure, 0) == [("a", 0.5), ("c", 0.5)]
    assert bands(figure, 2) == [("view", 0.5), ("buy", 0.5)]
    assert len(plots.index_plot(sessions, channels=[]).axes) == 1


def test_the_distribution_is_of_the_weighted_sessions_still_going():
    figure = plots.distribution_plot(Sequences.from_lists([["a"], ["b", "a"]], weights=[3, 1]))
    (axes,), words = figure.axes, key(figure)

    def seen_at(*point):
        over = [area for area in axes.collections if area.get_paths()[0].contains_point(point)]
        return words[to_hex(over[-1].get_facecolor()[0])]

    assert [seen_at(1, 0.74), seen_at(1, 0.76), seen_at(2, 0.99)] == ["a", "b", "a"]
    assert axes.patches[0].get_data().values.tolist() == [1, 0.25]


def test_hundreds_of_labels_and_levels_are_pooled():
    rows = [[f"page {i}"] for i in range(300)]
    sessions = Sequences.from_lists(rows, None, {"town": map(str, range(300))}, range(1, 301))
    figure = plots.index_plot(sessions, by="town")
    assert set(key(figure).values()) == {*(f"page {i}" for i in range(280, 300)), "280 others"}
    assert len(figure.axes) == 12 and figure.axes[-1].get_title("left").startswith("town: 289")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hidden": True}, "need a hidden Markov model"),
        ({"model": "fit"}, "such as fit.model"),
        ({"by": "age"}, "no covariate 'age'"),
        ({"channels": ["event"]}, "no channel 'event'"),
        ({"clicks": 0}, "whole numbers"),
        ({"sort": "size"}, "sort must be"),
    ],
)
def test_what_cannot_be_drawn_is_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        plots.index_plot(Sequences.from_lists([["a"]]), **options)
