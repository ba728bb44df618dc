"""What users import: released names keep working, and the notebooks show only public ones."""

import ast
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import nbformat
import pytest

ROOT = Path(__file__).parents[1]
RELEASED = [
    line.split(": ")
    for line in Path(__file__).with_name("released_names.txt").read_text("utf-8").splitlines()[1:]
]
NUMBERED = sorted((ROOT / "notebooks").glob("[0-9]*.ipynb"))
PUBLIC = [
    f"clickstream_mhmm{part}"
    for part in ("", ".explore", ".models", ".notebook", ".plots", ".thesis", ".weblog")
]
MANUAL = "\n".join(page.read_text("utf-8") for page in (ROOT / "docs").glob("*.md"))


def names_taken(notebook):
    """Pairs of a module and a name, from imports and from ``cm.NAME``, in solutions too."""
    code = []
    for cell in nbformat.read(notebook, as_version=4).cells:
        solutions = re.findall(r"```python\n(.*?)```", cell.source, re.DOTALL)
        code += [cell.source] if cell.cell_type == "code" else solutions
    taken = set()
    for node in ast.walk(ast.parse("\n".join(code))):
        if isinstance(node, ast.ImportFrom):
            taken |= {(node.module, alias.name) for alias in node.names}
        elif isinstance(node, ast.Import):
            taken |= {tuple(alias.name.rsplit(".", 1)) for alias in node.names if "." in alias.name}
        elif isinstance(node, ast.Attribute):
            module = re.sub(r"^cm\b", "clickstream_mhmm", ast.unparse(node.value))
            taken |= {(module, node.attr)} if module in PUBLIC else set()
    return {(module, name) for module, name in taken if module.startswith("clickstream_mhmm")}


@pytest.mark.parametrize(("module", "names"), RELEASED)
def test_released_imports_still_work(module, names):
    found = {}
    exec(f"from {module} import {', '.join(names.split())}", found)
    assert found.keys() >= set(names.split())


@pytest.mark.parametrize("notebook", NUMBERED, ids=lambda path: path.stem)
def test_a_numbered_notebook_takes_only_public_and_documented_names(notebook):
    taken = names_taken(notebook)
    assert taken
    for module, name in taken:
        assert module in PUBLIC and name in import_module(module).__all__, f"{module}.{name}"
        assert re.search(rf"[`.]{name}\b", MANUAL), f"the manual lacks {name}"


def test_no_numbered_notebook_needs_the_application():
    taken = set().union(*map(names_taken, NUMBERED))
    lines = [f"from {module} import {name}" for module, name in taken]
    code = "\n".join([*lines, "import sys", "print(*sys.modules)"])
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "clickstream_mhmm.notebook.outputs" in loaded
    assert [name for name in loaded if name.startswith("clickstream_mhmm.notebook.site")] == []
