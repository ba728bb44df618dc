import html
import re

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from clickstream_mhmm import load_model
from clickstream_mhmm.cli import app

HABITS = [["<b>", "=1+1"], ["$x^$", "*a*"]]
AGENT = "Mozilla/5.0 (X11; Linux x86_64; rv:120.0) Gecko/20100101 Firefox/120.0"


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)))


def write_log(path, n_visitors):
    """Two visitors in three keep to the first pair of areas. The first makes 30 clicks."""
    rng, lines = np.random.default_rng(0), []
    for visitor in range(n_visitors):
        for click, area in enumerate(rng.choice(HABITS[visitor % 3 == 2], 4 if visitor else 30)):
            time = f"01/Mar/2024:10:{click:02}:{click**2 * 7 % 53:02} +0000"  # unlike a timer
            request = f'"GET /{area}/page.html HTTP/1.1" 200 5 "-" "{AGENT}"'
            lines.append(f"203.0.113.{visitor} - someone [{time}] {request}\n")
    path.write_text("".join(lines))
    return path


def test_analyze_finds_planted_profiles_and_keeps_labels_and_visitors_safe(tmp_path):
    log, out = write_log(tmp_path / "access.log", 90), tmp_path / "out"
    result = run("analyze", log, "--out", out, "-p", "max_clusters", 3, "-p", "max_states", 1)
    assert result.exit_code == 0, result.output

    rows = pd.read_csv(out / "sessions.csv")
    assert rows["clicks"].max() == 30 and rows["probability"].min() > 0.99
    second_habit = rows["sequence"].str.contains(r"x\^|a\*")
    assert rows["cluster"].tolist() == second_habit.astype(int).tolist()
    assert not rows["sequence"].str.startswith("=").any()
    assert load_model(out / "model.json").cluster_labels.tolist() == [0, 1]
    assert load_model(out / "model.json").cluster_weights == pytest.approx([2 / 3, 1 / 3], abs=1e-4)

    page = (out / "report.html").read_text("utf-8")
    assert "2 profiles" in page and "60 sessions, 67% of all" in page
    assert not re.search(r"<b>|<em>a<|<script|import |(src|href)=\"(?!data:|#)", page)
    shown = html.unescape(re.sub(r"<[^>]*>", "", page))
    assert all(label in shown for labels in HABITS for label in labels)
    for file in (path for path in out.rglob("*") if path.is_file()):
        assert not re.search(rb"203\.0\.113|someone", file.read_bytes()), file

    again = run("sessions", log, "--areas", out / "areas_used.toml", "--out", tmp_path / "s.csv")
    assert again.exit_code == 0
    assert pd.read_csv(tmp_path / "s.csv")["sequence"].equals(rows["sequence"])


def test_too_little_data_gets_a_plain_message_and_no_report(tmp_path):
    result = run("analyze", write_log(tmp_path / "a.log", 5), "--out", tmp_path / "out")
    assert result.exit_code == 1
    assert result.stderr.splitlines()[-1].startswith("Error: Too little data: a.log has 5 sessions")
    assert not (tmp_path / "out/report.html").exists()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--goal", "basket"], "There is no area 'basket'. Choose from"),
        (["--in-model", "age"], "got 'age'"),
        (["-p", "min_clicks", "1.5"], "min_clicks takes"),
    ],
)
def test_a_wrong_name_or_value_gets_a_message(tmp_path, options, words):
    result = run("analyze", write_log(tmp_path / "a.log", 90), "--out", tmp_path / "out", *options)
    assert result.exit_code == 1 and words in result.stderr and "cell [" not in result.stderr


def test_sessions_asks_for_an_option_by_its_name_and_spares_its_input(tmp_path):
    table = tmp_path / "sessions.csv"
    table.write_text(text := "session,page type,page name\n1,a,x\n1,b,y\n")
    assert "--page" in run("sessions", table, "--out", tmp_path / "s.csv").stderr
    assert "one of the inputs" in run("sessions", table, "--out", table).stderr
    assert "one of the inputs" in run("analyze", table, "--out", tmp_path).stderr
    assert table.read_text() == text
    assert run("sessions", table, "--page", "page name", "--out", tmp_path / "s.csv").exit_code == 0
    assert pd.read_csv(tmp_path / "s.csv")["sequence"].tolist() == ["x > y"]


@pytest.mark.parametrize("command", ["sessions", "analyze"])
def test_a_column_that_reads_like_an_option_keeps_its_name(tmp_path, command):
    (table := tmp_path / "t.csv").write_text("session,sort order=desc,my page=1,x\n1,a,b,c\n")
    message = run(command, table, "--page", "absent", "--out", tmp_path / "out").stderr
    assert "'sort order=desc'" in message and "'my page=1'" in message
    (table := tmp_path / "u.csv").write_text("session,sort order=desc,page type,page name\n1,a,b,c")
    message = run(command, table, "--out", tmp_path / "out").stderr
    assert "--page" in message and "page=" not in message and "--order desc" not in message


def test_a_console_in_a_legacy_code_page_shows_what_it_can(tmp_path):
    (table := tmp_path / "t.csv").write_text("session,page,user_id\n1,a,b\n", "utf-8")
    words = ["sessions", str(table), "--out", str(tmp_path / "Łódź.csv")]
    result = CliRunner(charset="cp1252").invoke(app, words)
    assert result.exit_code == 0 and r"\u0141ód\u017a.csv" in result.stdout


def test_a_size_can_be_asked_for_and_no_folder_is_saved_unless_typed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_log(tmp_path / "a.log", 90)
    result = run("analyze", "a.log", "--clusters", 3, "--family", "chain", "--out", "out")
    assert result.exit_code == 0, result.output
    model = load_model("out/model.json")
    assert model.n_clusters == 3 and not model.hidden
    for file in (path for path in (tmp_path / "out").rglob("*") if path.is_file()):
        text = file.read_text("utf-8")
        assert tmp_path.name not in text and 'site_report.ipynb",' not in text, file


def test_only_a_timeout_other_than_the_default_needs_something_to_cut(tmp_path):
    log, table = write_log(tmp_path / "a.log", 1), tmp_path / "s.csv"
    assert "Wrote 30 sessions" in run("sessions", log, "--timeout", 0, "--out", table).output
    again = ["sessions", table, "--out", tmp_path / "again.csv"]
    assert run(*again).exit_code == 0
    assert run(*again, "--timeout", 600).exit_code == 0
    assert "already cut" in run(*again, "--timeout", 60).stderr


def test_init_keeps_a_notebook_that_is_already_there(tmp_path):
    (tmp_path / "workbench.ipynb").write_text("mine")
    assert run("init", tmp_path).exit_code == 0
    assert (tmp_path / "workbench.ipynb").read_text() == "mine"
    assert (tmp_path / "06_case_study.ipynb").stat().st_size > 1000


def test_analyze_says_how_it_read_a_table_and_writes_no_secret_of_it(tmp_path):
    rng, table, out = np.random.default_rng(0), tmp_path / "clicks.csv", tmp_path / "out"
    urls = ["https://x.example/a?token=SECRET", "x.example/b?email=SECRET", "(not set)"]
    clicks = pd.DataFrame({"visit": np.repeat(range(80), 4), "url": rng.choice(urls, 320)})
    clicks["user_id"] = "SECRET" + (clicks["visit"] // 2).astype(str)
    clicks.assign(cluster=rng.choice(["north", "south"], 320)).to_csv(table, index=False)
    small = ["-p", "max_clusters", 1, "-p", "max_states", 1]
    result = run("analyze", table, "--categorical", "cluster", "--out", out, *small)
    assert result.exit_code == 0, result.output
    taken = "'visit' as session; 'url' as page; 'user_id' as user"
    assert taken in result.stderr
    assert taken in html.unescape((out / "report.html").read_text("utf-8"))
    rows = pd.read_csv(out / "sessions.csv")
    assert (set(rows["cluster"]), set(rows["cluster (covariate)"])) == ({0}, {"north", "south"})
    for file in (path for path in out.rglob("*") if path.is_file()):
        assert b"SECRET" not in file.read_bytes(), file
