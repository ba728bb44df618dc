"""Whose click each row is. No id that stands for nobody may join strangers in one session."""

import polars as pl

from ...support.notes import Option
from ...support.words import counted, in_words
from .columns import Roles
from .table import MISSING_MARKS, Table, numbered

_PLACEHOLDER = r"(?i)^(-1?|\(?(not set|none|unknown|undefined|anonymous)\)?|\\N|0{8}[0-]*)$"
_ROUNDED = r"^-?\d([.,]\d+)?[eE]\+(1[1-9]|[2-9]\d)$"
_LONG_PAUSE = pl.duration(minutes=30)


def read_ids(table: Table, names: list[str]) -> pl.DataFrame:
    """Each row's key as a ``number``, and if it is ``blank``, ``rounded`` or a ``placeholder``.

    The ``id`` is the number of a key that is none of these.
    """
    parts = []
    for name in names:
        number, distinct = numbered(table.cells.select(name))
        text = pl.first().cast(pl.String).str.strip_suffix(".0")
        # NA is an id among MZ and NB, and 0 is one among 1 and 2.
        is_code = (text == "NA") & (text.str.contains("^[A-Z]{2}$").sum() > 1)
        is_lone_zero = (text == "0") & ((text.str.len_bytes() <= 3).sum() == 1) & (pl.len() > 1)
        kinds = distinct.to_frame().select(
            blank=(text.is_in(MISSING_MARKS) & ~is_code).fill_null(True),
            placeholder=(text.str.contains(_PLACEHOLDER) | is_lone_zero).fill_null(False),
            rounded=text.str.contains(_ROUNDED).fill_null(False),
        )
        if kinds["rounded"].any():
            table.notes.append(f"Ids in {name!r} were rounded, as in 1.74E+12, and name nobody.")
        parts.append(kinds[number].with_columns(number=number))
    ids = parts[0]
    if len(parts) > 1:
        numbers = pl.DataFrame([part["number"].alias(str(at)) for at, part in enumerate(parts)])
        flags = {kind: pl.any_horizontal(part[kind] for part in parts) for kind in kinds.columns}
        ids = ids.with_columns(number=numbered(numbers)[0], **flags)
    return ids.with_columns(id=pl.when(~pl.any_horizontal(kinds.columns)).then("number"))


def read_visitors(table: Table, roles: Roles) -> pl.DataFrame:
    """Numbers for each row's ``person`` and ``address``. ``seen_as`` numbers rounded ids too."""
    found = pl.DataFrame(height=len(table.cells)).with_columns(
        pl.lit(None, pl.UInt32).alias(name) for name in ("person", "seen_as", "address")
    )
    if "user" in roles:
        ids = read_ids(table, roles["user"])
        seen_as = pl.when(~pl.any_horizontal("blank", "placeholder")).then("number")
        found = found.with_columns(ids.select(person="id", seen_as=seen_as))
    if "address" in roles:
        # Numbered past every person, so that one can stand in for the other.
        found = found.with_columns(address=read_ids(table, roles["address"])["id"] + len(found))
    return found


def _varies(column: str) -> pl.Expr:
    """Whether a row's ``id`` goes with several values of a column."""
    varies = (pl.col(column).min() < pl.col(column).max()).over("id") & pl.col("id").is_not_null()
    return varies.fill_null(False)


def has_several(table: Table, keys: list[str], others: list[str]) -> pl.Series:
    """Whether each row's id in the columns ``keys`` goes with several ids in the ``others``."""
    ids = read_ids(table, keys).with_columns(other=read_ids(table, others)["id"])
    return ids.select(_varies("other")).to_series()


def with_owners(table: Table, roles: Roles) -> tuple[Table, pl.DataFrame]:
    """The rows that belong to someone, and for each its ``visitor`` and its ``owner``.

    An owner is one session. If it is ``uncut``, it is a visitor's clicks outside any session.
    """
    rows = read_visitors(table, roles)
    person = pl.col("person")
    visitor = pl.coalesce("person", "address")
    if "session" not in roles:
        n_blank = len(rows.filter(person.is_null(), pl.col("address").is_not_null()))
        if n_blank and "user" in roles:
            table.notes.append(
                f"In {n_blank / len(rows):.0%} of the rows {roles['user'][0]!r} is blank, and the "
                "address stands in for it. People who share one are taken for one visitor."
            )
        rows = rows.select(visitor=visitor, owner=visitor, uncut=True)
        return _owned(table, rows, roles.get("user") or roles["address"], "user")
    rows = rows.hstack(read_ids(table, roles["session"]))
    if not roles.keys() & {"user", "address"}:
        return _owned(table, rows.select(owner="id", uncut=False), roles["session"], "session")
    rows = rows.with_columns(shared=_varies("seen_as"))
    if n_shared := rows.filter("shared")["id"].n_unique():
        table.notes.append(
            f"Session ids count within each user: {counted(n_shared, 'id')} had several users."
        )
    is_own = pl.col("id").is_not_null() & ~pl.col("shared")
    # A visitor may log in halfway through a session.
    rows = rows.with_columns(person=pl.when(is_own).then(person.min().over("id")).otherwise(person))
    uncut = pl.col("id").is_null() & ~pl.col("blank") & visitor.is_not_null() & ("time" in roles)
    is_owned = is_own | uncut | (pl.col("shared") & person.is_not_null())
    keys = rows.select("id", within=pl.when(~is_own).then(visitor))
    rows = rows.select(
        visitor=visitor, owner=pl.when(is_owned).then(numbered(keys)[0]), uncut=uncut
    )
    return _owned(table, rows, roles["session"] + roles.get("user", []), "session")


def _owned(
    table: Table, rows: pl.DataFrame, names: list[str], role: str
) -> tuple[Table, pl.DataFrame]:
    is_lost = rows["owner"].is_null()
    if is_lost.sum() * 2 > len(rows):
        table.require(
            ~is_lost,
            f"{in_words(map(repr, names), 'or')} is missing, rounded or a placeholder",
            "Export the ids as text in every row, name other columns as ",
            Option(role),
            ", or choose rows with ",
            Option("keep"),
            ".",
        )
    return table.without(is_lost, f"no {role} id"), rows.filter(~is_lost)


def within_files(table: Table, clicks: pl.DataFrame) -> pl.DataFrame:
    """Clicks with an ``owner`` for each file, if the session ids begin anew in each."""
    if table.files is None:
        return clicks
    ranked_by = next((name for name in ("order", "time") if name in clicks), None)
    rank = pl.col(ranked_by or "row")
    marked = clicks.with_columns(file=table.files).filter(~pl.col("uncut"))
    parts = marked.group_by("owner", "file").agg(first=rank.min(), last=rank.max())
    parts = parts.sort("owner", "first")
    # A session that is spread over files goes on in each where it stopped in the one before.
    first = pl.col("first")
    before = pl.col("last").shift()
    goes_on = {
        "order": first > before,
        "time": first.is_between(before, before + _LONG_PAUSE),
        None: first == before + 1,
    }[ranked_by]
    n_anew = len(parts.filter(pl.col("owner") == pl.col("owner").shift(), ~goes_on))
    largest = max(parts["file"].unique_counts(), default=0)
    if n_anew * 2 <= len(parts) - largest:
        return clicks
    table.notes.append("Session ids begin anew in each file, and so count within their file.")
    keys = clicks.select("owner", file=pl.when(~pl.col("uncut")).then(table.files))
    return clicks.with_columns(owner=numbered(keys)[0])
