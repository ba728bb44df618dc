"""What a family of models looks at in each click, as small codes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...sequences import MAX_STAY, MISSING, Array, Channel, Sequences
from .kernels.logit import FLOOR

LEAST_SPREAD = 0.1  # of a log-normal stay: the width of the intervals, which show nothing finer

NO_BACK, ONWARD, RETURN = range(3)  # there is no page before last; this is another; this is it
GO_ON, LEAVE = range(2)
MEDIAN, SPREAD = range(2)

# The parts of a model are named as in ``fixed=``. Where one has several tables, each adds a word.
CHANNEL = "channels "  # and then its name
STAY_SHAPES = "stays shapes"  # a median and a spread, from which the intervals of "stays" follow

_TICKS = 1000  # per second; times are not told apart more finely


@dataclass(frozen=True)
class Family:
    """A kind of model. It has stays if it has ``stay_unit``, the seconds between clock ticks."""

    hidden: bool
    back: bool = False
    channels: tuple[str, ...] = ()
    exits: bool = False
    stay_unit: float | None = None

    @property
    def name(self) -> str:
        kind = "hidden" if self.hidden else "chain"
        return f"{kind} with Back" if self.back else kind


def observe(
    sessions: Sequences, family: Family, finished: bool = True
) -> tuple[NDArray[np.int8], dict[str, Channel]]:
    """Each click's mark for Back, and its *extras*: channels, exits and the intervals of stays.

    Given the state, the extras are independent. Unless the sessions are ``finished``, nobody knows
    whether their last click is an exit.
    """
    codes = sessions.codes
    marks = np.full(len(codes), NO_BACK, np.int8)
    if family.back:
        known = (codes[2:] != MISSING) & (codes[:-2] != MISSING)
        known &= sessions.session_of_click[2:] == sessions.session_of_click[:-2]
        marks[2:][known] = np.where(codes[2:] == codes[:-2], RETURN, ONWARD)[known]
    extras = {CHANNEL + name: sessions.channels[name] for name in family.channels}
    if family.exits:
        exits = np.full_like(codes, GO_ON)
        exits[sessions.offsets[1:] - 1] = LEAVE if finished else MISSING
        extras["exits"] = Channel(exits, (GO_ON, LEAVE))
    if family.stay_unit:
        stays = _stays(sessions)
        intervals = np.searchsorted(_EDGES, stays / family.stay_unit, "right").astype(np.int32) - 1
        intervals[np.isnan(stays)] = MISSING
        extras["stays"] = Channel(intervals, tuple(range(intervals.max(initial=0) + 1)))
    return marks, extras


def _stays(sessions: Sequences) -> Array:
    if sessions.stays is None:
        raise ValueError(
            "The sessions have no stays. Read them from a log or a table with times, or pass "
            "stays= to Sequences.from_lists."
        )
    return sessions.stays


def stay_unit(sessions: Sequences) -> float:
    """The longest time that divides every stay: 1 for most logs, and 60 for Moodle's."""
    stays = _stays(sessions)
    if np.isnan(stays).all():
        raise ValueError("No stay was observed, as each session has one click. Leave stays out.")
    ticks = np.gcd.reduce(np.rint(stays[~np.isnan(stays)] * _TICKS).astype(np.int64))
    return float(ticks / _TICKS or 1)


def _edges() -> Array:
    """0, ½, 1½, … in clock ticks; from 20 on, each interval is about a tenth of its start."""
    edges = [0.0, 0.5]
    while edges[-1] <= MAX_STAY * _TICKS:
        edges.append(edges[-1] + max(1, edges[-1] // 10))
    return np.array(edges)


_EDGES = _edges()


def log_edges(unit: float, n_intervals: int) -> Array:
    """(n_intervals + 1,) log seconds; the first stands for log 0."""
    return np.log(np.maximum(_EDGES[: n_intervals + 1] * unit, 1e-300))


def interval_probabilities(stays: Array, unit: float, n_intervals: int) -> Array:
    """(S, n_intervals) Φ(z_upper) − Φ(z_lower), with z = log(edge / median) / spread."""
    from scipy.special import ndtr

    z = (log_edges(unit, n_intervals) - np.log(stays[:, [MEDIAN]])) / stays[:, [SPREAD]]
    # Past the median, the upper tails keep the digits that Φ would lose.
    chances = np.where(z[:, :-1] > 0, -np.diff(ndtr(-z)), np.diff(ndtr(z)))
    return np.maximum(chances, FLOOR)
