"""A pretrained network, fine-tuned from its probe once for each of a few held-out folds."""

from functools import partial
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from binocula.calibration.fusion import pooled
from binocula.calibration.regression import regress
from binocula.learners.gradient.loop import Run, run_stage
from binocula.learners.gradient.objectives import loss_correlation, make_objective
from binocula.learners.gradient.schedule import Stage
from binocula.learners.learner import Learner, Task, Trained
from binocula.learners.probe import Probe
from binocula.learners.training_set import Indices, TrainingSet
from binocula.networks.network import Architecture, Network
from binocula.outcomes import Layout
from binocula.ranks import from_leader

_CLEARLY_WORSE = 1.1


class FineTuning(Learner):
    """It gives up if its first network is clearly worse than the recipe's first learner."""

    uses_loss: ClassVar[bool] = True

    architecture: Architecture
    stage: Stage
    folds: int
    batch: int = 16
    indifference: float = 0.0

    def train(self, task: Task) -> list[Trained]:
        data, learn, test = task.data, task.learn, task.test
        probe = Probe(
            architecture=task.method.adapted(self.architecture), indifference=self.indifference
        )
        outputs, networks, curves = data.unknown_outputs(), [], []
        outputs[test] = 0
        folds = data.folds(learn, self.folds, task.seed)
        for fold in range(self.folds):
            train, unseen = learn[folds != fold], learn[folds == fold]
            start = probe.fitted(task, train)
            warm = pooled(start.outputs[train], data.mask[train], data.layout)
            run = Run(task, train, None, self.batch, task.seed + fold, modern=True)
            labels, scales = data.labels[train].float(), run.scales
            objective = make_objective(str(task.method.loss), data.layout, warm, labels, scales)
            network = start.networks[0].thawed()
            name = f"fine-tuning {fold + 1} of {self.folds}"
            curves.append(run_stage(network, objective, self.stage, run, name))
            _round_weights(network)
            outputs[unseen] = task.images.map(network, unseen)
            if not fold and task.earlier:
                judge = partial(_relative_loss, data, outputs, task.earlier[0].outputs, unseen)
                if from_leader(judge) > _CLEARLY_WORSE:
                    return []
            if len(test):
                outputs[test] += task.images.map(network, test) / self.folds
            networks.append(network)
        return [Trained(networks, outputs, curves, loss_correlation(objective))]

    def frozen(self) -> list[Architecture]:
        return [self.architecture]

    def describe(self, layout: Layout) -> str:
        return (
            f"A pretrained {self.architecture.backbone} was fine-tuned on {self.architecture.sees} "
            f"with AdamW and augmentation for {self.stage}, once for each of {self.folds} inner "
            "folds."
        )


@torch.no_grad()
def _round_weights(network: Network) -> None:
    """To float16's precision, which halves their file. Calibration sees the rounded network."""
    for weights in network.backbone.parameters():
        if weights.ndim > 1 and weights.requires_grad:
            weights.copy_(weights.half())


def _relative_loss(data: TrainingSet, outputs: Tensor, rival: Tensor, unseen: Indices) -> float:
    """Held-out loss over the rival's, both rescaled, averaged over the targets."""
    mask, ratios = data.mask[unseen], []
    labels = data.labels_by_view(unseen)[mask].numpy()
    patients = data.patients[unseen][mask.nonzero()[:, 0].numpy()]
    for t, target in enumerate(data.layout.targets):
        losses = []
        for candidate in (outputs, rival):
            design = np.c_[candidate[unseen][mask][:, t].double(), np.ones(len(labels))]
            fit = regress(design, labels[:, t], patients, np.full(2, 0.01), target.binary)
            losses.append(fit.loss + 1e-9)
        ratios.append(losses[0] / losses[1])
    return float(np.mean(ratios))
