"""The application's templates, and the filters and functions that they use."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from markupsafe import Markup

from ... import plots
from ...models import refitting
from ...models.fit.verdict import in_plain_words
from ...models.profiles import describing
from ...models.profiles.contrasts import area_name, percent
from ...plots import style
from ...support.notes import worded
from ...support.templating import environment
from ..markup import figure_html, table_html
from ..wording import as_flag
from . import charts, people, report


def attempted(title: str, content: Callable[[], Any]) -> tuple[Any, str]:
    """A section's content, or else ``None`` and the reason why there is none."""
    try:
        return content(), ""
    except Exception as error:  # whatever the cause, it must not cost a finished fit
        failure = f"“{title}” could not be completed: {str(error) or type(error).__name__}"
        warnings.warn(failure, stacklevel=1)
        return None, failure


_TEMPLATES = environment(__package__)
_TEMPLATES.globals.update(
    as_flag=as_flag,
    attempted=attempted,
    bincount=np.bincount,
    charts=charts,
    describing=describing,
    people=people,
    percent=percent,
    plots=plots,
    refitting=refitting,
    report=report,
    style=style,
)
_TEMPLATES.filters.update(
    area=area_name,
    expm1=np.expm1,
    figure=figure_html,
    in_plain_words=in_plain_words,
    percent=percent,
    table=lambda frame, max_rows=60: Markup(table_html(frame, max_rows)),
    worded=worded,
)


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)


def macros(template: str) -> Any:
    """The macros of a template, as functions that return HTML."""
    return _TEMPLATES.get_template(template).module
