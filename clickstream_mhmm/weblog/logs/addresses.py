"""Which address in a line is the visitor's, and which a proxy's."""

import ipaddress
import re
from contextlib import suppress
from functools import lru_cache

import polars as pl
from polars import col

from ..series import per_distinct

ADDRESS = r"\[?(?:\d+\.\d+\.\d+\.\d+|[0-9a-fA-F]*:[0-9a-fA-F]*:)[0-9a-fA-F:.\]]*"
ADDRESSES = rf"(?:unknown ?, ?)*{ADDRESS}(?: ?, ?[^ ,\x22]+)*"
WITH_PORT = r"^\[(.*)\]:\d+$|^([^:]*):\d+$"
# Manuals and anonymised logs put these where public addresses stood.
_EXAMPLES = re.compile(r"192\.0\.2\.|198\.51\.100\.|203\.0\.113\.|2001:db8:")


def bare_address(clients: pl.Series) -> pl.Series:
    """An address without its port, brackets or IPv4-in-IPv6 prefix."""
    odd = clients.str.contains(":", literal=True).arg_true()
    bare = clients[odd].str.replace(WITH_PORT, "$1$2").str.strip_chars("[]")
    return clients.clone().scatter(odd, bare.str.replace(r"(?i)^::ffff:(\d+\.)", "$1"))


@lru_cache(1 << 16)
def _is_public(address: str) -> bool | None:
    with suppress(ValueError):
        return ipaddress.ip_address(address).is_global or bool(_EXAMPLES.match(address))
    return False if address in ("localhost", "unix:") else None


def are_public(addresses: pl.Series) -> pl.Series:
    """Whether each bare address is public; null for a host's name or other text."""
    return per_distinct(
        addresses, lambda texts: pl.Series(map(_is_public, texts), dtype=pl.Boolean)
    )


def origins(chains: pl.Series) -> pl.Series:
    """Of each list of addresses, the leftmost public one, or failing that the leftmost valid."""
    if not chains.count():
        return chains
    distinct = chains.unique().drop_nulls().to_frame("chain")
    entries = distinct.with_columns(entry=col.chain.str.extract_all("[^, ]+"))
    entries = entries.explode("entry")
    address = bare_address(entries["entry"])
    valid = entries.with_columns(entry=address, is_public=are_public(address)).drop_nulls()
    best = valid.sort(~col.is_public, maintain_order=True).unique("chain", keep="first")
    return chains.replace_strict(best["chain"], best["entry"], default=None, return_dtype=pl.String)
