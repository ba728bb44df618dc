"""From a table with one row per click to its clicks in order, cut into sessions."""

import polars as pl

from ...support.words import counted
from ..recipe import Recipe
from ..series import in_another_file
from .columns import Roles, described
from .keys import with_owners, within_files
from .table import Table, labels
from .times import click_times

# The start of the names that channels have among the columns of the clicks.
CHANNEL = "channel "

_PAUSE = pl.col("time").diff()
_SAME_OWNER = pl.col("owner") == pl.col("owner").shift()


def long_clicks(table: Table, recipe: Recipe, roles: Roles) -> tuple[Table, pl.DataFrame]:
    """The rows that are used, and their clicks: ``session``, ``page``, ``row`` in that table."""
    table, clicks = with_owners(_without_repeats(table, roles), roles)
    clicks = clicks.with_row_index("row").with_columns(page=labels(table.cells[roles["page"][0]]))
    for name in map(table.column, recipe.channels):
        clicks = clicks.with_columns(labels(table.cells[name]).alias(CHANNEL + name))
        roles.setdefault("channel", []).append(name)
    if "order" in roles:
        clicks = clicks.with_columns(order=table.required_numbers(roles["order"][0]))
    if "time" in roles:
        clicks = clicks.with_columns(time=click_times(table, roles["time"], recipe.time_format))
    # The text of the times is the largest thing held, and sorting can use its room.
    for name in set(roles.get("time", ())) - set(described(table, recipe)):
        if sum(name in names for names in roles.values()) == 1:
            table.cells.drop_in_place(name)
    clicks = within_files(table, clicks)
    clicks = _in_order(clicks)
    is_newest_first = "time" in clicks and _is_newest_first(clicks)
    if is_newest_first:
        table.notes.append("The rows run newest first, so those of one time are read backwards.")
        clicks = _in_order(clicks.reverse())
    starts = ~_SAME_OWNER
    timeout = recipe.timeout
    if n_uncut := int(clicks["uncut"].sum()):
        starts |= pl.col("uncut") & (_PAUSE.dt.total_microseconds() > timeout * 1e6)
        note = f"A user's pause of over {timeout:g} s ends a session"
        if "session" in roles:
            note += f", among the {counted(n_uncut, 'click')} without a true session id"
        table.notes.append(f"{note}.")
    clicks = clicks.with_columns(session=starts.fill_null(True).cum_sum())
    clicks = by_start(clicks) if n_uncut or is_newest_first else clicks
    return table, clicks.drop("owner")


def _in_order(clicks: pl.DataFrame) -> pl.DataFrame:
    # Sorting by one key at a time needs far less memory.
    for key in ("order", "time", "owner"):
        if key in clicks and not clicks[key].is_sorted():
            clicks = clicks.sort(key, maintain_order=True)
    return clicks


def by_start(clicks: pl.DataFrame) -> pl.DataFrame:
    keys = ["time", "row"] if clicks["time"].dtype == pl.Datetime else ["row"]
    return clicks.sort(pl.col(keys).first().over("session"), maintain_order=True)


def _without_repeats(table: Table, roles: Roles) -> Table:
    """Exports may overlap, and trackers send an event again when in doubt, under the same id."""
    if table.files is not None and "time" in roles:
        is_repeat = in_another_file(table.cells.select(~pl.selectors.nested()), table.files)
        table = table.without(is_repeat, "the same line in another file")
    if "event_id" in roles:
        used = pl.struct({name for names in roles.values() for name in names})
        again = ~used.is_first_distinct() & pl.col(roles["event_id"][0]).is_not_null()
        table = table.without(table.cells.select(again).to_series(), "the same event again")
    return table


def _is_newest_first(clicks: pl.DataFrame) -> bool:
    """Whether later clicks stand higher in the table. ``clicks`` are sorted by owner and time."""
    higher = (pl.col("row").diff() < 0).filter(_SAME_OWNER & (_PAUSE.to_physical() > 0))
    if (share := clicks.select(higher.mean()).item()) is not None:
        return share > 0.75
    times = clicks.sort("row")["time"]
    return times.is_sorted(descending=True) and not times.is_sorted()
