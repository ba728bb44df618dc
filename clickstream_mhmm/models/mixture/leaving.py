"""What a cluster with exits implies for a whole session."""

from typing import Any

import numpy as np

from ...sequences import Array
from .parameters import Parameters


def _totals(moves: Array, rewards: Array) -> Array:
    """x = rewards + moves @ x, by doubling the horizon, so that an endless loop does no harm."""
    for _ in range(50):
        if moves.max() < 1e-18:
            break
        rewards = rewards + moves @ rewards
        moves = moves @ moves
    return rewards


def _over_a_chain(model: Parameters, k: int, reward: Array, going_on: Array) -> Any:
    """The expected sum of each click's reward, along a chain that may go Back.

    With V(i, j) the sum from page j, reached from i, and W(j) = Σ_m A(j, m) V(j, m),

        V(i, j) = reward(j) + going_on(j) [b V(j, i) + (1 − b) W(j)].

    The two equations of a pair give V from W, which leaves one equation per page.
    """
    b = model.back_of(k)
    back = b * going_on
    onward = (1 - b) * going_on
    weights = model.transition[k] / np.maximum(1 - np.outer(back, back), 1e-300)
    again = weights @ back
    moves = weights * onward + np.diag(again * onward)
    after = _totals(moves, weights @ reward + again * reward)
    return model.initial[k] @ (reward + going_on * after)


def expected_clicks(model: Parameters, k: int, going_on: Array) -> Any:
    clicks = np.ones(len(going_on))
    if not model.hidden:
        return _over_a_chain(model, k, clicks, going_on)
    return model.initial[k] @ _totals(going_on[:, None] * model.transition[k], clicks)


def chance_of_reaching(model: Parameters, k: int, going_on: Array, page: int) -> Any:
    shown = model.emission[k][:, page]
    not_yet = going_on * (1 - shown)
    if not model.hidden:
        return _over_a_chain(model, k, shown, not_yet)
    moves = model.transition[k]
    # Back is possible from the third click on, and never leads to a page that is yet to be seen.
    later = shown * (1 - model.back_of(k))
    chances = _totals(((1 - later) * going_on)[:, None] * moves, later)
    for _ in range(2):
        chances = shown + not_yet * (moves @ chances)
    return model.initial[k] @ chances
