"""Controls for reanalysis in Jupyter: change the data or the model, and see the fit at once."""

import shlex
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from IPython.display import display
from ipywidgets import (
    HTML,
    Box,
    Button,
    Checkbox,
    Dropdown,
    FloatText,
    IntSlider,
    IntText,
    Output,
    SelectMultiple,
    Tab,
    Text,
    VBox,
)

from ... import plots
from ...models import load_model
from ...models.criteria import CRITERIA
from ...models.fit.selection import DEFAULT_CRITERION
from ...support.finding import find_files
from ...support.notes import Option, worded
from ...support.results_folder import ResultsFolder
from ...weblog.areas import NO_MATCH
from ...weblog.cautions import LARGE_STEP
from ...weblog.loading import Loaded
from ...weblog.recipe import AREAS_FILE
from ..markup import figure_html
from .analysis import Analysis, sessions_to_fit
from .controls import COLUMNS, Controls
from .pages import macros
from .settings import Settings, clicks_of
from .trials import Trials, size_text

FAMILIES = ["chain", "chain with Back", "hidden", "hidden with Back"]
_VIEWS = macros("workbench.html")

# Each control's label, by panel. Those of _OF_THE_FILE say how to read one file.
_OF_THE_DATA = {
    "logs": "Logs or table",
    "timeout": "Timeout (s)",
    "min_clicks": "Fewest clicks",
    "max_clicks": "Most (0: any)",
    "goal": "Goal",
    "identifiers": "With my own ids",
}
_OF_THE_FILE = {
    "areas": "Area rules",
    **{name: f"{role.title()} column" for name, role in COLUMNS.items()},
    "more": "More options",
}
_OF_THE_MODEL = {
    "family": "Family",
    "size": "Size",
    "criterion": "Criterion",
    "covariates": "Covariates",
    "stays": "Time on page",
    "exits": "Leaving",
}
_LABELS = _OF_THE_DATA | _OF_THE_FILE | _OF_THE_MODEL
_OF_READING = ["timeout", "identifiers", *_OF_THE_FILE]
_HINTS = {"logs": "the stand-in", "more": "categorical=country", "size": "3, or states: 3 2 4"}
_CHOICES = {"goal": [""], "family": FAMILIES, "criterion": [DEFAULT_CRITERION, *CRITERIA]}
_KINDS = {int: IntText, float: FloatText, bool: Checkbox, tuple: SelectMultiple}
_TABS = "States", "Profiles", "One session", "Models tried", "Cleaning", "Recipe"


class Workbench:
    """The controls and their views. ``site``, ``fit`` and ``analysis`` hold what is on show.

    ``logs`` may be several paths, parted by ``;``. ``scale`` and ``cache_dir`` are the stand-in's.

    The state is the record ``controls``. An action makes a new one, which takes its place only
    when all its work has succeeded. Every fit is kept, so going back needs no new search.

    Examples
    --------
    In Jupyter, ``bench`` shows the controls. Code can set them too.

    >>> import pandas as pd
    >>> from clickstream_mhmm.notebook import Workbench
    >>> visits = pd.DataFrame({"sequence": ["home > shop > cart", "home > blog > blog"] * 30})
    >>> visits.to_csv("visits.csv", index=False)
    >>> bench = Workbench("visits.csv")
    >>> bench.family.value = "chain"
    >>> bench.size.value = "2"
    >>> bench.fit.key
    ('chain', 2)
    """

    # These are None only until some data has been fitted.
    site: Any = None
    fit: Any = None
    analysis: Any = None
    # One widget for each name in _LABELS, of which the code itself changes these:
    areas: Text
    goal: Dropdown
    covariates: SelectMultiple
    _waiting: Any = None  # the controls under which other data was refused
    _mending: Sequence[str] = ()  # those of them that the user may change to have it read again
    _is_working = False

    def __init__(
        self,
        logs: str = "",
        areas: str = "",
        scale: float = 0.25,
        seed: int = 2023,
        cache_dir: str | Path | None = None,
        scheduler: str | None = None,
    ):
        self._load = partial(Controls.load, scale=scale, seed=seed, cache_dir=cache_dir)
        self._seed = seed
        self._scheduler = scheduler
        self._trials: dict[bytes, Trials] = {}
        self.controls = Controls()
        for name, label in _LABELS.items():
            widget = _widget_for(name, getattr(self.controls, name))
            widget.description = label
            widget.observe(partial(self._act, self._change, name), "value")
            setattr(self, name, widget)
        self.folder = Text("report", description="Folder")
        self.save = self._button("Save", self._save)
        self.open = self._button("Open", self._open)
        self.search = self._button("Search", self._search)
        self.status = HTML()
        self.progress = Output()
        self.graphs = HTML()
        self.profiles = HTML()
        self.session = IntSlider(description="Session", max=0, continuous_update=False)
        self.session.observe(self._show_session, "value")
        self.posterior = HTML()
        self.ranking = HTML()
        self.cleaning = HTML()
        self.recipe = HTML()
        self._act(self._start, Controls(str(logs), str(areas)))

    def _button(self, label: str, action: Callable[[Button], str]) -> Button:
        button = Button(description=label)
        button.on_click(partial(self._act, action))
        return button

    def _ipython_display_(self) -> None:
        panels = _OF_THE_DATA, _OF_THE_FILE, _OF_THE_MODEL
        controls = Box([VBox([getattr(self, name) for name in panel]) for panel in panels])
        buttons = Box([self.folder, self.save, self.open, self.search])
        session = VBox([self.session, self.posterior])
        views = [self.graphs, self.profiles, session, self.ranking, self.cleaning, self.recipe]
        tabs = Tab(views, titles=_TABS).add_class("jp-RenderedHTMLCommon")  # the notebook's look
        page = VBox([controls, buttons, self.status, self.progress, tabs])
        display(page.add_class("clickstream-workbench"))

    def _act(self, action: Callable[..., str], *arguments: Any) -> None:
        """Say that work is under way, and then what is on show, or why nothing has changed."""
        if self._is_working:  # the change of a control was our own
            return
        self._is_working = True
        self.status.value = _VIEWS.working()
        self.progress.outputs = ()
        said: list[object] = ["That failed, and nothing changed."]
        # In Jupyter, this shows the progress bars, and the traceback of any fault in the code.
        with self.progress, warnings.catch_warnings(record=True) as caught:
            try:
                said = [action(*arguments), *(one.message for one in caught)]
            except KeyboardInterrupt:
                said = ["Stopped, and nothing changed."]
            except (ValueError, OSError) as error:
                said = [f"Nothing changed: {_in_controls(error)}"]
            finally:
                for name in _LABELS:
                    shown = self._waiting if name in self._mending else self.controls
                    getattr(self, name).value = getattr(shown, name)
                words = map(_in_controls, said)
                self.status.value = _VIEWS.status(words, self.analysis, self._mending)
                self._is_working = False

    def _change(self, name: str, event: Any) -> str:
        change = {name: event.new.strip() if isinstance(event.owner, Text) else event.new}
        if name in self._mending:
            return self._start(self._waiting._replace(**change))
        if name in ("logs", "criterion"):
            change["size"] = ""
        if name == "family" and self.fit and ("hidden" in event.new) != self.fit.model.hidden:
            n = self.fit.model.n_clusters
            change["size"] = "2 " * n if "hidden" in event.new else str(n)
        wanted = self.controls._replace(**change)
        if name != "logs":
            return self._show(wanted, None if name in _OF_READING else self.site)
        # What was typed for the last data stays if it suits. What Open brought does not.
        if wanted.paths:
            find_files(wanted.paths)
            with suppress(ValueError):
                if not wanted.recipe:
                    return self._show(wanted)
        return self._start(Controls(wanted.logs, criterion=wanted.criterion))

    def _start(self, wanted: Controls) -> str:
        """Show other data. If it is refused, it waits, since it may only need a column named."""
        try:
            return self._show(wanted)
        except (ValueError, OSError) as error:
            self._waiting = wanted
            self._mending = [*_OF_THE_FILE] + ["logs"] * isinstance(error, FileNotFoundError)
            raise

    def _search(self, _button: Button) -> str:
        return self._show(self.controls._replace(size=""), search=True)

    def _show(self, wanted: Controls, site: Loaded | None = None, search: bool = False) -> str:
        """Do all the work first, and only then let it show. Without a ``site``, read the input."""
        self._mending = ()
        site = site or self._load(wanted)
        urgent = [NO_MATCH, LARGE_STEP] if site.paths else [NO_MATCH]  # a stand-in takes no options
        said = [note for note in site.notes if getattr(note, "kind", "") in urgent]
        clicks = clicks_of(site)
        goal = wanted.goal if wanted.goal in clicks else ""
        names = sorted({*wanted.covariates} & {*site.sessions.covariates})
        sessions = sessions_to_fit(site, wanted.min_clicks, wanted.exits, wanted.max_clicks)
        trials = Trials(
            sessions, self._seed, covariates=names, stays=wanted.stays, exits=wanted.exits
        )
        trials = self._trials.setdefault(trials.key, trials)
        if wanted.saved:
            model, saved_clicks = wanted.saved
            said.insert(0, "Opened.")
            if saved_clicks == clicks:
                trials.resume(model)
            else:
                said.insert(1, "The data or the rules have changed, so this is a new fit.")
        if search or not trials.searches:
            trials.search(wanted.criterion, self._scheduler)
        choice = trials.searches[-1].by(wanted.criterion)
        fit = trials.fit(wanted.family, wanted.size) if wanted.size else choice.best
        analysis = Analysis(
            site, fit, choice, goal or None, wanted.min_clicks, self._seed, wanted.max_clicks
        )
        trials.seen.insert(0, fit.key)
        views = {
            self.graphs: figure_html(plots.state_graphs(analysis.model), "States"),
            self.profiles: _VIEWS.profiles(analysis),
            self.ranking: _VIEWS.ranking(choice, trials, CRITERIA),
            self.cleaning: _VIEWS.cleaning(analysis, _as_control),
            self.recipe: _VIEWS.recipe(analysis),
        }

        self.controls = wanted._replace(
            timeout=site.recipe.timeout,
            goal=goal,
            family=fit.key[0],
            size=size_text(fit.model),
            covariates=tuple(names),
            saved=None,
        )
        self.site = site
        self.fit = fit
        self.analysis = analysis
        self.tried = trials.fits
        self.areas.placeholder = "as saved" if wanted.recipe else "automatic"
        self.goal.options = ["", *clicks]
        self.covariates.options = sorted({*site.covariates, *names})
        for view, content in views.items():
            view.value = content
        self.session.max = len(sessions) - 1
        self._show_session()
        return " ".join(map(_in_controls, said))

    def _show_session(self, _event: Any = None) -> None:
        figure = plots.session_posterior(self.analysis.model, self.fit.sessions, self.session.value)
        self.posterior.value = figure_html(figure, "The posterior of one session")

    @property
    def _folder(self) -> Path:
        return Path(self.folder.value.strip()).expanduser().resolve()

    def _save(self, _button: Button) -> str:
        if not self.analysis:
            raise ValueError("There is no fit to save.")
        self.analysis.save(self._folder)
        return f"Saved. The report is {self._folder / 'report.html'}"

    def _open(self, _button: Button) -> str:
        folder = self._folder
        saved = Settings.read(folder)
        model = load_model(folder / "model.json")
        recipe = saved.recipe(folder)
        columns = {name: getattr(recipe, role) for name, role in COLUMNS.items()}
        wanted = Controls(
            logs="; ".join(saved.log_paths(folder)),
            areas=ResultsFolder(folder).own_rules(AREAS_FILE) or "",
            timeout=recipe.timeout,
            identifiers=saved.identifiers,
            **{name: names[0] for name, names in columns.items() if len(names) == 1},
            min_clicks=saved.min_clicks,
            max_clicks=saved.max_clicks,
            goal=str(saved.goal) if saved.goal is not None else "",
            criterion=saved.criterion,
            family=model.family.name,
            size=size_text(model),
            covariates=tuple(model.design.levels),
            stays=bool(model.stays),
            exits=bool(model.exits),
            recipe=recipe if saved.logs else None,
            saved=(model, saved.clicks),
        )
        return self._start(wanted)


def _widget_for(name: str, default: object) -> Any:
    if name in _CHOICES:
        return Dropdown(options=_CHOICES[name])
    if isinstance(default, str):
        return Text(placeholder=_HINTS.get(name, "automatic"), continuous_update=False)
    return _KINDS[type(default)]()


def _as_control(option: Option) -> str:
    """An option by the name of its control, or as it is typed under More options."""
    value = "" if option.value is None else shlex.quote(str(option.value))
    if not (label := _LABELS.get(option.name) or _LABELS.get(f"{option.name}_column")):
        return f"{option.name}={value} under “More options”"
    return f"“{label}”" if option.value in (None, True) else f"{value} under “{label}”"


_in_controls = partial(worded, spell=_as_control)
