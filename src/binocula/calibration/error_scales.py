"""Wider intervals for harder cases, where held-out patients show that it helps."""

import math
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from binocula.calibration.regression import Array
from binocula.calibration.weights import moments, row_weights
from binocula.outcomes import Record

_MIN_PATIENTS = 50
_MIN_SUPPORT = 12  # patients; fewer may all have small errors by chance
_LIMIT = 2.5  # inputs are clipped at this many SDs, so that nothing is extrapolated


class ErrorScale(Record):
    """One target's factor on its errors: exp(slopes · standardised inputs).

    The inputs are the prediction, the image's difficulty and, after format 1, the covariates'
    columns. `if_missing` has the term that stands in for each of those columns in a gap.
    """

    centre: list[float]
    scale: list[float]
    slopes: list[float]
    if_missing: list[float] = []  # noqa: RUF012

    @property
    def image_slopes(self) -> list[float]:
        return self.slopes[: len(self.slopes) - len(self.if_missing)]

    def apply(self, inputs: Tensor) -> Tensor:
        """NaN marks a gap, or the inputs of an image that is not there."""
        stand_ins = [0.0] * len(self.image_slopes) + self.if_missing
        centre, scale, slopes, if_missing = torch.tensor(
            [self.centre, self.scale, self.slopes, stand_ins], dtype=inputs.dtype
        )
        inputs = inputs[..., : len(self.slopes)]
        terms = ((inputs - centre) / scale).clamp(-_LIMIT, _LIMIT) * slopes
        return torch.where(inputs.isnan(), if_missing, terms).sum(-1).exp()

    @classmethod
    def fit(
        cls, inputs: Array, residuals: Array, patients: NDArray[np.int64], covariates: int
    ) -> Self:
        """The last columns of `inputs` are those of the `covariates`."""
        rows = row_weights(patients, np.isfinite(residuals))
        centre, scale = moments(inputs, rows)
        scale += 1e-9
        standard = ((inputs - centre) / scale).clip(-_LIMIT, _LIMIT)
        shares = rows / rows.sum()
        squares = residuals**2 / (shares @ residuals**2)
        slopes = _select(np.nan_to_num(standard), squares, shares, len(set(patients)))
        # In a gap, the variance is the average over the values that might have stood there.
        variances = moments(np.exp(2 * standard * slopes), rows)[0]
        if_missing = np.log(np.where(slopes == 0, 1, variances)) / 2
        return cls(
            centre=centre.tolist(),
            scale=scale.tolist(),
            slopes=slopes.tolist(),
            if_missing=if_missing[len(slopes) - covariates :].tolist(),
        )


def _select(inputs: Array, squares: Array, shares: Array, patients: int) -> Array:
    """Slopes of the log SD. Inputs enter one by one while BIC, counting patients, improves."""
    slopes, reached = np.zeros(inputs.shape[1]), 0.0
    chosen: list[int] = []
    # Patients over kurtosis: for a rare category, about the number who belong to it.
    support = patients * (shares @ inputs**2) ** 2 / (shares @ inputs**4 + 1e-12)
    left = np.flatnonzero(support >= _MIN_SUPPORT).tolist() if patients >= _MIN_PATIENTS else []
    while left:
        fits = {j: _log_variance(inputs[:, [*chosen, j]], squares, shares) for j in left}
        best = max(fits, key=lambda j: fits[j][0])
        gain, weights = fits[best]
        if not patients * (gain - reached) > math.log(patients):
            break
        left.remove(best)
        chosen.append(best)
        slopes[chosen], reached = weights / 2, gain
    return slopes


def _log_variance(inputs: Array, squares: Array, shares: Array) -> tuple[float, Array]:
    """The deviance saved for each patient, and the slopes, by Fisher scoring."""
    design = np.c_[inputs, np.ones(len(squares))]
    weighted = design.T * shares
    solver, weights = np.linalg.pinv(weighted @ design) @ weighted, np.zeros(design.shape[1])
    for _ in range(15):
        weights += (solver @ (squares * np.exp(-design @ weights) - 1)).clip(-0.3, 0.3)
    linear = design @ weights
    return float(shares @ (squares - linear - squares * np.exp(-linear))), weights[:-1]
