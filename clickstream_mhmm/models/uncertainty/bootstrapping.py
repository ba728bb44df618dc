"""The bootstrap: refits on resampled sessions, matched to the fit's clusters and states."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ...sequences import Array
from ...support.agreement import matching
from ...support.checks import check_level, check_whole
from ...support.folds import Units
from ...support.parallel import in_parallel, progress_bar
from ...support.summary import Summarised, Summary
from ..engine.batch_em import Starts
from ..engine.corpus import ModelCluster
from ..engine.kernels import em
from ..engine.kernels.lanes import WIDTH
from ..engine.search import AGREEMENT, EMSettings, Search
from ..mixture.model import Mixture
from ..training import Estimate, TrainingSet

_REFIT_TOL = 1e-8


def refit(fit: Estimate, weights: Array, settings: EMSettings) -> Mixture:
    """EM from the fit, under other weights."""
    return _refits(fit, weights, settings)[0]


def _refits(fit: Estimate, weights: Array, settings: EMSettings, rng: Any = None) -> list[Mixture]:
    """That refit; and with ``rng``, after it any better optimum that a rearrangement finds."""
    model = fit.model
    sessions = fit.sessions.with_weights(weights)
    care = fit.training.every_step, fit.training.corpus.forest.in_logarithms
    training = TrainingSet(sessions, model.family, model.design, settings, *care)
    search = Search(training.corpus, model.structure, settings, np.random.default_rng(rng))
    batch = search.batch
    point = training.point_of(batch, model)
    # A probability that EM has taken to its floor would need many iterations to come back.
    opened = np.where(point > 0, point + 1e-4, 0)
    batch.gamma(opened)[:] = batch.gamma(point)
    starts = Starts.at(batch.normalised(opened[None]), "fit")
    if rng is not None:
        search.allowed = np.where(np.arange(batch.size) < batch.n_probabilities, point > 0, 1.0)
        counts = batch.counts_at(point)
        raced = search.race(
            Starts.joined([starts, search.moved_starts([counts], WIDTH - 1)])
        ).leaders
        own = int(np.argmax(raced.origins == "fit"))
        starts = raced[[own, 0] if raced.objective[0] > raced.objective[own] + AGREEMENT else [own]]
    batch.run(starts, settings.max_iter, settings.tol, settings.accelerate)
    is_kept = starts.objective > starts.objective[0] + AGREEMENT
    points = starts.vectors[[0, *np.flatnonzero(is_kept)], em.ACCEPTED]
    return [training.model_at(batch, point) for point in points]


def _aligned(model: Mixture, original: Mixture, overlap: Array) -> Mixture:
    """The model with the original's order of clusters and states."""
    other_size = np.not_equal.outer(original.n_states, model.n_states)
    order = matching(np.where(other_size, np.inf, -overlap))[1]
    states = []
    for k, match in enumerate(order if model.hidden else ()):
        ours = _state_traits(original.parts[k])
        theirs = _state_traits(model.parts[match])
        states.append(matching(abs(ours[:, None] - theirs).sum(axis=2))[1])
    return model.reordered(order.tolist(), states)


def _state_traits(part: ModelCluster) -> Array:
    stays = [] if part.stays is None else [np.log(part.stays)]
    return np.hstack([part.emission, *part.extras, *stays])


def _blocks(model: Mixture) -> Iterator[tuple[str, int, Sequence[Any], Sequence[Any], Any]]:
    """Every parameter in blocks: their name, cluster, row labels, column labels and values."""
    none = [""]
    coefficients = model.coefficients.to_numpy()
    for k, weight in enumerate(model.cluster_weights):
        yield "weight", k, none, none, weight
    for k in range(1, model.n_clusters):
        yield "coefficient", k, model.design.columns, none, coefficients[:, k]
    for k, part in enumerate(model.parts):
        states = model.states(k)
        yield "initial", k, states, none, part.initial
        yield "transition", k, states, states, part.transition
        if model.hidden:
            yield "emission", k, states, model.symbols, part.emission
        if part.back is not None:
            yield "back", k, none, none, part.back
        for name, symbols in model.channel_symbols.items():
            yield f"channel {name}", k, states, symbols, model.channels[name][k]
        if model.exits:
            yield "exit", k, states, none, model.exits[k]
        if model.stays:
            yield "stay", k, states, ["median_seconds", "log_sd"], part.stays


def _flat(model: Mixture) -> Array:
    return np.concatenate([np.ravel(block[-1]) for block in _blocks(model)])


def _labels(model: Mixture) -> pd.MultiIndex:
    labels = [
        (name, model.cluster_labels[k], row, column)
        for name, k, rows, columns, _ in _blocks(model)
        for row, column in product(rows, columns)
    ]
    return pd.MultiIndex.from_tuples(labels, names=["parameter", "cluster", "row", "column"])


def _replicate(fit: Estimate, labels: Array, rng: np.random.Generator) -> tuple[Array, Array, bool]:
    units = Units.of(fit.sessions.weights, fit.sessions.visitors)
    weights = units.weights(rng.multinomial(units.copies.sum(), units.copies / units.copies.sum()))
    settings = replace(
        fit.training.settings, accelerate=True, tol=max(fit.training.settings.tol, _REFIT_TOL)
    )
    models = _refits(fit, weights, settings, rng)
    n = fit.model.n_clusters
    sessions = fit.sessions[fit.sessions.weights > 0]
    overlaps = []
    for model in models:
        pairs = labels * n + model.predict(sessions).to_numpy()
        both = np.bincount(pairs, sessions.weights, n * n).reshape(n, n)
        either = both.sum(axis=0) + both.sum(axis=1, keepdims=True) - both
        overlaps.append(both / np.where(either > 0, either, 1))
    matched = overlaps[-1][matching(-overlaps[-1])]
    return _flat(_aligned(models[0], fit.model, overlaps[0])), matched, len(models) > 1


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Summarised):
    """Percentile intervals of every parameter (``table``), and the ``replicates`` behind them.

    The intervals are those of the fit's own optimum. In ``n_other_optima`` resamples another one
    was better, whose clusters may mean something else. ``stability`` counts those too: it is each
    cluster's mean Jaccard overlap with its match in the best refits, near 1 for a cluster that
    always comes back, and under about 0.6 for one that dissolves.
    """

    table: pd.DataFrame
    replicates: pd.DataFrame
    stability: pd.Series
    n_other_optima: int

    def _summary(self) -> Summary:
        tables = {"Stability": self.stability.to_frame(), "Parameters": self.table}
        lines = [f"Bootstrap of {self.replicates.shape[1]} resamples"]
        if self.n_other_optima:
            lines.append(
                f"Another optimum was better in {self.n_other_optima} of them. That lowers the "
                "stability; the intervals are for the clusters of this fit."
            )
        return Summary(tuple(lines), tables)


def bootstrap(
    fit: Estimate,
    n_resamples: int = 200,
    *,
    level: float = 0.95,
    random_state: Any = 0,
    executor: Any = None,
    progress: bool = True,
) -> Bootstrap:
    """Resample whole sessions or visitors, refit, and match clusters and states to the fit's."""
    check_level(level)
    streams = np.random.default_rng(random_state).spawn(check_whole("n_resamples", n_resamples, 2))
    labels = (
        fit.model.predict_proba(fit.sessions[fit.sessions.weights > 0]).to_numpy().argmax(axis=1)
    )
    with progress_bar("Bootstrap", n_resamples, progress, "refits") as bar:
        results = in_parallel(partial(_replicate, fit, labels), streams, executor, bar)
    values, overlaps, elsewhere = map(np.array, zip(*results, strict=True))
    lower, upper = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=0)
    columns = {"estimate": _flat(fit.model), "standard_error": values.std(axis=0, ddof=1)}
    index = _labels(fit.model)
    return Bootstrap(
        pd.DataFrame(columns | {"lower": lower, "upper": upper}, index),
        pd.DataFrame(values.T, index).rename_axis(columns="resample"),
        pd.Series(overlaps.mean(axis=0), fit.model.cluster_labels, name="stability"),
        int(elsewhere.sum()),
    )
