"""Pages of a click table that are URLs. Their queries may hold names and tokens."""

import re

import polars as pl

from .areas import AreaMap, map_areas
from .privacy import OTHER, pooled
from .series import per_distinct
from .toml_files import AreaRules
from .visitors import without_parameters

_ORIGIN = (
    r"(?i)^(?:(?:https?:)?//[^/?#]*/?|(?:(?:[\w-]+\.)+[a-z]{2,}|[\d.]{7,15}|localhost)(?::\d+)?/)"
)
_APP = r"(?i)^[a-z][a-z0-9+.-]*://(?:[^/?#]*@)?/?"
_NO_PAGE = r"(?i)^(?:mailto:|(?:tel|sms):[+\d]|javascript:|blob:http|data:\w+/).*"
_WHOLE = r"://|^[^?]*="
_IS_URL = rf"^/|^www\.|{_ORIGIN}|{_APP}|{_NO_PAGE}|[?#&;][^\s=]+=|\S\?\S|\S@\S+\.\w"


def _parts(distinct: pl.Series) -> pl.DataFrame:
    """The ``path``, ``host`` and ``query`` of each URL. Any other value is its own path."""
    text = pl.first()
    path = text.str.replace(_NO_PAGE, OTHER).str.replace(_ORIGIN, "/").str.replace(_APP, "/")
    path = without_parameters(path.str.replace(r"(?s)(\?|&[^\s=]+=).*", "")).replace("", "/")
    origin = text.str.extract(_ORIGIN, 0).str.to_lowercase()
    return distinct.to_frame().select(
        is_url=text.str.contains(_IS_URL),
        path=pl.when(text.str.contains(_IS_URL)).then(path).otherwise(text),
        host=origin.str.extract(r"([\w.-]+)(?::\d+)?/?$"),
        query=text.str.extract(r"\?([^#]*)"),
    )


def without_private_urls(values: pl.Series, visitors: pl.Series) -> pl.Series:
    """Each URL as its path alone, if enough visitors share that. Other labels stay as they are."""
    if values.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return values
    parts = per_distinct(values, _parts)
    if not parts["is_url"].any():
        return values
    shown = pooled(parts["path"], visitors).zip_with(parts["is_url"], parts["path"])
    return shown.alias(values.name)


def page_areas(
    pages: pl.Series, rules: AreaRules | str | None, visitors: pl.Series, is_private: bool
) -> tuple[pl.Series, AreaMap | None]:
    """Without rules, pages that are mostly URLs get default areas, and labels stay as they are."""
    # Rules may be written for whole URLs. They show no more of one than the user wrote.
    if isinstance(rules, dict) and any(re.search(_WHOLE, p) for ps in rules.values() for p in ps):
        return map_areas(pages, rules)
    parts = per_distinct(pages, _parts)
    paths = parts["path"]
    if rules == "path" or (rules is None and parts["is_url"].sum() * 2 < paths.count()):
        return map_areas(without_private_urls(pages, visitors) if is_private else paths, "path")
    if rules is None:
        paths = paths.str.replace(r"^\(.*\)$", OTHER)  # as in "(not set)"
    known = [parts[name] for name in ("host", "query") if parts[name].count()]
    return map_areas(paths, rules, pl.DataFrame([*known, visitors.alias("visitor")]))
