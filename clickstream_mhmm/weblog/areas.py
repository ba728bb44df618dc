"""Mapping paths to the areas of a site, by rules."""

import fnmatch
import glob
import os
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TypeAlias
from urllib.parse import unquote

import pandas as pd
import polars as pl
import tomlkit
from tomlkit.items import KeyType, SingleKey

from ..support.notes import Note
from ..support.words import listed
from .default_areas import default_rules
from .logs.records import unescape
from .privacy import OTHER as OTHER
from .series import per_distinct, wildcard
from .toml_files import AreaRules, new_document, read_area_rules

NO_MATCH = "no match"  # the kind of the notes on rules that do nothing
_PARTS = re.compile(r"(?s)([\w.-]+(?=/))?(.*?)(?:(?<!\[)\?([^=/?]+=.*))?")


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
        document = new_document(
            "A path goes to the first area with a pattern that matches; * stands for any text.",
            f"A path that matches none goes to {OTHER}.",
        )
        # In quotes, a name can be changed to one with spaces or accents.
        table = document["areas"] = tomlkit.table()
        for area, patterns in self.rules.items():
            table.add(SingleKey(area, KeyType.Basic), patterns)
        return tomlkit.dumps(document)

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(self.text, encoding="utf-8")

    def _repr_html_(self) -> str:
        return str(self.table.to_html(classes="tex2jax_ignore", float_format="{:.3f}".format))


Areas: TypeAlias = str | os.PathLike[str] | Mapping[str, str | Sequence[str]] | AreaMap | None


def as_symbols(labels: pl.Series) -> pl.Series:
    """Each label as a symbol of its own, in a sorted Enum."""
    return labels.cast(pl.Enum(labels.unique().drop_nulls().cast(pl.String).sort()))


def _decoded(paths: pl.Series) -> pl.Series:
    texts = (unquote(unescape(path) if "\\" in path else path) for path in paths)
    return pl.Series(texts, dtype=pl.String).str.replace("^/+", "/").cast(pl.Categorical)


def map_areas(
    pages: pl.Series, rules: AreaRules | str | None, context: pl.DataFrame | None = None
) -> tuple[pl.Series, AreaMap | None]:
    """The area of each page, as an Enum in the order of the rules. Each path is matched once.

    ``context`` may give each page's ``host``, ``query`` and ``visitor``, and say if it
    ``is_leftover``. Default rules need the visitors.
    """
    if isinstance(rules, str):
        return as_symbols(pages), None
    views = per_distinct(pages, _decoded).to_frame("path")
    if context is not None:
        views = views.with_columns(context.select("^(host|query|visitor|is_leftover)$"))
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
