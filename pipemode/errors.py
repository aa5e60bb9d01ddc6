"""Our errors. A message's first line says what went wrong, where, and what to do."""

from collections.abc import Iterator
from contextlib import contextmanager


class PipeModeError(Exception):
    """Base of every error that pipemode raises on purpose."""


class ConfigError(PipeModeError, ValueError):
    """An argument, a job file or a channel setting is wrong."""


class StreamError(PipeModeError):
    """A stream cannot be read any further: it is cut, corrupt or in another format."""


class SampleError(PipeModeError):
    """One sample is bad and its neighbours may be fine, so `max_bad` can skip it."""


class PipeTimeoutError(PipeModeError, TimeoutError):
    """A pipe did not appear, or sent nothing, before the deadline."""


class TransformError(PipeModeError):
    """A function given to `map` or `filter` failed, or its worker died."""


class TrainingError(PipeModeError):
    """Training cannot go on."""


class MissingExtraError(PipeModeError, ImportError):
    """A feature needs an extra that is not installed."""


class PipeModeDatasetException(PipeModeError):
    """`PipeModeDataset` was given a channel or settings that it cannot use."""


class Stopped(BaseException):
    """A wait ended because its stop flag was set. Like Ctrl-C, this is not a failure."""


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Turn a missing module in the block into a message that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{feature} needs the '{extra}' extra ({error.name} is not installed); "
            f'in the pipemode checkout, run: pip install ".[{extra}]"'
        ) from error
