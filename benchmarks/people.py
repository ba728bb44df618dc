"""Types of visitor, known groups and outcomes: whether they are right, and how long they take.

    python benchmarks/people.py types [N]      how often the number of types is right
    python benchmarks/people.py level [N]      the level of compare_groups, and its intervals
    python benchmarks/people.py coverage [N]   the intervals of outcome_by_profile
    python benchmarks/people.py times [SIZE]   each function on so many sessions
    python benchmarks/people.py eshop FILE MSNBC   1,000 permutations, beside hmmlearn

N is the number of simulated data sets. The files are the e-shop's clicks and the MSNBC sequences.
"""

import sys
import time
from collections.abc import Callable

import numpy as np
import pandas as pd

import clickstream_mhmm as cm

CHAINS = cm.MMM(
    initial=[[0.6, 0.3, 0.1], [0.2, 0.3, 0.5]],
    transition=[np.eye(3) * 0.55 + 0.15, [[0.3, 0.3, 0.4]] * 3],
    cluster_weights=[0.6, 0.4],
)
HIDDEN = cm.MHMM(
    initial=[[0.7, 0.3], [0.5, 0.5]],
    transition=[[[0.8, 0.2], [0.3, 0.7]], [[0.6, 0.4], [0.2, 0.8]]],
    emission=[
        [[0.7, 0.1, 0.1, 0.1], [0.1, 0.6, 0.2, 0.1]],
        [[0.3, 0.1, 0.5, 0.1], [0.1, 0.2, 0.1, 0.6]],
    ],
    cluster_weights=[0.6, 0.4],
)
RATES = np.array([0.2, 0.6])
MIXES = np.array([0.15, 0.75])  # each type's chance of cluster 1


def draw(
    model: cm.MMM, chances: np.ndarray, counts: np.ndarray, clicks: int, rng: np.random.Generator
) -> cm.Sequences:
    """Visitors with so many sessions, each of cluster 1 with its visitor's chance."""
    visitor = np.repeat(np.arange(len(counts)), counts)
    table = {"visitor": visitor, "kind": 1 * (rng.random(len(visitor)) < chances[visitor])}
    certain = model.changed(coefficients=[[0, -50], [0, 100]], covariates={"kind": None})
    return certain.sample([clicks] * len(visitor), rng, table)


def with_columns(sessions: cm.Sequences, **columns: np.ndarray) -> cm.Sequences:
    return sessions.with_covariates(sessions.covariates.assign(**columns))


def streams(n: int, seed: int) -> list[np.random.Generator]:
    return np.random.default_rng(seed).spawn(n)


def types(n: int = 100) -> None:
    cases = {
        "two types": lambda rng: (MIXES[1 * (rng.random(300) < 0.4)], 7),
        "two types, most come once": lambda rng: (MIXES[1 * (rng.random(1500) < 0.4)], 1.4),
        "no types": lambda rng: (np.full(300, 0.4), 7),
        "no types, 40 visitors": lambda rng: (np.full(40, 0.4), 50),
        "a continuum": lambda rng: (rng.random(300), 7),
    }
    for name, case in cases.items():
        found = []
        gaps = []
        for rng in streams(n, 1):
            chances, mean = case(rng)
            sessions = draw(CHAINS, chances, rng.geometric(1 / mean, len(chances)), 8, rng)
            fit = cm.fit_mmm(sessions, 2)
            result = cm.visitor_types(fit)
            found.append(result.n_types)
            gaps += [np.ptp(result.mix[1])] if result.n_types == 2 else []
        gap = f"; the mixes of two lie {np.mean(gaps):.2f} apart" if gaps else ""
        print(f"{name}: {pd.Series(found).value_counts().sort_index().to_dict()}{gap}")


def null_designs(rng: np.random.Generator) -> dict[str, cm.Sequences]:
    """Groups that move alike, among visitors who each have habits of their own."""
    arm = 1 * (rng.random(200) < 0.3)
    chances = rng.beta(0.5, 0.5, 200)
    people = draw(CHAINS, chances, rng.geometric(0.25, 200), 6, rng)
    visitor = people.covariates.visitor.to_numpy()
    keen = draw(CHAINS, chances, rng.geometric(np.where(arm, 0.1, 0.5)), 6, rng)
    by_arm = with_columns(people, group=arm[visitor])
    month = rng.integers(3, size=200)[visitor] + rng.integers(2, size=len(people))
    return {
        "visitors in two arms": by_arm,
        "the same, without the visitors' names": by_arm.with_covariates({"group": arm[visitor]}),
        "months that change within a visitor": with_columns(people, group=month),
        "rare levels": with_columns(people, group=rng.zipf(1.5, 200)[visitor]),
        "survey weights, larger in one arm": by_arm.with_weights(
            rng.lognormal(arm, 0.3 + 0.4 * arm)[visitor]
        ),
        "one arm comes five times as often": with_columns(keen, group=arm[keen.covariates.visitor]),
    }


def level(n: int = 1000) -> None:
    rows = []
    for rng in streams(n, 2):
        for name, sessions in null_designs(rng).items():
            result = cm.compare_groups(sessions, "group", n_permutations=99, random_state=rng)
            table = result.differences
            covers = ((table.lower <= 0) & (table.upper >= 0)).mean()
            rows.append((name, result.p_value < 0.0501, table.p_value.min() < 0.0501, covers))
    table = pd.DataFrame(rows, columns=["design", "test rejects", "any move", "intervals cover"])
    print(table.groupby("design", sort=False).mean().round(3).to_string())


def coverage(n: int = 300) -> None:
    rows = []

    def note(name: str, source: cm.Fit, truth: np.ndarray, **options: list[str]) -> None:
        tables = [
            cm.outcome_by_profile(source, "y", conditional=known, **options).table
            for known in (False, True)
        ]
        covers = [((table.lower < truth) & (truth < table.upper)).mean() for table in tables]
        rows.append((name, *covers, *(tables[0].estimate - truth).iloc[truth.argsort()]))

    for model, size, clicks in [
        *[(CHAINS, 1500, clicks) for clicks in (3, 6, 12)],
        *[(HIDDEN, 1500, clicks) for clicks in (3, 6, 12)],
        (HIDDEN, 300, 6),
    ]:
        refit = cm.fit_mhmm if model.hidden else cm.fit_mmm
        for rng in streams(n, 3):
            sessions = model.sample([clicks] * size, rng)
            bought = rng.random(size) < RATES[sessions.covariates.cluster]
            fit = refit(with_columns(sessions, y=bought), init=model)
            note(f"{type(model).__name__}, {size} sessions of {clicks}", fit, RATES)
    for rng in streams(n, 4):
        # The second type comes more often, and each session adds a tenth of a mark.
        kind = 1 * (rng.random(300) < 0.4)
        counts = 1 + rng.poisson(3 + 4 * kind)
        sessions = draw(CHAINS, MIXES[kind], counts, 6, rng)
        marks = 5 + kind + 0.1 * counts + rng.normal(size=300)
        fit = cm.fit_mmm(with_columns(sessions, y=marks.repeat(counts)), init=CHAINS)
        found = cm.visitor_types(fit, 2)
        order = found.mix[1].argsort().argsort().to_numpy()
        note("types, 300 visitors", found, np.array([5.4, 6.8])[order])
        note("types, adjusted", found, 5 + order + 0.1 * counts.mean(), adjust=["n_sessions"])
    table = pd.DataFrame(rows, columns=["case", "covers", "if known", "bias 0", "bias 1"])
    print(table.groupby("case", sort=False).mean().round(3).to_string())


def seconds(call: Callable[[], object]) -> str:
    wall = time.perf_counter()
    processor = time.process_time()
    call()
    return f"{time.perf_counter() - wall:.2f} s ({time.process_time() - processor:.2f} s of CPU)"


def calls_on(size: int) -> dict[str, Callable[[], object]]:
    rng = np.random.default_rng(5)
    kind = rng.integers(2, size=size // 5)
    sessions = draw(HIDDEN, MIXES[kind], np.full(len(kind), 5), 7, rng)
    marks = rng.normal(kind).repeat(5)
    sessions = with_columns(sessions, y=marks, arm=sessions.covariates.visitor % 2)
    fit = cm.fit_mhmm(sessions, init=HIDDEN)
    found = cm.visitor_types(fit)
    return {
        "visitor_types": lambda: cm.visitor_types(fit),
        "compare_groups": lambda: cm.compare_groups(sessions, "arm"),
        "outcome_by_profile(fit)": lambda: cm.outcome_by_profile(fit, "y"),
        "outcome_by_profile(types)": lambda: cm.outcome_by_profile(found, "y"),
        "type_histories": lambda: cm.plots.type_histories(found).draw_without_rendering(),
    }


def times(size: int = 1000) -> None:
    for call in calls_on(500).values():  # imports and compiling
        call()
    for name, call in calls_on(size).items():
        print(f"{name}, {size:,} sessions: {seconds(call)}")


def eshop(path: str, msnbc: str) -> None:
    from models import STRUCTURE, hmmlearn_iteration, load, random_start

    long = load(msnbc)
    peer = hmmlearn_iteration(long, random_start(STRUCTURE, long, 0), 3)
    print(f"One iteration of hmmlearn on {len(long):,} sessions: {peer:.2f} s")
    sessions = cm.read_events(path, page="page 1 (main category)", covariates=["month", "country"])
    cm.compare_groups(sessions, "month", n_permutations=1)
    for name in "month", "country":
        print(f"By {name}: {seconds(lambda name=name: cm.compare_groups(sessions, name))}")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (types, level, coverage, times, eshop)}
    if len(sys.argv) < 2 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    jobs[sys.argv[1]](*(int(word) if word.isdigit() else word for word in sys.argv[2:]))
