"""Pretrained networks and their features, computed once for all folds and methods."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from binocula.learners.exam_images import ExamImages
from binocula.learners.feature_cache import cached_map, fingerprint
from binocula.learners.training_set import Indices
from binocula.networks.network import Architecture, Network, Start

_HELD_BYTES = 2**30


class FrozenFeatures:
    def __init__(self, images: ExamImages, copies: ExamImages | None, start: Start) -> None:
        self._images, self._start = images, start
        self._copies = copies
        self._networks: dict[Architecture, Network] = {}
        self._features: dict[tuple[Architecture | Network, bool], NDArray[np.float32]] = {}
        self._on_disk: list[tuple[Architecture | Network, bool]] = []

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

    def of(self, source: Architecture | Network) -> Tensor:
        """(all exams, views, features) on the CPU; zeros where there is no image."""
        return self._computed(source, self._images, self._images.data.everyone)

    def changes(
        self, source: Architecture | Network, exams: Indices, weight: float
    ) -> Tensor | None:
        """(images, features): how far a re-export moves those of `exams` that have a copy.

        Their squares are `weight` times as large.
        """
        if not (weight and (copies := self._copies)):
            return None
        copied = np.flatnonzero(copies.mask.any(1))
        moved, used = self._computed(source, copies, copied), np.isin(copied, exams)
        differences = moved[np.flatnonzero(used)] - self.of(source)[copied[used]]
        return differences[copies.mask[copied[used]]] * weight**0.5

    def _computed(
        self, source: Architecture | Network, images: ExamImages, exams: Indices
    ) -> Tensor:
        key = source, images is self._copies
        if key not in self._features:
            network = source if isinstance(source, Network) else self.network(source)
            name, width = fingerprint(network.to(images.device)), sum(network.widths)
            self._make_room(4 * images.mask[exams].numel() * width)
            features = cached_map(
                images, network.features, name, width, exams, "Features", network.reentrant
            )
            if name and images is self._images and images.stack.on_disk:
                self._on_disk.append(key)
            self._features[key] = features.numpy()  # joblib shares arrays with workers
        return torch.from_numpy(self._features[key])

    def _make_room(self, needed: int) -> None:
        """A large cohort's features are read again from the cache, one network's at a time."""
        held = sum(self._features[key].nbytes for key in self._on_disk)
        if needed > _HELD_BYTES / 16 and held + needed > _HELD_BYTES:
            while self._on_disk:
                del self._features[self._on_disk.pop()]

    def move_to(self, device: torch.device) -> None:
        for network in self._networks.values():
            network.to(device)
