"""The search for one structure's best fit.

Few random starts reach the optimum, but most local optima are a move away from a better one, or
hold one of its clusters. So the search keeps a pool of different optima, and races starts that
rearrange one of them or combine two, until that stops paying (a memetic algorithm).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...sequences import Array
from .batch_em import BatchEM, Starts
from .corpus import Cluster, Corpus
from .kernels.lanes import WIDTH
from .kernels.logit import FLOOR
from .leaderboard import AGREEMENT, Leaderboard
from .moves import Mover
from .packing import Prior, Structure

MAX_ITER = 5000
TOL = 1e-10

_FIELD = 4 * WIDTH  # the most starts in a race
_FIELD_CELLS = 4_000_000  # and the most parameters that they hold together
_HEAT = 12  # iterations for every start of a race
_FINAL = 50  # and for its better half
_RACE_TOL = 1e-6
_LAP = 10
_LONGEST_RACE = 150
_PATIENCE = 3  # rounds without progress that end the full search
_MOST_ROUNDS = 25
_HEAVY, _LIGHT = 3.0, 0.5  # counts that a first round adds to every cell
_COOLING = 0.75  # by which that, and the radius of a niche, shrink in each round
_OPENING = 0.03  # the share of flat probability in a start; EM is slow to leave a boundary


class EMSettings(NamedTuple):
    max_iter: int = MAX_ITER
    tol: float = TOL
    accelerate: bool = True
    prior: Prior = Prior()


class Search:
    """Makes and races starts for one structure.

    Every start has the zeros of the ``template``, if there is one, and its values in fixed parts.
    """

    def __init__(
        self,
        corpus: Corpus,
        structure: Structure,
        settings: EMSettings,
        rng: np.random.Generator,
        template: Array | None = None,
        bar: Any = None,
    ) -> None:
        self.batch = BatchEM(corpus, structure, settings.prior)
        self.settings = settings
        self.mover = Mover(corpus.tokens.shares, rng)
        self.template = np.ones(self.batch.size) if template is None else template
        self.bar = bar
        self.yardsticks: list[Array] = []  # points that the weightings should match, unaided
        self.field = max(WIDTH // 2, min(_FIELD, _FIELD_CELLS // self.batch.size))

    def _starts(self, proposals: Sequence[list[Cluster]], origins: Any, weightings: Any) -> Starts:
        """Clusters of counts as starts of EM."""
        batch = self.batch
        flat = Cluster(np.ones(1), np.ones(1), batch.corpus.tokens.shares)
        everywhere = batch.normalised(batch.join([flat] * len(batch.structure))[None])
        points = batch.normalised(np.array(list(map(batch.join, proposals))) + 1e-9)
        points += _OPENING * (everywhere - points)
        points = batch.normalised(points * (self.template != 0))
        batch.shape_stays(points)
        sizes = np.array([[c.initial.sum() + 1e-9 for c in clusters] for clusters in proposals])
        gamma = batch.gamma(points)
        gamma[:] = 0
        gamma[..., 0] = np.log(sizes / sizes.sum(axis=1, keepdims=True) + _OPENING)
        points[:, batch.places.held] = self.template[batch.places.held]
        if len(batch.structure) > 1 and (typical := batch.corpus.without_outliers):
            # One session with a wild covariate would pin its slope at zero, if it began in the
            # wrong cluster. So every other start first learns from the rest.
            early = Starts.at(points, origins, weightings)[::2]
            points[::2] = BatchEM(typical, batch.structure, batch.prior).run(early, _HEAT, 0).points
        return Starts.at(points, origins, weightings)

    def random_starts(self, n: int) -> Starts:
        """So many for each weighting."""
        structure = self.batch.structure
        weightings = np.arange(len(self.batch.corpus.weightings)).repeat(n)
        proposals = [[self.mover.random_cluster(s, 1.0) for s in structure] for _ in weightings]
        if max(structure) == 1:
            # Chains that start far apart split long sessions at once, by chance, and for good.
            for i in range(1, len(proposals), 2):
                proposals[i] = [self.mover.nearly_common_cluster() for _ in structure]
        return self._starts(proposals, "random", weightings)

    def moved_starts(self, sources: Sequence[list[Cluster]], n: int, weightings: Any = 0) -> Starts:
        """Rearrangements of other fits' expected counts, which take turns."""
        structure = self.batch.structure
        moves = (self.mover.propose(source, structure) for source in islice(cycle(sources), n))
        proposals, origins = zip(*moves, strict=True)
        return self._starts(proposals, origins, weightings)

    def resumed_starts(self, sources: Sequence[list[Cluster]], weightings: Any = 0) -> Starts:
        """Fits of this structure to other sessions, or of a family beside this one."""
        return self._starts(sources, "carried over", weightings)

    def _run(self, starts: Starts, max_iter: int, least_tol: float = 0, batch: Any = None) -> Any:
        most, tol, accelerate, _ = self.settings
        batch = batch or self.batch
        return batch.run(starts, min(max_iter, most), max(tol, least_tol), accelerate, self.bar)

    def race(
        self, starts: Starts, n_finalists: int = WIDTH, smoothing: float = _LIGHT
    ) -> Leaderboard:
        """Successive halving: a few iterations for all, and more for the best of each weighting.

        Without a prior, a probability soon falls to zero and locks sessions out of its cluster.
        So the first iterations then add ``smoothing`` to every count.
        """
        batch = self.batch
        if not batch.pseudocounts.any():
            batch = BatchEM(batch.corpus, batch.structure, batch.prior.at(1 + smoothing))
        board = Leaderboard.among(self._run(starts, _HEAT, _RACE_TOL, batch), n=n_finalists)
        if batch is not self.batch:
            for part in board.leaders, *board.dropped:
                part.objective[:] = part.log_likelihood
        finalists = self._run(board.leaders, _FINAL, _RACE_TOL)
        return Leaderboard.among(finalists, board.dropped, n_finalists)

    def settle(self, starts: Starts, precision: float, needed: float | None = None) -> Leaderboard:
        """A race that ends when the leaders are within ``precision`` nats of their optima.

        It also ends once it is clear whether the best will reach the objective that is ``needed``.
        At its slowest, EM is c / t short of the optimum after t iterations. So what is still to
        come is at most t times the present gain per iteration.
        """
        board = Leaderboard.among(self._run(starts, _HEAT))
        for t in range(_HEAT + _LAP, _LONGEST_RACE, _LAP):
            before = board.winners.objective
            board = Leaderboard.among(self._run(board.leaders, t), board.dropped)
            to_come = (board.winners.objective - before).mean() * t / _LAP
            if to_come < max(precision, 0 if needed is None else abs(board.objective - needed)):
                break
        return board

    def finish(self, starts: Starts, dropped: tuple[Starts, ...] = ()) -> Leaderboard:
        """Run every start until it converges."""
        return Leaderboard.among(self._run(starts, self.settings.max_iter), dropped)

    def polish(self, board: Leaderboard) -> Leaderboard:
        """Run the best few starts until they converge."""
        best = Leaderboard.among(board.leaders, board.dropped)
        return self.finish(best.leaders, best.dropped)

    def _offspring(self, pool: Leaderboard, weightings: NDArray[np.int64]) -> Starts:
        """One new start for each of ``weightings``, from one or two of its own fits in the pool."""
        rng = self.mover.rng
        counts = list(map(self.batch.counts_in, pool.leaders.vectors))
        sources = []
        for weighting in weightings:
            ranks = np.flatnonzero(pool.leaders.weightings == weighting)
            parents = np.sort(rng.choice(ranks, 2))[: rng.integers(1, 3)]
            sources.append([c for rank in parents for c in counts[rank]])
        return self.moved_starts(sources, len(sources), weightings)

    def _distances(self, starts: Starts) -> Array:
        """(n, n) how differently the starts share out the clicks among their states.

        Σ count² / Σ count, over the states that emit a symbol, does not depend on their order.
        """
        traits = []
        for clusters in map(self.batch.counts_in, starts.vectors):
            counts = np.vstack([cluster.emission for cluster in clusters]) + 1e-9
            traits.append((counts**2).sum(axis=0) / counts.sum(axis=0))
        table = np.array(traits)
        return np.array([abs(own - table).sum(axis=1) for own in table])

    def _shortfalls(self, winners: Starts) -> Array:
        """(W,) by how many nats another fit does better on each weighting's own sessions."""
        corpus = self.batch.corpus
        rivals = np.vstack([winners.points, *self.yardsticks])
        weights = corpus.shares * corpus.forest.case_weight
        totals = np.einsum("ic,jc->ij", weights, self.batch.case_scores(rivals)[0])
        return totals.max(axis=1) - totals.diagonal()

    def evolve(
        self,
        raced: Leaderboard,
        n: int,
        patience: int,
        progress: float,
        most_rounds: int = _MOST_ROUNDS,
        smoothing: float = _LIGHT,
    ) -> Leaderboard:
        """Under each weighting, race ``n`` new starts a round, and keep half as many in a pool.

        Of starts that lie close together only the best is kept, so that one early leader cannot
        fill the pool. That radius shrinks from round to round, and so does the smoothing.

        A weighting is done after ``patience`` rounds that gain less than ``progress`` nats. One of
        several goes on while another's fit shows that it could do better, but it never starts from
        that fit. A lone one, of chains, goes on for twice as long as its last gain took to find.
        Hidden models creep along ridges, which would pass for such gains.
        """
        pool = Leaderboard(raced.leaders[:0])
        radius = np.median(self._distances(raced.leaders))
        best = np.full(len(raced.winners), -np.inf)
        last_gain = np.zeros(len(best))
        for age in range(most_rounds + 1):
            both = Starts.joined([pool.leaders, raced.leaders])
            alike = self._distances(both) <= radius * _COOLING**age
            pool = Leaderboard.among(both, pool.dropped + raced.dropped, n // 2, alike)
            has_gained = pool.winners.objective > best + progress
            last_gain[has_gained] = age
            goes_on = age - last_gain < patience
            if len(best) > 1:
                goes_on |= self._shortfalls(pool.winners) > progress
            else:
                goes_on |= age < 3 * last_gain * (not self.batch.corpus.family.hidden)
                # Otherwise a start that merely ran on would pass for progress in the next round.
                pool = self._run_on(pool) if has_gained.all() else pool
            best[has_gained] = pool.winners.objective[has_gained]
            if age == most_rounds or not goes_on.any():
                break
            each = max(n, 2 * WIDTH // goes_on.sum())
            offspring = self._offspring(pool, np.flatnonzero(goes_on).repeat(each))
            raced = self.race(offspring, n // 2, smoothing * _COOLING**age)
        return pool

    def _run_on(self, pool: Leaderboard) -> Leaderboard:
        best = self._run(pool.leaders[:WIDTH], 4 * _FINAL, _RACE_TOL)
        return Leaderboard(Starts.joined([best, pool.leaders[WIDTH:]]).ranked(), pool.dropped)

    def improve(self, known: Leaderboard | None = None) -> Leaderboard:
        """The full search, from random starts and from what has been found so far.

        Chains have more optima than hidden models, and cost less, so they get a larger search,
        twice. Heavy smoothing lets their large clusters re-form, and light spares the small ones.
        """
        hidden = self.batch.corpus.family.hidden
        n = self.field if hidden else 2 * self.field
        if self.batch.structure == (1,):
            known = known or Leaderboard(self.random_starts(1))
        else:
            for smoothing in [_LIGHT] if hidden else [_HEAVY, _LIGHT]:
                raced = self.race(self.random_starts(n), n // 2)
                known = self.evolve(raced | known, n, _PATIENCE, AGREEMENT, smoothing=smoothing)
        assert known
        return replace(self.polish(known), is_final=True)

    def embedded(self, smaller: BatchEM, point: Array) -> Starts:
        """The fit of a nested structure as a start with the same likelihood; both are sorted."""
        batch = self.batch
        n_new = len(batch.structure) - len(smaller.structure)
        # New clusters and states copy the first old one, but are next to never reached.
        clusters = np.arange(-n_new, len(smaller.structure)).clip(0)
        n_old = np.take(smaller.structure, clusters)
        states = map(np.arange, batch.structure)
        copied = (own * (own < n) for own, n in zip(states, n_old, strict=True))
        vector = smaller.reordered(point, clusters, copied)
        for own, n in zip(batch.split(vector), n_old, strict=True):
            own.initial[n:] = own.transition[n:] = own.transition[:, n:] = FLOOR
        batch.gamma(vector)[:n_new, 0] += np.log(FLOOR)
        return Starts.at(batch.normalised(vector[None]), "smaller model")
