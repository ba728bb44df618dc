"""The examples of the manual and the docstrings print what they show, and links lead somewhere."""

import doctest
import re
import shutil
import sys
from importlib import import_module
from pathlib import Path

import pytest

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


@pytest.mark.parametrize("page", [*PAGES, ROOT / "figures" / "README.md"], ids=lambda p: p.name)
def test_the_links_lead_to_files(page):
    targets = re.findall(r'(?:\]\(|<img src=")(?!https?:)([^)#"]+)', EXAMPLE.sub("", read(page)))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_a_progress_bar_stays_out_of_captured_output(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipykernel", sys)  # as after any import of Jupyter
    with progress_bar("Slow work", 2, True, "fits") as bar:
        bar.refresh()  # as after its delay
    assert capsys.readouterr() == ("", "")
