"""Each outcome's own distribution, when nothing else is known."""

from collections.abc import Sequence
from statistics import NormalDist

import torch
from torch import Tensor

from binocula.copula.margins import Binary, Margin
from binocula.copula.normal import cdf


class Marginals:
    """The summaries of `Joint` that need no correlation, in operations that ONNX has too."""

    def __init__(self, margins: Sequence[Margin], outputs: Tensor, scales: Tensor) -> None:
        self._columns = list(
            zip(margins, outputs.unbind(-1), scales.expand_as(outputs).unbind(-1), strict=True)
        )

    @property
    def mean(self) -> Tensor:
        means = [g.sigmoid() if isinstance(m, Binary) else g for m, g, _ in self._columns]
        return torch.stack(means, -1)

    def interval(self, level: float = 0.9) -> tuple[Tensor, Tensor]:
        return self._quantile((1 - level) / 2), self._quantile((1 + level) / 2)

    def marginal_cdf(self, value: Tensor) -> Tensor:
        below = []
        for (margin, output, scale), limit in zip(self._columns, value.unbind(-1), strict=True):
            if isinstance(margin, Binary):
                below.append(torch.where(limit >= 1, 1.0, (-output).sigmoid() * (limit >= 0)))
            else:
                score = margin.score((limit - output) / scale)[0]
                below.append(cdf(score))
        return torch.stack(below, -1)

    def _quantile(self, probability: float) -> Tensor:
        score, ends = NormalDist().inv_cdf(probability), []
        for margin, output, scale in self._columns:
            if isinstance(margin, Binary):
                ends.append(((-output).sigmoid() < probability).to(output.dtype))
            else:
                ends.append(output + scale * margin.residual(torch.full_like(output, score)))
        return torch.stack(ends, -1)
