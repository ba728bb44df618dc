"""Choosing a model: over every family, or over a grid of one family."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import combinations_with_replacement
from math import comb
from typing import Any

import numpy as np

from ...sequences import Sequences
from ...support.checks import check_whole, whole_numbers
from ...support.parallel import progress_bar
from ..criteria import CRITERIA, criterion_named
from ..engine.grid import Grid
from ..engine.packing import Structure
from ..mixture.checks import MAX_STATES, check_size
from ..mixture.covariates import Names
from ..training import TrainingSet, family_for
from .fitting import MAX_ITER, Concentration, checked_settings
from .growth import MAX_CLUSTERS, Growth
from .results import Fit
from .verdict import Selection

DEFAULT_CRITERION = "BIC"
MAX_CANDIDATES = 1000
GRID_TOL = 1e-8


class _Fits(dict[Any, Fit]):
    """Fits by their numbers of states, in any order; for Markov chains, by number of clusters."""

    def __missing__(self, key: Any) -> Fit:
        if isinstance(key, Iterable) and tuple(sorted(key)) in self:
            return self[tuple(sorted(key))]
        raise KeyError(f"{key!r} is not among the candidates.")


def _contenders(selection: Selection) -> set[int]:
    """Candidates whose likelihood decides the choice, and so earns the full search."""
    table = selection.table
    rivals = table.groupby("n_clusters").head(1).index[:2]
    return {*table.index[:2], *rivals, *table[["AIC3", "BIC"]].idxmin()}


def _search_grid(
    training: TrainingSet,
    structures: list[Structure],
    criterion: str,
    random_state: Any,
    executor: Any,
    progress: bool,
) -> Selection:
    criterion = criterion_named(criterion)
    training.check(structures[-1])
    rng = np.random.default_rng(random_state)
    deepened = set[Structure]()
    with progress_bar("Searching the grid", 0, progress, "searches") as bar:
        grid = Grid(training.corpus, structures, training.settings, rng, executor, bar)
        grid.sweep()
        fits: dict[Structure, Fit] = {}
        while True:
            grid.restore_order()
            for s, board in grid.board.items():
                if s not in fits or fits[s].board is not board:
                    fits[s] = Fit(training.model_of(grid.batches[s], board), training, board)
            named = _Fits({_size(fits[s]): fits[s] for s in structures})
            selection = Selection(named, criterion)
            waiting = sorted({structures[i] for i in _contenders(selection)} - deepened)
            if not waiting:
                break
            grid.deepen(waiting)
            deepened.update(waiting)
        bar.total = None
        to_beat = selection.table[criterion].min()
        rivals = Growth(training, criterion, rng, executor, bar, max_clusters=1, to_beat=to_beat)
        return replace(selection, rival_fits=tuple(rivals.run()))


def select_model(
    sessions: Sequences,
    *,
    covariates: Names = None,
    channels: Names = None,
    stays: bool = False,
    exits: bool = False,
    criterion: str = DEFAULT_CRITERION,
    max_clusters: int = MAX_CLUSTERS,
    max_states: int = MAX_STATES,
    prior: Concentration = None,
    max_iter: int = MAX_ITER,
    tol: float = GRID_TOL,
    random_state: Any = 0,
    executor: Any = None,
    progress: bool = True,
) -> Selection:
    """Choose among Markov chains and hidden Markov models, one or a mixture, with Back or without.

    Sizes grow while the criterion improves. ``fits`` has keys such as ``("chain with Back", 3)``
    and ``("hidden", (2, 3))``.

    Parameters
    ----------
    criterion : "BIC" by default, or the name of another; every one is in the ``table``.
    max_clusters, max_states : limits for mixtures. One cluster may always have more states.
    executor : a ``concurrent.futures.Executor`` or a Dask client; by default, local threads.
    covariates, channels, stays, exits, prior, max_iter, tol, random_state, progress : as for
        ``fit_mhmm``.
    """
    criterion = criterion_named(criterion)
    rng = np.random.default_rng(random_state)
    limits = check_whole("max_clusters", max_clusters), check_whole("max_states", max_states)
    family = family_for(sessions, True, False, channels, stays, exits)
    check_size(len(sessions.symbols), [max_states])
    training = TrainingSet(
        sessions, family, covariates, checked_settings(family, prior, max_iter, tol)
    )
    if CRITERIA[criterion].price(training.n_observed) <= 0:
        raise ValueError(
            f"With N = {training.n_observed:g} clicks, {criterion} charges nothing for size. "
            "Give more sessions, or scale the weights to a mean of 1."
        )
    with progress_bar("Searching", None, progress, "models") as bar:
        fits = Growth(training, criterion, rng, executor, bar, *limits).run()
    named = {(fit.model.family.name, _size(fit)): fit for fit in fits}
    return Selection(named, criterion, limits=limits)


def _size(fit: Fit) -> Structure | int:
    return tuple(sorted(fit.model.n_states)) if fit.model.hidden else fit.model.n_clusters


def select_mhmm(
    sessions: Sequences,
    n_clusters: Iterable[int] | int = range(1, 6),
    n_states: Iterable[int] | int = range(2, 5),
    *,
    covariates: Names = None,
    back: bool = False,
    channels: Names = None,
    stays: bool = False,
    exits: bool = False,
    criterion: str = DEFAULT_CRITERION,
    prior: Concentration = None,
    max_iter: int = MAX_ITER,
    tol: float = GRID_TOL,
    random_state: Any = 0,
    executor: Any = None,
    progress: bool = True,
) -> Selection:
    """Fit every combination of ``n_clusters`` clusters with ``n_states`` states each, and choose.

    Models of one population are fitted as ``rivals``. The options are those of ``select_model``,
    and ``back`` is that of ``fit_mhmm``.
    """
    counts = sorted(set(whole_numbers("n_clusters", n_clusters)))
    sizes = sorted(set(whole_numbers("n_states", n_states)))
    if (total := sum(comb(len(sizes) + k - 1, k) for k in counts)) > MAX_CANDIDATES:
        raise ValueError(
            f"This grid has {total:,} candidates, more than the limit of {MAX_CANDIDATES:,}. "
            "Narrow n_clusters or n_states."
        )
    structures = [s for k in counts for s in combinations_with_replacement(sizes, k)]
    family = family_for(sessions, True, back, channels, stays, exits)
    training = TrainingSet(
        sessions, family, covariates, checked_settings(family, prior, max_iter, tol)
    )
    return _search_grid(training, structures, criterion, random_state, executor, progress)


def select_mmm(
    sessions: Sequences,
    n_clusters: Iterable[int] | int = range(1, 7),
    *,
    covariates: Names = None,
    back: bool = False,
    channels: Names = None,
    stays: bool = False,
    exits: bool = False,
    criterion: str = DEFAULT_CRITERION,
    prior: Concentration = None,
    max_iter: int = MAX_ITER,
    tol: float = GRID_TOL,
    random_state: Any = 0,
    executor: Any = None,
    progress: bool = True,
) -> Selection:
    """Fit mixtures of ``n_clusters`` Markov chains and choose.

    The options are those of ``select_mhmm``.
    """
    counts = sorted(set(whole_numbers("n_clusters", n_clusters)))
    family = family_for(sessions, False, back, channels, stays, exits)
    training = TrainingSet(
        sessions, family, covariates, checked_settings(family, prior, max_iter, tol)
    )
    return _search_grid(
        training, [(1,) * k for k in counts], criterion, random_state, executor, progress
    )
