"""The TOML files that users edit: recipes, and the rules that map paths to areas."""

import os
import tomllib
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import tomlkit
import webencodings

AreaRules: TypeAlias = dict[str, list[str]]

_VERSION = 1
_EXAMPLE = 'Under [areas], write one line per area, such as: Rooms = ["/rooms", "/rooms/*"]'


def new_document(*comments: str) -> tomlkit.TOMLDocument:
    document = tomlkit.document()
    for comment in comments:
        document.add(tomlkit.comment(comment))
    return document.add("version", _VERSION)  # type: ignore[arg-type, return-value]


def read_toml(path: Path, kind: str) -> dict[str, Any]:
    """The entries of a file of this release's version, under names in lower case."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no {kind} at {path}. Check the path.")
    text = unicodedata.normalize("NFC", webencodings.decode(path.read_bytes(), "utf-8")[0])
    if "\ufffd" in text:
        raise ValueError(f"{path} is not UTF-8 text. Save it again with the encoding UTF-8.")
    try:
        content = {name.lower(): value for name, value in tomllib.loads(text).items()}
    except tomllib.TOMLDecodeError as error:
        raise ValueError(
            f"{path} is not a TOML {kind}: {error}. No name may stand twice, and one with an "
            'accent, a space or a mark needs plain quotes, as in: "Our rooms" = ["/rooms/*"]'
        ) from None
    version = content.pop("version", _VERSION)
    if str(version).removesuffix(".0") != str(_VERSION):
        raise ValueError(f"{path} has version {version!r}; this release reads {_VERSION}.")
    return content


def rules_file(areas: object) -> dict[str, dict[str, Any]]:
    """The tables of a rules file. There are none if ``areas`` is not the name of a file."""
    if not isinstance(areas, str | os.PathLike) or areas == "path":
        return {}
    content = read_toml(Path(areas), "rules file")
    are_tables = all(isinstance(table, dict) for table in content.values())
    if not (content and are_tables and content.keys() <= {"areas", "keep", "drop"}):
        raise ValueError(
            f"{areas} should hold an [areas] table, [keep] or [drop], and nothing else. {_EXAMPLE}"
        )
    return content


def area_rules(areas: Any) -> AreaRules | str | None:
    """Rules from a mapping or an ``AreaMap``. ``None`` and ``"path"`` are passed on."""
    if not isinstance(areas, Mapping):
        return getattr(areas, "rules", areas)
    if not areas:
        raise ValueError(f"The rules have no areas. {_EXAMPLE}")
    rules: AreaRules = {}
    for area, value in areas.items():
        if isinstance(value, str) and _is_pattern(area) and not _is_pattern(value):
            area, value = value, area  # a mapping from paths to areas
        patterns = value if isinstance(value, list | tuple) else [value]
        if not all(isinstance(pattern, str) for pattern in patterns):
            raise ValueError(f"The area {area!r} is not given a list of patterns. {_EXAMPLE}")
        rules.setdefault(area, []).extend(map(str.strip, patterns))
    return rules


def _is_pattern(text: object) -> bool:
    return str(text).startswith(("/", "*"))
