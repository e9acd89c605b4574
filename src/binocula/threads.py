"""Work in threads, and keeping libraries' threads out of its way."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController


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


def one_blas_thread() -> AbstractContextManager[object]:
    """BLAS's threads spin after each small product, and take the cores from all other threads."""
    return _blas("scipy.linalg" in sys.modules).limit(limits=1)


@cache
def _blas(_with_scipys_own: bool) -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
