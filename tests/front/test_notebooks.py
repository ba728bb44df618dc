import json
import re

import nbformat
import papermill
import pytest

from clickstream_mhmm.notebook.parameters import defaults, numbered_notebooks, plan
from clickstream_mhmm.notebook.runner import run_notebooks
from clickstream_mhmm.support.bundled import bundled
from clickstream_mhmm.support.results_folder import ResultsFolder

NOTEBOOKS = sorted(bundled("notebooks").glob("*.ipynb"))
every_notebook = pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda path: path.stem)


def figures(first, last):
    return [f"figure_5_{number:02}" for number in range(first, last + 1)]


# The 13 tables and 27 figures of the thesis, by the notebook that makes them.
THESIS_ITEMS = {
    "01": ["table_2_1", "table_2_2", "table_2_3", "table_5_1", *figures(1, 3)],
    "02": ["table_2_4", "table_5_2", "table_5_3", *figures(4, 12)],
    "03": ["figure_3_01"],
    "04": ["figure_3_02"],
    "05": [f"table_4_{number}" for number in range(1, 7)],
    "06": figures(13, 25),
}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("results")


@every_notebook
def test_it_runs_with_its_solutions_and_makes_its_items(notebook, out, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    content = nbformat.read(notebook, as_version=4)
    prose = "\n".join(cell.source for cell in content.cells if cell.cell_type == "markdown")
    for solution in re.findall(r"<details>.*?</details>", prose, re.DOTALL):
        blocks = re.findall(r"```python\n(.*?)```", solution, re.DOTALL)
        content.cells += map(nbformat.v4.new_code_cell, blocks)
    nbformat.write(content, copy := tmp_path / notebook.name)

    run_notebooks(plan([copy], "tiny", {}), out)

    items = ResultsFolder(out).runs[notebook.stem]["items"]
    numbered = {
        item["name"] for item in items if re.fullmatch(r"(table|figure)_[\d_]+", item["name"])
    }
    assert numbered == set(THESIS_ITEMS.get(notebook.stem[:2], []))
    for item in items:
        if item["source"].startswith("simulated"):
            assert re.search("reduced size|400 sessions|1 data set", item["source"])
        files = list(out.glob(f"[tf]*s/{item['name']}.*"))
        if item["kind"] == "table":
            assert "continued" not in (out / f"tables/{item['name']}.tex").read_text("utf-8")
        assert len(files) == (1 if item["kind"] == "data" else 2)
    evidence = [claim["see"] for claim in ResultsFolder(out).runs[notebook.stem].get("claims", ())]
    assert len(set(evidence) & {item["name"] for item in items}) == len(evidence)  # each its own


def test_a_rerun_by_hand_leaves_no_picture_of_the_earlier_model(tmp_path):
    (notebook,) = numbered_notebooks(["06"])
    values = plan([notebook], "tiny", {})[notebook] | {"out_dir": str(tmp_path)}
    for chains, numbers in (4, [17, 18, 19, 20]), (1, [17, 19]):
        parameters = values | {"drawn_chains": chains}
        papermill.execute_notebook(notebook, None, parameters, progress_bar=False)
        drawn = [n for n in range(17, 21) if list(tmp_path.glob(f"figures/figure_5_{n}.*"))]
        assert drawn == numbers
    items = ResultsFolder(tmp_path).runs[notebook.stem]["items"]
    (item,) = (item for item in items if item["name"] == "figure_5_21")
    assert "(3, 2, 4), imposed" in item["caption"] and "reduced size (2%)" in item["source"]


@every_notebook
def test_it_has_no_outputs_and_its_defaults_are_the_quick_profile(notebook):
    assert not any(cell.get("outputs") for cell in json.loads(notebook.read_bytes())["cells"])
    own = json.loads(json.dumps(defaults(notebook)))
    for profile in ("tiny", "thesis"):
        assert plan([notebook], profile, {})[notebook].keys() == own.keys()
    if notebook.stem[:2].isdigit():
        assert plan([notebook], "quick", {})[notebook] == own
