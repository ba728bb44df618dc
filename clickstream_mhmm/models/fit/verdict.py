"""What a selection returns: the candidates, the choice, and how sure it is, in plain words."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ...support.caching import computed_once
from ...support.checks import check_choice
from ...support.summary import Summarised, Summary
from ...support.words import counted, in_words
from ..criteria import (
    CRITERIA,
    HELD_OUT,
    VERY_STRONG,
    criterion_named,
    information_criteria,
    plausible_clusters,
)
from ..mixture.checks import MAX_STATES
from ..mixture.model import Mixture
from ..refitting import FIRM, Refits, Z
from ..shrinkage import earlier_pages
from ..validation import held_out_table
from .finalists import MEMORY, Assessment, Finalists
from .results import Fit, Fits

NO_GROUPS = "The visitors do not fall into groups"


def in_plain_words(model: Mixture) -> str:
    """Such as "3 clusters of Markov chains with the Back button"."""
    clusters = counted(model.n_clusters, "cluster")
    if model.hidden:
        states = "1 state" if model.n_states == (1,) else f"{in_words(model.n_states)} states"
        words = f"{clusters}, with {states}"
    else:
        words = f"{clusters}, {'a' if model.n_clusters == 1 else 'each a'} Markov chain"
    if model.family.back:
        words += f" {'and' if model.hidden else 'with'} the Back button"
    return words


def _clusters(numbers: Iterable[int]) -> str:
    """Such as "2 or 3 clusters"."""
    listed = in_words(sorted(numbers), "or")
    return f"{listed} cluster" + "s" * (listed != "1")


def _judged(facts: list[dict[str, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(facts).rename_axis("candidate")
    criteria = pd.DataFrame(information_criteria(table))
    return pd.concat([table.loc[:, :"df"], criteria, table.loc[:, "n_observed":]], axis=1)


def _second_order_facts(fit: Fit) -> list[dict[str, Any]]:
    """One chain with a memory of two pages, where the models see all pages and nothing else."""
    sessions = fit.sessions
    family = fit.model.family
    n = len(fit.model.symbols)
    if family.channels or family.exits or family.stay_unit or sessions.codes.min() < 0:
        return []
    last, before = earlier_pages(sessions)
    history = before * (n + 1) + last
    sums = []
    for key in history * n + sessions.codes, history:
        counts = np.bincount(pd.factorize(key)[0], sessions.weights[sessions.session_of_click])
        sums.append(counts[counts > 0] @ np.log(counts[counts > 0]))
    facts = {"family": MEMORY, "n_clusters": 1, "n_states": (n,), "converged": True}
    facts |= {"log_likelihood": sums[0] - sums[1], "df": (n - 1) * (1 + n + n * n)}
    return [fit.facts() | facts | {"cluster_entropy": 0.0, "state_entropy": 0.0}]


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Summarised):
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
    def _judge(self) -> Finalists:
        fits = self.fits if self.limits else self.fits | self.rival_fits
        refits = self.refits or Refits(next(iter(fits.values())).training)
        return Finalists(self.fits if self.limits else Fits(fits), refits)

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
    def _singles(self) -> list[tuple[Fits, Any]]:
        """Where each fit of one cluster is kept."""
        places = [(fits, key) for fits in (self.fits, self.rival_fits) for key in fits]
        return [(fits, key) for fits, key in places if fits.draft(key).model.n_clusters == 1]

    @property
    def _formula(self) -> str:
        return "BIC" if self.criterion == HELD_OUT else self.criterion

    @computed_once
    def rivals(self) -> pd.DataFrame:
        """The best model of one population in each family, and a chain with a longer memory."""
        fits = [fits.draft(key) for fits, key in self._singles]
        table = _judged([*(fit.facts() for fit in fits), *_second_order_facts(fits[0])])
        return table.sort_values(self._formula, kind="stable").drop_duplicates("family")

    @property
    def _single(self) -> tuple[Fits, Any]:
        if self.criterion == HELD_OUT:
            return self.fits, self._judge.simplest(set(self._judge.singles) - {MEMORY})
        return self._singles[self.rivals.index[self.rivals.family != MEMORY][0]]

    @property
    def one_population(self) -> Fit:
        """The best fit of one cluster."""
        return Fits.finish(*self._single)

    @property
    def _lead_of_groups(self) -> float:
        """By how much the best mixture beats the best model of one population."""
        mixtures = self.table[self.criterion][self.table.n_clusters > 1]
        return self.rivals[self.criterion].iloc[0] - np.min(mixtures.to_numpy(), initial=np.inf)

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
                return self._single[1]
            return next(filter(self._is_asked, (keys[row] for row in self.table.index)))
        judge = self._judge
        if any(self.asked):
            keys = list(filter(self._is_asked, judge.leaders))
            judge.score(keys)
            return judge.choose(keys) or max(keys, key=judge.mean.__getitem__)
        key = judge.choose(judge.ranked)
        return self._single[1] if key == MEMORY else key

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
        return None if key is None else self._judge.fits[key]

    def assess(self, fit: Fit | None = None) -> Assessment:
        """Held-out gains and firmness of the choice, or of another fit to the same sessions."""
        return self._judge.assess(fit or self.best)

    def by(self, criterion: str) -> "Selection":
        """The same fits under another criterion."""
        check_choice("criterion", criterion_named(criterion), [*CRITERIA, self.limits and HELD_OUT])
        return replace(self, criterion=criterion_named(criterion))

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
            return tuple(sorted(set(table.n_clusters[is_level].tolist())))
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

    @property
    def verdict(self) -> str:
        """The choice and how sure it is, in plain words."""
        if any(self.asked):
            sentences = self._on_the_request()
        elif self.criterion == HELD_OUT:
            sentences = list(self._on_prediction())
        else:
            sentences = [*self._on_the_choice(), *self._on_the_doubt()]
        if self._edges:
            scope = "search" if self.limits else "grid"
            sentences.append(
                f"The choice lies at the edge of the {scope}, with {' and '.join(self._edges)} "
                f"tried, so a wider {scope} might choose otherwise."
            )
        is_close = self.table[self.criterion] < self.table[self.criterion].min() + VERY_STRONG
        if not self.best.converged:
            sentences.append("The chosen model did not converge: raise max_iter.")
        elif self.criterion != HELD_OUT and not self.table.converged[is_close].all():
            sentences.append("A close rival did not converge, and might win: raise max_iter.")
        return " ".join(sentences)

    def _on_the_request(self) -> list[str]:
        sentences = [f"As you asked, the model has {in_plain_words(self.best.model)}."]
        if n_loose := int((~self.assess().is_firm).sum()):
            sentences.append(
                f"It is not firm: in resamples, it loses {counted(n_loose, 'cluster')}."
            )
        return sentences

    def _on_prediction(self) -> Iterator[str]:
        table = self.finalists
        choice = f"Held-out prediction chooses {in_plain_words(self.best.model)}."
        if self.has_groups:
            yield f"{choice} Each cluster comes back in resamples."
        else:
            yield f"{NO_GROUPS}. {choice}" if table.n_clusters.max() > 1 else choice
            if self._judge.simplest(self._judge.ranked) == MEMORY:
                yield "One Markov chain that remembers two pages predicts better still."
        n_chosen = self.best.model.n_clusters
        if level := [n for n in self.plausible_clusters if n != n_chosen]:
            yield f"With {_clusters(level)}, a model of more parameters predicts as well."
        if loose := set(table.n_clusters[table.behind < -Z * table.standard_error]):
            yield f"With {_clusters(loose)}, a model predicts better but is not firm."
        if not self.has_groups and self.segments:
            yield f"As segments, the best firm split is {in_plain_words(self.segments.model)}."

    def _on_the_choice(self) -> list[str]:
        choice = f"{self.criterion} chooses {in_plain_words(self.best.model)}."
        if self.has_groups:
            return [choice]
        tried_groups = self.table.n_clusters.max() > 1
        if self.rivals.family.iloc[0] == MEMORY:
            rival = "one Markov chain that remembers two pages"
        elif (single := Fits.draft(*self._single)) is not self.best:
            rival = f"one population ({in_plain_words(single.model)})"
        else:
            return [f"{NO_GROUPS}.", choice] if tried_groups else [choice]
        opening = NO_GROUPS if tried_groups else "Another kind of model is better"
        among = "Among the candidates" if self.limits else "Within the grid"
        return [f"{opening}: {rival} beats every candidate.", f"{among}, {choice}"]

    def _on_the_doubt(self) -> list[str]:
        plausible = self.plausible_clusters
        tried = self.table.n_clusters
        if len(plausible) == 1:
            alone = "No other number of clusters that was tried is plausible."
            if plausible[0] != self.best.model.n_clusters:
                return ["Only one cluster is plausible."]
            return [alone] if tried.nunique() > 1 else []
        doubt = "The data" if self.has_groups else "Weak groups are not ruled out, as the data"
        return [f"{doubt} cannot decide between {in_words(plausible)} clusters."]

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
        fits = {"one population": Fits.draft(*self._single), "choice": self.best}
        scores = refits.held_out(fit.size for fit in fits.values())
        return held_out_table(refits, dict(zip(fits, scores, strict=True)))

    def _summary(self) -> Summary:
        columns = ["family", "n_states", "log_likelihood", "df", self.criterion]
        if self.criterion == HELD_OUT:
            tables = {"Finalists, in nats per held-out click": self.finalists}
        else:
            tables = {"Leading candidates": self.table.head(5)[columns]}
            tables["One population"] = self.rivals[columns].set_index("family")
        return Summary((self.verdict,), tables | {"Each criterion's choice": self.choices})
