"""The page that shows a results folder's items, and a copy of them to publish."""

import shutil
from operator import itemgetter
from pathlib import Path
from typing import Any

import pandas as pd

from ..support.results_folder import ResultsFolder, Runs
from ..support.templating import environment
from .markup import item_title, numbering, table_html

PUBLISHED_PAGE = "README.md"
_THESIS = "The thesis"
_PAPER = "Blanc and Giudici's paper"
# Tables and figures are counted apart, so a number does not say which of them is printed first.
_FIGURES_BEFORE = {"table_5_1": 2, "table_5_2": 3, "table_5_3": 3}

Item = dict[str, Any]


def publish(source: Path, target: Path) -> None:
    """Copy the CSV and PNG files of a results folder, with their record and a gallery page."""
    runs = ResultsFolder(source).runs
    with ResultsFolder(target).writing() as folder:
        for notebook, run in runs.items():
            for item in run["items"]:
                shutil.copy(source / _file(item), folder.draft)
            folder.credit(notebook)
        draft_page(folder, runs, PUBLISHED_PAGE, flat=True)
        folder.check(file.name for file in folder.draft.iterdir())
        folder.commit(runs=runs, stale=folder.files_of(runs))


def _file(item: Item) -> Path:
    usual = "tables/{name}.csv" if item["kind"] == "table" else "figures/{name}.png"
    return Path(item.get("file") or usual.format_map(item))


def draft_page(folder: ResultsFolder, new_runs: Runs, name: str, flat: bool = False) -> None:
    """Write the gallery of a folder's runs and some new ones. A ``flat`` one has no subfolders.

    It has the claims, then the thesis's items in its order, the paper's, and each notebook's own.
    """
    sections: dict[str, list[Item]] = {_THESIS: [], _PAPER: []}
    claims = []
    for notebook, run in sorted((folder.runs | new_runs).items()):
        claims += run.get("claims", [])
        for item in run["items"]:
            section = _PAPER if item["name"].startswith("bg_") else _THESIS
            section = section if numbering(item["name"]) else f"Our own: {item_title(notebook[3:])}"
            sections.setdefault(section, []).append(_shown(item, folder, flat))
    for section in _THESIS, _PAPER:
        sections[section].sort(key=_place_in_print)
    claims.sort(key=itemgetter("where"))
    page = environment().get_template("gallery.md").render(claims=claims, sections=sections)
    (folder.draft / name).write_text(page, encoding="utf-8")


def _place_in_print(item: Item) -> tuple[Any, ...]:
    *chapter, number = numbering(item["name"])
    is_table = item["kind"] == "table"
    return chapter, _FIGURES_BEFORE.get(item["name"], 0) if is_table else number, is_table, number


def _shown(item: Item, folder: ResultsFolder, flat: bool) -> Item:
    """An item with its title, its file and, if it is a table, that table as HTML."""
    file = Path(_file(item).name) if flat else _file(item)
    shown = item | {"title": item_title(item["name"]), "file": file, "table": ""}
    for place in folder.draft / file, folder.path / file:
        if item["kind"] == "table" and place.exists() and not shown["table"]:
            text = dict.fromkeys(item.get("text_columns", ()), str)
            rows = pd.read_csv(place, keep_default_na=False, na_values=[""], dtype=text)
            shown["table"] = table_html(rows.iloc[:, :-1])  # the last column is the source
    return shown
