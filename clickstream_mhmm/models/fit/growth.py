"""A search over every family of models, which steps from the best so far to its neighbours.

Four *tracks* are followed: one chain, one hidden Markov model, and a mixture of each. Each takes
long steps while they pay, and then short ones (a pattern search). The Back button is a step like
any other. On large data the walk starts on a sample, and goes on over larger ones with the tracks
that may still win. Nothing here changes how fitted candidates are judged.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import product
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np

from ..criteria import CRITERIA, VERY_STRONG
from ..engine.batch_em import Starts
from ..engine.corpus import Cluster
from ..engine.kernels.lanes import WIDTH
from ..engine.leaderboard import AGREEMENT, Leaderboard
from ..engine.search import Search
from ..mixture.checks import MAX_STATES
from ..training import Sample, precision, samples
from .boards import Boards
from .candidates import Candidate, Track

MAX_CLUSTERS = 50
STEPS_AHEAD = 3  # a track is dropped if so many steps like its last would not make it the best

_TRACK = attrgetter("track")
_SIZE = attrgetter("hidden", "n_clusters")

Step: TypeAlias = tuple[Candidate, Candidate]  # a source that has been fitted, and a target


def _race(
    search: Search,
    board: Leaderboard | None,
    sources: list[list[Cluster]],
    is_small: bool,
    precision: float,
    needed: float | None,
) -> Leaderboard:
    """Fit one candidate from its neighbours. Small data can afford more starts."""
    structure = search.batch.structure
    if structure == (1,):
        return search.improve(board)
    alike = [c for c in sources if tuple(k.n_states for k in c) == structure][:2]
    parts = [search.resumed_starts(alike)] if alike else []
    n_moved = min(2 * WIDTH if is_small else WIDTH, search.field) - len(alike)
    parts.append(search.moved_starts(sources, n_moved))
    if is_small and not board:
        parts.append(search.random_starts(min(WIDTH, search.field)))
    return search.settle(Starts.joined(parts), precision, needed) | board


@dataclass
class Growth(Boards):
    """The search.

    ``max_states`` holds only in mixtures, so that a limit on states cannot turn into clusters.
    ``to_beat`` is the value of a model found elsewhere, which spares tracks that are far behind it.
    """

    criterion: str
    max_clusters: int = MAX_CLUSTERS
    max_states: int = MAX_STATES
    to_beat: float = np.inf
    misfit: dict[Candidate, float] = field(default_factory=dict)  # the criterion, less the penalty
    # Of the sample in hand: its N, whether it is the first, and whether the walk ends on it.
    n_observed = 0.0
    is_small = True
    is_whole = False

    def run(self, enough: float = np.inf) -> None:
        """Walk over each sample in turn, and last over all sessions.

        The walk ends on a sample that has ``enough`` clicks. Its best model of each size is then
        only refitted to the larger ones.
        """
        sessions = self.training.sessions
        for number, sample in enumerate(samples(sessions, self.rng)):
            walks = not self.is_whole
            self.is_small = number == 0
            self.is_whole = sample.share == 1 or sample.share * len(sessions.codes) >= enough
            self._move_to(sample, walks)

    def _df(self, candidate: Candidate) -> int:
        return self.training.of_kind(*candidate.kind).degrees_of_freedom(candidate.structure)

    def _penalty(self, candidate: Candidate) -> float:
        return CRITERIA[self.criterion].price(self.n_observed) * self._df(candidate)

    def _value(self, candidate: Candidate) -> float:
        return self.misfit[candidate] + self._penalty(candidate)

    def _leaders(self, group: Callable[[Candidate], Any] = _TRACK) -> dict[Any, Candidate]:
        """The best candidate of each group."""
        return {group(c): c for c in sorted(self.boards, key=self._value, reverse=True)}

    def _is_allowed(self, candidate: Candidate) -> bool:
        states = candidate.structure
        return (
            len(states) <= self.max_clusters
            and 1 <= states[0] <= states[-1] <= (self.max_states if states[1:] else MAX_STATES)
            and self.training.of_kind(*candidate.kind).is_within_limits(states)
        )

    def do(self, work: Callable[..., Leaderboard], tasks: Mapping[Candidate, tuple]) -> None:
        super().do(work, tasks)
        for c in tasks:
            self.misfit[c] = -2 * self.boards[c].log_likelihood
            if n := CRITERIA[self.criterion].n_entropies:
                entropy = self.batch(c).at(self.boards[c].point).entropy
                self.misfit[c] += 2 * sum(entropy[:n]) / self.training.corpus.scale

    def _fit(
        self, sources: dict[Candidate, list[list[Cluster]]], to_beat: dict[Candidate, float]
    ) -> None:
        """Fit each candidate from its sources, as closely as its value to beat requires."""
        tasks = {}
        for c, own in sources.items():
            # A fit that has nothing to beat only needs to be within its error of estimation.
            effort: tuple[float, float | None] = self._df(c) / 2, None
            if self.is_small and self.is_whole:
                effort = AGREEMENT, None
            elif c in to_beat:
                effort = precision(self._df(c)), (self._penalty(c) - to_beat[c]) / 2
            tasks[c] = own, self.is_small, *effort
        self.do(_race, tasks)

    def _take(self, steps: Iterable[Step], must_win: bool) -> None:
        """Fit each target from its sources. If it ``must_win``, stop once it is clear whether."""
        sources: dict[Candidate, list[list[Cluster]]] = {}
        to_beat = {}
        for source, target in steps:
            sources.setdefault(target, []).append(self.counts(source, target))
            to_beat[target] = self._value(source)
        self._fit(sources, to_beat if must_win else {})

    def take_new(self, steps: Iterable[Step], must_win: bool = False) -> bool:
        """Take the steps to candidates that are allowed and new, and say if there were any."""
        new = [(s, t) for s, t in steps if t not in self.boards and self._is_allowed(t)]
        self._take(new, must_win)
        return bool(new)

    def _move_to(self, sample: Sample, walks: bool) -> None:
        """Refit the leaders to another sample, and walk on from them.

        Chains go first, as they are cheap and show the hidden models what they have to beat.
        """
        carried = set(self._leaders(_TRACK if walks else _SIZE).values())
        sources = {c: [self.counts(c, c)] for c in carried}
        sources |= {Candidate(h, back, (1,)): [] for h, back in product((False, True), repeat=2)}
        last_size = self.n_observed
        whole = self.training.corpus
        self.start_on(sample)
        share = self.corpus(False, False).n_clicks / whole.n_clicks
        self._grown: set[Track] = set()  # by a long step, on this sample
        self.n_observed = share * self.training.n_observed / whole.scale
        # A track stopped where a parameter gained about its price, and gains grow with the data.
        prospects = {c.track: (self.n_observed / last_size - 1) * self._penalty(c) for c in carried}
        taken: set[Step] = set()
        for hidden in False, True:
            own = {c: counts for c, counts in sources.items() if c.hidden == hidden}
            to_beat = dict.fromkeys(own, min(map(self._value, self.boards))) if hidden else {}
            self._fit(own, to_beat)
            if walks:
                self._walk(prospects, taken)

    def _walk(self, prospects: dict[Track, float], taken: set[Step]) -> None:
        """Step until no track has a step left. ``prospects`` is the most that each may yet gain."""
        while steps := sorted(self._steps(prospects, taken)):
            taken.update(steps)
            before = {t: self._value(c) for t, c in self._leaders().items()}
            self._take(steps, must_win=True)
            leaders = self._leaders()
            self._grown |= {
                s.track for s, t in steps if t == leaders[t.track] and t in s.long_steps()
            }
            for track in {source.track for source, _ in steps if not self.is_small}:
                prospects[track] = STEPS_AHEAD * (before[track] - self._value(leaders[track]))

    def _has_settled(self, leader: Candidate) -> bool:
        """Whether a model's exact size is worth finding.

        It is not for a mixture with more states than anyone reads, nor on a sample that has just
        made the model grow, as the next one will again.
        """
        if leader.n_clusters > 1 and not leader.is_thesis_sized:
            return False
        return self.is_small or self.is_whole or leader.track not in self._grown

    def _steps(self, prospects: dict[Track, float], taken: set[Step]) -> set[Step]:
        """The steps that are worth taking next."""

        def open_steps(source: Candidate, targets: Iterable[Candidate]) -> set[Step]:
            # Another number of clusters is worth a second try, from another source.
            new = (t for t in targets if t not in self.boards or t.n_clusters != source.n_clusters)
            return {(source, target) for target in new if self._is_allowed(target)} - taken

        steps: set[Step] = set()
        best = min(self.boards, key=self._value)
        least = min(self._value(best), self.to_beat if self.is_whole else np.inf)
        for track, leader in self._leaders().items():
            behind = self._value(leader) - least - VERY_STRONG
            price = max(map(self._penalty, leader.long_steps())) - self._penalty(leader)
            long_steps = open_steps(leader, leader.long_steps())
            if behind > 0 or not self.is_whole:
                # Real data feed a hidden mixture without end, so only a winner may grow large.
                long_steps = {
                    (s, t) for s, t in long_steps if t.is_thesis_sized or t.n_clusters == 1
                }
            if long_steps and behind < prospects.get(track, np.inf):
                steps |= long_steps
            elif self._has_settled(leader) and behind < self.is_small * price:
                # Short steps lie within a long one, so they save no more than its price. Larger
                # samples leave them to the tracks in the lead.
                steps |= open_steps(leader, [leader.toggled(), *leader.state_steps()])
                steps |= open_steps(leader, leader.cluster_steps() * leader.is_thesis_sized)
        if steps or not self.is_whole:
            return steps
        # The sizes beside the best get their own best states, and one more size is always tried.
        of_size = self._leaders(_SIZE)
        for n in best.n_clusters - 1, best.n_clusters + 1:
            if (
                self.is_small
                and (beside := of_size.get((best.hidden, n)))
                and self._has_settled(beside)
            ):
                steps |= open_steps(beside, [*beside.state_steps(), beside.with_clusters(1)])
        if best.hidden and self.is_small and best.is_thesis_sized:
            # Any hidden mixture is one model whose clusters never meet. Perhaps they do.
            steps |= open_steps(best, [best.sized([sum(best.structure)])])
        return steps

    def reach(self, hidden: bool, n_clusters: int) -> None:
        """Step to so many clusters, however badly they do, and on to their best states."""
        self.training.of_kind(hidden, False).check((1,) * n_clusters)
        while True:
            of_family = (c for c in self.boards if c.hidden == hidden)
            nearest = min(of_family, key=lambda c: (abs(c.n_clusters - n_clusters), self._value(c)))
            targets = [nearest.toggled(), *nearest.state_steps()]
            if nearest.n_clusters != n_clusters:
                targets = [nearest.sized(np.resize(nearest.structure, n_clusters).tolist())]
            if not self.take_new(product([nearest], targets)):
                return

    def converge(self) -> None:
        """Converge the candidates that are close to the best, which may move the lead."""
        done: set[Candidate] = set()
        while True:
            close = min(map(self._value, self.boards)) + VERY_STRONG
            contenders = {c for c in self.boards if self._value(c) < close} - done
            if not contenders:
                return
            self.do(
                Search.improve if self.is_small else Search.polish, dict.fromkeys(contenders, ())
            )
            done |= contenders
