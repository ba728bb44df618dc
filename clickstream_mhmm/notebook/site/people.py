"""What a report says of people and not of sessions: types of visitor, and known groups."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ...explore.groups import compare_groups
from ...models.fit.results import Fit
from ...models.profiles.contrasts import percent
from ...models.profiles.types import VisitorTypes, visitor_types
from ...models.profiles.visitors import sample_of
from ...sequences import Sequences

LEAST_RETURNING = 30
_MOST_SESSIONS = 50_000  # that are permuted; more are sampled
LEVEL = 0.05  # the chance of any false finding, over all covariates


def types_of(fit: Fit, seed: int) -> VisitorTypes | None:
    """The types of visitor, if there are several profiles and enough visitors return."""
    visitors = fit.sessions.visitors
    n_returning = 0 if visitors is None else (np.bincount(visitors) > 1).sum()
    if fit.model.n_clusters == 1 or n_returning < LEAST_RETURNING:
        return None
    return visitor_types(fit, random_state=seed)


def mixes(types: VisitorTypes) -> pd.DataFrame:
    """Each cluster's chance in each type, under a heading with the type's share."""
    return types.mix.T.rename(columns=lambda one: f"Type {one}: {percent(types.shares[one])}")


def visitors_table(types: VisitorTypes) -> pd.DataFrame:
    """What ``visitors.csv`` holds: each visitor's fitted sessions, type and probabilities."""
    chances = types.predict_proba()
    columns = {
        "sessions": types.sessions.covariates["visitor"].value_counts(),
        "type": chances.idxmax(axis=1),
        "probability": chances.max(axis=1),
    }
    table = pd.DataFrame(columns, chances.index).join(chances.add_prefix("probability "))
    return table.round(4).reset_index()


def known_groups(sessions: Sequences, covariates: list[str], seed: int) -> Iterator[dict[str, Any]]:
    """For each covariate with groups, whether they ``differ``, and the ``clearest`` ways."""
    tested = sample_of(sessions) if len(sessions) > _MOST_SESSIONS else sessions
    level = LEVEL / len(covariates)
    for name in covariates:
        try:
            found = compare_groups(
                tested, name, n_permutations=round(10 / level), random_state=seed
            )
        except ValueError as error:  # such as for want of two groups of five visitors
            yield {"name": name, "refusal": error}
            continue
        yield {
            "name": name,
            "test": found,
            "differ": found.p_value < level,
            "clearest": found.differences[found.differences.p_value < level].head(5),
            "is_sample": tested is not sessions,
        }
