"""The one way to refit a model on part of the sessions: from scratch, all parts side by side.

Folds give each session's held-out likelihood, and resamples show which clusters come back. Both
draw whole visitors where the sessions name them. A refit never starts from the fit to all sessions,
which would carry in what the held-out ones say.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from operator import call
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..sequences import Array, Sequences
from ..support.caching import computed_once
from ..support.folds import Units, deal_folds
from ..support.parallel import in_parallel
from .engine.corpus import Cluster, Corpus
from .engine.kernels.lanes import WIDTH
from .engine.observations import Family
from .engine.packing import Packing, Structure
from .engine.search import EMSettings, Search
from .mixture.model import Mixture
from .shrinkage import ON_CHAINS, ON_HIDDEN, gain_from_memory, shrunk
from .training import Estimate, Sample, Size, TrainingSet, precision, samples

N_FOLDS = 5
N_RESAMPLES = 2 * WIDTH
FIRM = 0.6  # Hennig (2007, and R's fpc) does not trust a cluster with a lower mean overlap
LEAST_VISITORS = 5
Z = 1.96
MOST_CLICKS = 500_000  # a choice is judged on so many, as every finalist is refitted many times


class Gain(NamedTuple):
    """A difference between two models in nats per held-out click, and its paired standard error."""

    mean: float
    error: float

    @property
    def is_clear(self) -> bool:
        return self.mean > Z * self.error


def refit(
    corpus: Corpus,
    structure: Structure,
    settings: EMSettings,
    samples: list[Sample],
    df: int,
    seed: Any,
    known: list[Array],
    template: Array | None,
) -> tuple[Array, Array, NDArray[np.int16]]:
    """Fit one structure under each weighting: a small search, on ever larger samples.

    Returns each refit's objective, (W,), and under it each session's log-likelihood and likeliest
    cluster, (W, n). ``known`` may hold the fit to all sessions. It tells a refit that it should
    search on, and is never a start.
    """
    rng = np.random.default_rng(seed)
    close = precision(df)
    sources: list[list[Cluster]] = []
    for sample in samples:
        search = Search(corpus.part(*sample[1:]), structure, settings, rng, template)
        if sources:
            starts = search.resumed_starts(sources, range(len(sources)))
        elif structure == (1,):
            starts = search.random_starts(1)
        else:
            # Each weighting gets an eighth of the starts that the full search has in a round.
            n_random = max(2, search.field // 4)
            n = max(2, n_random // 2) if corpus.family.hidden else n_random
            raced = search.race(search.random_starts(n_random), n // 2)
            starts = search.evolve(raced, n, 2, close).winners
        board = search.settle(starts, close if sample.multiples is None else df / 2)
        if sources and len(structure) > 1:
            # A small cluster may show only now, so those who missed it get a few more tries.
            search.yardsticks = known
            board = search.evolve(board, 4, 0, df / 2, most_rounds=3)
        winners = board.winners
        sources = list(map(search.batch.counts_in, winners.vectors))
    return winners.objective, *search.batch.classify(winners.points)


def resamples(sessions: Sequences, n: int, rng: np.random.Generator) -> NDArray[Any]:
    """(n, sessions) multiples of the weights, for bootstrap draws of whole visitors or sessions."""
    units = Units.of(sessions.weights, sessions.visitors)
    whole = sessions.weights.clip(1e-300)
    return np.array([units.resample(rng) / whole for _ in range(n)], np.float32)


def labels_of(fit: Estimate) -> NDArray[np.int16]:
    """(n,) each session's likeliest cluster."""
    batch, point = fit.in_engine()
    return batch.classify(point[None])[1][0]


def jaccard(labels: NDArray[Any], others: NDArray[Any], weights: Array, n: int) -> Array:
    """(n, n) the weight that two clusters share, over the weight that either has."""
    both = np.bincount(labels.astype(np.int64) * n + others, weights, n * n).reshape(n, n)
    return both / (both.sum(axis=0) + both.sum(axis=1, keepdims=True) - both).clip(1e-300)


def overlaps(
    sessions: Sequences, n: int, labels: NDArray[Any], resampled: NDArray[Any], drawn: NDArray[Any]
) -> Array:
    """(resamples, n) each cluster's Jaccard overlap with the most similar one of each resample.

    As in Hennig (2007), only the sessions that were drawn count. A cluster of fewer than
    ``LEAST_VISITORS`` gets 0.
    """
    pairs = zip(resampled, (sessions.weights * (own > 0) for own in drawn), strict=True)
    found = np.array([jaccard(labels, *pair, n).max(axis=1) for pair in pairs])
    units = Units.of(sessions.weights, sessions.visitors)
    members = [np.unique(units.of_row[(sessions.weights > 0) & (labels == k)]) for k in range(n)]
    return found * [units.copies[own].sum() >= LEAST_VISITORS for own in members]


def to_judge_on(training: TrainingSet, rng: np.random.Generator) -> TrainingSet:
    """The sessions or, past ``MOST_CLICKS``, a sample of whole visitors with about so many."""
    sessions = training.sessions
    share = MOST_CLICKS / len(sessions.codes)
    if share >= 1:
        return training
    units = Units.of(sessions.weights, sessions.visitors)
    order = rng.spawn(1)[0].permutation(len(units.copies))
    is_kept = order[units.of_row] < max(2 * LEAST_VISITORS, share * len(order))
    return TrainingSet(sessions[is_kept], training.family, training.design, training.settings)


class Refits:
    """Refits of any family and size to the same folds and resamples, each made only once."""

    def __init__(
        self,
        training: TrainingSet,
        random_state: Any = 0,
        n_folds: int = N_FOLDS,
    ) -> None:
        sessions = training.sessions
        rng = np.random.default_rng(random_state).spawn(1)[0]
        self.training = training
        self.seed = int(rng.integers(2**32))
        self.samples = samples(sessions, rng)
        # A log of one or two people can still be split, by its sessions.
        visitors = sessions.visitors
        visitors = visitors if visitors is not None and visitors.max() + 1 >= n_folds else None
        self.units = Units.of(sessions.weights, visitors)
        self.held = deal_folds(sessions.weights, n_folds, rng, visitors)
        self.held /= sessions.weights.clip(1e-300)
        # The last refit of the folds is to all sessions, in a lane that would be idle.
        self.trained = np.vstack([1 - self.held, np.ones(len(sessions))])
        self.known: dict[Size, Mixture] = {}
        self.scores: dict[Size, Array] = {}
        self.overlaps: dict[tuple[Estimate, bool, bool], Array] = {}
        self._labels: dict[tuple[Size, bool], NDArray[np.int16]] = {}
        self._corpora: dict[tuple[Family, bool], tuple[Corpus, Corpus]] = {}

    @computed_once
    def drawn(self) -> NDArray[Any]:
        rng = np.random.default_rng(self.seed)
        return resamples(self.training.sessions, N_RESAMPLES, rng)

    def _refit(self, size: Size, is_resampled: bool) -> Callable[[], Any]:
        """The work, with all that it needs to run on another machine."""
        family, structure, constrained = size
        training = self.training.of_family(family)
        if (family, is_resampled) not in self._corpora:
            weightings = self.drawn if is_resampled else self.trained
            self._corpora[family, is_resampled] = shrunk(training.corpus, weightings)
        corpus = self._corpora[family, is_resampled][len(structure) > 1]
        prior = ON_HIDDEN if family.hidden else ON_CHAINS
        template = None
        if constrained:
            given = constrained.training.settings.prior
            prior = replace(prior, fixed=given.fixed, tied=given.tied)
            template = training.point_of(Packing(corpus, structure), constrained.model)
        settings = EMSettings(training.settings.max_iter, 1e-7, prior=prior)
        df = training.degrees_of_freedom(structure)
        seed = [self.seed, is_resampled, family.hidden, family.back, *structure]
        known = []
        if model := self.known.get(size):
            packing = Packing(corpus, model.structure)
            order = np.argsort(model.structure, kind="stable"), map(np.arange, structure)
            known.append(packing.reordered(training.point_of(packing, model), *order))
        return partial(refit, corpus, structure, settings, self.samples, df, seed, known, template)

    def held_out(self, sizes: Iterable[Size], executor: Any = None, bar: Any = None) -> list[Array]:
        """For each model, (n,) the log-likelihood of each session under the refit that lacks it."""
        sizes = list(sizes)
        new = sorted(
            set(sizes) - self.scores.keys(), key=lambda size: -np.square(size.structure).sum()
        )
        found = in_parallel(call, [self._refit(size, False) for size in new], executor, bar)
        for size, (_, scores, labels) in zip(new, found, strict=True):
            self.scores[size] = (self.held * scores[:-1]).sum(axis=0)
            self._labels[size, False] = labels
        return [self.scores[size] for size in sizes]

    @computed_once
    def gain_from_memory(self) -> Array:
        """(n,) what a chain of order 2 adds to the held-out log-likelihoods of one chain."""
        trained = self.trained[:-1] * self.training.corpus.weights
        return gain_from_memory(self.training.sessions, trained, self.held)

    def gain(self, scores: Array, baseline: Array | float = 0.0) -> Gain:
        """The mean per click of (n,) differences in log-likelihood, with its error."""
        sessions = self.training.sessions
        mean = float((sessions.weights * (scores - baseline)).sum() / sessions.n_observed)
        residuals = scores - baseline - mean * sessions.observed_clicks
        variance = self.units.covariance_of_sums(residuals[:, None]).item()
        return Gain(mean, float(np.sqrt(variance) / sessions.n_observed))

    def overlap(self, fit: Estimate, stand_in: bool = False, is_resampled: bool = True) -> Array:
        """(K,) each cluster's mean overlap with the resamples' clusters, or else the folds'.

        With ``stand_in``, the clusters are those of the refit to all sessions, and not the fit's.
        """
        key = fit, stand_in, is_resampled
        n = fit.model.n_clusters
        if key not in self.overlaps and n > 1:
            size = fit.size
            if (size, is_resampled) not in self._labels:
                self._labels[size, is_resampled] = self._refit(size, is_resampled)()[-1]
            here = Estimate(fit.model, self.training.of_family(size.family))
            own = self._labels[size, False][-1] if stand_in else labels_of(here)
            drawn = self.drawn if is_resampled else self.trained[:-1]
            others = self._labels[size, is_resampled][: len(drawn)]
            self.overlaps[key] = overlaps(here.sessions, n, own, others, drawn).mean(axis=0)
        return self.overlaps.get(key, np.ones(1))
