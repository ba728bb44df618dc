"""The thesis's closing question: does a posterior over sizes find the number of clusters?"""

import warnings
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..models import ConvergenceWarning, fit_mhmm, sample_posterior
from .monte_carlo import DATA_SET, MODELS_FILE, true_models
from .resumable import run_resumably


def _weigh(task: tuple[Any, ...]) -> list[dict[str, Any]]:
    number, (n, length), model, n_clusters, n_states, n_draws, seed = task
    truth = true_models()[model]
    rng = np.random.default_rng([seed, truth.n_clusters, n, length, number])
    sessions = truth.sample([length] * n, rng)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the row says so
        fit = fit_mhmm(
            sessions, [n_states] * n_clusters, n_init=8, max_iter=300, tol=1e-6, random_state=rng
        )
    posterior = sample_posterior(fit, prior=1.0, n_draws=n_draws, random_state=rng)
    row = dict(zip(DATA_SET, (n, length, model, number), strict=True)) | fit.facts()
    return [row | {"log_evidence": posterior.log_evidence, "error": posterior.log_evidence_error}]


def run_study(
    cache_dir: str | Path,
    n_data_sets: int,
    *,
    cells: list[list[int]],
    models: list[str],
    n_clusters: list[int],
    n_states: list[int],
    n_draws: int,
    seed: int,
    executor: Any = None,
) -> pd.DataFrame:
    """One row per candidate, with its ``log_evidence`` under flat priors, and that one's ``error``.

    The data sets are the first of the Monte Carlo study in the ``cells`` (n, T), and the fits
    follow its fullest search. A candidate has equally many states in all its clusters.
    """
    tasks = product(range(n_data_sets), cells, models, n_clusters, n_states, [n_draws], [seed])
    return run_resumably("Posterior", _weigh, list(tasks), [MODELS_FILE], cache_dir, executor)
