"""The part of the errors that differs between photographs of one eye, and that averaging removes.

Errors are fitted to eyes with as many photographs as the calibration patients had. An eye with
fewer has more of this noise, and one with more has less.
"""

from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from binocula.calibration.fusion import pooled
from binocula.calibration.weights import row_weights
from binocula.outcomes import Layout, Record

LEAST_VARIANCE = 0.4  # of the fitted errors'; no number of photographs takes away more
_HALF_TRUSTED = 10  # patients with repeats


class PhotographNoise(Record):
    """`covariance` is that of the networks' outputs between photographs of one eye.

    `share` of it is in the fitted errors: the mean of 1 / photographs. `patients` had repeats.
    """

    covariance: list[list[float]]
    share: float
    patients: int

    @classmethod
    def fit(
        cls, counts: Tensor, scatter: Tensor, mask: Tensor, patients: NDArray[np.int64]
    ) -> Self | None:
        """None if no eye has several photographs. An eye counts once, however many it has."""
        counts, owners = counts[mask], patients[mask.nonzero()[:, 0].numpy()]
        several = (counts > 1).numpy()
        if not several.any() or not scatter.shape[-1]:
            return None
        eyes = row_weights(owners, np.ones(len(owners), bool))
        covariance = np.average(scatter[mask].numpy(), 0, row_weights(owners, several))
        return cls(
            covariance=covariance.tolist(),
            share=float(np.average(1 / counts.numpy(), weights=eyes)),
            patients=len(set(owners[several])),
        )

    def excess(self, slopes: Tensor, counts: Tensor, mask: Tensor, layout: Layout) -> Tensor:
        """What the errors' covariance has beyond the fitted one, (exams, outcomes, outcomes).

        `slopes` (exams, views, targets, inputs) are the fusion's weights in each slot.
        """
        width, present = len(self.covariance), mask.to(slopes.dtype)
        fellows = (present.sum(1, keepdim=True) - present).clamp(min=1)
        own, others = slopes[..., :width], slopes[..., width : 2 * width] / fellows[..., None, None]
        change = (1 / counts.clamp(min=1) - self.share) * present
        # A noise that few patients show may widen an interval, but narrows it only in part.
        trust = self.patients / (self.patients + _HALF_TRUSTED)
        change = torch.where(change < 0, trust * change, change)
        covariance, parts = torch.tensor(self.covariance, dtype=slopes.dtype), []
        for view in range(mask.shape[1]):
            itself = (torch.arange(mask.shape[1]) == view)[:, None, None]
            by_output = torch.where(itself, own, others).unbind(3)
            reach = torch.stack([pooled(weights, mask, layout) for weights in by_output], dim=2)
            parts.append(change[:, view, None, None] * (reach @ covariance @ reach.mT))
        return torch.stack(parts).sum(0)


def correlation_with(fitted: Tensor, excess: Tensor) -> Tensor:
    """The errors' correlation once `excess`, in units of their fitted SDs, is added."""
    root = torch.linalg.cholesky(fitted)
    inverse = torch.linalg.inv(root)
    changes, axes = torch.linalg.eigh(inverse @ excess @ inverse.T)
    factor = root @ axes * (1 + changes).clamp(min=LEAST_VARIANCE).sqrt()
    factor = factor / factor.norm(dim=1, keepdim=True)
    correlation: Tensor = (factor @ factor.T).fill_diagonal_(1)
    return correlation
