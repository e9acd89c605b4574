"""What a missing covariate adds to the errors: the part that it would have explained."""

from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from binocula.calibration.fusion import MIN_PAIRS
from binocula.calibration.weights import exam_weights
from binocula.outcomes import Record

# A logistic curve averaged over normal noise is flatter by sqrt(1 + this × the noise's variance).
LOGIT_FLATTENING = 0.346
_PLENTY = 50  # patients


class Gaps(Record):
    """Moments of the covariates' columns.

    `covariance` is among the columns, and `with_errors` (targets, columns) with the errors.
    `share` is how often two columns were both missing in the exams whose errors were fitted.
    """

    covariance: list[list[float]]
    with_errors: list[list[float]]
    share: list[list[float]]

    def variance(self, slopes: Tensor, missing: Tensor) -> Tensor:
        """The variance to add, (exams, views, targets).

        `slopes` is (exams, views, targets, columns), and `missing` (exams, views, columns).
        """
        covariance, with_errors, share = (
            torch.tensor(moment, dtype=slopes.dtype)
            for moment in (self.covariance, self.with_errors, self.share)
        )
        lost = slopes * missing[:, :, None]
        added = lost * (lost @ covariance + 2 * with_errors)
        counted_already = slopes * (slopes @ (covariance * share))
        return (added - counted_already).sum(3).clamp(min=0)

    def correlation(self, fitted: Tensor, lost: Tensor, portion: Tensor) -> Tensor:
        """The errors' correlation, once a `portion` of each one's variance comes from the gaps.

        `lost` (outcomes, columns) holds the slopes of the missing columns.
        """
        shared = lost @ torch.tensor(self.covariance, dtype=lost.dtype) @ lost.T
        gain = (portion / shared.diagonal().clamp(min=1e-12)).sqrt()
        rest = (1 - portion).sqrt()
        return (fitted * rest.outer(rest) + shared * gain.outer(gain)).fill_diagonal_(1)

    @classmethod
    def fit(
        cls,
        covariates: Tensor,
        residuals: Tensor,
        mask: Tensor,
        fitted: Tensor,
        patients: NDArray[np.int64],
    ) -> Self:
        """`mask` marks the slots with an image, and `fitted` those whose errors are fitted."""

        def products(first: Tensor, second: Tensor, slots: Tensor) -> Tensor:
            weights = torch.from_numpy(exam_weights(patients, slots.numpy()))
            return _products(first[slots], second[slots], weights[slots.nonzero()[:, 0]])

        variances, axes = torch.linalg.eigh(products(covariates, covariates, mask))
        missing = covariates.isnan().double()
        return cls(
            # Moments from different rows need not make a valid covariance.
            covariance=(axes * variances.clamp(min=0) @ axes.T).tolist(),
            with_errors=products(residuals, covariates, fitted).tolist(),
            share=products(missing, missing, fitted).tolist(),
        )


def gapless(
    covariates: Tensor, labels: Tensor, mask: Tensor, patients: NDArray[np.int64]
) -> Tensor:
    """The `mask` of the exams without a gap, or of all exams if those are too few."""
    complete = mask & ~(covariates.isnan().any(2) & mask).any(1, keepdim=True)
    for labelled in labels.isfinite().unbind(2):
        few, everyone = (
            len(set(patients[(slots & labelled).any(1).numpy()])) for slots in (complete, mask)
        )
        if few < np.clip(everyone / 2, MIN_PAIRS, _PLENTY):
            return mask
    return complete


def _products(first: Tensor, second: Tensor, weights: Tensor) -> Tensor:
    """The weighted mean product of each pair of columns, over the rows that have both."""
    counts = first.isfinite().T * weights @ second.isfinite().double()
    return first.nan_to_num().T * weights @ second.nan_to_num().double() / counts.clamp(min=1e-12)
