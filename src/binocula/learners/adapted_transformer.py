"""CeViT: the papers' stages on a frozen transformer, in which only adapters and head learn."""

from copy import deepcopy
from typing import ClassVar

from torch import Tensor

from binocula.learners.gradient.loop import Run
from binocula.learners.learner import Trained
from binocula.learners.papers import PapersStages
from binocula.learners.probe import Probe
from binocula.networks.network import Architecture, Network
from binocula.outcomes import Layout


class AdaptedTransformer(PapersStages):
    """It starts as its probe. All folds and methods share one copy of the transformer's weights."""

    pretrained: ClassVar[bool] = True
    modern: ClassVar[bool] = True

    indifference: float = 0.0

    def first_network(self, architecture: Architecture, run: Run) -> Network:
        pretrained = run.task.features.network(self._unadapted)
        network = pretrained.with_low_rank(architecture, run.task.data.layout)
        head = deepcopy(self._probe(run).networks[0].head)
        return network.with_head(head.requires_grad_())

    def copula_outputs(self, network: Network, run: Run) -> Tensor:
        """The probe's, each without its patient: so wide a head all but fits those that it saw."""
        return self._probe(run).outputs[run.train]

    def scales(self, run: Run) -> Tensor:
        return run.scales

    def frozen(self) -> list[Architecture]:
        return [self._unadapted]

    def describe(self, layout: Layout) -> str:
        by_view = " and per-view adapters beside its MLPs" * self.architecture.adapters
        return (
            f"A pretrained {self.architecture.backbone} was kept frozen. Updates of rank "
            f"{self.architecture.rank} to its attention{by_view} were trained, with a linear head "
            "that started from ridge regression, by AdamW with augmentation, in batches of "
            f"{self.batch} exams: {self.stages_text}"
        )

    @property
    def _unadapted(self) -> Architecture:
        return self.architecture.model_copy(update={"rank": 0, "adapters": False})

    def _probe(self, run: Run) -> Trained:
        probe = Probe(architecture=self._unadapted, indifference=self.indifference)
        return probe.fitted(run.task, run.train)
