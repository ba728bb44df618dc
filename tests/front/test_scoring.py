"""Save, reopen and score, on simulated shops whose truth is known."""

import re
import tomllib

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import clickstream_mhmm as cm
from clickstream_mhmm.cli import app
from clickstream_mhmm.notebook import Analysis, Workbench
from clickstream_mhmm.support.results_folder import HIDDEN

READER, BUYER = ["news", "blog"], ["shop", "cart"]
READING = ["--page", "page name", "--drop", "staff=ann-41", "--drop", "page name=ping"]


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)))


def write_shop(path, n_buyers, seed=0, buyer=BUYER, month=3):
    """400 visits of six clicks a few minutes apart, each with a ping; and one by the staff."""
    rng, rows = np.random.default_rng(seed), []
    for visit in range(401):
        pages = [*rng.choice(buyer if visit < n_buyers else READER, 6), "ping"]
        pages[0] = pages[3] = "home"  # from here, one chain cannot tell where a visit goes
        for click, page in enumerate(pages):
            time = f"2024-{month:02}-13 {click * 20 // 60:02}:{click * 20 % 60:02}:00"
            staff = "ann-41" if visit == 400 else ""
            rows.append([f"cookie-{visit}", time, page, "x", staff])
    columns = ["user", "time", "page name", "page type", "staff"]
    pd.DataFrame(rows, columns=columns).to_csv(path, index=False)
    return path


def contents(folder):
    files = (p for p in folder.rglob("*") if p.is_file() and HIDDEN not in p.parts)
    return {p.relative_to(folder).as_posix(): p.read_text("utf-8") for p in files}


@pytest.fixture(scope="module")
def march(tmp_path_factory):
    """The data and its report, fitted on a local Dask cluster."""
    distributed = pytest.importorskip("distributed")
    folder = tmp_path_factory.mktemp("shop")
    data, out = write_shop(folder / "march.csv", 100), folder / "report"
    options = [*READING, "--timeout", 1800, "--goal", "cart", "--out", out]
    local = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp", "processes": False}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster:
        result = run("analyze", data, *options, "--scheduler", cluster.scheduler_address)
        assert result.exit_code == 0, result.output
        assert cluster.scheduler.n_tasks > 0
    return data, out


def test_a_cluster_finds_the_profiles_and_no_identifier_is_saved(march):
    rows = pd.read_csv(march[1] / "sessions.csv")
    assert rows["cluster"].tolist() == [1] * 100 + [0] * 300
    for name, text in contents(march[1]).items():
        assert not re.search("ann-41|cookie-", text), name


def test_the_same_data_gets_the_same_sessions_once_the_filter_is_given_again(march, tmp_path):
    data, report = march
    refused = run("score", report, data, "--out", tmp_path)
    assert refused.exit_code == 1 and "--drop 'staff=" in refused.stderr
    result = run("score", report, data, "--out", tmp_path, "--drop", "staff=ann-41")
    assert result.exit_code == 0 and "The model still fits." in result.stdout
    written, before = contents(tmp_path), contents(report)
    assert written["sessions.csv"] == before["sessions.csv"]
    assert "No share or overall rate has clearly moved" in written["report.html"]
    assert "ann-41" not in "".join(written.values())
    assert run("score", report, data, "--out", report, "--drop", "staff=ann-41").exit_code == 1
    assert contents(report) == before


def test_moved_shares_and_goal_rates_are_those_of_the_files(march, tmp_path):
    april = write_shop(tmp_path / "april.csv", 200, seed=1, month=4)
    scored = cm.score(march[1], april, drop="staff=ann-41")
    buyers = scored.shares.iloc[1]
    assert buyers[["before", "now", "change"]].tolist() == [0.25, 0.5, 0.25]
    half = 1.96 * np.sqrt((0.25 * 0.75 + 0.25) / 400)
    assert buyers[["lower", "upper"]].tolist() == pytest.approx(
        [0.25 - half, 0.25 + half], abs=3e-3
    )
    tables = pd.read_csv(march[1] / "sessions.csv"), scored.table
    rates = [table["sequence"].str.contains("cart").mean() for table in tables]
    assert scored.goal_rates.loc["All sessions", ["before", "now"]].tolist() == rates
    assert scored.verdict.startswith("The model still fits")
    assert re.fullmatch(r"The share of “.*” went from (75|25)\.0% to 50\.0%\.", scored.largest_move)


def test_a_rate_that_stays_is_no_move_and_a_larger_one_leads(tmp_path):
    months = [pd.read_csv(write_shop(tmp_path / "s.csv", n)) for n in (100, 300)]
    data = cm.load_sessions(months[0], page="page name", timeout=1800)
    for goal in "home", "cart":
        Analysis(data, cm.fit_mmm(data.sessions, 1), goal=goal).save(tmp_path / goal)
    still = cm.score(tmp_path / "home", months[1])._repr_html_()
    assert "No share or overall rate has clearly moved" in still
    assert not re.search(r"to 100\.0%|[-+]0\.0\b", still)
    rates = [month[month["page name"] == "cart"]["user"].nunique() / 401 for month in months]
    moved = "The rate of reaching cart went from {:.1%} to {:.1%}.".format(*rates)
    assert cm.score(tmp_path / "cart", months[1]).largest_move == moved


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_another_sample_of_the_same_visitors_has_not_drifted(march, tmp_path, seed):
    april = write_shop(tmp_path / "april.csv", 100, seed, month=4)
    assert cm.score(march[1], april, drop="staff=ann-41").verdict == "The model still fits."


def test_other_habits_no_longer_fit_and_a_new_page_is_counted(march, tmp_path):
    april = write_shop(tmp_path / "april.csv", 300, buyer=["news", "cart", "<new>"])
    scored = cm.score(march[1], april, drop="staff=ann-41", out=tmp_path / "out")
    assert scored.verdict.startswith("The model no longer fits")
    n_new = (pd.read_csv(april)["page name"] == "<new>").sum()
    assert re.fullmatch(f"{n_new} clicks .* '<new>'.* not observed.", scored.notes[0])
    assert len(scored.table) == 400 and scored.table["probability"].notna().all()
    assert "<new>" not in contents(tmp_path / "out")["report.html"]


def test_a_new_month_is_no_error_and_a_few_sessions_get_no_verdict(tmp_path):
    months = [pd.read_csv(write_shop(tmp_path / "s.csv", 100, m, month=m)) for m in (3, 4, 5)]
    months[1]["user"] += "b"
    data = cm.load_sessions(pd.concat(months[:2]), page="page name", timeout=1800)
    Analysis(data, cm.fit_mmm(data.sessions, 2, covariates=["month"])).save(tmp_path / "report")
    scored = cm.score(tmp_path / "report", months[2])
    assert "month[May]" in scored.notes[0] and scored.verdict == "The model still fits."
    assert scored.table["cluster"].tolist() == [1] * 100 + [0] * 301
    assert "too little" in cm.score(tmp_path / "report", months[2].head(7)).verdict


def test_the_workbench_reopens_a_report_and_saves_one_that_scores(march, tmp_path):
    data, report = march
    bench = Workbench(scale=0.02, cache_dir=tmp_path / "cache")
    bench.folder.value = str(report)
    bench.save.click()
    assert "holds another analysis" in bench.status.value
    bench.open.click()
    bench.more.value = "drop=staff=ann-41"
    shown = bench.page_column.value, bench.timeout.value, bench.goal.value
    assert "Opened" in bench.status.value and shown == ("page name", 1800, "cart")
    saved = cm.load_model(report / "model.json")
    assert bench.fit.log_likelihood == pytest.approx(saved.score(bench.fit.sessions), abs=0.01)

    bench.family.value, bench.size.value = "chain", "3"
    bench.folder.value, bench.identifiers.value = str(mine := tmp_path / "mine"), True
    bench.save.click()
    written = contents(mine)
    assert written.keys() == contents(report).keys() - {"executed/site_report.ipynb"}
    assert [name for name, text in written.items() if "cookie-7" in text] == ["sessions.csv"]
    assert tomllib.loads(written["recipe.toml"])["timeout"] == 1800

    restarted = Workbench(scale=0.02, cache_dir=tmp_path / "cache")
    restarted.folder.value = str(mine)
    restarted.open.click()
    assert (restarted.family.value, restarted.size.value) == ("chain", "3")
    assert contents(mine) == written
    scored = cm.score(mine, data, drop="staff=ann-41")
    assert scored.table["cluster"].tolist() == pd.read_csv(mine / "sessions.csv").cluster.tolist()


def test_edited_rules_are_used_and_kept_but_do_not_change_what_score_applies(tmp_path):
    data, out = write_shop(tmp_path / "march.csv", 100), tmp_path / "report"
    words = ["analyze", tmp_path, "--page", "page name", "--timeout", 1800, "--out", out]
    assert run(*words).exit_code == 0
    rules = "# Mine\n[areas]\nRead = ['news', 'blog']\nBuy = ['shop', 'cart']\n"
    (out / "areas_used.toml").write_text(rules)
    assert "news" in cm.score(out, data).data.sessions.symbols
    assert run(*words).exit_code == 0
    assert (out / "areas_used.toml").read_text() == rules and not any(out.glob("*.new.*"))
    assert cm.load_model(out / "model.json").symbols == ("Read", "Buy", "Other")

    april = write_shop(tmp_path / "april.csv", 100, buyer=["shop", "new"])
    assert "Buy > Other > Other > Buy" in "".join(cm.score(out, april).table["sequence"])
    (out / "sessions.csv").write_text("mine")
    assert "sessions.csv was changed" in run(*words).stderr
    assert (out / "sessions.csv").read_text() == "mine"


def test_reruns_and_score_apply_the_recipe_and_an_option_replaces_its_entry(tmp_path):
    months = [
        pd.read_csv(write_shop(tmp_path / "s.csv", n, month=m)) for m, n in ((4, 300), (5, 20))
    ]
    rows = pd.concat([months[0].assign(period=4), months[1].assign(period=5)])
    rows.to_csv(data := tmp_path / "both.csv", index=False)
    (rules := tmp_path / "rules.toml").write_text("[drop]\n'page name' = 'ping'\n")
    out = tmp_path / "report"
    words = ["analyze", data, "--out", out, "-p", "max_clusters", 1, "-p", "max_states", 1]
    first = ["--page", "page name", "--timeout", 1800, "--keep", "period=4", "--areas", rules]
    assert run(*words, *first).exit_code == 0

    (out / "areas_used.toml").write_text("[areas]\nBuy = ['shop', 'cart']\nPing = ['ping']\n")
    assert "Leave --areas out" in run(*words, *first).stderr
    edited = (out / "recipe.toml").read_text().replace('timezone = "UTC"', "timezone = 'Japan'")
    (out / "recipe.toml").write_text(edited)
    assert run(*words, "--timeout", 1500, "--goal", "Buy").exit_code == 0
    assert (out / "recipe.toml").read_text() == edited
    assert cm.load_model(out / "model.json").symbols == ("Buy", "Other")

    scored = cm.score(out, data, keep="period=5")
    assert (scored.data.recipe.timezone, scored.data.recipe.timeout) == ("Japan", 1500)
    rates = scored.goal_rates.loc["All sessions", ["before", "now"]]
    assert rates.tolist() == [300 / 401, 20 / 401]
