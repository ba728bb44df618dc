"""Views of sessions, and checks of arguments, that several methods share."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ..sequences import MISSING, Sequences, check_is_sequences

# The most numbers in one labelled result: 1.8 GB, a square of 15,000 rows.
MAX_CELLS = 15_000**2


def total_weight(sessions: Sequences) -> float:
    """The number of sessions, weighted; refuses data with nothing to count."""
    check_is_sequences(sessions)
    if not sessions.n_observed:
        raise ValueError("There is nothing to count: no session has an observed click and weight.")
    return float(sessions.weights.sum())


def check_cells(rows: int, columns: int, what: str, remedy: str) -> None:
    if rows * columns > MAX_CELLS:
        raise ValueError(
            f"{what} would hold {rows:,} × {columns:,} numbers; the limit is {MAX_CELLS:,}, "
            f"to fit in memory. {remedy}"
        )


def pages_within_limit(sessions: Sequences, n_tables: int, what: str) -> int:
    """The number of pages, if so many tables of all moves between them fit in memory."""
    size = len(sessions.symbols)
    check_cells(n_tables * size, size, what, "Group the pages into areas, or use keep_pages.")
    return size


def refuse_missing(sessions: Sequences, method: str) -> None:
    if (unseen := sessions.codes == MISSING).any():
        label = sessions.covariates.index[sessions.session_of_click[unseen.argmax()]]
        raise ValueError(
            f"{method} cannot use missing clicks, and session {label} has one. "
            "Leave such sessions out, or give the missing clicks a symbol of their own."
        )


def symbol_index(sessions: Sequences, name: str = "page") -> pd.Index:
    return pd.Index(sessions.symbols, name=name)


def table_of_moves(sessions: Sequences, values: NDArray) -> pd.DataFrame:
    return pd.DataFrame(values, symbol_index(sessions, "from"), symbol_index(sessions, "to"))


def presence(sessions: Sequences) -> csr_array:
    """(n, n_symbols) true where a session was seen on a page; a row's pages are sorted."""
    seen = sessions.codes != MISSING
    offsets = sessions.offsets - np.flatnonzero(~seen).searchsorted(sessions.offsets)
    matrix = csr_array(
        (np.ones(offsets[-1], dtype=bool), sessions.codes[seen], offsets),
        shape=(len(sessions), len(sessions.symbols)),
    )
    matrix.sum_duplicates()
    return matrix


def distinct_rows(codes: NDArray, offsets: NDArray | None = None) -> tuple[NDArray, NDArray]:
    """The first row of each kind, and the kind of every row: of a matrix, or of a ragged array."""
    if offsets is None:
        offsets = codes.shape[1] * np.arange(len(codes) + 1)
    # Seen as byte strings, the rows go through one exact hash table.
    buffers = map(pa.py_buffer, [offsets.astype(np.int64) * codes.itemsize, codes.ravel()])
    rows = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, [None, *buffers])
    kind = rows.dictionary_encode().indices.to_numpy().astype(np.int64)
    return np.flatnonzero(np.diff(np.maximum.accumulate(kind), prepend=-1)), kind


def penalised(log_likelihood: Any, df: Any, n: float) -> dict[str, Any]:
    return {"AIC": 2 * (df - log_likelihood), "BIC": np.log(n) * df - 2 * log_likelihood}


def row_shares(counts: NDArray) -> NDArray:
    """Each row over its sum; a row with nothing in it stays zero."""
    totals = counts.sum(axis=-1, keepdims=True)
    return counts / np.where(totals > 0, totals, 1)
