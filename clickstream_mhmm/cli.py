"""The command line. Each command imports what it needs, so that none waits for the others."""

import io
import shutil
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from .notebook.parameters import numbered_notebooks, plan
from .notebook.wording import Spelling, as_flag, as_parameter, show_warnings_as_notes
from .support.bundled import bundled
from .support.finding import find_files
from .support.notes import Refusal, worded
from .support.results_folder import ANALYSIS, ANALYSIS_FILES, RECORD, ResultsFolder

app = typer.Typer(
    help="Visitor profiles from raw web logs, by mixture hidden Markov models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


Paths = Annotated[list[str], Argument(help="Logs or a table of clicks: files, folders or globs.")]
Areas = Annotated[str | None, Option(metavar="FILE", help="Rules that map paths to areas.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Fit on this Dask scheduler.")]
Identifiers = Annotated[
    bool, Option("--identifiers", help="Also write session ids, addresses and user names.")
]
Typed = Annotated[
    list[str] | None,
    Option("-p", "--parameter", metavar="NAME VALUE", help="Set a notebook parameter; repeatable."),
]
_of_logs = partial(Option, rich_help_panel="Logs")
_of_tables = partial(Option, rich_help_panel="Tables of clicks", metavar="COLUMN")

# The arguments of ``load_sessions`` that ``analyze`` and ``sessions`` both take as options.
_READING: dict[str, tuple[Any, Any]] = {
    "timeout": (float, Option(help="Seconds without a click that end a session (default 600).")),
    "time_format": (str, Option(help="How times are written, such as '%d/%m/%Y %H:%M'.")),
    "keep": (list[str], Option(metavar="COLUMN=VALUE", help="Use only such rows; repeatable.")),
    "drop": (list[str], Option(metavar="COLUMN=PATTERN", help="Leave out such rows; repeatable.")),
    "log_format": (str, _of_logs(help="Your Apache or nginx format, if it is not known.")),
    "visitor": (str, _of_logs(help="agent (default), address, login, referrer, cookie:NAME.")),
    "forwarded": (bool, _of_logs("--forwarded", help="Take the address from X-Forwarded-For.")),
    "timezone": (str, Option(help="For months and weekdays, such as Europe/Rome.")),
    "session": (list[str], _of_tables(help="The session of each click; repeat for a long key.")),
    "user": (list[str], _of_tables(help="The visitor; repeat for a long key.")),
    "time": (list[str], _of_tables(help="The time of each click; twice for date and clock.")),
    "order": (str, _of_tables(help="The place of each click in its session.")),
    "page": (str, _of_tables(help="The page or area.")),
    "sequence": (str, _of_tables(help="The whole session, if a row is a session.")),
    "steps": (list[str], _of_tables(help="Columns of clicks: t for t1, t2, …, or FIRST:LAST.")),
    "channels": (list[str], _of_tables("--channel", help="More labels of a click; repeatable.")),
    "weight": (str, _of_tables(help="How many times a session counts.")),
    "separator": (str, _of_tables(help="What stands between fields.", metavar="TEXT")),
    "sequence_separator": (str, _of_tables(help="What stands between pages.", metavar="TEXT")),
    "decimal": (str, _of_tables(help="The decimal mark, . or ,", metavar="MARK")),
    "header": (
        bool,
        _of_tables("--header/--no-header", help="Without one, a line is a session.", metavar=""),
    ),
    "covariates": (list[str], _of_tables(help="A number that describes a visitor; repeatable.")),
    "categorical": (list[str], _of_tables(help="A label that describes a visitor; repeatable.")),
}


def _with_reading_options(command: Any) -> Any:
    """Show Typer the options of ``_READING`` in place of a command's ``**reading``."""
    *own, _reading = signature(command).parameters.values()
    shared = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, option])
        for name, (kind, option) in _READING.items()
    ]
    command.__signature__ = Signature([*own, *shared])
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
            typer.echo(f"Error: {worded(error, spell)}", err=True)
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
        if not areas and (logs or "areas.toml" in folder.files):
            taking = [values for values in planned.values() if "areas" in values]
            rules = folder.own_rules("areas.toml") if taking else None
            for values in taking:
                values["areas"] = rules
        if publish:
            ResultsFolder(publish).check(["README.md", RECORD])
        _run(planned, out, typed, gallery="gallery.md")
        if publish:
            from .notebook import gallery

            gallery.publish(out, publish)
    typer.echo(f"Done. Start at {publish / 'README.md' if publish else out / 'gallery.md'}")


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
    identifiers: Identifiers = False,
    **reading: Any,
) -> None:
    """Find the visitor profiles in your data: report.html, sessions.csv and model.json."""
    notebook = bundled("notebooks") / "site_report.ipynb"
    options: dict[str, Any] = {"logs": paths, "areas": areas, "scheduler": scheduler}
    options |= {"stays": stays, "exits": exits, "in_model": in_model, "goal": goal}
    options |= {"n_clusters": clusters, "family": family}
    reading["identifiers"] = identifiers or None
    options |= {"timeout": reading.pop("timeout"), "reading": _given(reading)}
    with _plain_messages():
        options["areas"] = areas or ResultsFolder(out).own_rules("areas_used.toml")
        planned = plan([notebook], "full", options, typed or ())
        _run(planned, out, typed, gallery=None, makes=ANALYSIS_FILES, spell=as_flag)
    typer.echo(f"Done. Open {out / 'report.html'}")


@app.command()
@_with_reading_options
def sessions(
    paths: Paths,
    out: Annotated[Path, Option(metavar="FILE", help="The CSV file to write.", dir_okay=False)],
    areas: Areas = None,
    identifiers: Identifiers = False,
    **reading: Any,
) -> None:
    """Clean logs into a CSV file with one row per session, and account for every line."""
    from .notebook import write_csv
    from .weblog.loading import load_sessions

    with _plain_messages():
        rules = [Path(areas)] if areas and Path(areas).is_file() else []
        folder = ResultsFolder(out.parent, find_files(paths) + rules)
        folder.check([out.name])
        if out.name in folder.files_of([ANALYSIS]):
            raise Refusal(f"{out} belongs to a report, and would be lost. Give another --out.")
        options = _given(reading | {"areas": areas, "identifiers": identifiers})
        loaded = load_sessions(paths, progress=True, **options)
        with folder.writing(wait=True):
            folder.check([out.name])
            write_csv(loaded.table, folder.draft / out.name)
            folder.commit()
    if loaded.funnel is not None:
        typer.echo(loaded.funnel.map("{:,}".format).to_string(index_names=False))
    for note in loaded.notes:
        typer.echo(worded(note, as_flag))
    typer.echo(f"Wrote {len(loaded.sessions):,} sessions to {out}")


@app.command()
def score(
    analysis: Annotated[Path, Argument(metavar="REPORT_DIR", help="A folder that analyze wrote.")],
    paths: Paths,
    out: Annotated[Path, Option(metavar="DIR", help="Where the new report goes.")],
    keep: Annotated[list[str] | None, _READING["keep"][1]] = None,
    drop: Annotated[list[str] | None, _READING["drop"][1]] = None,
    identifiers: Identifiers = False,
) -> None:
    """Apply a saved analysis to new data: how the profiles moved, and whether it still fits."""
    from .notebook.site import scoring

    with _plain_messages():
        scored = scoring.score(
            analysis, paths, out=out, keep=keep, drop=drop, identifiers=identifiers, progress=True
        )
    for note in scored.notes:
        typer.echo(f"Note: {worded(note, as_flag)}", err=True)
    typer.echo(f"{scored.largest_move} {scored.verdict}\nDone. Open {out / 'report.html'}")


@app.command()
def init(folder: Annotated[Path, Argument(metavar="DIR", help="Where the copies go.")]) -> None:
    """Copy the notebooks into a folder, to read and change. A file already there is kept."""
    with _plain_messages():
        folder.mkdir(parents=True, exist_ok=True)
        for notebook in sorted(bundled("notebooks").glob("*.ipynb")):
            if (folder / notebook.name).exists():
                typer.echo(f"Kept your {notebook.name}")
            else:
                shutil.copyfile(notebook, folder / notebook.name)
    typer.echo(f"The notebooks are in {folder}. Open them with: jupyter lab {folder}")
