"""Each session in one group: its likeliest cluster, or apart if it is too short to tell."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..sequences import Array, Sequences, Symbol
from ..support.folds import Units
from ..support.intervals import wilson
from .mixture.model import Mixture

MIN_CLICKS = 2
EVERYONE = "All sessions"
_BLOCK = 100_000  # sessions scored at one time, to spare memory
_NO_VARIANCE = 1e-24  # of a rate: anything smaller is rounding error

area_code = Sequences.code_of  # the name by which notebooks check a goal


@dataclass(frozen=True, eq=False)
class Placement:
    """The group of every session. Groups are the clusters, and after them the short sessions.

    Attributes
    ----------
    probabilities : (n, K) of each cluster; NaN in a session of fewer than ``min_clicks`` clicks.
    names : of the K clusters.
    """

    sessions: Sequences
    probabilities: Array
    names: tuple[str, ...]
    min_clicks: int = MIN_CLICKS

    @cached_property
    def group(self) -> NDArray[np.int64]:
        """(n,) each session's position among the ``groups``."""
        is_short = self.sessions.lengths < self.min_clicks
        return np.where(is_short, len(self.names), self.probabilities.argmax(axis=1))

    @property
    def groups(self) -> pd.Index:
        apart = "One-click visits" if self.min_clicks == 2 else "Short visits"
        return pd.Index([*self.names, apart], name="profile")

    def totals(self, values: NDArray[Any] | float = 1.0) -> NDArray[Any]:
        """The weighted sum in each group of one value per session."""
        return np.bincount(self.group, self.sessions.weights * values, len(self.groups))

    @property
    def sizes(self) -> pd.DataFrame:
        """The weighted ``sessions`` of each group, and their ``share`` of all."""
        n = self.totals()
        return pd.DataFrame({"sessions": n, "share": n / n.sum()}, self.groups)

    @cached_property
    def largest_first(self) -> list[int]:
        """The groups that hold any session, with the short visits last."""
        sizes = self.totals()
        return [k for k in [*np.argsort(-sizes[:-1], kind="stable"), len(self.names)] if sizes[k]]

    @property
    def table(self) -> pd.DataFrame:
        """One row per session: ``cluster``, ``profile``, its ``probability``, and every one's."""
        clusters = range(len(self.names))
        columns = {
            "cluster": pd.Series(self.group, dtype="Int64").where(self.group < len(clusters)).array,
            "profile": pd.Categorical.from_codes(self.group, self.groups),
            "probability": self.probabilities.max(axis=1).round(4),
        }
        columns |= {f"probability {k}": self.probabilities[:, k].round(4) for k in clusters}
        return pd.DataFrame(columns, self.sessions.covariates.index)

    def reached(self, goal: Symbol) -> NDArray[np.bool_]:
        """(n,) whether each session has a click in this area."""
        sessions = self.sessions
        is_goal = sessions.codes == sessions.code_of(goal)
        return np.bincount(sessions.session_of_click[is_goal], minlength=len(sessions)) > 0

    def goal_rates(self, goal: Symbol) -> pd.DataFrame:
        """``sessions``, those that ``reached`` the area, and the ``rate`` in each group and in all.

        Empty groups are left out.
        """
        reached = self.reached(goal)
        filled = np.flatnonzero(self.totals())
        rows = {self.groups[k]: self.rate(reached, self.group == k) for k in filled}
        return pd.DataFrame(rows | {EVERYONE: self.rate(reached)}).T.rename_axis("profile")

    def rate(self, reached: NDArray[np.bool_], among: NDArray[np.bool_] | bool = True) -> pd.Series:
        """How many of some ``sessions`` have ``reached`` something, and their ``rate``.

        ``lower`` and ``upper`` are Wilson's 95% interval at the effective sample size, which allows
        for unequal weights and for visitors whose sessions agree. Where the data cannot show how
        far they agree, as at a rate of 0 or 1, each visitor is one piece of evidence.
        """
        weights = self.sessions.weights * among
        n = weights.sum()
        hits = weights @ reached
        rate = min(hits / n, 1.0)
        units = self._units
        residuals = np.where(among, reached - rate, 0.0)
        variance = units.covariance_of_sums(residuals[:, None]).item() / n**2
        row_weights = units.row_weight * among
        # Kish's effective size is the square of the weights' sum over the sum of their squares.
        if variance > _NO_VARIANCE:
            of_sessions = n**2 / (units.copies[units.of_row] @ row_weights**2)
            effective = min(of_sessions, rate * (1 - rate) / variance)
        else:
            effective = n**2 / (units.copies @ np.bincount(units.of_row, row_weights) ** 2)
        values = n, hits, rate, *wilson(rate, effective)
        return pd.Series(values, ["sessions", "reached", "rate", "lower", "upper"])

    @cached_property
    def _units(self) -> Units:
        return Units.of(self.sessions.weights, self.sessions.visitors)


def place_sessions(model: Mixture, sessions: Sequences, min_clicks: int = MIN_CLICKS) -> Placement:
    """Score the sessions once, and give each of ``min_clicks`` or more to its likeliest cluster."""
    probabilities = np.full((len(sessions), model.n_clusters), np.nan)
    rows = np.flatnonzero(sessions.lengths >= min_clicks)
    for start in range(0, len(rows), _BLOCK):
        block = rows[start : start + _BLOCK]
        probabilities[block] = model.predict_proba(sessions[block]).to_numpy()
    return Placement(
        sessions, probabilities, tuple(map(model.cluster_name, model.clusters)), min_clicks
    )
