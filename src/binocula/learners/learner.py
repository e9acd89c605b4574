"""The interface of a learner: from training data to networks with out-of-fold outputs."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from binocula.learners.checkpoint import Checkpoint
from binocula.learners.exam_images import ExamImages
from binocula.learners.features import FrozenFeatures
from binocula.learners.methods import Method
from binocula.learners.parent import Parent
from binocula.learners.training_set import Indices, TrainingSet
from binocula.networks.network import Architecture, Network
from binocula.outcomes import Layout, Record


@dataclass(frozen=True)
class Curve:
    """The loss in each epoch of one stage."""

    stage: str
    train: list[float]
    valid: list[float]


@dataclass(frozen=True)
class Trained:
    """Networks of one architecture, whose outputs a model averages.

    Attributes:
        outputs: (all exams, views, targets); means and logits from networks that never saw the
            exam's patient, else NaN. Calibration uses the learning exams that have them, and the
            test exams must all have them.
        correlation: that of the copula in the loss, if there was one.
    """

    networks: list[Network]
    outputs: Tensor
    curves: list[Curve] = field(default_factory=list)
    correlation: list[list[float]] | None = None


@dataclass(frozen=True)
class Task:
    """Learn from the exams `learn`, and also predict `test`, without reading its labels.

    `earlier` holds what the recipe's earlier learners gave, and `parent` the model of `--from`.
    `copies` are some exams' images, exported again under other settings.
    """

    data: TrainingSet
    images: ExamImages
    features: FrozenFeatures
    checkpoint: Checkpoint
    learn: Indices
    test: Indices
    seed: int
    method: Method
    earlier: Sequence[Trained] = ()
    copies: ExamImages | None = None
    parent: Parent | None = None
    _shared: dict[Hashable, Any] = field(default_factory=dict)

    def shared[Value](self, key: Hashable, work: Callable[[], Value]) -> Value:
        """Work that comes before the loss, done once for all methods of a split."""
        if key not in self._shared:
            self._shared[key] = work()
        return self._shared[key]


class Learner(Record):
    """Its fields are its settings. A new learner needs only `train` and `describe`."""

    uses_loss: ClassVar[bool] = False  # whether a study's methods and --epochs change it
    pretrained: ClassVar[bool] = True  # whether --weights does
    refits: ClassVar[bool] = False  # whether it is cheap enough to redo on everyone after a test

    @abstractmethod
    def train(self, task: Task) -> list[Trained]:
        """Usually one group of networks; none if it has nothing to add."""

    @abstractmethod
    def describe(self, layout: Layout) -> str:
        """What it does, for the methods paragraph of a report."""

    def architectures(self) -> list[Architecture]:
        """Those of its fields, which say whether images need close views."""
        return [value for value in vars(self).values() if isinstance(value, Architecture)]

    def frozen(self) -> list[Architecture]:
        """The features that it will ask for, so that worker processes can share them."""
        return []

    def validation(self, task: Task) -> Indices:
        """The learning exams that it stops on instead of training on."""
        return np.empty(0, np.int64)
