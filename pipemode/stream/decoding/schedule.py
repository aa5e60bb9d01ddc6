"""Which thread decodes which samples, and how far ahead."""

import math
import threading
import time
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np

from pipemode.fields.base import OBJECT_DTYPES
from pipemode.stream.decoding.values import Decoded, Decoder, Task
from pipemode.stream.source import Encoded, Unread
from pipemode.stream.threads import Ahead, Stop, result, worker_count

_TASK_BYTES = 8 << 20
"""The most work in one task. Decoding pushes Python out of the caches, so each return is slow."""
_SMALL_BYTES = 1 << 13
"""Smaller samples are mostly Python's work, which more threads would only slow down."""


class _GrowingTask:
    """Takes more samples until a thread starts on it.

    So tasks are large when decoding is what lags, and no sample ever waits for later ones.
    """

    def __init__(self, samples: Task, room: int) -> None:
        self._samples, self._room = samples, room
        self._lock = threading.Lock()

    def extend(self, samples: Task, room: int) -> int:
        """Returns how many it took."""
        with self._lock:
            self._room = min(self._room, room)
            taken = samples[: max(0, self._room - len(self._samples))]
            self._samples += taken
        return len(taken)

    def run(self, decoder: Decoder) -> list[Decoded]:
        with self._lock:
            samples, self._samples, self._room = self._samples, [], 0
        return decoder.decode(samples)


def in_turn(decoder: Decoder, groups: Iterable[Task]) -> Generator[Decoded, None, None]:
    for group in groups:
        for item in group:
            yield from decoder.decode([item])


def in_parallel(
    decoder: Decoder, groups: Generator[Task, None, None], reading: Stop
) -> Generator[Decoded, None, None]:
    """`reading` is the stop flag that `groups` was opened with."""
    this, workers = decoder.this, worker_count()
    pool = ThreadPoolExecutor(workers, "pipemode-decode")
    tasks = Ahead(_started(decoder, groups, pool, workers), 2 * workers, reading, "pipemode-read")
    try:
        while True:
            started = time.perf_counter()
            task = next(tasks, None)
            arrived = time.perf_counter()
            this.meter.starved_seconds += arrived - started
            if task is None:
                return
            decoded = result(task, this.stop) if isinstance(task, Future) else task
            this.meter.decode_seconds += time.perf_counter() - arrived
            yield from decoded
    finally:
        tasks.close()
        pool.shutdown(wait=False, cancel_futures=True)


def _started(
    decoder: Decoder, groups: Generator[Task, None, None], pool: ThreadPoolExecutor, workers: int
) -> Generator["list[Decoded] | Future[list[Decoded]]", None, None]:
    decoded_bytes = sum(
        math.prod(size or 1 for size in spec.shape) * np.dtype(spec.dtype).itemsize
        for spec in decoder.source.specs.values()
        if spec.dtype not in OBJECT_DTYPES
    )
    newest = None
    with closing(groups):
        for group in filter(None, groups):
            weight = max(_stored_bytes(group[0][0]), _stored_bytes(group[-1][0]), decoded_bytes, 1)
            size = min(max(1, _TASK_BYTES // weight), 256)
            if weight >= _SMALL_BYTES:
                # An epoch starts with small tasks, so that its first samples come at once.
                size = min(size, 1 + group[0][1].number // workers)
            taken = newest.extend(group, size) if newest else 0
            for start in range(taken, len(group), size):
                task = group[start : start + size]
                if weight < _SMALL_BYTES or decoder.defers(task[-1][1]):
                    newest = None
                    yield decoder.decode(task)
                else:
                    newest = _GrowingTask(task, size)
                    yield pool.submit(newest.run, decoder)


def _stored_bytes(encoded: Encoded) -> int:
    if isinstance(encoded.values, Unread):
        return 0
    values = encoded.values.values()
    return sum(_TASK_BYTES if isinstance(raw, Path) else len(raw) for raw in values)
