"""Filters as users write them. Nothing here loads Polars, so a command can save them at once."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

from .notes import Option, Refusal

Conditions: TypeAlias = str | Sequence[str] | Mapping[str, object] | None


def condition_pairs(option: str, *given: Conditions) -> Iterator[tuple[str, str]]:
    """Each column and pattern that was given for ``keep`` or ``drop``, in any of their forms."""
    for conditions in filter(None, given):
        if isinstance(conditions, Mapping):
            for column, values in conditions.items():
                for value in values if isinstance(values, list | tuple | set) else [values]:
                    if isinstance(value, Mapping):
                        raise ValueError(f"Under {option}, put quotes around a dotted column name.")
                    yield column, str(value)
            continue
        for condition in [conditions] if isinstance(conditions, str) else conditions:
            if not (parts := re.fullmatch(r"(?s)([^=]+)=(.*)", str(condition))):
                raise Refusal(
                    "Write a filter as COLUMN=VALUE, as in ", Option(option, "path=/shop/*"), "."
                )
            yield parts[1].strip(), parts[2].strip()
