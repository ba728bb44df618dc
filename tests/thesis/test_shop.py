"""The simulated shop, counted in plain Python against the numbers of Blanc and Giudici's paper."""

from collections import Counter
from itertools import combinations, pairwise

import numpy as np
import pytest

from clickstream_mhmm import explore
from clickstream_mhmm.thesis.shop import load_shop, read_values

FUNNEL = ["product", "addcart", "freeze", "pay_req", "receipt*"]


@pytest.fixture(scope="module", params=[2023, 1, 41])
def shop(request):
    return load_shop(seed=request.param).sessions


@pytest.fixture(scope="module")
def visits(shop):
    return shop.to_lists()


def test_it_has_the_printed_size_and_19_frequent_pages(visits):
    seen = Counter(page for visit in visits for page in set(visit))
    assert (len(visits), sum(map(len, visits)), len(seen)) == (22_527, 250_711, 36)
    assert sum(count >= 0.05 * max(seen.values()) for count in seen.values()) == 19


def test_the_five_most_frequent_rules_are_those_of_table_3(visits):
    seen = Counter(page for visit in visits for page in set(visit))
    rules = Counter(rule for visit in visits for rule in set(combinations(visit, 2)))
    assert [
        (*rule, round(100 * n / len(visits), 2), round(100 * n / seen[rule[0]], 2), n)
        for rule, n in rules.most_common(5)
    ] == [
        ("program", "product", 68.88, 89.57, 15517),
        ("product", "product", 55.38, 65.34, 12476),
        ("product", "p_info", 48.19, 56.85, 10856),
        ("catalog", "program", 39.56, 88.08, 8912),
        ("program", "p_info", 38.54, 50.11, 8681),
    ]


def test_freeze_and_pay_req_are_as_in_table_4(visits):
    cells = Counter(("freeze" in visit, "pay_req" in visit) for visit in visits)
    assert cells == {(1, 1): 3814, (1, 0): 1851, (0, 1): 17, (0, 0): 16845}


def test_the_funnel_is_entered_in_order_and_narrows(visits):
    for visit in visits:
        firsts = [visit.index(page) for page in FUNNEL if page in visit]
        assert firsts == sorted(firsts)
    reached = [sum(page in visit for visit in visits) for page in FUNNEL]
    assert reached == sorted(reached, reverse=True)


def test_clicks_are_in_time_order(shop):
    assert shop.covariates["start"].is_monotonic_increasing
    for (start, end), duration in zip(
        pairwise(shop.offsets), shop.covariates["duration"], strict=True
    ):
        *stays, last = shop.stays[start:end].tolist()
        assert all(stay >= 1 for stay in stays) and np.isnan(last) and sum(stays) == duration


def test_only_the_printed_names_lack_a_star(shop):
    unmarked = {page for page in shop.symbols if not page.endswith("*")}
    printed = {"home", "catalog", "program", "product", "p_info", "addcart", "freeze", "pay_req"}
    assert unmarked == printed == set(read_values("printed")["names"])


def test_the_log_linear_model_takes_the_funnel_apart(shop):
    kept = explore.keep_pages(shop, top_pages=12)
    alone = explore.odds_ratio_graph(kept)
    fixed = explore.loglinear(kept).graph(correction="holm")
    assert all(fixed.has_edge(*step) for step in pairwise(FUNNEL[:4]))
    assert alone.has_edge("product", "pay_req") and not fixed.has_edge("product", "pay_req")


def test_the_label_follows_the_scale_and_the_clicks_follow_the_seed():
    small, again, other = (load_shop(scale=0.01, seed=seed) for seed in (1, 1, 2))
    assert (small.source, len(small.sessions)) == ("simulated shop, reduced size (1%)", 225)
    assert load_shop().source == "simulated shop"
    assert small.sessions.to_lists() == again.sessions.to_lists() != other.sessions.to_lists()


@pytest.mark.parametrize("scale", [0, 21, float("nan")])
def test_a_scale_out_of_range_is_refused(scale):
    with pytest.raises(ValueError, match="scale lies between"):
        load_shop(scale=scale)
