"""The search over every family: how long it takes, what it misses, and how its choice predicts.

    python benchmarks/selection.py analyze FILE [OPTION...]   the whole command, beside hmmlearn
    python benchmarks/selection.py million                    the same on simulated sessions
    python benchmarks/selection.py long                       and on 70 sessions of 2,500 clicks
    python benchmarks/selection.py seeds FILE SIZE [NAME=VALUE...]  how far four seeds differ
    python benchmarks/selection.py exhaustive [N]             against full grids, on N sites
    python benchmarks/selection.py held_out FILE [NAME=VALUE...]   chosen on 4/5, scored on 1/5

SIZE is a number of chains, or hidden states such as 4,4.
OPTIONs are those of the command, and NAME=VALUE those of load_sessions. hmmlearn is timed on the
same sessions, or on the file that the variable YARDSTICK names.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from ast import literal_eval
from pathlib import Path

import numpy as np
from models import hmmlearn_iteration, load, random_start, simulated

import clickstream_mhmm as cm
from clickstream_mhmm.models.fit.verdict import in_plain_words
from clickstream_mhmm.models.validation import split_sessions
from clickstream_mhmm.support.folds import Units
from clickstream_mhmm.thesis.selection_study import SIZES, DataSet
from clickstream_mhmm.thesis.site_like import random_model


def _command(*arguments: object) -> tuple[float, cm.Sequences]:
    with tempfile.TemporaryDirectory() as out:
        code = "from clickstream_mhmm.cli import app; app()"
        started = time.perf_counter()
        subprocess.run(
            [sys.executable, "-c", code, "analyze", *arguments, "--out", out], check=True
        )
        seconds = time.perf_counter() - started
        model = cm.load_model(Path(out) / "model.json")
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
        print(f"{seconds:.1f} s and {peak:,.0f} MB, for {in_plain_words(model)}")
        return seconds, cm.read_events(Path(out) / "sessions.csv")


def analyze(path: str, *options: str) -> None:
    seconds, sessions = _command(path, *options)
    if "YARDSTICK" in os.environ:
        sessions = load(os.environ["YARDSTICK"])
    peer = hmmlearn_iteration(sessions, random_start((4, 4, 4), sessions, 0), n_iter=3)
    print(f"That is {seconds / peer:.0f} hmmlearn iterations ({peer:.2f} s) of a (4, 4, 4) model")


def million() -> None:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "sessions.csv"
        sessions = simulated(1_000_000)
        cm.session_table(sessions.with_covariates(None)).to_csv(file)
        del sessions
        _command(file)


def long() -> None:
    rng = np.random.default_rng(0)
    sessions = random_model((3, 2, 4), 12, rng).sample([2500] * 70, rng)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "sessions.csv"
        cm.session_table(sessions.with_covariates(None)).to_csv(file)
        analyze(str(file))


def seeds(path: str, size: str, *options: str) -> None:
    sessions = _load(path, options)
    given = literal_eval(size)
    fit = cm.fit_mmm if isinstance(given, int) else cm.fit_mhmm
    fits = [fit(sessions, given, random_state=seed) for seed in range(4)]
    found = np.array([fit.log_likelihood for fit in fits])
    print(f"The best has {found.max():,.1f}; the seeds are {(found.max() - found).round(1)} behind")


def _load(path: str, options: tuple[str, ...]) -> cm.Sequences:
    pairs = (option.split("=", 1) for option in options)
    given = {name: float(value) if name == "timeout" else value for name, value in pairs}
    return cm.load_sessions(path, **given).sessions


def exhaustive(n: str = "40") -> None:
    truths = ["hidden", "chains", "hidden, blurred states"]
    same = 0
    gaps = []
    seconds = [0.0, 0.0]
    for number in range(int(n)):
        task = DataSet(truths[number % 3], SIZES[number % 4], number, seed=1)
        sessions = task.draw()[1]
        times = [time.process_time()]
        quick = cm.select_model(sessions, criterion="BIC").best
        times.append(time.process_time())
        grids = cm.select_mhmm(sessions, n_states=range(1, 5)), cm.select_mmm(sessions)
        times.append(time.process_time())
        fits = [fit for grid in grids for fit in (grid.best, grid.one_population)]
        full = min(fits, key=lambda fit: fit.criteria["BIC"])
        same += quick.model.n_clusters == full.model.n_clusters
        gaps.append(quick.criteria["BIC"] - full.criteria["BIC"])
        seconds = [total + times[i + 1] - times[i] for i, total in enumerate(seconds)]
        if gaps[-1] > 1 or quick.model.n_clusters != full.model.n_clusters:
            print(f"{task}: {quick.model} is {gaps[-1]:.1f} behind {full.model}", flush=True)
    print(f"The same number of clusters on {same} of {n}; at most {max(gaps):.1f} behind in BIC")
    print(f"CPU seconds: {seconds[0]:.0f}, against {seconds[1]:.0f} for the grids")


def held_out(path: str, *options: str) -> None:
    by_bic = "criterion=BIC" in options
    sessions = _load(path, tuple(option for option in options if option != "criterion=BIC"))
    train, test = split_sessions(sessions)
    choice = cm.select_model(train, criterion="BIC" if by_bic else "held-out")
    refit = cm.fit_mhmm if choice.best.model.hidden else cm.fit_mmm
    chosen = refit(train, init=choice.best.model, prior=1.1).model
    chain = cm.fit_mmm(train, 1, prior=1.1).model
    gains = (chosen.score_samples(test) - chain.score_samples(test)).to_numpy()
    mean = test.weights @ gains / test.n_observed
    residuals = gains - mean * test.observed_clicks
    variance = Units.of(test.weights, test.visitors).covariance_of_sums(residuals[:, None]).item()
    print(f"{sessions}\n{choice.verdict}")
    print(f"Over one chain: {mean:.4f} nats per click ({variance**0.5 / test.n_observed:.4f})")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (analyze, million, long, seeds, exhaustive, held_out)}
    if len(sys.argv) < 2 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    jobs[sys.argv[1]](*sys.argv[2:])
