"""The parts of a batch of prepared images (n, 3, size, width): see `data.images.close_views`."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from binocula.data.images.close_views import SHARES, WIDEST, Crop, place_of


def cut(images: Tensor, crop: Crop = "whole") -> Tensor:
    rows, columns = place_of(crop, images.shape[2])
    return images[:, :, rows, columns]


@dataclass(frozen=True)
class Discs:
    """Where the close views were cut: `centre` (n, 2) is x and y as shares of the frame."""

    centre: Tensor
    aspect: Tensor
    found: Tensor

    @classmethod
    def of(cls, images: Tensor) -> Self:
        """Of images without close views, none is `found`."""
        note = images[..., -1]
        found = (note[:, 0, 1] > 0) & (images.shape[3] > images.shape[2])
        return cls(note[:, :2, 0], WIDEST * note[:, 2, 0], found)


def in_frame(density: Tensor, crop: Crop, images: Tensor) -> Tensor:
    """A density over one crop (n, channels, h, w) as a density over the whole frame."""
    size = images.shape[2]
    density = functional.interpolate(density, size, mode="bilinear")
    if crop == "whole":
        return density
    discs = Discs.of(images)
    shares = SHARES[crop] * torch.stack([torch.ones_like(discs.aspect), discs.aspect], dim=1)
    to_crop = torch.cat(
        [torch.diag_embed(1 / shares), ((1 - 2 * discs.centre) / shares)[..., None]], 2
    )
    grid = functional.affine_grid(to_crop, [*density.shape], align_corners=False)
    placed = functional.grid_sample(density, grid, align_corners=False)
    return placed / shares.prod(1)[:, None, None, None]
