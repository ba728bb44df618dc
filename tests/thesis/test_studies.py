"""The Monte Carlo machinery: its scoring, its saved work, and its runs on a Dask cluster."""

import json
import math
import subprocess
import sys
import time
from itertools import permutations
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import clickstream_mhmm as cm
from clickstream_mhmm.support.parallel import connect
from clickstream_mhmm.thesis import monte_carlo, printed, readings, resumable, scoring

SMALL = {"sizes": (60,), "lengths": (10,), "n_candidates": 12, "max_iter": 15}
structures = st.lists(st.integers(2, 6), min_size=1, max_size=4)


@pytest.fixture(scope="module")
def fits(tmp_path_factory):
    return monte_carlo.run_study(tmp_path_factory.mktemp("study"), 4, **SMALL)


def saved(folder):
    return {file: file.stat().st_mtime_ns for file in folder.rglob("[!.]*.json")}


def wait_for_a_saved_result(folder, process):
    while not saved(folder):
        assert process.poll() is None
        time.sleep(0.005)


@given(structures, structures)
def test_success_is_the_best_distance_over_all_pairings(chosen, true):
    distances = [
        sum(abs(a - b) for a, b in zip(p, true, strict=False)) for p in permutations(chosen)
    ]
    assert scoring.is_success(chosen, true) == (len(chosen) == len(true) and min(distances) < 3)


def test_the_true_models_are_those_of_table_4_2():
    models = monte_carlo.true_models()
    assert models["O2"].n_states == (3, 4)
    assert models["O7"].n_states == (2, 3, 4, 2, 4, 3, 4)


def test_each_list_has_the_truth_and_the_candidates_that_it_names(fits):
    fits = scoring.judged(fits)
    lists = {name: readings.fits_of(fits, candidates=name) for name in readings.CANDIDATES}
    for place, rows in lists["all"].groupby(monte_carlo.DATA_SET):
        truth = sorted(monte_carlo.true_models()[place[2]].n_states)
        assert len(rows) == 12 and list(rows.n_states.iloc[0]) == truth
        distance = (rows.n_clusters - len(truth)).abs()
        kept = {name: rows.index.isin(one.index) for name, one in lists.items()}
        nearest = kept["nearest ten"]
        assert nearest[0] and nearest.sum() == 10
        assert distance[nearest].max() <= distance[~nearest].min()
        for most in 1, 2:
            near = [i for i, steps in enumerate(distance) if steps <= most]
            assert kept[f"K within {most}"].nonzero()[0].tolist() == near[:10]


def test_a_true_start_replaces_only_the_fit_of_the_true_structure(fits):
    fits = scoring.judged(fits)
    one, true = (
        readings.fits_of(fits, search).set_index([*monte_carlo.DATA_SET, "candidate"]).sort_index()
        for search in ("one start", "true start")
    )
    differs = one.log_likelihood != true.log_likelihood
    assert differs.tolist() == (one.index.get_level_values("candidate") == 0).tolist()


def test_every_reading_agrees_with_a_plain_loop_over_the_compact_rows(fits, tmp_path):
    monte_carlo.compact(fits).to_csv(file := tmp_path / "fits.csv.xz", index=False)
    table = readings.readings_table(
        readings.choices_by_reading(scoring.judged(monte_carlo.read_fits(file)))
    )
    assert len(table) == 1 + 2 * 3 * 4
    for name, sign in ("ICL_BIC", 1), ("ICL_BIC, other sign", -1):

        def icl(fit, sign=sign):
            entropy = fit.cluster_entropy + sign * fit.state_entropy
            return -2 * fit.log_likelihood + fit.df * math.log(600) + 2 * entropy

        used = fits[(fits.search == "one start") & fits.nearest]
        picked = [min(rows.itertuples(), key=icl) for _, rows in used.groupby(monte_carlo.DATA_SET)]
        right = sum(len(fit.n_states) == int(fit.model[1]) for fit in picked) / len(picked)
        assert table[name]["right K", "one start", "nearest ten"] == pytest.approx(right)


def test_a_misspelt_reading_is_refused_and_not_answered_with_no_fits(fits):
    for reading in {"search": "best"}, {"candidates": "nearest"}:
        with pytest.raises(ValueError, match="must be one of"):
            readings.fits_of(scoring.judged(fits), **reading)


def test_the_committed_rates_follow_from_the_committed_fits():
    figures = Path(__file__).parents[2] / "figures"
    fits = scoring.judged(monte_carlo.read_fits(figures / "monte_carlo_fits.csv.xz"))
    table = readings.readings_table(readings.choices_by_reading(fits))
    shown = pd.read_csv(figures / "monte_carlo_readings.csv")[table.columns]
    assert len(fits) == 24 * 70 * 61
    assert shown.to_numpy() == pytest.approx(table.to_numpy(), nan_ok=True)


def test_the_committed_evidence_on_longer_sessions_follows_from_the_committed_fits():
    figures = Path(__file__).parents[2] / "figures"
    fits = pd.read_csv(figures / "monte_carlo_fits.csv.xz", dtype={"n_states": str})
    fits = fits[fits.nearest & (fits.search == "best of several")]
    aic = fits.df - fits.log_likelihood
    picks = fits.loc[aic.groupby([fits[name] for name in monte_carlo.DATA_SET]).idxmin()]
    right = (picks.n_states.str.len() == picks.model.str[1].astype(int)).groupby(picks["T"]).mean()
    shown = pd.read_csv(figures / "evidence_on_longer_sessions.csv", index_col=[0, 1])
    assert shown.AIC["best of several", "nearest ten"] == pytest.approx(right[20] - right[10])


def test_the_time_of_a_study_counts_the_fits_of_earlier_runs(tmp_path):
    first, again, longer = (monte_carlo.run_study(tmp_path, n, **SMALL) for n in (1, 1, 2))
    assert 0 < first.attrs["seconds"] == again.attrs["seconds"] < longer.attrs["seconds"]


def test_rates_and_baselines_by_hand():
    rows = pd.DataFrame({"n_states": [(3, 4), (6, 6), (2,), (2, 2, 2)] * 2, "candidate": range(8)})
    rows = rows.assign(n=300, T=10, model="O2", data_set=[0] * 4 + [1] * 4, nearest=True)
    rows = rows.assign(n_clusters=rows.n_states.map(len), search=monte_carlo.BEST)
    rows = rows.assign(df=1, n_observed=9, cluster_entropy=0, state_entropy=0)
    rows = rows.assign(log_likelihood=[-1, -2, -2, -2, -2, -2, -1, -2])
    cells = scoring.monte_carlo_rates(scoring.judged(rows))
    table = cells.loc[300, 10, "O2"]
    outcomes = table[["ten_success", "ten_right_K", "ten_under", "ten_over"]]
    assert outcomes.loc["AIC"].tolist() == [0.5, 0.5, 0.5, 0]
    assert outcomes.loc["random pick"].tolist() == [0.25, 0.5, 0.25, 0.25]
    assert outcomes.loc["commonest K"].tolist() == [0.5, 1, 0, 0]
    assert table.loc["AIC", "ten_success_se"] == pytest.approx((0.25 / 2) ** 0.5)
    assert table.loc["AIC", ["printed_success", "printed_success_se"]].tolist() == pytest.approx(
        [0.51, 0.06]
    )
    row = printed.success_table(cells.loc[300]).loc[10, "O2"]
    assert row.tolist()[:2] == ["0.51 (0.060)", "0.50* (0.354)"]
    assert row["ICL_BIC printed"] == "0.62* (0.058)"
    misses = printed.misses_table(cells.loc[300]).loc[10, "O2"]
    assert misses[["ICL_BIC printed", "ICL_BIC here"]].to_dict("index") == {
        "U": {"ICL_BIC printed": "0.00", "ICL_BIC here": "0.50"},
        "O": {"ICL_BIC printed": "0.38", "ICL_BIC here": "0.00"},
    }


def test_a_killed_study_resumes_to_the_same_result(fits, tmp_path):
    call = f"run_study({str(tmp_path)!r}, 400, **{SMALL})"
    code = f"from clickstream_mhmm.thesis.monte_carlo import run_study; {call}"
    with subprocess.Popen([sys.executable, "-c", code]) as process:
        try:
            wait_for_a_saved_result(tmp_path, process)
        finally:
            process.kill()
    before = saved(tmp_path)
    assert monte_carlo.run_study(tmp_path, 4, **SMALL).equals(fits)
    assert before and before.items() <= saved(tmp_path).items()


@pytest.mark.parametrize("change", [{"seed": 1}, {"n_init": 1}, {"max_iter": 3}, {"tol": 0.1}])
def test_results_of_other_parameters_are_not_reused(tmp_path, change):
    first = monte_carlo.run_study(tmp_path, 1, **SMALL)
    second = monte_carlo.run_study(tmp_path, 1, **SMALL | change)
    assert not first.log_likelihood.equals(second.log_likelihood)


def test_an_edit_of_the_true_models_is_not_answered_with_old_fits(tmp_path, monkeypatch):
    first = monte_carlo.run_study(tmp_path / "cache", 1, **SMALL)
    printed = json.loads(monte_carlo.MODELS_FILE.read_bytes())
    printed["components"].reverse()
    (tmp_path / "models.json").write_text(json.dumps(printed))
    monkeypatch.setattr(monte_carlo, "MODELS_FILE", tmp_path / "models.json")
    second = monte_carlo.run_study(tmp_path / "cache", 1, **SMALL)
    assert not first.log_likelihood.equals(second.log_likelihood)


def test_an_emptied_cache_file_is_made_again(tmp_path):
    first = monte_carlo.run_study(tmp_path, 1, **SMALL)
    next(iter(saved(tmp_path))).write_text("")
    assert monte_carlo.run_study(tmp_path, 1, **SMALL).equals(first)


@pytest.fixture
def cluster():
    """A real scheduler and two worker processes, all on loopback."""
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, **options) as scheduler:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address]
        command += ["--no-nanny", "--no-dashboard", "--nthreads", "1", "--host", "127.0.0.1"]
        workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            with connect(scheduler.scheduler_address) as client:
                client.wait_for_workers(2)
                yield client, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_losing_a_worker_gives_the_local_results(cluster, fits, tmp_path, monkeypatch):
    client, workers = cluster
    as_finished = resumable.as_finished

    def killing_one_at_the_first_result(*arguments):
        for result in as_finished(*arguments):
            workers[0].kill()
            yield result

    monkeypatch.setattr(resumable, "as_finished", killing_one_at_the_first_result)
    assert monte_carlo.run_study(tmp_path, 4, executor=client, **SMALL).equals(fits)
    workers[0].wait()

    sessions = monte_carlo.true_models()["O2"].sample([10] * 100, 0)
    here, there = (cm.select_mhmm(sessions, [1, 2], [2], executor=e) for e in (None, client))
    assert there.table.equals(here.table)
    assert here.best.bootstrap(4, executor=client).table.equals(here.best.bootstrap(4).table)
