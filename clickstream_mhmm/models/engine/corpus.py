"""Sessions in the form that the EM kernel reads: tokens in a forest, and covariate patterns."""

from copy import copy
from functools import cached_property
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from ...sequences import Array, Sequences
from ...support.folds import survey_scale
from .kernels.logit import SparseDesign
from .kernels.tree import Forest, build_forest
from .observations import Family
from .tokens import Tokens

_FACTORS_PER_RESCALING = 16
_FAR_OUT = 10  # interquartile ranges from a covariate's median

# The last index of each set of sessions, which a second fit or an entropy can use again.
_indexes: WeakKeyDictionary[Sequences, tuple[Any, Tokens, Forest]] = WeakKeyDictionary()


class Cluster(NamedTuple):
    """One cluster's probabilities or expected counts, as the kernel has them."""

    initial: Array  # (S,)
    transition: Array  # (S, S)
    emission: Array  # (S, the parameter rows of ``Tokens``)

    @property
    def n_states(self) -> int:
        return len(self.initial)

    def keeping(self, states: NDArray[Any]) -> "Cluster":
        """A copy with some of the states, in the given order."""
        transition = self.transition[states][:, states]
        return Cluster(self.initial[states], transition, self.emission[states])


class Corpus:
    """Sessions of positive weight, with ``matrix[pattern[i]]`` the design row of session ``i``.

    Attributes
    ----------
    weights, scale : the sessions' weights are ``weights × scale``. Survey weights have a mean of 1
        here, so that a nat means the same whatever their scale.
    weightings : (W, n) multiples of the weights, such as folds or resamples, which EM fits side by
        side. By default there is one, of all ones.
    pseudocounts : (W, parameter rows) what a prior adds to every state under each weighting.
    """

    def __init__(
        self,
        sessions: Sequences,
        family: Family,
        pattern: NDArray[np.int64],
        matrix: Array,
        every_step: bool = False,
        in_logarithms: bool = False,
    ) -> None:
        self.family = family
        self._offsets = sessions.offsets.copy()
        self._in_logarithms = in_logarithms
        self.scale = survey_scale(sessions.weights)
        self.weightings = self.shares = np.ones((1, 1))
        self.pseudocounts = np.zeros((1, 1))
        self._set_design(pattern, matrix, sessions.weights / self.scale)
        key = family, every_step, in_logarithms, hash(pattern.tobytes())
        index = _indexes.get(sessions)
        if index is None or index[0] != key:
            self.tokens = Tokens(sessions, family, every_step)
            index = _indexes[sessions] = key, self.tokens, self._forest(self.tokens.of_click)
        _, self.tokens, self.forest = index
        self._clicks = self.tokens.of_click

    def _set_design(self, pattern: NDArray[np.int64], matrix: Array, weights: Array) -> None:
        rows, columns = np.nonzero(matrix)
        self.pattern = pattern
        self.matrix = matrix
        self.weights = weights
        # Not a dot product: BLAS would leave a thread spinning on a core that EM needs.
        self.n_clicks = float((weights * np.diff(self._offsets)).sum())
        self.patterns = SparseDesign(
            np.searchsorted(rows, np.arange(len(matrix) + 1)),
            columns.copy(),
            matrix[rows, columns],
            np.bincount(pattern, weights, len(matrix)).astype(float),
            matrix.shape[1],
            float(weights.sum()),
            float(abs(matrix).sum(axis=1).max()),
        )

    def _forest(self, clicks: NDArray[np.int32]) -> Forest:
        sessions = clicks, self._offsets, self.pattern, self.weights
        # Every channel, exit or stay is one more small factor in a click's probability.
        every = max(1, _FACTORS_PER_RESCALING // (1 + len(self.tokens.extras)))
        return build_forest(*sessions, 1 if self._in_logarithms else every, self._in_logarithms)

    def part(self, multiples: Array | None, fraction: float = 1.0) -> Self:
        """The sessions under multiples of their weights, each cut to a fraction of its length.

        The parameters lie as before, so a start can be carried from one part to another.
        """
        if multiples is None:
            return self
        other = copy(self)
        if fraction < 1:
            lengths = np.diff(self._offsets)
            kept = np.ceil(lengths * fraction).astype(np.int64)
            ends = np.repeat(self._offsets[:-1] + kept, lengths)
            other._clicks = self._clicks[np.arange(len(ends)) < ends]
            other._offsets = np.append(0, kept.cumsum())
        weights = self.weights * multiples
        pattern = np.zeros_like(self.pattern)
        used, pattern[weights > 0] = np.unique(self.pattern[weights > 0], return_inverse=True)
        other._set_design(pattern, self.matrix[used], weights)
        other.forest = other._forest(other._clicks)
        return other.under(self.weightings, self.pseudocounts)

    def under(self, weightings: Array, pseudocounts: Array) -> Self:
        """The same sessions under other ``weightings``, each with its ``pseudocounts``."""
        other = copy(self)
        vars(other).pop("without_outliers", None)
        other.weightings = weightings
        other.pseudocounts = pseudocounts
        if weightings.size > 1:
            cases = self.forest.session_case
            totals = [np.bincount(cases, self.weights * row) for row in weightings]
            other.shares = totals / np.bincount(cases, self.weights)
        return other

    @cached_property
    def without_outliers(self) -> Self | None:
        """The sessions whose covariates are not far out, if there are others."""
        if not np.isin(self.patterns.values, (0, 1)).all():
            lower, median, upper = np.quantile(self.matrix, [0.25, 0.5, 0.75], axis=0)
            is_far = (abs(self.matrix - median) > _FAR_OUT * (upper - lower).clip(1)).any(axis=1)
            if 0 < self.patterns.sessions[is_far].sum() < self.patterns.n_sessions:
                return self.part(~is_far[self.pattern])
        return None

    def adopt(self, cluster: Cluster, source: Self) -> Cluster:
        """Expected counts from a corpus of the same sessions, with Back added or taken out."""
        if self.family.back == source.family.back:
            return cluster
        counts = np.delete(cluster.emission, source.tokens.back, axis=1)
        if self.family.back:
            clicks = counts[:, self.tokens.pages].sum(axis=1, keepdims=True)
            counts = np.insert(counts, [self.tokens.back[0]] * 2, clicks * [0.9, 0.1], axis=1)
        return cluster._replace(emission=counts)
