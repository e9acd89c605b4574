"""What glibc does with freed memory. Elsewhere these do nothing."""

import ctypes
import platform
import sys

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's names for them
_GLIBC = sys.platform == "linux" and platform.libc_ver()[0] == "glibc"


def keep_freed_memory() -> None:
    """Or it hands each batch's activations back to the system, and faults them in again."""
    if _GLIBC:
        mallopt = ctypes.CDLL(None).mallopt
        if mallopt(_MMAP_THRESHOLD, 2**27) or mallopt(_MMAP_THRESHOLD, 2**25):
            mallopt(_TRIM_THRESHOLD, 2**29)


def return_freed_memory() -> None:
    if _GLIBC:
        ctypes.CDLL(None).malloc_trim(0)
