"""The ways to read the incomplete protocol of section 4.3: every search with every candidate list.

The list was fixed before the study was run, and all of it is always reported.
"""

from itertools import product

import pandas as pd

from ..support.checks import check_choice
from .monte_carlo import BEST, DATA_SET, FROM_TRUTH, N_NEAREST, ONE, SEARCHES
from .scoring import OTHER_SIGN, PRINTED_CRITERIA, choices, printed_rates, rates

READING = ["search", "candidates"]


# How far from the true K a list reaches, where that is what makes it.
_WITHIN = {"K within 1": 1, "K within 2": 2}
CANDIDATES = "nearest ten", *_WITHIN, "all"


def fits_of(fits: pd.DataFrame, search: str = BEST, candidates: str = "all") -> pd.DataFrame:
    """The judged fits that a criterion chooses from under one reading.

    The main reading, that of Tables 4.3 to 4.6, is ``candidates="nearest ten"``. A list "within"
    has the true structure and the first nine others, or fewer, whose K is so near to it.
    """
    check_choice("search", search, SEARCHES)
    check_choice("candidates", candidates, CANDIDATES)
    is_used = fits.search == search
    if search == FROM_TRUTH:  # the wrong structures have no true parameters to start from
        is_used |= (fits.search == ONE) & (fits.candidate > 0)
    used = fits[is_used]
    if candidates in _WITHIN:
        near = used[abs(used.n_clusters - used.true_K) <= _WITHIN[candidates]]
        return near[near.groupby(DATA_SET).candidate.rank() <= N_NEAREST]
    return used if candidates == "all" else used[used.nearest]


def choices_by_reading(fits: pd.DataFrame) -> pd.DataFrame:
    """One row per reading, data set and criterion, with the outcome of its choice."""
    criteria = [*PRINTED_CRITERIA, OTHER_SIGN]
    return pd.concat(
        choices(fits_of(fits, search, name), criteria).assign(search=search, candidates=name)
        for search, name in product(SEARCHES, CANDIDATES)
    )


def by_reading(chosen: pd.DataFrame, outcome: str = "right_K") -> pd.DataFrame:
    """The rate of an outcome: one row per reading, and one column per criterion."""
    table = rates(chosen, [*READING, "criterion"])[outcome]
    return table.unstack().reindex(table.index.droplevel(-1).unique())[chosen.criterion.unique()]


def readings_table(chosen: pd.DataFrame) -> pd.DataFrame:
    """Both rates under every reading, below the printed ones."""
    printed = printed_rates(chosen, ["criterion"]).success.to_frame().T
    parts = {
        "printed": printed.set_axis(pd.MultiIndex.from_tuples([("", "")], names=READING)),
        "right K": by_reading(chosen, "right_K"),
        "eq. 4.7": by_reading(chosen, "success"),
    }
    return pd.concat(parts, names=["rate"])[chosen.criterion.unique()]
