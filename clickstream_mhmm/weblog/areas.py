"""Mapping paths to the areas of a site, by rules."""

import fnmatch
import glob
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import chain
from operator import and_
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
from .logs.escapes import unescape
from .privacy import OTHER as OTHER
from .series import as_symbols, per_distinct, per_value, wildcard
from .toml_files import AreaRules, new_document

NO_MATCH = "no match"  # the kind of the notes on rules that do nothing
_PARTS = re.compile(r"(?s)([\w.-]+(?=/))?(.*?)(?:(?<!\[)\?([^=/?]+=.*))?")


@dataclass(frozen=True, eq=False)
class AreaMap:
    """The patterns of each area, in the order in which they are tried, and what they matched."""

    rules: AreaRules
    page_views: Counter[str]
    matching: frozenset[str] = field(default=frozenset(), repr=False)

    @property
    def notes(self) -> list[str]:
        """How to mend rules that do nothing."""
        stems = set(map(_stem, self.matching))
        idle = [one for one in chain(*self.rules.values()) if _stem(one) not in stems]
        late = [
            a for a, ps in self.rules.items() if self.matching & set(ps) and not self.page_views[a]
        ]
        notes = []
        if idle:
            notes.append(
                f"No page is matched by {listed(idle, 5)}. A pattern must match a whole label, or "
                "a whole path from its first /. Check its spelling, and end it with * to take what "
                "follows."
            )
        if late:
            notes.append(
                f"No page is matched by the area {listed(late, 5)}, as an earlier area takes its "
                "pages. Move it up in the rules."
            )
        return [Note(note, kind=NO_MATCH) for note in notes]

    @classmethod
    def of_labels(cls, page_views: pd.Series) -> "AreaMap | None":
        """Rules that leave each label as it is; ``None`` if patterns cannot tell them apart."""
        counts = Counter(page_views.rename(str).to_dict())
        rules = {label: [glob.escape(label).strip()] for label in counts}
        areas = map_areas(pl.Series(list(counts)), rules)[0]
        return cls(rules, counts) if list(areas) == list(counts) else None

    @property
    def table(self) -> pd.DataFrame:
        """Each area with its patterns, its page views and their share."""
        rules = dict(self.rules)
        if self.page_views[OTHER]:
            rules.setdefault(OTHER, ["(anything else)"])
        rows = [(area, " ".join(rules[area]), self.page_views[area]) for area in rules]
        table = pd.DataFrame(rows, columns=["area", "patterns", "page views"]).set_index("area")
        return table.assign(share=table["page views"] / self.page_views.total())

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


def _stem(pattern: str) -> str:
    """Of /rooms and /rooms/* only one need match, and so of the patterns with one query."""
    return re.sub(r"/?\*?$|^.*\?(?=.+=)", "", pattern)


def _decoded(paths: pl.Series) -> pl.Series:
    paths = per_value(per_value(paths, unescape, "\\"), unquote, "%")
    return paths.str.replace("^/+", "/").cast(pl.Categorical)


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
        views = views.hstack(context.select("^(host|query|visitor|is_leftover)$"))
    if rules is None:
        rules = default_rules(views.remove("is_leftover") if "is_leftover" in views else views)
    tests = [(a, one, _tests(one, views)) for a, patterns in rules.items() for one in patterns]
    cases = views.select({"path"}.union(column for *_, pairs in tests for column, _ in pairs))
    kinds = cases.unique().drop_nulls("path")
    texts = kinds.cast(pl.String)
    order = list(rules | {OTHER: []})
    found = pl.repeat(OTHER, len(kinds), dtype=pl.Enum(order), eager=True)
    matching = set()
    for area, pattern, pairs in reversed(tests):
        rows = reduce(and_, (texts[column].str.contains(regex) for column, regex in pairs))
        if rows.any():
            found.scatter(rows.arg_true(), area)
            matching.add(pattern)
    kinds = kinds.with_columns(area=found.cast(pl.Enum(found.unique().sort().cast(str))))
    areas = cases.join(kinds, cases.columns, "left", nulls_equal=True, maintain_order="left")[
        "area"
    ]
    page_views = Counter(dict(areas.drop_nulls().value_counts().rows()))
    return areas, AreaMap(rules, page_views, frozenset(matching))


def _tests(pattern: str, views: pl.DataFrame) -> list[tuple[str, str]]:
    """A pattern like shop.example/index.php?page=rooms, as columns and regular expressions.

    Where the views have no hosts or no queries, the whole of it is for the path.
    """
    host, path, query = _PARTS.fullmatch(pattern).groups("")  # type: ignore[union-attr]
    tests = [("host", rf"(?i)^(www\.)?{wildcard(host)}$")] if host else []
    tests += [("query", f"(?i)(^|&){wildcard(p, '[^&]*')}(&|$)") for p in query.split("&") if p]
    if not all(column in views for column, _ in tests):
        path, tests = pattern, []
    # Polars has no atomic groups, no look-ahead and no \Z.
    regex = fnmatch.translate(unquote(path))[:-2].replace("(?>", "(?:").replace("(?!)", r"\b\B")
    return [*tests, ("path", f"(?i)^{regex}$")]
