"""The figures that a user sees, read off each exam's joint distribution."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from binocula.calibration.calibration import Calibration, CalibrationInputs
from binocula.copula import Joint
from binocula.copula.marginals import Marginals
from binocula.errors import BinoculaError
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


def marginal_summaries(
    distribution: Marginals | Joint, layout: Layout, question: Question
) -> dict[str, Tensor]:
    """Each eye's own columns, (exams, views): for `predict`, the page, reports and ONNX alike."""
    mean, (low, high) = distribution.mean, distribution.interval(question.level)
    found: dict[str, Tensor] = {}
    for target, columns in zip(layout.targets, layout.columns.T.tolist(), strict=True):
        parts = {"_prob": mean} if target.binary else {"": mean, "_low": low, "_high": high}
        found |= {target.name + end: values[:, columns] for end, values in parts.items()}
        if target.name == SE:
            cutoff = torch.full_like(mean, question.cutoff_for(layout) or 0)
            found[f"{HIGH_MYOPIA}_prob"] = distribution.marginal_cdf(cutoff)[:, columns]
    return found


def _either_eye(joint: Joint, layout: Layout, question: Question) -> dict[str, Tensor]:
    found = {}
    for target, columns in zip(layout.targets, layout.columns.T.tolist(), strict=True):
        if layout.eyes and target.per_view and (target.binary or target.name == SE):
            risk = joint.prob_any(columns, question.cutoff_for(layout) or 0)
            found[f"{target.name if target.binary else HIGH_MYOPIA}_either_eye"] = risk[:, None]
    return found


def column_names(layout: Layout, either_eye: bool = True) -> list[str]:
    names = []
    for target in layout.reported:
        names += [
            target.name + end for end in (["_prob"] if target.binary else ["", "_low", "_high"])
        ]
    either = [t.name for t in layout.reported if t.binary and t.per_view and layout.eyes]
    return names + [f"{name}_either_eye" for name in either if either_eye]


def summarise(
    calibration: Calibration,
    inputs: CalibrationInputs,
    layout: Layout,
    question: Question,
    measured: Tensor | None = None,
) -> dict[str, NDArray[np.float64]]:
    """Each column of the predictions as (exams, views), given `measured` (exams, outcomes)."""
    found: dict[str, Tensor] = defaultdict(lambda: torch.zeros(inputs.mask.shape).double())
    for block in torch.arange(len(inputs.mask)).split(_BLOCK):
        for members, joint in calibration.joints(inputs[block], layout):
            exams = block[members]
            if measured is not None:
                joint = joint.given(measured[exams])
            columns = marginal_summaries(joint, layout, question)
            for name, values in (columns | _either_eye(joint, layout, question)).items():
                found[name][exams] = values
    return {name: found[name].numpy() for name in column_names(layout)}


def log_likelihood(
    calibration: Calibration, inputs: CalibrationInputs, layout: Layout, labels: Tensor
) -> NDArray[np.float64]:
    """Of each exam's labels together."""
    values = torch.zeros(len(labels)).double()
    for exams, joint in calibration.joints(inputs, layout):
        values[exams] = joint.log_prob(labels[exams], points=256)
    return values.numpy()
