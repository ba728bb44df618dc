"""Small tools for columns, which several stages share."""

from collections.abc import Callable
from typing import TypeVar

import polars as pl
from polars import col

Result = TypeVar("Result", pl.Series, pl.DataFrame)


def changes(*columns: str) -> pl.Expr:
    """Whether a row differs from the one before it in any of these columns."""
    differs = (col(name).ne_missing(col(name).shift()) for name in columns)
    return pl.any_horizontal(differs)


def per_distinct(values: pl.Series, function: Callable[[pl.Series], Result]) -> Result:
    """A function of texts, which is given each distinct value only once. Null stays null."""
    distinct = values.unique().drop_nulls()
    rows = values.to_frame("key").join(
        distinct.to_frame("key").with_row_index(), on="key", how="left", maintain_order="left"
    )
    return function(distinct.cast(pl.String))[rows["index"]]


def per_value(values: pl.Series, function: Callable[[str], str], holding: str = "") -> pl.Series:
    """Apply a Python function once to each distinct value that holds some text."""
    distinct = values.filter(values.str.contains(holding, literal=True)).unique()
    return values.replace(distinct, list(map(function, distinct))) if len(distinct) else values


def wildcard(pattern: str, anything: str = ".*") -> str:
    """A regular expression for text in which only * is special."""
    return anything.join(map(pl.escape_regex, pattern.split("*")))


def in_another_file(rows: pl.DataFrame, files: pl.Series) -> pl.Series:
    """Whether each row stood in an earlier one of the ``files`` too."""
    keys = pl.DataFrame({"row": rows.hash_rows(), "file": files})
    return keys.select(col.file != pl.first("file").over("row")).to_series()


def as_symbols(labels: pl.Series) -> pl.Series:
    """Each label as a symbol of its own, in a sorted Enum."""
    return labels.cast(pl.Enum(labels.unique().drop_nulls().cast(pl.String).sort()))
