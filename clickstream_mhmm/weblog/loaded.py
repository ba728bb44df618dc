"""What loading returns: sessions, and how they came about."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import pandas as pd

from ..sequences import Sequences
from ..support.notes import Note
from .areas import AreaMap
from .enrich import UNKNOWN
from .recipe import Recipe
from .summaries import session_table

MODELLED_CLICKS = (2, 20)
UNUSED_COVARIATE = "unused covariate"  # the kind of a note


@dataclass(frozen=True, eq=False, repr=False)
class Loaded:
    """Sessions and how they came about. A table of clicks has no ``rejected``.

    ``source`` describes the input for a caption, ``covariates`` are those fit for a model, and
    ``notes`` say what a reader should know. Only a simulated site has a ``truth``. ``outsize`` are
    sentences on a visitor or an agent with too large a share. ``paths`` and ``recipe`` would load
    the same again.
    """

    sessions: Sequences
    source: str
    covariates: list[str]
    notes: list[str]
    area_map: AreaMap | None
    funnel: pd.DataFrame | None = None
    rejected: pd.DataFrame | None = None
    truth: Any = None
    outsize: tuple[str, ...] = ()
    paths: list[str] = field(default_factory=list)
    recipe: Recipe = field(default_factory=Recipe)

    @cached_property
    def modelled(self) -> Sequences:
        """The sessions of 2 to 20 clicks, which are those that the thesis models."""
        if not len(modelled := self.sessions.with_length(*MODELLED_CLICKS)):
            raise ValueError(
                f"{self.source} has no session of 2 to 20 clicks. "
                "Give more data or a longer timeout."
            )
        return modelled

    def with_modelled_covariates(self) -> Self:
        """The same, with only the covariates that vary among the ``modelled`` sessions."""
        covariates, notes = usable_covariates(self.modelled, self.covariates)
        return replace(self, covariates=covariates, notes=self.notes + notes)

    @property
    def removed(self) -> pd.DataFrame:
        """What went for its behaviour, with its share of the would-be page views."""
        gone = (one for one in self.recipe.findings if not one.remedy)
        rows = [(one.step, one.what, one.views, one.share) for one in gone]
        return pd.DataFrame(rows, columns=["step", "path or agent", "requests", "share"])

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per session."""
        return session_table(self.sessions)

    def __repr__(self) -> str:
        return f"Loaded({self.source}: {self.sessions!r})"


def usable_covariates(sessions: Sequences, names: Iterable[str]) -> tuple[list[str], list[str]]:
    """The covariates that vary among these sessions, and a sentence on each of the others."""
    usable = []
    notes: list[str] = []
    for name in names:
        values = sessions.covariates[name].dropna().unique()
        if len(values) > 1:
            usable.append(name)
            continue
        is_given = len(values) and values[0] != UNKNOWN
        why = "it is the same in every session" if is_given else "the input does not give it"
        notes.append(Note(f"The covariate {name} is left out: {why}.", kind=UNUSED_COVARIATE))
    return usable, notes
