"""Outputs to calibrate on, for patients who also choose the best epoch."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from binocula.learners.gradient import replicas
from binocula.learners.training_set import Indices, TrainingSet

_GROUPS = 10


class OthersChoice:
    """Each validation patient's outputs from the epoch that the other patients would keep.

    The epoch that all of them chose fits them better than it fits new patients.
    """

    def __init__(self, data: TrainingSet, valid: Indices) -> None:
        patients = np.unique(data.patients[valid], return_inverse=True)[1]
        self.groups = torch.from_numpy(patients % _GROUPS)
        self.lowest = torch.full((int(self.groups.max()) + 1,), torch.inf)
        self.outputs = torch.zeros(*data.mask[valid].shape, len(data.layout.targets))

    def consider(self, outputs: Tensor, mean_loss: Callable[[Tensor], Tensor]) -> None:
        """Takes an epoch's `outputs` (exams, views, targets), and its loss on any chosen exams."""
        members = [self.groups == group for group in range(len(self.lowest))]
        totals = torch.stack([mean_loss(chosen) * int(chosen.sum()) for chosen in members])
        replicas.average([totals])
        others = (totals.sum() - totals).float().cpu()
        improved = (others <= self.lowest)[self.groups]
        self.outputs[improved] = outputs[improved]
        self.lowest = torch.minimum(self.lowest, others)

    def state_dict(self) -> dict[str, Tensor]:
        return {"lowest": self.lowest, "outputs": self.outputs}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.lowest, self.outputs = state["lowest"], state["outputs"]
