"""The numbers behind the report's pictures, which its templates draw as plain HTML."""

import io
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from matplotlib.image import imsave

from ...explore.transitions import lag_matrices
from ...models.placement import Placement
from ...models.profiles.contrasts import area_name
from ...plots.paths import index_image
from ...plots.style import commonest_colours, is_among_largest, wrapped
from ...sequences import MISSING, Sequences
from ..markup import data_url

_INDEX_ROWS = 150
_INDEX_CLICKS = 60
_MOST_AREAS = 12  # of a heatmap: more columns would not fit a phone
_PERIODS = {"h": "hour", "D": "day", "W": "week", "M": "month", "Y": "year"}
_MOST_PERIODS = 48


def index_plot(sessions: Sequences, colours: dict[Any, str]) -> dict[str, Any]:
    """Sessions as sorted lines of colour: the picture's ``source``, and its width in ``clicks``."""
    image = index_image(sessions, colours, _INDEX_ROWS, _INDEX_CLICKS)
    png = io.BytesIO()
    imsave(png, image)
    return {"source": data_url(png.getvalue()), "clicks": image.shape[1]}


def start_times(sessions: Sequences) -> pd.Series | None:
    start = sessions.covariates.get("start")
    return start if start is not None and start.dtype.kind == "M" and start.count() else None


def days(sessions: Sequences) -> list[str]:
    """The first and the last day, such as "1 March 2024". There may be one, or none."""
    start = start_times(sessions)
    ends = () if start is None else (start.min(), start.max())
    return list(dict.fromkeys(f"{time.day} {time:%B %Y}" for time in ends))


def periods(sessions: Sequences) -> pd.Series | None:
    """Each session's period, named by its unit: the shortest that gives few enough of them."""
    if (start := start_times(sessions)) is None:
        if (month := sessions.covariates.get("month")) is None or not month.count():
            return None
        order = sorted(month.dropna().unique(), key=_calendar_order)
        return month.astype(object).astype(pd.CategoricalDtype(order))
    start = start.dt.tz_localize(None)
    for code in _PERIODS:
        if len(span := pd.period_range(start.min(), start.max(), freq=code)) <= _MOST_PERIODS:
            break
    return start.dt.to_period(code).astype(pd.CategoricalDtype(span)).rename(_PERIODS[code])


def _calendar_order(month: object) -> tuple[int, str]:
    return "janfebmaraprmayjunjulaugsepoctnovdec".find(str(month)[:3].lower()), str(month).zfill(9)


def share_over_time(period: pd.Series, weights: np.ndarray, is_own: np.ndarray) -> pd.DataFrame:
    """Each period's ``sessions``, the ``share`` that is a group's own, and its bar's ``height``."""
    totals = pd.DataFrame({"sessions": weights, "own": weights * is_own})
    totals = totals.groupby(period.array, observed=False).sum()
    share = totals["own"] / totals["sessions"]
    return totals.assign(share=share, height=(share / share.max()).fillna(0))


def clicks_by_group(placed: Placement) -> pd.DataFrame:
    """(groups, areas) the weighted clicks of each group that has sessions, the largest first."""
    sessions = placed.sessions
    rows = {
        placed.groups[k]: sessions[placed.group == k].symbol_counts() for k in placed.largest_first
    }
    return pd.DataFrame(rows).T


class ShownAreas(NamedTuple):
    """The areas in the one order and colouring that all of a report's pictures keep.

    ``names`` has every area with clicks, the commonest first. Those without ``colours`` come last
    and share a name, such as "5 others".
    """

    names: pd.Series
    colours: dict[Any, str]

    @classmethod
    def of(cls, clicks: pd.DataFrame) -> Self:
        """Choose the areas with the largest share of any one group, from ``clicks_by_group``."""
        totals = clicks.sum().sort_values(ascending=False, kind="stable")
        totals = totals[totals > 0]
        peaks = (clicks.T / clicks.sum(axis=1)).max(axis=1).loc[totals.index]
        is_shown = is_among_largest(peaks, _MOST_AREAS)
        names = (
            totals.index.to_series().map(area_name).where(is_shown, f"{(~is_shown).sum()} others")
        )
        order = is_shown.sort_values(ascending=False, kind="stable").index
        return cls(names.loc[order], commonest_colours(clicks.sum() * is_shown))

    def recoded(self, sessions: Sequences) -> Sequences:
        """The sessions with the areas' names as their symbols."""
        codes, names = pd.factorize(self.names.reindex(sessions.symbols))
        return replace(
            sessions, codes=np.append(codes, MISSING)[sessions.codes], symbols=tuple(names)
        )

    def pooled(self, by_area: pd.DataFrame) -> pd.DataFrame:
        """A table with a row for each area, with the rows of those that share a name summed."""
        return by_area.loc[self.names.index].groupby(self.names, sort=False).sum()

    def shares(self, counts: pd.DataFrame) -> pd.DataFrame:
        """Each row's shares of the areas in its columns, or NaN if it has no count."""
        pooled = self.pooled(counts.T)
        return (pooled / pooled.sum()).T.rename(columns=wrapped(pooled.index, lines=1))

    def next_clicks(self, sessions: Sequences) -> pd.DataFrame:
        """Where the next click goes from each area. One that nobody leaves has NaN."""
        return self.shares(self.pooled(lag_matrices(sessions, 1, counts=True)[1]))
