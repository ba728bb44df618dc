"""The search for one structure's best fit.

Few random starts reach the optimum, but most local optima are a move away from a better one. So a
race of random starts gives a first fit, and races of rearranged fits go on until they stop paying.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import call
from typing import Any

import numpy as np
import pandas as pd

from ...sequences import Array
from ...support.parallel import in_parallel
from .batch_em import BatchEM, Starts
from .corpus import Cluster, Corpus
from .kernels import em
from .kernels.lanes import WIDTH
from .kernels.logit import FLOOR
from .moves import Mover
from .packing import Prior, Structure

AGREEMENT = 1.0  # nats from the best within which a start counts as having reached it

_FIELD, _FIELD_CELLS = 4 * WIDTH, 4_000_000  # the most starts, and parameters, in a race
_HEAT, _FINAL, _RACE_TOL = 12, 50, 1e-7  # iterations for all of a field, and for its best WIDTH
_LAP = 10
_LAPS_AHEAD = 5
_LONGEST_RACE = 150
_PATIENCE = 3
_MOST_ROUNDS = 25
_PROGRESS = 0.1
_OPENING = 0.03  # the share of flat probability in a start; EM is slow to leave a boundary


@dataclass(frozen=True)
class EMSettings:
    max_iter: int
    tol: float
    accelerate: bool = True
    prior: Prior = field(default_factory=Prior)


@dataclass(frozen=True)
class Leaderboard:
    """The leading starts of a structure, best first, and a record of the ones that dropped out."""

    leaders: Starts
    dropped: tuple[Starts, ...] = ()

    @classmethod
    def among(cls, starts: Starts, dropped: tuple[Starts, ...] = ()) -> Leaderboard:
        ranked = starts.ranked()
        record = Starts(
            ranked.vectors[WIDTH:, :0].copy(), ranked.numbers[WIDTH:], ranked.origins[WIDTH:]
        )
        return cls(ranked[:WIDTH], (*dropped, record))

    def __or__(self, other: Leaderboard | None) -> Leaderboard:
        if other is None:
            return self
        return Leaderboard.among(
            Starts.joined([self.leaders, other.leaders]), other.dropped + self.dropped
        )

    @property
    def objective(self) -> float:
        return float(self.leaders.objective[0])

    @property
    def log_likelihood(self) -> float:
        return float(self.leaders.numbers[0, em.LOG_LIKELIHOOD])

    def without_best(self) -> Leaderboard:
        return Leaderboard(self.leaders[1:], self.dropped)

    def vector(self, which: int, rank: int = 0) -> Array:
        return self.leaders.vectors[min(rank, len(self.leaders) - 1), which]

    def counts(self, batch: BatchEM, rank: int = 0) -> list[Cluster]:
        return batch.split(self.vector(em.COUNTS, rank) * batch.is_count)

    def table(self, accelerate: bool) -> pd.DataFrame:
        """One row per start, best first."""
        parts = self.leaders, *self.dropped
        numbers = np.concatenate([part.numbers for part in parts])
        table = pd.DataFrame(
            {
                "origin": np.concatenate([part.origins for part in parts]),
                "iterations": numbers[:, em.ITERATIONS].astype(int),
                "log_likelihood": numbers[:, em.LOG_LIKELIHOOD],
                "converged": np.concatenate([part.converged(accelerate) for part in parts]),
                "agrees": numbers[:, em.OBJECTIVE] >= self.objective - AGREEMENT,
            }
        )
        order = np.argsort(-numbers[:, em.OBJECTIVE], kind="stable")
        return table.iloc[order].reset_index(drop=True).rename_axis("start")


class Search:
    """Makes and races starts for one structure. ``allowed`` is 0 at structural zeros, else 1."""

    def __init__(
        self,
        corpus: Corpus,
        structure: Structure,
        settings: EMSettings,
        rng: np.random.Generator,
        allowed: Array | float = 1.0,
        bar: Any = None,
    ) -> None:
        self.batch = BatchEM(corpus, structure, settings.prior)
        self.settings = settings
        self.mover = Mover(corpus.tokens.shares, rng)
        self.allowed = allowed
        self.bar = bar
        self.field = max(WIDTH // 2, min(_FIELD, _FIELD_CELLS // self.batch.size))

    def _starts(self, proposals: Sequence[tuple[list[Cluster], str]]) -> Starts:
        batch = self.batch
        flat = Cluster(np.ones(1), np.ones(1), batch.corpus.tokens.shares)
        everywhere = batch.normalised(batch.join([flat] * len(batch.structure))[None])
        points = batch.normalised(np.array([batch.join(c) for c, _ in proposals]) + 1e-9)
        points = batch.normalised((points + _OPENING * (everywhere - points)) * self.allowed)
        batch.shape_stays(points)
        sizes = np.array([[c.initial.sum() + 1e-9 for c in clusters] for clusters, _ in proposals])
        gamma = batch.gamma(points)
        gamma[:] = 0
        gamma[..., 0] = np.log(sizes / sizes.sum(axis=1, keepdims=True) + _OPENING)
        if len(batch.structure) > 1 and (typical := batch.corpus.without_outliers):
            # One session with a wild covariate would pin its slope at zero, if it began in the
            # wrong cluster. So every other start first learns from the rest.
            early = BatchEM(typical, batch.structure, batch.prior).run(
                Starts.at(points[::2], ""), _HEAT, 0
            )
            points[::2] = early.vectors[:, em.ACCEPTED]
        return Starts.at(points, [origin for _, origin in proposals])

    def random_starts(self, n: int) -> Starts:
        structure = self.batch.structure
        draw = self.mover.random_cluster
        proposals = [[draw(s, 1.0) for s in structure] for _ in range(n)]
        if max(structure) == 1:
            # Chains that start far apart split long sessions at once, by chance, and for good.
            for i in range(1, n, 2):
                proposals[i] = [self.mover.nearly_common_cluster() for _ in structure]
        return self._starts([(clusters, "random") for clusters in proposals])

    def moved_starts(self, sources: Sequence[list[Cluster]], n: int) -> Starts:
        """Rearrangements of other fits' expected counts, which take turns."""
        structure = self.batch.structure
        propose = self.mover.propose
        return self._starts([propose(sources[i % len(sources)], structure) for i in range(n)])

    def resumed_starts(self, sources: Sequence[list[Cluster]]) -> Starts:
        """Fits of this structure to other sessions, or of a family beside this one."""
        return self._starts([(clusters, "carried over") for clusters in sources])

    def _run(self, starts: Starts, max_iter: int, tol: float) -> Starts:
        max_iter = min(max_iter, self.settings.max_iter)
        accelerate = self.settings.accelerate
        return self.batch.run(starts, max_iter, tol, accelerate, self.bar)

    def race(self, starts: Starts) -> Leaderboard:
        """Successive halving: a few iterations for all, and more for the best."""
        tol = max(self.settings.tol, _RACE_TOL)
        board = Leaderboard.among(self._run(starts, _HEAT, tol))
        return Leaderboard.among(self._run(board.leaders, _FINAL, tol), board.dropped)

    def settle(self, starts: Starts, least_gain: float, needed: float = -np.inf) -> Leaderboard:
        """A race that ends when the leader gains less than ``least_gain`` nats per iteration, or
        gains too slowly to reach the objective that is ``needed``.
        """
        board = Leaderboard.among(self._run(starts, _HEAT, self.settings.tol))
        for max_iter in range(_HEAT + _LAP, _LONGEST_RACE, _LAP):
            before = board.objective
            leaders = self._run(board.leaders, max_iter, self.settings.tol)
            board = Leaderboard.among(leaders, board.dropped)
            gain = board.objective - before
            if gain < least_gain * _LAP or board.objective + _LAPS_AHEAD * gain < needed:
                break
        return board

    def finish(self, starts: Starts, dropped: tuple[Starts, ...] = ()) -> Leaderboard:
        """Run every start until it converges."""
        return Leaderboard.among(
            self._run(starts, self.settings.max_iter, self.settings.tol), dropped
        )

    def polish(self, board: Leaderboard) -> Leaderboard:
        return self.finish(board.leaders, board.dropped)

    def _branch(self, structure: Structure | None = None) -> Search:
        """A search with its own random stream, so that threads cannot change the result."""
        rng = self.mover.rng.spawn(1)[0]
        allowed = 1.0 if structure else self.allowed
        structure = structure or self.batch.structure
        return Search(self.batch.corpus, structure, self.settings, rng, allowed, self.bar)

    def _rearrange(self, board: Leaderboard) -> Leaderboard:
        return self.race(self.moved_starts([board.counts(self.batch)], self.field))

    def _detour(self, board: Leaderboard) -> Leaderboard:
        """Fit one cluster more, then take one away: two easy choices in place of a hard one."""
        structure = self.batch.structure
        larger = self._branch((*structure, int(self.mover.rng.choice(structure))))
        above = larger.race(larger.moved_starts([board.counts(self.batch)], WIDTH))
        return self.race(
            self.moved_starts([above.counts(larger.batch, i) for i in (0, 0, 1, 2)], self.field)
        )

    def improve(self, board: Leaderboard | None = None) -> Leaderboard:
        """The full search, from what has been found so far or from random starts."""
        if self.batch.structure == (1,):
            return self.polish(board) if board else self.finish(self.random_starts(1))
        board = board or self.race(self.random_starts(2 * self.field))
        idle = 0
        for _ in range(_MOST_ROUNDS):
            jobs = [
                partial(self._branch()._rearrange, board),
                partial(self._branch()._detour, board),
            ]
            first, second = in_parallel(call, jobs)
            before = board.objective
            board = board | first | second
            idle = 0 if board.objective > before + _PROGRESS else idle + 1
            if idle == _PATIENCE:
                break
            if idle == 0:
                # Otherwise a start that merely ran on would pass for progress.
                leaders = self._run(board.leaders, 4 * _FINAL, max(self.settings.tol, _RACE_TOL))
                board = Leaderboard.among(leaders, board.dropped)
        return self.polish(board)

    def embedded(self, smaller: BatchEM, point: Array) -> Starts:
        """The fit of a nested structure as a start with the same likelihood; both are sorted."""
        batch = self.batch
        clusters = smaller.split(point)
        n_new = len(batch.structure) - len(clusters)
        # New states and clusters copy old ones, but are next to never reached.
        vector = np.full(batch.size, FLOOR)
        for views, cluster in zip(
            batch.split(vector), clusters[:1] * n_new + clusters, strict=True
        ):
            s = min(len(cluster.initial), len(views.initial))
            views.emission[:] = cluster.emission[0]
            kept = cluster.keeping(np.arange(s))
            views.initial[:s], views.transition[:s, :s], views.emission[:s] = kept
        gamma = batch.gamma(vector)
        gamma[n_new:] = smaller.gamma(point)
        gamma[:n_new] = smaller.gamma(point)[0]
        gamma[:n_new, 0] += np.log(FLOOR)
        return Starts.at(batch.normalised(vector[None]), "smaller model")


@dataclass(frozen=True)
class Job:
    """One visit to one structure, with all that a distant worker needs for it."""

    corpus: Corpus
    structure: Structure
    settings: EMSettings
    rng: np.random.Generator
    board: Leaderboard | None
    sources: list[list[Cluster]]

    def search(self) -> Search:
        return Search(self.corpus, self.structure, self.settings, self.rng)
