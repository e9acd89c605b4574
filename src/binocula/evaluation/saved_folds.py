"""A study's folder: what it was started with, and each finished fold."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from binocula.data.images.cache import load_images
from binocula.errors import BinoculaError
from binocula.evaluation.migrations import study_from_1
from binocula.evaluation.results import Result
from binocula.files import write_text
from binocula.learners.identity import data_fingerprint, identity_of
from binocula.learners.idle_options import idle_settings
from binocula.learners.training import Training
from binocula.model.storage import REPORT, REPORT_FILES
from binocula.outcomes import Layout
from binocula.outputs.kinds import STUDY
from binocula.settings import Settings

FORMAT_VERSION = 3
MARKER, LABELS = STUDY.marker, "folds/labels.json"
_TABLES = ("metrics", "metrics_by_fold", "comparisons", "predictions")
_MADE = (*REPORT_FILES, *(f"{table}.csv" for table in _TABLES), "folds/repeat-*", LABELS)
_RESULTS = TypeAdapter(list[Result])


class SavedFolds:
    """`identity` is that of the run that made the folds. Without a folder, nothing is kept."""

    def __init__(self, folder: Path | None, identity: dict[str, Any]) -> None:
        self.folder, self.identity = folder, identity

    def finished(self, shares: Sequence[int] = ()) -> bool:
        """Whether every fold is there, also at these `shares` of a learning curve."""
        repeats, folds = (range(1, 1 + self.identity[key]) for key in ("repeats", "folds"))
        wanted = [*product(repeats, folds, [100]), *product([1], folds, shares)]
        return all(self.read(*place) for place in wanted)

    def read(self, repeat: int, fold: int, share: int = 100) -> list[Result] | None:
        """None if the fold has yet to be run, or its file is damaged."""
        try:
            path = self._path(repeat, fold, share)
            return _RESULTS.validate_json(path.read_bytes()) if path else None
        except (FileNotFoundError, ValidationError):
            return None

    def write(self, results: list[Result]) -> None:
        if path := self._path(results[0].repeat, results[0].fold, results[0].share):
            write_text(path, _RESULTS.dump_json(results).decode())

    def _path(self, repeat: int, fold: int, share: int) -> Path | None:
        name = f"repeat-{repeat}-fold-{fold}" + f"-share-{share}" * (share < 100)
        return self.folder and self.folder / "folds" / f"{name}.json"


@contextmanager
def open_folds(
    folder: Path | None,
    training: Training,
    design: dict[str, Any],
    overwrite: bool,
    shares: Sequence[int] = (),
) -> Iterator[SavedFolds]:
    """Refuses a folder that was started with other data or settings, unless `overwrite`."""
    identity = identity_of(training, format_version=FORMAT_VERSION, **design)
    if folder is None:
        yield SavedFolds(None, identity)
        return
    folder.mkdir(parents=True, exist_ok=True)
    if overwrite and not _interrupted(folder, identity):
        for file in _made(folder):
            write_text(file, "")  # emptied, not removed, so that its permissions pass on
    elif (folder / MARKER).exists():
        identity = _resumed(folder, training, identity, shares)
    write_text(folder / MARKER, json.dumps(identity, indent=1))
    yield SavedFolds(folder, identity)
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


def _resumed(
    folder: Path, training: Training, identity: dict[str, Any], shares: Sequence[int]
) -> dict[str, Any]:
    """The identity to go on with. A finished study keeps its own recipe and libraries."""
    earlier = read_identity(folder, training.data.layout)
    # Format 1 recorded options that had no effect, and that are now refused.
    free = {*idle_settings(training.recipe, training.data.layout, identity["methods"])}
    if finished := SavedFolds(folder, earlier).finished(shares):
        free |= {"recipe details", "libraries"}
        if earlier["data"] != identity["data"] and training.recipe.close_views:
            # A recipe without close views decodes a large JPEG at less detail, to other pixels.
            cohort = training.data.cohort
            plain = load_images(cohort.images, training.recipe.size, cohort.bit_depth)
            identity = identity | {"data": data_fingerprint(training, plain)}
    changes = [
        f"other {key}"
        if isinstance(value, dict) or key in ("data", "weights")
        else f"{key} {earlier.get(key)} (now {value})"
        for key, value in identity.items()
        if key not in free
        and (earlier.get(key, getattr(Settings, key, value)) or None) != (value or None)
    ]
    if changes:
        raise BinoculaError(
            f"The study in {folder} was started with {', '.join(changes)}. Use another folder, or "
            "pass --overwrite to start again."
        )
    return earlier if finished else identity


def read_identity(folder: Path, layout: Layout) -> dict[str, Any]:
    try:
        earlier = json.loads((folder / MARKER).read_bytes())
        version = earlier["format_version"]
        earlier = study_from_1(earlier, layout) if version == 1 else earlier
    except (ValueError, KeyError, TypeError):
        raise BinoculaError(
            f"{folder / MARKER} is damaged. Start again with --overwrite."
        ) from None
    if version > FORMAT_VERSION:
        raise BinoculaError(f"{folder} has format {version}. Upgrade Binocula to open it.")
    return {"split": None} | json.loads(json.dumps(earlier)) | {"format_version": FORMAT_VERSION}
