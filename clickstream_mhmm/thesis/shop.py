"""A simulated shop that stands in for Blanc and Giudici's private log.

The counts of their Tables 3 and 4 are dealt out as quotas, so the shop agrees with those tables by
construction. Every other association comes from values that are made up in ``filled_in.toml``.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logit

from ..sequences import Sequences
from ..support.bundled import bundled_toml
from ..support.words import with_size
from ..weblog.loading import Loaded

MAX_SCALE = 20
_DAY = 86_400


def read_values(name: str) -> dict[str, Any]:
    """The ``"printed"`` or the ``"filled_in"`` values."""
    return bundled_toml(f"shop/{name}")


_PRINTED = read_values("printed")
_FILLED_IN = read_values("filled_in")
_PAGES = _FILLED_IN["pages"]
_RULES = pd.DataFrame(_PRINTED["table_3"]).set_index(["body", "head"])
_COUNT = _RULES["count"]
# The visits that hold a page are its rules' counts, divided by their confidences.
_TOTALS = _RULES.groupby("body").sum()
_VISITS = round(100 * _TOTALS["count"] / _TOTALS["confidence"])


def load_shop(*, scale: float = 1.0, seed: int = 2023) -> Loaded:
    """One timed visit per visitor, for ``scale`` times the paper's 22,527 visitors."""
    if not 0.01 <= scale <= MAX_SCALE:
        raise ValueError(f"The shop's scale lies between 0.01 and {MAX_SCALE}; got {scale!r}.")
    rng = np.random.default_rng(seed)
    seen = _pages_seen(scale, rng)
    views = _views(seen, scale, rng)
    codes = _in_order(views, rng)
    offsets = np.cumsum([0, *views.sum(axis=1)])
    stays, covariates = _times(offsets, rng)
    sessions = Sequences(codes, offsets, _PAGES, covariates=covariates, stays=stays)
    source = with_size("simulated shop", scale)
    return Loaded(sessions, source, covariates=[], notes=[], area_map=None)


def _quotas(page: str, seen: pd.DataFrame) -> list[tuple[Any, float]]:
    """Groups of visitors, and how many of each see a page according to Tables 3 and 4."""
    both, freeze_only, pay_only, _ = _PRINTED["table_4"]["counts"]
    match page:
        case "catalog":
            return [(seen.index, _VISITS[page])]
        case "program" | "product":
            before = "catalog" if page == "program" else "program"
            after = _COUNT[before, page]
            return [(seen[before], after), (~seen[before], _VISITS[page] - after)]
        case "p_info":
            after = _COUNT["program", page]
            rest = _COUNT["product", page] - after
            return [
                (seen.program, 0),
                (seen.program & seen["product"], after),
                (~seen.program & seen["product"], rest),
            ]
        case "freeze":
            return [(seen.index, both + freeze_only)]
        case "pay_req":
            return [(seen.freeze, both), (~seen.freeze, pay_only)]
    return []


def _keenest(appeal: NDArray, number: float) -> NDArray[np.bool_]:
    """Whether each visitor is among the ``number`` with the highest appeal."""
    return (-appeal).argsort().argsort() < round(number)


def _pages_seen(scale: float, rng: np.random.Generator) -> pd.DataFrame:
    """Visitors by pages: each page is a logistic regression on earlier ones, held to its quotas."""
    n = round(scale * _PRINTED["visitors"])
    seen = pd.DataFrame(False, range(n), list(_PAGES))
    for page, values in _PAGES.items():
        appeal = rng.logistic(logit(values.get("chance", 0.5)), size=n)
        for earlier, ratio in values.get("odds", {}).items():
            appeal += np.log(ratio) * seen[earlier].to_numpy()
        sees = appeal > 0
        for group, number in _quotas(page, seen):
            sees[group] = _keenest(appeal[group], scale * number)
        seen[page] = sees
    landing = np.where(seen.any(axis=1), "", rng.choice(_FILLED_IN["landing"], n))
    for page in _FILLED_IN["landing"]:
        seen[page] |= landing == page
    return seen


def _views(
    seen: pd.DataFrame,
    scale: float,
    rng: np.random.Generator,
) -> NDArray[np.int64]:
    """(visitors, pages) clicks. Those beyond a first view go mostly to the patient visitors."""
    views = np.array(seen, np.int64)
    patience = rng.exponential(size=len(seen))
    again = [values.get("again", 0.1) for values in _PAGES.values()]
    weights = views * np.outer(patience, again)
    # The rule product → product fixes how many view that page more than once.
    product = list(seen).index("product")
    viewers = seen["product"]
    returns = _keenest(rng.random(len(seen))[viewers], scale * _COUNT["product", "product"])
    views[viewers, product] += returns
    weights[viewers, product] *= returns
    further = round(scale * _PRINTED["clicks"]) - views.sum()
    return views + rng.multinomial(further, weights.ravel() / weights.sum()).reshape(views.shape)


def _in_order(views: NDArray, rng: np.random.Generator) -> NDArray:
    """The page of every click. First views keep the order of the pages; the others follow later."""
    visitor, page = np.nonzero(views)
    first_view = np.repeat(np.arange(len(page)), views[visitor, page])
    is_return = np.diff(first_view, prepend=-1) == 0
    place = first_view + is_return * rng.exponential(_FILLED_IN["return_after"], len(first_view))
    return page[first_view[np.lexsort([place, visitor[first_view]])]]


def _times(offsets: NDArray, rng: np.random.Generator) -> tuple[NDArray, pd.DataFrame]:
    """Seconds on each page, unknown for a visit's last; and each visit's start and duration."""
    n = len(offsets) - 1
    stays = rng.geometric(1 / _FILLED_IN["seconds_per_click"], offsets[-1]).astype(float)
    stays[offsets[1:] - 1] = np.nan
    seconds = np.sort(rng.integers(_FILLED_IN["days"] * _DAY, size=n))
    start = pd.Timestamp(_FILLED_IN["first_day"]) + pd.to_timedelta(seconds, unit="s")
    duration = np.add.reduceat(np.nan_to_num(stays), offsets[:-1])
    visitors = pd.RangeIndex(1, n + 1, name="visit")
    return stays, pd.DataFrame({"start": start, "duration": duration}, visitors)
