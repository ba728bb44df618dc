"""New data beside a saved analysis: how its profiles have moved, and whether it still fits."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from ...models.placement import EVERYONE, Placement
from ...models.profiles.contrasts import area_name
from ...support.intervals import newcombe
from ...weblog.loading import Loaded
from ..record import saving
from ..tables import write_csv
from .analysis import placed_table
from .drift import FitCheck
from .pages import render
from .settings import Settings, clicks_of, findings, period


@dataclass(frozen=True, eq=False, repr=False)
class Scored:
    """New sessions in the profiles of a saved analysis. Too few of them get no ``fit_check``."""

    saved: Settings
    data: Loaded
    placement: Placement
    fit_check: FitCheck | None
    notes: list[str]

    @property
    def table(self) -> pd.DataFrame:
        """One row per session, as in ``sessions.csv``."""
        return placed_table(self.data, self.placement)

    @cached_property
    def _moves(self) -> dict[str, pd.DataFrame]:
        now = findings(self.placement, self.saved.goal)
        then = self.saved.findings
        return {name: _moved(pd.DataFrame(then[name]).T, now[name]) for name in now}

    @property
    def shares(self) -> pd.DataFrame:
        """Each profile's share ``before`` and ``now``, and the ``change`` with its 95% interval."""
        return self._moves["shares"]

    @property
    def goal_rates(self) -> pd.DataFrame | None:
        """The same for the rate of reaching the goal, if the analysis had one."""
        return self._moves.get("goal")

    @property
    def verdict(self) -> str:
        """Whether the model still fits, in plain words."""
        sessions = self.placement.sessions
        check = self.fit_check
        if 2 * sessions.n_observed < self.data.sessions.n_observed:
            return "The model no longer fits: most clicks are on new pages. Run analyze again."
        if check is None:
            return "There is too little that the model knows here to tell whether it still fits."
        if not check.has_drifted:
            return "The model still fits."
        if check.still_fits:
            return "The model still fits in the main, but visits have changed."
        return "The model no longer fits: visits have changed. Run analyze again."

    @property
    def largest_move(self) -> str:
        """The largest clear change in a profile's share or in the rate of reaching the goal."""
        moves = self.shares.rename("The share of “{}”".format)
        if self.goal_rates is not None:
            goal = f"The rate of reaching {area_name(self.saved.goal)}"
            moves = pd.concat([moves, self.goal_rates.loc[[EVERYONE]].set_axis([goal])])
        if (clear := moves[moves["is_clear"]]).empty:
            what = "share" if self.goal_rates is None else "share or overall rate"
            return f"No {what} has clearly moved."
        move = clear.loc[clear["change"].abs().idxmax()]
        return f"{move.name} went from {move['before']:.1%} to {move['now']:.1%}."

    def _render(self, template: str) -> str:
        clicks = pd.DataFrame({"before": self.saved.clicks, "now": clicks_of(self.data)}).fillna(0)
        areas = (clicks / clicks.sum()).rename_axis("area")
        areas = areas.loc[abs(areas["now"] - areas["before"]).sort_values(ascending=False).index]
        gains = {}
        if check := self.fit_check:
            gains["saved"] = np.expm1(check.saved - check.plain)
            gains["fresh"] = np.expm1(check.fresh - check.plain)
            gains["allowance"] = np.expm1(check.allowance)
        return render(
            template,
            scored=self,
            period=period(self.data),
            gains=gains,
            areas=areas.map("{:.1%}".format),
        )

    def _repr_html_(self) -> str:
        return self._render("comparison_body.html")

    def save(self, folder: str | Path) -> None:
        """Write sessions.csv and report.html. No file of the user's is replaced."""
        with saving(folder, self.data.paths, ["sessions.csv", "report.html"]) as out:
            if "model.json" in out.files:
                raise ValueError(f"{folder} holds an analysis, which would be lost. Name another.")
            write_csv(self.table, out.draft / "sessions.csv")
            page = self._render("comparison.html")
            (out.draft / "report.html").write_text(page, encoding="utf-8")


def _moved(before: pd.DataFrame, now: pd.DataFrame) -> pd.DataFrame:
    """The difference of two rates, with Newcombe's interval from their own."""
    before = before.loc[before.index.intersection(now.index)]
    now = now.loc[before.index]
    change = now["rate"] - before["rate"]
    ends = ["rate", "lower", "upper"]
    interval = newcombe(now[ends].to_numpy().T, before[ends].to_numpy().T)
    columns = {"sessions": now["sessions"], "before": before["rate"], "now": now["rate"]}
    columns |= {"change": change, **interval}
    # A change that is too small to show in the rates is no move, however sure it is.
    is_clear = (interval["lower"] * interval["upper"] > 0) & (abs(change) >= 0.001)
    return pd.DataFrame(columns).assign(is_clear=is_clear).rename_axis("profile")
