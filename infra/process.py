"""Process-wide settings that make commands faster."""

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

# Full collections walk every module and every question, and would take a fifth of a command's time or more.
_FULL_COLLECTION_THRESHOLD = 1000


def configure_imports() -> None:
    """Configure a process that runs only mvpqa. Call this before the large imports."""
    gc.set_threshold(*gc.get_threshold()[:2], _FULL_COLLECTION_THRESHOLD)
    # Feast takes seconds to recompile its classes with type checks, which the tests keep.
    os.environ.setdefault("TYPEGUARD_DISABLE", "1")
    # Libraries create tqdm bars, whose default lock is a named semaphore that a killed process leaks.
    tqdm.set_lock(threading.RLock())


@contextmanager
def pause_gc() -> Iterator[None]:
    """Suspend garbage collection inside the block. A large import creates many objects and little garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def raise_gc_threshold() -> Iterator[None]:
    """Make full garbage collections rare inside the block, and then restore the caller's threshold."""
    young, middle, old = gc.get_threshold()
    if old >= _FULL_COLLECTION_THRESHOLD:  # An overlapping call may have raised it, and restores it.
        yield
        return
    gc.set_threshold(young, middle, _FULL_COLLECTION_THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(young, middle, old)
