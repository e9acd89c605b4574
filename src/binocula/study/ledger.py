"""A study's folder: what it was started with, and each finished fold."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from binocula.errors import BinoculaError
from binocula.files import PathLike, claim_folder, write_text
from binocula.model.storage import REPORT, REPORT_FILES
from binocula.study.results import Result
from binocula.training.exams import Exams
from binocula.training.identity import identity_of

FORMAT_VERSION = 1
MARKER = "study.json"
_LOCK = ".lock"
_RESULTS = TypeAdapter(list[Result])


class Ledger:
    """Without a folder, nothing is kept."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder

    def read(self, repeat: int, fold: int) -> list[Result] | None:
        """None if the fold has yet to be run, or its file is damaged."""
        try:
            path = self._path(repeat, fold)
            return _RESULTS.validate_json(path.read_bytes()) if path else None
        except (FileNotFoundError, ValidationError):
            return None

    def write(self, results: list[Result]) -> None:
        if path := self._path(results[0].repeat, results[0].fold):
            write_text(path, _RESULTS.dump_json(results).decode())

    def _path(self, repeat: int, fold: int) -> Path | None:
        return self.folder and self.folder / "folds" / f"repeat-{repeat}-fold-{fold}.json"


def check_folder(path: PathLike) -> Path:
    """A study may go into a new or empty folder, or its own."""
    folder = Path(path)
    if folder.is_dir() and all(
        entry.name.startswith((_LOCK, f".{MARKER}")) for entry in folder.iterdir()
    ):
        return folder
    return claim_folder(folder, MARKER, overwrite=True, in_place=True)


@contextmanager
def open_ledger(
    folder: Path | None, exams: Exams, design: dict[str, Any], overwrite: bool
) -> Iterator[Ledger]:
    """Refuses a folder that was started with other data or settings, unless `overwrite`."""
    if folder is None:
        yield Ledger(None)
        return
    identity = identity_of(exams, format_version=FORMAT_VERSION, **design)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _LOCK).acquire(timeout=0)
    except Timeout:
        raise BinoculaError(f"Another run is working on the study in {folder}.") from None
    with lock:
        if overwrite and not _interrupted(folder, identity):
            tables = ("metrics", "metrics_by_fold", "comparisons", "predictions")
            for name in (*REPORT_FILES, *(f"{table}.csv" for table in tables), "folds/repeat-*"):
                for made in folder.glob(name):
                    made.unlink()
        elif (folder / MARKER).exists():
            _check_same(folder, identity)
        write_text(folder / MARKER, json.dumps(identity, indent=1))
        yield Ledger(folder)


def _interrupted(folder: Path, identity: dict[str, Any]) -> bool:
    """The same command, even with --overwrite, must not lose the folds of a broken run."""
    marker, text = folder / MARKER, json.dumps(identity, indent=1).encode()
    return marker.exists() and marker.read_bytes() == text and not (folder / REPORT).exists()


def _check_same(folder: Path, identity: dict[str, Any]) -> None:
    try:
        earlier = json.loads((folder / MARKER).read_bytes())
    except ValueError:
        raise BinoculaError(
            f"{folder / MARKER} is damaged. Start again with --overwrite."
        ) from None
    changes = [
        f"other {key}"
        if key in ("data", "weights", "recipe details")
        else f"{key} {earlier.get(key)} (now {value})"
        for key, value in identity.items()
        if earlier.get(key) != value
    ]
    if changes:
        raise BinoculaError(
            f"The study in {folder} was started with {', '.join(changes)}. Use another folder, or "
            "pass --overwrite to start again."
        )
