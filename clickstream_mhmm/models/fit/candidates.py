"""A kind and size of model, and the steps from it to its neighbours."""

from collections.abc import Iterable
from itertools import product
from typing import NamedTuple, TypeAlias

from ..engine.packing import Structure

Track: TypeAlias = tuple[bool, bool]  # hidden, and a mixture


class Candidate(NamedTuple):
    hidden: bool
    back: bool
    structure: Structure  # sorted

    @property
    def kind(self) -> tuple[bool, bool]:
        return self.hidden, self.back

    @property
    def n_clusters(self) -> int:
        return len(self.structure)

    @property
    def track(self) -> Track:
        return self.hidden, self.n_clusters > 1

    @property
    def is_thesis_sized(self) -> bool:
        """Within the thesis's largest candidate (section 4.3): 7 clusters of 6 hidden states."""
        return not self.hidden or (self.n_clusters <= 7 and self.structure[-1] <= 6)

    def contains(self, other: "Candidate") -> bool:
        """Whether another is this one less some states or clusters."""
        pairs = zip(reversed(other.structure), reversed(self.structure), strict=False)
        is_smaller = self != other and other.n_clusters <= self.n_clusters
        return is_smaller and all(theirs <= ours for theirs, ours in pairs)

    def sized(self, structure: Iterable[int]) -> "Candidate":
        return self._replace(structure=tuple(sorted(structure)))

    def toggled(self) -> "Candidate":
        return self._replace(back=not self.back)

    def with_clusters(self, n: int) -> "Candidate":
        return self.sized([*self.structure, *[self.structure[self.n_clusters // 2]] * n])

    def long_steps(self) -> list["Candidate"]:
        """About a third more clusters, and a third more states in each."""
        steps = [self.with_clusters(1 + self.n_clusters // 3)]
        if self.n_clusters == 1 and not self.is_thesis_sized:
            steps = []
        if self.hidden:
            steps.append(self.sized(size + 1 + size // 4 for size in self.structure))
        return steps

    def state_steps(self) -> list["Candidate"]:
        """One state more or fewer in one cluster."""
        states = self.structure
        places = sorted(map(states.index, set(states))) if self.hidden else []
        changes = product(places, (1, -1))
        return [self.sized([*states[:k], states[k] + by, *states[k + 1 :]]) for k, by in changes]

    def cluster_steps(self) -> list["Candidate"]:
        """One cluster more or fewer: added, split off, dropped or merged."""
        smallest, *others = self.structure
        *rest, largest = self.structure
        steps = [self.with_clusters(1)]
        if others:
            steps.append(self.sized(others))
        if self.hidden:
            steps.append(self.sized([*rest, largest // 2, largest - largest // 2]))
            steps.append(self.sized([*self.structure, 2]))
        if self.hidden and others:
            steps.append(self.sized([smallest + others[0], *others[1:]]))
        return steps
