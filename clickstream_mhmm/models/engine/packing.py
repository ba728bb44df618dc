"""A structure's parameters as one flat vector: each cluster's π, A and table, then the logit's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...sequences import Array
from .corpus import Cluster, Corpus
from .kernels import em
from .kernels.logit import FLOOR
from .observations import LEAST_SPREAD, MEDIAN, SPREAD, log_edges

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
        for start, end, s in zip(self.blocks, self.blocks[1:], self.structure, strict=False):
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

    def entries(self, part: str) -> list[NDArray[np.int64]]:
        """For each cluster, where a part of the model lies, such as its "transition"."""
        places = np.arange(self.size)
        if part in MEMBERSHIP:
            return list(self.gamma(places))
        rows = self.corpus.tokens.rows_of.get(part)
        return [
            np.ravel(getattr(own, part) if rows is None else own.emission[:, rows])
            for own in self.split(places)
        ]

    @cached_property
    def pseudocounts(self) -> Array:
        """(weightings, probabilities) what the prior adds to each expected count."""
        n_clusters = len(self.structure)
        added = np.array(
            [self.join([(0, 0, own)] * n_clusters) for own in self.corpus.pseudocounts]
        )
        for part in "initial", "transition", "emission", "channels", "exits":
            if extra := getattr(self.prior, part, self.prior.emission) - 1:
                # A chain's entry may stand for several steps.
                added += extra * np.bincount(np.hstack(self.entries(part)), None, self.size)
        shape = len(self.corpus.weightings), self.n_probabilities
        return np.broadcast_to((added * self.is_estimated)[:, : self.n_probabilities], shape)

    def _ties(self) -> NDArray[np.int64]:
        original = np.arange(self.size)
        for own in self.entries("back"):
            original[own] = np.resize(own[:2], len(own))  # each state has a copy of 1 − b and b
        for first, *others in map(self.entries, self.prior.tied):
            for own in others:
                original[own] = np.resize(original[first], len(own))
        copies = np.flatnonzero(original != np.arange(self.size))
        return np.column_stack([copies, original[copies]])

    @cached_property
    def places(self) -> em.ParameterMap:
        tokens = self.corpus.tokens
        size = self.n_probabilities
        unit = self.corpus.family.stay_unit
        # A row of probabilities is numbered by its first entry.
        rows = np.arange(size, dtype=np.uint32)
        stays = []
        for row in self.split(rows):
            if unit:
                shapes = row.emission[:, tokens.stays.rows][:, ::2]
                chances = row.emission[:, tokens.extras[-1].rows][:, :: tokens.extras[-1].width]
                stays += [(*at, len(shapes)) for at in zip(shapes.flat, chances.flat, strict=True)]
            row.initial[:] = row.initial[0]
            row.transition[:] = row.transition[:, :1]
            row.emission[:] = row.emission[:, tokens.row_starts]
            row.emission[:, tokens.stays.rows] = size
        stay_places = np.array(stays, np.int64).reshape(-1, 3)
        floors = np.full(size, FLOOR)
        floors[stay_places[:, 0] + SPREAD * stay_places[:, 2]] = LEAST_SPREAD
        return em.ParameterMap(
            np.array(self.structure),
            self.blocks,
            rows,
            floors,
            np.cumsum([0, *(s * (1 + s + tokens.n_rows) for s in self.structure)]),
            tokens.terms,
            self._ties(),
            np.hstack([self.blocks[:0], *chain(*map(self.entries, self.prior.fixed))]),
            stay_places,
            log_edges(unit, tokens.extras[-1].width) if unit else np.empty(0),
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
        if len(self.places.stays):
            edges = self.places.log_edges
            middles = np.logaddexp(edges[1:], edges[:-1]) - np.log(2)
            shape, chances, stride = self.places.stays.T
            shares = vectors[:, chances[:, None] + stride[:, None] * np.arange(len(middles))]
            mean = shares @ middles
            deviation = np.sqrt(abs(shares @ middles**2 - mean**2))
            vectors[:, shape + MEDIAN * stride] = np.exp(mean)
            vectors[:, shape + SPREAD * stride] = deviation.clip(2 * LEAST_SPREAD)
