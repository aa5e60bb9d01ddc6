"""Pools of threads or processes that run one user function."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from pipemode.errors import TransformError
from pipemode.stages.function import UserFunction

Submit = Callable[[dict[str, Any], Sequence[int]], "Future[Any]"]

_installed: list[UserFunction] = []


def _follow(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _install(pickled: bytes, parent: int) -> None:
    import pickle

    # Ctrl-C reaches the whole process group, and it is the parent that decides when to stop.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_follow, args=(parent,), daemon=True).start()
    _installed.append(pickle.loads(pickled))


def _call_installed(values: dict[str, Any], seed: Sequence[int]) -> Any:
    return _installed[0](values, seed=seed)


@contextmanager
def thread_pool(function: UserFunction, workers: int) -> Iterator[Submit]:
    pool = ThreadPoolExecutor(workers, "pipemode-map")
    try:
        yield lambda values, seed: pool.submit(function, values, seed=seed)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def process_pool(function: UserFunction, workers: int) -> Iterator[Submit]:
    """Fresh interpreters, as a fork beside TensorFlow's threads can deadlock.

    With loky the function may be a lambda, and the user's script needs no `__main__` guard.
    """
    import cloudpickle
    import loky

    try:
        pickled = cloudpickle.dumps(function)
    except Exception as error:
        raise TransformError(
            f"{function.name}() cannot be sent to worker processes ({error}); "
            "create such objects in `setup`, or use threads."
        ) from error
    pool = loky.ProcessPoolExecutor(workers, initializer=_install, initargs=(pickled, os.getpid()))
    try:
        yield lambda values, seed: pool.submit(_call_installed, values, seed)
    finally:
        pool.shutdown(kill_workers=True)
