from datetime import UTC, datetime, timedelta

import pytest

FIREFOX = "Mozilla/5.0 (X11; Linux x86_64; rv:121.0) Gecko/20100101 Firefox/121.0"


@pytest.fixture
def write(tmp_path):
    """Save text, bytes or a list of lines under a name, and return the path."""

    def write(content, name="access.log"):
        if isinstance(content, list):
            content = "".join(f"{line}\n" for line in content)
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture(scope="session")
def hit():
    """A combined-format line, some seconds after 09:00 UTC on Tuesday 5 March 2024."""

    def hit(second=0, path="/a", client="192.0.2.1", **fields):
        time = datetime(2024, 3, 5, 9, tzinfo=UTC) + timedelta(seconds=second)
        usual = {"user": "-", "method": "GET", "status": 200, "referrer": "-", "agent": FIREFOX}
        return (
            '{client} - {user} [{time:%d}/Mar/{time:%Y:%H:%M:%S} +0000] "{method} {path} HTTP/1.1" '
            '{status} 512 "{referrer}" "{agent}"'
        ).format(client=client, time=time, path=path, **usual | fields)

    return hit
