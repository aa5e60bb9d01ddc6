"""Undoing PNG's row filters, compiled by Numba where that is installed.

Photographs are mostly Paeth rows, on which libpng mispredicts a branch at nearly every pixel.
The only library found to avoid that, kornia-rs, holds the GIL.
"""

import threading
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Unfilter = Callable[[NDArray[np.uint8], int, int], bool]

_SIGNATURE = "boolean(uint8[::1], int64, int64)"


class Compiler:
    """Puts off loading Numba, which takes a second or more, until the work shows it will pay."""

    def __init__(self, after_bytes: int = 2**24) -> None:
        self._wait = after_bytes
        self._turn = threading.Lock()
        self._compiled: Unfilter | None = None

    def unfilter_for(self, size: int) -> Unfilter | None:
        """`_unfilter` as machine code that runs without the GIL, or None to use libpng."""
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
    if numba.config.DISABLE_JIT:
        return None
    compiled: Unfilter
    try:
        compiled = numba.njit(_SIGNATURE, nogil=True, cache=True)(_unfilter)
    except Exception:  # The cache has nowhere to go, or is damaged.
        compiled = numba.njit(_SIGNATURE, nogil=True)(_unfilter)
    return compiled


def _unfilter(data: NDArray[np.uint8], height: int, step: int) -> bool:
    """Turn `height` filtered rows into pixels of `step` bytes, packed at the start of `data`.

    Returns False at an unknown filter type. Each row moves up by the filter bytes before it, so
    nothing is overwritten before it is read.
    """
    width = data.size // height - 1
    above = np.zeros(width, np.uint8)
    source = np.empty(width, np.uint8)
    for y in range(height):
        kind = data[y * (width + 1)]
        filtered = data[y * (width + 1) + 1 :]
        for x in range(width):
            source[x] = filtered[x]
        row = data[y * width : (y + 1) * width]
        if kind == 0:
            for x in range(width):
                row[x] = source[x]
        elif kind == 2:
            for x in range(width):
                row[x] = source[x] + above[x]
        elif kind <= 4:
            for channel in range(step):
                left = corner = np.int64(0)
                for pixel in range(width // step):
                    at = np.uint64(pixel * step + channel)  # Unsigned: no test for negatives.
                    up = np.int64(above[at])
                    if kind == 1:
                        guess = left
                    elif kind == 3:
                        guess = (left + up) >> 1
                    else:
                        # Paeth's nearest neighbour to left + up - corner, as two selections.
                        pivot = 3 * corner - left - up
                        low, high = min(left, up), max(left, up)
                        guess = low if high <= pivot else corner
                        guess = high if pivot <= low else guess
                    left, corner = (guess + source[at]) & 255, up
                    row[at] = left
        else:
            return False
        above = row
    return True
