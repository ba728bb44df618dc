import hashlib
import json
import re
import sys

import nbformat
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_notebook
from typer.testing import CliRunner

from clickstream_mhmm.cli import app
from clickstream_mhmm.notebook import parameters, record
from clickstream_mhmm.support.results_folder import HIDDEN

PARAMETERS = """
out_dir = "results"
seed = 2023
label = "plain"
sizes = (1, 2)
fail = False
"""
BODY = """
import sys
from pathlib import Path
import pandas as pd
from clickstream_mhmm.notebook import Outputs
from clickstream_mhmm.support.results_folder import outside_draft

cache = outside_draft(Path(out_dir) / "cache")
cache.mkdir(exist_ok=True)
(cache / f"{NAME}-{len(list(cache.glob(NAME + '*')))}").touch()
frame = pd.DataFrame({"seed": [seed], "label": [repr(label)], "python": [sys.executable]})
Outputs(out_dir, NAME, "made up").table(f"table_{NAME[1]}_{sizes[0]}", frame, "A <b>.")
Outputs(out_dir, NAME, "made up").path("areas.toml").write_text("made")
"""


@pytest.fixture
def reproduce(tmp_path, monkeypatch):
    """The command on two small notebooks, of which the first takes logs."""
    (tmp_path / "notebooks").mkdir()
    for name, more in (("01_first", "logs = None"), ("02_second", "")):
        cells = [
            new_code_cell(PARAMETERS + more, metadata={"tags": ["parameters"]}),
            new_code_cell(f"NAME = {name!r}{BODY}"),
            new_code_cell("if fail and NAME == '02_second':\n    raise KeyError('no such area')"),
        ]
        notebook = new_notebook(cells=cells, metadata={"language_info": {"name": "python"}})
        nbformat.write(notebook, tmp_path / "notebooks" / f"{name}.ipynb")
    (tmp_path / "data/sizes").mkdir(parents=True)
    (tmp_path / "data/sizes/02_second.toml").write_text("[thesis]\nseed = 7")
    monkeypatch.setattr(parameters, "bundled", tmp_path.joinpath)
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(app, ["reproduce", *words])


def contents(folder):
    files = (p for p in folder.rglob("*") if {"cache", HIDDEN}.isdisjoint(p.parts))
    return {p: p.read_bytes() for p in files if p.is_file()}


def test_a_failed_run_names_the_cell_and_keeps_earlier_output_and_the_cache(reproduce, tmp_path):
    assert reproduce("--out", "a {b}").exit_code == 0
    out = tmp_path / "a {b}"
    before = contents(out)
    result = reproduce("--out", "a {b}", "-p", "seed", "1", "-p", "fail", "true")
    assert result.exit_code == 1
    for words in ("02_second.ipynb", "cell [4]", "raise KeyError", "KeyError: 'no such area'"):
        assert words in result.stderr
    after = contents(out)
    traceback = after.pop(out / "failed_02_second.ipynb").decode()
    assert "no such area" in traceback and str(tmp_path) not in traceback
    records = [json.loads(files.pop(out / "run.json")) for files in (before, after)]
    assert records[0]["notebooks"] == records[1]["notebooks"] and after == before
    assert sorted(p.name for p in out.glob("cache/02*")) == ["02_second-0", "02_second-1"]
    assert reproduce("--out", "a {b}").exit_code == 0 and not list(out.glob("failed*"))


def test_a_refusal_names_the_parameter_and_writes_nothing(reproduce, tmp_path):
    notebook = nbformat.read(path := tmp_path / "notebooks/01_first.ipynb", as_version=4)
    notebook.cells[1].source += """
from clickstream_mhmm.support.notes import Option, Refusal
raise Refusal("Not 'a page=b'. Give ", Option("page", "x y"), ".")
"""
    nbformat.write(notebook, path)
    assert "Error: Not 'a page=b'. Give -p page_column 'x y'.\n" in reproduce().stderr
    assert not contents(tmp_path / "results")


def test_runs_of_single_notebooks_add_up_and_publish_without_paths(reproduce, tmp_path):
    logs = [tmp_path / "a.log", tmp_path / "b.log"]
    for log in logs:
        log.write_text(log.name)
    assert reproduce("--only", "1", "--logs", *map(str, logs), "--publish", "shown").exit_code == 0
    assert reproduce("--only", "02", "--profile", "thesis").exit_code == 0
    again = "--only 02_second --profile thesis -p sizes 5,6 --publish shown"
    assert reproduce(*again.split()).exit_code == 0

    tables = sorted(p.name for p in tmp_path.glob("results/tables/*.csv"))
    assert tables == ["table_1_1.csv", "table_2_5.csv"]
    shown = tmp_path / "shown"
    assert sorted(p.name for p in shown.iterdir()) == [HIDDEN, "README.md", "run.json", *tables]
    assert pd.read_csv(shown / tables[0]).data_source[0] == "made up"
    assert pd.read_csv(shown / tables[1]).loc[0, ["seed", "data_source"]].tolist() == [7, "made up"]
    page, record = (shown / "README.md").read_text("utf-8"), (shown / "run.json").read_text("utf-8")
    assert "### Table 1.1" in page and "### Table 2.5" in page and "<b>" not in page
    assert tmp_path.name not in page + record
    first = json.loads(record)["notebooks"]["01_first"]
    assert first["inputs"][1] == {"file": "b.log", "sha256": hashlib.sha256(b"b.log").hexdigest()}
    assert first["parameters"]["seed"] == 2023
    assert first["versions"]["pandas"] == pd.__version__


def test_the_gallery_has_the_claims_and_then_the_items_in_printed_order(reproduce, tmp_path):
    notebook = nbformat.read(path := tmp_path / "notebooks/01_first.ipynb", as_version=4)
    notebook.cells[1].source += """
from clickstream_mhmm.plots import new_figure
out = Outputs(out_dir, NAME, "made up")
for name in "own", "bg_table_1", "table_5_2", "table_5_1":
    out.table(name, pd.DataFrame({"code": ["007"] * 48, "share": 0.5}), "Cap.")
for name in "figure_5_10", "figure_5_03", "figure_5_02", "figure_3_01":
    out.figure(name, new_figure()[0], "Cap.")
out.data("rows", pd.DataFrame({"x": range(1000)}), "Cap.", compressed=True)
out.claim("A | B", where="4.3", printed="1", here="2", verdict="Not reproduced", see="own")
out.note(fit_seconds=12.5)
"""
    nbformat.write(notebook, path)
    assert reproduce("--publish", "shown").exit_code == 0
    page = (tmp_path / "shown/README.md").read_text("utf-8")
    assert re.findall(r'<a id="(.*?)"', page) == [
        *("table_1_1", "table_2_1", "figure_3_01", "figure_5_02", "table_5_1", "figure_5_03"),
        *("table_5_2", "figure_5_10", "bg_table_1", "own", "rows"),
    ]
    assert (
        "| 4.3 | A &#124; B | 1 | 2 | [Not reproduced](#own) |" in page.partition("## Contents")[0]
    )
    for words in "Furio Urso", "Blanc and Paolo Giudici", "nearest ten |", "true start |", "4.7 |":
        assert words in page.partition("## Contents")[0]
    assert page.count(">007<") == 4 * 48
    assert pd.read_csv(tmp_path / "shown/rows.csv.xz").x.tolist() == list(range(1000))
    runs = json.loads((tmp_path / "shown/run.json").read_bytes())["notebooks"]
    assert runs["01_first"]["fit_seconds"] == 12.5 and "claims" not in runs["02_second"]


def test_text_stays_text_and_the_kernel_is_this_python(reproduce, tmp_path, monkeypatch):
    other = tmp_path / "jupyter/kernels/python3"
    other.mkdir(parents=True)
    spec = {"argv": ["no-such-python"], "display_name": "Other", "language": "python"}
    (other / "kernel.json").write_text(json.dumps(spec))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    label = "007\"'\\n {x} $é\n1+1"
    assert reproduce("--only", "01", "-p", "label", label).exit_code == 0
    row = pd.read_csv(tmp_path / "results/tables/table_1_1.csv").loc[0]
    assert (row.label, row.python) == (repr(label), sys.executable)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-p sead 1", "takes 'sead'"),
        ("-p seed many", "seed takes a value like 2023"),
        ("-p seed 1.5", "seed takes a value like 2023"),
        ("-p seed -1", "seed takes a value like 2023"),
        ("-p sizes None", "sizes takes a value like"),
        ("-p out_dir x", "with --out"),
        ("--only 09", "no notebook '09'"),
        ("--only 02 --logs a.log", "takes 'logs'"),
        ("--scheduler tcp://127.0.0.1:1", "takes 'scheduler'"),
        ("--logs absent.log", "absent.log"),
        ("-p seed", "no value"),
        ("--publish .", "README.md is your own file"),
    ],
)
def test_bad_arguments_are_refused_before_anything_runs(reproduce, tmp_path, words, message):
    (tmp_path / "README.md").write_text("# Mine")
    result = reproduce(*words.split())
    assert result.exit_code == 1
    assert message in result.stderr and len(result.stderr.splitlines()) == 1
    assert not (tmp_path / "results").exists()


def test_a_value_that_a_cell_cannot_use_gets_a_message_without_code(reproduce):
    result = reproduce("--only", "01", "-p", "sizes", "[]")
    assert result.exit_code == 1 and "Set with -p: sizes." in result.stderr
    assert "Outputs(" not in result.stderr


def test_rules_and_published_files_of_the_user_are_kept(reproduce, tmp_path):
    mine = [tmp_path / "results/areas.toml", tmp_path / "shown/table_1_1.csv"]
    for file in mine:
        file.parent.mkdir()
        file.write_text("mine")
    result = reproduce("--only", "01", "--publish", "shown")
    assert result.exit_code == 1 and "table_1_1.csv is your own file" in result.stderr
    assert [file.read_text() for file in mine] == ["mine", "mine"]
    assert (tmp_path / "results/areas.new.toml").read_text() == "made"
    assert not (tmp_path / "shown/README.md").exists()

    (tmp_path / "results/tables/table_1_1.csv").write_text("edited")
    assert "table_1_1.csv was changed" in reproduce("--only", "01").stderr
    assert reproduce("--only", "02").exit_code == 0
    assert (tmp_path / "results/tables/table_1_1.csv").read_text() == "edited"


def test_versions_are_listed_for_the_requirements_of_this_platform(monkeypatch):
    required = [
        "ua-parser[regex]>=1",
        "numpy; python_version >= '3'",
        "absent; python_version < '3'",
        "pytest; extra == 'dev'",
    ]
    monkeypatch.setattr(record.metadata, "requires", lambda _: required)
    assert list(record._versions()) == ["python", "clickstream-mhmm", "ua-parser", "numpy"]
