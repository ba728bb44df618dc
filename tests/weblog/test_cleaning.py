from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from crawlerdetect import CrawlerDetect

from clickstream_mhmm.weblog import drop_reasons, funnel, page_views, read_logs
from clickstream_mhmm.weblog.cleaning.robots import is_listed

CASES = Path(__file__).parent / "cases"
GOOGLE = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
CUBOT = "Mozilla/5.0 (Linux; Android 9; CUBOT_X19) AppleWebKit/537.36 Chrome/99.0 Mobile"


def firefox(version):
    return f"Mozilla/5.0 (X11; Linux x86_64; rv:{version}.0) Gecko/20100101 Firefox/{version}.0"


@pytest.fixture
def reasons(write):
    return lambda lines: (
        drop_reasons(read_logs(write(lines))).astype(object).fillna("kept").tolist()
    )


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"path": "/rooms"}, "kept"),
        ({"path": "/people/jo.doe"}, "kept"),
        ({"path": "/view.php?file=a.png"}, "kept"),
        ({"status": 304}, "kept"),
        ({"method": "POST"}, "kept"),
        ({"agent": CUBOT}, "kept"),
        ({"agent": "-"}, "kept"),
        ({"path": "/Logo.PNG?v=2"}, "asset or download"),
        ({"path": "/a.css;jsessionid=1"}, "asset or download"),
        ({"status": 404}, "error"),
        ({"status": 302}, "redirect"),
        ({"method": "HEAD"}, "not GET or POST"),
        ({"client": "-"}, "no address, login or cookie"),
        ({"agent": GOOGLE}, "robot: agent on the list"),
        ({"agent": "curl/8.0"}, "robot: agent on the list"),
    ],
)
def test_each_request_gets_its_reason(fields, reason, hit, reasons):
    assert reasons([hit(**fields)]) == [reason]


def test_robots_txt_gives_away_one_agent_of_an_address_for_a_day(hit, reasons):
    lines = [hit(-5), hit(0, "/robots.txt", status=404), hit(9), hit(9, agent=CUBOT), hit(90_000)]
    robot = "robot: asked for /robots.txt"
    assert reasons(lines) == [robot, robot, robot, "kept", "kept"]


def test_more_than_thirty_pages_a_minute_is_a_robot(hit, reasons):
    assert set(reasons([hit(second) for second in range(30)])) == {"kept"}
    assets = [hit(0, f"/{number}.png") for number in range(99)]
    assert reasons([hit(), *assets])[0] == "kept"
    found = reasons([*(hit(2 * step) for step in range(31)), hit(5, agent=CUBOT), hit(9000)])
    assert found == ["robot: too many pages a minute"] * 31 + ["kept"] * 2


def test_quick_changes_of_agent_are_a_robot_but_its_neighbour_stays(hit, reasons):
    rotating = [hit(second, agent=firefox(second % 4)) for second in range(12)]
    found = reasons([*rotating, hit(5, agent=CUBOT), hit(65, agent=CUBOT)])
    assert found == ["robot: quick changes of agent"] * 12 + ["kept"] * 2


def test_a_class_behind_one_address_stays(hit, reasons):
    lines = [hit(pupil, agent=firefox(pupil)) for pupil in range(20)]
    lines += [hit(60 + pupil, agent=firefox(pupil), referrer="http://x/a") for pupil in range(20)]
    assert set(reasons(lines)) == {"kept"}


def test_the_list_is_searched_as_its_own_library_does(real_data):
    agents = read_logs(real_data / "apache_combined_2015.log.gz").requests["user_agent"]
    agents = [*agents.dropna().unique(), "YandexSearch/7.1", "YandexImages/3.0", CUBOT]
    assert is_listed(pl.Series(agents)).to_list() == list(map(CrawlerDetect().is_crawler, agents))


def test_a_log_without_agents_keeps_its_visitors():
    assert len(page_views(read_logs(CASES / "common_latin1.log"))) == 3


def test_only_iis_paths_ignore_case(hit, write):
    log = read_logs([CASES / "iis_plus_agent.log", write([hit(path="/Guide;jsessionid=SECRET")])])
    views = page_views(log)
    assert views["path"].tolist() == ["/guide/c++.aspx", "/", "/status.aspx", "/Guide"]
    assert views.index.tolist() == [0, 2, 3, 4]
    pd.testing.assert_frame_equal(page_views(log.requests), views)


def test_a_private_proxy_gives_way_to_the_forwarded_address(hit, write):
    lines = [hit(client=peer) + ' "198.51.100.7"' for peer in ("10.0.0.1", "192.0.2.1")]
    assert page_views(read_logs(write(lines)))["client"].tolist() == ["198.51.100.7", "192.0.2.1"]


def test_the_funnel_accounts_for_every_line(hit, write):
    lines = ["", "notice", hit(), hit(1), hit(path="/a.js"), hit(status=500), hit(agent=GOOGLE)]
    table = funnel(read_logs(write(lines)))
    assert table["left"].iloc[[0, -1]].tolist() == [7, 2]
    assert table["removed"][table["removed"] > 0].to_dict() == dict.fromkeys(
        [
            "blank, directive or header",
            "rejected",
            "asset or download",
            "error",
            "robot: agent on the list",
        ],
        1,
    )
