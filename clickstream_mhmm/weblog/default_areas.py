"""Rules for areas where the user gives none: from the part of a URL that tells pages apart."""

import glob
import re
from collections import Counter
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

import polars as pl

from .privacy import MANY_VISITORS, OTHER, nameable

HOME = "Home"
MAX_AREAS = 11
MIN_SHARE = 0.01
# An area with more of the views than the first is divided; with the second, it is the whole site.
DOMINANT = 2 / 3
WHOLE_SITE = 0.95
_LANGUAGE = re.compile(r"[a-z]{2}([-_][a-zA-Z]{2,4})?")
_PARAMETER = r"^([A-Za-z][\w-]*)=([A-Za-z](?:[A-Za-z_/-]|%2[fF]){0,39}\d{0,2}|\d{1,6})$"


@dataclass
class _Area:
    """``paths`` holds each path with the position at which the name of the area ends in it."""

    views: int = 0
    patterns: set[str] = field(default_factory=set)
    paths: dict[str, int] = field(default_factory=dict)
    is_divided: bool = False


def other_sites(views: pl.DataFrame) -> list[str]:
    """The virtual hosts beside the busiest one, where they have a fair share of the views."""
    if "host" not in views:
        return []
    hosts = views.group_by("host").len().drop_nulls().cast({"host": pl.String})
    if len(hosts) > 1:
        hosts = hosts.filter(pl.col("host").is_in(list(nameable(views["host"], views["visitor"]))))
    sites = hosts.group_by(pl.col("host").str.strip_prefix("www.")).sum()
    is_named = pl.col("host").str.contains(r"^[\w.-]*\pL\w*$")
    sites = sites.filter(is_named, pl.col("len") >= MIN_SHARE * len(views))
    return sites.sort(-pl.col("len").cast(pl.Int64), "host")["host"].to_list()[1:]


def default_rules(views: pl.DataFrame) -> dict[str, list[str]]:
    """Rules for views with a decoded ``path``, a ``visitor``, and any ``host`` and ``query``."""
    if "is_leftover" in views:
        views = views.filter(~pl.col("is_leftover"))
    sites = {host: [f"{host}/*"] for host in other_sites(views)}
    if sites:
        host = pl.col("host").cast(pl.String).str.strip_prefix("www.")
        views = views.filter(~host.is_in(list(sites)).fill_null(False))
    counts = Counter(dict(views["path"].drop_nulls().value_counts().iter_rows()))
    areas = _nameable(_by_segment(dict.fromkeys(counts, 0), counts), views)
    while undivided := [name for name in areas if not areas[name].is_divided]:
        name = max(undivided, key=lambda name: areas[name].views)
        if (largest := areas[name]).views <= DOMINANT * counts.total():
            break
        parts = _subfolders(largest, counts, views) or _by_query(largest, name, views)
        if not parts:
            break
        largest.views -= sum(part.views for part in parts.values())
        largest.is_divided = True
        for own, part in parts.items():
            if own == HOME and HOME in areas:
                areas[HOME].views += part.views
                areas[HOME].patterns |= part.patterns
                areas[HOME].paths |= part.paths
            else:
                areas[f"{name}/{own}" if own.casefold() in map(str.casefold, areas) else own] = part
    ranked = sorted(areas, key=lambda name: (-areas[name].views, name))[:MAX_AREAS]
    kept = [name for name in ranked if areas[name].views >= MIN_SHARE * counts.total()]
    # What is left of a divided area is tried after its parts, which were found later.
    divided = [name for name in reversed(areas) if name in kept and areas[name].is_divided]
    kept = [name for name in kept if name not in divided] + divided
    return sites | {name: sorted(areas[name].patterns) for name in kept if name not in sites}


def _nameable(areas: dict[str, _Area], views: pl.DataFrame) -> dict[str, _Area]:
    """The areas that have a fair share of the views, and whose names an output may show."""
    large = {name: area for name, area in areas.items() if area.views >= MIN_SHARE * len(views)}
    name_of = {path: name for name, area in large.items() for path in area.paths}
    names = views["path"].replace_strict(name_of, default=None, return_dtype=pl.Categorical)
    allowed = nameable(names, views["visitor"])
    return {name: area for name, area in large.items() if name in allowed}


def _by_segment(starts: dict[str, int], counts: Counter[str]) -> dict[str, _Area]:
    """Paths by their segment after ``starts``, or by the next one where that is a language."""
    areas = _grouped(starts, counts)
    codes = {code: area for code, area in areas.items() if _LANGUAGE.fullmatch(code)}
    inside = {code: _grouped(area.paths, counts) for code, area in codes.items()}
    names = Counter(name for found in (areas, *inside.values()) for name in found if name != HOME)
    share = sum(area.views for area in codes.values()) / (sum(counts[p] for p in starts) or 1)
    starts = dict(starts)
    for code, found in inside.items():
        # /tv/ is no language, as what lies under it is found nowhere else.
        translated = sum(area.views for name, area in found.items() if names[name] > 1)
        unique = sum(area.views for name, area in found.items() if names[name] == 1)
        if translated > unique or share > (0.5 if len(codes) > 1 else WHOLE_SITE):
            starts |= codes[code].paths
    return _grouped(starts, counts) if codes else areas


def _grouped(starts: dict[str, int], counts: Counter[str]) -> dict[str, _Area]:
    spellings: Counter[str] = Counter()
    areas: dict[str, _Area] = {}
    literals: dict[str, str] = {}
    for path, start in starts.items():
        start += path.startswith("/", start)
        segment, is_folder, _ = path[start:].partition("/")
        name = segment if is_folder else re.sub(r"(?<=.)\.[A-Za-z]\w{1,4}$", "", segment)
        if not name or (not is_folder and name.lower() in ("index", "default")):
            name = HOME
        name = name.title() if name.title() in (HOME, OTHER) else name
        spellings[name] += counts[path]
        area = areas.get(name.casefold()) or areas.setdefault(name.casefold(), _Area())
        area.views += counts[path]
        area.paths[path] = end = start + len(segment)
        if (head := path[:end]) not in literals:
            # Patterns are unquoted and trimmed when they are read back.
            literals[head] = re.sub(r"[%\s]", lambda mark: quote(mark[0]), glob.escape(head))
        area.patterns.add(f"{literals[head]}/*" if is_folder else literals[head])
    # Spellings that differ only in case are one area, named by the commonest.
    commonest = sorted(spellings, key=lambda name: (-spellings[name], name))
    return {name: areas.pop(name.casefold()) for name in commonest if name.casefold() in areas}


def _subfolders(area: _Area, counts: Counter[str], views: pl.DataFrame) -> dict[str, _Area]:
    """The parts of a folder, if they hold most of its views. A number is no name for one."""
    is_site = area.views >= WHOLE_SITE * counts.total() and len(area.paths) > 2
    has_parts = any(path[end:].strip("/") for path, end in area.paths.items())
    # Deeper in a URL stand people's names, which may be plain words too.
    if not has_parts or not (is_site or views["visitor"].n_unique() >= MANY_VISITORS):
        return {}
    found = _nameable(_by_segment(area.paths, counts), views)
    parts = {
        name: part
        for name, part in found.items()
        if not re.search(r"^\d|\d{3}", name) and (is_site or name != HOME)
    }
    return parts if 2 * sum(part.views for part in parts.values()) > area.views else {}


def _by_query(area: _Area, name: str, views: pl.DataFrame) -> dict[str, _Area]:
    """The values of the parameter that tells most of a script's views apart."""
    if "query" not in views or not area.paths:
        return {}
    pair = pl.col("query").cast(pl.String).str.split("&").list.unique()
    pairs = views.filter(pl.col("path").is_in(list(area.paths))).select("visitor", pair=pair)
    shared = (
        pairs.explode("pair")
        .group_by(pl.col("pair").str.to_lowercase())
        .agg(n=pl.len(), n_visitors=pl.col("visitor").n_unique())
        .filter(pl.col("n_visitors") >= MANY_VISITORS, pl.col("n") >= MIN_SHARE * len(views))
        .select("n", pl.col("pair").str.extract_groups(_PARAMETER))
        .unnest("pair")
        .rename({"1": "key", "2": "value"})
        .filter(~pl.col("key").str.starts_with("utm_"))
        # Outside the site's front script, a number is the page of a list.
        .filter(pl.col("value").str.contains(r"^\D") | (name == HOME))
    )
    keys = shared.group_by("key").agg(pl.sum("n"), entropy=pl.col("n").entropy())
    keys = keys.filter(2 * pl.col("n") > area.views, pl.col("entropy") > 0).sort("entropy", "key")
    parts = {}
    for n, key, value in shared.filter(pl.col("key").is_in(keys["key"][-1:].implode())).iter_rows():
        patterns = {f"{pattern}?{key}={value}" for pattern in area.patterns}
        parts[f"{key}={value}" if value.isdecimal() else unquote(value)] = _Area(n, patterns)
    return parts
