"""The visits of a simulated site that stands in for the thesis's private PalermoTravel logs."""

from collections.abc import Sequence
from dataclasses import dataclass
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


def _levels() -> dict[str, list[str]]:
    return {
        "region": list(dict.fromkeys(regions().values())),
        "device": ["PC", "mobile"],
        "month": ["September", "October", "November", "December"],
    }


@dataclass(frozen=True)
class _VisitorProfile:
    printed: dict[str, Any]
    filled_in: dict[str, Any]

    @property
    def states(self) -> list[str]:
        return [str(state + 1) for state in range(self.filled_in["states"])]

    def distribution(self, labels: Sequence[str], *keys: str) -> NDArray[np.float64]:
        """The labels' probabilities under some keys. Those that are not given share the rest."""
        given: dict[str, float] = {}
        for values in (self.filled_in, self.printed):
            for key in keys:
                values = values.get(key, {})
            given |= values
        rest = (1 - sum(given.values())) / max(len(labels) - len(given), 1)
        return np.array([given.get(label, rest) for label in labels])

    def matrix(self, labels: Sequence[str], key: str) -> NDArray[np.float64]:
        return np.array([self.distribution(labels, key, state) for state in self.states])


def _profiles() -> list[_VisitorProfile]:
    """The thesis's profiles by falling size, as clusters are numbered everywhere."""
    pairs = map(
        _VisitorProfile, read_values("printed")["profile"], read_values("filled_in")["profile"]
    )
    return sorted(pairs, key=lambda profile: -profile.printed["share"])


def profile_names() -> tuple[str, ...]:
    """The thesis's name for each cluster of ``true_model``."""
    return tuple(profile.printed["name"] for profile in _profiles())


def true_model() -> MHMM:
    """The three profiles of section 5.3.2, with their overall shares as cluster weights."""
    return _model(_profiles())


def _model(profiles: list[_VisitorProfile]) -> MHMM:
    areas = list(read_values("areas")["areas"])
    shares = np.array([profile.printed["share"] for profile in profiles])
    return MHMM(
        initial=[profile.distribution(profile.states, "initial") for profile in profiles],
        transition=[profile.matrix(profile.states, "transition") for profile in profiles],
        emission=[profile.matrix(areas, "emission") for profile in profiles],
        cluster_weights=shares / shares.sum(),
        symbols=areas,
    )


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
    profiles = _profiles()
    lengths = _lengths(scale, rng)
    shares = [profile.printed["share"] for profile in profiles]
    table = pd.DataFrame({"cluster": rng.choice(len(profiles), len(lengths), p=shares)})
    codes = np.empty(lengths.sum(), np.int32)
    for cluster, profile in enumerate(profiles):
        members = (table["cluster"] == cluster).to_numpy()
        paths = _model([profile]).sample(lengths[members], random_state=int(rng.integers(2**32)))
        codes[np.repeat(members, lengths)] = paths.codes
        for name, levels in _levels().items():
            mix = profile.distribution(levels, name)
            table.loc[members, name] = rng.choice(levels, members.sum(), p=mix)
    starts = _starts(table["month"], rng)
    table["client"] = _clients(table, starts, rng)
    offsets = np.append(0, lengths.cumsum())
    sessions = Sequences(codes, offsets, paths.symbols, covariates=table)[starts.argsort()]
    # Stays run up to the timeout itself, and are never so short as to look like a robot's.
    elapsed = np.clip(rng.lognormal(3.6, 1.1, len(codes)), 4, 600).astype(np.int64).cumsum()
    shift = np.sort(starts) - elapsed[sessions.offsets[:-1]]
    sessions = sessions.with_covariates(sessions.covariates.reset_index(drop=True))
    return Visits(sessions, elapsed + shift[sessions.session_of_click], scale, seed)


def _lengths(scale: float, rng: np.random.Generator) -> NDArray[np.int64]:
    """Single clicks, geometric lengths from 2 to 20, and a few longer, in the printed totals."""
    printed = read_values("printed")
    filled_in = read_values("filled_in")
    n_long = filled_in["long_sessions"]
    long_mean = filled_in["long_session_clicks"]
    n_modelled = printed["modelled_sessions"]
    n_single = printed["sessions"] - n_modelled - n_long
    mean = (printed["page_views"] - n_single - n_long * long_mean) / n_modelled
    shortest, longest = MODELLED_CLICKS
    clicks = np.arange(shortest, longest + 1)
    odds = brentq(lambda ratio: np.average(clicks, weights=ratio**clicks) - mean, 0.1, 1) ** clicks
    parts = [
        np.ones(round(n_single * scale), np.int64),
        rng.choice(clicks, round(n_modelled * scale), p=odds / odds.sum()),
        longest + rng.geometric(1 / (long_mean - longest), round(n_long * scale)),
    ]
    return rng.permutation(np.concatenate(parts))


def _starts(months: pd.Series, rng: np.random.Generator) -> NDArray[np.int64]:
    """A different second for each session, within its month."""
    bounds = _MONTH_STARTS.as_unit("s").astype("int64")
    starts = np.empty(len(months), np.int64)
    for month, first, end in zip(_levels()["month"], bounds, bounds[1:], strict=False):
        members = (months == month).to_numpy()
        starts[members] = first + rng.choice(end - first, members.sum(), replace=False)
    return starts


def _clients(
    table: pd.DataFrame, starts: NDArray[np.int64], rng: np.random.Generator
) -> np.ndarray:
    """An address in each session's region. Some visitors come back, a day or more later."""
    clients = np.empty(len(table), object)
    for region, addresses in draw_addresses(table["region"].value_counts().to_dict(), rng).items():
        clients[table["region"] == region] = addresses
    for alike in table.groupby(["cluster", "region", "device"]).indices.values():
        first, second = alike[: len(alike) // 2 * 2].reshape(2, -1)
        returns = rng.random(len(first)) < _RETURNING
        returns &= abs(starts[first] - starts[second]) > _DAY
        clients[second[returns]] = clients[first[returns]]
    return clients


def draw_addresses(counts: dict[str, int], rng: np.random.Generator) -> dict[str, list[str]]:
    """Distinct random addresses that the installed registry data places in each region.

    They come from a stream of their own, so that other data changes nothing but the addresses.
    """
    (rng,) = rng.spawn(1)
    networks = [f"{a}.{b}" for a in range(1, 224) for b in range(256)]
    found = _regions_of([f"{network}.128.1" for network in networks])
    addresses: dict[str, list[str]] = {}
    for region, count in sorted(counts.items()):
        own = np.array(networks)[found == region]
        pool = dict[str, None]()
        while len(pool) < count:
            hosts = rng.integers(1, 255, (count, 2)).tolist()
            picks = zip(rng.choice(own, count), hosts, strict=True)
            drawn = np.array([f"{network}.{c}.{d}" for network, (c, d) in picks])
            pool |= dict.fromkeys(drawn[_regions_of(drawn.tolist()) == region].tolist())
        addresses[region] = list(pool)[:count]
    return addresses


def _regions_of(addresses: list[str]) -> NDArray[np.str_]:
    return np.array([regions().get(code or "", "") for code in iptocc.country_code(addresses)])
