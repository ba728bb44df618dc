"""Checks of arguments that the exploratory methods and the models share."""

from .sequences import Sequences


def check_is_sequences(sessions: object) -> None:
    if not isinstance(sessions, Sequences):
        raise TypeError(
            f"Expected Sequences, got {type(sessions).__name__}. "
            "Build them with Sequences.from_lists, sessionize or read_events."
        )


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level lies between 0 and 1, such as 0.95; got {level!r}.")
