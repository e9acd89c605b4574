"""The one loop of gradient steps."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from binocula.calibration.fusion import pooled
from binocula.errors import BinoculaError
from binocula.learners import precision
from binocula.learners.gradient import replicas
from binocula.learners.gradient.augmentation import augment
from binocula.learners.gradient.epochs import OthersChoice
from binocula.learners.gradient.schedule import Stage
from binocula.learners.learner import Curve, Task
from binocula.learners.training_set import Indices
from binocula.networks.batches import OUT_OF_MEMORY, Batch
from binocula.networks.devices import sent
from binocula.networks.network import Network
from binocula.progress import say, track
from binocula.ranks import ranks

_COPIED = 0.5  # how often an image's re-exported copy takes its place
_VISITS = 2  # of one patient, in an epoch
_WEIGHT_DECAY = 0.05
_HEAD_RATE = 0.4  # divided by the number of features, which all pull the same way


@dataclass(frozen=True)
class Run:
    """One stage's data. With `valid`, the best epoch on those exams is kept.

    `modern` adds augmentation and weight decay.
    """

    task: Task
    train: Indices
    valid: Indices | None
    batch: int
    seed: int
    modern: bool = False

    @cached_property
    def samples(self) -> tuple[Indices, Tensor, Tensor]:
        """The exam, mask and labels of each unit that is shuffled: an exam, or a single eye."""
        data = self.task.data
        mask, labels = data.mask[self.train], data.labels[self.train].float()
        if not self.task.method.separate:
            return self.train, mask, labels
        exam, view = mask.nonzero().unbind(1)
        own = torch.zeros(mask.shape[1], labels.shape[1], dtype=torch.bool)
        own.scatter_(1, torch.from_numpy(data.layout.columns), True)
        single = torch.eye(mask.shape[1], dtype=torch.bool)[view]
        return self.train[exam.numpy()], single, labels[exam].where(own[view], torch.nan)

    def order(self, shuffler: np.random.Generator) -> Indices:
        """An epoch's units. With `modern`, a patient of many visits gives another few each time."""
        order = shuffler.permutation(len(self.samples[0]))
        if not self.modern:
            return order
        patients = pd.Series(self.task.data.patients[self.samples[0][order]])
        return order[patients.groupby(patients).cumcount() < _VISITS * self._units]

    @property
    def scales(self) -> Tensor:
        """Each outcome's SD among the training exams."""
        data = self.task.data
        return data.moments(self.train)[1][[target for _, target in data.layout.outcomes]]

    @property
    def _units(self) -> int:
        """To an exam."""
        return len(self.task.data.layout.views) if self.task.method.separate else 1

    @cached_property
    def steps(self) -> int:
        units = len(self.order(np.random.default_rng(0)))
        return math.ceil(units / (replicas.whole_batch(self.batch) * self._units))


@contextmanager
def _explaining_overflow() -> Iterator[None]:
    """A smaller batch would be another training, so it is not halved."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise BinoculaError(f"{OUT_OF_MEMORY} A smaller --size needs less.") from None


@_explaining_overflow()
def run_stage(
    network: Network,
    objective: nn.Module,
    stage: Stage,
    run: Run,
    name: str,
    choice: OthersChoice | None = None,
) -> Curve:
    """Trains `network` in place, from the last epoch that the checkpoint holds.

    `choice` is shown every epoch's outputs for the validation exams. Frozen weights are neither
    saved nor copied.
    """
    task, device = run.task, run.task.images.device
    objective.to(device)
    optimiser = _optimiser(network, objective, stage, run.modern)
    parts: list[Any] = [objective, optimiser, *([choice] if choice else [])]
    curve, best = Curve(name, [], []), None
    if saved := task.checkpoint.load(name):
        say(f"Resuming the {name}: {len(saved['train'])} of {stage.epochs} epochs are finished.")
        curve, best = Curve(name, saved["train"], saved["valid"]), saved["best"]
        network.load_state_dict(saved["network"], strict=False)
        for part, state in zip(parts, saved["states"], strict=True):
            part.load_state_dict(state)
    replica, epochs = replicas.replicated(network), range(len(curve.train), stage.epochs)
    for epoch in track(epochs, name.capitalize(), len(epochs)):
        network.train()
        total = torch.zeros((), device=device)
        for done, loss in _losses(network, replica, objective, run, epoch):
            for group in optimiser.param_groups:
                group["lr"] = group["initial_lr"] * stage.factor(done)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            total += loss.detach()
        network.eval()
        replicas.average([total, *replicas.running_statistics(network)])
        curve.train.append(_finite(total / run.steps, name, epoch))
        if run.valid is not None:
            loss = _validate(network, objective, task, run.valid, choice)
            curve.valid.append(_finite(loss, name, epoch))
            if curve.valid[-1] <= min(curve.valid):
                best = deepcopy(network.learnt_state())
        states = {"network": network.learnt_state(), "states": [p.state_dict() for p in parts]}
        task.checkpoint.save(name, asdict(curve) | {"best": best} | states)
    if best:
        network.load_state_dict(best, strict=False)
    network.eval().zero_grad()
    return curve


@torch.no_grad()
def _validate(
    network: Network,
    objective: nn.Module,
    task: Task,
    valid: Indices,
    choice: OthersChoice | None,
) -> Tensor:
    data, device = task.data, task.images.device
    by_view = task.images.map(network, valid)
    outputs = pooled(by_view, data.mask[valid], data.layout).to(device)
    labels = data.labels[valid].float().to(device)
    if choice:
        choice.consider(by_view, lambda chosen: objective(outputs[chosen], labels[chosen]))
    loss: Tensor = objective(outputs, labels)
    replicas.average([loss])
    return loss


def _losses(
    network: Network, replica: Callable[..., Tensor], objective: nn.Module, run: Run, epoch: int
) -> Iterator[tuple[float, Tensor]]:
    """Each step's place in epochs, and its loss. Nothing here waits for the device."""
    layout, device = run.task.data.layout, run.task.images.device
    members, mask, labels = run.samples
    autocast = precision.for_steps(network, device)
    # An epoch's randomness depends on no earlier one, so a resumed run is the unbroken run.
    shuffler = np.random.default_rng([run.seed, epoch])
    torch.manual_seed(int(shuffler.integers(2**31)) + ranks().rank)
    for step, whole in enumerate(np.array_split(run.order(shuffler), run.steps)):
        chosen, weight = replicas.own_part(whole)
        batch, network_of = run.task.images.batch(members[chosen], mask[chosen]), replica
        if run.modern:
            batch = _with_copies(batch, run.task, members[chosen])
            network_of = partial(replica, augment=partial(augment, flip=layout.eyes))
        with autocast:
            outputs = batch.run(network_of)
        outputs = pooled(outputs, sent(batch.mask, device), layout)
        loss = objective(outputs, sent(labels[chosen], device))
        yield epoch + (step + 0.5) / run.steps, weight * loss


def _with_copies(batch: Batch, task: Task, exams: Indices) -> Batch:
    if task.copies:
        swapped = batch.mask & task.copies.mask[exams] & (torch.rand(batch.mask.shape) < _COPIED)
        if swapped.any():
            places = sent(swapped.T[batch.mask.T].nonzero()[:, 0], batch.images.device)
            batch.images.index_copy_(0, places, task.copies.batch(exams, swapped).images)
    return batch


def _optimiser(
    network: Network, objective: nn.Module, stage: Stage, modern: bool
) -> torch.optim.Optimizer:
    head_rate = _HEAD_RATE / sum(network.widths) if modern else stage.rate
    groups: list[dict[str, Any]] = [
        {"params": list(network.backbone.parameters())},
        {"params": list(network.head.parameters()), "lr": head_rate},
        {"params": list(objective.parameters()), "weight_decay": 0.0},
    ]
    for group in groups:
        group["initial_lr"] = group.get("lr", stage.rate)
    return torch.optim.AdamW(groups, stage.rate, weight_decay=_WEIGHT_DECAY * modern, fused=True)


def _finite(loss: Tensor, stage: str, epoch: int) -> float:
    if not math.isfinite(value := loss.item()):
        raise BinoculaError(
            f"The loss became {value} in epoch {epoch + 1} of the {stage}, so training stopped. "
            "Look for extreme labels with `binocula check`, or try --recipe quick."
        )
    return value
