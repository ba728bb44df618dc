"""The starts that lead a search, and the record of those that dropped out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...sequences import Array
from .batch_em import BatchEM, Starts
from .corpus import Cluster
from .kernels import em
from .kernels.lanes import WIDTH

AGREEMENT = 1.0  # nats from the best within which a start counts as having reached it


def _record(starts: Starts) -> Starts:
    """How the starts fared, without their parameters."""
    return replace(starts, vectors=starts.vectors[:, :0])


@dataclass(frozen=True)
class Leaderboard:
    """The leading starts of a structure, best first, and a record of the ones that dropped out.

    ``is_final`` says that the full search made it.
    """

    leaders: Starts
    dropped: tuple[Starts, ...] = ()
    is_final: bool = False

    @classmethod
    def among(
        cls, starts: Starts, dropped: tuple[Starts, ...] = (), n: int = WIDTH, alike: Any = None
    ) -> Leaderboard:
        """The best ``n`` starts of each weighting, and of those that are ``alike`` only the best.

        ``alike`` is a boolean matrix of the starts against each other.
        """
        weightings = starts.weightings
        leads = np.zeros(len(starts), bool)
        for i in np.argsort(-starts.objective, kind="stable"):
            ahead = leads & (weightings == weightings[i])
            leads[i] = ahead.sum() < n and (alike is None or not alike[i, ahead].any())
        return cls(starts[leads].ranked(), (*dropped, _record(starts)[~leads]))

    def __or__(self, other: Leaderboard | None) -> Leaderboard:
        if other is None:
            return self
        both = Starts.joined([self.leaders, other.leaders])
        return Leaderboard.among(both, other.dropped + self.dropped, max(WIDTH, len(self.leaders)))

    @property
    def winners(self) -> Starts:
        """The best start of each weighting, in their order."""
        return self.leaders[np.unique(self.leaders.weightings, return_index=True)[1]]

    @property
    def objective(self) -> float:
        return float(self.leaders.objective[0])

    @property
    def log_likelihood(self) -> float:
        return float(self.leaders.log_likelihood[0])

    @property
    def point(self) -> Array:
        return self.leaders.points[0]

    def counts(self, batch: BatchEM) -> list[Cluster]:
        return batch.counts_in(self.leaders.vectors[0])

    def table(self, accelerate: bool, scale: float) -> pd.DataFrame:
        """One row per start, best first."""
        starts = Starts.joined([_record(self.leaders), *self.dropped]).ranked()
        columns = {
            "origin": starts.origins,
            "iterations": starts.numbers[:, em.ITERATIONS].astype(int),
            "log_likelihood": starts.log_likelihood * scale,
            "converged": starts.converged(accelerate),
            "agrees": starts.objective >= self.objective - AGREEMENT,
        }
        return pd.DataFrame(columns).rename_axis("start")
