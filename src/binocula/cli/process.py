"""Settings of the whole process, which only the command line may choose."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from binocula.allocator import keep_freed_memory


def tune_memory() -> None:
    # Looking for garbage among the libraries' own objects costs seconds at import.
    gc.set_threshold(200_000, 20, 20)
    keep_freed_memory()


@contextmanager
def quick_exit() -> Iterator[None]:
    """After success and every later exit handler, skips the second that unloading PyTorch takes."""
    succeeded = False

    def leave() -> None:
        if succeeded:
            with suppress(OSError, AttributeError):  # a closed stream is left to the usual exit
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(0)

    atexit.register(leave)
    yield
    succeeded = True
