"""Exams as batches of images, ordered by view, and back."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import torch
from torch import Tensor

from binocula.errors import BinoculaError
from binocula.networks.devices import sent
from binocula.networks.network import Maps, Network

ImageFunction = Callable[[Tensor, Sequence[int]], Tensor]  # of images and each view's count
OUT_OF_MEMORY = "The GPU ran out of memory. Close other programs that use it, or pass --device cpu."
_BYTES_AT_224 = 12_000_000  # an image's activations in the pretrained recipes


@dataclass(frozen=True)
class Batch:
    """`images` holds the present slots of `mask` (exams, views, on the CPU), view after view."""

    images: Tensor
    mask: Tensor
    maps: dict[Network, Maps] = field(default_factory=dict)
    features: dict[Network, Tensor] = field(default_factory=dict)

    @property
    def counts(self) -> list[int]:
        return self.mask.sum(0).tolist()

    def run(self, function: ImageFunction) -> Tensor:
        return by_slot(function(self.images, self.counts), self.mask)

    def outputs(self, learners: Sequence[Sequence[Network]]) -> Tensor:
        """(exams, views, learners * targets). `maps` and `features` keep what lay on the way."""
        outputs = learner_outputs(learners, self.images, self.counts, self.maps, self.features)
        return by_slot(outputs, self.mask)


def learner_outputs(
    learners: Sequence[Sequence[Network]],
    images: Tensor,
    counts: Sequence[int],
    maps: dict[Network, Maps],
    features: dict[Network, Tensor],
) -> Tensor:
    """(images, learners * targets), each learner's networks averaged. Fills both dictionaries."""
    for network in (network for group in learners for network in group):
        maps[network] = network.maps(network.crops(images, counts), counts)
        features[network] = network.features(images, counts, maps[network])
    groups = [[network.head(features[network]) for network in group] for group in learners]
    return torch.cat([torch.stack(group).mean(0) for group in groups], dim=1)


def by_slot(values: Tensor, mask: Tensor) -> Tensor:
    """A value an image, in batch order, as (exams, views, ...) with zeros where there is none."""
    if len(values) < mask.numel():
        places = sent(mask.T.flatten().nonzero()[:, 0], values.device)
        values = values.new_zeros(mask.numel(), *values.shape[1:]).index_copy(0, places, values)
    return values.unflatten(0, mask.T.shape).transpose(0, 1)


def batch_size(size: int, device: torch.device) -> int:
    """Images to predict at once: on a CPU, few enough that the activations stay in its cache."""
    at_224 = 8 if device.type == "cpu" else 64
    if device.type == "cuda":
        at_224 = min(256, torch.cuda.mem_get_info(device)[0] // 2 // _BYTES_AT_224)
    return max(2, min(2048, at_224 * 224**2 // size**2))


def in_halves[Found](work: Callable[[slice], Found], exams: slice) -> Iterator[Found]:
    """What `work` gives for the exams at once or, where memory runs out, for ever smaller parts."""
    with suppress(torch.OutOfMemoryError):  # once it is handled, its tensors are free again
        yield work(exams)
        return
    if exams.stop - exams.start < 2:
        raise BinoculaError(OUT_OF_MEMORY)
    middle = (exams.start + exams.stop) // 2
    yield from in_halves(work, slice(exams.start, middle))
    yield from in_halves(work, slice(middle, exams.stop))
