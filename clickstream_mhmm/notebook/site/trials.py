"""The workbench's memory: the best fit of each model that was tried on some sessions."""

import hashlib
import pickle
import re
from dataclasses import replace
from typing import Any

import pandas as pd

from ... import models
from ...models import Fit, Selection
from ...models.fit.results import Fits
from ...models.fit.selection import GRID_TOL
from ...models.mixture.model import Mixture
from ...sequences import Sequences
from ...support.parallel import connect

_SAME_FIT = 0.01  # nats


class Trials:
    """The ``fits`` to some sessions under some options of ``select_model``.

    ``key`` is the same for any reading of the data that gives a model the same things to see.
    ``seen`` has the keys of the fits that were on show, the latest first.
    """

    def __init__(self, sessions: Sequences, seed: int, **options: Any):
        self.sessions = sessions
        self.options: dict[str, Any] = options | {
            "channels": list(sessions.channels),
            "random_state": seed,
        }
        self.fits = Fits({})
        self.searches: list[Selection] = []
        self.seen: list[Any] = []
        arrays = (
            sessions.codes,
            sessions.offsets,
            sessions.weights,
            sessions.stays,
            sessions.visitors,
        )
        labels = f"{options}{sessions.symbols}{sessions.covariates[options['covariates']].to_csv()}"
        self.key = hashlib.sha256(pickle.dumps([arrays, sessions.channels, labels])).digest()

    def _keep(self, fit: Fit) -> None:
        if fit.log_likelihood > self.fits.setdefault(fit.key, fit).log_likelihood + _SAME_FIT:
            self.fits[fit.key] = fit

    def search(self, criterion: str, scheduler: str | None) -> None:
        """Over every family and size, from other random starts each time."""
        with connect(scheduler) as executor:
            found = models.select_model(
                self.sessions, criterion=criterion, executor=executor, **self.options
            )
        for fit in found.fits.values():
            self._keep(fit)
        self.searches.append(replace(found, fits=self.fits))
        self.options["random_state"] += 1

    def fit(self, family: str, text: str) -> Fit:
        """The fit of a size as it is typed, which has had the full search."""
        is_chain = "chain" in family
        if not re.fullmatch(r"\d+" if is_chain else r"\d[\d ,]*", text):
            raise ValueError("Size is a number of chains, or each hidden cluster's states.")
        size: Any = int(text) if is_chain else tuple(sorted(map(int, re.findall(r"\d+", text))))
        if (family, size) not in self.fits:
            fit = models.fit_mmm if is_chain else models.fit_mhmm
            self._keep(fit(self.sessions, size, back="Back" in family, **self.options))
        return self.fits[family, size]

    def resume(self, model: Mixture) -> None:
        """Let EM go on from a model of these sessions."""
        fit = models.fit_mhmm if model.hidden else models.fit_mmm
        found = fit(self.sessions, init=model, tol=GRID_TOL)
        # It had the full search before it was saved, and another would renumber its clusters.
        self._keep(replace(found, board=replace(found.board, is_final=True)))

    def ranking(self, choice: Selection) -> pd.DataFrame:
        """Every fit: those that were seen, and then the others in the order of the criterion."""
        rows = [*map(list(self.fits).index, self.seen), *choice.table.index]
        return choice.table.loc[list(dict.fromkeys(rows))]


def size_text(model: Mixture) -> str:
    return " ".join(map(str, sorted(model.n_states))) if model.hidden else str(model.n_clusters)
