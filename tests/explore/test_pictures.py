from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.patches import FancyArrowPatch

from clickstream_mhmm import Sequences, explore, plots

AWKWARD = ["$x^$", "<b>", "/a/very/long/path/to/some/page.html", "=1+1"]


def site(pages):
    rng = np.random.default_rng(pages)
    moves = rng.dirichlet(np.full(pages, 3 / pages), pages)
    clicks = rng.integers(pages, size=(400, 6))
    for t in range(1, 6):
        clicks[:, t] = [rng.choice(pages, p=moves[page]) for page in clicks[:, t - 1]]
    names = np.array([*AWKWARD, *(f"Area number {page}" for page in range(4, pages))])
    return Sequences.from_lists(names[clicks])


def drawn_texts(figure):
    """The words and numbers inside the first panel, with where they landed."""
    FigureCanvasAgg(figure).draw()
    return [(text.get_text(), text.get_window_extent()) for text in figure.axes[0].texts]


def arrows(figure):
    return [patch for patch in figure.axes[0].patches if isinstance(patch, FancyArrowPatch)]


@pytest.mark.parametrize("pages", [4, 7, 17])
def test_no_two_labels_overlap(pages):
    sessions = site(pages)
    matrix = explore.lag_matrices(sessions, 1)[1]
    for figure in (
        plots.transition_graph(matrix),
        plots.transition_heatmap({"one": matrix, "two": matrix}),
        plots.page_graph(explore.odds_ratio_graph(sessions, 1)),
    ):
        texts = drawn_texts(figure)
        assert len(texts) >= pages
        assert not [(a, b) for (a, p), (b, q) in combinations(texts, 2) if p.overlaps(q)]


def test_the_transition_graph_shows_the_moves_from_the_threshold_up():
    sessions = Sequences.from_lists(map(list, ["AA", "AB", "AC", "BA"]), weights=[85, 10, 5, 1])
    figure = plots.transition_graph(explore.lag_matrices(sessions, 1)[1])
    assert len(arrows(figure)) == 2
    numbers = {text for text, _ in drawn_texts(figure)} - set("ABC")
    assert numbers == {".85", ".10", "1", ".00", "–"}


def test_opposite_arrows_share_a_line_and_the_bolder_width():
    graph = nx.DiGraph([("A", "B", {"estimate": np.inf}), ("B", "A", {"estimate": 1})])
    graph.add_edge("B", "C", estimate=1)
    thin, bold = arrows(plots.page_graph(graph))
    assert bold.get_linewidth() > thin.get_linewidth()


def test_labels_stay_text_in_the_charts():
    sessions = site(4)
    for figure in (
        plots.entries_and_exits(explore.exit_probabilities(sessions)),
        plots.odds_ratio_intervals(explore.odds_ratios(sessions)),
        plots.top_rules(explore.association_rules(sessions)),
    ):
        FigureCanvasAgg(figure).draw()
        assert any("$x^$" in label.get_text() for label in figure.axes[0].get_yticklabels())
