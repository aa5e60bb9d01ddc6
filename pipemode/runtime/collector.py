"""Keeping Python's garbage collector away from objects that last as long as the process."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    """Walking what TensorFlow has made so far, over and over, is a fifth of its import's time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
