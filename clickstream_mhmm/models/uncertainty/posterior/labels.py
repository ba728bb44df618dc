"""Label switching: which clusters and states can change places, and how to put them back."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ....sequences import Array
from ....support.agreement import matching
from ...engine.kernels import em
from ...refitting import jaccard
from .density import Density

Order: TypeAlias = NDArray[np.int64]


class Labels:
    """Matches draws to the density's own point, as the bootstrap matches its refits.

    Clusters pair up by the sessions that they share, and then states by what they emit. Two change
    places only if that leaves the density as it is, which zeros and fixed parts can prevent. That
    is tried at ``x`` (8, d), which must lie nowhere in particular.
    """

    def __init__(self, density: Density, x: Array) -> None:
        self.density = density
        self.batch = batch = density.batch
        self.entries = np.arange(batch.size)
        self.clusters = np.arange(len(batch.structure))
        # With a part tied, a state is the same state in every cluster.
        is_tied = set(batch.prior.tied) - {"back"}
        self.groups = self.clusters[None] if is_tied else self.clusters[:, None]
        self.fitted = next(self._seen(density.point[None]))
        states = list(map(np.arange, batch.structure))

        def by_cluster(order: Order) -> Order | None:
            if (np.take(batch.structure, order) == batch.structure).all():
                return batch.reordered(self.entries, order, states)
            return None

        def by_state(group: Order, order: Order) -> Order:
            orders = [order if k in group else own for k, own in enumerate(states)]
            return batch.reordered(self.entries, self.clusters, orders)

        self.bans = [self._bans(x, len(states), by_cluster)]
        self.bans += [self._bans(x, len(states[g[0]]), partial(by_state, g)) for g in self.groups]

    def _bans(self, x: Array, n: int, entries: Callable[[Order], Order | None]) -> Array:
        """(n, n) 0 where two labels can change places, and otherwise infinite."""
        bans = np.full((n, n), np.inf)
        value = self.density(x)[0]
        for i, j in product(range(n), repeat=2):
            order = np.arange(n)
            order[[i, j]] = j, i
            if (swap := entries(order)) is not None:
                swapped = self.density(self.reordered(x, swap[None]))[0]
                bans[i, j] = 0 if np.allclose(swapped, value, 1e-11) else np.inf
        return bans

    @property
    def log_count(self) -> float:
        """The logarithm of the number of labellings: log K! + Σ log S!, if all are alike."""
        return sum(np.log(np.tril(bans == 0).sum(axis=1)).sum() for bans in self.bans)

    def _seen(self, points: Array) -> Any:
        """For each point: each case's likeliest cluster, the intercepts, and the emissions."""
        batch = self.batch
        starts, work = batch.evaluate(points + self.density.floors, with_scores=True)
        for vector, labels in zip(
            starts.vectors[:, em.ACCEPTED], work.scores[:, 1].T, strict=False
        ):
            emissions = [own.emission for own in batch.split(vector * batch.is_count)]
            yield labels.astype(int), batch.gamma(vector)[:, 0], emissions

    def orders(self, x: Array) -> Order:
        """(8, batch.size) the order of entries that gives each of eight draws the fit's labels."""
        our_labels, our_sizes, ours = self.fitted
        weights = self.batch.corpus.forest.case_weight
        found = []
        for labels, sizes, theirs in self._seen(self.density.points(x)):
            # Clusters that hold no session pair up by their size.
            overlap = jaccard(our_labels, labels, weights, len(ours)) + 1e-9 * np.outer(
                our_sizes, sizes
            )
            clusters = matching(self.bans[0] - overlap)[1]
            states = []
            for group, bans in zip(self.groups, self.bans[1:], strict=True):
                costs = sum(abs(ours[k][:, None] - theirs[clusters[k]]).sum(axis=2) for k in group)
                states += [matching(bans + costs)[1]] * len(group)
            found.append(self.batch.reordered(self.entries, clusters, states))
        return np.array(found)

    def reordered(self, x: Array, orders: Order) -> Array:
        return self.density.coordinates(np.take_along_axis(self.density.points(x), orders, axis=1))

    def are_in_order(self, x: Array) -> NDArray[np.bool_]:
        return (self.orders(x) == self.entries).all(axis=1)
