"""The names that a user gives to a model's clusters, states and symbols."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ...sequences import Symbol, as_symbols


class GivenNames(NamedTuple):
    """Empty where nothing was named. A fit also marks the states that no session leaves."""

    clusters: tuple[str, ...]
    states: tuple[tuple[str, ...], ...]
    former_symbols: tuple[Symbol, ...]  # as the data spell them
    dead_ends: tuple[tuple[bool, ...], ...]

    @classmethod
    def checked(cls, given: Mapping[str, Any], n_states: Sequence[int]) -> "GivenNames":
        states = given.get("states") or [()] * len(n_states)
        return cls(
            _distinct("cluster", given.get("clusters", ()), len(n_states)),
            tuple(_distinct("state", names, n) for names, n in zip(states, n_states, strict=True)),
            as_symbols(given.get("former_symbols", ())),
            tuple(map(tuple, given.get("dead_ends") or [()] * len(n_states))),
        )


def _distinct(kind: str, given: Iterable[object], n: int) -> tuple[str, ...]:
    names = tuple(map(str, given))
    if names and (isinstance(given, str) or not len(names) == len(set(names)) == n):
        raise ValueError(f"Give a list of {n} different names, one per {kind}; got {given!r}.")
    return names
