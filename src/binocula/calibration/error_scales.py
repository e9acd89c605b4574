"""Wider intervals for harder cases, where held-out patients show that it helps."""

import math
from itertools import combinations
from typing import Self

import numpy as np
import torch
from torch import Tensor

from binocula.calibration.regression import Array
from binocula.outcomes import Record

_MIN_PATIENTS = 50
_LIMIT = 2.5  # inputs are clipped at this many SDs, so that nothing is extrapolated


class ErrorScale(Record):
    """One target's factor on its errors: exp(slopes · standardised (prediction, difficulty))."""

    centre: list[float]
    scale: list[float]
    slopes: list[float]

    def apply(self, inputs: Tensor) -> Tensor:
        centre, scale, slopes = torch.tensor(
            [self.centre, self.scale, self.slopes], dtype=inputs.dtype
        )
        return (((inputs - centre) / scale).clamp(-_LIMIT, _LIMIT) * slopes).sum(-1).exp()

    @classmethod
    def fit(cls, inputs: Array, residuals: Array, patients: int) -> Self:
        """Keeps the set of inputs with the best BIC, counting patients and not eyes."""
        centre, scale = inputs.mean(0), inputs.std(0) + 1e-9
        standard = ((inputs - centre) / scale).clip(-_LIMIT, _LIMIT)
        squares = residuals**2 / np.mean(residuals**2)
        columns = range(inputs.shape[1] if patients >= _MIN_PATIENTS else 0)
        best, slopes = 0.0, np.zeros(inputs.shape[1])
        for chosen in (list(c) for size in columns for c in combinations(columns, size + 1)):
            design = np.c_[standard[:, chosen], np.ones(len(squares))]
            solver, weights = np.linalg.pinv(design), np.zeros(len(chosen) + 1)
            for _ in range(15):  # Fisher scoring for the log-variance
                weights += (solver @ (squares * np.exp(-design @ weights) - 1)).clip(-0.3, 0.3)
            linear = design @ weights
            gain = patients * np.mean(squares - linear - squares * np.exp(-linear))
            if (score := gain - len(chosen) * math.log(patients)) > best:
                best, slopes = score, np.zeros(inputs.shape[1])
                slopes[chosen] = weights[:-1] / 2
        return cls(centre=centre.tolist(), scale=scale.tolist(), slopes=slopes.tolist())
