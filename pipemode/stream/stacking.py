"""Stacking values along a new first axis, into memory that is used again."""

import math
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipemode import native
from pipemode.errors import StreamError
from pipemode.stream.threads import worker_count

ALIGNMENT = 64  # TensorFlow takes an array without a copy only at this alignment.
_THREAD_BYTES = 8 << 20
"""The least that is worth starting a thread to copy."""
_UNCACHED_BYTES = 16 << 20
"""So much would have left the cache before anything read it."""
_UNCACHED_BATCH_BYTES = 2 << 20
"""A batch waits its turn, so a larger one would only push the next frames out of the cache."""
_PAGE = 4096
_MOST_THREADS = 8  # Memory is the limit by then.


class Buffers:
    """Large arrays whose memory comes back once nobody holds them or a view of them.

    Faulting in fresh pages costs several times as much as the copy that fills them.
    """

    least_bytes = 1 << 20
    most_spare = 4

    def __init__(self) -> None:
        self._spare: deque[NDArray[np.uint8]] = deque(maxlen=self.most_spare)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        size = math.prod(shape) * dtype.itemsize
        if size < self.least_bytes or dtype.hasobject:
            return np.empty(shape, dtype)
        return self._large(size, dtype).reshape(shape)

    def _large(self, size: int, dtype: np.dtype[Any]) -> NDArray[Any]:
        block = self._take(size + ALIGNMENT)
        start = -block.ctypes.data % ALIGNMENT
        # Through a memoryview, so that every later view keeps `lease` alive and not just `block`.
        lease = np.frombuffer(block[start : start + size].data, dtype)
        weakref.finalize(lease, self._spare.append, block).atexit = False
        return lease

    def _take(self, size: int) -> NDArray[np.uint8]:
        with suppress(IndexError):  # Another thread has taken the last.
            for _ in range(len(self._spare)):
                block = self._spare.popleft()
                if size <= block.size <= 4 * size:
                    return block
                self._spare.append(block)
        # Shared-frame batches vary in size, and pages that are never touched cost nothing.
        return np.empty(size + size // 2, np.uint8)


def stack(
    values: Sequence[Any] | NDArray[Any],
    name: str,
    place: Callable[[], str],
    buffers: Buffers | None = None,
    *,
    batch: bool = False,
) -> NDArray[Any]:
    """Stack arrays of one shape; anything else, such as text, becomes an object array."""
    if isinstance(values, np.ndarray):  # A cache reads them straight into their places.
        return values
    first = values[0]
    if not isinstance(first, np.ndarray | np.generic):
        return np.fromiter(values, object, len(values))
    shape = (len(values), *first.shape)
    out = buffers.empty(shape, first.dtype) if buffers else np.empty(shape, first.dtype)
    if core := native.core:
        # It refuses values that are strided, or that differ in shape or dtype.
        with suppress(ValueError, TypeError, BufferError):
            least = _UNCACHED_BATCH_BYTES if batch else _UNCACHED_BYTES
            uncached = out.nbytes >= least and first.nbytes >= _PAGE
            _in_parts(out, lambda part: core.stack([*values[part]], out[part], uncached))
            return out
    _require_one_shape({value.shape for value in values}, name, place)
    if first.ndim == 0 or first.size == 0:
        out[...] = values
    else:
        rows = (-1, *shape[2:])
        _in_parts(out, lambda part: np.concatenate(values[part], out=out[part].reshape(rows)))
    return out


def concatenated(
    stacks: Sequence[NDArray[Any]],
    rows: Sequence[NDArray[Any]],
    name: str,
    place: Callable[[], str],
    buffers: Buffers,
) -> NDArray[Any]:
    """Some rows of each of several results of `stack`, as one."""
    _require_one_shape({values.shape[1:] for values in stacks}, name, place)
    ends = np.cumsum([len(own) for own in rows])
    out = buffers.empty((ends[-1], *stacks[0].shape[1:]), stacks[0].dtype)
    for values, own, room in zip(stacks, rows, np.split(out, ends[:-1]), strict=True):
        values.take(own, 0, room, "clip")  # The default mode would copy twice.
    return out


def _require_one_shape(shapes: set[tuple[int, ...]], name: str, place: Callable[[], str]) -> None:
    if len(shapes) > 1:
        raise StreamError(
            f"field {name!r} cannot be stacked, as it has shapes "
            f"{' and '.join(map(str, sorted(shapes)[:2]))}",
            "give it one size.",
            place=place(),
        )


def copy_threads(size: int, cores: int) -> int:
    """How many threads share the copying of `size` bytes."""
    return max(1, min(size // _THREAD_BYTES, cores // 2, _MOST_THREADS))


def _in_parts(out: NDArray[Any], copy: Callable[[slice], object]) -> None:
    """Dense windows copy each frame many times, which is more than one thread can keep up with."""
    threads = copy_threads(out.nbytes, worker_count()) if out.nbytes >= 2 * _THREAD_BYTES else 1
    if threads == 1:
        copy(slice(None))
        return
    step = math.ceil(len(out) / threads)
    with ThreadPoolExecutor(threads, "pipemode-copy") as pool:
        list(pool.map(copy, (slice(at, at + step) for at in range(0, len(out), step))))
