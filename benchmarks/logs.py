"""Reading and cleaning logs, beside GoAccess and advertools.

    python benchmarks/logs.py                      a million simulated lines of each format
    python benchmarks/logs.py --combined FILE      your own log, or --w3c, --json, --caddy
    python benchmarks/logs.py --stream 25000000    time and memory of the command at two sizes

Every figure is a new process, start-up included, and the best of some runs. Needs a Unix, the
goaccess program, and advertools (the bench extra) in this Python or in --advertools-python.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl

W3C_FIELDS = (
    "date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) "
    "cs(Referer) sc-status sc-substatus sc-win32-status time-taken"
)
# One layout with flat keys, as nginx is usually set up, and Caddy's nested one.
JSON_LINES = {
    "json": '{"time":"<time>","remote_addr":"<client>","request_method":"GET",'
    '"request_uri":"<target>","status":<status>,"body_bytes_sent":<size>,'
    '"http_referer":"<referrer>","http_user_agent":"<agent>"}',
    "caddy": '{"level":"info","ts":<seconds>.25,"logger":"http.log.access","msg":"handled request",'
    '"request":{"remote_ip":"<client>","remote_port":"54538","client_ip":"<client>",'
    '"proto":"HTTP/2.0","method":"GET","host":"www.example.com","uri":"<target>","headers":'
    '{"Accept-Encoding":["gzip"],"Referer":["<referrer>"],"User-Agent":["<agent>"]}},'
    '"bytes_read":0,"user_id":"","duration":0.0156,"size":<size>,"status":<status>,'
    '"resp_headers":{"Server":["Caddy"],"Content-Type":["<type>"]}}',
}
CONTENT_TYPES = {
    "html": "text/html",
    "css": "text/css",
    "js": "text/javascript",
    "png": "image/png",
}
GOACCESS_FORMATS = {
    "combined": ["--log-format=COMBINED"],
    "w3c": [
        "--log-format=%d %t %^ %m %U %q %^ %^ %h %u %R %s %^ %^ %L",
        "--date-format=%Y-%m-%d",
        "--time-format=%H:%M:%S",
    ],
    "json": [
        '--log-format={"time":"%dT%t+%^","remote_addr":"%h","request_method":"%m",'
        '"request_uri":"%U","status":"%s","body_bytes_sent":"%b","http_referer":"%R",'
        '"http_user_agent":"%u"}',
        "--date-format=%Y-%m-%d",
        "--time-format=%H:%M:%S",
    ],
    "caddy": ["--log-format=CADDY"],
}
ADVERTOOLS_FORMATS = {
    "combined": "log_format='combined'",
    "w3c": f"log_format={'^' + ' '.join([r'([^ ]+)'] * 15) + '$'!r}, fields={W3C_FIELDS.split()}",
}


def simulate(path: Path, kind: str, n_lines: int, page_share: float) -> None:
    """Visits of about 40 requests, from 3,000 agents of which a tenth are robots."""
    rng = np.random.default_rng(0)
    builds = rng.integers(1000, 9999, 3000)
    agents = pl.Series(
        f"Mozilla/5.0 (compatible; ExampleBot/{build}; +http://bot.example/)"
        if number % 10 == 0
        else f"Mozilla/5.0 ({'Linux; Android 13' if number % 3 else 'Windows NT 10.0; Win64; x64'})"
        f" AppleWebKit/537.36 (KHTML, like Gecko) Chrome/120.0.{build}.0 Safari/537.36"
        for number, build in enumerate(builds)
    )
    pages = pl.Series(f"/area-{n % 9}/article-{n}.html" for n in range(5000))
    assets = pl.Series(f"/static/file-{n}.{['css', 'js', 'png'][n % 3]}" for n in range(5000))
    with path.open("wb") as file:
        if kind == "w3c":
            file.write(f"#Version: 1.0\n#Fields: {W3C_FIELDS}\n".encode())
        for first in range(0, n_lines, 250_000):
            n = min(250_000, n_lines - first)
            visit = np.arange(n) // 400 + rng.integers(100, size=n)
            visit = visit * 10 + rng.integers(10, size=n)
            octets = rng.integers(1, 224, (4, visit.max() + 1))[:, visit]
            is_page = pl.Series(rng.random(n) < page_share)
            item = (rng.pareto(0.7, n) % 5000).astype(int)
            seconds = pl.Series(1_700_000_000 + (first + np.arange(n)) // 20)
            stamp = (seconds * 1000).cast(pl.Datetime("ms")).dt.strftime
            client = pl.concat_str([pl.Series(octet) for octet in octets], separator=".")
            target = pages[item].zip_with(is_page, assets[item])
            status = pl.Series(rng.choice([200, 304, 301, 404], n, p=[0.85, 0.1, 0.02, 0.03]))
            size = pl.Series(rng.integers(100, 90_000, n))
            referrer = "https://www.example.com" + pages[rng.integers(5000, size=n)]
            agent = agents[rng.integers(3000, size=visit.max() + 1)[visit]]
            if kind == "w3c":
                agent = agent.str.replace_all(" ", "+", literal=True)
                values = stamp("%F %T"), target, client, agent, referrer, status, size
                line = pl.format("{} 203.0.113.1 GET {} - 443 - {} {} {} {} 0 0 {}", *values)
            elif kind in JSON_LINES:
                fields = {"time": stamp("%FT%T+01:00"), "seconds": seconds, "client": client}
                fields |= {"target": target, "status": status, "size": size}
                fields |= {"referrer": referrer, "agent": agent}
                fields["type"] = target.str.extract(r"\.(\w+)$").replace(CONTENT_TYPES)
                parts = enumerate(re.split("[<>]", JSON_LINES[kind]))
                line = pl.concat_str(fields[part] if at % 2 else pl.lit(part) for at, part in parts)
            else:
                values = client, stamp("%d/%b/%Y:%T"), target, status, size, referrer, agent
                line = pl.format('{} - - [{} +0100] "GET {} HTTP/1.1" {} {} "{}" "{}"', *values)
            pl.select(line).write_csv(file, include_header=False, quote_style="never")


def measure(command: list[str | Path], repeats: int) -> np.ndarray:
    """Wall seconds, CPU seconds and peak megabytes."""
    runs = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as errors:
            start = time.perf_counter()
            process = subprocess.Popen(command, cwd=folder, stdout=errors, stderr=errors)
            _, status, usage = os.wait4(process.pid, 0)
            wall = time.perf_counter() - start
            if status:
                errors.seek(0)
                sys.exit(f"{command[0]} failed:\n{errors.read().decode()[-2000:]}")
        runs.append([wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024])
    return np.min(runs, axis=0)


def show(name: str, ours: np.ndarray, peer: np.ndarray | None = None) -> None:
    ratios = "" if peer is None else "  {:.1f}× by wall, {:.1f}× by CPU".format(*peer / ours)
    print("  {:<28}{:7.2f} s wall{:7.2f} s CPU{:7.0f} MB".format(name, *ours) + ratios, flush=True)


def sessions_command(log: Path) -> list[str | Path]:
    return [Path(sys.executable).with_name("clickstream-mhmm"), "sessions", log, "--out", "s.csv"]


def compare(log: Path, kind: str, advertools_python: str, repeats: int) -> None:
    print(f"{kind}: {log.stat().st_size / 1e6:,.0f} MB")
    goaccess = ["goaccess", log, *GOACCESS_FORMATS[kind], "--no-progress", "-o", "report.json"]
    if b"--jobs" in subprocess.run(["goaccess", "--help"], capture_output=True).stdout:
        goaccess.append(f"--jobs={min(os.cpu_count() or 1, 6)}")
    peer = measure(goaccess, repeats)
    show("goaccess, JSON report", peer)
    show("clickstream-mhmm sessions", measure(sessions_command(log), repeats), peer)
    if kind not in ADVERTOOLS_FORMATS or not advertools_python:
        return
    with tempfile.NamedTemporaryFile() as rows, log.open("rb") as lines:
        # advertools fails on a log that starts with a directive.
        rows.writelines(line for line in lines if not line.startswith(b"#"))
        rows.flush()
        call = f"logs_to_df({rows.name!r}, 'l.parquet', 'e.txt', {ADVERTOOLS_FORMATS[kind]})"
        peer = measure([advertools_python, "-c", f"from advertools import *; {call}"], repeats)
    show("advertools logs_to_df", peer)
    call = f"import clickstream_mhmm.weblog as w; w.read_logs({str(log)!r}).requests"
    show("read_logs, to pandas", measure([sys.executable, "-c", call], repeats), peer)


def apart(function, *arguments) -> None:
    """Call in another process: a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(function, *arguments).result()


def write_stand_in(n_lines: int, folder: Path) -> None:
    from clickstream_mhmm.thesis.standin import plant_visits, read_values
    from clickstream_mhmm.thesis.standin_log import write_log

    write_log(plant_visits(n_lines / read_values("printed")["lines"]), folder)


def stream(n_lines: int, folder: Path) -> None:
    """The command on the stand-in's log, at a tenth of the size and in full."""
    for n in (n_lines // 10, n_lines):
        apart(write_stand_in, n, folder / str(n))
        show(f"{n:,} lines, gzipped", measure(sessions_command(folder / str(n)), 1))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--combined", type=Path)
    parser.add_argument("--w3c", type=Path, help=f"with the fields: {W3C_FIELDS}")
    parser.add_argument("--json", type=Path, help=f"with lines like: {JSON_LINES['json']}")
    parser.add_argument("--caddy", type=Path)
    parser.add_argument("--lines", type=int, default=1_000_000)
    parser.add_argument("--page-share", type=float, default=0.2, help="the rest are assets")
    parser.add_argument("--stream", type=int, metavar="LINES")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--advertools-python", default=sys.executable, help="'' leaves it out")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.stream:
            return stream(options.stream, Path(folder))
        if not shutil.which("goaccess"):
            sys.exit("Install goaccess first.")
        logs = {name: path for name in GOACCESS_FORMATS if (path := getattr(options, name))}
        for kind in logs or GOACCESS_FORMATS:
            log = logs.get(kind, Path(folder) / f"{kind}.log").resolve()
            if not logs:
                apart(simulate, log, kind, options.lines, options.page_share)
            compare(log, kind, options.advertools_python, options.repeats)


if __name__ == "__main__":
    main()
