"""The two models, and what they say about any sessions."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ... import textbook
from ...sequences import MISSING, Array, Channel, Sequences, Symbol
from ...support.checks import check_whole
from ...support.words import listed
from ..engine.batch_em import BatchEM, Entropy, Evaluation
from ..engine.corpus import Corpus
from ..engine.kernels import decoding
from ..engine.observations import CHANNEL, NO_BACK, ONWARD, RETURN, interval_probabilities, observe
from ..engine.tokens import distinct
from . import leaving
from .checks import PerCluster, check_symbols
from .covariates import Levels
from .labelled import LabelledParameters
from .parameters import log_softmax, quiet_log
from .sampling import RowSampler, walk
from .storage import read_model

LEAVING = "(leave)"
MAX_SAMPLED_CLICKS = 10**9


# The engine that each set of sessions last went through, with what it was made for.
_engines: WeakKeyDictionary[Sequences, Any] = WeakKeyDictionary()


class Counts(textbook.Parameters):
    """Expected counts, shaped like the parameters. ``further`` has those of the other parts.

    It holds one array per cluster, with a row for each state: under "back" (onward, Back), under
    "exits" (go on, leave), under each channel's name its symbols, and under "stays" the intervals
    whose edges in seconds are "stay_edges".
    """

    further: dict[str, Any]


class _Decodable(NamedTuple):
    """Sessions under one cluster, as the decoding kernels take them."""

    codes: NDArray[np.int32]
    initial: Array
    transitions: Array
    moves: NDArray[np.int8]
    emitted: Array


class Mixture(LabelledParameters):
    """Inference under given parameters; ``Parameters`` describes those."""

    def recoded(self, sessions: Sequences) -> Sequences:
        """The sessions with their pages and channels coded as the model's are."""
        former = self.names.former_symbols
        found = set(map(str, sessions.symbols))
        if former and sessions.symbols != self.symbols and found <= set(map(str, former)):
            sessions = replace(sessions.with_symbols(former), symbols=self.symbols)
        sessions = sessions.with_symbols(self.symbols)
        channels = {
            name: Channel(sessions.channel(name).with_symbols(symbols).codes, symbols)
            for name, symbols in self.channel_symbols.items()
        }
        return replace(sessions, channels=channels) if channels else sessions

    def pattern_log_priors(self, covariates: pd.DataFrame) -> tuple[NDArray[np.int64], Array]:
        """Each session's covariate pattern, (n,), and log P(cluster | pattern), (patterns, K)."""
        design = self.design
        if not design.levels:
            return np.zeros(len(covariates), np.int64), quiet_log(self.cluster_weights)[None]
        pattern, rows = design.distinct(covariates)
        if unknown := design.unknown_levels(rows):
            warnings.warn(
                f"The model was not fitted on {listed(unknown)}; such sessions get the average "
                "prior of the levels that it knows.",
                stacklevel=5,
            )
        return pattern, self._log_prior_of(rows)

    def _log_prior_of(self, rows: pd.DataFrame) -> Array:
        """A level that is not known gets the mean prior of the known ones, by their shares."""
        design = self.design
        for name, levels in design.levels.items():
            if levels and (unknown := design.level_codes(rows, name) < 0).any():
                mean = self.cluster_weights  # unless a fit has found the levels' shares
                if design.shares:
                    cases = (rows[unknown].assign(**{name: level}) for level in levels)
                    priors = np.exp(list(map(self._log_prior_of, cases)))
                    mean = np.average(priors, 0, design.shares[name])
                log_prior = np.empty((len(rows), self.n_clusters))
                log_prior[unknown] = quiet_log(mean)
                log_prior[~unknown] = self._log_prior_of(rows[~unknown])
                return log_prior
        return log_softmax(design.matrix(rows) @ self.logits)[0]

    def _log_prior(self, covariates: pd.DataFrame) -> Array:
        pattern, log_prior = self.pattern_log_priors(covariates)
        return log_prior[pattern]

    def _decodable(self, sessions: Sequences, finished: bool = True) -> Iterator[_Decodable]:
        """The sessions under each cluster in turn.

        In a hidden model the Back button changes the emissions, and in a chain the transitions.
        """
        sessions = self.recoded(sessions)
        marks, extras = observe(sessions, self.family, finished)
        no_back = np.zeros_like(marks)
        moves = np.pad(no_back if self.hidden else marks, (0, 1))
        marks = marks if self.hidden else no_back
        # Code -1, of a value that was not observed, picks the last row of a table: all ones.
        codes = sessions.codes
        shown = {"emission": np.append(range(len(self.symbols)), MISSING)}
        if extras or marks.any():
            shown = {"emission": codes} | {name: extra.codes for name, extra in extras.items()}
            position, codes = distinct(marks, *shown.values())
            shown = {name: values[position] for name, values in shown.items()}
            marks = marks[position, None]
        parts = self.parts | {"emission": self.emission}
        if self.stays:
            given = self.stay_unit, len(extras["stays"].symbols)
            parts["stays"] = [interval_probabilities(own, *given) for own in self.stays]
        kinds = np.array([NO_BACK, ONWARD, RETURN] if moves.any() else [NO_BACK])
        for k, initial in enumerate(self.initial):
            emitted, *factors = (
                np.vstack([parts[name][k].T, np.ones(len(initial))])[values]
                for name, values in shown.items()
            )
            if marks.any():
                emitted = _with_back(emitted, self.back_of(k), marks)
            transitions = _with_back(self.transition[k], self.back_of(k), kinds[:, None, None])
            emitted = np.ascontiguousarray(emitted * np.prod(factors, axis=0))
            yield _Decodable(codes.astype(np.int32), initial.copy(), transitions, moves, emitted)

    def _forward(
        self, sessions: Sequences, row: Any = 0, finished: bool = True, smooth: bool = False
    ) -> tuple[Array, list[Array]]:
        """log P(session, cluster), (n, K), and each cluster's state chances by ``row[click]``."""
        row = np.full_like(sessions.codes, row)
        joint = self._log_prior(sessions.covariates)
        offsets = sessions.offsets
        states = [np.empty((row.max(initial=-1) + 1, size)) for size in self.n_states]
        for k, given in enumerate(self._decodable(sessions, finished)):
            if self.has_impossible_moves:
                total, chances = _in_logarithms(sessions, given, smooth)
                joint[:, k] += total
                kept = slice(None) if smooth else offsets[1:] - 1
                states[k][row[kept]] = chances[kept]
                continue
            joint[:, k] += decoding.forward(given.codes, offsets, *given[1:], states[k], row)
            if smooth:
                decoding.smooth(offsets, given.transitions, given.moves, states[k])
        return joint, states

    def _posterior(self, sessions: Sequences, joint: Array) -> Array:
        log_posterior, total = log_softmax(joint)
        refuse_impossible(sessions, total)
        return np.exp(log_posterior)

    def score_samples(self, sessions: Sequences) -> pd.Series:
        """log P(session | covariates), unweighted; -inf for one that the model rules out."""
        total = log_softmax(self._forward(sessions)[0])[1]
        return pd.Series(total, sessions.covariates.index, name="log_likelihood")

    def score(self, sessions: Sequences) -> float:
        """The weighted log-likelihood of the sessions (eq. 3.3)."""
        counted = sessions.weights > 0
        return float(self.score_samples(sessions).to_numpy()[counted] @ sessions.weights[counted])

    def predict_proba(self, sessions: Sequences) -> pd.DataFrame:
        """P(cluster | session, covariates): one row per session, one column per cluster."""
        posterior = self._posterior(sessions, self._forward(sessions)[0])
        rows = sessions.covariates.index
        rows = rows.rename("session") if rows.names == [None] else rows
        return pd.DataFrame(posterior, rows, self.cluster_labels)

    def predict(self, sessions: Sequences) -> pd.Series:
        """The cluster of highest posterior probability."""
        best = self.predict_proba(sessions).to_numpy().argmax(axis=1)
        return pd.Series(self.cluster_labels[best], sessions.covariates.index, name="cluster")

    def predict_next(self, sessions: Sequences) -> pd.DataFrame:
        """P(next symbol | session so far, covariates).

        With exits, a last column ``"(leave)"`` takes its share; without, a next click is assumed.
        """
        joint, last = self._forward(sessions, sessions.session_of_click, finished=False)
        posterior = self._posterior(sessions, joint)
        n = len(self.symbols)
        before_last = self.recoded(sessions).codes[sessions.offsets[1:] - 2]
        rows = np.flatnonzero((sessions.lengths > 1) & (before_last != MISSING))
        chances = np.zeros((len(sessions), n + 1))
        for k, states in enumerate(last):
            here = posterior[:, [k]] * states
            if self.exits:
                chances[:, n] += here @ self.exits[k]
                here *= 1 - self.exits[k]
            if back := self.back_of(k):
                chances[rows, before_last[rows]] += back * here[rows].sum(axis=1)
                here[rows] *= 1 - back
            chances[:, :n] += here @ self.transition[k] @ self.emission[k]
        symbols = pd.Index([*self.symbols, LEAVING] if self.exits else self.symbols, name="symbol")
        return pd.DataFrame(chances[:, : len(symbols)], sessions.covariates.index, symbols)

    def state_posteriors(self, sessions: Sequences) -> pd.DataFrame:
        """P(cluster, state | session): rows (session, click), columns (cluster, state)."""
        clicks = np.arange(len(sessions.codes))
        owner = sessions.session_of_click
        joint, states = self._forward(sessions, clicks, smooth=True)
        posterior = self._posterior(sessions, joint)
        for k in range(self.n_clusters):
            states[k] *= posterior[owner, k, None]
        rows = [sessions.covariates.index[owner], sessions.position_of_click]
        columns = [(name, s) for k, name in enumerate(self.cluster_labels) for s in self.states(k)]
        return pd.DataFrame(
            np.hstack(states),
            pd.MultiIndex.from_arrays(rows, names=["session", "click"]),
            pd.MultiIndex.from_tuples(columns, names=["cluster", "state"]),
            copy=False,
        )

    def viterbi(self, sessions: Sequences) -> pd.DataFrame:
        """The likeliest ``cluster`` and hidden ``path`` together, and their ``log_probability``.

        A path is an array of positions among the cluster's states. The cluster can differ from
        that of ``predict``, which sums over paths.
        """
        joint = self._log_prior(sessions.covariates)
        paths = []
        offsets = sessions.offsets
        longest = int(sessions.lengths.max(initial=0))
        for k, (codes, initial, transitions, moves, emitted) in enumerate(
            self._decodable(sessions)
        ):
            logs = quiet_log(initial), quiet_log(transitions), moves, quiet_log(emitted)
            score, path = decoding.viterbi(codes, offsets, *logs, longest)
            joint[:, k] += score
            paths.append(path)
        cluster = joint.argmax(axis=1)
        best = joint.max(axis=1)
        refuse_impossible(sessions, best)
        flat = np.array(paths)[cluster[sessions.session_of_click], np.arange(len(codes))]
        chosen = [flat[start:end] for start, end in pairwise(offsets.tolist())]
        columns = {"cluster": self.cluster_labels[cluster], "log_probability": best, "path": chosen}
        return pd.DataFrame(columns, sessions.covariates.index)

    def _e_step(self, sessions: Sequences, with_entropy: bool = False) -> Evaluation:
        """One pass of the engine, which is kept for the next model of this shape."""
        # The log-priors serve as the design. Less the first, they are the same for every model
        # without covariates.
        pattern, log_prior = self.pattern_log_priors(sessions.covariates)
        log_prior = np.maximum(log_prior, -800)
        matrix = np.hstack([np.ones((len(log_prior), 1)), log_prior - log_prior[0]])
        gamma = np.column_stack([log_prior[0], np.eye(self.n_clusters)])
        for in_logarithms in self.has_impossible_moves, True:
            shape = self.family, self.structure, in_logarithms, matrix.tobytes(), pattern.tobytes()
            key = shape, self.symbols, self.channel_symbols, self.names.former_symbols
            if _engines.get(sessions, [None])[0] != key:
                coded = self.recoded(sessions)
                corpus = Corpus(coded, self.family, pattern, matrix, in_logarithms=in_logarithms)
                _engines[sessions] = key, BatchEM(corpus, self.structure)
            batch = _engines[sessions][1]
            found = batch.at(batch.packed(self.parts, gamma), with_entropy)
            if found.log_likelihood > -np.inf:
                return found
        raise self.vanished(sessions)

    def vanished(self, sessions: Sequences) -> FloatingPointError:
        """Why the engine found a likelihood of zero; raises if the model rules a session out."""
        counted = sessions[sessions.weights > 0]
        refuse_impossible(counted, self.score_samples(counted))
        return FloatingPointError("A click's probability is below 1e-270. Raise the tiny ones.")

    def entropy(self, sessions: Sequences) -> Entropy:
        """How unsure the clusters (eq. 4.4) and the hidden paths (eq. 4.5) are, given the data."""
        return self._e_step(sessions, True).entropy if sessions.weights.any() else Entropy(0.0, 0.0)

    def expected_counts(self, sessions: Sequences) -> tuple[Counts, float]:
        """The E-step, as ``textbook.e_step`` returns it: weighted counts, and the log-likelihood.

        Examples
        --------
        >>> import clickstream_mhmm as cm
        >>> sessions = cm.Sequences.from_lists([[0, 0, 1], [0, 1, 1, 1]])
        >>> model = cm.MHMM([[0.5, 0.5]], [[[0.5, 0.5], [0.5, 0.5]]], [[[0.9, 0.1], [0.2, 0.8]]])
        >>> for _ in range(20):
        ...     counts, log_likelihood = model.expected_counts(sessions)
        ...     model = cm.MHMM(*cm.textbook.m_step(counts))
        >>> round(log_likelihood, 2)
        -1.91
        """
        if not sessions.weights.any():
            raise ValueError("There is no session to count. Check the filters and the weights.")
        found = self._e_step(sessions)
        batch = found.batch
        scale = batch.corpus.scale
        tables = partial(batch.tables, vector=found.counts * scale)
        initial, transition, emission = map(tables, ["initial", "transition", "emission"])
        if not self.hidden:
            emission = list(map(np.diag, self._page_counts(sessions, initial, transition)))
        counts = Counts(initial, transition, emission, found.work.assigned.sum(axis=0) * scale)
        further = ["back"] * self.family.back + batch.corpus.tokens.extras
        counts.further = {name.removeprefix(CHANNEL): tables(name) for name in further}
        if self.stays:
            counts.further["stay_edges"] = np.exp(batch.places.log_edges)
        return counts, float(found.log_likelihood * scale)

    def _page_counts(self, sessions: Sequences, starts: Any, moves: Any) -> Any:
        """(K, R) each chain's clicks on each page: the arrivals, but for Back and missing ones."""
        if self.back is None and sessions.codes.min() > MISSING:
            return np.add(starts, np.sum(moves, axis=1))
        coded = self.recoded(sessions[sessions.weights > 0])
        weights = coded.weights_in(self.predict_proba(coded)).T
        return [coded.with_weights(own).symbol_counts() for own in weights]

    def _until_leaving(self, measure: Callable[..., float], *more: Any) -> pd.Series:
        if not self.exits:
            raise ValueError("This model does not say when a session ends. Fit with exits=True.")
        values = [measure(self, k, 1 - own, *more) for k, own in enumerate(self.exits)]
        return pd.Series(values, self.cluster_labels)

    def expected_clicks(self) -> pd.Series:
        """The mean length of a session in each cluster; infinite if it may never end."""
        clicks = self._until_leaving(leaving.expected_clicks).rename("clicks")
        return clicks.where(clicks < 1e12, np.inf)

    def reach_probability(self, page: Symbol) -> pd.Series:
        """The chance that a session of each cluster shows a page before it ends."""
        code = Channel.of([page], self.symbols).codes[0]
        return self._until_leaving(leaving.chance_of_reaching, code).rename(page)

    def _lengths_to_sample(self, lengths: ArrayLike) -> NDArray[np.int64]:
        if not self.exits:
            sizes = np.asarray(lengths)
            if sizes.ndim != 1 or sizes.dtype.kind not in "iu" or not len(sizes) or sizes.min() < 1:
                raise ValueError("lengths must list whole numbers ≥ 1, like [10] * 300.")
            return sizes
        if np.ndim(lengths):
            raise ValueError("A model with exits draws the lengths. Give a number of sessions.")
        n = check_whole("The number of sessions", lengths)
        if n * self.expected_clicks().max() > MAX_SAMPLED_CLICKS:
            raise ValueError(
                f"These sessions could pass the limit of {MAX_SAMPLED_CLICKS:,} clicks. Ask for "
                "fewer, and see in expected_clicks() that every cluster can end."
            )
        return np.zeros(n, np.int64)

    def sample(
        self, lengths: ArrayLike, random_state: Any = None, covariates: Any = None
    ) -> Sequences:
        """Simulate a session for each length or, with exits, so many sessions.

        A model with covariates needs a table of them, one row per session. The result's
        ``covariates["cluster"]`` holds the drawn cluster.
        """
        sizes = self._lengths_to_sample(lengths)
        rng = np.random.default_rng(random_state)
        # Sessions of one click each check the table, as any sessions would.
        table = Sequences(0 * sizes, np.arange(len(sizes) + 1), [0], None, covariates).covariates
        pattern, log_prior = self.pattern_log_priors(table)
        cluster = RowSampler(np.exp(log_prior), rng).draw(pattern)
        steps = []
        for k in self.clusters:
            steps += walk(self, k, np.flatnonzero(cluster == k), sizes[cluster == k], rng)
        owner, *columns = map(np.concatenate, zip(*steps, strict=True))
        order = np.argsort(owner, kind="stable")
        pages, *more = (column[order] for column in columns)
        labels = self.channel_symbols.items()
        return Sequences(
            pages,
            np.append(0, np.bincount(owner).cumsum()),
            self.symbols,
            covariates=table.assign(cluster=self.cluster_labels[cluster]),
            channels={name: (more[c], symbols) for c, (name, symbols) in enumerate(labels)},
            stays=more[-1] if self.stays else None,
        )


def _in_logarithms(sessions: Sequences, given: _Decodable, smooth: bool) -> tuple[Array, Array]:
    """log P(session), and each state's chance at each click, given the clicks so far or all."""
    offsets = sessions.offsets.copy()
    initial, moves, emitted = map(quiet_log, (given.initial, given.transitions[0], given.emitted))
    emitted = emitted[given.codes]
    joint = decoding.in_logarithms(offsets, initial, moves, emitted) + emitted
    if smooth:  # the backward pass is the forward one, with time reversed
        backwards = offsets[-1] - offsets[::-1], np.zeros(len(initial)), moves.T, emitted[::-1]
        joint += decoding.in_logarithms(*map(np.ascontiguousarray, backwards))[::-1]
    log_chances, total = log_softmax(joint)
    return total[offsets[1:] - 1], np.nan_to_num(np.exp(log_chances))


def _with_back(chances: Array, back: float, marks: NDArray[Any]) -> Array:
    return np.where(marks == NO_BACK, chances, (1 - back) * chances + back * (marks == RETURN))


class MHMM(Mixture):
    """A mixture of hidden Markov models (eq. 3.3); with one cluster, a plain HMM.

    Give ``cluster_weights`` (equal by default), or ``coefficients`` with the ``covariates`` that
    name their rows: ``{"device": ["PC", "mobile"], "age": None}``, or a table of covariates.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> model = cm.MHMM(
    ...     initial=[[1, 0], [1]],  # a cluster of two states, and a cluster of one
    ...     transition=[[[0.5, 0.5], [0, 1]], [[1]]],
    ...     emission=[[[0.9, 0.1], [0.1, 0.9]], [[0.5, 0.5]]],
    ...     symbols=["Home", "Book"],
    ... )
    >>> session = cm.Sequences.from_lists([["Home", "Book", "Book"]])
    >>> model.predict_proba(session).round(2).to_numpy().tolist()
    [[0.76, 0.24]]
    >>> model.viterbi(session).path[0].tolist()
    [0, 1, 1]
    """

    hidden = True


class MMM(Mixture):
    """A mixture of first-order Markov chains (eq. 3.2): an MHMM whose states are the symbols.

    The ``options`` are those that ``MHMM`` takes by name: ``back``, ``channels``,
    ``channel_symbols``, ``exits``, ``stays``, ``stay_unit``, ``interactions``, ``level_shares`` and
    ``names``.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> stays, swings = [[0.9, 0.1], [0.1, 0.9]], [[0.1, 0.9], [0.9, 0.1]]
    >>> model = cm.MMM([[0.5, 0.5]] * 2, [stays, swings], symbols=["News", "Sport"])
    >>> session = cm.Sequences.from_lists([["News", "Sport"]])
    >>> model.predict_proba(session).round(2).to_numpy().tolist()
    [[0.1, 0.9]]
    >>> model.predict_next(session).round(2).to_dict("records")
    [{'News': 0.82, 'Sport': 0.18}]
    """

    hidden = False

    def __init__(
        self,
        initial: PerCluster,
        transition: PerCluster,
        cluster_weights: ArrayLike | None = None,
        symbols: Iterable[Any] | None = None,
        coefficients: ArrayLike | None = None,
        covariates: Levels = None,
        **options: Any,
    ) -> None:
        n_pages = np.size(initial[0])
        check_symbols(n_pages)
        emission = [np.eye(n_pages)] * len(initial)
        super().__init__(
            initial,
            transition,
            emission,
            cluster_weights,
            symbols,
            coefficients,
            covariates,
            **options,
        )


def load_model(path: str | Path) -> Mixture:
    """Read a model that ``save`` wrote.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> cm.MMM([[1, 0]], [[[0.2, 0.8], [0.5, 0.5]]], symbols=["Home", "Book"]).save("model.json")
    >>> cm.load_model("model.json").transition[0].tolist()
    [[0.2, 0.8], [0.5, 0.5]]
    """
    return read_model(path, {"MHMM": MHMM, "MMM": MMM})


def refuse_impossible(sessions: Sequences, log_probability: Array | pd.Series) -> None:
    if (impossible := np.isneginf(log_probability)).any():
        raise ValueError(
            f"Session {listed(sessions.covariates.index[impossible].tolist(), 3)} has probability "
            "zero in every cluster. Replace the model's zeros that rule it out, or leave it out."
        )
