import polars as pl
import pytest

from clickstream_mhmm.weblog import log_sessions, read_events

ROWS = pl.DataFrame(
    {
        "Event name": ["$pageview", "$pageleave", "$PageView", None],
        "url": ["/a?b[]=1", "/admin/x", "/a.b", "/axb"],
        "status": [200.0, 404.0, None, 200.0],
        "row": [0, 1, 2, 3],
    }
)


@pytest.mark.parametrize(
    ("keep", "drop", "left"),
    [
        (None, None, [0, 1, 2, 3]),
        ("event_name=$pageview", None, [0, 2]),
        (["event_name=$pageview", "Event name="], None, [0, 2, 3]),
        (["event_name=$pageview", "status=200"], None, [0]),
        ({"status": [200, 404]}, {"url": "/admin/*"}, [0, 3]),
        (None, ["url=/a.b", "url=/a?b[]=1"], [1, 3]),
        (None, "event_name=*", [3]),
    ],
)
def test_filters_leave_the_right_rows(keep, drop, left):
    assert read_events(ROWS, sequence="row", keep=keep, drop=drop).to_lists() == [[n] for n in left]


def test_a_bad_filter_is_explained():
    with pytest.raises(ValueError, match="COLUMN=VALUE"):
        read_events(ROWS, keep="pageview")
    with pytest.raises(ValueError, match=r"no column 'agent'.*'url'"):
        read_events(ROWS, drop="agent=x")


def test_each_filter_has_a_line_in_the_funnel_that_names_nobody(hit, write):
    lines = [hit(), hit(1, "/admin/x"), hit(2, user="jo"), hit(client="192.0.2.77"), hit(3, "/b")]
    rules = write('version = 1\n[drop]\npath = ["/admin/*"]\nuser = "jo"\n', "rules.toml")
    loaded = log_sessions(write(lines), areas=rules, keep="client=192.0.2.1", drop="agent=*Edge*")
    assert loaded.sessions.to_lists() == [["a", "b"]]
    assert loaded.funnel["removed"].tail(4).to_dict() == {
        "keep: another client": 1,
        "drop 1: by path": 1,
        "drop 2: by user": 1,
        "drop 3: by agent": 0,
    }
    assert "jo" not in loaded.area_map.text
