"""What an agent and an address say about a visitor: offline, and once for each distinct value."""

import re
from functools import cache
from typing import Any

import iptocc
import polars as pl

from ..support.bundled import bundled_toml
from .series import per_distinct

UNKNOWN = "Unknown"
_MOBILE = "Mobi|Android|iPhone|iPad|iPod|Windows Phone|BlackBerry|Opera Mini|Symbian"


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


def _describe(agent: str) -> tuple[str, str, str]:
    found = _agent_parser().parse_user_agent(agent), _agent_parser().parse_os(agent)
    browser, system = (getattr(part, "family", UNKNOWN) for part in found)
    if re.search(_MOBILE, f"{agent} {system}") or system == "iOS":
        return "mobile", browser, system
    return UNKNOWN if system == UNKNOWN else "PC", browser, system


def describe_visitors(views: pl.DataFrame) -> pl.DataFrame:
    """The ``device`` (PC, or mobile with tablets), ``browser`` and ``system`` of each agent, and
    the ``region`` and ``country`` that each address is registered in today.
    """
    schema = dict.fromkeys(["device", "browser", "system"], pl.String)
    agents = per_distinct(
        views["user_agent"], lambda texts: pl.DataFrame(map(_describe, texts), schema, orient="row")
    )
    country = per_distinct(
        views["client"], lambda texts: pl.Series(iptocc.country_code(list(texts)), dtype=pl.String)
    )
    region = country.replace_strict(regions(), default=UNKNOWN)
    return agents.with_columns(region=region, country=country).fill_null(UNKNOWN)
