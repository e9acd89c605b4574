"""Batches side by side, a core each.

That is faster than giving every layer of one batch to all cores, which then wait for each other,
and it leaves decoding free to overlap.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import torch

from binocula.threads import in_order

_MOST = 16


def worker_count(device: torch.device, batches: int, reentrant: bool) -> int:
    """1 stands for the usual way: one batch at a time, on all cores or on the GPU."""
    cores = min(torch.get_num_threads(), _MOST)
    return cores if reentrant and device.type == "cpu" and batches >= 2 * cores else 1


def side_by_side[Item, Found](
    work: Callable[[Item], Found], items: Iterable[Item], workers: int
) -> Iterator[Found]:
    """Without gradients."""
    work, threads = torch.no_grad()(work), torch.get_num_threads()
    if workers == 1:
        yield from map(work, items)
        return
    try:
        with ThreadPoolExecutor(
            workers, initializer=_confine, initargs=(threads // workers,)
        ) as pool:
            yield from in_order(pool, work, items, ahead=2 * workers)
    finally:
        torch.set_num_threads(threads)  # later threads would start with the workers' number


def _confine(threads: int) -> None:
    torch.get_num_threads()  # a thread's first call sets the process's number, so it comes first
    torch.set_num_threads(threads)
