"""Reading many of a data set's objects at once."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from pipemode.storage.aws import CONNECTIONS
from pipemode.stream.threads import worker_count

T = TypeVar("T")
R = TypeVar("R")


def in_order(work: Callable[[T], R], items: Iterable[T], *, remote: bool) -> Iterator[R]:
    """`map` on threads: one for each core or, to hide the wait for S3, for each connection."""
    workers = CONNECTIONS if remote else worker_count()
    pool = ThreadPoolExecutor(workers, "pipemode-data")
    waiting: deque[Future[R]] = deque()
    try:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > 2 * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
