"""The interface between one outcome and its latent standard normal.

Every argument is a tensor of one outcome: `output` is the network's, and `scale` is the row's
factor on the error. They broadcast against each other.
"""

import math
from abc import ABC, abstractmethod
from statistics import NormalDist

import numpy as np
import torch
from torch import Tensor

from binocula.copula.normal import cdf, probit
from binocula.copula.parameters import Constrained

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(40)
_BLOCK = 2**21  # rows times nodes evaluated at once


class Margin(Constrained, ABC):
    """One outcome's own distribution. Subclass `Continuous` or `Discrete`."""

    @abstractmethod
    def value(self, score: Tensor, output: Tensor, scale: Tensor) -> Tensor:
        """The label that a latent score stands for; it never falls as the score rises."""

    @abstractmethod
    def limit(self, value: Tensor, output: Tensor, scale: Tensor) -> Tensor:
        """The latent score up to which the outcome is at most `value`; it may be infinite."""

    @abstractmethod
    def moments(
        self, centre: Tensor, spread: Tensor, output: Tensor, scale: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The mean and variance when the latent score is normal with this centre and spread."""

    def mean(self, output: Tensor, scale: Tensor) -> Tensor:
        return self.moments(torch.zeros_like(output), torch.ones_like(output), output, scale)[0]

    def variance(self, output: Tensor, scale: Tensor) -> Tensor:
        return self.moments(torch.zeros_like(output), torch.ones_like(output), output, scale)[1]

    def cdf(self, value: Tensor, output: Tensor, scale: Tensor) -> Tensor:
        return cdf(self.limit(value, output, scale))

    def quantile(self, probability: float, output: Tensor, scale: Tensor) -> Tensor:
        score = torch.full_like(output, NormalDist().inv_cdf(probability))
        return self.value(score, output, scale)


class Continuous(Margin):
    """An outcome whose label is a point of the latent normal. Define `score` and `value`."""

    @abstractmethod
    def score(self, value: Tensor, output: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
        """The latent score of a label, and the log of its derivative in the label."""

    def stand_in(self, output: Tensor, scale: Tensor) -> Tensor:
        """A possible label, which takes a missing one's place so that no NaN arises."""
        return self.quantile(0.5, output, scale)

    def limit(self, value: Tensor, output: Tensor, scale: Tensor) -> Tensor:
        score = self.score(value, output, scale)[0]
        impossible = score.isnan() & ~value.isnan()
        beyond = torch.where(value < self.stand_in(output, scale), -math.inf, math.inf)
        return torch.where(impossible, beyond.to(score.dtype), score)

    def moments(
        self, centre: Tensor, spread: Tensor, output: Tensor, scale: Tensor
    ) -> tuple[Tensor, Tensor]:
        middle = self.value(centre, output, scale)
        # An exported graph has no fixed number of rows to divide by.
        step = len(_NODES) if torch.compiler.is_compiling() else _BLOCK // (middle.numel() + 1) + 1
        first = second = torch.zeros_like(middle)
        for start in range(0, len(_NODES), step):
            nodes = middle.new_tensor(_NODES[start : start + step].tolist())
            weights = middle.new_tensor((_WEIGHTS / _WEIGHTS.sum())[start : start + step].tolist())
            scores = centre[..., None] + spread[..., None] * nodes
            away = self.value(scores, output[..., None], scale[..., None]) - middle[..., None]
            first, second = first + (away * weights).sum(-1), second + (away**2 * weights).sum(-1)
        return middle + first, second - first**2


class Additive(Continuous):
    """The output plus `scale` times an error whose mean is 0."""

    @abstractmethod
    def error_score(self, error: Tensor) -> tuple[Tensor, Tensor]:
        """The latent score of an error, and the log of its derivative."""

    @abstractmethod
    def error(self, score: Tensor) -> Tensor:
        """The inverse of `error_score`."""

    def score(self, value: Tensor, output: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
        score, log_slope = self.error_score((value - output) / scale)
        return score, log_slope - scale.log()

    def value(self, score: Tensor, output: Tensor, scale: Tensor) -> Tensor:
        return output + scale * self.error(score)

    def mean(self, output: Tensor, scale: Tensor) -> Tensor:
        return output

    def stand_in(self, output: Tensor, scale: Tensor) -> Tensor:
        return output


class Discrete(Margin):
    """Grades 0, 1, 2, ..., each an interval of the latent normal. Define `cumulative_logits`."""

    @abstractmethod
    def cumulative_logits(self, output: Tensor, scale: Tensor) -> Tensor:
        """The logit of P(grade <= k) for each grade but the last, (..., grades - 1)."""

    def thresholds(self, output: Tensor, scale: Tensor) -> Tensor:
        """The latent scores at which one grade gives way to the next, (..., grades - 1)."""
        return probit(self.cumulative_logits(output, scale))

    def probabilities(self, output: Tensor, scale: Tensor) -> Tensor:
        """The probability of each grade, (..., grades)."""
        logits = self.cumulative_logits(output, scale)
        lower, upper = logits[..., :-1], logits[..., 1:]
        # As a product, since a difference of two probabilities near 1 would cancel.
        inner = upper.sigmoid() * (-lower).sigmoid() * (1 - (lower - upper).exp())
        return torch.cat([logits[..., :1].sigmoid(), inner, (-logits[..., -1:]).sigmoid()], -1)

    def value(self, score: Tensor, output: Tensor, scale: Tensor) -> Tensor:
        return (score[..., None] > self.thresholds(output, scale)).to(output.dtype).sum(-1)

    def limit(self, value: Tensor, output: Tensor, scale: Tensor) -> Tensor:
        return _at_grade(value, self.thresholds(output, scale), -math.inf, math.inf)

    def moments(
        self, centre: Tensor, spread: Tensor, output: Tensor, scale: Tensor
    ) -> tuple[Tensor, Tensor]:
        above = cdf((centre[..., None] - self.thresholds(output, scale)) / spread[..., None])
        mean = above.sum(-1)
        return mean, (above * (2 * _grades(above) + 1)).sum(-1) - mean**2

    def mean(self, output: Tensor, scale: Tensor) -> Tensor:
        return (-self.cumulative_logits(output, scale)).sigmoid().sum(-1)

    def cdf(self, value: Tensor, output: Tensor, scale: Tensor) -> Tensor:
        return _at_grade(value, self.cumulative_logits(output, scale).sigmoid(), 0.0, 1.0)

    def quantile(self, probability: float, output: Tensor, scale: Tensor) -> Tensor:
        short = self.cumulative_logits(output, scale).sigmoid() < probability
        return short.to(output.dtype).sum(-1)


def _grades(table: Tensor) -> Tensor:
    return torch.arange(table.shape[-1], device=table.device).to(table.dtype)


def _at_grade(value: Tensor, table: Tensor, under: float, over: float) -> Tensor:
    """The entry of the highest grade that is at most `value`, or what holds outside the table."""
    entry = (table * (value.floor()[..., None] == _grades(table))).sum(-1)
    return torch.where(value < 0, under, torch.where(value >= table.shape[-1], over, entry))
