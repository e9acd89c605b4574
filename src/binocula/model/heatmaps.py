"""Where in an image the evidence for each target lies."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn import functional

from binocula.calibration.fusion import ALONE
from binocula.errors import BinoculaError
from binocula.model.description import Description
from binocula.model.inference import BatchOutputs
from binocula.networks.batches import Batch, by_slot
from binocula.networks.crops import cut, in_frame
from binocula.networks.network import Maps, Network

_SHOWN = 448  # pixels


def heat_maps(
    description: Description, networks: Sequence[Sequence[Network]], batch: Batch
) -> Tensor:
    """(exams, views, targets, size, size), from 0 to 1.

    At each place of each feature map: the gradient of the prediction times the features'
    departure from their average over the image. That works for convolutions and transformers
    alike, and needs no pass back through the backbone. Where a backbone gives no maps, the image
    itself takes their place.
    """
    targets, size = len(description.layout.targets), description.size
    weights = torch.tensor(
        description.calibration.fusion.weights[ALONE], device=batch.images.device
    )
    total = batch.images.new_zeros(len(batch.images), targets, size, size)
    for number, group in enumerate(networks):
        mixing = weights[:, number * targets : (number + 1) * targets] / len(group)
        for network in group:
            total += _evidence(network, batch, mixing)
    reach = size // 32
    heat = functional.avg_pool2d(total.abs(), 2 * reach + 1, 1, reach, count_include_pad=False)
    return by_slot((heat / (heat.amax((2, 3), keepdim=True) + 1e-12)).cpu(), batch.mask)


def _evidence(network: Network, batch: Batch, mixing: Tensor) -> Tensor:
    with torch.enable_grad():
        leaves, maps = _leaves_and_maps(network, batch)
        outputs = (network.head(network.pool(maps)) @ mixing.T).sum(0)
        crops = zip(network.architecture.crops, leaves, strict=True)
        names, stages = zip(*((name, stage) for name, own in crops for stage in own), strict=True)
        gradients = [
            torch.autograd.grad(output, stages, retain_graph=True, materialize_grads=True)
            for output in outputs
        ]
    parts = []
    for name, stage, slopes in zip(names, stages, zip(*gradients, strict=True), strict=True):
        departure = (stage - stage.mean((2, 3), keepdim=True)).detach()
        shares = torch.stack([(slope * departure).sum(1) for slope in slopes], dim=1)
        density = network.mirror(shares * stage[0, 0].numel(), batch.counts)
        parts.append(in_frame(density, name, batch.images))
    return torch.stack(parts).sum(0)


def _leaves_and_maps(network: Network, batch: Batch) -> tuple[Maps, Maps]:
    crops = network.crops(batch.images, batch.counts)
    if network.backbone.spatial:
        with torch.no_grad():
            maps = batch.maps.get(network) or network.maps(crops, batch.counts)
        return [[stage.requires_grad_() for stage in stages] for stages in maps], maps
    crops = [crop.clone().requires_grad_() for crop in crops]
    maps = network.maps(crops, batch.counts)
    if not all(part.requires_grad for part in maps[0]):
        raise BinoculaError(
            f"{network.architecture.backbone} gives neither feature maps nor gradients, so it has "
            "no heat maps. Take no_grad and detach out of its forward."
        )
    return [[crop] for crop in crops], maps


def picture(image: Tensor, heat: Tensor | None = None) -> Image.Image:
    """A prepared image's whole frame, tinted cyan where it is hot: a fundus has no cyan."""
    colours = cut(image[None])[0].permute(1, 2, 0).cpu()
    if heat is not None:
        colours = torch.lerp(
            colours, torch.tensor([0.0, 0.9, 1.0]), 0.75 * heat[..., None].square()
        )
    shown = Image.fromarray((255 * colours).round().numpy().astype(np.uint8))
    return shown.resize((_SHOWN, _SHOWN), Image.Resampling.BICUBIC)


def _file_name(row: int, image: str, target: str) -> str:
    """Starts with the row of the predictions, so that equal image names do not collide."""
    stem = Path(image.replace("\\", "/")).stem
    return f"{row + 1:05}_" + re.sub(r"[^\w-]", "_", f"{stem[:50]}_{target}") + ".png"


def explain(
    description: Description, networks: Sequence[Sequence[Network]], batch: Batch
) -> Iterator[tuple[tuple[int, int], dict[str, Image.Image]]]:
    """Each (exam, view) of the batch, with a picture for each target."""
    heat, names = heat_maps(description, networks, batch), description.layout.names
    for image, (view, exam) in zip(batch.images, batch.mask.T.nonzero().tolist(), strict=True):
        yield (
            (exam, view),
            {n: picture(image, h) for n, h in zip(names, heat[exam, view], strict=True)},
        )


def write_heat_maps(
    folder: Path,
    description: Description,
    networks: Sequence[Sequence[Network]],
    images: Sequence[str],
    seen: BatchOutputs,
    rows: NDArray[np.int64],
) -> None:
    for slot, pictures in explain(description, networks, seen.batch) if seen.batch else ():
        for name, shown in pictures.items():
            shown.save(folder / _file_name(rows[slot], images[rows[slot]], name), compress_level=1)
