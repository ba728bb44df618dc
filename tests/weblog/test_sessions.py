import networkx as nx
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clickstream_mhmm import Sequences
from clickstream_mhmm.support.bundled import bundled
from clickstream_mhmm.weblog import (
    identify_visitors,
    page_views,
    path_matrix,
    read_logs,
    sessionize,
)

IPHONE = "Mozilla/5.0 (iPhone; CPU iPhone OS 17_0 like Mac OS X) Version/17.0 Mobile/15E Safari/604"


def views(seconds, paths, client="192.0.2.1", **columns):
    times = pd.Timestamp("2024-03-05 09:00", tz="UTC") + pd.to_timedelta(seconds, unit="s")
    paths = [f"/{path}" for path in paths]
    return pd.DataFrame({"time": times, "path": paths, "client": client, **columns})


def cut(table, *arguments, **options):
    sessions = sessionize(table, *arguments, areas="path", **options)
    return ["".join(page[1:] for page in session) for session in sessions.to_lists()]


def test_a_stay_of_exactly_the_timeout_stays_in_the_session():
    assert cut(views([0, 600, 1201], "abc")) == ["ab", "c"]
    assert cut(views([0, 600, 1201], "abc"), None) == ["abc"]


@given(
    st.lists(st.tuples(st.integers(0, 40), *map(st.sampled_from, ["abc", "xy", "PQ"])), min_size=1)
)
def test_sessions_equal_those_of_a_plain_loop(rows):
    latest, expected = {}, []
    for second, page, *visitor in sorted(rows, key=lambda row: row[0]):
        seen, at = latest.get(tuple(visitor), (-99, None))
        if second - seen > 5:
            at = len(expected)
            expected.append("")
        expected[at] += page
        latest[tuple(visitor)] = second, at
    seconds, pages, clients, agents = map(list, zip(*rows, strict=True))
    assert cut(views(seconds, pages, clients, user_agent=agents), 5) == expected


def test_lines_out_of_order_across_files(hit, write):
    logs = [write([hit(30, "/c"), hit(0, "/a")], "1.log"), write([hit(9, "/b")], "2.log")]
    assert cut(page_views(read_logs(logs))) == ["abc"]


def test_total_duration():
    assert cut(views([0, 50, 100, 101, 201, 202], "abcdef"), max_duration=100) == ["abc", "de", "f"]


def test_sessions_by_referrer():
    referrers = [None, "https://x.example/a?q", "https://x.example/a", None, "https://x.example/b"]
    assert cut(views(range(5), "abcde", referrer=referrers), by_referrer=True) == ["abc", "d", "e"]


def test_sessions_by_links():
    links = [("/a", "/b"), ("/b", "/c")]
    assert cut(views(range(5), "abbca"), links=links) == ["abbc", "a"]
    assert cut(views(range(3), "cba"), links=nx.DiGraph(links)) == ["c", "b", "a"]
    assert cut(views(range(3), "cba"), links=nx.Graph(links)) == ["cba"]


@pytest.mark.parametrize(("visitor", "n_users"), [("address", 1), ("agent", 3), ("referrer", 3)])
def test_table_2_2_of_the_thesis(visitor, n_users):
    table = pd.read_csv(bundled("data") / "examples" / "table_2_2.csv")
    found = identify_visitors(table.assign(time="2017-01-01 " + table["time"]), visitor)
    assert found.nunique() == n_users
    assert found.groupby(table["user_agent"]).nunique().eq(1).all()


def test_one_address_and_agent_with_two_chains_of_referrers():
    referrers = [None, None, *(f"http://x.example/{page}" for page in "apbq")]
    table = views(range(6), "apbqcr", referrer=referrers)
    assert cut(table) == ["apbqcr"]
    assert cut(table, visitor="referrer") == ["abc", "pqr"]


def test_the_home_page_of_another_site_is_not_ours():
    search, own = "https://search.example/", "https://x.example/"
    table = views(range(4), ["", "a", "b", "c"], ["h1", "h1", "h1", "h2"])
    table["referrer"] = [search, own, search, search]
    assert identify_visitors(table, "referrer").tolist() == [0, 0, 1, 2]


@pytest.mark.parametrize(
    ("visitor", "column", "values"),
    [
        ("login", "user", [None, "jo", "al", "jo", None]),
        ("cookie:sid", "cookie", ["xsid=2", "l=it; sid=1", "sid=2; l=it", "sid=1", None]),
    ],
)
def test_a_login_or_cookie_follows_a_visitor_across_addresses(visitor, column, values):
    table = views(range(5), "abcde", ["h1", "h1", "h1", "h2", "h3"], **{column: values})
    assert cut(table, visitor=visitor) == ["abd", "c", "e"]


def test_attributes_of_a_session():
    table = views([0, 20, 50, 99], "abac", ["8.8.8.8"] * 3 + ["pc.example"])
    table["user_agent"] = [IPHONE] * 3 + [None]
    found = sessionize(table, timezone="Pacific/Honolulu").covariates
    assert sessionize(table, timezone="-10:00").covariates["weekday"].equals(found["weekday"])
    assert found.loc[0].to_dict() == {
        "visitor": 0,
        "start": table["time"][0],
        "duration": 50,
        "weekday": "Monday",
        "month": "March",
        "clicks": 3,
        "pages": 2,
        "device": "mobile",
        "browser": "Mobile Safari",
        "system": "iOS",
        "region": "North America",
        "country": "US",
    }
    assert set(found.loc[1, "device":]) == {"Unknown"}
    assert sessionize(table, identifiers=True).covariates["client"][1] == "pc.example"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"timeout": -1}, "timeout= cannot be"),
        ({"max_duration": float("nan")}, "max_duration= cannot be"),
        ({"visitor": "ip"}, "visitor= cannot be"),
        ({"visitor": "login"}, "No page view has a login"),
        ({"by_referrer": True}, "No page view has a referrer"),
        ({"timezone": "Mars"}, "timezone= cannot be .Mars"),
        ({"links": ["/a"]}, "pairs of paths"),
    ],
)
def test_rules_that_cannot_work_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        sessionize(views([0], "a"), **options)


def test_the_path_matrix():
    sessions = Sequences.from_lists([["a"], ["b", None, "a"]])
    matrix = path_matrix(sessions).astype(object).fillna("")
    assert matrix.to_numpy().tolist() == [["a", "", ""], ["b", "", "a"]]
    assert list(path_matrix(sessions, max_clicks=2)) == ["click 1", "click 2"]
