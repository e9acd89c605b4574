"""Smooth look-up in a table."""

import torch
from torch import Tensor


def interpolate(x: Tensor, knots: Tensor, values: Tensor, slopes: Tensor) -> Tensor:
    """The cubic through `values` and `slopes`, (knots, columns), at x; level outside the knots."""
    cell = (torch.searchsorted(knots.detach(), x.detach().contiguous()) - 1).clamp(
        0, len(knots) - 2
    )
    left = knots[cell]
    step = (knots[cell + 1] - left)[..., None]
    t = ((x - left)[..., None] / step).clamp(0, 1)
    start = values[cell]
    rise = values[cell + 1] - start
    bulge = (1 - t) * (step * slopes[cell] - rise) - t * (step * slopes[cell + 1] - rise)
    return start + t * (rise + (1 - t) * bulge)
