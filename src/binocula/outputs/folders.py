"""Writing a folder of results whole or not at all.

A folder that exists stays where it is, with its permissions and its owner's other files. The new
result is drafted inside it, takes over by one rename, and is then moved into place file by file.
So a kill leaves the old result or the new one, and no copy that would outlive the folder.
"""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from binocula.errors import BinoculaError
from binocula.files import flush, keep_permissions

DRAFT, _READY, _MOVING = ".partial", ".ready", ".moving"


def current(folder: Path, name: str) -> Path:
    """Where a file of the folder's result is, also if a kill has left it on its way."""
    if (folder / _READY).is_dir():
        return folder / _READY / name
    return folder / _MOVING / name if (folder / _MOVING / name).exists() else folder / name


@contextmanager
def writing_folder(folder: Path, outdated: Collection[str]) -> Iterator[Path]:
    """Yields a draft. Earlier files that match a pattern in `outdated` go, if not replaced."""
    replacing = folder.exists()
    draft = folder / DRAFT if replacing else folder.with_name(f".{folder.name}{DRAFT}")
    _move_in(folder, outdated)
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(mode=0o700 if replacing else 0o777)
    try:
        yield draft
        for file in filter(Path.is_file, draft.iterdir()):
            flush(file)
        for name in _files(draft) if replacing else ():
            keep_permissions(folder / name, draft / name)
        draft.rename(folder / _READY if replacing else folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    _move_in(folder, outdated)


def _move_in(folder: Path, outdated: Collection[str]) -> None:
    ready, moving = folder / _READY, folder / _MOVING
    try:
        if ready.is_dir():
            for file in [file for pattern in outdated for file in folder.glob(pattern)]:
                if file.is_file() and not (ready / file.relative_to(folder)).exists():
                    file.unlink()
            ready.rename(moving)
        if moving.is_dir():
            for name in _files(moving):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (moving / name).replace(folder / name)
            shutil.rmtree(moving)
    except OSError as error:
        raise BinoculaError(
            f"Cannot replace {error.filename2 or error.filename} ({error.strerror}). If it is "
            "open, close it and run the command again."
        ) from error


def _files(folder: Path) -> list[Path]:
    return [file.relative_to(folder) for file in folder.rglob("*") if file.is_file()]
