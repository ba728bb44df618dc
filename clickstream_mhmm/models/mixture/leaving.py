"""What a cluster with exits implies for a whole session."""

import numpy as np

from ...sequences import Array
from ..engine.corpus import ModelCluster
from ..engine.observations import GO_ON


def _totals(moves: Array, rewards: Array) -> Array:
    """x = rewards + moves @ x, by doubling the horizon, so that an endless loop does no harm."""
    for _ in range(50):
        if moves.max() < 1e-18:
            break
        rewards = rewards + moves @ rewards
        moves = moves @ moves
    return rewards


def _over_a_chain(cluster: ModelCluster, reward: Array, going_on: Array) -> float:
    """The expected sum of each click's reward, along a chain that may go Back.

    With V(i, j) the sum from page j, reached from i, and W(j) = Σ_k A(j, k) V(j, k),

        V(i, j) = reward(j) + going_on(j) [b V(j, i) + (1 − b) W(j)].

    The two equations of a pair give V from W, which leaves one equation per page.
    """
    b = cluster.back or 0.0
    back = b * going_on
    onward = (1 - b) * going_on
    weights = cluster.transition / np.maximum(1 - np.outer(back, back), 1e-300)
    again = weights @ back
    moves = weights * onward + np.diag(again * onward)
    after = _totals(moves, weights @ reward + again * reward)
    return float(cluster.initial @ (reward + going_on * after))


def expected_clicks(cluster: ModelCluster, hidden: bool) -> float:
    going_on = cluster.extras[-1][:, GO_ON]
    if not hidden:
        return _over_a_chain(cluster, np.ones(len(going_on)), going_on)
    moves = going_on[:, None] * cluster.transition
    return float(cluster.initial @ _totals(moves, np.ones(len(going_on))))


def chance_of_reaching(cluster: ModelCluster, hidden: bool, page: int) -> float:
    going_on = cluster.extras[-1][:, GO_ON]
    shown = cluster.emission[:, page]
    if not hidden:
        return _over_a_chain(cluster, shown, going_on * (1 - shown))
    # Back is possible from the third click on, and never leads to a page that is yet to be seen.
    later = shown * (1 - (cluster.back or 0.0))
    chances = _totals(((1 - later) * going_on)[:, None] * cluster.transition, later)
    for _ in range(2):
        chances = shown + (1 - shown) * going_on * (cluster.transition @ chances)
    return float(cluster.initial @ chances)
