"""Our results beside those that the thesis prints, laid out as it lays them out."""

from typing import Any

import numpy as np
import pandas as pd

from ..explore.rules import association_rules
from ..models.mixture.model import Mixture
from ..sequences import Sequences
from ..support.agreement import matching
from ..support.bundled import bundled_toml
from .scoring import PRINTED_CRITERIA
from .site import Truth

_SHARE = "share of sessions"
_MEASURES = ["support", "confidence", "lift"]


def printed_results() -> dict[str, Any]:
    """What chapter 5 reports of its private data. The stand-in is built from none of it."""
    return bundled_toml("case_study_results")


def shares_beside_printed(name: str, here: pd.Series) -> str:
    """A sentence of the shares that are printed under a name, each beside ours."""
    printed = printed_results()[name].items()
    return ", ".join(f"{a} {here[a]:.1%} (printed: {100 * p:g}%)" for a, p in printed) + "."


def side_by_side(printed: pd.DataFrame, here: pd.DataFrame) -> pd.DataFrame:
    """Each printed column, followed by ours."""
    sides = {"printed": printed, "here": here}
    return pd.concat(
        {f"{name} {side}": table[name] for name in printed for side, table in sides.items()},
        axis=1,
    )


def _beside_by_criterion(*sides: pd.Series) -> pd.DataFrame:
    return side_by_side(*(side.unstack("criterion")[PRINTED_CRITERIA] for side in sides))


def success_table(cells: pd.DataFrame) -> pd.DataFrame:
    """Tables 4.3 and 4.5, from ``monte_carlo_rates``: rate (standard error), the best starred."""
    cells = cells.dropna(subset="printed_success")

    def texts(column: str) -> pd.Series:
        rate = cells[column]
        brackets = cells[f"{column}_se"].map(" ({:.3f})".format).replace(" (nan)", "")
        best = rate.groupby(level=cells.index.names[:-1]).transform("max")
        star = np.where((rate == best) & (rate > 0), "*", "")
        return rate.map("{:.2f}".format) + star + brackets

    return _beside_by_criterion(texts("printed_success"), texts("ten_right_K"))


def misses_table(cells: pd.DataFrame) -> pd.DataFrame:
    """Tables 4.4 and 4.6: for each cell a row of underestimates (U), and one of overestimates."""
    texts = cells.map("{:.2f}".format)
    parts = {
        letter: _beside_by_criterion(texts[f"printed_{miss}"], texts[f"ten_{miss}"])
        for letter, miss in (("U", "under"), ("O", "over"))
    }
    return pd.concat(parts, axis=1, names=["miss"]).stack("miss")


def rules_table(rules: pd.DataFrame) -> pd.DataFrame:
    """Association rules with their antecedent as text."""
    antecedents = [", ".join(sorted(map(str, body))) for body in rules.antecedent]
    return rules[["antecedent", "consequent", *_MEASURES]].assign(antecedent=antecedents)


def rules_beside_printed(sessions: Sequences, found: pd.DataFrame, area: str) -> pd.DataFrame:
    """Tables 5.2 and 5.3: every printed rule, however rare here, then the others ``found``."""
    printed = pd.DataFrame(printed_results()["rules"][area], _MEASURES).T
    every = rules_table(association_rules(sessions, 1 / len(sessions), 0, consequent=area))
    rows = printed.index.union(rules_table(found).antecedent, sort=False)
    here = every.set_index("antecedent").reindex(rows)
    table = pd.DataFrame({"antecedent": rows, "consequent": area}, rows)
    for name in _MEASURES:
        table[f"printed {name}"] = printed[name]
        table[name] = here[name]
    return table.reset_index(drop=True)


def chains_beside_printed(model: Mixture, sessions: Sequences) -> pd.DataFrame:
    """The probabilities that section 5.3.1 gives for its chains, beside those of our nearest.

    Chains are paired one to one by the least mean difference in these probabilities. Their
    shares, which are shown too, play no part in it. A printed chain that is left over is beside
    the cluster "none".
    """
    shares = np.average(model.predict_proba(sessions), 0, sessions.weights)
    ours = [
        _by_name(shares[k], initial.to_dict(), moves.to_dict("index"))
        for k, (initial, moves, _) in enumerate(map(model.tables, model.clusters))
    ]
    theirs = [_by_name(**chain) for chain in printed_results()["chain"]]
    gaps = [[(chain - own).drop(_SHARE).abs().mean() for own in ours] for chain in theirs]
    partners = dict(zip(*matching(gaps), strict=True))
    tables = {}
    for i, chain in enumerate(theirs):
        here = ours[partners[i]] if i in partners else np.nan
        tables[i + 1, partners.get(i, "none")] = chain.to_frame("printed").assign(here=here)
    table = pd.concat(tables, names=["thesis's chain", "our cluster", "probability"])
    return table.assign(difference=table.here - table.printed)


def _by_name(share: float, initial: dict[str, float], transition: dict[str, Any]) -> pd.Series:
    """A chain's probabilities, under the names that the table gives them."""
    starts = {f"start in {area}": p for area, p in initial.items()}
    moves = {f"{a} → {b}": p for a, row in transition.items() for b, p in row.items()}
    return pd.Series({_SHARE: share} | starts | moves)


def with_thesis_names(model: Mixture, sessions: Sequences, truth: Truth) -> Mixture:
    """The model with the thesis's number and name on each cluster that is one of its profiles.

    A cluster is a profile of the stand-in's ``truth`` if each holds most sessions of the other.
    """
    shared = pd.crosstab(model.predict(sessions), truth.cluster)
    names = [model.cluster_name(k) for k in model.clusters]
    for (k, j), n in shared.stack().items():
        if 2 * n > max(shared.loc[k].sum(), shared[j].sum()):
            names[k] = f"Thesis {truth.numbers[j]}: {truth.names[j]}"
    return model.renamed(names)
