"""The numbers behind the report's pictures, which its templates draw as plain HTML."""

import io
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.image import imsave

from ...explore.transitions import lag_matrices
from ...models.placement import Placement
from ...models.profiles.contrasts import area_name
from ...plots.paths import index_image
from ...plots.style import commonest_colours, is_among_largest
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
    """Each period's ``sessions``, and the ``share`` that is a group's own."""
    totals = pd.DataFrame({"sessions": weights, "own": weights * is_own})
    totals = totals.groupby(period.array, observed=False).sum()
    return totals.assign(share=totals.own / totals.sessions)


def by_group(sessions: Sequences, placed: Placement) -> dict[str, Sequences]:
    """The sessions of each group that has any, the largest first."""
    return {placed.groups[k]: sessions[placed.group == k] for k in placed.largest_first}


def area_shares(groups: dict[str, Sequences]) -> pd.DataFrame:
    """(groups, areas) the shares of each group's weighted clicks."""
    return pd.DataFrame(
        {name: own.symbol_counts() / own.n_observed for name, own in groups.items()}
    ).T


def next_clicks(sessions: Sequences) -> pd.DataFrame:
    """Where the next click goes from each area. One that nobody leaves has NaN."""
    counts = lag_matrices(sessions, 1, counts=True)[1]
    return counts.div(counts.sum(axis=1), axis=0)


def in_shown_areas(placed: Placement) -> tuple[Sequences, dict[str, str], int]:
    """The sessions in the areas that all of a report's pictures have, the commonest first.

    Those with the largest share of any one group's clicks are shown, and the rest share the last
    name, such as "5 others". Also returns the colours by name, and how many areas were pooled.
    """
    sessions = placed.sessions
    clicks = sessions.symbol_counts()
    order = clicks[clicks > 0].sort_values(ascending=False, kind="stable").index
    is_shown = is_among_largest(area_shares(by_group(sessions, placed)).max()[order], _MOST_AREAS)
    n_pooled = (~is_shown).sum()
    names = order.to_series().map(area_name).where(is_shown, f"{n_pooled} others")
    symbols = pd.concat([names[is_shown], names]).unique()
    codes = pd.Index(symbols).get_indexer(names.reindex(sessions.symbols))
    codes = np.append(codes, MISSING)[sessions.codes]
    colours = {names[area]: one for area, one in commonest_colours(clicks * is_shown).items()}
    return replace(sessions, codes=codes, symbols=symbols), colours, n_pooled
