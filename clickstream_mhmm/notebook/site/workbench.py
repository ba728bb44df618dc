"""Controls for reanalysis in Jupyter: change the data or the model, and see the fit at once."""

import io
import shlex
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets as widgets
from IPython import get_ipython
from IPython.display import HTML, display

from ... import plots
from ...models import Fit, load_model
from ...models.criteria import CRITERIA
from ...models.fit.selection import DEFAULT_CRITERION
from ...models.mixture.model import Mixture
from ...models.placement import MIN_CLICKS
from ...support.finding import find_files
from ...support.notes import Option, worded
from ...support.results_folder import ResultsFolder
from ...weblog.areas import NO_MATCH
from ...weblog.cautions import LARGE_STEP
from ...weblog.loading import Loaded, load_sessions
from ...weblog.recipe import AREAS_FILE, DEFAULT_TIMEOUT
from ..data import load_data
from ..markup import figure_html, table_html
from .analysis import Analysis, sessions_to_fit
from .pages import macros
from .settings import Settings, clicks_of
from .trials import Trials, parse_options, size_text

FAMILIES = ["chain", "chain with Back", "hidden", "hidden with Back"]
_VIEWS = macros("workbench.html")
# The name of each column's control, and the argument of ``load_sessions`` that it gives.
_COLUMNS = {f"{name}_column": name for name in ("page", "session", "user", "time", "order")}
# The label of the control for each argument that has one.
_LABELS = {name: f"{name.title()} column" for name in _COLUMNS.values()}
_LABELS |= {"areas": "Area rules", "timeout": "Timeout (s)", "identifiers": "With my own ids"}
_READING: dict[str, Any] = {
    "areas": "",
    "timeout": 600.0,
    "more": "",
    "recipe": None,
} | dict.fromkeys(_COLUMNS, "")
_PANELS = [
    ["logs", "areas", "timeout", "min_clicks", "max_clicks", "goal"],
    [*_COLUMNS, "more"],
    ["family", "size", "criterion", "covariates", "stays", "exits"],
]

_FITTING = {"max_width": "98%"}  # a narrow window must not cut the controls off

Values = dict[str, Any]


class Workbench:
    """The controls and their views. ``site``, ``fit`` and ``analysis`` hold what is on show.

    Every fit is kept, so that going back is instant and the criterion can rank all that were tried.
    ``logs`` may be several paths, parted by ``;``. ``scale`` and ``cache_dir`` are the stand-in's.
    """

    site: Loaded
    fit: Fit | None = None
    analysis: Analysis
    tried: dict[tuple[str, Any], Fit]

    def __init__(
        self,
        logs: str = "",
        areas: str = "",
        scale: float = 0.25,
        seed: int = 2023,
        cache_dir: str | Path | None = None,
        scheduler: str | None = None,
    ):
        notice = get_ipython() and display(HTML(_VIEWS.compiling()), display_id=True)
        self._standin: Values = {"scale": scale, "seed": seed, "cache_dir": cache_dir}
        self._seed = seed
        self._scheduler = scheduler
        self._is_working = False
        self._loaded: dict[str, Loaded] = {}
        self._trials: dict[str, Trials] = {}
        self._retry: tuple[str, Callable[[Values], str | None]] | None = None
        self._own_folders: set[Path] = set()
        self._make_controls()
        self._applied = _READING | {n: getattr(self, n).value for panel in _PANELS for n in panel}
        self._run(partial(self._change, {"logs": str(logs), "areas": str(areas)}))
        if notice:
            notice.update(HTML(""))

    def _make_controls(self) -> None:
        def control(kind: Any, description: str, **traits: Any) -> Any:
            style = {"description_width": "8.5em"}
            late = {"continuous_update": False} if hasattr(kind, "continuous_update") else {}
            return kind(description=description, style=style, layout=_FITTING, **late, **traits)

        text = partial(control, widgets.Text)
        whole = partial(control, widgets.IntText)
        self.logs = text("Logs or table", placeholder="the stand-in")
        self.areas = text(_LABELS["areas"], placeholder="automatic")
        self.timeout = control(
            widgets.FloatText, _LABELS["timeout"], value=DEFAULT_TIMEOUT, step=60
        )
        self.min_clicks = whole("Fewest clicks", value=MIN_CLICKS)
        self.max_clicks = whole("Most (0: any)")
        self.goal = control(widgets.Dropdown, "Goal", options=[""])
        for name, argument in _COLUMNS.items():
            setattr(self, name, text(_LABELS[argument], placeholder="by its name"))
        self.more = text("More options", placeholder="categorical=country")
        self.family = control(widgets.Dropdown, "Family", options=FAMILIES)
        self.size = text("Size", placeholder="3, or states: 3 2 4")
        self.criterion = control(
            widgets.Dropdown, "Criterion", options=[DEFAULT_CRITERION, *CRITERIA]
        )
        self.criterion.value = DEFAULT_CRITERION
        self.covariates = control(widgets.SelectMultiple, "Covariates", rows=3)
        self.stays = control(widgets.Checkbox, "Time on page")
        self.exits = control(widgets.Checkbox, "Leaving")
        self.folder = text("Folder", value="report")
        self.identifiers = widgets.Checkbox(
            description=_LABELS["identifiers"], indent=False, layout={"width": "12em"}
        )
        self.session = control(widgets.IntSlider, "Session", max=0)
        self.status = widgets.HTML()
        self.ranking = widgets.HTML()
        self.profiles = widgets.HTML()
        self.graphs = widgets.HTML()
        self.posterior = widgets.HTML()
        self.cleaning = widgets.HTML()
        self.search = widgets.Button(description="Search")
        self.save = widgets.Button(description="Save")
        self.open = widgets.Button(description="Open")
        for name in (name for panel in _PANELS for name in panel):
            getattr(self, name).observe(partial(self._on_change, name), "value")
        self.session.observe(partial(self._run, self._show_session), "value")
        self.search.on_click(partial(self._run, partial(self._apply, {}, search=True)))
        self.save.on_click(partial(self._run, self._save))
        self.open.on_click(partial(self._run, self._open))

    def _ipython_display_(self) -> None:
        panels = [
            widgets.VBox([getattr(self, name) for name in panel], layout=_FITTING)
            for panel in _PANELS
        ]
        buttons = [self.search, self.folder, self.save, self.open, self.identifiers]
        views = {
            "States": self.graphs,
            "Profiles": self.profiles,
            "One session": widgets.VBox([self.session, self.posterior]),
            "Models tried": self.ranking,
            "Cleaning": self.cleaning,
        }
        tabs = widgets.Tab(list(views.values()), titles=tuple(views))
        tabs.add_class("jp-RenderedHTMLCommon")  # the notebook's own look for tables and pictures
        rows = [widgets.Box(row, layout={"flex_flow": "row wrap"}) for row in (panels, buttons)]
        display(widgets.VBox([*rows, self.status, tabs]))

    def _on_change(self, name: str, event: Any) -> None:
        self._run(partial(self._change, {name: event.new}))

    def _run(self, action: Callable[[], str | None], _event: Any = None) -> None:
        """Say that work is under way, and then what is on show, or why nothing has changed."""
        if self._is_working:  # the change of a control was our own
            return
        self._is_working = True
        self.status.value = _VIEWS.working()
        said: list[object] = []
        try:
            with redirect_stdout(_Progress(self.status)), warnings.catch_warnings(record=True) as w:
                said = [action(), *(one.message for one in w)]
        except KeyboardInterrupt:
            said = ["Stopped, and nothing changed."]
        except (ValueError, OSError) as error:
            said = [f"Nothing changed: {_in_controls(error)}"]
            said += [self._retry[0]] if self._retry else []
        except Exception as error:
            said = [f"That failed, and nothing changed. {type(error).__name__}: {error}"]
            raise
        finally:
            self._set_controls()
            shown = self.fit and self.analysis
            words = [_in_controls(one) for one in said if one]
            self.status.value = _VIEWS.status(words, shown, self._applied["criterion"])
            self._is_working = False

    def _set_controls(self) -> None:
        if self.fit:
            self.goal.options = ["", *map(str, self.site.sessions.symbols)]
            self.covariates.options = sorted({*self.site.covariates, *self._applied["covariates"]})
        for name in (name for panel in _PANELS for name in panel):
            getattr(self, name).value = self._applied[name]

    def _change(self, change: Values) -> str | None:
        """Data that is refused is remembered, since it may only need a column named."""
        retry = self._retry
        self._retry = None
        if retry and change.keys() <= {*_READING, "min_clicks", "max_clicks"}:
            return retry[1](change)
        if "logs" not in change:
            return self._apply(change)
        if paths := _paths(change["logs"]):
            find_files(paths)
        # The last data's columns and rules stay if they suit, and else are cleared.
        cleared = _READING | change
        if self._applied | cleared != self._applied | change:
            with suppress(ValueError):
                return self._apply(change)
        try:
            return self._apply(cleared)
        except ValueError:
            advice = "Set a column or an option above, and that data is tried again with it."
            self._retry = advice, lambda more: self._change(cleared | more)
            raise

    def _apply(self, change: Values, search: bool = False, saved: Mixture | None = None) -> str:
        """Do all the work first, and only then let it show. Returns what needs attention."""
        values = self._applied | change
        site, trials = self._trials_for(values)
        if saved is not None:
            trials.resume(saved)
        if search or not trials.n_searches:
            trials.search(values["criterion"], self._scheduler)
        choice = trials.choice(values["criterion"])
        if change.keys() == {"family"}:
            values["size"] = _size_in(values["family"], self.fit or choice.best)
        by_hand = values["size"] and not search and change.keys() <= {*_PANELS[2], "goal"}
        if saved is not None or (by_hand and "criterion" not in change):
            fit = trials.fit(values["family"], values["size"])
        else:
            fit = choice.best
        goal = values["goal"] if values["goal"] in map(str, site.sessions.symbols) else ""
        chosen = choice if fit is choice.best else None
        analysis = Analysis(site, fit, chosen, goal or None, values["min_clicks"], self._seed)
        columns = ["family", "n_states", "n_clusters", "log_likelihood", "df", *CRITERIA]
        views = {
            self.graphs: figure_html(plots.state_graphs(analysis.model), "States"),
            self.profiles: _VIEWS.profiles(analysis),
            self.ranking: table_html(choice.table[columns].reset_index(drop=True), max_rows=15),
            self.cleaning: _VIEWS.cleaning(
                analysis, map(_in_controls, [*site.outsize, *site.notes])
            ),
            self.posterior: _posterior_html(analysis, self.session.value),
        }
        values |= {"family": fit.model.family.name, "size": size_text(fit.model), "goal": goal}
        self._applied = values
        self.tried = trials.fits
        self.site = site
        self.fit = fit
        self.analysis = analysis
        self.session.max = len(fit.sessions) - 1
        for view, content in views.items():
            view.value = content
        return " ".join(
            _in_controls(note)
            for note in site.notes
            if getattr(note, "kind", "") in (NO_MATCH, LARGE_STEP)
        )

    def _trials_for(self, values: Values) -> tuple[Loaded, Trials]:
        """Covariates that the data lacks are taken out of ``values``."""
        paths = _paths(values["logs"])
        areas = values["areas"].strip() or None
        reading = {argument: values[name].strip() for name, argument in _COLUMNS.items()}
        reading = {n: v for n, v in reading.items() if v} | parse_options(values["more"])
        if values["recipe"]:
            reading.setdefault("recipe", values["recipe"])
        timeout = reading.pop("timeout", values["timeout"])
        files = find_files(paths) if paths else []
        named = (Path(name) for name in (areas, reading.get("recipe")) if isinstance(name, str))
        files += filter(Path.is_file, named)
        key = repr([[(f, f.stat().st_mtime_ns) for f in files], areas, timeout, reading])
        if key not in self._loaded:
            options: Values = self._standin | {"timeout": timeout, "reading": reading}
            self._loaded[key] = load_data(paths, areas, any_length=True, **options)
        site = self._loaded[key]
        values["covariates"] = tuple(
            n for n in values["covariates"] if n in site.sessions.covariates
        )
        options = {name: values[name] for name in ("stays", "exits")}
        options |= {
            "covariates": sorted(values["covariates"]),
            "channels": [*site.sessions.channels],
        }
        key += repr([options, values["min_clicks"], values["max_clicks"]])
        if key not in self._trials:
            shorter = replace(site, sessions=site.sessions.with_length(1, values["max_clicks"]))
            sessions = sessions_to_fit(shorter, values["min_clicks"], values["exits"])
            self._trials[key] = Trials(sessions, options, self._seed)
        return site, self._trials[key]

    def _show_session(self) -> None:
        self.posterior.value = _posterior_html(self.analysis, self.session.value)

    def _save(self) -> str:
        folder = Path(self.folder.value.strip()).expanduser().resolve()
        if not self.fit:
            raise ValueError("There is no fit to save.")
        # After a restart the stand-in is on show, and one click must not cost the saved work.
        if folder not in self._own_folders and (folder / "model.json").exists():
            raise ValueError(f"{folder} holds another analysis. Open it, or name another folder.")
        analysis = self.analysis
        site = self.site
        if self.identifiers.value and site.paths:
            own = load_sessions(
                site.paths, recipe=site.recipe, identifiers=True
            ).sessions.covariates
            table = site.sessions.covariates.set_axis(own.index)
            table = table.assign(**own.filter(["client", "identity"]))
            site = replace(site, sessions=site.sessions.with_covariates(table))
        replace(analysis, data=site).save(folder)
        self._own_folders.add(folder)
        return f"Saved. The report is {folder / 'report.html'}"

    def _open(self, typed: Values | None = None) -> str:
        folder = Path(self.folder.value.strip()).expanduser().resolve()
        saved = Settings.read(folder)
        model = load_model(folder / "model.json")
        recipe = saved.recipe(folder)
        rules = ResultsFolder(folder).own_rules(AREAS_FILE)
        if recipe.areas != "path":
            rules = str(folder / AREAS_FILE)
        change: Values = _READING | {
            "logs": "; ".join(saved.log_paths(folder)),
            "recipe": recipe if saved.logs else None,
            "areas": rules or "",
            "timeout": recipe.timeout,
            "goal": str(saved.goal or ""),
        }
        change |= {"min_clicks": saved.min_clicks, "max_clicks": saved.max_clicks}
        change |= {"criterion": saved.criterion, "covariates": tuple(model.design.levels)}
        change |= {"family": model.family.name, "size": size_text(model)}
        change |= {"stays": bool(model.stays), "exits": bool(model.exits)}
        for name, argument in _COLUMNS.items():
            columns = getattr(recipe, argument)
            change[name] = columns[0] if len(columns) == 1 else ""
        change |= typed or {}
        self._retry = "Mend that above, and Open goes on.", self._open
        is_same = clicks_of(self._trials_for(self._applied | change)[0]) == saved.clicks
        self._retry = None
        self._apply(change, saved=model if is_same else None)
        self._own_folders.add(folder)
        return "Opened." if is_same else "The data or the rules have changed, so this is a new fit."


class _Progress(io.StringIO):
    """Shows the latest state of a progress bar in the status line."""

    def __init__(self, status: widgets.HTML):
        super().__init__()
        self.status = status

    def write(self, text: str) -> int:
        if text.strip():
            self.status.value = _VIEWS.working(text.strip())
        return len(text)


def _paths(text: str) -> list[str]:
    return [path.strip() for path in text.split(";") if path.strip()]


def _size_in(family: str, fit: Fit) -> str:
    """The same number of clusters in another family."""
    if ("hidden" in family) == fit.model.hidden:
        return size_text(fit.model)
    return str(fit.model.n_clusters) if fit.model.hidden else "2 " * fit.model.n_clusters


def _as_control(option: Option) -> str:
    """An option by the name of its control, or as it is typed under More options."""
    value = "" if option.value is None else shlex.quote(str(option.value))
    if option.name not in _LABELS:
        return f"{option.name}={value} under “More options”"
    label = f"“{_LABELS[option.name]}”"
    return label if option.value in (None, True) else f"{option.value!r} under {label}"


def _in_controls(message: object) -> str:
    return worded(message, _as_control)


def _posterior_html(analysis: Analysis, position: int) -> str:
    sessions = analysis.fit.sessions
    figure = plots.session_posterior(analysis.model, sessions, min(position, len(sessions) - 1))
    return figure_html(figure, "The posterior of one session")
