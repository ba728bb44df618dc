"""Whose click each row is. No id that stands for nobody may join strangers in one session."""

from typing import Any

import polars as pl
from polars import col

from ...support.notes import Option
from ...support.words import counted, in_words
from ..recipe import Names, Recipe
from ..series import changes
from .table import MISSING_MARKS, Table, encoded, numbered

# What may be wrong with an id. A rounded one still tells some visitors apart, and a placeholder
# says that the row is outside any session.
_ROUNDED, _PLACEHOLDER, _BLANK = 1, 2, 3
_IS_ROUNDED = r"^-?\d([.,]\d+)?[eE]\+(1[1-9]|[2-9]\d)$"
_IS_PLACEHOLDER = r"(?i)^(-1?|\(?(not set|none|unknown|undefined|anonymous)\)?|\\N|0{8}[0-]*)$"
_LONG_PAUSE = pl.duration(minutes=30)
VISITOR = col.person.fill_null(col.address)


def _flaws(distinct: pl.Series) -> pl.Series:
    text = distinct.str.strip_suffix(".0")
    # NA is an id among MZ and NB, and 0 is one among 1 and 2.
    is_code = (text == "NA") & (text.str.contains("^[A-Z]{2}$").sum() > 1)
    is_lone_zero = (text == "0") & ((text.str.len_bytes() <= 3).sum() == 1 < len(text))
    flaw = (
        pl.when((text.is_in(MISSING_MARKS) & ~is_code).fill_null(True))
        .then(_BLANK)
        .when(text.str.contains(_IS_PLACEHOLDER) | is_lone_zero)
        .then(_PLACEHOLDER)
        .otherwise(text.str.contains(_IS_ROUNDED))
    )
    return pl.select(flaw.cast(pl.UInt8)).to_series()


def names_somebody(values: pl.Series) -> bool:
    """Whether any id is sound. The first rows mostly show it."""
    return any(0 in _flaws(encoded(part)[1]) for part in (values.head(1000), values))


def read_ids(table: Table, names: Names) -> pl.DataFrame:
    """Each row's key as a ``number``, its worst ``flaw``, and as ``id`` the number of a sound one.

    Without columns, every key is blank.
    """
    ids = pl.DataFrame(height=len(table.cells))
    number: Any = pl.lit(None, pl.UInt32)
    flaws = []
    for name in names:
        number, distinct = encoded(table[name])
        flaws.append(_flaws(distinct)[number])
        if _ROUNDED in flaws[-1]:
            table.notes.append(f"Ids in {name!r} were rounded, as in 1.74E+12, and name nobody.")
    if len(names) > 1:
        number = numbered(table.cells.select(names))
    ids = ids.with_columns(number=number, flaw=pl.max_horizontal(flaws or _BLANK))
    return ids.with_columns(id=pl.when(col.flaw == 0).then("number"))


def read_visitors(table: Table, recipe: Recipe) -> pl.DataFrame:
    """Numbers for each row's ``person`` and ``address``. ``seen_as`` numbers rounded ids too."""
    return read_ids(table, recipe.user).select(
        person="id",
        seen_as=pl.when(col.flaw <= _ROUNDED).then("number"),
        # Numbered past every person, so that one can stand in for the other.
        address=read_ids(table, recipe.address)["id"] + len(table.cells),
    )


def _varies(other: pl.Expr) -> pl.Expr:
    """Whether a row's ``id`` goes with several values of another column."""
    return ((other.min() < other.max()).over("id") & col.id.is_not_null()).fill_null(False)


def share_with_several(table: Table, keys: Names, others: Names) -> float:
    """The share of rows whose id in the columns ``keys`` goes with several in the ``others``."""
    ids = read_ids(table, keys).with_columns(other=read_ids(table, others)["id"])
    return float(ids.select(_varies(col.other).mean()).item())


def owners(table: Table, recipe: Recipe) -> pl.DataFrame:
    """Each row's ``owner``, and any ``visitor``. The table loses the rows that are nobody's.

    An owner is one session. If it is ``uncut``, it is a visitor's clicks outside any session.
    """
    if not (recipe.user or recipe.address):
        rows = read_ids(table, recipe.session).select(owner="id", uncut=False)
    elif recipe.session:
        rows = _within_users(table, recipe)
    else:
        rows = read_visitors(table, recipe)
        share = rows.select((col.person.is_null() & col.address.is_not_null()).mean()).item()
        if share and recipe.user:
            table.notes.append(
                f"In {share:.0%} of the rows {recipe.user[0]!r} is blank, and the "
                "address stands in for it. People who share one are taken for one visitor."
            )
        rows = rows.select(visitor=VISITOR, owner=VISITOR, uncut=True)
    role = "session" if recipe.session else "user"
    is_lost = rows["owner"].is_null()
    if is_lost.sum() * 2 > len(rows):
        names = in_words(map(repr, recipe.session + recipe.user or recipe.address), "or")
        table.require(
            ~is_lost,
            f"{names} is missing, rounded or a placeholder",
            "Export the ids as text in every row, name other columns as ",
            Option(role),
            ", or choose rows with ",
            Option("keep"),
            ".",
        )
    table.drop(is_lost, f"no {role} id")
    return rows.filter(~is_lost)


def _within_users(table: Table, recipe: Recipe) -> pl.DataFrame:
    """Owners where rows have both a session and a visitor. An id that users share is each one's."""
    rows = read_visitors(table, recipe).hstack(read_ids(table, recipe.session))
    rows = rows.with_columns(shared=_varies(col.seen_as))
    if n_shared := rows.filter("shared")["id"].n_unique():
        table.notes.append(
            f"Session ids count within each user: {counted(n_shared, 'id')} had several users."
        )
    is_own = col.id.is_not_null() & ~col.shared
    # A visitor may log in halfway through a session.
    rows = rows.with_columns(pl.when(is_own).then(col.person.min().over("id")).otherwise("person"))
    uncut = col.flaw.is_in([_ROUNDED, _PLACEHOLDER]) & VISITOR.is_not_null() & bool(recipe.time)
    is_owned = is_own | uncut | (col.shared & col.person.is_not_null())
    keys = numbered(rows.select("id", pl.when(~is_own).then(VISITOR)))
    return rows.select(visitor=VISITOR, owner=pl.when(is_owned).then(keys), uncut=uncut)


def within_files(table: Table, clicks: pl.DataFrame) -> pl.DataFrame:
    """Clicks with an ``owner`` for each file, if the session ids begin anew in each."""
    if table.files is None:
        return clicks
    # A session that is spread over files goes on in each where it stopped in the one before.
    before = col.last.shift()
    if "order" in clicks:
        rank, goes_on = col.order, col.first > before
    elif "time" in clicks:
        rank, goes_on = col.time, col.first.is_between(before, before + _LONG_PAUSE)
    else:
        rank, goes_on = col.row, col.first == before + 1
    marked = clicks.with_columns(file=pl.when(~col.uncut).then(table.files))
    parts = marked.group_by("owner", "file").agg(first=rank.min(), last=rank.max()).drop_nulls()
    n_anew = len(parts.sort("owner", "first").filter(~changes("owner"), ~goes_on))
    if n_anew * 2 <= len(parts) - max(parts["file"].unique_counts(), default=0):
        return clicks
    table.notes.append("Session ids begin anew in each file, and so count within their file.")
    return clicks.with_columns(owner=numbered(marked["owner", "file"]))
