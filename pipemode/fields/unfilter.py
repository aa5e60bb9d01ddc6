"""Compiling `row_filters` with Numba, where that is installed.

Photographs are mostly Paeth rows, on which libpng mispredicts a branch at nearly every pixel.
The only library found to avoid that, kornia-rs, holds the GIL.
"""

import sys
import threading
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from pipemode.fields import row_filters

Unfilter = Callable[[NDArray[np.uint8], int, int], bool]

_SIGNATURE = "boolean(uint8[::1], int64, int64)"


class Compiler:
    """Puts off loading Numba, which takes a second or more, until the work shows it will pay."""

    def __init__(self, after_bytes: int = 2**24) -> None:
        self._wait = after_bytes
        self._turn = threading.Lock()
        self._compiled: Unfilter | None = None

    def unfilter_for(self, size: int) -> Unfilter | None:
        """`unfilter` as machine code that runs without the GIL, or None to use libpng."""
        self._wait -= size
        # The lock is never released: one thread compiles, once, and the others carry on.
        if self._wait < 0 and self._turn.acquire(blocking=False):
            self._compiled = _compile()
        return self._compiled


def _compile() -> Unfilter | None:
    try:
        import numba
    except ImportError:
        return None
    if numba.config.DISABLE_JIT or sys.byteorder != "little":
        return None
    for part in row_filters.PARTS:
        numba.extending.register_jitable(forceinline=True)(part)
    compiled: Unfilter
    try:
        compiled = numba.njit(_SIGNATURE, nogil=True, cache=True)(row_filters.unfilter)
    except Exception:  # The cache has nowhere to go, or is damaged.
        compiled = numba.njit(_SIGNATURE, nogil=True)(row_filters.unfilter)
    return compiled
