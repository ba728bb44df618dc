"""From a table with one row per click to its clicks in order, cut into sessions."""

import polars as pl
from polars import col

from ...support.words import counted
from ..recipe import Recipe
from ..series import PAUSE, changes, in_another_file, seconds
from .columns import ROLES, named_columns
from .keys import owners, within_files
from .table import Table, labels
from .times import click_times

# The start of the names that channels have among the columns of the clicks.
CHANNEL = "channel "


def long_clicks(table: Table, recipe: Recipe) -> pl.DataFrame:
    """The clicks, each with its ``session``, its ``page`` and its ``row`` in what is left."""
    _drop_repeats(table, recipe)
    clicks = owners(table, recipe).with_row_index("row")
    channels = {CHANNEL + table.column(name): labels(table[name]) for name in recipe.channels}
    clicks = clicks.with_columns(page=labels(table[recipe.page[0]]), **channels)
    if recipe.order:
        clicks = clicks.with_columns(order=table.required_numbers(*recipe.order))
    if recipe.time:
        clicks = clicks.with_columns(time=click_times(table, recipe))
    # The text of the times is the largest thing held, and sorting can use its room.
    for name in recipe.time:
        if named_columns(recipe).count(name) == 1:
            table.cells.drop_in_place(name)
    clicks = _in_order(within_files(table, clicks))
    is_newest_first = recipe.time and _is_newest_first(clicks)
    if is_newest_first:
        table.notes.append("The rows run newest first, so those of one time are read backwards.")
        clicks = _in_order(clicks.reverse())
    starts = changes("owner")
    if n_uncut := int(clicks["uncut"].sum()):
        starts |= col.uncut & (seconds(PAUSE) > recipe.timeout)
        note = f"A user's pause of over {recipe.timeout:g} s ends a session"
        if recipe.session:
            note += f", among the {counted(n_uncut, 'click')} without a true session id"
        table.notes.append(f"{note}.")
    clicks = clicks.with_columns(session=starts.cum_sum()).drop("owner")
    return by_start(clicks) if n_uncut or is_newest_first else clicks


def _in_order(clicks: pl.DataFrame) -> pl.DataFrame:
    # Sorting by one key at a time needs far less memory.
    for key in ("order", "time", "owner"):
        if key in clicks and not clicks[key].is_sorted():
            clicks = clicks.sort(key, maintain_order=True)
    return clicks


def by_start(clicks: pl.DataFrame) -> pl.DataFrame:
    keys = ["time", "row"] if clicks["time"].dtype == pl.Datetime else ["row"]
    return clicks.sort(col(keys).first().over("session"), maintain_order=True)


def _drop_repeats(table: Table, recipe: Recipe) -> None:
    """Exports may overlap, and trackers send an event again when in doubt, under the same id."""
    if table.files is not None and recipe.time:
        is_repeat = in_another_file(table.cells.select(~pl.selectors.nested()), table.files)
        table.drop(is_repeat, "the same line in another file")
    if recipe.event_id:
        used = table.cells.select({name for role in ROLES for name in getattr(recipe, role)})
        is_first = used.to_struct().is_first_distinct()
        table.drop(~is_first & table[recipe.event_id[0]].is_not_null(), "the same event again")


def _is_newest_first(clicks: pl.DataFrame) -> bool:
    """Whether later clicks stand higher in the table. ``clicks`` are sorted by owner and time."""
    higher = (col.row.diff() < 0).filter(~changes("owner"), seconds(PAUSE) > 0)
    if (share := clicks.select(higher.mean()).item()) is not None:
        return bool(share > 0.75)
    times = clicks.sort("row")["time"]
    return times.is_sorted(descending=True) and not times.is_sorted()
