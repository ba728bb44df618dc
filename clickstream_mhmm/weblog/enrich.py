"""What an agent and an address say about a visitor: offline, and once for each distinct value."""

import re
from functools import cache
from typing import Any

import iptocc
import polars as pl

from ..support.bundled import bundled_toml
from .series import per_distinct

UNKNOWN = "Unknown"
_MOBILE = re.compile("Mobi|Android|iPhone|iPad|iPod|Windows Phone|BlackBerry|Opera Mini|Symbian")


@cache
def regions() -> dict[str, str]:
    """The region of each two-letter country code."""
    table = bundled_toml("regions")
    return {code: region for region, codes in table.items() for code in codes.split()}


@cache
def _agent_parser() -> Any:
    import ua_parser
    from ua_parser.regex import Resolver

    browsers, systems, _device_models = ua_parser.load_lazy_builtins()
    return ua_parser.Parser(Resolver((browsers, systems, [])))


def describe_agents(agents: pl.Series) -> pl.DataFrame:
    """``device`` (PC, or mobile with tablets), ``browser`` and ``system`` of each agent."""

    def describe(agent: str) -> tuple[str, str, str]:
        found = _agent_parser().parse_user_agent(agent), _agent_parser().parse_os(agent)
        browser, system = (part.family if part else UNKNOWN for part in found)
        is_mobile = _MOBILE.search(f"{agent} {system}") or system == "iOS"
        return "mobile" if is_mobile else "PC" if found[1] else UNKNOWN, browser, system

    schema = dict.fromkeys(["device", "browser", "system"], pl.String)
    found = per_distinct(
        agents, lambda texts: pl.DataFrame(map(describe, texts), schema, orient="row")
    )
    return found.fill_null(UNKNOWN)


def locate(clients: pl.Series) -> pl.DataFrame:
    """``region`` and ``country`` that each address is registered in today."""
    country = per_distinct(
        clients, lambda texts: pl.Series(iptocc.country_code(texts.to_list()), dtype=pl.String)
    )
    region = country.replace_strict(regions(), default=None, return_dtype=pl.String)
    return pl.DataFrame({"region": region, "country": country}).fill_null(UNKNOWN)
