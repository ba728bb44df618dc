"""Notes and refusals as records, so that each reader can name an option in its own way.

The library says ``page=``, the command ``--page``, and the workbench names a control. A message
therefore keeps the options that it mentions apart from its other words, which nobody rewrites.
"""

from collections.abc import Callable
from typing import Any, NamedTuple


class Option(NamedTuple):
    """An argument of the library, with a value if the message suggests one."""

    name: str
    value: Any = None

    def __str__(self) -> str:
        return f"{self.name}=" + ("" if self.value is None else repr(self.value))


class Note(str):
    """A sentence for the user, which reads as the library would say it.

    ``Note("Name the pages with ", Option("page"), ".", kind="no pages")`` is the text
    "Name the pages with page=.". Code tells notes apart by ``kind``, never by their words.
    """

    parts: tuple[str | Option, ...]
    kind: str

    def __new__(cls, *parts: str | Option, kind: str = "") -> "Note":
        note = super().__new__(cls, "".join(map(str, parts)))
        note.parts = parts
        note.kind = kind
        return note

    @property
    def option(self) -> str | None:
        """The name of the first option that the note concerns."""
        return next((part.name for part in self.parts if isinstance(part, Option)), None)


class Refusal(ValueError):
    """Input that cannot be used. Its ``note`` names the cause and the remedy."""

    def __init__(self, *parts: str | Option, kind: str = "") -> None:
        self.note = Note(*parts, kind=kind)
        super().__init__(self.note)


def worded(message: object, spell: Callable[[Option], str]) -> str:
    """A note, warning or error as text, with each of its options as ``spell`` writes it."""
    match message:
        case Option():
            return spell(message)
        case Note(parts=parts) | Exception(args=[Note(parts=parts)]):
            return "".join(worded(part, spell) for part in parts)
    return str(message)
