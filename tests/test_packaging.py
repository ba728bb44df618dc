"""pyproject.toml names all that is imported, and constraints.txt agrees with it."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import nbformat
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]
FOR_USERS = [name for name in EXTRAS if name not in ("bench", "dev")]


def required(*extras):
    lines = [*PROJECT["dependencies"], *(line for name in extras for line in EXTRAS[name])]
    return [Requirement(line) for line in lines]


def imported(folder):
    """The top-level names of other people's modules that a folder's code imports."""
    files = list((ROOT / folder).rglob("*.py"))
    code = [file.read_text("utf-8") for file in files]
    for notebook in (ROOT / folder).glob("*.ipynb"):
        cells = nbformat.read(notebook, as_version=4).cells
        code += [cell.source for cell in cells if cell.cell_type == "code"]
    modules = set()
    for node in (node for text in code for node in ast.walk(ast.parse(text))):
        if isinstance(node, ast.Import):
            modules |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            modules.add(node.module)
    ours = {"clickstream_mhmm", *(file.stem for file in files if folder != "clickstream_mhmm")}
    return {module.split(".")[0] for module in modules} - sys.stdlib_module_names - ours


@pytest.mark.parametrize(
    ("folder", "extras"),
    [
        ("clickstream_mhmm", FOR_USERS),
        ("notebooks", []),
        ("tests", [*FOR_USERS, "dev"]),
        ("benchmarks", ["bench"]),
    ],
)
def test_every_imported_package_is_declared(folder, extras):
    # An extra can bring a package of its own name, as dask[distributed] does.
    declared = {canonicalize_name(n) for one in required(*extras) for n in (one.name, *one.extras)}
    providers = packages_distributions()
    modules = imported(folder)
    assert "numpy" in modules
    for module in modules:
        names = set(map(canonicalize_name, providers.get(module, [module])))
        assert names & declared, f"{folder} imports {module}, which pyproject.toml lacks"


def test_the_constraints_pin_every_dependency_within_its_bounds():
    lines = (ROOT / "constraints.txt").read_text("utf-8").splitlines()
    pairs = (line.split("==") for line in lines if not line.startswith("#"))
    pins = {canonicalize_name(name): version for name, version in pairs}
    for one in required(*FOR_USERS, "dev"):
        if one.name != PROJECT["name"]:
            assert pins[canonicalize_name(one.name)] in one.specifier, one


def test_only_the_tests_install_their_tools():
    rules = (ROOT / "Makefile").read_text("utf-8").split("\n\n")
    targets = [rule.split(":")[0] for rule in rules if "dev" in rule]
    assert targets == ["test", ".venv/installed-dev"]
