"""Whether known groups of sessions start and move differently: a permutation test.

The counts of each unit (a visitor, or else a session) stay together, and only the units' groups
are shuffled. A difference is measured in standard errors that come from the spread between units,
so a group that merely clicks more than the others does not look as if it moved differently.
"""

from collections.abc import Callable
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

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> rows = [["home", "shop"]] * 30 + [["home", "news"]] * 30
    >>> sessions = cm.Sequences.from_lists(rows, covariates={"arm": ["A"] * 30 + ["B"] * 30})
    >>> round(cm.compare_groups(sessions, "arm", n_permutations=99).p_value, 2)
    0.01
    """
    total = total_weight(sessions)
    check_whole("n_permutations", n_permutations)
    sessions = sessions[sessions.levels(by).notna() & (sessions.weights > 0)]
    units = Units.of(sessions.weights, sessions.visitors)
    group, names = _groups(sessions, by, units)
    source, target, dealt = _dealer(sessions, units, group)

    def permuted(rng: np.random.Generator) -> tuple[float, float]:
        scores = _scores(*dealt(rng.random))
        return scores.sum(), scores.max()

    streams = np.random.default_rng(random_state).spawn(n_permutations)
    sums, largest = np.sort(in_parallel(permuted, streams), axis=0).T
    observed = dealt(np.zeros)
    scores = _scores(*observed)
    own, others = _intervals(level, *observed)
    pages = np.array([*sessions.symbols, START], object)
    columns = {
        "group": np.array(names, object)[:, None],
        "from": pages[source],
        "to": pages[target],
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


def _sides(sums: Array, source: NDArray[np.int64]) -> tuple[Array, Array, Array, Callable]:
    """What each move's rate rests on, in each group and in its others: (2, groups, moves) each.

    With c the count of a move in one unit, and n that of all its moves from the same page, ``sums``
    is (groups, moves, 3) and holds Σ c, Σ c² and Σ c n over each group's units. Returns Σ c, Σ n,
    Σ n², and the variance of the count under a rate, which is Σ (c − rate × n)².
    """
    count, square, product = sides = np.moveaxis(np.array([sums, sum(sums) - sums]), -1, 0)
    _, firsts, row = np.unique(source, return_index=True, return_inverse=True)
    n, _, n_square = np.add.reduceat(sides, firsts, axis=-1)[..., row]
    return count, n, n_square, lambda rate: square - 2 * rate * product + rate**2 * n_square


@np.errstate(divide="ignore", invalid="ignore")
def _scores(count: Array, n: Array, _n_square: Array, scatter: Callable) -> Array:
    """(groups, moves) each difference in standard errors, squared; 0 where there is none."""
    own = scatter(sum(count) / sum(n))
    # A small group that never makes a move shows no spread of its own, so it gets the common.
    variance = np.maximum(own, sum(own) * n / sum(n)) / n**2
    rate, others = count / n
    return np.nan_to_num((rate - others) ** 2 / sum(variance), posinf=0)


@np.errstate(divide="ignore", invalid="ignore")
def _intervals(level: float, count: Array, n: Array, n_square: Array, scatter: Callable) -> Array:
    """(2, 3, groups, moves) the rate and Wilson's interval, widened by Kish's design effect."""
    rate = count / n
    n_units = n**2 / n_square
    spread = scatter(rate)
    binomial = count * (1 - rate)
    own = spread / binomial * n_units / (n_units - 1)
    effect = np.fmax(own, sum(spread) / sum(binomial)).clip(1)
    return np.stack([rate, *wilson(rate, np.fmax(n / effect, n_units), level)], axis=1)


def _dealer(
    sessions: Sequences, units: Units, group: NDArray[np.int64]
) -> tuple[NDArray, NDArray, Callable]:
    """The pages at both ends of each move that occurs, and a function that gives their `_sides`.

    That function first shuffles the groups of the parts, a part being the sessions of one unit in
    one group. It takes what draws uniform numbers, of which zeros move nothing.
    """
    if units.copies.sum() > MAX_UNITS:
        raise ValueError(f"The limit is {MAX_UNITS:,} sessions, weighted. Take a sample.")
    n_groups = group.max() + 1
    part, unit, groups = _pairs(units.of_row, group)
    # Units that lie in one group exchange it among them all, and any other within itself.
    circle = np.where(np.bincount(unit)[unit] > 1, unit, -1)
    order = np.argsort(circle, kind="stable")
    parts = order.repeat(units.copies[unit[order]])
    firsts = circle[parts].searchsorted(circle[parts])

    before = sessions.earlier(1, len(sessions.symbols))
    seen = (before != MISSING) & (sessions.codes != MISSING)
    move, source, target = _pairs(before[seen], sessions.codes[seen])
    check_cells(50 * n_groups, len(source), "The groups' moves", "Pool pages or levels.")
    owner = sessions.session_of_click[seen]
    weights = units.row_weight / units.row_weight.mean()
    counts = csr_array((weights[owner], (part[owner], move)), (len(unit), len(source)))
    row, *_ = _pairs(counts.tocoo().row, source[counts.indices])
    count = counts.data
    terms = np.c_[count, count**2, count * np.bincount(row, count)[row]]

    def dealt(uniform: Callable[[int], Array]) -> tuple:
        sums = np.zeros((n_groups, len(source), 3))
        _deal(
            groups[parts],
            parts,
            firsts,
            uniform(len(parts)),
            counts.indptr,
            counts.indices,
            terms,
            sums,
        )
        return _sides(sums, source)

    return source, target, dealt


def _pairs(some: NDArray, others: NDArray) -> tuple[NDArray, ...]:
    """A number for each pair of codes, and the two codes of each number, in sorted order."""
    size = others.max(initial=0) + np.int64(1)
    numbers, keys = pd.factorize(some * size + others, sort=True)
    return numbers, *np.divmod(keys, size)


@kernel
def _deal(
    groups: NDArray,
    parts: NDArray,
    firsts: NDArray,
    chances: NDArray,
    offsets: NDArray,
    moves: NDArray,
    terms: NDArray,
    sums: NDArray,
) -> None:
    """Shuffle the ``groups``, and add each part's ``terms`` to the ``sums`` of its new one."""
    # Fisher and Yates's shuffle, in which place i swaps with none before firsts[i].
    for i, chance in enumerate(chances):
        j = i - int(chance * (i + 1 - firsts[i]))
        groups[i], groups[j] = groups[j], groups[i]
    for i, part in enumerate(parts):
        for cell in range(offsets[part], offsets[part + 1]):
            for term in range(3):
                sums[groups[i], moves[cell], term] += terms[cell, term]
