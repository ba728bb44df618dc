"""What sets groups of sessions apart. A habit is something that a session does or does not do."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from functools import partial
from itertools import islice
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
_NEXT_TO_NONE = 0.0005
# A name is said plainly only if it holds for so many of a group's sessions.
_MOSTLY_DONE = 0.75
_HARDLY_DONE = 0.1


class Habit(NamedTuple):
    """Something that a session may do, such as ``name`` "views blog" or ``deed`` "view blog".

    Habits on the same ``topics`` say much the same, so only one of them is told.
    """

    name: str
    deed: str
    opposite: str = ""
    topics: frozenset[str] = frozenset([""])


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
            return "more often " * int(self.share < _MOSTLY_DONE) + self.habit.name
        return (
            self.habit.opposite if self.share <= _HARDLY_DONE else f"less often {self.habit.name}"
        )

    def __str__(self) -> str:
        share = percent(self.share) if self.share else "none"
        only = "only " if _NEXT_TO_NONE <= self.share < self.others else ""
        return f"{only}{share} {self.habit.deed}, against {percent(self.others)}"


def percent(share: float) -> str:
    """A share in whole percent, or finer where that would read as none or all."""
    if 0 < share < _NEXT_TO_NONE:
        return "under 0.1%"
    return f"{min(share, 0.999):.1%}" if 0 < min(share, 1 - share - 1e-9) < 0.01 else f"{share:.0%}"


def area_name(symbol: object) -> str:
    return f"area {symbol}" if str(symbol).isdigit() else str(symbol)


def tally(labels: Sized, codes: NDArray[Any], owner: NDArray[Any], n: int) -> sparse.csr_array:
    """(labels, n) how often each of ``n`` sessions has each label. ``MISSING`` counts for none."""
    seen = codes != MISSING
    return sparse.csr_array(
        (np.ones(seen.sum(), np.float32), (codes[seen], owner[seen])), (len(labels), n)
    )


# Habits; which of them each event shows, and whose it is; and how many chances each session had.
_Block = tuple[list[Habit], NDArray[Any], NDArray[Any], NDArray[Any]]
_VIEWS = "views {}", "view {}", "avoids {}"
_HAS = "has {}", "have {}", "avoids {}"
_STARTS = "starts at {}", "start at {}", ""
_ENDS = "ends at {}", "end at {}", ""
_GOES = "goes from {} to {}", "go from {} to {}", ""
_GOES_BACK = Habit("goes back and forth", "step to another area and straight back")
_STAYS_PUT = Habit("keeps to one area", "keep to one area")


def _habits(forms: tuple[str, str, str], *labels: Iterable[str]) -> list[Habit]:
    """A habit for each label, or pair of labels, from the forms of its name, deed and opposite."""
    return [
        Habit(*(form.format(*topics) for form in forms), frozenset(topics))  # type: ignore[call-arg,arg-type]
        for topics in zip(*labels, strict=True)
    ]


def _all_habits(sessions: Sequences, channels: Iterable[str]) -> Iterator[_Block]:
    codes = sessions.codes
    owner = sessions.session_of_click
    lengths = sessions.lengths
    areas = np.array(list(map(area_name, sessions.symbols)), object)
    yield _habits(_VIEWS, areas), codes, owner, lengths
    for name in channels:
        own, symbols = sessions.channels[name]
        yield _habits(_HAS, (f"the {name} “{s}”" for s in symbols)), own, owner, lengths
    each = np.arange(len(sessions)), np.ones(len(sessions))
    yield _habits(_STARTS, areas), codes[sessions.offsets[:-1]], *each
    yield _habits(_ENDS, areas), codes[sessions.offsets[1:] - 1], *each

    before = sessions.earlier(1, MISSING)
    is_move = (before != codes) & (np.minimum(before, codes) >= 0)
    moves = (before * len(areas) + codes)[is_move]
    common = pd.Series(moves).value_counts().index[:_MOST_MOVES]
    goes = _habits(_GOES, areas[common // len(areas)], areas[common % len(areas)])
    yield goes, common.get_indexer(moves), owner[is_move], lengths - 1
    back = owner[is_move & (codes == sessions.earlier(2, MISSING))]
    yield [_GOES_BACK], 0 * back, back, (lengths - 2).clip(0)
    yield [_STAYS_PUT], np.where(np.bincount(owner, is_move), MISSING, 0), *each

    def thirds(values: Any, names: Iterable[str], deed: str, unit: Any) -> Iterator[_Block]:
        """Three habits: a low, a middling and a high value of some measure."""
        if (bounds := quantiles(values, sessions.weights, [1 / 3, 2 / 3])) is not None:
            low, high = map(unit, bounds)
            spans = f"at most {low}", f"over {low} and up to {high}", f"over {high}"
            habits = [
                Habit(name, deed.format(span), "", frozenset([deed]))
                for name, span in zip(names, spans, strict=True)
            ]
            known = np.isfinite(values)
            yield habits, bounds.searchsorted(values[known]), np.flatnonzero(known), known

    names = "makes short visits", "makes visits of middling length", "makes long visits"
    yield from thirds(lengths, names, "make {}", partial(counted, noun="click"))
    if sessions.stays is not None:
        stays = pd.Series(sessions.stays).groupby(owner).median().to_numpy()
        names = "moves on quickly", "keeps a middling pace", "lingers on pages"
        yield from thirds(stays, names, "typically spend {} on a page", duration)


def quantiles(values: Any, weights: Array, levels: list[float]) -> pd.Series | None:
    """The weighted quantiles of the values that are known, or ``None`` if none is."""
    if values is None or not (known := np.isfinite(values) & (weights > 0)).any():
        return None
    found = np.quantile(values[known], levels, weights=weights[known], method="inverted_cdf")
    return pd.Series(found, levels)


@np.errstate(invalid="ignore", divide="ignore")  # no chances, so no difference
def _compared(ours: Array, n: Any, theirs: Array, m: Any) -> tuple[Array, Array, Array, Array]:
    """Two counts as shares, and their difference as Cohen's h and in standard errors."""
    share = np.minimum(ours / n, 1)
    rest = np.minimum(theirs / m, 1)
    effect = 2 * abs(np.arcsin(share**0.5) - np.arcsin(rest**0.5))
    # Near a share of zero, each of the two usual tests is too bold where the other is not.
    pooled = (ours + theirs) / (n + m)
    in_deviations = np.minimum(effect, abs(share - rest) / np.sqrt(pooled * (1 - pooled)))
    return share, rest, effect, in_deviations / np.sqrt(1 / n + 1 / m)


class Habits:
    """Habits counted in groups: ``weights`` is (sessions, groups), dense or sparse.

    ``n_kinds`` keeps only the first kinds of habit, of which the first is to view an area.
    """

    def __init__(
        self,
        sessions: Sequences,
        weights: Any,
        channels: Iterable[str] = (),
        n_kinds: int | None = None,
    ):
        self.sizes = np.ones(len(sessions)) @ weights
        self.scale = survey_scale(sessions.weights)
        self.habits: list[Habit] = []
        self.by_kind = []  # (4, habits, groups): sessions with each, all sessions, uses, chances
        for habits, codes, owner, chances in islice(_all_habits(sessions, channels), n_kinds):
            counts = tally(habits, codes, owner, len(sessions))
            self.habits += habits
            having, uses = (sparse.csr_array(m @ weights).toarray() for m in (counts > 0, counts))
            self.by_kind.append(np.broadcast_arrays(having, self.sizes, uses, chances @ weights))
        self.totals = np.hstack(self.by_kind)

    def apart(self, group: int, among: Sequence[int] | None = None) -> list[Contrast]:
        """A group's clear differences from the others, the widest first, with one on each topic."""
        others = [k for k in (among or range(len(self.sizes))) if k != group]
        ours = self.totals[..., group]
        theirs = self.totals[..., others].sum(axis=2)
        share, rest, effect, errors = _compared(*ours[:2], *theirs[:2])
        # Long sessions see more of everything, so a habit must differ per click as well.
        rate, their_rate, _, rate_errors = _compared(*ours[2:], *theirs[2:])
        errors = np.minimum(errors, rate_errors) / np.sqrt(self.scale)
        seeks = (share > rest) & (rate > _LEAST_RATIO * their_rate)
        avoids = (2 * share < rest) & (_LEAST_RATIO * rate < their_rate)
        clear = (seeks | avoids) & (effect >= _SMALL_EFFECT) & (errors >= _STANDARD_ERRORS)
        found = []
        covered = set[str]()
        # A plain habit comes earlier, and wins unless a later one is wider by five points or so.
        for i in sorted(np.flatnonzero(clear), key=np.rint(-20 * abs(share - rest)).item):
            habit = self.habits[i]
            if (seeks[i] or habit.opposite) and not habit.topics <= covered:
                covered |= habit.topics
                found.append(Contrast(habit, share[i], rest[i], errors[i]))
        return found
