"""Standard normal functions that hold far into the tails."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

LOG_2PI = math.log(2 * math.pi)
CERTAIN = 38.0  # the normal CDF is 1 here, and still above 0 at its negative
_NODES = 40


def log_pdf(x: Tensor) -> Tensor:
    return -0.5 * (x * x + LOG_2PI)


def log_cdf(x: Tensor) -> Tensor:
    result: Tensor = torch.special.log_ndtr(x)
    return result


def cdf(x: Tensor) -> Tensor:
    return torch.erfc(-x / math.sqrt(2)) / 2


def mills(x: Tensor) -> Tensor:
    """The inverse Mills ratio, pdf(x) / cdf(x)."""
    scaled: Tensor = torch.special.erfcx(-x.clamp(max=30) / math.sqrt(2))
    return math.sqrt(2 / math.pi) / scaled


def quantile_of_log(log_p: Tensor) -> Tensor:
    """The normal quantile of exp(log_p), also where that underflows."""
    near = torch.special.ndtri(log_p.clamp(-600, -1e-15).exp())
    if log_p.is_cpu and not torch.compiler.is_compiling() and (log_p > -600).all():
        return near
    depth = -2 * log_p.clamp(max=-600) - LOG_2PI
    far = -(depth - (depth - depth.log()).log() - 2 / depth).sqrt()
    return torch.where(log_p > -600, near, far)


def probit(logits: Tensor) -> Tensor:
    """The normal quantile of sigmoid(logits), taken from the smaller tail."""
    side = torch.where(logits < 0, 1.0, -1.0)
    return side * quantile_of_log(logsigmoid(side * logits))


def log_between(upper: Tensor, width: Tensor) -> Tensor:
    """log P(upper - width < e < upper), taken from the nearer tail. The width may be infinite."""
    closed = width.isfinite()
    width = width.where(closed, 1)
    upper = torch.where(closed & (2 * upper > width), width - upper, upper)
    whole = log_cdf(upper)
    share = (log_cdf(upper - width) - whole).clamp(max=-1e-15)
    return whole + (-share.expm1()).log() * closed


@cache
@torch.inference_mode(False)
def legendre(device: torch.device) -> tuple[Tensor, Tensor]:
    """Gauss-Legendre nodes between 0 and 1, and their log-weights."""
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    table = torch.tensor(np.stack([(nodes + 1) / 2, np.log(weights / 2)]), device=device)
    return table[0], table[1]
