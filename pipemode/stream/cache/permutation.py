"""A random order of any number of things, in constant memory."""

import hashlib
from collections.abc import Iterator

import numpy as np

_ROUNDS = 8
_BLOCK = 4096


def permutation(count: int, seed: str) -> Iterator[int]:
    """Each of `range(count)` once. Saved positions rely on the order, so it must never change.

    A Feistel network scrambles the numbers below a power of four, and those too large are left out.
    """
    bits = max(4, ((count - 1).bit_length() + 1) // 2)
    half, mask = np.uint64(bits), np.uint64((1 << bits) - 1)
    keys = np.frombuffer(hashlib.shake_128(seed.encode()).digest(8 * _ROUNDS), "<u8")
    for start in range(0, 4**bits, _BLOCK):
        numbers = np.arange(start, min(start + _BLOCK, 4**bits), dtype=np.uint64)
        left, right = numbers >> half, numbers & mask
        for key in keys:
            mixed = (right ^ key) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xBF58476D1CE4E5B9)
            left, right = right, left ^ (mixed >> np.uint64(32) & mask)
        numbers = left << half | right
        yield from numbers[numbers < count].tolist()
