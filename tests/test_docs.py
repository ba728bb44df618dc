"""The examples of the manual and the docstrings print what they show, and links lead somewhere."""

import doctest
import inspect
import re
import shutil
import subprocess
import sys
import tomllib
from importlib import import_module
from pathlib import Path

import pytest

import clickstream_mhmm as cm
from clickstream_mhmm.support.parallel import progress_bar

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A block of text right after an example is what it prints; " ..." stands for the rest of a line.
EXAMPLE = re.compile(r"^```python\n(.*?)^```(?:\n\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)


def read(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(read(p))], ids=lambda p: p.name
)
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "figures", "figures", ignore=shutil.ignore_patterns("*.png"))
    namespace = {}
    for example, shown in EXAMPLE.findall(read(page)):
        exec(compile(example, page.name, "exec"), namespace)
        printed = re.sub(r" +\n", "\n", capsys.readouterr().out)  # pandas pads its lines
        if shown:
            assert re.fullmatch(".*".join(map(re.escape, shown.split(" ..."))), printed), printed


def docstring_examples():
    files = (f for f in sorted((ROOT / "clickstream_mhmm").rglob("*.py")) if ">>>" in read(f))
    names = (".".join(file.relative_to(ROOT).with_suffix("").parts) for file in files)
    modules = (import_module(name.removesuffix(".__init__")) for name in names)
    # No globals, so an example must import all that it uses, as its reader has to.
    found = (doctest.DocTestFinder().find(module, globs={}) for module in modules)
    return [docstring for own in found for docstring in own if docstring.examples]


@pytest.mark.parametrize(
    "docstring", docstring_examples(), ids=lambda one: one.name.removeprefix("clickstream_mhmm.")
)
def test_the_examples_of_a_docstring_run(docstring, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    assert not runner.run(docstring, out=report.append).failed, "".join(report)


def test_every_main_function_and_class_has_an_example_that_is_run():
    exempt = {"ConvergenceWarning", "connect"}  # one is never called, the other needs a scheduler
    main = {name: getattr(cm, name) for name in set(cm.__all__) - exempt}
    are_run = {one.docstring for one in docstring_examples() if "Examples\n" in one.docstring}
    lacking = [n for n, o in main.items() if not inspect.ismodule(o) and o.__doc__ not in are_run]
    assert "fit_mhmm" in main and lacking == []


def prose(page):
    return re.sub(r"^```.*?^```", "", read(page), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """As GitHub makes them of headings, and those that are written out."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    made = {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
    return made | set(re.findall(r'<a id="(.*?)"', prose(page)))


@pytest.mark.parametrize(
    "page",
    [*PAGES, ROOT / "CHANGELOG.md", ROOT / "figures" / "README.md"],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_the_links_lead_to_files_and_their_headings(page):
    for link in set(re.findall(r'(?:\]\(|<img src=")(?!https?:)([^)"]+)', prose(page))):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page_and_numbered_notebook():
    listed = set(re.findall(r"^\| \[.*?\]\((.*?)\)", read(ROOT / "README.md"), re.MULTILINE))
    files = [*ROOT.glob("docs/*.md"), *ROOT.glob("notebooks/[0-9]*.ipynb")]
    assert {file.relative_to(ROOT).as_posix() for file in files} <= listed


def test_the_changelog_and_the_citation_have_the_packages_version():
    version = tomllib.loads(read(ROOT / "pyproject.toml"))["project"]["version"]
    assert re.search(r"^## (\d.*)", read(ROOT / "CHANGELOG.md"), re.MULTILINE)[1] == version
    assert f"\nversion: {version}\n" in read(ROOT / "CITATION.cff")


@pytest.mark.skipif(sys.platform == "win32" or not shutil.which("make"), reason="needs make")
def test_make_lab_opens_ignored_copies_and_keeps_an_edited_one(tmp_path):
    tools = tmp_path / ".venv" / "bin"
    tools.mkdir(parents=True)
    command = f"'{sys.executable}' -c 'from clickstream_mhmm.cli import app; app()' \"$@\""
    for name, script in {"clickstream-mhmm": command, "jupyter": 'echo "$2" > opened'}.items():
        (tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (tools / name).chmod(0o755)
    make = ["make", "--file", ROOT / "Makefile", "--assume-old", ".venv/installed", "lab"]

    subprocess.run(make, cwd=tmp_path, check=True)
    folder = tmp_path / read(tmp_path / "opened").strip()
    assert f"/{folder.name}/" in read(ROOT / ".gitignore").split()
    (folder / "workbench.ipynb").write_text("mine")
    (folder / "01_cleaning.ipynb").unlink()
    subprocess.run(make, cwd=tmp_path, check=True)
    assert read(folder / "workbench.ipynb") == "mine"
    assert read(folder / "01_cleaning.ipynb") == read(ROOT / "notebooks" / "01_cleaning.ipynb")


def test_a_progress_bar_stays_out_of_captured_output(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipykernel", sys)  # as after any import of Jupyter
    with progress_bar("Slow work", 2, True, "fits") as bar:
        bar.refresh()  # as after its delay
    assert capsys.readouterr() == ("", "")
