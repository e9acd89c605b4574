"""The risk above which a binary target is called positive."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from binocula.model.calibration import Calibration, Readings
from binocula.model.forecast import marginal_risks
from binocula.outcomes import SE, Layout


def choose_thresholds(
    calibration: Calibration, readings: Readings, means: Tensor, labels: Tensor, layout: Layout
) -> dict[str, float]:
    """The best Youden index on the calibration patients, whose held-out outputs are `means`."""
    thresholds, scales = {}, calibration.marginals(readings, layout)[1]
    for name, risks in marginal_risks(means, scales, layout).items():
        source = name if name in layout.names else SE
        label = labels[:, layout.columns[:, layout.names.index(source)]]
        seen = readings.mask & label.isfinite()
        positive = label == 1 if source == name else label <= (layout.cutoff or 0)
        thresholds[name] = _youden(risks[seen].numpy(), positive[seen].numpy())
    return thresholds


def _youden(risks: NDArray[np.float64], positive: NDArray[np.bool_]) -> float:
    from sklearn.metrics import roc_curve

    if positive.all() or not positive.any():
        return 0.5
    false, true, cuts = roc_curve(positive, risks, drop_intermediate=False)
    best = 1 + int(np.argmax((true - false)[1:]))
    return float(cuts[best : best + 2].mean())  # midway to the next lower risk
