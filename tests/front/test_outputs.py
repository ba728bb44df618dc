import html
import re
import subprocess
import sys

import mistune
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clickstream_mhmm import plots
from clickstream_mhmm.notebook import Outputs, plain, table_html, write_csv
from clickstream_mhmm.notebook.markup import item_title

MARKS = (
    st.text("ab1 _*`[]()<>&#$\\|~!:/@{}^\"'", min_size=1, max_size=12).map(str.strip).filter(bool)
)


def visible(page):
    """The text that a browser shows of a page whose only tags are harmless."""
    return html.unescape(re.sub(r"</?(p|span|div|table|thead|tbody|tr|td|th)\b[^>]*>", "", page))


@given(MARKS)
def test_a_label_survives_markdown_and_html(label):
    label = " ".join(label.split())
    rendered = mistune.html(f"x {plain(label)} x")
    assert visible(rendered).strip() == f"x {label} x"
    assert "$" not in html.unescape(rendered.replace("<span>$</span>", ""))
    assert visible(table_html(pd.DataFrame({label: [label]}))) == label * 2


def test_formulas_stay_text_in_csv_and_numbers_stay_numbers(tmp_path):
    texts = ["=1+1", "@x", "-2+3", "+1.5", "a=b", None]
    frame = pd.DataFrame({"=h": texts, "kind": pd.Categorical(texts), "n": -np.arange(6.0)})
    write_csv(frame, tmp_path / "t.csv")
    read = pd.read_csv(tmp_path / "t.csv").fillna("")
    expected = ["'=1+1", "'@x", "'-2+3", "+1.5", "a=b", ""]
    assert read["'=h"].tolist() == read["kind"].tolist() == expected
    assert read["n"].tolist() == [0, -1, -2, -3, -4, -5]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    class Unwritable:
        def __str__(self):
            raise OSError("disk full")

    (tmp_path / "t.csv").write_text("good")
    with pytest.raises(OSError, match="disk full"):
        write_csv(pd.DataFrame({"a": [Unwritable()]}), tmp_path / "t.csv")
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("t.csv", "good")]


def test_items_carry_their_source(tmp_path):
    out = Outputs(tmp_path, "01", stamp := "simulated stand-in")
    out.table("table_5_2", pd.Series({"a_b & 5%": 0.25}, name="share").rename_axis("area"), "Cap.")
    rows = pd.read_csv(tmp_path / "tables/table_5_2.csv").to_dict("records")
    assert rows == [{"area": "a_b & 5%", "share": 0.25, "data_source": stamp}]
    latex = (tmp_path / "tables/table_5_2.tex").read_text()
    assert r"a\_b \& 5\% & 0.250 \\" in latex and stamp in latex

    figure, axes = plots.new_figure()
    axes.set_title("$x^$")
    drawn = []
    figure.canvas.mpl_connect(
        "draw_event", lambda _: drawn.extend(t.get_text() for t in figure.texts)
    )
    out.figure("figure_5_04", figure, "Cap.")
    assert set(drawn) == {f"Source: {stamp}"}
    assert sorted(p.suffix for p in tmp_path.glob("figures/figure_5_04.*")) == [".pdf", ".png"]


def test_a_rerun_leaves_no_item_of_the_earlier_one_and_keeps_all_else(tmp_path):
    def run(notebook, *names):
        out = Outputs(tmp_path, notebook, "made up")
        for name in names:
            out.table(name, pd.DataFrame({"a": [1]}), "Cap.")
        return out

    def tables():
        return sorted(file.name for file in tmp_path.glob("tables/*.csv"))

    run("01", "kept", "stale", "edited", "also_stale")
    run("02", "other")
    (tmp_path / "tables/edited.csv").write_text("mine")
    again = run("01", "kept")
    assert len(tables()) == 5  # a run that fails here has lost nothing
    again.discard("also_stale", "other")
    assert tables() == ["edited.csv", "kept.csv", "other.csv", "stale.csv"]
    again.finish()
    assert tables() == ["edited.csv", "kept.csv", "other.csv"]
    assert not list(tmp_path.glob("*/*stale*"))


def test_titles():
    names = ["figure_5_04", "table_4_3", "bg_table_1", "exit_rates"]
    titles = ["Figure 5.4", "Table 4.3", "Blanc and Giudici, Table 1", "Exit rates"]
    assert list(map(item_title, names)) == titles


def test_writing_csv_loads_neither_matplotlib_nor_ipython():
    code = "import sys; from clickstream_mhmm.notebook import write_csv; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "pandas" in loaded and not {"matplotlib", "IPython"} & set(loaded)
