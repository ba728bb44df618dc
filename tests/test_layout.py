"""Imports run one way, counting those inside functions and those made only for types."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import clickstream_mhmm

ROOT = Path(clickstream_mhmm.__file__).parent
LAYERS = [
    "support",
    "sequences textbook",
    "weblog explore models",
    "plots thesis",
    "notebook",
    "cli",
]
LAYER = {part: rank for rank, parts in enumerate(LAYERS) for part in parts.split()}


def imports():
    """Each module's imports from the package, by dotted name. A stub counts for its package."""
    files = {
        file: ("root", *file.relative_to(ROOT).with_suffix("").parts)
        for file in ROOT.rglob("*.py*")
        if file.suffix in (".py", ".pyi")
    }
    graph = {".".join(parts).removesuffix(".__init__"): set() for parts in files.values()}
    for file, parts in files.items():
        module = ".".join(parts).removesuffix(".__init__")
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.level:
                base = resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1]))
                named = (f"{base}.{alias.name}" for alias in node.names)
                graph[module] |= {name if name in graph else base for name in named}
            elif isinstance(node, ast.Import | ast.ImportFrom):
                assert "clickstream_mhmm" not in ast.unparse(node), f"{file}: import relatively"
    return graph


def test_there_is_no_circle_between_files_or_folders():
    graph = imports()
    assert "root.models.engine.search" in graph["root.models.fit.fitting"]
    TopologicalSorter(graph).prepare()
    for depth in 2, 3:
        folders = {}
        for module, targets in graph.items():
            own, *others = (tuple(name.split(".")[:depth]) for name in (module, *targets))
            folders.setdefault(own, set()).update(set(others) - {own})
        TopologicalSorter(folders).prepare()


def test_each_part_imports_only_from_the_layers_below_it():
    for module, targets in imports().items():
        for target in targets if module != "root" else ():
            own, other = module.split(".")[1], target.split(".")[1]
            assert own == other or LAYER[other] < LAYER[own], f"{module} imports {target}"
            assert own == "models" or ".engine" not in target, f"{module} imports the engine"
