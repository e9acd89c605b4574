"""A few numbers for what a prepared image looks like, whatever it shows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from binocula.networks.crops import Discs, cut

MEASURES = ("brightness", "contrast", "colour", "blue", "sharpness", "grain")
DIFFICULTY = [MEASURES.index("contrast"), MEASURES.index("sharpness")]
SKETCH = 16


@dataclass(frozen=True)
class Appearance:
    """What is seen of some images, under any leading dimensions.

    `offsets` say how far right of the frame's centre the disc lies, as a share of its width, or
    are 0 where none was found. `features` are a frozen network's, and may have no columns.
    """

    measures: Tensor
    sketches: Tensor
    offsets: Tensor
    features: Tensor

    @classmethod
    def of(cls, images: Tensor) -> Self:
        """Of prepared images in [0, 1], before any network."""
        return cls(
            measure(images), sketch(images), disc_offset(images), torch.zeros(len(images), 0)
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))

    def map(self, function: Callable[[Tensor], Tensor]) -> Self:
        return type(self)(*map(function, vars(self).values()))

    def __getitem__(self, chosen: Tensor | NDArray[np.int64]) -> Self:
        return self.map(lambda values: values[chosen])

    @property
    def difficulty(self) -> Tensor:
        return self.measures[..., DIFFICULTY]


def measure(images: Tensor) -> Tensor:
    """(n, len(MEASURES)) for prepared images in [0, 1]."""
    images = cut(images)
    grey = luminance(images)
    level = grey.mean((1, 2, 3))
    contrast = _size(grey - level[:, None, None, None])
    tones = images.mean((2, 3))
    colour = (images[:, 0] - images[:, 1]).abs() + (images[:, 1] - images[:, 2]).abs()
    fine, coarse = _detail(grey), _detail(functional.avg_pool2d(grey, 3))
    values = [
        level,
        (contrast + 1e-3).log(),
        colour.mean((1, 2)) / (level + 0.01),
        tones[:, 2] / (tones.sum(1) + 1e-3),
        ((fine + 1e-4) / (coarse + 1e-3)).log(),
        ((fine + 1e-4) / (contrast + 1e-3)).log(),
    ]
    return torch.stack(values, dim=1)


def sketch(images: Tensor) -> Tensor:
    """(n, 2, SKETCH, SKETCH): the outline of the lit field, and where it has detail."""
    grey = functional.interpolate(luminance(cut(images)), 56, mode="area")
    grey = grey / (grey.mean((1, 2, 3), keepdim=True) + 1e-3)
    lit = (4 * grey).clamp(max=1)
    inside = _eroded(lit)
    detail = (grey - functional.avg_pool2d(grey, 3, 1, 1, count_include_pad=False)).abs()
    return functional.interpolate(torch.cat([lit, detail * inside**4], dim=1), SKETCH, mode="area")


def disc_offset(images: Tensor) -> Tensor:
    discs = Discs.of(images)
    return (discs.centre[:, 0] - 0.5) * discs.found


def luminance(images: Tensor) -> Tensor:
    return (images[:, :1] + images[:, 1:2]) / 2  # an Optos image has no blue


def _eroded(lit: Tensor) -> Tensor:
    """The least of each 5×5 square, by rows and then columns: max_pool2d takes 8 times as long."""
    padded = functional.pad(lit, (2, 2, 2, 2), value=1)
    return padded.unfold(2, 5, 1).amin(4).unfold(3, 5, 1).amin(4)


def _detail(grey: Tensor) -> Tensor:
    around = grey[..., :-2, 1:-1] + grey[..., 2:, 1:-1] + grey[..., 1:-1, :-2] + grey[..., 1:-1, 2:]
    return _size(grey[..., 1:-1, 1:-1] - around / 4)


def _size(values: Tensor) -> Tensor:
    return values.square().mean((1, 2, 3)).sqrt()
