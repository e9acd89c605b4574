"""Work shared between the processes that torchrun starts. With one process, all is a no-op."""

import atexit
import gc
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from binocula.errors import BinoculaError
from binocula.progress import silenced

_PATIENCE = timedelta(days=7)  # a rank may wait for another's whole share of a study


@dataclass(frozen=True)
class Ranks:
    """This process's number among those that share the work."""

    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0


_ranks = ContextVar("ranks", default=Ranks())  # noqa: B039  # it is immutable
ranks = _ranks.get


@contextmanager
def across_ranks() -> Iterator[None]:
    """Under torchrun, `train`, `cross_validate` and `predict` share their work inside this block.

    Every rank must make the same calls. Each gets the whole result, and rank 0 writes the files.
    """
    if int(os.environ.get("WORLD_SIZE", 1)) < 2 or "RANK" not in os.environ:
        yield
        return
    import torch
    import torch.distributed.nn  # imported later, it would hold the group and its threads for good
    from torch import distributed

    local, neighbours = (int(os.environ.get(n, 0)) for n in ("LOCAL_RANK", "LOCAL_WORLD_SIZE"))
    if gpus := torch.cuda.device_count():
        torch.cuda.set_device(local % gpus)
    if not distributed.is_initialized():
        nccl = gpus >= max(neighbours, 1) and distributed.is_nccl_available()  # a GPU for each
        distributed.init_process_group("cpu:gloo,cuda:nccl" if nccl else "gloo", timeout=_PATIENCE)
        atexit.register(_leave)  # a later block needs the same group
    joined = Ranks(distributed.get_rank(), distributed.get_world_size())
    with _acting_as(joined), nullcontext() if joined.leads else silenced():
        yield
        wait()


def alone() -> AbstractContextManager[None]:
    """Inside, this rank works by itself."""
    return _acting_as(Ranks())


def share[Value](items: Sequence[Value]) -> Sequence[Value]:
    """This rank's part: a run of items, so that `gather` gives them back in order."""
    rank, size = ranks().rank, ranks().size
    return items[-(-len(items) * rank // size) : -(-len(items) * (rank + 1) // size)]


def gather[Value](items: Iterable[Value]) -> Iterable[Value]:
    """Every rank's items, in the order of the ranks."""
    if ranks().size == 1:
        return items
    from torch import distributed

    parts: list[Any] = [None] * ranks().size
    distributed.all_gather_object(parts, list(items))
    return [item for part in parts for item in part]


def wait() -> None:
    gather([])


def from_leader[Value](work: Callable[[], Value]) -> Value:
    """Rank 0 does `work` alone; every rank gets its result, or its refusal."""
    if ranks().size == 1:
        return work()
    from torch import distributed

    outcome: list[Any] = [None]
    if ranks().leads:
        try:
            with alone():
                outcome = [work()]
        except BinoculaError as error:
            outcome = [error]
    distributed.broadcast_object_list(outcome, 0)
    if isinstance(outcome[0], BinoculaError):
        raise outcome[0]
    return outcome[0]


def _leave() -> None:
    """A group's threads abort the process if they outlive Python, so nothing may keep it alive."""
    from torch import distributed

    gc.collect()
    if distributed.is_initialized():
        distributed.destroy_process_group()


@contextmanager
def _acting_as(new: Ranks) -> Iterator[None]:
    token = _ranks.set(new)
    try:
        yield
    finally:
        _ranks.reset(token)
