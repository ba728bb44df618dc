"""Writes the guide's log: a month of a SIMULATED public library, whose every value is made up."""

import gzip
from datetime import UTC, datetime, timedelta

import numpy as np

import clickstream_mhmm as cm

FILE = cm.bundled("data") / "examples" / "simulated_library.log.gz"
FIRST_DAY = datetime(2025, 3, 1, 8, tzinfo=UTC)
AREAS = ["Home", "search", "books", "account", "renew", "events", "tickets"]
# Three kinds of visit, each with two stages: finding a book, renewing loans, planning an outing.
VISITS = cm.MHMM(
    initial=[[0.9, 0.1]] * 3,
    transition=[[[0.6, 0.4], [0.2, 0.8]], [[0.5, 0.5], [0.1, 0.9]], [[0.7, 0.3], [0.1, 0.9]]],
    emission=[
        [[0.25, 0.65, 0.04, 0.02, 0, 0.04, 0], [0.02, 0.1, 0.76, 0.1, 0.02, 0, 0]],
        [[0.45, 0.03, 0, 0.48, 0, 0.04, 0], [0.02, 0, 0.14, 0.24, 0.6, 0, 0]],
        [[0.25, 0.08, 0.04, 0, 0, 0.63, 0], [0.02, 0, 0, 0.14, 0, 0.24, 0.6]],
    ],
    symbols=AREAS,
    # Two types of visitor have these mixes, and a phone doubles the odds of renewing.
    coefficients=[
        np.log([0.65, 0.27, 0.08]),
        np.log([0.2 / 0.65, 0.1 / 0.27, 0.7 / 0.08]),
        [0, np.log(2), 0],
    ],
    covariates={"goes_out": None, "on_phone": None},
)
SHARE_GOING_OUT = 0.3
BROWSERS = [
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64; rv:{0}.0) Gecko/20100101 Firefox/{0}.0",
    "Mozilla/5.0 (Android 14; Mobile; rv:{0}.0) Gecko/{0}.0 Firefox/{0}.0",
]
CRAWLER = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
SITE = "https://simulated-library.example"

rng = np.random.default_rng(0)
# These networks are reserved for documentation, so no address is a real visitor's.
addresses = [f"{network}.{n}" for network in ("192.0.2", "198.51.100") for n in range(1, 201)]
hits = []


def path_in(area):
    if area in ("books", "events"):
        return f"/{area}/{rng.integers(1, 60)}"
    return "/" if area == "Home" else f"/{area}/"


def visit(address, agent, day, paths):
    """A browser follows links, and fetches the style sheet once."""
    time = FIRST_DAY + timedelta(days=int(day), seconds=int(rng.integers(40_000)))
    referrer = "-"
    for click, path in enumerate(paths):
        hits.append((time, address, path, 200, referrer, agent))
        referrer = SITE + path
        if click == 0:
            hits.append((time, address, "/static/site.css", 200, referrer, agent))
        if rng.random() < 0.01:
            hits.append((time + timedelta(seconds=4), address, "/old/", 404, referrer, agent))
        time += timedelta(seconds=int(np.clip(rng.lognormal(3.4, 0.9), 5, 500)))


for number, address in enumerate(addresses):
    version = 128 + number % 8
    goes_out, on_phone = int(rng.random() < SHARE_GOING_OUT), int(rng.random() < 0.5)
    days = rng.choice(31, 1 + rng.poisson(4), replace=False)
    person = {"goes_out": [goes_out] * len(days), "on_phone": [on_phone] * len(days)}
    sessions = VISITS.sample(rng.geometric(1 / 7, len(days)), rng, person)
    for day, areas in zip(days, sessions.to_lists(), strict=True):
        visit(address, BROWSERS[on_phone].format(version), day, map(path_in, areas))

for day in range(31):
    # A librarian at one of six desks, and a crawler that gives its name.
    desk = f"203.0.113.{1 + day % 6}"
    visit(desk, BROWSERS[0].format(128), day, [f"/staff/{n}" for n in rng.integers(1, 9, 12)])
    for step in range(20):
        time = FIRST_DAY + timedelta(days=day, seconds=20 * step)
        hits.append((time, "203.0.113.99", path_in("books"), 200, "-", CRAWLER))

lines = (
    f'{address} - - [{time:%d/%b/%Y:%H:%M:%S %z}] "GET {path} HTTP/1.1" {status} 5120 '
    f'"{referrer}" "{agent}"\n'
    for time, address, path, status, referrer, agent in sorted(hits, key=lambda hit: hit[0])
)
FILE.write_bytes(gzip.compress("".join(lines).encode(), mtime=0))
