"""Priors for models that must predict sessions they have not seen.

One chain's rows are drawn towards the pages' popularity, as strongly as the marginal likelihood
says (MacKay and Peto 1995). In the same way a chain of order 2 is drawn towards that chain. A
cluster's rows are drawn towards the one chain's by R pseudo-counts, the mass of add-one smoothing.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..sequences import MISSING, Array, Sequences
from .engine.corpus import Corpus
from .engine.kernels import em
from .engine.packing import Prior
from .engine.search import EMSettings, Search

# A tenth of a count in every cell that has no better centre, so that no unseen click is impossible.
ON_HIDDEN = Prior(1.1, 1.1, 1.1)
ON_CHAINS = Prior(emission=1.1)


def strength(counts: NDArray[Any], rows: NDArray[np.int64], centre: NDArray[Any]) -> float:
    """The α for which Dirichlet(α × centre) makes the counts of the cells likeliest.

    Each cell lies in one of the ``rows``. With N a row's total, the log marginal likelihood is
    Σ_rows [log Γ(α) − log Γ(α + N)] + Σ_cells [log Γ(α centre + count) − log Γ(α centre)].
    """
    from scipy.optimize import minimize_scalar
    from scipy.special import gammaln

    def log_rising(starts: Array | float, steps: NDArray[Any]) -> float:
        return (gammaln(starts + steps) - gammaln(starts)).sum()

    totals = np.bincount(rows, counts)
    seen = counts > 0

    def loss(log_alpha: float) -> float:
        alpha = np.exp(log_alpha)
        return log_rising(alpha, totals) - log_rising(alpha * centre[seen], counts[seen])

    return np.exp(minimize_scalar(loss, bounds=(-5, 15), options={"xatol": 0.01}).x)


def _one_chain(corpus: Corpus, which: int) -> Array:
    """(W, parameter rows) the chain's probabilities or expected counts under each weighting."""
    settings = EMSettings(100, 1e-7, prior=ON_CHAINS)
    search = Search(corpus, (1,), settings, np.random.default_rng(0))
    vectors = search.finish(search.random_starts(1)).winners.vectors[:, which]
    return np.array([search.batch.split(v * search.batch.is_count)[0].emission[0] for v in vectors])


def shrunk(corpus: Corpus, weightings: Array) -> tuple[Corpus, Corpus]:
    """The corpus under these weightings, with the prior for one population and that for clusters.

    Each weighting's prior is learnt from its own sessions alone.
    """
    tokens = corpus.tokens
    counts = np.zeros((len(weightings), tokens.one))
    # One stay, spread over all intervals, keeps a state of few stays from a spread of zero.
    intervals = tokens.rows_of["stays"]
    counts[:, intervals] = 1 / intervals.shape[1]
    single = corpus.under(weightings, counts.copy())
    if corpus.family.hidden:
        return single, single
    steps = tokens.step_row
    pages = tokens.pages
    for own, prior in zip(_one_chain(single, em.COUNTS), counts, strict=True):
        popularity = own[steps].sum(axis=0) + 1
        centre = np.bincount(steps.ravel(), np.tile(popularity / popularity.sum(), len(steps)))
        prior[pages] = centre * strength(own[pages], tokens.row_starts[pages], centre)
    single = corpus.under(weightings, counts)
    return single, corpus.under(weightings, tokens.n_symbols * _one_chain(single, em.ACCEPTED))


def gain_from_memory(sessions: Sequences, trained: Array, held_out: Array) -> Array:
    """(n,) how much likelier each session is under a chain of order 2 than under one of order 1.

    Both are (folds, n) weights; each session is scored by the folds that hold it out.
    """
    n = len(sessions.symbols)
    page = sessions.codes
    last, before = sessions.earlier(1, n), sessions.earlier(2, n)
    known = (page != MISSING) & (last != MISSING) & (before != MISSING)
    owner = sessions.session_of_click[known]
    # Clicks with the same two pages before them, and the same page, are one cell.
    cell, keys = pd.factorize(((before * (n + 1) + last) * n + page)[known])
    gain = np.zeros(len(sessions))
    for weights, share in zip(trained, held_out, strict=True):
        counts = np.bincount(cell, weights[owner])
        popularity = np.bincount(keys % n, counts, n) + 1
        chances = [(popularity / popularity.sum())[keys % n]]
        for path in keys % ((n + 1) * n), keys:
            _, first, step = np.unique(path, return_index=True, return_inverse=True)
            row = pd.factorize(path // n)[0]
            taken = np.bincount(step, counts)
            alpha = strength(taken, row[first], chances[-1][first])
            chances.append(
                (taken[step] + alpha * chances[-1]) / (np.bincount(row, counts)[row] + alpha)
            )
        gain += share * np.bincount(owner, np.log(chances[2] / chances[1])[cell], len(sessions))
    return gain
