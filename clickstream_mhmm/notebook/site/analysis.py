"""A finished analysis: the data, the chosen fit, and the files that they are saved as."""

import html
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path

import pandas as pd

from ...models.fit.results import Fit
from ...models.fit.selection import DEFAULT_CRITERION
from ...models.fit.verdict import Selection
from ...models.mixture.model import Mixture
from ...models.placement import MIN_CLICKS, Placement, place_sessions
from ...models.profiles.describing import Profile, profiles_of
from ...sequences import Sequences, Symbol
from ...support.checks import check_whole
from ...support.escaping import plain_html
from ...support.results_folder import ANALYSIS_FILES
from ...weblog.areas import AreaMap
from ...weblog.loading import Loaded
from ..markup import page_html
from ..outputs import Outputs
from ..record import saving
from ..tables import write_csv
from . import report, report_checks
from .settings import SETTINGS, Settings

MIN_SESSIONS = 50


def sessions_to_fit(data: Loaded, min_clicks: int = MIN_CLICKS, exits: bool = False) -> Sequences:
    """The sessions that shape the profiles. Data in which any profiles would be noise is refused.

    A model of leaving must see the short sessions too, or it would learn that nobody leaves early.
    """
    sessions = data.sessions.with_length(check_whole("min_clicks", min_clicks))
    if (n := sessions.weights[sessions.lengths > 1].sum()) < MIN_SESSIONS:
        raise ValueError(
            f"Too little data: {data.source} has {n:,.0f} sessions of {max(2, min_clicks)} clicks "
            f"or more, and profiles need at least {MIN_SESSIONS}. Give a longer period."
        )
    if (sessions.symbol_counts() > 0).sum() < 2:
        raise ValueError(
            f"Every click of {data.source} is in one area, so all visits look alike. Divide the "
            "site with a rules file (--areas), or name another column of a table (--page)."
        )
    return data.sessions if exits else sessions


def placed_table(data: Loaded, placement: Placement) -> pd.DataFrame:
    """What ``sessions.csv`` holds: every session, with its group and each cluster's probability."""
    return data.table.assign(**{name: column.array for name, column in placement.table.items()})


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """Every session of ``data`` under ``fit``, which came from ``choice`` or was picked by hand.

    Sessions of fewer than ``min_clicks`` clicks are a group of their own. ``goal`` is an area.
    """

    data: Loaded
    fit: Fit
    choice: Selection | None = None
    goal: Symbol | None = None
    min_clicks: int = MIN_CLICKS
    seed: int = 0

    @cached_property
    def _unnamed(self) -> Placement:
        return place_sessions(self.fit.model, self.data.sessions, self.min_clicks)

    @cached_property
    def profiles(self) -> list[Profile]:
        """Each cluster, described by the sessions that are assigned to it."""
        rows = self.data.sessions.lengths >= self.min_clicks
        covariates = self.data.covariates
        sessions = self.data.sessions[rows]
        posterior = self._unnamed.probabilities[rows]
        return profiles_of(self.fit.model, sessions, posterior, covariates, assigned=True)

    @cached_property
    def placement(self) -> Placement:
        return replace(self._unnamed, names=tuple(one.name for one in self.profiles))

    @cached_property
    def model(self) -> Mixture:
        """The model with the profiles' names."""
        return self.fit.model.renamed(clusters=self.placement.names)

    @cached_property
    def area_map(self) -> AreaMap | None:
        """The rules that were used or, for a table's own labels, rules in which to name them."""
        return self.data.area_map or AreaMap.of_labels(self.data.sessions.symbol_counts())

    @cached_property
    def report(self) -> str:
        """The report as one page of HTML. A section that fails says so, and the others stand."""
        data = self.data
        fit = self.fit
        choice = self.choice
        placed = self.placement
        resample = cache(partial(report_checks.Resampled.of, fit, self.seed))
        n_dissolving = 0
        if fit.model.n_clusters > 1:
            with suppress(Exception):  # its own section tries again, and reports the failure
                dissolves = resample().overlap < report_checks.DISSOLVES
                n_dissolving = int(dissolves[placed.totals()[:-1] > 0].sum())
        sections = {"Overview": report.overview(data, placed, choice, n_dissolving)}
        sections["Do profiles predict better?"] = report_checks.prediction(fit, choice, self.seed)
        if fit.model.n_clusters > 1:
            sections["Do they come back?"] = report_checks.stability(fit, placed, resample)
        if self.goal is not None:
            sections["Who reaches the goal"] = report.goal_section(placed, self.goal)
        sections |= {
            "The profiles": report.cards(placed, self.profiles, data.covariates),
            "How the model was chosen": report_checks.verdict(fit, choice, placed),
            "From one click to the next": report.moves(self.model, placed),
            "Areas that are seen together": report.seen_together(data.sessions),
            "How the data was prepared": report_checks.preparation(data, self.area_map),
        }
        body = "".join(_section(title, parts) for title, parts in sections.items())
        return page_html("Visitor profiles", f"<h1>Visitor profiles</h1>{body}")

    def save(self, folder: str | Path | Outputs) -> None:
        """Write the folder that ``analyze`` writes. No file of the user's is replaced."""
        if isinstance(folder, Outputs):
            return self._write(folder.path)
        with saving(folder, self.data.paths, self.data.options, ANALYSIS_FILES) as out:
            return self._write(out.draft.joinpath)

    def _write(self, path: Callable[[str], Path]) -> None:
        write_csv(placed_table(self.data, self.placement), path("sessions.csv"))
        self.fit.model.save(path("model.json"))  # so that its predict gives the column cluster
        criterion = self.choice.criterion if self.choice else DEFAULT_CRITERION
        settings = Settings.of(self.data, self.fit, self.placement, self.goal, criterion, self.seed)
        settings.save(path(SETTINGS))
        if self.area_map:
            self.area_map.save(path("areas_used.toml"))
        path("report.html").write_text(self.report, encoding="utf-8")

    def _repr_html_(self) -> str:
        page = self.report.replace("<head>", '<head><base href="about:srcdoc">')  # for its links
        size = "width:100%;height:80vh;border:0"
        return f'<iframe sandbox style="{size}" srcdoc="{html.escape(page)}"></iframe>'


def _section(title: str, parts: Iterator[str]) -> str:
    shown: list[str] = []
    try:
        shown.extend(parts)
    except Exception as error:  # whatever the cause, it must not cost a finished fit
        words = f"“{title}” could not be completed: {str(error) or type(error).__name__}"
        sys.stderr.write(f"Note: {words}\n")
        shown.append(f'<p class="caution">{plain_html(words)}</p>')
    return f"<section><h2>{title}</h2>{''.join(shown)}</section>"
