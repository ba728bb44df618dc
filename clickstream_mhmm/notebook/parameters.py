"""Which notebooks a run takes, and the parameters that each of them gets."""

import ast
import json
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..support.bundled import bundled

_SET_BY_OPTION = {"out_dir": "--out", "profile": "--profile", "logs": "--logs", "areas": "--areas"}


def numbered_notebooks(only: Iterable[str] = ()) -> list[Path]:
    """The numbered notebooks in order, or those named by number (``"5"``) or by name."""
    notebooks = sorted(bundled("notebooks").glob("[0-9][0-9]_*.ipynb"))
    chosen = set()
    for name in (part.strip() for names in only for part in names.split(",")):
        found = [n for n in notebooks if Path(name).stem.zfill(2) in (n.stem, n.stem[:2])]
        if not found:
            known = ", ".join(notebook.stem for notebook in notebooks)
            raise ValueError(f"There is no notebook {name!r}. Choose from {known}.")
        chosen.update(found)
    return sorted(chosen) or notebooks


def defaults(notebook: Path) -> dict[str, Any]:
    """The names and values in a notebook's ``parameters`` cell."""
    values = {}
    for cell in json.loads(notebook.read_text(encoding="utf-8"))["cells"]:
        if "parameters" in cell["metadata"].get("tags", ()):
            for line in ast.parse("".join(cell["source"])).body:
                if isinstance(line, ast.Assign):
                    values[ast.unparse(line.targets[0])] = ast.literal_eval(line.value)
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
    if bare := [setting for setting in typed if "=" not in setting]:
        raise ValueError(f"-p {bare[0]} has no value. Write -p NAME VALUE.")
    texts = dict(setting.split("=", 1) for setting in typed)
    if reserved := sorted(texts.keys() & _SET_BY_OPTION):
        raise ValueError(f"Set {reserved[0]} with {_SET_BY_OPTION[reserved[0]]}, not with -p.")
    planned = {}
    for notebook in notebooks:
        values = defaults(notebook) | _sizes(notebook).get(run_size, {})
        parsed = {n: _parsed(n, text, values[n]) for n, text in texts.items() if n in values}
        values |= {name: value for name, value in (given | parsed).items() if name in values}
        planned[notebook] = json.loads(json.dumps(values))  # papermill has no tuples
    known = {name for values in planned.values() for name in values}
    if unused := sorted((given.keys() | texts.keys()) - known):
        raise ValueError(
            f"No notebook of this run takes {unused[0]!r}. "
            f"They take: {', '.join(sorted(known - {'out_dir'}))}."
        )
    return planned


def _sizes(notebook: Path) -> dict[str, dict[str, Any]]:
    file = bundled("data") / "sizes" / f"{notebook.stem}.toml"
    return tomllib.loads(file.read_text("utf-8")) if file.exists() else {}


def _parsed(name: str, text: str, default: Any) -> Any:
    """Typed text as the kind of value that the parameter holds; text stays as it is."""
    if isinstance(default, str):
        return text
    try:
        value = ast.literal_eval(text.title() if text.lower() in ("true", "false") else text)
        json.dumps(value)
    except (ValueError, SyntaxError, TypeError):
        value = text
    kinds: dict[type, Any] = {bool: bool, int: int | float, float: int | float}
    kinds |= {list: list | tuple, tuple: list | tuple, dict: dict}
    is_count = name == "seed" or name.startswith(("n_", "max_")) or name.endswith("_clicks")
    kind = int if is_count and type(default) is int else kinds.get(type(default), object)
    # No parameter is negative.
    if not isinstance(value, kind) or (isinstance(value, int | float) and value < 0):
        like = "that is not negative" if default is None else f"like {default!r}"
        raise ValueError(f"{name} takes a value {like}; got {text!r}.")
    return value
