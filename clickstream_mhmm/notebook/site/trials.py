"""The workbench's memory: every reading of the data, and the best fit of each model to it."""

import re
import shlex
from dataclasses import dataclass, field, replace
from typing import Any

from ... import models
from ...models import Fit, Selection
from ...models.fit.growth import MAX_CLUSTERS
from ...models.fit.results import Fits
from ...models.fit.selection import GRID_TOL
from ...models.mixture.checks import MAX_STATES
from ...models.mixture.model import Mixture
from ...models.refitting import Refits
from ...sequences import Sequences
from ...support.parallel import connect
from ...support.words import listed
from ...weblog.recipe import LOGS, TABLES, options_for

_SAME_FIT = 0.01  # nats


@dataclass
class Trials:
    """The fits to some sessions under some ``options``, by family and size."""

    sessions: Sequences
    options: dict[str, Any]
    seed: int
    fits: Fits = field(default_factory=lambda: Fits({}))
    refits: Refits | None = None
    n_searches: int = 0

    def _keep(self, fit: Fit) -> None:
        kept = self.fits.setdefault(fit.key, fit)
        if fit.log_likelihood - kept.log_likelihood >= (_SAME_FIT if kept.converged else 0):
            self.fits[fit.key] = fit

    def search(self, criterion: str, scheduler: str | None) -> None:
        """Over every family and size, from other random starts each time."""
        options: dict[str, Any] = self.options | {"criterion": criterion}
        with connect(scheduler) as executor:
            found = models.select_model(
                self.sessions,
                random_state=self.seed + self.n_searches,
                executor=executor,
                **options,
            )
        for fit in found.fits.values():
            self._keep(fit)
        self.refits = found.refits
        self.n_searches += 1

    def choice(self, criterion: str) -> Selection:
        return Selection(
            self.fits, criterion, limits=(MAX_CLUSTERS, MAX_STATES), refits=self.refits
        )

    def fit(self, family: str, text: str) -> Fit:
        """The fit of a size as it is typed, which has had the full search."""
        is_chain = "chain" in family
        words = text.replace(",", " ").split()
        if not words or not all(map(str.isdecimal, words)) or (is_chain and len(words) > 1):
            raise ValueError("Size is a number of chains, or each hidden cluster's states.")
        size: Any = int(words[0]) if is_chain else tuple(sorted(map(int, words)))
        if (family, size) not in self.fits:
            fit = models.fit_mmm if is_chain else models.fit_mhmm
            back = "Back" in family
            self._keep(fit(self.sessions, size, back=back, random_state=self.seed, **self.options))
        return self.fits[family, size]

    def resume(self, model: Mixture) -> None:
        """Let EM go on from a model of these sessions."""
        fit = models.fit_mhmm if model.hidden else models.fit_mmm
        found = fit(self.sessions, init=model, tol=GRID_TOL)
        # It had the full search before it was saved, and another would renumber its clusters.
        self._keep(replace(found, board=replace(found.board, is_final=True)))


def size_text(model: Mixture) -> str:
    return " ".join(map(str, sorted(model.n_states))) if model.hidden else str(model.n_clusters)


def parse_options(text: str) -> dict[str, Any]:
    """``categorical=country drop="path=/a b/*"`` as arguments; a repeated name gives a list."""
    known = sorted(
        {"recipe", *options_for(LOGS, TABLES)} - {"areas", "links", "identifiers", "goal"}
    )
    values: dict[str, list[Any]] = {}
    for word in shlex.split(text):
        name, _, value = word.partition("=")
        if name not in known or not value:
            raise ValueError(f"Write {word!r} as NAME=VALUE, with one of {listed(known, 40)}.")
        is_number = name in ("timeout", "max_duration") and re.fullmatch(r"[\d.]+|inf", value)
        parsed = float(value) if is_number else {"True": True, "False": False}.get(value, value)
        values.setdefault(name, []).append(parsed)
    return {name: found if len(found) > 1 else found[0] for name, found in values.items()}
