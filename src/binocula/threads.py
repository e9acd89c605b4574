"""Work in threads, with its results in order and only a few of them waiting."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future


def in_order[Item, Found](
    pool: Executor, work: Callable[[Item], Found], items: Iterable[Item], ahead: int
) -> Iterator[Found]:
    """As `pool.map`, which would take all the items at once and hold all their results."""
    waiting: deque[Future[Found]] = deque()
    try:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            future.cancel()
