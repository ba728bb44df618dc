"""Ids, times, layouts and outputs of click tables, each against sessions written out by hand."""

import datetime as dt
import json
import re
from pathlib import Path

import dateutil.tz
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.main import get_command
from typer.testing import CliRunner

from clickstream_mhmm import Sequences
from clickstream_mhmm.cli import app
from clickstream_mhmm.notebook import write_csv
from clickstream_mhmm.weblog import load_sessions, log_sessions, read_events, session_table

NOON = 1_742_299_200


@pytest.fixture
def csv(write):
    """A file from rows that are parted by " / "."""
    return lambda rows, name="c.csv": write(rows.split(" / "), name)


def words(sessions):
    """Sessions of one-letter pages as words, with ? for a click not observed."""
    return " ".join("".join(str(page or "?") for page in row) for row in sessions.to_lists())


def stays(sessions):
    return [None if np.isnan(stay) else stay for stay in sessions.stays]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("user_id,visit,page / u,1,a / v,1,b / u,1,c / u,2,d", "ac b d"),
        ("user_id,session,page / ,s,a / u,s,b / ,t,c / ,r,d", "ab c d"),
        ("user_id,visit,page / u,1,a / v,1,b / ,1,c", "a b"),
        ("user_id,user_pseudo_id,visit,page / ,p,1,a / u,p,1,b / ,q,1,c", "ab c"),
        ("ip,session,page / 10.0.0.1,s,a / 10.0.0.2,s,b / 10.0.0.3,t,c / 10.0.0.3,t,d", "ab cd"),
        ("ip,visit,page / 10.0.0.1,1,a / 10.0.0.2,1,b / 10.0.0.1,1,c", "ac b"),
        ("case_id,activity / MZ,a / NA,b / NA,c / NB,d", "a bc d"),
        ("case_id,activity / 1,a / NA,b / NA,c / 1,d / 2,e", "ad e"),
        ("session,page / 0,a / 0,b / 1,c", "ab c"),
        ("session,page / 0,a / 0,b / 17422884,c / 17422884,d", "cd"),
        ("session,page / -1,a / (not set),b / 1,c / 1,d / 2,e", "cd e"),
        ("session,page / 1e+05,a / 1e+05,b / 99999,c", "ab c"),
        ("user,session,time,page / u,-1,0,a / u,-1,9,b / u,-1,900,c / v,-1,950,d", "ab c d"),
        ("user_id,ip,time,page / u,::1,1,a / v,::1,2,b / ,::2,3,c / u,::3,4,d", "ad b c"),
        ("hostname,visitor_id,time,page,status / site,u,1,a,200 / site,v,2,b,200", "a b"),
        ("ip,visitor_id,time,page,user_agent / ::1,u,1,a,Firefox / ::1,v,2,b,Firefox", "a b"),
    ],
)
def test_ids_never_join_strangers(rows, expected, csv):
    loaded = load_sessions(csv(rows))
    assert words(loaded.sessions) == expected
    assert loaded.funnel["left"].iloc[[0, -1]].tolist() == [
        rows.count(" / ") + 1,
        len(expected.replace(" ", "")),
    ]


@pytest.mark.parametrize(
    ("header", "first", "second", "expected"),
    [
        ("session,page", "1,a / 1,b / 2,c", "1,d / 2,e", "ab c d e"),
        ("session,page", "1,a / 2,b", "2,c / 3,d", "a bc d"),
        ("session,step,page", "1,1,a / 2,1,b", "1,1,c / 2,1,d", "a b c d"),
        ("session,step,page", "1,1,a / 2,1,b", "1,2,c / 2,2,d", "ac bd"),
        ("session,time,page", f"1,{NOON},a", f"1,{NOON + 86400},b", "a b"),
        ("session,time,page", f"1,{NOON},a", f"1,{NOON + 60},b", "ab"),
    ],
)
def test_ids_that_begin_anew_count_within_their_file(header, first, second, expected, csv):
    files = [csv(f"{header} / {first}", "1.csv"), csv(f"{header} / {second}", "2.csv")]
    assert words(read_events(files)) == expected


@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        (f"session,position,time,page / 1,9,{NOON},a / 1,2,{NOON + 1},b", {}, "ab"),
        (f"session,position,time,page / 1,,{NOON},a / 1,top,{NOON + 1},b", {}, "ab"),
        (f"session,step,time,page / 1,2,{NOON},b / 1,1,{NOON},a", {}, "ab"),
        ("session,step,time,page / 1,1,40,a / 1,2,5,b", {"order": "step"}, "ab"),
        ("session,step,time,page / 1,2,0:01,b / 1,1,23:59,a", {}, "ab"),
        (
            "user,date,time,page / u,20240306,0001,b / u,20240305,2359,a",
            {"time": ["date", "time"], "time_format": "%Y%m%d %H%M"},
            "ab",
        ),
        ("session,step,time,page / 1,1,40,a / 1,2,5,b", {"time": "time"}, "ba"),
        ("session,time,page / 1,9,d / 2,7,y / 1,5,c / 1,5,b / 1,1,a", {}, "y abcd"),
        ("session,time,page / 2,7,y / 1,1,a / 1,5,b / 1,5,c", {}, "y abc"),
        (f"user,time,page / v,{NOON + 1},c / u,{NOON},b / u,{NOON},a", {}, "ab c"),
        ("user,d,t,page / u,2024-03-06,0:01,b / u,2024-03-05,23:59,a", {"time": ["d", "t"]}, "ab"),
        ("user,date,time,page / u,20240315,95950,a / u,20240315,100010,b", {}, "ab"),
    ],
)
def test_time_orders_clicks_and_an_order_breaks_ties(rows, options, expected, csv):
    assert words(read_events(csv(rows), **options)) == expected


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(*[st.integers(1, 3)] * 2, st.sampled_from("abc")), min_size=1), st.data())
def test_sessions_and_stays_equal_a_plain_loop_in_any_order_of_rows(clicks, data):
    rows = [(user, visit, NOON + at**2, page) for at, (user, visit, page) in enumerate(clicks)]
    visits = {}
    for user, visit, time, page in rows:
        visits.setdefault((user, visit), []).append((time, page))
    shuffled = data.draw(st.permutations(rows))
    sessions = read_events(pd.DataFrame(shuffled, columns=["user", "visit", "time", "page"]))
    sessions = sessions[np.argsort(sessions.covariates["start"].array)]
    assert sessions.to_lists() == [[page for _, page in visit] for visit in visits.values()]
    pauses = ([*np.diff([time for time, _ in visit]), None] for visit in visits.values())
    assert stays(sessions) == [pause for visit in pauses for pause in visit]
    users = pd.factorize(np.array([user for user, _ in visits]))[0]
    assert sessions.visitors.tolist() == users.tolist()


@pytest.mark.parametrize("seconds", [[0, 49.3, 55], pd.to_timedelta([0, 49.3, 55], unit="s")])
def test_elapsed_seconds_are_no_dates(seconds):
    sessions = read_events(pd.DataFrame({"session": 1, "seconds": seconds, "action": list("abc")}))
    assert sessions.covariates.to_dict("list") == {"duration": [55]}
    assert stays(sessions) == [49.3, 5.7, None]


def test_dates_alone_give_no_stays(csv):
    assert read_events(csv("session,date,page / 1,2024-03-05,a / 1,2024-03-06,b")).stays is None


@pytest.mark.parametrize(
    "zone", [dt.timezone(dt.timedelta(hours=5.5)), dateutil.tz.gettz("Asia/Tokyo"), "mixed"]
)
def test_frames_in_any_time_zone(zone):
    times = pd.to_datetime([NOON, NOON + 5], unit="s", utc=True)
    if zone == "mixed":
        local = [times[0].tz_convert("Europe/Rome"), times[1].tz_convert("+05:30")]
    else:
        local = times.tz_convert(zone)
    table = pd.DataFrame({"user": 1, "time": local, "page": "a", "rest": [{"a": 1}, 2.5]})
    sessions = read_events(table, timezone="Pacific/Auckland")
    assert (sessions.covariates["start"][0], stays(sessions)) == (times[0], [5, None])
    assert sessions.covariates["weekday"][0] == "Wednesday"


def test_usual_names_match_whole(csv):
    path = csv("session,page,page_load_ms,monthly_spend,month / 1,a,7,1.5,3 / 2,b,8,20,4")
    loaded = load_sessions(path, covariates=["monthly_spend", "month"])
    assert loaded.sessions.covariates.to_numpy().tolist() == [[1.5, "3"], [20, "4"]]
    assert "'month' holds categories" in loaded.notes[1]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ('"","V1","V2","V3" / "1","a","b",NA / "2","b","b","a"', "ab bba"),
        ('"V1" "V2" "V3" / "1" "a" "b" NA / "2" "b" "b" "a"', "ab bba"),
        ("0,1,2 / 1,2, / 2,2,1", "12 221"),
        (",0,1,2 / 0,a,b, / 1,b,b,a", "ab bba"),
        ("id,a15,a16,a17 / 1,a,*,% / 2,%,%,% / 3,b,b,a", "a? bba"),
        ('id,sequence / 1,"(a,1)-(b,1)" / 2,"(b,2)-(a,1)"', "ab bba"),
        ('"Session1","a","b" / "Session2","b","b","a"', "ab bba"),
        ("1,a,b / 2,b,b,a", "ab bba"),
        ("a,b / b,b,a", "ab bba"),
    ],
)
def test_sequences_as_r_and_pandas_save_them(rows, expected, csv):
    assert words(read_events(csv(rows))) == expected


def test_a_workbook_with_a_title_a_clock_and_a_second_sheet():
    loaded = load_sessions(Path(__file__).parent / "table_cases" / "two_sheets.xlsx")
    assert (words(loaded.sessions), stays(loaded.sessions)) == ("ab c", [120, None, None])
    assert loaded.sessions.covariates["start"][0] == pd.Timestamp("2025-03-18 23:59", tz="UTC")
    assert any("Only the sheet 'Clicks'" in note for note in loaded.notes)


def test_json_lines_count_their_broken_lines_and_filtered_rows(write):
    rows = [{"type": kind, "p": {"session_id": 1, "page": kind[0]}} for kind in ("a", "b", "cut")]
    path = write([*map(json.dumps, rows), "", '{"type": '], "events.jsonl")
    loaded = load_sessions(path, drop="type=c*", page="p.page")
    assert words(loaded.sessions) == "ab"
    assert loaded.funnel["removed"].tolist() == [0, 1, 1, 1, 0]


@pytest.mark.parametrize(
    ("rows", "options", "answer", "expected"),
    [
        ("session,url,event_name / 1,a,x / 1,b,y", [], ["--page", "url"], "a > b"),
        ("id,x1,x2,q1,q2 / 1,a,b,5,4", [], ["--steps", "x"], "a > b"),
        ("id,Jan,Feb,age / 1,a,b,5", [], ["--steps", "Jan:Feb"], "a > b"),
        ("session;page;n / 1;a;1.200", ["--weight", "n"], ["--decimal", ","], "a"),
        ("session,step,time,page / 1,1,40,a / 1,2,5,b", [], ["--order", "step"], "a > b"),
        ("1,5 / 1,1 / 2,5 / 2,1", [], ["--no-header"], "1 > 5"),
        ("a,home / a,cart / b,home", [], ["--no-header"], "a > home"),
        ("1,1,5 / 1,2,1 / 2,1,5 / 2,2,1", [], ["--no-header"], "1 > 1 > 5"),
        (
            "id,sequence / 1,at home-away / 2,away-at home / 3,at home-away-away",
            [],
            ["--sequence-separator", "-"],
            "at home > away",
        ),
        (
            "user_id,device_id,time,page / u,1,1,a / u,2,2,b / v,2,3,c",
            [],
            ["--user", "user_id"],
            "a > b",
        ),
    ],
)
def test_the_command_asks_in_its_own_words(rows, options, answer, expected, csv, tmp_path):
    command = ["sessions", str(csv(rows)), "--out", str(tmp_path / "s.csv"), *options]
    question = CliRunner().invoke(app, command).stderr
    assert answer[0] in question and not re.search(r"[a-z]=", question)
    for name in ("sessions", "analyze"):
        known = get_command(app).commands[name].params
        spellings = {spelling for one in known for spelling in one.opts + one.secondary_opts}
        assert set(re.findall(r"--[a-z-]+", question)) <= spellings
    assert CliRunner().invoke(app, command + answer).exit_code == 0
    assert pd.read_csv(tmp_path / "s.csv")["sequence"][0] == expected


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("user,date,time,page / u,2024-03-05,0959,a / u,2024-03-06,1000,b", "or a time of day"),
        ("session,position,time,page / 1,2,01/02/2024,a / 1,1,02/02/2024,b", "ambiguous"),
        ("session,page / 1.74229E+12,a / 1.74229E+12,b", "'session' is missing, rounded"),
        ("user,visit,page / 1.1E+18,1,a / 1.2E+18,1,b / 1.2E+18,1,c", "'user' is missing, rounded"),
        ("session,page / 1,a,x / 2,b,y", "more values than the header's"),
        ('[{"session": 1, "page": "a"}]', "one object per line"),
        ('{"session": 1, "page": ["a", "b"]}', "holds lists"),
    ],
)
def test_what_cannot_be_read_safely_is_refused(rows, message, csv):
    with pytest.raises(ValueError, match=message):
        read_events(csv(rows))


def test_one_slip_does_not_turn_amounts_into_labels():
    table = pd.DataFrame({"session": range(20), "page": "a", "spend": [*range(19), "twenty"]})
    with pytest.raises(ValueError, match="line 20: 'spend' is no number"):
        read_events(table, covariates="spend")
    few = table[-3:].assign(spend=[1, 2.5, "#DIV/0!"])
    spend = read_events(few, covariates="spend").covariates["spend"]
    assert spend.dtype == float and spend.fillna(-1).tolist() == [1, 2.5, -1]


def test_labels_that_resemble_urls_or_sequences_stay_whole(csv):
    names = ["What?", "Q&A", "C#", "about:team", "garden.tools", "v1.2/notes"]
    assert load_sessions(pd.DataFrame({"session": 1, "page": names})).sessions.to_lists() == [names]
    assert read_events(csv("id,sequence / 1,about-us / 2,home")).symbols == ("about-us", "home")
    wide = pd.DataFrame({"first": ["a"], "second": ["b"]})
    assert words(read_events(wide, steps=wide.columns)) == "ab"


def test_a_point_in_a_semicolon_file(csv):
    def spend(values, **options):
        rows = " / ".join(f"{at};a;{value}" for at, value in enumerate(values))
        path = csv(f"session;page;spend / {rows}")
        return read_events(path, covariates="spend", **options).covariates["spend"].tolist()

    assert spend(["1.200", "3,5"]) == [1200, 3.5]
    assert spend(["1.200", "3.5"]) == [1.2, 3.5]
    assert spend(["1.200", "3"], decimal=",") == [1200, 3]
    assert spend(["1.200", "3"], decimal=".") == [1.2, 3]


def test_every_load_says_what_it_took_and_left_out(csv, caplog):
    path = csv("case_id,activity / 1,a / ,b / 1,c")
    said = [
        "Columns taken: 'case_id' as session; 'activity' as page.",
        "Left out: 1 row (no session id).",
    ]
    read_events(path)
    assert caplog.messages == ["\n".join(said)]
    assert load_sessions(path).notes == said


@pytest.mark.parametrize(
    "odd",
    [
        "(not set)",
        "add_to_cart",
        "myapp://item/4?token=SECRET",
        "site.example/b?email=SECRET",
        "https://jo:SECRET@site.example/b#access_token=SECRET",
        "//site.example/b;jsessionid=SECRET",
        "search?q=SECRET",
        "mailto:SECRET@example.org",
    ],
)
@pytest.mark.parametrize("areas", [None, "path"])
@pytest.mark.parametrize("n_labels", [0, 9])
def test_no_query_gets_out_whatever_the_other_values_are(odd, areas, n_labels):
    pages = ["https://site.example/a/1?token=SECRET", "/a/2?u=SECRET", odd, *["label"] * n_labels]
    table = pd.DataFrame({"session": 1, "page": pages, "from": pages, "entry": pages})
    loaded = load_sessions(table, areas=areas, channels="from", categorical="entry")
    written = f"{loaded.table.to_csv()}{loaded.notes}{loaded.area_map and loaded.area_map.text}"
    assert "SECRET" not in written and "site.example" not in written
    first = loaded.sessions.to_lists()[0][0]
    assert first == ("/a/1" if areas or n_labels else "a")


def test_the_saved_areas_of_a_table_give_its_sessions_again(csv, tmp_path):
    path = csv("session,url / 1,https://x.example/a/1?u=1 / 1,(not set) / 1,x.example/b")
    load_sessions(path).area_map.save(tmp_path / "areas.toml")
    for areas in (None, tmp_path / "areas.toml", {"a": "https://x.example/a*", "b": "*/b"}):
        assert load_sessions(path, areas=areas).sessions.to_lists() == [["a", "Other", "b"]]


def test_a_query_names_an_area_only_if_many_visitors_share_it():
    pages = [f"https://x.example/index.php?page={page}" for page in ("rooms", "tours")] * 6
    table = pd.DataFrame({"session": np.repeat(range(6), 2), "url": pages})
    assert load_sessions(table.assign(user=table["session"])).sessions[0].to_lists() == [
        ["rooms", "tours"]
    ]
    for unshared in (table[:8], table.assign(user=1)):
        assert load_sessions(unshared).sessions.symbols == ("Home",)
    assert load_sessions(table, areas={"R": "/index.php?page=rooms"}).sessions.symbols == (
        "R",
        "Other",
    )


def test_only_listed_columns_of_a_saved_table_get_out(csv):
    path = csv("session,client,identity,email,device,clicks,sequence / 0,::1,jo,j@x,PC,2,a > b")
    loaded = load_sessions(path, categorical="device")
    assert list(loaded.table) == ["device", "clicks", "sequence"]
    assert "email" in load_sessions(path, identifiers=True).table


def test_users_become_numbers_unless_identifiers_are_asked_for(csv):
    for rows in (
        "user,session,page / jo,1,a / al,2,b / jo,3,c",
        "user,t1,t2 / jo,a, / al,b, / jo,c,",
    ):
        assert load_sessions(csv(rows)).sessions.covariates.to_dict("list") == {
            "visitor": [0, 1, 0]
        }
        assert load_sessions(csv(rows), identifiers=True).table["identity"].iloc[0] == "jo"


def test_covariates_with_our_names_stay_apart(tmp_path):
    own = {name: [70, 80] for name in ("weight", "cluster", "probability", "clicks", "stays")}
    for weights in ([1, 1], [2, 3]):
        sessions = Sequences.from_lists([["a", "b"], ["a"]], covariates=own, weights=weights)
        table = session_table(sessions)
        assert "cluster" not in table and table["cluster (covariate)"].tolist() == [70, 80]
        write_csv(table, tmp_path / "s.csv")
        again = read_events(tmp_path / "s.csv")
        assert again.weights.tolist() == weights
        assert again.covariates[list(own)].to_dict("list") == own
        assert (
            load_sessions(tmp_path / "s.csv", covariates="weight").table["weight (covariate)"][0]
            == 70
        )


@pytest.mark.parametrize(
    "rows",
    [
        "session,page,event / 1,a,x / 1,,y / 2,b, / 1,,x",
        "id,page1,page2,page3,event1,event2,event3 / 1,a,,,x,y,x / 2,b,,,,,",
        "id,sequence,event / 1,a NA NA,x y x / 2,b,NA",
    ],
)
def test_each_channel_has_its_own_symbols_and_gaps(rows, csv, tmp_path):
    out = tmp_path / "s.csv"
    command = ["sessions", str(csv(rows)), "--channel", "event", "--out", str(out)]
    assert CliRunner().invoke(app, command).exit_code == 0
    for sessions in (read_events(csv(rows), channels=["event"]), read_events(out)):
        assert (words(sessions), words(sessions.channel("event"))) == ("a?? b", "xyx ?")
        assert (sessions.symbols, sessions.channel("event").symbols) == (("a", "b"), ("x", "y"))


def test_stays_of_a_log_are_written_and_read_back(hit, write, tmp_path):
    loaded = log_sessions(write([hit(0), hit(0, "/b"), hit(45, "/c"), hit(4000)]))
    write_csv(loaded.table, tmp_path / "s.csv")
    for sessions in (loaded.sessions, load_sessions(tmp_path / "s.csv").sessions):
        assert stays(sessions) == [0, 45, None, None]


def test_real_tables_with_times_and_channels(real_data):
    for name, options in (("sepsis", {}), ("pisa2012_climate_control", {"timeout": None})):
        rows = pd.read_csv(real_data / f"{name}.csv.gz", keep_default_na=False)
        sessions = read_events(real_data / f"{name}.csv.gz", **options)
        page = "activity" if name == "sepsis" else "action"
        assert (
            sessions.to_lists()
            == rows.groupby(rows.columns[0], sort=False)[page].agg(list).tolist()
        )
    last = rows.groupby("respondent")["seconds"].agg(np.ptp)
    assert np.nansum(sessions.stays) == pytest.approx(last.sum())

    rows = pd.read_csv(real_data / "biofam3c.csv.gz")
    lives = read_events(real_data / "biofam3c.csv.gz", channels=["parenthood", "residence"])
    assert lives.to_lists() == rows.filter(like="marriage").to_numpy().tolist()
    assert (
        lives.channel("residence").to_lists() == rows.filter(like="residence").to_numpy().tolist()
    )


def test_a_frame_is_left_as_it_was():
    table = pl.DataFrame({"user": 1, "time": [NOON, NOON + 1], "page": "a"})
    read_events(table)
    assert table.columns == ["user", "time", "page"]


@pytest.mark.parametrize(
    ("rows", "expected", "unused"),
    [
        ("user,year,month,day,page / u,2024,3,6,b / u,2024,3,5,a", "a b", None),
        ("user,year,month,day,hour,minute,page / u,2024,3,5,9,7,b / u,2024,3,5,9,5,a", "ab", None),
        ("user,tag,uhr,page / u,14.03.2024,09:01,b / u,14.03.2024,09:00,a", "ab", None),
        ("session,seen,page / 1,2024-03-05 09:01,b / 1,2024-03-05 09:00,a", "ab", None),
        ("session,joined,page / 1,2024-03-05 09:01,a / 1,2024-03-05 09:01,b", "ab", "joined"),
        ("session,dwell,page / 1,0:45,a / 1,0:05,b", "ab", "dwell"),
        (f"session,time,sent,page / 1,{NOON},{NOON + 9},a / 1,{NOON + 1},{NOON},b", "ab", "sent"),
    ],
)
def test_a_column_of_times_is_used_or_named_whatever_it_is_called(rows, expected, unused, csv):
    loaded = load_sessions(csv(rows))
    assert words(loaded.sessions) == expected
    said = [note for note in loaded.notes if note.startswith("Not used")]
    assert [repr(unused) in note for note in said] == ([True] if unused else [])


def test_a_named_session_is_split_only_by_a_named_user(csv):
    path = csv("order_no,user,page / 1,u,a / 1,v,b / 2,v,c")
    loaded = load_sessions(path, session="order_no")
    assert words(loaded.sessions) == "ab c" and "give user='user'" in loaded.notes[1]
    assert words(load_sessions(path, session="order_no", user="user").sessions) == "a b c"


def test_addresses_that_stand_in_for_blank_names_are_counted(csv):
    notes = load_sessions(
        csv("user,ip,time,page / u,::1,1,a / -,::1,2,b / -,::1,3,c / v,::1,4,d")
    ).notes
    assert any("In 50% of the rows 'user' is blank" in note for note in notes)


@pytest.mark.parametrize("option", ["covariates", "categorical", "channels"])
@pytest.mark.parametrize("values", [["new", "new", "back"], [1.5, 1.5, None]])
def test_a_column_called_visitor_may_describe_the_sessions(option, values):
    table = pd.DataFrame({"session": [1, 1, 2], "page": list("abc"), "visitor": values})
    loaded = load_sessions(table, **{option: "visitor"})
    assert words(loaded.sessions) == "ab c" and loaded.sessions.visitors is None
    assert any("visitor" in name for name in loaded.table)


@pytest.mark.parametrize("option", ["session", "user", "weight"])
def test_a_table_whose_only_sequences_have_another_role_is_explained(option, csv):
    with pytest.raises(ValueError, match="Cannot tell how"):
        read_events(csv("id,journey / 1,a > b / 2,b"), **{option: "journey"})


def test_a_saved_table_reads_back_whatever_its_covariates_are_called():
    own = {"journey": ["out", "back"], "category": ["x > y", "x > z"]}
    sessions = Sequences.from_lists([["a", "b"], ["a"]], covariates=own)
    again = read_events(session_table(sessions))
    assert (words(again), again.covariates[list(own)].to_dict("list")) == ("ab a", own)


def test_names_in_a_table_that_looks_saved_become_numbers(csv):
    path = csv("session,visitor,clicks,sequence / 0,jo@x.org,2,a > b / 1,al,1,a / 2,jo@x.org,1,b")
    assert load_sessions(path).table["visitor"].tolist() == [1, 0, 1]
    assert load_sessions(path, identifiers=True).table["visitor"][1] == "al"


def test_lines_of_one_small_width_are_sessions_unless_they_may_start_with_ids(csv):
    assert words(read_events(csv("a,b,a / b,a,a / a,a,b"))) == "aba baa aab"
    path = csv("a,b,a / a,a,b / b,a,a")
    with pytest.raises(ValueError, match="header=False"):
        read_events(path)
    assert words(read_events(path, header=False)) == "aba aab baa"
