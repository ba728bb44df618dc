"""Covariates as the design matrix of the membership model (eq. 3.1)."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from math import prod
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...sequences import Array, as_symbols, column

Names: TypeAlias = Iterable[str] | str | None
Levels: TypeAlias = Mapping[str, Iterable[object] | None] | pd.DataFrame | None
Term: TypeAlias = tuple[str, ...]

MAX_COLUMNS = 200
INTERCEPT = "Intercept"
MISSING_LEVEL = "(missing)"


def as_names(names: Iterable[Any] | None) -> tuple[str, ...]:
    """One name, several or none, as a tuple without repeats."""
    return tuple(
        dict.fromkeys([names] if isinstance(names, str) else () if names is None else names)
    )


def _level_names(values: Iterable[object]) -> list[str]:
    return [MISSING_LEVEL if pd.isna(value) else str(as_symbols([value])[0]) for value in values]


@dataclass(frozen=True)
class Design:
    """Each covariate's levels, the baseline first, or ``None`` for a number.

    ``shares`` say how common each level was in the fitted sessions.
    """

    levels: dict[str, tuple[str, ...] | None] = field(default_factory=dict)
    interactions: tuple[Term, ...] = ()
    shares: Mapping[str, list[float]] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, table: pd.DataFrame, names: Names | list[Term]) -> Self:
        """Numeric columns enter as numbers, and all others by the levels that occur."""
        terms = _terms(names)
        levels: dict[str, tuple[str, ...] | None] = {}
        for name in (term[0] for term in terms if len(term) == 1):
            values = column(table, name)
            if values.dtype.kind in "iuf":
                levels[name] = None
            else:
                found = pd.factorize(values, sort=True, use_na_sentinel=False)[1]
                levels[name] = tuple(dict.fromkeys(_level_names(found[: MAX_COLUMNS + 1])))
        design = cls(levels, tuple(term for term in terms if len(term) > 1))
        if 1 + sum(design.widths) > MAX_COLUMNS:
            widest = max(levels, key=lambda name: len(levels[name] or ()))
            raise ValueError(
                f"The covariates need more than {MAX_COLUMNS} columns, the limit. "
                f"Pool the rare levels of {widest!r}, or leave it out."
            )
        return design

    @classmethod
    def given(cls, covariates: Levels, interactions: Iterable[Iterable[str]], shares: Any) -> Self:
        """From a model's arguments, whose covariates are a table or a mapping to their levels."""
        if isinstance(covariates, pd.DataFrame):
            covariates = cls.of(covariates, covariates.columns).levels
        named = (covariates or {}).items()
        levels = {
            str(name): own if own is None else tuple(_level_names(own)) for name, own in named
        }
        return cls(levels, tuple(map(tuple, interactions)), shares or {})

    def arguments(self, logits: Array) -> dict[str, Any]:
        """The reverse of ``given``, with the coefficients; none without covariates."""
        arguments = {
            "coefficients": logits,
            "covariates": self.levels,
            "interactions": self.interactions,
            "level_shares": self.shares,
        }
        return arguments if self.levels else {}

    @property
    def terms(self) -> list[Term]:
        return [*((name,) for name in self.levels), *self.interactions]

    def _own_columns(self, name: str) -> list[str]:
        levels = self.levels[name]
        return [name] if levels is None else [f"{name}[{level}]" for level in levels[1:]]

    @property
    def widths(self) -> list[int]:
        """The number of columns of each term."""
        return [prod(len(self._own_columns(name)) for name in term) for term in self.terms]

    @property
    def columns(self) -> list[str]:
        crossed = (product(*map(self._own_columns, term)) for term in self.terms)
        return [INTERCEPT, *(":".join(names) for term in crossed for names in term)]

    def level_codes(self, table: pd.DataFrame, name: str) -> NDArray[np.int64]:
        """Each session's position among a covariate's levels; -1 for a level that is not known."""
        codes, found = pd.factorize(column(table, name), use_na_sentinel=False)
        position = {level: code for code, level in enumerate(self.levels[name] or ())}
        return np.array([position.get(level, -1) for level in _level_names(found)], int)[codes]

    def with_shares(self, table: pd.DataFrame, weights: NDArray) -> Self:
        shares = {
            name: np.bincount(self.level_codes(table, name), weights / weights.sum(), len(levels))
            for name, levels in self.levels.items()
            if levels
        }
        return replace(self, shares={name: values.tolist() for name, values in shares.items()})

    def distinct(self, table: pd.DataFrame) -> tuple[NDArray[np.int64], pd.DataFrame]:
        """Each session's pattern of covariates, (n,), and one row of the table for each."""
        pattern = np.zeros(len(table), np.int64)
        for name in self.levels:
            codes, found = pd.factorize(column(table, name), use_na_sentinel=False)
            pattern = pd.factorize(pattern * len(found) + codes)[0]
        first = np.unique(pattern, return_index=True)[1]
        rows = {name: column(table, name).array[first] for name in self.levels}
        return pattern, pd.DataFrame(rows, table.index[first])

    def matrix(self, rows: pd.DataFrame) -> Array:
        """(rows, columns); a level that is not known counts as the baseline."""
        own = {
            name: _numbers(column(rows, name))[:, None]
            if levels is None
            else self.level_codes(rows, name)[:, None] == np.arange(1, len(levels))
            for name, levels in self.levels.items()
        }
        columns = [np.ones(len(rows))]
        for term in self.terms:
            crossed = product(*(own[name].T for name in term))
            columns += [np.prod(factors, axis=0) for factors in crossed]
        return np.column_stack(columns)

    def unknown_levels(self, rows: pd.DataFrame) -> list[str]:
        return [
            f"{name}[{level}]"
            for name, levels in self.levels.items()
            if levels is not None
            for level in _level_names(rows[name].unique())
            if level not in levels
        ]


def _terms(names: Names | list[Term]) -> list[Term]:
    """From a formula, from names, or from another design's ``terms``."""
    if not (isinstance(names, str) and names.lstrip().startswith("~")):
        return [name if isinstance(name, tuple) else (str(name),) for name in as_names(names)]
    from formulaic import Formula
    from formulaic.errors import FormulaicError

    # The formula is only parsed. Nothing in it is run, so a saved model holds no code.
    try:
        parsed = [term.factors for term in Formula(names.lstrip()[1:])]  # type: ignore[attr-defined]
    except FormulaicError as error:
        raise ValueError(
            f"Cannot read the formula {names!r}. Write it like '~ a * b + c'."
        ) from error
    terms = [tuple(factor.expr for factor in factors) for factors in parsed]
    if terms[:1] != [("1",)]:
        raise ValueError(f"The formula {names!r} needs its intercept. Leave out '0 +' or '- 1'.")
    sets = set(map(frozenset, [(), *terms]))
    for term in terms:
        if any(set(term) - {name} not in sets for name in term):
            raise ValueError(
                f"{':'.join(term)} needs its lower terms too. Write {' * '.join(term)}."
            )
    return terms[1:]


def _numbers(values: pd.Series) -> Array:
    numbers = pd.to_numeric(values, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    if not np.isfinite(numbers).all():
        raise ValueError(
            f"The numeric covariate {values.name!r} has no finite number for session "
            f"{values.index[~np.isfinite(numbers)][0]!r}. Fill it in, drop such sessions, or "
            "make the covariate categorical."
        )
    return numbers


def estimable_basis(matrix: Array) -> Array:
    """T, (columns, rank), such that ``matrix @ T`` has full rank and is well scaled.

    A column that the ones before it determine gets a row of zeros. Indicators stay sparse. Any
    other column loses what earlier ones explain, and with that its origin, and then its scale.
    """
    basis = np.eye(matrix.shape[1])
    is_dense = ((matrix != 0) & (matrix != 1)).any(axis=0)
    for j in np.flatnonzero(is_dense).tolist():
        spread = float(matrix[:, j].std()) if np.ptp(matrix[:, j]) else np.inf
        basis[0, j] = -matrix[:, j].mean() / spread
        basis[j, j] = 1 / spread
    scaled = matrix @ basis
    gram = scaled.T @ scaled
    residual = basis.copy()
    kept = []
    sizes = gram.diagonal().copy()
    for j in range(len(gram)):
        if gram[j, j] > 1e-10 * sizes[j]:
            kept.append(j)
            if is_dense[j]:
                # By the middle half of the values, so that one wild value does not set the scale.
                values = matrix @ residual[:, j]
                middle = np.ptp(np.quantile(values, [0.25, 0.75]))
                spread = float(values.std())
                basis[:, j] = residual[:, j] / (middle if middle > 1e-6 * spread else spread)
            explained = gram[j] / gram[j, j]
            residual = residual - np.outer(residual[:, j], explained)
            gram = gram - np.outer(gram[:, j], explained)
    return basis[:, kept]
