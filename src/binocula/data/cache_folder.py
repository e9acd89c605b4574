"""Where the cache is, and how it is kept under its limit: the longest unused goes first.

Each process holds a lock on a lease. Nothing that was used since the oldest held lease began is
removed, so a run that needs more than the limit still finishes, and so does one beside it.
"""

import os
import shutil
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout
from platformdirs import user_cache_path

from binocula.errors import BinoculaError

_LIMIT_GB = "20"
_CLOCK_STEP = 2  # seconds; the coarsest that a file's time can be


def cache_folder() -> Path:
    root = os.environ.get("BINOCULA_CACHE") or user_cache_path("binocula", appauthor=False)
    return Path(root).expanduser() / "decoded-images"


def clear_cache() -> None:
    if cache_folder().is_symlink():
        raise BinoculaError(f"{cache_folder()} is a link. Empty the folder that it leads to.")
    if cache_folder().exists():
        shutil.rmtree(cache_folder())


def size_limit() -> float:
    """In bytes."""
    text = os.environ.get("BINOCULA_CACHE_GB") or _LIMIT_GB
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 1e9
    raise BinoculaError(f"BINOCULA_CACHE_GB is a number of gigabytes, such as 20; not {text!r}.")


def cache_size() -> int:
    return sum(status.st_size for _, status in _files())


def subfolder(name: str, needed: int = 0) -> Path:
    """Only its owner can read it. Room is made for `needed` bytes."""
    folder = cache_folder()
    try:
        (folder / name).mkdir(parents=True, exist_ok=True)
        with suppress(PermissionError):  # a drive without permissions, such as FAT
            folder.chmod(0o700)
        _make_room(needed)
    except OSError as error:
        raise BinoculaError(
            f"Cannot use the cache in {folder} ({error.strerror}). Name another folder in "
            "BINOCULA_CACHE."
        ) from error
    return folder / name


def _make_room(needed: int) -> None:
    shards = defaultdict(list)
    for file, status in _files():
        shards[file.with_suffix("")].append((file, status))
    excess = needed + sum(s.st_size for files in shards.values() for _, s in files) - size_limit()
    last_used = {name: max(s.st_mtime for _, s in files) for name, files in shards.items()}
    in_use_since = _oldest_lease() - _CLOCK_STEP
    for name in sorted(shards, key=last_used.__getitem__):
        if excess <= 0 or last_used[name] >= in_use_since:
            return
        for file, status in sorted(shards[name]):  # the keys before the rows
            with suppress(OSError):
                file.unlink()
                excess -= status.st_size


def _files() -> Iterator[tuple[Path, os.stat_result]]:
    for file in cache_folder().glob("*/*"):
        with suppress(FileNotFoundError):  # another run has just removed it
            yield file, file.stat()


@cache
def _lease(folder: Path, _process: int) -> BaseFileLock:
    """Held until the process ends. Its name says when it began."""
    lock = FileLock(folder / f"{int(time.time())}-{uuid.uuid4().hex}.lease", thread_local=False)
    lock.acquire()
    return lock


def _oldest_lease() -> float:
    own = _lease(cache_folder(), os.getpid()).lock_file
    starts = [int(Path(own).name.partition("-")[0])]
    for file in set(cache_folder().glob("*.lease")) - {Path(own)}:
        try:
            FileLock(file).acquire(timeout=0).lock.release()
        except Timeout:
            starts.append(int(file.name.partition("-")[0]))
        else:
            with suppress(OSError):
                file.unlink()
    return min(starts)
