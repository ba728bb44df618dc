import numpy as np
import pytest

from clickstream_mhmm import MMM, Sequences
from clickstream_mhmm.models.validation import compare_held_out, held_out_verdict


def chain(stay):
    return MMM([[0.5, 0.5]], [[[stay, 1 - stay], [1 - stay, stay]]])


def test_scores_approach_the_entropy_of_a_known_chain():
    table = compare_held_out(chain(0.9).sample([10] * 5000, 0), {"chain": chain(0.5)})
    move = 0.9 * np.log(0.9) + 0.1 * np.log(0.1)
    expected = [np.log(0.5), *[(np.log(0.5) + 9 * move) / 10] * 2]
    assert table["log_likelihood"].tolist() == pytest.approx(expected, abs=0.02)
    # Each of the 45,000 moves is held out once, and adds the variance of its log-probability.
    error = np.sqrt(45_000 * 0.9 * 0.1) * np.log(9) / 50_000
    assert table.loc["chain", "standard_error"] == pytest.approx(error, rel=0.15)
    assert "the chain is level with one Markov chain" in held_out_verdict(table, "chain")
    assert "loses to" in held_out_verdict(table, "one state")


def test_noise_is_not_beaten_and_an_area_seen_once_scores_finitely():
    noise = chain(0.5).sample([5] * 100, 0).to_lists()
    sessions = Sequences.from_lists([*noise, *([0, f"rare {i}"] for i in range(20))])
    assert np.isfinite(compare_held_out(sessions, {})).all(axis=None)
    table = compare_held_out(Sequences.from_lists(noise), {"chain": chain(0.5)})
    assert table.gain["chain"] < 2 * table.standard_error["chain"]
