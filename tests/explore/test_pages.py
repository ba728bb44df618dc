import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.contingency_tables import Table2x2

from clickstream_mhmm import Sequences, explore


def two_pages(both, only_a, only_b, neither, a="A", b="B"):
    rows = [[a, b], [a], [b], [None]]
    return Sequences.from_lists(rows, [a, b], weights=[both, only_a, only_b, neither])


def test_table_4_of_blanc_and_giudici():
    sessions = two_pages(3814, 1851, 17, 16845, "freeze", "pay_req")
    table = explore.contingency_table(sessions, "freeze", "pay_req")
    printed = [[3814, 1851, 5665], [17, 16845, 16862], [3831, 18696, 22527]]
    assert table.to_numpy().tolist() == printed
    pair = explore.odds_ratios(sessions).iloc[0]
    assert (round(pair["confidence_ab"], 4), round(pair["confidence_ba"], 4)) == (0.6733, 0.9956)
    arrows = explore.orient_by_confidence(explore.odds_ratio_graph(sessions))
    assert list(arrows.edges) == [("freeze", "pay_req")]


@pytest.mark.parametrize("cells", [(30, 5, 8, 40), (30, 0, 8, 40), (0, 5, 8, 0)])
def test_odds_ratio_and_interval_equal_statsmodels(cells):
    pair = explore.odds_ratios(two_pages(*cells), level=0.9).iloc[0]
    table = Table2x2(np.reshape(cells, (2, 2)) + 0.5 * (0 in cells))
    assert pair["corrected"] == (0 in cells)
    assert pair[["odds_ratio", "lower", "upper"]].tolist() == pytest.approx(
        [table.oddsratio, *table.oddsratio_confint(0.1)]
    )


def test_a_page_in_every_visit_has_no_odds_ratio_even_with_fractional_weights():
    assert explore.odds_ratios(two_pages(0.1, 0.7, 0, 0))["odds_ratio"].isna().all()


@pytest.mark.parametrize(
    "cells, options, strong",
    [
        ((300, 100, 100, 100), {}, None),  # a ratio of 3
        ((500, 100, 100, 100), {}, False),
        ((500, 100, 100, 100), {"by_lower_bound": True}, None),
        ((900, 100, 100, 100), {}, True),
        ((900, 100, 100, 100), {"by_lower_bound": True}, False),
        ((3, 1, 1, 3), {}, None),  # a ratio of 9, with 1 in its interval
        ((0, 1, 1, 10_000), {}, None),  # never seen together
    ],
)
def test_the_graph_keeps_pairs_by_its_two_thresholds(cells, options, strong):
    graph = explore.odds_ratio_graph(two_pages(*cells), **options)
    assert list(graph) == ["A", "B"]
    assert graph.get_edge_data("A", "B", {}).get("strong") is strong
    arrows = set(explore.orient_by_confidence(graph).edges)
    assert arrows == ({("A", "B"), ("B", "A")} if strong else set())


def test_rare_pages_become_missing_clicks():
    rows = [["top"], ["edge", "rare", "edge"], ["rare"] * 50, ["mid"]]
    sessions = Sequences.from_lists(rows, weights=[100, 4, 0.5, 5])
    assert explore.keep_pages(sessions).symbols == ("top", "mid")
    assert explore.keep_pages(sessions, 0, top_pages=3).symbols == ("top", "mid", "rare")
    kept = explore.keep_pages(sessions, 0.045)
    assert kept.to_lists()[1] == [None, "rare", None]
    assert kept.weights.tolist() == [100, 4, 0.5, 5]


def test_visit_table():
    start = pd.to_datetime(["1997-10-14 11:09", "1997-10-20 15:22"], utc=True)
    covariates = pd.DataFrame({"start": start, "duration": [23.0, 0], "client": "x"}, ["u", "v"])
    sessions = Sequences.from_lists([["home", "clicks", "home"], ["home"]], covariates=covariates)
    table = explore.visit_table(sessions)
    assert list(table) == ["start", "length", "clicks", "weekday", "clicks (page)", "home"]
    assert table.loc["u"].tolist() == [start[0], 23, 3, "Tuesday", 1, 1]
    assert table.loc["v"].tolist() == [start[1], 0, 1, "Monday", 0, 1]
    untimed = explore.visit_table(Sequences.from_lists([["a", None]], weights=[2]))
    assert untimed.to_dict("records") == [{"clicks": 2, "weight": 2, "a": 1}]


METHODS = """association_rules sequence_rules lag_matrices exit_probabilities route_shapes
markov_chain mixture_transition compare_orders keep_pages visit_table odds_ratios loglinear
page_regressions distances leader_clustering"""


@pytest.mark.parametrize("name", METHODS.split())
def test_no_method_takes_empty_data_or_plain_lists(name):
    with pytest.raises(ValueError, match="nothing to count"):
        getattr(explore, name)(Sequences.from_lists([["A"]]).with_length(2))
    with pytest.raises(TypeError, match="from_lists"):
        getattr(explore, name)([["A"]])
