"""Ragged categorical sequences: the one data type that passes between stages."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from .support.notes import Option, Refusal
from .support.words import listed

Array: TypeAlias = NDArray[np.float64]
Symbol: TypeAlias = str | int
MISSING = -1
MAX_STAY = 1e10
MOST_LEVELS = 12  # of a covariate that is shown level by level


def read_only(values: ArrayLike, dtype: Any = np.float64) -> NDArray[Any]:
    """A copy that cannot be changed, so that results and caches built on it stay true."""
    array = np.array(values, dtype=dtype, order="C")
    array.setflags(write=False)
    return array


def as_symbols(labels: Iterable[Any]) -> tuple[Symbol, ...]:
    """Labels as plain text or whole numbers, checked to be distinct."""
    symbols = tuple(map(_as_symbol, labels))
    for name, n in Counter(map(str, symbols)).items():
        if n > 1:
            raise ValueError(
                f"The symbol {name!r} occurs twice. "
                "Give each symbol one spelling, as text or as a number."
            )
    return symbols


def _as_symbol(label: Any) -> Symbol:
    # pandas turns whole numbers into floats when a column has a missing value.
    is_number = isinstance(label, int | float | np.number) and not isinstance(label, bool)
    return int(label) if is_number and float(label).is_integer() else str(label)


def _whole(name: str, values: ArrayLike, dtype: Any) -> NDArray[Any]:
    given = np.asarray(values)
    with np.errstate(invalid="ignore"):
        array = read_only(given, dtype)
    if given.ndim != 1 or (given.dtype != dtype and not np.array_equal(given, array)):
        raise ValueError(f"{name} must be a flat list of whole numbers. For rows, use from_lists.")
    return array


class Channel(NamedTuple):
    """One label per click, as positions in ``symbols``; ``MISSING`` where it was not observed."""

    codes: NDArray[np.int32]
    symbols: tuple[Symbol, ...]

    @classmethod
    def checked(cls, codes: ArrayLike, symbols: Iterable[Any]) -> Channel:
        array = _whole("codes", codes, np.int32)
        labels = as_symbols(symbols)
        if len(array) and not MISSING <= array.min() <= array.max() < len(labels):
            raise ValueError(f"codes must be {MISSING} or positions among the symbols.")
        return cls(array, labels)

    @classmethod
    def of(cls, labels: list[Any], symbols: Iterable[Any] | None = None) -> Channel:
        """From a list of labels. Without ``symbols``, those that occur are used, sorted."""
        found = cls.checked(*pd.factorize(pd.Series(labels, dtype=object)))
        if symbols is None:
            symbols = sorted(found.symbols, key=lambda symbol: (isinstance(symbol, str), symbol))
        return found.recoded(symbols)

    def recoded(self, symbols: Iterable[Any]) -> Channel:
        """The channel under other symbols. They match by their text, so ``3`` is ``"3"``."""
        wanted = as_symbols(symbols)
        if wanted == self.symbols:
            return self
        position = {str(symbol): code for code, symbol in enumerate(wanted)}
        unknown = MISSING - 1
        codes = np.array([*(position.get(str(s), unknown) for s in self.symbols), MISSING])
        codes = codes[self.codes]
        if (codes == unknown).any():
            names = [self.symbols[code] for code in np.unique(self.codes[codes == unknown])]
            raise ValueError(
                f"Unknown symbol {listed(names)}; the known ones are {listed(wanted)}. "
                "Map it to a known symbol or to None, or add it to the symbols and fit again."
            )
        return Channel(read_only(codes, np.int32), wanted)


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Sequences:
    """Sessions as one flat array, so that padding can never be mistaken for data.

    Attributes
    ----------
    codes : (n_clicks,) positions in ``symbols``; ``MISSING`` for a click that was not observed.
    offsets : (n + 1,) session ``i`` is ``codes[offsets[i]:offsets[i + 1]]``.
    symbols : the page or area labels.
    weights : (n,) how many times each session counts.
    covariates : one row per session; its index labels the sessions in every result.
    channels : further labels of each click, by name.
    stays : (n_clicks,) seconds on each page, NaN where not observed; ``None`` without times.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> rows = [["Home", "Rooms", "Book"], ["Home"], ["Rooms", None, "Home"]]
    >>> sessions = cm.Sequences.from_lists(rows, covariates={"device": ["PC", "phone", "PC"]})
    >>> sessions.symbols
    ('Book', 'Home', 'Rooms')
    >>> sessions.with_length(2).first_clicks(2).to_lists()
    [['Home', 'Rooms'], ['Rooms', None]]
    >>> sessions[sessions.covariates["device"] == "phone"].to_lists()
    [['Home']]
    """

    codes: NDArray[np.int32]
    offsets: NDArray[np.int64]
    symbols: tuple[Symbol, ...]
    weights: NDArray[np.float64]
    covariates: pd.DataFrame
    channels: dict[str, Channel]
    stays: Array | None

    def __init__(
        self,
        codes: ArrayLike,
        offsets: ArrayLike,
        symbols: Iterable[Any],
        weights: ArrayLike | None = None,
        covariates: Any = None,
        channels: Mapping[str, tuple[ArrayLike, Iterable[Any]]] | None = None,
        stays: ArrayLike | None = None,
    ) -> None:
        bounds = _whole("offsets", offsets, np.int64)
        pages = Channel.checked(codes, symbols)
        n = len(bounds) - 1
        table = pd.DataFrame(index=range(n)) if covariates is None else pd.DataFrame(covariates)
        self.__dict__.update(
            codes=pages.codes,
            offsets=bounds,
            symbols=pages.symbols,
            channels={str(name): Channel.checked(*part) for name, part in (channels or {}).items()},
            stays=None if stays is None else read_only(stays),
            weights=read_only(np.ones(n) if weights is None else weights),
            covariates=table.copy(),
        )
        self._validate()

    def _validate(self) -> None:
        n = len(self)
        if self.offsets[0] != 0 or self.offsets[-1] != len(self.codes):
            raise ValueError(f"offsets must run from 0 to the number of clicks, {len(self.codes)}.")
        if (empty := np.flatnonzero(self.lengths < 1)).size:
            raise ValueError(f"Session {empty[0]} has no clicks. Leave empty sessions out.")
        per_click: list[NDArray[Any]] = [channel.codes for channel in self.channels.values()]
        if self.stays is not None:
            per_click.append(self.stays)
            if ((self.stays < 0) | (self.stays > MAX_STAY)).any():
                raise ValueError(f"A stay is 0 to {MAX_STAY:g} seconds, or None if not observed.")
        if any(values.shape != self.codes.shape for values in per_click):
            raise ValueError(f"Channels and stays need one value per click, {len(self.codes):,}.")
        if self.weights.shape != (n,):
            raise ValueError(f"Expected {n} weights, one per session; got {self.weights.size}.")
        if not (np.isfinite(self.weights) & (self.weights >= 0)).all():
            raise ValueError("Weights must be finite and not negative.")
        if len(self.covariates) != n:
            raise ValueError(
                f"Expected {n} rows of covariates, one per session; got {len(self.covariates)}."
            )

    @classmethod
    def from_lists(
        cls,
        sessions: Iterable[Iterable[Any]],
        symbols: Iterable[Any] | None = None,
        covariates: Any = None,
        weights: ArrayLike | None = None,
        channels: Mapping[str, Iterable[Iterable[Any]]] | None = None,
        stays: Iterable[Iterable[float | None]] | None = None,
    ) -> Sequences:
        """Build from one list of labels per session, with ``None`` for a click not observed.

        Without ``symbols``, the labels that occur are used, sorted. Each of the ``channels``, and
        the ``stays`` in seconds, is ragged just like the sessions.
        """
        pages, lengths = _flattened("sessions", sessions)
        more = {
            name: Channel.of(_flattened(f"channel {name!r}", rows, lengths)[0])
            for name, rows in (channels or {}).items()
        }
        seconds = None if stays is None else _flattened("stays", stays, lengths)[0]
        codes, labels = Channel.of(pages, symbols)
        return cls(codes, np.cumsum([0, *lengths]), labels, weights, covariates, more, seconds)

    def to_lists(self) -> list[list[Symbol | None]]:
        """One list of labels per session, with ``None`` for a click not observed."""
        labels = np.array([*self.symbols, None], dtype=object)[self.codes].tolist()
        return [labels[start:end] for start, end in pairwise(self.offsets.tolist())]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def lengths(self) -> NDArray[np.int64]:
        """(n,) clicks in each session, observed or not."""
        return read_only(np.diff(self.offsets), np.int64)

    @cached_property
    def session_of_click(self) -> NDArray[np.int32]:
        """(n_clicks,) the position of the session that each click belongs to."""
        return read_only(np.repeat(np.arange(len(self), dtype=np.int32), self.lengths), np.int32)

    @cached_property
    def position_of_click(self) -> NDArray[np.int32]:
        """(n_clicks,) how many clicks of its session come before each click."""
        return read_only(np.arange(len(self.codes)) - self.offsets[self.session_of_click], np.int32)

    @property
    def weight_of_click(self) -> Array:
        """(n_clicks,) the weight of the session that each click belongs to."""
        return self.weights[self.session_of_click]

    def earlier(self, lag: int, before_start: int) -> NDArray[np.int64]:
        """(n_clicks,) the code ``lag`` clicks before each, or a filler early in its session."""
        codes = np.roll(self.codes, lag).astype(np.int64)
        codes[self.position_of_click < lag] = before_start
        return codes

    @cached_property
    def observed_clicks(self) -> NDArray[np.int64]:
        """(n,) clicks in each session that are not missing."""
        unseen_before = np.flatnonzero(self.codes == MISSING).searchsorted(self.offsets)
        return read_only(self.lengths - np.diff(unseen_before), np.int64)

    @cached_property
    def n_observed(self) -> float:
        """Observed clicks, weighted: the N of the information criteria."""
        return float((self.weights * self.observed_clicks).sum())

    @cached_property
    def visitors(self) -> NDArray[np.int64] | None:
        """(n,) a number for each session's visitor, if a covariate ``visitor`` tells."""
        if "visitor" not in self.covariates:
            return None
        known = pd.factorize(self.covariates["visitor"])[0]
        strangers = -1 - np.arange(len(self))  # a session without a visitor is one of its own
        return pd.factorize(np.where(known < 0, strangers, known))[0]

    def code_of(self, area: Symbol) -> int:
        """The position of an area among the symbols, matched by its text."""
        names = list(map(str, self.symbols))
        if str(area) not in names:
            raise ValueError(f"There is no area {str(area)!r}. Choose from {listed(names, 30)}.")
        return names.index(str(area))

    def weights_in(self, membership: ArrayLike) -> Array:
        """(n, groups) each session's weight in each group, from its probability of being there."""
        return np.asarray(membership) * self.weights[:, None]

    def levels(self, covariate: str) -> pd.Series:
        """A covariate as groups: its values, or their quartiles if it has many numbers or dates."""
        values = self.covariate(covariate)
        if values.dtype.kind in "iufM" and values.nunique() > MOST_LEVELS:
            return pd.qcut(values, 4, duplicates="drop")
        return values

    def covariate(self, name: str) -> pd.Series:
        """One column of the covariates."""
        return column(self.covariates, name)

    def channel(self, name: str) -> Sequences:
        """One of the further channels, as sessions of its own."""
        if name not in self.channels:
            raise _not_read("channel", name, self.channels)
        codes, symbols = self.channels[name]
        return Sequences(codes, self.offsets, symbols, self.weights, self.covariates)

    def symbol_counts(self, amounts: Array | None = None) -> pd.Series:
        """Weighted clicks on each symbol or, given an amount for each click, the sums of those."""
        amounts = self.weight_of_click if amounts is None else amounts
        counts = np.bincount(self.codes + 1, amounts, len(self.symbols) + 1)[1:]
        return pd.Series(counts, index=pd.Index(self.symbols, name="symbol"), name="clicks")

    def __getitem__(self, selection: slice | ArrayLike) -> Sequences:
        """The sessions at some positions, in a slice, or where a mask is true."""
        rows = np.atleast_1d(np.arange(len(self))[selection])  # type: ignore[index]
        return self._take(rows, self.lengths[rows])

    def first_clicks(self, n: ArrayLike) -> Sequences:
        """The first ``n`` clicks of each session. The stay on the last counts as not observed."""
        cut = self._take(np.arange(len(self)), np.minimum(self.lengths, n))
        if cut.stays is None:
            return cut
        stays = cut.stays.copy()
        stays[cut.offsets[1:] - 1] = np.nan
        return replace(cut, stays=stays)

    def _take(self, rows: NDArray[Any], lengths: NDArray[Any]) -> Sequences:
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        clicks = np.arange(offsets[-1]) + np.repeat(self.offsets[rows] - offsets[:-1], lengths)
        return Sequences(
            self.codes[clicks],
            offsets,
            self.symbols,
            self.weights[rows],
            self.covariates.iloc[rows],
            {name: (codes[clicks], symbols) for name, (codes, symbols) in self.channels.items()},
            None if self.stays is None else self.stays[clicks],
        )

    def with_length(self, at_least: int = 1, at_most: int | None = None) -> Sequences:
        """The sessions whose number of clicks lies in a range, both ends included."""
        return self[(self.lengths >= at_least) & (self.lengths <= (at_most or np.inf))]

    def with_weights(self, weights: ArrayLike) -> Sequences:
        """The same sessions under other weights."""
        return replace(self, weights=weights)  # type: ignore[arg-type]

    def with_covariates(self, covariates: Any) -> Sequences:
        """The same sessions with another table of covariates."""
        return replace(self, covariates=covariates)

    def with_symbols(self, symbols: Iterable[Any]) -> Sequences:
        """The same sessions coded by another list of symbols, which holds every one that occurs."""
        codes, wanted = Channel(self.codes, self.symbols).recoded(symbols)
        return self if wanted == self.symbols else replace(self, codes=codes, symbols=wanted)

    def __repr__(self) -> str:
        parts = {"symbols": self.symbols, "channels": self.channels, "covariates": self.covariates}
        words = [f"{name} {listed(values)}" for name, values in parts.items() if list(values)]
        if self.stays is not None:
            words.append("with stays")
        return f"Sequences({len(self):,} sessions, {len(self.codes):,} clicks; {'; '.join(words)})"

    def _repr_html_(self) -> str:
        from .support.templating import part  # only Jupyter should wait for Jinja2

        head = self[:5]
        paths = [" → ".join("?" if s is None else str(s) for s in row) for row in head.to_lists()]
        table = head.covariates.copy()
        table.insert(0, "path", [p if len(p) <= 90 else f"{p[:90]}…" for p in paths], True)
        size = f"{len(self):,} sessions, {len(self.codes):,} clicks, {len(self.symbols):,} symbols"
        return part("summary", [size], {"": table.to_html()})


def column(table: pd.DataFrame, name: str) -> pd.Series:
    """A covariate. Names match by their text, as a saved model spells the column 3 as "3"."""
    names = list(map(str, table.columns))
    if str(name) not in names:
        raise _not_read("covariate", name, table)
    return table.iloc[:, names.index(str(name))]


def _not_read(kind: str, name: str, known: Iterable[Any]) -> Refusal:
    return Refusal(
        f"The sessions have no {kind} {name!r}; they have {listed(known, 30) or 'none'}. "
        "Name it in ",
        Option(f"{kind}s"),
        " when you read them.",
    )


def _flattened(
    name: str, rows: Iterable[Iterable[Any]], lengths: list[int] | None = None
) -> tuple[list[Any], list[int]]:
    """Ragged rows as one list, and their lengths, which must equal any that are given."""
    lists = []
    for row in rows:
        if isinstance(row, str):
            raise TypeError(
                f"A session is a list of pages, not the text {row[:40]!r}. "
                "Write [['Home', 'Info'], ...], or split the text first."
            )
        lists.append(list(row))
    found = list(map(len, lists))
    if lengths is not None and found != lengths:
        raise ValueError(f"The {name} must have one value for each click; write None for a gap.")
    return list(chain.from_iterable(lists)), found


def check_is_sequences(sessions: object) -> None:
    if not isinstance(sessions, Sequences):
        raise TypeError(
            f"Expected Sequences, got {type(sessions).__name__}. "
            "Build them with Sequences.from_lists, sessionize or read_events."
        )
