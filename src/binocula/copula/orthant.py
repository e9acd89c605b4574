"""Log-probabilities that a centred normal vector lies below given limits."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from binocula.copula.normal import log_cdf, log_pdf, mills, quantile_of_log

POINTS = 1024
_NODES = 40
_REACH = 6.7  # a normal density falls by e^-22 over this distance
_NEWTON_STEPS = 10
_BLOCK = 2**18  # rows times points evaluated at once


def log_orthant(upper: Tensor, factor: Tensor, count: Tensor, points: int = POINTS) -> Tensor:
    """log P(factor @ e < upper) for standard normal e.

    Arguments:
        upper: limits, (n, d).
        factor: lower Cholesky factors, (n, d, d).
        count: how many leading limits of each row bind; the others must be far out.
        points: quasi-random points for rows in which more than two bind.
    """
    first = upper[:, 0] / factor[:, 0, 0]
    if upper.shape[1] == 1:
        return log_cdf(first)
    spread = factor[:, 1, :2].norm(dim=-1)
    pair = log_bivariate(first, upper[:, 1] / spread, factor[:, 1, 0] / spread)
    if upper.shape[1] == 2:
        return pair
    rows = max(1, _BLOCK // points)
    blocks = zip(upper.split(rows), factor.split(rows), strict=True)
    weights = [draw_orthant(*block, points)[1].logsumexp(-1) for block in blocks]
    return torch.where(count > 2, torch.cat(weights), pair)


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
    nodes, log_weights = _legendre(end.device)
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


def draw_orthant(upper: Tensor, factor: Tensor, points: int = POINTS) -> tuple[Tensor, Tensor]:
    """Points e with factor @ e < upper, (n, points, d), and log-weights that sum to P(region).

    This is GHK on fixed Sobol points with Botev's (2017) minimax tilt, which keeps the relative
    error small in the tails.
    """
    diagonal = factor.diagonal(dim1=-2, dim2=-1)
    upper, factor = upper / diagonal, factor / diagonal[..., None]
    tilt = _minimax_tilt(upper.detach(), factor.detach())
    log_uniform = _sobol(points, upper.device)
    room = (upper - tilt)[:, :, None]
    log_weight = upper.new_full((len(upper), points), -np.log(points))
    draws = []
    for j in range(upper.shape[1]):
        log_mass, shift = log_cdf(room[:, 0]), tilt[:, j, None]
        draw = shift + quantile_of_log(log_uniform[j] + log_mass)
        log_weight = log_weight + log_mass + shift * (shift / 2 - draw)
        room = room[:, 1:] - factor[:, j + 1 :, j, None] * draw[:, None]
        draws.append(draw)
    return torch.stack(draws, dim=-1), log_weight


def _minimax_tilt(upper: Tensor, factor: Tensor) -> Tensor:
    """Solves Botev's saddle point, which reduces to t = upper + (F F' - I) mills(t)."""
    identity = torch.eye(upper.shape[1], dtype=upper.dtype, device=upper.device)
    coupling = factor @ factor.mT - identity
    t = upper
    for _ in range(_NEWTON_STEPS):
        ratio = mills(t)
        excess = t - upper - (coupling @ ratio[..., None])[..., 0]
        jacobian = identity + coupling * (ratio * (ratio + t)).clamp(0, 1)[:, None]
        t = t - torch.linalg.solve_ex(jacobian, excess).result
    return -(mills(t)[:, None] @ (factor - identity))[:, 0]


@cache
@torch.inference_mode(False)
def _legendre(device: torch.device) -> tuple[Tensor, Tensor]:
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    table = torch.tensor(np.stack([(nodes + 1) / 2, np.log(weights / 2)]), device=device)
    return table[0], table[1]


@cache
@torch.inference_mode(False)
def _sobol(points: int, device: torch.device) -> Tensor:
    engine = torch.quasirandom.SobolEngine(32, scramble=True, seed=0)
    cells = (engine.draw(points, dtype=torch.float64) * points).floor()
    return ((cells.T + 0.5) / points).log().to(device)
