"""Values as words, for messages and sentences."""

from collections.abc import Iterable


def listed(values: Iterable[object], most: int = 10) -> str:
    """Some values for a message, cut short when there are many."""
    items = list(values)
    return ", ".join(map(repr, items[:most])) + (", …" if len(items) > most else "")


def in_words(values: Iterable[object], conjunction: str = "and") -> str:
    """Values as a list in a sentence, such as "1, 2 and 3"."""
    *others, last = map(str, values)
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def with_size(source: str, scale: float) -> str:
    """The label of simulated data, which says so if it is smaller than what it stands in for."""
    return source if scale >= 1 else f"{source}, reduced size ({100 * scale:g}%)"


def counted(n: float, noun: str) -> str:
    """A number with its noun: 1 cluster, or 1,200 clusters."""
    return f"1 {noun}" if n == 1 else f"{n:,.0f} {noun}s"


def duration(seconds: float) -> str:
    """A time in the unit that suits it, such as "45 s" or "12 min"."""
    for unit, size in ("days", 86_400), ("h", 3600), ("min", 60):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.2g} s"
