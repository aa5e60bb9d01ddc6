"""Stores resolve a request's URIs: to local files, or to S3."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol
from urllib.parse import unquote

from local_pipe_emulator.errors import DataError, MissingObject
from local_pipe_emulator.stores.s3 import S3Store


class Store(Protocol):
    def keys(self, prefix: str) -> list[str]:
        """The URI of every object whose URI starts with `prefix`, in S3's order."""

    def path(self, uri: str) -> str | None:
        """The file that holds the object, or None if it must be fetched with `read`."""

    def read(self, uri: str, start: int, length: int) -> tuple[bytes, int]:
        """Up to `length` bytes from `start`, and the object's whole size."""

    def put(self, uri: str, file: Path) -> None:
        """Store a copy of `file`."""


class LocalStore:
    """Reads file:// URIs, and s3:// URIs under `mounts`, which maps S3 prefixes to folders.

    Other URIs go to `fallback`, if there is one.
    """

    def __init__(
        self,
        mounts: Mapping[str, str | os.PathLike[str]] | None = None,
        *,
        fallback: Store | None = None,
    ) -> None:
        pairs = [
            (f"s3://{prefix.removeprefix('s3://').strip('/')}/", f"{Path(folder).absolute()}/")
            for prefix, folder in (mounts or {}).items()
        ]
        self._mounts = sorted(pairs, reverse=True)  # A longer prefix comes before its parent.
        self._fallback = fallback

    def path(self, uri: str) -> str | None:
        if uri.startswith("file://"):
            path = uri.removeprefix("file://")
            # Both spellings are in use: the SDKs' plain one, and the escapes of `Path.as_uri`.
            return unquote(path) if "%" in path and not os.path.lexists(path) else path
        for prefix, folder in self._mounts:
            if uri.startswith(prefix) or uri == prefix[:-1]:
                key = uri[len(prefix) :]
                if ".." in key.split("/"):
                    raise DataError(f"{uri} leads out of {folder}", "S3 does not resolve '..'")
                return folder + key
        return self._remote(uri).path(uri)

    def keys(self, prefix: str) -> list[str]:
        path = self.path(prefix)
        if path is None:
            return self._remote(prefix).keys(prefix)
        if prefix.startswith("file://"):
            prefix = f"file://{path}"
        elif path.endswith("/") and not prefix.endswith("/"):
            prefix += "/"
        folder, slash, stem = path.rpartition("/")
        base = prefix[: len(prefix) - len(stem)]
        try:
            names = list(_walk(folder + slash or "./", stem, ()))
        except OSError as error:
            raise _unreadable(str(error.filename), error) from error
        return [base + name for name in sorted(names, key=os.fsencode)]

    def read(self, uri: str, start: int, length: int) -> tuple[bytes, int]:
        path = self.path(uri)
        if path is None:
            return self._remote(uri).read(uri, start, length)
        descriptor, size = open_file(path)
        try:
            return os.pread(descriptor, max(0, min(length, size - start)), start), size
        finally:
            os.close(descriptor)

    def put(self, uri: str, file: Path) -> None:
        path = self.path(uri)
        if path is None:
            self._remote(uri).put(uri, file)
        else:
            # Someone may be waiting for the object, and S3 never shows half of one.
            with written_whole(Path(path), secrets.token_hex(8)) as partial:
                shutil.copyfile(file, partial)

    def _remote(self, uri: str) -> Store:
        if self._fallback is None:
            raise DataError(f"{uri} is under no mount of this LocalStore", "add one for its bucket")
        return self._fallback


def default_store() -> Store:
    """Local files for file:// URIs, and S3, as boto3 is configured, for s3:// ones."""
    return LocalStore(fallback=S3Store())


def open_file(path: str) -> tuple[int, int]:
    """A descriptor for a regular file, and its size."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # A FIFO here must not block us.
    except OSError as error:
        raise _unreadable(path, error) from error
    except ValueError as error:
        raise DataError(f"{path!r} is not a file name", "correct the reference") from error
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        os.close(descriptor)
        raise MissingObject(f"{path} is not a file", "name a file")
    return descriptor, status.st_size


@contextmanager
def written_whole(path: Path, label: str) -> Iterator[Path]:
    """Yield a hidden file, named after `label`, that becomes `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{label}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _unreadable(path: str, error: OSError) -> DataError:
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return MissingObject(f"{path} does not exist", "restore it, or correct the reference")
    return DataError(f"cannot read {path}: {error.strerror}")


def _walk(folder: str, stem: str, parents: tuple[tuple[int, int], ...]) -> Iterator[str]:
    """Names of the files below `folder` that start with `stem`. Links are followed, loops not."""
    try:
        status = Path(folder).stat()
    except (FileNotFoundError, NotADirectoryError):
        return
    identity = (status.st_dev, status.st_ino)
    if identity in parents:
        return
    with os.scandir(folder) as scan:
        entries = [entry for entry in scan if entry.name.startswith(stem)]
    for entry in entries:
        if entry.is_dir():
            below = _walk(entry.path, "", (*parents, identity))
            yield from (f"{entry.name}/{name}" for name in below)
        elif entry.is_file() or entry.is_symlink():  # A broken link fails when it is read.
            yield entry.name
