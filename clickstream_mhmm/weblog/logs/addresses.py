"""Which address in a line is the visitor's, and which a proxy's."""

import ipaddress
import re
from contextlib import suppress
from functools import lru_cache

import polars as pl

from ..series import mapped

ADDRESS = r"\[?(?:\d+\.\d+\.\d+\.\d+|[0-9a-fA-F]*:[0-9a-fA-F]*:)[0-9a-fA-F:.\]]*"
ADDRESSES = rf"(?:unknown ?, ?)*{ADDRESS}(?: ?, ?[^ ,\x22]+)*"
WITH_PORT = r"^\[(.*)\]:\d+$|^([^:]*):\d+$"
_DECORATED = r"(?i)\[?(?:::ffff:)?(\d+(?:\.\d+){3})\]?(?::\d+)?|\[(.*?)\](?::\d+)?|^([^:,]*):\d+$"
# Manuals and anonymised logs put these where public addresses stood.
_EXAMPLES = re.compile(r"192\.0\.2\.|198\.51\.100\.|203\.0\.113\.|2001:db8:")


def bare_address(clients: pl.Series) -> pl.Series:
    """Addresses, or lists of them, without ports, brackets and IPv4-in-IPv6 prefixes."""
    odd = clients.str.contains(":", literal=True).arg_true()
    if odd.is_empty():
        return clients
    return clients.clone().scatter(odd, clients[odd].str.replace_all(_DECORATED, "$1$2$3"))


@lru_cache(1 << 16)
def _is_public(address: str) -> bool | None:
    with suppress(ValueError):
        return ipaddress.ip_address(address).is_global or bool(_EXAMPLES.match(address))
    return False if address in ("localhost", "unix:") else None


def are_public(addresses: pl.Series) -> pl.Series:
    """Whether each bare address is public; null for a host's name or other text."""
    return mapped(addresses, _is_public, bool)


def origin(chain: str) -> str | None:
    """Of a list of bare addresses, the leftmost public one, or failing that the leftmost valid."""
    valid = [one for one in re.findall("[^, ]+", chain) if _is_public(one) is not None]
    return next(filter(_is_public, valid), valid[0]) if valid else None
