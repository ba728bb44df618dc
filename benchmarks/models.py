"""The model engine beside hmmlearn, in one run and on the same input, through public functions.

    python benchmarks/models.py em [FILE [START.json]]   plain EM and the entropies
    python benchmarks/models.py own [FILE]               a user's own EM on expected_counts
    python benchmarks/models.py grid [FILE]              the thesis's grid, and covariates
    python benchmarks/models.py richer                   three channels; stays and exits
    python benchmarks/models.py scale                    100,000 against 1,000,000 sessions
    python benchmarks/models.py startup                  a new process to its first fit
    python benchmarks/models.py optimum [N]              how often the default search finds it

FILE has one session per line; without it, sessions are simulated. START.json has "weights", and
"components" with "initial", "transition" and "emission". Times are wall-clock, the best of a few.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from hmmlearn.hmm import CategoricalHMM
from scipy.linalg import block_diag

import clickstream_mhmm as cm
from clickstream_mhmm.thesis.site_like import random_model, random_sessions

STRUCTURE = (3, 2, 4)
PLAIN: dict[str, Any] = {"tol": 0, "accelerate": False}


def timed(job: Callable[[], Any], repeats: int = 3) -> tuple[Any, float]:
    best = np.inf
    for _ in range(repeats):
        start = time.perf_counter()
        result = job()
        best = min(best, time.perf_counter() - start)
    return result, best


def simulated(n: int) -> cm.Sequences:
    rng = np.random.default_rng(0)
    return random_sessions(random_model(STRUCTURE, 7, rng), n, rng)


def load(path: str | None) -> cm.Sequences:
    sessions = cm.read_events(path) if path else simulated(10_000)
    return sessions.with_symbols(sorted(sessions.symbols, key=lambda s: (len(str(s)), str(s))))


def random_start(n_states: tuple[int, ...], sessions: cm.Sequences, seed: int) -> cm.MHMM:
    draw = np.random.default_rng(seed).dirichlet
    symbols = sessions.symbols
    return cm.MHMM(
        [draw(np.ones(s)) for s in n_states],
        [draw(np.ones(s), s) for s in n_states],
        [draw(np.ones(len(symbols)), s) for s in n_states],
        symbols=symbols,
    )


def hmmlearn_iteration(sessions: cm.Sequences, start: cm.MHMM, n_iter: int = 10) -> float:
    """Seconds for one iteration of the block-diagonal HMM, which must end where we do."""

    def run() -> CategoricalHMM:
        peer = CategoricalHMM(
            sum(start.n_states),
            n_iter=n_iter,
            tol=-np.inf,
            init_params="",
            implementation="scaling",
        )
        weighted = zip(start.cluster_weights, start.initial, strict=True)
        peer.startprob_ = np.concatenate([weight * initial for weight, initial in weighted])
        peer.transmat_ = block_diag(*start.transition)
        peer.emissionprob_ = np.vstack(start.emission)
        return peer.fit(sessions.codes[:, None], sessions.lengths)

    peer, seconds = timed(run)
    ours = cm.fit_mhmm(sessions, init=start, max_iter=n_iter, **PLAIN).log_likelihood
    assert np.isclose(ours, peer.score(sessions.codes[:, None], sessions.lengths), rtol=1e-10)
    return seconds / n_iter


def em(path: str | None = None, start_file: str | None = None, n_iter: int = 50) -> None:
    sessions = load(path)
    start = random_start(STRUCTURE, sessions, 0)
    if start_file:
        saved = json.loads(Path(start_file).read_bytes())
        parts = {key: [c[key] for c in saved["components"]] for key in saved["components"][0]}
        start = cm.MHMM(**parts, cluster_weights=saved["weights"], symbols=sessions.symbols)
    peer = hmmlearn_iteration(sessions, start)
    print(f"{len(sessions):,} sessions, states {start.n_states}: hmmlearn {peer * 1e3:.1f} ms")
    starts = [start, *(random_start(start.n_states, sessions, seed) for seed in range(1, 16))]
    for n in 16, 1:
        # A fresh copy of the sessions, so that each timing pays for its prefix trees.
        job = lambda n=n: cm.fit_mhmm(sessions[:], init=starts[:n], max_iter=n_iter, **PLAIN)  # noqa: E731
        each = timed(job, 7)[1] / n / n_iter
        print(f"  {n:>2} starts: {each * 1e3:.4f} ms per start and iteration, {peer / each:,.0f}×")
    again = timed(lambda: start.entropy(sessions), 7)[1]
    copies = [sessions[:] for _ in range(7)]
    first = timed(lambda: start.entropy(copies.pop()), 7)[1]
    print(f"  entropies: {again / each:.1f} iterations; on sessions never seen, {first / each:.1f}")


def own(path: str | None = None, n_iter: int = 50) -> None:
    whole = load(path)
    for sessions in whole[:500], whole:
        start = random_start(STRUCTURE, sessions, 0)

        def loop(sessions: cm.Sequences = sessions, model: cm.MHMM = start) -> cm.MHMM:
            sessions = sessions[:]
            for _ in range(n_iter):
                counts, _ = model.expected_counts(sessions)
                model = cm.MHMM(*cm.textbook.m_step(counts), symbols=sessions.symbols)
            return model

        model, theirs = timed(loop, 7)
        job = lambda s=sessions, m=start: cm.fit_mhmm(s[:], init=m, max_iter=n_iter, **PLAIN)  # noqa: E731
        fit, ours = timed(job, 7)
        assert np.isclose(model.score(sessions), fit.log_likelihood, rtol=1e-10)
        print(
            f"{len(sessions):,} sessions: {theirs / n_iter * 1e3:.2f} ms an iteration, "
            f"{theirs / ours:.1f}× a single start of fit_mhmm"
        )


def grid(path: str | None = None) -> None:
    sessions = load(path)
    rng = np.random.default_rng(0)
    levels = {"region": 11, "device": 2, "month": 4}
    sessions = sessions.with_covariates(
        {name: rng.integers(n, size=len(sessions)).astype(str) for name, n in levels.items()}
    )
    peer = hmmlearn_iteration(sessions, random_start(STRUCTURE, sessions, 0))
    jobs = {
        "16 plain starts": lambda **x: cm.fit_mhmm(
            sessions, STRUCTURE, n_init=16, max_iter=50, **PLAIN, **x
        ),
        "default fit": lambda **x: cm.fit_mhmm(sessions, STRUCTURE, **x),
        "121 structures": lambda **x: cm.select_mhmm(sessions, range(2, 6), range(2, 6), **x).table,
    }
    for (name, job), repeats in zip(jobs.items(), (5, 3, 1), strict=True):
        bare = timed(job, repeats)[1]
        more = timed(lambda job=job: job(covariates=list(levels)), repeats)[1]
        print(f"{name}: {bare:.2f} s, or {bare / peer:.1f} hmmlearn iterations; ", end="")
        print(f"with covariates {more / bare:.2f}× that")


def richer(n_iter: int = 50) -> None:
    rng = np.random.default_rng(0)
    pages = random_model(STRUCTURE, 7, rng)

    def each(sessions: cm.Sequences, **options: Any) -> float:
        options |= {"n_init": 16, "max_iter": n_iter, **PLAIN}
        return timed(lambda: cm.fit_mhmm(sessions[:], STRUCTURE, **options), 7)[1] / 16 / n_iter

    widths = {"b": 3, "c": 4}
    tables = {c: [rng.dirichlet(np.ones(w), s) for s in STRUCTURE] for c, w in widths.items()}
    sessions = random_sessions(pages.changed(channels=tables), 10_000, rng)
    codes = np.ravel_multi_index(
        [sessions.codes, *(c for c, _ in sessions.channels.values())], (7, 3, 4)
    )
    combined = cm.Sequences(codes, sessions.offsets, range(7 * 3 * 4))
    peer = hmmlearn_iteration(combined, random_start(STRUCTURE, combined, 0))
    ours = each(sessions, channels=list(widths))
    print(f"Three channels: {peer / ours:,.0f}× hmmlearn on their 84 combinations")

    stays = [np.c_[rng.uniform(5, 60, s), np.ones(s)] for s in STRUCTURE]
    exits = [rng.uniform(0.1, 0.25, s) for s in STRUCTURE]
    sessions = pages.changed(stays=stays, exits=exits).sample(10_000, rng)
    ratio = each(sessions, stays=True, exits=True) / each(sessions)
    print(f"Stays and exits: {ratio:.1f}× the iteration on pages alone")


def scale() -> None:
    cm.fit_mhmm(simulated(100), STRUCTURE)
    seconds = []
    for n in 100_000, 1_000_000:
        sessions = simulated(n)
        seconds.append(timed(lambda s=sessions: cm.fit_mhmm(s, STRUCTURE).criteria, 1)[1])
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{n:,} sessions: default fit {seconds[-1]:.1f} s, peak memory {peak:,.0f} MB")
    print(f"Ten times the data took {seconds[1] / seconds[0]:.1f} times as long")


def startup() -> None:
    code = (
        "import clickstream_mhmm as cm;"
        "cm.fit_mhmm(cm.Sequences.from_lists([[0, 1, 1, 2], [2, 2, 0]] * 50), (2, 2)).criteria"
    )
    seconds = timed(lambda: subprocess.run([sys.executable, "-c", code], check=True), 4)[1]
    print(f"A new process to its first fit, with a warm cache: {seconds:.2f} s")


def optimum(n_data_sets: str = "100") -> None:
    for fit, hidden in (cm.fit_mhmm, True), (cm.fit_mmm, False):
        gaps = []
        plain = []
        seconds = []
        for number in range(int(n_data_sets)):
            rng = np.random.default_rng([2023, number])
            n_states = rng.integers(2, 6, rng.integers(2, 6)).tolist()
            truth = random_model(n_states, int(rng.integers(5, 21)), rng, hidden=hidden)
            sessions = random_sessions(truth, int(rng.integers(2000, 20_001)), rng)
            size = n_states if hidden else len(n_states)
            best = fit(sessions, init=truth)
            found, time_taken = timed(lambda f=fit, s=sessions, size=size: f(s, size), 1)
            starts = fit(sessions, size, n_init=8, tol=1e-8).starts.log_likelihood
            gaps.append(best.log_likelihood - found.log_likelihood)
            plain.append(best.log_likelihood - starts < 1)
            seconds.append(time_taken)
        print(
            f"{fit.__name__}: within 1 nat of the optimum from the truth, or above it, on "
            f"{np.less(gaps, 1).sum()} of {len(gaps)} (worst gap {max(gaps):.2f}); median "
            f"{np.median(seconds):.2f} s. One random start: {np.mean(plain):.0%}; "
            f"the best of 8: {np.any(plain, axis=1).mean():.0%}"
        )


if __name__ == "__main__":
    benchmarks = {job.__name__: job for job in (em, own, grid, richer, scale, startup, optimum)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("arguments", nargs="*")
    options = parser.parse_args()
    benchmarks[options.benchmark](*options.arguments)
