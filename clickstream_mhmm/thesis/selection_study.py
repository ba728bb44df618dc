"""A study of ``select_model`` on simulated sites, where the truth is known."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ..models.criteria import CRITERIA, HELD_OUT
from ..models.fit.selection import select_model
from ..models.mixture.model import MMM, Mixture
from ..sequences import Sequences
from ..support.agreement import adjusted_rand
from . import site_like
from .resumable import Rows, run_resumably
from .site_like import COVARIATES, random_model, random_sessions

# From a number of pages and a generator, to the true model.
Truth: TypeAlias = Callable[[int, np.random.Generator], Mixture]

SIZES = (500, 2000, 5000, 20_000)
_NEW_SESSIONS = 2000


def _chains(n_pages: int, rng: np.random.Generator, own: float = 1.0) -> Mixture:
    """Two to five chains; all but the share ``own`` of each row is common to them."""
    apart = random_model([1] * rng.integers(2, 6), n_pages, rng, hidden=False)
    common = _chain(n_pages, rng)
    initial = own * np.array(apart.initial) + (1 - own) * common.initial[0]
    transition = own * np.array(apart.transition) + (1 - own) * common.transition[0]
    return MMM(list(initial), list(transition), apart.cluster_weights)


def _chain(n_pages: int, rng: np.random.Generator, back: bool = False) -> Mixture:
    chain = random_model([1], n_pages, rng, hidden=False)
    return MMM(chain.initial, chain.transition, back=[rng.uniform(0.1, 0.3)] if back else None)


def _hmm(n_pages: int, rng: np.random.Generator, states: tuple[int, int]) -> Mixture:
    n_states = int(rng.integers(*states, endpoint=True))
    return random_model([n_states], max(n_pages, n_states), rng)


def _hidden_mixture(n_pages: int, rng: np.random.Generator, **options: Any) -> Mixture:
    return random_model(rng.integers(2, 5, rng.integers(2, 6)).tolist(), n_pages, rng, **options)


# Processes of one population that no candidate can express.
_UNFITTED = {
    "second-order chain": site_like.second_order_sessions,
    "revisits": site_like.revisiting_sessions,
    "a chain for each session": site_like.own_chain_sessions,
}
# A truth's place in this list seeds its data sets.
TRUTHS: dict[str, Truth | None] = {
    "one chain": _chain,
    "one chain with Back": partial(_chain, back=True),
    "one HMM, 5 to 8 states": partial(_hmm, states=(5, 8)),
    "one HMM, 2 to 4 states": partial(_hmm, states=(2, 4)),
    "second-order chain": None,
    "chains": _chains,
    "chains, weakly apart": partial(_chains, own=0.5),
    "hidden": _hidden_mixture,
    "hidden, with covariates": partial(_hidden_mixture, with_covariates=True),
    "hidden, crisp states": partial(_hidden_mixture, sharpness=(0.9, 0.98)),
    "hidden, blurred states": partial(_hidden_mixture, sharpness=(0.3, 0.5)),
    "revisits": None,
    "a chain for each session": None,
}


@dataclass(frozen=True)
class DataSet:
    """One random model of a kind, and sessions drawn from it."""

    truth: str
    n: int
    number: int
    seed: int

    def draw(self) -> tuple[Mixture | None, Sequences, Sequences]:
        """The true model, the sessions to fit, and new ones."""
        rng = np.random.default_rng(
            [self.seed, list(TRUTHS).index(self.truth), self.n, self.number]
        )
        n_pages = int(rng.integers(5, 21))
        total = self.n + _NEW_SESSIONS
        if make := TRUTHS[self.truth]:
            model = make(n_pages, rng)
            drawn = random_sessions(model, total, rng)
        else:
            model = None
            drawn = _UNFITTED[self.truth](n_pages, total, rng)
        return model, drawn[: self.n], drawn[self.n :]


def _select(task: DataSet) -> Rows:
    truth, sessions, new = task.draw()
    covariates = list(COVARIATES) if truth and truth.design.levels else None
    choice = select_model(sessions, covariates=covariates, random_state=task.seed, progress=False)
    best = choice.best.model
    row = {"truth": task.truth, "n": task.n, "data_set": task.number}
    row |= {"pages": len(sessions.symbols), "true_K": truth.n_clusters if truth else 1}
    row |= {"family": best.family.name, "n_states": sorted(best.n_states)}
    row |= {"plausible": list(choice.plausible_clusters), "converged": choice.best.converged}
    row[HELD_OUT] = best.n_clusters
    row["segments"] = choice.segments.model.n_clusters if choice.segments else 0
    for name in CRITERIA:
        other = choice.by(name)
        row[name] = int(other.table.n_clusters.iloc[0]) if other.has_groups else 1
    for name, model in ("", best), ("true_", truth):
        if model:
            row[f"{name}ari"] = adjusted_rand(new.covariates.cluster, model.predict(new))
            row[f"{name}held_out"] = model.score(new) / new.n_observed
    return [row]


def run_study(
    cache_dir: str | Path,
    n_data_sets: int = 10,
    *,
    truths: Iterable[str] | None = None,
    largest: int = 20_000,
    seed: int = 2023,
    executor: Any = None,
) -> pd.DataFrame:
    """One row per data set, with ``n_data_sets`` for each kind of truth and each size.

    A criterion's column holds the number of clusters that it chooses, and ``segments`` that of
    the best firm split, or 0. ``ari`` (the adjusted Rand index) and ``held_out`` (nats per click)
    are those of the default choice on new sessions.
    """
    tasks = [
        DataSet(truth, n, number, seed)
        for number, truth, n in product(range(n_data_sets), truths or TRUTHS, SIZES)
        if n <= largest
    ]
    inputs = [Path(site_like.__file__)]
    return run_resumably("Selection study", _select, tasks, inputs, cache_dir, executor)
