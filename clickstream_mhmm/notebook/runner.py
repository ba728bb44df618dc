"""Run notebooks through papermill, and keep their results only if every one of them passes."""

import json
import os
import re
import shutil
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError
from papermill.translators import translate_parameters
from tqdm import tqdm

from ..support.results_folder import RUNS, STAGING_VARIABLE, ResultsFolder, sha256
from .record import FACTS, as_saved, describe_run, draft_record, input_files

# What a cell raises for a value that it cannot use. Anything else is a fault of the code.
_REFUSALS = ("ValueError", "FileNotFoundError", "PermissionError", "OSError", "ImportError")
# Importing makes so many objects that collecting garbage takes a fifth of its time.
_LESS_GC = "__import__('gc').set_threshold(50_000)"


class NotebookError(ValueError):
    """A cell failed. ``without_code`` says why, and ``is_refusal`` that the input is at fault."""

    def __init__(self, message: str, without_code: str, is_refusal: bool = False):
        super().__init__(message)
        self.without_code = without_code
        self.is_refusal = is_refusal


def run_notebooks(
    planned: Mapping[Path, dict[str, Any]],
    out: Path,
    gallery: str | None = "gallery.md",
    makes: Iterable[str] = (),
) -> None:
    """Execute each notebook under its parameters, then move all that they made into ``out``.

    ``out/cache`` is the one place that they write to directly, so it outlives a failed run.
    A user's file in the place of one that the run ``makes`` stops it before it starts.
    """
    inputs = {notebook: input_files(values) for notebook, values in planned.items()}
    folder = ResultsFolder(out, (file for files in inputs.values() for file in files))
    makers = [notebook.stem for notebook in planned]
    with folder.locked(), ThreadPoolExecutor(1) as meanwhile:
        folder.check([*makes, *folder.items_of(makers), RUNS, *filter(None, [gallery])])
        runs = {}
        for notebook, values in planned.items():
            started = time.perf_counter()
            described = meanwhile.submit(describe_run, values, inputs[notebook])
            _execute(notebook, values | {"out_dir": str(out.absolute())}, folder)
            runs[notebook.stem] = described.result() | {
                "notebook_sha256": sha256(notebook),
                "seconds": round(time.perf_counter() - started, 1),
                **_take_items(folder.draft),
            }
            folder.made_by(notebook.stem)
        runs = draft_record(folder, runs)
        if gallery:
            from .gallery import draft_page  # it needs pandas, which a report need not wait for

            draft_page(folder, runs, gallery)
        folder.commit(makers)


def _execute(notebook: Path, values: dict[str, Any], folder: ResultsFolder) -> None:
    class ThisInterpreter(AsyncKernelManager):
        def __init__(self, **options: Any):
            # With no folder to search, "python3" can only mean the running Python.
            super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            options["env"] = os.environ | {STAGING_VARIABLE: str(folder.draft)}
            await super().start_kernel(**options)

    n_cells = len(json.loads(notebook.read_bytes())["cells"]) + 1  # papermill adds one
    executed = folder.draft / "executed" / notebook.name
    executed.parent.mkdir(exist_ok=True)
    # papermill reads a path as a format string.
    paths = [str(path).replace("{", "{{").replace("}", "}}") for path in (notebook, executed)]
    with closing(_Progress(notebook.stem, n_cells)) as progress:
        try:
            papermill.execute_notebook(
                *paths,
                parameters=values,
                kernel_name="python3",
                progress_bar=False,
                request_save_on_cell_execute=False,
                stderr_file=progress,
                on_cell_start=progress.start_cell,
                kernel_manager_class=ThisInterpreter,
                extra_arguments=["--log-level=CRITICAL", f"--IPKernelApp.exec_lines={_LESS_GC}"],
                coalesce_streams=True,
                shutdown_kernel="immediate",
            )
        except papermill.PapermillExecutionError as error:
            failed = folder.path / folder.reserve(f"failed_{notebook.name}", notebook.stem)
            _hide_identifiers(executed, values).replace(failed)
            folder.settle([failed.name])
            where = f"{notebook.name} failed in cell [{error.exec_count}]:\n\n{error.source}"
            cause = f"{error.ename}: {error.evalue}\n\nThe traceback is in {failed}."
            is_refusal = error.ename in _REFUSALS
            reason = error.evalue if is_refusal else cause
            raise NotebookError(f"{where}\n\n{cause}", reason, is_refusal) from None
        except DeadKernelError:
            cause = "Python died, most likely for lack of memory."
            message = f"{notebook.name} failed in this cell:\n\n{progress.source}\n\n{cause}"
            raise NotebookError(message, cause) from None
    _hide_identifiers(executed, values)


def _hide_identifiers(executed: Path, values: dict[str, Any]) -> Path:
    """papermill writes the parameters into the notebook, and a filter may name a person."""
    if (saved := as_saved(values)) != values:
        content = json.loads(executed.read_bytes())
        content["metadata"]["papermill"]["parameters"] = saved
        for cell in content["cells"]:
            if "injected-parameters" in cell["metadata"].get("tags", ()):
                cell["source"] = translate_parameters("python3", "python", saved)
        executed.write_text(json.dumps(content, indent=1), encoding="utf-8")
    return executed


class _Progress:
    """A bar over a notebook's cells, beside the last line of any bar inside the running cell."""

    def __init__(self, name: str, n_cells: int):
        line = "{desc:<28} {n_fmt:>2}/{total_fmt} cells {elapsed}{postfix}"
        self.bar = tqdm(desc=name, total=n_cells, bar_format=line, miniters=0, dynamic_ncols=True)
        if not self.bar.fp.isatty():
            self.bar.mininterval = 30  # a log file keeps every redraw
        self.source = ""

    def close(self) -> None:
        self.bar.set_postfix_str("", refresh=False)
        self.bar.close()

    def start_cell(self, cell: Any, cell_index: int) -> None:
        self.source = cell.source
        self.bar.set_postfix_str("", refresh=False)
        self.bar.update()

    def write(self, text: str) -> None:
        for note in re.findall(r"(?m)^Note: .*", text):
            self.bar.write(note, file=self.bar.fp)
            text = text.replace(note, "")
        if lines := re.sub(r"\|[^|\r\n]*\||\x1b\[A", "", text).strip().splitlines():
            self.bar.set_postfix_str(lines[-1], refresh=False)

    def flush(self) -> None:
        self.bar.update(0)


def _take_items(staging: Path) -> dict[str, Any]:
    """The facts that the last notebook noted, and its items: numbered ones first, in order."""
    files = sorted(staging.glob("items/*.json"), key=lambda f: (not f.stem[-1].isdigit(), f.stem))
    entry = {"items": [json.loads(file.read_bytes()) for file in files]}
    for file in staging.glob(f"items/*{FACTS}"):
        entry |= json.loads(file.read_bytes())
    shutil.rmtree(staging / "items", ignore_errors=True)
    return entry
