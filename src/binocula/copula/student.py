"""Student's t margin. PyTorch has neither its CDF nor its quantile, so both are made here.

In the angle u = asinh(t / sqrt(df)) the density is proportional to cosh(u) ** -df: smooth and
log-concave, so that one quadrature rule serves every tail and gives the gradient in df too.
"""

import math

import torch
from torch import Tensor

from binocula.copula.interpolation import interpolate
from binocula.copula.margin import Additive
from binocula.copula.margins import positive
from binocula.copula.normal import CERTAIN, legendre, log_pdf, quantile_of_log
from binocula.copula.parameters import POSITIVE

_DEPTH = 28.0  # the tail is followed until the density has fallen by e^-28
_KNOTS = 1024


class StudentT(Additive):
    """The output plus `scale` times Student's t with `df` degrees of freedom: heavy tails."""

    df: Tensor
    scale: Tensor

    def __init__(self, df: float | Tensor = 4.0, scale: float | Tensor = 1.0) -> None:
        super().__init__()
        self.hold("df", positive(df, "df"), POSITIVE)
        self.hold("scale", positive(scale, "scale"), POSITIVE)

    def error_score(self, error: Tensor) -> tuple[Tensor, Tensor]:
        df, scale = self.df.to(error.device), self.scale.to(error.device)
        side = torch.where(error < 0, -1.0, 1.0)
        angle = (side * error.double() / (scale * df.sqrt())).asinh()
        score, log_slope = _score(angle, df)
        log_slope = log_slope - _log_cosh(angle) - (scale * df.sqrt()).log()
        return (side * score).to(error.dtype), log_slope.to(error.dtype)

    def error(self, score: Tensor) -> Tensor:
        df, scale = self.df.to(score.device), self.scale.to(score.device)
        depths = torch.linspace(0, CERTAIN, _KNOTS, dtype=df.dtype, device=df.device) ** 2 / 2
        angles = _inverse_log_cosh(depths / df.detach())
        knots, log_slopes = _score(angles, df)
        side = torch.where(score < 0, -1.0, 1.0)
        # The first knot is 0 but for rounding, and a score of 0 must fall inside the table.
        size = side * score.double() + knots[0]
        angle = interpolate(size, knots, angles[:, None], (-log_slopes).exp()[:, None])[..., 0]
        return (side * scale * df.sqrt() * angle.sinh()).to(score.dtype)

    def variance(self, output: Tensor, scale: Tensor) -> Tensor:
        df, spread = self.df.to(output), self.scale.to(output) * scale
        return (spread**2 * df / (df - 2).clamp(min=0)).expand_as(output)

    def extra_repr(self) -> str:
        return f"df={self.df.item():.4g}, scale={self.scale.item():.4g}"


def _score(angle: Tensor, df: Tensor) -> tuple[Tensor, Tensor]:
    """The normal score of an angle >= 0, and the log of its derivative."""
    nodes, log_weights = legendre(angle.device)
    log_constant = ((df + 1) / 2).lgamma() - (df / 2).lgamma() - math.log(math.pi) / 2
    depth = _log_cosh(angle)
    width = (_inverse_log_cosh(depth + _DEPTH / df) - angle).detach()
    terms = log_weights - df * _log_cosh(angle[..., None] + width[..., None] * nodes)
    score = -quantile_of_log(log_constant + terms.logsumexp(-1) + width.log())
    return score, log_constant - df * depth - log_pdf(score)


def _log_cosh(x: Tensor) -> Tensor:
    return x + ((-2 * x).expm1() / 2).log1p()


def _inverse_log_cosh(y: Tensor) -> Tensor:
    return y + (-(-2 * y).expm1()).sqrt().log1p()
