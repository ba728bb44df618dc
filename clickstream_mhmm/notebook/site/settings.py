"""settings.json: what an analysis was asked and what it found, for ``score`` and for Open."""

import glob
import json
from pathlib import Path
from typing import Any, NamedTuple, Self

import pandas as pd

from ...models.fit.results import Fit
from ...models.placement import Placement
from ...sequences import Symbol
from ...support.results_folder import ResultsFolder
from ...weblog.loading import Loaded
from ...weblog.recipe import RECIPE_FILE, Recipe
from .charts import days

SETTINGS = "settings.json"


def findings(placement: Placement, goal: Symbol | None) -> dict[str, pd.DataFrame]:
    """The rates that a later month is compared on, each with its interval."""
    group = placement.group
    shares = {name: placement.rate(group == k) for k, name in enumerate(placement.groups)}
    tables = {"shares": pd.DataFrame(shares).T}
    return tables | ({} if goal is None else {"goal": placement.goal_rates(goal)})


def clicks_of(data: Loaded) -> dict[str, float]:
    return data.sessions.symbol_counts().rename(str).to_dict()


def period(data: Loaded) -> str:
    """The input by name, with the dates that it covers."""
    dates = " to ".join(days(data.sessions))
    return f"{data.source} ({dates})" if dates else data.source


class Settings(NamedTuple):
    """``reading`` names the recipe, and holds the rules that the model's ``areas`` came from.

    In format 1 there was no recipe, and it held the options that were given.
    """

    logs: list[str]
    reading: dict[str, Any]
    goal: Symbol | None
    min_clicks: int
    max_clicks: int
    criterion: str
    seed: int
    names: list[str]
    period: str
    clicks: dict[str, float]
    n_fitted: float
    findings: dict[str, dict[str, dict[str, float]]]
    firmness: str = ""

    @classmethod
    def of(
        cls,
        data: Loaded,
        fit: Fit,
        placed: Placement,
        goal: Symbol | None,
        criterion: str,
        seed: int,
    ) -> Self:
        rules = data.area_map.rules if data.area_map else "path"
        longest = fit.sessions.lengths.max()
        return cls(
            logs=data.paths,
            reading={"recipe": RECIPE_FILE, "areas": rules},
            goal=goal,
            min_clicks=placed.min_clicks,
            max_clicks=int(longest) if longest < data.sessions.lengths.max() else 0,
            criterion=criterion,
            seed=seed,
            names=list(placed.names),
            period=period(data),
            clicks=clicks_of(data),
            n_fitted=fit.sessions.n_observed,
            findings={name: one.to_dict("index") for name, one in findings(placed, goal).items()},
        )

    def save(self, path: Path) -> None:
        content = {"format": 2} | self._asdict()
        text = json.dumps(content, indent=1, ensure_ascii=False, default=list)
        path.write_text(text + "\n", encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            content = json.loads((folder / SETTINGS).read_bytes())
            if content.pop("format") in (1, 2):
                return cls(**content)
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            pass
        raise ValueError(
            f"{folder} holds no saved analysis: it has no {SETTINGS} of this version. Name a "
            "folder that analyze wrote. One from release 0.1.0 needs analyze once more."
        )

    def log_paths(self, folder: Path) -> list[str]:
        """Where the input is now. It was saved as typed, most likely in a folder above this one."""

        def found(path: str) -> str:
            starts = (start for start in folder.parents if glob.glob(path, root_dir=start))  # noqa: PTH207
            return str(next(starts, Path()) / path)

        return list(map(found, self.logs))

    def recipe(self, folder: Path) -> Recipe:
        """The recipe that the analysis applied."""
        reading = dict(self.reading)
        if not reading.pop("recipe", None):
            return Recipe().with_options(**reading)
        # Where options changed a recipe that the user had edited, the result went beside it.
        names = [name for name in ResultsFolder(folder).files if name.startswith("recipe.new.")]
        return Recipe.read(folder / max(names, key=len, default=RECIPE_FILE), **reading)
