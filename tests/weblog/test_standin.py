import shutil
from pathlib import Path

import numpy as np
import pytest

from clickstream_mhmm.notebook.data import load_data
from clickstream_mhmm.thesis import site as site_module
from clickstream_mhmm.thesis.site import cached_log, load_site
from clickstream_mhmm.thesis.standin import plant_visits, read_values, true_model


@pytest.mark.parametrize("seed", [0, 2023])
def test_cleaning_gives_back_exactly_what_was_planted(seed, tmp_path):
    site, visits = load_site(scale=0.03, seed=seed, cache_dir=tmp_path), plant_visits(0.03, seed)
    planted, found = visits.sessions, site.sessions
    assert found.to_lists() == planted.to_lists()
    assert site.covariates == ["region", "device", "month"]
    for name in site.covariates:
        assert found.covariates[name].tolist() == planted.covariates[name].tolist()
    starts = [start.timestamp() for start in found.covariates["start"]]
    assert starts == visits.times[planted.offsets[:-1]].tolist()
    assert site.truth.cluster.tolist() == planted.with_length(2, 20).covariates["cluster"].tolist()
    assert site.funnel.filter(like="robot", axis=0)["removed"].min() > 0
    assert site.funnel.loc["rejected", "left"] == round(0.03 * 2_487_802)
    assert site.source == "simulated stand-in, reduced size (3%)"
    assert "client" not in found.covariates


def test_at_full_size_the_visits_have_the_printed_totals():
    sessions = plant_visits().sessions
    assert (len(sessions), len(sessions.with_length(2, 20))) == (43_182, 10_252)
    assert len(sessions.codes) == pytest.approx(95_201, rel=0.02)
    people = sessions.covariates
    assert np.bincount(people["cluster"]) / len(people) == pytest.approx(
        [0.59, 0.22, 0.19], abs=0.01
    )
    casual = people[people["cluster"] == 1]
    assert (casual["region"] == "Eastern Europe").mean() == pytest.approx(0.30, abs=0.02)
    assert (casual["device"] == "PC").mean() == pytest.approx(0.86, abs=0.02)


def test_the_true_model_holds_the_printed_values():
    model = true_model()
    assert model.n_states == (4, 3, 2)
    assert model.transition[1][1] == pytest.approx([0.15, 0.73, 0.12])
    assert model.emission[0][3, model.symbols.index("Accommodation")] == pytest.approx(0.91)


def test_no_value_is_both_printed_and_filled_in():
    def leaves(values, *keys):
        if not isinstance(values, dict):
            return {keys}
        return set().union(*(leaves(value, *keys, key) for key, value in values.items()))

    pairs = zip(read_values("printed")["profile"], read_values("filled_in")["profile"], strict=True)
    assert [leaves(printed) & leaves(ours) for printed, ours in pairs] == [set()] * 3


def test_the_log_is_written_once_for_each_scale_and_seed(tmp_path):
    written = {
        file: file.stat().st_mtime_ns for file in cached_log(plant_visits(0.002, 1), tmp_path)
    }
    again = cached_log(plant_visits(0.002, 1), tmp_path)
    assert written == {file: file.stat().st_mtime_ns for file in again}
    assert not written.keys() & cached_log(plant_visits(0.002, 2), tmp_path)


def test_a_cached_log_with_a_missing_or_damaged_file_is_written_again(tmp_path):
    visits = plant_visits(0.002, 1)
    whole = {file: file.read_bytes() for file in cached_log(visits, tmp_path)}
    first = next(iter(whole))
    for damage in (
        first.unlink,
        lambda: first.write_bytes(b""),
        lambda: first.write_bytes(whole[first][::-1]),
        lambda: first.with_name(".checksums").write_bytes(b""),
    ):
        damage()
        assert {file: file.read_bytes() for file in cached_log(visits, tmp_path)} == whole


@pytest.mark.parametrize("name", ["standin.py", "standin_log.py", "printed.toml"])
def test_an_edit_of_the_code_or_its_values_gets_a_new_log(name, tmp_path, monkeypatch):
    copies = shutil.copytree(site_module.FOLDER, tmp_path / "copies")
    shutil.copytree(Path(site_module.__file__).parent, copies, dirs_exist_ok=True)
    monkeypatch.setattr(site_module, "FOLDER", copies)
    monkeypatch.setattr(site_module, "__file__", str(copies / "site.py"))
    visits = plant_visits(0.002, 1)
    before = cached_log(visits, tmp_path)
    (copies / name).write_text("# edited")
    assert not set(before) & set(cached_log(visits, tmp_path))


def test_the_truth_follows_another_timeout():
    site = load_site(scale=0.01, timeout=60)
    assert len(site.sessions) > 432
    assert site.truth.cluster.index.equals(site.modelled.covariates.index)


def test_a_real_log_has_no_truth_and_no_constant_covariates(real_data):
    logs = [real_data / "nasa_1995-07_excerpt.log.gz"]
    site = load_data(logs, None, scale=1, seed=0, timeout=None, cache_dir=None)
    assert (site.truth, site.covariates, len(site.notes)) == (None, [], 4)
    assert site.source == "nasa_1995-07_excerpt.log.gz"
