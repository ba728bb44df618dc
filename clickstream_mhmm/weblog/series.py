"""Small tools for columns, which several stages share."""

from collections.abc import Callable
from typing import Any, TypeVar

import polars as pl
from polars import col

Result = TypeVar("Result", pl.Series, pl.DataFrame)

PAUSE = col.time.diff()


def changes(*columns: str) -> pl.Expr:
    """Whether a row differs from the one before it in any of these columns."""
    return pl.any_horizontal(col(columns).ne_missing(col(columns).shift()))


def per_distinct(values: pl.Series, function: Callable[[pl.Series], Result]) -> Result:
    """A function of texts, which is given each distinct value only once. Null stays null."""
    distinct = values.unique().drop_nulls()
    rows = values.to_frame("key").join(
        distinct.to_frame("key").with_row_index(), on="key", how="left", maintain_order="left"
    )
    return function(distinct.cast(str))[rows["index"]]


def per_value(values: pl.Series, function: Callable[[str], str | None], holding: str) -> pl.Series:
    """Apply a Python function once to each distinct value that holds some text."""
    distinct = values.filter(values.str.contains(holding, literal=True)).unique()
    return values.replace(distinct, list(map(function, distinct))) if len(distinct) else values


def mapped(values: pl.Series, function: Callable[[str], Any], dtype: Any) -> pl.Series:
    """A Python function of each value, which is called once for each distinct one."""
    return per_distinct(values, lambda texts: pl.Series(map(function, texts), dtype=dtype))


def seconds(duration: pl.Expr) -> pl.Expr:
    return duration.dt.total_microseconds() / 1e6


def wildcard(pattern: str, anything: str = ".*") -> str:
    """A regular expression for text in which only * is special."""
    return anything.join(map(pl.escape_regex, pattern.split("*")))


def in_another_file(rows: pl.DataFrame, files: pl.Series) -> pl.Series:
    """Whether each row stood in an earlier one of the ``files`` too."""
    keys = pl.DataFrame({"row": rows.hash_rows(), "file": files})
    return keys.select(col.file != col.file.first().over("row")).to_series()


def as_symbols(labels: pl.Series) -> pl.Series:
    """Each label as a symbol of its own, in a sorted Enum."""
    return labels.cast(pl.Enum(labels.unique().drop_nulls().cast(str).sort()))
