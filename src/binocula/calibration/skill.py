"""Whether a model predicts each target better than that target's mean does."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from binocula.calibration.weights import row_weights
from binocula.outcomes import Layout

_DETECTABLE = 1.645  # standard errors: a one-sided test at 5%


def unskilled_targets(
    means: Tensor, labels: Tensor, patients: NDArray[np.int64], layout: Layout
) -> list[str]:
    """The targets whose held-out `means` (logits, if binary) do not detectably beat the mean."""
    names = []
    for t, target in enumerate(layout.targets):
        columns = sorted(set(layout.columns[:, t].tolist()))
        predicted = means[:, columns].sigmoid() if target.binary else means[:, columns]
        seen = labels[:, columns].isfinite()
        patient = np.unique(patients[seen.nonzero()[:, 0].numpy()], return_inverse=True)[1]
        truth = labels[:, columns][seen].numpy()
        weights = row_weights(patient, np.isfinite(truth))
        gains = (truth - np.average(truth, weights=weights)) ** 2 - (
            truth - predicted[seen].numpy()
        ) ** 2
        by_patient = np.bincount(patient, weights * gains)
        if not by_patient.mean() > _DETECTABLE * by_patient.std(ddof=1) / len(by_patient) ** 0.5:
            names.append(target.name)
    return names
