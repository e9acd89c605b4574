"""The papers' stages, from random weights: warm up, estimate the copula, and train on under it."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from binocula.calibration.fusion import pooled
from binocula.learners.gradient.epochs import OthersChoice
from binocula.learners.gradient.loop import Run, run_stage
from binocula.learners.gradient.objectives import Empirical, loss_correlation, make_objective
from binocula.learners.gradient.schedule import Stage
from binocula.learners.learner import Curve, Learner, Task, Trained
from binocula.learners.training_set import Indices
from binocula.networks.network import Architecture, Network
from binocula.outcomes import Layout

_VALIDATION_FOLDS = 4  # a quarter of the learning patients: the papers' 6:2:2


class PapersStages(Learner):
    """Each stage keeps its best epoch on the validation patients."""

    uses_loss: ClassVar[bool] = True
    pretrained: ClassVar[bool] = False
    modern: ClassVar[bool] = False  # as in a `Run`

    architecture: Architecture
    warm_up: Stage
    main: Stage
    batch: int = 16

    def train(self, task: Task) -> list[Trained]:
        data, valid = task.data, self.validation(task)
        train: Indices = np.setdiff1d(task.learn, valid)
        run = Run(task, train, valid, self.batch, task.seed, self.modern)
        architecture = task.method.adapted(self.architecture)
        warm, warm_curve = task.shared(
            (architecture, task.method.separate), lambda: self._warmed_up(architecture, run)
        )
        network = warm.branched()
        fitted = pooled(self.copula_outputs(network, run), data.mask[train], data.layout)
        labels, scales = data.labels[train].float(), self.scales(run)
        objective = make_objective(str(task.method.loss), data.layout, fitted, labels, scales)
        choice, outputs = OthersChoice(data, valid), data.unknown_outputs()
        curve = run_stage(network, objective, self.main, run, "main stage", choice)
        outputs[valid] = choice.outputs
        if len(task.test):
            outputs[task.test] = task.images.map(network, task.test)
        return [Trained([network], outputs, [warm_curve, curve], loss_correlation(objective))]

    def _warmed_up(self, architecture: Architecture, run: Run) -> tuple[Network, Curve]:
        torch.manual_seed(run.seed)
        network = self.first_network(architecture, run)
        objective = Empirical(run.task.data.layout, self.scales(run))
        return network, run_stage(network, objective, self.warm_up, run, "warm-up")

    def first_network(self, architecture: Architecture, run: Run) -> Network:
        network = run.task.features.fresh(architecture)
        network.head.offset[:], network.head.spread[:] = run.task.data.moments(run.train)
        return network

    def copula_outputs(self, network: Network, run: Run) -> Tensor:
        """The training exams' outputs, whose errors give the loss its copula."""
        return run.task.images.map(network, run.train)

    def scales(self, run: Run) -> Tensor | None:
        """The units of squared error. The papers keep the labels' own."""
        return None

    def validation(self, task: Task) -> Indices:
        return task.learn[task.data.folds(task.learn, _VALIDATION_FOLDS, task.seed) == 0]

    def describe(self, layout: Layout) -> str:
        adapters = " with per-view adapters" * self.architecture.adapters
        start = "its given" if self.architecture.own else "random"
        return (
            f"A {self.architecture.backbone} network{adapters} was trained from {start} weights "
            f"with Adam, in batches of {self.batch} exams: {self.stages_text}"
        )

    @property
    def stages_text(self) -> str:
        return (
            f"a warm-up of {self.warm_up} under squared error and cross-entropy, then {self.main} "
            "under each method's loss. A quarter of the learning patients chose each stage's best "
            "epoch."
        )
