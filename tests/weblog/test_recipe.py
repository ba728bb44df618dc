"""A recipe is inferred once and then only applied, and it names nobody."""

import tomllib
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from clickstream_mhmm.weblog import Recipe, load_sessions

HERE = Path(__file__).parent
INPUTS = [
    *(HERE / "sites").glob("*.log*"),
    *(HERE / "table_cases" / f"{name}.csv" for name in ("hhmmss", "traminer_dashes", "wide_named")),
    *(HERE / "table_cases" / f"{name}.csv" for name in ("matomo_visits_log", "excel_rounded_ids")),
    HERE / "table_cases" / "r_clickstream_named_lines.csv",
    HERE / "table_cases" / "sequences_as_python_lists.csv",
    HERE / "table_cases" / "events_workbook.xlsx",
]
FRAMES = HERE / "sites" / "frames_and_disguised_crawlers.log.gz"


def shop(n_users=12, **columns):
    """Each user sees two pages in April and one in May."""
    rows = [
        (f"u{user}", f"2024-{month:02}-13 09:0{minute}", month, f"/{page}")
        for user in range(n_users)
        for month, minute, page in ((4, 0, "a"), (4, 1, "b"), (5, 0, "c"))
    ]
    return pd.DataFrame(rows, columns=["user", "time", "period", "url"]).assign(**columns)


@pytest.mark.parametrize("path", INPUTS, ids=lambda path: path.name)
def test_a_saved_recipe_reads_the_same_again(path, tmp_path):
    first = load_sessions(path)
    first.recipe.save(file := tmp_path / "recipe.toml")
    assert Recipe.read(file) == first.recipe
    again = load_sessions(path, recipe=file)
    assert again.recipe == first.recipe
    pd.testing.assert_frame_equal(again.table, first.table)
    pd.testing.assert_frame_equal(again.funnel, first.funnel)


def test_applying_guesses_no_column_and_no_order_of_dates():
    march = pd.DataFrame({"user": 1, "time": ["13/03/2024 09:00"], "page": "a"})
    april = pd.DataFrame({"user": 1, "time": ["01/04/2024 09:00", "01/04/2024 09:01"]})
    april = april.assign(page=["a", "b"], url=["x", "y"], session=[1, 2])
    with pytest.raises(ValueError, match="could be any of"):
        load_sessions(april)
    loaded = load_sessions(april, recipe=load_sessions(march).recipe)
    assert (loaded.sessions.to_lists(), loaded.table["month"][0]) == ([["a", "b"]], "April")


def test_a_log_in_another_format_than_the_recipes_is_refused(hit, write):
    recipe = load_sessions(write([hit()])).recipe
    assert recipe.format == ("combined",)
    with pytest.raises(ValueError, match="recipe's format, 'combined'"):
        load_sessions(write([hit().split(' "-"')[0]]), recipe=recipe)


def test_an_option_replaces_its_entry_and_a_filter_its_columns():
    april = load_sessions(shop(), keep="period=4", drop="url=/b").recipe
    may = load_sessions(shop(), recipe=april, keep="Period=5", timeout=60)
    assert may.sessions.to_lists() == [["c"]] * 12
    assert (may.recipe.keep, may.recipe.drop, may.recipe.timeout) == (("Period=5",), april.drop, 60)


def test_the_filters_of_a_rules_file_go_into_the_recipe(write):
    rules = write('[areas]\nAll = ["/*"]\n[drop]\nurl = "/b"\n', "rules.toml")
    recipe = load_sessions(shop(), areas=rules).recipe
    edited = write('[areas]\nA = ["/a"]\nB = ["/b"]\n', "edited.toml")
    assert load_sessions(shop(), recipe=recipe, areas=edited).sessions.symbols == ("A", "Other")


def test_deleting_a_line_or_naming_the_page_brings_it_back(tmp_path):
    first = load_sessions(FRAMES)
    (frame,) = (one for one in first.recipe.findings if one.rule == "parts")
    assert frame.views == first.funnel.loc["part of a page", "removed"] > 0
    assert [frame.step, *frame[1:4]] in first.removed.to_numpy().tolist()
    lines = first.recipe.text().splitlines()
    (line,) = (line for line in lines if frame.what in line)
    assert line.endswith(f"# {frame.share:.1%}")
    (file := tmp_path / "recipe.toml").write_text("\n".join(one for one in lines if one != line))
    for options in (
        {"recipe": file},
        {"skip": "parts"},
        {"pages": frame.what},
        {"goal": "gallery"},
        {"recipe": first.recipe, "areas": {"Gallery": frame.what}},
    ):
        assert (
            len(load_sessions(FRAMES, **options).sessions.codes)
            == len(first.sessions.codes) + frame.views
        )
    assert any(
        f"add {frame.what!r} to parts" in n for n in load_sessions(FRAMES, recipe=file).notes
    )
    assert load_sessions(FRAMES, areas=first.area_map).funnel.equals(first.funnel)


@pytest.mark.parametrize(
    ("condition", "is_saved"),
    [
        ("url=/b", True),
        ("shelf=low", True),
        ("shelf=top", False),
        ("url=/nowhere", False),
        ("user=u1*", False),
        ("ip=10.*", False),
        ("staff=*", True),
    ],
)
def test_a_filter_is_saved_only_if_five_share_it_and_it_is_no_id(condition, is_saved, tmp_path):
    table = shop(20, shelf=["top"] * 12 + ["low"] * 15 + ["mid"] * 33, staff=None)
    table["ip"] = ["10.0.0.1"] * 30 + ["8.8.8.8"] * 30
    loaded = load_sessions(table, drop=condition)
    loaded.recipe.save(file := tmp_path / "recipe.toml")
    assert (tomllib.loads(file.read_text())["drop"] == [condition]) == is_saved
    assert condition in load_sessions(table, drop=condition, identifiers=True).recipe.text()
    if not is_saved:
        with pytest.raises(ValueError, match="were not saved"):
            load_sessions(table, recipe=file)
    assert load_sessions(table, recipe=file, drop=condition).table.equals(loaded.table)


def test_no_rare_path_or_address_reaches_an_output():
    table = shop(entry="/a", mail=lambda rows: rows["user"] + "@SECRET.example")
    table.loc[:11, ["url", "entry"]] = "/SECRET/inbox"
    table = table.astype({"mail": "category"}).assign(ip=lambda rows: "::" + rows["user"])
    for areas in None, "path":
        loaded = load_sessions(table, areas=areas, channels="entry", categorical=["entry", "mail"])
        rules = loaded.area_map and loaded.area_map.text
        assert "SECRET" not in f"{loaded.table.to_csv()}{loaded.notes}{rules}{loaded.recipe.text()}"
        assert set(loaded.table["entry"]) == {"/a", "Other"}
    assert "/SECRET/inbox" in load_sessions(table, areas="path", identifiers=True).sessions.symbols
    for name in "user", "ip":
        with pytest.raises(ValueError, match=f"'{name}' identifies visitors"):
            load_sessions(table, user="user", categorical=name)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("version = 2", "version 2"),
        ("timout = 5", "unknown entry 'timout'"),
        ("identifiers = true", "unknown entry"),
        ("timeout = 'long'", "timeout= cannot be 'long'. Seconds"),
        ("forwarded = 'no'", "forwarded= cannot be 'no'"),
        ("skip = 'frames'", "skip= cannot be 'frames'. .*parts"),
        ("page = ['a', 'b']", "page= cannot be"),
        ("format = 'clicks'", "format= cannot be"),
        ("removed = 3", "should be a table"),
        ("[removed]\nframes = ['/a']", "should be a table of 'assets'"),
        ("[fields]\nurl = 'a'", "should be a table of 'time'"),
        ("page = ", "not a TOML recipe"),
    ],
)
def test_a_broken_recipe_is_explained(line, message, write):
    with pytest.raises(ValueError, match=message):
        load_sessions(shop(), recipe=write(line, "recipe.toml"))


def test_a_recipe_that_lacks_a_role_is_refused():
    recipe = load_sessions(shop()).recipe
    for lacking in "page", "time", "user":
        with pytest.raises(ValueError, match="Cannot tell how"):
            load_sessions(shop(), recipe=replace(recipe, **{lacking: ()}))


def test_a_run_of_columns_may_be_longer_in_the_next_export(write):
    recipe = load_sessions(write("id,page1,page2,time1,time2\n1,a,b,1,2\n", "a.csv")).recipe
    longer = write("id,page1,page2,page3,time1,time2,time3\n1,a,b,c,1,2,4\n", "b.csv")
    sessions = load_sessions(longer, recipe=recipe).sessions
    assert (sessions.to_lists(), sessions.stays[:2].tolist()) == ([["a", "b", "c"]], [1, 2])
