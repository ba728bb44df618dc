"""The stand-in's raw IIS log: planted visits among assets, errors, redirects and robots."""

import gzip
import zlib
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, islice
from operator import itemgetter
from pathlib import Path
from time import gmtime, strftime
from typing import NamedTuple

import numpy as np

from .standin import AREAS, Visits, read_values

_SITE = "www.standin.example"
_HEADER = (
    "#Software: Microsoft Internet Information Services 8.5\n#Version: 1.0\n"
    "#Remark: simulated stand-in; no line is a real visitor's\n"
    "#Fields: date time c-ip cs-username s-ip cs-method cs-uri-stem cs-uri-query sc-status "
    "sc-bytes cs-bytes time-taken cs-version cs-host cs(User-Agent) cs(Cookie) cs(Referer)\n"
)
_WEBKIT = "AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{0}.0.3202.94"
_BROWSERS = {
    "PC": [
        f"Mozilla/5.0 (Windows NT 10.0; Win64; x64) {_WEBKIT} Safari/537.36",
        f"Mozilla/5.0 (Macintosh; Intel Mac OS X 10_12_6) {_WEBKIT} Safari/537.36",
        "Mozilla/5.0 (Windows NT 6.1; rv:{0}.0) Gecko/20100101 Firefox/{0}.0",
    ],
    "mobile": [
        f"Mozilla/5.0 (Linux; Android 7.0; SM-G930F) {_WEBKIT} Mobile Safari/537.36",
        f"Mozilla/5.0 (Linux; Android 6.0; CUBOT NOTE S) {_WEBKIT} Mobile Safari/537.36",
        "Mozilla/5.0 (iPhone; CPU iPhone OS 11_1 like Mac OS X) AppleWebKit/604.1.34 "
        "(KHTML, like Gecko) CriOS/{0}.0.3202.70 Mobile/15B93 Safari/604.1",
    ],
}
_AGENTS = {
    device: [agent.format(version) for agent in agents for version in range(50, 63)]
    for device, agents in _BROWSERS.items()
}
_CRAWLERS = [
    "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)",
    "Mozilla/5.0 (compatible; bingbot/2.0; +http://www.bing.com/bingbot.htm)",
    "Mozilla/5.0 (compatible; Yahoo! Slurp; http://help.yahoo.com/help/us/ysearch/slurp)",
    "python-requests/2.18.4",
]
_DISGUISES = [_BROWSERS["PC"][0].format(version) for version in range(30, 50)]
_OLD_BROWSER = "Mozilla/4.0 (compatible; MSIE 6.0; Windows NT 5.1; SV1)"
_ASSETS = [
    f"/{kind}-{number}.{extension}"
    for number in range(40)
    for kind, extension in [("css/style", "css"), ("js/app", "js"), ("public/Photo", "JPG")]
]
_CRAWLS_AT_FULL_SIZE = 4000


class _Hit(NamedTuple):
    time: int
    client: str
    agent: str
    path: str
    referrer: str = "-"
    status: int = 200
    method: str = "GET"
    n_assets: int = 0


def write_log(visits: Visits, folder: Path) -> list[Path]:
    """Write one gzipped log per month, with as many lines for each visit as the thesis had."""
    rng = np.random.default_rng([visits.seed, 1])
    pages = [
        [pattern.replace("*", f"page-{n}.html") for pattern in patterns for n in range(25)]
        for patterns in AREAS.values()
    ]
    views = list(_people(visits, pages, rng))
    hits = [*_mishaps(views, rng), *_robots(visits, np.concatenate(pages), rng)]
    n_assets = round(read_values("printed")["lines"] * visits.scale) - len(views) - len(hits)
    loads = rng.multinomial(max(n_assets, 0), [1 / len(views)] * len(views))
    hits += [view._replace(n_assets=n) for view, n in zip(views, loads, strict=True)]
    folder.mkdir(parents=True, exist_ok=True)
    files = []
    hits.sort(key=itemgetter(0))
    for name, group in groupby(hits, lambda hit: strftime("u_ex%y%m.log.gz", gmtime(hit.time))):
        files.append(folder / name)
        with gzip.GzipFile(folder / name, "wb", compresslevel=1, mtime=0) as file:
            file.writelines(map(str.encode, chain([_HEADER], map(_lines, group))))
    return files


def _lines(hit: _Hit) -> str:
    """The line of a request, and those of the assets that its page loads."""
    stamp = strftime("%Y-%m-%d %H:%M:%S", gmtime(hit.time))
    noise = zlib.crc32(f"{stamp}{hit.path}".encode())
    start = f"{stamp} {hit.client} - 203.0.113.80 {hit.method} "
    end = f" {noise % 90_000} 412 {noise % 900} HTTP/1.1 {_SITE} {hit.agent.replace(' ', '+')} - "
    asset_end = f" - 200{end}http://{_SITE}{hit.path}\n"
    assets = _ASSETS[noise % 40 :][: hit.n_assets]
    page = f"{start}{hit.path} - {hit.status}{end}{hit.referrer}\n"
    return page + "".join(start + asset + asset_end for asset in assets)


def _people(visits: Visits, pages: list[list[str]], rng: np.random.Generator) -> Iterator[_Hit]:
    """Each planted click as a request for one of the pages of its area."""
    sessions = visits.sessions
    picks = rng.integers(1000, size=len(sessions.codes)).tolist()
    luck = rng.random(len(picks))
    clicks = zip(sessions.codes, visits.times.tolist(), picks, luck, strict=True)
    agents: dict[str, str] = {}
    for one, length in zip(sessions.covariates.itertuples(), sessions.lengths, strict=True):
        referrer = ""
        for code, time, pick, chance in islice(clicks, length):
            agent = agents.setdefault(one.client, _pick(_AGENTS[one.device], pick))
            referrer = referrer or _pick(["-", "https://search.example/"], pick)
            path = _pick(pages[code], pick)
            # IIS serves a page under any letter case, and answers 304 for one that is cached.
            path = path.title() if chance < 0.05 else path
            yield _Hit(time, one.client, agent, path, referrer, 304 if chance > 0.9 else 200)
            referrer = f"http://{_SITE}{path}"


def _pick(options: Sequence[str], number: int) -> str:
    return options[number % len(options)]


def _mishaps(views: list[_Hit], rng: np.random.Generator) -> Iterator[_Hit]:
    """People's requests that show no page."""
    for row in np.flatnonzero(rng.random(len(views)) < 0.15):
        view = views[row]
        yield (
            view._replace(path="/old-site/offers.asp", status=404, time=view.time + 2),
            view._replace(path="/booking.asp", status=500, time=view.time + 2),
            view._replace(path="/index.asp", status=301),
            view._replace(method="HEAD"),
        )[row % 4]


def _robots(visits: Visits, pages: np.ndarray, rng: np.random.Generator) -> Iterator[_Hit]:
    """Crawlers that give their name, some from people's addresses, and four kinds in disguise."""
    people = visits.sessions.covariates["client"].tolist()
    for crawl in range(max(20, round(_CRAWLS_AT_FULL_SIZE * visits.scale))):
        session = rng.integers(len(people))
        start = int(visits.times[visits.sessions.offsets[session]])
        disguise = [_pick(_DISGUISES, crawl)]
        paths = rng.choice(pages, rng.integers(40, 80)).tolist()
        kind = crawl % 20
        agents, pause = {
            0: (disguise, 30),  # asks for robots.txt
            1: (disguise, 1),  # is too fast
            2: (_DISGUISES, 1),  # changes its name
            4: ([_OLD_BROWSER], 20),
        }.get(kind, ([_pick(_CRAWLERS, crawl)], 20))
        if kind == 0:
            paths.insert(0, "/robots.txt")
        client = people[session] if kind == 3 else f"2001:db8::{crawl + 1:x}:1"
        for step, path in enumerate(paths):
            yield _Hit(start + step * pause, client, _pick(agents, step), path)
