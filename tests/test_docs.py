"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def read(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(read(p))], ids=lambda p: p.name
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for example in EXAMPLE.findall(read(page)):
        exec(compile(example, page.name, "exec"), namespace)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "figures" / "README.md"], ids=lambda p: p.name)
def test_the_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", EXAMPLE.sub("", read(page)))
    assert [target for target in targets if not (page.parent / target).exists()] == []
