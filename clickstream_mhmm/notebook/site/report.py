"""The numbers in the report. Every count is of the sessions that are assigned, by their weight."""

import numpy as np
import pandas as pd

from ...explore.rules import association_rules
from ...explore.transitions import exit_probabilities
from ...models.placement import Placement
from ...models.profiles.contrasts import area_name
from ...models.profiles.describing import (
    common_paths,
    stay_quartiles,
    top_paths,
    top_shares,
    visitor_traits,
    who_they_are,
)
from ...models.refitting import FIRM, Z
from ...sequences import Sequences, Symbol


def as_change(mean: float, error: float) -> np.ndarray:
    """A gain as a change in the chance given to a click, then the ends of its 95% interval."""
    return np.expm1(mean + np.array([0, -Z, Z]) * error)


def as_shown(overlap: float) -> float:
    """An overlap that falls short must not be rounded up to the threshold."""
    return overlap if overlap >= FIRM else min(overlap, FIRM - 0.01)


def goal_routes(own: Sequences, goal: Symbol) -> tuple[str, str]:
    """The usual ways to the goal, and where those leave who miss it. Either may be empty."""
    at_goal = own.codes == own.code_of(goal)
    reached, first = np.unique(own.session_of_click[at_goal], return_index=True)
    arriving = own[reached].first_clicks(own.position_of_click[at_goal][first] + 1)
    [ways] = common_paths(arriving, arriving.weights[:, None], from_end=True)
    missing = own[np.delete(np.arange(len(own)), reached)]
    exits = top_shares(exit_probabilities(missing).exit_share) if missing.weights.any() else ""
    return top_paths(ways.rename({f"{area_name(goal)} only": "landing there"})), exits


def short_visitors(placed: Placement, covariates: list[str]) -> dict[str, str]:
    """Who makes the short visits, as a line of their card."""
    is_short = placed.group == len(placed.names)
    split = placed.sessions.weights_in(np.column_stack([is_short, ~is_short]))
    traits = visitor_traits(placed.sessions, split, covariates)
    return {"Who they are": who_they_are(traits[0])} if traits else {}


def card_areas(own: Sequences, everyone: Sequences) -> pd.DataFrame:
    """A group's ``clicks`` in each area, with their share, rates and stays."""
    table = exit_probabilities(own)
    in_area = (own.weight_of_click * (own.codes == code) for code in range(len(table)))
    return table.assign(
        share=table.clicks / own.n_observed,
        bounce_rate=table.clicks / everyone.first_clicks(1).symbol_counts(),
        stays=[stay_quartiles(own.stays, weights) for weights in in_area],
    )


def steps_taken(funnel: pd.DataFrame) -> pd.DataFrame:
    """The lines read, and each step that removed any."""
    return funnel[funnel.left.diff() != 0]


def seen_together(sessions: Sequences) -> pd.DataFrame:
    """The ten common pairs of areas that most exceed chance, each in its surer direction."""
    rules = association_rules(
        sessions.with_length(2), min_support=0.05, min_confidence=0.05, max_length=2
    )
    rules = rules[rules.lift >= 1.2].sort_values("confidence", ascending=False)
    pairs = [frozenset([*rule.antecedent, rule.consequent]) for rule in rules.itertuples()]
    return rules[~pd.Index(pairs).duplicated()].nlargest(10, "lift")
