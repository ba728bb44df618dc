"""The search for the best fit, alone and over a grid."""

import signal
import sys
import threading
import time
from itertools import permutations

import numpy as np
import pytest
from numba.core import config

import clickstream_mhmm as cm
from clickstream_mhmm.models.criteria import CRITERIA
from clickstream_mhmm.thesis.site_like import random_model, random_sessions


def simulate(seed, n_states, n, **options):
    rng = np.random.default_rng(seed)
    truth = random_model(n_states, 8, rng, **options)
    return truth, random_sessions(truth, n, rng)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("hidden", [True, False])
def test_the_default_search_reaches_the_optimum_near_the_truth(seed, hidden):
    truth, sessions = simulate(seed, (4, 2, 3, 4), 2000, hidden=hidden, with_covariates=seed % 2)
    fit, size = (cm.fit_mhmm, (4, 2, 3, 4)) if hidden else (cm.fit_mmm, 4)
    found = fit(sessions, size, covariates=list(truth.design.levels))
    assert found.log_likelihood > fit(sessions, init=truth).log_likelihood - 1
    near = found.starts.log_likelihood >= found.log_likelihood - 1
    assert found.starts.agrees.tolist() == near.tolist() and 1 < near.sum() < len(near)
    assert found.starts.log_likelihood[0] == found.log_likelihood


def test_labels_do_not_depend_on_the_seed_or_the_order_of_the_states_asked_for():
    _, sessions = simulate(0, (2, 3), 2000)
    a, b = cm.fit_mhmm(sessions, (2, 3)).model, cm.fit_mhmm(sessions, (3, 2), random_state=1).model
    assert a.cluster_weights[0] > a.cluster_weights[1]
    np.testing.assert_allclose(np.vstack(a.emission), np.vstack(b.emission), atol=0.01)


def test_threads_do_not_change_the_result(monkeypatch):
    _, sessions = simulate(1, (2, 3), 1500)
    results = []
    for n_threads in 1, 3:
        monkeypatch.setattr(config, "NUMBA_NUM_THREADS", n_threads)
        grid = cm.select_mhmm(sessions, [1, 2], [2, 3])
        results.append((cm.fit_mhmm(sessions, (3, 3)).starts, grid.table))
    assert all(a.equals(b) for a, b in zip(*results, strict=True))


@pytest.fixture(scope="module")
def selection():
    return cm.select_mhmm(simulate(2, (2, 3), 3000)[1], range(1, 4), range(2, 5))


def test_a_grid_finds_the_truth_and_says_so(selection):
    assert len(selection.table) == 3 + 6 + 10
    assert selection.best is selection.fits[3, 2]
    assert selection.plausible_clusters == (2,)
    assert not selection.at_edge
    assert "2 clusters" in selection.verdict
    for name in CRITERIA:
        # A candidate that becomes the choice gets the full search, which moves its fit a little.
        found = selection.by(name.lower()).best.criteria[name]
        assert found == pytest.approx(selection.table[name].min(), abs=1)


@pytest.mark.parametrize("max_iter", [1, 4, 5000])
def test_a_larger_model_is_never_less_likely(max_iter):
    _, sessions = simulate(3, (2, 2), 300, with_covariates=True)
    options = {"covariates": "region", "max_iter": max_iter}
    grid = cm.select_mhmm(sessions, [1, 2, 3], [1, 2, 4], **options)
    scores = {states: fit.model.score(sessions) for states, fit in grid.fits.items()}
    for small, large in permutations(scores, 2):
        if any(all(np.less_equal(small, part)) for part in permutations(large, len(small))):
            assert scores[large] > scores[small] - 1e-8
    chains = cm.select_mmm(sessions, range(1, 6), **options).table.sort_values("n_clusters")
    assert np.diff(chains.log_likelihood).min() > -1e-8


def test_a_choice_at_the_edge_is_named():
    narrow = cm.select_mhmm(simulate(2, (3, 3, 3), 2000)[1], [1, 2], [1, 2])
    assert narrow.at_edge
    assert "the most clusters and the most states" in narrow.verdict


def test_few_sessions_leave_several_sizes_plausible():
    _, sessions = simulate(4, (2, 2, 2, 2), 150, sharpness=(0.3, 0.4))
    unsure = cm.select_mhmm(sessions, range(1, 5), [2])
    assert len(unsure.plausible_clusters) > 1
    assert "cannot decide" in unsure.verdict


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"criterion": "DIC"}, "no criterion 'DIC'"),
        ({"n_clusters": range(1, 30), "n_states": range(1, 30)}, "limit of 1,000"),
        ({"n_clusters": []}, "n_clusters takes whole numbers"),
    ],
)
def test_a_bad_grid_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        cm.select_mhmm(cm.Sequences.from_lists([[0, 1]]), **options)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal to a thread")
def test_an_interrupt_ends_a_search_that_would_never_end():
    _, sessions = simulate(0, (3, 3), 3000)
    before = set(threading.enumerate())

    def interrupt():
        while not any("ThreadPool" in t.name for t in set(threading.enumerate()) - before):
            time.sleep(0.01)
        time.sleep(0.05)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(config, "NUMBA_NUM_THREADS", 2)
        cm.fit_mhmm(sessions, (3, 3), n_init=16, tol=0, max_iter=10**12)
    for thread in set(threading.enumerate()) - before:
        if "ThreadPool" in thread.name:
            thread.join()  # one that went on searching would run into the time limit
            assert not thread.is_alive()


@pytest.mark.parametrize("n_symbols", [2, 4])
def test_noise_gets_one_cluster_even_where_clusters_are_cheap(n_symbols):
    noise = cm.Sequences.from_lists(np.random.default_rng(0).integers(n_symbols, size=(200, 6)))
    assert cm.select_mhmm(noise, range(1, 9), [1, 2]).best.model.n_clusters == 1
    assert cm.select_mmm(noise, range(1, 9)).best.model.n_clusters == 1


def test_the_picture_of_criteria_rings_each_choice(selection):
    panels = cm.plots.criteria(selection).axes
    for ax, (name, choice) in zip(panels, selection.choices.iterrows(), strict=True):
        assert ax.get_title("left").startswith(name)
        assert ax.collections[-1].get_offsets().tolist() == [[choice.df, 0]]


def test_the_fit_check_tells_a_good_model_from_a_poor_one(selection):
    def distance_from_the_diagonal(fit):
        observed, simulated = cm.plots.fit_check(fit).axes[1].collections[0].get_offsets().T
        return abs(observed - simulated).mean()

    poor = cm.fit_hmm(selection.best.sessions, 1)
    assert distance_from_the_diagonal(selection.best) < distance_from_the_diagonal(poor) / 2
