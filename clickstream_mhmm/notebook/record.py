"""The record of what made a folder's results, which names no visitor and no folder."""

import os
import platform
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from ..support.bundled import bundled
from ..support.conditions import condition_pairs
from ..support.finding import find_files
from ..support.results_folder import ANALYSIS, RECORD, ResultsFolder, sha256

NOT_SAVED = "(not saved)"
_LOCATIONS = ("out_dir", "scheduler")  # where a run happens has no bearing on its results
# Any column may name people, so filters are saved only on those known to describe something else.
_IMPERSONAL = re.compile(
    r"(?i)(.*[\W_])?(path|page|url|location|title|area|category|event|action|type|status|method"
    r"|agent|referr?er|country|region|device|browser|system|platform|language|source|medium"
    r"|campaign|year|month|day|date|vhost)([\W_]?(name|path|type|code|title))?"
)
_PERSONAL_VALUE = re.compile(r"@|%40|\d+\.\d+\.[\d*]+\.[\d*]|[\da-f]{12}|[?&;].*=")


def without_identifiers(reading: dict[str, Any]) -> dict[str, Any]:
    """The options of ``load_sessions``, without the values of filters that may name a person."""
    shown = [reading.get("page")]
    for name in "channels", "covariates", "categorical":  # their values are in sessions.csv anyway
        shown += [one] if isinstance(one := reading.get(name) or [], str) else one

    def saved(option: str, column: str, value: str) -> str:
        is_safe = column in shown or _IMPERSONAL.fullmatch(column) or value in ("", "*")
        is_safe = is_safe or (option, column) == ("keep", "host")
        return f"{column}={value if is_safe and not _PERSONAL_VALUE.search(value) else NOT_SAVED}"

    return reading | {
        option: [saved(option, *pair) for pair in condition_pairs(option, reading[option])]
        for option in ("keep", "drop")
        if reading.get(option)
    }


def as_saved(values: dict[str, Any]) -> dict[str, Any]:
    """A notebook's parameters as they may be written down."""
    return {n: without_identifiers(v) if n == "reading" and v else v for n, v in values.items()}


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
def saving(
    path: str | Path, logs: list[str], options: dict[str, Any], makes: Iterable[str]
) -> Iterator[ResultsFolder]:
    """A folder whose draft becomes its report, with a record as ``analyze`` would leave one."""
    reading = dict(options)
    values = {"logs": logs, "areas": reading.pop("areas", None), "reading": reading}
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
