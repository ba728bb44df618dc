"""Tables and pictures of a notebook: saved, labelled with their source, and shown."""

import shutil
import textwrap
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from IPython import get_ipython
from IPython.display import HTML, display
from matplotlib.figure import Figure

from ..support.frames import flattened
from ..support.latex import latex_tables
from ..support.results_folder import HIDDEN, ResultsFolder
from .markup import DPI, captioned, image_html, table_html
from .tables import write_csv

_ITEM_FOLDERS = ("tables/", "figures/", "items/")  # records of format 1 had the last


class Outputs:
    """Where one notebook saves its items, each with its caption and the source of its data."""

    def __init__(self, out_dir: str | Path, notebook: str, source: str):
        self.folder = Path(out_dir).expanduser()
        self.notebook = notebook
        self.source = source
        self._waiting = self.folder / HIDDEN / f"waiting {notebook}"
        self._made: set[str] = set()
        self._claims: dict[str, dict[str, str]] = {}
        if shell := get_ipython():
            shell.events.register("post_run_cell", self._after_cell)

    @contextmanager
    def saving(self, without: Collection[str] = (), **facts: Any) -> Iterator[Path]:
        """A draft whose files become this notebook's results together, or not at all.

        ``without`` names items to remove. ``facts`` go into the notebook's entry in the record,
        where ``items`` join those that are there.
        """
        with ResultsFolder(self.folder).writing(wait=True) as folder:
            if self._waiting.exists():
                folder.draft.rmdir()
                shutil.move(self._waiting, folder.draft)
            yield folder.draft
            entry = folder.runs.get(self.notebook, {})
            items = {one["name"]: one for one in entry.get("items", []) + facts.get("items", [])}
            # Numbered items come first, in order.
            names = sorted(items.keys() - set(without), key=lambda n: (not n[-1].isdigit(), n))
            if "parameters" in entry:  # they are those of a command's run, and this is another
                entry = {}
            entry = entry | facts | {"items": [items[name] for name in names]}
            stale = [file for file, name in self._item_files(folder).items() if name in without]
            self._places = folder.commit(self.notebook, {self.notebook: entry}, stale)

    def path(self, name: str) -> Path:
        """Where to write any other result. It takes its place when the cell ends."""
        self._made.add(_item_name(name))
        return _with_parent(self._waiting / name)

    def _after_cell(self, _result: Any) -> None:
        if self._waiting.exists():
            self.note()

    def table(
        self, name: str, frame: pd.DataFrame | pd.Series, caption: str, source: str | None = None
    ) -> HTML:
        """Save a table as CSV, with its source as the last column, and as LaTeX."""
        stamp = source or self.source
        frame = pd.DataFrame(frame)
        flat = flattened(frame)
        # CSV cannot tell the label "007" from a number, and the gallery must.
        text = [label for label, dtype in flat.dtypes.items() if dtype.kind == "O"]
        caption_with_source = f"{caption} Source: {stamp}."
        with self._item(name, "table", caption, stamp, text_columns=text) as draft:
            write_csv(flat.assign(data_source=stamp), draft / f"tables/{name}.csv")
            latex = latex_tables({caption_with_source: frame}, name)
            (draft / f"tables/{name}.tex").write_text(latex, encoding="utf-8")
        return HTML(captioned(table_html(flat), name, caption_with_source))

    def data(self, name: str, frame: pd.DataFrame, caption: str, compressed: bool = False) -> Path:
        """Save rows that are too many to read as CSV alone. The gallery links to them."""
        file = f"tables/{name}.csv.xz" if compressed else f"tables/{name}.csv"
        with self._item(name, "data", caption, self.source, file=file) as draft:
            write_csv(flattened(frame).assign(data_source=self.source), draft / file)
        return self.folder / self._places[file]

    def figure(self, name: str, figure: Figure, caption: str, source: str | None = None) -> None:
        """Save a picture as PNG and PDF, with its source along the lower edge, and show it."""
        stamp = source or self.source
        lines = textwrap.fill(f"Source: {stamp}", int(figure.get_figwidth() * 18))
        # Laying out costs more than drawing, so it is done once for both files.
        figure.draw_without_rendering()
        figure.set_layout_engine("none")
        left, bottom = figure.get_tightbbox().min / figure.get_size_inches()
        below = bottom - 0.08 / figure.get_figheight()
        note = figure.text(left, below, lines, va="top", size=7, color="0.4", parse_math=False)
        box = figure.get_tightbbox().padded(0.08)
        with self._item(name, "figure", caption, stamp) as draft:
            png = _with_parent(draft / f"figures/{name}.png")
            for file in png, png.with_suffix(".pdf"):
                figure.savefig(file, dpi=DPI, bbox_inches=box, metadata={"CreationDate": None})
            picture = image_html(png.read_bytes(), caption)
        note.remove()
        display(HTML(captioned(picture, name, caption)))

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
        with self.saving(**facts):
            pass

    def discard(self, *names: str) -> None:
        """Remove what an earlier run saved under names that this one has nothing for."""
        self.note(without=names)

    def finish(self) -> None:
        """Remove the items of this notebook's earlier runs that this run did not make again."""
        self.discard(*set(self._item_files(ResultsFolder(self.folder)).values()) - self._made)

    def _item_files(self, folder: ResultsFolder) -> dict[str, str]:
        """The recorded files of this notebook's items, each with the name of its item."""
        files = (f for f in folder.files_of([self.notebook]) if f.startswith(_ITEM_FOLDERS))
        return {file: _item_name(file) for file in files}

    def _item(
        self, name: str, kind: str, caption: str, source: str, **more: Any
    ) -> AbstractContextManager[Path]:
        """A draft for the files of an item, which the gallery will show."""
        self._made.add(_item_name(name))
        item = {"name": name, "kind": kind, "caption": caption, "source": source}
        return self.saving(items=[item | {"notebook": self.notebook} | more])


def _item_name(file: str) -> str:
    return Path(file).name.partition(".")[0]


def _with_parent(file: Path) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    return file
