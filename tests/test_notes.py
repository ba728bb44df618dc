import pickle
import warnings

import pytest

from clickstream_mhmm.support.notes import Note, Option, Refusal, worded


def as_flag(option):
    return f"--{option.name}" + ("" if option.value is None else f" {option.value}")


def test_only_the_options_of_a_note_are_reworded():
    note = Note("Took 'sort order=desc'. Change it with ", Option("order", "n"), ".", kind="guess")
    assert note == "Took 'sort order=desc'. Change it with order='n'."
    assert worded(note, as_flag) == "Took 'sort order=desc'. Change it with --order n."
    assert (note.kind, note.option) == ("guess", "order")


def test_a_note_keeps_its_options_in_a_refusal_a_warning_and_another_process():
    note = Note("Give ", Option("page"), ".")
    refusal = pickle.loads(pickle.dumps(Refusal("No pages. ", note, kind="no pages")))
    assert worded(refusal, as_flag) == "No pages. Give --page."
    assert (str(refusal), refusal.note.kind) == ("No pages. Give page=.", "no pages")
    with pytest.warns(UserWarning) as caught:
        warnings.warn(note, stacklevel=1)
    assert worded(caught[0].message, as_flag) == "Give --page."


def test_other_errors_read_as_they_are():
    error = FileNotFoundError(2, "No such file", "page=1.csv")
    assert worded(error, as_flag) == str(error)
