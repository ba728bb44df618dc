"""A structure's parameters as one flat vector: each cluster's π, A and table, then the logit's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...sequences import Array
from .corpus import Cluster, Corpus
from .kernels import em
from .kernels.logit import FLOOR
from .observations import LEAST_SPREAD, MEDIAN, SPREAD, log_edges

Structure: TypeAlias = tuple[int, ...]  # states in each cluster; all ones for Markov chains


@dataclass(frozen=True)
class Prior:
    """Symmetric Dirichlet concentrations for each row; 1 is flat, which is maximum likelihood."""

    initial: float = 1.0
    transition: float = 1.0
    emission: float = 1.0  # for channels and exits too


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

    def join(self, clusters: Sequence[Cluster], gamma: Array | float = 0.0) -> Array:
        """The flat vector of these clusters and (K, columns) coefficients."""
        vector = np.empty(self.size)
        for views, cluster in zip(self.split(vector), clusters, strict=True):
            views.initial[:], views.transition[:], views.emission[:] = cluster
        self.gamma(vector)[:] = gamma
        return vector

    def gamma(self, vector: Array) -> Array:
        """A view of the membership coefficients, (..., K, columns)."""
        return vector[..., self.n_probabilities :].reshape(
            *vector.shape[:-1], len(self.structure), -1
        )

    @cached_property
    def pseudocounts(self) -> Array:
        """(weightings, probabilities) what the prior adds to each expected count."""
        tokens = self.corpus.tokens
        prior = self.prior
        table = np.zeros(tokens.one)
        for part in tokens.pages, *tokens.extras[: -1 if tokens.stays.groups else None]:
            table[part.rows] = prior.emission - 1
        moves = np.array([prior.initial, prior.transition]) - 1
        if not self.corpus.family.hidden:
            steps = np.full(tokens.step_row.shape, moves[1])
            steps[-1] = moves[0]
            table[tokens.pages.rows] = np.bincount(tokens.step_row.ravel(), steps.ravel())
            moves[:] = 0
        tables = table + self.corpus.pseudocounts
        vectors = [
            self.join([Cluster(moves[0], moves[1], own)] * len(self.structure)) for own in tables
        ]
        shape = len(self.corpus.weightings), self.n_probabilities
        return np.broadcast_to(np.array(vectors)[:, : self.n_probabilities], shape)

    @cached_property
    def places(self) -> em.ParameterMap:
        tokens = self.corpus.tokens
        size = self.n_probabilities
        unit = self.corpus.family.stay_unit
        # A row of probabilities is numbered by its first entry.
        rows = np.arange(size, dtype=np.uint32)
        backs = []
        stays = []
        for row in self.split(rows):
            if tokens.back.groups:
                backs.append(row.emission[0, tokens.back.first])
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
            np.array(backs, np.int64),
            stay_places,
            log_edges(unit, tokens.extras[-1].width) if unit else np.empty(0),
        )

    @cached_property
    def is_count(self) -> NDArray[np.bool_]:
        """(size,) whether an entry times its derivative is an expected count."""
        is_probability = self.places.rows < self.n_probabilities
        return np.pad(is_probability, (0, self.size - self.n_probabilities))

    def tied(self, vectors: Array) -> Array:
        """(n, size) vectors in which each state's copy of Back holds the sum of all, in place."""
        for first, s in zip(self.places.backs, self.structure, strict=False):
            for copies in vectors[:, first : first + s], vectors[:, first + s : first + 2 * s]:
                copies[:] = copies.sum(axis=1, keepdims=True)
        return vectors

    def row_totals(self, vectors: Array) -> Array:
        """For each probability of (n, size) vectors, the sum of its row."""
        rows = self.places.rows + (self.n_probabilities + 1) * np.arange(len(vectors))[:, None]
        return np.bincount(rows.ravel(), vectors[:, : self.n_probabilities].ravel())[rows]

    def normalised(self, vectors: Array) -> Array:
        """(n, size) vectors whose rows sum to 1, in place."""
        end = self.n_probabilities
        totals = self.row_totals(self.tied(vectors))
        np.divide(vectors[:, :end], totals, vectors[:, :end], where=self.is_count[:end])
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
