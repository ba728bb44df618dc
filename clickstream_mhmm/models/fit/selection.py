"""Choosing a model: over every family, or over a grid of one family."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import combinations_with_replacement
from math import comb
from typing import Any

import numpy as np

from ...sequences import Sequences
from ...support.checks import check_choice, check_whole, whole_numbers
from ...support.parallel import progress_bar
from ..criteria import CRITERIA, HELD_OUT, criterion_named
from ..engine.packing import Structure
from ..engine.search import EMSettings, Search
from ..mixture.checks import MAX_STATES, check_states
from ..mixture.covariates import Names
from ..refitting import MOST_CLICKS, Refits, to_judge_on
from ..training import TrainingSet, family_for
from .candidates import Candidate
from .challenge import challenge
from .finalists import Assessment, Finalists
from .fitting import MAX_ITER, Concentration, checked_settings
from .grid import Grid
from .growth import MAX_CLUSTERS, Growth
from .results import Fit, Fits
from .verdict import Selection

DEFAULT_CRITERION = HELD_OUT
MAX_CANDIDATES = 1000
GRID_TOL = 1e-8


def _contenders(selection: Selection) -> set[int]:
    """Candidates whose likelihood decides the choice, and so earns the full search."""
    table = selection.table
    rivals = table.groupby("n_clusters").head(1).index[:2]
    return {*table.index[:2], *rivals, *table[["AIC3", "BIC"]].idxmin()}


def _search_grid(
    hidden: bool,
    structures: list[Structure],
    sessions: Sequences,
    covariates: Names,
    back: bool,
    channels: Names,
    stays: bool,
    exits: bool,
    criterion: str,
    prior: Concentration,
    max_iter: int,
    tol: float,
    random_state: Any,
    executor: Any,
    progress: bool,
    **_: Any,
) -> Selection:
    """The two public grids spell out their options, for Jupyter's help, and pass all here."""
    family = family_for(sessions, hidden, back, channels, stays, exits)
    settings = checked_settings(family, prior, max_iter, tol)
    training = TrainingSet(sessions, family, covariates, settings)
    criterion = criterion_named(criterion, in_grid=True)
    training.check(structures[-1])
    rng = np.random.default_rng(random_state)
    deepened = set[Candidate]()
    with progress_bar("Searching the grid", None, progress, "searches") as bar:
        grid = Grid(training, rng, executor, bar)
        grid.sweep(structures)
        while True:
            grid.restore_order()
            fits = sorted(grid.fits().items(), key=lambda item: item[0].n_clusters)
            named = Fits({fit.key[1]: fit for _, fit in fits}, progress=progress)
            selection = Selection(named, criterion)
            if not (waiting := {fits[row][0] for row in _contenders(selection)} - deepened):
                break
            grid.do(Search.improve, dict.fromkeys(waiting, ()))
            deepened |= waiting
        to_beat = selection.table[criterion].min()
        rivals = Growth(training, rng, executor, bar, criterion, max_clusters=1, to_beat=to_beat)
        rivals.run()
        rivals.converge()
    return replace(selection, rival_fits=Fits({f.key: f for f in rivals.fits().values()}))


def select_model(
    sessions: Sequences,
    *,
    covariates: Names = None,
    channels: Names = None,
    stays: bool = False,
    exits: bool = False,
    criterion: str = DEFAULT_CRITERION,
    n_clusters: int | None = None,
    family: str | None = None,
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

    By default the choice is the simplest model that predicts held-out sessions as well as any,
    among those whose clusters come back in resamples. ``fits`` has keys such as
    ``("chain with Back", 3)`` and ``("hidden", (2, 3))``.

    Parameters
    ----------
    criterion : "held-out", or an information criterion such as "BIC"; each is in the ``table``.
    n_clusters, family : choose only among so many clusters, or only "chain" or "hidden" models.
        The verdict says if the result is not firm.
    max_clusters, max_states : limits for mixtures. One cluster may always have more states.
    executor : a ``concurrent.futures.Executor`` or a Dask client; by default, local threads.
    covariates, channels, stays, exits, prior, max_iter, tol, random_state, progress : as for
        ``fit_mhmm``.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> stays, swings = [[0.9, 0.1], [0.1, 0.9]], [[0.1, 0.9], [0.9, 0.1]]
    >>> truth = cm.MMM([[0.5, 0.5]] * 2, [stays, swings], cluster_weights=[0.7, 0.3])
    >>> sessions = truth.sample([10] * 300, random_state=0)
    >>> choice = cm.select_model(sessions)
    >>> choice.has_groups, choice.best.model.n_clusters
    (True, 2)
    """
    criterion = criterion_named(criterion)
    rng = np.random.default_rng(random_state)
    limits = check_whole("max_clusters", max_clusters), check_whole("max_states", max_states)
    check_choice("family", family, [None, "chain", "hidden"])
    if n_clusters is not None and check_whole("n_clusters", n_clusters) > max_clusters:
        raise ValueError(f"n_clusters is {n_clusters}, but max_clusters is {max_clusters}.")
    observed = family_for(sessions, True, False, channels, stays, exits)
    check_states(max_states)
    settings = checked_settings(observed, prior, max_iter, tol)
    training = TrainingSet(sessions, observed, covariates, settings)
    guide = "BIC" if criterion == HELD_OUT else criterion
    if (
        criterion != HELD_OUT
        and CRITERIA[guide].price(training.n_observed / training.corpus.scale) <= 0
    ):
        raise ValueError(
            f"With so few clicks, {criterion} charges nothing for size. Give more sessions."
        )
    with progress_bar("Searching", None, progress, "models") as bar:
        growth = Growth(training, rng, executor, bar, guide, *limits)
        refits = Refits(to_judge_on(training, rng), rng)
        growth.run(MOST_CLICKS if criterion == HELD_OUT else np.inf)
        for name in "chain", "hidden":
            if n_clusters and family in (None, name):
                growth.reach(name == "hidden", n_clusters)
        if criterion == HELD_OUT:
            challenge(growth, refits)
        else:
            growth.converge()
    fits = Fits({fit.key: fit for fit in growth.fits().values()}, refits.seed, progress)
    choice = Selection(fits, criterion, limits=limits, asked=(n_clusters, family), refits=refits)
    # The fits that are handed over get the full search, and the table is made anew with them.
    _ = choice.best, criterion == HELD_OUT and choice.segments
    return replace(choice)


def assess(fit: Fit, random_state: Any = 0) -> Assessment:
    """Held-out gains and firmness of a fit that no search chose, against rivals found now."""
    rng = np.random.default_rng(random_state)
    # The rivals are free of whatever was imposed on the fit.
    training = TrainingSet(
        fit.sessions, fit.model.family, fit.training.design, EMSettings(tol=GRID_TOL)
    )
    rivals = Growth(training, rng, None, None, "BIC", max_clusters=1)
    rivals.run()
    refits = Refits(to_judge_on(training, rng), rng)
    return Finalists(Fits(rivals.fits()), refits).assess(fit)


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
    criterion: str = "BIC",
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

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> sessions = cm.Sequences.from_lists([list("aaabbb")] * 60 + [list("ababab")] * 40)
    >>> choice = cm.select_mhmm(sessions, n_clusters=[1, 2], n_states=[1, 2])
    >>> len(choice.table), choice.best.model.n_states
    (5, (2, 2))
    """
    counts = sorted(set(whole_numbers("n_clusters", n_clusters)))
    sizes = sorted(set(whole_numbers("n_states", n_states)))
    if (total := sum(comb(len(sizes) + k - 1, k) for k in counts)) > MAX_CANDIDATES:
        raise ValueError(
            f"This grid has {total:,} candidates, more than the limit of {MAX_CANDIDATES:,}. "
            "Narrow n_clusters or n_states."
        )
    structures = [s for k in counts for s in combinations_with_replacement(sizes, k)]
    return _search_grid(True, **locals())


def select_mmm(
    sessions: Sequences,
    n_clusters: Iterable[int] | int = range(1, 7),
    *,
    covariates: Names = None,
    back: bool = False,
    channels: Names = None,
    stays: bool = False,
    exits: bool = False,
    criterion: str = "BIC",
    prior: Concentration = None,
    max_iter: int = MAX_ITER,
    tol: float = GRID_TOL,
    random_state: Any = 0,
    executor: Any = None,
    progress: bool = True,
) -> Selection:
    """Fit mixtures of ``n_clusters`` Markov chains and choose.

    The options are those of ``select_mhmm``.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> stays, swings = [[0.9, 0.1], [0.1, 0.9]], [[0.1, 0.9], [0.9, 0.1]]
    >>> truth = cm.MMM([[0.5, 0.5]] * 2, [stays, swings], cluster_weights=[0.7, 0.3])
    >>> sessions = truth.sample([10] * 300, random_state=0)
    >>> choice = cm.select_mmm(sessions, n_clusters=[1, 2, 3])
    >>> choice.best.model.n_clusters
    2
    """
    structures = [(1,) * k for k in sorted(set(whole_numbers("n_clusters", n_clusters)))]
    return _search_grid(False, **locals())
