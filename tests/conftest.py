import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Neither a deadline nor the check for slow examples: both would depend on the machine's speed.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
    max_examples=40,
    database=None,
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def interrupts_are_heard():
    """A shell starts background jobs with SIGINT ignored, and their children inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets, which the project does not ship."""
    if "CLICKSTREAM_TEST_DATA" not in os.environ:
        pytest.skip("CLICKSTREAM_TEST_DATA is not set")
    return Path(os.environ["CLICKSTREAM_TEST_DATA"])


@pytest.fixture(scope="session")
def reference_data(real_data):
    """The folder of outputs of R packages, beside the public data sets."""
    folder = real_data.parent / "reference"
    if not folder.is_dir():
        pytest.skip("there is no reference folder beside CLICKSTREAM_TEST_DATA")
    return folder
