"""Which thread decodes which samples, and how far ahead."""

import math
import threading
import time
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from pipemode.fields.base import OBJECT_DTYPES, Raw
from pipemode.fields.image.field import Image
from pipemode.fields.shrunk.stored import is_shrunk
from pipemode.stream.decoding.values import Decoded, SampleDecoder, Task
from pipemode.stream.source import Encoded, Groups, Unread, scratch_bytes
from pipemode.stream.threads import Ahead, Stop, result, worker_count

_TASK_BYTES = 8 << 20
"""The most work in one task. Decoding pushes Python out of the caches, so each return is slow."""
_TASK_SECONDS = 0.05
"""Longer tasks would leave cores idle at an epoch's end, and be slow to stop."""
_MOST_SAMPLES = 256
_SMALL_BYTES = 1 << 13
"""Smaller samples are mostly Python's work, which more threads would only slow down."""
_SCRATCH_AHEAD = 2 << 30
"""How much temporary disk the samples that wait their turn may take, beyond the first."""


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

    def run(self, decode: Callable[[Task], Iterable[Decoded]]) -> Iterable[Decoded]:
        with self._lock:
            samples, self._samples, self._room = self._samples, [], 0
        return decode(samples)


def in_turn(decoder: SampleDecoder, groups: Groups) -> Generator[Decoded, None, None]:
    with closing(groups):
        for group in groups:
            for item in group:
                yield from decoder.decode([item])


def in_parallel(
    decoder: SampleDecoder, groups: Groups, reading: Stop
) -> Generator[Decoded, None, None]:
    """`reading` is the stop flag that `groups` was opened with."""
    this, workers = decoder.this, worker_count()
    pool = ThreadPoolExecutor(workers, "pipemode-decode")
    depth = 2 * workers + 2
    spaced = _spaced(groups, depth) if decoder.source.videos else groups
    tasks = Ahead(_started(decoder, spaced, pool, workers), depth, reading, "pipemode-read")
    try:
        while True:
            started = time.perf_counter()
            task = next(tasks, None)
            this.meter.starved_seconds += time.perf_counter() - started
            if task is None:
                return
            yield from result(task, this.stop) if isinstance(task, Future) else task
    finally:
        tasks.close()
        pool.shutdown(wait=False, cancel_futures=True)


def _spaced(groups: Groups, depth: int) -> Generator[Task | None, None, None]:
    """A temporary file takes up places in the queue, each a None, by its size."""
    with closing(groups):
        for group in groups:
            places = sum(map(scratch_bytes, group)) * depth // _SCRATCH_AHEAD
            yield group
            yield from [None] * min(places, depth)


def _started(
    decoder: SampleDecoder,
    groups: Generator[Task | None, None, None],
    pool: ThreadPoolExecutor,
    workers: int,
) -> Generator["Iterable[Decoded] | Future[Iterable[Decoded]]", None, None]:
    decoded_bytes = {
        name: math.prod(size or 1 for size in spec.shape) * np.dtype(spec.dtype).itemsize
        for name, spec in decoder.source.specs.items()
        if spec.dtype not in OBJECT_DTYPES
    }
    fields = decoder.source.fields.items()
    stills = {name for name, field in fields if isinstance(field, Image) and not field.expands}
    newest, most, videos = None, _MOST_SAMPLES, decoder.source.videos

    def timed(task: Task) -> Iterable[Decoded]:
        nonlocal most
        started = time.thread_time()
        decoded = decoder.decode(task)
        each = (time.thread_time() - started) / len(task)
        most = math.ceil(_TASK_SECONDS / max(each, _TASK_SECONDS / _MOST_SAMPLES))
        return decoded

    with closing(groups):
        for group in groups:
            if group is None:
                yield []
            if not group:
                continue
            if videos:  # Each has a task of its own, since a short one is decoded whole.
                weight = _TASK_BYTES
            else:
                weight = max(_weight(end, decoded_bytes, stills) for end in (group[0], group[-1]))
            small, start = weight < _SMALL_BYTES, 0
            while start < len(group):
                size = min(max(1, _TASK_BYTES // weight), most)
                if not small:
                    # An epoch starts with small tasks, so that its first samples come at once.
                    size = min(size, 1 + group[start].mark.number // workers)
                task = group[start : start + size]
                if newest and (taken := newest.extend(task, size)):
                    start += taken
                    continue
                start += len(task)
                if small or decoder.defers(task[-1]):
                    newest = None
                    yield decoder.decode(task)
                else:
                    newest = _GrowingTask(task, size)
                    yield pool.submit(newest.run, timed)


def _weight(encoded: Encoded, decoded_bytes: Mapping[str, int], stills: Collection[str]) -> int:
    """The bytes that decoding reads or writes. A shrunk picture's are used where they lie."""
    values = {} if isinstance(encoded.values, Unread) else encoded.values
    ready = [name for name in stills if is_shrunk(values.get(name))]
    read = sum(_size(raw, name in stills) for name, raw in values.items() if name not in ready)
    return max(read, sum(size for name, size in decoded_bytes.items() if name not in ready), 1)


def _size(raw: Raw, still: bool) -> int:
    if still and isinstance(raw, Path):
        with suppress(OSError):
            return max(raw.stat().st_size, _SMALL_BYTES)  # Threads share the waits for files.
    # Any other file that is still to be read may give any amount.
    return len(raw) if isinstance(raw, Sized) else _TASK_BYTES
