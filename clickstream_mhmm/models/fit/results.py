"""What a fit returns: the model, and everything that a researcher reports about it."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ...sequences import Symbol
from ...support.parallel import progress_bar
from ...support.summary import Summarised, Summary
from ...support.words import in_words
from ..criteria import CRITERIA, information_criteria
from ..engine.batch_em import Entropy
from ..engine.kernels import em
from ..engine.leaderboard import Leaderboard
from ..engine.packing import Structure
from ..engine.search import Search
from ..uncertainty.bootstrapping import bootstrap
from ..uncertainty.membership import MembershipTables
from ..uncertainty.standard_errors import TooManyParameters


@dataclass(frozen=True, eq=False, repr=False)
class Fit(MembershipTables, Summarised):
    """A fitted ``model`` with ``df`` free parameters. Costly parts are computed on first use.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> sessions = cm.Sequences.from_lists([list("aaabbb")] * 60 + [list("ababab")] * 40)
    >>> fit = cm.fit_mmm(sessions, 2).renamed(["steady", "restless"])
    >>> fit.converged, fit.df, fit.n_observed
    (True, 7, 600.0)
    >>> fit.cluster_sizes["share"].to_dict()
    {'steady': 0.6, 'restless': 0.4}
    """

    board: Leaderboard

    bootstrap = bootstrap

    def renamed(
        self,
        clusters: Sequence[str] | None = None,
        states: Mapping[int, Sequence[str]] | None = None,
        symbols: Mapping[Symbol, Symbol] | None = None,
    ) -> "Fit":
        """The same fit with the names of ``model.renamed``, in its sessions too."""
        model = self.model.renamed(clusters, states, symbols)
        training = copy(self.training)
        training.sessions = replace(self.sessions, symbols=model.symbols)
        return replace(self, model=model, training=training)

    @property
    def df(self) -> int:
        return self.training.degrees_of_freedom(self.model.structure) - self.n_structural_zeros

    @property
    def log_likelihood(self) -> float:
        """Of ``model`` itself, and without any prior."""
        return self.board.log_likelihood * self.training.corpus.scale

    @property
    def n_iter(self) -> int:
        return int(self.board.leaders.numbers[0, em.ITERATIONS])

    @property
    def converged(self) -> bool:
        return bool(self.board.leaders.converged(self.training.settings.accelerate)[0])

    @property
    def n_observed(self) -> float:
        """The N of the criteria."""
        return self.training.n_observed

    @property
    def starts(self) -> pd.DataFrame:
        """Every start, best first. One ``agrees`` if it came within 1 nat of the best."""
        return self.board.table(self.training.settings.accelerate, self.training.corpus.scale)

    @cached_property
    def entropy(self) -> Entropy:
        batch, point = self.in_engine()
        return batch.at(point).entropy

    @property
    def criteria(self) -> pd.Series:
        """The information criteria by name; smaller is better."""
        values = information_criteria(pd.Series(self.facts()))
        return pd.Series(values, name="value").rename_axis("criterion")

    @property
    def bic(self) -> float:
        """Without the entropies, which ``criteria`` computes."""
        n = self.n_observed / self.training.corpus.scale
        return np.log(n) * self.df - 2 * self.board.log_likelihood

    @property
    def key(self) -> tuple[str, Structure | int]:
        """The family's name, with the hidden states in order or the number of chains."""
        model = self.model
        size = tuple(sorted(model.structure)) if model.hidden else model.n_clusters
        return model.family.name, size

    def facts(self) -> dict[str, Any]:
        """The plain numbers from which every criterion can be computed again."""
        return {
            "family": self.model.family.name,
            "n_clusters": self.model.n_clusters,
            "n_states": tuple(sorted(self.model.n_states)),
            "log_likelihood": self.log_likelihood,
            "df": self.df,
            "n_observed": self.n_observed,
            "weight_scale": self.training.corpus.scale,
            "cluster_entropy": self.entropy.cluster,
            "state_entropy": self.entropy.state,
            "converged": self.converged,
        }

    @cached_property
    def _classified(self) -> np.ndarray:
        """(K, K) weighted posteriors, summed over the sessions that go to each cluster."""
        sessions = self.sessions[self.sessions.weights > 0]
        posterior = self.model.predict_proba(sessions).to_numpy()
        chosen = np.eye(self.model.n_clusters)[posterior.argmax(axis=1)]
        return (chosen.T * sessions.weights) @ posterior

    @property
    def cluster_sizes(self) -> pd.DataFrame:
        """The ``sessions`` assigned to each cluster, their ``share``, and its prior ``weight``."""
        sizes = self._classified.sum(axis=1).round(6)
        columns = {"sessions": sizes, "share": sizes / sizes.sum()}
        return pd.DataFrame(
            columns | {"weight": self.model.cluster_weights}, self.model.cluster_labels
        )

    @property
    def classification_table(self) -> pd.DataFrame:
        """The mean posterior of each cluster (columns) among those assigned to one (rows)."""
        sizes = self._classified.sum(axis=1, keepdims=True)
        clusters = self.model.cluster_labels
        table = self._classified / np.where(sizes > 0, sizes, 1)
        return pd.DataFrame(table, clusters.rename("assigned"), clusters)

    def _summary(self) -> Summary:
        ending = "Converged" if self.converged else "NOT converged"
        prior = self.training.settings.prior
        imposed = {"fixed": prior.fixed, "tied": prior.tied}
        lines = (
            f"{self.model!r} fitted to {len(self.sessions):,} sessions",
            f"Log-likelihood {self.log_likelihood:,.2f}; df = {self.df}; "
            f"N = {self.n_observed:,.10g}"
            + "".join(f"; {kind}: {in_words(parts)}" for kind, parts in imposed.items() if parts),
            f"{ending} after {self.n_iter} iterations; the best of {len(self.starts)} starts",
        )
        return Summary(lines, {"Cluster sizes": self.cluster_sizes})

    def summary(self) -> Summary:
        """Fit statistics, criteria, cluster sizes and labelled parameters, as text or HTML."""
        overview = self._summary()
        criteria = self.criteria.to_frame()
        criteria[["formula", "thesis"]] = [CRITERIA[name][:2] for name in criteria.index]
        entropy = "Entropy in nats: clusters {:,.1f}, states {:,.1f}".format(*self.entropy)
        lines = [*overview.lines, entropy]
        tables = {"Criteria": criteria.assign(N=self.n_observed, df=self.df), **overview.tables}
        if self.model.n_clusters > 1:
            tables["Classification: mean posterior by assigned cluster"] = self.classification_table
            title = f"Membership: log-odds against {self.model.cluster_name(0)}"
            try:
                tables[f"{title}, with 95% intervals"] = self.coefficient_table()
                if self.model.design.levels:
                    tables["Joint test of each covariate"] = self.covariate_tests()
            except TooManyParameters as error:
                tables[title] = self.model.coefficients
                lines.append(str(error))
        return Summary(tuple(lines), tables | self.model.parameter_tables())

    def __repr__(self) -> str:
        return (
            f"Fit({self.model!r}, log_likelihood={self.log_likelihood:.3f}, df={self.df}, "
            f"converged={self.converged})"
        )


class Fits(dict[Any, Fit]):
    """The candidates of a search. One that is looked up by its key first gets the full search.

    A search leaves most candidates as drafts, good enough to rank. ``values()`` gives them so.
    """

    def __init__(self, fits: Mapping[Any, Fit], seed: int = 0, progress: bool = True) -> None:
        super().__init__(fits)
        self.seed = seed
        self.progress = progress

    def draft(self, key: Hashable) -> Fit:
        return super().__getitem__(key)

    def finish(self, key: Hashable) -> Fit:
        fit = self.draft(key)
        if not fit.board.is_final:
            training = fit.training
            rng = np.random.default_rng(self.seed)
            with progress_bar("Fitting", None, self.progress, "iterations") as bar:
                search = Search(
                    training.corpus, fit.size.structure, training.settings, rng, bar=bar
                )
                board = search.improve(fit.board)
            self[key] = Fit(training.model_of(search.batch, board), training, board)
        return self.draft(key)

    def __getitem__(self, key: Any) -> Fit:
        """The states of a grid's candidate may come in any order."""
        is_states = isinstance(key, Iterable) and all(isinstance(n, Integral) for n in key)
        return self.finish(tuple(sorted(key)) if is_states else key)
