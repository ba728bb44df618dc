"""What a model's parameters must satisfy, and the limits on its size."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from numpy.typing import ArrayLike

from ...sequences import Array, read_only
from ...support.words import listed

PerCluster: TypeAlias = Sequence[ArrayLike]

MAX_SYMBOLS = 1000
MAX_STATES = 50


def check_size(n_symbols: int, n_states: Iterable[int] = ()) -> None:
    """Refuse a model past the stated limits."""
    if n_symbols > MAX_SYMBOLS:
        raise ValueError(
            f"{n_symbols:,} symbols are more than the limit of {MAX_SYMBOLS:,} in a model. "
            "Group the pages into areas."
        )
    if (most := max(n_states, default=0)) > MAX_STATES:
        raise ValueError(f"{most} states are more than the limit of {MAX_STATES} in a cluster.")


def check_distribution(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Array:
    """A read-only array of this shape, each of whose rows sums to 1."""
    array = read_only(values)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}; got {array.shape}.")
    totals = array.sum(axis=-1).ravel()
    if not (array.min() >= 0 and abs(totals - 1).max() < 1e-6):
        raise ValueError(
            f"{name} must hold probabilities, each row summing to 1; got sums of "
            f"{listed(totals.round(7).tolist())} and a least entry of {array.min():g}."
        )
    return array


def per_cluster(name: str, values: PerCluster, shapes: list[tuple[int, ...]]) -> tuple[Array, ...]:
    """One read-only array for each cluster, of the given shapes."""
    arrays = tuple(map(read_only, values))
    if (found := [array.shape for array in arrays]) != shapes:
        raise ValueError(f"{name} must hold one array per cluster, shaped {shapes}; got {found}.")
    return arrays


def chances(name: str, values: PerCluster, shapes: list[tuple[int, ...]]) -> tuple[Array, ...]:
    """The same, for arrays whose entries are each a probability of their own."""
    arrays = per_cluster(name, values, shapes)
    if not all(((array >= 0) & (array <= 1)).all() for array in arrays):
        raise ValueError(f"{name} must hold probabilities, from 0 to 1.")
    return arrays
