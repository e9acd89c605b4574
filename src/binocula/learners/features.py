"""Pretrained networks and their features, computed once for all folds and methods."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from binocula.allocator import return_freed_memory
from binocula.learners.exam_images import ExamImages
from binocula.learners.feature_cache import cached_map, fingerprint
from binocula.learners.training_set import Indices
from binocula.networks.network import Architecture, Network, Start
from binocula.quality.feature_space import telling

_HELD_BYTES = 2**29
Source = Architecture | Network


class FrozenFeatures:
    def __init__(self, images: ExamImages, copies: ExamImages | None, start: Start) -> None:
        self._images, self._start = images, start
        self._copies = copies
        self._networks: dict[Architecture, Network] = {}
        self._features: dict[Source, NDArray[np.float32]] = {}
        self._samples: dict[Source, Tensor] = {}
        self._differences: dict[Source, Tensor] = {}
        self._on_disk: list[Source] = []

    def network(self, architecture: Architecture) -> Network:
        """A shared network: use its `with_head` or `thawed`, which leave it as it is."""
        if architecture not in self._networks:
            network = Network(architecture, self._images.data.layout, True, self._start)
            self._networks[architecture] = network.to(self._images.device).eval()
        return self._networks[architecture]

    def fresh(self, architecture: Architecture) -> Network:
        """A new network with random weights, or with those of the user's own module."""
        network = Network(architecture, self._images.data.layout, False, self._start)
        return network.to(self._images.device)

    def of(self, source: Source) -> Tensor:
        """(all exams, views, features) on the CPU; zeros where there is no image."""
        if source not in self._features:
            network, images = self._network_of(source), self._images
            self.make_room(4 * images.mask.numel() * sum(network.widths))
            features = _computed(network, images, images.data.everyone)
            self._features[source] = features.numpy()  # joblib shares arrays with workers
            if not self._samples:  # the first network's is the one that calibration asks for
                self._samples[source] = telling(network, features)
            if images.stack.on_disk and not network.architecture.own:
                self._on_disk.append(source)
        return torch.from_numpy(self._features[source])

    def sample(self, source: Source) -> Tensor:
        """The few of them that tell another camera. They stay in memory."""
        if source not in self._samples:
            self._samples[source] = telling(self._network_of(source), self.of(source))
        return self._samples[source]

    def changes(self, source: Source, exams: Indices, weight: float) -> Tensor | None:
        """(images, features): how far a re-export moves those of `exams` that have a copy.

        Their squares are `weight` times as large.
        """
        if not (weight and (copies := self._copies)):
            return None
        copied: Indices = np.flatnonzero(copies.mask.any(1))
        if source not in self._differences:
            moved = _computed(self._network_of(source), copies, copied)
            self._differences[source] = moved - self.of(source)[copied]
        used: Indices = np.flatnonzero(np.isin(copied, exams))
        return self._differences[source][used][copies.mask[copied[used]]] * weight**0.5

    def make_room(self, needed: int = 0) -> None:
        """A large cohort's features are read again from the cache, one network's at a time."""
        if needed + sum(self._features[one].nbytes for one in self._on_disk) > _HELD_BYTES:
            while self._on_disk:
                del self._features[self._on_disk.pop()]
            return_freed_memory()

    def _network_of(self, source: Source) -> Network:
        network = source if isinstance(source, Network) else self.network(source)
        return network.to(self._images.device)

    def move_to(self, device: torch.device) -> None:
        for network in self._networks.values():
            network.to(device)


def _computed(network: Network, images: ExamImages, exams: Indices) -> Tensor:
    name, width = fingerprint(network), sum(network.widths)
    return cached_map(images, network.features, name, width, exams, "Features", network.reentrant)
