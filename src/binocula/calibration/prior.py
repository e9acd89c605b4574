"""An earlier model's calibration as the prior of a new one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from binocula.calibration.error_scales import ErrorScale
from binocula.outcomes import Layout

_BINARY_NOISE = 3.0  # a binary label tells about a third as much of a correlation


@dataclass(frozen=True)
class ErrorPrior:
    """The earlier scales and correlation of the new model's `outcomes`, from so many patients."""

    outcomes: list[int]
    scales: Tensor
    correlation: Tensor
    patients: int

    def shrink(
        self, scales: Tensor, correlation: Tensor, labels: Tensor, weights: Tensor, layout: Layout
    ) -> tuple[Tensor, Tensor]:
        """Moves estimates towards the prior, as far as their own noise explains the difference."""
        seen = labels[:, self.outcomes].isfinite().double()
        targets = [layout.outcome_targets[j] for j in self.outcomes]
        counts, own = weights @ seen, scales[self.outcomes].double()
        surprise = 2 * counts * (own / self.scales).log().square()
        trust = torch.zeros_like(own)
        for target in targets:
            views = torch.tensor([other == target for other in targets])
            trust[views] = self._trust(surprise[views], counts[views])
        scales = scales.clone()
        scales[self.outcomes] = own.square().lerp(self.scales.square(), trust).sqrt().to(scales)
        if len(targets) == 1:
            return scales, correlation

        block = tuple(torch.meshgrid(*[torch.tensor(self.outcomes)] * 2, indexing="ij"))
        pairs = tuple(torch.tril_indices(len(targets), len(targets), -1))
        noise = torch.tensor([_BINARY_NOISE if target.binary else 1.0 for target in targets])
        counts = (seen.T * weights @ seen / noise.outer(noise))[pairs]
        own = correlation[block]
        surprise = counts * (own[pairs].atanh() - self.correlation[pairs].atanh()).square()
        blend = own.lerp(self.correlation, self._trust(surprise, counts))
        # Transforming the shared outcomes keeps the matrix valid beside those that are new.
        transform = torch.eye(len(correlation), dtype=own.dtype)
        transform[block] = _power(blend, 0.5) @ _power(own, -0.5)
        return scales, transform @ correlation @ transform.T

    def _trust(self, surprise: Tensor, counts: Tensor) -> float:
        """James and Stein's weight, and at most the earlier model's share of all patients."""
        share = self.patients / (self.patients + float(counts.mean()))
        return min(share, 1 / max(float(surprise.mean()), 1.0))


@dataclass(frozen=True)
class Prior:
    """What an earlier model of so many `patients` says, in the new model's layout.

    Attributes:
        means: (situations, exams, views, targets); its predictions, NaN for a target it lacks.
        errors: as `Calibration.errors`; None if no outcome is shared.
    """

    means: Tensor
    error_scales: Sequence[ErrorScale | None]
    errors: Sequence[ErrorPrior | None]
    patients: int

    def __getitem__(self, exams: Tensor | NDArray[np.int64]) -> Self:
        return replace(self, means=self.means[:, exams])

    def error_scale(self, target: int, own: ErrorScale, patients: int) -> ErrorScale:
        """The earlier slopes, around the new images, if fewer patients show none of their own.

        Those of covariates stay behind: the new sheet may have other columns and categories.
        """
        earlier = self.error_scales[target]
        if earlier is None or any(own.image_slopes) or patients > self.patients:
            return own
        slopes = earlier.image_slopes + own.slopes[len(own.image_slopes) :]
        return own.model_copy(update={"slopes": slopes})


def _power(matrix: Tensor, exponent: float) -> Tensor:
    values, axes = torch.linalg.eigh(matrix)
    powered: Tensor = axes * values**exponent @ axes.T
    return powered
