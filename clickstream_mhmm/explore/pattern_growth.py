"""Frequent patterns of weighted sequences, found depth first by growing prefixes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..support.compiling import kernel
from .common import distinct_rows, row_shares

MAX_PATTERNS = 1_000_000
# A count that equals a threshold must pass it, whichever way the threshold was rounded.
ROUNDING = 1 - 1e-12
# Work is counted in clicks scanned: between two looks at Ctrl-C, before the size of the search is
# estimated, and for each length of the estimate's patterns.
_STEP = 200_000
_BEFORE_ESTIMATE = 100_000_000
_PER_LENGTH = 4_000_000
# The estimate is made on a sample in which the rarest frequent pattern has this many rows.
_SAMPLE_COUNT = 1000
# A search that the estimate let pass is finished even if it turns out this much too large.
_GRACE = 1.5


class Limit(NamedTuple):
    """A limit in words, and the share of it that one pattern of a given length uses."""

    text: str
    share: Callable[[int], float]


PATTERN_LIMIT = Limit(
    "1,000,000 patterns, where one of over 20 clicks counts as several,",
    lambda length: max(1, length / 20) / MAX_PATTERNS,
)


class PatternTree(NamedTuple):
    """Pattern ``i`` is pattern ``parent[i]`` (-1: the empty one), then ``last[i]``."""

    parent: NDArray[np.int64]
    last: NDArray[np.int64]
    weight: NDArray[np.float64]

    def spelled(self, labels: Sequence) -> list[tuple]:
        """Every pattern as a tuple of labels."""
        patterns: list[tuple] = []
        for parent, last in zip(self.parent.tolist(), self.last.tolist(), strict=True):
            patterns.append((*patterns[parent], labels[last]) if parent >= 0 else (labels[last],))
        return patterns


def frequent_patterns(
    codes: NDArray,
    offsets: NDArray,
    weights: NDArray,
    min_support: float,
    max_length: int | None,
    max_gap: int | None = None,
    limit: Limit = PATTERN_LIMIT,
) -> PatternTree:
    """The subsequences held by rows with at least ``min_support`` of the total weight.

    Negative codes match nothing but take up a position. Parents come before their children.
    """
    too_many = ValueError(
        f"At min_support={min_support:g} the search would pass the limit of {limit.text} and not "
        "fit in memory. Raise min_support or lower max_length."
    )
    first, kind = distinct_rows(codes, offsets)
    rows = np.c_[offsets[first], offsets[first + 1]].astype(np.int64)
    gap = min(max_gap or 0, len(codes))
    search = _Search(np.array(codes, np.int32), rows, np.bincount(kind, weights), min_support, gap)
    max_length = max_length or len(codes)
    parts = []
    n_found = 0
    work = 50 * len(codes)  # so that on large data the estimate comes first
    used = 0.0
    allowed = 1.0
    # Patterns of one length that wait to be extended, and the number of the first of them.
    stack = [(0, -1, *search.root)]
    while stack:
        if allowed == 1 and work > _BEFORE_ESTIMATE:
            allowed = _GRACE
            if search.sample().estimate(limit, max_length) > 1:
                raise too_many
        length, number, spans, matches = stack.pop()
        step = search.extend(length, spans, matches, _STEP)
        if step.n_done < len(spans):
            stack.append((length, number + step.n_done, spans[step.n_done :], matches))
        parts.append((number + step.parent, step.last, step.weight))
        if len(step.last) and length + 1 < max_length:
            stack.append((length + 1, n_found, step.spans, step.matches))
        n_found += len(step.last)
        work += step.work
        used += len(step.last) * limit.share(length + 1)
        if used * ROUNDING > allowed:
            raise too_many
    return PatternTree(*map(np.concatenate, zip(*parts, strict=True)))


class _Step(NamedTuple):
    """The children of the first ``n_done`` patterns. Each has its span of ``matches``."""

    n_done: int
    work: int
    parent: NDArray
    last: NDArray
    weight: NDArray
    spans: NDArray
    matches: NDArray


@dataclass
class _Search:
    """Each pattern keeps its matches as (row, next click), and hands them on to its children.

    ``rows`` is (n, 2): the first click of each, and its end. A ``gap`` of 0 stands for any.
    """

    codes: NDArray
    rows: NDArray
    weights: NDArray
    share: float
    gap: int

    def __post_init__(self) -> None:
        n_symbols = self.codes.max() + 1
        self.least = self.share * self.weights.sum() * ROUNDING
        self.root = (
            np.array([[0, len(self.rows)]]),
            np.c_[: len(self.rows), self.rows[:, 0]].astype(np.int32),
        )
        room = len(self.codes) + n_symbols + _PER_LENGTH
        self.data = self.codes, self.rows, self.weights, n_symbols, np.empty((room, 3), np.int32)
        self.results = np.empty((room, 4), np.int64), np.empty(room), np.empty((room, 2), np.int32)

    def extend(self, length: int, spans: NDArray, matches: NDArray, work: int) -> _Step:
        """Add one page to patterns of a length, as many of them as so much work allows."""
        reach = self.gap if self.gap and length else len(self.codes)
        scan = *self.data, reach, self.gap > 0
        n_done, work, n, n_kept = _extend(scan, self.least, spans, matches, work, *self.results)
        children, weight, kept = (
            part[:size].copy() for part, size in zip(self.results, (n, n, n_kept), strict=True)
        )
        return _Step(
            n_done, work, children[:, 0], children[:, 1], weight, children[:, 2:].copy(), kept
        )

    def sample(self) -> "_Search":
        """The same search on few enough rows to estimate its size quickly."""
        if (size := int(_SAMPLE_COUNT / self.share)) >= len(self.rows):
            return self
        drawn = np.random.default_rng(0).multinomial(size, row_shares(self.weights))
        return replace(self, rows=self.rows[drawn > 0], weights=1.0 * drawn[drawn > 0])

    def estimate(self, limit: Limit, max_length: int) -> float:
        """The share of the limit that is needed, from a sample of the patterns of each length."""
        rng = np.random.default_rng(0)
        used = 0.0
        spans, matches = self.root
        stands_for = weight = np.ones(1)
        for length in range(max_length):
            # Priority sampling, in favour of common patterns, which have the most descendants.
            importance = stands_for * weight**2
            priority = importance / (1 - rng.random(len(spans)))
            order = np.argsort(-priority)
            step = self.extend(length, spans[order], matches, _PER_LENGTH * 16 // max(length, 16))
            threshold = priority[order[step.n_done]] if step.n_done < len(order) else 0
            stands_for = (stands_for * np.maximum(1, threshold / importance))[order[step.parent]]
            *_, spans, matches = step
            weight = step.weight / self.least
            used += stands_for.sum() * limit.share(length + 1)
            if not len(spans) or used > 1:
                break
        return used * ROUNDING


@kernel
def _extend(
    scan: tuple,
    least: float,
    spans: NDArray,
    matches: NDArray,
    most_work: int,
    children: NDArray,
    counts: NDArray,
    kept: NDArray,
) -> tuple[int, int, int, int]:
    """Find the frequent children of some patterns, until ``most_work`` is done.

    They go into the last three arrays: if a kernel returns arrays, Ctrl-C becomes a SystemError.
    """
    n_done = work = n_children = n_kept = 0
    while n_done < len(spans) and work < most_work:
        own = matches[spans[n_done, 0] : spans[n_done, 1]]
        weight, size, found, n_scanned = _scan(own, *scan)
        size[weight < least] = 0
        slot = n_kept + np.cumsum(size) - size
        for page in np.flatnonzero(size):
            n_kept += size[page]
            children[n_children] = n_done, page, slot[page], n_kept
            counts[n_children] = weight[page]
            n_children += 1
        for match in range(len(found)):
            page = found[match, 2]
            if size[page]:
                kept[slot[page], 0] = found[match, 0]
                kept[slot[page], 1] = found[match, 1]
                slot[page] += 1
        n_done += 1
        work += n_scanned + 4 * len(own) + len(size) + 100
    return n_done, work, n_children, n_kept


@kernel
def _scan(
    matches: NDArray,
    codes: NDArray,
    rows: NDArray,
    weights: NDArray,
    n_symbols: int,
    found: NDArray,
    gap: int,
    every_match: bool,
) -> tuple[NDArray, NDArray, NDArray, int]:
    """Put each (row, next click, page) that extends a match in ``found``; weigh and count by page.

    With no limit on the gap, the first match in a row does all that a later one could.
    """
    weight = np.zeros(n_symbols)
    size = np.zeros(n_symbols, np.int64)
    counted = np.full(n_symbols, -1)
    n_found = n_scanned = scanned = 0
    for match in range(len(matches)):
        row = matches[match, 0]
        begin = matches[match, 1]
        end = min(rows[row, 1], begin + gap)
        begin = max(begin, scanned)
        row_weight = weights[row]
        for click in range(begin, end):
            # Unsigned indices spare the test for negative ones.
            at = np.uint64(click)
            if codes[at] < 0:
                continue
            page = np.uint64(codes[at])
            fresh = counted[page] != row
            counted[page] = row
            weight[page] += row_weight * fresh
            entry = np.uint64(n_found)
            found[entry, 0] = row
            found[entry, 1] = click + 1
            found[entry, 2] = codes[at]
            size[page] += fresh | every_match
            n_found += fresh | every_match
        n_scanned += max(end - begin, 0)
        scanned = end
    return weight, size, found[:n_found], n_scanned
