"""Clicks as tokens, and each token's probability as sums and products of parameters.

The kernel keeps a table for each cluster, with one value per state in every row. The first rows
are parameters, the next is all ones, and the rest are computed from earlier ones. A token is a row.

    hidden Markov model   B[page]
    Markov chain          A[last page, page], in a model of one state
    with Back             b × [this is the page before last] + (1 − b) × the above
    with extras           the above × each channel, exit and stay that was observed

In a chain, a run of missing clicks is a sum over the pages that they could have been.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...sequences import MISSING, Array, Sequences
from .observations import NO_BACK, RETURN, Family, observe

Rows: TypeAlias = NDArray[Any]  # row numbers, of any shape

MAX_TERMS = 100_000_000


def distinct(*codes: NDArray[Any]) -> tuple[Rows, Rows]:
    """A position of each distinct combination of codes ≥ -1, and the combination at each."""
    key = np.zeros(len(codes[0]), np.int64)
    for column in codes:
        width = int(column.max(initial=0)) + 2
        if int(key.max(initial=0)) * width > 2**61:
            key = pd.factorize(key, sort=True)[0]
        key = key * width + column + 1
    which, found = pd.factorize(key, sort=True)
    position = np.empty(len(found), np.int64)
    position[which] = np.arange(len(which))
    return position, which


class Part(NamedTuple):
    """Rows of parameters: ``width`` values for each group. A chain has one group per page."""

    first: int
    groups: int
    width: int

    @property
    def rows(self) -> slice:
        return slice(self.first, self.first + self.groups * self.width)


class Tokens:
    """The token of each click (``of_click``), and how to compute their rows.

    Attributes
    ----------
    pages, back, extras, stays : where the parameters lie. ``back`` holds 1 − b and b, and
        ``stays`` a median and a spread, from which the kernel fills the last of the ``extras``.
    step_row : (R + 1, R) a chain's row for each step; "from" is R at the first click. Unless
        ``every_step``, the steps from a page that never occur share one row.
    rows_of : the parameter rows of each part of a model, by its name.
    row_starts : (one,) for each parameter, the first of those that it sums to 1 with.
    one, n_rows : the row of ones, which is also the number of parameter rows; and all rows.
    terms : (n, 3) in order, ``table[out] += table[left] * table[right]``.
    returns : the rows of returns to the page before last, with or without the Back button.
    """

    def __init__(self, sessions: Sequences, family: Family, every_step: bool = False) -> None:
        self.n_symbols = n = len(sessions.symbols)
        self._seen = observe(sessions, family)
        page = sessions.codes
        self.n_rows = 0
        groups = 1 if family.hidden else n
        self.has_gaps = not family.hidden and bool((page == MISSING).any())
        if family.hidden:
            self.pages = self._part(1, n)
            base = page
            group = np.zeros(1, np.int32)
        else:
            last = np.roll(page, 1)
            last[sessions.offsets[:-1]] = n
            self.step_row = _step_rows(last, page, n, every_step or self.has_gaps)
            self.pages = self._part(1, self.step_row.max() + 1)
            group = page
            base = np.where(
                (last == MISSING) | (page == MISSING), MISSING, self.step_row[last, page]
            )
        self.back = self._part(int(family.back), 2)
        self.extras = [self._part(groups, width) for width in self._seen.widths]
        self.stays = self._part(groups if family.stay_unit else 0, 2)
        self.one = self._part(1, 1).first
        self._name_rows(family)
        self._terms = [np.empty((0, 3), np.uint32)]
        self.returns = np.empty(0, np.int64)

        leaves = [np.where(base == MISSING, self.one, base), *self._extra_rows(group, slice(None))]
        token = leaves[0]
        if family.back:
            token = self._with_back(token, np.where(base == MISSING, NO_BACK, self._seen.back))
            marks = self._seen.back
            leaves.append(np.where(marks == NO_BACK, self.one, self.back.first + (marks == RETURN)))
        if self.has_gaps:
            self._bridge_gaps(sessions, last, token)
        for rows in leaves[1 : 1 + len(self.extras)]:
            token = self._product(token, rows)
        self.of_click = token.astype(np.int32)
        self.terms = np.concatenate(self._terms)
        self.shares = _shares(sessions, leaves, self.one)
        del self._seen, self._terms

    def _name_rows(self, family: Family) -> None:
        rows = np.arange(self.one)
        self.row_starts = np.zeros(self.one, np.int64)
        for part in self.pages, self.back, *self.extras:
            self.row_starts[part.rows] = rows[part.rows][:: part.width].repeat(part.width)
        self.rows_of = dict.fromkeys(["emission", "back", "channels", "exits", "stays"], rows[:0])
        if family.hidden:
            self.rows_of["emission"] = rows[self.pages.rows]
        else:
            self.rows_of |= {"initial": self.step_row[-1], "transition": self.step_row[:-1].ravel()}
            self.row_starts[self.step_row] = self.step_row.min(axis=1, keepdims=True)
        names = ["back", *["channels"] * len(family.channels), *["exits"] * family.exits]
        parts = [self.back, *self.extras, self.stays]
        for name, part in zip([*names, "stays", "stays"], parts, strict=False):
            self.rows_of[name] = np.append(self.rows_of[name], rows[part.rows])

    def _part(self, groups: int, width: int) -> Part:
        part = Part(self.n_rows, groups, int(width))
        self.n_rows = part.rows.stop
        return part

    def _extra_rows(self, group: Rows, clicks: Any) -> list[Rows]:
        return [
            np.where(
                (codes[clicks] == MISSING) | (group == MISSING),
                self.one,
                part.first + group * part.width + codes[clicks],
            )
            for part, codes in zip(self.extras, self._seen.extras, strict=True)
        ]

    def _sums(self, left: Rows | int, right: Rows | int) -> Rows:
        """New rows, each the sum of left × right along the last axis."""
        left, right = np.broadcast_arrays(left, right)
        if sum(map(len, self._terms)) + left.size > MAX_TERMS:
            raise ValueError(
                f"Bridging the missing clicks among {self.n_symbols:,} pages takes more than the "
                f"limit of {MAX_TERMS:,} terms. Group the pages into areas, or use a hidden model."
            )
        part = self._part(1, np.prod(left.shape[:-1], dtype=int))
        out = np.arange(part.first, part.rows.stop).reshape(left.shape[:-1])
        columns = np.broadcast_arrays(out[..., None], left, right)
        self._terms.append(np.stack(columns, -1, dtype=np.uint32, casting="unsafe").reshape(-1, 3))
        return out

    def _product(self, left: Rows, right: Rows) -> Rows:
        out = np.where(left == self.one, right, left)
        needed = left != self.one
        needed &= right != self.one
        left = left[needed]
        right = right[needed]
        position, which = distinct(left, right)
        out[needed] = self._sums(left[position, None], right[position, None])[which]
        return out

    def _with_back(self, rows: Rows, marks: NDArray[Any]) -> Rows:
        onward = self.back.first
        back = self.back.first + 1
        rows = self._product(rows, np.where(marks == NO_BACK, self.one, onward))
        found, which = np.unique(rows[marks == RETURN], return_inverse=True)
        mixed = self._sums(np.column_stack([found, np.full(len(found), back)]), self.one)
        rows[marks == RETURN] = mixed[which]
        self.returns = np.append(self.returns, mixed)
        return rows

    def _bridge_gaps(self, sessions: Sequences, last: Rows, token: Rows) -> None:
        """A forward pass over each run of missing clicks; its result is the token that ends it.

        All runs advance together, and ``reach[which]`` is each one's α at its current click.
        """
        page = sessions.codes
        pages = np.arange(self.n_symbols)
        is_end = np.zeros(len(page), bool)
        is_end[sessions.offsets[1:] - 1] = True
        click = np.flatnonzero((page == MISSING) & (last != MISSING))
        reach = self.step_row
        which = last[click]
        moves = self.step_row[:-1].T
        while len(click):
            position, kind = distinct(which, *(codes[click] for codes in self._seen.extras))
            reach = reach[which[position]]
            which = kind
            for rows in self._extra_rows(pages, click[position, None]):
                reach = self._product(reach, rows)
            ends = is_end[click]
            position, kind = distinct(which[ends])
            token[click[ends]] = self._sums(reach[which[ends][position]], self.one)[kind]
            click = click[~ends] + 1
            which = which[~ends]

            lands = page[click] != MISSING
            target = page[click[lands]]
            marks = self._seen.back[click[lands]]
            position, kind = distinct(which[lands], target, marks)
            arrivals = moves[target[position]]
            if self.back.groups:
                arrivals = self._with_back(arrivals, marks[position, None].repeat(len(pages), 1))
            token[click[lands]] = self._sums(reach[which[lands][position]], arrivals)[kind]

            position, kind = distinct(which[~lands])
            reach = self._sums(reach[which[~lands][position], None], moves)
            click = click[~lands]
            which = kind


def _step_rows(last: Rows, page: Rows, n: int, every_step: bool) -> Rows:
    own = np.full((n + 1, n), every_step)
    own[last, page] = True
    # The first step of each row that never occurs stands for all the others.
    stand_in = own.argmin(axis=1)[:, None] + n * np.arange(n + 1)[:, None]
    steps = np.where(own, np.arange(own.size).reshape(own.shape), stand_in)
    return np.unique(steps, return_inverse=True)[1].reshape(own.shape).astype(np.int32)


def _shares(sessions: Sequences, leaves: list[Rows], n_parameters: int) -> Array:
    """How often the clicks use each row of parameters, smoothed so that none is zero."""
    weights = np.repeat(sessions.weights / sessions.weights.mean(), sessions.lengths)
    counts = sum(np.bincount(rows, weights, n_parameters + 1)[:n_parameters] for rows in leaves)
    return (counts + 0.5) / np.sum(counts + 0.5)
