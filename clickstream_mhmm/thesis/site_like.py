"""Random models and sessions of the kind that web sites produce, for studies and benchmarks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..models.mixture.model import MHMM, MMM, Mixture
from ..models.mixture.sampling import RowSampler
from ..sequences import Array, Sequences

COVARIATES = {"device": ["PC", "mobile"], "region": ["north", "east", "south", "west"]}
SHARP = (0.6, 0.98)  # chance that a state shows its main page
_STAY = (0.4, 0.95)
_LONGEST = 20


def _peaked_rows(
    peaks: range | np.ndarray, width: int, heights: tuple[float, float], rng: np.random.Generator
) -> Array:
    """Random rows of probabilities, each with a peak whose height lies in a range."""
    rows = rng.gamma(0.5, size=(len(peaks), width)) + 1e-9
    at_peak = (np.arange(len(peaks)), peaks)
    height = rng.uniform(*heights, len(peaks))
    rows[at_peak] = 0
    rows *= ((1 - height) / rows.sum(axis=1))[:, None]
    rows[at_peak] = height
    return rows


def random_model(
    n_states: Sequence[int],
    n_symbols: int,
    rng: np.random.Generator,
    *,
    hidden: bool = True,
    sharpness: tuple[float, float] = SHARP,
    with_covariates: bool = False,
) -> Mixture:
    """Sticky states, each with a main page; clusters share the popular pages, as on a real site.

    Without ``hidden``, each cluster is a Markov chain whose pages are its states.
    """
    popularity = 1 / np.arange(1, n_symbols + 1)
    sizes = n_states if hidden else [n_symbols] * len(n_states)
    initial = [rng.dirichlet(np.ones(s)) for s in sizes]
    transition = [_peaked_rows(range(s), s, _STAY, rng) for s in sizes]
    weights = rng.dirichlet(np.full(len(sizes), 5.0))
    membership: dict = {"cluster_weights": weights}
    if with_covariates:
        slopes = rng.normal(0, 0.7, (sum(len(v) - 1 for v in COVARIATES.values()), len(sizes)))
        intercepts = np.log(weights) - slopes.mean(axis=0)
        membership = {"coefficients": np.vstack([intercepts, slopes]), "covariates": COVARIATES}
    if not hidden:
        return MMM(initial, transition, **membership)
    pages = [rng.choice(n_symbols, s, False, popularity / popularity.sum()) for s in sizes]
    emission = [_peaked_rows(main, n_symbols, sharpness, rng) for main in pages]
    return MHMM(initial, transition, emission, **membership)


_one_chain = partial(random_model, [1], hidden=False)


def random_sessions(model: Mixture, n_sessions: int, rng: np.random.Generator) -> Sequences:
    """Sessions of 2 to 20 clicks, most of them short: about six on average."""
    lengths = _lengths(n_sessions, rng)
    table = {name: rng.choice(levels, n_sessions) for name, levels in COVARIATES.items()}
    return model.sample(lengths, rng, table)


def _lengths(n_sessions: int, rng: np.random.Generator) -> np.ndarray:
    return np.minimum(1 + rng.geometric(0.2, n_sessions), _LONGEST)


def second_order_sessions(n_symbols: int, n_sessions: int, rng: np.random.Generator) -> Sequences:
    """One population, in which half of each move depends on the page before last as well."""
    chain = _one_chain(n_symbols, rng)
    pairs = rng.dirichlet(np.full(n_symbols, 0.5), (n_symbols, n_symbols))
    move = RowSampler(((pairs + chain.transition[0]) / 2).reshape(-1, n_symbols), rng)
    start = chain.sample([2] * n_sessions, rng)
    return _continued(start, lambda pages: move.draw(pages[-2] * n_symbols + pages[-1]), rng)


def revisiting_sessions(n_symbols: int, n_sessions: int, rng: np.random.Generator) -> Sequences:
    """One population, in which 30% of the clicks from the third on go to any earlier page."""
    chain = _one_chain(n_symbols, rng)
    move = RowSampler(chain.transition[0], rng)

    def step(pages: list[np.ndarray]) -> np.ndarray:
        earlier = rng.integers(len(pages) - 1, size=n_sessions).choose(pages)
        return np.where(rng.random(n_sessions) < 0.3, earlier, move.draw(pages[-1]))

    return _continued(chain.sample([_LONGEST] * n_sessions, rng).first_clicks(2), step, rng)


def own_chain_sessions(n_symbols: int, n_sessions: int, rng: np.random.Generator) -> Sequences:
    """One population, whose sessions each draw their rows from Dirichlet(10 × a common row)."""
    chain = _one_chain(n_symbols, rng)
    rows = rng.standard_gamma(10 * chain.transition[0], (n_sessions, n_symbols, n_symbols))
    move = RowSampler(rows.reshape(-1, n_symbols), rng)
    start = chain.sample([1] * n_sessions, rng)
    firsts = np.arange(n_sessions) * n_symbols
    return _continued(start, lambda pages: move.draw(firsts + pages[-1]), rng)


def _continued(start: Sequences, step: Callable, rng: np.random.Generator) -> Sequences:
    """Sessions of the usual lengths. A ``step`` draws all their next clicks from those so far."""
    pages = list(start.codes.reshape(len(start), -1).T)
    while len(pages) < _LONGEST:
        pages.append(step(pages))
    offsets = _LONGEST * np.arange(len(start) + 1)
    whole = replace(start, codes=np.ravel(pages, "F"), offsets=offsets)
    return whole.first_clicks(_lengths(len(start), rng))
