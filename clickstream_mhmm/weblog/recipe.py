"""The recipe: every decision on how an input is read, and the one record of the options.

A recipe without a ``format`` holds only what the user gave, and the rest is inferred from the
input. A recipe with a ``format`` is complete, and is applied as it stands.
"""

import math
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import Field, dataclass, field, fields, replace
from functools import wraps
from inspect import Parameter, Signature, signature
from numbers import Real
from pathlib import Path
from textwrap import wrap
from typing import Any, NamedTuple, TypeVar, cast

import polars as pl
import tomlkit
from tomlkit import comment

from ..support.atomic import replacing
from ..support.notes import Option, Refusal
from ..support.words import listed
from .names import REQUEST_NAMES, plain_name
from .rules import SWITCHES
from .toml_files import AreaRules, area_rules, new_document, read_toml, rules_file

DEFAULT_TIMEOUT = 600
NOT_SAVED = "(not saved)"
RECIPE_FILE = "recipe.toml"
AREAS_FILE = "areas_used.toml"
LOGS = "logs"
TABLES = "tables of clicks"
CLICKS = "one row per click"
SESSIONS = "one row per session"

Names = tuple[str, ...]
Function = TypeVar("Function", bound=Callable[..., Any])


class Finding(NamedTuple):
    """The page views of one path shape or agent that a rule removed, or only suspects."""

    rule: str
    what: str
    views: int
    share: float
    # What would remove a suspect. It is empty for views that were removed.
    remedy: str

    @property
    def step(self) -> str:
        return SWITCHES[self.rule]


def _entry(default: Any, about: str, scope: str = "") -> Any:
    """A field whose ``about`` is both its comment in the file and the help of its option."""
    return field(default=default, metadata={"about": about, "scope": scope})


@dataclass(frozen=True)
class Recipe:
    """How to read an input. Each entry is also an option of ``load_sessions``.

    ``fields`` gives the keys or columns that hold each field of a request. ``removed`` gives, for
    each rule that judges behaviour, the path shapes or agents that it may remove. ``findings``
    are what those rules found in the last input, and ``private`` are the filters whose values
    may name somebody. These two, and ``identifiers``, are never saved.
    """

    format: Names = _entry(
        (), "What the input is. Without this entry, the others are inferred.", "files"
    )
    log_format: str | None = _entry(None, "Your Apache or nginx format, if it is not known.", LOGS)
    session: Names = _entry((), "The session of each click, in one column or several.", TABLES)
    user: Names = _entry((), "The visitor, in one column or several.", TABLES)
    address: Names = _entry((), "What stands in for a user who is blank.", TABLES)
    time: Names = _entry((), "The time: one column, or the date's and then the clock's.", TABLES)
    order: Names = _entry((), "The place of each click in its session.", TABLES)
    page: Names = _entry((), "The page or area.", TABLES)
    event_id: Names = _entry((), "An id under which a repeated event counts once.", TABLES)
    sequence: Names = _entry((), "The whole session, if a row is a session.", TABLES)
    steps: Names = _entry((), "Columns of clicks: t for t1, t2, …, or FIRST:LAST.", TABLES)
    channels: Names = _entry((), "Further labels of each click.", TABLES)
    covariates: Names = _entry((), "Numbers or labels that describe a session.", TABLES)
    categorical: Names = _entry((), "Covariates whose numbers are codes.", TABLES)
    weight: Names = _entry((), "How many times a session counts.", TABLES)
    header: bool | None = _entry(None, "Without a header, each line is a session.", TABLES)
    separator: str | None = _entry(None, "What stands between fields.", TABLES)
    sequence_separator: str | None = _entry(None, "What stands between pages.", TABLES)
    decimal: str | None = _entry(None, "The decimal mark, a point or a comma.", TABLES)
    time_format: str | None = _entry(None, "How times are written, such as '%d/%m/%Y %H:%M'.")
    timezone: str = _entry("UTC", "The zone of months and weekdays, such as Europe/Rome.")
    timeout: float = _entry(DEFAULT_TIMEOUT, "Seconds that end a session which has no id.")
    max_duration: float | None = _entry(None, "Seconds that a session may last in all.", LOGS)
    by_referrer: bool = _entry(False, "End a session at a referrer that it has not seen.", LOGS)
    links: Any = _entry(None, "End a session at a move that is none of these pairs.", LOGS)
    visitor: str = _entry("agent", "One of agent, address, login, referrer, cookie:NAME.", LOGS)
    forwarded: bool = _entry(False, "Always take the address from X-Forwarded-For.", LOGS)
    proxies: Names = _entry((), "Whose forwarded addresses count: private, intranet, cdn.", LOGS)
    keep: Names = _entry((), "Use only the rows that match COLUMN=PATTERN.")
    drop: Names = _entry((), "Leave out the rows that match COLUMN=PATTERN.")
    pages: Names = _entry((), "Paths that are pages, whatever the cleaning finds.", LOGS)
    goal: str | None = _entry(None, "An area whose paths are pages, whatever the cleaning finds.")
    skip: Names = _entry((), f"Cleaning rules to turn off: {', '.join(SWITCHES)}.", LOGS)
    areas: AreaRules | str | None = _entry(None, "Rules that map paths to areas.")
    identifiers: bool = _entry(False, "Also write session ids, addresses and user names.")
    fields: Mapping[str, Names] = field(default_factory=dict)
    removed: Mapping[str, Names] = field(default_factory=dict)
    findings: tuple[Finding, ...] = field(default=(), compare=False)
    private: Names = field(default=(), compare=False)

    def __post_init__(self) -> None:
        for name, entry in ENTRIES.items():
            value = getattr(self, name)
            if value != entry.default and not _is_valid(entry, value):
                about = entry.metadata["about"]
                raise Refusal(Option(name), f" cannot be {_plain(value)!r}. {about}")

    def with_options(self, **options: Any) -> "Recipe":
        """This recipe with each option in place of its entry. ``None`` is "not given".

        The exception is ``timeout=None``, which means no limit. A filter replaces only the
        earlier ones on its own column. A rules file given as ``areas`` brings its filters along.
        """
        if options.get("timeout", 0) is None:
            options["timeout"] = math.inf
        given = {name: value for name, value in options.items() if value is not None}
        in_file = rules_file(given.get("areas"))
        for option in ("keep", "drop"):
            added = as_conditions(given.get(option))
            filed = as_conditions(in_file.get(option))
            # To drop more staff is no reason to bring back those that the rules file drops.
            added = _updated(filed, added) if option == "keep" else filed + added
            given[option] = _updated(getattr(self, option), added)
        if "areas" in given:
            given["areas"] = area_rules(in_file.get("areas") if in_file else given["areas"])
        if (links := given.get("links")) is not None:
            given["links"] = list(links.to_directed().edges() if hasattr(links, "edges") else links)
        for name in given:
            if ENTRIES[name].default == ():
                given[name] = as_names(given[name])
        return replace(self, **given)

    @property
    def filtered(self) -> list[str]:
        """The columns that the filters name."""
        return list(map(column_of, self.keep + self.drop))

    def given_for(self, scope: str) -> list[str]:
        """The entries that concern only ``LOGS``, or only ``TABLES``, and are not at default."""
        return [name for name in self._given if ENTRIES[name].metadata["scope"] == scope]

    def refuse_for(self, scope: str) -> None:
        """Stop if any such entry is given."""
        for name in self.given_for(scope):
            raise Refusal(
                "The option ", Option(name), f" is for {scope}, and this is not read as one."
            )

    @property
    def _given(self) -> list[str]:
        return [name for name, entry in ENTRIES.items() if getattr(self, name) != entry.default]

    def refuse(self, names: str, *because: str | Option) -> None:
        """Stop if any of these entries, parted by spaces, is given."""
        for name in filter(self._given.__contains__, names.split()):
            raise Refusal("The option ", Option(name), " cannot be used ", *because, ".")

    @classmethod
    def read(cls, path: str | os.PathLike[str], **options: Any) -> "Recipe":
        """The recipe in a file, with any options in place of its entries."""
        file = Path(path).expanduser()
        content = read_toml(file, "recipe")
        tables: dict[str, Any] = {}
        for name, keys in ("fields", REQUEST_NAMES), ("removed", SWITCHES):
            table = content.pop(name, {})
            if not isinstance(table, dict) or table.keys() - keys:
                raise ValueError(f"In {path}, [{name}] should be a table of {listed(keys, 30)}.")
            tables[name] = {key: as_names(values) for key, values in table.items()}
        for name in content.keys() - _SAVED:
            raise ValueError(f"{path} has the unknown entry {name!r}. Mend or delete that line.")
        areas = content.pop("areas", None)
        if options.get("areas") is None:
            is_file = isinstance(areas, str) and areas != "path"
            options["areas"] = file.parent / areas if is_file else areas
        return cls(**tables).with_options(**content).with_options(**options)

    def text(self, areas_file: str | None = None) -> str:
        """The recipe as TOML. It holds the rules of the areas, or else names their file."""
        document = new_document("How the input is read. An option replaces its entry.")
        shown = [
            "timeout",
            "timezone",
            *self._given,
            *(["visitor", "skip"] if self.removed else []),
        ]
        values = {name: _plain(getattr(self, name)) for name in _SAVED if name in shown}
        for option in values.keys() & {"keep", "drop"}:
            values[option] = as_names(map(self._as_saved, getattr(self, option)))
        if areas_file and isinstance(self.areas, dict):
            values["areas"] = areas_file
        for name, value in values.items():
            for line in wrap(ENTRIES[name].metadata["about"], 98, break_on_hyphens=False):
                document.add(comment(line))
            document[name] = value
        for one in self.findings:
            if one.remedy:
                document.add(comment(f"To remove a suspect with {one.share:.1%}, {one.remedy}"))
        if self.fields:
            document["fields"] = self.fields
        if self.removed:
            document["removed"] = self._removed_table()
        return tomlkit.dumps(document)

    def _as_saved(self, condition: str) -> str:
        is_hidden = condition in self.private and not self.identifiers
        return f"{column_of(condition)}={NOT_SAVED}" if is_hidden else condition

    def _removed_table(self) -> Any:
        shares = {(one.rule, one.what): one.share for one in self.findings if not one.remedy}
        table = tomlkit.table()
        table.add(comment("Delete a line to bring its requests back. # stands for digits."))
        table.add(comment("Each share is of the would-be page views."))
        for rule, names in self.removed.items():
            lines = table[rule] = tomlkit.array()
            for name in names:
                share = shares.get((rule, name))
                lines.add_line(name, comment=f"{share:.1%}" if share else "none removed")
            if names:
                lines.add_line(indent="")
        return table

    def save(self, path: str | os.PathLike[str], areas_file: str | None = None) -> None:
        """Write the recipe as a file to edit, and to pass as ``recipe``."""
        with replacing(Path(path)) as partial:
            partial.write_text(self.text(areas_file), encoding="utf-8")

    def _repr_pretty_(self, printer: Any, _is_cycle: bool) -> None:
        printer.text(self.text())


ENTRIES = {entry.name: entry for entry in fields(Recipe) if entry.metadata}
_SAVED = [name for name in ENTRIES if name != "identifiers"]
_SINGLE = ("order", "page", "event_id", "sequence", "weight")
# For each entry of few values, a regular expression for them.
_CHOICES = {
    "visitor": "agent|address|login|referrer|cookie(:.+)?",
    "format": "(vhost_)?(combined|common)|alb|iis|cloudfront|json|custom|table"
    "|one row per (click|session)",
    "decimal": "[.,]",
    "proxies": "private|intranet|cdn",
    "skip": "|".join(SWITCHES),
}


def _is_valid(entry: Field, value: Any) -> bool:
    if entry.name in ("timeout", "max_duration"):
        return isinstance(value, Real) and float(value) >= 0
    if entry.name == "timezone":
        with suppress(pl.exceptions.PolarsError, TypeError):
            return bool(pl.Series(dtype=pl.Datetime).dt.convert_time_zone(value).is_empty())
        return False
    if entry.name in _SINGLE:
        return len(value) == 1
    is_plain = entry.type in (str, str | None, bool, bool | None)
    if is_plain and not isinstance(value, entry.type):  # type: ignore[arg-type]
        return False
    choices = _CHOICES.get(entry.name)
    return not choices or all(re.fullmatch(choices, name) for name in as_names(value))


def _plain(value: Any) -> Any:
    """A value as one would write it, which for a single name is without brackets."""
    return value[0] if isinstance(value, tuple) and len(value) == 1 else value


def as_names(names: Any) -> Names:
    """One name, several or none, as a tuple of the distinct ones that are not empty."""
    several = [names] if isinstance(names, str | int) else [] if names is None else names
    return tuple(dict.fromkeys(filter(None, map(str, several))))


def as_conditions(given: Any) -> Names:
    """Filters, given as text, a list or a mapping, each as COLUMN=PATTERN."""
    conditions = tuple(_pairs(given)) if isinstance(given, Mapping) else as_names(given)
    if not all(re.match("[^=]+=", condition) for condition in conditions):
        raise Refusal("Write a filter as COLUMN=VALUE, as in ", Option("drop", "path=/a/*"), ".")
    return tuple(re.sub(r"\s*=\s*", "=", one.strip(), count=1) for one in conditions)


def _pairs(conditions: Mapping[str, Any]) -> Iterator[str]:
    for column, values in conditions.items():
        if isinstance(values, Mapping):  # TOML reads a dotted name as nested tables
            yield from (f"{column}.{condition}" for condition in _pairs(values))
        else:
            several = values if isinstance(values, list | tuple | set) else [values]
            yield from (f"{column}={value}" for value in several)


def column_of(condition: str) -> str:
    return condition.partition("=")[0]


def _updated(conditions: Names, newer: Names) -> Names:
    """The conditions on columns that ``newer`` does not mention, and then the newer ones."""
    columns = {plain_name(column_of(one)) for one in newer}
    return tuple(one for one in conditions if plain_name(column_of(one)) not in columns) + newer


def taking(*names: str) -> Callable[[Function], Function]:
    """Show and check these entries of a recipe as the ``**options`` of a function."""

    def decorate(function: Function) -> Function:
        *own, _options = signature(function).parameters.values()
        added = (Parameter(n, Parameter.KEYWORD_ONLY, default=ENTRIES[n].default) for n in names)
        shown = Signature([*own, *added])

        @wraps(function)
        def checked(*arguments: Any, **options: Any) -> Any:
            for name in options.keys() - shown.parameters.keys():
                raise TypeError(f"{function.__name__}() got an unexpected argument {name!r}.")
            return function(*arguments, **options)

        checked.__signature__ = shown  # type: ignore[attr-defined]
        return cast(Function, checked)

    return decorate


def options_for(*scopes: str) -> list[str]:
    """The entries that are options for any input, and those for ``LOGS`` or ``TABLES``."""
    return [name for name, entry in ENTRIES.items() if entry.metadata["scope"] in ("", *scopes)]
