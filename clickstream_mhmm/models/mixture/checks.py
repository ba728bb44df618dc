"""What a model's parameters must satisfy, and the limits on its size."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ...sequences import Array, read_only
from ...support.words import listed

PerCluster: TypeAlias = Sequence[ArrayLike]
Shape: TypeAlias = tuple[int, ...]

MAX_SYMBOLS = 1000
MAX_STATES = 50


def check_symbols(n_symbols: int) -> None:
    if n_symbols > MAX_SYMBOLS:
        raise ValueError(
            f"{n_symbols:,} symbols are more than the limit of {MAX_SYMBOLS:,} in a model. "
            "Group the pages into areas."
        )


def check_states(most: int) -> None:
    if most > MAX_STATES:
        raise ValueError(f"{most} states are more than the limit of {MAX_STATES} in a cluster.")


def _shaped(name: str, values: ArrayLike, shape: Shape) -> Array:
    array = read_only(values)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}; got {array.shape}.")
    return array


def distributions(name: str, values: ArrayLike, shape: Shape) -> Array:
    """A read-only array of this shape, each of whose rows sums to 1."""
    array = _shaped(name, values, shape)
    totals = array.sum(axis=-1).ravel()
    if not (array.min() >= 0 and abs(totals - 1).max() < 1e-6):
        raise ValueError(
            f"{name} must hold probabilities, each row summing to 1; got sums of "
            f"{listed(totals.round(7).tolist())} and a least entry of {array.min():g}."
        )
    return array


def chances(name: str, values: ArrayLike, shape: Shape) -> Array:
    """The same, where each entry is a probability of its own."""
    array = _shaped(name, values, shape)
    if not 0 <= array.min() <= array.max() <= 1:
        raise ValueError(f"{name} must hold probabilities, from 0 to 1.")
    return array


def positive(name: str, values: ArrayLike, shape: Shape) -> Array:
    """The same, for finite numbers above 0."""
    array = _shaped(name, values, shape)
    if not 0 < array.min() <= array.max() < np.inf:
        raise ValueError(f"{name} must be finite and above 0.")
    return array


def per_cluster(
    check: Callable[[str, ArrayLike, Shape], Array], name: str, values: Any, shapes: list[Any]
) -> Any:
    """A tuple of one checked array for each cluster; ``None`` for a part that is not given."""
    if values is None:
        return None
    if len(values) != len(shapes):
        raise ValueError(f"{name} must hold one array for each cluster, {len(shapes)} in all.")
    return tuple(check(f"{name}[{k}]", values[k], shape) for k, shape in enumerate(shapes))
