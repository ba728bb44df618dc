"""Simulated sites on which it is known which requests are people's page views."""

import random
from collections import Counter

import pytest

from clickstream_mhmm.weblog import load_sessions, page_views, read_logs

HOST = "https://shop.example"
CHROME = "Mozilla/5.0 (Windows NT 10.0) AppleWebKit/537.36 Chrome/{}.0.0.0 Safari/537.36"
SHARED = {"client": "2001:db8:f::1", "agent": CHROME.format(120)}


class Site:
    def __init__(self, hit):
        self.hit = hit
        self.random = random.Random(0)
        self.lines = []
        self.views = Counter()

    def people(self, n, **who):
        return (Person(self, **who) for _ in range(n))

    def crowd(self, n=100, on_page=None, **who):
        for one in self.people(n, **who):
            one.browse(self.random.randint(2, 8), on_page)

    def write(self, write):
        return write([line for _, line in sorted(self.lines, key=lambda pair: pair[0])])


class Person:
    def __init__(self, site, start=None, has_assets=True, **who):
        self.site = site
        self.random = site.random
        self.at = self.random.uniform(0, 30_000) if start is None else start
        self.who = {"client": f"2001:db8::{len(site.lines):x}:1"}
        self.who |= {"agent": CHROME.format(self.random.randint(118, 125))} | who
        self.page = "https://search.example/"
        self.needs_assets = has_assets

    def ask(self, url, after, **fields):
        """A request that is no click."""
        self.at += after
        line = self.site.hit(int(self.at), url, **self.who | {"referrer": self.page} | fields)
        self.site.lines.append((self.at, line))

    def view(self, url, after=None, **fields):
        self.ask(url, 3 + self.random.lognormvariate(3, 0.8) if after is None else after, **fields)
        self.site.views[self.who["client"], url.partition("?")[0]] += 1
        self.page = HOST + url
        if self.needs_assets:
            self.ask("/style.css", 0.05)
            self.needs_assets = False

    def browse(self, n, on_page=None):
        for _ in range(n):
            number = self.random.randint(1, 30)
            url = self.random.choice(["/", "/find", f"/shoes/{number}", f"/news/{number}"])
            self.view(url)
            if on_page:
                on_page(self, url)


def track(one, _url):
    for _ in range(one.random.randint(0, 3)):
        one.ask("/events", one.random.uniform(0, 0.6), method="POST")


def suggestions(site):
    for one in site.people(30):
        one.view("/")
        one.at += 9
        for length in range(2, 40):
            one.ask(f"/find/hint?q={'x' * length}", site.random.uniform(0.15, 0.5))
        one.view("/find?q=x", 1)
        one.view("/bought")


def thumbnails(site):
    def scroll(one, url):
        for _ in range(36 * (url == "/find")):
            one.ask(f"/img/{site.random.getrandbits(64):016x}", site.random.uniform(0.2, 1.2))

    site.crowd(40, scroll)


def frames_with_pictures(site):
    def embed(one, url):
        if url.startswith("/news"):
            one.ask("/map.php", 0.5, referrer="-")
            one.ask("/tile.php?n=1", 0.3, referrer=f"{HOST}/map.php")

    site.crowd(60, embed)


def payment_forward_among_calls(site):
    site.crowd(60, track)
    for one in site.people(40):
        one.browse(2, track)
        one.ask("/paying", 30, method="POST")
        one.page = f"{HOST}/paying"
        track(one, "")
        one.view("/bought", 1)


def payment_by_script(site):
    for one in site.people(40):
        one.view("/cart")
        one.ask("/pay", 40, method="POST")
        one.view("/bought", 1)


def front_page_forward(site):
    for one in site.people(60):
        one.ask("/enter", 0)
        one.view("/start.php", 1, referrer="-")
        one.view("/shoes/1")


def unstated_prefetches(site):
    def prefetch(one, url):
        for link in ["/legal", *(f"/shoes/{n}" for n in site.random.sample(range(31, 99), 5))]:
            one.ask(link, 0.1)

    site.crowd(60, prefetch)
    for one in site.people(20):
        one.browse(1, prefetch)
        one.view("/legal")


def office(site):
    for second in range(0, 80, 2):
        Person(site, 7200 + second, **SHARED).browse(8)


def classroom_without_assets(site):
    for pupil in range(30):
        Person(site, 7200 + pupil, has_assets=False, user=f"pupil{pupil}", **SHARED).browse(12)


def gallery(site):
    for one in site.people(20):
        for number in range(40):
            one.view(f"/photos/{number}", site.random.uniform(0.7, 2))


def tabs(site):
    for one in site.people(40):
        one.view("/find")
        one.at += 10
        for number in site.random.sample(range(999), 5):
            one.view(f"/offers/{number}", site.random.uniform(0.8, 2.5), referrer=f"{HOST}/find")


def steady_reader(site):
    for one in site.people(20):
        for _ in range(12):
            one.view(f"/item.php?id={site.random.randint(10**5, 10**6)}", 8)


def stories_that_few_click_from(site):
    for number, one in enumerate(site.people(200)):
        one.view(f"/stories/{number}")
        one.ask("/comments", 0.5)
        one.browse(number % 20 == 0)


def pages_named_like_files(site):
    for one in site.people(60):
        one.view(site.random.choice(["/wiki/Node.js", "/wiki/File:Cat.jpg", "/teams/ajax"]))
        one.browse(2)


def links_in_a_download(site):
    for number, one in enumerate(site.people(200)):
        one.view("/")
        one.ask("/guide.pdf", 20)
        one.page = f"{HOST}/guide.pdf"
        one.browse(2 * (number % 20 == 0))


def scraper_with_referrers(site):
    robot = Person(site)
    for number in range(400):
        robot.ask(f"/shoes/{number}", 0.5)
        robot.page = f"{HOST}/shoes/{number}"


@pytest.mark.parametrize(
    "scenario",
    [
        suggestions,
        thumbnails,
        frames_with_pictures,
        payment_forward_among_calls,
        payment_by_script,
        front_page_forward,
        unstated_prefetches,
        office,
        classroom_without_assets,
        gallery,
        tabs,
        steady_reader,
        stories_that_few_click_from,
        pages_named_like_files,
        links_in_a_download,
        scraper_with_referrers,
    ],
)
def test_people_stay_and_machines_go(scenario, hit, write):
    site = Site(hit)
    site.crowd()
    scenario(site)
    views = page_views(read_logs(site.write(write)))
    kept = Counter(zip(views["client"], views["path"], strict=True))
    assert (site.views - kept).total() < 0.01 * site.views.total()
    assert (kept - site.views).total() < 0.02 * kept.total()


@pytest.mark.parametrize(
    ("agent", "has_assets", "goes"),
    [
        (CHROME.format(99), False, True),
        (CHROME.format(99), True, False),
        (CHROME.format(99).replace("10.0", "10.0; wv"), False, False),
    ],
)
def test_an_agent_without_referrers_goes_or_is_a_suspect(agent, has_assets, goes, hit, write):
    site = Site(hit)
    site.crowd()
    for one in site.people(100, agent=agent, has_assets=has_assets):
        one.view("/news/1", referrer="-")
    loaded = load_sessions(log := site.write(write))
    (found,) = loaded.recipe.findings
    assert (found.what, found.views, bool(found.remedy)) == (agent, 100, not goes)
    assert agent in loaded.recipe.text()
    assert {getattr(note, "kind", "") for note in loaded.notes} >= {
        "large step" if goes else "suspect"
    }
    assert (
        len(load_sessions(log, drop=None if goes else found.remedy.parts[1].value).sessions.codes)
        == site.views.total() - 100
    )


def test_referrers_are_judged_only_on_lines_that_record_them(write):
    def rows(agent, n, referrer):
        agent = agent.replace(" ", "+")
        for number in range(n):
            start = f"2024-03-05 09:00:{number % 60:02} 2001:db8::{number:x}:{n} {agent}"
            yield f"{start} /a {referrer}".strip()
            yield from [f"{start} /a.css {referrer}".strip()] if "99" not in agent else []

    fields = "#Fields: date time c-ip cs(User-Agent) cs-uri-stem"
    before = [fields, *rows(CHROME.format(118), 300, ""), *rows(CHROME.format(120), 301, "")]
    after = [
        *rows(CHROME.format(120), 50, "https://search.example/"),
        *rows(CHROME.format(99), 40, "-"),
    ]
    loaded = load_sessions(write([*before, f"{fields} cs(Referer)", *after]))
    assert [(one.what, one.views) for one in loaded.recipe.findings] == [(CHROME.format(99), 40)]


def test_a_few_public_addresses_that_stand_for_everyone_are_named(hit, write):
    lines = [hit(9 * n, client=f"8.8.8.{n % 3}", agent=CHROME.format(n)) for n in range(90)]
    assert any("only 3 of the addresses" in note for note in load_sessions(write(lines)).notes)


@pytest.mark.parametrize(
    ("path", "destination", "kind", "switch"),
    [
        ("/map", "iframe", "text/html", "headers"),
        ("/thumb", "-", "image/png", "headers"),
        ("/guide.pdf", "document", "application/pdf", "downloads"),
        ("/b?_rsc=1", "-", "-", "rsc"),
        ("/.env", "-", "text/html", "dotfiles"),
        ("/wiki/Node.js", "document", "text/html; charset=utf-8", None),
    ],
)
def test_what_the_log_states_counts_unless_its_rule_is_off(path, destination, kind, switch, write):
    options = {
        "log_format": '$msec $remote_addr "$request" $http_sec_fetch_dest "$sent_http_content_type"'
    }
    log = write(
        [
            '1709629200 h "GET /" document "text/html"',
            f'1709629230 h "GET {path}" {destination} "{kind}"',
        ]
    )
    assert len(load_sessions(log, **options).sessions.codes) == (1 if switch else 2)
    assert len(load_sessions(log, skip=switch, **options).sessions.codes) == 2
