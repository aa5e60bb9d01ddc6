"""Many reads at once, handed on in order, in bounded memory."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from itertools import islice
from typing import Any, TypeVar

from pipemode.errors import Stopped
from pipemode.storage.aws import READERS
from pipemode.stream.position import Meter
from pipemode.stream.threads import result

T = TypeVar("T")
R = TypeVar("R")

AHEAD_BYTES = 64 << 20
_AHEAD = 2 * READERS
_GROUP_BYTES, _GROUP = 2 << 20, 128
"""Larger groups bring on Python's full collections, which are slow once TensorFlow is loaded."""
_SLOW_SECONDS = 0.005
"""Local files that take so long on average are on a network, and are read as S3's objects are."""


class Fetcher:
    """Threads that come and go with the work. An executor's would hold up exit if S3 is silent."""

    def __init__(self, stop: threading.Event, meter: Meter) -> None:
        self.stop, self._meter = stop, meter
        self._tasks: queue.SimpleQueue[tuple[Future[Any], Callable[[Any], Any], Any]]
        self._tasks = queue.SimpleQueue()
        self._threads, self._lock = 0, threading.Lock()

    def start(self, read: Callable[[T], R], item: T) -> "Future[R]":
        future: Future[R] = Future()
        with self._lock:
            self._tasks.put((future, read, item))
            if self._threads < READERS:
                self._threads += 1
                threading.Thread(target=self._work, name="pipemode-fetch", daemon=True).start()
        return future

    def wait(self, future: "Future[R]") -> R:
        started = time.perf_counter()
        try:
            return result(future, self.stop)
        finally:
            self._meter.pipe_seconds += time.perf_counter() - started

    def call(self, read: Callable[[T], R], item: T) -> R:
        """`read(item)`, with a wait that yields to the stop flag."""
        return self.wait(self.start(read, item))

    def in_order(
        self,
        read: Callable[[T], R],
        items: Iterable[T],
        size: Callable[[R], int],
        remote: Callable[[T], bool],
    ) -> Generator[list[R], None, None]:
        """The results, in groups of those that are ready. An error is raised in its turn."""
        waiting: deque[Future[R] | R] = deque()
        started = self._started(read, items, remote)
        group: list[R] = []
        # Sizes are not known beforehand, so the lead grows slowly, and goes by the largest of late.
        ahead, largest, held = 2, 1, 0
        try:
            while True:
                waiting += islice(started, max(0, ahead - len(waiting)))
                ready = waiting and _is_ready(waiting[0])
                if group and (not ready or held >= _GROUP_BYTES or len(group) == _GROUP):
                    self._meter.bytes_read += held
                    yield group
                    group, held = [], 0
                if not waiting:
                    return
                first = waiting.popleft()
                group.append(found := self.wait(first) if isinstance(first, Future) else first)
                held += (last := size(found))
                largest = max(last, largest - largest // 64, 1)
                ahead = max(2, min(ahead + 4, _AHEAD, AHEAD_BYTES // largest))
        finally:
            for each in waiting:
                if isinstance(each, Future):
                    each.cancel()

    def _started(
        self, read: Callable[[T], R], items: Iterable[T], remote: Callable[[T], bool]
    ) -> Iterator["Future[R] | R"]:
        """A local file is read at once, which takes less than a future would."""
        usual = 0.0
        try:
            for item in items:
                if self.stop.is_set():
                    raise Stopped
                if usual > _SLOW_SECONDS or remote(item):
                    yield self.start(read, item)
                    continue
                began = time.perf_counter()
                found = read(item)
                usual += (time.perf_counter() - began - usual) / 32
                yield found
        except Exception as error:
            (failed := Future[R]()).set_exception(error)
            yield failed

    def _work(self) -> None:
        while True:
            with suppress(queue.Empty):
                self._run(*self._tasks.get(timeout=0.5))
                continue
            with self._lock:
                if self._tasks.empty():
                    self._threads -= 1
                    return

    def _run(self, future: "Future[R]", read: Callable[[T], R], item: T) -> None:
        if self.stop.is_set():
            future.cancel()
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(read(item))
            except BaseException as error:
                future.set_exception(error)


def _is_ready(read: object) -> bool:
    return not isinstance(read, Future) or (read.done() and not read.exception())
