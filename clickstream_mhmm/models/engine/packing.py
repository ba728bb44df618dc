"""A structure's parameters as one flat vector: each cluster's π, A and table, then the logit's."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...sequences import Array
from .corpus import Cluster, Corpus
from .kernels import em
from .kernels.logit import FLOOR
from .observations import LEAST_SPREAD, MEDIAN, SPREAD, STAY_SHAPES, log_edges

Structure: TypeAlias = tuple[int, ...]  # states in each cluster; all ones for Markov chains

MEMBERSHIP = "cluster_weights", "coefficients"  # its name without covariates, and with them


@dataclass(frozen=True)
class Prior:
    """What is assumed of the parameters before the data.

    Each row has a symmetric Dirichlet concentration; 1 is flat, which is maximum likelihood. The
    parts that are ``fixed`` keep their starting values, and the ``tied`` are alike in all clusters.
    """

    initial: float = 1.0
    transition: float = 1.0
    emission: float = 1.0  # for channels and exits too
    fixed: tuple[str, ...] = ()
    tied: tuple[str, ...] = ()

    def at(self, concentration: float) -> "Prior":
        return Prior(concentration, concentration, concentration, self.fixed, self.tied)


class Packing:
    """Where each parameter lies, and which ones sum to 1."""

    def __init__(self, corpus: Corpus, structure: Structure, prior: Prior | None = None) -> None:
        self.corpus = corpus
        self.structure = structure
        self.prior = prior or Prior()
        self.blocks = np.cumsum([0, *(s * (1 + s + corpus.tokens.one) for s in structure)])
        self.n_probabilities = int(self.blocks[-1])
        self.size = self.n_probabilities + len(structure) * corpus.patterns.n_columns

    def split(self, vector: NDArray[Any]) -> list[Cluster]:
        """Views of each cluster's part of a flat vector."""
        clusters = []
        for (start, end), s in zip(pairwise(self.blocks.tolist()), self.structure, strict=True):
            table = vector[start:end].reshape(-1, s)
            clusters.append(Cluster(table[0], table[1 : 1 + s], table[1 + s :].T))
        return clusters

    def join(self, clusters: Sequence[tuple[Any, ...]], gamma: Array | float = 0.0) -> Array:
        """The flat vector of these clusters and (K, columns) coefficients."""
        vector = np.empty(self.size)
        for views, cluster in zip(self.split(vector), clusters, strict=True):
            views.initial[:], views.transition[:], views.emission[:] = cluster
        self.gamma(vector)[:] = gamma
        return vector

    def gamma(self, vector: NDArray[Any]) -> NDArray[Any]:
        """A view of the membership coefficients, (..., K, columns)."""
        return vector[..., self.n_probabilities :].reshape(
            *vector.shape[:-1], len(self.structure), -1
        )

    def reordered(self, vector: Any, clusters: Any, states: Iterable[Any]) -> NDArray[Any]:
        """The vector with its clusters in another order, and then each one's states.

        Either may repeat some and leave some out, which gives a vector of another structure.
        """
        own = self.split(vector)
        moved = (own[k].keeping(order) for k, order in zip(clusters, states, strict=True))
        tables = [np.vstack([initial, moves, table.T]) for initial, moves, table in moved]
        return np.concatenate([*tables, self.gamma(vector)[clusters]], axis=None)

    @cached_property
    def _numbered(self) -> list[Cluster]:
        return self.split(np.arange(self.size))

    def tables(self, name: str, vector: Any = None) -> list[NDArray[Any]]:
        """Each cluster's table of this name, with a row for each of a model's states.

        A chain's states are its pages. Without a vector, the tables hold the places in one.
        """
        clusters = self._numbered if vector is None else self.split(vector)
        rows = self.corpus.tokens.rows_of.get(name)
        if rows is None:
            return [getattr(own, name) for own in clusters]
        return [own.emission[:, rows].reshape(-1, *rows.shape[1:]) for own in clusters]

    def entries(self, part: str) -> list[NDArray[np.int64]]:
        """For each cluster, the flat places of all tables of a part, such as its "channels"."""
        if part in MEMBERSHIP:
            return list(self.gamma(np.arange(self.size)))
        names = [name for name in self.corpus.tokens.rows_of if name.startswith(part)] or [part]
        by_cluster = zip(*map(self.tables, names), strict=True)
        return [np.concatenate(own, axis=None) for own in by_cluster]

    def _uses(self, part: str) -> NDArray[np.int64]:
        """(size,) how many of a part's parameters each entry stands for: in a chain, many steps."""
        return np.bincount(np.hstack(self.entries(part)), None, self.size)

    def packed(self, parts: Mapping[str, Sequence[Any]], gamma: Any) -> Array:
        """The vector of a model's ``parts``. The intervals of the stays are left to the kernel."""
        vector = np.ones(self.size)
        for name, tables in parts.items():
            for places, table in zip(self.tables(name), tables, strict=True):
                vector[places] = 0
                np.add.at(vector, places.ravel(), np.broadcast_to(table, places.shape).ravel())
        self.gamma(vector)[:] = gamma
        return vector

    @cached_property
    def _n_steps(self) -> NDArray[np.int64]:
        return (self._uses("initial") + self._uses("transition")).clip(1)

    def shared_out(self, point: Array) -> Array:
        """The point with each entry divided among the steps that it stands for."""
        return np.maximum(point / self._n_steps, np.minimum(point, FLOOR))

    @cached_property
    def stays(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The places of each state's median and spread, (n, 2), and intervals, (n, intervals)."""
        return np.vstack(self.tables(STAY_SHAPES)), np.vstack(self.tables("stays"))

    @cached_property
    def pseudocounts(self) -> Array:
        """(weightings, probabilities) what the prior adds to each expected count."""
        n_clusters = len(self.structure)
        added = np.array(
            [self.join([(0, 0, own)] * n_clusters) for own in self.corpus.pseudocounts]
        )
        for part in "initial", "transition", "emission", "channels", "exits":
            if extra := getattr(self.prior, part, self.prior.emission) - 1:
                added += extra * self._uses(part)
        shape = len(self.corpus.weightings), self.n_probabilities
        return np.broadcast_to((added * self.is_estimated)[:, : self.n_probabilities], shape)

    def _ties(self) -> NDArray[np.int64]:
        original = np.arange(self.size)
        for own in self.tables("back"):
            original[own] = own[:1]  # each state has a copy of 1 − b and b
        for first, *others in map(self.entries, self.prior.tied):
            for own in others:
                original[own] = np.resize(original[first], len(own))
        copies = np.flatnonzero(original != np.arange(self.size))
        return np.column_stack([copies, original[copies]])

    @cached_property
    def places(self) -> em.ParameterMap:
        tokens = self.corpus.tokens
        size = self.n_probabilities
        shapes, intervals = self.stays
        # A row of probabilities is numbered by its first entry.
        rows = np.arange(size, dtype=np.uint32)
        for row in self.split(rows):
            row.initial[:] = row.initial[0]
            row.transition[:] = row.transition[:, :1]
            row.emission[:] = row.emission[:, tokens.row_starts]
        rows[shapes] = size
        floors = np.full(size, FLOOR)
        floors[shapes[:, SPREAD]] = LEAST_SPREAD
        return em.ParameterMap(
            np.array(self.structure),
            self.blocks,
            rows,
            floors,
            np.cumsum([0, *(s * (1 + s + tokens.n_rows) for s in self.structure)]),
            tokens.terms,
            self._ties(),
            np.hstack([self.blocks[:0], *chain(*map(self.entries, self.prior.fixed))]),
            np.column_stack([shapes[:, MEDIAN], intervals[:, 0], np.diff(shapes)]),
            log_edges(self.corpus.family.stay_unit or 1, intervals.shape[1]),
        )

    @cached_property
    def is_count(self) -> NDArray[np.bool_]:
        """(size,) whether an entry times its derivative is an expected count."""
        is_probability = self.places.rows < self.n_probabilities
        return np.pad(is_probability, (0, self.size - self.n_probabilities))

    @cached_property
    def is_estimated(self) -> NDArray[np.bool_]:
        """(size,) whether an entry is neither held nor a copy."""
        flags = np.ones(self.size, bool)
        flags[self.places.held] = flags[self.places.ties[:, 0]] = False
        return flags

    def tied(self, vectors: Array) -> Array:
        """(n, size) vectors in which an entry and its copies each hold their sum, in place."""
        copies, originals = self.places.ties.T
        np.add.at(vectors.T, originals, vectors.T[copies])
        vectors[:, copies] = vectors[:, originals]
        return vectors

    def row_totals(self, vectors: Array) -> Array:
        """For each probability of (n, size) vectors, the sum of its row."""
        rows = self.places.rows + (self.n_probabilities + 1) * np.arange(len(vectors))[:, None]
        return np.bincount(rows.ravel(), vectors[:, : self.n_probabilities].ravel())[rows]

    def normalised(self, vectors: Array) -> Array:
        """(n, size) vectors whose rows sum to 1 and whose copies agree, in place."""
        end = self.n_probabilities
        n_copies = self.tied(np.ones((1, self.size)))[:, :end]
        totals = self.row_totals(self.tied(vectors))
        vectors[:, :end] /= np.where(self.is_count[:end], totals, n_copies)
        return vectors

    def shape_stays(self, vectors: Array) -> None:
        """Give each stay the mean and deviation of its intervals' shares, in place."""
        shapes, intervals = self.stays
        edges = self.places.log_edges
        middles = np.logaddexp(edges[1:], edges[:-1]) - np.log(2)
        shares = vectors[:, intervals]
        mean = shares @ middles
        deviation = np.sqrt(abs(shares @ middles**2 - mean**2))
        vectors[:, shapes] = np.dstack([np.exp(mean), deviation.clip(2 * LEAST_SPREAD)])
