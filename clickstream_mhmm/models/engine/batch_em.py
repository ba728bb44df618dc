"""EM for many starts at once, with each start's parameters as one flat vector."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...sequences import Array
from ...support.parallel import in_parallel, stop_if_cancelled
from .corpus import Cluster
from .kernels import em
from .kernels.forward_backward import Buffers
from .kernels.lanes import WIDTH, zeros
from .packing import Packing

_WORK_PER_CALL = 2e8  # about a tenth of a second, after which an interrupt gets through
_WORK_FOR_THREADS = 2e6
_REPACK_EVERY = 40  # iterations, after which finished starts give up their lanes


def in_lanes(items: NDArray[Any]) -> list[NDArray[Any]]:
    """The items in groups that the kernel takes at once."""
    return [items[first : first + WIDTH] for first in range(0, len(items), WIDTH)]


class Entropy(NamedTuple):
    """Totals over sessions, in nats."""

    cluster: float  # H(C | y), eq. 4.4
    state: float  # H(U | C, y), eq. 4.5


@dataclass
class Starts:
    """EM runs under way; see ``em.advance`` for the parts."""

    vectors: Array  # (n, N_VECTORS, P)
    numbers: Array  # (n, N_NUMBERS)
    origins: NDArray[Any]  # (n,) how each was made

    @classmethod
    def at(cls, points: Array, origins: str | Sequence[str], weightings: Any = 0) -> Starts:
        numbers = np.zeros((len(points), em.N_NUMBERS))
        numbers[:, [em.OBJECTIVE, em.LOG_LIKELIHOOD, em.ITERATIONS]] = -np.inf, -np.inf, -1
        numbers[:, em.WEIGHTING] = weightings
        labels = np.full(len(points), origins, object)
        return cls(np.repeat(points[:, None], em.N_VECTORS, axis=1), numbers, labels)

    @classmethod
    def joined(cls, parts: Iterable[Starts]) -> Starts:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Any) -> Starts:
        return Starts(self.vectors[rows].copy(), self.numbers[rows].copy(), self.origins[rows])

    @property
    def objective(self) -> Array:
        return self.numbers[:, em.OBJECTIVE]

    @property
    def log_likelihood(self) -> Array:
        return self.numbers[:, em.LOG_LIKELIHOOD]

    @property
    def points(self) -> Array:
        """(n, P) where each has got to."""
        return self.vectors[:, em.ACCEPTED]

    @property
    def weightings(self) -> NDArray[np.int64]:
        return self.numbers[:, em.WEIGHTING].astype(np.int64)

    def converged(self, accelerate: bool) -> NDArray[np.bool_]:
        return self.numbers[:, em.QUIET] >= (em.PATIENCE if accelerate else 1)

    def ranked(self) -> Starts:
        return self[np.argsort(-self.objective, kind="stable")]


class BatchEM(Packing):
    """EM for one structure on one corpus.

    Each start follows one of the corpus's weightings, which its numbers name.
    """

    @cached_property
    def work_per_step(self) -> int:
        """Roughly, the vector operations of one iteration."""
        forest = self.corpus.forest
        structure = self.structure
        work = self.size * 20 + len(structure) * len(forest.case_weight) * 4
        work += len(forest.nodes) * sum(s * s + 4 for s in structure)
        work += len(self.corpus.tokens.terms) * sum(structure) * 2
        return work + (self.size - self.n_probabilities) ** 3 // 10

    def advance(
        self, starts: Starts, options: em.RunOptions, rows: NDArray[Any], with_scores: bool = False
    ) -> Buffers:
        """Run the kernel on up to WIDTH of the starts, in place."""
        stop_if_cancelled()
        corpus = self.corpus
        n_clusters = len(self.structure)
        most = max(self.structure)
        widest = corpus.forest.widest
        n_patterns = len(corpus.patterns.sessions)
        work = Buffers(
            zeros(sum(self.structure) * widest),
            zeros(n_clusters, widest),
            zeros(n_clusters, widest),
            zeros(most * widest),
            zeros((most + 5) ** 2 + 3 * n_clusters),
            zeros(n_patterns, n_clusters),
            zeros(n_patterns, n_clusters),
            zeros(1),
            zeros(2, self.places.tables[-1]),
            zeros(self.n_probabilities),
            zeros(corpus.shares.shape[1]),
            zeros(len(corpus.forest.case_weight) * with_scores, 2),
        )
        spare = max(self.size, (self.size - self.n_probabilities + 1) ** 2)
        lanes = np.resize(rows, WIDTH)
        vectors = zeros(em.N_VECTORS, self.size)
        numbers = starts.numbers[lanes].T.copy()
        weightings = starts.weightings[lanes]
        work.pseudocounts[:] = self.pseudocounts[weightings].T
        work.shares[:] = corpus.shares[weightings].T
        vectors[:] = starts.vectors[lanes].transpose(1, 2, 0)
        scratch = zeros(2 + 2 * self.size + spare)
        em.advance(
            corpus.forest, corpus.patterns, self.places, options, vectors, numbers, work, scratch
        )
        starts.vectors[rows] = vectors[..., : len(rows)].transpose(2, 0, 1)
        starts.numbers[rows] = numbers.T[: len(rows)]
        return work

    def run(
        self, starts: Starts, max_iter: int, tol: float, accelerate: bool = True, bar: Any = None
    ) -> Starts:
        """Take each start on, in place, until it converges or has had ``max_iter`` iterations."""
        min_gain = tol * self.corpus.n_clicks if tol else -np.inf
        numbers = starts.numbers
        numbers[:, em.QUIET] = 0
        numbers[:, em.RUNNING] = numbers[:, em.ITERATIONS] < max_iter
        while (live := np.flatnonzero(numbers[:, em.RUNNING])).size:
            before = numbers[:, em.ITERATIONS].sum()
            n_steps = max(1, int(_WORK_PER_CALL / self.work_per_step))
            if len(live) > WIDTH and tol:
                n_steps = min(n_steps, _REPACK_EVERY)
            options = em.RunOptions(n_steps, max_iter, float(min_gain), bool(accelerate), False)
            run_group = partial(self.advance, starts, options)
            if min(n_steps, max_iter) * self.work_per_step < _WORK_FOR_THREADS:
                list(map(run_group, in_lanes(live)))
            else:
                in_parallel(run_group, in_lanes(live))
            if bar is not None:
                bar.update(int(numbers[:, em.ITERATIONS].sum() - before))
        return starts

    def evaluate(
        self, points: Array, with_entropy: bool = False, with_scores: bool = False
    ) -> tuple[Starts, Buffers]:
        """One E-step at each of up to WIDTH points."""
        starts = Starts.at(points, "")
        starts.numbers[:, em.RUNNING] = 1
        options = em.RunOptions(1, 0, 0.0, False, with_entropy)
        return starts, self.advance(starts, options, np.arange(len(points)), with_scores)

    def at_each(self, points: Array, **options: bool) -> Iterator[Evaluation]:
        """The same at any number of points, one by one."""
        for group in in_lanes(points):
            starts, work = self.evaluate(group, **options)
            for lane, vectors in enumerate(starts.vectors):
                own = Buffers._make(buffer[..., lane] for buffer in work)
                found = vectors[em.ACCEPTED], vectors[em.COUNTS], starts.log_likelihood[lane]
                yield Evaluation(self, *found, own)

    def at(self, point: Array, with_entropy: bool = True) -> Evaluation:
        return next(self.at_each(point[None], with_entropy=with_entropy))

    def case_scores(self, points: Array) -> Array:
        """(2, points, cases) each case's log-likelihood and likeliest cluster, at each point."""
        scores = [found.work.scores.T for found in self.at_each(points, with_scores=True)]
        return np.stack(scores, axis=1).clip(-1e200)

    def classify(self, points: Array) -> tuple[Array, NDArray[np.int16]]:
        """The same for each session, as two arrays (points, n)."""
        log_likelihoods, clusters = self.case_scores(points)
        cases = self.corpus.forest.session_case
        return log_likelihoods[:, cases], clusters.astype(np.int16)[:, cases]

    def counts_in(self, vectors: Array) -> list[Cluster]:
        """The expected counts among the vectors of one start."""
        return self.split(vectors[em.COUNTS] * self.is_count)


class Evaluation(NamedTuple):
    """What one E-step finds at one point, to which the kernel has added the stays' chances."""

    batch: BatchEM
    point: Array
    counts: Array
    log_likelihood: float
    work: Buffers

    @property
    def entropy(self) -> Entropy:
        """Both entropies, from one subtraction.

        H(C, U | y) = log P(y) - E[log P(y, C, U) | y], and that expectation is the sum of expected
        counts times log-probabilities.
        """
        batch, point, counts, log_likelihood, work = self
        corpus = batch.corpus
        joint = log_likelihood + _surprise(counts * batch.is_count, point) - self._entropy_of_back()
        joint += _surprise(work.assigned, work.prior)
        cluster = max(0.0, work.cluster_entropy.item()) if len(batch.structure) > 1 else 0.0
        is_observed = max(batch.structure) == 1 and not corpus.tokens.has_gaps
        state = 0.0 if is_observed else max(0.0, float(joint) - cluster)
        return Entropy(cluster * corpus.scale, state * corpus.scale)

    def _entropy_of_back(self) -> float:
        """The doubt whether a return came by the Back button, which is no part of the path."""
        tokens = self.batch.corpus.tokens
        tables = np.split(self.work.tables, self.batch.places.tables[1:-1], axis=1)
        total = 0.0
        for own, s in zip(tables, self.batch.structure, strict=True):
            values, slopes = own.reshape(2, -1, s)[:, 1 + s :]
            returning = values[tokens.returns]
            back = values[tokens.back[1:]]
            for part in back, returning - back:
                total += _surprise(slopes[tokens.returns] * part, part / returning.clip(1e-300))
        return total


def _surprise(counts: Array, chances: Array) -> float:
    return -float(counts[counts > 0] @ np.log(chances[counts > 0]))
