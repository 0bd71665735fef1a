"""Settings of glibc's allocator for a loop that frees and allocates the same large blocks at every step."""

import ctypes
import platform

# From malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def configure_allocator() -> None:
    """Retain up to 1 GB of freed memory, which would otherwise be released and page-faulted at every step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**26)
