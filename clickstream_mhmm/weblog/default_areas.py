"""Rules for areas where the user gives none: from the part of a URL that tells pages apart.

The steps pass on a table with a row for each ``path`` and its ``n`` views. The ``head`` of the path
has been used up, and its ``rest`` has not. The last segment of the head gives the ``name`` of an
area, whose ``size`` is in views, and a ``pattern`` for the path.
"""

import glob
import re
from collections import Counter, defaultdict
from urllib.parse import quote

import polars as pl
from polars import col

from .privacy import MANY_VISITORS, OTHER, nameable
from .series import mapped

HOME = "Home"
MAX_AREAS = 11
MIN_SHARE = 0.01
# An area with more of the views than the first is divided; with the second, it is the whole site.
DOMINANT = 2 / 3
WHOLE_SITE = 0.95
_LANGUAGE = r"^[a-z]{2}([-_][a-zA-Z]{2,4})?$"
_PARAMETER = r"^(?<key>[a-z][\w-]*)=(?<value>[a-z](?:[a-z_/-]|%2f){0,39}\d{0,2}|\d{1,6})$"
_SITE = col.host.cast(str).str.strip_prefix("www.")


def other_sites(views: pl.DataFrame) -> list[str]:
    """The virtual hosts beside the busiest one, where they have a fair share of the views."""
    if "host" not in views or views["host"].n_unique() < 2:
        return []
    is_shared = col.host.is_in(nameable(*views["host", "visitor"]).implode())
    is_named = col.host.str.contains(r"^[\w.-]*\pL\w*$")
    sites = views.group_by("host").len().filter(is_shared).group_by(_SITE).sum()
    sites = sites.filter(is_named, col.len >= MIN_SHARE * len(views))
    return list(sites.sort("len", "host", descending=[True, False])["host"][1:])


def default_rules(views: pl.DataFrame) -> dict[str, list[str]]:
    """Rules for views with a decoded ``path``, a ``visitor``, and any ``host`` and ``query``."""
    sites = {host: [f"{host}/*"] for host in other_sites(views)}
    if sites:
        views = views.remove(_SITE.is_in(list(sites)))
    views = views.drop_nulls("path")
    paths = views.group_by("path").len("n")
    parts = _by_segment(paths.with_columns(head=pl.lit(""), rest=col.path.cast(str)), views)
    sizes: Counter[str] = Counter()
    patterns = defaultdict(set)
    divided: list[str] = []
    while True:
        sizes.update(dict(parts["name", "size"].unique().rows()))
        for name, pattern in parts["name", "pattern"].unique().rows():
            patterns[name].add(pattern)
        area = parts.filter(col.size > DOMINANT * len(views))
        if area.is_empty() or "rest" not in area or (parts := _parts(area, views)).is_empty():
            break
        name = area["name"][0]
        is_taken = col.name.str.to_lowercase().is_in(list(map(str.lower, sizes)))
        own = pl.when(is_taken, col.name != HOME).then(f"{name}/" + col.name).otherwise("name")
        parts = parts.with_columns(name=own)
        sizes[name] -= sum(parts.unique("name")["size"])
        divided.insert(0, name)
    ranked = sorted(sizes, key=lambda name: (-sizes[name], name))[:MAX_AREAS]
    kept = [name for name in ranked if sizes[name] >= MIN_SHARE * len(views) and name not in sites]
    # What is left of a divided area is tried after its parts, which were found later.
    kept.sort(key=lambda name: divided.index(name) if name in divided else -1)
    return sites | {name: sorted(patterns[name]) for name in kept}


def _by_segment(paths: pl.DataFrame, views: pl.DataFrame) -> pl.DataFrame:
    """Paths in areas by their next segment, or by the one after it where that is a language.

    Only the areas are given that have a fair share of the views, and that an output may name.
    """
    paths = _past_languages(_next_segment(paths))
    paths = paths.filter(col.size >= MIN_SHARE * len(views))
    pairs = paths["path", "name"]
    named = views["path"].replace_strict(*pairs, default=None, return_dtype=pl.Categorical)
    paths = paths.filter(col.name.is_in(list(nameable(named, views["visitor"]))))
    tail = col.rest.str.head(1).replace("/", "/*")
    return paths.with_columns(pattern=mapped(paths["head"], _literal, str) + tail)


def _past_languages(paths: pl.DataFrame) -> pl.DataFrame:
    """Paths a segment further on, where theirs is the code of a language.

    It is one if most views lie under codes, or if most of what lies under it is found elsewhere
    too. So /tv/ is none.
    """
    paths = paths.with_columns(code=pl.lit(""))
    inside = _next_segment(paths.filter(col.name.str.contains(_LANGUAGE)).with_columns(code="name"))
    names = pl.concat([paths, inside]).unique(["name", "code"])["name"]
    is_translated = col.name.is_in(names.filter(names.is_duplicated()).implode())
    votes = pl.when(is_translated).then("n").otherwise(-col.n.cast(int))
    is_language = votes.filter(col.name != HOME).sum().over("code") > 0
    most = 0.5 if inside["code"].n_unique() > 1 else WHOLE_SITE
    skipped = inside.filter(is_language | (col.n.sum() > most * int(paths["n"].sum())))
    return _with_sizes(pl.concat([skipped, paths]).unique("path", keep="first"))


def _next_segment(paths: pl.DataFrame) -> pl.DataFrame:
    segment = col.rest.str.extract("^/?[^/]*", 0)
    folder = col.rest.str.extract("^/?([^/]+)/")
    file = col.rest.str.extract(r"(?i)^/?(?:index|default|([^/]+?))(?:\.[a-z]\w{1,4})?$")
    name = pl.coalesce(folder, file, pl.lit(HOME))
    return _with_sizes(
        paths.with_columns(
            name=name.str.replace("(?i)^home$", HOME).str.replace("(?i)^other$", OTHER),
            head=col.head + segment,
            rest=col.rest.str.strip_prefix(segment),
        )
    )


def _with_sizes(paths: pl.DataFrame) -> pl.DataFrame:
    """Spellings that differ only in case are one area, named by the commonest."""
    size = col.n.sum().over("name").cast(int)
    commonest = col.name.sort_by(-col.size, "name").first().over(col.name.str.to_lowercase())
    return paths.with_columns(size=size).with_columns(commonest).with_columns(size=size)


def _literal(text: str) -> str:
    # Patterns are unquoted and trimmed when they are read back.
    return re.sub(r"[%\s]", lambda mark: quote(mark[0]), glob.escape(text))


def _parts(area: pl.DataFrame, views: pl.DataFrame) -> pl.DataFrame:
    """An area's subfolders, if they hold most of its views, or else its parts by a query."""
    size = area["size"][0]
    is_site = size >= WHOLE_SITE * len(views) and len(area) > 2
    # Deeper in a URL stand people's names, which may be plain words too.
    may_go_deeper = is_site or views["visitor"].n_unique() >= MANY_VISITORS
    if may_go_deeper and area["rest"].str.contains("[^/]").any():
        is_number = col.name.str.contains(r"^\d|\d{3}")
        parts = _by_segment(area, views).filter(~is_number, (col.name != HOME) | is_site)
        if 2 * parts["n"].sum() > size:
            return parts
    return _by_query(area, views) if "query" in views else area.clear()


def _by_query(area: pl.DataFrame, views: pl.DataFrame) -> pl.DataFrame:
    """The values of the parameter that tells most of a script's views apart."""
    name, size = area["name", "size"].row(0)
    pair = col.query.cast(str).str.to_lowercase().str.split("&").list.unique()
    values = (
        views.join(area, "path", "semi")
        .select("visitor", pair=pair)
        .explode("pair")
        .group_by("pair")
        .agg(col.visitor.n_unique(), size=pl.len())
        .filter(col.visitor >= MANY_VISITORS, col.size >= MIN_SHARE * len(views))
        .with_columns(col.pair.str.extract_groups(_PARAMETER).struct.unnest())
        .filter(~col.key.str.starts_with("utm_"))
        # Outside the site's front script, a number is the page of a list.
        .filter(col.value.str.contains(r"^\D") | (name == HOME))
        .filter(2 * col.size.sum().over("key") > size, col.key.is_duplicated())
        .filter(col.key == col.key.sort_by(col.size.entropy().over("key"), "key").last())
    )
    words = col.value.str.replace_all("%2f", "/")
    return values.join(area.select("pattern").unique(), how="cross").select(
        "size",
        name=pl.when(words.str.contains(r"^\d")).then("pair").otherwise(words),
        pattern=col.pattern + "?" + col.pair,
    )
