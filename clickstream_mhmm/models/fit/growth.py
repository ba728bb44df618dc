"""A search over every family of models, which steps from the best so far to its neighbours.

Four *tracks* are followed: one chain, one hidden Markov model, and a mixture of each. The Back
button is a step like any other. On large data the walk starts on a sample, and goes on over larger
ones with the tracks that may still win. Nothing here changes how fitted candidates are judged.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from ...sequences import Array
from ...support.folds import Units
from ...support.parallel import in_parallel
from ..criteria import CRITERIA, VERY_STRONG
from ..engine.batch_em import BatchEM, Starts
from ..engine.corpus import Cluster, Corpus
from ..engine.kernels import em
from ..engine.kernels.lanes import WIDTH
from ..engine.search import Job, Leaderboard
from ..mixture.checks import MAX_STATES
from ..training import TrainingSet
from .candidates import Candidate, Track
from .results import Fit

MAX_CLUSTERS = 50
# On large real data AIC3 never stops. It is followed this far, or this far past the choice.
_AIC3_UP_TO = 8
_AIC3_BEYOND = 3

_ONE_HMM: Track = True, False
_FIRST_SAMPLE, _LEAST_SESSIONS = 20_000, 500  # clicks, and the sessions that they must come from
_SAMPLE_RATIO = 8  # the most by which one sample exceeds the last
_SETTLED = 5e-4  # of the penalty: a smaller gain per iteration ends a visit
_STEPS_AHEAD = 3  # a track is dropped if so many steps like its last would not make it the best
_FINE_COST = 130  # a model of higher Candidate.cost takes only long steps
_TRAILING_COST = 1000  # of all the visits that a track may make on one sample while it is behind


@dataclass(frozen=True)
class _Job(Job):
    """A visit to a candidate, with the effort that it deserves."""

    is_small: bool
    least_gain: float
    needed: float

    def visit(self) -> Leaderboard:
        search = self.search()
        if self.structure == (1,):
            return search.improve(self.board)
        alike = [c for c in self.sources if tuple(len(k.initial) for k in c) == self.structure]
        parts = [search.resumed_starts(alike[:2])] if alike else []
        n_moved = min(2 * WIDTH if self.is_small else WIDTH, search.field) - len(alike[:2])
        parts.append(search.moved_starts(self.sources, n_moved))
        if self.is_small and not self.board:
            parts.append(search.random_starts(min(WIDTH, search.field)))
        return search.settle(Starts.joined(parts), self.least_gain, self.needed) | self.board

    def converge(self) -> Leaderboard:
        assert self.board
        if self.is_small and Candidate(True, False, self.structure).cost <= _FINE_COST:
            return self.search().improve(self.board)
        return self.search().finish(self.board.leaders[:1]) | self.board.without_best()


class Growth:
    """The search. ``training`` is for any family; the others are made from it.

    ``max_states`` holds only in mixtures, so that a limit on states cannot turn into clusters.
    ``to_beat`` is the value of a model found elsewhere, which spares tracks that are far behind it.
    """

    def __init__(
        self,
        training: TrainingSet,
        criterion: str,
        rng: np.random.Generator,
        executor: Any,
        bar: Any,
        max_clusters: int = MAX_CLUSTERS,
        max_states: int = MAX_STATES,
        to_beat: float = np.inf,
    ) -> None:
        self.criterion = criterion
        self.rng = rng
        self.executor = executor
        self.bar = bar
        self.max_clusters = max_clusters
        self.max_states = max_states
        self.to_beat = to_beat
        self.sessions = training.sessions
        self.settings = training.settings
        self.trainings = {
            (hidden, back): training.of_family(replace(training.family, hidden=hidden, back=back))
            for hidden, back in product((False, True), repeat=2)
        }
        self.corpora: dict[tuple[bool, bool], Corpus] = {}
        self.boards: dict[Candidate, Leaderboard] = {}
        self.misfit: dict[Candidate, float] = {}  # the criterion, less the price of parameters
        # Of the sample in hand: its N, whether it is the first, and whether it is all the data.
        self.n_observed = 0.0
        self.is_small = True
        self.is_whole = False

    def run(self) -> list[Fit]:
        """The candidates that were fitted to all sessions."""
        for number, weights in enumerate(self._samples()):
            self.is_small = number == 0
            self.is_whole = weights is None
            self._walk(self._move_to(weights))
        self._conclude()
        fits = []
        for candidate, board in sorted(self.boards.items()):
            training = self.trainings[candidate.kind]
            fits.append(Fit(training.model_of(self._batch(candidate), board), training, board))
        return fits

    def _samples(self) -> Iterator[Array | None]:
        """The weights of ever larger samples, and then ``None`` for all sessions."""
        sessions = self.sessions
        smallest = max(_FIRST_SAMPLE / len(sessions.codes), _LEAST_SESSIONS / len(sessions))
        if smallest < 1 / 2:
            units = Units.of(sessions.weights)
            n = int(np.ceil(-np.log(smallest) / np.log(_SAMPLE_RATIO)))
            for share in np.geomspace(smallest, 1, n + 1)[:-1]:
                yield units.weights(self.rng.binomial(units.copies, share))
        yield None

    def _batch(self, candidate: Candidate) -> BatchEM:
        return BatchEM(self.corpora[candidate.kind], candidate.structure, self.settings.prior)

    def _df(self, candidate: Candidate) -> int:
        return self.trainings[candidate.kind].degrees_of_freedom(candidate.structure)

    def _penalty(self, candidate: Candidate) -> float:
        return CRITERIA[self.criterion].price(self.n_observed) * self._df(candidate)

    def _value(self, candidate: Candidate) -> float:
        return self.misfit[candidate] + self._penalty(candidate)

    def _aic3(self, candidate: Candidate) -> float:
        return 3 * self._df(candidate) - 2 * self.boards[candidate].log_likelihood

    def _leaders(
        self, group: Callable[[Candidate], Any], value: Callable[[Candidate], float] | None = None
    ) -> dict[Any, Candidate]:
        """The best candidate of each group."""
        worst_first = sorted(self.boards, key=value or self._value, reverse=True)
        return {group(candidate): candidate for candidate in worst_first}

    def _is_allowed(self, candidate: Candidate) -> bool:
        states = candidate.structure
        return (
            len(states) <= self.max_clusters
            and 1 <= states[0] <= states[-1] <= (self.max_states if states[1:] else MAX_STATES)
            and self.trainings[candidate.kind].is_within_limits(states)
        )

    def _counts(self, source: Candidate, target: Candidate) -> list[Cluster]:
        ours = self.corpora[target.kind]
        theirs = self.corpora[source.kind]
        return [ours.adopt(c, theirs) for c in self.boards[source].counts(self._batch(source))]

    def _do(
        self,
        step: Callable[[_Job], Leaderboard],
        sources: dict[Candidate, list[list[Cluster]]],
        values_to_beat: dict[Candidate, float],
    ) -> None:
        """Fit each candidate from its sources, the costliest first, and keep the results."""
        order = sorted(sources, key=lambda c: (-self._batch(c).work_per_step, c))
        jobs = []
        for c in order:
            needed = (self._penalty(c) - values_to_beat.get(c, np.inf)) / 2
            given = self.corpora[c.kind], c.structure, self.settings, self.rng.spawn(1)[0]
            is_all_there_is = self.is_small and self.is_whole
            least_gain = _SETTLED * (self._df(c) if is_all_there_is else self._penalty(c))
            effort = self.is_small, least_gain, needed
            jobs.append(_Job(*given, self.boards.get(c), sources[c], *effort))
        for c, board in zip(order, in_parallel(step, jobs, self.executor, self.bar), strict=True):
            self.boards[c] = board
            self.misfit[c] = -2 * board.log_likelihood
            if n := CRITERIA[self.criterion].n_entropies:
                entropy = self._batch(c).entropy(board.vector(em.ACCEPTED)) or (np.inf,)
                self.misfit[c] += 2 * sum(entropy[:n])

    def _move_to(self, weights: Array | None) -> dict[Track, float]:
        """Refit the leaders to another sample; returns the most that each track may yet gain."""
        carried = set(self._leaders(lambda c: c.track).values())
        sources = {c: [self._counts(c, c)] for c in carried}
        sources |= {Candidate(*kind, (1,)): [] for kind in self.trainings}
        last_size = self.n_observed
        whole = self.trainings[False, False]
        for kind, training in self.trainings.items():
            corpus = training.corpus
            self.corpora[kind] = corpus if weights is None else corpus.reweighted(weights)
        share = self.corpora[False, False].n_clicks / whole.corpus.n_clicks
        self.boards = {}
        self.n_observed = share * whole.n_observed
        self._do(_Job.visit, sources, {})
        # A track stopped where a parameter gained about its price, and gains grow with the data.
        return {c.track: (self.n_observed / last_size - 1) * self._penalty(c) for c in carried}

    def _walk(self, prospects: dict[Track, float]) -> None:
        """Step until no track has a step left; chains go first, as they are cheap to fit."""
        taken: set[tuple[Candidate, Candidate]] = set()
        spent: Counter[Track] = Counter()
        while steps := sorted(set(self._steps(prospects)) - taken):
            steps = [step for step in steps if step[0].hidden == steps[0][0].hidden]
            taken.update(steps)
            before = {t: self._value(c) for t, c in self._leaders(lambda c: c.track).items()}
            sources: dict[Candidate, list[list[Cluster]]] = {}
            # However large the best model is, its rivals may be as large.
            to_beat = {}
            allowance = max(_TRAILING_COST, 2 * min(self.boards, key=self._value).cost)
            for source, target in steps:
                is_new = target not in self.boards or target.n_clusters != source.n_clusters
                if is_new and self._is_allowed(target):
                    is_behind = before[source.track] > min(before.values()) + VERY_STRONG
                    spent[source.track] += target.cost if is_behind and not self.is_small else 0
                    if not is_behind or spent[source.track] <= allowance:
                        sources.setdefault(target, []).append(self._counts(source, target))
                        to_beat[target] = self._value(source)
            self._do(_Job.visit, sources, {} if self.is_small and self.is_whole else to_beat)
            leaders = self._leaders(lambda c: c.track)
            for track in {source.track for source, _ in steps}:
                gain = before[track] - self._value(leaders[track])
                if not self.is_small:
                    prospects[track] = _STEPS_AHEAD * gain

    def _steps(self, prospects: dict[Track, float]) -> Iterator[tuple[Candidate, Candidate]]:
        """Each (source, target) that is worth a visit, whether or not it has had one."""
        best = min(self.boards, key=self._value)
        least = min(self._value(best), self.to_beat if self.is_whole else np.inf)
        for track, leader in self._leaders(lambda c: c.track).items():
            behind = self._value(leader) - least
            if behind > prospects.get(track, np.inf) + VERY_STRONG:
                # Groups are reported by their lead over this rival, so it grows while that pays.
                if self.is_whole and best.n_clusters > 1 and track == _ONE_HMM:
                    yield from ((leader, c) for c in leader.long_steps() if c.n_clusters == 1)
                continue
            targets = leader.long_steps()
            is_close = behind < VERY_STRONG
            is_cheap = leader.cost <= _FINE_COST or (self.is_small and self.is_whole and not behind)
            if not leader.hidden or (is_cheap and (self.is_small or is_close)):
                targets += [leader.toggled(), *leader.state_steps(), *leader.cluster_steps()]
            elif is_cheap and leader.n_clusters == 1:
                targets += leader.state_steps()
            yield from ((leader, target) for target in targets)
        if not self.is_whole or (best.hidden and best.cost > _FINE_COST):
            return
        # The sizes beside the best get their own best states, and one more size is always tried.
        of_size = self._leaders(lambda c: (c.hidden, c.n_clusters))
        for n in best.n_clusters - 1, best.n_clusters + 1:
            if beside := of_size.get((best.hidden, n)):
                yield from ((beside, c) for c in [*beside.state_steps(), beside.with_clusters(1)])
        if best.hidden and self.is_small:
            # Any hidden mixture is one model whose clusters never meet. Perhaps they do.
            yield best, best.sized([sum(best.structure)])

    def _conclude(self) -> None:
        """Converge the contenders, which may move the lead; then see how far AIC3 would go."""
        done: set[Candidate] = set()
        while True:
            ranked = sorted(self.boards, key=self._value)
            best = ranked[0]
            close = self._value(ranked[0]) + VERY_STRONG
            contenders = {c for c in ranked if self._value(c) < close} - done
            if contenders:
                self._do(_Job.converge, {c: [] for c in contenders}, {})
                done |= contenders
            elif not self._follow_aic3(best):
                return

    def _follow_aic3(self, best: Candidate) -> bool:
        """One step from the models that AIC3 prefers; false if there is none to take."""
        sources = {}
        for leader in self._leaders(lambda c: c.hidden, self._aic3).values():
            if self.is_small or leader.hidden == best.hidden:
                is_cheap = self.is_small and leader.cost <= _FINE_COST
                targets = leader.state_steps() if is_cheap else []
                if leader.n_clusters < max(_AIC3_UP_TO, best.n_clusters + _AIC3_BEYOND):
                    targets.append(leader.with_clusters(1))
                for target in filter(self._is_allowed, set(targets) - self.boards.keys()):
                    sources[target] = [self._counts(leader, target)]
        self._do(_Job.visit, sources, {})
        return bool(sources)
