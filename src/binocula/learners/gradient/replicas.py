"""One network trained by all ranks: each takes a part of every batch."""

from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor, distributed, nn

from binocula.learners.training_set import Indices
from binocula.networks.network import Network
from binocula.ranks import ranks

_LEAST = 8  # exams for each rank, since BatchNorm sees only that rank's


def replicated(network: Network) -> Callable[..., Tensor]:
    if ranks().size == 1:
        return network
    return nn.parallel.DistributedDataParallel(network, static_graph=True)


def whole_batch(batch: int) -> int:
    """The recipe's batch, unless there are too many ranks for it."""
    return max(batch, _LEAST * ranks().size)


def own_part(chosen: Indices) -> tuple[Indices, float]:
    """This rank's exams, and the weight that makes the ranks' mean loss that of the whole batch."""
    if len(chosen) < 2 * ranks().size:
        return chosen, 1.0
    part = np.array_split(chosen, ranks().size)[ranks().rank]
    return part, len(part) * ranks().size / len(chosen)


def average(tensors: Sequence[Tensor]) -> None:
    """Replaces each tensor by its mean over the ranks."""
    for tensor in tensors if ranks().size > 1 else ():
        distributed.all_reduce(tensor)
        tensor /= ranks().size


def running_statistics(network: Network) -> list[Tensor]:
    return [buffer for name, buffer in network.named_buffers() if ".running_" in name]
