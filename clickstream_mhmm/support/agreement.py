"""How two clusterings agree, and which of their clusters correspond."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray


def adjusted_rand(some: ArrayLike, others: ArrayLike, weights: ArrayLike = 1.0) -> float:
    """Hubert and Arabie's index: 1 for the same partition, and 0 on average for unrelated ones.

    It counts the pairs of items that both lists of labels put together, less the number that
    chance would give. Labels pair up by position; ``weights`` say how many times an item counts.
    """
    items = pd.DataFrame({"some": np.asarray(some), "others": np.asarray(others)})
    items = items.assign(all=0, weight=np.asarray(weights, float))

    def pairs_within(*labels: str) -> float:
        sizes = items.groupby(list(labels), dropna=False)["weight"].sum()
        return sizes @ (sizes - 1)

    in_some = pairs_within("some")
    in_others = pairs_within("others")
    by_chance = in_some * in_others / (pairs_within("all") or 1)
    room = (in_some + in_others) / 2 - by_chance
    return (pairs_within("some", "others") - by_chance) / room if room else 1.0


def matching(costs: ArrayLike) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The rows, in order, and the columns that pair with them one to one at least total cost."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    return linear_sum_assignment(costs)
