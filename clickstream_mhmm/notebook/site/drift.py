"""A saved model on later sessions: what it never saw, and whether it still fits."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...models.criteria import VERY_STRONG
from ...models.mixture.model import Mixture
from ...models.refitting import Refits
from ...models.training import Size, TrainingSet
from ...sequences import MISSING, Channel, Sequences, Symbol
from ...support.words import counted, listed
from ...weblog.areas import OTHER


def in_known_labels(model: Mixture, sessions: Sequences) -> tuple[Sequences, list[str]]:
    """The sessions in the model's labels, and a note on each kind of label that it lacks.

    A new page or label becomes ``OTHER`` where the model has that, and else is not observed.
    """
    notes = []

    def known(kind: str, own: Sequences, symbols: tuple[Symbol, ...]) -> Channel:
        position = {str(symbol): code for code, symbol in enumerate(symbols)}
        clicks = own.symbol_counts().rename(str)
        if len(new := clicks[clicks > 0].drop(position, errors="ignore").sort_values()[::-1]):
            notes.append(
                f"{counted(new.sum(), 'click')} ({new.sum() / clicks.sum():.1%}) had {kind} that "
                f"the model does not know: {listed(new.index, 5)}. It takes them as "
                f"{OTHER if OTHER in position else 'not observed'}."
            )
        codes = [position.get(label, position.get(OTHER, MISSING)) for label in clicks.index]
        return Channel(np.array([*codes, MISSING])[own.codes], symbols)

    codes, symbols = known("pages", sessions, model.symbols)
    channels = {
        name: known(f"labels of {name}", sessions.channel(name), labels)
        for name, labels in model.channel_symbols.items()
    }
    return replace(sessions, codes=codes, symbols=symbols, channels=channels), notes


def softened(model: Mixture, share: float) -> Mixture:
    """The model with a share of each distribution spread evenly, so that it rules nothing out."""

    def blend(tables: Any, n_outcomes: int = 0) -> list[Any]:
        return [(1 - share) * t + share / (n_outcomes or t.shape[-1]) for t in tables]

    given = model.arguments()
    parts = {n: blend(given[n]) for n in given.keys() & {"initial", "transition", "emission"}}
    parts |= {n: blend(given[n], 2) for n in ("back", "exits") if given[n] is not None}
    return model.changed(**parts, channels={n: blend(one) for n, one in model.channels.items()})


class FitCheck(NamedTuple):
    """Log-likelihoods of later sessions in nats per click, each by a model that has not seen them.

    ``fresh`` is a model of the saved one's size and ``plain`` one without profiles, both
    cross-validated on the later sessions. ``allowance`` is the lead that chance may give ``fresh``.
    """

    saved: float
    fresh: float
    plain: float
    allowance: float


def check_fit(model: Mixture, sessions: Sequences, n_fitted: float, seed: int = 0) -> FitCheck:
    """Judge a model that was fitted to ``n_fitted`` clicks on sessions in its own labels."""
    family = model.family
    n = sessions.n_observed
    with warnings.catch_warnings(action="ignore"):  # of levels that the model has not seen
        # One move that was never seen before must not decide the matter.
        saved = max(softened(model, 10.0**-power).score(sessions) for power in (2, 3, 4, 6))
    training = TrainingSet(sessions, family, model.design.terms)
    refits = Refits(training, seed)
    # The rival of profiles is one chain for everyone; that of one profile, no order at all.
    has_profiles = model.n_clusters > 1
    plain = replace(family, hidden=not has_profiles, back=family.back and has_profiles)
    scores = refits.held_out([Size(family, model.structure), Size(plain)])
    # With nothing changed, its errors of estimation cost a model df / 2N on each click (Akaike).
    allowance = (training.degrees_of_freedom(model.structure) / n_fitted + VERY_STRONG / n) / 2
    fresh, alike = (refits.gain(own).mean for own in scores)
    return FitCheck(saved / n, fresh, alike, allowance)
