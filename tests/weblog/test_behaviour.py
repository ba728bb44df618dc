"""What is no click although it looks like one, and the people who must not go with it."""

from collections import Counter

import pytest

from clickstream_mhmm.weblog import drop_reasons, read_logs

SITE, OLD = "https://site.example", "Mozilla/4.0 (compatible; MSIE 6.0; Windows NT 5.1)"
PART = "part of a page"
DISGUISED = "robot: no referrers and no assets"


@pytest.fixture
def removed(write):
    """How often each path goes for each reason, assets aside."""

    def removed(lines):
        log = read_logs(write(lines))
        rows = log.requests.assign(reason=drop_reasons(log)).dropna(subset="reason")
        rows = rows[rows["reason"] != "asset or download"]
        return Counter(zip(rows["path"], rows["reason"], strict=True))

    return removed


@pytest.fixture
def visits(hit):
    """Ten people who go from / to /b, after a pause of each one's own."""

    def visits(pause, assets=True, step=61):
        for n in range(10):
            who, start = f"192.0.2.{n}", step * n
            yield hit(start, "/", who)
            yield from [hit(start, "/a.css", who, referrer=f"{SITE}/")] if assets else []
            yield hit(start + pause(n), "/b", who, referrer=f"{SITE}/?from=mail")

    return visits


def test_a_frame_goes_but_not_for_who_arrives_at_it(visits, hit, removed):
    frames = [hit(61 * n + 1, "/f", f"192.0.2.{n}", referrer=f"{SITE}/") for n in range(10)]
    direct = hit(0, "/f", "192.0.2.99", referrer="https://search.example/")
    assert removed([*visits(lambda n: 30), *frames, direct]) == {("/f", PART): 10}
    assert not removed([*visits(lambda n: 30), *frames[:4]])


def test_quick_people_and_coarse_clocks_make_no_frame(visits, hit, removed):
    assert not removed(list(visits(lambda n: 1 if n < 7 else 30)))
    assert not removed(list(visits(lambda n: 0 if n else 60, step=60)))
    alone = [
        line
        for start in range(0, 900, 99)
        for line in (hit(start, f"/{start}"), hit(start + 1, f"/b?{start}", referrer=f"/{start}"))
    ]
    assert not removed(alone)


def test_prefetched_links_are_no_clicks_and_make_no_robot(hit, removed):
    def opened(n):
        return [hit(1, "/"), *(hit(2, f"/{at}", referrer=f"{SITE}/") for at in range(n))]

    assert not removed(opened(3))
    assert removed(opened(40)) == {(f"/{at}", "prefetch"): 1 for at in range(40)}


def test_a_heartbeat_goes_whole_and_a_page_that_reloads_keeps_its_click(hit, removed):
    beats = [hit(60 * n + n % 2, f"/poll?_={10**12 + n}", referrer=f"{SITE}/") for n in range(8)]
    assert removed([hit(-9, "/"), *beats]) == {("/poll", "heartbeat"): 8}
    reloads = [hit(60 * n, "/live", referrer=f"{SITE}/live") for n in range(1, 8)]
    assert removed([hit(0, "/live", referrer=f"{SITE}/"), *reloads]) == {("/live", "heartbeat"): 7}


def test_a_steady_reader_has_no_heartbeat(hit, removed):
    assert not removed([hit(20 * n, f"/index.php?photo={n}") for n in range(20)])
    assert not removed([hit(second, "/a") for second in (0, 20, 45, 60, 95, 110, 140, 150)])


def test_one_tab_that_reloads_takes_nobody_else_along(visits, hit, removed):
    reloads = [hit(9000 + 30 * n, "/b", "192.0.2.99", referrer=f"{SITE}/") for n in range(50)]
    assert removed([*visits(lambda n: 30), *reloads]) == {("/b", "heartbeat"): 49}


def test_an_agent_is_judged_by_all_its_traffic(visits, hit, removed):
    people = list(visits(lambda n: 30))
    crawl = [hit(n, "/c", f"198.51.100.{n}", agent=OLD) for n in range(40)]
    assert removed(people + crawl) == {("/c", DISGUISED): 40}
    assert not removed([*visits(lambda n: 30, assets=False), *crawl])
    assert not removed(people + crawl[:9])
    cached = [hit(n, "/c", f"198.51.100.{n}") for n in range(40)]
    assert not removed(people + cached)
    bookmark = [hit(999 * n * n, "/", "198.51.100.1", agent=OLD) for n in range(30)]
    assert not removed(people + bookmark)
    veteran = hit(0, "/d", "203.0.113.1", agent=OLD, referrer="https://search.example/")
    assert removed([*people, *crawl, veteran]) == {("/c", DISGUISED): 40}
