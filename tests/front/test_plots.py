import shutil
import subprocess
from itertools import combinations

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.image import imread
from matplotlib.patches import FancyArrowPatch, Wedge
from matplotlib.text import Text

from clickstream_mhmm import Sequences, fit_mhmm, fit_mmm, plots, time_in_states
from clickstream_mhmm.models import MHMM, MMM
from clickstream_mhmm.plots.style import wrapped
from clickstream_mhmm.plots.transitions import pooled

HOSTILE = ["$x^$", "<b>", "=1+1", "_a/very/long/path/that/goes/on/and/on.html"]


def random_models(n_states, n_symbols):
    rng = np.random.default_rng(n_symbols)
    symbols = [*HOSTILE, *(f"area {i}" for i in range(n_symbols - 4))]

    def rows(n, size, spread=1.0):
        return rng.dirichlet([spread] * size, n)

    hidden = MHMM(
        [rows(1, s)[0] for s in n_states],
        [rows(s, s) for s in n_states],
        [rows(s, n_symbols, 0.3) for s in n_states],
        symbols=symbols,
    )
    chains = [rows(n_symbols, n_symbols) for _ in n_states]
    regions = pd.DataFrame({"$region^$": rng.choice(symbols, 300)})
    sessions = hidden.sample(rng.integers(2, 45, 300), 0, regions)
    return hidden, MMM(rows(len(n_states), n_symbols), chains, symbols=symbols), sessions


def overlapping_labels(figure):
    figure.draw_without_rendering()
    texts = [text for axes in figure.axes for text in [*axes.texts, axes.title]]
    texts += [text for axes in figure.axes if axes.axison for text in axes.get_yticklabels()]
    level = [text for text in texts if text.get_text() and text.get_rotation() == 0]
    boxes = [(text.get_text(), text.get_window_extent().padded(-1)) for text in level]
    return [(a, b) for (a, box), (b, other) in combinations(boxes, 2) if box.overlaps(other)]


@pytest.mark.parametrize(
    ("n_states", "n_symbols"), [((1,), 4), ((5, 4, 3, 2, 2, 1, 5), 17), ((6, 2), 7)]
)
def test_model_pictures_hold_any_size_and_any_label(n_states, n_symbols):
    hidden, chains, sessions = random_models(n_states, n_symbols)
    before = dict(mpl.rcParams.items())
    for figure in (
        plots.state_graphs(hidden),
        plots.cluster_sizes(hidden, sessions),
        plots.covariate_mix(hidden, sessions, "$region^$"),
        plots.session_posterior(hidden, sessions, int(sessions.lengths.argmax())),
        plots.initial_probabilities(chains),
        plots.transition_matrices(chains, [0]),
        plots.session_lengths(sessions),
        plots.symbol_shares(sessions),
    ):
        assert overlapping_labels(figure) == []
    assert dict(mpl.rcParams.items()) == before


def test_pies_show_the_emissions_in_the_colours_of_the_areas():
    model = MHMM([[1.0]], [[[1.0]]], [[[0.25, 0.7, 0.03, 0.02]]], symbols="abcd")
    wedges = plots.state_graphs(model).findobj(Wedge)
    assert [(w.theta2 - w.theta1) / 360 for w in wedges] == pytest.approx([0.7, 0.25, 0.05])
    colours = plots.symbol_colours("dcba")
    drawn = [mpl.colors.to_hex(wedge.get_facecolor()).upper() for wedge in wedges[:2]]
    assert drawn == [colours["b"], colours["a"]]


def test_seventeen_areas_get_seventeen_colours():
    assert len(set(plots.symbol_colours(range(17)).values())) == 17


def test_each_move_from_the_least_up_has_an_arrow_with_its_number_on_it():
    moves = [[0.7, 0.27, 0.03], [0.11, 0.5, 0.39], [0.0, 0.0, 1.0]]
    (axes,) = plots.state_graphs(MHMM([[1, 0, 0]], [moves], [np.eye(3)], symbols="abc")).axes
    at = {text.get_text(): np.array(text.get_position()) for text in axes.texts}
    curves = [arrow.get_path().vertices for arrow in axes.findobj(FancyArrowPatch)]
    assert len(curves) == 6 and "0.03" not in at

    def nearest_state(point):
        return min(range(3), key=lambda state: np.linalg.norm(at[str(state)] - point))

    for source, target in np.argwhere(np.array(moves) >= 0.05):
        label = at[f"{moves[source][target]:.2f}"]
        curve = min(curves, key=lambda curve: np.linalg.norm(curve - label, axis=1).min())
        assert (nearest_state(curve[0]), nearest_state(curve[-4])) == (source, target)


def words_of(figure):
    figure.draw_without_rendering()
    return " ".join(text.get_text().replace("\n", " ") for text in figure.findobj(Text))


def test_states_that_are_rarely_left_still_get_their_arrows():
    moves = [[0.98, 0.0195, 0.0005], [0.004, 0.996, 0], [0, 0, 1]]
    hidden = MHMM([[1, 0, 0]], [moves], [np.eye(3)], symbols="abc")
    for model, loops in (hidden, 3), (MMM([[1, 0, 0]], [moves], symbols="abc"), 0):
        figure = plots.state_graphs(model)
        assert len(figure.findobj(FancyArrowPatch)) == 2 + loops
        assert all(words in words_of(figure) for words in ("0.02", "0.004", "not drawn: 0.001"))
        assert len(plots.state_graphs(model, least=0.05).findobj(FancyArrowPatch)) == loops


@pytest.mark.parametrize(("n_states", "n_symbols"), [((16,), 16), ((2,) * 10, 17), ((3, 50), 300)])
def test_large_models_keep_their_words_apart_and_their_arrows_few(n_states, n_symbols):
    hidden, chains, _ = random_models(n_states, n_symbols)
    stays = [np.full((s, 2), 30) for s in n_states]
    more = {"stays": stays, "exits": [np.full(s, 0.1) for s in n_states]}
    more |= {"channels": {"again": hidden.emission}, "back": [0.1] * len(n_states)}
    for model in MHMM(**hidden.arguments() | more), chains:
        figure = plots.state_graphs(model)
        assert overlapping_labels(figure) == []
        for axes, size in zip(figure.axes, model.n_states, strict=True):
            assert 0 < len(axes.findobj(FancyArrowPatch)) <= max(20, 2.5 * min(size, 50))
        colours = [p.get_facecolor() for legend in figure.legends for p in legend.get_patches()]
        assert len(set(colours)) == len(colours) <= 22


def test_pooled_pages_move_as_their_visits_say():
    moves = pd.DataFrame([[0.5, 0.2, 0.3], [1, 0, 0], [0, 0.5, 0.5]], [*"abc"], [*"abc"])
    found = pooled(moves, pd.Series([6, 3, 1]), pd.Series([True, False, False]))
    assert found.to_dict("index") == {
        "a": {"a": 0.5, "(2 others)": 0.5},
        "(2 others)": {"a": 0.75, "(2 others)": 0.25},
    }


@given(st.sets(st.text("ab /", max_size=70), max_size=8), st.integers(8, 30), st.integers(1, 3))
@settings(max_examples=100, derandomize=True, deadline=None)
def test_labels_fit_and_never_look_alike(labels, width, lines):
    labels |= {f"{'x' * 60}{middle}{'x' * 60}" for middle in "12"}
    texts = wrapped(labels, width, lines).values()
    assert len(set(texts)) == len(labels)
    assert all(text.count("\n") < lines for text in texts)
    assert max(len(line) for text in texts for line in text.split("\n")) <= width + 4


def test_a_plain_savefig_keeps_long_labels_whole_and_inside(tmp_path):
    areas = [f"Products for {who} & kids, on sale" for who in ("men", "women")]
    model = MMM([[0.5, 0.5]], [[[0.5, 0.5], [0.1, 0.9]]], symbols=areas)
    sessions = model.sample([5] * 20, 0)
    for figure in (
        plots.state_graphs(model),
        plots.transition_matrices(model),
        plots.transition_graph(model.tables(0).transition),
        plots.symbol_shares(sessions),
        plots.index_plot(sessions, model),
    ):
        assert all(area in words_of(figure) for area in areas)
        figure.savefig(tmp_path / "picture.png")
        pixels = imread(tmp_path / "picture.png")
        assert pixels[[0, -1]].min() == pixels[:, [0, -1]].min() == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("label", ["首页", "ⓐⓑ"])  # Matplotlib brings a font for the second
def test_an_installed_font_is_used_for_a_script_that_the_default_lacks(tmp_path, label):
    has_chinese = shutil.which("fc-list") and subprocess.check_output(["fc-list", ":charset=9996"])
    if label == "首页" and not has_chinese:
        pytest.skip("needs a font with Chinese characters")
    sessions = Sequences.from_lists([[label, "Café"]])
    for figure in plots.symbol_shares(sessions), plots.index_plot(sessions):
        for name in "picture.png", "picture.pdf":
            figure.savefig(tmp_path / name)  # warns of any glyph that it lacks
        assert label in words_of(figure)


@pytest.fixture(scope="module")
def fit():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(size=400), "device": rng.choice(["PC", "TV"], 400)})
    truth = MHMM(
        [[1], [1]],
        [[[1]], [[1]]],
        [[[0.8, 0.2]], [[0.2, 0.8]]],
        symbols="ab",
        coefficients=[[0, 0], [0, 1], [0, -1]],
        covariates=table,
    )
    return fit_mhmm(truth.sample([10] * 400, 0, table), (2, 1), covariates=["age", "device"])


def test_the_coefficient_plot_and_predicted_shares_draw_their_tables(fit):
    (axes,), table = plots.coefficients(fit, 0.9).axes, fit.coefficient_table(0.9).iloc[1:]
    assert [text.get_text() for text in axes.get_yticklabels()] == ["age", "device[TV]"]
    assert axes.lines[-1].get_xdata().tolist() == table["estimate"].tolist()
    ends = [segment[:, 0].tolist() for segment in axes.collections[0].get_segments()]
    assert ends == table[["lower", "upper"]].to_numpy().tolist()
    lines = plots.predicted_shares(fit, "age").axes[0].lines
    assert np.allclose([line.get_ydata() for line in lines], fit.predicted_shares("age").T)
    bars = plots.predicted_shares(fit, "device").axes[0].containers
    assert np.allclose([bar.datavalues for bar in bars], fit.predicted_shares("device").T)


def test_given_names_are_in_every_picture(fit):
    k = fit.model.n_states.index(2)
    names = {"clusters": ["Buyers", "Readers"], "symbols": {"a": "Shop"}}
    named = fit.renamed(states={k: ["calm", "busy"]}, **names)
    chains, sessions = fit_mmm(fit.sessions, 2).model.renamed(**names), fit.sessions
    for figure, more in (
        (plots.state_graphs(named.model), ["Shop", "calm"]),
        (plots.index_plot(sessions, named.model, hidden=True), ["Shop", "calm"]),
        (plots.distribution_plot(sessions, named.model, by="age", hidden=True), ["Shop", "calm"]),
        (plots.session_posterior(named.model, sessions), ["Shop", "calm"]),
        (plots.cluster_sizes(named.model, sessions), []),
        (plots.covariate_mix(named.model, sessions, "device"), []),
        (plots.coefficients(named), []),
        (plots.predicted_shares(named, "device"), []),
        (plots.state_graphs(chains), ["Shop"]),
        (plots.initial_probabilities(chains), ["Shop"]),
        (plots.transition_matrices(chains), ["Shop"]),
    ):
        words = words_of(figure)
        assert "Cluster" not in words and all(w in words for w in [*names["clusters"], *more])
    assert "Shop" in words_of(plots.fit_check(named))
    assert ("Buyers", "Shop") in time_in_states(named.model, sessions).index


def test_clusters_are_chosen_by_number_or_by_name(fit):
    model = fit.model.renamed(clusters=["Buyers", "Readers"])
    for cluster in 1, "Readers":
        (axes,) = plots.state_graphs(model, [cluster]).axes
        assert axes.get_title().startswith("Readers")
    for clusters in [], [2], ["Others"]:
        with pytest.raises(ValueError, match="one of 0, 'Buyers', 1, 'Readers'"):
            plots.state_graphs(model, clusters)


def test_a_coefficient_without_bound_is_named_and_not_drawn():
    rows = [list("aaab")] * 60 + [list("cccd")] * 40
    sessions = Sequences.from_lists(rows, covariates={"side": [row[0] for row in rows]})
    figure = plots.coefficients(fit_mhmm(sessions, (1, 1), covariates=["side"]))
    assert "no bound" in words_of(figure) and not len(figure.axes[0].lines[-1].get_xdata())


def test_a_key_keeps_its_place_when_the_page_is_cropped(tmp_path):
    figure, gaps = plots.index_plot(Sequences.from_lists([["a", "b"]])), []

    def measure(_):
        gaps.append(figure.axes[0].bbox.y0 - figure.legends[0].get_window_extent().y0)

    figure.canvas.mpl_connect("draw_event", measure)
    figure.savefig(tmp_path / "picture.png", pad_inches=1)
    assert len(gaps) > 1 and gaps[-1] == pytest.approx(gaps[-2], abs=1)


def test_a_covariates_bars_count_the_sessions_without_it_too():
    model = MMM([[1, 0], [0, 1]], [np.eye(2)] * 2, symbols="ab")
    table = {"device": ["PC", None, "TV"]}
    sessions = Sequences.from_lists([["a"], ["a"], ["b"]], covariates=table, weights=[3, 1, 4])
    first, second = plots.covariate_mix(model, sessions, "device").axes
    assert [text.get_text() for text in first.get_yticklabels()] == ["PC", "TV", "unknown"]
    assert first.containers[0].datavalues.tolist() == [0.75, 0, 0.25]
    assert second.lines[0].get_xdata().tolist() == [3 / 8, 4 / 8, 1 / 8]
