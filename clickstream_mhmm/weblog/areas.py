"""Mapping paths to the areas of a site, by rules."""

import fnmatch
import glob
import json
import os
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote

import pandas as pd
import polars as pl

from ..support.notes import Note
from ..support.words import listed
from .default_areas import default_rules
from .files import read_text
from .logs.records import unescape

AreaRules: TypeAlias = dict[str, list[str]]


OTHER = "Other"
NO_MATCH = "no match"  # the kind of the notes on rules that do nothing
_PARTS = re.compile(r"(?s)([\w.-]+(?=/))?(.*?)(?:(?<!\[)\?([^=/?]+=.*))?")
_VERSION = 1
_EXAMPLE = 'Under [areas], write one line per area, such as: Rooms = ["/rooms", "/rooms/*"]'


@dataclass(frozen=True, eq=False)
class AreaMap:
    """The patterns of each area, in the order in which they are tried, and what they matched."""

    rules: AreaRules
    page_views: Counter[str]
    paths: pl.Series = field(default_factory=pl.Series, repr=False)

    @property
    def notes(self) -> list[str]:
        """How to mend rules that do nothing."""
        paths = self.paths.cast(pl.String).to_list()

        def is_idle(pattern: str) -> bool:
            path = _PARTS.fullmatch(pattern)[2]  # type: ignore[index]
            # "/rooms" and "/rooms/*" go together, so that one of them need not match.
            stem = pattern.removesuffix("*").removesuffix("/")
            twins = {stem, f"{stem}/", f"{stem}/*"} & {p for ps in self.rules.values() for p in ps}
            is_conditional = path != pattern and self.page_views[area_of[pattern]] > 0
            matcher = _matcher({"": [pattern, *twins, *([path] if is_conditional else [])]})
            return "" not in map(matcher, paths)

        area_of = {pattern: area for area, patterns in self.rules.items() for pattern in patterns}
        idle = list(filter(is_idle, area_of))
        notes = []
        if idle:
            notes.append(
                f"No page is matched by {listed(idle, 5)}. A pattern must match a whole label, or "
                "a whole path from its first /. Check its spelling, and end it with * to take what "
                "follows."
            )
        late = [a for p, a in area_of.items() if p not in idle and not self.page_views[a]]
        if late:
            notes.append(
                f"No page is matched by the area {listed(dict.fromkeys(late), 5)}, as an earlier "
                "area takes its pages. Move it up in the rules."
            )
        return [Note(note, kind=NO_MATCH) for note in notes]

    @classmethod
    def of_labels(cls, page_views: pd.Series) -> "AreaMap | None":
        """Rules that leave each label as it is; ``None`` if patterns cannot tell them apart."""
        labels = pd.Series(page_views.index).astype(str).tolist()
        rules = {label: [glob.escape(label)] for label in labels}
        if map_areas(pl.Series(labels), read_area_rules(rules))[0].to_list() != labels:
            return None
        return cls(rules, Counter(dict(zip(labels, page_views, strict=True))))

    @property
    def table(self) -> pd.DataFrame:
        """Each area with its patterns, its page views and their share."""
        views = pd.Series({area: self.page_views[area] for area in [*self.rules, OTHER]})
        patterns = [" ".join(self.rules.get(area, ["(anything else)"])) for area in views.index]
        table = pd.DataFrame({"patterns": patterns, "page views": views})
        table["share"] = views / views.sum()
        return table[(views > 0) | views.index.isin(self.rules)].rename_axis("area")

    @property
    def text(self) -> str:
        """The rules as a file to edit and pass as ``areas``."""

        def quoted(value: object) -> str:
            return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")

        return (
            "# A path goes to the first area with a pattern that matches; * stands for any text.\n"
            f"# A path that matches none goes to {OTHER}.\nversion = {_VERSION}\n\n[areas]\n"
        ) + "".join(f"{quoted(area)} = {quoted(found)}\n" for area, found in self.rules.items())

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(self.text, encoding="utf-8")

    def _repr_html_(self) -> str:
        return str(self.table.to_html(classes="tex2jax_ignore", float_format="{:.3f}".format))


Areas: TypeAlias = str | os.PathLike[str] | Mapping[str, str | Sequence[str]] | AreaMap | None


def read_area_rules(areas: Areas) -> AreaRules | str | None:
    """Rules from a file or a mapping. ``None`` and ``"path"`` are passed on."""
    if areas is None or areas == "path":
        return areas  # type: ignore[return-value]
    if isinstance(areas, AreaMap):
        return areas.rules
    source = "areas"
    if not isinstance(areas, Mapping):
        source = str(areas)
        saved = rules_file(areas)
        if "areas" not in saved:
            return None
        areas = saved["areas"]
    rules: AreaRules = {}
    for key, value in areas.items():
        is_reversed = isinstance(value, str) and _is_pattern(key) and not _is_pattern(value)
        area, patterns = (str(value), key) if is_reversed else (key, value)
        patterns = [patterns] if isinstance(patterns, str) else patterns
        if not isinstance(patterns, list | tuple) or not all(isinstance(p, str) for p in patterns):
            raise ValueError(f"In {source}, {key!r} is not given a list of patterns. {_EXAMPLE}")
        rules.setdefault(area, []).extend(pattern.strip() for pattern in patterns)
    if not rules:
        raise ValueError(f"There are no areas in {source}. {_EXAMPLE}")
    return rules


def _is_pattern(text: object) -> bool:
    return isinstance(text, str) and text.startswith(("/", "*"))


def rules_file(areas: Areas) -> dict[str, dict[str, Any]]:
    """The tables of a rules file; none if ``areas`` is no file's name."""
    if not isinstance(areas, str | os.PathLike) or areas == "path":
        return {}
    if not (path := Path(areas)).is_file():
        raise FileNotFoundError(f"There is no rules file at {path}. Check the path.")
    if "\ufffd" in (text := read_text(path)):
        raise ValueError(f"{path} is not UTF-8 text. Save it again with the encoding UTF-8.")
    try:
        content = {k.lower(): v for k, v in tomllib.loads(text).items()}
    except tomllib.TOMLDecodeError as error:
        remedy = _remedy(text, str(error))
        raise ValueError(f"{path} is not a TOML rules file: {error}. {remedy}") from None
    if str(version := content.pop("version", _VERSION)) not in (f"{_VERSION}", f"{_VERSION}.0"):
        raise ValueError(f"{path} has version {version!r}; this release reads {_VERSION}.")
    are_tables = all(isinstance(table, dict) for table in content.values())
    if not (content and are_tables and content.keys() <= {"areas", "keep", "drop"}):
        raise ValueError(
            f"{path} should hold an [areas] table, [keep] or [drop], and nothing else. {_EXAMPLE}"
        )
    return content


def _remedy(text: str, fault: str) -> str:
    number = re.search(r"line (\d+)", fault)
    line = text.split("\n")[int(number[1]) - 1] if number else text.rstrip().rpartition("\n")[2]
    name = line.partition("=")[0].strip()
    if fault.startswith(("Cannot overwrite", "Cannot declare")):
        return f"{name} stands there twice. Put all that belongs to it in one place."
    if "=" in line and not re.fullmatch(r"""[A-Za-z0-9_-]+|".*"|'.*'""", name):
        return f'A name with an accent, a space or a mark needs plain quotes: "{name}" = [...]'
    return _EXAMPLE


def map_areas(
    pages: pl.Series, rules: AreaRules | str | None, context: pl.DataFrame | None = None
) -> tuple[pl.Series, AreaMap | None]:
    """The area of each page, as an Enum in the order of the rules. Each path is matched once.

    ``context`` may give each page's ``host``, ``query`` and ``visitor``.
    """
    distinct = pages.drop_nulls().unique()
    texts = distinct.cast(pl.String)
    if isinstance(rules, str):
        return pages.cast(pl.Enum(texts.sort())), None
    decoded = (unquote(unescape(path) if "\\" in path else path) for path in texts)
    paths = pl.Series(decoded, dtype=pl.String).str.replace("^/+", "/").cast(pl.Categorical)
    views = pages.replace_strict(distinct, paths, return_dtype=paths.dtype).to_frame("path")
    if context is not None:
        views = views.with_columns(context.select("^(host|query|visitor)$"))
    rules = default_rules(views) if rules is None else rules
    conditions = {p: parts for ps in rules.values() for p in ps if (parts := _condition(p, views))}
    cases = views.select("path", *(test.alias(p) for p, (_, test) in conditions.items()))

    @cache
    def matcher(*holds: bool) -> Callable[[str], str]:
        met = {p: conditions[p][0] for p, held in zip(conditions, holds, strict=True) if held}
        return _matcher({area: [met.get(p, p) for p in ps] for area, ps in rules.items()})

    kinds = cases.drop_nulls().unique()
    found = pl.Series([matcher(*holds)(path) for path, *holds in kinds.rows()], dtype=pl.String)
    symbols = pl.Enum([area for area in dict.fromkeys([*rules, OTHER]) if area in found])
    kinds = kinds.with_columns(area=found.cast(symbols))
    areas = cases.join(kinds, on=cases.columns, how="left", maintain_order="left")["area"]
    page_views = Counter(dict(areas.drop_nulls().value_counts().iter_rows()))
    return areas.alias(pages.name), AreaMap(rules, page_views, kinds["path"])


def wildcard(pattern: str, anything: str = ".*") -> str:
    """A regular expression for text in which only * is special."""
    return anything.join(map(pl.escape_regex, pattern.split("*")))


def _condition(pattern: str, views: pl.DataFrame) -> tuple[str, pl.Expr] | None:
    """Of a pattern like shop.example/index.php?page=rooms, the path and a test of the rest."""
    host, path, query = _PARTS.fullmatch(pattern).groups()  # type: ignore[union-attr]
    tests = [("host", rf"^(www\.)?{wildcard(host)}$")] if host else []
    tests += [("query", f"(^|&){wildcard(p, '[^&]*')}(&|$)") for p in (query or "").split("&") if p]
    if not tests or any(column not in views for column, _ in tests):
        return None
    passed = (pl.col(name).cast(pl.String).str.contains(f"(?i){test}") for name, test in tests)
    return path, pl.all_horizontal(passed).fill_null(False)


def _matcher(rules: AreaRules) -> Callable[[str], str]:
    """From a path to the first area with a pattern that matches it, in any letter case."""
    names = [area for area, patterns in rules.items() if patterns]
    pattern = "|".join(
        f"(?P<area{at}>{'|'.join(fnmatch.translate(unquote(p)) for p in rules[area])})"
        for at, area in enumerate(names)
    )
    caseless = re.compile(pattern or "(?!)", re.IGNORECASE)

    def area_of(path: str) -> str:
        match = caseless.match(path)
        return names[int(str(match.lastgroup).removeprefix("area"))] if match else OTHER

    return area_of
