"""The numbers of the choice, as the report shows them. Nothing here fits or scores a model."""

import numpy as np
import pandas as pd

from ...models.fit.results import Fit
from ...models.fit.verdict import Selection
from ...models.refitting import Gain, Z


def as_change(gain: Gain) -> np.ndarray:
    """A gain as a change in the chance given to a click, then the ends of its 95% interval."""
    return np.expm1(gain.mean + np.array([0, -Z, Z]) * gain.error)


def finalists(choice: Selection, shown: Fit) -> pd.DataFrame:
    """The choice's own table, with each model's ``gain`` over the best firm one."""
    table = choice.finalists
    model = shown.model
    size = model.family.name, tuple(sorted(model.n_states))
    return table.assign(
        gain=list(map(Gain, -table["behind"], table["standard_error"])),
        is_shown=[one == size for one in zip(table["family"], table["n_states"], strict=True)],
    )
