"""The margin whose errors follow a kernel estimate (CeCNN's equation 6)."""

import math

import torch
from torch import Tensor

from binocula.copula.interpolation import interpolate
from binocula.copula.margin import Additive
from binocula.copula.normal import log_cdf, log_pdf, quantile_of_log
from binocula.copula.student import StudentT
from binocula.copula.tensors import Table, as_tensor

_KNOTS = 1024  # across the residuals
_TAIL_KNOTS = 128  # on either side of them
_REACH = 200  # bandwidths from the median; the knots cannot resolve kernels further out
_TAIL_DF = 3.0


class Kernel(Additive):
    """An outcome whose error follows a Gaussian kernel estimate.

    F(t) = mean(cdf((t - e_i) / bandwidth)) over the centred residuals e_i. The score
    quantile(F(t)) is tabulated once, so a call does not cost more for more residuals.

    Arguments:
        residuals: label minus output; NaN is left out.
        bandwidth: gives exactly that estimate. By default it is Silverman's, and a share of
            1 / sqrt(n) goes to a Student's t: kernels alone make an error that is larger than
            any seen so far all but impossible.
    """

    knots: Tensor
    table: Tensor

    def __init__(self, residuals: Table, bandwidth: float | None = None) -> None:
        super().__init__()
        errors = as_tensor(residuals).detach().cpu().double().flatten()
        errors = errors[~errors.isnan()]
        if len(errors) < 2 or not 0 < errors.std() < math.inf:
            raise ValueError("A kernel margin needs at least two different, finite residuals.")
        if bandwidth is not None and not 0 < bandwidth < math.inf:
            raise ValueError(f"The bandwidth must be positive, not {bandwidth}.")
        width, tail_share = bandwidth or _silverman(errors), 0.0
        if bandwidth is None:
            near = (errors - errors.median()).abs() < _REACH * width
            tail_share = 1 - float(near.double().mean()) * (1 - len(errors) ** -0.5)
            errors = errors[near]
        errors = errors - errors.mean()
        knots = _knots(errors, width, 1e4 if tail_share else 1)
        blocks = knots.split(2**20 // len(errors) + 1)
        self.register_buffer("knots", knots)
        self.register_buffer(
            "table", torch.cat([_tabulate(block, errors, width, tail_share) for block in blocks])
        )

    def error_score(self, error: Tensor) -> tuple[Tensor, Tensor]:
        knots, table = self.knots.to(error), self.table.to(error)
        score, log_slope = interpolate(error, knots, table[:, :2], table[:, 2:]).unbind(-1)
        # Past the table the score goes on as a straight line.
        return score + (error - error.clamp(knots[0], knots[-1])) * log_slope.exp(), log_slope

    def error(self, score: Tensor) -> Tensor:
        knots, scores = self.knots.to(score), self.table[:, 0].to(score).cummax(0).values
        cell = (torch.searchsorted(scores, score.contiguous()) - 1).clamp(0, len(knots) - 2)
        t = (score - scores[cell]) / (scores[cell + 1] - scores[cell])
        return torch.lerp(knots[cell], knots[cell + 1], t)


def _silverman(errors: Tensor) -> float:
    spread = float(errors.quantile(0.75) - errors.quantile(0.25)) / 1.34
    return float(0.9 * min(float(errors.std()), spread or math.inf) * len(errors) ** -0.2)


def _knots(errors: Tensor, width: float, reach: float) -> Tensor:
    """Even across the residuals, then ever wider apart for `reach` times their range."""
    low, high = float(errors.min()) - 5 * width, float(errors.max()) + 5 * width
    growth = torch.logspace(-3, math.log10(reach), _TAIL_KNOTS, dtype=torch.float64) * (high - low)
    even = torch.linspace(low, high, _KNOTS, dtype=torch.float64)
    return torch.cat([low - growth.flip(0), even, high + growth])


def _tabulate(knots: Tensor, errors: Tensor, width: float, tail_share: float) -> Tensor:
    """The score and its log-slope at each knot, then the derivatives of both."""
    # Each component's score, log-slope, log-density's derivative and share; the t comes last.
    scores = (knots[:, None] - errors) / width
    spread = math.sqrt((float(errors.square().mean()) + width**2) * (_TAIL_DF - 2) / _TAIL_DF)
    tail_score, tail_log_slope = StudentT(_TAIL_DF, spread).error_score(knots[:, None])
    tail_fall = (_TAIL_DF + 1) * knots / (_TAIL_DF * spread**2 + knots**2)
    falls = torch.cat([scores / width, tail_fall[:, None]], 1)
    log_slopes = torch.cat([torch.full_like(scores, -math.log(width)), tail_log_slope], 1)
    scores = torch.cat([scores, tail_score], 1)
    kernel_shares = torch.full_like(errors, (1 - tail_share) / len(errors))
    log_shares = torch.cat([kernel_shares, errors.new_tensor([tail_share])]).log()

    side = torch.where(knots < 0, 1.0, -1.0)
    score = side * quantile_of_log((log_cdf(side[:, None] * scores) + log_shares).logsumexp(1))
    densities = log_pdf(scores) + log_slopes + log_shares
    log_slope = densities.logsumexp(1) - log_pdf(score)
    curve = score * log_slope.exp() - (densities.softmax(1) * falls).sum(1)
    return torch.stack([score, log_slope, log_slope.exp(), curve], dim=1)
