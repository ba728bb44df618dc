"""Reading new data as a saved analysis did, and placing it in that analysis's profiles."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...models.mixture.model import load_model
from ...models.placement import place_sessions
from ...support.results_folder import ResultsFolder
from ...support.words import counted
from ...weblog.areas import NO_MATCH, OTHER
from ...weblog.files import Source
from ...weblog.loading import UNUSED_COVARIATE, load_sessions
from ...weblog.recipe import LOGS, TABLES, options_for, taking
from .analysis import MIN_SESSIONS
from .comparison import Scored, moved
from .drift import check_fit, in_known_labels, softened
from .settings import Settings, clicks_of, findings


@taking(*(name for name in options_for(LOGS, TABLES) if name != "areas"))
def score(
    analysis: str | Path,
    source: Source,
    *,
    out: str | Path | None = None,
    progress: bool = False,
    **options: Any,
) -> Scored:
    """Apply the analysis in a folder, with its recipe and its areas, to new data.

    Parameters
    ----------
    out : a folder for sessions.csv and report.html. Without one, nothing is written.
    options : each replaces its entry of the recipe, such as ``keep="month=5"``.
    identifiers : keep the data's own session ids, addresses and user names in the table.

    Examples
    --------
    >>> import pandas as pd
    >>> import clickstream_mhmm as cm
    >>> from clickstream_mhmm.notebook import Analysis
    >>> def month(n_buyers):
    ...     paths = ["shop > cart"] * n_buyers + ["blog > shop > blog"] * (100 - n_buyers)
    ...     return pd.DataFrame({"sequence": paths})
    >>> march = cm.load_sessions(month(20))
    >>> Analysis(march, cm.fit_mmm(march.sessions, 1), goal="cart").save("march")
    >>> cm.score("march", month(50)).largest_move
    'The rate of reaching cart went from 20.0% to 50.0%.'
    """
    folder = Path(analysis).expanduser()
    saved = Settings.read(folder)
    model = load_model(folder / "model.json")
    if "model.json" in (files := ResultsFolder(folder)).files and files.is_users("model.json"):
        raise ValueError(f"{folder / 'model.json'} is not the one of the analysis. Analyze again.")
    data = load_sessions(source, recipe=saved.recipe(folder), progress=progress, **options)
    sessions, notes = in_known_labels(model, data.sessions)
    with warnings.catch_warnings(record=True, action="always") as caught:
        placement = place_sessions(softened(model, 1e-12), sessions, saved.min_clicks)
    placement = replace(placement, names=tuple(saved.names))
    notes += dict.fromkeys(str(warning.message) for warning in caught or ())
    longer = sessions.with_length(saved.min_clicks)
    check = None
    seen = [longer, *map(longer.channel, model.channels)]
    if longer.weights.sum() >= MIN_SESSIONS and all(one.n_observed for one in seen):
        check = check_fit(model, sessions if model.exits else longer, saved.n_fitted, saved.seed)
    clicks = clicks_of(data)
    if OTHER in clicks and OTHER in saved.clicks:
        now, then = (one[OTHER] / sum(one.values()) for one in (clicks, saved.clicks))
        notes.append(
            f"Pages in no other area, new ones among them, count as {OTHER}: "
            f"{counted(clicks[OTHER], 'click')}, or {now:.1%} against {then:.1%} before."
        )
    notes += [
        one for one in data.notes if getattr(one, "kind", "") not in (UNUSED_COVARIATE, NO_MATCH)
    ]
    notes += data.outsize
    moves = map(moved, saved.findings.values(), findings(placement, saved.goal).values())
    scored = Scored(saved, data, placement, check, notes, *moves)
    if out is not None:
        scored.save(out)
    return scored
