"""The Monte Carlo study of section 4.3: which criterion finds a known structure?"""

import json
import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..models.fit.fitting import ConvergenceWarning, fit_mhmm
from ..models.mixture.model import MHMM
from ..support.bundled import bundled
from .resumable import run_resumably

CELL = ["n", "T", "model"]
DATA_SET = [*CELL, "data_set"]
N_NEAREST = 10
# The thesis names no starts and no stopping rule, so these stand for what it may have done.
BEST = "best of several"
ONE = "one start"
FROM_TRUTH = "true start"
SEARCHES = BEST, ONE, FROM_TRUTH
ONE_START_ITERATIONS = 100
_PARTS = "initial", "transition", "emission"
MODELS_FILE = bundled("data") / "monte_carlo_models.json"


def true_models() -> dict[str, MHMM]:
    """O2 to O7, with equal cluster weights, as the thesis gives none."""
    printed = json.loads(MODELS_FILE.read_bytes())
    models = {}
    for name, numbers in printed["models_by_component_number"].items():
        components = [printed["components"][number - 1] for number in numbers]
        models[name] = MHMM(*([one[part] for one in components] for part in _PARTS))
    return models


def _fit_candidates(task: tuple[Any, ...]) -> list[dict[str, Any]]:
    """One data set's rows, from its place in the study and the settings of its fullest search."""
    number, n, length, model, seed, n_candidates, n_init, max_iter, tol = task
    truth = true_models()[model]
    rng = np.random.default_rng([seed, truth.n_clusters, n, length, number])
    sessions = truth.sample([length] * n, rng)
    others = [rng.integers(2, 7, rng.integers(1, 8)) for _ in range(n_candidates - 1)]
    distance = [abs(len(states) - truth.n_clusters) + rng.random() for states in others]
    nearest = {0, *(1 + np.argsort(distance)[: N_NEAREST - 1])}
    place = dict(zip(DATA_SET, [n, length, model, number], strict=True))
    few = min(max_iter, ONE_START_ITERATIONS)

    def fitted(search: str, wrong: list[Any], **options: Any) -> Iterator[dict[str, Any]]:
        for candidate, structure in enumerate([truth.n_states, *wrong]):
            fit = fit_mhmm(sessions, structure, tol=tol, random_state=rng.spawn(1)[0], **options)
            which = {"search": search, "candidate": candidate, "nearest": candidate in nearest}
            yield place | which | fit.facts()

    return [
        *fitted(BEST, others, n_init=n_init, max_iter=max_iter),
        *fitted(ONE, others, n_init=1, max_iter=few),
        *fitted(FROM_TRUTH, [], init=truth, max_iter=few),
    ]


def run_study(
    cache_dir: str | Path,
    n_data_sets: int = 70,
    *,
    sizes: tuple[int, ...] = (300, 500),
    lengths: tuple[int, ...] = (10, 20),
    n_candidates: int = 30,
    n_init: int = 8,
    max_iter: int = 300,
    tol: float = 1e-6,
    seed: int = 2023,
    executor: Any = None,
) -> pd.DataFrame:
    """One row per fit; ``attrs["seconds"]`` is the time that they took.

    Candidate 0 has the true structure; the others have K uniform on 1 to 7 and each S on 2 to 6.
    ``nearest`` marks the true one and the nine closest to it in K. Each is fitted by the best of
    ``n_init`` random starts and by one start, and the true one also from the true parameters.
    A smaller ``n_data_sets`` gives the first data sets of a larger one.
    """
    places = product(range(n_data_sets), sizes, lengths, true_models())
    tasks = [(*place, seed, n_candidates, n_init, max_iter, tol) for place in places]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # rows say so
        return run_resumably(
            "Monte Carlo", _fit_candidates, tasks, [MODELS_FILE], cache_dir, executor
        )


# Nothing that a reading needs is lost: the other columns follow from these.
_KEPT = [*DATA_SET, "search", "candidate", "nearest", "n_states", "df", "converged"]
_KEPT += ["log_likelihood", "cluster_entropy", "state_entropy"]


def compact(fits: pd.DataFrame) -> pd.DataFrame:
    """The fits to a hundredth of a nat, with the states (2, 3, 4) as the digits 234."""
    digits = ["".join(map(str, states)) for states in fits.n_states]
    return fits[_KEPT].round(2).assign(n_states=digits)


def read_fits(path: str | Path) -> pd.DataFrame:
    """The rows of a CSV file in the ``compact`` form, ready to be scored."""
    fits = pd.read_csv(path, usecols=_KEPT, dtype={"n_states": str})
    return fits.assign(
        n_clusters=fits.n_states.str.len(),
        n_states=[tuple(map(int, digits)) for digits in fits.n_states],
        n_observed=fits["n"] * fits["T"],
    )
