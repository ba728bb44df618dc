"""JSON lines as a table, with dotted names for the keys of nested objects."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl

from ...support.words import counted
from .table import Table

_SAMPLE = 1000
_LOG_SAMPLE = 50
_PIECE = 500

Wanted: TypeAlias = Callable[[str], object] | None


def json_table(
    text: pl.Series, name: str | Path, expected: Iterable[str] = (), wanted: Wanted = None
) -> Table:
    """Trimmed lines that are JSON objects, as a table of text. The others are blank or rejected.

    The keys are those of lines spread over the whole, and of the first line with each of the
    ``expected`` names. A column of lists stays one only if some list has several values.
    A log gives ``wanted``, a test of a column's name, and the other columns are not decoded.
    """
    is_good = text.str.starts_with("{") & text.str.ends_with("}")
    try:
        cells = _decode(text.filter(is_good), expected, wanted)
    except (pl.exceptions.ComputeError, ValueError):
        # Checking each line by itself is slow, so it waits until one is known to be broken.
        is_good &= text.str.json_path_match("$").is_not_null()
        cells = _decode(text.filter(is_good), expected, wanted)
    table = Table(name, cells, is_good.arg_true() + 1, int((text == "").sum()))
    broken = (~is_good & (text != "")).arg_true() + 1
    table.left_out["rejected"] = len(broken)
    if len(broken):
        count = counted(len(broken), "line")
        table.notes.append(f"{Path(name).name} has {count} of broken JSON, from line {broken[0]}.")
    return table


def _decode(objects: pl.Series, expected: Iterable[str], wanted: Wanted) -> pl.DataFrame:
    sample = objects.gather_every(len(objects) // (_LOG_SAMPLE if wanted else _SAMPLE) + 1)
    keys = [f'(?i){pl.escape_regex(column.split(".")[-1])}" *:' for column in expected]
    if absent := [key for key in keys if not sample.str.contains(key).any()]:
        rare = objects.filter(objects.str.contains("|".join(absent)))
        sample = pl.concat([sample, *(rare.filter(rare.str.contains(k)).head(1) for k in absent)])
    if not (schema := _schema(map(json.loads, sample), wanted)):
        return pl.DataFrame(height=len(objects))
    try:
        # Twice as fast in pieces that fit the processor's cache.
        pieces = (objects.slice(at, _PIECE) for at in range(0, len(objects), _PIECE))
        decoded = pl.concat(piece.str.json_decode(pl.Struct(schema)) for piece in pieces)
        nested = decoded.struct.unnest().rechunk()
    except pl.exceptions.ComputeError:  # a key holds an object in one line and text in another
        nested = pl.read_ndjson("\n".join(objects).encode(), schema=schema, ignore_errors=True)
    if len(nested) != len(objects):
        raise ValueError("A line holds several JSON objects.")
    return pl.DataFrame(dict(_flattened(nested)))


def _schema(objects: Iterable[dict[str, Any]], wanted: Wanted, prefix: str = "") -> dict[str, Any]:
    """Every value as text, since one key may hold a number in one line and a word in the next."""
    values = defaultdict(list)
    for record in objects:
        for key, value in record.items():
            values[key].append(value)
    schema: dict[str, Any] = {}
    for key, found in values.items():
        records = [value for value in found if isinstance(value, dict)]
        if inner := _schema(records, wanted, f"{prefix}{key}."):
            schema[key] = pl.Struct(inner)
        elif not wanted or (not records and wanted(prefix + key)):
            are_lists = set(map(type, found)) - {type(None)} == {list}
            schema[key] = pl.List(pl.String) if are_lists else pl.String
    return schema


def _flattened(frame: pl.DataFrame, prefix: str = "") -> Iterator[tuple[str, pl.Series]]:
    for column in frame:
        name = prefix + column.name
        if column.dtype == pl.Struct:
            yield from _flattened(column.struct.unnest(), f"{name}.")
        elif column.dtype == pl.List and (column.list.len() <= 1).all():
            yield name, column.list.first()
        else:
            yield name, column
