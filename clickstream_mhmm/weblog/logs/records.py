"""From raw fields to requests, in a cheap step for every line and a costly one for those kept."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from urllib.parse import unquote

import polars as pl

from ..names import best_first, plain_name
from ..recipe import Recipe
from ..series import per_value
from ..times import UTC
from .addresses import ADDRESSES, bare_address, origins

_HEADERS = ["purpose", "destination", "response_type", "request_source"]
SCHEMA = pl.Schema(
    {
        "time": UTC,
        **dict.fromkeys(["client", "method", "path", "query"], pl.String()),
        "status": pl.Int16(),
        **dict.fromkeys(["referrer", "user_agent", "user", "cookie"], pl.String()),
        **dict.fromkeys(["host", "forwarded_for", "format", *_HEADERS], pl.String()),
        "logs_referrer": pl.Boolean(),
        "file_number": pl.Int32(),
    }
)
_ALIASES = {"agent": "user_agent", "address": "client", "referer": "referrer"}
_FIELDS = {plain_name(name): name for name in SCHEMA} | _ALIASES
# Before decoding. ``logged_as`` says whose escapes to undo: a table's ``format`` may be another.
RAW_SCHEMA = pl.Schema({"line": pl.Int64(), "logged_as": pl.String(), **SCHEMA})
ORIGIN = r"^[a-zA-Z][a-zA-Z0-9+.-]*://[^/?#]*"
REJECTED = pl.Schema({"file": pl.String(), "line": pl.Int64(), "reason": pl.String()})
# Quoted anywhere among the extra fields, or bare as the first of them.
_FORWARDED = rf'(?:^ | ")({ADDRESSES})(?:[ "]|$)'
_ESCAPE = re.compile(rb"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}(?:\\u[0-9a-fA-F]{4})*|[\\\"/tnr])")


class Block(NamedTuple):
    """Part of a file: its requests, not yet decoded, and the lines that are none."""

    requests: pl.DataFrame
    rejects: pl.DataFrame
    n_skipped: int


@dataclass
class Reading:
    """A recipe, and what reading by it has come across.

    ``found`` gathers pairs such as ``("formats", "combined")`` and ``("client", "remote_addr")``:
    an entry of the recipe or a field of a request, and what was taken for it.
    """

    recipe: Recipe
    found: set[tuple[str, str]] = field(default_factory=set)
    rejected: pl.DataFrame = field(default_factory=REJECTED.to_frame)
    n_skipped: int = 0
    notes: list[str] = field(default_factory=list)

    @property
    def own(self) -> dict[str, str]:
        """The columns that filters name, other than fields, by the names that carry them."""
        return {carried(name): name for name in self.recipe.filtered if not field_of(name)}

    def completed(self, recipe: Recipe) -> Recipe:
        """A recipe with the formats, columns and spelling of times that were found."""
        if recipe.format:
            return recipe
        found: dict[str, list[str]] = {}
        for entry, value in sorted(self.found):
            found.setdefault(entry, []).append(value)
        formats = tuple(found.pop("formats", ()))
        # Servers' own spellings of a time may stand side by side, and cannot be mistaken.
        spellings = found.pop("time_format", [])
        time_format = spellings[0] if len(spellings) == 1 else recipe.time_format
        fields = {role: tuple(best_first(role, names)) for role, names in found.items()}
        return replace(recipe, format=formats, time_format=time_format, fields=fields)


def field_of(column: str) -> str | None:
    """The field of a request that a filter's column stands for, if any."""
    return _FIELDS.get(plain_name(column))


def carried(column: str) -> str:
    """The name under which a filter's column is carried through the cleaning."""
    return f"filter {column}"


def unescape(text: str) -> str:
    """Undo the backslash escapes of Apache, nginx and JSON."""

    def character(match: re.Match[bytes]) -> bytes:
        code = match[1].decode()
        if code[0] == "x":
            return bytes.fromhex(code[1:])
        if code[0] == "u":
            return str(json.loads(f'"\\{code}"')).encode(errors="replace")
        return {"t": "\t", "n": "\n", "r": "\r"}.get(code, code).encode()

    return _ESCAPE.sub(character, text.encode()).decode(errors="replace")


def as_requests(fields: pl.DataFrame, name: str, reading: Reading) -> pl.DataFrame:
    """``RAW_SCHEMA`` and the ``own`` columns, with just what tells a page from an asset decoded.

    ``time`` is already parsed. A row whose time or status is none is left out.
    """
    own = reading.own
    logs_referrer = pl.col("logs_referrer").str.to_lowercase() == "true"
    logs_referrer = logs_referrer.fill_null("referrer" in fields)
    if "request" in fields:
        request = pl.col("request").str.splitn(" ", 2).struct
        fields = fields.with_columns(request.rename_fields(["method", "target"])).unnest("request")
        fields = fields.with_columns(
            method=pl.when(pl.col("target").is_not_null()).then("method"),
            target=_without_protocol(fields["target"]),
        )
    if "rest" in fields:
        fields = fields.with_columns(forwarded_for=pl.col("rest").str.extract(_FORWARDED))
    fields = fields.with_columns(
        pl.lit(None, pl.String).alias(name)
        for name in (*SCHEMA, *own, "target")
        if name not in fields
    ).cast({"time": UTC})
    file_number = pl.col("file_number").cast(pl.Int32, strict=False)
    fields = fields.with_columns(logs_referrer, file_number)
    target = fields["target"]
    if not target.str.starts_with("/").all():
        in_url = target.str.extract(r"^[a-zA-Z]+://(?:[^/?#]*@)?([^/?#]+)")
        fields = fields.with_columns(host=pl.coalesce("host", in_url))
        target = target.str.replace(ORIGIN + "/?", "/")
    path, query = target.str.splitn("?", 2).struct.unnest()
    status = pl.col("status").cast(pl.Int16, strict=False)
    usable = pl.col("time").is_not_null() & (
        status.is_not_null() | or_null(pl.col("status")).is_null()
    )
    log_format = pl.col("format").fill_null(name)
    requests = (
        fields.with_columns(path=path, query=pl.coalesce(query, "query"), usable=usable)
        .with_columns(or_null(pl.col("path", "method")), status, format=log_format)
        .filter("usable")
        .select("line", pl.lit(name).alias("logged_as"), *SCHEMA, *own)
    )
    if len(requests):
        reading.found.add(("formats", name))
    return requests


def _without_protocol(target: pl.Series) -> pl.Series:
    path, protocol = target.str.splitn(" ", 2).struct.unnest()
    spaced = (~protocol.str.starts_with("HTTP/")).arg_true()
    return path.scatter(spaced, target[spaced].str.replace(r" +HTTP/[0-9.]+$", ""))


def or_null(text: pl.Expr) -> pl.Expr:
    return pl.when((text != "-") & (text != "")).then(text)


def in_file_order(parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    requests = pl.concat(parts)
    return requests if requests["line"].is_sorted() else requests.sort("line")


def decode(requests: pl.DataFrame, forwarded: bool) -> pl.DataFrame:
    """Finish raw requests: nulls for dashes, bare addresses, unescaped text."""
    names = requests["logged_as"].unique().to_list() or ["table"]
    parts = (_decode(requests.filter(logged_as=name), name, forwarded) for name in names)
    return in_file_order(parts).drop("line", "logged_as")


def _decode(requests: pl.DataFrame, name: str, forwarded: bool) -> pl.DataFrame:
    texts = ["referrer", "user_agent", "user", "cookie"]
    agent = pl.col("user_agent")
    if name == "iis":
        unquoted = agent.str.strip_prefix('"').str.strip_suffix('"').str.replace_all('""', '"')
        spaced = agent.str.replace_all("+", " ", literal=True)
        is_quoted = agent.str.starts_with('"')
        requests = requests.with_columns(
            (
                pl.when(is_quoted).then(unquoted).otherwise(spaced)
                if requests.select(is_quoted.any()).item()
                else spaced
            ).alias("user_agent"),
            pl.col("cookie").str.replace_all(";+", "; ", literal=True),
            pl.col("forwarded_for").str.replace_all("+", " ", literal=True),
        )
    elif name == "cloudfront":
        requests = requests.with_columns(
            per_value(requests[column], lambda text: unquote(unquote(text)), "%")
            for column in ("user_agent", "cookie", "forwarded_for")
        )
    elif name not in ("table", "json"):
        requests = requests.with_columns(per_value(requests[c], unescape, "\\") for c in texts)
    if name.startswith("vhost"):
        requests = _with_two_addresses(requests)
    client = pl.col("client").str.replace(r":\d+$", "") if name == "alb" else pl.col("client")
    requests = requests.with_columns(
        client,
        pl.col("user").str.strip_prefix('""'),
        pl.when(pl.col("cookie") != "REDACTED").then("cookie"),
    ).with_columns(or_null(pl.col(*texts, "client", "query", "host", "forwarded_for", *_HEADERS)))
    return requests.with_columns(client=_clients(requests, forwarded))


def _with_two_addresses(requests: pl.DataFrame) -> pl.DataFrame:
    """An address in the virtual host's place is a forwarded one, or the peer's before brackets."""
    host = pl.col("host")
    client = pl.col("client")
    is_list = host.str.contains(rf"^{ADDRESSES}$") & ~host.str.contains(r"^(\[.*\]|[^:]*):\d+$")
    in_brackets = client.str.starts_with("(")
    listed = pl.when(in_brackets).then(client.str.strip_chars("()")).when(is_list).then(host)
    return requests.with_columns(
        forwarded_for=pl.coalesce(listed, "forwarded_for"),
        client=pl.when(in_brackets).then(host).otherwise(client),
        host=pl.when(~is_list, ~in_brackets).then(host),
    )


def _clients(requests: pl.DataFrame, forwarded: bool) -> pl.Series:
    """The peer, or the origin of a list: one in its place, or the forwarded one if asked for."""
    listed = pl.col("forwarded_for").is_not_null() & (pl.col("client").is_null() | forwarded)
    chain = pl.concat_str("forwarded_for", "client", separator=",", ignore_nulls=True)
    clients = requests.select(pl.when(listed).then(chain).otherwise("client")).to_series()
    lists = clients.str.contains(",", literal=True).arg_true()
    return bare_address(clients.scatter(lists, origins(clients[lists])) if len(lists) else clients)
