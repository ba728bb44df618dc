"""Fitting a model of one given size: the public functions, and the checks of their arguments."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...sequences import Sequences
from ...support.checks import check_whole, whole_numbers
from ...support.parallel import progress_bar
from ...support.words import listed
from ..engine.batch_em import Starts
from ..engine.observations import Family
from ..engine.packing import Prior, Structure
from ..engine.search import MAX_ITER, TOL, EMSettings, Search
from ..mixture.covariates import Design, Names
from ..mixture.model import MHMM, MMM, Mixture, refuse_impossible
from ..training import Estimate, TrainingSet, family_for
from .results import Fit

Concentration: TypeAlias = float | Mapping[str, float] | None


class ConvergenceWarning(UserWarning):
    """The best start ran out of iterations."""


class _GivenStarts(NamedTuple):
    init: Mixture | Sequence[Mixture] | None
    n_init: int | None
    structural_zeros: Mixture | None


def checked_settings(
    family: Family, prior: Concentration, max_iter: int, tol: float, accelerate: bool = True
) -> EMSettings:
    parts = ["initial", "transition"]
    if family.hidden or family.channels or family.exits:
        parts.append("emission")
    prior = {} if prior is None else prior
    given = prior if isinstance(prior, Mapping) else dict.fromkeys(parts, prior)
    if not all(k in parts and isinstance(v, Real) and 1 <= v < np.inf for k, v in given.items()):
        raise ValueError(
            f"prior is a Dirichlet concentration of 1 or more, or a dict of them for "
            f"{listed(parts)}; got {prior!r}."
        )
    if not 0 <= tol < np.inf:
        raise ValueError(f"tol must be 0 or more; got {tol!r}.")
    return EMSettings(check_whole("max_iter", max_iter, 0), tol, accelerate, Prior(**given))


def _fit(
    sessions: Sequences,
    family: Family,
    structure: Structure | None,
    covariates: Names,
    starts: _GivenStarts,
    settings: EMSettings,
    random_state: Any,
    progress: bool,
) -> Fit:
    init, n_init, structural_zeros = starts
    inits = [] if init is None else list(init) if isinstance(init, Iterable) else [init]
    given = inits + ([] if structural_zeros is None else [structural_zeros])
    family, structure, design = _agreed(sessions, family, structure, covariates, given)
    if given:
        sessions = given[0].recoded(sessions)
    n_random = 0 if n_init is None else check_whole("n_init", n_init)
    # Given models may hold zeros or tiny probabilities, on which the fast sweeps can underflow.
    for in_logarithms in False, True:
        training = TrainingSet(sessions, family, design, settings, bool(given), in_logarithms)
        training.check(structure)
        rng = np.random.default_rng(random_state)
        with progress_bar("Fitting", None, progress, "iterations") as bar:
            search = Search(training.corpus, structure, settings, rng, bar=bar)
            batch = search.batch
            parts = []
            n_zeros = 0
            if inits:
                points = np.array([training.point_of(batch, model) for model in inits])
                parts.append(Starts.at(points, [f"init[{i}]" for i in range(len(inits))]))
            if structural_zeros is not None:
                mask = batch.join(structural_zeros.clusters_for(batch.corpus), gamma=1.0) > 0
                search.allowed = mask.astype(float)
                n_zeros = structural_zeros.n_zeros
                if inits and points[:, ~mask].any():
                    raise ValueError("init must be zero wherever structural_zeros is.")
            if n_random:
                parts.append(search.random_starts(n_random))
            board = search.finish(Starts.joined(parts)) if parts else search.improve()
        if board.objective > -np.inf:
            model = training.model_of(batch, board, reorder=not given)
            if (
                model.has_impossible_moves
                and not in_logarithms
                and any(Estimate(m, training).underflows() for m in [*inits, model])
            ):
                continue
            if given:
                names = given[0].names._replace(dead_ends=model.names.dead_ends)
                model = model.changed(names=names._asdict())
            fit = Fit(model, training, board, n_zeros)
            if settings.tol and not fit.converged:
                message = f"EM had not converged after {fit.n_iter} iterations. Raise max_iter."
                warnings.warn(message, ConvergenceWarning, stacklevel=3)
            return fit
    counted = sessions[sessions.weights > 0]
    refuse_impossible(counted, given[0].score_samples(counted))
    raise FloatingPointError("A click's probability is below 1e-270. Raise the start's tiny ones.")


def _agreed(
    sessions: Sequences,
    family: Family,
    structure: Structure | None,
    covariates: Names,
    given: list[Mixture],
) -> tuple[Family, Structure, Design]:
    """The family, structure and design that the arguments and the given models all have."""
    design = Design.of(sessions.covariates, covariates)
    kind = MHMM if family.hidden else MMM
    for model in given:
        if not isinstance(model, kind):
            raise TypeError(f"Expected {kind.__name__} models, such as fit.model; got {model!r}.")
        structure = structure or model.structure
        if model.design.levels and (
            covariates is None
            or {*map(frozenset, design.terms)} == {*map(frozenset, model.design.terms)}
        ):
            design = model.design
            covariates = model.design.request
    for model in given:
        has = given[0].family
        labels = (model.symbols, model.channel_symbols)
        # What a given model has need not be asked for again, but nothing can be added to it.
        lacks = family.back > has.back or family.exits > has.exits
        lacks |= bool(family.stay_unit and not has.stay_unit)
        lacks |= bool(family.channels) and set(family.channels) != set(has.channels)
        if (
            lacks
            or (model.family, model.structure) != (has, structure)
            or labels != (given[0].symbols, given[0].channel_symbols)
            or (model.design.levels and model.design != design)
        ):
            raise ValueError(
                f"{model!r} differs from the other arguments in its size, symbols, covariates, "
                "back, channels, stays or exits."
            )
    if structure is None:
        raise ValueError(
            f"Give {'n_states' if family.hidden else 'n_clusters'}, or a model as init."
        )
    return given[0].family if given else family, structure, design


def fit_mhmm(
    sessions: Sequences,
    n_states: Iterable[int] | None = None,
    *,
    covariates: Names = None,
    back: bool = False,
    channels: Names = None,
    stays: bool = False,
    exits: bool = False,
    init: Mixture | Sequence[Mixture] | None = None,
    n_init: int | None = None,
    structural_zeros: Mixture | None = None,
    prior: Concentration = None,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    accelerate: bool = True,
    random_state: Any = 0,
    progress: bool = True,
) -> Fit:
    """Fit a mixture of hidden Markov models by maximum likelihood.

    By default a search over many starts looks for the global optimum. The result has its clusters
    in order of size, unless a model was given: then that model's order is kept.

    Parameters
    ----------
    n_states : the states of each cluster, such as ``(3, 2, 4)``.
    covariates : columns of ``sessions.covariates`` on which membership depends (eq. 3.1), or a
        formula of them, such as ``"~ sex * cohort"``.
    back : give each cluster a probability of returning to the page before last.
    channels : further channels of the sessions, which each state emits independently.
    stays : give each state a log-normal time on the page.
    exits : give each state a probability that the session ends there.
    init : one model or several. Each is run as it is, and there is no search.
    n_init : run so many random starts to convergence, and no search.
    structural_zeros : a model whose zeros are to stay zero. Only these lower ``df``.
    prior : a Dirichlet concentration ≥ 1 for every row of probabilities, or a dict of them for
        "initial", "transition" and "emission". The estimate is then the posterior mode.
    max_iter : the most iterations for one start.
    tol : the gain in log-likelihood, for each click, at which a start stops; 0 never stops it.
    accelerate : use momentum, which takes about a tenth of the iterations.
    random_state : the seed, 0 by default. The number of threads never changes the result.
    progress : show a bar during a long search.
    """
    if isinstance(n_states, Integral):
        raise ValueError(
            f"n_states lists each cluster's states, such as ({n_states}, {n_states}) for two "
            "clusters. For a single HMM, use fit_hmm."
        )
    structure = None if n_states is None else whole_numbers("n_states", n_states)
    starts = _GivenStarts(init, n_init, structural_zeros)
    family = family_for(sessions, True, back, channels, stays, exits)
    settings = checked_settings(family, prior, max_iter, tol, accelerate)
    return _fit(sessions, family, structure, covariates, starts, settings, random_state, progress)


def fit_hmm(
    sessions: Sequences,
    n_states: int | None = None,
    *,
    covariates: Names = None,
    back: bool = False,
    channels: Names = None,
    stays: bool = False,
    exits: bool = False,
    init: Mixture | Sequence[Mixture] | None = None,
    n_init: int | None = None,
    structural_zeros: Mixture | None = None,
    prior: Concentration = None,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    accelerate: bool = True,
    random_state: Any = 0,
    progress: bool = True,
) -> Fit:
    """Fit one hidden Markov model; the options are those of ``fit_mhmm``."""
    structure = None if n_states is None else (check_whole("n_states", n_states),)
    starts = _GivenStarts(init, n_init, structural_zeros)
    family = family_for(sessions, True, back, channels, stays, exits)
    settings = checked_settings(family, prior, max_iter, tol, accelerate)
    return _fit(sessions, family, structure, covariates, starts, settings, random_state, progress)


def fit_mmm(
    sessions: Sequences,
    n_clusters: int | None = None,
    *,
    covariates: Names = None,
    back: bool = False,
    channels: Names = None,
    stays: bool = False,
    exits: bool = False,
    init: Mixture | Sequence[Mixture] | None = None,
    n_init: int | None = None,
    structural_zeros: Mixture | None = None,
    prior: Concentration = None,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    accelerate: bool = True,
    random_state: Any = 0,
    progress: bool = True,
) -> Fit:
    """Fit a mixture of Markov chains; the options are those of ``fit_mhmm``."""
    structure = None if n_clusters is None else (1,) * check_whole("n_clusters", n_clusters)
    starts = _GivenStarts(init, n_init, structural_zeros)
    family = family_for(sessions, False, back, channels, stays, exits)
    settings = checked_settings(family, prior, max_iter, tol, accelerate)
    return _fit(sessions, family, structure, covariates, starts, settings, random_state, progress)
