"""Tables as LaTeX. Where TeX is installed, they are compiled and read back."""

import re
import shutil
import subprocess
import unicodedata

import numpy as np
import pandas as pd
import pytest

import clickstream_mhmm as cm

ACCENTED = ["Café", "Übersicht", "Łódź", "Książki", "Þórður", "Şehir", "Začátek", "« Été »"]
MARKS = ["$x^$", "a_b & 5%", r"\input{x}", "[1]", "*", "#{~}", "<a|b>", '"q"', "a\n\nb", "\x07"]


def compiled(latex, folder, engine="pdflatex"):
    """The text of the pages, which must have come out with nothing over their edges."""
    if not (shutil.which(engine) and shutil.which("pdftotext")):
        pytest.skip(f"needs {engine} and pdftotext")
    page = r"\documentclass{article}\usepackage{graphicx}\begin{document}%s\end{document}"
    (folder / "paper.tex").write_text(page % latex, encoding="utf-8")
    command = [engine, "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout[-1500:]
    assert not re.findall("Overfull.*|Float too large.*", run.stdout)
    text = subprocess.check_output(["pdftotext", "-layout", folder / "paper.pdf", "-"])
    return unicodedata.normalize("NFC", text.decode())


def test_numbers_are_rounded_and_signed():
    table = pd.DataFrame({"low": [-0.25, -np.inf], "p_value": [1e-9, 0.04]}, ["a-b", "inf"])
    latex = cm.to_latex(table, caption="50%", label="tab:odds")
    assert r"a-b & $-$0.250 & \textless{}0.001 \\" in latex
    assert r"inf & $-$$\infty$ & 0.040 \\" in latex
    assert r"\caption{50\%}\label{tab:odds}" in latex


@pytest.mark.parametrize("engine", ["pdflatex", "lualatex"])
def test_any_label_compiles(tmp_path, engine):
    everything = [chr(code) for code in (*range(1, 0x500), *range(0x1E00, 0x2200), 0x9996, 0x1F600)]
    labels = [*ACCENTED, *MARKS, *("".join(everything[i::80]) for i in range(80))]
    table = pd.DataFrame(0.5, labels, [*ACCENTED, *MARKS])
    text = compiled(cm.to_latex(table, caption=" ".join(labels[:19])), tmp_path, engine)
    assert all(word in text for word in ("Café", "Übersicht", r"\input{x}", "[1]", "U+9996"))


def test_a_long_and_wide_table_keeps_every_cell_and_its_labels(tmp_path):
    values = np.arange(100_000, 100_000 + 150 * 40).reshape(150, 40)
    table = pd.DataFrame(values, [f"row{i}" for i in range(150)], [f"c{j}" for j in range(40)])
    found = {}
    for line in compiled(cm.to_latex(table), tmp_path).splitlines():
        first, *rest = line.split() or [""]
        if first == "row":
            columns = rest
        elif first.startswith("row"):
            found |= {(first, name): cell for name, cell in zip(columns, rest, strict=True)}
    assert found == {place: f"{value:,}" for place, value in table.stack().items()}


def test_cells_break_between_words_before_a_table_is_parted(tmp_path):
    columns = [f"criterion {number}" for number in range(8)]
    latex = cm.to_latex(pd.DataFrame("0.51 (0.060)", list("abc"), columns))
    assert "continued" not in latex and compiled(latex, tmp_path).count("(0.060)") == 24


def test_long_row_labels_do_not_part_an_estimate_from_its_p_value():
    index = pd.MultiIndex.from_tuples([("Those who go on to higher education", "x" * 30)])
    columns = ["estimate", "standard_error", "lower", "upper", "p_value"]
    assert "continued" not in cm.to_latex(pd.DataFrame(-0.5, index, columns))


def test_every_kind_of_result_compiles(tmp_path):
    rng = np.random.default_rng(0)
    rows = [rng.choice(ACCENTED[i % 2 * 3 :][:5], 40) for i in range(120)]
    sessions = cm.Sequences.from_lists(rows, covariates={"âge_group": rng.choice(MARKS[:3], 120)})
    choice = cm.select_mhmm(sessions, [2], [2], covariates=["âge_group"], progress=False)
    fit = choice.best
    results = [fit, fit.summary(), fit.model, fit.criteria, fit.bootstrap(3, progress=False)]
    results += [choice, choice.table, cm.time_in_states(fit.model, sessions)]
    results += [cm.representative_sessions(fit.model, sessions), pd.DataFrame(), choice.table[:0]]
    for number, result in enumerate(results):
        cm.to_latex(result, tmp_path / f"t{number}.tex")
    text = compiled("".join(rf"\input{{t{n}}}" for n in range(len(results))), tmp_path)
    assert all(f"{value:,.1f}" in text for value in fit.criteria)


def test_what_has_no_table_is_refused():
    with pytest.raises(TypeError, match="got list"):
        cm.to_latex([1, 2])
