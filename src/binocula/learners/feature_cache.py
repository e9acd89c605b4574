"""Frozen features in the disk cache, by the prepared pixels, the view and the network's weights."""

import hashlib
import threading
import time

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from binocula.data.shards import Shards
from binocula.learners.exam_images import ExamImages
from binocula.learners.training_set import Indices
from binocula.model.description import library_versions
from binocula.networks.network import Network

_VERSION = 1  # of how a network crops and pools
_SHARD_BYTES, _SHARD_SECONDS = 2**25, 10  # a killed run loses no more than that


def can_cache(network: Network, images: ExamImages) -> bool:
    """A user's module may change its code, and images from memory must leave nothing on disk."""
    return not network.architecture.own and images.stack.on_disk


class FeatureCache:
    def __init__(self, network: Network, images: ExamImages) -> None:
        self._network, self._images = network, images
        self._shards = Shards(f"features-{_fingerprint(network, images.device)}")
        self._fresh: dict[str, NDArray[np.float32]] = {}
        self._lock, self._written = threading.Lock(), time.monotonic()

    def of(self, exams: Indices) -> Tensor:
        """(exams, views, width) on the CPU. Only what the cache lacks is computed."""
        images, lacking = self._images, self._images.mask[exams]
        features = torch.zeros(*lacking.shape, sum(self._network.widths))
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
            found = images.run(self._network.features, exams[some.numpy()], lacking[some])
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
            full = 4 * len(self._fresh) * sum(self._network.widths) > _SHARD_BYTES
            if full or time.monotonic() > self._written + _SHARD_SECONDS:
                self.flush()


def _fingerprint(network: Network, device: torch.device) -> str:
    design = network.architecture.model_dump_json(), network.mirrored, network.flips
    digest = hashlib.sha256(repr((_VERSION, design, library_versions(), device.type)).encode())
    for tensor in (network.statistics, *network.backbone.state_dict().values()):
        digest.update(tensor.cpu().contiguous().numpy().tobytes())
    return digest.hexdigest()[:32]
