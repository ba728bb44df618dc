"""Fits of many structures that help each other: each starts from the fits of its neighbours."""

from collections.abc import Iterable
from itertools import groupby

from ..engine.batch_em import BatchEM, Starts
from ..engine.corpus import Cluster
from ..engine.leaderboard import Leaderboard
from ..engine.packing import Structure
from ..engine.search import Search
from .boards import Boards
from .candidates import Candidate


def _race(search: Search, board: Leaderboard | None, sources: list[list[Cluster]]) -> Leaderboard:
    """Race starts made from the neighbours' fits, and random ones the first time."""
    parts = [] if board else [search.random_starts(search.field // (4 if sources else 1))]
    if sources:
        parts.append(search.moved_starts(sources, search.field * 3 // 4))
    return search.race(Starts.joined(parts)) | board


def _overtake(
    search: Search, board: Leaderboard, nested: BatchEM, best: Leaderboard
) -> Leaderboard:
    """Start from the best fit of a nested structure, so as to end at least as likely as it is."""
    fresh = search.race(search.moved_starts([best.counts(nested)], search.field // 2))
    return search.finish(search.embedded(nested, best.point)) | search.polish(fresh) | board


class Grid(Boards):
    """The search over given structures of one family."""

    def sweep(self, structures: Iterable[Structure]) -> None:
        """Grow each structure from those below it, shrink it from those above, and converge."""
        family = self.training.family
        ordered = sorted(structures, key=lambda s: (sum(s), s))
        every = [Candidate(family.hidden, family.back, s) for s in ordered]
        inside = {c: set(filter(c.contains, every)) for c in every}
        self.below = {
            c: sorted(own.difference(*map(inside.__getitem__, own))) for c, own in inside.items()
        }
        self.levels = [list(level) for _, level in groupby(every, lambda c: sum(c.structure))]
        above = {c: [other for other in every if c in self.below[other]] for c in every}
        for levels, neighbours in (self.levels, self.below), (self.levels[::-1], above):
            for level in levels:
                own = (c for c in level if neighbours[c] or c not in self.boards)
                self.do(_race, {c: ([self.counts(n, c) for n in neighbours[c]],) for c in own})
        self.do(Search.polish, dict.fromkeys(every, ()))

    def restore_order(self) -> None:
        """Make every structure at least as likely as each one that is nested in it."""
        for level in self.levels:
            tasks = {}
            for c in level:
                best = max([c, *self.below[c]], key=lambda own: self.boards[own].log_likelihood)
                if best != c:
                    tasks[c] = self.batch(best), self.boards[best]
            self.do(_overtake, tasks)
