"""The command line. Each command imports what it needs, so that none waits for the others."""

import gc
import io
import shutil
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option, echo
from typer.core import TyperCommand

from .notebook.parameters import numbered_notebooks, plan
from .notebook.wording import Spelling, as_flag, as_parameter, show_warnings_as_notes
from .support.bundled import bundled
from .support.notes import Refusal, worded
from .support.results_folder import ANALYSIS, ANALYSIS_FILES, RECORD, ResultsFolder
from .weblog.recipe import AREAS_FILE, ENTRIES, LOGS, RECIPE_FILE, TABLES, options_for

app = typer.Typer(
    help="Visitor profiles from raw web logs, by mixture hidden Markov models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


Paths = Annotated[list[str], Argument(help="Logs or a table of clicks: files, folders or globs.")]
Areas = Annotated[str | None, Option(metavar="FILE", help="Rules that map paths to areas.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Fit on this Dask scheduler.")]
Typed = Annotated[
    list[str] | None,
    Option("-p", "--parameter", metavar="NAME VALUE", help="Set a notebook parameter; repeatable."),
]
RecipeFile = Annotated[
    str | None, Option(metavar="FILE", help="Read the input by this recipe, and guess nothing.")
]


def _with_reading_options(command: Any) -> Any:
    """Show Typer the entries of a recipe as options, in place of a command's ``**reading``."""
    *parameters, _reading = signature(command).parameters.values()
    for name in options_for(LOGS, TABLES):
        if name in ("areas", "goal", "links"):
            continue
        entry = ENTRIES[name]
        kind = list[str] if entry.default == () else entry.type
        flags = {"channels": ["--channel"], "identifiers": ["--identifiers"]}.get(name, [])
        panel = f"Reading {entry.metadata['scope'] or 'any input'}"
        option = Option(*flags, help=entry.metadata["about"], rich_help_panel=panel, metavar="")
        shown = Annotated[kind, option]  # type: ignore[valid-type]
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=shown))
    command.__signature__ = Signature(parameters)
    return command


class _Regrouped(TyperCommand):
    """Respells ``-p NAME VALUE`` and ``--logs A B``: Typer's repeatable options take one value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words: list[str] = []
        for word in args:
            option, value = ["", "", *words][-2:]
            if option in ("-p", "--parameter") and "=" not in value:
                words[-1] += f"={word}"
            elif option == "--logs" and not word.startswith("-"):
                words += [option, word]
            else:
                words.append(word)
        return super().parse_args(ctx, words)


@app.callback()
def _start() -> None:
    # Importing makes so many objects that collecting garbage would take much of its time.
    gc.set_threshold(50_000)
    # A console in a legacy code page cannot show every label, which is no reason to fail.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


@contextmanager
def _plain_messages(spell: Spelling = as_flag) -> Iterator[None]:
    """Show a fault in the input, or a warning, as its message alone and in the command's words."""
    with warnings.catch_warnings():
        show_warnings_as_notes(spell)
        try:
            yield
        except (ValueError, OSError) as error:
            echo(f"Error: {worded(error, spell)}", err=True)
            raise typer.Exit(1) from None


def _run(
    planned: dict[Path, dict[str, Any]], out: Path, typed: list[str] | None, **how: Any
) -> None:
    """Run notebooks. Their code is shown only to those who reproduce, for a fault of its own."""
    from .notebook.runner import NotebookError, run_notebooks

    try:
        run_notebooks(planned, out, **how)
    except NotebookError as error:
        is_of_value = typed and error.kind in ("TypeError", "IndexError")
        if how["gallery"] and not (error.kind == Refusal.__name__ or is_of_value):
            raise
        names = ", ".join(setting.partition("=")[0] for setting in typed or ())
        raise Refusal(error.cause + (f"\nSet with -p: {names}." if names else "")) from None


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, "", [])}


@app.command(cls=_Regrouped)
def reproduce(
    size: Annotated[
        Literal["tiny", "quick", "thesis"],
        Option("--profile", help="The size of the run; thesis is full size."),
    ] = "quick",
    logs: Annotated[
        list[str] | None, Option(metavar="PATH...", help="Your logs, in place of the stand-in.")
    ] = None,
    areas: Areas = None,
    only: Annotated[
        list[str] | None, Option(metavar="05", help="Run only these notebooks, as 05 or 01,06.")
    ] = None,
    typed: Typed = None,
    scheduler: Scheduler = None,
    out: Annotated[Path, Option(metavar="DIR", help="Where results go.")] = Path("results"),
    publish: Annotated[
        Path | None, Option(metavar="DIR", help="Copy the CSVs and PNGs here, with a gallery.")
    ] = None,
) -> None:
    """Run the numbered notebooks, which regenerate the tables and figures of the thesis."""
    with _plain_messages(as_parameter):
        options = {"logs": logs, "areas": areas, "scheduler": scheduler}
        planned = plan(numbered_notebooks(only or ()), size, options, typed or ())
        folder = ResultsFolder(out)
        # Rules that were written by hand for another site would make nonsense of the stand-in.
        for values in planned.values():
            if "areas" in values and not areas and (logs or "areas.toml" in folder.files):
                values["areas"] = folder.own_rules("areas.toml")
        if publish:
            ResultsFolder(publish).check(["README.md", RECORD])
        _run(planned, out, typed, gallery="gallery.md")
        if publish:
            from .notebook import gallery

            gallery.publish(out, publish)
    echo(f"Done. Start at {publish / 'README.md' if publish else out / 'gallery.md'}")


@app.command(cls=_Regrouped)
@_with_reading_options
def analyze(
    paths: Paths,
    out: Annotated[Path, Option(metavar="DIR", help="Where the report goes.")],
    areas: Areas = None,
    typed: Typed = None,
    scheduler: Scheduler = None,
    stays: Annotated[bool, Option("--stays", help="Let time on page shape the profiles.")] = False,
    exits: Annotated[bool, Option("--exits", help="Let leaving shape the profiles.")] = False,
    in_model: Annotated[
        list[str] | None, Option(metavar="COVARIATE", help="Let it shape the profiles; repeatable.")
    ] = None,
    goal: Annotated[
        str | None, Option(metavar="AREA", help="Show who reaches it, and how.")
    ] = None,
    clusters: Annotated[
        int | None, Option(metavar="K", min=1, help="So many profiles, firm or not.")
    ] = None,
    family: Annotated[
        Literal["chain", "hidden"] | None,
        Option(help="Only Markov chains, or only hidden Markov models."),
    ] = None,
    recipe: RecipeFile = None,
    **reading: Any,
) -> None:
    """Find the visitor profiles in your data: report.html, sessions.csv and model.json."""
    notebook = bundled("notebooks") / "site_report.ipynb"
    options: dict[str, Any] = {
        "logs": paths,
        "scheduler": scheduler,
        "stays": stays,
        "exits": exits,
        "in_model": in_model,
        "goal": goal,
        "n_clusters": clusters,
        "family": family,
        "timeout": reading.pop("timeout"),
    }
    with _plain_messages():
        folder = ResultsFolder(out)
        if areas and folder.is_users(AREAS_FILE) and not (out / AREAS_FILE).samefile(areas):
            raise Refusal(
                f"Both {areas} and your {out / AREAS_FILE} give areas. Leave --areas out, or move "
                "the latter away."
            )
        if not recipe and (out / RECIPE_FILE).is_file():
            recipe = str(out / RECIPE_FILE)
            echo(f"Note: Reading by {recipe}. Delete it to have all inferred anew.", err=True)
        options["areas"] = areas or folder.own_rules(AREAS_FILE)
        options["reading"] = _given(reading | {"recipe": recipe})
        planned = plan([notebook], "full", options, typed or ())
        _run(planned, out, typed, gallery=None, makes=ANALYSIS_FILES, spell=as_flag)
    echo(f"Done. Open {out / 'report.html'}")


@app.command()
@_with_reading_options
def sessions(
    paths: Paths,
    out: Annotated[Path, Option(metavar="FILE", help="The CSV file to write.", dir_okay=False)],
    areas: Areas = None,
    recipe: RecipeFile = None,
    **reading: Any,
) -> None:
    """Clean logs into a CSV file with one row per session, and account for every line."""
    from .notebook import write_csv
    from .notebook.record import input_files
    from .weblog.loading import load_sessions

    with _plain_messages():
        options = _given(reading | {"areas": areas, "recipe": recipe})
        folder = ResultsFolder(out.parent, input_files(options | {"logs": paths}))
        folder.check([out.name])
        if out.name in folder.files_of([ANALYSIS]):
            raise Refusal(f"{out} belongs to a report, and would be lost. Give another --out.")
        loaded = load_sessions(paths, progress=True, **options)
        with folder.writing(wait=True):
            folder.check([out.name])
            write_csv(loaded.table, folder.draft / out.name)
            folder.commit()
    if loaded.funnel is not None:
        echo(loaded.funnel.map("{:,}".format).to_string(index_names=False))
    for note in loaded.notes:
        echo(worded(note, as_flag))
    echo(f"Wrote {len(loaded.sessions):,} sessions to {out}")


@app.command()
@_with_reading_options
def score(
    analysis: Annotated[Path, Argument(metavar="REPORT_DIR", help="A folder that analyze wrote.")],
    paths: Paths,
    out: Annotated[Path, Option(metavar="DIR", help="Where the new report goes.")],
    **reading: Any,
) -> None:
    """Apply a saved analysis to new data: how the profiles moved, and whether it still fits."""
    from .notebook.site import scoring

    with _plain_messages():
        scored = scoring.score(analysis, paths, out=out, progress=True, **_given(reading))
    for note in scored.notes:
        echo(f"Note: {worded(note, as_flag)}", err=True)
    echo(f"{scored.largest_move} {scored.verdict} {scored.saved.firmness}".strip())
    echo(f"Done. Open {out / 'report.html'}")


@app.command()
def init(folder: Annotated[Path, Argument(metavar="DIR", help="Where the copies go.")]) -> None:
    """Copy the notebooks into a folder, to read and change. A file already there is kept."""
    with _plain_messages():
        folder.mkdir(parents=True, exist_ok=True)
        for notebook in sorted(bundled("notebooks").glob("*.ipynb")):
            if (folder / notebook.name).exists():
                echo(f"Kept your {notebook.name}")
            else:
                shutil.copyfile(notebook, folder / notebook.name)
    echo(f"The notebooks are in {folder}. Open them with: jupyter lab {folder}")
