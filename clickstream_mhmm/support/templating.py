"""Jinja2 templates, in which every value stays text unless it is marked as markup."""

from functools import cache
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from .escaping import plain, plain_html
from .words import counted, duration, in_words


@cache
def environment(*packages: str) -> Environment:
    """The templates in the ``templates`` folder of some packages, and the common ones here.

    A value inside an attribute needs the filter ``e``, and one in Markdown the filter ``plain``.
    """
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(name) for name in (*packages, __package__)]),
        autoescape=True,
        finalize=lambda value: value if isinstance(value, Markup) else Markup(plain_html(value)),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        counted=counted,
        duration=duration,
        in_words=in_words,
        number=lambda value, form="z,.0f": format(value, form),
        plain=lambda label: Markup(plain(label)),
    )
    return templates


def part(name: str, *values: Any) -> str:
    """A piece of HTML, by the name of its macro in ``parts.html``."""
    return str(getattr(environment().get_template("parts.html").module, name)(*values))
