"""From raw fields to requests, in a cheap step for every line and a costly one for those kept."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import polars as pl
from polars import col

from ..names import best_first, plain_name
from ..recipe import Recipe
from ..series import per_value
from ..times import UTC
from .addresses import bare_address, origin

_HEADERS = ["purpose", "destination", "response_type", "request_source"]
_TEXTS = ["referrer", "user_agent", "user", "cookie", "host", "forwarded_for"]
SCHEMA: dict[Any, Any] = {
    "time": UTC,
    **dict.fromkeys(["client", "method", "path", "query"], pl.String),
    "status": pl.Int16,
    **dict.fromkeys([*_TEXTS, "format", *_HEADERS], pl.String),
    "logs_referrer": pl.Boolean,
    "file_number": pl.Int32,
}
_ALIASES = {"agent": "user_agent", "address": "client", "referer": "referrer"}
_FIELDS = {plain_name(name): name for name in SCHEMA} | _ALIASES
ORIGIN = r"^[a-zA-Z][a-zA-Z0-9+.-]*://[^/?#]*/?"


class Reading:
    """A recipe, and what reading by it has come across.

    ``own`` are the columns that filters name, other than fields, by the names that carry them.
    ``columns`` are those that were taken for each field.
    """

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.own = {carried(name): name for name in recipe.filtered if not field_of(name)}
        self.formats: set[str] = set()
        self.time_formats: set[str | None] = set()
        self.columns: dict[str, set[str]] = defaultdict(set)
        self.rejects: list[pl.DataFrame] = []
        self.n_skipped = 0
        self.is_forwarded = False

    @property
    def fields(self) -> dict[str, tuple[str, ...]]:
        return {role: tuple(best_first(role, self.columns[role])) for role in sorted(self.columns)}

    def completed(self, recipe: Recipe) -> Recipe:
        """A recipe with the formats, columns and spelling of times that were found."""
        if recipe.format:
            return recipe
        # Servers' own spellings of a time may stand side by side, and cannot be mistaken.
        if len(self.time_formats) == 1:
            recipe = replace(recipe, time_format=next(iter(self.time_formats)))
        return replace(recipe, format=tuple(sorted(self.formats)), fields=self.fields)

    def accounted(
        self, lines: pl.DataFrame, requests: pl.DataFrame, reason: pl.Expr
    ) -> pl.DataFrame:
        """The requests in order, with their files. The lines that gave none are rejected."""
        self.rejects.append(unread(lines, requests).select("file_number", "line", reason=reason))
        if not requests["row"].is_sorted():
            requests = requests.sort("row")
        files = lines["file_number"].gather(requests["row"])
        return requests.with_columns(col.file_number.fill_null(files)).drop("row")

    def decode(self, requests: pl.DataFrame) -> pl.DataFrame:
        """Finish raw requests, with nulls for dashes and one bare address as the client.

        That is the peer, or the origin of a list: one in its place, or if asked the forwarded one.
        """
        requests = requests.with_columns(
            col.user.str.strip_prefix('""'), pl.when(col.cookie != "REDACTED").then("cookie")
        ).with_columns(or_null(col("client", "query", *_TEXTS, *_HEADERS)))
        if requests["forwarded_for"].count():
            self.is_forwarded = True
        is_listed = col.forwarded_for.is_not_null() & (col.client.is_null() | self.recipe.forwarded)
        chain = pl.concat_str("forwarded_for", "client", separator=",", ignore_nulls=True)
        clients = requests.select(pl.when(is_listed).then(chain).otherwise("client")).to_series()
        return requests.with_columns(client=per_value(bare_address(clients), origin, ","))


def field_of(column: str) -> str | None:
    """The field of a request that a filter's column stands for, if any."""
    return _FIELDS.get(plain_name(column))


def carried(column: str) -> str:
    """The name under which a filter's column is carried through the cleaning."""
    return f"filter {column}"


def unread(lines: pl.DataFrame, requests: pl.DataFrame) -> pl.DataFrame:
    if len(requests) == len(lines):
        return lines.clear()
    return lines.filter(~col.row.is_in(requests["row"].implode()))


def as_requests(fields: pl.DataFrame, name: str, reading: Reading) -> pl.DataFrame:
    """``row``, ``SCHEMA`` and the ``own`` columns, with just what tells an asset decoded.

    ``time`` is already parsed. A row whose time or status is none is left out.
    """
    logs_referrer = (col.logs_referrer.str.to_lowercase() == "true").fill_null("referrer" in fields)
    if "request" in fields:
        method, target = fields["request"].str.splitn(" ", 2).struct.unnest()
        fields = fields.with_columns(
            method=pl.when(target.is_not_null()).then(method), target=_without_protocol(target)
        )
    absent = {*SCHEMA, *reading.own, "target"}.difference(fields.columns)
    fields = fields.with_columns(**dict.fromkeys(absent, pl.lit(None, pl.String)))
    target = fields["target"]
    if not target.str.starts_with("/").all():
        in_url = target.str.extract(r"^[a-zA-Z]+://(?:[^/?#]*@)?([^/?#]+)")
        fields = fields.with_columns(col.host.fill_null(in_url))
        target = target.str.replace(ORIGIN, "/")
    path, query = target.str.splitn("?", 2).struct.unnest()
    has_status = col.status.cast(pl.Int16, strict=False).is_not_null()
    requests = (
        fields.with_columns(logs_referrer, path=path, query=pl.coalesce(query, "query"))
        .filter(col.time.is_not_null(), has_status | or_null(col.status).is_null())
        .with_columns(or_null(col("path", "method")), col.format.fill_null(name))
        .select("row", *SCHEMA, *reading.own)
        .cast(SCHEMA, strict=False)
    )
    if len(requests):
        reading.formats.add(name)
    return requests


def _without_protocol(target: pl.Series) -> pl.Series:
    path, protocol = target.str.splitn(" ", 2).struct.unnest()
    spaced = (~protocol.str.starts_with("HTTP/")).arg_true()
    return path.scatter(spaced, target[spaced].str.replace(r" +HTTP/[0-9.]+$", ""))


def or_null(text: pl.Expr) -> pl.Expr:
    return pl.when((text != "-") & (text != "")).then(text)
