"""The record of what made a folder's results, which names no visitor and no folder."""

import os
import platform
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from ..support.bundled import bundled
from ..support.finding import find_files
from ..support.results_folder import ANALYSIS, RECORD, ResultsFolder, sha256
from ..weblog.recipe import as_conditions, column_of

_LOCATIONS = ("out_dir", "scheduler")  # where a run happens has no bearing on its results


def as_saved(values: dict[str, Any]) -> dict[str, Any]:
    """A notebook's parameters as they may be written down.

    Only the data shows whether a filter's value names somebody, so that is left to the recipe.
    """
    if not (reading := dict(values.get("reading") or {})):
        return values
    for option in reading.keys() & {"keep", "drop"}:
        reading[option] = [f"{column_of(one)}=…" for one in as_conditions(reading[option])]
    return values | {"reading": reading}


def input_files(values: dict[str, Any]) -> list[Path]:
    """Every file that a parameter points to."""
    files = find_files(values["logs"]) if values.get("logs") else []
    texts = [v for name, v in values.items() if isinstance(v, str) and name not in _LOCATIONS]
    return files + [Path(text) for text in texts if os.path.isfile(text)]  # noqa: PTH113 (any text is safe)


def describe_run(values: dict[str, Any], inputs: list[Path]) -> dict[str, Any]:
    """A run's entry in the record."""
    shown = {n: _without_folders(v) for n, v in as_saved(values).items() if n not in _LOCATIONS}
    return {
        "parameters": shown,
        "inputs": [{"file": file.name, "sha256": sha256(file)} for file in inputs],
        "data_sha256": sha256(*sorted(bundled("data").rglob("*.*"))),
        "versions": _versions(),
        "items": [],
    }


@contextmanager
def saving(path: str | Path, logs: list[str], makes: Iterable[str]) -> Iterator[ResultsFolder]:
    """A folder whose draft becomes its report, with a record as ``analyze`` would leave one."""
    values = {"logs": logs}
    inputs = []
    with suppress(FileNotFoundError):  # logs that were rotated away must not cost a finished fit
        inputs = input_files(values)
    with ResultsFolder(path, inputs).writing() as folder:
        folder.check([*makes, RECORD])
        yield folder
        runs = {ANALYSIS: describe_run(values, inputs)}
        folder.commit(ANALYSIS, runs, stale=folder.files_of([ANALYSIS]))


def _without_folders(value: Any) -> Any:
    """A parameter as it may be published: a file by its name alone."""
    if isinstance(value, dict):
        return value | {name: Path(value[name]).name for name in value.keys() & {"recipe"}}
    if isinstance(value, list):
        return [_without_folders(item) for item in value]
    is_path = isinstance(value, str) and (os.path.exists(value) or "*" in value)  # noqa: PTH110
    return (Path(value).name or value) if is_path else value


def _versions() -> dict[str, str]:
    """The versions of Python, this package, and what it needs on this platform without extras."""
    required = map(Requirement, metadata.requires("clickstream-mhmm") or ())
    needed = [r.name for r in required if not r.marker or r.marker.evaluate({"extra": ""})]
    names = ["clickstream-mhmm", *needed]
    return {"python": platform.python_version()} | {n: metadata.version(n) for n in names}
