"""Ridge regression on the features of a frozen, pretrained network."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor

from binocula.allocator import return_freed_memory
from binocula.learners.learner import Learner, Task, Trained
from binocula.learners.ridge.blend import blended, shares_of
from binocula.learners.ridge.head import RidgeHead
from binocula.learners.training_set import Indices, TrainingSet
from binocula.networks.network import Architecture, Head
from binocula.outcomes import Layout

INDIFFERENCE = 4.0
_EXAMS_AT_ONCE = 256


class Probe(Learner):
    """`indifference` weighs what a re-export moves the outputs against their errors."""

    refits: ClassVar[bool] = True

    architecture: Architecture
    indifference: float = 0.0

    def train(self, task: Task) -> list[Trained]:
        return [self.fitted(task, task.learn)]

    def fitted(self, task: Task, exams: Indices) -> Trained:
        """Learns from `exams`, whose outputs each leave their own patient out."""
        return task.shared((self, exams.tobytes()), lambda: self._fit(task, exams))

    def _fit(self, task: Task, exams: Indices) -> Trained:
        data, features = task.data, task.features.of(self.architecture)
        network = task.features.network(self.architecture)
        changes = task.features.changes(self.architecture, exams, self.indifference)
        head, outputs = fit_ridge(data, exams, features, network.crop_widths, changes)
        return Trained([network.with_head(head)], outputs * data.mask[..., None])

    def frozen(self) -> list[Architecture]:
        return [self.architecture]

    def describe(self, layout: Layout) -> str:
        return (
            "Ridge regression was fitted to frozen, pretrained features of "
            f"{self.architecture.backbone} on {self.architecture.sees}"
            f"{', with left eyes mirrored' * layout.eyes}. Its penalty was chosen by leaving out "
            "one learning patient at a time."
            + " It was also penalised for what re-exporting an image changed."
            * bool(self.indifference)
        )


def fit_ridge(
    data: TrainingSet,
    exams: Indices,
    features: Tensor,
    widths: Sequence[Sequence[int]],
    changes: Tensor | None = None,
) -> tuple[Head, Tensor]:
    """A head from `exams`, and every exam's outputs; theirs each leave their own patient out.

    `widths` has those of the features' blocks, crop by crop.
    """
    mask, labels = torch.zeros_like(data.mask), torch.full_like(data.labels, torch.nan)
    mask[exams], labels[exams] = data.mask[exams], data.labels[exams]
    sizes = list(map(sum, widths))
    moves = [None] * len(sizes) if changes is None else changes.split(sizes, 1)
    fits = []
    for own, blocks, moved in zip(features.split(sizes, 2), widths, moves, strict=True):
        ridge = RidgeHead(own, mask, labels, data.patients, blocks, data.layout, moved)
        fits.append(ridge.fit())
        return_freed_memory()
    by_crop = torch.stack([held_out for _, held_out in fits])
    shares = shares_of(by_crop[:, ridge.exam, ridge.view], ridge.labels, ridge.weights)
    head = blended([head for head, _ in fits], shares)
    held_out = (by_crop * shares[:, None, None]).sum(0)
    outputs = torch.empty_like(held_out)
    for block, place in zip(*(t.split(_EXAMS_AT_ONCE) for t in (features, outputs)), strict=True):
        place.copy_(head(block.flatten(0, 1)).view_as(place))
    return head, held_out.where(mask[..., None], outputs)
