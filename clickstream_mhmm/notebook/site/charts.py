"""The report's pictures as plain HTML, which is quick to make and reflows on a phone."""

import base64
import html
import io
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.image import imsave

from ...explore.transitions import lag_matrices
from ...models.profiles.contrasts import area_name, percent
from ...plots.paths import index_image
from ...plots.style import is_among_largest, wrapped
from ...sequences import Sequences
from ...support.escaping import plain_html

_ROWS, _MOST_CLICKS = 150, 60  # of an index plot
_MOST_AREAS = 12  # of a heatmap: more columns would not fit a phone
_PERIODS = {"h": "hour", "D": "day", "W": "week", "M": "month", "Y": "year"}
_MOST_PERIODS = 48
_FEW_SESSIONS = 30


def grid(headings: Iterable[str], rows: Iterable[Iterable[str]], kind: str = "figures") -> str:
    """A table whose cells are HTML already."""
    head = "".join(f"<th><span>{heading}</span></th>" for heading in headings)
    body = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in rows)
    return f'<table class="{kind}"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'


def folded(title: str, body: str) -> str:
    return f"<details><summary>{plain_html(title)}</summary>{body}</details>"


def bar(share: float, colour: str = "var(--accent)") -> str:
    line = f'<i style="width:{share:.1%};background:{colour}"></i>'
    return f'<span class="bar"><span>{percent(share)}</span><span>{line}</span></span>'


def swatch(label: str, colour: str) -> str:
    return f'<i class="swatch" style="background:{colour}"></i>{plain_html(label)}'


def index_plot(sessions: Sequences, colours: dict[Any, str]) -> str:
    """Sessions as sorted lines of colour, each as often as its weight deserves."""
    image = index_image(sessions, colours, _ROWS, _MOST_CLICKS)
    width = image.shape[1]
    png = io.BytesIO()
    imsave(png, image)
    source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
    picture = f'<img class="index" src="{source}" alt="Sessions as lines of coloured clicks">'
    return _figure(
        "Sessions, one per line, in the colours above", picture, "click 1", f"click {width}"
    )


def start_times(sessions: Sequences) -> pd.Series | None:
    start = sessions.covariates.get("start")
    return start if start is not None and start.dtype.kind == "M" and start.count() else None


def periods(sessions: Sequences) -> pd.Series | None:
    """Each session's period, named by its unit: the shortest that gives few enough of them."""
    if (start := start_times(sessions)) is None:
        if (month := sessions.covariates.get("month")) is None:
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


def share_over_time(period: pd.Series | None, weights: np.ndarray, is_own: np.ndarray) -> str:
    """A bar for each period: the share of its sessions that are a group's own."""
    if period is None or period.nunique() < 2:
        return ""
    totals = pd.DataFrame({"all": weights, "own": weights * is_own})
    totals = totals.groupby(period.array, observed=False).sum()
    shares = (totals["own"] / totals["all"]).fillna(0)
    is_thin = totals["all"] < _FEW_SESSIONS
    heights = (shares / shares.max()).fillna(0)
    bars = "".join(
        f'<i title="{html.escape(str(label))}: {percent(shares[label])} of {n:,.0f}" '
        f'style="height:{heights[label]:.1%};opacity:{0.35 if is_thin[label] else 1}"></i>'
        for label, n in totals["all"].items()
    )
    known = shares[totals["all"] > 0]
    title = (
        f"Share of all sessions by {period.name}: {percent(known.min())} to {percent(known.max())}"
    )
    if is_thin[known.index].any():
        title += f"; pale where there are under {_FEW_SESSIONS}"
    return _figure(title, f'<div class="periods">{bars}</div>', *map(str, shares.index[[0, -1]]))


def _figure(title: str, picture: str, left: str, right: str) -> str:
    axis = (
        f'<div class="axis"><span>{plain_html(left)}</span><span>{plain_html(right)}</span></div>'
    )
    return f"<figure><figcaption>{title}</figcaption>{picture}{axis}</figure>"


def heatmap(sessions: Sequences) -> str:
    """Where the next click goes from each area, in percent, with the rare areas pooled."""
    clicks = sessions.symbol_counts()
    clicks = clicks[clicks > 0].sort_values(ascending=False, kind="stable")
    is_shown = is_among_largest(clicks, _MOST_AREAS)
    names = {
        s: area_name(s) if shown else f"{(~is_shown).sum()} others" for s, shown in is_shown.items()
    }
    moves = lag_matrices(sessions, 1, counts=True)[1].loc[clicks.index, clicks.index]
    moves = moves.groupby(names, sort=False).sum().T.groupby(names, sort=False).sum().T

    def cell(share: float) -> str:
        ink = "#fff" if share > 0.5 else "inherit"
        paint = f"background:rgb(51 101 138/{share**0.5:.2f});color:{ink}"
        return f'<div style="{paint}">{100 * share:.0f}</div>' if share > 0.005 else ""

    rows = ([plain_html(name), *map(cell, row / row.sum())] for name, row in moves.iterrows())
    return grid(["", *map(plain_html, wrapped(moves.columns, lines=1).values())], rows, "heatmap")
