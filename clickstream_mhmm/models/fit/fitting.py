"""Fitting a model of one given size: the public functions, and the checks of their arguments."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from ...sequences import Sequences
from ...support.checks import check_choice, check_whole, whole_numbers
from ...support.parallel import progress_bar
from ...support.words import listed
from ..engine.batch_em import Starts
from ..engine.observations import Family
from ..engine.packing import Prior, Structure
from ..engine.search import MAX_ITER, TOL, EMSettings, Search
from ..mixture.covariates import Design, Names, as_names
from ..mixture.model import MHMM, MMM, Mixture
from ..training import Estimate, TrainingSet, family_for
from .results import Fit

Concentration: TypeAlias = float | Mapping[str, float] | None


class ConvergenceWarning(UserWarning):
    """The best start ran out of iterations."""


def checked_settings(
    family: Family,
    prior: Concentration,
    max_iter: int,
    tol: float,
    accelerate: bool = True,
    fixed: Names = None,
    tied: Names = None,
) -> EMSettings:
    parts = ["initial", "transition"]
    if family.hidden or family.channels or family.exits:
        parts.append("emission")
    prior = {} if prior is None else prior
    given: Any = prior if isinstance(prior, Mapping) else dict.fromkeys(parts, prior)
    if not all(
        k in parts and isinstance(v, Real) and 1 <= float(v) < np.inf for k, v in given.items()
    ):
        raise ValueError(
            f"prior is a Dirichlet concentration of 1 or more, or a dict of them for "
            f"{listed(parts)}; got {prior!r}."
        )
    if not 0 <= tol < np.inf:
        raise ValueError(f"tol must be 0 or more; got {tol!r}.")
    assumed = Prior(**given, fixed=as_names(fixed), tied=as_names(tied))
    return EMSettings(check_whole("max_iter", max_iter, 0), tol, accelerate, assumed)


def _fit(
    hidden: bool,
    sessions: Sequences,
    structure: Structure | None,
    covariates: Names,
    back: bool,
    channels: Names,
    stays: bool,
    exits: bool,
    init: Mixture | Sequence[Mixture] | None,
    n_init: int | None,
    structural_zeros: Mixture | None,
    fixed: Names,
    tied: Names,
    prior: Concentration,
    max_iter: int,
    tol: float,
    accelerate: bool,
    random_state: Any,
    progress: bool,
    **_: Any,
) -> Fit:
    """The three public functions spell out their options, for Jupyter's help, and pass all here."""
    inits = [] if init is None else list(init) if isinstance(init, Iterable) else [init]
    given = [*inits, structural_zeros] if structural_zeros else inits
    family = family_for(sessions, hidden, back, channels, stays, exits)
    family, structure, design = _agreed(sessions, family, structure, covariates, given)
    settings = checked_settings(family, prior, max_iter, tol, accelerate, fixed, tied)
    if given:
        sessions = given[0].recoded(sessions)
    # Given models may hold zeros or tiny probabilities, on which the fast sweeps can underflow.
    for in_logarithms in False, True:
        training = TrainingSet(sessions, family, design, settings, bool(given), in_logarithms)
        training.check(structure)
        _check_constraints(training, structure, inits)
        rng = np.random.default_rng(random_state)
        with progress_bar("Fitting", None, progress, "iterations") as bar:
            search = Search(training.corpus, structure, settings, rng, bar=bar)
            parts = _given_starts(search, training, inits, structural_zeros)
            if n_init is not None:
                parts.append(search.random_starts(check_whole("n_init", n_init)))
            board = search.finish(Starts.joined(parts)) if parts else search.improve()
        if board.objective > -np.inf:
            model = training.model_of(search.batch, board, *given[:1])
            if (
                model.has_impossible_moves
                and not in_logarithms
                and any(Estimate(m, training).underflows() for m in [*inits, model])
            ):
                continue
            n_zeros = (search.template[search.batch.is_estimated] == 0).sum()
            fit = Fit(model, training, board, n_structural_zeros=int(n_zeros))
            if settings.tol and not fit.converged:
                message = f"EM had not converged after {fit.n_iter} iterations. Raise max_iter."
                warnings.warn(message, ConvergenceWarning, stacklevel=3)
            return fit
    raise given[0].vanished(sessions)


def _check_constraints(training: TrainingSet, structure: Structure, inits: list[Mixture]) -> None:
    prior = training.settings.prior
    parts = list(training.free_parameters(1))
    for part in prior.fixed:
        check_choice("A fixed part", part, parts)
    for part in prior.tied:
        check_choice("A tied part", part, [p for p in parts[:-1] if p not in prior.fixed])
        if part != "back" and len(set(structure)) > 1:
            raise ValueError(f"To tie {part!r}, give all clusters as many states; got {structure}.")
    if prior.fixed and not inits:
        raise ValueError("fixed holds parts at their values in init. Give a model as init.")


def _given_starts(
    search: Search, training: TrainingSet, inits: list[Mixture], zeros: Mixture | None
) -> list[Starts]:
    """The user's starts, if any. What the user imposes goes into the search's template."""
    batch = search.batch
    if zeros:
        search.template[:] = batch.packed(zeros.parts, gamma=1.0) > 0
    points = np.reshape([training.point_of(batch, model) for model in inits], (-1, batch.size))
    if batch.tied(np.vstack([points, search.template]))[:, search.template == 0].any():
        raise ValueError(
            "init must be zero wherever structural_zeros is, and a tied part needs the same zeros "
            "in all clusters."
        )
    if not inits:
        return []
    held = batch.places.held
    search.template[held] = points[0, held]
    if batch.prior.tied:
        points = batch.normalised(points)
    return [Starts.at(points, [f"init[{i}]" for i in range(len(inits))])]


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
            raise TypeError(
                f"Expected {kind.__name__} models; got {model!r}. Give fit.model, to fit_mmm if it "
                "is an MMM and to fit_mhmm if it is an MHMM."
            )
        structure = structure or model.structure
        same_terms = {*map(frozenset, design.terms)} == {*map(frozenset, model.design.terms)}
        if same_terms or (covariates is None and not design.levels):
            design = model.design
    for model in given:
        has = given[0].family
        # What a given model has need not be asked for again, but nothing can be added to it.
        if (
            any(asked and not getattr(has, option) for option, asked in vars(family).items())
            or set(family.channels or has.channels) != set(has.channels)
            or (model.family, model.structure) != (has, structure)
            or model.symbols != given[0].symbols
            or model.channel_symbols != given[0].channel_symbols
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
    fixed: Names = None,
    tied: Names = None,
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
    fixed : the parts that keep their values in ``init``: any of "initial", "transition",
        "emission", "back", "channels", "exits", "stays", and "cluster_weights" or, with
        covariates, "coefficients". They do not count in ``df``.
    tied : the parts that all clusters share, which count once. Any but the last two can be tied.
    prior : a Dirichlet concentration ≥ 1 for every row of probabilities, or a dict of them for
        "initial", "transition" and "emission". The estimate is then the posterior mode.
    max_iter : the most iterations for one start.
    tol : the gain in log-likelihood, for each click, at which a start stops; 0 never stops it.
    accelerate : use momentum, which takes about a tenth of the iterations.
    random_state : the seed, 0 by default. The number of threads never changes the result.
    progress : show a bar during a long search.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> sessions = cm.Sequences.from_lists([list("aaabbb")] * 60 + [list("ababab")] * 40)
    >>> fit = cm.fit_mhmm(sessions, n_states=(2, 2))
    >>> fit.model.cluster_weights.round(2).tolist(), fit.df
    ([0.6, 0.4], 11)
    >>> cm.fit_mhmm(sessions, n_states=(2, 2), tied=["emission"]).df
    9
    """
    if isinstance(n_states, Integral):
        raise ValueError(
            f"n_states lists each cluster's states, such as ({n_states}, {n_states}) for two "
            "clusters. For a single HMM, use fit_hmm."
        )
    structure = None if n_states is None else whole_numbers("n_states", n_states)
    return _fit(True, **locals())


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
    fixed: Names = None,
    tied: Names = None,
    prior: Concentration = None,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    accelerate: bool = True,
    random_state: Any = 0,
    progress: bool = True,
) -> Fit:
    """Fit one hidden Markov model; the options are those of ``fit_mhmm``.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> rows = [["Home", "Rooms", "Book"], ["Home", "Sights", "Book"]] * 20
    >>> sessions = cm.Sequences.from_lists(rows)
    >>> model = cm.fit_hmm(sessions, n_states=3).model
    >>> model.predict_next(sessions.first_clicks(1)).iloc[0].round(2).to_dict()
    {'Book': 0.0, 'Home': 0.0, 'Rooms': 0.5, 'Sights': 0.5}
    """
    structure = None if n_states is None else (check_whole("n_states", n_states),)
    return _fit(True, **locals())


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
    fixed: Names = None,
    tied: Names = None,
    prior: Concentration = None,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    accelerate: bool = True,
    random_state: Any = 0,
    progress: bool = True,
) -> Fit:
    """Fit a mixture of Markov chains; the options are those of ``fit_mhmm``.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> sessions = cm.Sequences.from_lists([list("aaabbb")] * 60 + [list("ababab")] * 40)
    >>> fit = cm.fit_mmm(sessions, n_clusters=2)
    >>> fit.model.transition[0].round(2).tolist()
    [[0.67, 0.33], [0.0, 1.0]]
    >>> fit.model.predict(sessions).value_counts().to_dict()
    {0: 60, 1: 40}
    """
    structure = None if n_clusters is None else (1,) * check_whole("n_clusters", n_clusters)
    return _fit(False, **locals())
