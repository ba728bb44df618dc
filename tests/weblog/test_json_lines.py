import polars as pl

from clickstream_mhmm.weblog.tables.json_lines import json_table


def test_nested_keys_get_dotted_names_and_every_value_is_text():
    lines = [
        '{"a": 1, "b": {"c": 1742288400.123456, "d": ["x"]}, "e": ["p", "q"]}',
        '{"a": true, "b": "none", "f": {}}',
        '{"a": 18446744073709551615, "b": {"c": "-"}}',
    ]
    table = json_table(pl.Series(lines), "t")
    assert table.cells.drop("f").to_dict(as_series=False) == {
        "a": ["1", "true", "18446744073709551615"],
        "b.c": ["1742288400.123456", None, "-"],
        "b.d": ["x", None, None],
        "e": [["p", "q"], None, None],
    }
    assert table.left_out.total() == 0


def test_every_line_is_a_row_or_blank_or_broken():
    lines = ['{"a": 1}', "", '{"a": ', '{"a": 1}{"a": 2}', "[1]", '{"a": 2}', "notice"]
    table = json_table(pl.Series(lines), "t")
    assert (table["a"].to_list(), table.lines.to_list()) == (["1", "2"], [1, 6])
    assert table.left_out == {"blank, title or header": 1, "rejected": 4}
    assert table.notes == ["t has 4 lines of broken JSON, from line 3."]
    assert json_table(pl.Series(["notice"]), "t").left_out["rejected"] == 1


def test_a_rare_key_is_found_when_it_is_asked_for():
    lines = ['{"a": 1}'] * 5000
    lines[1] = '{"a": 1, "b": {"rare": 2}}'
    assert json_table(pl.Series(lines), "t", expected=["b.rare"])["b.rare"][1] == "2"
