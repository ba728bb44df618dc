"""How a command names the options in a message, also in the kernel that runs its notebook."""

import shlex
import sys
import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

from ..support.notes import Option, Refusal, worded

Spelling: TypeAlias = Callable[[Option], str]

# What is raised for a value that cannot be used. Anything else is a fault of the code.
REFUSALS = (ValueError, OSError, ImportError)
_IN_REPRODUCE = {"areas": "--areas", "timeout": "-p timeout"}
_IN_REPRODUCE |= {name: f"-p {name}_column" for name in ("page", "session", "order")}


def as_flag(option: Option) -> str:
    """An option as ``analyze``, ``sessions`` and ``score`` take it, such as ``--page url``."""
    if option.name == "links":
        return f"{option} (in Python)"
    name = "channel" if option.name == "channels" else option.name.replace("_", "-")
    return _with_value(f"--no-{name}" if option.value is False else f"--{name}", option.value)


def as_parameter(option: Option) -> str:
    """An option as ``reproduce`` takes it, such as ``-p page_column url``."""
    if option.name not in _IN_REPRODUCE:
        return f"{option} (in Python)"
    return _with_value(_IN_REPRODUCE[option.name], option.value)


def _with_value(flag: str, value: Any) -> str:
    if value is None or isinstance(value, bool):
        return flag
    values = value if isinstance(value, list) else [value]
    return " ".join(f"{flag} {shlex.quote(str(one))}" for one in values)


def show_warnings_as_notes(spell: Spelling) -> None:
    """From now on a warning is its message alone, without the file and the code that gave it."""

    def show(message: object, *_where: Any) -> None:
        print(f"Note: {worded(message, spell)}", file=sys.stderr, flush=True)

    warnings.showwarning = show  # type: ignore[assignment]


def word_in_kernel(spell: Spelling) -> None:
    """Make a kernel word its own warnings and refusals, since papermill passes on only text."""
    from IPython import get_ipython

    def refuse(shell: Any, _kind: type, error: Exception, traceback: Any, **_: Any) -> None:
        shell.showtraceback((Refusal, Refusal(worded(error, spell)), traceback))

    show_warnings_as_notes(spell)
    get_ipython().set_custom_exc(REFUSALS, refuse)  # type: ignore[union-attr]
