"""Draws from the posterior of a fitted model, and what they say."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ....sequences import Array
from ....support.checks import check_choice, check_level, check_whole
from ....support.parallel import progress_bar
from ....support.summary import Summarised, Summary
from ...engine.batch_em import Starts
from ...engine.kernels import em
from ...engine.kernels.lanes import WIDTH
from ...mixture.parameters import log_softmax
from ...training import Estimate, TrainingSet, precision
from ..bootstrapping import parameter_labels, parameter_values
from .density import Density
from .evidence import Evidence, evidence
from .hamiltonian import Chains
from .labels import Labels

MAX_FREE = 2000
_LEAST_PRIOR = 0.01  # under it, too many probabilities are too small for a double
# The limits of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).
_MOST_R_HAT = 1.01
_LEAST_EFFECTIVE = 400


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Summarised):
    """The ``draws`` of eight chains, with the fit's labels: a column for each parameter.

    ``table`` has intervals and diagnostics. It and ``log_evidence`` are computed on first use.
    """

    draws: pd.DataFrame
    level: float
    _evidence_of: Any

    @cached_property
    def table(self) -> pd.DataFrame:
        """Mean, deviation, central interval, R-hat, and effective sizes in the bulk and tails."""
        from arviz_stats.base import array_stats  # slow to import

        draws = self.draws
        ends = (1 - self.level) / 2, (1 + self.level) / 2
        lower, upper = np.quantile(draws, ends, axis=0)
        table = pd.DataFrame(
            {"mean": draws.mean(), "sd": draws.std(), "lower": lower, "upper": upper}
        )
        varies = ~np.isclose(lower, upper, 1e-9, 0)
        values = draws.to_numpy().T[varies].reshape(varies.sum(), WIDTH, -1)
        table.loc[varies, "r_hat"] = array_stats.rhat(values)
        table.loc[varies, "ess_bulk"] = array_stats.ess(values)
        table.loc[varies, "ess_tail"] = array_stats.ess(values, method="tail", prob=ends)
        return table

    @cached_property
    def _evidence(self) -> Evidence:
        return self._evidence_of()

    @property
    def log_evidence(self) -> float:
        """log p(sessions | family, size and prior), with the parameters integrated out."""
        return float(self._evidence.log_value)

    @property
    def log_evidence_error(self) -> float:
        """The Monte Carlo error of ``log_evidence``, in nats. More draws lower it."""
        return float(self._evidence.error)

    def summary(self) -> Summary:
        """The table, and whether it can be trusted."""
        table = self.table
        r_hat = table["r_hat"].max()
        effective = table[["ess_bulk", "ess_tail"]].min(axis=None)
        lines = [
            f"Posterior from {WIDTH} chains of {len(self.draws) // WIDTH:,} draws, "
            f"with {100 * self.level:g}% intervals that take the sessions as independent",
            f"The largest R-hat is {r_hat:.3f}, and the least effective size {effective:,.0f}.",
        ]
        if r_hat > _MOST_R_HAT:
            lines.append(
                f"The chains disagree: R-hat is over {_MOST_R_HAT}, so do not rely on these "
                "intervals. Raise n_draws. If that does not help, the sessions have several "
                "explanations of this size: try a smaller model."
            )
        elif effective < _LEAST_EFFECTIVE:
            lines.append(f"That is under {_LEAST_EFFECTIVE}, too few for intervals. Raise n_draws.")
        return Summary(tuple(lines), {"Parameters": table})

    _summary = summary

    def to_arviz(self) -> Any:
        """The draws in ArviZ's container, with a variable for each part of the model."""
        try:
            import arviz
            import xarray
        except ImportError as error:
            raise ImportError(
                "to_arviz needs ArviZ: install this package's arviz extra."
            ) from error
        found = xarray.Dataset()
        for name in self.draws.columns.unique("parameter"):
            own = self.draws.xs(name, axis=1)
            names = [", ".join(filter(None, map(str, labels))) for labels in own.columns]
            own = own.set_axis(pd.Index(names, name=f"{name}_entry"), axis=1)
            found[name] = xarray.DataArray(own).unstack().transpose("chain", "draw", ...)
        # ArviZ 1, which needs Python 3.12, has another container than the versions before it.
        return (getattr(arviz, "convert_to_datatree", None) or arviz.convert_to_inference_data)(
            found
        )


def _concentrations(training: TrainingSet, prior: float | Mapping[str, float]) -> dict[str, float]:
    parts = [part for part in training.free_parameters(1) if part != "stays"]
    parts[-1] = "cluster_weights"  # with covariates, those of the baseline
    given = prior if isinstance(prior, Mapping) else dict.fromkeys(parts, prior)
    for part, value in given.items():
        check_choice("A part with a prior", part, parts)
        if not (isinstance(value, Real) and _LEAST_PRIOR <= float(value) < np.inf):
            raise ValueError(
                f"prior is a Dirichlet concentration of {_LEAST_PRIOR} or more, or a dict of them; "
                f"got {prior!r}."
            )
    return dict.fromkeys(parts, 1.0) | dict(given)


def _starts(labels: Labels, noise: Array) -> Array:
    """(8, d) scattered about the fit, and about any optimum from a random start that rivals it."""
    density = labels.density
    batch = density.batch
    points = density.points(noise)
    points[0] = density.point
    found = batch.run(Starts.at(points, ""), 200, 1e-6)
    is_rival = found.objective > found.objective[0] - precision(density.size)
    points = np.where(is_rival[:, None], found.vectors[:, em.ACCEPTED], density.point)
    # An optimum can lie on a boundary, which is infinitely far out in these coordinates.
    x = density.coordinates(points + 0.01 * batch.is_count).clip(-10, 10)
    return labels.reordered(x, labels.orders(x)) + noise / 3


def _values(training: TrainingSet, density: Density, x: Array) -> Array:
    """(n, parameters) ``parameter_values`` of each draw's model; building those would take long."""
    batch = density.batch
    points = density.points(x)
    # Every probability and stay of a model is an entry of its point, and is found by its value.
    tags = density.points(np.random.default_rng(0).random((1, density.size)))[0]
    shown = parameter_values(training.model_at(batch, tags))
    values = points[:, [abs(tags[: batch.n_probabilities] - one).argmin() for one in shown]]
    shares = batch.corpus.patterns.sessions / batch.corpus.patterns.n_sessions
    for row, gamma in zip(values, batch.gamma(points), strict=True):
        weights = shares @ np.exp(log_softmax(batch.corpus.matrix @ gamma.T)[0])
        membership = np.append(weights, (gamma[1:] - gamma[0]) @ training.basis.T)
        row[: len(membership)] = membership
    return values


def sample_posterior(
    fit: Estimate,
    prior: float | Mapping[str, float] = 1.0,
    *,
    n_draws: int = 1000,
    level: float = 0.95,
    random_state: Any = 0,
    progress: bool = True,
) -> Posterior:
    """Sample the posterior of a model of the fit's family and size, by Hamiltonian Monte Carlo.

    What the fit has fixed, tied or at zero stays so. Sessions count as independent.

    Parameters
    ----------
    prior : the Dirichlet concentration of every row of probabilities; 1 is flat, and less is
        sparse. A dict sets it for some of "initial", "transition", "emission", "back", "channels",
        "exits" and "cluster_weights", and leaves 1 for the others.
    n_draws : for each of eight chains, after about half as many to warm up.
    level : of the intervals.

    Examples
    --------
    Of the moves from "a", 30 go to "b" and 10 to "a". So that chance has a Beta(31, 11) posterior.

    >>> import clickstream_mhmm as cm
    >>> sessions = cm.Sequences.from_lists([["a", "b"]] * 30 + [["a", "a"]] * 10)
    >>> posterior = cm.sample_posterior(cm.fit_mmm(sessions, 1))
    >>> print(f"{posterior.draws['transition', 0, 'a', 'b'].mean():.1f}")
    0.7
    """
    if not isinstance(fit, Estimate):
        raise TypeError(f"Expected a fit, such as fit_mhmm(...) or choice.best; got {type(fit)}.")
    check_level(level)
    check_whole("n_draws", n_draws, 20)
    if (fit.sessions.weights % 1).any():
        raise ValueError(
            "A posterior cannot allow for survey weights, which do not say how much data there is. "
            "Use fit.bootstrap()."
        )
    given = fit.training
    concentrations = _concentrations(given, prior)
    df = given.degrees_of_freedom(fit.model.structure) - fit.n_structural_zeros
    if not 0 < df <= MAX_FREE:
        raise ValueError(
            f"A posterior takes 1 to {MAX_FREE:,} free parameters, and this fit has {df:,}. "
            "Use fit.bootstrap(), or another size of model."
        )
    # Here a move that nobody made needs a parameter of its own.
    in_logarithms = given.corpus.forest.in_logarithms
    training = TrainingSet(
        fit.sessions, given.family, given.design, given.settings, True, in_logarithms
    )
    density = Density(*Estimate(fit.model, training).in_engine(), concentrations)
    rng = np.random.default_rng(random_state)
    noise = rng.normal(size=(WIDTH, density.size))
    labels = Labels(density, noise)
    x = _starts(labels, noise)
    chains = Chains(x, density(x)[1], rng)

    windows = [max(10, n_draws // part) for part in (64, 64, 32, 16, 8, 4, 32)]
    with progress_bar("Sampling", sum(windows) + n_draws, progress, "draws") as bar:
        for window, n in enumerate(windows[:-1]):
            if window == len(windows) - 2:  # all have settled, and the longest window is to come
                chains.recall_strays(density)
            chains.run(density, n, bar, tune=True)
            chains.learn_scale(n * 3 // 4)
        chains.run(density, windows[-1], bar, tune=True)
        draws = chains.run(density, n_draws, bar)
    orders = np.array([labels.orders(x) for x in draws])
    draws = np.array(list(map(labels.reordered, draws, orders)))
    chains.x = draws[-1]
    switching = np.diff(orders, axis=0).any(axis=2).mean()
    evidence_of = partial(evidence, labels, chains, draws, switching, progress)

    index = pd.MultiIndex.from_product([range(WIDTH), range(n_draws)], names=["chain", "draw"])
    values = _values(training, density, np.concatenate(draws.swapaxes(0, 1)))
    return Posterior(pd.DataFrame(values, index, parameter_labels(fit.model)), level, evidence_of)
