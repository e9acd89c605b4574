"""What is computed from each image, in the disk cache: by its prepared pixels and its view."""

import hashlib
import threading
import time
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from binocula.data.shards import Shards
from binocula.learners.exam_images import ExamImages
from binocula.learners.training_set import Indices
from binocula.model.description import library_versions
from binocula.networks.batches import ImageFunction
from binocula.networks.network import Network

_VERSION = 1  # of how images are cropped, pooled and measured
_SHARD_BYTES, _SHARD_SECONDS = 2**25, 10  # a killed run loses no more than that


def fingerprint(network: Network) -> str | None:
    """None for a user's module, whose code may change under the same weights."""
    if network.architecture.own:
        return None
    design = network.architecture.model_dump_json(), network.mirrored, network.flips
    digest = hashlib.sha256(repr(design).encode())
    for tensor in (network.statistics, *network.backbone.state_dict().values()):
        digest.update(tensor.cpu().contiguous().numpy().tobytes())
    return digest.hexdigest()


def cached_map(
    images: ExamImages,
    function: ImageFunction,
    name: str | None,
    width: int,
    exams: Indices,
    what: str = "",
    reentrant: bool = True,
) -> Tensor:
    """As `images.map`, for a `function` that gives `width` numbers and is known by its `name`.

    Nothing is kept without a name, or of images from memory, which must leave nothing on disk.
    """
    if name is None or not images.stack.on_disk:
        return images.by_blocks(partial(images.run, function), exams, what, reentrant)
    cache = _Cache(images, function, name, width)
    try:
        return images.by_blocks(cache.of, exams, what, reentrant)
    finally:
        cache.flush()


class _Cache:
    def __init__(self, images: ExamImages, function: ImageFunction, name: str, width: int) -> None:
        self._images, self._function, self._width = images, function, width
        identity = repr((_VERSION, name, library_versions(), images.device.type))
        self._shards = Shards(f"features-{hashlib.sha256(identity.encode()).hexdigest()[:32]}")
        self._fresh: dict[str, NDArray[np.float32]] = {}
        self._lock, self._written = threading.Lock(), time.monotonic()

    def of(self, exams: Indices) -> Tensor:
        """(exams, views, width) on the CPU. Only what the cache lacks is computed."""
        images, lacking = self._images, self._images.mask[exams]
        features = torch.zeros(*lacking.shape, self._width)
        slots, keys = lacking.nonzero().tolist(), {}
        pixels = images.stack[images.data.slots[exams][lacking.numpy()]]
        for (exam, view), prepared in zip(slots, pixels, strict=True):
            key = f"{hashlib.sha256(prepared).hexdigest()[:32]}-{view}"
            if entry := self._shards.find(key):
                features[exam, view] = torch.from_numpy(entry.shard[[entry.row]][0])
                lacking[exam, view] = False
            else:
                keys[exam, view] = key
        if keys:
            some = lacking.any(1)
            found = images.run(self._function, exams[some.numpy()], lacking[some])
            features[lacking] = found[lacking[some]]
            self._keep({key: features[slot].numpy() for slot, key in keys.items()})
        return features

    def flush(self) -> None:
        if self._fresh:
            self._shards.add(self._fresh)
        self._fresh, self._written = {}, time.monotonic()

    def _keep(self, features: dict[str, NDArray[np.float32]]) -> None:
        with self._lock:
            self._fresh |= features
            full = 4 * len(self._fresh) * self._width > _SHARD_BYTES
            if full or time.monotonic() > self._written + _SHARD_SECONDS:
                self.flush()
