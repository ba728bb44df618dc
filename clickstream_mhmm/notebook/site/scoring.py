"""Reading new data as a saved analysis did, and placing it in that analysis's profiles."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...models.mixture.model import load_model
from ...models.placement import place_sessions
from ...sequences import Sequences, Symbol
from ...support.results_folder import ResultsFolder
from ...support.words import counted, listed
from ...weblog.areas import NO_MATCH, OTHER
from ...weblog.files import Source
from ...weblog.loading import UNUSED_COVARIATE, load_sessions
from ...weblog.recipe import LOGS, TABLES, options_for, taking
from .analysis import MIN_SESSIONS
from .comparison import Scored
from .drift import check_fit, in_known_labels, softened
from .settings import Settings, clicks_of


def _new_labels(kind: str, sessions: Sequences, known: tuple[Symbol, ...]) -> list[str]:
    clicks = sessions.symbol_counts().rename(str).sort_values(ascending=False)
    if (new := clicks[clicks > 0].drop(list(map(str, known)), errors="ignore")).empty:
        return []
    return [
        f"{counted(new.sum(), 'click')} ({new.sum() / clicks.sum():.1%}) had {kind} that the model "
        f"does not know: {listed(new.index, 5)}. It takes them as "
        f"{OTHER if OTHER in known else 'not observed'}."
    ]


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
    """
    folder = Path(analysis).expanduser()
    saved = Settings.read(folder)
    model = load_model(folder / "model.json")
    if "model.json" in (files := ResultsFolder(folder)).files and files.is_users("model.json"):
        raise ValueError(f"{folder / 'model.json'} is not the one of the analysis. Analyze again.")
    data = load_sessions(source, recipe=saved.recipe(folder), progress=progress, **options)
    sessions = in_known_labels(model, data.sessions, OTHER)
    with warnings.catch_warnings(record=True, action="always") as caught:
        placement = place_sessions(softened(model, 1e-12), sessions, saved.min_clicks)
    notes = list(dict.fromkeys(str(warning.message) for warning in caught or ()))
    longer = sessions.with_length(saved.min_clicks)
    check = None
    seen = [longer, *map(longer.channel, model.channels)]
    if longer.weights.sum() >= MIN_SESSIONS and all(one.n_observed for one in seen):
        check = check_fit(model, sessions if model.exits else longer, saved.n_fitted, saved.seed)
    notes += _new_labels("pages", data.sessions, model.symbols)
    clicks = clicks_of(data)
    if OTHER in clicks and OTHER in model.symbols:
        now, then = (one[OTHER] / sum(one.values()) for one in (clicks, saved.clicks))
        notes.append(
            f"Pages in no other area, new ones among them, count as {OTHER}: "
            f"{counted(clicks[OTHER], 'click')}, or {now:.1%} against {then:.1%} before."
        )
    for name, symbols in model.channel_symbols.items():
        notes += _new_labels(f"labels of {name}", data.sessions.channel(name), symbols)
    hidden = (UNUSED_COVARIATE, NO_MATCH)
    notes += [note for note in data.notes if getattr(note, "kind", "") not in hidden]
    notes += data.outsize
    scored = Scored(saved, data, replace(placement, names=tuple(saved.names)), check, notes)
    if out is not None:
        scored.save(out)
    return scored
