import tomllib

import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from clickstream_mhmm.weblog import Recipe
from clickstream_mhmm.weblog.areas import map_areas


def read_area_rules(areas):
    return Recipe().with_options(areas=areas).areas


def mapped(paths, areas=None):
    return seen_by_five(paths, read_area_rules(areas))[0].to_list()[: len(paths)]


def seen_by_five(paths, rules):
    visitors = pl.DataFrame({"visitor": [number for number in range(5) for _ in paths]})
    return map_areas(pl.Series(paths * 5), rules, visitors)


def test_the_first_segment_names_the_area():
    paths = ["/", "/index.html", "/rooms", "/rooms/1", "/Rooms.html", "/citt%C3%A0/x", "/v1.2/a"]
    assert mapped(paths) == ["Home", "Home", "rooms", "rooms", "rooms", "città", "v1.2"]


def test_no_two_default_areas_differ_by_case_alone():
    paths = ["/", "/home", "/other/a", "/Rooms", *["/m/rooms", "/m/HOME", "/m/x"] * 9]
    areas = {*mapped(paths), "Other"}
    assert len({area.casefold() for area in areas}) == len(areas) > 4


def test_rare_segments_are_pooled():
    assert mapped(["/a"] * 200 + ["/b"])[-1] == "Other"
    assert len(set(mapped([f"/{number}" for number in range(40)]))) == 12


def test_the_first_rule_that_matches_wins(write):
    rules = write('[areas]\nSale = "/shop/sale*"\nShop = ["/Shop/*", "*.php"]\n', "areas.toml")
    paths = ["/shop/sale/1", "/shop/2", "/x/y.php", "/shopping"]
    assert mapped(paths, rules) == ["Sale", "Shop", "Shop", "Other"]
    assert mapped(paths, {"/shop/*": "Shop"}) == ["Shop", "Shop", "Other", "Other"]
    assert mapped(paths, {"Shop": "/shop/*", "None": "/[z-a]"}) == [
        "Shop",
        "Shop",
        "Other",
        "Other",
    ]


@given(
    st.lists(st.text('aA/.*[]"\\%20=é\x7f', max_size=6).map("/{}".format), min_size=1, max_size=8)
)
@example(["/%0A", "/rooms%20", "/a%C2%A0"])
def test_the_written_rules_give_the_same_areas(tmp_path_factory, paths):
    areas, area_map = seen_by_five(paths, None)
    file = tmp_path_factory.getbasetemp() / "areas.toml"
    area_map.save(file)
    assert mapped(paths, file) * 5 == areas.to_list()
    assert "Other" not in areas.to_list()
    assert area_map.table["page views"].sum() == 5 * len(paths)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("/a,Area", "not a TOML"),
        ('version = 2\n[areas]\nA = "/a"', "version 2"),
        ('A = "/a"', r"\[areas\] table"),
        ("[areas]\nA = 3", "list of patterns"),
        ("[areas]", "no areas"),
    ],
)
def test_a_bad_rules_file_is_explained(text, message, write):
    with pytest.raises(ValueError, match=message):
        read_area_rules(write(text, "areas.toml"))


def default_areas(urls, n_visitors=10):
    """The areas of URLs that each of some visitors sees; the written rules must give the same."""
    paths, _, queries = zip(*(url.partition("?") for url in urls * n_visitors), strict=True)
    visitors = [number for number in range(n_visitors) for _ in urls]
    context = pl.DataFrame({"query": queries, "visitor": visitors})
    areas, area_map = map_areas(pl.Series(paths), None, context)
    saved = read_area_rules(tomllib.loads(area_map.text)["areas"])
    assert map_areas(pl.Series(paths), saved, context)[0].equals(areas)
    return areas.to_list()[: len(urls)]


@pytest.mark.parametrize(
    ("urls", "areas"),
    [
        ("/a/b/ /a/b/rooms/1 /a/b/tours.php", "Home rooms tours"),
        ("/ /m/ /m/x /m/x/2 /m/y /m/7", "Home m x x y m"),
        ("/x /m/x /m/x/2 /m/y", "x m/x m/x y"),
        ("/ /rooms/1 /rooms/2 /rooms/3", "Home rooms rooms rooms"),
        ("/rooms /de/rooms /pt-BR/rooms/1 /de/ /tv/news /a /b /c /d", "rooms rooms rooms Home tv"),
        ("/en/ /en/a", "Home a"),
        ("/shop/en/a /shop/fr/b /shop/en/", "a b Home"),
        ("/ /index.php?lang=en&page=rooms /?page=tours&lang=en", "Home rooms tours"),
        ("/cms/index.php?id=1 /cms/index.php?id=2 /cms/ /cms/a.php /cms/?id=2", "id=1 id=2 Home a"),
        ("/?route=shop%2Fcart /?route=shop/item", "shop/cart shop/item"),
        ("/list?page=1 /list?page=2", "list list"),
        ("/?utm_source=mail /?utm_source=ads", "Home Home"),
        ("/?to=jo@x.org /?to=al@x.org /?t=a9f3c2e1 /?t=b7d4e5f6", "Home Home Home Home"),
    ],
)
def test_default_areas_go_deeper_until_they_tell_pages_apart(urls, areas):
    assert default_areas(urls.split())[: len(areas.split())] == areas.split()


def test_what_few_visitors_share_names_no_area():
    assert default_areas(["/?user=jo", "/?user=al"], n_visitors=4) == ["Home", "Home"]
    own = pl.Series([f"/people/{letter}" for letter in "abcdef"])
    assert set(map_areas(own, None, pl.DataFrame({"visitor": range(6)}))[0]) == {"people"}
    urls = ["/", "/people/jo", "/people/al", "/people/ed"]
    assert default_areas(urls, n_visitors=4) == ["Home", "people", "people", "people"]


def test_a_pattern_may_name_a_host_and_parameters():
    rules = {"A": "blog.example/*", "B": "/?page=r*&x=1", "C": "*blog*", "D": "/?"}
    hosts, queries = ["www.blog.example", "a.blog.example", None], ["", "x=1&page=rooms", None]
    context = pl.DataFrame({"host": hosts, "query": queries})
    areas = map_areas(pl.Series(["/", "/", "/a"]), read_area_rules(rules), context)[0]
    assert areas.to_list() == ["A", "B", "D"]


@pytest.mark.parametrize(
    ("content", "remedy"),
    [
        ('[areas]\n"Café" = ["/c"]'.encode("cp1252"), "encoding UTF-8"),
        ('[areas]\nCafé = ["/c"]'.encode(), "line 2.*needs plain quotes"),
        (b'[areas]\nOur rooms = ["/c"]\n', "line 2.*needs plain quotes"),
        (b'[areas]\nA = ["/a"]\nA = ["/b"]\nB = ["/c"]', "line 3.*No name may stand twice"),
        (b'[areas]\r\nA = ["/a"]\r\nA = ["/b"]', "No name may stand twice"),
    ],
)
def test_a_broken_rules_file_is_told_how_to_mend(tmp_path, content, remedy):
    (tmp_path / "rules.toml").write_bytes(content)
    with pytest.raises(ValueError, match=remedy):
        read_area_rules(tmp_path / "rules.toml")


def test_rules_that_do_nothing_are_named():
    rules = {"A": ["/a", "/a/*", "/typo"], "Late": ["/a/x*"], "B": ["/b"]}
    idle, late = map_areas(pl.Series(["/a/x", "/b", "/c"]), rules)[1].notes
    assert "by '/typo'. " in idle and "by the area 'Late', " in late
    assert map_areas(pl.Series(["/a/x"]), {"A": ["/a", "/a/*"]})[1].notes == []
