"""Log-probabilities of quadrants and rectangles under two correlated standard normals."""

import torch
from torch import Tensor

from binocula.copula.normal import legendre, log_cdf, log_pdf, mills

_REACH = 6.7  # a normal density falls by e^-22 over this distance


def log_rectangle(upper: Tensor, width: Tensor, rho: Tensor) -> Tensor:
    """log P(upper - width < (X, Y) < upper), for limits (n, 2). A width may be infinite.

    It is a signed sum of four quadrants. They open away from the rectangle's densest point, so
    the first holds little besides the rectangle and the sum does not cancel, even in the tails.
    """
    closed = width.isfinite()
    with torch.no_grad():
        pull = rho[:, None] * torch.minimum((upper - width).clamp(min=0), upper).flip(1)
        turned = pull < upper - width / 2
    width = width.where(closed, 1)
    near = torch.where(turned, width - upper, upper)
    rho = torch.where(turned[:, 0] == turned[:, 1], rho, -rho)
    (h, k), (far_h, far_k) = near.unbind(1), (near - width).unbind(1)
    quadrants = log_bivariate(
        torch.stack([h, far_h, h, far_h], 1), torch.stack([k, k, far_k, far_k], 1), rho[:, None]
    )
    shares = (quadrants[:, 1:] - quadrants[:, :1]).clamp(max=0).exp()
    left = 1 - (shares[:, :2] * closed).sum(1) + shares[:, 2] * closed.all(1)
    return quadrants[:, 0] + left.clamp(min=1e-15).log()


def log_bivariate(h: Tensor, k: Tensor, rho: Tensor) -> Tensor:
    """log P(X < h, Y < k) for standard normals with correlation rho.

    In the independent coordinates X + Y and X - Y the region is a sum (rho >= 0) or a difference
    (rho < 0) of two wedges whose edges have slopes of at most 1, so each integrand is smooth.
    """
    h, k = torch.where(h <= k, h, k), torch.where(h <= k, k, h)
    sign = torch.where(rho >= 0, 1.0, -1.0)
    wide = ((1 + sign * rho) / 2).sqrt()
    narrow = ((1 - sign * rho) / 2).clamp(min=1e-15).sqrt()
    corner = (k - sign * h) / (2 * narrow)
    main = _log_wedge(corner, h / wide, sign * narrow / wide)
    other = _log_wedge(-sign * corner, sign * k / wide, narrow / wide)
    share = (other - main).clamp(max=-1e-14)
    return torch.where(rho >= 0, torch.logaddexp(main, other), main + (-share.expm1()).log())


def _log_wedge(end: Tensor, offset: Tensor, slope: Tensor) -> Tensor:
    """log of the integral of pdf(v) cdf(offset + slope v) for v up to `end`, |slope| <= 1."""
    nodes, log_weights = legendre(end.device)
    with torch.no_grad():
        peak = -offset.clamp(max=0) * slope / (1 + slope**2)
        peak = torch.minimum(peak + 0.7 * slope * mills(offset.clamp(min=0)), end)
        rise = (slope * mills(offset + slope * peak) - peak).clamp(min=0)
        low = peak - _REACH**2 / ((rise**2 + _REACH**2).sqrt() + rise)
        width = torch.minimum(peak + _REACH, end) - low
    # The window moves with `end`, which carries the derivative in `end`.
    v = (low + (end - end.detach()))[..., None] + width[..., None] * nodes
    terms = log_pdf(v) + log_cdf(offset[..., None] + slope[..., None] * v) + log_weights
    return terms.logsumexp(-1) + width.log()
