"""Clusters of sessions by distance (thesis 2.4), and their agreement with a known truth."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ..sequences import Sequences
from ..support.agreement import adjusted_rand
from ..support.checks import check_whole
from .common import check_cells, distinct_rows, row_shares, total_weight
from .dissimilarity import measure


@dataclass(frozen=True, eq=False)
class Clustering:
    """Sessions grouped around representatives; clusters are numbered from 0 by falling size.

    ``labels`` is each session's cluster. ``clusters`` has one row per cluster: its
    ``representative`` (a tuple of pages), weighted ``sessions``, ``share``, and their
    ``mean_distance`` to it. ``cost`` is the weighted sum of those distances.
    """

    labels: pd.Series = field(repr=False)
    clusters: pd.DataFrame
    cost: float

    def _repr_html_(self) -> str:
        return self.clusters.to_html(max_rows=20, classes="tex2jax_ignore")


def k_medoids(
    sessions: Sequences,
    n_clusters: int,
    metric: str = "om",
    *,
    n_init: int = 5,
    random_state: int | None = 0,
    **options: Any,
) -> Clustering:
    """The ``n_clusters`` sessions that leave the least weighted distance to the nearest of them.

    FasterPAM, the best of ``n_init`` random starts, on the distinct sessions with their weights
    summed. The metric and its ``options`` are those of `distances`.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> sessions = cm.Sequences.from_lists(map(list, ["AAA", "AAA", "AAB", "CC"]))
    >>> cm.explore.k_medoids(sessions, 2).labels.tolist()
    [0, 0, 0, 1]
    """
    from kmedoids import fasterpam

    first, kind, weights = _distinct(sessions)
    rows = first[weights > 0]
    weights = weights[weights > 0]
    if check_whole("n_clusters", n_clusters) > len(rows):
        raise ValueError(
            f"n_clusters={n_clusters} is more than the {len(rows)} distinct sessions. Lower it."
        )
    remedy = "Take a sample of sessions, or use leader_clustering, which needs no matrix."
    check_cells(len(rows), len(rows), "The distance matrix of the distinct sessions", remedy)
    between = measure(sessions, metric, **options)
    # FasterPAM takes no weights, but reads entry (i, m) as the cost of serving i from m.
    # Transposed, the entries of one candidate lie together in memory.
    costs = between(rows, rows)
    costs *= weights
    if n_clusters == 1:  # FasterPAM's shortcut for this case reads the matrix the other way
        medoids = rows[[costs.sum(axis=1).argmin()]]
    else:
        rng = np.random.default_rng(random_state)
        tries = range(check_whole("n_init", n_init))
        starts = (rng.choice(len(rows), n_clusters, False, row_shares(weights)) for _ in tries)
        fits = (fasterpam(costs.T, start, n_cpu=1) for start in starts)
        medoids = rows[np.sort(min(fits, key=lambda fit: fit.loss).medoids)]
    to_medoids = between(medoids, first)
    return _clustering(sessions, medoids, to_medoids.argmin(0)[kind], to_medoids.min(0)[kind])


def leader_clustering(
    sessions: Sequences,
    radius: float | None = None,
    metric: str = "om",
    *,
    random_state: int | None = 0,
    **options: Any,
) -> Clustering:
    """One pass in random order: a session joins the first leader within ``radius``, or leads.

    The radius sets the number of clusters. By default it is the mean distance between two
    sessions, in a sample of 500. The metric and its ``options`` are those of `distances`.
    """
    first, kind, weights = _distinct(sessions)
    between = measure(sessions, metric, **options)
    rng = np.random.default_rng(random_state)
    # The order in which the distinct sessions would first come up if all were shuffled.
    waiting = np.argsort(-weights / rng.exponential(size=len(first)), kind="stable")
    if radius is None:
        sample = rng.choice(first, 500, p=row_shares(weights))
        radius = between(sample, sample).mean()
    if not radius >= 0:
        raise ValueError(f"radius is a distance, 0 or more; got {radius!r}.")
    leaders: Any = []
    cluster = np.empty_like(first)
    distance = np.empty(len(first))
    while len(waiting):
        distance[waiting] = between(first[waiting[:1]], first[waiting])[0]
        cluster[waiting] = len(leaders)
        leaders.append(first[waiting[0]])
        waiting = waiting[1:][distance[waiting[1:]] > radius]
    return _clustering(sessions, leaders, cluster[kind], distance[kind])


def _distinct(sessions: Sequences) -> tuple[NDArray, NDArray, NDArray]:
    total_weight(sessions)
    first, kind = distinct_rows(sessions.codes, sessions.offsets)
    return first, kind, np.bincount(kind, sessions.weights)


def _clustering(
    sessions: Sequences, centres: NDArray, cluster: NDArray, distance: NDArray
) -> Clustering:
    sizes = np.bincount(cluster, sessions.weights, len(centres))
    costs = np.bincount(cluster, sessions.weights * distance, len(centres))
    order = np.argsort(-sizes, kind="stable")
    clusters = pd.DataFrame(
        {
            "representative": map(tuple, sessions[centres].to_lists()),
            "sessions": sizes,
            "share": row_shares(sizes),
            "mean_distance": pd.Series(costs) / sizes,
        }
    ).take(order)
    labels = pd.Series(np.argsort(order)[cluster], sessions.covariates.index, name="cluster")
    return Clustering(
        labels, clusters.reset_index(drop=True).rename_axis("cluster"), float(costs.sum())
    )


def compare_clusterings(
    truth: ArrayLike,
    clusterings: Mapping[str, Clustering | ArrayLike],
    weights: ArrayLike | None = None,
) -> pd.DataFrame:
    """Each clustering's number of ``clusters`` and ``adjusted_rand`` index against the truth.

    The index is 1 for the same partition and 0, on average, for an unrelated one. Labels pair up
    by position; ``weights`` say how many times each session counts.
    """
    n = np.size(truth)
    counts = np.ones(n) if weights is None else weights
    rows = {}
    for name, found in clusterings.items():
        labels = np.asarray(getattr(found, "labels", found))
        if not labels.size == n == np.size(counts):
            raise ValueError(
                f"{name!r} has {labels.size} labels, the truth {n} and the weights "
                f"{np.size(counts)}. Each needs one per session."
            )
        rows[name] = len(pd.unique(labels)), adjusted_rand(truth, labels, counts)
    return pd.DataFrame(rows.values(), pd.Index(rows, name="method"), ["clusters", "adjusted_rand"])
