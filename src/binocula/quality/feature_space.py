"""Where the training images lie among a frozen network's features, as aggregate statistics."""

from typing import Self

import torch
from torch import Tensor

from binocula.networks.network import Network
from binocula.outcomes import Record

_FEATURES = 256
_DIRECTIONS = 12
_IMAGES_A_DIRECTION = 10  # so that no direction is one patient's own


def telling(network: Network, features: Tensor) -> Tensor:
    """An even sample of the first crop's features. Close views show the eye, not the camera."""
    width = sum(network.backbone.widths)
    return features[..., : width : -(-width // _FEATURES)].float().cpu().clone()


class FeatureSpace(Record):
    """Each feature's mean and SD, and the main directions in which they vary together."""

    mean: list[float]
    scale: list[float]
    directions: list[list[float]]

    @classmethod
    def fit(cls, features: Tensor) -> Self:
        mean, scale = features.mean(0), features.std(0, correction=0)
        scale = scale + 0.05 * scale.median() + 1e-6  # a feature may be constant in a small set
        standard = ((features - mean) / scale).double()
        count = min(_DIRECTIONS, len(features) // _IMAGES_A_DIRECTION, len(mean) // 4)
        directions = torch.linalg.eigh(standard.T @ standard).eigenvectors.T.flip(0)[:count]
        return cls(
            mean=mean.tolist(),
            scale=scale.tolist(),
            directions=directions.round(decimals=4).tolist(),
        )

    def distance(self, features: Tensor) -> Tensor:
        """The log of the variance that is left once the usual ways of varying are taken out."""
        standard = (features - torch.tensor(self.mean)) / torch.tensor(self.scale)
        directions = torch.tensor(self.directions).reshape(-1, len(self.mean))
        left = standard - standard @ directions.T @ directions
        return (left.square().mean(1) + 1e-6).log()
