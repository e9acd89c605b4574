"""The risk above which a binary target is called positive."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from binocula.copula.normal import cdf
from binocula.model.calibration import Calibration, Readings
from binocula.outcomes import HIGH_MYOPIA, SE, Layout


def choose_thresholds(
    calibration: Calibration, readings: Readings, means: Tensor, labels: Tensor, layout: Layout
) -> dict[str, float]:
    """The best Youden index on the calibration patients, whose held-out outputs are `means`."""
    scales = calibration.marginals(readings, layout)[1]
    thresholds = {}
    for target, columns in zip(layout.targets, layout.columns.T, strict=True):
        seen = readings.mask & labels[:, columns].isfinite()
        mean, scale, label = (values[:, columns][seen] for values in (means, scales, labels))
        if target.binary:
            thresholds[target.name] = _youden(torch.sigmoid(mean).numpy(), label.numpy() == 1)
        elif target.name == SE and layout.cutoff is not None:
            risks = cdf((layout.cutoff - mean) / scale).numpy()
            thresholds[HIGH_MYOPIA] = _youden(risks, label.numpy() <= layout.cutoff)
    return thresholds


def _youden(risks: NDArray[np.float64], positive: NDArray[np.bool_]) -> float:
    from sklearn.metrics import roc_curve

    if positive.all() or not positive.any():
        return 0.5
    false, true, cuts = roc_curve(positive, risks, drop_intermediate=False)
    best = 1 + int(np.argmax((true - false)[1:]))
    return float(cuts[best : best + 2].mean())  # midway to the next lower risk
