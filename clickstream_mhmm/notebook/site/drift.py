"""A saved model on later sessions: what it never saw, and whether it still fits."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...models.criteria import VERY_STRONG
from ...models.fit.fitting import fit_hmm, fit_mhmm, fit_mmm
from ...models.mixture.model import Mixture
from ...models.validation import cross_validate
from ...sequences import MISSING, Channel, Sequences, Symbol


def in_known_labels(model: Mixture, sessions: Sequences, pool: str) -> Sequences:
    """A new page or label becomes ``pool`` where the model has that, and else is not observed."""

    def known(codes: Any, labels: Iterable[Symbol], symbols: tuple[Symbol, ...]) -> Channel:
        position = {str(symbol): code for code, symbol in enumerate(symbols)}
        new = [position.get(str(label), position.get(pool, MISSING)) for label in labels]
        return Channel(np.array([*new, MISSING], np.int32)[codes], symbols)

    channels = {}
    for name, symbols in model.channel_symbols.items():
        channel = sessions.channel(name)
        channels[name] = known(channel.codes, channel.symbols, symbols)
    codes, symbols = known(sessions.codes, sessions.symbols, model.symbols)
    return replace(sessions, codes=codes, symbols=symbols, channels=channels)


def softened(model: Mixture, share: float) -> Mixture:
    """The model with a share of each distribution spread evenly, so that it rules nothing out."""

    def blend(tables: Any, n_outcomes: int = 0) -> list[Any]:
        return [(1 - share) * t + share / (n_outcomes or t.shape[-1]) for t in tables]

    given = model.arguments()
    given |= {n: blend(given[n]) for n in ("initial", "transition", "emission") if n in given}
    given |= {n: blend(given[n], 2) for n in ("back", "exits") if given[n] is not None}
    given["channels"] = {name: blend(tables) for name, tables in model.channels.items()}
    return type(model)(**given)


class FitCheck(NamedTuple):
    """Log-likelihoods of later sessions in nats per click, each by a model that has not seen them.

    ``fresh`` is a model of the saved one's size and ``plain`` one without profiles, both
    cross-validated on the later sessions. ``allowance`` is the lead that chance may give ``fresh``.
    """

    saved: float
    fresh: float
    plain: float
    allowance: float

    @property
    def has_drifted(self) -> bool:
        return self.fresh - self.saved > self.allowance

    @property
    def still_fits(self) -> bool:
        return not self.has_drifted or self.saved > self.plain


def check_fit(model: Mixture, sessions: Sequences, n_fitted: float, seed: int = 0) -> FitCheck:
    """Judge a model that was fitted to ``n_fitted`` clicks on sessions in its own labels."""
    family = model.family
    n = sessions.n_observed
    options: dict[str, Any] = {"channels": family.channels, "exits": family.exits}
    options |= {"stays": bool(model.stays), "random_state": seed}
    own: dict[str, Any] = options | {"covariates": model.design.request, "back": family.back}
    with warnings.catch_warnings(action="ignore"):  # of rare levels that a fold lacks
        # One move that was never seen before must not decide the matter.
        saved = max(softened(model, 10.0**-power).score(sessions) for power in (2, 3, 4, 6))
        if model.hidden:
            fresh = fit_mhmm(sessions, model.n_states, **own)
        else:
            fresh = fit_mmm(sessions, model.n_clusters, **own)
        # The rival of profiles is one chain for everyone; that of one profile, no order at all.
        if model.n_clusters > 1:
            plain = fit_mmm(sessions, 1, back=family.back, **options)
        else:
            plain = fit_hmm(sessions, 1, **options)
        scores = [saved, *(cross_validate(fit, random_state=seed) for fit in (fresh, plain))]
    # With nothing changed, its errors of estimation cost a model df / 2N on each click (Akaike).
    allowance = fresh.df / (2 * n_fitted) + VERY_STRONG / (2 * n)
    return FitCheck(*(score / n for score in scores), allowance)  # type: ignore[call-arg]
