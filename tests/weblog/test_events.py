import gzip

import pandas as pd
import pytest

from clickstream_mhmm.weblog import read_events

CLICKS = "session,step,page,price\n7,10,Info,1.5\n3,1,Home,2\n7,2,Home page,3.25\n"
PATHS = [["Home page", "Info"], ["Home"]]


@pytest.mark.parametrize(
    "content",
    [
        CLICKS,
        CLICKS.replace(",", "\t"),
        CLICKS.replace(",", "|"),
        CLICKS.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLICKS.replace(",", ";"),
        CLICKS.replace(",", " , "),
        CLICKS.replace("\n", "\r"),
        CLICKS.replace("\n", ",,\r\n"),
        CLICKS.replace("\n", "\n,,,\n\n"),
        "Clicks, March,,\n\n" + CLICKS,
        CLICKS.replace("session,step,page", "Session,STEP,Page"),
        CLICKS.replace("3,1", "session,step,page,price\n3,1"),
        CLICKS.encode("utf-16"),
        gzip.compress(CLICKS.encode("utf-8-sig")),
    ],
    ids=range(14),
)
def test_a_table_reads_alike_however_it_was_saved(content, write):
    path = write(content, "clicks.csv")
    sessions = read_events(path, session="session", order="step", page="page", covariates="price")
    assert sessions.to_lists() == read_events(path).to_lists() == PATHS
    assert sessions.covariates["price"].to_dict() == {7: 3.25, 3: 2}


@pytest.mark.parametrize("prices", [("1,250.5", "3"), ("1.250,5", "3"), ("1 250,5", "3,0")])
def test_numbers_with_thousands(prices):
    table = pd.DataFrame({"session": [1, 2], "page": "a", "price": prices})
    assert read_events(table, covariates="price").covariates["price"].tolist() == [1250.5, 3]
    with pytest.raises(ValueError, match="decimals or thousands"):
        read_events(table.assign(price="1,250"), covariates="price")


def test_an_accent_has_one_spelling(write):
    sessions = read_events(write("session,page\n1,citt\u00e0\n1,citta\u0300\n", "c.csv"))
    assert sessions.symbols == ("città",)


def test_frames_parquet_and_several_files(write, tmp_path):
    frame = pd.read_csv(write(CLICKS, "clicks.csv"))
    frame.to_parquet(tmp_path / "clicks.parquet")
    parts = [write(rows.to_csv(index=False), f"{step}.csv") for step, rows in frame.groupby("step")]
    for source in (frame, frame.set_index("session"), tmp_path / "clicks.parquet", parts[::-1]):
        assert read_events(source).to_lists() == PATHS


@pytest.mark.parametrize(
    "times",
    [
        ["1997-10-14 11:09:01", "1997-10-14T11:19:01.000", "1997-10-14 11:30"],
        ["1997-10-14T13:09:01+02:00", "1997-10-14T11:19:01Z", "1997-10-14T06:30:00-0500"],
        ["14OCT97:11:09:01", "14OCT97:11:19:01", "14OCT97:11:30:00"],
        ["14/10/1997 11:09:01", "14/10/1997 11:19:01", "14/10/1997 11:30"],
        ["10/14/97 11:09:01 AM", "10/14/97 11:19:01 AM", "10/14/97 1:30 PM"],
        ["14/Oct/1997:11:09:01 +0000", "14/Oct/1997:11:19:01 +0000", "15/Oct/1997:00:00:00 +0000"],
        ["Oct 14, 1997 11:09:01", "October 14, 1997 11:19:01", "Oct 15, 1997"],
        [19971014110901, 19971014111901, 19971014113000],
        [876827341, 876827941, 876828600],
        [876827341000, 876827941000, 876828600000],
        pd.to_datetime([876827341, 876827941, 876828600], unit="s"),
        pd.to_datetime([876827341, 876827941, 876828600], unit="s", utc=True).tz_convert("Japan"),
    ],
)
def test_users_and_times_are_cut_into_sessions(times):
    sessions = read_events(pd.DataFrame({"user": "jo", "time": times, "page": list("abc")})[::-1])
    assert sessions.to_lists() == [["a", "b"], ["c"]]
    assert sessions.covariates["start"][0] == pd.Timestamp("1997-10-14 11:09:01", tz="UTC")
    assert "jo" not in sessions.covariates.to_csv()


def test_date_and_time_in_two_columns(write):
    path = write("user,date,time,page\n1,2024-03-05,23:59:00,a\n1,2024-03-06,00:01:00,b\n", "c.csv")
    assert read_events(path).covariates["duration"].tolist() == [120]


def test_ambiguous_times_are_never_guessed():
    table = pd.DataFrame({"user": 1, "time": ["01/02/2024 09:00", "03/02/2024 09:00"], "page": "a"})
    with pytest.raises(ValueError, match=r"'01/02/2024 09:00'.*ambiguous.*%d/%m/%Y %H:%M"):
        read_events(table)
    assert set(read_events(table, time_format="%d/%m/%Y %H:%M").covariates["month"]) == {"February"}
    table["time"] = [45356.375, 45356.5]
    with pytest.raises(ValueError, match="excel"):
        read_events(table)
    start = read_events(table, time_format="excel").covariates["start"][0]
    assert start == pd.Timestamp("2024-03-05 09:00", tz="UTC")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("s.seq", "1 2  10\n\n2\n1 NA 2\n"),
        ("s.txt", "% a remark\n1 2 10 \n2 \n1 NA 2 \n"),
        ("s.csv", "1,2,10\n2,,\n1,,2\n"),
        ("s.csv", "id,sequence\n1,1 2 10\n2,2\n3,1 NA 2\n"),
        ("s.csv", "sequence\n1 > 2 > 10\n2\n1 > NA > 2\n"),
        ("s.csv", "age,t2,t1,t3\n30,2,1,10.0\n40,,2,\n50,NA,1,2\n"),
    ],
)
def test_a_row_a_session(name, text, write):
    sessions = read_events(write(text, name))
    assert sessions.to_lists() == [[1, 2, 10], [2], [1, None, 2]]
    assert sessions.symbols == (1, 2, 10)


@pytest.mark.parametrize(
    "text",
    [
        "session,sequence,page\n1,2,b\n1,1,a\n",
        "user,time,page,x1,x2\n1,5,a,0,0\n1,6,b,0,0\n",
    ],
)
def test_a_row_a_click_is_not_taken_for_a_row_a_session(text, write):
    assert read_events(write(text, "c.csv")).to_lists() == [["a", "b"]]


def test_names_above_the_sequences_name_the_symbols(write):
    text = "% Categories:\n\nfront news\n\n\n% Sequences:\n\n1 1 \n2 1 \n"
    assert read_events(write(text, "s.seq")).to_lists() == [["front", "front"], ["news", "front"]]


def test_lists_in_a_frame_with_weights_and_codes():
    table = pd.DataFrame(
        {"path": [["a", "b"], ["b"]], "n": [2, 0.5], "country": [29, 9], "shop": 1}
    )
    sessions = read_events(
        table, sequence="path", weight="n", covariates="country", categorical="shop"
    )
    assert (sessions.to_lists(), sessions.weights.tolist()) == ([["a", "b"], ["b"]], [2, 0.5])
    assert sessions.covariates.to_numpy().tolist() == [["29", "1"], ["9", "1"]]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "c.csv is empty"),
        ("session,page\n", {}, "no rows"),
        (CLICKS, {"page": "area"}, "no column 'area'. Its columns are 'session'"),
        (CLICKS + "1,1,a,1,b\n", {}, "line 5: there are more values"),
        (CLICKS + ",1,a,1\n" * 4, {}, r"line 5 \(and 3 more\): 'session' is missing"),
        (CLICKS + "1,first,a,1\n", {}, "line 5: 'step' is no number"),
        (CLICKS + '1,1,"a,1\n', {}, "not a regular table"),
        (CLICKS, {"timeout": 60}, "already cut"),
        (CLICKS, {"time_format": "s"}, "cannot be used without time"),
        (CLICKS, {"page": "page", "sequence": "page"}, "cannot be used with one row per click"),
        ("session,page,url\n1,a,/a\n", {}, "page could be any of 'page', 'url'"),
        ("who,what\n1,a\n2,b\n", {}, "Cannot tell how"),
        ("user,time,page\n1,2024-03-05,a\n1,soon,b\n", {}, "line 3: 'time' is no time"),
        ("#Fields: time cs-uri-stem\n", {}, "is a web log"),
    ],
)
def test_a_table_that_cannot_be_read_is_explained(text, options, message, write):
    with pytest.raises(ValueError, match=message):
        read_events(write(text, "c.csv"), **options)


def test_clicks_without_a_header_are_not_sequences_and_stay_private(write):
    rows = [f"192.0.2.1,2024-03-05 09:00:0{second},/a" for second in range(5)]
    with pytest.raises(ValueError, match="Cannot tell how") as error:
        read_events(write(rows, "c.csv"))
    assert "192.0" not in str(error.value)


@pytest.mark.parametrize(
    ("name", "options", "sizes"),
    [
        ("eshop_clothing_2008.csv.gz", {"page": "page 1 (main category)"}, (24026, 165474, 4)),
        ("msnbc_subset.seq.gz", {}, (31790, 423776, 17)),
        ("msnbc323.csv", {}, (323, 27380, 17)),
        ("mvad.csv", {"weight": "weight", "covariates": ["male"]}, (712, 712 * 70, 6)),
    ],
)
def test_real_tables_load_with_one_call(name, options, sizes, real_data):
    sessions = read_events(real_data / name, **options)
    assert (len(sessions), len(sessions.codes), len(sessions.symbols)) == sizes
