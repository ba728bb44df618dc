"""New data beside a saved analysis: how its profiles have moved, and whether it still fits."""

from dataclasses import dataclass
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
from .settings import Settings, clicks_of, period


@dataclass(frozen=True, eq=False, repr=False)
class Scored:
    """New sessions in the profiles of a saved analysis. Too few of them get no ``fit_check``.

    Attributes
    ----------
    shares : each profile's share ``before`` and ``now``, and the ``change`` with its 95% interval.
    goal_rates : the same for the rate of reaching the goal, if the analysis had one.
    """

    saved: Settings
    data: Loaded
    placement: Placement
    fit_check: FitCheck | None
    notes: list[str]
    shares: pd.DataFrame
    goal_rates: pd.DataFrame | None = None

    @property
    def table(self) -> pd.DataFrame:
        """One row per session, as in ``sessions.csv``."""
        return placed_table(self.data, self.placement)

    @property
    def verdict(self) -> str:
        """Whether the model still fits, in plain words."""
        if 2 * self.placement.sessions.n_observed < self.data.sessions.n_observed:
            return "The model no longer fits: most clicks are on new pages. Run analyze again."
        if not (check := self.fit_check):
            return "There is too little that the model knows here to tell whether it still fits."
        if check.fresh - check.saved <= check.allowance:
            return "The model still fits."
        if check.saved > check.plain:
            return "The model still fits in the main, but visits have changed."
        return "The model no longer fits: visits have changed. Run analyze again."

    @property
    def largest_move(self) -> str:
        """The largest clear change in a profile's share or in the rate of reaching the goal."""
        moves = self.shares.rename("The share of “{}”".format)
        what = "share"
        if self.goal_rates is not None:
            goal = f"The rate of reaching {area_name(self.saved.goal)}"
            moves = pd.concat([moves, self.goal_rates.loc[[EVERYONE]].set_axis([goal])])
            what += " or overall rate"
        if not moves.is_clear.any():
            return f"No {what} has clearly moved."
        move = moves.loc[abs(moves.change * moves.is_clear).idxmax()]
        return f"{move.name} went from {move.before:.1%} to {move.now:.1%}."

    @property
    def areas(self) -> pd.DataFrame:
        """Each area's share of the clicks ``before`` and ``now``, the largest change first."""
        clicks = pd.DataFrame({"before": self.saved.clicks, "now": clicks_of(self.data)}).fillna(0)
        shares = clicks / clicks.sum()
        return shares.iloc[np.argsort(-abs(shares.now - shares.before))]

    def _repr_html_(self) -> str:
        return render("comparison_body.html", scored=self, period=period(self.data))

    def save(self, folder: str | Path) -> None:
        """Write sessions.csv and report.html. No file of the user's is replaced."""
        with saving(folder, self.data.paths, ["sessions.csv", "report.html"]) as out:
            if "model.json" in out.files:
                raise ValueError(f"{folder} holds an analysis, which would be lost. Name another.")
            write_csv(self.table, out.draft / "sessions.csv")
            page = render("comparison.html", body=self._repr_html_())
            (out.draft / "report.html").write_text(page, encoding="utf-8")


def moved(saved: dict[str, dict[str, float]], now: pd.DataFrame) -> pd.DataFrame:
    """The difference of two rates, with Newcombe's interval from their own."""
    before, now = pd.DataFrame(saved).T.align(now, "inner", axis=0)
    ends = ["rate", "lower", "upper"]
    moves = pd.DataFrame({"sessions": now.sessions, "before": before.rate, "now": now.rate})
    moves = moves.assign(
        change=now.rate - before.rate, **newcombe(now[ends].to_numpy().T, before[ends].to_numpy().T)
    )
    # A change that is too small to show in the rates is no move, however sure it is.
    is_clear = (moves.lower * moves.upper > 0) & (abs(moves.change) >= 0.001)
    return moves.assign(is_clear=is_clear).rename_axis("profile")
