"""Pretrained networks and their features, computed once for all folds and methods."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from binocula.learners import precision
from binocula.learners.checkpoint import Checkpoint
from binocula.learners.exam_images import ExamImages
from binocula.networks.network import Architecture, Network, Start


class FrozenFeatures:
    def __init__(self, images: ExamImages, start: Start, checkpoint: Checkpoint) -> None:
        self._images, self._start, self._checkpoint = images, start, checkpoint
        self._networks: dict[Architecture, Network] = {}
        self._features: dict[Architecture, NDArray[np.float32]] = {}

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

    def of(self, architecture: Architecture) -> Tensor:
        """(all exams, views, features) on the CPU; zeros where there is no image."""
        if architecture not in self._features:
            key, images = architecture.model_dump_json(), self._images
            if (features := self._checkpoint.load(key)) is None:
                network = self.network(architecture)
                with precision.for_features(network, images.device):
                    features = images.map(network.features, images.data.everyone, "Features")
                self._checkpoint.save(key, features)
            self._features[architecture] = features.numpy()  # joblib shares arrays with workers
        return torch.from_numpy(self._features[architecture])

    def move_to(self, device: torch.device) -> None:
        for network in self._networks.values():
            network.to(device)
