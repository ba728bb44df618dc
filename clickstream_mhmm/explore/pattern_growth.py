"""Frequent patterns of weighted sequences, found depth first by growing prefixes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..support.compiling import kernel
from .common import distinct_rows

MAX_PATTERNS = 1_000_000
MAX_PATTERN_CLICKS = 20 * MAX_PATTERNS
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
    """A limit in words. ``shares(length)`` is how much of each of its parts one pattern uses."""

    text: str
    shares: Callable[[int], NDArray]


PATTERN_LIMIT = Limit(
    f"{MAX_PATTERNS:,} patterns, or {MAX_PATTERN_CLICKS:,} clicks in them,",
    lambda length: np.array([1 / MAX_PATTERNS, length / MAX_PATTERN_CLICKS]),
)


class PatternTree(NamedTuple):
    """Pattern ``i`` is pattern ``parent[i]`` (-1: the empty one), then ``last[i]``."""

    parent: NDArray[np.int64]
    last: NDArray[np.int64]
    weight: NDArray[np.float64]

    def spelled(self, labels: tuple) -> list[tuple]:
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
    longest = int(np.diff(offsets).max())
    rows = offsets[first], offsets[first + 1], np.bincount(kind, weights)
    search = _Search(codes, *rows, min_support, min(max_gap or 0, longest))
    max_length = min(max_length or longest, longest)
    parts = []
    n_found = 0
    work = 50 * len(codes)  # so that on large data the estimate comes first
    used = np.zeros(1)
    allowed = 1.0
    stack = [(0, np.array([-1]), *search.root)]
    while stack:
        if allowed == 1 and work > _BEFORE_ESTIMATE:
            allowed = _GRACE
            if search.sample().estimate(limit, max_length) > 1:
                raise too_many
        length, patterns, spans, matches = stack.pop()
        step = search.extend(length, spans, matches, _STEP)
        if step.n_done < len(patterns):
            stack.append((length, patterns[step.n_done :], spans[step.n_done :], matches))
        parts.append((patterns[step.parent], step.last, step.weight))
        children = n_found + np.arange(len(step.last))
        if len(children) and length + 1 < max_length:
            stack.append((length + 1, children, step.spans, step.matches))
        n_found += len(children)
        work += step.work
        used = used + len(children) * limit.shares(length + 1)
        if used.max() * ROUNDING > allowed:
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


class _Search:
    """Each pattern keeps its matches as (row, next click), and hands them on to its children."""

    def __init__(
        self,
        codes: NDArray,
        starts: NDArray,
        ends: NDArray,
        weights: NDArray,
        share: float,
        gap: int,
    ) -> None:
        self.codes = np.array(codes, np.int32)
        self.weights = weights
        self.starts = starts.astype(np.int64)
        self.ends = ends.astype(np.int64)
        self.share = share
        self.gap = gap
        self.n_symbols = int(codes.max()) + 1
        self.least = float(share * weights.sum() * ROUNDING)
        matches = np.column_stack([np.arange(len(ends)), starts]).astype(np.int32)
        self.root = np.array([[0, len(ends)]]), matches
        self.scratch = (
            np.empty((len(codes), 3), np.int32),
            np.empty((len(codes) + _PER_LENGTH, 2), np.int32),
            np.empty((self.n_symbols + _PER_LENGTH, 4), np.int64),
            np.empty(self.n_symbols + _PER_LENGTH),
        )

    def extend(self, length: int, spans: NDArray, matches: NDArray, work: int) -> _Step:
        """Add one page to patterns of a length, as many of them as so much work allows."""
        reach = self.gap if self.gap and length else len(self.codes)
        rows = self.codes, self.ends, self.weights, self.n_symbols
        rules = self.least, reach, self.gap > 0
        n_done, work, n, n_matches = _extend(*rows, *rules, spans, matches, work, *self.scratch)
        _, kept, children, weight = self.scratch
        found = children[:n].copy()
        parent, last = found.T[:2]
        spans = found[:, 2:].copy()
        return _Step(n_done, work, parent, last, weight[:n].copy(), spans, kept[:n_matches].copy())

    def sample(self) -> "_Search":
        """The same search on few enough rows to estimate its size quickly."""
        if (size := int(_SAMPLE_COUNT / self.share)) >= len(self.ends):
            return self
        drawn = np.random.default_rng(0).multinomial(size, self.weights / self.weights.sum())
        rows = self.starts[drawn > 0], self.ends[drawn > 0], drawn[drawn > 0].astype(float)
        return _Search(self.codes, *rows, self.share, self.gap)

    def estimate(self, limit: Limit, max_length: int) -> float:
        """The share of the limit that is needed, from a sample of the patterns of each length."""
        rng = np.random.default_rng(0)
        used = np.zeros(1)
        spans, matches = self.root
        stands_for = np.ones(1)
        weight = np.ones(1)
        for length in range(max_length):
            # Priority sampling, in favour of common patterns, which have the most descendants.
            importance = stands_for * weight**2
            priority = importance / (1 - rng.random(len(spans)))
            order = np.argsort(-priority)
            step = self.extend(length, spans[order], matches, _PER_LENGTH * 16 // max(length, 16))
            threshold = priority[order[step.n_done]] if step.n_done < len(order) else 0
            stands_for = (stands_for * np.maximum(1, threshold / importance))[order[step.parent]]
            spans = step.spans
            matches = step.matches
            weight = step.weight / self.least
            used = used + stands_for.sum() * limit.shares(length + 1)
            if not len(spans) or used.max() > 1:
                break
        return float(used.max() * ROUNDING)


@kernel
def _extend(
    codes: NDArray,
    ends: NDArray,
    weights: NDArray,
    n_symbols: int,
    least: float,
    gap: int,
    every_match: bool,
    spans: NDArray,
    matches: NDArray,
    most_work: int,
    found: NDArray,
    kept: NDArray,
    children: NDArray,
    counts: NDArray,
) -> tuple[int, int, int, int]:
    """Find the frequent children of some patterns, until ``most_work`` is done.

    They go into the last three arrays: if a kernel returns arrays, Ctrl-C becomes a SystemError.
    """
    n_done = work = n_children = n_kept = 0
    while n_done < len(spans) and work < most_work:
        own = matches[spans[n_done, 0] : spans[n_done, 1]]
        weight, size, n_scanned = _scan(
            codes, ends, weights, own, gap, every_match, found, n_symbols
        )
        n_found = size.sum()
        size[weight < least] = 0
        slot = n_kept + np.cumsum(size) - size
        for page in np.flatnonzero(size):
            n_kept += size[page]
            children[n_children] = n_done, page, slot[page], n_kept
            counts[n_children] = weight[page]
            n_children += 1
        for match in range(n_found):
            page = found[match, 2]
            if size[page]:
                kept[slot[page], 0] = found[match, 0]
                kept[slot[page], 1] = found[match, 1] + 1
                slot[page] += 1
        n_done += 1
        work += n_scanned + 4 * len(own) + n_symbols + 100
    return n_done, work, n_children, n_kept


@kernel
def _scan(
    codes: NDArray,
    ends: NDArray,
    weights: NDArray,
    matches: NDArray,
    gap: int,
    every_match: bool,
    found: NDArray,
    n_symbols: int,
) -> tuple[NDArray, NDArray, int]:
    """Put each (row, click, page) that extends a match in ``found``; weigh and count by page.

    With no limit on the gap, the first match in a row does all that a later one could.
    """
    weight = np.zeros(n_symbols)
    size = np.zeros(n_symbols, np.int64)
    counted = np.full(n_symbols, -1)
    n_found = n_scanned = scanned = 0
    for match in range(len(matches)):
        row = matches[match, 0]
        begin = matches[match, 1]
        end = min(ends[row], begin + gap)
        row_weight = weights[row]
        for click in range(max(begin, scanned), end):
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
            found[entry, 1] = click
            found[entry, 2] = codes[at]
            size[page] += fresh | every_match
            n_found += fresh | every_match
        n_scanned += max(end - max(begin, scanned), 0)
        scanned = end
    return weight, size, n_scanned
