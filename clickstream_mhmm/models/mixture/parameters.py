"""A mixture's parameters: checked, immutable, and as a file."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...sequences import Array, Symbol, as_symbols, read_only
from ...support.words import listed
from ..engine.corpus import ModelCluster
from ..engine.observations import LEAVE, Family
from ..engine.packing import Structure
from .checks import PerCluster, chances, check_distribution, check_size, per_cluster
from .covariates import Design
from .names import GivenNames
from .storage import write_model

Levels: TypeAlias = Mapping[str, Iterable[object] | None] | pd.DataFrame | None


def log_softmax(scores: Array) -> tuple[Array, Array]:
    """Each row less its log-sum-exp, and that log-sum-exp, which may be -inf."""
    top = np.nan_to_num(scores.max(axis=1, keepdims=True), neginf=0.0)
    with np.errstate(divide="ignore", invalid="ignore"):
        total = top + np.log(np.exp(scores - top).sum(axis=1, keepdims=True))
        return scores - total, total[:, 0]


def quiet_log(probabilities: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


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
        n_clusters = len(initial)
        if not 0 < n_clusters == len(transition) == len(emission) or np.ndim(initial[0]) != 1:
            raise ValueError(
                "initial, transition and emission are lists with one array for each cluster. "
                "For one cluster, write initial=[[0.5, 0.5]] and so on."
            )
        labels = as_symbols(range(np.shape(emission[0])[-1]) if symbols is None else symbols)
        sizes = [np.size(vector) for vector in initial]
        check_size(len(labels), sizes if self.hidden else ())
        for name, arrays, shapes in (
            ("initial", initial, [(s,) for s in sizes]),
            ("transition", transition, [(s, s) for s in sizes]),
            ("emission", emission, [(s, len(labels)) for s in sizes]),
        ):
            self.__dict__[name] = tuple(
                check_distribution(f"{name}[{k}]", arrays[k], shapes[k]) for k in range(n_clusters)
            )
        self.__dict__["symbols"] = labels
        self.__dict__["names"] = GivenNames.checked(names or {}, sizes)
        if isinstance(covariates, pd.DataFrame):
            design = Design.of(covariates, covariates.columns)
        else:
            design = Design.given(covariates or {})
        design = Design(design.levels, tuple(map(tuple, interactions)), level_shares or {})
        self._set_membership(cluster_weights, coefficients, design)
        self._set_channels(channels or {}, channel_symbols or {})
        if back is not None:
            back = read_only(chances("back", list(np.atleast_1d(back)), [()] * n_clusters))
        if exits is not None:
            exits = chances("exits", exits, [(s,) for s in sizes])
        if stays is not None:
            stays = per_cluster("stays", stays, [(s, 2) for s in sizes])
            if not all(0 < value < np.inf for value in np.append(np.vstack(stays), stay_unit)):
                raise ValueError("A stay's median and spread, and stay_unit, must be above 0.")
        self.__dict__.update(back=back, exits=exits, stays=stays, stay_unit=float(stay_unit))

    def _set_channels(
        self, channels: Mapping[str, PerCluster], symbols: Mapping[str, Iterable[Any]]
    ) -> None:
        if unused := symbols.keys() - channels.keys():
            raise ValueError(f"channel_symbols names {listed(unused)}, which channels lacks.")
        self.__dict__.update(channels={}, channel_symbols={})
        for name, tables in channels.items():
            labels = as_symbols(symbols.get(name, range(np.shape(tables[0])[-1])))
            check_size(len(labels))
            arrays = per_cluster(name, tables, [(s, len(labels)) for s in self.n_states])
            self.channels[name] = tuple(check_distribution(name, a, a.shape) for a in arrays)
            self.channel_symbols[name] = labels

    def _set_membership(self, weights: Any, coefficients: Any, design: Design) -> None:
        shape = len(design.columns), self.n_clusters
        if weights is not None:
            weights = check_distribution("cluster_weights", weights, shape[1:])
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
    def parts(self) -> list[ModelCluster]:
        """The same parameters, cluster by cluster."""
        parts = []
        for k in range(self.n_clusters):
            extras = [tables[k] for tables in self.channels.values()]
            if self.exits:
                extras.append(np.column_stack([1 - self.exits[k], self.exits[k]]))
            back = None if self.back is None else float(self.back[k])
            core = self.initial[k], self.transition[k], self.emission[k]
            parts.append(ModelCluster(*core, back, extras, self.stays[k] if self.stays else None))
        return parts

    @property
    def has_impossible_moves(self) -> bool:
        """Whether a hidden state can fall so far behind that only logarithms can follow it."""
        return self.hidden and any(moves.min() < 1e-30 for moves in self.transition)

    @classmethod
    def from_parts(cls, parts: Sequence[ModelCluster], family: Family, **others: Any) -> Self:
        """The reverse of ``parts``; ``others`` are the labels and the membership model."""
        initial, transition, emission, back, extras, stays = zip(*parts, strict=True)
        tables = list(zip(*extras, strict=True))
        others |= {"initial": initial, "transition": transition}
        if family.hidden:
            others["emission"] = emission
        if family.stay_unit:
            others |= {"stays": stays, "stay_unit": family.stay_unit}
        others["back"] = back if family.back else None
        others["channels"] = dict(zip(family.channels, tables, strict=False))
        others["exits"] = [table[:, LEAVE] for table in tables[-1]] if family.exits else None
        return cls(**others)

    def reordered(self, clusters: Sequence[int], states: Sequence[Any] = ()) -> Self:
        """The same model with its clusters in another order, and then each one's hidden states."""
        parts = [self.parts[k] for k in clusters]
        if self.hidden and len(states):
            parts = list(map(ModelCluster.keeping, parts, states))
        others = self.arguments() | {"cluster_weights": self.cluster_weights[clusters]}
        others["names"] = self.names.reordered(clusters, states if self.hidden else ())._asdict()
        if self.design.levels:
            others["coefficients"] = self.logits[:, clusters] - self.logits[:, clusters[:1]]
        return self.from_parts(parts, self.family, **others)

    def arguments(self) -> dict[str, Any]:
        """What the constructor needs to build this model again."""
        names = ["initial", "transition", "emission", "cluster_weights", "symbols"]
        names += ["back", "channels", "channel_symbols", "exits", "stays", "stay_unit"]
        found = {name: getattr(self, name) for name in names if self.hidden or name != "emission"}
        if self.design.levels:
            found |= {"coefficients": self.logits, "covariates": self.design.levels}
            found |= {"interactions": self.design.interactions, "level_shares": self.design.shares}
        return found | {"names": self.names._asdict()}

    def save(self, path: str | Path) -> None:
        """Write the parameters, exactly, as versioned JSON for ``load_model``."""
        write_model(path, type(self).__name__, self.arguments())
