"""A mixture's parameters: checked, immutable, and as a file."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...sequences import Array, Symbol, as_symbols, read_only
from ...support.words import listed
from ..engine.observations import CHANNEL, STAY_SHAPES, Family
from ..engine.packing import Structure
from .checks import (
    PerCluster,
    chances,
    check_states,
    check_symbols,
    distributions,
    per_cluster,
    positive,
)
from .covariates import Design, Levels
from .names import GivenNames
from .storage import write_model


def log_softmax(scores: Array) -> tuple[Array, Array]:
    """Each row less its log-sum-exp, and that log-sum-exp, which may be -inf."""
    top = np.nan_to_num(scores.max(axis=1, keepdims=True), neginf=0.0)
    with np.errstate(divide="ignore", invalid="ignore"):
        total = top + np.log(np.exp(scores - top).sum(axis=1, keepdims=True))
        return scores - total, total[:, 0]


def quiet_log(probabilities: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def _labels(symbols: Iterable[Any] | None, tables: PerCluster) -> tuple[Symbol, ...]:
    """What the columns of some emissions stand for; by default, their numbers."""
    labels = as_symbols(range(np.shape(tables[0])[-1]) if symbols is None else symbols)
    check_symbols(len(labels))
    return labels


class Parameters:
    """The parameters of either kind of model; ``Mixture`` adds what they say about sessions.

    Clusters and states are numbered from 0.

    Attributes
    ----------
    initial, transition, emission : one array per cluster, (S,), (S, S), (S, R). Rows are "from".
    cluster_weights : (K,) P(cluster); with covariates, its mean over the fitted sessions.
    design, logits : the covariates, and their coefficients (columns, K) in eq. 3.1.
    back : (K,) the chance that a click returns to the page before last by the Back button.
    channels, channel_symbols : by name, each cluster's emissions (S, symbols), and their labels.
    exits : one array per cluster, (S,): the chance that the session ends in each state.
    stays : one array per cluster, (S, 2): the median in seconds, and the standard deviation of
        the logarithm. ``stay_unit`` is the time to which stays are rounded.
    names : what ``renamed`` has set.

    ``back``, ``exits`` and ``stays`` are ``None`` in a model without them.
    """

    initial: tuple[Array, ...]
    transition: tuple[Array, ...]
    emission: tuple[Array, ...]
    symbols: tuple[Symbol, ...]
    cluster_weights: Array
    design: Design
    logits: Array
    hidden: bool
    back: Array | None
    channels: dict[str, tuple[Array, ...]]
    channel_symbols: dict[str, tuple[Symbol, ...]]
    exits: tuple[Array, ...] | None
    stays: tuple[Array, ...] | None
    stay_unit: float
    names: GivenNames

    def __init__(
        self,
        initial: PerCluster,
        transition: PerCluster,
        emission: PerCluster,
        cluster_weights: ArrayLike | None = None,
        symbols: Iterable[Any] | None = None,
        coefficients: ArrayLike | None = None,
        covariates: Levels = None,
        *,
        back: ArrayLike | None = None,
        channels: Mapping[str, PerCluster] | None = None,
        channel_symbols: Mapping[str, Iterable[Any]] | None = None,
        exits: PerCluster | None = None,
        stays: PerCluster | None = None,
        stay_unit: float = 1.0,
        interactions: Iterable[Iterable[str]] = (),
        level_shares: Mapping[str, list[float]] | None = None,
        names: Mapping[str, Any] | None = None,
    ) -> None:
        if not 0 < len(initial) == len(emission) or np.ndim(initial[0]) != 1:
            raise ValueError(
                "initial, transition and emission are lists with one array for each cluster. "
                "For one cluster, write initial=[[0.5, 0.5]] and so on."
            )
        labels = _labels(symbols, emission)
        sizes = [np.size(vector) if self.hidden else len(labels) for vector in initial]
        if self.hidden:
            check_states(max(sizes))
        channels = channels or {}
        channel_symbols = channel_symbols or {}
        if unused := channel_symbols.keys() - channels.keys():
            raise ValueError(f"channel_symbols names {listed(unused)}, which channels lacks.")
        shown = {name: _labels(channel_symbols.get(name), channels[name]) for name in channels}

        def by_state(check: Any, name: str, values: Any, *columns: int) -> Any:
            return per_cluster(check, name, values, [(s, *columns) for s in sizes])

        self.__dict__.update(
            initial=by_state(distributions, "initial", initial),
            transition=per_cluster(
                distributions, "transition", transition, [(s, s) for s in sizes]
            ),
            emission=by_state(distributions, "emission", emission, len(labels)),
            symbols=labels,
            back=None if back is None else chances("back", np.ravel(back), (len(sizes),)),
            channels={
                name: by_state(distributions, name, channels[name], len(shown[name]))
                for name in channels
            },
            channel_symbols=shown,
            exits=by_state(chances, "exits", exits),
            stays=by_state(positive, "stays", stays, 2),
            stay_unit=float(positive("stay_unit", stay_unit, ())),
            names=GivenNames.checked(names or {}, sizes),
        )
        design = Design.given(covariates, interactions, level_shares)
        self._set_membership(cluster_weights, coefficients, design)

    def _set_membership(self, weights: Any, coefficients: Any, design: Design) -> None:
        shape = len(design.columns), self.n_clusters
        if weights is not None:
            weights = distributions("cluster_weights", weights, shape[1:])
        if coefficients is None and not design.levels:
            weights = np.full(shape[1], 1 / shape[1]) if weights is None else weights
            logits = quiet_log(weights)[None]
        else:
            if set(getattr(coefficients, "axes", [[]])[0]) == set(design.columns):
                coefficients = coefficients.loc[design.columns]
            logits = read_only(coefficients)
            if logits.shape != shape or not np.isfinite(logits).all():
                raise ValueError(
                    f"coefficients must be finite with shape {shape}: a row for each of "
                    f"{listed(design.columns)} and a column for each cluster; got {logits.shape}. "
                    "Describe the rows by covariates={'device': ['PC', 'mobile'], 'age': None}, "
                    "the baseline level first, or by covariates=sessions.covariates."
                )
            if weights is None:
                weights = np.exp(log_softmax(logits[:1])[0][0])
            elif not design.levels:
                raise ValueError("Without covariates, give cluster_weights or coefficients: one.")
        self.__dict__.update(
            design=design, logits=read_only(logits), cluster_weights=read_only(weights)
        )

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A model cannot be changed. Build a new one.")

    @property
    def n_clusters(self) -> int:
        return len(self.initial)

    @property
    def n_states(self) -> tuple[int, ...]:
        return tuple(map(len, self.initial))

    @property
    def family(self) -> Family:
        back = self.back is not None
        exits = self.exits is not None
        unit = self.stay_unit if self.stays else None
        return Family(self.hidden, back, tuple(self.channels), exits, unit)

    @property
    def structure(self) -> Structure:
        return self.n_states if self.hidden else (1,) * self.n_clusters

    @property
    def clusters(self) -> pd.Index:
        return pd.RangeIndex(self.n_clusters, name="cluster")

    def without_covariates(self) -> Self:
        """The model that gives every session the overall cluster weights."""
        return self.changed(coefficients=None, covariates=None, interactions=(), level_shares=None)

    def changed(self, **arguments: Any) -> Self:
        """A new model with some of the constructor's arguments replaced."""
        if "transition" in arguments:  # whose rows are then no longer arbitrary
            arguments.setdefault("names", self.names._replace(dead_ends=())._asdict())
        return type(self)(**(self.arguments() | arguments))

    @cached_property
    def parts(self) -> dict[str, Sequence[Array]]:
        """Each cluster's tables by the engine's names. Back and exits get two columns: no, yes."""
        parts: dict[str, Any] = {CHANNEL + name: own for name, own in self.channels.items()}
        parts |= {"initial": self.initial, "transition": self.transition}
        if self.hidden:
            parts["emission"] = self.emission
        for name in "back", "exits":
            if (values := getattr(self, name)) is not None:
                parts[name] = [np.column_stack([1 - yes, yes]) for yes in values]
        return parts | {STAY_SHAPES: self.stays} if self.stays else parts

    def back_of(self, cluster: int) -> float:
        """One cluster's chance of Back, which is 0 in a model without it."""
        return 0.0 if self.back is None else self.back[cluster]

    @property
    def has_impossible_moves(self) -> bool:
        """Whether a hidden state can fall so far behind that only logarithms can follow it."""
        return self.hidden and any(moves.min() < 1e-30 for moves in self.transition)

    def arguments(self) -> dict[str, Any]:
        """What the constructor needs to build this model again."""
        names = ["initial", "transition", "emission", "cluster_weights", "symbols"]
        names += ["back", "channels", "channel_symbols", "exits", "stays", "stay_unit"]
        found = {name: getattr(self, name) for name in names if self.hidden or name != "emission"}
        return found | self.design.arguments(self.logits) | {"names": self.names._asdict()}

    def save(self, path: str | Path) -> None:
        """Write the parameters, exactly, as versioned JSON for ``load_model``."""
        write_model(path, type(self).__name__, self.arguments())
