"""JSON lines as a table, with dotted names for the keys of nested objects."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import polars as pl

from .table import Table

_SAMPLE = 1000
_LOG_SAMPLE = 50
_PIECE = 500


def json_table(
    lines: pl.Series,
    name: str,
    first_line: int = 1,
    expected: Iterable[str] = (),
    wanted: Callable[[str], object] | None = None,
) -> tuple[Table, pl.Series]:
    """The lines that are JSON objects as a table of text, and the numbers of those that are not.

    The keys are those of lines spread over the whole, and of the first line with each of the
    ``expected`` names. A column of lists stays one only if some list has several values.
    A log gives ``wanted``, a test of a column's name, and the other columns are not decoded.
    """
    rows = lines.str.strip_chars().to_frame("text").with_row_index("line", first_line)
    text = pl.col("text")
    filled = rows.filter(text != "")
    good = filled.filter(text.str.starts_with("{"), text.str.ends_with("}"))
    try:
        cells = _decode(good["text"], expected, wanted)
    except (pl.exceptions.ComputeError, ValueError):
        # Checking each line by itself is slow, so it waits until one is known to be broken.
        good = good.filter(text.str.json_path_match("$").is_not_null())
        cells = _decode(good["text"], expected, wanted)
    broken = filled["line"].filter(~filled["line"].is_in(good["line"].implode()))
    return Table(name, cells, good["line"], len(rows) - len(filled)), broken


def _decode(
    objects: pl.Series, expected: Iterable[str], wanted: Callable[[str], object] | None
) -> pl.DataFrame:
    sample = objects.gather_every(len(objects) // (_LOG_SAMPLE if wanted else _SAMPLE) + 1)
    keys = [f'(?i){pl.escape_regex(column.rpartition(".")[2])}" *:' for column in expected]
    if absent := [key for key in keys if not sample.str.contains(key).any()]:
        rare = objects.filter(objects.str.contains("|".join(absent)))
        sample = pl.concat([sample, *(rare.filter(rare.str.contains(k)).head(1) for k in absent)])
    if not (schema := _schema([json.loads(line) for line in sample], wanted)):
        return pl.DataFrame(height=len(objects))
    try:
        # Twice as fast in pieces that fit the processor's cache.
        pieces = (objects[at : at + _PIECE] for at in range(0, len(objects), _PIECE))
        decoded = pl.concat(piece.str.json_decode(pl.Struct(schema)) for piece in pieces)
        nested = decoded.struct.unnest().rechunk()
    except pl.exceptions.ComputeError:  # a key holds an object in one line and text in another
        text = objects.str.join("\n").cast(pl.Binary).item()
        nested = pl.read_ndjson(text, schema=schema, ignore_errors=True)
    if len(nested) != len(objects):
        raise ValueError("A line holds several JSON objects.")
    return pl.DataFrame({column.name: column for column in _flattened(nested)})


def _schema(
    objects: list[dict[str, Any]], wanted: Callable[[str], object] | None, prefix: str = ""
) -> dict[str, Any]:
    """Every value as text, since one key may hold a number in one line and a word in the next."""
    values: dict[str, list[Any]] = {}
    for record in objects:
        for key, value in record.items():
            values.setdefault(key, []).append(value)
    schema: dict[str, Any] = {}
    for key, found in values.items():
        records = [value for value in found if isinstance(value, dict)]
        if inner := _schema(records, wanted, f"{prefix}{key}."):
            schema[key] = pl.Struct(inner)
        elif not wanted or (not records and wanted(prefix + key)):
            are_lists = {type(value) for value in found if value is not None} == {list}
            schema[key] = pl.List(pl.String) if are_lists else pl.String
    return schema


def _flattened(frame: pl.DataFrame, prefix: str = "") -> Iterator[pl.Series]:
    for column in frame:
        if column.dtype == pl.Struct:
            yield from _flattened(column.struct.unnest(), f"{prefix}{column.name}.")
        elif column.dtype == pl.List and not (column.list.len() > 1).any():
            yield column.list.first().alias(prefix + column.name)
        else:
            yield column.alias(prefix + column.name)
