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
    texts = pd.DataFrame({i: _column_text(column) for i, (_, column) in enumerate(flat.items())})
    return texts.astype(object).set_axis(flat.columns, axis="columns")


def rounded(number: float) -> str:
    if abs(number) >= 100:
        return format(number, ",.1f" if abs(number) < 1e15 else ".2e")
    return f"{number:z.3f}"


def p_value(number: float) -> str:
    return "<0.001" if number < 0.001 else rounded(number)


def _column_text(column: pd.Series) -> list[str]:
    is_whole = column.dtype.kind in "iu"
    if column.dtype.kind == "f":
        known = column[column.abs() < np.inf].dropna()
        is_whole = 1 < max(known.abs(), default=0) < 1e15 and (known == known.round()).all()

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

    return [text(value) for value in column]
