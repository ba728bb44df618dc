"""Logs as real servers, proxies and collectors write them."""

import gzip
import json
from pathlib import Path

import pandas as pd
import pytest

from clickstream_mhmm.weblog import files, load_sessions, log_sessions, page_views, read_logs

SERVERS, SITES = Path(__file__).parent / "servers", Path(__file__).parent / "sites"
EXPECTED = json.loads((SITES / "expected.json").read_text(encoding="utf-8"))
NOON = pd.Timestamp("2027-01-02 11:17:20+01:00")
ASKED = ["/", "/rooms/a.html", "/rooms/a%20b.html", "/shop/item/7", "/rooms/", "/rooms/a.html"]
SERVED = ["/index.html", "/rooms/a.html", "/rooms/a b.html", "/shop/item/7", "/rooms/index.html"]
TWO_VISITORS = ["192.0.2.1"] * 3 + ["192.0.2.2"] * 3


def source(name):
    saved = SERVERS / f"{name}.format"
    log_format = saved.read_text() if saved.exists() else None
    return {"source": SERVERS / f"{name}.log", "log_format": log_format}


def requests(name, **options):
    log = read_logs(**source(name), **options)
    assert log.rejected.empty
    return log.requests


@pytest.mark.parametrize("block_bytes", [700, 1 << 20])
@pytest.mark.parametrize("name", EXPECTED)
def test_each_kind_of_site_gives_its_sessions(name, block_bytes, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", block_bytes * (20 if "frames" in name else 1))
    loaded = load_sessions(SITES / name)
    assert loaded.sessions.to_lists() == EXPECTED[name]["sessions"]
    assert loaded.rejected.empty


@pytest.mark.parametrize(
    ("name", "clients"),
    [
        ("xff_before_host", ["198.51.100.0", "198.51.100.1", "198.51.100.2"]),
        ("xff_after_time", ["198.51.100.0", "198.51.100.1", "198.51.100.2"]),
        ("xff_paren", ["198.51.100.1", "198.51.100.1", "10.0.0.5"]),
        (
            "xff",
            ["198.51.100.7", "203.0.113.8", *["198.51.100.7"] * 8]
            + ["2001:db8::1"] * 2
            + ["198.51.100.7"] * 3,
        ),
        ("upstream_addr_last", ["192.168.1.1", "192.168.1.2", "192.168.1.3"]),
    ],
)
def test_the_visitor_behind_a_proxy(name, clients):
    views = page_views(read_logs(**source(name)))
    assert views["client"].tolist() == clients
    assert bool(views.attrs["notes"]) == name.startswith("xff")
    streamed = log_sessions(**source(name), identifiers=True)
    assert set(streamed.table["client"]) == set(clients)


@pytest.mark.parametrize(
    ("peers", "extras", "are_forwarded"),
    [
        ("10.0.0.1 10.0.0.1 10.0.0.1", "10.1.0.1 10.1.0.2 10.1.0.3", True),  # an intranet
        ("8.8.8.1 8.8.8.2 8.8.8.3", "9.9.9.1:443 9.9.9.2:443 9.9.9.1:443", False),  # backends
        ("8.8.8.1 8.8.8.2 8.8.8.3", "9.9.9.1 9.9.9.1 9.9.9.1", False),  # the server itself
        ("8.8.8.1 8.8.8.2 8.8.8.3", "9.9.9.1 - -", False),  # a header that anyone can send
        ("8.8.8.1 8.8.8.1 8.8.8.1", "10.1.0.1 10.1.0.2 10.1.0.3", False),  # a firm's own proxy
    ],
)
def test_not_every_other_address_is_a_visitor(peers, extras, are_forwarded, hit, write):
    pairs = zip(peers.split(), extras.split(), strict=True)
    log = read_logs(write([f'{hit(client=peer)} "{extra}"' for peer, extra in pairs]))
    assert page_views(log)["client"].tolist() == (extras if are_forwarded else peers).split()


def test_a_proxy_that_hides_every_visitor_is_named():
    assert "cannot be told apart" in log_sessions(**source("xff_never_logged")).notes[0]
    with pytest.warns(UserWarning, match="cannot be told apart"):
        page_views(read_logs(**source("xff_never_logged")))
    for function in read_logs, log_sessions:
        with pytest.raises(ValueError, match="needs a forwarded address"):
            function(**source("xff_never_logged"), forwarded=True)


@pytest.mark.parametrize("name", ["apache_ca_a", "apache_cf", "caddy_iso8601"])
def test_the_best_address_of_a_format_counts(name):
    assert requests(name)["client"].tolist() == TWO_VISITORS


@pytest.mark.parametrize(
    ("name", "paths"),
    [
        *((name, ASKED) for name in ("nginx_url", "nginx_uri_req", "nginx_req_uri", "nginx_json")),
        ("apache_parts", [*SERVED, "/rooms/a.html"]),
        ("nginx_isargs", [*SERVED[:3], "/index.html", SERVED[4], "/rooms/a.html"]),
    ],
)
def test_the_path_that_was_asked_for(name, paths):
    found = requests(name)
    assert found["path"].tolist() == paths
    assert found["query"].fillna("").tolist() == ["", "x=1", "", "", "", ""]
    assert set(found["method"]) == {"GET"}


@pytest.mark.parametrize(
    "name",
    "nginx_both apache_two_times apache_sec_frac caddy_unix_nano caddy_wall apache_Z".split(),  # noqa: SIM905
)
def test_every_spelling_of_one_moment(name):
    assert requests(name)["time"].dt.floor("s").tolist() == [NOON] * 6


def test_a_local_time_is_in_the_zone_that_is_given(write):
    assert set(requests("apache_local", timezone="Europe/Rome")["time"]) == {NOON}
    assert set(requests("apache_Z", timezone="Asia/Tokyo")["time"]) == {NOON}
    start = log_sessions(**source("apache_local"), timezone="Europe/Rome").table["start"][0]
    assert (start, start.hour) == (NOON, 11)
    log = source("apache_Z") | {"source": write(['h [2027-01-02 04:17:20 CST] "GET /" 200'])}
    assert read_logs(**log, timezone="America/Chicago").requests["time"].item() == NOON
    with pytest.raises(ValueError, match="CST is ambiguous"):
        read_logs(**log)


@pytest.mark.parametrize("block_bytes", [40, 1 << 20])
def test_w3c_times_without_a_date_pass_midnight(block_bytes, write, monkeypatch):
    assert log_sessions(**source("w3c_midnight")).sessions.to_lists() == [["a", "b", "c"]]
    days = requests("w3c_spec")["time"].dt.strftime("%F %R")
    assert days.tolist() == ["1996-01-12 00:34", "1996-01-12 12:21"]
    monkeypatch.setattr(files, "BLOCK_BYTES", block_bytes)
    clocks = ["23:59:58", "00:00:01", "23:59:59", "00:00:02", "15:00:00", "09:00:00"]
    head = ["#Fields: time c-ip cs-uri-stem", "#Date: 2024-03-05 23:58:00"]
    log = read_logs(write([*head, *(f"{clock} h /" for clock in clocks)]))
    assert log.requests["time"].dt.day.tolist() == [5, 6, 5, 6, 6, 7]


def test_cloudfront_with_or_without_its_edge():
    assert log_sessions(**source("cloudfront")).sessions.to_lists() == [["Rooms", "café", "a b"]]
    loaded = log_sessions(**source("cloudfront_v2_no_edge"))
    assert loaded.sessions.to_lists() == [["Rooms"], ["Rooms"]]
    assert loaded.table["system"].tolist() == ["Windows", "iOS"]


@pytest.mark.parametrize("name", ["apache_cookie2", "nginx_cookie"])
def test_a_cookie_that_is_logged_by_name(name):
    loaded = log_sessions(**source(name), visitor="cookie:sid", identifiers=True)
    assert loaded.table["identity"].tolist() == ["s0", "s1"]


def test_a_redacted_cookie_is_none_and_a_prefetch_no_view():
    assert requests("caddy_iso8601")["cookie"].isna().all()
    loaded = log_sessions(**source("caddy_iso8601"))
    assert loaded.funnel.loc["prefetch", "removed"] == 1
    assert loaded.sessions.to_lists() == [["Home", "rooms", "rooms"]]


def test_statuses_paths_and_hosts():
    assert requests("s_then_final")["status"].item() == 404
    assert page_views(requests("statuses"))[["path", "status"]].to_numpy().tolist() == [
        ["/", 200],
        ["/a", 304],
    ]
    sessions = log_sessions(**source("ident_dotted")).sessions
    assert sessions.to_lists() == [["a", "a", "café", "rooms"]]
    assert requests("alb")["host"].tolist() == ["www.example.com:443"] + ["b.example.com:443"] * 4
    classic = requests("elb_classic")[["client", "host", "path"]].to_numpy().tolist()
    assert classic == [["192.0.2.1", "www.example.com:80", "/"]] * 2


def test_a_pasted_nginx_line(hit, write):
    pasted = """log_format  main escape=json '$remote_addr - $remote_user [$time_local] "$request" '
                      '$status $body_bytes_sent "$http_referer" '
                      '"$http_user_agent" "$http_x_forwarded_for"';  # it's ours"""
    log = read_logs(write([hit(user="") + ' "8.8.8.8"']), log_format=pasted)
    found = log.requests[["client", "path", "status", "forwarded_for"]]
    assert found.to_numpy().tolist() == [["192.0.2.1", "/a", 200, "8.8.8.8"]]


WRAPPERS = {
    "syslog": "<190>Mar  5 09:00:00 web1 nginx[12]: {}".format,
    "rsyslog": "2024-03-05T09:00:00.1+01:00 web1 nginx: {}".format,
    "rfc 5424": "<190>1 2024-03-05T09:00:00Z web1 nginx 12 - - {}".format,
    "compose": "\x1b[36mweb_1  |\x1b[0m {}".format,
    "compose with times": "web-1  | 2024-03-05T09:00:00.000000001Z {}".format,
    "docker logs -t": "2024-03-05T09:00:00.000000001Z {}".format,
    "kubernetes": "2024-03-05T09:00:00.000000001Z stdout F {}".format,
    "kubectl": "[pod/web-5d/nginx] {}".format,
    "json-file": lambda line: json.dumps({"log": line + "\n", "stream": "stdout"}),
    "journald": lambda line: json.dumps({"_PID": "12", "MESSAGE": line}),
}
TRAEFIK = {
    "ClientAddr": "192.0.2.1:5000",
    "ClientHost": "192.0.2.1",
    "ClientUsername": "-",
    "OriginStatus": 500,
    "DownstreamStatus": 200,
    "RequestHost": "shop.example",
    "RequestMethod": "GET",
    "RequestPath": "/a?x=1",
    "RouterName": "shop@docker",
    "StartUTC": "2024-03-05T09:00:00.123456789Z",
    "request_User-Agent": "Firefox/121.0",
    "time": "2024-03-05T09:00:02Z",
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_a_wrapped_line_reads_like_a_bare_one(wrap, hit, write):
    for line in hit(agent=r"A \"b\" | c: d"), json.dumps(TRAEFIK):
        lines = [line, "nginx has started", line, line]
        bare, wrapped = read_logs(write(lines)), read_logs(write(list(map(wrap, lines))))
        pd.testing.assert_frame_equal(wrapped.requests, bare.requests)
        assert (wrapped.rejected["line"].tolist(), len(wrapped.requests)) == ([2], 3)


def test_json_keys_are_found_by_name_and_any_can_be_filtered(write):
    log = write([json.dumps(TRAEFIK), json.dumps(TRAEFIK | {"RouterName": "api"})], "t.jsonl")
    first = read_logs(log).requests.iloc[0]
    assert first.dropna().to_dict() == {
        "time": pd.Timestamp("2024-03-05 09:00:00.123456Z"),
        **{"client": "192.0.2.1", "method": "GET", "path": "/a", "query": "x=1", "status": 200},
        **{"user_agent": "Firefox/121.0", "host": "shop.example", "format": "json"},
        **{"logs_referrer": False, "file_number": 0},
    }
    loaded = load_sessions(log, keep="RouterName=shop@*")
    assert loaded.sessions.to_lists() == [["a"]]
    assert "'DownstreamStatus' as status" in loaded.notes[0]
    with pytest.raises(ValueError, match="no column 'Router'"):
        load_sessions(log, drop="Router=api")


def test_a_header_that_few_json_lines_have_is_found(write):
    lines = [json.dumps(TRAEFIK)] * 500
    lines[123] = json.dumps(TRAEFIK | {"request_Sec-Purpose": "prefetch"})
    assert read_logs(write(lines)).requests["purpose"].dropna().to_dict() == {123: "prefetch"}


def test_a_copy_is_read_once_even_if_the_log_has_grown_since(hit, write):
    lines = [hit(second) for second in range(4)]
    copy = write(gzip.compress(write(lines[:3], "l/a.log").read_bytes()), "l/b.log.gz")
    write(lines, "l/c.log")
    write([*lines[:2], hit(9)], "l/d.log")
    assert page_views(read_logs(copy.parent))["time"].dt.second.tolist() == [0, 1, 2, 3, 9]
    assert log_sessions(copy.parent).funnel.loc["the same line in another file", "removed"] == 8
    assert len(log_sessions(copy.parent, skip="overlap").sessions.codes) == 13
    assert len(log_sessions(write(lines * 2)).sessions.codes) == 8


def test_virtual_hosts_are_not_one_site(hit, write):
    hosts = ["www.shop.example:443", "Shop.example:80", "shop.example:443", "blog.example:443"]
    log = write([f"{host} {hit(at, '/')}" for at, host in enumerate(hosts)])
    loaded = log_sessions(log)
    assert loaded.sessions.to_lists() == [["Home", "Home", "Home", "blog.example"]]
    assert "several sites" in loaded.notes[0]
    assert log_sessions(log, areas=loaded.area_map).sessions.to_lists()[0][3] == "blog.example"
    assert log_sessions(log, keep="host=shop.example").sessions.to_lists() == [["Home"] * 3]
    alone = log_sessions(log, keep="host=blog.example")
    assert alone.sessions.to_lists() == [["Home"]]
    assert "several sites" not in str(alone.notes)


def test_a_table_that_is_there_twice_is_read_once(write):
    rows = ["user,time,page", "a,2024-03-05 09:00,x", "a,2024-03-05 09:01,y"]
    loaded = load_sessions([write(rows, "c.csv"), write(rows, "c (1).csv")])
    assert loaded.sessions.to_lists() == [["x", "y"]]
    assert "2 rows (a copy of another file)" in str(loaded.notes)
    later = write([rows[0], rows[2], "a,2024-03-05 09:02,z"], "d.csv")
    assert load_sessions([write(rows, "c.csv"), later]).sessions.to_lists() == [["x", "y", "z"]]


def test_a_json_log_may_hold_a_session_id_but_its_host_is_no_visitor(write):
    line = json.dumps(TRAEFIK | {"session_id": "s"})
    assert read_logs(write([line])).requests["client"].item() == "192.0.2.1"
    line = {"time": 1709629200, "host": "shop.example", "uri": "/", "status": 200}
    for source in write([json.dumps(line)]), pd.DataFrame([line] * 2):
        with pytest.raises(ValueError, match="no address, login or cookie"):
            log_sessions(source)


@pytest.mark.parametrize(
    "time", [{"time_local": "02/Jan/2027:11:17:20 +0100"}, {"msec": 1798885040}]
)
def test_what_a_json_line_says_of_the_server_is_not_the_visitors(time, write):
    line = {"request_time": "0.003", "host": {"ip": "10.0.0.1"}, "source": {"ip": "8.8.8.8"}}
    line |= {"request": "GET /a HTTP/2", "status": 200}
    found = read_logs(write([json.dumps(line | time)])).requests
    assert found[["time", "client"]].to_numpy().tolist() == [[NOON, "8.8.8.8"]]
    with pytest.raises(ValueError, match="needs columns named time"):
        read_logs(write([json.dumps(line)]))


def test_lines_may_end_in_a_carriage_return_alone(hit, write, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", 400)
    log = read_logs(write("".join(f'{hit(second)} "8.8.8.8"\r' for second in range(9))))
    assert (log.n_lines, len(log.requests)) == (9, 9)
