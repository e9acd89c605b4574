"""Large pictures are decoded one at a time, so that memory does not grow with the threads.

They all go to one thread, since what a thread has freed is often kept for that thread alone.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from binocula.errors import BinoculaError

_LARGE = 17_000_000  # pixels as decoded; a full Optos frame has 16 million
_crowd = threading.local()
_alone = ThreadPoolExecutor(1)


class _TooLargeError(BinoculaError):
    pass


def before_decoding(width: int, height: int) -> None:
    if width * height > _LARGE and getattr(_crowd, "inside", False):
        raise _TooLargeError


def among_others[Found](read: Callable[[], Found]) -> Found:
    """Runs `read` here, or starts it again in the one thread if it meets a large picture."""
    _crowd.inside = True
    try:
        return read()
    except _TooLargeError:
        return _alone.submit(read).result()
    finally:
        _crowd.inside = False
