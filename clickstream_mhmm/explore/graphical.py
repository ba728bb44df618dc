"""Associations between pages given all the others (Blanc and Giudici 6 and 7)."""

from dataclasses import dataclass, field
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import gammaln, log_expit, logit, xlogy

from ..sequences import Sequences, Symbol
from ..support.checks import check_choice, check_share
from ..support.compiling import kernel
from .common import distinct_rows, presence, total_weight
from .newton import FAR, TESTS, estimate_terms
from .pages import pair_counts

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
        ends = ("page_a", "page_b")
        return _positive_terms(nx.Graph(), self.pages, self.interactions, ends, alpha, correction)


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
        ends = ("predictor", "response")
        return _positive_terms(nx.DiGraph(), self.pages, self.coefficients, ends, alpha, correction)


def loglinear(sessions: Sequences, test: str = "wald") -> LogLinear:
    """Fit all two-way terms to the table of which pages a visit holds, by maximum likelihood.

    An empty margin makes a term infinite; it is then tested by the likelihood ratio, as every
    pair is with ``test="likelihood_ratio"``. A missing click is no page.
    """
    visits, size = _checked(sessions, test, MAX_LOGLINEAR_PAGES, "A log-linear model")
    # A cell and a term are both sets of pages, written as bits.
    bits = 1 << np.arange(size)
    a, b = np.triu_indices(size, 1)
    sets = np.concatenate([[0], bits, bits[a] | bits[b]])
    unions = sets[:, None] | sets
    counts = np.bincount(presence(sessions) @ bits, sessions.weights, 1 << size)
    observed = _sum_over_sets(counts / visits, subsets=False)[sets]
    cells = np.empty(len(counts))

    def objective(terms: NDArray) -> tuple[float, NDArray, NDArray]:
        cells[:] = 0
        cells[sets] = terms
        # Below the floor exp is slow, and above the ceiling the step is refused anyway.
        np.exp(np.clip(_sum_over_sets(cells, subsets=True), -4 * FAR, FAR, out=cells), out=cells)
        moments = _sum_over_sets(cells, subsets=False)
        return observed @ terms - moments[0], observed - moments[sets], moments[unions]

    margins = pair_counts(sessions)
    shares = np.diag(margins[1, 1]) / visits

    def start(without: int | None) -> NDArray:
        dropped = None if without is None else (a[without - size - 1], b[without - size - 1])
        constant, main, pairs = _emptied(margins, dropped)
        odds = _log_odds(shares)
        return np.concatenate([[constant - np.logaddexp(0, odds).sum()], main + odds, pairs[a, b]])

    best, terms = estimate_terms(objective, start, visits, np.arange(len(sets)) > size, test)
    counts = counts[counts > 0]
    shared = visits * np.log(visits) - gammaln(counts + 1).sum()
    saturated = xlogy(counts, counts / visits).sum() - visits + shared
    independent = (xlogy(shares, shares) + xlogy(1 - shares, np.maximum(1 - shares, 0))).sum() - 1
    fit = visits * np.array([independent, best.value]) + shared
    n_terms = np.array([size + 1, len(sets)])
    criteria = pd.DataFrame(
        {
            "log_likelihood": fit,
            "terms": n_terms,
            "deviance": np.maximum(2 * (saturated - fit), 0),
            "df_residual": len(cells) - n_terms,
            "AIC": 2 * (n_terms - fit),
            "BIC": np.log(visits) * n_terms - 2 * fit,
        },
        index=pd.Index(["independence", "two-way"], name="model"),
    )
    pages = pd.Index(sessions.symbols, name="page")
    pairs = pd.DataFrame({"page_a": pages[a], "page_b": pages[b]})
    return LogLinear(
        sessions.symbols,
        float(terms["estimate"][0] + np.log(visits)),
        terms[1 : size + 1].set_axis(pages),
        pairs.join(terms[size + 1 :].reset_index(drop=True)),
        criteria,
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
    """
    visits, size = _checked(sessions, test, MAX_REGRESSION_PAGES, "A set of page regressions")
    seen = presence(sessions)
    first, kind = distinct_rows(seen.indices, seen.indptr)
    page_sets = seen[first].toarray()
    shares = np.bincount(kind, sessions.weights) / visits
    margins = pair_counts(sessions)
    pages = pd.Index(sessions.symbols, name="response")
    tables = []
    fits = []
    for page, response in enumerate(pages):
        value, terms = _regress(page_sets, shares, margins, page, visits, test)
        others = np.arange(size) != page
        names = pd.DataFrame({"response": response, "predictor": pages})
        tables.append(names.join(terms)[others])
        fits.append((terms["estimate"][page], visits * value, terms["se"].isna().any()))
    return PageRegressions(
        sessions.symbols,
        pd.concat(tables, ignore_index=True),
        pd.DataFrame(fits, pages, ["intercept", "log_likelihood", "separated"]),
    )


def _regress(
    page_sets: NDArray, shares: NDArray, margins: NDArray, page: int, visits: float, test: str
) -> tuple[float, pd.DataFrame]:
    """One regression. The intercept takes the place of the response among the columns."""
    design = page_sets.astype(float)
    sign = np.where(page_sets[:, page], 1.0, -1.0)
    design[:, page] = 1

    def objective(terms: NDArray) -> tuple[float, NDArray, NDArray]:
        log_fitted = log_expit(np.minimum(sign * (design @ terms), 4 * FAR))
        missed = -shares * np.expm1(log_fitted)
        scaled = design * np.sqrt(missed * np.exp(log_fitted))[:, None]
        return shares @ log_fitted, (sign * missed) @ design, scaled.T @ scaled

    def start(without: int | None) -> NDArray:
        _, main, pairs = _emptied(margins, None if without is None else (page, without))
        pairs[page, page] = main[page] + _log_odds(margins[1, 1, page, page] / visits)
        return pairs[page]

    tested = np.arange(design.shape[1]) != page
    best, terms = estimate_terms(objective, start, visits, tested, test)
    return best.value, terms


def _emptied(margins: NDArray, dropped: tuple | None) -> tuple[float, NDArray, NDArray]:
    """Log-linear terms under which the cells of every empty margin have almost no probability.

    The pair ``dropped`` gets no term. Starting there saves Newton's method many steps.
    """
    empty = (margins == 0) & ~np.eye(margins.shape[2], dtype=bool)
    always = np.diag(margins[0, 0]) == 0
    never = np.diag(margins[1, 1]) == 0
    empty &= np.outer(~always & ~never, ~always & ~never)
    if dropped:
        empty[:, :, dropped, dropped[::-1]] = False
    (neither, only_b), (only_a, both) = -FAR * empty
    return (
        neither.sum() / 2 - FAR * always.sum(),
        (only_a - neither).sum(axis=1) + FAR * always - FAR * never,
        both + neither - only_a - only_b,
    )


def _log_odds(shares: Any) -> Any:
    """Zero for a page in every visit or in none, which `_emptied` takes care of."""
    return logit(np.where((shares > 0) & (shares < 1 - 1e-12), shares, 0.5))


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


def _positive_terms(
    graph: Any,
    pages: tuple[Symbol, ...],
    terms: pd.DataFrame,
    ends: tuple[str, str],
    alpha: float,
    correction: str | None,
) -> Any:
    check_share("alpha", alpha)
    p_values = terms["p_value"].to_numpy()
    if correction is not None and len(terms):
        from statsmodels.stats.multitest import multipletests

        p_values = multipletests(p_values, alpha, correction)[1]
    graph.add_nodes_from(pages)
    for term in terms[(terms["estimate"] > 0) & (p_values < alpha)].to_dict("records"):
        graph.add_edge(term[ends[0]], term[ends[1]], **term)
    return graph
