"""The page that shows a results folder's items, and a copy of them to publish."""

import shutil
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import pandas as pd

from ..support.escaping import plain
from ..support.results_folder import RUNS, ResultsFolder, read_runs
from .markup import item_title, numbering, table_html
from .record import Runs, draft_record

PUBLISHED_PAGE = "README.md"
_THESIS = "The thesis"
_PAPER = "Blanc and Giudici's paper"
_VERDICTS = (
    "Each verdict links to its evidence. A *reading* is one way to fill the gaps in the thesis's"
    " Monte Carlo protocol. *Not testable* claims rest on private logs: a simulated stand-in can"
    " neither confirm nor refute them, least of all where the value was *built in*."
)
# Tables and figures are counted apart, so a number does not say which of them is printed first.
_FIGURES_BEFORE = {"table_5_1": 2, "table_5_2": 3, "table_5_3": 3}

Item = dict[str, Any]


def publish(source: Path, target: Path) -> None:
    """Copy the CSV and PNG files of a results folder, with their record and a gallery page."""
    runs = read_runs(source) or {}
    folder = ResultsFolder(target)
    with folder.locked():
        for notebook, run in runs.items():
            for file in (source / _file(item, flat=False) for item in run["items"]):
                shutil.copyfile(file, folder.draft / file.name)
            folder.made_by(notebook)
        draft_page(folder, draft_record(folder, runs), PUBLISHED_PAGE, flat=True)
        folder.check(file.name for file in folder.draft.iterdir())
        folder.commit(runs)


def _file(item: Item, flat: bool) -> str:
    usual = "tables/{}.csv" if item["kind"] == "table" else "figures/{}.png"
    file = item.get("file") or usual.format(item["name"])
    return Path(file).name if flat else file


def draft_page(folder: ResultsFolder, runs: Runs, name: str, flat: bool = False) -> None:
    """The claims, then the thesis's items in its order, the paper's, and each notebook's own."""
    sections: dict[str, list[Item]] = {_THESIS: [], _PAPER: []}
    for notebook, run in runs.items():
        for item in run["items"]:
            section = _PAPER if item["name"].startswith("bg_") else _THESIS
            section = section if numbering(item["name"]) else f"Our own: {item_title(notebook[3:])}"
            sections.setdefault(section, []).append(item)
    for section in _THESIS, _PAPER:
        sections[section].sort(key=_place_in_print)
    sections = {title: items for title, items in sections.items() if items}
    parts = [
        "# Tables and figures",
        f"Written by `clickstream-mhmm reproduce`. [{RUNS}]({RUNS}) has the seeds, parameters,"
        " input hashes, versions and times behind each notebook's items.",
        *_claims([claim for run in runs.values() for claim in run.get("claims", ())]),
        "## Contents",
        "\n".join(
            f"- **{title}:** {', '.join(_link(item['name']) for item in items)}"
            for title, items in sections.items()
        ),
    ]
    for title, items in sections.items():
        parts += [f"## {title}", *(part for item in items for part in _shown(item, folder, flat))]
    (folder.draft / name).write_text("\n\n".join(parts) + "\n", encoding="utf-8")


def _place_in_print(item: Item) -> tuple[Any, ...]:
    *chapter, number = numbering(item["name"])
    is_table = item["kind"] == "table"
    return chapter, _FIGURES_BEFORE.get(item["name"], 0) if is_table else number, is_table, number


def _link(name: str) -> str:
    return f"[{item_title(name).removeprefix('Blanc and Giudici, ')}](#{name})"


def _claims(claims: list[dict[str, str]]) -> list[str]:
    """One table, with the claims that rest on the same data under one heading."""
    rows = ["| Where | Claim | Printed | Here | Verdict |", "|---|---|---|---|---|"]
    ordered = sorted(claims, key=itemgetter("where"))
    for source, alike in groupby(ordered, itemgetter("source")):
        rows.append(f"| | **Data: {plain(source)}** | | | |")
        for claim in alike:
            cells = [plain(claim[part]) for part in ("where", "claim", "printed", "here")]
            rows.append(f"| {' | '.join(cells)} | [{plain(claim['verdict'])}](#{claim['see']}) |")
    return ["## Claims and verdicts", "\n".join(rows), _VERDICTS] if claims else []


def _shown(item: Item, folder: ResultsFolder, flat: bool) -> list[str]:
    title = item_title(item["name"])
    file = _file(item, flat)
    parts = [f'<a id="{item["name"]}"></a>', f"### {title}", plain(item["caption"])]
    found = [place / file for place in (folder.draft, folder.path) if (place / file).exists()]
    if item["kind"] == "figure":
        parts.append(f'<img src="{file}" alt="{title}" width="640">')
    elif item["kind"] == "table" and found:
        text = dict.fromkeys(item.get("text_columns", ()), str)
        table = pd.read_csv(found[0], keep_default_na=False, na_values=[""], dtype=text)
        parts.append(table_html(table.iloc[:, :-1]))
    origin = f"notebook `{item['notebook']}` · source: {plain(item['source'])}"
    return [*parts, f"[{Path(file).name}]({file}) · {origin}"]
