"""Sessions made ready for EM, and the way between the engine's flat vectors and models."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from ..sequences import Array, Sequences, check_is_sequences
from ..support.checks import check_choice
from ..support.folds import Units
from ..support.words import listed
from .engine.batch_em import BatchEM
from .engine.corpus import Corpus
from .engine.kernels import em
from .engine.leaderboard import AGREEMENT, Leaderboard
from .engine.observations import CHANNEL, LEAVE, STAY_SHAPES, Family, stay_unit
from .engine.packing import MEMBERSHIP, Packing, Structure
from .engine.search import EMSettings
from .mixture.checks import check_states, check_symbols
from .mixture.covariates import Design, Names, Term, as_names, estimable_basis
from .mixture.model import MHMM, MMM, Mixture
from .mixture.parameters import log_softmax

_MAX_CELLS = 5_000_000  # parameters plus entries of the membership model's Hessian
_NO_MOVES = 1e-3  # an expected count that no session stands behind
_FIRST_SAMPLE = 20_000  # clicks
_LEAST_SESSIONS = 500  # that they come from
_SAMPLE_RATIO = 8  # the most by which one sample exceeds the last


class Sample(NamedTuple):
    """A ``share`` of the clicks: multiples of the weights, and how much of a session is kept."""

    share: float
    multiples: Array | None = None
    fraction: float = 1.0


class Size(NamedTuple):
    """What a refit from scratch may know of a model: its kind, and what the user has imposed."""

    family: Family
    structure: Structure = (1,)
    constrained: "Estimate | None" = None


def samples(sessions: Sequences, rng: np.random.Generator) -> list[Sample]:
    """Ever larger samples on which a search can begin, and last of all the sessions themselves.

    Where the sessions are few but long, a sample has only their beginnings.
    """
    smallest = _FIRST_SAMPLE / len(sessions.codes)
    n = int(np.ceil(-np.log(smallest) / np.log(_SAMPLE_RATIO))) if smallest < 1 / 2 else 0
    units = Units.of(sessions.weights)
    # Sessions simulated with the same seed would otherwise be sampled by their cluster.
    rng = rng.spawn(1)[0]
    found = []
    for share in np.geomspace(smallest, 1, n, endpoint=False):
        of_sessions = min(1, max(share, _LEAST_SESSIONS / len(sessions)))
        weights = units.weights(rng.binomial(units.copies, of_sessions))
        found.append(Sample(share, weights / sessions.weights.clip(1e-300), share / of_sessions))
    return [*found, Sample(1)]


def precision(df: int) -> float:
    """The nats by which a maximised log-likelihood varies by chance: the deviation of χ²(df) / 2.

    It is no use to optimise more closely than that (Bottou and Bousquet 2008).
    """
    return max(AGREEMENT, np.sqrt(df / 2))


def check_sessions(sessions: Sequences) -> None:
    check_is_sequences(sessions)
    if not sessions.n_observed > 0:
        raise ValueError("There is no observed click to fit. Check the filters and the weights.")
    check_symbols(len(sessions.symbols))


def family_for(
    sessions: Sequences, hidden: bool, back: bool, channels: Names, stays: bool, exits: bool
) -> Family:
    """The options of a fit, checked against what the sessions hold."""
    check_sessions(sessions)
    for name, value in ("back", back), ("stays", stays), ("exits", exits):
        check_choice(name, value, [False, True])
    names = as_names(channels)
    for name in names:
        check_sessions(sessions.channel(name))
    return Family(hidden, bool(back), names, bool(exits), stay_unit(sessions) if stays else None)


class TrainingSet:
    """Sessions made ready for fitting, and the way between flat vectors and models."""

    def __init__(
        self,
        sessions: Sequences,
        family: Family,
        covariates: Design | Names | list[Term],
        settings: EMSettings = EMSettings(),  # noqa: B008, as it cannot change
        every_step: bool = False,
        in_logarithms: bool = False,
    ) -> None:
        check_sessions(sessions)
        table = sessions.covariates
        design = covariates if isinstance(covariates, Design) else Design.of(table, covariates)
        pattern, rows = design.distinct(table)
        if unknown := design.unknown_levels(rows):
            raise ValueError(
                f"The starting model has no level {listed(unknown)}. "
                "Give it these levels, or leave those sessions out."
            )
        self.sessions = sessions
        self.family = family
        self.settings = settings
        self._others: dict[Family, TrainingSet] = {}
        weights = np.bincount(pattern, sessions.weights)
        self.design = design.with_shares(rows, weights)
        self.rows = rows  # of the covariates, one for each pattern
        self.matrix = design.matrix(rows)
        self.basis = estimable_basis(self.matrix[weights > 0])
        matrix = self.matrix @ self.basis
        self.corpus = Corpus(sessions, family, pattern, matrix, every_step, in_logarithms)

    def of_family(self, family: Family) -> "TrainingSet":
        """The same sessions made ready for another family, which is done only once."""
        if family != self.family and family not in self._others:
            self._others[family] = TrainingSet(self.sessions, family, self.design, self.settings)
        return self._others.get(family, self)

    def of_kind(self, hidden: bool, back: bool) -> "TrainingSet":
        return self.of_family(replace(self.family, hidden=hidden, back=back))

    @cached_property
    def n_observed(self) -> float:
        """The N of the criteria: observed clicks or, as in seqHMM, their mean over the channels."""
        channels = [self.sessions, *map(self.sessions.channel, self.family.channels)]
        return sum(channel.n_observed for channel in channels) / len(channels)

    def free_parameters(self, n_states: int) -> dict[str, int]:
        """How many each part of one cluster has. A chain's states are its pages."""
        family = self.family
        n_pages = len(self.sessions.symbols)
        s = n_states if family.hidden else n_pages
        labels = sum(len(self.sessions.channels[name].symbols) - 1 for name in family.channels)
        parts = {
            "initial": (True, s - 1),
            "transition": (True, s * (s - 1)),
            "emission": (family.hidden, s * (n_pages - 1)),
            "back": (family.back, 1),
            "channels": (family.channels, s * labels),
            "exits": (family.exits, s),
            "stays": (family.stay_unit, 2 * s),
            MEMBERSHIP[bool(self.design.levels)]: (True, self.basis.shape[1]),
        }
        return {name: n for name, (is_present, n) in parts.items() if is_present}

    def degrees_of_freedom(self, structure: Structure) -> int:
        """The sum over the clusters, in which a tied part counts once and a fixed one not at all.

        Membership is measured against the first cluster, which therefore has no such parameters.
        """
        prior = self.settings.prior
        return sum(
            n
            for k, n_states in enumerate(structure)
            for part, n in self.free_parameters(n_states).items()
            if part not in prior.fixed + (prior.tied if k else MEMBERSHIP)
        )

    def is_within_limits(self, structure: Structure) -> bool:
        size = Packing(self.corpus, structure).n_probabilities
        return size + (len(structure) * self.basis.shape[1]) ** 2 <= _MAX_CELLS

    def check(self, structure: Structure) -> None:
        check_states(max(structure))
        if not self.is_within_limits(structure):
            raise ValueError(
                f"A model of {len(structure):,} clusters with these states, symbols and covariates "
                "would not fit in memory. Use fewer of one of them."
            )

    def point_of(self, batch: Packing, model: Mixture) -> Array:
        logits = np.nan_to_num(model.logits, neginf=-700)  # a cluster of weight zero
        # A model without covariates has only the first column, the intercept.
        gamma = np.linalg.lstsq(self.corpus.matrix, self.matrix[:, : len(logits)] @ logits)[0]
        return batch.packed(model.parts, gamma.T)

    def cluster_weights(self, gamma: Array, multiples: Any = 1) -> Array:
        """(K,) the mean of P(cluster | covariates), under multiples of the sessions' weights."""
        sessions = np.bincount(self.corpus.pattern, self.corpus.weights * multiples)
        return sessions @ np.exp(log_softmax(self.corpus.matrix @ gamma.T)[0]) / sessions.sum()

    def model_at(
        self, batch: Packing, point: Array, multiples: Any = 1, names: Any = None
    ) -> Mixture:
        """The reverse of ``point_of``."""
        family = self.family
        gamma = batch.gamma(point)
        tables = partial(batch.tables, vector=batch.shared_out(point))
        kind: Any = partial(MHMM, emission=tables("emission")) if family.hidden else MMM
        return kind(
            tables("initial"),
            tables("transition"),
            cluster_weights=self.cluster_weights(gamma, multiples),
            symbols=self.sessions.symbols,
            back=[own[0, 1] for own in tables("back")] if family.back else None,
            channels={name: tables(CHANNEL + name) for name in family.channels},
            channel_symbols={
                name: self.sessions.channels[name].symbols for name in family.channels
            },
            exits=[own[:, LEAVE] for own in tables("exits")] if family.exits else None,
            stays=tables(STAY_SHAPES) if family.stay_unit else None,
            stay_unit=family.stay_unit or 1,
            names=names,
            **self.design.arguments(self.basis @ (gamma - gamma[0]).T),
        )

    def model_of(self, batch: Packing, board: Leaderboard, like: Mixture | None = None) -> Mixture:
        """The best start as a model, with the order and names of one that it is ``like``.

        Without one, the clusters come by falling size, and the states by falling use.
        """
        point, counts = board.leaders.vectors[0, [em.ACCEPTED, em.COUNTS]]
        if not like:
            order = np.argsort(-self.cluster_weights(batch.gamma(point)), kind="stable")
            pages = self.corpus.tokens.pages
            use = [own.emission[:, pages].sum(axis=1) for own in batch.split(counts)]
            if set(self.settings.prior.tied) - {"back"}:
                use = [np.sum(use, axis=0)] * len(use)  # so that the states still correspond
            states = [np.argsort(-use[k], kind="stable") for k in order]
            point, counts = (batch.reordered(own, order, states) for own in (point, counts))
            batch = Packing(self.corpus, tuple(map(len, states)))
        moves = batch.tables("transition", counts)
        names = like.names._asdict() if like else {}
        names["dead_ends"] = [(own.sum(axis=1) < _NO_MOVES).tolist() for own in moves]
        return self.model_at(batch, point, names=names)


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """A model, and the sessions that it was fitted to."""

    model: Mixture
    training: TrainingSet
    n_structural_zeros: int = field(default=0, kw_only=True)

    @property
    def sessions(self) -> Sequences:
        return self.training.sessions

    @property
    def size(self) -> Size:
        model = self.model
        prior = self.training.settings.prior
        if prior.fixed or prior.tied or self.n_structural_zeros:
            return Size(model.family, model.structure, self)
        return Size(model.family, tuple(sorted(model.structure)))

    def in_engine(self) -> tuple[BatchEM, Array]:
        """EM for the model's structure, and the model as one of its points."""
        batch = BatchEM(self.training.corpus, self.model.structure, self.training.settings.prior)
        return batch, self.training.point_of(batch, self.model)

    def underflows(self) -> bool:
        """Whether the engine loses some of this model's likelihood."""
        batch, point = self.in_engine()
        found = batch.at(point).log_likelihood * batch.corpus.scale
        return not np.isclose(found, self.model.score(self.sessions), 1e-11, 1e-9)
