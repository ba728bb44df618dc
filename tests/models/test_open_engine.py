"""The E-step for a user's own EM, and parts that are fixed or tied."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_cases import FEATURES, every_path, random_model, random_sessions
from numpy.testing import assert_allclose, assert_array_equal

import clickstream_mhmm as cm
from clickstream_mhmm import textbook

sizes = st.lists(st.integers(1, 3), min_size=1, max_size=3)
PLAIN = {"tol": 0, "accelerate": False}


def assert_same(ours, theirs):
    for part, other in zip(ours, theirs, strict=True):
        for a, b in zip(part, other, strict=True):
            assert_allclose(a, b, atol=1e-9)


@given(st.integers(0, 999), sizes, st.booleans(), st.sampled_from([0, 0.3]))
def test_expected_counts_are_the_textbooks(seed, n_states, hidden, missing):
    rng = np.random.default_rng(seed)
    sessions = random_sessions(rng, 6, 3, 5, missing).with_weights(rng.integers(1, 3, 6))
    rows = sessions[np.arange(6).repeat(sessions.weights.astype(int))].to_lists()
    for _ in range(2):  # the second model finds the first one's engine
        model = random_model(rng, n_states, 3, hidden)
        counts, log_likelihood = model.expected_counts(sessions)
        slow, total = textbook.e_step(rows, model)
        assert_same(counts, slow)
        assert log_likelihood == pytest.approx(total)


@given(st.integers(0, 999), st.booleans(), st.booleans(), st.sets(st.sampled_from(FEATURES)))
def test_expected_counts_of_every_family_equal_sums_over_paths(seed, hidden, covariates, features):
    rng = np.random.default_rng(seed)
    sessions = random_sessions(rng, 4, 3, 4)
    for _ in range(2):
        model = random_model(rng, [2, 1], 3, hidden, covariates, features)
        counts, log_likelihood = model.expected_counts(sessions)
        starts, exits = ([np.zeros(n) for n in model.n_states] for _ in range(2))
        shown = [np.zeros(table.shape) for table in model.emission]
        total = 0
        cases = every_path(model, sessions), sessions.weights, sessions.to_lists()
        for joint, weight, row in zip(*cases, strict=True):
            total += weight * np.log(sum(joint.values()))
            for (k, path), chance in joint.items():
                share = weight * chance / sum(joint.values())
                starts[k][path[0]] += share
                exits[k][path[-1]] += share
                for state, symbol in zip(path, row, strict=True):
                    shown[k][state, symbol] += share * (symbol is not None)
        assert log_likelihood == pytest.approx(total)
        assert_same([counts.initial, counts.cluster_weights], [starts, list(map(sum, starts))])
        if not (hidden and "back" in features):  # a return by Back is no emission
            assert_same([counts.emission], [shown])
        if "exits" in features:
            assert_same([[table[:, 1] for table in counts.further["exits"]]], [exits])


@pytest.mark.parametrize("hidden", [True, False])
def test_further_counts_give_the_engines_next_step(hidden):
    rng = np.random.default_rng(1)
    sessions = random_sessions(rng, 40, 3, 8)
    model = random_model(rng, [2, 3], 3, hidden, features=FEATURES)
    counts = model.expected_counts(sessions)[0]
    fit = cm.fit_mhmm if hidden else cm.fit_mmm
    after = fit(sessions, init=model, max_iter=1, **PLAIN).model
    further = counts.further
    assert_allclose([own[:, 1].sum() / own.sum() for own in further["back"]], after.back)
    shares = [own / own.sum(axis=1, keepdims=True) for own in further["colour"]]
    assert_same(
        [shares, textbook.m_step(counts).transition], [after.channels["colour"], after.transition]
    )
    timed = ~np.isnan(sessions.stays)
    seen = np.histogram(
        sessions.stays[timed],
        further["stay_edges"].round(9),
        weights=sessions.weight_of_click[timed],
    )
    assert_allclose(np.vstack(further["stays"]).sum(axis=0), seen[0], atol=1e-9)


def test_expected_counts_follow_the_models_labels_and_refuse_the_impossible():
    sessions = cm.Sequences.from_lists([["a", "b", "b"], ["b", "a"]])
    for symbols, starts in ("ab", [1, 1]), ("ba", [1, 1]), ("cab", [0, 1, 1]):
        n = len(symbols)
        model = cm.MMM([np.ones(n) / n], [np.ones((n, n)) / n], symbols=symbols)
        counts = model.expected_counts(sessions)[0]
        assert_allclose(counts.initial[0], starts)
        assert counts.transition[0][symbols.index("b"), symbols.index("b")] == pytest.approx(1)
    with pytest.raises(ValueError, match="probability zero"):
        cm.MMM([[1, 0]], [np.eye(2)], symbols="ab").expected_counts(sessions)
    with pytest.raises(ValueError, match="no session"):
        model.expected_counts(sessions.with_weights([0, 0]))


def constrained_step(rows, model, fixed, tied):
    counts = textbook.e_step(rows, model)[0]
    pooled = {part: [sum(getattr(counts, part))] * len(counts.initial) for part in tied}
    held = {part: getattr(model, part) for part in fixed}
    return textbook.m_step(counts._replace(**pooled))._replace(**held)


@given(st.integers(0, 999), st.booleans(), st.data())
def test_constrained_em_is_the_textbooks_with_counts_pooled_and_parts_held(seed, hidden, data):
    parts = ["initial", "transition", *["emission"] * hidden]
    tied = data.draw(st.sets(st.sampled_from(parts)))
    fixed = data.draw(st.sets(st.sampled_from([*parts, "cluster_weights"]))) - tied
    rng = np.random.default_rng(seed)
    sessions = random_sessions(rng, 12, 3, 8).with_weights(np.ones(12))
    start = random_model(rng, [2, 2, 2], 3, hidden)
    slow = start = start.changed(**{part: [getattr(start, part)[0]] * 3 for part in tied})
    for _ in range(3):
        slow = constrained_step(sessions.to_lists(), slow, fixed, tied)
    fit = cm.fit_mhmm if hidden else cm.fit_mmm
    fast = fit(sessions, init=start, fixed=sorted(fixed), tied=sorted(tied), max_iter=3, **PLAIN)
    assert_same([getattr(fast.model, name) for name in slow._fields], slow)


# Of one cluster with two states, three pages, and channels of two and three labels.
FREE = {
    "initial": 1,
    "transition": 2,
    "emission": 4,
    "back": 1,
    "channels": 6,
    "exits": 2,
    "stays": 4,
}


def values(model, part):
    found = getattr(model, part)
    return np.concatenate(list(found.values()), axis=2) if part == "channels" else np.array(found)


@pytest.mark.parametrize("part", FREE)
def test_each_part_can_be_fixed_or_tied(part):
    rng = np.random.default_rng(2)
    sessions = random_sessions(rng, 60, 3, 8)
    start = random_model(rng, [2, 2], 3, features=FEATURES)
    every = 2 * sum(FREE.values()) + 1
    fixed = cm.fit_mhmm(sessions, init=start, fixed=part, n_init=3, max_iter=6, tol=0)
    assert_allclose(values(fixed.model, part), values(start, part), rtol=1e-14)
    assert fixed.df == every - 2 * FREE[part]
    tied = cm.fit_mhmm(sessions, init=start, tied=part, n_init=3, max_iter=6, tol=0)
    assert_array_equal(*values(tied.model, part))
    assert tied.df == every - FREE[part]
    for fit in fixed, tied:
        assert fit.log_likelihood == pytest.approx(fit.model.score(sessions))
        assert fit.criteria["AIC"] == pytest.approx(
            2 * fit.df - 2 * fit.log_likelihood / sessions.weights.mean()
        )
        for other in FREE.keys() - {part}:
            assert not np.allclose(values(fit.model, other), values(start, other))
            assert not np.allclose(*values(fit.model, other))


@pytest.fixture(scope="module")
def site():
    emission = [[0.8, 0.15, 0.05], [0.1, 0.2, 0.7]]
    truth = cm.MHMM(
        [[0.8, 0.2], [0.3, 0.7]],
        [[[0.9, 0.1], [0.2, 0.8]], [[0.3, 0.7], [0.6, 0.4]]],
        [emission, emission],
        coefficients=[[0, -0.5], [0, 1]],
        covariates={"device": ["PC", "mobile"]},
    )
    return truth, truth.sample([8] * 1500, 0, {"device": np.tile(["PC", "mobile"], 750)})


def test_the_search_finds_a_tied_model_and_keeps_its_states_in_step(site):
    truth, sessions = site
    fit = cm.fit_mhmm(sessions, (2, 2), covariates="device", tied=["emission"])
    assert (
        fit.log_likelihood
        > cm.fit_mhmm(sessions, init=truth, tied="emission").log_likelihood - 0.01
    )
    assert_array_equal(*fit.model.emission)
    assert fit.df == 2 * 3 + 4 + 2


def test_a_tied_part_gets_its_prior_once():
    sessions = cm.Sequences.from_lists([[0, 0]] * 3 + [[1, 1]])
    fit = cm.fit_mmm(sessions, 2, tied="initial", prior=3)
    assert_allclose(fit.model.initial, [[5 / 8, 3 / 8]] * 2)


@pytest.mark.parametrize("kind", ["fixed", "tied"])
def test_standard_errors_come_from_the_constrained_likelihood(site, kind):
    from scipy.special import softmax
    from statsmodels.tools.numdiff import approx_hess

    truth, sessions = site
    fit = cm.fit_mhmm(sessions, init=truth, **{kind: "emission"})
    model = fit.model
    free = [model.initial, model.transition, *[model.emission[0]] * (kind == "tied")]
    odds = [np.log(np.array(p)[..., 1:] / np.array(p)[..., :1]) for p in free]

    def log_likelihood(x):
        slopes, *rest = np.split(x, np.cumsum([2, *(part.size for part in odds)])[:-1])
        rest = (own.reshape(part.shape) for own, part in zip(rest, odds, strict=True))
        initial, transition, *shared = (
            softmax(np.insert(own, 0, 0, axis=-1), axis=-1) for own in rest
        )
        return model.changed(
            initial=initial,
            transition=transition,
            emission=shared * 2 or model.emission,
            coefficients=np.column_stack([[0, 0], slopes]),
        ).score(sessions)

    at = np.concatenate([model.coefficients[1], *map(np.ravel, odds)])
    assert len(at) == fit.df
    errors = np.sqrt(np.linalg.inv(-approx_hess(at, log_likelihood)).diagonal()[:2])
    assert_allclose(fit.coefficient_table().standard_error, errors, rtol=2e-3)


def test_refits_keep_the_constraints(site):
    truth, sessions = site
    fit = cm.fit_mhmm(
        sessions[:400], init=truth, fixed=["initial", "coefficients"], tied="emission"
    )
    assert list(fit.coefficient_table().note) == ["fixed"] * 2
    assert "fixed: initial and coefficients; tied: emission" in str(fit.summary())
    drawn = fit.bootstrap(8).table
    assert drawn.loc[["initial", "coefficient"]].standard_error.max() < 1e-12
    assert drawn.loc["transition"].standard_error.min() > 1e-3
    assert_allclose(*drawn.loc["emission"].standard_error.to_numpy().reshape(2, -1))
    # With nothing left to learn, a held-out session is as likely as one that was fitted.
    parts = ["initial", "transition", "emission", "coefficients"]
    known = cm.fit_mhmm(sessions[:400], init=truth, fixed=parts)
    assert known.df == 0
    assert cm.cross_validate(known) == pytest.approx(truth.score(sessions[:400]))


def test_structural_zeros_count_once_in_a_tied_part_and_not_in_a_fixed_one(site):
    truth, sessions = site
    start = truth.changed(emission=[[[0.8, 0.2, 0], [0.1, 0.2, 0.7]]] * 2)
    options = {"init": start, "structural_zeros": start, "tol": 1e-5}
    assert cm.fit_mhmm(sessions, **options).df == 8 + 6
    assert cm.fit_mhmm(sessions, tied="emission", **options).df == 8 + 3
    assert cm.fit_mhmm(sessions, fixed="emission", **options).df == 8
    uneven = start.changed(emission=[start.emission[0], truth.emission[1]])
    with pytest.raises(ValueError, match="same zeros"):
        cm.fit_mhmm(sessions, structural_zeros=uneven, tied="emission")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed": "emission"}, "Give a model as init"),
        ({"tied": "emissions"}, "tied part must be one of 'initial', 'transition', 'emission';"),
        ({"tied": "back"}, "got 'back'"),
        ({"tied": "initial", "fixed": "initial"}, "got 'initial'"),
        ({"tied": "emission", "n_states": (2, 3)}, "as many states"),
    ],
)
def test_constraints_that_cannot_hold_are_refused(site, options, message):
    with pytest.raises(ValueError, match=message):
        cm.fit_mhmm(site[1], **{"n_states": (2, 2)} | options)
