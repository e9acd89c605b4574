"""The parts of a description that are fitted to patients whom the networks never saw."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from binocula.calibration.calibration import CalibrationInputs
from binocula.calibration.fitting import calibrate
from binocula.calibration.prior import Prior
from binocula.calibration.referral_curves import fit_curves
from binocula.calibration.skill import unskilled_targets
from binocula.calibration.thresholds import choose_thresholds
from binocula.outcomes import Layout
from binocula.threads import one_blas_thread


def calibrated_parts(
    inputs: CalibrationInputs,
    labels: Tensor,
    patients: NDArray[np.int64],
    layout: Layout,
    fused: bool = True,
    fellow: bool = True,
    prior: Prior | None = None,
    censored: Tensor | None = None,
    kept: bool = False,
) -> dict[str, Any]:
    """By field of `Description`. An exam whose outputs are NaN is left out.

    A model that is `kept`, and not only tested, also gets its curves for referral.
    """
    held_out = inputs.outputs.isfinite().all(dim=(1, 2))
    inputs, labels, patients = inputs[held_out], labels[held_out], patients[held_out.numpy()]
    prior = prior[held_out] if prior else None
    censored = None if censored is None else censored[held_out]
    with one_blas_thread():
        calibration, means = calibrate(
            inputs, labels, patients, layout, fused, fellow, prior, censored
        )
    return {
        "referral_curves": fit_curves(calibration, inputs, means, labels, patients, layout)
        if kept
        else [],
        "calibration": calibration,
        "thresholds": choose_thresholds(calibration, inputs, means, labels, patients, layout),
        "unskilled": unskilled_targets(means, labels, patients, layout),
    }
