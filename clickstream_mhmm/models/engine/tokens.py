"""Clicks as tokens, and each token's probability as sums and products of parameters.

The kernel keeps a table for each cluster, with one value per state in every row. The first rows
are parameters, the next is all ones, and the rest are computed from earlier ones. A token is a row.

    hidden Markov model   B[page]
    Markov chain          A[last page, page], in a model of one state
    with Back             b × [this is the page before last] + (1 − b) × the above
    with extras           the above × each channel, exit and stay that was observed

In a chain, a run of missing clicks is a sum over the pages that they could have been.
"""

from functools import reduce
from math import prod
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...sequences import MISSING, Array, Sequences
from .observations import NO_BACK, RETURN, STAY_SHAPES, Family, observe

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


class Tokens:
    """The token of each click (``of_click``), and how to compute their rows.

    Attributes
    ----------
    rows_of : the parameter rows of each part, by its name; none for a part that the family lacks.
        They are (groups, values), where a chain has a group for each page and a hidden model one.
    extras : the names of the channels, exits and stays among them.
    pages, back : the rows of the emissions or steps, and those of 1 − b and b.
    step_row : (R + 1, R) a chain's row for each step; "from" is R at the first click. Unless
        ``every_step``, the steps from a page that never occur share one row.
    row_starts : (one,) for each parameter, the first of those that it sums to 1 with.
    one, n_rows : the row of ones, which is also the number of parameter rows; and all rows.
    terms : (n, 3) in order, ``table[out] += table[left] * table[right]``.
    returns : the rows of returns to the page before last, with or without the Back button.
    """

    def __init__(self, sessions: Sequences, family: Family, every_step: bool = False) -> None:
        self.n_symbols = n = len(sessions.symbols)
        marks, self._extras = observe(sessions, family)
        page = sessions.codes
        self.has_gaps = not family.hidden and MISSING in page
        self.n_rows = 0
        self.rows_of = dict.fromkeys(["emission", "channels", "exits", "stays"], self._new(0, 2))
        if family.hidden:
            last = group = np.zeros(1, np.int32)
            self.step_row = self.rows_of["emission"] = self._new(1, n)
        else:
            group = page
            last = np.roll(page, 1)
            last[sessions.offsets[:-1]] = n
            self.step_row = _step_rows(last, page, n, every_step or self.has_gaps)
            self.rows_of |= {"initial": self.step_row[-1], "transition": self.step_row[:-1]}
            self.n_rows = int(self.step_row.max()) + 1
        self.pages = slice(self.n_rows)
        self._add_parts(family, 1 if family.hidden else n)
        self._terms = [np.empty((0, 3), np.uint32)]
        self.returns = np.empty(0, np.int64)

        token = self._look_up(self.step_row, last, page)
        factors = self._extra_rows(group, slice(None))
        leaves = [token, *factors]
        if family.back:
            token = self._with_back(token, np.where(token == self.one, NO_BACK, marks))
            leaves.append(np.append(self.one, self.back)[marks])
        if self.has_gaps:
            self._bridge_gaps(sessions, last, marks, token)
        self.of_click = reduce(self._product, factors, token)
        self.terms = np.concatenate(self._terms)
        self.shares = _shares(sessions, leaves, self.one)
        del self._extras, self._terms

    def _new(self, *shape: int) -> Rows:
        first = self.n_rows
        self.n_rows += prod(shape)
        return np.arange(first, self.n_rows, dtype=np.int32).reshape(shape)

    def _add_parts(self, family: Family, groups: int) -> None:
        """The parameters that follow those of the pages."""
        self.rows_of["back"] = self._new(int(family.back), 2)
        self.back = self.rows_of["back"].ravel()
        self.extras = list(self._extras)
        for name, extra in self._extras.items():
            self.rows_of[name] = self._new(groups, len(extra.symbols))
        self.rows_of[STAY_SHAPES] = self._new(groups if family.stay_unit else 0, 2)
        self.one = self._new().item()
        self.row_starts = np.zeros(self.one, np.int64)
        for rows in self.rows_of.values():
            self.row_starts[rows] = rows.min(axis=-1, keepdims=True)

    def _look_up(self, rows: Rows, group: Rows, codes: Rows) -> Rows:
        """``rows[group, codes]``, or the row of ones where either is ``MISSING``."""
        table = np.pad(rows, (0, 1), constant_values=self.one)
        return table.take(group * table.shape[1] + codes)  # twice as fast as two indexes

    def _extra_rows(self, group: Rows, clicks: Any) -> list[Rows]:
        return [
            self._look_up(self.rows_of[name], group, extra.codes[clicks])
            for name, extra in self._extras.items()
        ]

    def _sums(self, left: Rows | int, right: Rows | int) -> Rows:
        """New rows, each the sum of left × right along the last axis."""
        left, right = np.broadcast_arrays(left, right)
        if sum(map(len, self._terms)) + left.size > MAX_TERMS:
            raise ValueError(
                f"Bridging the missing clicks among {self.n_symbols:,} pages takes more than the "
                f"limit of {MAX_TERMS:,} terms. Group the pages into areas, or use a hidden model."
            )
        out = self._new(*left.shape[:-1])
        columns = np.broadcast_arrays(out[..., None], left, right)
        self._terms.append(np.stack(columns, -1, dtype=np.uint32, casting="unsafe").reshape(-1, 3))
        return out

    def _product(self, left: Rows, right: Rows) -> Rows:
        out = np.where(left == self.one, right, left)
        needed = (left != self.one) & (right != self.one)
        left = left[needed]
        right = right[needed]
        position, which = distinct(left, right)
        out[needed] = self._sums(left[position, None], right[position, None])[which]
        return out

    def _with_back(self, rows: Rows, marks: NDArray[Any]) -> Rows:
        onward, back = self.back
        rows = self._product(rows, np.where(marks == NO_BACK, self.one, onward))
        found, which = np.unique(rows[marks == RETURN], return_inverse=True)
        mixed = self._sums(np.insert(found[:, None], 1, back, axis=1), self.one)
        rows[marks == RETURN] = mixed[which]
        self.returns = np.append(self.returns, mixed)
        return rows

    def _bridge_gaps(self, sessions: Sequences, last: Rows, marks: Rows, token: Rows) -> None:
        """A forward pass over each run of missing clicks; its result is the token that ends it.

        All runs advance together, and ``reach[which]`` is each one's α at its current click.
        """
        page = sessions.codes
        pages = np.arange(self.n_symbols)
        is_end = np.roll(last == self.n_symbols, -1)
        click = np.flatnonzero((page == MISSING) & (last != MISSING))
        reach = self.step_row
        which = last[click]
        moves = self.step_row[:-1].T
        while len(click):
            position, kind = distinct(which, *(own.codes[click] for own in self._extras.values()))
            factors = self._extra_rows(pages, click[position, None])
            reach = reduce(self._product, factors, reach[which[position]])
            ends = is_end[click]
            found, ending = np.unique(kind[ends], return_inverse=True)
            token[click[ends]] = self._sums(reach[found], self.one)[ending]
            click = click[~ends] + 1
            which = kind[~ends]

            lands = page[click] != MISSING
            landing = click[lands]
            position, kind = distinct(which[lands], page[landing], marks[landing])
            typical = landing[position]
            arrivals = moves[page[typical]]
            if len(self.back):
                arrivals = self._with_back(arrivals, marks[typical, None].repeat(len(pages), 1))
            token[landing] = self._sums(reach[which[lands][position]], arrivals)[kind]

            found, which = np.unique(which[~lands], return_inverse=True)
            reach = self._sums(reach[found, None], moves)
            click = click[~lands]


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
