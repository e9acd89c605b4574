"""Photographs of one eye whose own predictions lie too far apart to be of one eye and day."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from binocula.calibration.calibration import Calibration, CalibrationInputs
from binocula.calibration.fusion import ALONE, fusion_inputs
from binocula.calibration.shapes import Graded, Positive
from binocula.outcomes import Layout

_APART = 2.5  # SDs of the error of one photograph alone
_SURE = 4.0  # a logit; beyond it, risks agree


def disagreements(
    calibration: Calibration,
    layout: Layout,
    inputs: CalibrationInputs,
    outputs: Tensor,
    exams: NDArray[np.int64],
    views: NDArray[np.int64],
) -> Iterator[tuple[int, int, list[str]]]:
    """Each such exam and view, with its targets. `outputs` has a line for each photograph."""
    each: NDArray[np.int64] = np.arange(len(exams))
    shown = torch.from_numpy(views[:, None] == np.arange(len(layout.views)))
    slots = fusion_inputs(outputs[:, None] * shown[..., None], shown, inputs.covariates[exams])[0]
    means = calibration.fusion.apply(slots, torch.full(shown.shape, ALONE))[each, views]
    scores = {}
    for t, name in enumerate(layout.names):
        shape, values = calibration.shape(t, layout), means[:, t]
        if shape is None:
            values = values.clamp(-_SURE, _SURE)
        elif isinstance(shape, Graded):
            values = (shape.slope * values).clamp(shape.cuts[0] - _SURE, shape.cuts[-1] + _SURE)
        elif isinstance(shape, Positive):
            values = shape.centre(values)
        sizes = calibration.error_sizes(layout)[1 + views, layout.columns[views, t]]
        scores[name] = (values / sizes).numpy()
    by_eye = pd.DataFrame(scores).groupby([exams, views])
    apart = by_eye.max() - by_eye.min() > _APART
    apart = apart[apart.any(axis=1)]
    for (exam, view), flags in zip(apart.index.tolist(), apart.to_numpy(), strict=True):
        yield exam, view, apart.columns[flags].tolist()
