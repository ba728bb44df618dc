"""A mixture's parameters under the user's names, and as tables."""

from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ...sequences import Symbol
from ...support.checks import check_choice
from ...support.summary import Summarised, Summary
from .parameters import Parameters


class ClusterTables(NamedTuple):
    initial: pd.Series
    transition: pd.DataFrame
    emission: pd.DataFrame | None


class LabelledParameters(Parameters, Summarised):
    """The parameters as people read them."""

    @property
    def cluster_labels(self) -> pd.Index:
        """What results call the clusters: their names if they have any, or else their numbers."""
        return (
            pd.Index(self.names.clusters, name="cluster") if self.names.clusters else self.clusters
        )

    def cluster_name(self, cluster: int) -> str:
        return self.names.clusters[cluster] if self.names.clusters else f"Cluster {cluster}"

    def renamed(
        self,
        clusters: Sequence[str] | None = None,
        states: Mapping[int, Sequence[str]] | None = None,
        symbols: Mapping[Symbol, Symbol] | None = None,
    ) -> Self:
        """The model with a name for each cluster, for some clusters' states, or for some symbols.

        Sessions may still spell the symbols as before.
        """
        names: Any = self.names._asdict() | {"states": list(self.names.states)}
        if clusters is not None:
            names["clusters"] = clusters
        for k, own in (states or {}).items():
            check_choice("A cluster with hidden states", k, self.clusters if self.hidden else ())
            names["states"][k] = own
        labels = {str(symbol): symbol for symbol in self.symbols}
        for old, new in (symbols or {}).items():
            check_choice("A symbol to rename", str(old), labels)
            labels[str(old)] = new
            names["former_symbols"] = self.names.former_symbols or self.symbols
        return self.changed(names=names, symbols=labels.values())

    @property
    def coefficients(self) -> pd.DataFrame:
        """Log-odds of each cluster against cluster 0, one row per column of the design."""
        terms = pd.Index(self.design.columns, name="term")
        logits = np.maximum(self.logits, np.finfo(float).min)
        return pd.DataFrame(logits - logits[:, :1], index=terms, columns=self.cluster_labels)

    def states(self, cluster: int) -> pd.Index:
        """The labels of one cluster's states."""
        numbers = range(self.n_states[cluster]) if self.hidden else self.symbols
        return pd.Index(self.names.states[cluster] or numbers, name="state")

    def tables(self, cluster: int) -> ClusterTables:
        """One cluster's parameters with labels; a Markov chain has no emission table."""
        states = self.states(cluster)
        symbols = pd.Index(self.symbols, name="symbol")
        return ClusterTables(
            pd.Series(self.initial[cluster], states, name="initial"),
            pd.DataFrame(self.transition[cluster], states.rename("from"), states.rename("to")),
            pd.DataFrame(self.emission[cluster], states, symbols) if self.hidden else None,
        )

    def known_moves(self, cluster: int) -> pd.DataFrame:
        """The transition table to show, with NaN for a page or state that nobody leaves.

        A fit has no moves to count there, so its row of ``transition`` is arbitrary.
        """
        moves = self.tables(cluster).transition.copy()
        moves.iloc[np.flatnonzero(self.names.dead_ends[cluster])] = np.nan
        return moves

    def channel_table(self, cluster: int, name: str) -> pd.DataFrame:
        """One cluster's emissions in a further channel."""
        symbols = pd.Index(self.channel_symbols[name], name=name)
        return pd.DataFrame(self.channels[name][cluster], self.states(cluster), symbols)

    def state_table(self, cluster: int) -> pd.DataFrame:
        """Each state's chance of an ``exit``, and its stay: the middle half of them, in seconds."""
        table = pd.DataFrame(index=self.states(cluster))
        if self.exits:
            table["exit"] = self.exits[cluster]
        if self.stays:
            median, spread = self.stays[cluster].T
            factor = np.exp(NormalDist().inv_cdf(0.75) * spread)
            table["median_seconds"] = median
            table["log_sd"] = spread
            table["lower_quartile"] = median / factor
            table["upper_quartile"] = median * factor
        return table

    def parameter_tables(self) -> dict[str, pd.DataFrame]:
        """Every cluster's probabilities, by title."""
        tables = {}
        if self.back is not None:
            tables["The Back button"] = pd.DataFrame(
                {"probability": self.back}, self.cluster_labels
            )
        for k in self.clusters:
            initial, _, emission = self.tables(k)
            title = self.cluster_name(k)
            moves = pd.concat([initial.to_frame("(start)").T, self.known_moves(k)])
            moves = moves.rename_axis(index="from", columns="to")
            tables[f"{title}: start and transitions"] = moves
            if emission is not None:
                tables[f"{title}: emissions"] = emission
            for name in self.channels:
                tables[f"{title}: {name}"] = self.channel_table(k, name)
            if self.exits or self.stays:
                tables[f"{title}: each {'state' if self.hidden else 'page'}"] = self.state_table(k)
        return tables

    def __repr__(self) -> str:
        size = f"n_states={self.n_states}" if self.hidden else f"n_clusters={self.n_clusters}"
        words = [size, f"{len(self.symbols)} symbols"]
        words += [name for name in ("back", "stays", "exits") if getattr(self, name) is not None]
        for name, names in ("channels", self.channels), ("covariates", self.design.levels):
            words += [f"{name}={list(names)}"] if names else []
        return f"{type(self).__name__}({', '.join(words)})"

    def _summary(self) -> Summary:
        tables = {
            "Cluster weights": pd.DataFrame({"weight": self.cluster_weights}, self.cluster_labels)
        }
        if self.design.levels:
            tables["Membership coefficients"] = self.coefficients
        return Summary((repr(self),), tables | self.parameter_tables())
