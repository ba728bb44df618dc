"""Distances between sessions (thesis 2.4), as R's TraMineR defines them."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from rapidfuzz import distance, process

from ..sequences import Sequences
from ..support.checks import check_choice
from ..support.compiling import kernel
from ..support.words import listed
from .common import check_cells, pages_within_limit, refuse_missing, row_shares, total_weight
from .transitions import lag_matrices

# Each metric, with rapidfuzz's distance if that is one.
METRICS = {
    "om": None,
    "lcs": distance.Indel,
    "lcp": distance.Prefix,
    "hamming": distance.Hamming,
    "dynamic_hamming": None,
}
# The distances from the sessions at some positions to those at others.
Between: TypeAlias = Callable[[NDArray, NDArray], NDArray[np.float64]]


def distances(
    sessions: Sequences,
    metric: str = "om",
    *,
    normalize: bool = False,
    indel: float | None = None,
    substitution: float | str | None = None,
) -> pd.DataFrame:
    """The distance between every two sessions, labelled as the sessions are.

    ``metric`` is one of

    - ``"lcp"``, ``"lcs"``: the clicks of both that lie outside their longest common prefix, or
      subsequence;
    - ``"hamming"``: the positions that differ, for sessions of one length;
    - ``"dynamic_hamming"``: the same, but a difference costs 4 less the four rates of moving
      between the two pages into and out of that position (Lesnard);
    - ``"om"``: optimal matching, the cheapest edit. ``indel=1`` is the cost of an insertion or
      deletion. ``substitution`` is a number, twice ``indel`` by default, which makes this
      ``"lcs"``; or ``"rates"``, for 2 − P(a → b) − P(b → a).

    ``normalize=True`` removes the effect of length: ``"lcp"`` and ``"lcs"`` become
    1 − common / √(product of lengths), and the rest are divided by the longer length (times
    ``indel``). Weights enter through the rates alone. Missing clicks are refused.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> sessions = cm.Sequences.from_lists(map(list, ["ABC", "AC", "B"]))
    >>> cm.explore.distances(sessions, "lcs").loc[0].tolist()
    [0.0, 1.0, 2.0]
    """
    total_weight(sessions)
    check_cells(len(sessions), len(sessions), "The distance matrix", "Take a sample of sessions.")
    everyone = np.arange(len(sessions))
    labels = sessions.covariates.index
    matrix = measure(sessions, metric, normalize, indel, substitution)(everyone, everyone)
    return pd.DataFrame(matrix, index=labels, columns=labels, copy=False)


def measure(
    sessions: Sequences,
    metric: str,
    normalize: bool = False,
    indel: float | None = None,
    substitution: float | str | None = None,
) -> Between:
    """A metric of `distances` as a function, with any costs estimated once from all sessions."""
    check_choice("metric", metric, METRICS)
    refuse_missing(sessions, "A distance")
    lengths = sessions.lengths
    if metric != "om" and (indel is not None or substitution is not None):
        raise ValueError(f"indel and substitution are costs of metric='om', not of {metric!r}.")
    if "hamming" in metric and lengths.min() != lengths.max():
        raise ValueError(
            f"metric={metric!r} needs sessions of one length, and these have "
            f"{listed(np.unique(lengths).tolist())} clicks. Keep one length with "
            "sessions.with_length(n, n), or use 'om', 'lcs' or 'lcp'."
        )
    indel = _cost("indel", indel, 1.0)
    if metric == "om":
        raw = _optimal_matching(sessions, indel, substitution)
    elif metric == "dynamic_hamming":
        raw = _dynamic_hamming(sessions)
    else:
        raw = _as_strings(sessions, METRICS[metric])

    def between(rows: NDArray, columns: NDArray) -> NDArray[np.float64]:
        matrix = raw(rows, columns)
        others = lengths[columns]
        # A row at a time, so that nothing else is as large as the matrix.
        for line, own in zip(matrix, lengths[rows], strict=True):
            if metric == "lcp":  # rapidfuzz counts what is left of the longer session only
                line += line - abs(own - others)
            if normalize and metric in ("lcp", "lcs"):
                line[:] = 1 - (own + others - line) / (2 * np.sqrt(own * others))
            elif normalize:
                line /= np.maximum(own, others)
            elif indel != 1:
                line *= indel
        return matrix

    return between


def _cost(name: str, value: Any, default: float) -> float:
    if value is None:
        return default
    if isinstance(value, str) or not 0 < value < np.inf:
        rates = " or 'rates'" if name == "substitution" else ""
        raise ValueError(f"{name} must be a positive number{rates}; got {value!r}.")
    return float(value)


def _as_strings(sessions: Sequences, scorer: Any) -> Between:
    """One of rapidfuzz's bit-parallel distances, with a character for each page."""
    text = sessions.codes.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")
    words = np.array([text[a:b] for a, b in pairwise(sessions.offsets.tolist())], object)
    return lambda rows, columns: process.cdist(
        words[rows],
        words[columns],
        scorer=scorer.distance,
        dtype=float,
        workers=-1 if len(rows) > 100 else 1,
    )


def _optimal_matching(
    sessions: Sequences, indel: float, substitution: float | str | None
) -> Between:
    """The cheapest edit, in units of ``indel``."""
    if substitution == "rates":
        rates = lag_matrices(sessions, 1)[1].to_numpy()
        costs = (2 - rates - rates.T) / indel
    else:
        cost = _cost("substitution", substitution, 2 * indel) / indel
        if cost >= 2 or cost == 1:
            return _as_strings(sessions, distance.Levenshtein if cost == 1 else distance.Indel)
        costs = np.full((len(sessions.symbols),) * 2, cost)
    np.fill_diagonal(costs, 0)
    savings = 2 - costs

    def between(rows: NDArray, columns: NDArray) -> NDArray[np.float64]:
        matrix = np.empty((len(rows), len(columns)))
        square = np.array_equal(rows, columns)
        # A row at a time, so that Ctrl-C gets through.
        for i, row in enumerate(rows):
            found = matrix[i, : i + 1 if square else None]
            _cheapest_edits(sessions.codes, sessions.offsets, row, columns, savings, found)
            if square:
                matrix[: i + 1, i] = found
        return matrix

    return between


@kernel
def _cheapest_edits(
    codes: NDArray, offsets: NDArray, row: int, others: NDArray, savings: NDArray, found: NDArray
) -> None:
    """Fill ``found`` with the edit distances from one session to others, by dynamic programming.

    Deleting and inserting every click always works. Pairing two clicks instead brings ``savings``.
    """
    own = codes[offsets[row] : offsets[row + 1]]
    best = np.empty(len(own))
    for j in range(len(found)):
        other = codes[offsets[others[j]] : offsets[others[j] + 1]]
        best[:] = 0
        for page in other:
            diagonal = left = 0.0
            for at, above in enumerate(best):
                best[at] = left = max(diagonal + savings[page, own[at]], above, left)
                diagonal = above
        found[j] = len(own) + len(other) - best[-1]


def _dynamic_hamming(sessions: Sequences) -> Between:
    """Lesnard's distance, whose cost of a difference depends on its position."""
    clicks = sessions.codes.reshape(len(sessions), -1)
    positions = np.arange(clicks.shape[1])
    size = pages_within_limit(sessions, 4 * len(positions), "The costs by position")
    counts = np.zeros((positions[-1] or 1, size, size))
    np.add.at(counts, (positions[:-1], clicks[:, :-1], clicks[:, 1:]), sessions.weights[:, None])
    rates = row_shares(counts)
    # The first and last positions have one neighbouring move, which counts twice.
    around = rates.take([positions - 1, positions], axis=0, mode="clip").sum(axis=0)
    costs = (4 - around - around.mT) * (1 - np.eye(size))

    def between(rows: NDArray, columns: NDArray) -> NDArray[np.float64]:
        cells = clicks[columns] + size * positions
        lines = (costs[positions, own].take(cells).sum(axis=1) for own in clicks[rows])
        return np.fromiter(lines, (float, (len(columns),)), len(rows))

    return between
