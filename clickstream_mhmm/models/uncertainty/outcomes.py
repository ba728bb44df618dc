"""An outcome in each cluster or type, corrected for uncertain membership.

Sessions are placed in their likeliest cluster W, and D(k, j) = P(W = j | cluster k) says how often
that errs. Giving a session the weight D⁻¹(W, k) in cluster k undoes the errors on average (Bolck,
Croon and Hagenaars). D comes from a fitted model, whose own error therefore adds to that of the
outcome (Bakk, Oberski and Vermunt 2014). Types of visitor take the clusters' place in the same way.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from ...sequences import MOST_LEVELS, Array, Sequences
from ...support.folds import Units
from ...support.summary import Summarised, Summary
from ...support.words import counted, in_words
from ..mixture.covariates import Design, Names, as_names, estimable_basis
from ..profiles.types import VisitorTypes
from ..profiles.visitors import repeats, varies
from ..training import Estimate
from .membership import wald_table, wald_test
from .misplacement import placed, table_covariance


@dataclass(frozen=True, eq=False, repr=False)
class Outcome(Summarised):
    """Each cluster's or type's mean in ``table``, and a Wald test that all are equal.

    The column ``by_predict`` has the plain mean of those placed there, to compare. An outcome with
    more than two labels has a row for each label and cluster.
    """

    description: str
    table: pd.DataFrame
    chi_square: float
    df: int
    p_value: float

    def _summary(self) -> Summary:
        kind = self.table.index.names[-1]
        test = (
            f"Equal in all {kind}s: χ²({self.df}) = {self.chi_square:,.2f}, p = {self.p_value:.2g}"
        )
        return Summary((self.description, test), {f"By {kind}, corrected by BCH": self.table})


def outcome_by_profile(
    fit: Estimate | VisitorTypes,
    outcome: str,
    level: float = 0.95,
    *,
    adjust: Names = None,
    conditional: bool = False,
) -> Outcome:
    """The mean or rate of ``outcome``, a covariate, in each cluster of a fit or type of visitor.

    The outcome must not be read off the clicks: within a cluster, the two are taken as independent.
    Each visitor counts once for types, and for an outcome that never changes within a visitor.

    Parameters
    ----------
    adjust : covariates to hold at their means, by a linear regression within the clusters.
        ``"n_sessions"`` is the visitor's number of sessions, unless a covariate has that name.
    conditional : treat the model as known, which is quick but makes the intervals too narrow.

    Examples
    --------
    >>> import clickstream_mhmm as cm
    >>> rows = [list("aaabbb")] * 60 + [list("ababab")] * 40
    >>> sessions = cm.Sequences.from_lists(rows, covariates={"grade": [7, 9] * 30 + [4, 6] * 20})
    >>> result = cm.outcome_by_profile(cm.fit_mmm(sessions, 2), "grade")
    >>> result.table["estimate"].round(1).tolist(), bool(result.p_value < 0.001)
    ([8.0, 5.0], True)
    """
    sessions = fit.sessions[fit.sessions.weights > 0]
    if str(outcome) in fit.model.design.levels:
        raise ValueError(f"{outcome!r} helped to form the clusters. Fit without it as a covariate.")
    given = sessions.covariate(outcome)
    known = given.notna().to_numpy()
    values, description = _as_numbers(given)
    units = Units.of(sessions.weights, sessions.visitors)
    visitors = units.of_row
    times = repeats(sessions.weights, visitors)
    n_sessions = np.bincount(visitors, times)[visitors]
    counts = 1.0 * known  # how much each session counts, beside its weight
    if isinstance(fit, VisitorTypes) or (n_sessions.max() > 1 and not varies(given, visitors)):
        counts /= np.bincount(visitors, times * known).clip(1)[visitors]
        description += ", counting each visitor once"
    confounders = _confounders(sessions, adjust, n_sessions, counts)
    if adjust:
        description += f", adjusted for {in_words(as_names(adjust))}"
    if not known.all():
        description += f", leaving out {counted((~known).sum(), 'session')} without it"

    labels = fit.shares.index if isinstance(fit, VisitorTypes) else fit.model.cluster_labels
    n = len(labels)
    posterior, chosen = placed(fit, sessions)
    p = chosen.shape[1]
    left = np.hstack([posterior, np.hstack([chosen, confounders]) * counts[:, None]])
    right = np.hstack([chosen, confounders, values])
    moments = sessions.weights_in(left).T @ right
    if np.linalg.cond(moments[:n, :n] / moments[:n, :n].sum(1, keepdims=True).clip(1e-300)) > 1e6:
        raise ValueError("The clicks do not tell some of these apart. Fit fewer clusters or types.")
    if not moments[p : p + n, :n].any(axis=1).all():
        raise ValueError(f"Some cluster or type has no session with a value of {outcome!r}.")
    means = _means(moments, n, p)
    # The delta method. A tiny imaginary step gives each derivative without any loss of digits.
    steps = 1e-20j * np.eye(moments.size).reshape(-1, *moments.shape)
    slopes = np.transpose([_means(moments + step, n, p).imag / 1e-20 for step in steps])
    slopes = slopes.reshape(-1, *moments.shape)
    effects = [np.einsum("ij,ij->i", left @ slope, right) for slope in slopes]
    covariance = units.covariance_of_sums(np.column_stack(effects))
    if not conditional:
        by_table = slopes[:, :n, :p].reshape(-1, n * p)
        covariance += by_table @ table_covariance(fit, sessions) @ by_table.T

    several = values.shape[1] > 1
    rows = pd.MultiIndex.from_product([values.columns, labels]) if several else labels
    table = wald_table(pd.Series(means, rows), np.sqrt(covariance.diagonal()), level)
    plain = sessions.weights_in(np.eye(n)[posterior[:, :n].argmax(axis=1)]).T * counts
    table["by_predict"] = np.ravel(values.T @ plain.T / plain.sum(axis=1).clip(1e-300))
    # The rates of several labels sum to one, so the first follows from the others.
    contrasts = np.kron(np.eye(values.shape[1])[int(several) :], np.diff(np.eye(n), axis=0))
    test = wald_test(contrasts @ means, contrasts @ covariance @ contrasts.T)
    return Outcome(description, table, test["chi_square"], int(test["df"]), test["p_value"])


def _means(moments: Any, n: int, p: int) -> Array:
    """The ``n`` clusters' means of each outcome in turn, by least squares under the weights D⁻¹.

    ``moments`` holds weighted sums of products. Its rows are the posterior, W and the confounders;
    its columns are W, the confounders and the outcomes. The posterior and W are ``p`` wide.
    """
    size = len(moments) - p
    table = moments[:p, :p]
    # The weights must give each cluster its size, none of another's, and its sum of any activity.
    targets = np.vstack([np.diag(table[:n, :n].sum(axis=1)), table[:n, n:].T])
    correction = block_diag(np.linalg.solve(table, targets), np.eye(size - p))
    corrected = correction.T @ moments[p:]
    normal = corrected[:, :size] @ correction
    normal[:n, :n] = np.diag(normal[:n, :n].sum(axis=1))  # nobody is in two clusters at once
    return np.linalg.solve(normal, corrected[:, size:])[:n].T.ravel()


def _confounders(sessions: Sequences, adjust: Names, n_sessions: Any, counts: Array) -> Array:
    """(n, q) the covariates as independent columns, less their means. Only counted rows matter."""
    table = sessions.covariates
    table = table.assign(n_sessions=table.get("n_sessions", n_sessions))[counts > 0]
    matrix = Design.of(table, adjust).matrix(table)
    matrix = (matrix @ estimable_basis(matrix))[:, 1:]
    columns = np.zeros((len(sessions), matrix.shape[1]))
    columns[counts > 0] = matrix
    weights = sessions.weights * counts
    return columns - weights @ columns / weights.sum()


def _as_numbers(values: pd.Series) -> tuple[pd.DataFrame, str]:
    """A column for a number or for two labels, and else one for each label; 0 where not known."""
    if values.dtype.kind in "iuf" and values.count() and not np.isinf(values.dropna()).any():
        return values.astype(float).fillna(0).to_frame(), f"The mean of {values.name}"
    codes, labels = pd.factorize(values, sort=True)
    if values.dtype.kind in "iuf" or not 2 <= len(labels) <= MOST_LEVELS:
        raise ValueError(
            f"The outcome {values.name!r} must hold finite numbers, or 2 to {MOST_LEVELS} labels; "
            f"it has {counted(len(labels), 'value')}. Pool the rare ones."
        )
    marks = codes[:, None] == range(len(labels))
    table = pd.DataFrame(marks, columns=labels.rename(values.name), dtype=float)
    if len(labels) == 2:
        return table.iloc[:, 1:], f"The rate of {values.name} = {labels[1]}"
    return table, f"The rate of each {values.name}"
