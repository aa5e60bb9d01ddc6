"""Get objects' contents in order. Remote ones are fetched concurrently, in bounded memory."""

import os
import queue
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from local_pipe_emulator.errors import DataError
from local_pipe_emulator.stores.s3 import CONNECTIONS
from local_pipe_emulator.stores.store import Store, open_file

PART_BYTES = 4 << 20
SMALL_BYTES = 64 << 10
_OBJECTS_AHEAD = 48
_PARTS_AHEAD = 12
_Fetch = Future[tuple[bytes, int]]


class Span(NamedTuple):
    """Bytes of an open file, which can reach a FIFO without passing through Python."""

    descriptor: int
    start: int
    size: int

    def chunks(self) -> Iterator[bytes]:
        for start in range(self.start, self.start + self.size, PART_BYTES):
            size = min(PART_BYTES, self.start + self.size - start)
            data = os.pread(self.descriptor, size, start)
            if len(data) < size:
                raise shrank()
            yield data


Piece = bytes | Span


class FetchedObject(NamedTuple):
    """One object. It holds until the next one is asked for."""

    size: int
    pieces: Iterable[Piece]

    def chunks(self) -> Iterator[bytes]:
        for piece in self.pieces:
            yield from piece.chunks() if isinstance(piece, Span) else (piece,)


def shrank() -> DataError:
    return DataError("a file shrank while it was being sent", "leave the data alone during a job")


def object_chunks(store: Store, uri: str) -> Iterator[bytes]:
    for content in contents(store, [uri]):
        yield from content.chunks()


def download(objects: Sequence[tuple[str, str]], folder: Path, store: Store) -> None:
    """Copy each URI to its name in `folder`. A link would let a job write to the originals."""
    folder.mkdir(parents=True, exist_ok=True)
    with closing(contents(store, (uri for uri, _ in objects))) as fetched:
        for (uri, name), content in zip(objects, fetched, strict=True):
            if ".." in name.split("/"):
                raise DataError(f"{uri} would land outside its folder", "remove '..' from its key")
            path = folder.joinpath(*name.split("/"))
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as file:
                    file.writelines(content.chunks())
            except OSError as error:
                raise DataError(f"cannot copy {uri} to {path}: {error.strerror}") from error


def download_folder(uri: str, folder: Path, store: Store) -> None:
    prefix = uri.rstrip("/") + "/"
    download([(key, relative_name(key, prefix)) for key in store.keys(prefix)], folder, store)


def relative_name(key: str, prefix: str) -> str:
    """`a` for `train/a` under the prefix `train`, but `train-old/a` for that key."""
    folder = prefix.rstrip("/") + "/"
    return key.removeprefix(folder if key.startswith(folder) else prefix.rpartition("/")[0] + "/")


def contents(store: Store, uris: Iterable[str]) -> Generator[FetchedObject, None, None]:
    """Yield each object in turn. An object's error is raised when its turn comes."""
    with closing(_Pool(store)) as pool:
        remaining = ((uri, pool.locate(uri)) for uri in uris)
        ahead = deque(islice(remaining, _OBJECTS_AHEAD))
        while ahead:
            uri, found = ahead.popleft()
            ahead.extend(islice(remaining, 1))
            if not isinstance(found, str):
                first, size = found.result()
                yield FetchedObject(size, _parts(pool, uri, first, size))
                continue
            descriptor, size = open_file(found)
            try:
                if size < SMALL_BYTES:
                    data = os.read(descriptor, size)
                    yield FetchedObject(len(data), (data,))
                else:
                    yield FetchedObject(size, (Span(descriptor, 0, size),))
            finally:
                os.close(descriptor)


def _parts(pool: "_Pool", uri: str, first: bytes, size: int) -> Iterator[bytes]:
    starts = iter(range(len(first), size, PART_BYTES))
    ahead = deque(pool.fetch(uri, start) for start in islice(starts, _PARTS_AHEAD))
    yield first
    while ahead:
        data, size_now = ahead.popleft().result()
        if size_now != size:
            raise DataError(f"{uri} changed while it was being sent", "leave it alone during a job")
        ahead.extend(pool.fetch(uri, start) for start in islice(starts, 1))
        yield data


class _Pool:
    """Daemon threads, started on demand. An executor's would hold up exit while S3 is silent."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._tasks: queue.SimpleQueue[tuple[_Fetch, str, int] | None] = queue.SimpleQueue()
        self._threads = 0
        self._closed = False

    def locate(self, uri: str) -> str | _Fetch:
        """The object's file, or else its first part."""
        with suppress(DataError):  # The fetch meets it again, and keeps it for the object's turn.
            if path := self._store.path(uri):
                return path
        return self.fetch(uri, 0)

    def fetch(self, uri: str, start: int) -> _Fetch:
        future: _Fetch = Future()
        self._tasks.put((future, uri, start))
        if self._threads < CONNECTIONS:
            self._threads += 1
            threading.Thread(target=self._work, name="emulator-fetch", daemon=True).start()
        return future

    def close(self) -> None:
        self._closed = True
        for _ in range(self._threads):
            self._tasks.put(None)

    def _work(self) -> None:
        while (task := self._tasks.get()) and not self._closed:
            future, uri, start = task
            try:
                future.set_result(self._store.read(uri, start, PART_BYTES))
            except Exception as error:
                future.set_exception(error)
