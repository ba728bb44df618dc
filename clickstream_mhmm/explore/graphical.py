"""Associations between pages given all the others (Blanc and Giudici 6 and 7)."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import entr, gammaln, log_expit, logit

from ..sequences import Sequences, Symbol
from ..support.checks import check_choice, check_share
from ..support.compiling import kernel
from .common import distinct_rows, penalised, presence, symbol_index, total_weight
from .newton import FAR, TESTS, estimate_terms
from .pages import graph_of, page_pairs

MAX_LOGLINEAR_PAGES = 22
MAX_REGRESSION_PAGES = 50


@dataclass(frozen=True, eq=False)
class LogLinear:
    """log E[visits with pages x] = intercept + Σ_a main_a · x_a + Σ_{a<b} pair_ab · x_a · x_b.

    ``interactions`` has one row per pair; its ``estimate`` is the log odds ratio of the two pages
    with all others fixed. ``main_effects`` has one row per page. ``criteria`` sets the model beside
    independence: Poisson ``log_likelihood``, ``terms``, ``deviance``, ``df_residual``, ``AIC``,
    and ``BIC`` with n = visits. The deviance has no p-value: with most of the 2^pages cells
    empty, it does not follow a chi-square distribution.
    """

    pages: tuple[Symbol, ...]
    intercept: float
    main_effects: pd.DataFrame = field(repr=False)
    interactions: pd.DataFrame = field(repr=False)
    criteria: pd.DataFrame = field(repr=False)

    def graph(self, alpha: float = 0.05, correction: str | None = None) -> nx.Graph:
        """The positive terms that are significant, after any statsmodels ``correction``."""
        edges = _positive(self.interactions, alpha, correction)
        return graph_of(nx.Graph(), self.pages, edges, "page_a", "page_b")


@dataclass(frozen=True, eq=False)
class PageRegressions:
    """A logistic regression of each page on all the others.

    ``coefficients`` has a row for each ``response`` and ``predictor``; its ``estimate`` is a log
    odds ratio. ``fits`` has one row per response: ``intercept``, ``log_likelihood``, and whether
    the other pages ``separated`` some visits perfectly, or left a coefficient open.
    """

    pages: tuple[Symbol, ...]
    coefficients: pd.DataFrame = field(repr=False)
    fits: pd.DataFrame = field(repr=False)

    def graph(self, alpha: float = 0.05, correction: str | None = None) -> nx.DiGraph:
        """An arrow from predictor to response for each significant positive coefficient.

        Both directions estimate much the same odds ratio. An arrow shows neither cause nor order.
        """
        edges = _positive(self.coefficients, alpha, correction)
        return graph_of(nx.DiGraph(), self.pages, edges, "predictor", "response")


def loglinear(sessions: Sequences, test: str = "wald") -> LogLinear:
    """Fit all two-way terms to the table of which pages a visit holds, by maximum likelihood.

    An empty margin makes a term infinite; it is then tested by the likelihood ratio, as every
    pair is with ``test="likelihood_ratio"``. A missing click is no page.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> visits = [*map(list, ["ABH", "AH", "BH", "H", "AB", "A", "B"]), [None]]
    >>> sessions = cm.Sequences.from_lists(visits, weights=[64, 16, 16, 4, 4, 16, 16, 64])
    >>> list(cm.explore.loglinear(sessions).graph().edges)  # A and B meet only through H
    [('A', 'H'), ('B', 'H')]
    """
    visits, size = _checked(sessions, test, MAX_LOGLINEAR_PAGES, "A log-linear model")
    # A cell and a term are both sets of pages, written as bits.
    bits = 1 << np.arange(size)
    a, b, pairs = page_pairs(sessions)
    sets = np.r_[0, bits, bits[a] | bits[b]]
    unions = sets[:, None] | sets
    counts = np.bincount(presence(sessions) @ bits, sessions.weights, 1 << size)
    observed = _sum_over_sets(counts / visits, subsets=False)[sets]
    cells = np.empty(len(counts))

    def objective(terms: NDArray) -> tuple[float, NDArray, NDArray]:
        cells[:] = 0
        cells[sets] = terms
        # Below the floor exp is slow, and above the ceiling the step is refused anyway.
        np.exp(_sum_over_sets(cells, subsets=True).clip(-4 * FAR, FAR, cells), cells)
        _sum_over_sets(cells, subsets=False)
        return observed @ terms - cells[0], observed - cells[sets], cells[unions]

    shares = observed[1 : size + 1].clip(max=1)
    odds = _log_odds(shares)
    start = np.r_[-np.logaddexp(0, odds).sum(), odds, 0 * a]
    best, terms = estimate_terms(objective, start, visits, np.arange(len(sets)) > size, test)
    counts = counts[counts > 0]
    # Log-likelihoods of an average visit, without the part that all models share.
    saturated = -entr(counts / visits).sum() - 1
    average = np.array([-entr([shares, 1 - shares]).sum() - 1, best.value])
    fit = visits * (average + np.log(visits)) - gammaln(counts + 1).sum()
    n_terms = np.array([size + 1, len(sets)])
    criteria = {
        "log_likelihood": fit,
        "terms": n_terms,
        "deviance": 2 * visits * (saturated - average).clip(0),
        "df_residual": len(cells) - n_terms,
        **penalised(fit, n_terms, visits),
    }
    return LogLinear(
        sessions.symbols,
        float(terms["estimate"][0] + np.log(visits)),
        terms[1 : size + 1].set_axis(symbol_index(sessions)),
        pairs.join(terms[size + 1 :].reset_index(drop=True)),
        pd.DataFrame(criteria, pd.Index(["independence", "two-way"], name="model")),
    )


@kernel
def _sum_over_sets(cells: NDArray, subsets: bool) -> NDArray:
    """In place, each set of pages gets the sum over its subsets, or else over its supersets.

    The first turns a model's terms into each cell's predictor. The second gives every margin.
    """
    half = 1
    while half < len(cells):
        for block in range(0, len(cells), 2 * half):
            to = block + half * subsets
            source = to ^ half
            for offset in range(half):
                # Unsigned indices spare the test for negative ones, and let the loop vectorise.
                cells[np.uint64(to + offset)] += cells[np.uint64(source + offset)]
        half *= 2
    return cells


def page_regressions(sessions: Sequences, test: str = "wald") -> PageRegressions:
    """Regress "the visit holds this page" on all the other pages, for each page in turn.

    Under separation a coefficient is infinite; it is then tested by the likelihood ratio, as all
    are with ``test="likelihood_ratio"``. A missing click is no page.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> visits = [*map(list, ["ABH", "AH", "BH", "H", "AB", "A", "B"]), [None]]
    >>> sessions = cm.Sequences.from_lists(visits, weights=[64, 16, 16, 4, 4, 16, 16, 64])
    >>> list(cm.explore.page_regressions(sessions).graph().predecessors("A"))
    ['H']
    """
    visits, size = _checked(sessions, test, MAX_REGRESSION_PAGES, "A set of page regressions")
    seen = presence(sessions)
    first, kind = distinct_rows(seen.indices, seen.indptr)
    page_sets = seen[first].toarray()
    shares = np.bincount(kind, sessions.weights) / visits
    pages = symbol_index(sessions, "response")
    tables = []
    fits = []
    for page, response in enumerate(pages):
        # The intercept takes the place of the response among the columns.
        others = np.arange(size) != page
        holds = page_sets[:, page]
        objective = partial(_logistic, np.where(others, page_sets, 1.0), 2 * holds - 1, shares)
        start = ~others * _log_odds(shares @ holds)
        best, terms = estimate_terms(objective, start, visits, others, test)
        tables.append(pd.DataFrame({"response": response, "predictor": pages, **terms})[others])
        fits.append((terms["estimate"][page], visits * best.value, terms["se"].hasnans))
    return PageRegressions(
        sessions.symbols,
        pd.concat(tables, ignore_index=True),
        pd.DataFrame(fits, pages, ["intercept", "log_likelihood", "separated"]),
    )


def _logistic(
    design: NDArray, sign: NDArray, shares: NDArray, terms: NDArray
) -> tuple[float, NDArray, NDArray]:
    """The objective of one regression, whose response is the ``sign`` of each row: 1 or −1."""
    log_fitted = log_expit(np.minimum(sign * (design @ terms), 4 * FAR))
    missed = -shares * np.expm1(log_fitted)
    scaled = design * np.sqrt(missed * np.exp(log_fitted))[:, None]
    return shares @ log_fitted, (sign * missed) @ design, scaled.T @ scaled


def _log_odds(shares: Any) -> Any:
    """Finite even for a page that is in every visit, or in none."""
    return logit(shares.clip(0, 1)).clip(-FAR, FAR)


def _checked(sessions: Sequences, test: str, most: int, what: str) -> tuple[float, int]:
    visits = total_weight(sessions)
    size = len(sessions.symbols)
    check_choice("test", test, TESTS)
    if size > most:
        raise ValueError(
            f"{what} takes at most {most} pages, and these sessions have {size:,}. "
            f"Use keep_pages(sessions, top_pages={most}) first."
        )
    return visits, size


def _positive(terms: pd.DataFrame, alpha: float, correction: str | None) -> pd.DataFrame:
    check_share("alpha", alpha)
    p_values = terms["p_value"]
    if correction is not None and len(terms):
        from statsmodels.stats.multitest import multipletests

        p_values = multipletests(p_values, alpha, correction)[1]
    return terms[(terms["estimate"] > 0) & (p_values < alpha)]
