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


def _sums(model: Parameters, k: int, reward: Array, going_on: Array) -> Array:
    """From each state, the expected sum of the clicks' rewards. Only a chain is moved by Back.

    With V(i, j) the sum from page j, reached from i, and W(j) = Σ_m A(j, m) V(j, m),

        V(i, j) = reward(j) + going_on(j) [b V(j, i) + (1 − b) W(j)].

    The two equations of a pair give V from W, which leaves one equation per page.
    """
    b = 0.0 if model.hidden else model.back_of(k)
    back = b * going_on
    onward = (1 - b) * going_on
    weights = model.transition[k] / np.maximum(1 - np.outer(back, back), 1e-300)
    again = weights @ back
    moves = weights * onward + np.diag(again * onward)
    return reward + going_on * _totals(moves, weights @ reward + again * reward)


def expected_clicks(model: Parameters, k: int, going_on: Array) -> Any:
    return model.initial[k] @ _sums(model, k, np.ones(len(going_on)), going_on)


def chance_of_reaching(model: Parameters, k: int, going_on: Array, page: int) -> Any:
    shown = model.emission[k][:, page]
    # From the third click on, Back may replace what a hidden state shows by a page already seen.
    later = shown * (1 - model.back_of(k) * model.hidden)
    chances = _sums(model, k, later, (1 - later) * going_on)
    for _ in range(2 if model.hidden else 0):
        chances = shown + (1 - shown) * going_on * (model.transition[k] @ chances)
    return model.initial[k] @ chances
