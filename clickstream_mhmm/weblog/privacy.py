"""The one rule of privacy: nothing is named in an output unless five visitors share it."""

import polars as pl
from polars import col

from ..sequences import Sequences
from ..support.notes import Note, Option

MANY_VISITORS = 5
OTHER = "Other"
_MUCH = 0.1
# An e-mail or network address, a long number or a token.
_NO_PLAIN_WORD = r"@|%40|\d\.\d+\.\d|\d{5}|\d\pL+\d|\w{20}"


def shared_values(values: pl.Series, visitors: pl.Series) -> pl.Series:
    """The distinct values that enough visitors have."""
    pairs = pl.DataFrame({"value": values, "visitor": visitors}).drop_nulls().unique()
    return pairs.group_by("value").len().filter(col.len >= MANY_VISITORS)["value"]


def nameable(values: pl.Series, visitors: pl.Series) -> pl.Series:
    """The distinct paths, or parts of paths, that an output may show.

    An input with fewer than five visitors in all, such as an example, would be left with none.
    There, plain words may be shown.
    """
    if visitors.n_unique() >= MANY_VISITORS:
        return shared_values(values, visitors)
    distinct = values.unique().drop_nulls()
    return distinct.filter(~distinct.cast(str).str.contains(_NO_PLAIN_WORD))


def pooled(paths: pl.Series, visitors: pl.Series) -> pl.Series:
    """The paths as text, with ``OTHER`` in place of those that an output may not show."""
    is_hidden = ~paths.is_in(nameable(paths, visitors).implode())
    return paths.cast(str).set(is_hidden.fill_null(False), OTHER)


def pooling_notes(sessions: Sequences) -> list[str]:
    """A note if many clicks have no area of their own."""
    share = sessions.symbol_counts().get(OTHER, 0) / (sessions.n_observed or 1)
    fact = (
        f"{share:.0%} of the clicks count as {OTHER}: their paths are rare, or shared by fewer "
        "than five visitors. To give them areas, write rules for "
    )
    return [Note(fact, Option("areas"), ".")] if share >= _MUCH else []
