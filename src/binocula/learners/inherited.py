"""An earlier model's networks, whose heads move towards a ridge regression on the new patients."""

from copy import deepcopy
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from binocula.calibration.regression import regress, weigh
from binocula.learners.learner import Learner, Task, Trained
from binocula.learners.parent import UNRECORDED, Parent
from binocula.learners.probe import INDIFFERENCE, fit_ridge
from binocula.model.card import lineage_text
from binocula.model.description import Ancestor
from binocula.networks.network import Head, Network
from binocula.outcomes import Layout

_SHARES = np.linspace(0, 1, 11)


class Inherited(Learner):
    """Its fields are the parent's; `recorded` says whether that knows all its training pictures."""

    pretrained: ClassVar[bool] = False
    refits: ClassVar[bool] = True

    lineage: tuple[Ancestor, ...]
    cutoff: float | None
    recorded: bool

    def train(self, task: Task) -> list[Trained]:
        assert task.parent
        features, trained = task.parent.features(task.features), []
        for group in task.parent.networks:
            adapted = [_adapt(task, task.parent, network, features[network]) for network in group]
            networks, outputs = zip(*adapted, strict=True)
            trained.append(Trained(list(networks), torch.stack(outputs).mean(0)))
        return trained

    def describe(self, layout: Layout) -> str:
        known = "Patients whose pictures an earlier model had learnt from were left out."
        return (
            f"{lineage_text(self.lineage)} Its networks were kept. Their outputs were blended with "
            "a ridge regression on their frozen features, and the calibration was shrunk towards "
            "the earlier one, both by amounts that left-out learning patients set. "
            f"{known if self.recorded else UNRECORDED}"
        )


def _adapt(
    task: Task, parent: Parent, network: Network, features: Tensor
) -> tuple[Network, Tensor]:
    """The network under its new head, and its outputs."""
    changes = task.features.changes(network, task.learn, INDIFFERENCE)
    fresh, outputs = fit_ridge(task.data, task.learn, features, network.crop_widths, changes)
    head, earlier = deepcopy(network.head).cpu(), parent.outputs(network)
    centre, unit = _standardisation(head, features.shape[2])
    slopes, levels = _affine(fresh, centre)
    earlier_slopes, earlier_levels = _affine(head, centre)
    for t, place in enumerate(parent.targets(task.data.layout)):
        if place is not None:
            kept = 1 - _new_share(task, parent, t, earlier[..., place], outputs[..., t])
            slopes[t].lerp_(earlier_slopes[place], kept)
            levels[t].lerp_(earlier_levels[place], kept)
            outputs[..., t].lerp_(earlier[..., place], kept)
    blended = Head(len(centre), len(levels), False).eval().requires_grad_(False)
    blended.norm = head.norm
    blended.linear.weight.copy_(slopes * unit)
    blended.linear.bias.zero_()
    blended.offset.copy_(levels)
    return network.with_head(blended), outputs * task.data.mask[..., None]


def _new_share(task: Task, parent: Parent, target: int, earlier: Tensor, fresh: Tensor) -> float:
    """The ridge regression's part in the blend, averaged over what left-out patients allow.

    Beforehand it is as likely to be the new patients' share of all patients as anything else.
    """
    data, learn = task.data, task.learn
    mask, binary = data.mask[learn], data.layout.targets[target].binary
    labels = data.labels_by_view(learn)[mask][:, target].numpy()
    patients = data.patients[learn][mask.nonzero()[:, 0].numpy()]
    count = len(set(patients[~np.isnan(labels)]))
    shares = np.r_[count / (count + parent.patients), _SHARES]
    fits = []
    for share in shares:
        blend = earlier[learn][mask].lerp(fresh[learn][mask], share).double().numpy()
        design = np.c_[(blend - blend.mean()) / (blend.std() + 1e-9), np.ones(len(blend))]
        fits.append(regress(design, labels, patients, np.array([0.3, 1e-6]), binary))
    odds = np.r_[len(_SHARES), np.ones_like(_SHARES)]
    return float(weigh(fits, odds, labels, patients, binary) @ shares)


def _standardisation(head: Head, width: int) -> tuple[Tensor, Tensor]:
    """What the head subtracts from the features, and then divides them by."""
    if not isinstance(head.norm, nn.BatchNorm1d):
        return torch.zeros(width).double(), torch.ones(width).double()
    mean, variance = (head.norm.get_buffer(f"running_{name}").double() for name in ("mean", "var"))
    return mean, (variance + head.norm.eps).sqrt()


@torch.no_grad()
def _affine(head: Head, point: Tensor) -> tuple[Tensor, Tensor]:
    """The head's slopes on the raw features, and its outputs at `point`."""
    centre, unit = _standardisation(head, len(point))
    slopes = head.spread[:, None] * head.linear.weight.double() / unit
    return slopes, head.offset + head.spread * head.linear.bias + slopes @ (point - centre)
