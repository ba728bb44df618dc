"""Run notebooks through papermill, and keep their results only if every one of them passes."""

import json
import logging
import os
import re
import sys
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager
from tqdm import tqdm
from tqdm.contrib import DummyTqdmFile

from ..support.notes import Refusal
from ..support.results_folder import RECORD, ResultsFolder, sha256
from .record import as_saved, describe_run, input_files
from .wording import Spelling, as_parameter

# A kernel runs this while papermill is still being imported. Importing makes so many objects that
# collecting garbage would take a fifth of its time.
_PRELUDE = (
    "import gc; gc.set_threshold(50_000); "
    "from {package} import wording; wording.word_in_kernel(wording.{spelling}); "
    "from {package} import Outputs, load_data"
)
# No log, and no history on disk, which would keep the parameters.
_QUIET = ("--log-level=CRITICAL", "--HistoryManager.hist_file=:memory:")


class NotebookError(ValueError):
    """A cell failed. ``kind`` names its exception, and ``cause`` says why without the code."""

    def __init__(self, notebook: Path, cell: str, kind: str, cause: str):
        super().__init__(f"{notebook.name} failed in {cell}\n\n{cause}")
        self.kind = kind
        self.cause = cause


def run_notebooks(
    planned: Mapping[Path, dict[str, Any]],
    out: Path,
    gallery: str | None = "gallery.md",
    makes: Iterable[str] = (),
    spell: Spelling = as_parameter,
) -> None:
    """Execute each notebook under its parameters, then move all that they made into ``out``.

    Their ``out_dir`` is the folder's draft, which they write to as to any results folder. A user's
    file in the place of one that the run ``makes`` stops it before it starts.
    """
    inputs = {notebook: input_files(values) for notebook, values in planned.items()}
    folder = ResultsFolder(out, (file for files in inputs.values() for file in files))
    with folder.writing(), ThreadPoolExecutor(1) as meanwhile:
        earlier = folder.files_of([notebook.stem for notebook in planned])
        items = [name for name in earlier if name.startswith(("tables/", "figures/"))]
        folder.check(filter(None, [*makes, *items, RECORD, gallery]))
        runs = {}
        for notebook, values in planned.items():
            started = time.perf_counter()
            described = meanwhile.submit(describe_run, values, inputs[notebook])
            _execute(notebook, values, folder, spell)
            runs[notebook.stem] = described.result() | {
                "notebook_sha256": sha256(notebook),
                "seconds": round(time.perf_counter() - started, 1),
                **ResultsFolder(folder.draft).runs.get(notebook.stem, {}),
            }
            folder.credit(notebook.stem)
        if gallery:
            from .gallery import draft_page  # it needs pandas, which a report need not wait for

            draft_page(folder, runs, gallery)
        folder.commit(runs=runs, stale=earlier)


class _Kernel(KernelManager):
    """A kernel of this very Python, which starts at once and runs until it is closed."""

    def __init__(self, spell: Spelling):
        super().__init__(
            # With no folder to search, "python3" can only mean the running Python.
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            client_class="jupyter_client.asynchronous.AsyncKernelClient",
        )
        self._clients: list[Any] = []
        prelude = _PRELUDE.format(package=__package__, spelling=spell.__name__)
        self.start_kernel(extra_arguments=[*_QUIET, f"--IPKernelApp.exec_lines={prelude}"])

    def client(self, **options: Any) -> Any:
        self._clients.append(super().client(**options))
        return self._clients[-1]

    def close(self) -> None:
        for client in self._clients:
            client.stop_channels()
        if self.has_kernel:
            self.shutdown_kernel(now=True)


def _execute(
    notebook: Path, values: dict[str, Any], folder: ResultsFolder, spell: Spelling
) -> None:
    executed = folder.draft / "executed" / notebook.name
    executed.parent.mkdir(exist_ok=True)
    # papermill reads a path as a format string.
    paths = [str(path).replace("{", "{{").replace("}", "}}") for path in (notebook, executed)]
    saved = as_saved(values) | {"out_dir": str(folder.path)}
    with closing(_Kernel(spell)) as kernel, closing(_Progress(notebook)) as progress:
        import papermill
        from nbclient.exceptions import DeadKernelError

        try:
            papermill.execute_notebook(
                *paths,
                parameters=values | {"out_dir": str(folder.draft)},
                kernel_name="python3",
                km=kernel,
                progress_bar=False,
                request_save_on_cell_execute=False,
                stdout_file=progress,
                stderr_file=DummyTqdmFile(sys.stderr),  # above the bar
                on_cell_start=progress.start_cell,
                coalesce_streams=True,
            )
        except papermill.PapermillExecutionError as error:
            cause = error.evalue
            if error.ename != Refusal.__name__:
                failed = f"failed_{notebook.name}"
                text = _shareable(executed, saved)
                folder.clear_draft()
                (folder.draft / failed).write_text(text)
                folder.commit(notebook.stem)
                cause = f"{error.ename}: {cause}\n\nThe traceback is in {folder.path / failed}."
            cell = f"cell [{error.exec_count}]:\n\n{error.source}"
            raise NotebookError(notebook, cell, error.ename, cause) from None
        except KeyboardInterrupt:
            # The cell that was left waiting would report the kernel's end with a traceback.
            logging.getLogger("asyncio").setLevel(logging.CRITICAL)
            raise
        except DeadKernelError:
            cause = "Python died, most likely for lack of memory."
            cell = f"this cell:\n\n{progress.code}"
            raise NotebookError(notebook, cell, "DeadKernelError", cause) from None
    executed.write_text(_shareable(executed, saved))


def _shareable(executed: Path, parameters: dict[str, Any]) -> str:
    """An executed notebook in ASCII, with these parameters and without this machine's paths."""
    from papermill.translators import translate_parameters

    folders = sorted({str(Path(__file__).parents[2]), *filter(None, sys.path)}, reverse=True)
    installed = "|".join(re.escape(folder + os.sep) for folder in folders)
    content = json.loads(executed.read_bytes())
    content["metadata"]["papermill"] = {"parameters": parameters}
    for cell in content["cells"]:
        if "injected-parameters" in cell["metadata"].get("tags", ()):
            cell["source"] = translate_parameters("python3", "python", parameters)
        for output in cell.get("outputs", ()):
            for place, line in enumerate(output.get("traceback", ())):
                output["traceback"][place] = re.sub(installed, "", line)
    return json.dumps(content, indent=1)


class _Progress:
    """A bar over a notebook's cells, beside the last line that the running cell has printed."""

    def __init__(self, notebook: Path):
        self.bar = tqdm(
            desc=notebook.stem,
            total=len(json.loads(notebook.read_bytes())["cells"]) + 1,  # papermill adds one
            bar_format="{desc:<28} {n_fmt:>2}/{total_fmt} cells {elapsed}{postfix}",
            miniters=0,
            mininterval=0.1 if sys.stderr.isatty() else 30,  # a log file keeps every redraw
            dynamic_ncols=True,
        )
        self.code = ""

    def close(self) -> None:
        self.bar.postfix = ""
        self.bar.close()

    def start_cell(self, cell: Any, cell_index: int) -> None:
        self.code = cell.source
        self.bar.postfix = ""
        self.bar.update()

    def write(self, text: str) -> None:
        # Of a cell's own bar only the words are shown, not its blocks or its cursor moves.
        if lines := re.sub(r"\|[^|\r\n]*\||\x1b\[A", "", text).strip().splitlines():
            self.bar.postfix = lines[-1]

    def flush(self) -> None:
        self.bar.update(0)
