"""What every search over many candidates keeps: each one's best starts, which feed the others."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from operator import call
from typing import Any

import numpy as np

from ...support.parallel import in_parallel
from ..engine.batch_em import BatchEM
from ..engine.corpus import Cluster
from ..engine.leaderboard import Leaderboard
from ..engine.search import Search
from ..training import Sample, TrainingSet
from .candidates import Candidate
from .results import Fit


@dataclass
class Boards:
    """The ``boards`` of the candidates so far, on a ``sample`` of the sessions.

    ``training`` is for any family; the others are made from it.
    """

    training: TrainingSet
    rng: np.random.Generator
    executor: Any
    bar: Any

    def __post_init__(self) -> None:
        self._fits: dict[Candidate, Fit] = {}
        self.start_on(Sample(1))

    def start_on(self, sample: Sample) -> None:
        self.boards: dict[Candidate, Leaderboard] = {}
        self.corpus = cache(lambda *kind: self.training.of_kind(*kind).corpus.part(*sample[1:]))

    def batch(self, candidate: Candidate) -> BatchEM:
        corpus = self.corpus(*candidate.kind)
        return BatchEM(corpus, candidate.structure, self.training.settings.prior)

    def counts(self, source: Candidate, target: Candidate) -> list[Cluster]:
        """One candidate's expected counts, from which starts for another can be made."""
        batch = self.batch(source)
        own = self.boards[source].counts(batch)
        return [self.corpus(*target.kind).adopt(cluster, batch.corpus) for cluster in own]

    def do(self, work: Callable[..., Leaderboard], tasks: Mapping[Candidate, tuple]) -> None:
        """Replace each candidate's board by ``work(search, board, *task)``, the costliest first."""
        order = sorted(tasks, key=lambda c: (-self.batch(c).work_per_step, c))
        settings = self.training.settings
        jobs = []
        for c in order:
            search = Search(self.corpus(*c.kind), c.structure, settings, self.rng.spawn(1)[0])
            jobs.append(partial(work, search, self.boards.get(c), *tasks[c]))
        self.boards.update(
            zip(order, in_parallel(call, jobs, self.executor, self.bar), strict=True)
        )

    def fits(self) -> dict[Candidate, Fit]:
        """The boards as fits, once they are on all sessions."""
        for candidate, board in self.boards.items():
            if candidate not in self._fits or self._fits[candidate].board is not board:
                training = self.training.of_kind(*candidate.kind)
                model = training.model_of(self.batch(candidate), board)
                self._fits[candidate] = Fit(model, training, board)
        return dict(sorted(self._fits.items()))
