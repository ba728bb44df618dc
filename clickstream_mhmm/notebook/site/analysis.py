"""A finished analysis: the data, the chosen fit, and the files that they are saved as."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from ...models.fit.finalists import Assessment
from ...models.fit.results import Fit
from ...models.fit.selection import DEFAULT_CRITERION, assess
from ...models.fit.verdict import Selection
from ...models.mixture.model import Mixture
from ...models.placement import MIN_CLICKS, Placement, place_sessions
from ...models.profiles.describing import Profile, profiles_of
from ...models.profiles.types import VisitorTypes
from ...sequences import Sequences, Symbol
from ...support.checks import check_whole
from ...support.notes import Option, Refusal
from ...support.results_folder import ANALYSIS_FILES, ResultsFolder, outside_draft
from ...support.templating import part
from ...weblog.areas import AreaMap
from ...weblog.loading import Loaded
from ...weblog.recipe import AREAS_FILE, RECIPE_FILE, Recipe
from ..outputs import Outputs
from ..record import saving
from ..tables import write_csv
from .pages import attempted, render
from .people import types_of, visitors_table
from .settings import (
    SETTINGS,
    Settings,
    beginnings,
    check_folder,
    clicks_of,
    findings,
    mark,
    n_lines,
    period,
)

MIN_SESSIONS = 50


def sessions_to_fit(
    data: Loaded, min_clicks: int = MIN_CLICKS, exits: bool = False, max_clicks: int = 0
) -> Sequences:
    """The sessions that shape the profiles. Data in which any profiles would be noise is refused.

    A model of leaving must see the short sessions too, or it would learn that nobody leaves early.
    Sessions of over ``max_clicks`` clicks are left out, unless that is 0.

    Examples
    --------
    >>> import pandas as pd
    >>> import clickstream_mhmm as cm
    >>> from clickstream_mhmm.notebook import sessions_to_fit
    >>> data = cm.load_sessions(pd.DataFrame({"sequence": ["home > shop"] * 60 + ["home"] * 40}))
    >>> len(sessions_to_fit(data)), len(sessions_to_fit(data, exits=True))
    (60, 100)
    """
    sessions = data.sessions.with_length(check_whole("min_clicks", min_clicks), max_clicks)
    if (n := sessions.weights[sessions.lengths > 1].sum()) < MIN_SESSIONS:
        raise ValueError(
            f"Too little data: {data.source} has {n:,.0f} sessions of {max(2, min_clicks)} clicks "
            f"or more, and profiles need at least {MIN_SESSIONS}. Give a longer period."
        )
    if (sessions.symbol_counts() > 0).sum() < 2:
        raise Refusal(
            f"Every click of {data.source} is in one area, so all visits look alike. Divide the "
            "site with a rules file (",
            Option("areas"),
            "), or name another column of a table (",
            Option("page"),
            ").",
        )
    return data.sessions.with_length(1, max_clicks) if exits else sessions


def fit_to_show(choice: Selection) -> Fit:
    """The choice or, where that is one population, the best firm split of the family asked for."""
    n_clusters, family = choice.asked
    if n_clusters or choice.best.model.n_clusters > 1 or not (segments := choice.segments):
        return choice.best
    return segments if segments.model.family.name.startswith(family or "") else choice.best


def placed_table(data: Loaded, placement: Placement) -> pd.DataFrame:
    """What ``sessions.csv`` holds: every session, with its group and each cluster's probability."""
    return data.table.assign(**placement.table)


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """Every session of ``data`` under ``fit``, which ``choice`` chose or was picked by hand.

    Sessions of fewer than ``min_clicks`` clicks are a group of their own. ``goal`` is an area.
    ``max_clicks`` is the limit under which the sessions were fitted, which Open restores.

    Examples
    --------
    >>> import pandas as pd
    >>> import clickstream_mhmm as cm
    >>> from clickstream_mhmm.notebook import Analysis, sessions_to_fit
    >>> paths = ["shop > cart > shop"] * 60 + ["blog > news > blog"] * 30 + ["blog"] * 10
    >>> data = cm.load_sessions(pd.DataFrame({"sequence": paths}))
    >>> analysis = Analysis(data, cm.fit_mhmm(sessions_to_fit(data), (1, 1)), goal="cart")
    >>> analysis.placement.sizes["share"].tolist()
    [0.6, 0.3, 0.1]
    >>> analysis.save("shop_report")
    """

    data: Loaded
    fit: Fit
    choice: Selection | None = None
    goal: Symbol | None = None
    min_clicks: int = MIN_CLICKS
    seed: int = 0
    max_clicks: int = 0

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
    def chosen_by(self) -> Selection | None:
        """The ``choice``, unless the fit was picked from it by hand."""
        choice = self.choice
        return (
            choice
            if choice and self.fit.key in (choice.best.key, fit_to_show(choice).key)
            else None
        )

    @property
    def are_segments(self) -> bool:
        """Whether the fit divides visitors who, by the choice, are one population."""
        return self.fit.model.n_clusters > 1 and bool(
            self.chosen_by and not self.chosen_by.has_groups
        )

    @property
    def noun(self) -> str:
        """What the report calls a cluster."""
        return "segment" if self.are_segments else "profile"

    @cached_property
    def assessment(self) -> Assessment:
        """The fit's held-out gains and firmness, from the folds and resamples of any choice."""
        return self.choice.assess(self.fit) if self.choice else assess(self.fit, self.seed)

    @cached_property
    def firmness(self) -> str:
        """The count of firm profiles in its one wording, which ``score`` repeats."""
        if self.fit.model.n_clusters > 1:
            with suppress(Exception):  # the report's own section tries again, and says what failed
                is_firm = self.assessment.is_firm[self.placement.totals()[:-1] > 0]
                count = f"{is_firm.sum()} of {len(is_firm)}"
                return f"{self.noun.title()}s that come back in resamples: {count}."
        return ""

    @cached_property
    def types(self) -> VisitorTypes | None:
        """The types of visitor, where enough visitors return."""
        return attempted("Types of visitor", lambda: types_of(self.fit, self.seed))[0]

    @cached_property
    def area_map(self) -> AreaMap | None:
        """The rules that were used or, for a table's own labels, rules in which to name them."""
        return self.data.area_map or AreaMap.of_labels(self.data.sessions.symbol_counts())

    @property
    def areas(self) -> pd.DataFrame:
        """Each area with its ``page views`` and any rules, the commonest first."""
        counts = self.data.sessions.symbol_counts().to_frame("page views").rename_axis("area")
        table = self.area_map.table.drop(columns="share") if self.area_map else counts
        return table.sort_values("page views", ascending=False, kind="stable")

    @cached_property
    def report(self) -> str:
        """The report as one page of HTML. A section that fails says so, and the others stand."""
        return render("report.html", analysis=self)

    def save(self, folder: str | Path | Outputs) -> None:
        """Write the folder that ``analyze`` writes.

        It replaces no file of the user's, and no analysis of other data.
        """
        if isinstance(folder, Outputs):
            with folder.saving() as draft:
                self._write(draft)
        else:
            with saving(folder, self.data.paths, ANALYSIS_FILES) as out:
                self._write(out.draft)

    def _write(self, draft: Path) -> None:
        recipe = self.data.recipe
        file = outside_draft(draft / RECIPE_FILE)
        check_folder(file.parent, self.data)
        write_csv(placed_table(self.data, self.placement), draft / "sessions.csv")
        if self.types:
            write_csv(visitors_table(self.types), draft / "visitors.csv")
        self.fit.model.save(draft / "model.json")  # so that its predict gives the column cluster
        text = json.dumps(self._settings()._asdict(), indent=1, ensure_ascii=False, default=list)
        (draft / SETTINGS).write_text(text + "\n", encoding="utf-8")
        (draft / "report.html").write_text(self.report, encoding="utf-8")
        if self.area_map:
            self.area_map.save(draft / AREAS_FILE)
        # A recipe that the user edited, and that was applied as it stands, needs no copy.
        as_used = {name: getattr(recipe, name) for name in ("areas", "goal", "identifiers")}
        with suppress(ValueError, OSError):
            if (
                ResultsFolder(file.parent).is_users(RECIPE_FILE)
                and Recipe.read(file, **as_used) == recipe
            ):
                return
        recipe.save(draft / RECIPE_FILE, AREAS_FILE)

    def _settings(self) -> Settings:
        data = self.data
        longest = int(self.fit.sessions.lengths.max())
        found = findings(self.placement, self.goal)
        return Settings(
            format=2,
            logs=data.paths,
            reading={"recipe": RECIPE_FILE, "areas": getattr(data.area_map, "rules", "path")},
            goal=self.goal,
            min_clicks=self.min_clicks,
            max_clicks=self.max_clicks or (longest if longest < data.sessions.lengths.max() else 0),
            criterion=self.choice.criterion if self.choice else DEFAULT_CRITERION,
            seed=self.seed,
            names=self.placement.names,
            period=period(data),
            clicks=clicks_of(data),
            n_fitted=self.fit.sessions.n_observed,
            findings={name: rates.to_dict("index") for name, rates in found.items()},
            firmness=self.firmness,
            identifiers=data.recipe.identifiers,
            marks=list(map(mark, beginnings(data))),
            n_lines=n_lines(data),
        )

    def _repr_html_(self) -> str:
        return part("framed", self.report)
