"""The numbers in the report. Every count is of the sessions that are assigned, by their weight."""

from typing import Any

import numpy as np
import pandas as pd

from ... import plots
from ...explore.rules import association_rules
from ...explore.transitions import exit_probabilities
from ...models.placement import EVERYONE, Placement, area_code
from ...models.profiles import describing
from ...models.profiles.contrasts import area_name
from ...plots.style import FAINT, commonest_colours, is_among_largest
from ...sequences import Sequences, Symbol
from ..markup import figure_html
from . import charts, report_checks
from .pages import render

_AREAS_ON_CARD = 8


def report_page(analysis: Any) -> str:
    """The report on an ``Analysis``. Each section computes its own numbers, and may fail alone."""
    sessions = analysis.data.sessions
    clicks = sessions.symbol_counts()
    return render(
        "report.html",
        analysis=analysis,
        n_clicks=sessions.weights @ sessions.lengths,
        commonest_shares=clicks.nlargest(_AREAS_ON_CARD) / clicks.sum(),
        charts=charts,
        checks=report_checks,
        describing=describing,
        goal_routes=goal_routes,
        card_areas=card_areas,
        short_visitors=short_visitors,
        seen_together=seen_together,
        state_graph=lambda k: figure_html(plots.state_graphs(analysis.model, [k]), "The stages"),
    )


def goal_routes(placed: Placement, goal: Symbol) -> pd.DataFrame:
    """The goal's rates, with the usual ``ways`` there and the ``exits`` of those who miss it.

    The first row is of all sessions, and the groups follow by size.
    """
    sessions = placed.sessions
    reached = placed.reached(goal)
    members = [placed.group == k for k in placed.largest_first]
    weights = sessions.weights_in(np.column_stack([np.ones(len(sessions)), *members]))
    arriving = sessions[reached]
    at_goal = np.flatnonzero(arriving.codes == area_code(sessions, goal))
    first_at_goal = at_goal[np.searchsorted(at_goal, arriving.offsets[:-1])]
    up_to_goal = arriving.first_clicks(arriving.position_of_click[first_at_goal] + 1)
    ways = describing.common_paths(up_to_goal, weights[reached], from_end=True)
    landing = {f"{area_name(goal)} only": "landing there"}
    exits = describing.shares_at(sessions, sessions.offsets[1:] - 1, weights * ~reached[:, None])
    rates = placed.goal_rates(goal).loc[[EVERYONE, *placed.groups[placed.largest_first]]]
    return rates.assign(
        ways=[describing.top_paths(paths.rename(landing)) for paths in ways],
        exits=[describing.top_shares(exits[row]) for row in range(len(rates))],
    )


def short_visitors(placed: Placement, covariates: list[str]) -> dict[str, str]:
    """Who makes the short visits, as a line of their card."""
    is_short = placed.group == len(placed.names)
    split = placed.sessions.weights_in(np.column_stack([is_short, ~is_short]))
    traits = describing.visitor_traits(placed.sessions, split, covariates)
    return {"Who they are": describing.who_they_are(traits[0])} if traits else {}


def card_areas(own: Sequences, everyone: Sequences) -> dict[str, Any]:
    """The ``rows`` of a group's commonest areas, what is left of the ``others``, and ``colours``.

    A row has an area's clicks, their share, its exit and bounce rates and its median seconds.
    """
    table = exit_probabilities(own)
    clicks = table["clicks"]
    colours = commonest_colours(clicks * is_among_largest(clicks, _AREAS_ON_CARD))
    table["share"] = clicks / clicks.sum()
    table["bounce_rate"] = clicks / everyone.first_clicks(1).symbol_counts()
    rows = table.loc[list(colours)].sort_values("clicks", ascending=False, kind="stable")
    weights = own.weights[own.session_of_click]
    rows["stays"] = [
        describing.stay_quartiles(own.stays, weights * (own.codes == area_code(own, area)))
        for area in rows.index
    ]
    others = table["share"].drop(rows.index)
    return {"rows": rows, "others": others[others > 0], "colours": colours, "faint": FAINT}


def seen_together(sessions: Sequences) -> pd.DataFrame:
    """The ten combinations of areas that most exceed chance, of those that are common."""
    rules = association_rules(
        sessions.with_length(2), min_support=0.05, min_confidence=0.3, max_length=3
    )
    return rules[rules["lift"] >= 1.2].nlargest(10, "lift")
