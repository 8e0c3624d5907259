"""Pauses Python's garbage collector."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collection_paused() -> Iterator[None]:
    """A module or a firmware is millions of live objects, which it would search again and again as they are made."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def stop_collecting() -> None:
    """For a command that ends soon, and would otherwise search all its objects once more on its way out."""
    gc.disable()
    atexit.register(gc.freeze)
