"""settings.json: how an analysis read its data and what it found, for ``score`` and for Open."""

import glob
import json
from pathlib import Path
from typing import Any, NamedTuple, Self

import pandas as pd

from ...models.fit.results import Fit
from ...models.placement import Placement
from ...sequences import Symbol
from ...support.conditions import Conditions, condition_pairs
from ...support.notes import Option, Refusal
from ...weblog.loading import Loaded
from ..record import NOT_SAVED, without_identifiers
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
    """``reading`` holds arguments of ``load_sessions``, with the rules themselves as ``areas``."""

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
            reading=without_identifiers(data.options) | {"areas": rules},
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
        content = {"format": 1} | self._asdict()
        text = json.dumps(content, indent=1, ensure_ascii=False, default=list)
        path.write_text(text + "\n", encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            content = json.loads((folder / SETTINGS).read_bytes())
            if content.pop("format") == 1:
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

    def reading_with(self, keep: Conditions, drop: Conditions) -> dict[str, Any]:
        """The saved options with further filters. One that was not saved must be among them."""
        reading = dict(self.reading)
        for option, given in ("keep", keep), ("drop", drop):
            pairs = dict.fromkeys(condition_pairs(option, self.reading.get(option), given))
            known = [(column, value) for column, value in pairs if value != NOT_SAVED]
            given_again = dict(condition_pairs(option, given))
            for column, value in pairs:
                if value == NOT_SAVED and column not in given_again:
                    raise Refusal(
                        f"The analysis filtered rows by {column}. Its values may name people, so "
                        "they were not saved. Give them again, as ",
                        Option(option, f"{column}=…"),
                        ".",
                    )
            reading[option] = [f"{column}={value}" for column, value in known]
        return reading
