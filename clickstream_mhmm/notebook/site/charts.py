"""The numbers behind the report's pictures, which its templates draw as plain HTML."""

import io
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.image import imsave

from ...explore.transitions import lag_matrices
from ...models.profiles.contrasts import area_name
from ...plots.paths import index_image
from ...plots.style import is_among_largest, wrapped
from ...sequences import Sequences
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


def pooled_names(sessions: Sequences, most: int = _MOST_AREAS) -> pd.Series:
    """The name of each area that has clicks, the commonest first. Rare ones share a name."""
    clicks = sessions.symbol_counts()
    clicks = clicks[clicks > 0].sort_values(ascending=False, kind="stable")
    is_shown = is_among_largest(clicks, most)
    return clicks.index.to_series().map(area_name).where(is_shown, f"{(~is_shown).sum()} others")


def next_clicks(sessions: Sequences, names: pd.Series) -> pd.DataFrame:
    """Where the next click goes from each area, by ``names``. One that nobody leaves has NaN."""
    moves = lag_matrices(sessions, 1, counts=True)[1].loc[names.index]
    return area_shares(moves.groupby(names, sort=False).sum(), names)


def area_shares(counts: pd.DataFrame, names: pd.Series) -> pd.DataFrame:
    """Each row's shares of the areas, pooled by ``names`` and under headings of one line."""
    pooled = counts[names.index].T.groupby(names, sort=False).sum()
    return (pooled / pooled.sum()).T.rename(columns=wrapped(pooled.index, lines=1))
