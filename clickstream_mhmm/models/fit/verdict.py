"""What a selection returns: the choice and how sure it is, in plain words."""

from collections.abc import Iterable, Iterator

from ...support.summary import Summarised, Summary
from ...support.words import counted, in_words
from ..criteria import (
    HELD_OUT,
    VERY_STRONG,
)
from ..mixture.model import Mixture
from ..refitting import Z
from .choice import Choice
from .finalists import MEMORY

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


class Selection(Choice, Summarised):
    """Every candidate's fit, judged by one ``criterion``; ``Choice`` has the numbers.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> stays, swings = [[0.9, 0.1], [0.1, 0.9]], [[0.1, 0.9], [0.9, 0.1]]
    >>> truth = cm.MMM([[0.5, 0.5]] * 2, [stays, swings], cluster_weights=[0.7, 0.3])
    >>> sessions = truth.sample([10] * 300, random_state=0)
    >>> choice = cm.select_mmm(sessions, n_clusters=[1, 2, 3])
    >>> choice.verdict
    'BIC chooses 2 clusters, each a Markov chain. ...'
    >>> choice.by("CAIC").best.model.n_clusters, choice.fits[3].df
    (2, 11)
    """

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
        elif self._single != self._key:
            rival = f"one population ({in_plain_words(self._all.draft(self._single).model)})"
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

    def _summary(self) -> Summary:
        columns = ["family", "n_states", "log_likelihood", "df", self.criterion]
        if self.criterion == HELD_OUT:
            tables = {"Finalists, in nats per held-out click": self.finalists}
        else:
            tables = {"Leading candidates": self.table.head(5)[columns]}
            tables["One population"] = self.rivals[columns].set_index("family")
        return Summary((self.verdict,), tables | {"Each criterion's choice": self.choices})
