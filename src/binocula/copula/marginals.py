"""Each outcome's own distribution, when nothing else is known."""

from collections.abc import Sequence

import torch
from torch import Tensor

from binocula.copula.margin import Discrete, Margin


class Marginals:
    """The summaries of `Joint` that need no correlation, in operations that ONNX has too."""

    def __init__(self, margins: Sequence[Margin], outputs: Tensor, scales: Tensor) -> None:
        self.columns = list(
            zip(margins, outputs.unbind(-1), scales.expand_as(outputs).unbind(-1), strict=True)
        )

    @property
    def mean(self) -> Tensor:
        return torch.stack([m.mean(g, s) for m, g, s in self.columns], -1)

    @property
    def variance(self) -> Tensor:
        return torch.stack([m.variance(g, s) for m, g, s in self.columns], -1)

    def quantile(self, probability: float) -> Tensor:
        check_probability(probability, "probability")
        return torch.stack([m.quantile(probability, g, s) for m, g, s in self.columns], -1)

    def interval(self, level: float = 0.9) -> tuple[Tensor, Tensor]:
        return self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)

    def marginal_cdf(self, value: Tensor) -> Tensor:
        columns = zip(self.columns, value.unbind(-1), strict=True)
        return torch.stack([m.cdf(limit, g, s) for (m, g, s), limit in columns], -1)

    def probabilities(self, column: int) -> Tensor:
        """The probability of each grade of a discrete outcome, (..., grades)."""
        margin, output, scale = self.discrete(column)
        return margin.probabilities(output, scale)

    def values(self, scores: Tensor) -> Tensor:
        """The labels that latent scores stand for."""
        columns = zip(self.columns, scores.unbind(-1), strict=True)
        return torch.stack([m.value(score, g, s) for (m, g, s), score in columns], -1)

    def limits(self, values: Tensor) -> Tensor:
        """The latent scores up to which the outcomes are at most `values`."""
        columns = zip(self.columns, values.unbind(-1), strict=True)
        return torch.stack([m.limit(value, g, s) for (m, g, s), value in columns], -1)

    def discrete(self, column: int) -> tuple[Discrete, Tensor, Tensor]:
        margin, output, scale = self.columns[column]
        if not isinstance(margin, Discrete):
            raise ValueError(f"Outcome {column} is continuous: it has no grades.")
        return margin, output, scale


def check_probability(value: float, name: str) -> None:
    if not 0 < value < 1:
        raise ValueError(f"The {name} must lie between 0 and 1, not {value}.")
