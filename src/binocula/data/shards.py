"""Arrays of one shape on disk, by key: the form in which the cache keeps images and features.

A shard is a file of rows and a file of keys. Both are renamed into place, the keys last, and never
changed, so neither a second run nor a kill can expose half of one. No file is held open.
"""

import math
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from binocula.data.cache_folder import subfolder
from binocula.errors import BinoculaError
from binocula.files import writing_file

Array = NDArray[Any]


@dataclass(frozen=True)
class Shard:
    """Its rows begin at byte `start` of the file."""

    path: Path
    start: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, rows: Sequence[int] | Array) -> Array:
        found = np.empty((len(rows), *self.shape), self.dtype)
        length = math.prod(self.shape) * self.dtype.itemsize
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            read = 0
            for row, place in zip(rows, found, strict=True):
                file.seek(self.start + int(row) * length)
                read += file.readinto(place.data)
            if read == found.nbytes:
                return found
        raise BinoculaError("The cache was cleared during this run. Run the same command again.")


@dataclass(frozen=True)
class Entry:
    """`note` is a word that was kept beside the key."""

    shard: Shard
    row: int
    note: str


class Shards:
    """One folder of the cache."""

    def __init__(self, name: str) -> None:
        self.folder = subfolder(name)
        self._entries: dict[str, Entry] = {}
        self._indexes: set[Path] = set()
        self._used: set[Path] = set()
        self.look()

    def look(self) -> None:
        """Takes in what other runs have added."""
        for index in sorted(set(self.folder.glob("*.keys")) - self._indexes):
            self._register(index)

    def find(self, key: str) -> Entry | None:
        """What is found counts as used now, and so outlasts this run."""
        entry = self._entries.get(key)
        if entry and entry.shard.path not in self._used:
            try:
                os.utime(entry.shard.path)
            except FileNotFoundError:
                return None
            self._used.add(entry.shard.path)
        return entry

    def add(self, arrays: Mapping[str, Array], notes: Sequence[str] | None = None) -> None:
        rows, index = np.stack(list(arrays.values())), self.folder / f"{uuid.uuid4().hex}.keys"
        with self.writing(f"{index.stem}.npy", rows.nbytes) as draft, draft.open("wb") as file:
            np.save(file, rows)
        lines = zip(arrays, notes or "-" * len(arrays), strict=True)
        with self.writing(index.name) as draft:
            draft.write_text("".join(f"{key} {note}\n" for key, note in lines))
        self._register(index)

    @contextmanager
    def writing(self, name: str, size: int = 0) -> Iterator[Path]:
        with writing_file(self.folder / name) as draft:
            subfolder(self.folder.name, size)  # it is made anew if the cache has been cleared
            yield draft

    def _register(self, index: Path) -> None:
        with suppress(OSError, ValueError, EOFError):  # a damaged shard is made again
            lines, path = index.read_text().splitlines(), index.with_suffix(".npy")
            rows = np.load(path, mmap_mode="r")
            if len(rows) == len(lines):
                shard = Shard(path, rows.offset, rows.shape[1:], rows.dtype)
                pairs = enumerate(map(str.split, lines))
                self._entries |= {key: Entry(shard, row, note) for row, (key, note) in pairs}
                self._indexes.add(index)
