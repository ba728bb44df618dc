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

Mask = NDArray[np.bool_]


def read_values(name: str) -> dict[str, Any]:
    """The ``"printed"`` or the ``"filled_in"`` values."""
    return bundled_toml(f"shop/{name}")


def load_shop(*, scale: float = 1.0, seed: int = 2023) -> Loaded:
    """One timed visit per visitor, for ``scale`` times the paper's 22,527 visitors."""
    if not 0.01 <= scale <= MAX_SCALE:
        raise ValueError(f"The shop's scale lies between 0.01 and {MAX_SCALE}; got {scale!r}.")
    printed = read_values("printed")
    filled_in = read_values("filled_in")
    rng = np.random.default_rng(seed)
    seen = _pages_seen(printed, filled_in, scale, rng)
    views = _views(seen, printed, filled_in, scale, rng)
    codes = _in_order(views, filled_in["return_after"], rng)
    offsets = np.cumsum([0, *views.sum(axis=1)])
    stays, covariates = _times(offsets, filled_in, rng)
    sessions = Sequences(codes, offsets, list(seen), covariates=covariates, stays=stays)
    source = with_size("simulated shop", scale)
    return Loaded(sessions, source, covariates=[], notes=[], area_map=None)


def _rule_counts(printed: dict[str, Any]) -> dict[tuple[str, str], int]:
    return {(rule["body"], rule["head"]): rule["count"] for rule in printed["table_3"]}


def _quotas(page: str, seen: pd.DataFrame, printed: dict[str, Any]) -> list[tuple[Mask, int]]:
    """Groups of visitors, and how many of each see a page according to Tables 3 and 4."""
    count = _rule_counts(printed)
    both, freeze_only, pay_only, _ = printed["table_4"]["counts"]
    everyone = np.ones(len(seen), dtype=bool)
    catalog, program, product, freeze = (
        seen[name].to_numpy() for name in ("catalog", "program", "product", "freeze")
    )

    def visits(body: str) -> int:
        """The visits that hold a page: its rules' counts, divided by their confidences."""
        rules = pd.DataFrame(printed["table_3"]).set_index("body").loc[[body]]
        return round(100 * rules["count"].sum() / rules["confidence"].sum())

    match page:
        case "catalog":
            return [(everyone, visits(page))]
        case "program":
            after = count["catalog", page]
            return [(catalog, after), (~catalog, visits(page) - after)]
        case "product":
            after = count["program", page]
            return [(program, after), (~program, visits(page) - after)]
        case "p_info":
            after = count["program", page]
            rest = count["product", page] - after
            return [(program & product, after), (program & ~product, 0), (~program & product, rest)]
        case "freeze":
            return [(everyone, both + freeze_only)]
        case "pay_req":
            return [(freeze, both), (~freeze, pay_only)]
    return []


def _keenest(appeal: NDArray, group: Mask, number: float) -> Mask:
    """For each member of a group, whether it is among the ``number`` with the highest appeal."""
    return (-appeal[group]).argsort().argsort() < round(number)


def _pages_seen(
    printed: dict[str, Any], filled_in: dict[str, Any], scale: float, rng: np.random.Generator
) -> pd.DataFrame:
    """Visitors by pages: each page is a logistic regression on earlier ones, held to its quotas."""
    n = round(scale * printed["visitors"])
    seen = pd.DataFrame(False, index=range(n), columns=list(filled_in["pages"]))
    for page, values in filled_in["pages"].items():
        appeal = rng.logistic(logit(values.get("chance", 0.5)), size=n)
        for earlier, ratio in values.get("odds", {}).items():
            appeal += np.log(ratio) * seen[earlier].to_numpy()
        sees = appeal > 0
        for group, number in _quotas(page, seen, printed):
            sees[group] = _keenest(appeal, group, scale * number)
        seen[page] = sees
    landing = np.where(seen.any(axis="columns"), "", rng.choice(filled_in["landing"], n))
    for page in filled_in["landing"]:
        seen[page] |= landing == page
    return seen


def _views(
    seen: pd.DataFrame,
    printed: dict[str, Any],
    filled_in: dict[str, Any],
    scale: float,
    rng: np.random.Generator,
) -> NDArray[np.int64]:
    """(visitors, pages) clicks. Those beyond a first view go mostly to the patient visitors."""
    views = seen.to_numpy(dtype=np.int64, copy=True)
    patience = rng.exponential(size=len(seen))
    again = [values.get("again", 0.1) for values in filled_in["pages"].values()]
    weights = views * np.outer(patience, again)
    # The rule product → product fixes how many view that page more than once.
    product = list(seen).index("product")
    viewers = seen["product"].to_numpy()
    twice = scale * _rule_counts(printed)["product", "product"]
    returns = _keenest(rng.random(len(seen)), viewers, twice)
    views[viewers, product] += returns
    weights[viewers, product] *= returns
    further = round(scale * printed["clicks"]) - views.sum()
    return views + rng.multinomial(further, weights.ravel() / weights.sum()).reshape(views.shape)


def _in_order(views: NDArray, return_after: float, rng: np.random.Generator) -> NDArray:
    """The page of every click. First views keep the order of the pages; the others follow later."""
    visitor, page = np.nonzero(views)
    first_view = np.repeat(np.arange(len(page)), views[visitor, page])
    is_return = np.diff(first_view, prepend=-1) == 0
    place = first_view + is_return * rng.exponential(return_after, len(first_view))
    return page[first_view[np.lexsort([place, visitor[first_view]])]]


def _times(
    offsets: NDArray, filled_in: dict[str, Any], rng: np.random.Generator
) -> tuple[NDArray, pd.DataFrame]:
    """Seconds on each page, unknown for a visit's last; and each visit's start and duration."""
    n = len(offsets) - 1
    stays = rng.geometric(1 / filled_in["seconds_per_click"], offsets[-1]).astype(float)
    stays[offsets[1:] - 1] = np.nan
    seconds = np.sort(rng.integers(filled_in["days"] * _DAY, size=n))
    start = pd.Timestamp(filled_in["first_day"]) + pd.to_timedelta(seconds, unit="s")
    duration = np.add.reduceat(np.nan_to_num(stays), offsets[:-1])
    visitors = pd.RangeIndex(1, n + 1, name="visit")
    return stays, pd.DataFrame({"start": start, "duration": duration}, visitors)
