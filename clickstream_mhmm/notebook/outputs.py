"""Tables and pictures of a notebook: saved, labelled with their source, and shown."""

import json
import os
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
from IPython import get_ipython
from IPython.display import HTML, display
from matplotlib.figure import Figure

from ..support.frames import flattened
from ..support.latex import latex_tables
from ..support.results_folder import STAGING_VARIABLE, ResultsFolder
from .markup import DPI, captioned, image_html, table_html
from .record import FACTS
from .tables import write_csv


class Outputs:
    """Where one notebook saves its items, each with its caption and the source of its data."""

    def __init__(self, out_dir: str | Path, notebook: str, source: str):
        self.folder = Path(os.environ.get(STAGING_VARIABLE) or out_dir)
        self.notebook = notebook
        self.source = source
        self._reserved: dict[str, str] = {}
        self._made: set[str] = set()
        self._facts: dict[str, Any] = {}
        self._claims: dict[str, dict[str, str]] = {}
        if shell := get_ipython():
            shell.events.register("post_run_cell", lambda _: self._settle())

    def path(self, name: str) -> Path:
        """Where to write any other result, so that a failed run leaves an earlier one alone."""
        if name not in self._reserved:
            with (folder := ResultsFolder(self.folder)).locked(wait=True):
                self._reserved[name] = folder.reserve(name, self.notebook)
        self._made.add(self._reserved[name])
        return self.folder / self._reserved[name]

    def _settle(self) -> None:
        """Record what was written, so that the next run may replace it."""
        if self._reserved:
            with (folder := ResultsFolder(self.folder)).locked(wait=True):
                folder.settle(self._reserved.values())
            self._reserved = {}

    def table(
        self, name: str, frame: pd.DataFrame | pd.Series, caption: str, source: str | None = None
    ) -> HTML:
        """Save a table as CSV, with its source as the last column, and as LaTeX."""
        flat = flattened(pd.DataFrame(frame))
        # CSV cannot tell the label "007" from a number, and the gallery must.
        text = [label for label, dtype in flat.dtypes.items() if dtype.kind == "O"]
        stamp = self._record(name, "table", caption, source, text_columns=text)
        write_csv(flat.assign(data_source=stamp), self.path(f"tables/{name}.csv"))
        latex = latex_tables({f"{caption} Source: {stamp}.": pd.DataFrame(frame)}, name)
        self.path(f"tables/{name}.tex").write_text(latex, encoding="utf-8")
        self._settle()
        return HTML(captioned(table_html(flat), name, f"{caption} Source: {stamp}."))

    def data(self, name: str, frame: pd.DataFrame, caption: str, compressed: bool = False) -> Path:
        """Save rows that are too many to read as CSV alone. The gallery links to them."""
        file = f"tables/{name}.csv.xz" if compressed else f"tables/{name}.csv"
        stamp = self._record(name, "data", caption, None, file=file)
        write_csv(flattened(frame).assign(data_source=stamp), path := self.path(file))
        self._settle()
        return path

    def figure(self, name: str, figure: Figure, caption: str, source: str | None = None) -> None:
        """Save a picture as PNG and PDF, with its source along the lower edge, and show it."""
        stamp = self._record(name, "figure", caption, source)
        lines = textwrap.fill(f"Source: {stamp}", int(figure.get_figwidth() * 18))
        png, pdf = (self.path(f"figures/{name}.{suffix}") for suffix in ("png", "pdf"))
        # Laying out costs more than drawing, so it is done once for both files.
        figure.draw_without_rendering()
        figure.set_layout_engine("none")
        left, bottom = figure.get_tightbbox().min / figure.get_size_inches()
        below = bottom - 0.08 / figure.get_figheight()
        note = figure.text(left, below, lines, va="top", size=7, color="0.4", parse_math=False)
        box = figure.get_tightbbox().padded(0.08)
        figure.savefig(png, dpi=DPI, bbox_inches=box)
        figure.savefig(pdf, bbox_inches=box, metadata={"CreationDate": None})
        note.remove()
        self._settle()
        display(HTML(captioned(image_html(png.read_bytes(), caption), name, caption)))

    def claim(
        self, claim: str, *, where: str, printed: str, here: str, verdict: str, see: str
    ) -> None:
        """Add a row to the gallery's table of claims, which is in the order of ``where``.

        ``where`` is the section that makes the claim; ``see`` names the item with the evidence.
        """
        row = {"where": where, "claim": claim, "printed": printed, "here": here}
        self._claims[claim] = row | {"verdict": verdict, "see": see, "source": self.source}
        self.note(claims=list(self._claims.values()))

    def note(self, **facts: Any) -> None:
        """Add to this notebook's entry in the record of the run."""
        self._facts |= facts
        self.path(f"items/{self.notebook}{FACTS}").write_text(json.dumps(self._facts), "utf-8")
        self._settle()

    def discard(self, *names: str) -> None:
        """Remove what an earlier run saved under names that this one has nothing for."""
        self._remove(lambda file: Path(file).name.partition(".")[0] in names)

    def finish(self) -> None:
        """Remove the items of this notebook's earlier runs that this run did not make again."""
        self._remove(lambda file: file not in self._made)

    def _remove(self, is_stale: Callable[[str], bool]) -> None:
        with (folder := ResultsFolder(self.folder)).locked(wait=True):
            folder.remove(list(filter(is_stale, folder.items_of([self.notebook]))))

    def _record(self, name: str, kind: str, caption: str, source: str | None, **more: Any) -> str:
        """Enter an item in the gallery; returns the words that go on its face."""
        stamp = source or self.source
        item = {"name": name, "kind": kind, "caption": caption, "source": stamp}
        record = json.dumps(item | {"notebook": self.notebook} | more)
        self.path(f"items/{name}.json").write_text(record, encoding="utf-8")
        return stamp
