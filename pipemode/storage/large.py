"""Objects that are too large to hold in memory, as long videos are."""

import os
import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import PosixPath

from pipemode.storage.scratch import needing_scratch_space, scratch_folder

IN_MEMORY_BYTES = 8 << 20


class LargeFile(PosixPath):
    """A file that stands for its bytes."""

    scratch_bytes = 0
    """Its size, if it is a temporary copy, which is deleted when this object is."""

    def chunks(self) -> Iterator[bytes]:
        with self.open("rb") as file:
            yield from iter(partial(file.read, 1 << 20), b"")


class Spool:
    """Gathers one object's pieces: in memory while they are few, and then in a temporary file."""

    def __init__(self) -> None:
        self._held = bytearray()
        self._file: LargeFile | None = None

    def write(self, piece: bytes | memoryview) -> None:
        self._held += piece
        if len(self._held) > IN_MEMORY_BYTES:
            self._flush()

    def finish(self) -> bytes | LargeFile:
        return bytes(self._held) if self._file is None else self._flush()

    def _flush(self) -> LargeFile:
        with needing_scratch_space():
            self._file = self._file or _temporary()
            with self._file.open("ab") as file:
                self._file.scratch_bytes += file.write(self._held)
        self._held.clear()
        return self._file


def spooled(chunks: Iterable[bytes | memoryview]) -> bytes | LargeFile:
    spool = Spool()
    for chunk in chunks:
        spool.write(chunk)
    return spool.finish()


def _temporary() -> LargeFile:
    stack, maker = ExitStack(), os.getpid()
    file = LargeFile(stack.enter_context(scratch_folder()) / "object")

    def remove() -> None:
        if os.getpid() == maker:  # A fork has a copy of the object, and its parent the file.
            stack.close()

    weakref.finalize(file, remove)
    return file
