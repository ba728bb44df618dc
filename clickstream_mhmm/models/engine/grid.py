"""Fits of many structures that help each other: each starts from the fits of its neighbours."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from ...sequences import Array
from ...support.parallel import in_parallel
from .batch_em import BatchEM, Starts
from .corpus import Corpus
from .leaderboard import Leaderboard
from .packing import Structure
from .search import EMSettings, Job


def _nested(small: Structure, large: Structure) -> bool:
    """Whether one sorted structure is another less some states or clusters."""
    pairs = zip(reversed(small), reversed(large), strict=False)
    return small != large and len(small) <= len(large) and all(a <= b for a, b in pairs)


@dataclass(frozen=True)
class _Job(Job):
    """The work on one structure of a grid. ``nested`` is a smaller structure, with its best fit."""

    nested: tuple[Structure, Array] | None = None

    def race(self) -> Leaderboard:
        """Race starts made from the neighbours' fits, and random ones the first time."""
        search = self.search()
        n_random = search.field // 4 if self.sources else search.field
        parts = [] if self.board else [search.random_starts(n_random)]
        if self.sources:
            parts.append(search.moved_starts(self.sources, search.field * 3 // 4))
        return search.race(Starts.joined(parts)) | self.board

    def deepen(self) -> Leaderboard:
        return self.search().improve(self.board)

    def polish(self) -> Leaderboard:
        assert self.board
        return self.search().polish(self.board)

    def overtake(self) -> Leaderboard:
        """Start from the nested fit, so as to end at least as likely as it is."""
        assert self.nested
        search = self.search()
        structure, point = self.nested
        exact = search.embedded(BatchEM(self.corpus, structure), point)
        fresh = search.race(search.moved_starts(self.sources, search.field // 2))
        return search.finish(exact) | search.polish(fresh) | self.board


class Grid:
    """The best starts found so far for each of some sorted structures."""

    def __init__(
        self,
        corpus: Corpus,
        structures: Iterable[Structure],
        settings: EMSettings,
        rng: np.random.Generator,
        executor: Any,
        bar: Any,
    ) -> None:
        self.corpus = corpus
        self.settings = settings
        self.rng = rng
        self.executor = executor
        self.bar = bar
        self.structures = sorted(structures, key=lambda s: (sum(s), s))
        self.batches = {s: BatchEM(corpus, s, settings.prior) for s in self.structures}
        inside = {s: {t for t in self.structures if _nested(t, s)} for s in self.structures}
        self.below = {
            s: sorted(ts.difference(*map(inside.__getitem__, ts))) for s, ts in inside.items()
        }
        self.above = {s: [t for t in inside if s in self.below[t]] for s in inside}
        self.levels = [list(level) for _, level in groupby(self.structures, sum)]
        self.board: dict[Structure, Leaderboard] = {}

    def _job(self, structure: Structure, neighbours: Sequence[Structure] = (), **more: Any) -> _Job:
        sources = [self.board[s].counts(self.batches[s]) for s in neighbours]
        rng = self.rng.spawn(1)[0]
        board = self.board.get(structure)
        return _Job(self.corpus, structure, self.settings, rng, board, sources, **more)

    def _do(
        self, step: Callable[[_Job], Leaderboard], jobs: list[_Job], planned: bool = True
    ) -> None:
        self.bar.total += 0 if planned else len(jobs)
        jobs.sort(key=lambda job: -self.batches[job.structure].work_per_step)
        results = in_parallel(step, jobs, self.executor, self.bar)
        self.board.update(zip((job.structure for job in jobs), results, strict=True))

    def sweep(self) -> None:
        """Grow each structure from those below it, shrink it from those above, and converge."""
        self.bar.total = 2 * len(self.structures) + sum(map(bool, self.above.values()))
        for level in self.levels:
            self._do(_Job.race, [self._job(s, self.below[s]) for s in level])
        for level in reversed(self.levels):
            self._do(_Job.race, [self._job(s, self.above[s]) for s in level if self.above[s]])
        self._do(_Job.polish, [self._job(s) for s in self.structures])

    def deepen(self, structures: Iterable[Structure]) -> None:
        """Give some structures the full search."""
        self._do(_Job.deepen, [self._job(s) for s in structures], planned=False)

    def restore_order(self) -> None:
        """Make every structure at least as likely as each one that is nested in it."""

        def likelihood(structure: Structure) -> float:
            return self.board[structure].log_likelihood

        for level in self.levels:
            jobs = []
            for structure in level:
                best = max(self.below[structure], key=likelihood, default=structure)
                if likelihood(best) > likelihood(structure):
                    nested = best, self.board[best].point
                    jobs.append(self._job(structure, [best], nested=nested))
            self._do(_Job.overtake, jobs, planned=False)
