"""One batch of new images: whether each is familiar, then the networks' outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from binocula.data.images.close_views import prepared_width
from binocula.data.images.preparation import Pixels
from binocula.model.description import Description
from binocula.networks.batches import Batch, by_slot
from binocula.networks.network import Network, as_input
from binocula.quality.appearance import Appearance
from binocula.quality.feature_space import telling
from binocula.quality.sides import CLEAR

Slot = tuple[int, int]  # an exam and a view


@dataclass(frozen=True)
class BatchOutputs:
    """Tensors are (exams, views, ...); `mask` marks the images that were accepted."""

    mask: Tensor
    outputs: Tensor
    appearance: Appearance
    refusals: dict[Slot, str]
    warnings: dict[Slot, list[str]]
    batch: Batch | None


@torch.no_grad()
def run_batch(
    description: Description,
    networks: Sequence[Sequence[Network]],
    count: int,
    images: dict[Slot, Pixels | str],
    refusing: bool = True,
) -> BatchOutputs:
    """`images` has each (exam, view)'s pixels, or the reason why there are none.

    Unless `refusing`, what would be refused as unfamiliar only gets a warning.
    """
    layout, size = description.layout, description.size
    width = prepared_width(size, description.close_views)
    unread = {slot: reason for slot, reason in images.items() if isinstance(reason, str)}
    slots = sorted(images.keys() - unread.keys(), key=lambda slot: slot[::-1])
    pixels = np.array([images[slot] for slot in slots], np.uint8).reshape(-1, size, width, 3)
    inputs = as_input(torch.from_numpy(pixels))
    present = torch.zeros(count, len(layout.views), dtype=torch.bool)
    for slot in slots:
        present[slot] = True
    appearance = Appearance.of(inputs).map(lambda values: by_slot(values, present))
    mask, refusals = accepted(description, appearance, present) if refusing else (present, {})

    first = networks[0][0]
    outputs, batch = torch.zeros(*mask.shape, len(networks) * len(layout.targets)), None
    features = torch.zeros(*mask.shape, sum(first.widths))
    if mask.any():
        batch = Batch(inputs[mask.T[present.T]].to(first.head.offset.device), mask)
        outputs, features = batch.outputs(networks).cpu(), by_slot(batch.features[first], mask)
    appearance = replace(appearance, features=telling(first, features))
    warnings = image_warnings(description, appearance, mask)
    return BatchOutputs(mask, outputs.double(), appearance, unread | refusals, warnings, batch)


def accepted(
    description: Description, appearance: Appearance, present: Tensor
) -> tuple[Tensor, dict[Slot, str]]:
    """Which of the `present` images (exams, views) are answered, and why the others are not."""
    verdicts = description.familiarity.judge(appearance[present])
    mask, refusals = present.clone(), {}
    for (exam, view), verdict in zip(present.nonzero().tolist(), verdicts, strict=True):
        if verdict.refusal:
            mask[exam, view], refusals[exam, view] = False, verdict.refusal
    return mask, refusals


def image_warnings(
    description: Description, appearance: Appearance, mask: Tensor
) -> dict[Slot, list[str]]:
    """For each image in `mask`."""
    familiarity, layout, images = description.familiarity, description.layout, appearance[mask]
    verdicts, sides = familiarity.judge(images), familiarity.sides(images).tolist()
    warnings = {}
    for (exam, view), verdict, side in zip(mask.nonzero().tolist(), verdicts, sides, strict=True):
        found, name = [verdict.refusal or verdict.warning], layout.views[view]
        if layout.eyes and side * (1 - 2 * view) < -CLEAR:
            found.append(f"it is given as {name} but looks like the other eye")
        if not description.provenance.images[name]:
            found.append(f"the model was trained on no {name} image")
        warnings[exam, view] = list(filter(None, found))
    return warnings
