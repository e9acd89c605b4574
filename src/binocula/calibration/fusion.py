"""Each view's prediction from its own image, the other views' and the covariates.

A slot is one view of one exam. It is in one of three situations, each with its own weights: it
has an image and so has another view, only it has an image, or only other views have.
"""

from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from binocula.calibration.prior import Prior
from binocula.calibration.regression import Array
from binocula.calibration.stacking import Donors, stack
from binocula.outcomes import Layout, Record

TOGETHER, ALONE, ABSENT = range(3)
MIN_PAIRS = 20
MIN_PAIRS_WITH_PRIOR = 5
_DONOR_RATIO = 1.5  # a target borrows from those labelled in this many times as many patients


def fusion_inputs(outputs: Tensor, mask: Tensor, covariates: Tensor) -> tuple[Tensor, Tensor]:
    """Each slot's inputs (exams, views, width) and its situation (exams, views).

    `outputs` is (exams, views, learners * targets), and `covariates` has NaN in its gaps.
    """
    present = mask.to(outputs.dtype)[..., None]
    own = outputs * present
    count = present.sum(1, keepdim=True) - present
    others = (own.sum(1, keepdim=True) - own) / count.clamp(min=1)
    known = torch.where(covariates.isnan(), 0.0, covariates.to(outputs.dtype))
    view = torch.eye(mask.shape[1], dtype=outputs.dtype, device=mask.device) + 0 * present
    situation = torch.where(mask, torch.where(count[..., 0] > 0, TOGETHER, ALONE), ABSENT)
    return torch.cat([own, others, known, view], dim=2), situation


def pooled(values: Tensor, mask: Tensor, layout: Layout) -> Tensor:
    """(exams, views, targets) as (exams, outcomes); a patient's outcome averages the images."""
    if all(target.per_view for target in layout.targets):
        return values.flatten(1)
    present = mask.to(values.dtype)[..., None]
    average = (values * present).sum(1) / present.sum(1).clamp(min=1)
    return torch.stack(
        [
            values[:, v, t] if layout.targets[t].per_view else average[:, t]
            for v, t in layout.outcomes
        ],
        dim=1,
    )


def alone(mask: Tensor, view: int) -> Tensor:
    """The mask of the same exams with only this view's image."""
    return mask & (torch.arange(mask.shape[1]) == view)


class Fusion(Record):
    """`weights[situation][target]` multiplies a slot's inputs."""

    weights: list[list[list[float]]]

    def apply(self, inputs: Tensor, situation: Tensor) -> Tensor:
        """(exams, views, targets)."""
        return (inputs[:, :, None] * self.by_slot(situation).to(inputs.dtype)).sum(3)

    def by_slot(self, situation: Tensor) -> Tensor:
        return torch.tensor(self.weights, dtype=torch.float64)[situation]

    @classmethod
    def fit(
        cls,
        outputs: Tensor,
        mask: Tensor,
        covariates: Tensor,
        labels: Array,
        patients: NDArray[np.int64],
        layout: Layout,
        fused: bool,
        fellow: bool,
        prior: Prior | None = None,
    ) -> tuple[Self, Tensor]:
        """Fits on held-out `outputs` and `labels` (exams, views, targets).

        Unless `fused`, an image's prediction stays the network's own, as in the papers. Unless
        `fellow`, the other views do not enter it. Also returns each situation's predictions from
        the other patients, (3, exams, views, targets).
        """
        inputs = fusion_inputs(outputs, mask, covariates)[0].numpy()
        present, width = mask.numpy(), outputs.shape[2]
        company = present.sum(1, keepdims=True) - present > 0
        slot_patients = np.broadcast_to(patients[:, None], present.shape)
        count, views = len(layout.targets), len(layout.views)
        weights = np.zeros((3, count, inputs.shape[2]))
        held_out = np.zeros((3, *labels.shape))
        source = np.arange(inputs.shape[2]) // width if width else np.full(inputs.shape[2], 2)
        mine = np.arange(inputs.shape[2]) % count
        labelled = np.array(
            [len(set(patients[seen.any(1)])) for seen in np.isfinite(labels).transpose(2, 0, 1)]
        )
        binary = np.array([target.binary for target in layout.targets])
        plans = [(ALONE, present, source != 1), (TOGETHER, present & company, source >= 0)]
        for situation, slots, used in [*plans, (ABSENT, company, source != 0)]:
            for t in np.argsort(-labelled, kind="stable"):  # donors first
                target, y = layout.targets[t], labels[..., t][slots]
                earlier = None
                if prior and prior.means[situation, ..., t].isfinite().all():
                    earlier = prior.means[situation, ..., t].numpy()[slots], prior.patients
                needed = MIN_PAIRS_WITH_PRIOR if earlier else MIN_PAIRS
                joined = (
                    fellow and width and _enough(y, slot_patients[slots], target.binary, needed)
                )
                if situation != ALONE and not joined:
                    weights[situation, t] = weights[ALONE, t]
                    if situation == TOGETHER:
                        held_out[TOGETHER, ..., t] = held_out[ALONE, ..., t]
                        continue
                    # The other views stand in for the missing one.
                    weights[ABSENT, t, : 2 * width] = np.roll(weights[ALONE, t, : 2 * width], width)
                elif not fused and situation != ABSENT:
                    weights[situation, t, t:width:count] = count / width
                else:
                    foreign = ((source < 2) & (mine != t))[used]
                    richer = (labelled >= _DONOR_RATIO * labelled[t]) & fused
                    lent = held_out[situation][slots][:, richer]
                    expected = np.where(binary[richer], (1 + np.tanh(lent / 2)) / 2, lent)
                    fit = stack(
                        inputs[slots][:, used],
                        y,
                        slot_patients[slots],
                        foreign,
                        target.binary,
                        views,
                        layout.eyes,
                        Donors(lent, labels[slots][:, richer] - expected),
                        earlier,
                    )
                    weights[situation, t, used] = fit.weights
                    weights[situation, t] += fit.borrowed @ weights[situation, richer]
                    held_out[situation, ..., t][slots] = fit.held_out
                    continue
                held_out[situation, ..., t] = inputs @ weights[situation, t]
        return cls(weights=weights.tolist()), torch.from_numpy(held_out)


def _enough(labels: Array, patients: NDArray[np.int64], binary: bool, needed: int) -> bool:
    seen = ~np.isnan(labels)
    return len(set(patients[seen])) >= needed and (not binary or len(set(labels[seen])) > 1)
