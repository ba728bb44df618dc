import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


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
