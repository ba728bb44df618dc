"""New starting points made by rearranging a fit's states and clusters.

Moves work on expected counts, where merging is adding and splitting is sharing out.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ...sequences import Array
from .corpus import Cluster
from .packing import Structure


def _side_by_side(a: Cluster, b: Cluster) -> Cluster:
    n = a.n_states
    transition = np.zeros((n + b.n_states,) * 2)
    transition[:n, :n] = a.transition
    transition[n:, n:] = b.transition
    initial = np.concatenate([a.initial, b.initial])
    return Cluster(initial, transition, np.concatenate([a.emission, b.emission]))


def _merge_losses(rows: Array) -> Array:
    """(n, n) nats lost when two rows of counts have to share one distribution."""

    def fit(counts: Array) -> Array:
        counts = counts + 1e-9
        return (counts * np.log(counts / counts.sum(axis=-1, keepdims=True))).sum(axis=-1)

    alone = fit(rows)
    return alone + alone[:, None] - fit(rows + rows[:, None])


@dataclass
class Mover:
    """Proposes clusters of counts for a structure, from those of a fit of any structure."""

    token_shares: Array
    rng: np.random.Generator

    def _pick(self, weights: Sequence[float] | Array) -> int:
        cumulative = np.cumsum(np.add(weights, 1e-12))
        return int(np.searchsorted(cumulative, self.rng.random() * cumulative[-1]))

    def _cheap_pair(self, losses: Array) -> tuple[int, int]:
        noisy = np.log(np.abs(losses) + 1) + self.rng.normal(size=losses.shape)
        np.fill_diagonal(noisy, np.inf)
        return divmod(int(noisy.argmin()), len(losses))

    def _shaken(self, counts: Array) -> Array:
        return counts * self.rng.gamma(2.0, 0.5, counts.shape)

    def random_cluster(self, n_states: int, sessions: float) -> Cluster:
        """Sticky states that each favour a few tokens."""
        draw = self.rng.standard_gamma
        initial = draw(2.0, n_states)
        transition = draw(1.0, (n_states, n_states)) + np.eye(n_states) * n_states / 2
        emission = (
            draw(0.25, (n_states, len(self.token_shares))) * np.sqrt(self.token_shares) + 1e-9
        )
        parts = initial, transition, emission
        return Cluster(*(part / part.sum(axis=-1, keepdims=True) * sessions for part in parts))

    def nearly_common_cluster(self) -> Cluster:
        """One state that is much like all sessions together."""
        noise = self.rng.uniform(0.8, 1.2, (1, len(self.token_shares)))
        return Cluster(np.ones(1), np.ones((1, 1)), noise * self.token_shares)

    def _add_state(self, cluster: Cluster) -> Cluster:
        n = cluster.n_states
        if self.rng.random() < 0.25:
            return _side_by_side(cluster, self.random_cluster(1, cluster.initial.sum() / 10))
        state = self._pick(np.sqrt(cluster.emission.sum(axis=1)))
        initial, transition, emission = cluster.keeping(np.append(np.arange(n), state))
        for part in initial[:, None], transition, transition.T, emission:
            share = self.rng.beta(1.0, 1.0, part.shape[1])
            part[state] *= share
            part[n] *= 1 - share
        return Cluster(initial, transition, emission)

    def _merge_states(self, cluster: Cluster) -> Cluster:
        kept, gone = self._cheap_pair(_merge_losses(cluster.emission))
        into = np.eye(cluster.n_states)
        into[kept, gone] = 1
        into = np.delete(into, gone, axis=0)
        initial, transition, emission = cluster
        return Cluster(into @ initial, into @ transition @ into.T, into @ emission)

    def _resized(self, cluster: Cluster, n_states: int) -> Cluster:
        while cluster.n_states < n_states:
            cluster = self._add_state(cluster)
        while cluster.n_states > n_states:
            cluster = self._merge_states(cluster)
        return cluster

    def _halves(self, cluster: Cluster) -> list[Cluster]:
        """Two groups of states that few sessions pass between."""
        flow = self._shaken(cluster.transition)
        flow = flow + flow.T + 1e-9
        root = np.sqrt(flow.sum(axis=1))
        side = np.linalg.eigh(flow / root / root[:, None])[1][:, -2] / root
        side = side > np.sort(side)[np.diff(np.sort(side)).argmax()]
        return [cluster.keeping(side), cluster.keeping(~side)]

    def _split_cluster(self, clusters: list[Cluster]) -> None:
        sizes = [cluster.initial.sum() for cluster in clusters]
        choice = self.rng.random()
        if choice < 0.25:
            like = clusters[self.rng.integers(len(clusters))]
            clusters.append(self.random_cluster(like.n_states, np.mean(sizes) / 3))
            return
        cluster = clusters.pop(self._pick(np.sqrt(sizes)))
        if choice < 0.6 and cluster.n_states > 1:
            clusters += self._halves(cluster)
        else:
            clusters += [Cluster(*(self._shaken(part) / 2 for part in cluster)) for _ in range(2)]

    def _merge_clusters(self, clusters: list[Cluster]) -> None:
        token_counts = np.array([cluster.emission.sum(axis=0) for cluster in clusters])
        kept, gone = self._cheap_pair(_merge_losses(token_counts))
        if self.rng.random() < 0.7:
            clusters[kept] = _side_by_side(clusters[kept], clusters[gone])
        del clusters[gone]

    def _regroup(self, clusters: list[Cluster]) -> None:
        steps = [self._merge_clusters, self._split_cluster]
        for step in steps if len(clusters) > 1 and self.rng.random() < 0.7 else steps[::-1]:
            step(clusters)

    def _renew_state(self, clusters: list[Cluster]) -> None:
        k = self.rng.integers(len(clusters))
        clusters[k] = self._add_state(self._merge_states(clusters[k]))

    def _move_state(self, clusters: list[Cluster]) -> None:
        giver, taker = self.rng.choice(len(clusters), 2, replace=False)
        source = clusters[giver]
        moved = np.arange(source.n_states) == self.rng.integers(source.n_states)
        clusters[taker] = _side_by_side(clusters[taker], source.keeping(moved))
        if not moved.all():
            clusters[giver] = source.keeping(~moved)

    def _shift_size(self, clusters: list[Cluster]) -> None:
        a, b = self.rng.choice(len(clusters), 2, replace=False)
        for k, size in (a, clusters[b].n_states), (b, clusters[a].n_states):
            if size == clusters[k].n_states:
                clusters[k] = self._add_state(clusters[k])
            clusters[k] = self._resized(clusters[k], size)

    def _renew_cluster(self, clusters: list[Cluster]) -> None:
        k = self.rng.integers(len(clusters))
        clusters[k] = self.random_cluster(clusters[k].n_states, clusters[k].initial.sum())

    def _shake(self, clusters: list[Cluster]) -> None:
        clusters[:] = [Cluster(*map(self._shaken, cluster)) for cluster in clusters]

    def propose(self, source: Sequence[Cluster], structure: Structure) -> tuple[list[Cluster], str]:
        """Clusters in the order and sizes of ``structure``, and the name of the move."""
        clusters = list(source)
        name = "from another size"
        if sorted(own.n_states for own in clusters) == sorted(structure):
            moves: dict[str, Callable[[list[Cluster]], None]] = {
                "merge and split clusters": self._regroup,
                "renew a cluster": self._renew_cluster,
                "shake": self._shake,
            }
            if min(structure) > 1:
                moves["merge and split states"] = self._renew_state
            if max(structure) > 1 and len(structure) > 1:
                moves |= {"move a state": self._move_state, "swap sizes": self._shift_size}
            name = list(moves)[self.rng.integers(len(moves))]
            moves[name](clusters)
        while len(clusters) < len(structure):
            self._split_cluster(clusters)
        while len(clusters) > len(structure):
            self._merge_clusters(clusters)
        # Similar sizes are paired, but not always: the fit may have given a size to the wrong one.
        sizes = [own.n_states for own in clusters] + self.rng.normal(0, 0.4, len(clusters))
        order = np.argsort(sizes)[np.argsort(np.argsort(structure, kind="stable"))]
        return [self._resized(clusters[k], s) for k, s in zip(order, structure, strict=True)], name
