"""Decoded images on disk, memory-mapped, so that each file is decoded once.

A shard is a file of pixels and a file of keys. Both are renamed into place, the keys last, and
never changed, so neither a second run nor a kill can expose half of one.
"""

import hashlib
import os
import shutil
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from platformdirs import user_cache_path

from binocula.data.images import PREPROCESSING_VERSION, Pixels, prepare_many
from binocula.files import writing_file
from binocula.progress import track
from binocula.ranks import share, team, wait

_SHARD_BYTES = 2**27


def cache_folder() -> Path:
    root = os.environ.get("BINOCULA_CACHE") or user_cache_path("binocula", appauthor=False)
    return Path(root) / "decoded-images"


def clear_cache() -> None:
    if cache_folder().exists():
        shutil.rmtree(cache_folder())


@dataclass
class ImageStack:
    """Prepared images by position. `failures` has the reason for each that could not be read."""

    size: int
    shards: list[Path]
    places: NDArray[np.int64]
    digests: list[str]
    failures: dict[int, str]
    decoded: int
    _maps: dict[int, Pixels] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, positions: ArrayLike) -> Pixels:
        places = self.places[np.asarray(positions)]
        if (places < 0).any():
            raise IndexError("No image was read for one of these rows.")
        batch = np.empty((len(places), self.size, self.size, 3), np.uint8)
        for slot, (shard, row) in enumerate(places.tolist()):
            if shard not in self._maps:
                self._maps[shard] = np.load(self.shards[shard], mmap_mode="r")
            batch[slot] = self._maps[shard][row]
        return batch

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_maps": {}}  # a worker maps the files for itself


def load_images(paths: Sequence[str], size: int) -> ImageStack:
    """Decodes what the cache lacks. An empty path is skipped."""
    if team().size > 1:  # ranks that share a cache then decode each image once between them
        _load_images(share(paths), size)
        wait()
    return _load_images(paths, size)


def _load_images(paths: Sequence[str], size: int) -> ImageStack:
    folder = cache_folder() / f"v{PREPROCESSING_VERSION}-{size}"
    cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    shards: list[Path] = []
    known: dict[str, tuple[int, int, str]] = {}

    def register(index: Path) -> None:
        with suppress(OSError, ValueError, EOFError):  # a damaged shard is decoded again
            entries = [line.split() for line in index.read_text().splitlines()]
            if len(np.load(index.with_suffix(".npy"), mmap_mode="r")) == len(entries):
                known.update({k: (len(shards), r, digest) for r, (k, digest) in enumerate(entries)})
                shards.append(index.with_suffix(".npy"))

    for index in sorted(folder.glob("*.keys")):
        register(index)
    keys = [_key(path) if path else "" for path in paths]
    needed = {key: path for key, path in zip(keys, paths, strict=True) if key and key not in known}
    results = prepare_many(list(needed.values()), size)
    reasons: dict[str, str] = {}
    fresh: dict[str, Pixels] = {}
    for key, result in zip(needed, track(results, "Reading images", len(needed)), strict=True):
        if isinstance(result, str):
            reasons[key] = result
            continue
        fresh[key] = result
        if len(fresh) * result.nbytes >= _SHARD_BYTES:
            register(_write_shard(folder, fresh))
            fresh = {}
    if fresh:
        register(_write_shard(folder, fresh))
    found = [known.get(key, (-1, -1, "")) for key in keys]
    return ImageStack(
        size,
        shards,
        np.array([place[:2] for place in found], dtype=np.int64).reshape(-1, 2),
        [place[2] for place in found],
        {position: reasons[key] for position, key in enumerate(keys) if key in reasons},
        len(needed) - len(reasons),
    )


def _key(path: str) -> str:
    state: tuple[int, ...] = ()
    with suppress(OSError, ValueError):
        stat = os.stat(path)
        state = (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino)
    return _digest(repr((os.path.abspath(path), state)).encode())


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _write_shard(folder: Path, images: dict[str, Pixels]) -> Path:
    index = folder / f"{uuid.uuid4().hex}.keys"
    with writing_file(index.with_suffix(".npy")) as draft, draft.open("wb") as file:
        np.save(file, np.stack(list(images.values())))
    with writing_file(index) as draft:
        draft.write_text("".join(f"{key} {_digest(p.tobytes())}\n" for key, p in images.items()))
    return index
