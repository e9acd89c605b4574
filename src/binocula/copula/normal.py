"""Standard normal functions that hold far into the tails."""

import math

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

LOG_2PI = math.log(2 * math.pi)
CERTAIN = 38.0  # the normal CDF is 1 here, and still above 0 at its negative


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
    depth = -2 * log_p.clamp(max=-600) - LOG_2PI
    far = -(depth - (depth - depth.log()).log() - 2 / depth).sqrt()
    return torch.where(log_p > -600, near, far)


def probit(logits: Tensor) -> Tensor:
    """The normal quantile of sigmoid(logits), taken from the smaller tail."""
    side = torch.where(logits < 0, 1.0, -1.0)
    return side * quantile_of_log(logsigmoid(side * logits))
