"""Where a cache goes among a stream's steps, so that it changes none of their results."""

import logging
import os
import tempfile
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from pipemode.errors import ConfigError
from pipemode.storage.scratch import is_full
from pipemode.stream.cache.step import Caching
from pipemode.stream.source import Source
from pipemode.stream.stages.map import Filter, Map
from pipemode.stream.stages.shard import Sharding
from pipemode.stream.stages.unbatch import Unbatching
from pipemode.stream.step import Step

log = logging.getLogger("pipemode")

Folder = str | os.PathLike[str]


def around_cache(source: Source, steps: Sequence[Step]) -> tuple[list[Step], list[Step]]:
    """The steps that do the same to single samples in every epoch, and those from there on.

    So nothing random is frozen, and a frame is stored once however many windows hold it.
    """
    for name, field in source.fields.items():
        if field.is_random:
            raise ConfigError(
                f"field {name!r} is drawn at random in each epoch, and a cache would keep one draw",
                "give the field sampling: uniform, or use no cache",
            )
    steps = [step for step in steps if not isinstance(step, Caching)]
    before = list(takewhile(_repeats, steps))
    return before, steps[len(before) :]


def with_cache(source: Source, steps: Sequence[Step], folder: Folder | None) -> list[Step]:
    before, after = around_cache(source, steps)
    for step in after:
        if isinstance(step, Map):
            log.warning(
                "%s() is not cached, and runs in every epoch: a cache holds only what comes before "
                "any window, shuffle, batch or function that takes rng.",
                step.function.name,
            )
    return [*before, Caching(_usable(folder)), *after]


def _usable(folder: Folder | None) -> Path:
    if folder is None:
        return Path(tempfile.gettempdir())
    if "://" in os.fspath(folder):
        raise ConfigError(f"a cache is kept on local disk, not in {folder}", "name a folder here")
    path = Path(folder).expanduser().absolute()
    try:
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    except OSError as error:
        if not is_full(error):  # The stream goes on without a cache, and says so.
            cause = f"cannot keep a cache in {str(path)!r}: {error.strerror}"
            raise ConfigError(cause, "name a folder that you may write to") from error
    return path


def _repeats(step: Step) -> bool:
    if isinstance(step, Map | Filter):
        return not step.function.takes_rng
    return isinstance(step, Unbatching | Sharding)
