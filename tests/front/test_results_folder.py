import hashlib
import json
import os
from itertools import count
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from clickstream_mhmm.cli import app
from clickstream_mhmm.notebook import Outputs
from clickstream_mhmm.support.finding import find_files
from clickstream_mhmm.support.results_folder import HIDDEN, ResultsFolder


def write(path, texts, maker="a", inputs=None):
    """With ``inputs``, as a command's run of a notebook."""
    run = {"items": [], "inputs": [{"file": name} for name in inputs or ()]}
    with ResultsFolder(path).writing() as folder:
        for name, text in texts.items():
            (folder.draft / name).write_text(text)
        folder.commit(maker, inputs and {maker: run}, folder.files_of([maker]))


def texts(path):
    files = (p for p in path.rglob("*") if p.is_file() and HIDDEN not in p.parts)
    return {p.relative_to(path).as_posix(): p.read_text() for p in files}


def test_only_recorded_and_unchanged_files_are_replaced_or_removed(tmp_path):
    write(tmp_path, dict.fromkeys(["same.csv", "edited.csv", "stale.csv", "stale_edited.csv"], "1"))
    write(tmp_path, {"other.csv": "1"}, maker="b")
    mine = dict.fromkeys(["edited.csv", "stale_edited.csv", "own.csv", "own.new.csv"], "mine")
    for name, text in mine.items():
        (tmp_path / name).write_text(text)
    for _ in range(2):
        with pytest.warns(UserWarning, match="is kept"):
            write(tmp_path, dict.fromkeys(["same.csv", "edited.csv", "own.csv"], "2"))
        new = dict.fromkeys(["same.csv", "edited.new.csv", "own.new.new.csv"], "2")
        assert texts(tmp_path) == mine | new | {"other.csv": "1"}


def test_a_lock_keeps_a_second_run_out_and_leaves_the_first_whole(tmp_path):
    with ResultsFolder(tmp_path).writing() as first:
        (first.draft / "a.csv").write_text("first")
        with pytest.raises(ValueError, match="Another run"):
            write(tmp_path, {"a.csv": "second"})
        first.commit()
    assert texts(tmp_path) == {"a.csv": "first"}
    write(tmp_path, {"a.csv": "third"})
    assert texts(tmp_path) == {"a.csv": "third"}


OLD_RECORD = json.dumps({"format": 1, "notebooks": {"01": {"items": [], "inputs": []}}})


def test_a_folder_without_hashes_is_refused_and_loses_nothing(tmp_path):
    old = {"areas_used.toml": "rules", "sessions.csv": "perhaps edited", "run.json": OLD_RECORD}
    for name, text in old.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=r"release 0\.1\.0, and would be lost"):
        write(tmp_path, {"sessions.csv": "new"}, inputs=["a.log"])
    assert texts(tmp_path) == old


def test_a_record_of_format_1_and_its_hashes_become_one_record(tmp_path):
    old = {"run.json": OLD_RECORD, "a.csv": "1", "other.csv": "1"}
    hashes = {}
    for (name, text), maker in zip(old.items(), ["", "a", "01"], strict=True):
        (tmp_path / name).write_text(text)
        hashes[name] = maker, hashlib.sha256(text.encode()).hexdigest()
    (tmp_path / HIDDEN).mkdir()
    (tmp_path / HIDDEN / "files.json").write_text(json.dumps(hashes))
    write(tmp_path, {"a.csv": "2"}, inputs=["a.log"])
    assert [file.name for file in tmp_path.rglob("*.json")] == ["run.json"]
    record = json.loads((tmp_path / "run.json").read_bytes())
    assert (list(record["notebooks"]), list(record["files"])) == (["01", "a"], list(old)[1:])
    assert (tmp_path / "a.csv").read_text() == "2"


@pytest.mark.parametrize("fault", [PermissionError(13, "It is in use"), KeyboardInterrupt()])
@pytest.mark.parametrize("n_moves", range(8))
def test_a_commit_is_all_or_nothing(tmp_path, monkeypatch, fault, n_moves):
    """Four old files leave and four new ones come, counting the record. Any one move fails."""
    write(tmp_path, dict.fromkeys(["model.json", "sessions.csv", "stale.csv"], "1"), inputs=["a"])
    before = texts(tmp_path)
    new = dict.fromkeys(["model.json", "sessions.csv", "report.html"], "2")
    moves = count()

    def replace(source, target):
        if source != target and next(moves) == n_moves:
            raise fault
        os.replace(source, target)  # noqa: PTH105

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises((ValueError, KeyboardInterrupt)):
        write(tmp_path, new, inputs=["b"])
    assert texts(tmp_path) == before
    write(tmp_path, new, inputs=["b"])
    assert texts(tmp_path).keys() == {*new, "run.json"} and new.items() < texts(tmp_path).items()


def test_a_file_that_is_open_in_excel_stops_a_run_before_it_starts(tmp_path, monkeypatch):
    def replace(source, target):
        raise PermissionError(13, "It is being used by another process")

    write(tmp_path, {"sessions.csv": "1"})
    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(ValueError, match=r"sessions\.csv cannot be replaced.*close it"):
        ResultsFolder(tmp_path).check(["sessions.csv"])


@pytest.mark.filterwarnings("ignore:Skipped as a folder of results")
def test_results_among_the_logs_are_no_input(tmp_path):
    logs = [tmp_path / "2024/b.log", tmp_path / "a.log"]
    write(tmp_path / "report", {"sessions.csv": "x"}, inputs=["a.log"])
    write(tmp_path / "refused", {})
    (tmp_path / "report/notes.txt").write_text("mine")
    write(tmp_path / "2024", {"report.html": "x"}, inputs=["b.log"])
    for log in logs:
        log.write_text("x")
    assert find_files(sorted(tmp_path.glob("[!.]*"))) == logs
    write(tmp_path, {"sessions.csv": "x"})
    assert find_files(tmp_path) == find_files(tmp_path / "**") == logs
    assert find_files(tmp_path / "*/sessions.csv") == [tmp_path / "report/sessions.csv"]


def test_sessions_replaces_its_own_file_and_no_other(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mine = {"in.csv": "session,page\n1,a\n", "rules.toml": "[areas]\nA = ['a']", "own.csv": "mine"}
    for name, text in mine.items():
        (tmp_path / name).write_text(text)
    words = ["sessions", "in.csv", "--areas", "rules.toml", "--out"]
    codes = [CliRunner().invoke(app, [*words, out]).exit_code for out in [*mine, "s.csv", "s.csv"]]
    assert codes == [1, 1, 1, 0, 0] and mine.items() < texts(tmp_path).items()
    assert texts(tmp_path).keys() == {*mine, "s.csv"}


def test_a_notebook_that_is_run_by_hand_follows_the_rule(tmp_path):
    for value in 1, 2:
        Outputs(tmp_path, "01", "made up").table("t", pd.DataFrame({"a": [value]}), "Cap.")
    assert texts(tmp_path).keys() == {"tables/t.csv", "tables/t.tex", "run.json"}
    (tmp_path / "tables/t.csv").write_text("mine")
    with pytest.warns(UserWarning, match="t.new.csv"):
        Outputs(tmp_path, "01", "made up").table("t", pd.DataFrame({"a": [3]}), "Cap.")
    assert (tmp_path / "tables/t.csv").read_text() == "mine"
