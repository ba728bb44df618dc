"""What describes the sessions of a table: their covariates and their labels."""

import numpy as np
import polars as pl

from ...support.notes import Option
from ..recipe import Recipe
from .table import COVARIATE_SUFFIX, Table, as_numbers, labels, observed, without_point_zero
from .times import table_times

# A column of 1, 2, 3 and "4 or more" holds labels. One of many amounts has a slip.
_FEW_LEVELS = 12
# Longer session ids, and those that are text, are often cookies.
_LARGEST_PLAIN_ID = 10**8 - 1


def covariate(table: Table, name: str, rows: pl.Series, is_code: bool) -> pl.Series:
    """A column at each session's first row, as labels, numbers or times."""
    own = name.removesuffix(COVARIATE_SUFFIX)
    if own + COVARIATE_SUFFIX in table.cells:  # as session_table saves one called weight, say
        name = own + COVARIATE_SUFFIX
    elif name == "visitor" and not table.is_saved:  # ours says whose sessions belong together
        own += COVARIATE_SUFFIX
    values = table[name].gather(rows).alias(own)
    is_text = values.dtype == pl.String
    if is_text and "country" in name.lower():  # NA is also Namibia
        return values
    if is_code and values.dtype != pl.Enum:
        return labels(values).cast(str)
    if not is_text:
        return values
    values = observed(values)
    numbers = as_numbers(values, table.points)
    if numbers.count() == values.count():
        return numbers
    if numbers.n_unique() > _FEW_LEVELS and 2 * numbers.count() > values.count():
        is_number = table.numbers(name).is_not_null() | observed(table[name]).is_null()
        remedy = "Mend it, or name it as ", Option("categorical"), "."
        table.require(is_number | table.is_saved, f"{name!r} is no number", *remedy)
    is_time = values.str.contains(r"^\d{4}-\d\d-\d\d.\d\d:").all()
    return table_times(values, None) if is_time else values


def session_labels(
    table: Table, recipe: Recipe, rows: pl.Series, is_private: bool
) -> np.ndarray | None:
    """The sessions' ids, as whole numbers if they are, unless some are missing or come twice."""
    if len(recipe.session) != 1:
        return None
    text = without_point_zero(table[recipe.session[0]].gather(rows).cast(str))
    if text.has_nulls() or text.n_unique() < len(text):
        return None
    numbers = text.cast(int, strict=False)
    if not numbers.cast(str).equals(text):
        return None if is_private else text.to_numpy()
    return None if is_private and (numbers.abs() > _LARGEST_PLAIN_ID).any() else numbers.to_numpy()
