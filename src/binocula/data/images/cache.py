"""Decoded images on disk, memory-mapped, so that each file is decoded once.

A shard is a file of pixels and a file of keys. Both are renamed into place, the keys last, and
never changed, so neither a second run nor a kill can expose half of one. A file that needs its
cohort's bit depth has its span listed, and its pixels under a key that ends in the depth.
Images without an identity, such as arrays, stay in memory and leave nothing on disk.
"""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from platformdirs import user_cache_path

from binocula.data.images.close_views import prepared_width
from binocula.data.images.depth import Scale, Span
from binocula.data.images.preparation import (
    PREPROCESSING_VERSION,
    Pixels,
    prepare,
    prepare_or_span,
    read_many,
)
from binocula.data.images.sources import ImageSource
from binocula.files import writing_file
from binocula.progress import track
from binocula.ranks import ranks, share, wait

_SHARD_BYTES = 2**27
_IN_MEMORY = "memory-"
_Files = Sequence[tuple[str, ImageSource]]  # by key


def cache_folder() -> Path:
    root = os.environ.get("BINOCULA_CACHE") or user_cache_path("binocula", appauthor=False)
    return Path(root) / "decoded-images"


def clear_cache() -> None:
    if cache_folder().exists():
        shutil.rmtree(cache_folder())


@dataclass
class ImageStack:
    """Prepared images by position. `failures` has the reason for each that could not be read.

    `bit_depth` scaled the 16-bit files that declare no depth; it is None if there are none.
    """

    size: int
    close_views: bool
    shards: list[Path | Pixels]
    places: NDArray[np.int64]
    digests: list[str]
    failures: dict[int, str]
    decoded: int
    bit_depth: int | None
    _maps: dict[int, Pixels] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, positions: ArrayLike) -> Pixels:
        places = self.places[np.asarray(positions)]
        if (places < 0).any():
            raise IndexError("No image was read for one of these rows.")
        batch = np.empty(
            (len(places), self.size, prepared_width(self.size, self.close_views), 3), np.uint8
        )
        for slot, (shard, row) in enumerate(places.tolist()):
            if shard not in self._maps:
                held = self.shards[shard]
                self._maps[shard] = np.load(held, mmap_mode="r") if isinstance(held, Path) else held
            batch[slot] = self._maps[shard][row]
        return batch

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_maps": {}}  # a worker maps the files for itself


def load_images(
    sources: Sequence[ImageSource | None],
    size: int,
    bit_depth: int | None = None,
    close_views: bool = False,
) -> ImageStack:
    """Decodes what the cache lacks.

    16-bit files that declare no depth are scaled by `bit_depth`, else by the one that they share.
    """
    store = _Store(size, close_views)
    present = {at: source for at, source in enumerate(sources) if source}
    keys = {at: _key(source, at) for at, source in present.items()}
    store.fill(
        [(key, present[at]) for at, key in keys.items()],
        partial(prepare_or_span, size=size, close_views=close_views),
    )
    spans = {at: store.spans[key] for at, key in keys.items() if key in store.spans}
    scale = Scale.of(spans, bit_depth)
    scaled = {at: f"{keys[at]}-{scale.bit_depth}" for at in spans if at not in scale.refusals}
    store.fill(
        [(key, present[at]) for at, key in scaled.items()],
        partial(prepare, size=size, bit_depth=scale.bit_depth, close_views=close_views),
    )
    keys |= scaled
    found = [store.places.get(keys.get(at, ""), (-1, -1, "")) for at in range(len(sources))]
    unreadable = {at: store.reasons[key] for at, key in keys.items() if key in store.reasons}
    return ImageStack(
        size,
        close_views,
        store.shards,
        np.array([place[:2] for place in found], dtype=np.int64).reshape(-1, 2),
        [place[2] for place in found],
        dict(sorted((unreadable | scale.refusals).items())),
        store.decoded,
        scale.bit_depth,
    )


class _Store:
    """The cache of one size. By key: an image's shard, row and digest, or a file's span."""

    def __init__(self, size: int, close_views: bool) -> None:
        self.folder = cache_folder() / f"v{PREPROCESSING_VERSION}-{size}{'-close' * close_views}"
        cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder.mkdir(mode=0o700, exist_ok=True)
        self.shards: list[Path | Pixels] = []
        self._indexes: set[Path] = set()
        self.places: dict[str, tuple[int, int, str]] = {}
        self.spans: dict[str, Span] = {}
        self.reasons: dict[str, str] = {}
        self.decoded = 0
        self._look()

    def fill(self, files: _Files, read: Callable[[ImageSource], Pixels | Span]) -> None:
        self._add([file for file in files if file[0].startswith(_IN_MEMORY)], read, on_disk=False)
        files = [file for file in files if not file[0].startswith(_IN_MEMORY)]
        if ranks().size > 1:  # ranks that share a cache then decode each image once between them
            self._add(share(files), read)
            wait()
            self._look()
        self._add(files, read)

    def _add(
        self, files: _Files, read: Callable[[ImageSource], Pixels | Span], on_disk: bool = True
    ) -> None:
        needed = {k: source for k, source in files if k not in self.places and k not in self.spans}
        if not needed:
            return
        results = track(read_many(read, list(needed.values())), "Reading images", len(needed))
        fresh: dict[str, Pixels] = {}
        for key, result in zip(needed, results, strict=True):
            if isinstance(result, str):
                self.reasons[key] = result
            elif isinstance(result, Span):
                self.spans[key] = result
            else:
                fresh[key] = result
                self.decoded += 1
                if len(fresh) * result.nbytes >= _SHARD_BYTES:
                    self._keep(fresh, on_disk)
                    fresh = {}
        if fresh:
            self._keep(fresh, on_disk)
        spans = {key: astuple(self.spans[key]) for key in needed if key in self.spans}
        if spans and on_disk:
            with writing_file(self.folder / f"{uuid.uuid4().hex}.spans") as draft:
                draft.write_text(json.dumps(spans))

    def _keep(self, images: dict[str, Pixels], on_disk: bool) -> None:
        if on_disk:
            self._register(_write_shard(self.folder, images))
            return
        for row, (key, pixels) in enumerate(images.items()):
            self.places[key] = len(self.shards), row, pixel_digest(pixels)
        self.shards.append(np.stack(list(images.values())))

    def _look(self) -> None:
        for index in sorted(self.folder.glob("*.keys")):
            if index not in self._indexes:
                self._register(index)
        for listing in self.folder.glob("*.spans"):
            with suppress(OSError, ValueError):
                self.spans |= {
                    k: Span(*ends) for k, ends in json.loads(listing.read_text()).items()
                }

    def _register(self, index: Path) -> None:
        with suppress(OSError, ValueError, EOFError):  # a damaged shard is decoded again
            entries = [line.split() for line in index.read_text().splitlines()]
            if len(np.load(index.with_suffix(".npy"), mmap_mode="r")) == len(entries):
                shard = len(self.shards)
                self.places |= {k: (shard, row, digest) for row, (k, digest) in enumerate(entries)}
                self.shards.append(index.with_suffix(".npy"))
                self._indexes.add(index)


def _key(source: ImageSource, position: int) -> str:
    identity = source.identity()
    return f"{_IN_MEMORY}{position}" if identity is None else _digest(identity.encode())


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def pixel_digest(pixels: Pixels) -> str:
    """Of the whole frame, whatever lies beside it."""
    return _digest(pixels[:, : len(pixels)].tobytes())


def _write_shard(folder: Path, images: dict[str, Pixels]) -> Path:
    index = folder / f"{uuid.uuid4().hex}.keys"
    with writing_file(index.with_suffix(".npy")) as draft, draft.open("wb") as file:
        np.save(file, np.stack(list(images.values())))
    with writing_file(index) as draft:
        draft.write_text("".join(f"{key} {pixel_digest(p)}\n" for key, p in images.items()))
    return index
