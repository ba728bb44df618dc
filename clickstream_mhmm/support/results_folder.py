"""The one rule for writing results: a run replaces or removes only the files that an earlier run
recorded and that are unchanged since, and a lock keeps a second run out."""

import hashlib
import json
import shutil
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from .atomic import replacing

HIDDEN = ".clickstream-mhmm"
RUNS = "run.json"
# The runner names its draft here, so that a notebook's results wait until every one has passed.
STAGING_VARIABLE = "CLICKSTREAM_MHMM_STAGING"
ANALYSIS = "site_report"  # the maker of a report, whichever command or button asked for it
ANALYSIS_FILES = ("report.html", "sessions.csv", "model.json", "settings.json")


def sha256(*files: Path) -> str:
    digest = hashlib.sha256()
    for file in files:
        with file.open("rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    return digest.hexdigest()


def read_runs(folder: Path) -> dict[str, dict] | None:
    """What each notebook's last good run used and made; ``None`` if this package left no record."""
    try:
        record = json.loads((folder / RUNS).read_bytes())
        return record["notebooks"] if record["format"] == 1 else None
    except (OSError, ValueError, TypeError, KeyError):
        return None


class ResultsFolder:
    """A folder, with the maker and the hash of each file that a run wrote there.

    A file whose hash is not known may have been edited, so it goes to ``earlier/`` when its place
    is needed. That is so of release 0.1.0's results, and after a kill in the midst of writing.
    """

    def __init__(self, path: str | Path, inputs: Iterable[Path] = ()):
        self.path = Path(path).expanduser()
        self.draft = self.path.absolute() / HIDDEN / "draft"
        self._inputs = list(inputs)
        self._ledger = self.path / HIDDEN / "files.json"
        self._makers: dict[str, str] = {}
        self.files = self._read()

    def _read(self) -> dict[str, tuple[str, str | None]]:
        try:
            return json.loads(self._ledger.read_bytes())
        except (OSError, ValueError):
            runs = read_runs(self.path) or {}
        makers = {item["name"]: name for name, run in runs.items() for item in run["items"]}
        makers |= {name: name for name in runs}
        for item in self.path.glob("items/*.json"):  # of notebooks that were run by hand
            if b'"caption": ' in item.read_bytes()[:500]:
                makers.setdefault(item.stem, "")
        if makers:
            makers |= {"run": "", "gallery": "", "areas": "", "monte_carlo_fits": ""}
        if ANALYSIS in runs:
            makers |= dict.fromkeys(["report", "sessions", "model", "areas_used"], ANALYSIS)
        readme = self.path / "README.md"
        if runs and readme.is_file() and readme.read_bytes().startswith(b"# Tables and figures"):
            makers["README"] = ""
        places = ("", "tables", "figures", "items", "executed") if makers else ()
        return {
            file.relative_to(self.path).as_posix(): (makers[file.stem], None)
            for place in places
            for file in (self.path / place).glob("*.*")
            if file.stem in makers and not (file.suffix == ".toml" and self._is_newer(file))
        }

    def _is_newer(self, file: Path) -> bool:
        record = self.path / RUNS
        return not record.exists() or file.stat().st_mtime > record.stat().st_mtime

    def _write(self) -> None:
        with replacing(self._ledger) as partial:
            partial.write_text(json.dumps(self.files, indent=1), encoding="utf-8")

    def is_input(self, name: str) -> bool:
        return (self.path / name).exists() and any(map((self.path / name).samefile, self._inputs))

    def is_users(self, name: str) -> bool:
        """Whether something is there that no run wrote, or that was changed since."""
        file = self.path / name
        if not file.is_file() or file.is_symlink():
            return file.exists() or file.is_symlink()
        if name not in self.files:
            return file.stat().st_size > 0
        return self.files[name][1] not in (None, sha256(file))

    def check(self, names: Iterable[str]) -> None:
        """Refuse a run that needs the place of a user's file."""
        for name in names:
            why = "was changed since it was written" if name in self.files else "is your own file"
            if self.is_input(name):
                why = "is one of the inputs"
            elif not self.is_users(name):
                continue
            remedy = "Move it, or write to another place."
            raise ValueError(f"{self.path / name} {why}, and would be lost. {remedy}")

    @contextmanager
    def locked(self, wait: bool = False) -> Iterator[None]:
        """Keep other runs out. Results go into ``draft``, and are dropped unless committed.

        Brief writers ``wait`` for each other, so that several may share a folder.
        """
        from filelock import FileLock, Timeout

        if self.path.is_file():
            raise ValueError(f"{self.path} is a file. Name a folder for the results.")
        self.draft.parent.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.draft.with_name("lock")).acquire(timeout=30 if wait else 0)
        except Timeout:
            remedy = "Wait for it, or write to another folder."
            raise ValueError(f"Another run is writing to {self.path}. {remedy}") from None
        with held:
            self.files = self._read()
            shutil.rmtree(self.draft, ignore_errors=True)  # left by a run that was killed
            self.draft.mkdir()
            try:
                yield
            finally:
                shutil.rmtree(self.draft, ignore_errors=True)

    def made_by(self, maker: str) -> None:
        """Credit a maker with the files that are new in the draft."""
        for file in filter(Path.is_file, self.draft.rglob("*")):
            if (name := file.relative_to(self.draft)).parts[0] != HIDDEN:
                self._makers.setdefault(name.as_posix(), maker)

    def commit(self, redone: Collection[str] = ()) -> None:
        """Move the draft into place, and remove what the makers ``redone`` no longer make."""
        self.made_by("")
        # Rules that were read from the folder stay as they are, comments and all.
        drafted = {name: maker for name, maker in self._makers.items() if not self.is_input(name)}
        earlier = [name for name, (maker, _) in self.files.items() if maker in redone]
        self.remove([name for name in earlier if name not in drafted])
        placed = {name: self.reserve(name, maker) for name, maker in drafted.items()}
        for name, place in placed.items():
            (self.draft / name).replace(self.path / place)
        self.settle(placed.values())

    def items_of(self, makers: Collection[str]) -> list[str]:
        """The files of the tables and pictures that some notebooks saved here."""
        items = (name for name in self.files if name.startswith(("tables/", "figures/", "items/")))
        return [name for name in items if self.files[name][0] in makers]

    def remove(self, names: list[str]) -> None:
        """Remove results, except those that the user has changed."""
        for name in filter(self._release, names):
            (self.path / name).unlink(missing_ok=True)
            del self.files[name]
        self._write()

    def reserve(self, name: str, maker: str) -> str:
        """The place for a result: its own, or one beside a user's file of that name."""
        place = Path(name)
        while not self._release(place.as_posix()):
            place = place.with_suffix(f".new{place.suffix}")
        if place != Path(name):
            warnings.warn(f"Your {self.path / name} is kept; the new one is {place}.", stacklevel=2)
        (self.path / place).parent.mkdir(parents=True, exist_ok=True)
        self.files[place.as_posix()] = maker, None
        self._write()
        return place.as_posix()

    def settle(self, names: Iterable[str]) -> None:
        """Record the content of reserved places, now that they are written."""
        for name in names:
            if (self.path / name).is_file():
                self.files[name] = self.files[name][0], sha256(self.path / name)
        self._write()

    def _release(self, name: str) -> bool:
        """Whether a run may now replace or remove what is at this place."""
        file = self.path / name
        is_outside = Path(name).is_absolute() or ".." in Path(name).parts  # by a damaged record
        if self.is_input(name) or self.is_users(name) or is_outside:
            return False
        if file.exists() and name in self.files and self.files[name][1] is None:
            places = (self.path / "earlier" / str(n) / name for n in count(1))
            place = next(place for place in places if not place.exists())
            place.parent.mkdir(parents=True, exist_ok=True)
            file.replace(place)
            moved = f"Results that may have been edited were moved to {self.path / 'earlier'}."
            warnings.warn(moved, stacklevel=1)
        return True

    def own_rules(self, name: str) -> str | None:
        """A rules file here that the user wrote or edited, which stands in for default areas."""
        if not self.is_users(name):
            return None
        warnings.warn(f"The areas are those of your {self.path / name}.", stacklevel=2)
        return str(self.path / name)
