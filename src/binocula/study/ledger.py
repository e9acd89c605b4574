"""A study's folder: what it was started with, and each finished fold."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from binocula.errors import BinoculaError
from binocula.files import write_text
from binocula.model.storage import REPORT, REPORT_FILES
from binocula.outputs.kinds import STUDY
from binocula.study.results import Result
from binocula.training.exams import Exams
from binocula.training.identity import identity_of
from binocula.training.options import idle_settings

FORMAT_VERSION = 1
MARKER = STUDY.marker
_TABLES = ("metrics", "metrics_by_fold", "comparisons", "predictions")
_MADE = (*REPORT_FILES, *(f"{table}.csv" for table in _TABLES), "folds/repeat-*")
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
    if overwrite and not _interrupted(folder, identity):
        for file in _made(folder):
            write_text(file, "")  # emptied, not removed, so that its permissions pass on
    elif (folder / MARKER).exists():
        # Format 1 recorded options that had no effect, and that are now refused.
        idle = idle_settings(exams.settings, exams.layout, design["methods"])
        _check_same(folder, {key: identity[key] for key in identity if key not in idle})
    write_text(folder / MARKER, json.dumps(identity, indent=1))
    yield Ledger(folder)
    for file in _made(folder):
        if not file.stat().st_size:
            file.unlink()


def _made(folder: Path) -> list[Path]:
    return [file for pattern in _MADE for file in folder.glob(pattern) if file.is_file()]


def _interrupted(folder: Path, identity: dict[str, Any]) -> bool:
    """The same command, even with --overwrite, must not lose the folds of a broken run."""
    marker, text = folder / MARKER, json.dumps(identity, indent=1).encode()
    finished = (folder / REPORT).exists() and (folder / REPORT).stat().st_size
    return marker.exists() and marker.read_bytes() == text and not finished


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
