"""settings.json: what an analysis was asked and what it found, for ``score`` and for Open."""

import glob
import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

import pandas as pd

from ...models.placement import Placement
from ...sequences import Symbol
from ...support.finding import find_files
from ...support.results_folder import ResultsFolder, outside_draft
from ...weblog.files import first_text
from ...weblog.loading import Loaded
from ...weblog.recipe import RECIPE_FILE, Recipe
from .charts import days

SETTINGS = "settings.json"
_BEGINNING = 1 << 20  # bytes by which a file is known


def findings(placement: Placement, goal: Symbol | None) -> dict[str, pd.DataFrame]:
    """The rates that a later month is compared on, each with its interval."""
    shares = {name: placement.rate(placement.group == k) for k, name in enumerate(placement.groups)}
    tables = {"shares": pd.DataFrame(shares).T}
    return tables if goal is None else tables | {"goal": placement.goal_rates(goal)}


def clicks_of(data: Loaded) -> dict[str, float]:
    return data.sessions.symbol_counts().rename(str).to_dict()


def period(data: Loaded) -> str:
    """The input by name, with the dates that it covers."""
    dates = " to ".join(days(data.sessions))
    return f"{data.source} ({dates})" if dates else data.source


def beginnings(data: Loaded) -> Iterator[str]:
    """How each file begins, which stays the same as it grows, is renamed or is compressed."""
    with suppress(OSError, ValueError):  # data in memory, or logs that were rotated away
        for file in find_files(data.paths):
            yield first_text(file, _BEGINNING)


def mark(text: str) -> list[Any]:
    return [len(text), hashlib.sha256(text.encode()).hexdigest()]


def n_lines(data: Loaded) -> int:
    """The input's length, which no option changes."""
    return 0 if data.funnel is None else int(data.funnel["left"].max())


def check_folder(folder: str | Path, data: Loaded) -> None:
    """Refuse to save an analysis of ``data`` where it would replace one of other data."""
    folder = outside_draft(folder).expanduser()
    try:
        saved = Settings.read(folder)
    except ValueError:
        return
    if not saved.is_of(data):
        raise ValueError(
            f"{folder} holds another analysis, of other data: {saved.period}. Name another "
            f"folder or, to replace that analysis, delete its {SETTINGS}."
        )


class Settings(NamedTuple):
    """``reading`` names the recipe, and holds the rules that the model's ``areas`` came from.

    In format 1 there was no recipe, and it held the options that were given. ``marks`` has the
    length and the hash of each input file's beginning.
    """

    format: int
    logs: list[str]
    reading: dict[str, Any]
    goal: Symbol | None
    min_clicks: int
    max_clicks: int
    criterion: str
    seed: int
    names: Sequence[str]
    period: str
    clicks: dict[str, float]
    n_fitted: float
    findings: dict[str, dict[str, dict[str, float]]]
    firmness: str = ""
    identifiers: bool = False
    marks: Any = ()
    n_lines: int = 0

    @classmethod
    def read(cls, folder: Path) -> Self:
        with suppress(FileNotFoundError, NotADirectoryError, ValueError, TypeError):
            if (saved := cls(**json.loads((folder / SETTINGS).read_bytes()))).format in (1, 2):
                return saved
        raise ValueError(
            f"{folder} holds no saved analysis: it has no {SETTINGS} of this version. Name a "
            "folder that analyze wrote. One from release 0.1.0 needs analyze once more."
        )

    def is_of(self, data: Loaded) -> bool:
        """Whether the data is that of the analysis, or has grown from it.

        Data in memory is known by its clicks, and that of a folder without marks by its name.
        """
        if not self.marks:
            is_alike = bool(data.paths) or self.clicks == clicks_of(data)
            return is_alike and f"{self.period} (".startswith(f"{data.source} (")
        texts = beginnings(data)  # gone through once, as the files keep their order
        are_there = (any(mark(text[: one[0]]) == one for text in texts) for one in self.marks)
        return n_lines(data) >= self.n_lines and all(are_there)

    def log_paths(self, folder: Path) -> Iterator[str]:
        """Where the input is now. It was saved as typed, most likely in a folder above this one."""
        for path in self.logs:
            starts = (start for start in folder.parents if glob.glob(path, root_dir=start))  # noqa: PTH207
            yield str(next(starts, Path()) / path)

    def recipe(self, folder: Path) -> Recipe:
        """The recipe that the analysis applied."""
        if self.format == 1:
            return Recipe().with_options(**self.reading)
        # Where options changed a recipe that the user had edited, the result went beside it.
        names = [name for name in ResultsFolder(folder).files if name.startswith("recipe.new.")]
        file = folder / max(names, key=len, default=RECIPE_FILE)
        return Recipe.read(file, areas=self.reading["areas"])
