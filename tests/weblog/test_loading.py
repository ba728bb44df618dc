from inspect import signature
from pathlib import Path

import pandas as pd
import pytest

from clickstream_mhmm import Sequences
from clickstream_mhmm.notebook import write_csv
from clickstream_mhmm.thesis.standin import plant_visits
from clickstream_mhmm.thesis.standin_log import write_log
from clickstream_mhmm.weblog import (
    files,
    funnel,
    load_sessions,
    log_sessions,
    page_views,
    read_events,
    read_logs,
    session_table,
    sessionize,
)
from clickstream_mhmm.weblog.logs import blocks

CASES = sorted((Path(__file__).parent / "cases").glob("*.log"))


def assert_streaming_equals_three_steps(source, monkeypatch, block_bytes, **rules):
    log = read_logs(source)
    monkeypatch.setattr(files, "BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(blocks, "_BATCH_LINES", 1)
    loaded = load_sessions(source, **rules)
    pd.testing.assert_frame_equal(loaded.funnel, funnel(log))
    pd.testing.assert_frame_equal(loaded.table, session_table(sessionize(page_views(log), **rules)))
    return loaded


@pytest.mark.parametrize("name", ["apache_combined_2015.log.gz", "nasa_1995-08-01.tsv.gz"])
def test_streaming_equals_three_steps_on_real_logs(name, real_data, monkeypatch):
    assert_streaming_equals_three_steps(real_data / name, monkeypatch, 1 << 18)


def test_streaming_equals_three_steps_on_every_format_at_once(monkeypatch):
    loaded = assert_streaming_equals_three_steps(CASES, monkeypatch, 500, identifiers=True)
    assert len(loaded.sessions) > 10 and len(loaded.rejected) > 0


@pytest.mark.parametrize(
    "rules",
    [{}, {"timeout": None, "by_referrer": True}, {"visitor": "address", "max_duration": 60}],
)
def test_streaming_equals_three_steps_when_robots_span_blocks(rules, tmp_path, monkeypatch):
    logs = write_log(plant_visits(0.002, 1), tmp_path)
    loaded = assert_streaming_equals_three_steps(logs, monkeypatch, 1 << 15, **rules)
    assert loaded.funnel.filter(like="robot", axis=0)["removed"].min() > 0


@pytest.mark.parametrize("function", [read_events, log_sessions, load_sessions])
def test_a_misspelt_argument_names_the_function_that_was_called(function):
    with pytest.raises(TypeError, match=rf"^{function.__name__}\(\) got .* 'timout'"):
        function("access.log", timout=60)


def test_load_sessions_takes_every_argument_of_the_other_two():
    both = {**signature(log_sessions).parameters, **signature(read_events).parameters}
    assert signature(load_sessions).parameters == both
    assert both["timeout"].default == 600


def test_nothing_that_is_returned_identifies_a_visitor(hit, write, tmp_path):
    secret = {"client": "192.0.2.77", "user": "secret", "referrer": "http://x/?secret"}
    lines = [hit(0, "/a;sid=secret?u=secret", **secret), hit(**secret)[:60], hit(1, "/b", **secret)]
    loaded = log_sessions(write(lines), visitor="login")
    saved = f"{loaded.table.to_csv()}{loaded.rejected.to_csv()}{loaded.area_map.text}{loaded.notes}"
    assert "secret" not in saved.replace(str(write(lines)), "")
    assert "192.0.2" not in saved
    asked = log_sessions(write(lines), visitor="login", identifiers=True).table
    assert asked.loc[0, ["client", "identity"]].tolist() == ["192.0.2.77", "secret"]
    write_csv(asked, tmp_path / "sessions.csv")
    assert list(load_sessions(tmp_path / "sessions.csv").table) == list(loaded.table)


def test_the_table_of_sessions_loads_again(hit, write, tmp_path):
    paths = ["/=1+1", "/a%20b", "/<b>", "/a,b", "/NA", "/a%20>%20b"]
    loaded = log_sessions(write([hit(300 * at**2, path) for at, path in enumerate(paths)]))
    write_csv(loaded.table, tmp_path / "sessions.csv")
    again = load_sessions(tmp_path / "sessions.csv").sessions
    assert again.to_lists() == [["=1+1", "a b"], ["<b>"], ["a,b"], ["NA"], ["a › b"]]
    assert again.covariates.to_csv() == loaded.sessions.covariates.to_csv()


def test_weights_and_gaps_load_again(tmp_path):
    sessions = Sequences.from_lists([[None, 2], [10]], weights=[0.5, 3])
    write_csv(session_table(sessions), tmp_path / "sessions.csv")
    again = read_events(tmp_path / "sessions.csv")
    assert (again.to_lists(), again.weights.tolist()) == ([[None, 2], [10]], [0.5, 3])


def test_covariates_that_say_nothing_are_left_out_with_a_note(hit, write, tmp_path):
    write([hit(), hit(client="8.8.8.8"), "notice"])
    loaded = load_sessions(tmp_path.glob("*.log"))
    assert (loaded.covariates, loaded.source) == (["region"], "access.log")
    assert [note.split()[2] for note in loaded.notes[2:]] == ["device", "month"]
    assert "line 3 of access.log" in loaded.notes[0]


def test_a_click_table_gets_areas_and_loses_its_cookies(write):
    rows = "session,url,plan\nc00kie,https://x.example/a/1?u=jo,x\nc00kie,/b,x\nother,/a/2,y\n"
    loaded = load_sessions(write(rows, "c.csv"), covariates=["Plan"], page=None, visitor="agent")
    assert (loaded.sessions.to_lists(), loaded.covariates) == ([["a", "b"], ["a"]], ["plan"])
    assert loaded.funnel["left"].tolist() == [4, 3, 3]
    assert "c00kie" not in loaded.table.to_csv()
    with pytest.raises(ValueError, match="visitor= is for logs"):
        load_sessions(write(rows, "c.csv"), visitor="login")


def test_a_log_without_people_says_what_removed_its_lines(hit, write):
    with pytest.raises(ValueError, match=r"access.log holds no page view .*error: 1"):
        log_sessions(write([hit(status=404)]))
    with pytest.raises(ValueError, match="no page view"):
        log_sessions(write(["#Fields: date time cs-uri-stem"]))


@pytest.mark.parametrize("name", ["frames_and_disguised_crawlers.log.gz", "background_polling.log"])
def test_streaming_equals_three_steps_where_behaviour_spans_blocks(name, monkeypatch):
    log = Path(__file__).parent / "sites" / name
    assert_streaming_equals_three_steps(log, monkeypatch, 1 << (14 if "frames" in name else 9))


def test_streaming_equals_three_steps_without_addresses(hit, write, monkeypatch):
    lines = [hit(9 * n, client="-", user=f"u{n}") for n in range(9)]
    loaded = assert_streaming_equals_three_steps(write(lines), monkeypatch, 500)
    assert len(loaded.sessions) == 9


@pytest.mark.parametrize(
    ("agent", "known_by"), [("Firefox/121.0", "address and agent"), ("-", "address alone")]
)
def test_the_notes_claim_no_agent_that_the_log_lacks(agent, known_by, write, hit):
    notes = log_sessions(write([hit(0, agent=agent), hit(30, "/b", agent=agent)])).notes
    assert f"Visitors are known by {known_by}, and a pause of over 600 s ends a session." in notes
