"""New data under a saved analysis: how its profiles have moved, and whether it still fits."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...models.mixture.model import load_model
from ...models.placement import EVERYONE, Placement, place_sessions
from ...models.profiles.contrasts import area_name
from ...sequences import Sequences, Symbol
from ...support.escaping import plain, plain_html
from ...support.results_folder import ResultsFolder
from ...support.words import counted, listed
from ...weblog.areas import NO_MATCH, OTHER
from ...weblog.files import Source
from ...weblog.filters import Conditions
from ...weblog.loading import UNUSED_COVARIATE, Loaded, load_sessions
from ..markup import funnel_html, page_html, prose, table_html
from ..record import saving
from ..tables import write_csv
from .analysis import MIN_SESSIONS, placed_table
from .charts import grid
from .drift import FitCheck, check_fit, in_known_labels, softened
from .settings import Settings, clicks_of, findings, period

_MOVES = "A change is in points, with its 95% interval, and bold where that leaves out zero."


@dataclass(frozen=True, eq=False, repr=False)
class Scored:
    """New sessions in the profiles of a saved analysis. Too few of them get no ``fit_check``."""

    saved: Settings
    data: Loaded
    placement: Placement
    fit_check: FitCheck | None
    notes: list[str]

    @property
    def table(self) -> pd.DataFrame:
        """One row per session, as in ``sessions.csv``."""
        return placed_table(self.data, self.placement)

    @cached_property
    def _moves(self) -> dict[str, pd.DataFrame]:
        now = findings(self.placement, self.saved.goal)
        then = self.saved.findings
        return {name: _moved(pd.DataFrame(then[name]).T, now[name]) for name in now}

    @property
    def shares(self) -> pd.DataFrame:
        """Each profile's share ``before`` and ``now``, and the ``change`` with its 95% interval."""
        return self._moves["shares"]

    @property
    def goal_rates(self) -> pd.DataFrame | None:
        """The same for the rate of reaching the goal, if the analysis had one."""
        return self._moves.get("goal")

    @property
    def verdict(self) -> str:
        """Whether the model still fits, in plain words."""
        sessions = self.placement.sessions
        check = self.fit_check
        if 2 * sessions.n_observed < self.data.sessions.n_observed:
            return "The model no longer fits: most clicks are on new pages. Run analyze again."
        if check is None:
            return "There is too little that the model knows here to tell whether it still fits."
        if not check.has_drifted:
            return "The model still fits."
        if check.still_fits:
            return "The model still fits in the main, but visits have changed."
        return "The model no longer fits: visits have changed. Run analyze again."

    def _body(self) -> str:
        n = self.placement.sizes["sessions"].sum()
        before = self.saved.period
        found = [f"**{self.verdict}**", _largest(self.shares)]
        goal = plain(area_name(self.saved.goal))
        if self.goal_rates is not None:
            overall = self.goal_rates.loc[EVERYONE]
            found.append(f"The rate of reaching {goal} went {_from_to(overall)}.")
        lead = prose(
            f"# How the profiles have moved\n\n{' '.join(found)}\n\n<small>Now: "
            f"{counted(n, 'session')} of {plain(period(self.data))}. "
            f"Before: {plain(before)}.</small>"
        )
        parts = [f'<section class="lead">{lead}</section>']
        parts += [prose(f"## Shares of the sessions\n\n{_MOVES}"), _moves_html(self.shares)]
        if self.goal_rates is not None:
            parts += [prose(f"## Reaching {goal}"), _moves_html(self.goal_rates)]
        parts.append(prose(f"## Does the model still fit?\n\n{self.verdict} {self._evidence()}"))
        clicks = {"before": self.saved.clicks, "now": clicks_of(self.data)}
        areas = pd.DataFrame(clicks).fillna(0).rename_axis("area").pipe(lambda n: n / n.sum())
        areas = areas.loc[abs(areas["now"] - areas["before"]).sort_values(ascending=False).index]
        parts.append(prose("## Areas\n\nShares of the clicks, the largest change first."))
        parts.append(table_html(areas.map("{:.1%}".format), max_rows=15))
        notes = "".join(f"\n- {plain(note)}" for note in self.notes)
        how = "Cleaning, columns, areas and session length are those of the analysis."
        parts.append(prose(f"## How the data was prepared\n\n{how}\n{notes}"))
        if self.data.funnel is not None:
            parts.append(funnel_html(self.data.funnel))
        return "\n".join(parts)

    def _evidence(self) -> str:
        if (check := self.fit_check) is None:
            return ""
        rival = (
            "one Markov chain for everyone" if len(self.saved.names) > 1 else "each area's share"
        )
        gains = np.expm1(np.array([check.saved, check.fresh]) - check.plain)
        saved, fresh = (f"{abs(g):.1%} {'more' if g >= 0 else 'less'}" for g in gains)
        return (
            f"\n\nThe yardstick is {rival}, fitted to the new data. The saved model gives a "
            f"typical new click {saved} probability than that, and a model of the same size that "
            f"is fitted afresh gives {fresh}. Each is scored on sessions that it has not seen. "
            f"Chance alone may put the fresh one {np.expm1(check.allowance):.1%} ahead."
        )

    def _repr_html_(self) -> str:
        return self._body()

    def save(self, folder: str | Path) -> None:
        """Write sessions.csv and report.html. No file of the user's is replaced."""
        with saving(
            folder, self.data.paths, self.data.options, ["sessions.csv", "report.html"]
        ) as out:
            if "model.json" in out.files:
                raise ValueError(f"{folder} holds an analysis, which would be lost. Name another.")
            write_csv(self.table, out.draft / "sessions.csv")
            page = page_html("How the profiles have moved", self._body())
            (out.draft / "report.html").write_text(page, encoding="utf-8")


def _moved(before: pd.DataFrame, now: pd.DataFrame) -> pd.DataFrame:
    """The difference of two rates, with Newcombe's interval from their own."""
    before, now = (table.loc[before.index.intersection(now.index)] for table in (before, now))
    change = now["rate"] - before["rate"]
    columns = {"sessions": now["sessions"], "before": before["rate"], "now": now["rate"]}
    return (
        pd.DataFrame(columns)
        .rename_axis("profile")
        .assign(
            change=change,
            lower=change - np.hypot(now["rate"] - now["lower"], before["upper"] - before["rate"]),
            upper=change + np.hypot(now["upper"] - now["rate"], before["rate"] - before["lower"]),
        )
    )


def _is_clear(moves: Any) -> Any:
    return (moves["lower"] > 0) | (moves["upper"] < 0)


def _from_to(move: pd.Series) -> str:
    doubt = "" if _is_clear(move) else ", which may be chance"
    return f"from {move['before']:.1%} to {move['now']:.1%}{doubt}"


def _largest(moves: pd.DataFrame) -> str:
    if (clear := moves[_is_clear(moves)]).empty:
        return "No share has clearly moved."
    name = clear["change"].abs().idxmax()
    return f"The share of “{plain(name)}” went {_from_to(clear.loc[name])}."


def _moves_html(moves: pd.DataFrame) -> str:
    moves = moves[(moves["sessions"] > 0) | (moves["before"] > 0)]
    rows = []
    for name, move in moves.iterrows():
        change, lower, upper = (f"{100 * move[part]:+.1f}" for part in ("change", "lower", "upper"))
        change = f"<b>{change}</b>" if _is_clear(move) else change
        change += f" <small>({lower}&nbsp;to&nbsp;{upper})</small>"
        rows.append([plain_html(name), f"{move['before']:.1%}", f"{move['now']:.1%}", change])
    return grid(["profile", "before", "now", "change"], rows)


def _new_labels(kind: str, sessions: Sequences, known: tuple[Symbol, ...]) -> list[str]:
    clicks = sessions.symbol_counts().rename(str).sort_values(ascending=False)
    if (new := clicks[clicks > 0].drop(list(map(str, known)), errors="ignore")).empty:
        return []
    return [
        f"{counted(new.sum(), 'click')} ({new.sum() / clicks.sum():.1%}) had {kind} that the model "
        f"does not know: {listed(new.index, 5)}. It takes them as "
        f"{OTHER if OTHER in known else 'not observed'}."
    ]


def score(
    analysis: str | Path,
    source: Source,
    *,
    out: str | Path | None = None,
    keep: Conditions = None,
    drop: Conditions = None,
    identifiers: bool = False,
    progress: bool = False,
) -> Scored:
    """Apply the analysis in a folder, with its cleaning, columns, areas and timeout, to new data.

    Parameters
    ----------
    out : a folder for sessions.csv and report.html. Without one, nothing is written.
    keep, drop : further filters, and those whose values were not saved as they may name people.
    identifiers : keep the data's own session ids, addresses and user names in the table.
    """
    folder = Path(analysis).expanduser()
    saved = Settings.read(folder)
    model = load_model(folder / "model.json")
    reading = saved.reading_with(keep, drop)
    if "model.json" in (files := ResultsFolder(folder)).files and files.is_users("model.json"):
        raise ValueError(f"{folder / 'model.json'} is not the one of the analysis. Analyze again.")
    data = load_sessions(source, identifiers=identifiers, progress=progress, **reading)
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
