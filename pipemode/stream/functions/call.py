"""A user's plain Python function, with its per-worker set-up and per-sample random numbers."""

import inspect
import threading
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pipemode.errors import ConfigError, TransformError


def _takes_rng(function: Callable[..., Any]) -> bool:
    try:
        return "rng" in inspect.signature(function).parameters
    except (TypeError, ValueError):  # Built-ins may have no signature.
        return False


def _home(function: Any) -> str | None:
    return getattr(getattr(function, "__code__", None), "co_filename", None)


def _describe(error: BaseException, function: Callable[..., Any]) -> str:
    """One line: the exception, and the deepest line of `function`'s file that led to it."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    frames = [frame for frame in frames if frame.filename == _home(function)] or frames[:1]
    text = f"{type(error).__name__}: {' '.join(str(error).split()):.500}"
    if not frames:
        return text
    frame = frames[-1]
    code = f": {frame.line}" if frame.line else ""
    return f"{text} ({Path(frame.filename).name}, line {frame.lineno}{code})"


class UserFunction:
    """Calls `function(*arguments)`, adding `setup()`'s result and an `rng` where they are wanted.

    `setup` runs once in each thread or process. A failure becomes a `TransformError` that shows
    the user's exception and line, and has that exception as its cause.
    """

    def __init__(self, function: Callable[..., Any], setup: Callable[[], Any] | None = None):
        for given in (function, setup or function):
            if not callable(given):
                raise ConfigError(f"expected a function, got {given!r:.80}.")
        self.function = function
        self.setup = setup
        self.name: str = getattr(function, "__name__", type(function).__name__)
        self.takes_rng = _takes_rng(function)
        self._worker = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.function, self.setup, _home(self.function), _home(self.setup))

    def __call__(self, *arguments: Any, seed: Sequence[int] = (0,)) -> Any:
        if self.setup is not None:
            if not hasattr(self._worker, "state"):
                self._worker.state = self._guarded(self.setup, f"the set-up of {self.name}()")
            arguments = (*arguments, self._worker.state)
        keywords = {"rng": np.random.default_rng(seed)} if self.takes_rng else {}
        return self._guarded(self.function, f"{self.name}()", *arguments, **keywords)

    @staticmethod
    def _guarded(function: Callable[..., Any], what: str, *arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except (Exception, SystemExit) as error:
            raise TransformError(f"{what} raised {_describe(error, function)}") from error


def _restore(function: Any, setup: Any, *homes: str | None) -> UserFunction:
    """Give functions their file names back: cloudpickle drops them, and messages need them."""
    for given, home in zip((function, setup), homes, strict=True):
        if home and inspect.isfunction(given):
            given.__code__ = given.__code__.replace(co_filename=home)
    return UserFunction(function, setup)
