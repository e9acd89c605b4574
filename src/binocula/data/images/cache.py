"""Prepared images in the disk cache, so that each file is decoded once.

A file that needs its cohort's bit depth has its span listed, and its pixels under a key that ends
in the depth. Images without an identity, such as arrays, stay in memory and leave nothing on disk.
"""

import hashlib
import json
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, NDArray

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
from binocula.data.shards import Shard, Shards
from binocula.progress import track
from binocula.ranks import ranks, share, wait

_SHARD_BYTES = 2**26
_IN_MEMORY = "memory-"
_Files = Sequence[tuple[str, ImageSource]]  # by key


@dataclass
class ImageStack:
    """Prepared images by position. `failures` has the reason for each that could not be read.

    `bit_depth` scaled the 16-bit files that declare no depth; it is None if there are none.
    """

    size: int
    close_views: bool
    shards: list[Shard | Pixels]
    places: NDArray[np.int64]
    digests: list[str]
    failures: dict[int, str]
    decoded: int
    bit_depth: int | None

    @property
    def on_disk(self) -> bool:
        return all(isinstance(shard, Shard) for shard in self.shards)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, positions: ArrayLike) -> Pixels:
        places = self.places[np.asarray(positions)]
        if (places < 0).any():
            raise IndexError("No image was read for one of these rows.")
        batch = np.empty(
            (len(places), self.size, prepared_width(self.size, self.close_views), 3), np.uint8
        )
        for shard in np.unique(places[:, 0]):
            inside = places[:, 0] == shard
            batch[inside] = self.shards[shard][places[inside, 1]]
        return batch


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
        self._disk = Shards(f"v{PREPROCESSING_VERSION}-{size}{'-close' * close_views}")
        self.shards: list[Shard | Pixels] = []
        self._numbers: dict[Shard, int] = {}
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
        needed = {
            key: source for key, source in files if not self._place(key) and key not in self.spans
        }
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
            with self._disk.writing(f"{uuid.uuid4().hex}.spans") as draft:
                draft.write_text(json.dumps(spans))

    def _keep(self, images: dict[str, Pixels], on_disk: bool) -> None:
        if on_disk:
            self._disk.add(images, list(map(pixel_digest, images.values())))
            for key in images:
                self._place(key)
            return
        for row, (key, pixels) in enumerate(images.items()):
            self.places[key] = len(self.shards), row, pixel_digest(pixels)
        self.shards.append(np.stack(list(images.values())))

    def _look(self) -> None:
        self._disk.look()
        for listing in self._disk.folder.glob("*.spans"):
            with suppress(OSError, ValueError):
                self.spans |= {
                    k: Span(*ends) for k, ends in json.loads(listing.read_text()).items()
                }

    def _place(self, key: str) -> bool:
        """Whether the image is at hand; if it is on disk, it gets its place."""
        if key not in self.places and (entry := self._disk.find(key)):
            if entry.shard not in self._numbers:
                self._numbers[entry.shard] = len(self.shards)
                self.shards.append(entry.shard)
            self.places[key] = self._numbers[entry.shard], entry.row, entry.note
        return key in self.places


def _key(source: ImageSource, position: int) -> str:
    identity = source.identity()
    return f"{_IN_MEMORY}{position}" if identity is None else _digest(identity.encode())


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def pixel_digest(pixels: Pixels) -> str:
    """Of the whole frame, whatever lies beside it."""
    return _digest(pixels[:, : len(pixels)].tobytes())
