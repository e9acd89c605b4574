"""Networks for one set of learning patients. Methods share whatever comes before their loss."""

from copy import copy, deepcopy
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from binocula.model.fusion import pooled
from binocula.model.regression import regress
from binocula.networks.network import Architecture, Network
from binocula.ranks import from_leader
from binocula.training.epochs import OthersChoice
from binocula.training.exams import Exams, Indices
from binocula.training.loop import Curve, Run, outcome_outputs, run_stage
from binocula.training.methods import Method
from binocula.training.objectives import CopulaLoss, Empirical, make_objective
from binocula.training.probe import Probe
from binocula.training.recipes import Tuning
from binocula.training.ridge import ROWS_AT_ONCE

_VALIDATION_FOLDS = 4  # a quarter of the learning patients: the papers' 6:2:2
_CLEARLY_WORSE = 1.1


@dataclass(frozen=True)
class Trained:
    """`outputs` is (all exams, views, targets) from networks that never saw the exam, else NaN.

    `correlation` is that of the copula in the loss, if there was one.
    """

    networks: list[Network]
    outputs: Tensor
    curves: list[Curve] = field(default_factory=list)
    correlation: list[list[float]] | None = None


class Learners:
    """Trains on `learn`, and also predicts `test`, whose labels it never reads."""

    def __init__(self, exams: Exams, learn: Indices, test: Indices, seed: int) -> None:
        self.exams, self.learn, self.test, self.seed = exams, learn, test, seed
        self._probes: dict[tuple[Architecture, bytes], Trained] = {}
        self._warm: dict[tuple[Architecture, bool], tuple[Network, Curve]] = {}

    def train(self, method: Method) -> list[Trained]:
        recipe = self.exams.recipe
        if method.loss is None:
            return []
        probe = self.probe(recipe.probe, self.learn) if recipe.probe else None
        tuned = None
        if tuning := recipe.tuning:
            architecture = tuning.architecture
            if method.adapters is not None:
                architecture = architecture.model_copy(update={"adapters": method.adapters})
            if probe:
                tuned = self._cross_fitted(tuning, architecture, method, probe)
            else:
                tuned = self._published(tuning, architecture, method)
        return [trained for trained in (probe, tuned) if trained]

    def validation(self) -> Indices:
        """The learning exams that the papers' recipes stop and calibrate on."""
        return self.learn[self.exams.folds(self.learn, _VALIDATION_FOLDS, self.seed) == 0]

    def probe(self, architecture: Architecture, train: Indices) -> Trained:
        exams, key = self.exams, (architecture, train.tobytes())
        if key not in self._probes:
            features, shared = exams.features(architecture), exams.pretrained(architecture)
            mask, labels = torch.zeros_like(exams.mask), torch.full_like(exams.labels, torch.nan)
            mask[train], labels[train] = exams.mask[train], exams.labels[train]
            probe = Probe(features, mask, labels, exams.patients, shared.widths, exams.layout)
            head, held_out = probe.fit()
            outputs = torch.cat([head(f.flatten(0, 1)) for f in features.split(ROWS_AT_ONCE)])
            outputs = held_out.where(mask[..., None], outputs.view_as(held_out))
            network = copy(shared)
            network._modules = {**shared._modules, "head": head.to(exams.device)}
            self._probes[key] = Trained([network], outputs * exams.mask[..., None])
        return self._probes[key]

    def _published(self, tuning: Tuning, architecture: Architecture, method: Method) -> Trained:
        exams, valid = self.exams, self.validation()
        train = np.setdiff1d(self.learn, valid)
        run = Run(exams, train, valid, tuning.batch, self.seed, separate=method.separate)
        key = (architecture, method.separate)
        if key not in self._warm and tuning.warm_up:
            torch.manual_seed(self.seed)
            network = Network(architecture, exams.layout).to(exams.device)
            network.head.offset[:], network.head.spread[:] = self._moments(train)
            curve = run_stage(network, Empirical(exams.layout), tuning.warm_up, run, "warm-up")
            self._warm[key] = network, curve
        network, warm_curve = deepcopy(self._warm[key])
        objective = self._objective(method, outcome_outputs(network, exams, train), train, None)
        choice, outputs = OthersChoice(exams, valid), self._blank()
        curve = run_stage(network, objective, tuning.main, run, "main stage", choice)
        outputs[valid] = choice.outputs
        if len(self.test):
            outputs[self.test] = exams.map(network, self.test)
        return Trained([network], outputs, [warm_curve, curve], _correlation(objective))

    def _cross_fitted(
        self, tuning: Tuning, architecture: Architecture, method: Method, rival: Trained
    ) -> Trained | None:
        """None if the first network is clearly worse than the frozen probe."""
        exams, outputs, networks, curves = self.exams, self._blank(), [], []
        outputs[self.test] = 0
        folds = exams.folds(self.learn, tuning.folds, self.seed)
        for fold in range(tuning.folds):
            train, unseen = self.learn[folds != fold], self.learn[folds == fold]
            start = self.probe(architecture, train)
            warm = pooled(start.outputs[train], exams.mask[train], exams.layout)
            scales = self._moments(train)[1][[t for _, t in exams.layout.outcomes]]
            objective = self._objective(method, warm, train, scales)
            network = start.networks[0].thawed()
            run = Run(exams, train, None, tuning.batch, self.seed + fold, True, method.separate)
            name = f"fine-tuning {fold + 1} of {tuning.folds}"
            curves.append(run_stage(network, objective, tuning.main, run, name))
            outputs[unseen] = exams.map(network, unseen)
            judge = partial(self._relative_loss, outputs, rival.outputs, unseen)
            if not fold and from_leader(judge) > _CLEARLY_WORSE:
                return None
            if len(self.test):
                outputs[self.test] += exams.map(network, self.test) / tuning.folds
            networks.append(network)
        return Trained(networks, outputs, curves, _correlation(objective))

    def _objective(
        self, method: Method, outputs: Tensor, train: Indices, scales: Tensor | None
    ) -> nn.Module:
        labels = self.exams.labels[train].float()
        return make_objective(str(method.loss), self.exams.layout, outputs, labels, scales)

    def _moments(self, train: Indices) -> tuple[Tensor, Tensor]:
        """Each target's mean and SD; for a binary one, the logit of its share and 1."""
        layout = self.exams.layout
        labels = self.exams.labels[train][:, layout.columns].flatten(0, 1)
        mean, binary = labels.nanmean(0), torch.tensor([t.binary for t in layout.targets])
        spread = (labels - mean).square().nanmean(0).sqrt().clamp(min=1e-9)
        return mean.logit(1e-3).where(binary, mean).float(), spread.masked_fill(binary, 1).float()

    def _relative_loss(self, outputs: Tensor, rival: Tensor, unseen: Indices) -> float:
        """Held-out loss over the rival's, both rescaled, averaged over the targets."""
        exams, mask, ratios = self.exams, self.exams.mask[unseen], []
        labels = exams.labels[unseen][:, exams.layout.columns][mask].numpy()
        patients = exams.patients[unseen][mask.nonzero()[:, 0].numpy()]
        for t, target in enumerate(exams.layout.targets):
            designs = [
                np.c_[o[unseen][mask][:, t].double(), np.ones(len(labels))]
                for o in (outputs, rival)
            ]
            own, other = (
                regress(d, labels[:, t], patients, np.full(2, 0.01), target.binary) for d in designs
            )
            ratios.append((own.loss + 1e-9) / (other.loss + 1e-9))
        return float(np.mean(ratios))

    def _blank(self) -> Tensor:
        return torch.full((*self.exams.mask.shape, len(self.exams.layout.targets)), torch.nan)


def _correlation(objective: nn.Module) -> list[list[float]] | None:
    return objective.copula.correlation.tolist() if isinstance(objective, CopulaLoss) else None
