"""The application's templates, and the filters that they use."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from markupsafe import Markup

from ...models.fit.verdict import in_plain_words
from ...models.profiles.contrasts import area_name, percent
from ...support.notes import worded
from ...support.templating import environment
from ..markup import table_html
from ..wording import as_flag


def _attempted(title: str, content: Callable[[], Markup]) -> tuple[Markup | str, str]:
    """A section's content, or else the reason why there is none."""
    try:
        return content(), ""
    except Exception as error:  # whatever the cause, it must not cost a finished fit
        failure = f"“{title}” could not be completed: {str(error) or type(error).__name__}"
        warnings.warn(failure, stacklevel=1)
        return "", failure


_TEMPLATES = environment(__package__)
_TEMPLATES.globals["attempted"] = _attempted
_TEMPLATES.filters |= {
    "area": area_name,
    "in_plain_words": in_plain_words,
    "percent": percent,
    "steps": lambda funnel: funnel[(funnel["removed"] > 0) | (funnel.index == funnel.index[0])],
    "table": lambda frame, max_rows=60: Markup(table_html(frame, max_rows)),
    "worded": partial(worded, spell=as_flag),
}


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)


def macros(template: str) -> Any:
    """The macros of a template, as functions that return HTML."""
    return _TEMPLATES.get_template(template).module
