"""A frame as CSV. Nothing here loads matplotlib or IPython."""

import re
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from ..support.atomic import replacing
from ..support.frames import flattened

_FORMULA = re.compile(r"(?![+-][\d.]*%?$)\s*[=+@-]|[\t\r]")


def write_csv(frame: pd.DataFrame, path: str | Path) -> None:
    """Write a CSV file whole or not at all. Text that a spreadsheet would run gets a ``'``."""
    flat = flattened(frame).rename(columns=_inert)
    for position, (_, column) in enumerate(flat.items()):
        if column.dtype.kind == "O":
            codes, values = pd.factorize(column)
            flat.isetitem(position, pd.Series([*map(_inert, values), None]).to_numpy()[codes])
        elif isinstance(column.dtype, pd.DatetimeTZDtype):
            flat.isetitem(position, _times_as_text(column))
    with replacing(path) as partial:
        flat.to_csv(partial, index=False, lineterminator="\n")


def _times_as_text(times: pd.Series) -> Any:
    """Zoned times as text, which Arrow writes many times faster than ``to_csv``."""
    is_whole = (times.dt.microsecond.fillna(0) == 0).all()
    return pa.array(times.dt.as_unit("s" if is_whole else "us")).cast(pa.string()).to_pandas().array


def _inert(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
