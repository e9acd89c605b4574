"""The marginal distributions, as maps between residuals and standard normal scores."""

import math
from collections.abc import Callable, Sequence
from typing import Self

import torch
from torch import Tensor, nn

from binocula.copula.normal import log_cdf, log_pdf, quantile_of_log

_KNOTS = 1024


def double_device(device: torch.device) -> torch.device:
    """Where float64 arithmetic for tensors on `device` runs: Apple's GPUs have none."""
    return torch.device("cpu") if device.type == "mps" else device


class DoubleModule(nn.Module):
    """A module whose buffers follow `.to(device)` but stay float64 under `.half()`."""

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        def move(buffer: Tensor) -> Tensor:
            return buffer.to(double_device(fn(torch.empty(0, device=buffer.device)).device))

        nn.Module._apply(self, move, recurse)
        return self


class Binary(DoubleModule):
    """An outcome that is 1 with probability sigmoid(output)."""


class Normal(DoubleModule):
    """An outcome that is normal around the output, with standard deviation `scale`."""

    scale: Tensor

    def __init__(self, scale: float | Tensor = 1.0) -> None:
        super().__init__()
        if not 0 < float(scale) < math.inf:
            raise ValueError(f"A normal margin needs a positive, finite scale, not {scale}.")
        self.register_buffer("scale", torch.tensor(float(scale), dtype=torch.float64))

    def score(self, residual: Tensor) -> tuple[Tensor, Tensor]:
        """The normal score of each residual, and the log of its derivative."""
        scale = self.scale.to(residual)
        return residual / scale, -scale.log().expand_as(residual)

    def residual(self, score: Tensor) -> Tensor:
        """The inverse of `score`."""
        return score * self.scale.to(score)

    def extra_repr(self) -> str:
        return f"scale={float(self.scale):.4g}"


class Kernel(DoubleModule):
    """An outcome whose error follows a Gaussian kernel estimate (CeCNN's equation 6).

    F(t) = mean(cdf((t - e_i) / bandwidth)) over the centred residuals e_i. The score
    quantile(F(t)) is tabulated once, so a call does not cost more for more residuals. Past the
    table it goes on as a straight line, which gives normal tails.

    Arguments:
        residuals: label minus output; NaN is left out.
        bandwidth: Silverman's rule by default.
    """

    span: Tensor
    table: Tensor

    def __init__(self, residuals: Tensor | Sequence[float], bandwidth: float | None = None) -> None:
        super().__init__()
        errors = torch.as_tensor(residuals).detach().cpu().double().flatten()
        errors = errors[~errors.isnan()]
        if len(errors) < 2 or not 0 < errors.std() < math.inf:
            raise ValueError("A kernel margin needs at least two different, finite residuals.")
        if bandwidth is not None and not 0 < bandwidth < math.inf:
            raise ValueError(f"The bandwidth must be positive, not {bandwidth}.")
        errors = errors - errors.mean()
        # A far outlier must not spread the knots wider than the kernel.
        width = bandwidth or max(_silverman(errors), float(errors.max() - errors.min()) / 400)
        span = torch.stack([errors.min() - 5 * width, errors.max() + 5 * width])
        knots = torch.linspace(span[0], span[1], _KNOTS, dtype=torch.float64)
        rows = [_tabulate(block, errors, width) for block in knots.split(2**20 // len(errors) + 1)]
        self.register_buffer("span", span)
        self.register_buffer("table", torch.cat(rows))

    def score(self, residual: Tensor) -> tuple[Tensor, Tensor]:
        """The normal score of each residual, and the log of its derivative."""
        table, (start, stop) = self.table.to(residual), self.span.to(residual)
        step = (stop - start) / (_KNOTS - 1)
        inside = residual.clamp(start, stop)
        position = (inside - start) / step
        cell = position.detach().nan_to_num().long().clamp(0, _KNOTS - 2)
        t = (position - cell)[..., None]
        left, right = table[cell], table[cell + 1]
        rise = right[..., :2] - left[..., :2]
        bulge = (1 - t) * (step * left[..., 2:] - rise) - t * (step * right[..., 2:] - rise)
        score, log_slope = (left[..., :2] + t * rise + t * (1 - t) * bulge).unbind(-1)
        return score + (residual - inside) * log_slope.exp(), log_slope

    def residual(self, score: Tensor) -> Tensor:
        """The inverse of `score`."""
        table, (start, stop) = self.table.to(score), self.span.to(score)
        scores = table[:, 0].cummax(0).values
        cell = (torch.searchsorted(scores, score.contiguous()) - 1).clamp(0, _KNOTS - 2)
        t = (score - scores[cell]) / (scores[cell + 1] - scores[cell])
        result: Tensor = start + (cell + t) * (stop - start) / (_KNOTS - 1)
        return result


Continuous = Normal | Kernel
Margin = Normal | Kernel | Binary


def _silverman(errors: Tensor) -> float:
    spread = float(errors.quantile(0.75) - errors.quantile(0.25)) / 1.34
    return float(0.9 * min(float(errors.std()), spread or math.inf) * len(errors) ** -0.2)


def _tabulate(knots: Tensor, errors: Tensor, width: float) -> Tensor:
    """The score and its log-slope at each knot, then the derivatives of both."""
    distance = (knots[:, None] - errors) / width
    log_count = math.log(len(errors))
    side = torch.where(knots < 0, 1.0, -1.0)
    score = side * quantile_of_log(log_cdf(side[:, None] * distance).logsumexp(1) - log_count)
    kernels = log_pdf(distance)
    log_slope = kernels.logsumexp(1) - log_count - math.log(width) - log_pdf(score)
    curve = score * log_slope.exp() - (kernels.softmax(1) * distance).sum(1) / width
    return torch.stack([score, log_slope, log_slope.exp(), curve], dim=1)
