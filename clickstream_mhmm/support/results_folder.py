"""The one way to write results: lock the folder, fill a draft, and commit it whole or not at all.

The folder's record, ``run.json``, says what each run used and made, with a hash of every file. A
run replaces or removes only the files that are recorded there and unchanged since.
"""

import hashlib
import json
import os
import shutil
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import filterfalse
from pathlib import Path
from typing import Any, Self, TypeAlias

from .notes import Refusal

RECORD = "run.json"
HIDDEN = ".clickstream-mhmm"
# Where no notebook has run, as beside a lone CSV file, the record is just the hashes, out of sight.
# Records of format 1 kept their hashes there too.
_HASHES_ALONE = f"{HIDDEN}/files.json"
_DRAFT = Path(HIDDEN, "draft")
_FORMAT = 2
ANALYSIS = "site_report"  # the maker of a report, whichever command or button asked for it
ANALYSIS_FILES = ("report.html", "sessions.csv", "model.json", "settings.json")

Runs: TypeAlias = dict[str, dict[str, Any]]  # by notebook: parameters, inputs, versions, items


def sha256(*files: Path) -> str:
    digest = hashlib.sha256()
    for file in files:
        with file.open("rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    return digest.hexdigest()


def outside_draft(path: str | os.PathLike[str]) -> Path:
    """The place that a path in a draft stands for. A cache goes there, to outlive a failed run."""
    return Path(str(Path(path)).replace(f"{_DRAFT}{os.sep}", ""))


class ResultsFolder:
    """A folder of results. No run may replace one of its own ``inputs``.

    Attributes
    ----------
    runs : what each notebook's last good run used and made.
    files : the maker and the hash of each file that a run wrote, by its path within the folder.
    draft : where results are written until they are committed.
    """

    def __init__(self, path: str | Path, inputs: Iterable[Path] = ()):
        self.path = Path(path).expanduser()
        self.draft = self.path.absolute() / _DRAFT
        self._inputs = list(inputs)
        self._read()

    def _read(self) -> None:
        record = _content(self.path / RECORD)
        files = _content(self.path / _HASHES_ALONE)
        if record.get("format") == _FORMAT and "files" in record:
            files = record["files"] | {RECORD: ("", sha256(self.path / RECORD))}
        self.runs: Runs = record.get("notebooks", {}) if RECORD in files else {}
        # A damaged record must not lead to a file outside the folder.
        self.files: dict[str, tuple[str, str]] = {
            name: entry
            for name, entry in files.items()
            if not Path(name).anchor and ".." not in Path(name).parts
        }

    def files_of(self, makers: Collection[str]) -> list[str]:
        return [name for name, (maker, _) in self.files.items() if maker in makers]

    def _is_input(self, name: str) -> bool:
        return (self.path / name).exists() and any(map((self.path / name).samefile, self._inputs))

    def is_users(self, name: str) -> bool:
        """Whether something is there that no run wrote, or that was changed since."""
        file = self.path / name
        if file.is_symlink() or not file.is_file():
            return os.path.lexists(file)
        return (
            self.files[name][1] != sha256(file) if name in self.files else file.stat().st_size > 0
        )

    def own_rules(self, name: str) -> str | None:
        """A rules file here that the user wrote or edited, which stands in for default areas."""
        if not self.is_users(name):
            return None
        warnings.warn(f"The areas are those of your {self.path / name}.", stacklevel=2)
        return str(self.path / name)

    def check(self, names: Iterable[str]) -> None:
        """Refuse a run that needs the place of a user's file, or of one that is in use."""
        for name in names:
            file = self.path / name
            if why := self._why_kept(name):
                raise Refusal(
                    f"{file} {why}, and would be lost. Move it, or write to another place."
                )
            # Windows refuses even this while a file is open, which spares a search in vain.
            _move(file, file, ExitStack())

    def _why_kept(self, name: str) -> str:
        """Why no run may replace a file, or nothing if one may."""
        if self._is_input(name):
            return "is one of the inputs"
        if not self.is_users(name):
            return ""
        if name in self.files:
            return "was changed since it was written"
        return "is your own file, or one of release 0.1.0"

    @contextmanager
    def writing(self, wait: bool = False) -> Iterator[Self]:
        """Keep other runs out. Results go into ``draft``, and are dropped unless committed.

        Brief writers ``wait`` for each other, so that several may share a folder.
        """
        from filelock import FileLock, Timeout

        if self.path.is_file():
            raise Refusal(f"{self.path} is a file. Name a folder for the results.")
        self.draft.parent.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.draft.with_name("lock")).acquire(timeout=30 if wait else 0)
        except Timeout:
            raise Refusal(
                f"Another run is writing to {self.path}. Wait for it, or write to another folder."
            ) from None
        with held:
            self._read()
            self.clear_draft()  # of a run that was killed
            try:
                yield self
            finally:
                shutil.rmtree(self.draft, ignore_errors=True)

    def clear_draft(self) -> None:
        shutil.rmtree(self.draft, ignore_errors=True)
        self.draft.mkdir()
        self._drafted: dict[str, str] = {}

    def credit(self, maker: str) -> None:
        """Name the maker of the files that are new in the draft."""
        for file in filter(Path.is_file, self.draft.rglob("*")):
            name = file.relative_to(self.draft).as_posix()
            if not name.startswith((HIDDEN, RECORD)):
                self._drafted.setdefault(name, maker)

    def commit(
        self, maker: str = "", runs: Runs | None = None, stale: Iterable[str] = ()
    ) -> dict[str, str]:
        """Move the draft into place, enter the ``runs`` in the record, and remove ``stale`` files.

        ``maker`` is credited with the files that nobody else was. Returns where each file went.
        """
        if runs := self.runs | (runs or {}):
            self.check([RECORD])
        self.credit(maker)
        # Rules that were read from the folder stay as they are, comments and all.
        places = {name: self._place(name) for name in filterfalse(self._is_input, self._drafted)}
        removed = list(filterfalse(self._why_kept, stale))
        files = {name: self.files[name] for name in self.files.keys() - {*removed, RECORD}}
        for name, place in places.items():
            files[place] = self._drafted[name], sha256(self.draft / name)
        record: dict[str, Any] = dict(sorted(files.items()))
        if runs:
            record = {"format": _FORMAT, "notebooks": dict(sorted(runs.items())), "files": record}
        text = json.dumps(record, indent=1, ensure_ascii=False)
        (self.draft / RECORD).write_text(text + "\n", encoding="utf-8")

        # The old record leaves last and the new one comes first. So even a kill between two moves
        # leaves the results of one run only, with a record that knows them.
        arriving = {RECORD: RECORD if runs else _HASHES_ALONE} | places
        aside = self.draft.with_name("replaced")
        with ExitStack() as undo:
            for name in *removed, *places.values(), _HASHES_ALONE, arriving[RECORD]:
                _move(self.path / name, aside / name, undo)
            for name, place in arriving.items():
                _move(self.draft / name, self.path / place, undo)
            undo.pop_all()
        shutil.rmtree(aside, ignore_errors=True)
        return places

    def _place(self, name: str) -> str:
        """The place for a result: its own, or one beside a user's file of that name."""
        place = name
        while self._why_kept(place):
            place = ".new".join(os.path.splitext(place))  # noqa: PTH122
        if place != name:
            warnings.warn(f"Your {self.path / name} is kept; the new one is {place}.", stacklevel=2)
        return place


def _move(source: Path, target: Path, undo: ExitStack) -> None:
    """Move a file if it is there, and tell ``undo`` how to move it back."""
    try:
        if source.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)
            undo.callback(target.replace, source)
    except OSError as error:
        raise Refusal(
            f"{source.name} cannot be replaced ({error.strerror}), so no result was. If another "
            "program has it open, close it there; or write to another place."
        ) from error


def _content(file: Path) -> dict[str, Any]:
    """A JSON object, which is empty if the file is absent or holds anything else."""
    try:
        return {**json.loads(file.read_bytes())}
    except (OSError, ValueError, TypeError):
        return {}
