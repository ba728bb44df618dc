"""Which of a search's fits is chosen, by held-out prediction or by an information criterion."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ...support.caching import computed_once
from ..criteria import (
    CRITERIA,
    HELD_OUT,
    VERY_STRONG,
    criterion_named,
    information_criteria,
    plausible_clusters,
)
from ..mixture.checks import MAX_STATES
from ..refitting import FIRM, Refits, Z
from ..validation import held_out_table
from .finalists import MEMORY, Assessment, Finalists
from .results import Fit, Fits


def _judged(facts: list[dict[str, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(facts).rename_axis("candidate")
    criteria = pd.DataFrame(information_criteria(table))
    return pd.concat([table.loc[:, :"df"], criteria, table.loc[:, "n_observed":]], axis=1)


def _second_order_facts(fit: Fit) -> list[dict[str, Any]]:
    """One chain with a memory of two pages, where the models see all pages and nothing else."""
    sessions = fit.sessions
    n = len(fit.model.symbols)
    if fit.training.corpus.tokens.extras or sessions.codes.min() < 0:
        return []
    history = sessions.earlier(2, n) * (n + 1) + sessions.earlier(1, n)
    sums = []
    for key in history * n + sessions.codes, history:
        counts = np.bincount(pd.factorize(key)[0], sessions.weight_of_click)
        sums.append(counts[counts > 0] @ np.log(counts[counts > 0]))
    facts = {"family": MEMORY, "n_clusters": 1, "n_states": (n,), "converged": True}
    facts |= {"log_likelihood": sums[0] - sums[1], "df": (n - 1) * (1 + n + n * n)}
    return [fit.facts() | facts | {"cluster_entropy": 0.0, "state_entropy": 0.0}]


@dataclass(frozen=True, eq=False, repr=False)
class Choice:
    """Every candidate's fit, judged by one ``criterion``.

    A grid has the fits of one population in ``rival_fits``. A search over every family has them
    among its ``fits``, and has ``limits``: the most clusters, and the most states in one of them.
    ``asked`` is the number of clusters and the family to which the user has held the choice.
    """

    fits: Fits
    criterion: str
    rival_fits: Fits = field(default_factory=lambda: Fits({}))
    limits: tuple[int, int] | None = None
    asked: tuple[int | None, str | None] = None, None
    refits: Refits | None = None

    @computed_once
    def _all(self) -> Fits:
        if not self.rival_fits:
            return self.fits
        return Fits(self.fits | self.rival_fits, progress=self.fits.progress)

    @computed_once
    def _judge(self) -> Finalists:
        return Finalists(self._all, self.refits or Refits(next(iter(self.fits.values())).training))

    @computed_once
    def table(self) -> pd.DataFrame:
        """One row per candidate, with every criterion; the best first.

        Under the default criterion, ``held-out`` is −2 times a finalist's held-out log-likelihood.
        """
        table = _judged([fit.facts() for fit in self.fits.values()])
        if self.criterion != HELD_OUT:
            return table.sort_values(self.criterion, kind="stable")
        means = np.array([self._judge.mean.get(key, np.nan) for key in self.fits])
        table[HELD_OUT] = -2 * means * table.n_observed / table.weight_scale
        table = table.sort_values([HELD_OUT, "BIC"], kind="stable")
        is_other = table.index != list(self.fits).index(self._key)
        return table.iloc[np.argsort(is_other, kind="stable")]

    @property
    def finalists(self) -> pd.DataFrame:
        """The models that were scored on folds, the best first.

        ``held_out`` is in nats per click. ``behind`` is the distance from the best firm model, with
        its paired ``standard_error``. ``overlap`` is that of the least firm cluster, wherever the
        choice needed it.
        """
        _ = self.best, self.segments  # which find the overlaps that they need
        return self._judge.table()

    @computed_once
    def _singles(self) -> list[Any]:
        return [key for key, fit in self._all.items() if fit.model.n_clusters == 1]

    @computed_once
    def rivals(self) -> pd.DataFrame:
        """The best model of one population in each family, and a chain with a longer memory."""
        fits = list(map(self._all.draft, self._singles))
        table = _judged([*map(Fit.facts, fits), *_second_order_facts(fits[0])])
        formula = "BIC" if self.criterion == HELD_OUT else self.criterion
        return table.sort_values(formula, kind="stable").drop_duplicates("family")

    @property
    def _single(self) -> Any:
        if self.criterion == HELD_OUT:
            return self._judge.simplest(set(self._judge.singles) - {MEMORY})
        return self._singles[self.rivals.index[self.rivals.family != MEMORY][0]]

    @property
    def one_population(self) -> Fit:
        """The best fit of one cluster."""
        return self._all.finish(self._single)

    @property
    def _lead_of_groups(self) -> float:
        """By how much the best mixture beats the best model of one population."""
        mixtures = self.table[self.criterion][self.table.n_clusters > 1]
        return self.rivals[self.criterion].iloc[0] - min(mixtures, default=np.inf)

    @property
    def has_groups(self) -> bool:
        """Whether the criterion prefers a mixture to every model of one population."""
        if self.criterion == HELD_OUT:
            return self._judge.n_clusters[self._judge.simplest(self._judge.ranked)] > 1
        return bool(self._lead_of_groups > 0)

    def _is_asked(self, key: Any) -> bool:
        n_clusters, family = self.asked
        model = self.fits.draft(key).model
        return n_clusters in (None, model.n_clusters) and model.family.name.startswith(family or "")

    @computed_once
    def _key(self) -> Any:
        """Where the choice is among the ``fits``."""
        keys = list(self.fits)
        if self.criterion != HELD_OUT:
            if self.limits and not self.has_groups and not any(self.asked):
                return self._single
            return next(filter(self._is_asked, (keys[row] for row in self.table.index)))
        judge = self._judge
        if any(self.asked):
            keys = list(filter(self._is_asked, judge.leaders))
            judge.score(keys)
            return judge.choose(keys) or max(keys, key=judge.mean.__getitem__)
        key = judge.choose(judge.ranked)
        return self._single if key == MEMORY else key

    @property
    def best(self) -> Fit:
        """The choice. Over every family, a mixture must beat the chain of order 2 as well."""
        return self.fits[self._key]

    @computed_once
    def segments(self) -> Fit | None:
        """The best firm mixture that beats one chain, even where one population does better."""
        if self.criterion == HELD_OUT and self.has_groups and not any(self.asked):
            return self.best
        key = self._judge.choose(self._judge.splits)
        return None if key is None else self._all[key]

    def assess(self, fit: Fit | None = None) -> Assessment:
        """Held-out gains and firmness of the choice, or of another fit to the same sessions."""
        return self._judge.assess(fit or self.best)

    def by(self, criterion: str) -> Self:
        """The same fits under another criterion."""
        return replace(self, criterion=criterion_named(criterion, in_grid=not self.limits))

    @property
    def choices(self) -> pd.DataFrame:
        """What each criterion picks."""
        picks = self.table.loc[self.table.sort_index()[list(CRITERIA)].idxmin()]
        picks = picks[["family", "n_clusters", "n_states", "log_likelihood", "df"]]
        return picks.set_axis(pd.Index(list(CRITERIA), name="criterion"))

    @property
    def plausible_clusters(self) -> tuple[int, ...]:
        """The numbers of clusters that the data do not rule out."""
        if self.criterion == HELD_OUT:
            table = self.finalists
            is_level = (table.behind <= Z * table.standard_error) & ~(table.overlap < FIRM)
            plausible = set(table.n_clusters[is_level])
        else:
            # A grid lacks the other families, whose single populations may rule out all its sizes.
            table = self.table if self.limits else pd.concat([self.table, self.rivals])
            plausible = set(plausible_clusters(table, self.criterion))
            if self._lead_of_groups < VERY_STRONG:
                plausible.add(1)
        return tuple(sorted(plausible))

    @property
    def _edges(self) -> list[str]:
        table = self.table
        model = self.best.model
        most_states = max(max(structure) for structure in table.n_states)
        most_clusters, most_states = self.limits or (table.n_clusters.max(), most_states)
        if self.limits and model.n_clusters == 1:
            most_states = MAX_STATES
        # One large hidden model wins if the limit keeps the mixtures too small.
        split = self.segments if self.criterion == HELD_OUT else None
        reached = {
            "the most clusters": (split or self.best).model.n_clusters == most_clusters,
            "the fewest clusters": 1 < model.n_clusters == table.n_clusters.min(),
            "the most states in a cluster": model.hidden and max(model.n_states) == most_states,
        }
        return [name for name, is_reached in reached.items() if is_reached]

    @property
    def at_edge(self) -> bool:
        """Whether wider limits might have given another choice."""
        return bool(self._edges)

    def stability(
        self,
        n_resamples: int | None = None,
        *,
        random_state: Any = 0,
        executor: Any = None,
        progress: bool = True,
    ) -> pd.Series:
        """How well each cluster of the choice comes back in resamples, from 0 to 1.

        Without ``n_resamples`` they are those on which the choice was made.
        """
        if n_resamples is None:
            return pd.Series(
                self.assess().overlap, self.best.model.cluster_labels, name="stability"
            )
        options = {"random_state": random_state, "executor": executor, "progress": progress}
        return self.best.bootstrap(n_resamples, **options).stability

    def held_out(self, random_state: Any = None) -> pd.DataFrame:
        """``compare_held_out`` for the choice, and for the best model of one population.

        Without a ``random_state``, the folds are those on which the choice was made.
        """
        refits = self._judge.refits
        refits = refits if random_state is None else Refits(refits.training, random_state)
        fits = {"one population": self._all.draft(self._single), "choice": self.best}
        scores = refits.held_out(fit.size for fit in fits.values())
        return held_out_table(refits, dict(zip(fits, scores, strict=True)))
