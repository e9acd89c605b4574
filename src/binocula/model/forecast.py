"""The figures that a user sees, read off each exam's joint distribution."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from binocula.errors import BinoculaError
from binocula.model.calibration import Calibration, Readings
from binocula.outcomes import HIGH_MYOPIA, QUANTITIES, SE, Layout

_BLOCK = 512


@dataclass(frozen=True)
class Question:
    """The intervals' level, and the SE at or below which myopia is high."""

    level: float = 0.9
    cutoff: float | None = None

    def check(self, layout: Layout) -> None:
        if not 0 < self.level < 1:
            raise BinoculaError(f"--level must lie between 0 and 1, such as 0.9; not {self.level}.")
        if self.level != Question.level and all(target.binary for target in layout.targets):
            raise BinoculaError(
                "--level would have no effect: the model gives no intervals. Leave it out."
            )
        if self.cutoff is None or self.cutoff == layout.myopia_cutoff:
            return
        if SE not in layout.names:
            raise BinoculaError("--cutoff needs a model that predicts se; this one does not.")
        if not QUANTITIES[SE].low <= self.cutoff <= 0:
            raise BinoculaError(f"--cutoff is an SE such as -6 or -8, not {self.cutoff:g}.")

    def cutoff_for(self, layout: Layout) -> float | None:
        return layout.myopia_cutoff if self.cutoff is None else self.cutoff


def marginal_risks(means: Tensor, scales: Tensor, layout: Layout) -> dict[str, Tensor]:
    """Each binary target's risk (exams, views) with nothing given, in elementary operations."""
    risks = {}
    for target, columns in zip(layout.targets, layout.columns.T.tolist(), strict=True):
        if target.binary:
            risks[target.name] = means[:, columns].sigmoid()
        elif target.name == SE and layout.cutoff is not None:
            risks[HIGH_MYOPIA] = (1 + ((layout.cutoff - means) / scales / 2**0.5).erf())[
                :, columns
            ] / 2
    return risks


def column_names(layout: Layout, either_eye: bool = True) -> list[str]:
    names = []
    for target in layout.reported:
        names += [
            target.name + end for end in (["_prob"] if target.binary else ["", "_low", "_high"])
        ]
    either = [t.name for t in layout.reported if t.binary and t.per_view and layout.eyes]
    return names + [f"{name}_either_eye" for name in either if either_eye]


def forecast(
    calibration: Calibration,
    readings: Readings,
    layout: Layout,
    question: Question,
    measured: Tensor | None = None,
) -> dict[str, NDArray[np.float64]]:
    """Each column of the predictions as (exams, views), given `measured` (exams, outcomes)."""
    found: dict[str, Tensor] = defaultdict(lambda: torch.zeros(readings.mask.shape).double())
    cutoff = question.cutoff_for(layout) or 0
    for block in torch.arange(len(readings.mask)).split(_BLOCK):
        for members, joint in calibration.joints(readings[block], layout):
            exams = block[members]
            if measured is not None:
                joint = joint.given(measured[exams])
            mean, (low, high) = joint.mean, joint.interval(question.level)
            for target, columns in zip(layout.targets, layout.columns.T.tolist(), strict=True):
                name, risk = target.name, None
                if target.binary:
                    risk = mean[:, columns]
                else:
                    for end, values in (("", mean), ("_low", low), ("_high", high)):
                        found[name + end][exams] = values[:, columns]
                if name == SE:
                    name, risk = (
                        HIGH_MYOPIA,
                        joint.marginal_cdf(torch.full_like(mean, cutoff))[:, columns],
                    )
                if risk is not None:
                    found[f"{name}_prob"][exams] = risk
                    if layout.eyes and target.per_view:
                        found[f"{name}_either_eye"][exams] = joint.prob_any(columns, cutoff)[
                            :, None
                        ]
    return {name: found[name].numpy() for name in column_names(layout)}


def log_likelihood(
    calibration: Calibration, readings: Readings, layout: Layout, labels: Tensor
) -> NDArray[np.float64]:
    """Of each exam's labels together."""
    values = torch.zeros(len(labels)).double()
    for exams, joint in calibration.joints(readings, layout):
        values[exams] = joint.log_prob(labels[exams], points=256)
    return values.numpy()
