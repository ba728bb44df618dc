"""Descriptive tables by cluster. A session counts towards each by its posterior probability."""

from collections.abc import Iterable
from functools import partial
from itertools import groupby, pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from rapidfuzz import distance, process

from ...sequences import MOST_LEVELS, Array, Sequences, check_is_sequences
from ...support.checks import check_choice, check_whole
from ..mixture.model import Mixture

_MOST_CANDIDATES = 1000
_CLICKS_COMPARED = 500
_distances = partial(process.cdist, scorer=distance.Indel.normalized_distance, dtype=float)


def chosen_clusters(model: Mixture, clusters: Iterable[int | str] | None) -> list[int]:
    """The numbers of clusters that are given by number or by name; by default, of all."""
    numbers = {label: k for k, name in enumerate(model.cluster_labels) for label in (k, name)}
    chosen = list(model.clusters if clusters is None else clusters)
    for cluster in chosen or [chosen]:
        check_choice("Each of the clusters", cluster, list(numbers))
    return [numbers[cluster] for cluster in chosen]


def with_weight(sessions: Sequences, model: Mixture | None) -> Sequences:
    """The sessions that count. One of no weight was not fitted, and a model may rule it out."""
    check_is_sequences(sessions)
    if not isinstance(model, Mixture | None):
        raise TypeError(f"Expected a model, such as fit.model; got {type(model).__name__}.")
    if not sessions.weights.any():
        raise ValueError("There are no sessions to describe.")
    return sessions if sessions.weights.all() else sessions[sessions.weights > 0]


def level_weights(sessions: Sequences, covariate: str) -> pd.DataFrame:
    """Each session's weight in each level of a covariate. Of many levels, the rare are pooled."""
    codes, levels = pd.factorize(sessions.levels(covariate), sort=True, use_na_sentinel=False)
    names = ["unknown" if pd.isna(level) else level for level in levels]
    if len(names) > MOST_LEVELS:
        common = np.argsort(-np.bincount(codes, sessions.weights))[: MOST_LEVELS - 1]
        codes = pd.Index(common).get_indexer(codes)
        names = [*(names[code] for code in common), f"{len(names) - len(common)} others"]
    return pd.DataFrame(sessions.weights_in(np.eye(len(names))[codes]), columns=names)


def evenly_spaced(weights: Array, n: int) -> NDArray[np.int64]:
    """``n`` positions in order, each as often as its share of the weights deserves."""
    totals = weights.cumsum()
    return np.searchsorted(totals, (np.arange(n) + 0.5) / n * totals[-1])


def time_in_states(
    model: Mixture, sessions: Sequences, *, hidden: bool = False, channel: str | None = None
) -> pd.DataFrame:
    """The mean ``clicks`` of a session on each page, and their ``share``, in each cluster.

    With ``hidden``, in each hidden state instead; with ``channel``, on each of its labels. Sessions
    with stays also get mean ``seconds``, of the stays that were observed.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> model = cm.MMM([[1, 0], [0, 1]], [[[0.5, 0.5]] * 2] * 2, symbols=["home", "shop"])
    >>> rows = [["home", "home", "shop"], ["shop", "shop"]]
    >>> sessions = cm.Sequences.from_lists(rows, weights=[60, 40])
    >>> cm.time_in_states(model, sessions).loc[0, "clicks"].to_dict()
    {'home': 2.0, 'shop': 1.0}
    """
    if hidden and (channel is not None or not model.hidden):
        raise ValueError("hidden=True needs a hidden Markov model, and takes no channel.")
    sessions = with_weight(sessions, model)
    weights = sessions.weights_in(model.predict_proba(sessions))
    amounts: dict[str, Any] = {"clicks": 1}
    if sessions.stays is not None:
        amounts["seconds"] = np.nan_to_num(sessions.stays)
    states = model.state_posteriors(sessions) if hidden else {}
    shown = model.recoded(sessions) if channel is None else sessions.channel(channel)
    tables = {}
    for cluster, weight in zip(model.cluster_labels, weights.T, strict=True):
        sums = {
            name: shown.weight_of_click * amount @ states[cluster]
            if hidden
            else shown.symbol_counts(weight[shown.session_of_click] * amount)
            for name, amount in amounts.items()
        }
        table = pd.DataFrame(sums) / weight.sum()
        table.insert(1, "share", table.clicks / table.clicks.sum())
        tables[cluster] = table
    return pd.concat(tables, names=["cluster", channel or "state"])


def representative_sessions(model: Mixture, sessions: Sequences, n: int = 3) -> pd.DataFrame:
    """Up to ``n`` real sessions for each cluster: its medoid, then those that add most to it.

    Each stands for the ``share`` of the cluster that lies nearest to it, at a mean ``distance``:
    the part of two sessions' clicks outside their longest common subsequence, from 0 to 1.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> model = cm.MMM([[1, 0], [0, 1]], [[[0.5, 0.5]] * 2] * 2, symbols=["home", "shop"])
    >>> rows = [["home", "home", "shop"], ["shop", "shop"]]
    >>> sessions = cm.Sequences.from_lists(rows, weights=[60, 40])
    >>> cm.representative_sessions(model, sessions, n=1)["path"].tolist()
    ['home ×2 → shop', 'shop ×2']
    """
    check_whole("n", n)
    sessions = with_weight(sessions, model)
    posterior = model.predict_proba(sessions).to_numpy()
    shown = model.recoded(sessions)
    layers = [shown, *map(shown.channel, model.channels)]
    which, texts = pd.factorize(_as_strings(layers), sort=True)
    rows = {}
    for k, members in pd.Series(range(len(sessions))).groupby(posterior.argmax(axis=1)):
        weights = np.bincount(which, posterior[:, k] * sessions.weights)
        examples = members.groupby(which[members]).first()
        candidates = examples.index[_sampled(weights[examples.index])[0]]
        others, counts = _sampled(weights)
        chosen = candidates[_medoids(_distances(texts[candidates], texts[others]), counts, n)]
        apart = _distances(texts[chosen], texts)
        for rank, position in enumerate(examples[chosen]):
            near = weights * (apart.argmin(axis=0) == rank)
            rows[model.cluster_labels[k], rank + 1] = (
                sessions.covariates.index[position],
                near.sum() / weights.sum(),
                near @ apart[rank] / near.sum(),
                _spells([layer[position] for layer in layers]),
            )
    index = pd.MultiIndex.from_tuples(rows, names=["cluster", "rank"])
    return pd.DataFrame(list(rows.values()), index, ["session", "share", "distance", "path"])


def _as_strings(layers: list[Sequences]) -> NDArray[np.object_]:
    """Each session with a character for each click's combination of labels."""
    combinations = pd.DataFrame(layers[0].codes).groupby([layer.codes for layer in layers])
    text = (
        (combinations.ngroup() + 1).to_numpy("<u4").tobytes().decode("utf-32-le", "surrogatepass")
    )
    bounds = pairwise(layers[0].offsets.tolist())
    return np.array([text[start:end][:_CLICKS_COMPARED] for start, end in bounds], object)


def _sampled(weights: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """All positions with their weights or, of too many, an even sample with its counts."""
    if len(weights) <= _MOST_CANDIDATES:
        return np.arange(len(weights)), weights
    return np.unique(evenly_spaced(weights, _MOST_CANDIDATES), return_counts=True)


def _medoids(distances: Array, weights: NDArray[Any], n: int) -> list[int]:
    """The rows that in turn most lower the columns' mean distance to their nearest: PAM's BUILD."""
    chosen: list[int] = []
    nearest = np.full(len(weights), 2.0)
    while len(chosen) < n and (gains := (nearest - distances).clip(0) @ weights).max() > 0:
        chosen.append(int(gains.argmax()))
        nearest = np.minimum(nearest, distances[chosen[-1]])
    return chosen


def _spells(layers: list[Sequences]) -> str:
    """One session in words, such as "school ×24 → work ×46"."""
    clicks = zip(*(layer.to_lists()[0] for layer in layers), strict=True)
    words = (" / ".join("?" if s is None else str(s) for s in click) for click in clicks)
    runs = [(label, len(list(run))) for label, run in groupby(words)]
    return " → ".join(label if length == 1 else f"{label} ×{length}" for label, length in runs)
