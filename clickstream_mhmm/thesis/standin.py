"""The visits of a simulated site that stands in for the thesis's private PalermoTravel logs."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import Any

import iptocc
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import brentq

from ..models import MHMM
from ..sequences import Sequences
from ..support.bundled import bundled, bundled_toml
from ..weblog.enrich import regions
from ..weblog.loading import MODELLED_CLICKS

FOLDER = bundled("data") / "standin"
MAX_SCALE = 20
_MONTH_STARTS = pd.date_range("2017-09-01", periods=5, freq="MS", tz="UTC")
_RETURNING = 0.15
_DAY = 86_400


def read_values(name: str) -> dict[str, Any]:
    """The ``"printed"`` or ``"filled_in"`` values, or the ``"areas"``."""
    return bundled_toml(f"standin/{name}")


_PRINTED = read_values("printed")
_FILLED_IN = read_values("filled_in")
AREAS = read_values("areas")["areas"]
_LEVELS = {
    "region": list(dict.fromkeys(regions().values())),
    "device": ["PC", "mobile"],
    "month": ["September", "October", "November", "December"],
}
# The profiles by falling size, as clusters are everywhere. The index is their place in print.
PROFILES = pd.DataFrame(_PRINTED["profile"]).sort_values("share", ascending=False)


def _distribution(profile: int, labels: Collection[str], *keys: str) -> list[float]:
    """A profile's probabilities under some keys. Labels that are not given share the rest."""
    given: dict[str, float] = {}
    for source in _FILLED_IN, _PRINTED:
        values = source["profile"][profile]
        for key in keys:
            values = values.get(key, {})
        given |= values
    rest = (1 - sum(given.values())) / max(len(labels) - len(given), 1)
    return [given.get(label, rest) for label in labels]


def _hidden_model(profile: int) -> tuple[Any, Any, Any]:
    """A profile's initial, transition and emission probabilities."""
    states = [str(state + 1) for state in range(_FILLED_IN["profile"][profile]["states"])]
    return (
        _distribution(profile, states, "initial"),
        [_distribution(profile, states, "transition", state) for state in states],
        [_distribution(profile, AREAS, "emission", state) for state in states],
    )


def true_model(profiles: Any = PROFILES.index) -> MHMM:
    """The profiles of section 5.3.2, or some of them, with their shares as cluster weights."""
    shares = PROFILES["share"][profiles]
    parts = zip(*map(_hidden_model, profiles), strict=True)
    return MHMM(*parts, cluster_weights=shares / shares.sum(), symbols=AREAS)  # type: ignore[misc]


@dataclass(frozen=True, eq=False)
class Visits:
    """Planted sessions in order of their start, and the epoch second of each click.

    The covariates are ``cluster``, ``region``, ``device``, ``month`` and ``client``.
    """

    sessions: Sequences
    times: NDArray[np.int64]
    scale: float
    seed: int


def plant_visits(scale: float = 1.0, seed: int = 2023) -> Visits:
    """Draw the people's sessions; at ``scale=1`` as many, and as long, as the thesis had.

    Covariates are independent given the cluster, so membership follows equation 3.1 exactly.
    """
    if not 0.001 <= scale <= MAX_SCALE:
        raise ValueError(f"scale must be from 0.001 to {MAX_SCALE} (1 is full size); got {scale}.")
    rng = np.random.default_rng(seed)
    lengths = _lengths(scale, rng)
    table = pd.DataFrame({"cluster": rng.choice(len(PROFILES), len(lengths), p=PROFILES["share"])})
    codes = np.empty(lengths.sum(), int)
    for cluster, profile in enumerate(PROFILES.index):
        members = table.cluster == cluster
        paths = true_model([profile]).sample(lengths[members], rng.integers(2**32))
        codes[np.repeat(members, lengths)] = paths.codes
        for name, levels in _LEVELS.items():
            mix = _distribution(profile, levels, name)
            table.loc[members, name] = rng.choice(levels, members.sum(), p=mix)
    starts = _starts(table.month, rng)
    table["client"] = _clients(table, starts, rng)
    offsets = np.append(0, lengths.cumsum())
    sessions = Sequences(codes, offsets, AREAS, covariates=table)[starts.argsort()]
    # Stays run up to the timeout itself, and are never so short as to look like a robot's.
    elapsed = rng.lognormal(3.6, 1.1, len(codes)).clip(4, 600).astype(int).cumsum()
    shift = np.sort(starts) - elapsed[sessions.offsets[:-1]]
    sessions = sessions.with_covariates(sessions.covariates.reset_index(drop=True))
    return Visits(sessions, elapsed + shift[sessions.session_of_click], scale, seed)


def _lengths(scale: float, rng: np.random.Generator) -> NDArray[np.int64]:
    """Single clicks, geometric lengths from 2 to 20, and a few longer, in the printed totals."""
    n_long = _FILLED_IN["long_sessions"]
    long_mean = _FILLED_IN["long_session_clicks"]
    n_modelled = _PRINTED["modelled_sessions"]
    n_single = _PRINTED["sessions"] - n_modelled - n_long
    mean = (_PRINTED["page_views"] - n_single - n_long * long_mean) / n_modelled
    shortest, longest = MODELLED_CLICKS
    clicks = np.arange(shortest, longest + 1)
    odds = brentq(lambda ratio: np.average(clicks, weights=ratio**clicks) - mean, 0.1, 1) ** clicks
    parts = [
        np.ones(round(n_single * scale), int),
        rng.choice(clicks, round(n_modelled * scale), p=odds / odds.sum()),
        longest + rng.geometric(1 / (long_mean - longest), round(n_long * scale)),
    ]
    return rng.permutation(np.concatenate(parts))


def _starts(months: pd.Series, rng: np.random.Generator) -> NDArray[np.int64]:
    """A different second for each session, within its month."""
    bounds = _MONTH_STARTS.as_unit("s").asi8
    starts = np.empty(len(months), int)
    for month, (first, end) in zip(_LEVELS["month"], pairwise(bounds), strict=True):
        members = months == month
        starts[members] = first + rng.choice(end - first, members.sum(), replace=False)
    return starts


def _clients(
    table: pd.DataFrame, starts: NDArray[np.int64], rng: np.random.Generator
) -> np.ndarray:
    """An address in each session's region. Some visitors come back, a day or more later."""
    clients = _addresses(table.region, rng.spawn(1)[0])
    for alike in table.groupby(["cluster", "region", "device"]).indices.values():
        first, second = alike[: len(alike) // 2 * 2].reshape(2, -1)
        returns = rng.random(len(first)) < _RETURNING
        returns &= abs(starts[first] - starts[second]) > _DAY
        clients[second[returns]] = clients[first[returns]]
    return clients


def _addresses(wanted: pd.Series, rng: np.random.Generator) -> np.ndarray:
    """Distinct random addresses that the installed registry data places in the wanted regions.

    They come from a stream of their own, so that other data changes nothing but the addresses.
    """
    networks = np.array([f"{a}.{b}" for a in range(1, 224) for b in range(256)], object)
    found = _regions_of(networks + ".128.1")
    addresses = np.empty(len(wanted), object)
    for region, rows in wanted.groupby(wanted).indices.items():
        pool: Any = []
        while len(pool) < len(rows):
            hosts = rng.integers(1, 255, (len(rows), 2)).T
            own = rng.choice(networks[found == region], len(rows))
            drawn = list(map("{}.{}.{}".format, own, *hosts))
            pool = list(dict.fromkeys([*pool, *compress(drawn, _regions_of(drawn) == region)]))
        addresses[rows] = pool[: len(rows)]
    return addresses


def _regions_of(addresses: Any) -> NDArray[np.str_]:
    return np.array(
        [regions().get(code or "", "") for code in iptocc.country_code(list(addresses))]
    )
