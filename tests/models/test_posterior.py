"""The posterior against what is exact: closed forms, enumeration, and calibration."""

import pickle
from functools import cache
from itertools import pairwise, product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import gammaln, logsumexp

import clickstream_mhmm as cm
from clickstream_mhmm.models.uncertainty.bootstrapping import parameter_values
from clickstream_mhmm.models.uncertainty.posterior import evidence
from clickstream_mhmm.models.uncertainty.posterior.density import Density
from clickstream_mhmm.models.uncertainty.posterior.hamiltonian import Chains
from clickstream_mhmm.models.uncertainty.posterior.labels import Labels
from clickstream_mhmm.support.parallel import progress_bar

PARTS = "initial", "transition", "emission"


def log_dirichlet_moment(counts, alpha):
    """log E[Π p^counts] under a symmetric Dirichlet on each row."""
    counts = np.atleast_2d(counts)
    total = alpha * counts.shape[1]
    rows = gammaln(total) - gammaln(total + counts.sum(axis=1))
    return rows.sum() + (gammaln(alpha + counts) - gammaln(alpha)).sum()


def steps_of(lists, n):
    """(n + 1, n) the moves from each page, and then the starts."""
    counts = np.zeros((n + 1, n))
    for session in lists:
        np.add.at(counts, ([n, *session[:-1]], session), 1)
    return counts


def by_each_reference(posterior):
    """The evidence from the prior and from a normal density, whichever would have been chosen."""
    given = *posterior._evidence_of.args[:3], progress_bar("", None, False, "")
    return evidence._from_prior(*given), evidence._from_normal(*given)


def assert_agrees(found, exact, most_error):
    assert found.error < most_error
    assert abs(found.log_value - exact) < 4 * found.error


def assert_mean(values, exact):
    """Within four standard errors, from the scatter of the eight chains' means."""
    means = pd.Series(values).groupby(np.arange(len(values)) * 8 // len(values)).mean()
    assert means.sem() < 0.03 * exact
    assert abs(means.mean() - exact) < 4 * means.sem()


@pytest.mark.parametrize("alpha", [0.2, 3.0])
def test_one_chain_has_its_closed_form(alpha):
    lists = [[0, 1, 1, 0], [0, 0, 2], [1, 0, 1, 3], [0, 1, 2, 0]] * 5  # nobody leaves page 3
    sessions = cm.Sequences.from_lists(lists[:4], weights=[5] * 4)
    posterior = cm.sample_posterior(cm.fit_mmm(sessions, 1), alpha, n_draws=400, level=0.8)
    counts = np.roll(steps_of(lists, 4), 1, axis=0)
    shapes = counts + alpha
    exact = stats.beta(shapes.ravel(), (shapes.sum(axis=1, keepdims=True) - shapes).ravel())
    table = posterior.table.iloc[1:]
    assert abs(exact.cdf(table.lower) - 0.1).max() < 0.04
    assert abs(exact.cdf(table.upper) - 0.9).max() < 0.04
    assert (abs(table["mean"] - exact.mean()) < 0.15 * exact.std()).all()
    for found in by_each_reference(posterior):
        assert_agrees(found, log_dirichlet_moment(counts, alpha), 0.5)


TINY = [[0, 0, 1], [2, 2], [0, 1], [2]]
START = cm.MHMM(
    [[0.6, 0.4], [0.3, 0.7]],
    [[[0.7, 0.3], [0.4, 0.6]], [[0.5, 0.5], [0.1, 0.9]]],
    [[[0.6, 0.3, 0.1], [0.1, 0.2, 0.7]], [[0.3, 0.5, 0.2], [0.2, 0.2, 0.6]]],
)
ONE_WAY = START.changed(transition=[[[0.7, 0.3], [0, 1]], START.transition[1]])


def enumerated(lists, sizes, alpha, tied=(), fixed=(), structural_zeros=None, **_):
    """The evidence as a sum over every assignment to clusters and every hidden path."""
    ways = [
        [(k, path) for k, s in enumerate(sizes) for path in product(range(s), repeat=len(session))]
        for session in lists
    ]

    @cache
    def moment(counts):
        return log_dirichlet_moment(counts, alpha)

    terms = []
    for choice in product(*ways):
        members = [0] * len(sizes)
        rows = {}
        for session, (k, path) in zip(lists, choice, strict=True):
            members[k] += 1
            events = [("initial", (), path[0], sizes[k])]
            events += [("transition", *move, sizes[k]) for move in pairwise(path)]
            events += [("emission", *shown, 3) for shown in zip(path, session, strict=True)]
            for part, row, column, width in events:
                rows.setdefault((part, k * (part not in tied), row), [0] * width)[column] += 1
        term = moment(tuple(members))
        for (part, k, row), counts in rows.items():
            if part in fixed:
                term += np.log(getattr(START, part)[k][row]) @ counts
            elif structural_zeros and (part, k, row) == ("transition", 0, 1):
                term += -np.inf if counts[0] else 0
            else:
                term += moment(tuple(counts))
        terms.append(term)
    return logsumexp(terms)


@pytest.mark.parametrize(
    ("sizes", "alpha", "options", "n_labellings"),
    [
        ((2, 2), 1.0, {}, 8),
        ((2, 1), 0.5, {}, 2),
        ((2, 2), 1.0, {"tied": ["emission"]}, 4),
        ((2, 2), 1.0, {"fixed": ["emission"], "init": START}, 1),
        ((2, 2), 1.0, {"structural_zeros": ONE_WAY}, 2),
    ],
)
def test_a_hidden_mixture_agrees_with_enumeration(sizes, alpha, options, n_labellings):
    fit = cm.fit_mhmm(cm.Sequences.from_lists(TINY), sizes, n_init=1, prior=1.5, **options)
    posterior = cm.sample_posterior(fit, alpha, n_draws=200)
    exact = enumerated(TINY, sizes, alpha, **options)
    assert np.exp(posterior._evidence_of.args[0].log_count) == pytest.approx(n_labellings)
    from_prior, from_normal = by_each_reference(posterior)
    assert_agrees(from_prior, exact, 0.25)
    assert_agrees(from_normal, exact, 0.8)

    # The chance that one more session shows page 2 alone is a ratio of two evidences.
    draws = posterior.draws
    chance = sum(
        draws["weight", k, "", ""] * draws["initial", k, s, ""] * draws["emission", k, s, 2]
        for k, size in enumerate(fit.model.n_states)
        for s in range(size)
    )
    assert_mean(chance, np.exp(enumerated([*TINY, [2]], sizes, alpha, **options) - exact))


@pytest.fixture(scope="module")
def apart():
    """Three chains, and sessions so long that no doubt is left about their clusters."""
    rng = np.random.default_rng(0)
    truth = cm.MMM(np.full((3, 3), 1 / 3), [np.roll(0.1 + 0.7 * np.eye(3), k, 1) for k in range(3)])
    sessions = truth.sample([60] * 60, rng)
    fit = cm.fit_mmm(sessions, init=truth).renamed(clusters=["stay", "next", "last"])
    return fit, cm.sample_posterior(fit, n_draws=300)


def test_the_evidence_counts_every_labelling_of_clusters_that_are_far_apart(apart):
    fit, posterior = apart
    clusters = fit.sessions.covariates["cluster"].to_numpy()
    lists = fit.sessions.codes.reshape(60, -1)
    exact = np.log(6) + log_dirichlet_moment(np.bincount(clusters), 1)
    exact += sum(log_dirichlet_moment(steps_of(lists[clusters == k], 3), 1) for k in range(3))
    found = evidence.Evidence(posterior.log_evidence_error, posterior.log_evidence)
    assert_agrees(found, exact, 0.2)


def test_draws_have_the_labels_of_the_fit_and_of_its_bootstrap(apart):
    fit, posterior = apart
    resampled = fit.bootstrap(8).table
    assert posterior.table.index.equals(resampled.index)
    assert (abs(posterior.table["mean"] - resampled.estimate) < 1.5 * posterior.table.sd).all()
    assert posterior.table.r_hat.max() < 1.03


def test_switched_labels_are_put_back():
    fit = cm.fit_mhmm(START.sample([10] * 200, 0), init=START, max_iter=0, tol=0)
    batch, point = fit.in_engine()
    density = Density(batch, point, dict.fromkeys([*PARTS, "cluster_weights"], 1.0))
    labels = Labels(density, np.random.default_rng(0).normal(size=(8, density.size)))
    flips = [0, 1], [1, 0]
    points = [batch.reordered(point, order, own) for order, *own in product(flips, repeat=3)]
    models = [fit.training.model_at(batch, own) for own in points]
    scores = [model.score(fit.sessions) for model in models]
    assert scores == pytest.approx([fit.log_likelihood] * 8)
    x = density.coordinates(np.array(points))
    assert labels.are_in_order(x).tolist() == [True] + [False] * 7
    np.testing.assert_allclose(labels.reordered(x, labels.orders(x)), x[[0] * 8], atol=1e-12)


def test_simulation_based_calibration():
    """Given data from a draw of the prior, that draw is one more from the posterior."""
    rng = np.random.default_rng(0)

    def traits(weights, initial, transition, emission):
        """Of (..., K, ...) parameters; none depends on the labels."""
        first = np.einsum("...k,...ks,...ksr->...r", weights, initial, emission)
        twice = np.einsum(
            "...k,...ks,...ksr,...kst,...ktr->...", weights, initial, emission, transition, emission
        )
        purity = np.einsum("...k,...ksr->...", weights, emission**2)
        return np.stack([first[..., 0], twice, purity, (weights**2).sum(axis=-1)], axis=-1)

    ranks = []
    shapes = (2,), (2, 2), (2, 2, 2), (2, 2, 3)
    for _ in range(50):
        truth = [rng.dirichlet([0.7] * shape[-1], shape[:-1]) for shape in shapes]
        sessions = cm.MHMM(*truth[1:], truth[0]).sample([4] * 15, rng)
        fit = cm.fit_mhmm(sessions, (2, 2), n_init=1, max_iter=20, tol=0, random_state=rng)
        draws = cm.sample_posterior(fit, 0.7, n_draws=20, random_state=rng).draws.iloc[9::10]
        drawn = [
            draws.xs(name, axis=1).to_numpy().reshape(16, *shape)
            for name, shape in zip(["weight", *PARTS], shapes, strict=True)
        ]
        ranks.append((traits(*drawn) < traits(*truth)).sum(axis=0))
    uniform = (np.array(ranks) + rng.random((50, 4))) / 17
    # The second test is of the ranks' distance from the middle: intervals too wide or too narrow.
    for values in uniform, abs(2 * uniform - 1):
        assert stats.kstest(values, "uniform").pvalue.min() > 0.002


def rich_fit(hidden, **options):
    """Back, a channel, exits, stays and covariates, all at once."""
    rng = np.random.default_rng(1)
    s = 2 if hidden else 3
    emission = {"emission": rng.dirichlet([2] * 3, (2, s))} if hidden else {}
    table = pd.DataFrame({"age": rng.normal(40, 9, 40), "device": ["PC", "phone"] * 20})
    truth = (cm.MHMM if hidden else cm.MMM)(
        rng.dirichlet([2] * s, 2),
        rng.dirichlet([2] * s, (2, s)),
        **emission,
        coefficients=[[0, -2], [0, 0.05], [0, 1]],
        covariates=table,
        back=[0.1, 0.3],
        channels={"tool": rng.dirichlet([2] * 2, (2, s))},
        exits=rng.uniform(0.1, 0.3, (2, s)),
        stays=np.stack([rng.uniform(5, 60, (2, s)), rng.uniform(0.5, 1, (2, s))], axis=-1),
    )
    fit = cm.fit_mhmm if hidden else cm.fit_mmm
    return fit(truth.sample(40, rng, table), init=truth, max_iter=5, tol=0, **options)


@pytest.mark.parametrize("hidden", [False, True])
@pytest.mark.parametrize("tied", [[], ["stays", "back"]])
def test_the_density_of_every_family_is_the_likelihood_times_the_stated_prior(hidden, tied):
    fit = rich_fit(hidden, tied=tied)
    batch, point = fit.in_engine()
    alpha = {"initial": 2, "transition": 0.5, "back": 3, "channels": 1.5, "exits": 0.8}
    alpha |= {"cluster_weights": 4} | ({"emission": 1.2} if hidden else {})
    density = Density(batch, point, alpha)
    assert density.size == fit.df
    rng = np.random.default_rng(0)
    x = density.coordinates(point[None]) + rng.normal(0, 0.2, (8, density.size))
    value, gradient = density(x)

    def dirichlet(rows, part):
        """By the log-odds, whose Jacobian is the product of the row."""
        rows = np.reshape(rows, (-1, np.shape(rows)[-1]))
        given = stats.dirichlet([alpha[part]] * rows.shape[1])
        return given.logpdf(rows.T).sum() + np.log(rows).sum()

    at = density.points(x)[0]
    model = fit.training.model_at(batch, at)
    own = slice(1 if tied else None)
    intercept, *slopes = np.diff(batch.gamma(at), axis=0)[0]
    expected = model.score(fit.sessions) + stats.norm(0, 2.5).logpdf(slopes).sum()
    expected += stats.norm([np.log(60), 0], [2.5, 1]).logpdf(np.log(model.stays[own])).sum()
    expected += sum(dirichlet(getattr(model, part), part) for part in PARTS[: 2 + hidden])
    expected += dirichlet(model.channels["tool"], "channels")
    chances = model.back[own], np.array(model.exits), stats.logistic.cdf(intercept)
    for part, chance in zip(["back", "exits", "cluster_weights"], chances, strict=True):
        expected += dirichlet(np.stack([chance, 1 - chance], axis=-1), part)
    assert value[0] == pytest.approx(expected, abs=1e-7)

    step = rng.normal(0, 1e-6, x.shape)
    change = (density(x + step)[0] - density(x - step)[0]) / 2
    np.testing.assert_allclose(change, (gradient * step).sum(axis=1), 1e-4, 1e-10)


@pytest.mark.parametrize("hidden", [False, True])
def test_a_row_of_draws_is_a_whole_model(hidden):
    fit = rich_fit(hidden, fixed=["exits"])
    posterior = cm.sample_posterior(fit, n_draws=20)
    labels, _, draws = posterior._evidence_of.args[:3]
    model = fit.training.model_at(labels.batch, labels.density.points(draws[7])[2])
    np.testing.assert_allclose(posterior.draws.loc[2, 7], parameter_values(model), 1e-9)
    exits = posterior.table.xs("exit")
    np.testing.assert_allclose(exits["mean"], np.ravel(fit.model.exits))
    assert exits.r_hat.isna().all()


def test_slopes_have_one_prior_whichever_cluster_is_the_baseline():
    """With one page the sessions say nothing, so the evidence is 1 and the draws are the prior."""
    sessions = cm.Sequences.from_lists([[0]] * 4, covariates={"device": ["PC", "phone"] * 2})
    posterior = cm.sample_posterior(cm.fit_mmm(sessions, 3, covariates="device"), n_draws=400)
    slopes = posterior.draws.xs("device[phone]", axis=1, level="row").to_numpy()
    gaps = np.column_stack([slopes, slopes[:, 0] - slopes[:, 1]])
    assert_mean((gaps**2).mean(axis=1), 2.5**2)
    for found in by_each_reference(posterior):
        assert abs(found.log_value) < 0.01 + 4 * found.error < 1


def test_the_summary_says_when_chains_find_different_explanations():
    """Three kinds of session in two clusters: any two of them can be merged."""
    sessions = cm.Sequences.from_lists(
        [[0, 0] * 9, [0, 1] * 9, [1, 1] * 9, [2, 2] * 9, [2, 3] * 9, [3, 3] * 9], weights=[20] * 6
    )
    fit = cm.fit_mmm(sessions, 2)
    assert "The chains disagree" in repr(cm.sample_posterior(fit, n_draws=200).summary())


def test_a_chain_in_a_poor_mode_is_recalled_and_one_in_a_rival_mode_is_not():
    x = np.random.default_rng(0).normal(size=(8, 50))
    depths = np.array([0, 0, 0, 0, 0, 0, 5, 60])
    heights = -(x**2).sum(axis=1) / 2 - depths
    chains = Chains(x, x, None)
    chains.recall_strays(lambda _: (heights, None))
    np.testing.assert_array_equal(chains.x, x[[*range(7), heights.argmax()]])


def test_the_summary_leaves_a_good_sample_alone_and_a_seed_repeats_it():
    fit = cm.fit_mmm(cm.Sequences.from_lists([["a", "b"]] * 30 + [["a", "a"]] * 10), 1)
    posterior = cm.sample_posterior(fit)
    assert len(posterior.summary().lines) == 2
    assert "r_hat" in posterior._repr_html_()
    assert pickle.loads(pickle.dumps(posterior)).log_evidence == posterior.log_evidence
    first, again, other = (cm.sample_posterior(fit, n_draws=20, random_state=s) for s in (1, 1, 2))
    assert first.draws.equals(again.draws)
    assert not first.draws.equals(other.draws)
    assert "Raise n_draws" in repr(first)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_takes_the_draws(apart):
    import arviz

    posterior = apart[1]
    theirs = arviz.summary(posterior.to_arviz(), round_to="none").loc["transition[next, 0, 1]"]
    ours = posterior.table.loc["transition", "next", 0, 1]
    names = ["mean", "r_hat", "ess_bulk"]
    np.testing.assert_allclose(theirs[names].astype(float), ours[names], 1e-6)


@pytest.mark.parametrize(
    ("weights", "n_pages", "options", "message"),
    [
        ([0.5, 1.2], 2, {}, "survey weights.*bootstrap"),
        (None, 50, {}, "1 to 2,000 free parameters, and this fit has 2,499"),
        (None, 1, {}, "this fit has 0"),
        (None, 2, {"prior": 0}, "0.01 or more"),
        (None, 2, {"prior": np.nan}, "0.01 or more"),
        (None, 2, {"prior": {"emission": 2}}, "'transition'.*got 'emission'"),
        (None, 2, {"n_draws": 5}, "n_draws"),
        (None, 2, {"level": 95}, "level"),
    ],
)
def test_refusals_name_their_cause(weights, n_pages, options, message):
    fit = cm.fit_mmm(cm.Sequences.from_lists([range(n_pages), [0]], weights=weights), 1)
    with pytest.raises(ValueError, match=message):
        cm.sample_posterior(fit, **options)


def test_a_model_is_not_a_fit():
    with pytest.raises(TypeError, match="Expected a fit"):
        cm.sample_posterior(START)
