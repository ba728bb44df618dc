"""Long studies that save each data set's results as they finish, and go on after a kill."""

import hashlib
import inspect
import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from ..support.atomic import replacing
from ..support.parallel import as_finished, progress_bar
from ..support.results_folder import outside_draft, sha256

Rows: TypeAlias = list[dict[str, Any]]

_PACKAGE = Path(__file__).parents[1]
_FITTING_CODE = ("sequences.py", "support/folds.py", "models/**/*.py")


def run_resumably(
    label: str,
    work: Callable[[Any], Rows],
    tasks: Sequence[Any],
    inputs: Sequence[Path],
    cache_dir: str | Path,
    executor: Any = None,
) -> pd.DataFrame:
    """The rows of ``work(task)`` for every task, computed only where they are not yet saved.

    A file is named by all that its rows depend on: the task's ``repr``, the code of ``work`` and of
    the models, and any other ``inputs``. So an edit of one of them never brings back old rows.
    The table's ``attrs["seconds"]`` is the wall-clock time of the work, over all runs that did any.
    """
    folder = outside_draft(cache_dir) / label.lower().replace(" ", "_")
    code = [file for pattern in _FITTING_CODE for file in sorted(_PACKAGE.glob(pattern))]
    digest = sha256(*code, Path(__file__), Path(inspect.getfile(work)), *inputs)
    keys = [hashlib.sha256(f"{digest} {task!r}".encode()).hexdigest()[:24] for task in tasks]
    files = [folder / f"{key}.json" for key in keys]
    results = list(map(_saved, files))
    missing = [i for i, result in enumerate(results) if not result]
    with progress_bar(label, len(missing), True, "data sets") as bar:
        last = time.perf_counter()
        for position, rows in as_finished(work, [tasks[i] for i in missing], executor):
            # A task is charged with the wait since the one before, so the sum is the time elapsed.
            before = last
            last = time.perf_counter()
            with replacing(file := files[missing[position]]) as draft:
                draft.write_text(json.dumps({"seconds": last - before, "rows": rows}))
            results[missing[position]] = _saved(file)
            bar.update()
    table = pd.DataFrame([row for result in results for row in result["rows"]])
    table["n_states"] = table.n_states.map(tuple)
    table.attrs["seconds"] = sum(result["seconds"] for result in results)
    return table


def _saved(file: Path) -> dict[str, Any]:
    """A task's saved result, which is empty if its file is absent or damaged."""
    try:
        return json.loads(file.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
