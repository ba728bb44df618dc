from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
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


def test_the_best_predictor_of_each_page_is_bold_and_a_lone_arrow_has_its_own_colour():
    graph = nx.DiGraph()
    edges = [("A", "B", 1), ("B", "A", 1), ("C", "B", 2)]
    graph.add_weighted_edges_from(edges, weight="estimate")
    figure = plots.page_graph(graph, order="CAB", best_predictors=True)
    names = dict(drawn_texts(figure))
    assert list(names) == ["C", "A", "B"]

    def ends(arrow):
        """The names nearest to its tail and to its head."""
        points = arrow.get_transform().transform(arrow.get_path().vertices)[[0, -2]]
        return "".join(min(names, key=lambda n: np.hypot(*names[n].p0 - p)) for p in points)

    mutual, lone, *bold = arrows(figure)
    assert ends(lone) == "CB" and lone.get_edgecolor() != mutual.get_edgecolor()
    assert sorted(map(ends, bold)) == ["BA", "CB"]
    assert all(arrow.get_linewidth() > lone.get_linewidth() for arrow in bold)
    with pytest.raises(ValueError, match="each page of the graph once"):
        plots.page_graph(graph, order="AB")


def test_pages_that_go_together_are_neighbours():
    visits = {"AXH": 30, "BYH": 30, "CZH": 30, "AH": 5, "YH": 5, "CBH": 5}
    sessions = Sequences.from_lists(map(list, visits), weights=list(visits.values()))
    order = explore.page_order(sessions)
    assert sorted(order) == list("ABCHXYZ")  # H is in every visit, and has no correlation
    assert [abs(order.index(a) - order.index(b)) for a, b in ("AX", "BY", "CZ")] == [1, 1, 1]


def test_labels_stay_text_in_the_charts():
    sessions = site(4)
    for figure in (
        plots.entries_and_exits(explore.exit_probabilities(sessions)),
        plots.odds_ratio_intervals(explore.odds_ratios(sessions)),
        plots.top_rules(explore.association_rules(sessions)),
    ):
        FigureCanvasAgg(figure).draw()
        assert any("$x^$" in label.get_text() for label in figure.axes[0].get_yticklabels())


def test_rules_without_order_have_their_own_arrow():
    sessions = Sequences.from_lists([list("ABC")])
    for find, name in (
        (explore.association_rules, "A, B ⇒ C"),
        (explore.sequence_rules, "A → B → C"),
    ):
        labels = plots.top_rules(find(sessions)).axes[0].get_yticklabels()
        assert name in [label.get_text() for label in labels]


def test_no_rules_and_no_pairs_still_make_a_picture():
    sessions = Sequences.from_lists([["A"]])
    for figure in (
        plots.top_rules(explore.association_rules(sessions)),
        plots.odds_ratio_intervals(explore.odds_ratios(sessions)),
    ):
        figure.draw_without_rendering()
        assert not figure.axes[0].get_yticklabels()


def test_of_many_odds_ratios_the_highest_and_the_lowest_are_drawn():
    pairs = explore.odds_ratios(site(7))
    (axes,) = plots.odds_ratio_intervals(pairs, most=6).axes
    assert (
        axes.lines[1].get_xdata().tolist() == pairs.odds_ratio.iloc[[0, 1, 2, 3, -2, -1]].tolist()
    )


def test_a_page_that_nobody_leaves_has_a_dash_in_its_node():
    moves = pd.DataFrame([[0.5, 0.5], [np.nan, np.nan]], [*"AB"], [*"AB"])
    assert {text for text, _ in drawn_texts(plots.transition_graph(moves))} == {*"AB–", ".50"}


def test_the_bars_of_route_shapes_are_weighted_shares():
    sessions = Sequences.from_lists(map(list, ["AB", "ABA"]), weights=[3, 1])
    panels = plots.route_shares(explore.route_shapes(sessions)).axes
    widths = [axes.containers[0].datavalues.tolist() for axes in panels]
    assert widths == [[0.75, 0.25, 0.25, 0.25], [0.75, 0, 0, 0.25]]
