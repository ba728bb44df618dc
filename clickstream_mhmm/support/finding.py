"""Finding the files that paths, folders and globs stand for."""

import glob
import os
import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

from .results_folder import HIDDEN, ResultsFolder

Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def find_files(paths: Paths) -> list[Path]:
    """The files that paths, folders and globs stand for, each once, rotated sets oldest first."""
    files: dict[Path, Path] = {}
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    for path in (Path(one).expanduser() for one in given):
        if len(given) > 1 and _is_report(path):  # as a shell spells out logs/*
            continue
        for file in [path] if path.exists() and not path.is_dir() else _search(path):
            files.setdefault(file.resolve(), file)
    if not files:
        raise ValueError("No file was given. Give a path, a folder or a glob such as 'logs/*.gz'.")
    return list(files.values())


def _search(path: Path) -> list[Path]:
    pattern = f"{glob.escape(str(path))}/**" if path.is_dir() else str(path)
    # Path.glob takes no absolute pattern, and would list hidden files.
    matches = map(Path, glob.glob(pattern, recursive=True))  # noqa: PTH207
    found = _without_results(sorted(filter(Path.is_file, matches), key=_oldest_first), path)
    if not found:
        raise FileNotFoundError(f"No file was found at {path}. Check the path or the glob.")
    # Rotation leaves an empty file behind, which should not stop the rest from being read.
    filled = list(filter(os.path.getsize, found)) or found
    if empty := sorted({*found} - {*filled}):
        warnings.warn(f"Skipped as empty: {', '.join(map(str, empty))}.", stacklevel=2)
    return filled


def _is_report(folder: Path) -> bool:
    """Whether runs wrote to this folder, and read none of their data from there."""
    if runs := [run for run in ResultsFolder(folder).runs.values() if "inputs" in run]:
        inputs = (folder / one["file"] for run in runs for one in run["inputs"])
        is_report = not any(file.exists() and file.suffix != ".toml" for file in inputs)
    else:  # a run that failed leaves no more than this
        is_report = (folder / HIDDEN).is_dir() and all(
            file.name.startswith((HIDDEN, "failed_")) for file in folder.iterdir()
        )
    if is_report:
        warnings.warn(f"Skipped as a folder of results: {folder}.", stacklevel=1)
    return is_report


def _without_results(files: list[Path], searched: Path) -> list[Path]:
    """The files without those that a run wrote, and without reports below the place searched."""
    if all(file.name == searched.name for file in files):  # reports/*/sessions.csv asks for them
        return files
    folders = {parent for file in files for parent in file.parents}
    skipped = {folder / name for folder in folders for name in ResultsFolder(folder).files}
    skipped.update(filter(_is_report, folders - {searched, *searched.parents}))
    # A folder of nothing but results, such as each month's sessions, was meant.
    return [file for file in files if skipped.isdisjoint([file, *file.parents])] or files


def _oldest_first(path: Path) -> tuple[str, int]:
    """A key that sorts access.log.10.gz, access.log.2.gz, access.log.1 and access.log so."""
    name = str(path).removesuffix(".gz")
    rotated = re.fullmatch(r"(.*)\.(\d{1,3})", name)
    return (rotated[1], -int(rotated[2])) if rotated else (name, 0)
