"""From a table with one row per click to its clicks in order, cut into sessions."""

import polars as pl

from ...support.notes import Option, Refusal
from ...support.words import counted
from .columns import Columns, Roles, as_names
from .keys import with_owners, within_files
from .table import Table, labels
from .times import click_times

# The start of the names that channels have among the columns of the clicks.
CHANNEL = "channel "

_PAUSE = pl.col("time").diff()
_SAME_OWNER = pl.col("owner") == pl.col("owner").shift()


def long_clicks(
    table: Table, columns: Columns, roles: Roles, timeout: float | None
) -> tuple[Table, pl.DataFrame]:
    """The rows that are used, and their clicks: ``session``, ``page``, ``row`` in that table."""
    table, clicks = with_owners(_without_repeats(table), roles)
    clicks = clicks.with_row_index("row").with_columns(page=labels(table.cells[roles["page"][0]]))
    for name in map(table.column, as_names(columns.channels)):
        clicks = clicks.with_columns(labels(table.cells[name]).alias(CHANNEL + name))
        roles.setdefault("channel", []).append(name)
    if "order" in roles:
        clicks = clicks.with_columns(order=table.required_numbers(roles["order"][0]))
    if "time" in roles:
        clicks = _with_times(table, columns, roles, clicks)
    # The text of the times is the largest thing held, and sorting can use its room.
    for name in set(roles.get("time", ())) - set(map(table.column, columns.kept())):
        if sum(name in names for names in roles.values()) == 1:
            table.cells.drop_in_place(name)
    clicks = within_files(table, clicks)
    clicks = _in_order(clicks)
    is_newest_first = "time" in clicks and _is_newest_first(clicks)
    if is_newest_first:
        table.notes.append("The rows run newest first, so those of one time are read backwards.")
        clicks = _in_order(clicks.reverse())
    starts = ~_SAME_OWNER
    if (n_uncut := int(clicks["uncut"].sum())) and timeout is not None:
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


def _without_repeats(table: Table) -> Table:
    """Trackers send an event again when in doubt, under the same id."""
    for name in table.candidates("event id"):
        # An id that many rows share is the kind of an event.
        if table.cells[name].n_unique() * 2 > len(table.cells):
            again = ~pl.struct(pl.all()).is_first_distinct() & table.cells[name].is_not_null()
            return table.without(table.cells.select(again).to_series(), "the same event again")
    return table


def _with_times(table: Table, columns: Columns, roles: Roles, clicks: pl.DataFrame) -> pl.DataFrame:
    """A column that is only called time may hold anything, such as the time spent on the page."""
    has_order = columns.time is None and "order" in roles and not clicks["uncut"].any()
    try:
        times, roles["time"] = click_times(table, roles["time"], columns.time_format)
    except ValueError:
        # A position may be that of a link in a list.
        is_sure = has_order and (columns.order or roles["order"][0].lower() != "position")
        if columns.time_format or not is_sure:
            raise
        return _without_times(table, roles, clicks)
    timed = clicks.with_columns(time=times)
    if times.dtype != pl.Duration:
        return timed
    if "session" not in roles and not columns.time_format and (dates := table.candidates("date")):
        raise Refusal(
            f"In {table.name}, {roles['time'][0]!r} could be seconds or a time of day. Give ",
            Option("time_format", "s"),
            f"; or name {dates[0]!r} and it as ",
            Option("time"),
            ", with their ",
            Option("time_format"),
            ".",
        )
    goes_back = (_SAME_OWNER & (_PAUSE.to_physical() < 0)).any()
    if not (has_order and timed.sort("owner", "order", "time").select(goes_back).item()):
        return timed
    if columns.order is None:
        raise Refusal(
            f"In {table.name}, {roles['time'][0]!r} and {roles['order'][0]!r} put the clicks in "
            "different orders. Name the right one, as ",
            Option("time"),
            " or as ",
            Option("order"),
            ".",
        )
    return _without_times(table, roles, clicks)


def _without_times(table: Table, roles: Roles, clicks: pl.DataFrame) -> pl.DataFrame:
    table.notes.append(f"{roles.pop('time')[0]!r} is not used: it is not clearly the clicks' time.")
    return clicks


def _is_newest_first(clicks: pl.DataFrame) -> bool:
    """Whether later clicks stand higher in the table. ``clicks`` are sorted by owner and time."""
    higher = (pl.col("row").diff() < 0).filter(_SAME_OWNER & (_PAUSE.to_physical() > 0))
    if (share := clicks.select(higher.mean()).item()) is not None:
        return share > 0.75
    times = clicks.sort("row")["time"]
    return times.is_sorted(descending=True) and not times.is_sorted()
