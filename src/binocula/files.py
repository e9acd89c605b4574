"""Writing results whole or not at all, and never over something else."""

import os
import re
import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from binocula.errors import BinoculaError

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]
_FORMULA = re.compile(r"(?![+-]\d*\.?\d+$)\s*[=+\-@]|[\t\r]")


def claim_file(path: PathLike, overwrite: bool) -> Path:
    """Fails before any work is done if the file could not be written."""
    path = Path(path)
    if path.is_dir():
        raise BinoculaError(f"{path} is a folder. Give the name of a file.")
    if path.exists() and not overwrite:
        raise BinoculaError(f"{path} already exists. Choose another name, or pass --overwrite.")
    _check_writable(path.absolute().parent)
    return path


def claim_folder(path: PathLike, marker: str, overwrite: bool, in_place: bool = False) -> Path:
    """As `claim_file`. Only a folder that holds `marker` counts as an earlier result."""
    path = restored(path)
    if not in_place and (Path.cwd().is_relative_to(path.resolve()) or os.path.ismount(path)):
        raise BinoculaError(
            f"{path} is a drive or holds the current folder, so it cannot be written as a whole. "
            f"Name a folder inside it, such as {path / 'result'}."
        )
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        if not (path / marker).exists():
            raise BinoculaError(
                f"{path} already exists and is not an earlier result of this command, so not even "
                "--overwrite replaces it. Choose a new folder."
            )
        if not overwrite:
            raise BinoculaError(f"{path} already exists. Choose another name, or pass --overwrite.")
    _check_writable(path.absolute().parent)
    return path


def restored(path: PathLike) -> Path:
    """Puts back a folder whose replacement was cut short between its two renames."""
    path = Path(path)
    if not path.exists() and _retired(path).is_dir():
        _retired(path).rename(path)
    return path


@contextmanager
def writing_file(path: Path) -> Iterator[Path]:
    """Yields a draft that takes the place of `path` once the block has ended well."""
    draft = _draft(path)
    try:
        yield draft
        _flush(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def writing_folder(path: Path, outdated: Collection[str] = ()) -> Iterator[Path]:
    """As `writing_file`. What else the old folder held is kept, unless named in `outdated`."""
    path = path.resolve()
    draft, retired = _draft(path), _retired(path)
    draft.mkdir()
    try:
        yield draft
        for file in filter(Path.is_file, draft.iterdir()):
            _flush(file)
        if path.exists():
            _carry_over(path, draft, {path / name for name in outdated})
    except BaseException:
        shutil.rmtree(draft, ignore_errors=True)
        raise
    try:
        if path.exists():
            shutil.rmtree(retired, ignore_errors=True)
            path.rename(retired)
        draft.rename(path)
    except OSError as error:
        restored(path)
        raise BinoculaError(
            f"Cannot replace {path} ({error.strerror}); is one of its files open? The new result "
            f"is whole in {draft}."
        ) from error
    shutil.rmtree(retired, ignore_errors=True)


def _carry_over(old: Path, new: Path, outdated: set[Path]) -> None:
    for entry in set(old.iterdir()) - outdated:
        if entry.is_dir() and not entry.is_symlink():
            (new / entry.name).mkdir(exist_ok=True)
            _carry_over(entry, new / entry.name, outdated)
        elif not (new / entry.name).exists():
            shutil.copy2(entry, new / entry.name, follow_symlinks=False)


def write_text(path: Path, text: str) -> None:
    with writing_file(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def write_csv(table: "pd.DataFrame", path: Path) -> None:
    """Writes a table in which no text is a formula to a spreadsheet."""
    table = table.rename(columns=_as_text)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map({value: _as_text(value) for value in table[name].unique()})
    text = table.to_csv(index=False, lineterminator="\n", float_format="%.8g")
    write_text(path, text if text.isascii() else "\ufeff" + text)  # Excel needs the mark for UTF-8


def _as_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _draft(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")


def _retired(path: Path) -> Path:
    path = path.resolve()
    return path.with_name(f".{path.name}.replaced")


def _flush(file: Path) -> None:
    with file.open("rb+") as handle:
        os.fsync(handle.fileno())


def _check_writable(folder: Path) -> None:
    existing = next(parent for parent in (folder, *folder.parents) if parent.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise BinoculaError(f"Cannot write in {existing}: it is not a writable folder.")
