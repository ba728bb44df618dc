"""From a study's rows, one row per fit, to what each criterion picks and how often it is right."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..models.criteria import information_criteria
from ..support.bundled import bundled
from .monte_carlo import BEST, CELL, DATA_SET, true_models

OUTCOMES = ["success", "right_K", "under", "over"]
PRINTED_CRITERIA = ["AIC", "BIC", "ssBIC", "ICL_BIC"]
BASELINES = ["random pick", "commonest K"]
OTHER_SIGN = "ICL_BIC, other sign"  # with the state entropy of eq. 4.5 subtracted


def is_success(chosen: Sequence[int], true: Sequence[int]) -> bool:
    """Eq. 4.7: the right K, and states at a Manhattan distance under 3 in the best pairing.

    Sorting both gives the best pairing.
    """
    pairs = zip(sorted(chosen), sorted(true), strict=False)
    return len(chosen) == len(true) and sum(abs(a - b) for a, b in pairs) < 3


def judged(fits: pd.DataFrame) -> pd.DataFrame:
    """The fits with every criterion, and what it would mean to pick each."""
    truths = fits.model.map({name: model.n_states for name, model in true_models().items()})
    true_k = truths.map(len)
    fits = fits.assign(
        true_K=true_k,
        **information_criteria(fits),
        success=list(map(is_success, fits.n_states, truths)),
        right_K=fits.n_clusters == true_k,
        under=fits.n_clusters < true_k,
        over=fits.n_clusters > true_k,
    )
    fits[OTHER_SIGN] = fits.ICL_BIC - 4 * fits.state_entropy
    return fits


def choices(fits: pd.DataFrame, criteria: Sequence[str] = PRINTED_CRITERIA) -> pd.DataFrame:
    """For each data set, the outcomes of the judged fit that each ``criterion`` rates lowest."""
    best = fits.groupby(DATA_SET)[list(criteria)].idxmin()
    picks = {name: fits.loc[rows] for name, rows in best.items()}
    # The baselines never look at the sessions, and get the expected outcome of their pick.
    fits = fits.assign(alike=fits.groupby([*DATA_SET, "n_clusters"]).candidate.transform("size"))
    commonest = fits[fits.alike == fits.groupby(DATA_SET).alike.transform("max")]
    picks |= zip(BASELINES, (fits, commonest), strict=True)
    return pd.concat(
        among.groupby(DATA_SET, as_index=False)[OUTCOMES].mean().assign(criterion=name)
        for name, among in picks.items()
    )


def rates(chosen: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """The mean of each outcome over data sets, and its standard error as ``<outcome>_se``."""
    groups = chosen.groupby(by, sort=False)[OUTCOMES]
    errors = groups.std(ddof=0) / np.sqrt(groups.count().where(lambda count: count > 1))
    table = groups.mean().join(errors.add_suffix("_se"))
    return table[[name + suffix for name in OUTCOMES for suffix in ("", "_se")]]


def printed_rates(fits: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """The thesis's rates for the cells that some rows cover, averaged where ``by`` pools cells."""
    printed = pd.read_csv(bundled("data") / "monte_carlo_results.csv")
    printed = printed.merge(fits[CELL].drop_duplicates())
    groups = printed.assign(variance=printed.standard_error**2).groupby(by)
    means = groups[["success", "under", "over"]].mean()
    means.insert(1, "success_se", np.sqrt(groups.variance.sum()) / groups.size())
    return means


def monte_carlo_rates(
    fits: pd.DataFrame, by: list[str] = CELL, criteria: Sequence[str] = PRINTED_CRITERIA
) -> pd.DataFrame:
    """``rates`` of the fullest search by criterion, with the thesis's values as ``printed_…``.

    A criterion chooses among the nearest ten (``ten_…``), or among all candidates (``all_…``).
    """
    fits = fits[fits.search == BEST]
    tables = []
    by = [*by, "criterion"]
    for name, among in ("ten", fits[fits.nearest]), ("all", fits):
        chosen = choices(among, criteria).sort_values(by[:-1], kind="stable")
        tables.append(rates(chosen, by).add_prefix(f"{name}_"))
    return tables[0].join(tables[1]).join(printed_rates(fits, by).add_prefix("printed_"))
