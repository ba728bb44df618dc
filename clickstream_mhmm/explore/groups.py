"""Whether known groups of sessions start and move differently: a permutation test.

The counts of each unit (a visitor, or else a session) stay together, and only the units' groups
are shuffled. A difference is measured in standard errors that come from the spread between units,
so a group that merely clicks more than the others does not look as if it moved differently.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ..sequences import MISSING, Array, Sequences
from ..support.checks import check_whole
from ..support.compiling import kernel
from ..support.folds import Units
from ..support.intervals import newcombe, wilson
from ..support.parallel import in_parallel
from ..support.summary import Summarised, Summary
from ..support.words import counted
from .common import check_cells, total_weight

START = "(start)"
LEAST_UNITS = 5  # of a level that keeps its name
MAX_UNITS = 20_000_000


@dataclass(frozen=True, eq=False, repr=False)
class GroupComparison(Summarised):
    """``p_value`` tests that all the groups start and move alike.

    ``differences`` has a row for each ``group`` and move, the clearest first. ``probability`` is
    the chance of going ``to`` a page ``from`` another, or from "(start)", and ``others`` is that
    chance in the other groups. Their ``difference`` has an interval, ``lower`` to ``upper``, and a
    ``p_value`` that is adjusted for all the rows. Of two groups, only the second has rows.
    ``sizes`` holds each group's weighted sessions.
    """

    description: str
    p_value: float
    differences: pd.DataFrame
    sizes: pd.Series

    def _summary(self) -> Summary:
        lines = self.description, f"All groups start and move alike: p = {self.p_value:.2g}"
        return Summary(lines, {"The clearest differences": self.differences.head(10)})


def compare_groups(
    sessions: Sequences,
    by: str,
    *,
    n_permutations: int = 1000,
    level: float = 0.95,
    random_state: Any = 0,
) -> GroupComparison:
    """Test whether the levels of the covariate ``by`` differ in their first clicks and moves.

    Whole visitors are permuted where a covariate ``visitor`` names them. One who is in several
    groups keeps those groups, and exchanges them between their own sessions. Levels with fewer than
    five visitors are pooled, and sessions without a level are left out.
    """
    total = total_weight(sessions)
    check_whole("n_permutations", n_permutations)
    sessions = sessions[sessions.levels(by).notna() & (sessions.weights > 0)]
    units = Units.of(sessions.weights, sessions.visitors)
    group, names = _groups(sessions, by, units)
    moves = _Moves(sessions, units, group)

    def permuted(rng: np.random.Generator) -> tuple[float, float]:
        scores = moves.dealt(rng.random(len(moves.parts))).scores()
        return scores.sum(), scores.max()

    streams = np.random.default_rng(random_state).spawn(n_permutations)
    sums, largest = np.sort(in_parallel(permuted, streams), axis=0).T
    observed = moves.dealt(np.zeros(len(moves.parts)))
    scores = observed.scores()
    own, others = observed.intervals(level)
    pages = np.array([*sessions.symbols, START], object)
    columns = {
        "group": np.array(names, object)[:, None],
        "from": pages[moves.source],
        "to": pages[moves.target],
        "probability": own[0],
        "others": others[0],
        "difference": own[0] - others[0],
        **newcombe(own, others),
        # Against the largest score of each permutation: Westfall and Young's adjustment.
        "p_value": _p_value(scores, largest),
    }
    is_shown = np.isfinite(columns["difference"])
    is_shown[0] &= len(names) > 2
    table = pd.DataFrame(
        {name: np.broadcast_to(values, scores.shape)[is_shown] for name, values in columns.items()}
    )
    table = table.iloc[np.argsort(-scores[is_shown], kind="stable")].reset_index(drop=True)
    sizes = pd.Series(np.bincount(group, sessions.weights), pd.Index(names, name=by))
    unit = "session" if sessions.visitors is None else "visitor"
    description = (
        f"{len(names)} groups by {by}; {n_permutations:,} permutations of "
        f"{counted(units.copies.sum(), unit)}"
    )
    if left_out := round(total - sizes.sum()):
        description += f", leaving out {counted(left_out, 'session')} without it"
    return GroupComparison(description, float(_p_value(scores.sum(), sums)), table, sizes)


def _p_value(observed: Any, permuted: Array) -> Any:
    """The share of sorted values that reach an observed one, which counts as one of them."""
    return 1 - permuted.searchsorted(observed * (1 - 1e-9)) / (len(permuted) + 1)


def _groups(sessions: Sequences, by: str, units: Units) -> tuple[NDArray[np.int64], list[Any]]:
    """Each session's group, and the groups' names. Whole numbers may be codes, and are not cut."""
    values = sessions.covariates[by].convert_dtypes()
    codes, levels = pd.factorize(
        values if values.dtype.kind in "iu" else sessions.levels(by), sort=True
    )
    is_first = ~pd.Index(units.of_row * len(levels) + codes).duplicated()
    is_named = np.bincount(codes, is_first * units.copies[units.of_row]) >= LEAST_UNITS
    names = levels[is_named].tolist()
    group = np.where(is_named, is_named.cumsum() - 1, len(names))[codes]
    if not is_named.all():
        names.append(f"({counted((~is_named).sum(), 'other')})")
    if len(names) < 2:
        raise ValueError(
            f"There are no two groups to compare by {by!r}: levels with fewer than {LEAST_UNITS} "
            "visitors or sessions count as one. Choose another covariate."
        )
    return group, names


class _Rates:
    """Each move's rate in each group and in its others. The arrays are (2, groups, moves).

    With c the count of a move in one unit, and n that of all its moves from the same page, ``sums``
    is (groups, moves, 3) and holds Σ c, Σ c² and Σ c n over each group's units.
    """

    def __init__(self, sums: Array, source: NDArray[np.int64]) -> None:
        sides = np.moveaxis(np.array([sums, sums.sum(axis=0) - sums]), -1, 0)
        self.count, self.square, self.product = sides
        _, firsts, row = np.unique(source, return_index=True, return_inverse=True)
        self.n, _, self.n_square = np.add.reduceat(sides, firsts, axis=-1)[..., row]

    def scatter(self, rate: Array) -> Array:
        """Σ (c − rate × n)² over the units, which is the variance of the count."""
        return self.square - 2 * rate * self.product + rate**2 * self.n_square

    @np.errstate(divide="ignore", invalid="ignore")
    def scores(self) -> Array:
        """(groups, moves) each difference in standard errors, squared; 0 where there is none."""
        total = self.n.sum(axis=0)
        own = self.scatter(self.count.sum(axis=0) / total)
        # A small group that never makes a move shows no spread of its own, so it gets the common.
        variance = np.maximum(own, own.sum(axis=0) * self.n / total) / self.n**2
        rate, others = self.count / self.n
        return np.nan_to_num((rate - others) ** 2 / variance.sum(axis=0), posinf=0)

    @np.errstate(divide="ignore", invalid="ignore")
    def intervals(self, level: float) -> Array:
        """(2, 3, groups, moves) the rate and Wilson's interval, widened by Kish's design effect."""
        rate = self.count / self.n
        n_units = self.n**2 / self.n_square
        scatter = self.scatter(rate)
        binomial = self.count * (1 - rate)
        own = scatter / binomial * n_units / (n_units - 1)
        effect = np.fmax(own, scatter.sum(axis=0) / binomial.sum(axis=0)).clip(1)
        effective = np.fmax(self.n / effect, n_units)
        return np.stack([rate, *wilson(rate, effective, level)], axis=1)


class _Moves:
    """The moves that occur, counted by part: the sessions of one unit in one group."""

    def __init__(self, sessions: Sequences, units: Units, group: NDArray[np.int64]) -> None:
        if units.copies.sum() > MAX_UNITS:
            raise ValueError(f"The limit is {MAX_UNITS:,} sessions, weighted. Take a sample.")
        self.n_groups = group.max() + 1
        part, keys = pd.factorize(units.of_row * self.n_groups + group, sort=True)
        unit, groups = np.divmod(keys, self.n_groups)
        # Units that lie in one group exchange it among them all, and any other within itself.
        circle = np.where(np.bincount(unit)[unit] > 1, unit, -1)
        order = np.argsort(circle, kind="stable")
        self.parts = order.repeat(units.copies[unit[order]])
        self.groups = groups[self.parts]
        self.firsts = circle[self.parts].searchsorted(circle[self.parts])

        size = len(sessions.symbols)
        before = sessions.earlier(1, size)
        seen = (before != MISSING) & (sessions.codes != MISSING)
        move, keys = pd.factorize((before * size + sessions.codes)[seen], sort=True)
        self.source, self.target = np.divmod(keys, size)
        check_cells(50 * self.n_groups, len(keys), "The groups' moves", "Pool pages or levels.")
        owner = sessions.session_of_click[seen]
        weights = units.row_weight / units.row_weight.mean()
        self.counts = csr_array((weights[owner], (part[owner], move)), (len(unit), len(keys)))
        cells = self.counts.tocoo()
        row, _ = pd.factorize(cells.row.astype(np.int64) * (size + 1) + self.source[cells.col])
        count = cells.data
        self.terms = np.column_stack([count, count**2, count * np.bincount(row, count)[row]])

    def dealt(self, chances: Array) -> _Rates:
        """The rates after a shuffle by these uniform numbers, of which zeros move nothing."""
        sums = np.zeros((self.n_groups, len(self.source), 3))
        groups = self.groups.copy()
        _shuffle(groups, self.firsts, chances)
        _add_up(groups, self.parts, self.counts.indptr, self.counts.indices, self.terms, sums)
        return _Rates(sums, self.source)


@kernel
def _shuffle(groups: NDArray, firsts: NDArray, chances: NDArray) -> None:
    """Fisher and Yates's shuffle, in which place ``i`` swaps with none before ``firsts[i]``."""
    for i in range(len(groups)):
        j = i - int(chances[i] * (i + 1 - firsts[i]))
        held = groups[i]
        groups[i] = groups[j]
        groups[j] = held


@kernel
def _add_up(
    groups: NDArray, parts: NDArray, offsets: NDArray, moves: NDArray, terms: NDArray, sums: NDArray
) -> None:
    for i, part in enumerate(parts):
        for cell in range(offsets[part], offsets[part + 1]):
            for term in range(3):
                sums[groups[i], moves[cell], term] += terms[cell, term]
