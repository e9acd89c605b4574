"""A few numbers for what a prepared image looks like, whatever it shows."""

import torch
from torch import Tensor
from torch.nn import functional

MEASURES = ("brightness", "contrast", "colour", "blue", "sharpness", "grain")
DIFFICULTY = [MEASURES.index("contrast"), MEASURES.index("sharpness")]
SKETCH = 16


def measure(images: Tensor) -> Tensor:
    """(n, len(MEASURES)) for images (n, 3, size, size) in [0, 1]."""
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
        fine / (contrast + 1e-3),
    ]
    return torch.stack(values, dim=1)


def sketch(images: Tensor) -> Tensor:
    """The layout of light and dark, (n, SKETCH, SKETCH), with mean 0 and length 1."""
    small = functional.interpolate(luminance(images), SKETCH, mode="area")[:, 0].sqrt()
    small = small - small.mean((1, 2), keepdim=True)
    result: Tensor = small / (small.norm(dim=(1, 2), keepdim=True) + 1e-6)
    return result


def luminance(images: Tensor) -> Tensor:
    return (images[:, :1] + images[:, 1:2]) / 2  # an Optos image has no blue


def _detail(grey: Tensor) -> Tensor:
    around = grey[..., :-2, 1:-1] + grey[..., 2:, 1:-1] + grey[..., 1:-1, :-2] + grey[..., 1:-1, 2:]
    return _size(grey[..., 1:-1, 1:-1] - around / 4)


def _size(values: Tensor) -> Tensor:
    return values.square().mean((1, 2, 3)).sqrt()
