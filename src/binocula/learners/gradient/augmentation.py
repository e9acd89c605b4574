"""One batched affine and colour step. It never zooms: magnification carries axial length."""

import torch
from torch import Tensor
from torch.nn import functional

_TURN, _SHIFT, _LIGHT, _TINT = 0.1, 0.04, 0.12, 0.08  # SDs: radians, half-widths, log factors


def augment(images: Tensor, flip: bool) -> Tensor:
    """Each image gets its own turn, shift, light and tint, and if `flip`, may be upside down."""
    draws = torch.randn(len(images), 8, device=images.device)
    turn, shift = _TURN * draws[:, 0], _SHIFT * draws[:, 1:3]
    up = draws[:, 3].sign() if flip else torch.ones_like(turn)
    rows = [turn.cos(), -turn.sin(), shift[:, 0], up * turn.sin(), up * turn.cos(), shift[:, 1]]
    grid = functional.affine_grid(torch.stack(rows, 1).view(-1, 2, 3), list(images.shape), False)
    gains = (_LIGHT * draws[:, 4:5] + _TINT * draws[:, 5:]).exp()
    return functional.grid_sample(images, grid, align_corners=False) * gains[..., None, None]
