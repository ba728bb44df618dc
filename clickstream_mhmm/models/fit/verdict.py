"""What a selection returns: the candidates, the choice, and how sure it is, in plain words."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...support.summary import Summarised, Summary
from ...support.words import counted, in_words
from ..criteria import (
    CRITERIA,
    VERY_STRONG,
    criterion_named,
    information_criteria,
    plausible_clusters,
)
from ..mixture.checks import MAX_STATES
from ..mixture.model import Mixture
from ..validation import compare_held_out
from .results import Fit

MEMORY = "chain of order 2"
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
    place = sessions.position_of_click
    last, before = (np.where(place >= lag, np.roll(sessions.codes, lag), n) for lag in (1, 2))
    history = before.astype(np.int64) * (n + 1) + last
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

    A grid has the fits of one population in ``rival_fits``; a search over every family has them
    among its ``fits``, and has ``limits``: the most clusters, and the most states in one of them.
    """

    fits: Mapping[Any, Fit]
    criterion: str
    rival_fits: tuple[Fit, ...] = ()
    limits: tuple[int, int] | None = None

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per candidate, with every criterion; the best first."""
        table = _judged([fit.facts() for fit in self.fits.values()])
        return table.sort_values(self.criterion, kind="stable")

    @cached_property
    def _one_cluster_fits(self) -> list[Fit]:
        return [fit for fit in (*self.fits.values(), *self.rival_fits) if fit.model.n_clusters == 1]

    @cached_property
    def rivals(self) -> pd.DataFrame:
        """The best model of one population in each family, and a chain with a longer memory."""
        fits = self._one_cluster_fits
        table = _judged([*(fit.facts() for fit in fits), *_second_order_facts(fits[0])])
        return table.sort_values(self.criterion, kind="stable").drop_duplicates("family")

    @property
    def one_population(self) -> Fit:
        """The best fit of one cluster."""
        return self._one_cluster_fits[self.rivals.index[self.rivals.family != MEMORY][0]]

    @property
    def _lead_of_groups(self) -> float:
        """By how much the best mixture beats the best model of one population."""
        mixtures = self.table[self.criterion][self.table.n_clusters > 1]
        return self.rivals[self.criterion].iloc[0] - np.min(mixtures.to_numpy(), initial=np.inf)

    @property
    def has_groups(self) -> bool:
        """Whether some mixture beats every model of one population."""
        return bool(self._lead_of_groups > 0)

    @property
    def best(self) -> Fit:
        """The best candidate. Over every family, a mixture must beat all the ``rivals`` too."""
        if self.limits and not self.has_groups:
            return self.one_population
        return list(self.fits.values())[self.table.index[0]]

    def by(self, criterion: str) -> "Selection":
        """The same fits under another criterion."""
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
        reached = {
            "the most clusters": model.n_clusters == most_clusters,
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
        sentences = [*self._on_the_choice(), *self._on_the_doubt()]
        if self._edges:
            scope = "search" if self.limits else "grid"
            sentences.append(
                f"The choice lies at the edge of the {scope}, with {' and '.join(self._edges)} "
                f"tried, so a wider {scope} might choose otherwise."
            )
        values = self.table[self.criterion]
        if not self.best.converged:
            sentences.append("The chosen model did not converge: raise max_iter.")
        elif not self.table.converged[values < values.min() + VERY_STRONG].all():
            sentences.append("A close rival did not converge, and might win: raise max_iter.")
        return " ".join(sentences)

    def _on_the_choice(self) -> list[str]:
        choice = f"{self.criterion} chooses {in_plain_words(self.best.model)}."
        if self.has_groups:
            return [choice]
        tried_groups = self.table.n_clusters.max() > 1
        if self.rivals.family.iloc[0] == MEMORY:
            rival = "one Markov chain that remembers two pages"
        elif self.one_population is not self.best:
            rival = f"one population ({in_plain_words(self.one_population.model)})"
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
        sentences = [f"{doubt} cannot decide between {in_words(plausible)} clusters."]
        if self.best.model.n_clusters < tried.max() == self.choices.n_clusters["AIC3"]:
            sentences.append(
                f"AIC3 was still improving at {tried.max()}, the most that were tried."
            )
        return sentences

    def stability(
        self,
        n_resamples: int = 100,
        *,
        random_state: Any = 0,
        executor: Any = None,
        progress: bool = True,
    ) -> pd.Series:
        """How well each cluster of the best fit comes back under the ``bootstrap``, from 0 to 1."""
        options = {"random_state": random_state, "executor": executor, "progress": progress}
        return self.best.bootstrap(n_resamples, **options).stability

    def held_out(self, random_state: Any = 0) -> pd.DataFrame:
        """``compare_held_out`` for the choice, and for the best model of one population."""
        models = {"one population": self.one_population.model, "choice": self.best.model}
        return compare_held_out(self.best.sessions, models, random_state)

    def _summary(self) -> Summary:
        columns = ["family", "n_states", "log_likelihood", "df", self.criterion]
        tables = {"Leading candidates": self.table.head(5)[columns]}
        tables["One population"] = self.rivals[columns].set_index("family")
        return Summary((self.verdict,), tables | {"Each criterion's choice": self.choices})
