"""The default choice: by held-out prediction, among the models whose clusters come back.

Of the firm finalists within 1.96 paired standard errors of the best firm one, the one with the
fewest parameters is chosen. This is the rule of Breiman, Friedman, Olshen and Stone (1984), with
the margin of a test at 5% in place of one standard error.
"""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...sequences import Array
from ..refitting import FIRM, Gain, Refits, Z
from ..training import Size
from .results import Fit, Fits

MEMORY = "chain of order 2"


class Assessment(NamedTuple):
    """What the folds and resamples say of one fit.

    ``gain`` is over the model of one population that predicts best, which is the ``rival``, or
    ``None`` for the chain of order 2. ``over_chain`` is over one Markov chain, and ``overlap`` has
    each cluster's firmness.
    """

    gain: Gain
    rival: Fit | None
    over_chain: Gain
    overlap: Array

    @property
    def is_firm(self) -> np.ndarray:
        return self.overlap >= FIRM


class Finalists:
    """The best fit by BIC of each family and number of clusters, and the rivals of one population.

    All are sized by one criterion: a rival that was allowed more states would win by that alone.
    Folds are spent only on a fit that could matter, and resamples only where the choice needs them.

    Attributes
    ----------
    scores, mean : by key, the sessions' held-out log-likelihoods, and their mean per click.
    expected : that mean as Akaike would estimate it from the fit itself, for every candidate.
    ranked : the keys that were scored, the best first.
    """

    def __init__(self, fits: Fits, refits: Refits, executor: Any = None, bar: Any = None) -> None:
        self.fits = fits
        self.refits = refits
        self.least_overlap: dict[Hashable, float] = {}
        plain = refits.training.of_kind(hidden=False, back=False)
        n_pages = len(plain.sessions.symbols)
        self.df = {key: fit.df for key, fit in fits.items()}
        self.df[MEMORY] = plain.degrees_of_freedom((1,)) + (n_pages - 1) * n_pages**2
        self.n_clusters = {key: fit.model.n_clusters for key, fit in fits.items()} | {MEMORY: 1}

        leaders = {}
        for key, fit in sorted(fits.items(), key=lambda item: -item[1].bic):
            leaders[fit.model.hidden, fit.model.n_clusters] = key
        self.leaders = list(leaders.values())
        self.chain = leaders[False, 1]
        self.hidden_single = leaders[True, 1]

        # Where the folds hold only a sample, one chain shows how much likelier that is per click.
        chain = fits.draft(self.chain)
        n_clicks = chain.sessions.n_observed / chain.training.corpus.scale
        shift = 0.0
        if len(plain.sessions) < len(chain.sessions):
            shift = chain.model.score(plain.sessions) / plain.sessions.n_observed
            shift -= chain.board.log_likelihood / n_clicks
        fitted = {key: fit.board.log_likelihood / n_clicks + shift for key, fit in fits.items()}
        self.expected = {key: fitted[key] - self.df[key] / n_clicks for key in fits}

        self.scores: dict[Hashable, Array] = {
            MEMORY: refits.held_out([Size(plain.family)])[0] + refits.gain_from_memory
        }
        self.score([key for (hidden, _), key in leaders.items() if not hidden], executor, bar)
        # Hidden models cost far more. One is out if it cannot keep up even on its own sessions.
        to_beat = {False: self.singles[0], True: self.top(self.splits) or self.chain}
        margin = Z * self.lead(self.ranked[0], self.chain).error
        hidden = {key for (hidden, _), key in leaders.items() if hidden}
        hidden = {key for key in hidden if not any(self._outdoes(other, key) for other in hidden)}
        least = {key: self.mean[to_beat[self.n_clusters[key] > 1]] - margin for key in hidden}
        self.score([key for key in fits if fitted[key] > least.get(key, np.inf)], executor, bar)

    def _outdoes(self, key: Hashable, other: Hashable) -> bool:
        """Whether a mixture should predict better than another, with fewer of everything."""
        is_smaller = 1 < self.n_clusters[key] < self.n_clusters[other]
        is_better = self.expected[key] > self.expected[other]
        return is_smaller and is_better and self.df[key] < self.df[other]

    def score(self, keys: list[Hashable], executor: Any = None, bar: Any = None) -> None:
        """Make these candidates finalists."""
        sizes = [self.fits.draft(key).size for key in keys]
        self.refits.known |= {fit.size: fit.model for fit in map(self.fits.draft, keys)}
        self.scores.update(zip(keys, self.refits.held_out(sizes, executor, bar), strict=True))
        self.mean = {key: self.refits.gain(scores).mean for key, scores in self.scores.items()}
        self.ranked = sorted(self.scores, key=lambda key: (-self.mean[key], self.df[key]))

    def lead(self, key: Hashable, other: Hashable) -> Gain:
        return self.refits.gain(self.scores[key], self.scores[other])

    def is_firm(self, key: Hashable) -> bool:
        if self.n_clusters[key] == 1:
            return True
        fit = self.fits.draft(key)
        # A draft may sit at a poor optimum. The refit to all sessions then gets a chance as well.
        stand_ins = {False, not fit.board.is_final}
        # Folds are more alike than resamples, so what dissolves in them needs no resampling.
        for is_resampled in False, True:
            least = max(self.refits.overlap(fit, one, is_resampled).min() for one in stand_ins)
            self.least_overlap[key] = least
            if least < FIRM:
                return False
        return True

    def top(self, keys: Iterable[Hashable]) -> Hashable | None:
        """The firm one that predicts best."""
        keys = set(keys)
        return next((key for key in self.ranked if key in keys and self.is_firm(key)), None)

    def simplest(self, keys: Iterable[Hashable]) -> Hashable | None:
        """The rule's choice among some finalists; ``None`` if none of them is firm."""
        keys = sorted(keys, key=self.df.__getitem__)
        if (top := self.top(keys)) is None:
            return None
        return next(key for key in keys if not self.lead(top, key).is_clear and self.is_firm(key))

    def choose(self, keys: Iterable[Hashable]) -> Hashable | None:
        """The same, where the choice must still be firm once it has had the full search."""
        keys = list(keys)
        while (key := self.simplest(keys)) in self.fits and not self.fits.draft(key).board.is_final:
            self.fits.finish(key)
        return key

    @property
    def singles(self) -> list[Hashable]:
        """The models of one population, the best first."""
        return [key for key in self.ranked if self.n_clusters[key] == 1]

    @property
    def splits(self) -> list[Hashable]:
        """The mixtures that clearly beat one chain."""
        mixtures = (key for key in self.ranked if self.n_clusters[key] > 1)
        return [key for key in mixtures if self.lead(key, self.chain).is_clear]

    def assess(self, fit: Fit) -> Assessment:
        both = self.refits.training, fit.training
        ours, theirs = ((own.design, set(own.corpus.tokens.extras)) for own in both)
        if ours != theirs:
            raise ValueError(
                "This fit differs from the candidates in its covariates, channels, stays or exits, "
                "so their folds cannot judge it. Select a model with the same ones."
            )
        scores = self.refits.held_out([fit.size])[0]
        rival = self.singles[0]
        return Assessment(
            self.refits.gain(scores, self.scores[rival]),
            self.fits.get(rival),
            self.refits.gain(scores, self.scores[self.chain]),
            self.refits.overlap(fit),
        )

    def table(self) -> pd.DataFrame:
        """One row per finalist, as ``Selection.finalists`` describes it."""
        top = self.top(self.ranked)
        rows = []
        for key in self.ranked:
            fit = self.fits.get(key)
            rows.append(
                {
                    "family": fit.model.family.name if fit else MEMORY,
                    "n_clusters": self.n_clusters[key],
                    "n_states": tuple(sorted(fit.model.n_states)) if fit else (),
                    "df": self.df[key],
                    "held_out": self.mean[key],
                    **dict(zip(["behind", "standard_error"], self.lead(top, key), strict=True)),
                    "overlap": self.least_overlap.get(key, np.nan),
                }
            )
        return pd.DataFrame(rows).rename_axis("finalist")
