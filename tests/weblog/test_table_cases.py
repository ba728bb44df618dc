"""Small invented exports, each of a kind that is easily misread."""

import json
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from clickstream_mhmm.cli import app

FOLDER = Path(__file__).parent / "table_cases"
CASES = json.loads((FOLDER / "expected.json").read_text(encoding="utf-8"))
# Where two readings differ, the command asks, and this answer must then give the sessions.
ANSWERS = {
    "seq_one_comma.csv": ["--sequence-separator", " "],
    "state_column_taken_for_page.csv": ["--page", "event_name"],
    "coordinates_are_not_steps.csv": ["--page", "type"],
    "ga4_scroll_rows.csv": ["--keep", "event_name=page_view"],
    "months_across_years.csv": ["--steps", "Sep.21:Aug.24"],
}
# These cannot be read as they are.
REFUSED = [
    "moodle_names_removed.csv",
    "moodle_times_without_year.csv",
    "process_log.xes",
    "windows_1252.csv",
]


@pytest.mark.parametrize("name", CASES)
def test_the_command_writes_the_right_sessions(name, tmp_path):
    case, out = CASES[name], tmp_path / "sessions.csv"
    command = ["sessions", str(FOLDER / name), "--out", str(out), *case["args"]]
    if (answer := ANSWERS.get(name, [])) or name in REFUSED:
        question = CliRunner().invoke(app, command)
        assert question.exit_code == 1 and not out.exists()
        assert case["or_refuse"] in question.stderr
        if not answer:
            return
        assert answer[0] in question.stderr
    result = CliRunner().invoke(app, command + answer, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    if "sessions" in case:
        assert [path.split(" > ") for path in pd.read_csv(out)["sequence"]] == case["sessions"]
    for secret in case.get("never", []):
        assert secret not in result.output + out.read_text(encoding="utf-8")
