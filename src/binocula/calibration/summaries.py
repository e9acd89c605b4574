"""The figures that a user sees, read off each exam's joint distribution."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from binocula.calibration.calibration import Calibration, CalibrationInputs
from binocula.copula import Joint
from binocula.copula.marginals import Marginals
from binocula.data.events import with_events
from binocula.errors import BinoculaError
from binocula.outcomes import QUANTITIES, SE, Layout, Target

_BLOCK = 512


@dataclass(frozen=True)
class Question:
    """The intervals' level, and the SE at or below which myopia is high; further `events`."""

    level: float = 0.9
    cutoff: float | None = None
    events: str | Sequence[str] = ()

    def check(self, layout: Layout) -> None:
        self.asked_of(layout)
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

    def asked_of(self, layout: Layout) -> Layout:
        """The model's layout, with this cut-off and these events."""
        changed = (
            layout if self.cutoff is None else layout.model_copy(update={"cutoff": self.cutoff})
        )
        return with_events(changed, self.events)


@dataclass(frozen=True)
class Measured:
    """The measurements of the targets `names`, as (exams, outcomes) with NaN elsewhere."""

    names: Sequence[str]
    values: Tensor
    censored: Tensor


def marginal_summaries(
    distribution: Marginals | Joint, layout: Layout, level: float = Question.level
) -> dict[str, Tensor]:
    """Each eye's own columns, (exams, views): for `predict`, the page, reports and ONNX alike."""
    mean, (low, high) = distribution.mean, distribution.interval(level)

    def at_most(limit: float) -> Tensor:
        return distribution.marginal_cdf(torch.full_like(mean, limit))

    found: dict[str, Tensor] = {}
    for target in layout.targets:
        columns, ends = layout.columns_of(target.name), {"": mean, "_low": low, "_high": high}
        if target.grades:
            grades, ends[""] = mean.new_tensor(target.grades), distribution.quantile(0.5)
            found |= {target.name + e: grades[v[:, columns].long()] for e, v in ends.items()}
            chances = torch.stack([distribution.probabilities(column) for column in columns], 1)
            found |= dict(zip(target.grade_columns, chances.unbind(2), strict=True))
        else:
            parts = {"_prob": mean} if target.binary else ends
            found |= {target.name + end: values[:, columns] for end, values in parts.items()}
    for event in layout.derived:
        risk = at_most(event.limit(layout.target(event.target)))[:, layout.columns_of(event.target)]
        found[f"{event.name}_prob"] = 1 - risk if event.above else risk
    return found


def either_eye(joint: Joint, layout: Layout) -> dict[str, Tensor]:
    found, events = {}, {event.name: event for event in layout.derived}
    for target in _of_either_eye(layout):
        if event := events.get(target.name):
            columns, limit = (
                layout.columns_of(event.target),
                event.limit(layout.target(event.target)),
            )
            risk = (
                joint.prob_any(columns, above=limit)
                if event.above
                else joint.prob_any(columns, limit)
            )
        else:
            risk = joint.prob_any(layout.columns_of(target.name))
        found[f"{target.name}_either_eye"] = risk[:, None]
    return found


def _of_either_eye(layout: Layout) -> list[Target]:
    return [
        target for target in layout.reported if target.binary and target.per_view and layout.eyes
    ]


def column_names(layout: Layout, either_eye: bool = True) -> list[str]:
    names = []
    for target in layout.reported:
        ends = ["_prob"] if target.binary else ["", "_low", "_high"]
        names += [*(target.name + end for end in ends), *target.grade_columns]
    return names + [f"{target.name}_either_eye" for target in _of_either_eye(layout) if either_eye]


def summarise(
    calibration: Calibration,
    inputs: CalibrationInputs,
    layout: Layout,
    question: Question,
    measured: Tensor | None = None,
    censored: Tensor | None = None,
) -> dict[str, NDArray[np.float64]]:
    """Each column of the predictions as (exams, views), given `measured` (exams, outcomes)."""
    found: dict[str, Tensor] = defaultdict(lambda: torch.zeros(inputs.mask.shape).double())
    layout = question.asked_of(layout)
    for block in torch.arange(len(inputs.mask)).split(_BLOCK):
        for members, joint in calibration.joints(inputs[block], layout):
            exams = block[members]
            if measured is not None:
                joint = joint.given(
                    measured[exams], censored=None if censored is None else censored[exams]
                )
            columns = marginal_summaries(joint, layout, question.level)
            for name, values in (columns | either_eye(joint, layout)).items():
                found[name][exams] = values
    return {name: found[name].numpy() for name in column_names(layout)}


def log_likelihood(
    calibration: Calibration,
    inputs: CalibrationInputs,
    layout: Layout,
    labels: Tensor,
    censored: Tensor,
    measured: Measured | None = None,
) -> NDArray[np.float64]:
    """Of each exam's labels together, given what was `measured`."""
    values = torch.zeros(len(labels)).double()
    for exams, joint in calibration.joints(inputs, layout):
        if measured:
            joint = joint.given(measured.values[exams], measured.censored[exams])
        values[exams] = joint.log_prob(labels[exams], points=256, censored=censored[exams])
    return values.numpy()
