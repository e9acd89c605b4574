"""Log-probabilities that a centred normal vector lies below given limits, or in a box."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from binocula.copula.bivariate import log_bivariate, log_rectangle
from binocula.copula.normal import log_between, log_cdf, log_pdf, mills, quantile_of_log

POINTS = 1024
_NEWTON_STEPS, _TILT_ERROR = 10, 1e-6  # only a CPU stops early: a GPU would have to be waited for
_BLOCK = 2**18  # rows times points evaluated at once


def log_orthant(
    upper: Tensor, factor: Tensor, count: Tensor, points: int = POINTS, width: Tensor | None = None
) -> Tensor:
    """log P(upper - width < factor @ e < upper) for standard normal e.

    Arguments:
        upper: limits, (n, d).
        factor: lower Cholesky factors, (n, d, d).
        count: how many leading limits of each row bind; the others must be far out.
        points: quasi-random points for rows in which more than two bind.
        width: (n, d), infinite where there is no lower limit; None if there is none at all.
    """
    if upper.shape[1] == 1:
        return _log_mass(upper / factor[:, 0], _divided(width, factor[:, 0]))[:, 0]
    if upper.shape[1] == 2:
        return _log_pair(upper, factor, width)
    if upper.device.type != "cpu":  # picking rows would make the host wait for the device
        sampled = _log_sampled(upper, factor, points, width)
        return torch.where(count > 2, sampled, _log_pair(upper, factor, width))
    many, result = (count > 2).expand(len(upper)), upper.new_zeros(len(upper))
    if many.any():
        result[many] = _log_sampled(upper[many], factor[many], points, _at(width, many))
    if not many.all():
        result[~many] = _log_pair(upper[~many], factor[~many], _at(width, ~many))
    return result


def _log_pair(upper: Tensor, factor: Tensor, width: Tensor | None) -> Tensor:
    spread = factor[:, :2, :2].norm(dim=-1)
    limits, rho = upper[:, :2] / spread, factor[:, 1, 0] / spread[:, 1]
    widths = _divided(None if width is None else width[:, :2], spread)
    if widths is None:
        return log_bivariate(limits[:, 0], limits[:, 1], rho)
    return log_rectangle(limits, widths, rho)


def _log_sampled(upper: Tensor, factor: Tensor, points: int, width: Tensor | None) -> Tensor:
    step = max(1, _BLOCK // points)
    blocks = [slice(start, start + step) for start in range(0, len(upper), step)]
    return torch.cat(
        [draw_orthant(upper[b], factor[b], points, _at(width, b))[1].logsumexp(-1) for b in blocks]
    )


def draw_orthant(
    upper: Tensor, factor: Tensor, points: int = POINTS, width: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Points e in the region, (n, points, d), and log-weights that sum to its probability.

    This is GHK on fixed Sobol points with Botev's (2017) minimax tilt, which keeps the relative
    error small in the tails.
    """
    diagonal = factor.diagonal(dim1=-2, dim2=-1)
    upper, factor, width = upper / diagonal, factor / diagonal[..., None], _divided(width, diagonal)
    tilt = _minimax_tilt(upper, factor, width)
    uniform = _sobol(points, upper.device)
    room = (upper - tilt)[:, :, None]
    log_weight = upper.new_full((len(upper), points), -np.log(points))
    draws = []
    for j in range(upper.shape[1]):
        span, shift = None if width is None else width[:, j, None], tilt[:, j, None]
        log_mass = _log_mass(room[:, 0], span)
        draw = shift + _truncated_quantile(uniform[j], room[:, 0], span, log_mass)
        log_weight = log_weight + log_mass + shift * (shift / 2 - draw)
        room = room[:, 1:] - factor[:, j + 1 :, j, None] * draw[:, None]
        draws.append(draw)
    return torch.stack(draws, dim=-1), log_weight


def _truncated_quantile(
    share: Tensor, upper: Tensor, width: Tensor | None, log_mass: Tensor
) -> Tensor:
    if width is None:
        return quantile_of_log(share.log() + log_mass)
    turned, closed = 2 * upper > width, width.isfinite()
    outer = torch.where(turned, -upper, upper - width.where(closed, 1))
    inside = torch.where(turned, 1 - share, share).log() + log_mass
    quantile = quantile_of_log(torch.logaddexp(inside, log_cdf(outer)).where(closed, inside))
    return torch.where(turned, -quantile, quantile)


@torch.no_grad()
def _minimax_tilt(upper: Tensor, factor: Tensor, width: Tensor | None) -> Tensor:
    """Solves Botev's saddle point, which reduces to t = upper + (F F' - I) pull(t)."""
    identity = torch.eye(upper.shape[1], dtype=upper.dtype, device=upper.device)
    coupling = factor @ factor.mT - identity
    t = upper
    for _ in range(_NEWTON_STEPS):
        pull, lost_variance = _truncation(t, width)
        excess = t - upper - (coupling @ pull[..., None])[..., 0]
        if t.is_cpu and not (excess.abs() > _TILT_ERROR).any():
            break
        jacobian = identity + coupling * lost_variance.clamp(0, 1)[:, None]
        t = t - torch.linalg.solve_ex(jacobian, excess).result
    return -(_truncation(t, width)[0][:, None] @ (factor - identity))[:, 0]


def _truncation(upper: Tensor, width: Tensor | None) -> tuple[Tensor, Tensor]:
    """Minus the mean, and one minus the variance, of a standard normal within the limits."""
    if width is None:
        pull = mills(upper)
        return pull, pull * (pull + upper)
    lower, log_mass = (upper - width).clamp(min=-1e100), log_between(upper, width)
    top, bottom = (log_pdf(upper) - log_mass).exp(), (log_pdf(lower) - log_mass).exp()
    return top - bottom, (top - bottom) ** 2 + upper * top - lower * bottom


def _log_mass(upper: Tensor, width: Tensor | None) -> Tensor:
    return log_cdf(upper) if width is None else log_between(upper, width)


def _divided(width: Tensor | None, spread: Tensor) -> Tensor | None:
    """Plain division of an infinite width would put NaN in the spread's gradient."""
    if width is None:
        return None
    closed = width.isfinite()
    return (width.where(closed, 1) / spread).where(closed, torch.inf)


def _at(width: Tensor | None, rows: Tensor | slice) -> Tensor | None:
    return None if width is None else width[rows]


@cache
@torch.inference_mode(False)
def _sobol(points: int, device: torch.device) -> Tensor:
    engine = torch.quasirandom.SobolEngine(32, scramble=True, seed=0)
    cells = (engine.draw(points, dtype=torch.float64) * points).floor()
    return ((cells.T + 0.5) / points).to(device)
