"""Putting a pack in place, so that a failure at any point loses neither the old nor the new one.

The new shards are first stored outside shards/, all of which the service streams. They then go
beside the old ones, the index is replaced in one step, and only then are the old ones removed.
So the shards that the index lists are always whole, and while there are others `run` refuses.
"""

import os
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from pipemode.errors import ConfigError
from pipemode.listings.pack import INDEX, SHARDS, Index
from pipemode.progress import progress
from pipemode.storage.locations import Location, Missing, S3Location
from pipemode.storage.scratch import locked, needing_scratch_space, needing_space, scratch_folder

_SHARD = re.compile(r"shard-[0-9]{5,}-of-[0-9]{5,}(\.[0-9]+)?\.tfrecord")
_STAGING = ".packing"


def shard_names(shards: int, taken: Collection[str]) -> list[str]:
    tags = (f".{number}" * bool(number) for number in count())
    choices = ([f"shard-{n:05d}-of-{shards:05d}{t}.tfrecord" for n in range(shards)] for t in tags)
    return next(filter(set(taken).isdisjoint, choices))


def staged(staging: Path, name: str) -> Path:
    return staging / f"{name}.partial"


def old_shards(out: Location, *, overwrite: bool) -> list[str]:
    """The shards that a new pack will replace. Other files are never removed."""
    if not overwrite and (out / INDEX).exists():
        remedy = "add --overwrite, or choose another folder"
        raise ConfigError(f"{out} already holds a pack", remedy)
    try:
        names = list((out / SHARDS).walk_keys())
    except Missing:
        return []
    for name in names:
        if not _SHARD.fullmatch(name):
            cause = f"{out / SHARDS} holds {name!r}, which is no shard"
            raise ConfigError(cause, "choose another folder")
    return names


@contextmanager
def staging_folder(out: Location) -> Iterator[Path]:
    with ExitStack() as stack:
        if out.remote:
            stack.callback(
                _discard, (out / _STAGING / name for name in (out / _STAGING).walk_keys())
            )
            stack.enter_context(needing_scratch_space())
            yield stack.enter_context(scratch_folder())
            return
        stack.enter_context(needing_space(out, "choose another --out"))
        staging = Path(out.text, _STAGING)
        staging.parent.mkdir(parents=True, exist_ok=True)
        try:
            stack.enter_context(locked(staging.parent))
        except BlockingIOError:
            raise ConfigError(f"another pack is writing to {out}", "wait for it to end") from None
        shutil.rmtree(staging, ignore_errors=True)  # Left by a pack that was killed.
        staging.mkdir()
        stack.callback(shutil.rmtree, staging, ignore_errors=True)
        yield staging


def publish(staging: Path, out: Location, index: Index, old: list[str]) -> None:
    shards, names = out / SHARDS, [shard.name for shard in index.shards]
    if not set(old).isdisjoint(names):
        raise ConfigError(f"another pack is writing to {out}", "wait for it to end")
    # A first pack has nothing to spare, and a local one is beside its place already.
    nearby = out / _STAGING if old and out.remote else None

    def place(name: str) -> None:
        if nearby and isinstance(shard := shards / name, S3Location):
            shard.copy_from(nearby / name)
        else:
            _store(staged(staging, name), shards / name)

    if nearby:
        _each("uploading", lambda name: _store(staged(staging, name), nearby / name), names)
    try:
        _each("storing", place, names)
    except BaseException:
        _discard(shards / name for name in names)
        raise
    # From here the new shards stay: a write that seems to fail may still have happened.
    staged(staging, INDEX).write_bytes(index.model_dump_json(indent=2).encode() + b"\n")
    _store(staged(staging, INDEX), out / INDEX)
    for name in old:
        (shards / name).remove()


def _store(path: Path, place: Location) -> None:
    if isinstance(place, S3Location):
        place.upload(path)
        return
    with path.open("rb") as file:
        os.fsync(file.fileno())  # Or a power cut could leave the index without its shards.
    Path(place.text).parent.mkdir(exist_ok=True)
    path.replace(place.text)


def _each(title: str, work: Callable[[str], None], names: list[str]) -> None:
    """After a failure this waits for the work under way, so that all of it can be undone."""
    with progress(title, "shards", len(names)) as advance, ThreadPoolExecutor(4) as pool:
        for _ in pool.map(work, names):
            advance(1)


def _discard(files: Iterable[Location]) -> None:
    with suppress(ConfigError):  # The next pack removes what stays.
        for file in files:
            file.remove()
