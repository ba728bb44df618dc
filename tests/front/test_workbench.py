from dataclasses import replace

import pytest

from clickstream_mhmm import fit_mhmm, models
from clickstream_mhmm.notebook.site.workbench import FAMILIES, Workbench


@pytest.fixture
def bench(tmp_path):
    return Workbench(scale=0.02, cache_dir=tmp_path)


def test_controls_change_the_fit_and_the_views(bench):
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
    assert bench.logs.value == ""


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
    assert "page name" in bench.status.value and bench.logs.value == ""
    assert "“Page column”" in bench.status.value and "page=" not in bench.status.value
    bench.page_column.value = "page name"
    assert bench.logs.value == str(table) and bench.site.sessions.symbols == ("x", "y")
    bench.logs.value = ""
    assert "stand-in" in bench.site.source and bench.page_column.value == ""
