"""Settings of the whole process, which only the command line may choose."""

import atexit
import ctypes
import gc
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's names for them


def tune_memory() -> None:
    # Looking for garbage among the libraries' own objects costs seconds at import.
    gc.set_threshold(200_000, 20, 20)
    # glibc would hand each batch's activations back to the system, and fault them in again.
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        if mallopt(_MMAP_THRESHOLD, 2**27) or mallopt(_MMAP_THRESHOLD, 2**25):
            mallopt(_TRIM_THRESHOLD, 2**29)


@contextmanager
def quick_exit() -> Iterator[None]:
    """After success and every later exit handler, skips the second that unloading PyTorch takes."""
    succeeded = False

    def leave() -> None:
        if succeeded:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(0)

    atexit.register(leave)
    yield
    succeeded = True
