"""The workbench's state: one immutable record of its controls, and the recipe beneath them."""

import shlex
from typing import Any, NamedTuple

from ...models.fit.selection import DEFAULT_CRITERION
from ...models.mixture.model import Mixture
from ...models.placement import MIN_CLICKS
from ...support.words import listed
from ...weblog.loading import Loaded
from ...weblog.recipe import DEFAULT_TIMEOUT, LOGS, TABLES, Recipe, as_names, options_for
from ..data import load_data

COLUMNS = {f"{role}_column": role for role in ("page", "session", "user", "time", "order")}
_MORE = sorted({"recipe", *options_for(LOGS, TABLES)} - {"areas", "links", "identifiers", "goal"})


class Controls(NamedTuple):
    """The value of every control. Without a ``size``, the ``criterion`` chooses the model.

    The data is read by the ``recipe`` that Open brought, or else by one that is inferred, and the
    controls of reading replace its entries. ``saved`` is Open's model with the clicks that it saw,
    until it has been shown.
    """

    logs: str = ""
    areas: str = ""
    timeout: float = float(DEFAULT_TIMEOUT)
    identifiers: bool = False
    page_column: str = ""
    session_column: str = ""
    user_column: str = ""
    time_column: str = ""
    order_column: str = ""
    more: str = ""

    min_clicks: int = MIN_CLICKS
    max_clicks: int = 0
    goal: str = ""
    criterion: str = DEFAULT_CRITERION
    family: str = "chain"
    size: str = ""
    covariates: tuple[str, ...] = ()
    stays: bool = False
    exits: bool = False

    recipe: Recipe | None = None
    saved: tuple[Mixture, dict[str, float]] | None = None

    @property
    def paths(self) -> list[str]:
        return [path.strip() for path in self.logs.split(";") if path.strip()]

    def load(self, **standin: Any) -> Loaded:
        options: dict[str, Any] = {role: getattr(self, n) or None for n, role in COLUMNS.items()}
        options |= {"recipe": self.recipe, "identifiers": bool(self.logs and self.identifiers)}
        options |= parse_options(self.more)
        # The default is not passed on, so that a recipe under More options keeps its own.
        is_set = self.recipe or self.timeout != DEFAULT_TIMEOUT
        timeout = options.pop("timeout", self.timeout if is_set else None)
        areas = self.areas or None
        return load_data(
            self.paths, areas, timeout=timeout, reading=options, any_length=True, **standin
        )


def parse_options(text: str) -> dict[str, Any]:
    """``categorical=country drop="path=/a b/*"`` as arguments; a repeated name gives a list."""
    options: dict[str, Any] = {}
    for word in shlex.split(text):
        name, _, value = word.partition("=")
        if name not in _MORE or not value:
            raise ValueError(f"Write {word!r} as NAME=VALUE, with one of {listed(_MORE, 40)}.")
        if name in ("timeout", "max_duration"):
            options[name] = float(value)
        elif name in options:
            options[name] = [*as_names(options[name]), value]
        else:
            options[name] = {"True": True, "False": False}.get(value, value)
    return options
