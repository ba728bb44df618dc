import gzip
import html
import json
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import clickstream_mhmm as cm
from clickstream_mhmm import fit_mhmm, models
from clickstream_mhmm.cli import app
from clickstream_mhmm.notebook import Analysis
from clickstream_mhmm.notebook.site.workbench import FAMILIES, Workbench
from clickstream_mhmm.support.results_folder import sha256


def clicks(n=80, pages="abcd", seed=0, page="page"):
    """Each of n people keeps to two pages, with a pause of five minutes after the third click."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(n):
        for click in range(5 + user % 3):
            time = pd.Timestamp("2024-03-01") + pd.Timedelta(seconds=click * 9 + 300 * (click > 2))
            rows.append((f"ann{user}", time, rng.choice([*pages[user % 2 * 2 :][:2]]), user % 2))
    return pd.DataFrame(rows, columns=["user", "time", page, "arm"])


def written(name, **how):
    clicks(**how).to_csv(name, index=False)
    return name


def files(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def words(view):
    return " ".join(html.unescape(re.sub(r"(?s)<style.*?/style>|<[^>]*>", " ", view.value)).split())


@pytest.fixture(autouse=True)
def small_searches_in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        models, "select_model", partial(cm.select_model, max_clusters=3, max_states=2)
    )


@pytest.fixture
def bench():
    return Workbench(written("march.csv"), scale=0.02)


def test_controls_change_the_fit_and_the_views():
    bench = Workbench(scale=0.02)
    graphs = bench.graphs.value
    assert {family for family, _ in bench.tried} == set(FAMILIES)
    assert bench.criterion.value == "held-out" and bench.fit is bench.analysis.choice.best
    bench.criterion.value = "BIC"
    assert bench.fit.criteria["BIC"] == min(fit.criteria["BIC"] for fit in bench.tried.values())
    bench.family.value = "hidden with Back"
    bench.size.value = "4 2"
    assert sorted(bench.fit.model.n_states) == [2, 4] and len(bench.fit.model.back) == 2
    assert bench.graphs.value != graphs

    bench.criterion.value = "AIC"
    assert bench.family.value == bench.fit.model.family.name
    assert bench.fit.criteria["AIC"] == min(fit.criteria["AIC"] for fit in bench.tried.values())

    bench.covariates.value = ["device"]
    assert list(bench.fit.model.design.levels) == ["device"]

    posterior = bench.posterior.value
    bench.session.value = 7
    assert bench.posterior.value != posterior

    n_sessions = len(bench.site.sessions)
    bench.timeout.value = 60
    assert len(bench.site.sessions) > n_sessions and bench.fit.model.design.levels
    assert len(bench.fit.sessions) == (bench.site.sessions.lengths > 1).sum()
    bench.min_clicks.value, bench.max_clicks.value = 3, 20
    assert {3} <= set(bench.fit.sessions.lengths) <= set(range(3, 21))
    n_left_out = len(bench.site.sessions) - len(bench.fit.sessions)
    assert f"{n_left_out:,} are too short or too long" in bench.status.value


def test_a_wrong_path_is_named_and_the_fit_stays(bench):
    fit = bench.fit
    bench.logs.value = "<no such>.log"
    assert "&lt;no such&gt;.log" in bench.status.value and bench.fit is fit
    assert bench.logs.value == "march.csv" and "waiting" not in bench.status.value


@pytest.mark.parametrize(("name", "value"), [("size", "2.5"), ("min_clicks", 500), ("more", "a=1")])
def test_a_refused_change_is_undone(bench, name, value):
    fit, before = bench.fit, getattr(bench, name).value
    getattr(bench, name).value = value
    assert "Nothing changed" in bench.status.value
    assert getattr(bench, name).value == before and bench.fit is fit


def test_an_interrupt_changes_nothing_and_the_controls_work_on(bench, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    site = bench.site
    with monkeypatch.context() as patch:
        patch.setattr(models, "select_model", interrupt)
        bench.timeout.value = 60
    assert "Stopped" in bench.status.value and bench.timeout.value == 600 and bench.site is site
    bench.timeout.value = 60
    assert len(bench.site.sessions) > len(site.sessions)


def test_fits_outlast_a_change_of_data_and_a_worse_search(bench, monkeypatch):
    bench.family.value, bench.size.value = "hidden", "2 3"
    fit = bench.fit
    bench.timeout.value = 60
    bench.timeout.value = 600
    assert bench.tried["hidden", (2, 3)] is fit
    worse = fit_mhmm(fit.sessions, (2, 3), n_init=1, max_iter=1, tol=0)
    found = replace(bench.analysis.choice, fits={"any": worse})
    monkeypatch.setattr(models, "select_model", lambda *_, **__: found)
    bench.search.click()
    assert bench.tried["hidden", (2, 3)] is fit


def test_the_advice_on_a_table_can_be_followed(bench, tmp_path):
    rows = [f"{n // 3},{'ab'[n % 2]},{'xy'[n % 5 < 2]}" for n in range(300)]
    (table := tmp_path / "t.csv").write_text("\n".join(["session,page type,page name", *rows]))
    bench.logs.value = str(table)
    assert "page name" in bench.status.value and bench.logs.value == "march.csv"
    assert "“Page column”" in bench.status.value and "page=" not in bench.status.value
    bench.page_column.value = "page name"
    assert bench.logs.value == str(table) and bench.site.sessions.symbols == ("x", "y")
    bench.logs.value = ""
    assert "stand-in" in bench.site.source and bench.page_column.value == ""


def test_a_refused_file_takes_no_later_change_of_timeout(bench):
    bench.logs.value = written("odd.csv", page="what")
    assert "Nothing changed" in words(bench.status) and "waiting" in words(bench.status)
    bench.timeout.value = 60
    assert (bench.site.source, len(bench.site.sessions)) == ("march.csv", 160)
    assert bench.timeout.value == 60 and "waiting" not in words(bench.status)
    bench.page_column.value = "arm"
    assert bench.site.source == "march.csv" and bench.site.sessions.symbols == (0, 1)


def test_a_refused_file_may_need_several_columns_named(bench):
    clicks(page="what").rename(columns={"user": "who"}).to_csv("odd.csv", index=False)
    bench.logs.value = "odd.csv"
    bench.page_column.value = "what"
    assert bench.site.source == "march.csv" and bench.page_column.value == "what"
    bench.user_column.value = "who"
    assert bench.site.source == bench.logs.value == "odd.csv"


def test_family_and_size_stay_until_the_criterion_is_asked_again(bench):
    bench.family.value, bench.size.value = "hidden", "3 1"
    for name, value in [("timeout", 60), ("min_clicks", 3), ("more", "categorical=arm")]:
        getattr(bench, name).value = value
        assert getattr(bench, name).value == value and bench.fit.key == ("hidden", (1, 3))
    assert len(bench.site.sessions) == 160 and "The criterion prefers" in words(bench.status)
    assert "picked by hand" in bench.analysis.report
    bench.size.value = ""
    assert bench.fit is bench.analysis.choice.best and "picked by" not in bench.analysis.report


def test_models_tried_has_every_fit_and_the_users_own_first(bench):
    bench.family.value, bench.size.value = "hidden", "1 1 4"
    rows = re.findall("<tr><td.*?</tr>", bench.ranking.value)
    assert len(rows) == len(bench.tried) > 15
    assert ">1, 1, 4<" in rows[0] and f">{bench.fit.log_likelihood:,.1f}<" in rows[0]


def test_save_keeps_the_analysis_of_another_file(bench, tmp_path):
    bench.save.click()
    bench.timeout.value = 60
    bench.save.click()
    assert "Saved" in words(bench.status) and len(pd.read_csv("report/sessions.csv")) == 160
    before = files(tmp_path / "report")
    bench.logs.value = written("april.csv", seed=1)
    bench.save.click()
    assert "of other data: march.csv" in words(bench.status)
    assert files(tmp_path / "report") == before


def test_open_restores_every_control(bench):
    typed = {"criterion": "BIC", "more": "categorical=arm", "timeout": 900, "identifiers": True}
    typed |= {"min_clicks": 3, "max_clicks": 50, "goal": "b", "covariates": ("arm",), "stays": True}
    typed |= {"family": "chain with Back", "size": "1"}
    for name, value in typed.items():
        getattr(bench, name).value = value
    bench.save.click()
    assert "ann7" in pd.read_csv("report/sessions.csv")["identity"].tolist()
    later = Workbench("absent.csv")
    later.open.click()
    del typed["more"]  # it is in the recipe now
    assert {name: getattr(later, name).value for name in typed} == typed
    assert 'categorical = "arm"' in words(later.recipe) and later.logs.value.endswith("march.csv")
    assert later.fit.log_likelihood == pytest.approx(bench.fit.log_likelihood, abs=0.01)


def test_own_ids_cost_no_fit_and_go_when_they_are_unticked(bench, tmp_path):
    fit = bench.fit
    for has_ids in True, False:
        bench.identifiers.value = has_ids
        bench.save.click()
        assert bench.fit is fit
        assert (b"ann7" in b"".join(files(tmp_path / "report").values())) == has_ids


def test_a_log_that_has_grown_opens_at_the_saved_size_and_saves(bench):
    bench.family.value, bench.size.value = "hidden", "1 3"
    bench.save.click()
    written("march.csv", n=100)
    later = Workbench("absent.csv")
    later.open.click()
    assert "new fit" in words(later.status) and later.fit.key == ("hidden", (1, 3))
    later.save.click()
    assert len(pd.read_csv("report/sessions.csv")) == 100


def test_open_leaves_no_areas_for_the_next_file_and_waits_for_a_moved_one(tmp_path):
    (tmp_path / "rules.toml").write_text("[areas]\nFirst = ['a', 'c']\nSecond = ['b']")
    bench = Workbench(written("march.csv"), "rules.toml")
    bench.save.click()
    (tmp_path / "march.csv").rename("moved.csv")
    bench.open.click()
    assert "No file was found" in words(bench.status)
    bench.logs.value = "moved.csv"
    assert "Opened" in words(bench.status)
    assert bench.site.sessions.symbols == ("First", "Second", "Other")
    bench.logs.value = written("other.csv", pages="abxy")
    assert bench.site.sessions.symbols == ("a", "b", "x", "y")


def test_a_recipe_under_more_options_keeps_its_timeout(bench):
    cm.load_sessions("march.csv", timeout=60).recipe.save("mine.toml")
    bench.more.value = "recipe=mine.toml"
    assert bench.timeout.value == 60 and len(bench.site.sessions) == 160


def save(source, **reading):
    data = cm.load_sessions(source, **reading)
    Analysis(data, cm.fit_mmm(data.sessions, 1)).save("report")


@pytest.mark.parametrize(
    "other",
    [
        lambda: written("april.csv", seed=1),
        lambda: written("march.csv", seed=1, n=100),  # the next export, under the same name
        lambda: written("march.csv", n=70),
        lambda: clicks(seed=1),
    ],
)
def test_python_refuses_a_folder_of_other_data_until_its_settings_go(other, tmp_path):
    save(written("march.csv"))
    before = files(tmp_path / "report")
    with pytest.raises(ValueError, match=r"other data: march\.csv.*delete its settings\.json"):
        save(source := other())
    assert files(tmp_path / "report") == before
    (tmp_path / "report/settings.json").unlink()
    save(source)
    assert files(tmp_path / "report")["sessions.csv"] != before["sessions.csv"]


def test_the_same_data_is_known_when_read_otherwise_rotated_or_joined_by_more(tmp_path):
    save(written("clicks.csv"))
    save("clicks.csv", timeout=60, areas={"X": ["a"]}, drop="page=d")
    (tmp_path / "old.csv.gz").write_bytes(gzip.compress((tmp_path / "clicks.csv").read_bytes()))
    save(["old.csv.gz", written("clicks.csv", seed=1)])
    with pytest.raises(ValueError, match="other data"):
        save(written("clicks.csv", seed=1, n=200))  # the older file is left out


def test_data_in_memory_is_known_by_its_clicks_and_an_older_folder_by_its_name(tmp_path):
    save(clicks())
    save(clicks(), timeout=60)
    with pytest.raises(ValueError, match="other data"):
        save(clicks(seed=1))
    (settings := tmp_path / "report/settings.json").unlink()
    save(written("march.csv"))
    record = json.loads((tmp_path / "report/run.json").read_bytes())
    older = {k: v for k, v in json.loads(settings.read_bytes()).items() if k != "marks"}
    settings.write_text(json.dumps(older))
    record["files"]["settings.json"][1] = sha256(settings)
    (tmp_path / "report/run.json").write_text(json.dumps(record))
    with pytest.raises(ValueError, match="other data"):
        save(written("april.csv"))
    save("march.csv", areas={"X": ["a"]})


def test_analyze_refuses_a_folder_of_other_data(tmp_path):
    save(written("march.csv"))
    before = files(tmp_path / "report")
    result = CliRunner().invoke(app, ["analyze", written("april.csv", seed=1), "--out", "report"])
    assert result.exit_code == 1 and "of other data: march.csv" in result.stderr
    assert files(tmp_path / "report") == before and ".clickstream" not in result.stderr
