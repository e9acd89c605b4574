"""The one loop of gradient steps."""

import math
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from binocula.errors import BinoculaError
from binocula.model.batches import Batch
from binocula.model.fusion import pooled
from binocula.networks.network import Network
from binocula.progress import track
from binocula.training.augmentation import augment
from binocula.training.exams import Exams, Indices
from binocula.training.precision import mixed_precision
from binocula.training.recipes import Stage

_WEIGHT_DECAY = 0.05
_HEAD_RATE = 0.4  # divided by the number of features, which all pull the same way
_RISE = 0.2  # the share of a cycle in which the rate climbs


@dataclass(frozen=True)
class Run:
    """One stage's data. With `valid`, the best epoch on those exams is kept.

    `modern` adds augmentation and weight decay; `separate` shuffles eyes instead of patients.
    """

    exams: Exams
    train: Indices
    valid: Indices | None
    batch: int
    seed: int
    modern: bool = False
    separate: bool = False


@dataclass(frozen=True)
class Curve:
    stage: str
    train: list[float]
    valid: list[float]


def run_stage(network: Network, objective: nn.Module, stage: Stage, run: Run, name: str) -> Curve:
    """Trains `network` in place."""
    exams, device = run.exams, run.exams.device
    torch.manual_seed(run.seed)
    objective.to(device)
    optimiser = _optimiser(network, objective, stage, run.modern)
    members, mask, labels = _samples(run)
    steps = math.ceil(len(members) / (run.batch * (mask.shape[1] if run.separate else 1)))
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda s: _rate(stage, s, steps))
    precision = mixed_precision(network, device)
    curve, best = Curve(name, [], []), None
    shuffler = np.random.default_rng(run.seed)
    for epoch in track(range(stage.epochs), name.capitalize(), stage.epochs):
        network.train()
        total = torch.zeros((), device=device)
        for chosen in np.array_split(shuffler.permutation(len(members)), steps):
            batch = exams.batch(members[chosen], mask[chosen])
            if run.modern:
                images = augment(network.resized(batch.images), flip=exams.layout.eyes)
                batch = Batch(images, batch.mask)
            with precision:
                outputs = batch.run(network)
            outputs = pooled(outputs, batch.mask.to(device, non_blocking=True), exams.layout)
            loss = objective(outputs, labels[chosen].to(device, non_blocking=True))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            total += loss.detach()
        network.eval()
        curve.train.append(_finite(total / steps, name, epoch))
        if run.valid is not None:
            with torch.no_grad():
                outputs = outcome_outputs(network, exams, run.valid).to(device)
                loss = objective(outputs, exams.labels[run.valid].float().to(device))
            curve.valid.append(_finite(loss, name, epoch))
            if curve.valid[-1] <= min(curve.valid):
                best = deepcopy(network.state_dict())
    if best:
        network.load_state_dict(best)
    network.zero_grad()
    return curve


def outcome_outputs(network: Network, exams: Exams, chosen: Indices) -> Tensor:
    return pooled(exams.map(network, chosen), exams.mask[chosen], exams.layout)


def _samples(run: Run) -> tuple[Indices, Tensor, Tensor]:
    """The exam, mask and labels of each unit that is shuffled."""
    mask, labels = run.exams.mask[run.train], run.exams.labels[run.train].float()
    if not run.separate:
        return run.train, mask, labels
    exam, view = mask.nonzero().unbind(1)
    own = torch.zeros(mask.shape[1], labels.shape[1], dtype=torch.bool)
    own.scatter_(1, torch.from_numpy(run.exams.layout.columns), True)
    single = torch.eye(mask.shape[1], dtype=torch.bool)[view]
    return run.train[exam.numpy()], single, labels[exam].where(own[view], torch.nan)


def _optimiser(
    network: Network, objective: nn.Module, stage: Stage, modern: bool
) -> torch.optim.Optimizer:
    head_rate = _HEAD_RATE / sum(network.widths) if modern else stage.rate
    groups: list[dict[str, Any]] = [
        {"params": list(network.backbones.parameters())},
        {"params": list(network.head.parameters()), "lr": head_rate},
        {"params": list(objective.parameters()), "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, stage.rate, weight_decay=_WEIGHT_DECAY * modern, fused=True)


def _rate(stage: Stage, step: int, steps: int) -> float:
    if stage.period:
        return float(stage.drop ** (step // steps // stage.period))
    done = (step + 0.5) / (steps * stage.epochs)
    return min(
        done / _RISE,
        (1 + math.cos(math.pi * (done - _RISE) / (1 - _RISE))) / 2 if done > _RISE else 1,
    )


def _finite(loss: Tensor, stage: str, epoch: int) -> float:
    if not math.isfinite(value := loss.item()):
        raise BinoculaError(
            f"The loss became {value} in epoch {epoch + 1} of the {stage}, so training stopped. "
            "Look for extreme labels with `binocula check`, or try --recipe quick."
        )
    return value
