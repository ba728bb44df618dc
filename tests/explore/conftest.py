import json

import numpy as np
import pytest

from clickstream_mhmm import Sequences


@pytest.fixture
def reference(reference_data):
    return lambda name: json.loads((reference_data / f"{name}.json").read_text())


@pytest.fixture
def weighted_and_repeated():
    """The same data twice: with whole weights (some zero), and written out in full."""
    rng = np.random.default_rng(5)
    rows = [rng.choice(list("abcd"), rng.integers(1, 9)).tolist() for _ in range(120)]
    weights = rng.integers(0, 4, len(rows))
    weighted = Sequences.from_lists(rows, weights=weights)
    repeated = weighted[np.repeat(np.arange(len(rows)), weights)]
    return weighted, repeated.with_weights(np.ones(len(repeated)))
