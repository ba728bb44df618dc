"""A frame as flat, rounded text: what HTML, CSV and LaTeX tables start from."""

from typing import Any

import numpy as np
import pandas as pd


def flattened(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with one row of headers, and its index as columns unless that only counts rows."""
    headers = [
        " ".join(map(str, label)).strip() if isinstance(label, tuple) else str(label)
        for label in frame.columns
    ]
    frame = frame.set_axis(headers, axis="columns")
    if frame.index.name is None and frame.index.dtype.kind in "iu":
        return frame.reset_index(drop=True)
    return frame.reset_index(
        names=[name or "row" for name in frame.index.names], allow_duplicates=True
    )


def as_text(flat: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame([column_text(column) for _, column in flat.items()], flat.columns).T


def rounded(number: float) -> str:
    if abs(number) >= 100:
        return format(number, ",.1f" if abs(number) < 1e15 else ".2e")
    return f"{number:z.3f}"


def p_value(number: float) -> str:
    return "<0.001" if number < 0.001 else rounded(number)


def column_text(column: pd.Series) -> list[str]:
    """Whole floats, such as weighted counts, lose their point, unless all are 0 or 1."""
    is_whole = column.dtype.kind in "iu"
    if column.dtype.kind == "f":
        known = abs(column[abs(column) < np.inf])
        is_whole = 1 < max(known, default=0) < 1e15 and not any(known % 1)

    def text(value: Any) -> str:
        if isinstance(value, tuple | list):
            return ", ".join(map(str, value))
        if pd.isna(value):
            return ""
        if is_whole:
            return f"{value:z,.0f}"
        if not isinstance(value, float | np.floating):
            return str(value)
        return (p_value if column.name == "p_value" else rounded)(float(value))

    return list(map(text, column))
