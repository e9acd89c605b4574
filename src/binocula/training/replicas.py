"""One network trained by all ranks: each takes a part of every batch."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor, distributed, nn

from binocula.model.batches import ImageFunction
from binocula.networks.network import Network
from binocula.ranks import team
from binocula.training.exams import Indices

_LEAST = 8  # exams for each rank, since BatchNorm sees only that rank's


def replicated(network: Network) -> ImageFunction:
    if team().size == 1:
        return network
    return nn.parallel.DistributedDataParallel(network, static_graph=True)


def whole_batch(batch: int) -> int:
    """The recipe's batch, unless there are too many ranks for it."""
    return max(batch, _LEAST * team().size)


def own_part(chosen: Indices) -> tuple[Indices, float]:
    """This rank's exams, and the weight that makes the ranks' mean loss that of the whole batch."""
    if len(chosen) < 2 * team().size:
        return chosen, 1.0
    part = np.array_split(chosen, team().size)[team().rank]
    return part, len(part) * team().size / len(chosen)


def average(tensors: Sequence[Tensor]) -> None:
    """Replaces each tensor by its mean over the ranks."""
    for tensor in tensors if team().size > 1 else ():
        distributed.all_reduce(tensor)
        tensor /= team().size


def running_statistics(network: Network) -> list[Tensor]:
    return [buffer for name, buffer in network.named_buffers() if ".running_" in name]
