import warnings
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.linalg import orth
from scipy.optimize import linprog
from scipy.special import expit

from clickstream_mhmm import Sequences
from clickstream_mhmm.explore import loglinear, odds_ratios, page_regressions


def visits(held, weights=None):
    rows = [np.flatnonzero(row).tolist() or [None] for row in held]
    return Sequences.from_lists(rows, range(len(held[0])), weights=weights)


def cells(pages):
    return np.array(list(product([0, 1], repeat=pages)))


def deviance_by_other_means(counts, pairs):
    """A linear program finds the cells that these margins allow; a GLM fits those."""
    held = cells(4)
    design = np.column_stack([np.ones(16), held, *(held[:, a] * held[:, b] for a, b in pairs)])
    # Unknowns: the part of each cell up to 1, the rest of it, and the scale of the margins.
    same_margins = np.column_stack([design.T, design.T, -design.T @ counts])
    bounds = [(0, 1)] * 16 + [(0, None)] * 17
    filled = linprog([-1] * 16 + [0] * 17, None, None, same_margins, 0 * design[0], bounds)
    possible = filled.x[:16] > 0.5
    basis = orth(design[possible])
    if basis.shape[1] == possible.sum():
        return 0
    with warnings.catch_warnings(action="ignore"):  # about a perfect fit
        return sm.GLM(np.array(counts)[possible], basis, sm.families.Poisson()).fit().deviance


def test_loglinear_equals_r(reference):
    r = reference("r_loglinear")
    sessions, two_way = visits(r["visits"]), r["all_two_way"]
    fit = loglinear(sessions)
    terms = pd.concat([fit.main_effects, fit.interactions])
    assert fit.intercept == pytest.approx(two_way["estimate"][0])
    for column in ("estimate", "se", "p_value"):
        np.testing.assert_allclose(terms[column], two_way[column][1:], rtol=1e-6)
    for model, expected in (("two-way", two_way), ("independence", r["independence"])):
        found = fit.criteria.loc[model, ["log_likelihood", "deviance", "df_residual", "AIC"]]
        keys = ("loglik", "deviance", "df_residual", "aic")
        assert found.tolist() == pytest.approx([expected[key] for key in keys])
    bic = -2 * two_way["loglik"] + 22 * np.log(600)
    assert fit.criteria.loc["two-way", "BIC"] == pytest.approx(bic)
    dropped = loglinear(sessions, "likelihood_ratio").interactions
    np.testing.assert_allclose(dropped["statistic"], two_way["drop_one_edge"]["lrt"], rtol=1e-6)
    for pair in odds_ratios(sessions).itertuples():
        assert pair.odds_ratio == pytest.approx(r["marginal_odds_ratio"][pair.page_a][pair.page_b])


def test_page_regressions_equal_r(reference):
    r = reference("r_loglinear")
    fit = page_regressions(visits(r["visits"]))
    for page, glm in enumerate(r["nodewise_logistic"]):
        terms = fit.coefficients[fit.coefficients["response"] == page]
        for column in ("estimate", "se", "p_value"):
            np.testing.assert_allclose(terms[column], glm[column][1:], rtol=1e-5)
        expected = [glm["estimate"][0], glm["loglik"], False]
        assert fit.fits.loc[page].tolist() == pytest.approx(expected)


@given(st.lists(st.sampled_from([0, 0, 0, 1, 2, 40]), min_size=16, max_size=16))
def test_sparse_tables_reach_the_limit_of_the_likelihood(counts):
    assume(any(counts[1:]))
    sessions, pairs = visits(cells(4), counts), list(combinations(range(4), 2))
    fit, deviance = loglinear(sessions, "likelihood_ratio"), deviance_by_other_means(counts, pairs)
    assert fit.criteria.loc["two-way", "deviance"] == pytest.approx(deviance, abs=1e-5)
    without_first = deviance_by_other_means(counts, pairs[1:])
    assert fit.interactions["statistic"][0] == pytest.approx(without_first - deviance, abs=1e-5)
    for terms in (fit.interactions, page_regressions(sessions).coefficients):
        assert terms["p_value"].between(0, 1).all()
        assert (np.isfinite(terms["estimate"]) == (terms["se"] < 1000)).all()


@pytest.fixture
def checkout():
    """Page 1 never comes without page 0, so one margin has an empty cell."""
    held = cells(4)
    counts = np.random.default_rng(1).integers(5, 60, 16) * (held[:, 1] <= held[:, 0])
    return held, counts


def test_an_empty_margin_gives_one_infinite_term_and_leaves_the_rest_exact(checkout):
    held, counts = checkout
    fit = loglinear(visits(held, counts))
    first, rest = fit.interactions.iloc[0], fit.interactions.iloc[1:]
    assert (first["estimate"], first["test"]) == (np.inf, "likelihood_ratio")
    assert fit.main_effects["estimate"][1] == -np.inf
    assert fit.graph().has_edge(0, 1)

    pairs, possible = list(combinations(range(4), 2)), counts > 0
    design = np.column_stack([np.ones(16), held, *(held[:, a] * held[:, b] for a, b in pairs[1:])])
    glm = sm.GLM(counts[possible], design[possible], sm.families.Poisson()).fit(tol=1e-13)
    np.testing.assert_allclose(rest[["estimate", "se"]].T, [glm.params[5:], glm.bse[5:]], rtol=1e-6)
    without = deviance_by_other_means(counts, pairs[1:])
    assert first["statistic"] == pytest.approx(without - glm.deviance)


def test_separation_gives_an_infinite_coefficient_and_leaves_the_rest_exact(checkout):
    held, counts = checkout
    fit = page_regressions(visits(held, counts))
    assert fit.fits["separated"].tolist() == [True, True, False, False]
    assert {(0, 1), (1, 0)} <= set(fit.graph().edges)
    terms = fit.coefficients[fit.coefficients["response"] == 1]

    def logit(rows):
        design = sm.add_constant(rows[:, 2:])
        return sm.GLM(rows[:, 1], design, sm.families.Binomial()).fit(tol=1e-13)

    rows = held.repeat(counts, axis=0)
    open_to_it = logit(rows[rows[:, 0] == 1])
    np.testing.assert_allclose(terms["estimate"], [np.inf, *open_to_it.params[1:]], rtol=1e-6)
    np.testing.assert_allclose(terms["se"][1:], open_to_it.bse[1:], rtol=1e-6)
    assert terms["statistic"].iloc[0] == pytest.approx(2 * (open_to_it.llf - logit(rows).llf))


def test_no_finite_maximum_although_every_margin_is_full():
    fit = loglinear(visits(cells(3), [0, 9, 5, 7, 8, 6, 4, 0]))
    assert (fit.interactions["estimate"] == -np.inf).all()
    assert fit.criteria.loc["two-way", "deviance"] == pytest.approx(0, abs=1e-8)


def test_a_page_in_every_visit_leaves_its_terms_open_and_the_others_alone():
    sessions = visits(cells(3), [0, 0, 0, 0, 40, 10, 10, 40])
    for terms in (loglinear(sessions).interactions, page_regressions(sessions).coefficients):
        involved = (terms.iloc[:, :2] == 0).any(axis=1)
        assert terms["estimate"][involved].isna().all()
        np.testing.assert_allclose(terms["estimate"][~involved], np.log(16))


def test_an_intercept_that_the_data_leave_open_is_not_called_infinite():
    # Page 0 is in every visit, so its coefficient can stand in for the others' intercepts.
    sessions = visits(cells(3), [0, 0, 0, 0, 40, 0, 10, 40])
    assert page_regressions(sessions).fits["intercept"][1:].isna().all()


def test_nineteen_pages_give_back_the_chain_that_made_them():
    rng = np.random.default_rng(0)
    held = rng.random((22_527, 19)) < 0.3
    for page in range(1, 19):
        held[:, page] = rng.random(len(held)) < expit(2 * held[:, page - 1] - 1.5)
    sessions, chain = visits(held), {(page, page + 1) for page in range(18)}
    fit = loglinear(sessions)
    terms = fit.interactions
    errors = (terms["estimate"] - 2 * (terms["page_b"] == terms["page_a"] + 1)) / terms["se"]
    assert errors.std() == pytest.approx(1, abs=0.15)
    assert set(fit.graph(0.01, "holm").edges) == chain < set(fit.graph().edges)
    arrows = page_regressions(sessions).graph(0.01, "holm")
    assert set(arrows.edges) == chain | {(b, a) for a, b in chain}


@pytest.mark.parametrize("fit, pages", [(loglinear, 23), (page_regressions, 51)])
def test_too_many_pages_are_refused(fit, pages):
    with pytest.raises(ValueError, match=f"at most {pages - 1} pages.*keep_pages"):
        fit(Sequences.from_lists([range(pages)]))


@pytest.mark.parametrize("fit", [loglinear, page_regressions])
def test_one_page_has_a_graph_without_edges(fit):
    graph = fit(Sequences.from_lists([["A"], [None]])).graph(correction="holm")
    assert (list(graph), list(graph.edges)) == (["A"], [])
