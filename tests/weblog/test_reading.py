import gzip
import json
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path
from urllib.parse import quote

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clickstream_mhmm.weblog import files, read_logs

CASES = Path(__file__).parent / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text(encoding="utf-8"))
NINE = pd.Timestamp("2024-03-05 09:00", tz="UTC")
FIELDS = "#Fields: date time c-ip cs-uri-stem sc-status"


def records(log):
    return log.requests.astype(object).where(log.requests.notna(), None).to_dict("records")


@pytest.mark.parametrize("block_bytes", [200, 1 << 20])
@pytest.mark.parametrize("name", EXPECTED)
def test_each_kind_of_log_gives_its_records(name, block_bytes, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", block_bytes)
    log, case = read_logs(CASES / name), EXPECTED[name]
    assert log.rejected["line"].tolist() == case["malformed_lines"]
    for found, wanted in zip(records(log), case["records"], strict=True):
        wanted = wanted | {"time": pd.Timestamp(wanted["time"])}
        if "forwarded_for" in wanted:
            wanted["forwarded_for"] = ", ".join(wanted["forwarded_for"]) or None
        assert {key: found[key] for key in wanted} == wanted


def apache(r):
    def escaped(text):
        text = text.replace("\\", "\\\\").replace('"', '\\"')
        return "".join(chr(b) if b < 127 else f"\\x{b:02x}" for b in text.encode())

    time = r["time"].astimezone(timezone(timedelta(minutes=r["offset"])))
    return (
        f'{r["client"]} - - [{time:%d/%b/%Y:%H:%M:%S %z}] "GET {r["path"]}?{r["query"]} HTTP/1.1" '
        f'{r["status"]} 1 "-" "{escaped(r["user_agent"])}"'
    )


def w3c(r, separator, agent):
    values = [f"{r['time']:%Y-%m-%d}", f"{r['time']:%H:%M:%S}", r["client"], agent]
    return separator.join([*values, r["path"], r["query"], str(r["status"]), "x"])


def caddy(r):
    request = {"remote_ip": r["client"], "uri": f"{r['path']}?{r['query']}"}
    request["headers"] = {"User-Agent": [r["user_agent"]]}
    return json.dumps({"ts": r["time"].timestamp(), "request": request, "status": r["status"]})


W3C = "#Fields: date time c-ip cs(User-Agent) cs-uri-stem cs-uri-query sc-status "
WRITERS = {
    "combined": ("", apache),
    "vhost": ("", lambda r: "example.com:443 " + apache(r)),
    "caddy": ("", caddy),
    "cloudfront": (W3C + "x-edge-location", lambda r: w3c(r, "\t", quote(r["user_agent"]))),
    "advanced": (
        W3C + "s-ip",
        lambda r: w3c(r, " ", '"' + r["user_agent"].replace('"', '""') + '"'),
    ),
}
REQUESTS = st.fixed_dictionaries(
    {
        "time": st.integers(8 * 10**8, 2 * 10**9).map(lambda s: datetime.fromtimestamp(s, UTC)),
        "offset": st.integers(-720, 840),
        "client": st.ip_addresses().map(str).filter(lambda a: not a.startswith("::ffff:"))
        | st.just("pc-1.example.org"),
        "path": st.text("abZ/.%20+é[]", max_size=12).map("/{}".format),
        "query": st.text("a=&?+", min_size=1, max_size=6),
        "status": st.integers(100, 599),
        "user_agent": st.text('aZ "\\+;[]é😀', max_size=12).map("U{}".format),
    }
)


@pytest.mark.parametrize("kind", WRITERS)
@given(requests=st.lists(REQUESTS, min_size=1, max_size=6), end=st.sampled_from(["\n", "\r\n"]))
def test_records_that_are_written_are_read_back(kind, requests, end, tmp_path_factory):
    header, line = WRITERS[kind]
    path = tmp_path_factory.getbasetemp() / "written.log"
    path.write_bytes(end.join([header, *map(line, requests)]).encode())
    for found, wanted in zip(records(read_logs(path)), requests, strict=True):
        assert all(found[key] == wanted[key] for key in wanted.keys() - {"offset"}), found


@given(damage=st.lists(st.tuples(st.integers(0, 1200), st.binary(max_size=6)), max_size=6))
def test_every_line_of_a_damaged_log_is_counted(damage, hit, tmp_path_factory):
    content = bytearray("".join(hit(second) + "\n" for second in range(12)).encode())
    for position, stray in damage:
        content[position + 3 : position + 9] = stray
    path = tmp_path_factory.getbasetemp() / "damaged.log"
    path.write_bytes(content)
    assert read_logs(path).n_lines == content.count(b"\n")


def test_a_cut_line_is_rejected_wherever_it_is_cut(hit, write):
    whole = hit(path="/whole")
    lines = [line for end in range(1, len(whole)) for line in (whole[:end], whole, whole)]
    log = read_logs(write(lines))
    assert log.rejected["line"].tolist() == list(range(1, len(lines), 3))
    assert set(log.requests["path"]) == {"/whole"}


def test_a_line_run_into_the_next_never_lends_it_a_field(hit, write):
    cut, whole = hit(1, "/cut", "192.0.2.1"), hit(2, "/whole", "198.51.100.2")
    glued = [cut[:end] + whole for end in range(len("192.0.2.1 "), len(cut) + 1)]
    log = read_logs(write([whole, *glued]))
    assert "192.0.2.1" not in set(log.requests["client"])
    assert set(log.requests["time"]) == {NINE.replace(second=2)}
    assert len(log.rejected) > 0.95 * len(glued)


def test_notices_and_impossible_times_are_rejected(hit, write):
    lines = ["AH00558: no server name", hit(), "", hit().replace("05/Mar", "31/Feb"), "# note"]
    log = read_logs(write([*lines, "Mar 5 09:00:00 web nginx: " + hit(), hit()]))
    assert log.rejected["line"].tolist() == [1, 4, 6]
    assert (len(log.requests), log.n_skipped) == (2, 2)
    assert list(log.rejected) == ["file", "line", "reason"]


@pytest.mark.parametrize(
    ("logged", "user"),
    [("jo doe", "jo doe"), ('""', None), ("a[1]@x.org", "a[1]@x.org"), (r"DOM\\jo", r"DOM\jo")],
)
def test_odd_user_names(logged, user, hit, write):
    (found,) = records(read_logs(write([hit(user=logged)])))
    assert (found["client"], found["user"], found["time"]) == ("192.0.2.1", user, NINE)


@pytest.mark.parametrize(
    ("logged", "client"),
    [("::ffff:192.0.2.9", "192.0.2.9"), ("[2001:db8::1]:443", "2001:db8::1"), ("::1", "::1")],
)
def test_addresses_are_bare(logged, client, hit, write):
    assert read_logs(write([hit(client=logged)])).requests["client"].item() == client


def test_an_unescaped_quote_in_an_old_target(write):
    line = 'h.example - - [05/Mar/2024:09:00:00 +0000] "GET /a"><b.html HTTP/1.0" 404 -'
    assert read_logs(write([line])).requests["path"].item() == '/a"><b.html'


@pytest.mark.parametrize(
    ("name", "month"),
    [("Mär", 3), ("déc.", 12), ("juil.", 7), ("juin", 6), ("ott", 10), ("ago", 8), ("MAY", 5)],
)
def test_months_in_other_languages(name, month, hit, write):
    log = read_logs(write([hit().replace("Mar", name)]))
    assert log.requests["time"].item() == NINE.replace(month=month)


def test_a_clock_change_leaves_no_gap(hit, write):
    stamps = ["27/Oct/2024:02:59:50 +0200", "27/Oct/2024:02:00:10 +0100"]
    lines = [hit().replace("05/Mar/2024:09:00:00 +0000", stamp) for stamp in stamps]
    assert read_logs(write(lines)).requests["time"].diff().iloc[1].total_seconds() == 20


def test_a_format_may_change_within_a_file(hit, write):
    common = [hit(second).split(' "-"')[0] for second in range(2)]
    log = read_logs(write([*common, hit(2), hit(3), hit(4)]))
    assert log.requests["format"].tolist() == ["common"] * 2 + ["combined"] * 3


def test_w3c_rows_that_do_not_fit_their_header_are_rejected(write):
    row = "2024-03-05 09:00:00 192.0.2.1 /a 200"
    misfits = [
        row + " 7",
        row[:-4],
        "2024-03-05 09:00:00 192.0.2.1 200 /a",
        row.replace("09", "99"),
    ]
    log = read_logs(write([row, FIELDS, row, *misfits, "#Fields: date ti", row, FIELDS, row]))
    assert log.rejected["line"].tolist() == [1, 4, 5, 6, 7, 9]
    assert len(log.requests) == 2


def test_w3c_rows_without_a_date_take_the_directives(write):
    fields = "#Fields: time c-ip cs-uri-stem"
    lines = ["#Date: 2024-03-05 00:00:00", fields, "09:00:00 h /", "#Date: 2024-03-06 00:00:00"]
    times = read_logs(write([*lines, fields, "09:00:00 h /"])).requests["time"]
    assert times.tolist() == [NINE, NINE.replace(day=6)]


@pytest.mark.parametrize(
    ("log_format", "line"),
    [
        (
            r'LogFormat "%t|%a|%>s|%D|\"%{User-Agent}i\"|%m %U%q" mine',
            '[05/Mar/2024:10:00:00 +0100]|192.0.2.1|200|15|"A | B"|GET /a?x=1',
        ),
        (
            r"%{%Y-%m-%d %H:%M:%S}t\t%h\t%r\t%s\t%{User-agent}i",
            "2024-03-05 09:00:00\t192.0.2.1\tGET /a?x=1 HTTP/2\t200\tA | B",
        ),
        (
            '%h [%{%d/%b/%Y:%T}t.%{msec_frac}t %{%z}t] "%r" %400,501{Referer}i %s "%{User-Agent}i"',
            '192.0.2.1 [05/Mar/2024:08:00:00.000 -0100] "GET /a?x=1 HTTP/2" - 200 "A | B"',
        ),
        (
            '$time_iso8601 $remote_addr "$request" $status $request_time "$http_user_agent"',
            '2024-03-05T14:30:00+05:30 192.0.2.1 "GET /a?x=1 HTTP/2" 200 0.1 "A | B"',
        ),
        ('%{msec}t %h "%r" %s %{User-Agent}i', '1709629200000 192.0.2.1 "GET /a?x=1" 200 A | B'),
    ],
)
def test_a_format_string_reads_anything_else(log_format, line, write):
    log = read_logs(write([line, "other"]), log_format=log_format)
    found = log.requests[["time", "client", "method", "path", "query", "status", "user_agent"]]
    assert found.to_numpy().tolist() == [[NINE, "192.0.2.1", "GET", "/a", "x=1", 200, "A | B"]]
    assert log.rejected["line"].tolist() == [2]


def test_forwarded_addresses_are_an_opt_in():
    clients = read_logs(CASES / "nginx_xff_trailing.log", forwarded=True).requests["client"]
    assert clients.tolist() == ["192.0.2.20", "2001:db8::20", "192.0.2.21"]


def test_folders_globs_and_lists_give_rotated_files_oldest_first(hit, write, tmp_path):
    write(gzip.compress(hit(path="/10").encode()), "l[1]/access.log.10.gz")
    write(gzip.compress(hit(path="/2").encode()), "l[1]/access.log.2")
    newest = write([hit(path="/0")], "l[1]/access.log")
    write("not a log", "l[1]/.hidden")
    for source in (newest.parent, tmp_path / "l*" / "access.*", [newest.parent, newest]):
        assert read_logs(source).requests["path"].tolist() == ["/10", "/2", "/0"]
    write("", "l[1]/fresh.log")
    with pytest.warns(UserWarning, match="fresh.log"):
        assert len(read_logs(newest.parent).requests) == 3


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\n\n", "is empty"),
        (gzip.compress(b""), "is empty"),
        (b"Dear reader,\nthis is a letter.\n", "not a web log"),
        (b'{"uri": "/a", "status": 200}\n', "not a web log"),
        (bytes(range(256)) * 9, "not a web log"),
        (gzip.compress(b"x" * 9999)[:-12], "broken gzip"),
        (b"x" * (2 << 20), "limit of 1 MB"),
        (b"#Fields: date c-ip\n2024-03-05 h\n", "lacks time"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_named(content, cause, hit, write):
    with pytest.raises(ValueError, match=cause) as error:
        read_logs([write([hit()]), write(content, "odd.log")])
    assert "odd.log" in str(error.value)


def test_arguments_that_cannot_work_are_refused(hit, write, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        read_logs(tmp_path / "absent*")
    with pytest.raises(ValueError, match="needs a time"):
        read_logs(write([hit()]), log_format="%h %s")
    with pytest.raises(ValueError, match="fits log_format"):
        read_logs(write([hit()]), log_format="%t %r")
    with pytest.raises(ValueError, match="time_format= cannot be used with a log"):
        read_logs(write([hit()]), time_format="s")


def test_rejected_lines_keep_their_own_file_and_number(hit, write):
    row = "2024-03-05 09:00:00 h /w3c 200"
    contents = [[hit(), "x"], ["x", hit(), hit()], [FIELDS, row, "x"], [row, FIELDS, row], [hit()]]
    log = read_logs([write(lines, f"{number}.log") for number, lines in enumerate(contents)])
    found = [(Path(file).stem, line) for file, line, _ in log.rejected.to_numpy()]
    assert found == [("0", 2), ("1", 1), ("2", 3), ("3", 1)]
    assert log.requests["path"].tolist() == ["/a"] * 3 + ["/w3c"] * 2 + ["/a"]


def test_a_line_past_the_limit_is_rejected_alone(hit, write, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", 1 << 19)
    log = read_logs(write([hit(), hit(path="/" + "x" * (5 << 20)), hit()]))
    assert log.rejected[["line", "reason"]].to_numpy().tolist() == [[2, "longer than 1 MB"]]
    assert len(log.requests) == 2


def test_any_number_of_leading_nuls(hit, write, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", 1 << 18)
    assert len(read_logs(write("\0" * (5 << 20) + hit())).requests) == 1


def test_a_table_of_requests_is_read_like_a_log(write):
    rows = ["host\ttime\turl\tresponse", "h1\t1709629200\t/a?x\t200\t\t", "h2\tlate\t/b\t200", ""]
    log = read_logs(write([*rows, "h3\t1709629201\t/c.gif\t404"], "requests.tsv"))
    assert log.requests["client"].tolist() == ["h1", "h3"]
    assert log.requests.loc[0, ["time", "path", "query", "status"]].tolist() == [
        NINE,
        "/a",
        "x",
        200,
    ]
    assert (log.rejected["line"].tolist(), log.n_lines) == ([3], 5)


def test_saved_requests_are_read_back(tmp_path):
    requests = read_logs(CASES / "iis_plus_agent.log").requests
    requests.to_csv(tmp_path / "r.csv")
    requests.to_parquet(tmp_path / "r.parquet")
    for source in (requests, tmp_path / "r.csv", tmp_path / "r.parquet"):
        pd.testing.assert_frame_equal(read_logs(source).requests, requests)


@pytest.mark.parametrize(
    ("name", "n_requests", "rejected"),
    [
        ("apache_combined_2015.log.gz", 9999, [8899]),
        ("nasa_1995-07_excerpt.log.gz", 7084, []),
        ("nasa_1995-08-01.tsv.gz", 33996, []),
    ],
)
def test_real_logs(name, n_requests, rejected, real_data):
    log = read_logs(real_data / name)
    assert (len(log.requests), log.rejected["line"].tolist()) == (n_requests, rejected)


def test_a_header_gives_the_field_that_its_name_suggests(write):
    log_format = '%t "%r" "%{X-Client-IP}i" "%{X-Forwarded-For}i" "%{X-Moz}i" "%{Date}i"'
    line = '[05/Mar/2024:09:00:00 +0000] "GET /a" "8.8.4.4" "[2001:db8::1]:80, ::1" "prefetch" "x"'
    (found,) = records(read_logs(write([line]), log_format=log_format))
    assert (found["client"], found["purpose"], found["time"]) == ("2001:db8::1", "prefetch", NINE)
