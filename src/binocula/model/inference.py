"""One batch of new images: whether each is familiar, then the networks' outputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from binocula.data.images.close_views import prepared_width
from binocula.data.images.preparation import Pixels
from binocula.model.description import Description
from binocula.networks.batches import Batch, by_slot
from binocula.networks.network import Network, as_input
from binocula.quality.appearance import measure, sketch
from binocula.quality.familiarity import Verdict

_SURE_SIDE = 0.7  # below this, myopic eyes set off false alarms


@dataclass(frozen=True)
class BatchOutputs:
    """Tensors are (exams, views, ...); `mask` marks the images that were accepted."""

    mask: Tensor
    outputs: Tensor
    measures: Tensor
    sketches: Tensor
    refusals: dict[tuple[int, int], str]
    warnings: dict[tuple[int, int], list[str]]
    batch: Batch | None


@torch.no_grad()
def run_batch(
    description: Description,
    networks: Sequence[Sequence[Network]],
    count: int,
    images: dict[tuple[int, int], Pixels | str],
    refusing: bool = True,
) -> BatchOutputs:
    """`images` has each (exam, view)'s pixels, or the reason why there are none.

    Unless `refusing`, what would be refused as unfamiliar only gets a warning.
    """
    layout, size = description.layout, description.size
    width = prepared_width(size, description.close_views)
    refusals = {slot: reason for slot, reason in images.items() if isinstance(reason, str)}
    slots = sorted(images.keys() - refusals.keys(), key=lambda slot: slot[::-1])
    pixels = np.array([images[slot] for slot in slots], np.uint8).reshape(-1, size, width, 3)
    inputs = as_input(torch.from_numpy(pixels))
    measures, sketches = measure(inputs), sketch(inputs)
    verdicts, sides = (
        description.familiarity.judge(measures, sketches),
        description.familiarity.sides(sketches),
    )
    mask = torch.zeros(count, len(layout.views), dtype=torch.bool)
    warnings = {}
    for slot, verdict, side in zip(slots, verdicts, sides.tolist(), strict=True):
        if verdict.refusal and refusing:
            refusals[slot] = verdict.refusal
        else:
            mask[slot] = True
            warnings[slot] = _warnings(description, verdict, slot[1], side)
    kept = torch.tensor([slot not in refusals for slot in slots], dtype=torch.bool)
    outputs, batch = torch.zeros(*mask.shape, len(networks) * len(layout.targets)), None
    if kept.any():
        batch = Batch(inputs[kept].to(networks[0][0].head.offset.device), mask)
        outputs = batch.outputs(networks).cpu()
    measures, sketches = by_slot(measures[kept], mask), by_slot(sketches[kept], mask)
    return BatchOutputs(mask, outputs.double(), measures, sketches, refusals, warnings, batch)


def _warnings(description: Description, verdict: Verdict, view: int, side: float) -> list[str]:
    found = [verdict.refusal or verdict.warning]
    name = description.layout.views[view]
    if description.layout.eyes and side * (1 - 2 * view) < -_SURE_SIDE:
        found.append(f"it is given as {name} but looks like the other eye")
    if not description.provenance.images[name]:
        found.append(f"the model was trained on no {name} image")
    return list(filter(None, found))
