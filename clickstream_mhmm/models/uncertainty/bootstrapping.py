"""The bootstrap: refits on resampled sessions, matched to the fit's clusters and states."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ...sequences import Array
from ...support.agreement import matching
from ...support.checks import check_level, check_whole
from ...support.parallel import in_parallel, progress_bar
from ...support.summary import Summarised, Summary
from ..engine.batch_em import BatchEM, Starts, in_lanes
from ..engine.leaderboard import AGREEMENT
from ..mixture.model import Mixture
from ..refitting import jaccard, labels_of, overlaps, refit, resamples
from ..training import Estimate, samples


def _aligned(batch: BatchEM, point: Array, original: Array, overlap: Array) -> Array:
    """The point with the original's order of clusters and states."""
    other_size = np.not_equal.outer(batch.structure, batch.structure)
    order = matching(np.where(other_size, np.inf, -overlap))[1]
    ours, theirs = (batch.split(own * batch.is_count) for own in (original, point))
    states = [
        matching(abs(own.emission[:, None] - theirs[k].emission).sum(axis=2))[1]
        for own, k in zip(ours, order, strict=True)
    ]
    return batch.reordered(point, order, states)


def _blocks(model: Mixture) -> Iterator[tuple[str, int, Sequence[Any], Sequence[Any], Any]]:
    """Every parameter in blocks: their name, cluster, row labels, column labels and values."""
    none = [""]
    coefficients = model.coefficients.to_numpy()
    for k, weight in enumerate(model.cluster_weights):
        yield "weight", k, none, none, weight
    for k in range(1, model.n_clusters):
        yield "coefficient", k, model.design.columns, none, coefficients[:, k]
    for k in model.clusters:
        states = model.states(k)
        yield "initial", k, states, none, model.initial[k]
        yield "transition", k, states, states, model.transition[k]
        if model.hidden:
            yield "emission", k, states, model.symbols, model.emission[k]
        if model.back is not None:
            yield "back", k, none, none, model.back[k]
        for name, symbols in model.channel_symbols.items():
            yield f"channel {name}", k, states, symbols, model.channels[name][k]
        if model.exits:
            yield "exit", k, states, none, model.exits[k]
        if model.stays:
            yield "stay", k, states, ["median_seconds", "log_sd"], model.stays[k]


def parameter_values(model: Mixture) -> Array:
    return np.concatenate([np.ravel(block[-1]) for block in _blocks(model)])


def parameter_labels(model: Mixture) -> pd.MultiIndex:
    labels = [
        (name, model.cluster_labels[k], row, column)
        for name, k, rows, columns, _ in _blocks(model)
        for row, column in product(rows, columns)
    ]
    return pd.MultiIndex.from_tuples(labels, names=["parameter", "cluster", "row", "column"])


def _replicates(fit: Estimate, task: tuple[int, np.random.Generator]) -> tuple[Array, Array, Any]:
    """Refit some resamples side by side: once from the fit, and once from scratch.

    Returns the parameters of the first, the clusters' overlaps with the second, and whether the
    second is the better optimum.
    """
    n, rng = task
    training = fit.training
    model = fit.model
    drawn = resamples(fit.sessions, n, rng)
    corpus = training.corpus.under(drawn, np.zeros((1, 1)))
    settings = training.settings._replace(accelerate=True, tol=max(training.settings.tol, 1e-8))
    batch = BatchEM(corpus, model.structure, settings.prior)
    point = training.point_of(batch, model)
    # A probability that EM has taken to its floor would need many iterations to come back.
    opening = 1e-4 * (point > 0) * batch.is_count * batch.is_estimated
    opened = batch.normalised((point + opening)[None]).repeat(n, axis=0)
    own = batch.run(Starts.at(opened, "fit", range(n)), settings.max_iter, settings.tol)
    df = training.degrees_of_freedom(model.structure)
    objective, _, anew = refit(
        corpus, model.structure, settings, samples(fit.sessions, rng), df, rng, [point], point
    )

    labels = labels_of(fit)
    original = batch.at(point).point
    values = []
    for found, theirs, multiples in zip(
        own.points, batch.classify(own.points)[1], drawn, strict=True
    ):
        if not batch.prior.fixed:  # which would pin the labels
            overlap = jaccard(labels, theirs, fit.sessions.weights, model.n_clusters)
            found = _aligned(batch, found, original, overlap)
        values.append(parameter_values(training.model_at(batch, found, multiples)))
    return (
        np.array(values),
        overlaps(fit.sessions, model.n_clusters, labels, anew, drawn),
        objective > own.objective + AGREEMENT,
    )


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Summarised):
    """Percentile intervals of every parameter (``table``), and the ``replicates`` behind them.

    The intervals are those of the fit's own optimum. In ``n_other_optima`` resamples another one
    was better, whose clusters may mean something else. ``stability`` is each cluster's mean
    Jaccard overlap with the clusters that each resample gives from scratch: near 1 for a cluster
    that always comes back, and under 0.6 for one that dissolves.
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
    """Resample whole sessions or visitors, refit, and match clusters and states to the fit's.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> sessions = cm.Sequences.from_lists([list("aaabbb")] * 60 + [list("ababab")] * 40)
    >>> result = cm.bootstrap(cm.fit_mmm(sessions, 2), 20)
    >>> result.stability.round(1).tolist()
    [1.0, 1.0]
    >>> largest = result.table.loc["weight"].iloc[0]
    >>> bool(largest.lower < 0.6 < largest.upper)
    True
    """
    check_level(level)
    sizes = list(map(len, in_lanes(np.arange(check_whole("n_resamples", n_resamples, 2)))))
    tasks = list(zip(sizes, np.random.default_rng(random_state).spawn(len(sizes)), strict=True))
    with progress_bar("Bootstrap", len(tasks), progress, "batches") as bar:
        results = in_parallel(partial(_replicates, fit), tasks, executor, bar)
    values, found, elsewhere = map(np.concatenate, zip(*results, strict=True))
    lower, upper = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=0)
    columns = {
        "estimate": parameter_values(fit.model),
        "standard_error": values.std(axis=0, ddof=1),
    }
    index = parameter_labels(fit.model)
    return Bootstrap(
        pd.DataFrame(columns | {"lower": lower, "upper": upper}, index),
        pd.DataFrame(values.T, index).rename_axis(columns="resample"),
        pd.Series(found.mean(axis=0), fit.model.cluster_labels, name="stability"),
        int(elsewhere.sum()),
    )
