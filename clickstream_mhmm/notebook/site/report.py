"""The numbers in the report. Every count is of the sessions that are assigned, by their weight."""

from typing import Any

import numpy as np
import pandas as pd

from ... import plots
from ...explore.rules import association_rules
from ...explore.transitions import exit_probabilities
from ...models import refitting
from ...models.placement import EVERYONE, Placement
from ...models.profiles import describing
from ...models.profiles.contrasts import area_name
from ...plots.style import FAINT
from ...sequences import Sequences, Symbol
from ..markup import figure_html
from . import charts, people, report_checks
from .pages import render


def report_page(analysis: Any) -> str:
    """The report on an ``Analysis``. Each section computes its own numbers, and may fail alone."""
    sessions = analysis.data.sessions
    clicks = charts.clicks_by_group(analysis.placement)
    return render(
        "report.html",
        analysis=analysis,
        n_clicks=sessions.weights @ sessions.lengths,
        sessions_by_visitor=None if sessions.visitors is None else np.bincount(sessions.visitors),
        clicks=clicks,
        areas=charts.ShownAreas.of(clicks),
        charts=charts,
        checks=report_checks,
        describing=describing,
        refitting=refitting,
        people=people,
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
    at_goal = np.flatnonzero(arriving.codes == sessions.code_of(goal))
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


def card_areas(own: Sequences, everyone: Sequences, areas: charts.ShownAreas) -> pd.DataFrame:
    """A group's ``clicks`` in each of the report's areas, with their rates, stays and colour."""
    table = exit_probabilities(own)
    table["exits"] = table["clicks"] * table["exit_rate"]
    table["arrivals"] = everyone.first_clicks(1).symbol_counts()
    table = areas.pooled(table)
    clicks = table["clicks"]
    firsts = areas.names.drop_duplicates().index  # an area of each name
    weights = own.weights[own.session_of_click]
    return table.assign(
        share=clicks / clicks.sum(),
        exit_rate=table["exits"] / clicks,
        bounce_rate=clicks / table["arrivals"],
        colour=[areas.colours.get(area, FAINT) for area in firsts],
        stays=[
            describing.stay_quartiles(own.stays, weights * (own.codes == own.code_of(area)))
            if area in areas.colours
            else None
            for area in firsts
        ],
    )


def seen_together(sessions: Sequences) -> pd.DataFrame:
    """The ten common pairs of areas that most exceed chance, each in its surer direction."""
    rules = association_rules(
        sessions.with_length(2), min_support=0.05, min_confidence=0.05, max_length=2
    )
    rules = rules[rules["lift"] >= 1.2].sort_values("confidence", ascending=False)
    pairs = [frozenset([*rule.antecedent, rule.consequent]) for rule in rules.itertuples()]
    return rules[~pd.Index(pairs).duplicated()].nlargest(10, "lift")
