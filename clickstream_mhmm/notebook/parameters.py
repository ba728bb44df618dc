"""Which notebooks a run takes, and the parameters that each of them gets."""

import ast
import json
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import NoneType
from typing import Any

from ..support.bundled import bundled

_SET_BY_OPTION = "out_dir", "profile", "logs", "areas"
_COUNT = re.compile(r"seed|(n|max)_.*|.*_clicks")
# What may be typed for a default of each type.
_NUMBER = int | float
_KINDS: dict[type, Any] = {int: _NUMBER, float: _NUMBER, tuple: list, NoneType: object}


def numbered_notebooks(only: Iterable[str] = ()) -> list[Path]:
    """The numbered notebooks in order, or those named by number (``"5"``) or by name."""
    notebooks = sorted(bundled("notebooks").glob("[0-9][0-9]_*.ipynb"))
    chosen = set()
    for name in re.findall(r"[^,\s]+", ",".join(only)):
        found = [n for n in notebooks if Path(name).stem.zfill(2) in (n.stem, n.stem[:2])]
        if not found:
            known = ", ".join(notebook.stem for notebook in notebooks)
            raise ValueError(f"There is no notebook {name!r}. Choose from {known}.")
        chosen.update(found)
    return sorted(chosen) or notebooks


def defaults(notebook: Path) -> dict[str, Any]:
    """The names and values in a notebook's ``parameters`` cell."""
    values: dict[str, Any] = {}
    for cell in json.loads(notebook.read_bytes())["cells"]:
        if "parameters" in cell["metadata"].get("tags", ()):
            exec("".join(cell["source"]), {}, values)
    return values


def plan(
    notebooks: Iterable[Path],
    run_size: str,
    options: Mapping[str, Any],
    typed: Sequence[str] = (),
) -> dict[Path, dict[str, Any]]:
    """Each notebook's parameters: its defaults, overridden by the run size and then by the user.

    ``options`` holds values, None where not given; ``typed`` holds ``NAME=VALUE`` texts.
    """
    given = {name: value for name, value in options.items() if value is not None}
    texts = {}
    for setting in typed:
        name, has_value, text = setting.partition("=")
        if not has_value:
            raise ValueError(f"-p {name} has no value. Write -p NAME VALUE.")
        if name in _SET_BY_OPTION:
            raise ValueError(f"Set {name} with --{name.removesuffix('_dir')}, not with -p.")
        texts[name] = text
    planned = {}
    for notebook in notebooks:
        values = defaults(notebook) | _sizes(notebook).get(run_size, {})
        values |= {name: given[name] for name in given if name in values}
        values |= {
            name: _parsed(name, texts[name], values[name]) for name in texts if name in values
        }
        planned[notebook] = _as_json(values)
    known = set[str]().union(*planned.values())
    if unused := sorted({*given, *texts} - known):
        raise ValueError(
            f"No notebook of this run takes {unused[0]!r}. "
            f"They take: {', '.join(sorted(known - {'out_dir'}))}."
        )
    return planned


def _as_json(value: Any) -> Any:
    """With lists for tuples, which papermill lacks."""
    return json.loads(json.dumps(value))


def _sizes(notebook: Path) -> dict[str, dict[str, Any]]:
    file = bundled("data") / f"sizes/{notebook.stem}.toml"
    return tomllib.loads(file.read_text("utf-8")) if file.exists() else {}


def _parsed(name: str, text: str, default: Any) -> Any:
    """Typed text as the kind of value that the parameter holds; text stays as it is."""
    if isinstance(default, str):
        return text
    try:
        value = _as_json(
            ast.literal_eval(text.title() if text.lower() in ("true", "false") else text)
        )
    except (ValueError, SyntaxError, TypeError):
        value = text
    is_count = type(default) is int and _COUNT.fullmatch(name)
    kind = int if is_count else _KINDS.get(type(default), type(default))
    # No parameter is negative.
    if not isinstance(value, kind) or (isinstance(value, _NUMBER) and value < 0):
        like = "that is not negative" if default is None else f"like {default!r}"
        raise ValueError(f"{name} takes a value {like}; got {text!r}.")
    return value
