"""What describes the sessions of a table: their covariates and their labels."""

import numpy as np
import polars as pl

from ...support.notes import Option
from .columns import is_session_table
from .table import COVARIATE_SUFFIX, Table, labels, observed
from .times import table_times

# A column of 1, 2, 3 and "4 or more" holds labels. One of many amounts has a slip.
_FEW_LEVELS = 12


def covariate(table: Table, name: str, rows: pl.Series, is_code: bool = False) -> pl.Series:
    """A column at each session's first row, as labels, numbers or times."""
    own = name.removesuffix(COVARIATE_SUFFIX)
    if own + COVARIATE_SUFFIX in table.cells:  # as session_table saves one called weight, say
        name = own + COVARIATE_SUFFIX
    values = table.cells[name].gather(rows).alias(own)
    # NA is also Namibia.
    if values.dtype == pl.String and "country" in name.lower():
        return values
    if is_code:
        return values if values.dtype == pl.Enum else labels(values).cast(pl.String)
    if values.dtype != pl.String:
        return values
    values = observed(values)
    if (numbers := table.numbers(name, rows)).count() == values.count():
        return numbers.alias(own)
    if numbers.n_unique() > _FEW_LEVELS and not is_session_table(table):
        is_number = table.numbers(name).is_not_null() | observed(table.cells[name]).is_null()
        if is_number.sum() * 2 > len(is_number):
            table.require(
                is_number,
                f"{name!r} is no number",
                "Mend it, or name it as ",
                Option("categorical"),
                ".",
            )
    is_time = values.str.contains(r"^\d{4}-\d\d-\d\d.\d\d:").all()
    return table_times(values, None).alias(own) if is_time else values


def session_labels(values: pl.Series) -> np.ndarray | None:
    """The sessions' ids, as whole numbers if they are, unless some are missing or come twice."""
    text = values.cast(pl.String).str.replace(r"^(-?\d+)\.0+$", "$1")
    if text.has_nulls() or text.n_unique() < len(text):
        return None
    numbers = text.cast(pl.Int64, strict=False)
    return (numbers if numbers.cast(pl.String).equals(text) else text).to_numpy()
