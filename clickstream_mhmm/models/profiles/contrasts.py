"""What sets groups of sessions apart. A habit is something that a session does or does not do."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ...sequences import MISSING, Array, Sequences
from ...support.folds import survey_scale
from ...support.words import counted, duration

_SMALL_EFFECT = 0.2  # Cohen's h
_STANDARD_ERRORS = 4  # hundreds of habits are tried, so fewer would name a group by its noise
_LEAST_RATIO = 1.2
_MOST_MOVES = 200
# A name is said plainly only if it holds for so many of a group's sessions.
_MOSTLY_DONE = 0.75
_MOSTLY_AVOIDED = 0.9


class Habit(NamedTuple):
    """Something that a session may do, such as ``name`` "views blog" or ``deed`` "view blog".

    Habits on the same ``topics`` say much the same, so only one of them is told.
    """

    name: str
    deed: str
    topics: frozenset[str]
    opposite: str | None = None


class Contrast(NamedTuple):
    """The ``share`` of a group's sessions with a habit, against that of the ``others``."""

    habit: Habit
    share: float
    others: float
    standard_errors: float

    @property
    def name(self) -> str:
        """The habit or its opposite if most sessions agree, and else a comparison."""
        if self.share > self.others:
            return (
                self.habit.name if self.share >= _MOSTLY_DONE else f"more often {self.habit.name}"
            )
        if 1 - self.share >= _MOSTLY_AVOIDED:
            return str(self.habit.opposite)
        return f"less often {self.habit.name}"

    def __str__(self) -> str:
        share = f"{'only ' if self.share < self.others else ''}{percent(self.share)}"
        return (
            f"{share if self.share else 'none'} {self.habit.deed}, against {percent(self.others)}"
        )


def percent(share: float) -> str:
    """A share in whole percent, or finer where that would read as none or all."""
    if 0 < share < 0.0005:
        return "under 0.1%"
    return f"{min(share, 0.999):.1%}" if 0 < min(share, 1 - share - 1e-9) < 0.01 else f"{share:.0%}"


def area_name(symbol: object) -> str:
    return f"area {symbol}" if str(symbol).isdigit() else str(symbol)


def tally(codes: NDArray[Any], owner: NDArray[Any], shape: tuple[int, int]) -> sparse.csr_array:
    """(labels, sessions) how often each session has each label. ``MISSING`` counts for none."""
    seen = codes != MISSING
    return sparse.csr_array((np.ones(seen.sum(), np.float32), (codes[seen], owner[seen])), shape)


# Habits, how often each session shows each of them, and how many chances it had.
_Block = tuple[list[Habit], sparse.csr_array, NDArray[Any]]


def _views(sessions: Sequences, channel: str | None = None) -> _Block:
    verbs = ("views", "view", "avoids") if channel is None else ("has", "have", "lacks")
    labels = [f"{channel} {s}" if channel else area_name(s) for s in sessions.symbols]
    habits = [
        Habit(f"{verbs[0]} {a}", f"{verbs[1]} {a}", frozenset([a]), f"{verbs[2]} {a}")
        for a in labels
    ]
    counts = tally(sessions.codes, sessions.session_of_click, (len(labels), len(sessions)))
    return habits, counts, sessions.lengths


def _routes(sessions: Sequences) -> Iterator[_Block]:
    codes = sessions.codes
    owner = sessions.session_of_click
    n = len(sessions)
    areas = list(map(area_name, sessions.symbols))
    for verb, clicks in ("start", sessions.offsets[:-1]), ("end", sessions.offsets[1:] - 1):
        habits = [Habit(f"{verb}s at {a}", f"{verb} at {a}", frozenset([a])) for a in areas]
        yield habits, tally(codes[clicks], np.arange(n), (len(areas), n)), np.ones(n)
    is_move = (
        (np.diff(owner) == 0) & (np.diff(codes) != 0) & (np.minimum(codes[1:], codes[:-1]) >= 0)
    )
    at = np.flatnonzero(is_move)
    moves = codes[at] * len(areas) + codes[at + 1]
    common = pd.Series(moves).value_counts().index[:_MOST_MOVES]
    habits = [
        Habit(f"goes from {a} to {b}", f"go from {a} to {b}", frozenset([a, b]))
        for a, b in ((areas[move // len(areas)], areas[move % len(areas)]) for move in common)
    ]
    yield (
        habits,
        tally(common.get_indexer(moves), owner[at], (len(common), n)),
        sessions.lengths - 1,
    )
    back = at[:-1][(np.diff(at) == 1) & (codes[at[:-1]] == codes[at[1:] + 1])]
    habit = Habit("goes back and forth", "step to another area and straight back", frozenset(" "))
    yield [habit], tally(0 * back, owner[back], (1, n)), np.maximum(sessions.lengths - 2, 0)
    habit = Habit("keeps to one area", "keep to one area", frozenset(" "))
    yield [habit], sparse.csr_array([np.bincount(owner[at], minlength=n) == 0]), np.ones(n)


def _thirds(values: Array, weights: Array, names: Sequence[str], deed: str, unit: Any) -> _Block:
    """Three habits: a low, a middling and a high value of some measure."""
    known = np.isfinite(values)
    low, high = np.quantile(
        values[known], [1 / 3, 2 / 3], weights=weights[known], method="inverted_cdf"
    )
    spans = f"at most {unit(low)}", f"over {unit(low)} and up to {unit(high)}", f"over {unit(high)}"
    habits = [
        Habit(n, deed.format(s), frozenset([deed])) for n, s in zip(names, spans, strict=True)
    ]
    third = np.where(known, np.searchsorted([low, high], values), MISSING)
    return habits, tally(third, np.arange(len(values)), (3, len(values))), known


def _all_habits(sessions: Sequences, channels: Sequence[str]) -> Iterator[_Block]:
    yield _views(sessions)
    yield from (_views(sessions.channel(name), name) for name in channels)
    yield from _routes(sessions)
    names = "short visits", "visits of middling length", "long visits"
    lengths = sessions.lengths.astype(float)
    weights = sessions.weights
    yield _thirds(lengths, weights, names, "make {}", lambda n: counted(n, "click"))
    if sessions.stays is not None:
        stays = pd.Series(sessions.stays).groupby(sessions.session_of_click).median().to_numpy()
        if weights[np.isfinite(stays)].any():
            names = "quick pace", "middling pace", "slow pace"
            yield _thirds(stays, weights, names, "typically spend {} on a page", duration)


def _compared(ours: Array, n: Any, theirs: Array, m: Any) -> tuple[Array, Array, Array, Array]:
    """Two counts as shares, and their difference as Cohen's h and in standard errors."""
    with np.errstate(invalid="ignore", divide="ignore"):  # no chances, so no difference
        share = np.minimum(ours / n, 1)
        rest = np.minimum(theirs / m, 1)
        effect = 2 * abs(np.arcsin(np.sqrt(share)) - np.arcsin(np.sqrt(rest)))
        # Near a share of zero, each of the two usual tests is too bold where the other is not.
        pooled = (ours + theirs) / (n + m)
        in_deviations = np.minimum(effect, abs(share - rest) / np.sqrt(pooled * (1 - pooled)))
        return share, rest, effect, in_deviations * np.sqrt(n * m / (n + m))


class Habits:
    """Habits counted in groups: ``weights`` is (sessions, groups), dense or sparse."""

    def __init__(
        self,
        sessions: Sequences,
        weights: Any,
        channels: Sequence[str] = (),
        views_only: bool = False,
    ):
        self.sizes = np.ones(len(sessions)) @ weights
        self.scale = survey_scale(sessions.weights)
        self.habits: list[Habit] = []
        totals = []
        for habits, counts, chances in (
            [_views(sessions)] if views_only else _all_habits(sessions, channels)
        ):
            self.habits += habits
            sums = [sparse.csr_array(m @ weights).toarray() for m in (counts > 0, counts)]
            totals.append([*sums, np.tile(chances @ weights, (len(habits), 1))])
        self.totals = np.concatenate(totals, axis=1)  # sessions with each habit, uses, chances

    def apart(self, group: int, among: Sequence[int] | None = None) -> list[Contrast]:
        """A group's clear differences from the others, the widest first, with one on each topic."""
        others = [k for k in (among or range(len(self.sizes))) if k != group]
        n = self.sizes[group]
        m = self.sizes[others].sum()
        if not n or not m:
            return []
        ours = self.totals[:, :, group]
        theirs = self.totals[:, :, others].sum(axis=2)
        share, rest, effect, errors = _compared(ours[0], n, theirs[0], m)
        # Long sessions see more of everything, so a habit must differ per click as well.
        rate, their_rate, _, rate_errors = _compared(ours[1], ours[2], theirs[1], theirs[2])
        errors = np.minimum(errors, rate_errors) / np.sqrt(self.scale)
        seeks = (share > rest) & (rate > _LEAST_RATIO * their_rate)
        avoids = (2 * share < rest) & (_LEAST_RATIO * rate < their_rate)
        avoids &= [habit.opposite is not None for habit in self.habits]
        clear = (seeks | avoids) & (effect >= _SMALL_EFFECT) & (errors >= _STANDARD_ERRORS)
        found = []
        covered = set[str]()
        # A plain habit comes earlier, and wins unless a later one is wider by five points or so.
        for i in sorted(np.flatnonzero(clear), key=lambda i: -np.rint(20 * abs(share - rest)[i])):
            if not self.habits[i].topics <= covered:
                covered |= self.habits[i].topics
                found.append(Contrast(self.habits[i], share[i], rest[i], errors[i]))
        return found
