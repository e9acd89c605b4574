"""The risk above which a binary target is called positive."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from binocula.calibration.calibration import Calibration, CalibrationInputs
from binocula.calibration.summaries import marginal_summaries
from binocula.calibration.weights import row_weights
from binocula.outcomes import Layout


def choose_thresholds(
    calibration: Calibration,
    inputs: CalibrationInputs,
    means: Tensor,
    labels: Tensor,
    patients: NDArray[np.int64],
    layout: Layout,
) -> dict[str, float]:
    """The best Youden index on the calibration patients, whose held-out outputs are `means`."""
    found = marginal_summaries(calibration.marginals(inputs, layout, means), layout)
    thresholds, events = {}, {event.name: event for event in layout.derived}
    for name in (target.name for target in layout.reported if target.binary):
        risks = found[f"{name}_prob"]
        event = events.get(name)
        label = labels[:, layout.columns_of(event.target if event else name)]
        seen = inputs.mask & label.isfinite()
        positive = (
            (label > event.limit(layout.target(event.target))) == event.above
            if event
            else label == 1
        )
        owners = patients[seen.nonzero()[:, 0].numpy()]
        weights = row_weights(owners, np.ones(len(owners), dtype=bool))
        thresholds[name] = _youden(risks[seen].numpy(), positive[seen].numpy(), weights)
    return thresholds


def _youden(
    risks: NDArray[np.float64], positive: NDArray[np.bool_], weights: NDArray[np.float64]
) -> float:
    from sklearn.metrics import roc_curve

    if positive.all() or not positive.any():
        return 0.5
    false, true, cuts = roc_curve(positive, risks, sample_weight=weights, drop_intermediate=False)
    best = 1 + int(np.argmax((true - false)[1:]))
    return float(cuts[best : best + 2].mean())  # midway to the next lower risk
