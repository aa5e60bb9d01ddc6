"""A local path or an `s3://bucket/key`, with the same methods."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field
from itertools import chain, filterfalse, groupby
from pathlib import Path
from typing import IO, Any, ClassVar

from pipemode.errors import ConfigError
from pipemode.storage.atomic import replacing
from pipemode.storage.aws import AwsError, Clients, calling
from pipemode.storage.order import natural
from pipemode.storage.scratch import needing_scratch_space, needing_space, scratch_folder

S3 = "s3://"

_JUNK = re.compile(r"/(\.|(__MACOSX|Thumbs\.db|desktop\.ini)(/|$))", re.IGNORECASE)
_Choice = Callable[[list[str], list[str]], Iterable[str]]
"""Takes a folder's files and folders, and gives those to list. A folder's name ends in a slash."""


class Missing(ConfigError):
    """There is no such file or object, or we may not read it."""


class Denied(Missing):
    """S3 refuses this identity, which says nothing of the training job's role."""


def is_s3(text: str) -> bool:
    return text.startswith(S3)


def is_junk(path: str) -> bool:
    """Whether a path from some folder is hidden, or is what a file manager leaves behind."""
    return bool(_JUNK.search(f"/{path}"))


def split_uri(uri: str) -> tuple[str, str]:
    """The bucket and key. A URL parser would cut the key at `#` or `?`."""
    bucket, _, key = uri.removeprefix(S3).partition("/")
    return bucket, key


def locate(text: str | os.PathLike[str], aws: Clients | None = None) -> "Location":
    """Every location that is derived from this one reaches S3 through the same `aws`."""
    text = os.fspath(text)
    return (S3Location if is_s3(text) else LocalLocation)(text, aws or Clients())


@dataclass(frozen=True, repr=False)
class Location(ABC):
    """A file or a folder. In a message it reads as its text."""

    text: str
    aws: Clients = field(compare=False)
    remote: ClassVar[bool]

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return repr(self.text)

    def __truediv__(self, name: str) -> "Location":
        return type(self)(f"{self.text.rstrip('/')}/{name}", self.aws)

    @property
    def absolute(self) -> str:
        """The URI, or the whole path. Links are not followed."""
        return self.text if self.remote else os.path.abspath(self.text)  # noqa: PTH100

    def resolve(self, text: str) -> "Location":
        """What a job file in this local folder means by `text`."""
        return locate(text if is_s3(text) else self.text / Path(text).expanduser(), self.aws)

    def sibling(self, text: str) -> "Location":
        """Any other location, reached through the same session."""
        return locate(text, self.aws)

    def same_as(self, other: "Location") -> bool:
        """Whether the two are one file, through links too."""
        if self.remote or other.remote:
            return self == other
        one, two = Path(self.text), Path(other.text)
        return one.resolve() == two.resolve() or (
            one.exists() and two.exists() and one.samefile(two)
        )

    def exists(self) -> bool:
        """Whether this is a file that we may read."""
        try:
            self.size()
        except Missing:
            return False
        return True

    def read(self) -> bytes:
        with self.explained(), closing(self._open()) as file:
            return file.read()

    def chunks(self, size: int = 1 << 16) -> Generator[bytes, None, None]:
        with self.explained(), closing(self._open()) as file:
            while chunk := file.read(size):
                yield chunk

    def walk(self) -> Iterator[str]:
        """Paths from this folder, less its junk: in natural order, with files before folders."""
        return chain.from_iterable(self.walk_by_folder())

    def walk_by_folder(self) -> Iterator[list[str]]:
        """The same, with a list for each folder that has files."""

        def chosen(files: list[str], folders: list[str]) -> list[str]:
            files, folders = (
                sorted(filterfalse(is_junk, n), key=natural) for n in (files, folders)
            )
            return [*files, *(f"{folder}/" for folder in folders)]

        return self._descend(chosen, "", ())

    def walk_keys(self, prefix: str = "") -> Iterator[str]:
        """Every path that begins with `prefix`, in S3's order: what SageMaker would send."""

        def chosen(files: list[str], folders: list[str]) -> list[str]:
            names = [*files, *(f"{folder}/" for folder in folders)]
            return sorted(names, key=lambda name: name.encode(errors="surrogateescape"))

        return chain.from_iterable(self._descend(chosen, "", (), prefix))

    def _descend(
        self, chosen: _Choice, way: str, above: tuple[Path, ...], prefix: str = ""
    ) -> Iterator[list[str]]:
        """`way` is the path to this folder."""
        if not self.remote:
            if (real := Path(self.text).resolve()) in above:
                return  # A link back, to files that are being listed already.
            if any(folder.is_relative_to(real) for folder in above):
                raise ConfigError(f"{self!r} links back to a folder above it", "remove the link")
            above = (*above, real)
        names = [name for name in chosen(*self.entries()) if name.startswith(prefix)]
        for are_folders, run in groupby(names, lambda name: name[-1] == "/"):
            if not are_folders:
                yield [way + name for name in run]
                continue
            for name in run:
                yield from (self / name)._descend(chosen, way + name, above)

    @abstractmethod
    def is_folder(self) -> bool: ...

    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def piece(self, start: int, length: int) -> bytes:
        """`length` bytes, 1 or more, from a `start` that is inside the file."""

    @abstractmethod
    def entries(self) -> tuple[list[str], list[str]]:
        """The names of the files, and of the folders, directly inside this folder."""

    @abstractmethod
    def created(self) -> AbstractContextManager[IO[bytes]]:
        """A file to write, which appears here only if the block ends without an error."""

    @abstractmethod
    def remove(self) -> None: ...

    @abstractmethod
    def _open(self) -> IO[bytes]: ...

    @abstractmethod
    def explained(self) -> AbstractContextManager[None]:
        """Turn the errors of the block into ours."""


class LocalLocation(Location):
    remote = False

    def is_folder(self) -> bool:
        return Path(self.text).is_dir()

    def size(self) -> int:
        with self.explained():
            path = Path(self.text)
            if not path.is_file():  # Opening a FIFO or a device could wait, or read, for ever.
                raise Missing(f"{self!r} {'is not a file' if path.exists() else 'does not exist'}")
            return path.stat().st_size

    def piece(self, start: int, length: int) -> bytes:
        with self.explained(), self._open() as file:
            file.seek(start)
            return file.read(length)

    def entries(self) -> tuple[list[str], list[str]]:
        with self.explained(), os.scandir(self.text) as scan:
            found = list(scan)
            folders = [entry.name for entry in found if entry.is_dir()]
            # A FIFO or a device is no file. A broken link is one, which fails when it is read.
            files = [e.name for e in found if e.is_file() or (e.is_symlink() and not e.is_dir())]
        return files, folders

    @contextmanager
    def created(self) -> Iterator[IO[bytes]]:
        if (path := Path(self.text)).exists() and not path.is_file():
            raise ConfigError(f"{self!r} is not a regular file", "name the file to write")
        with needing_space(self), replacing(path) as file:
            yield file

    def remove(self) -> None:
        with self.explained():
            Path(self.text).unlink(missing_ok=True)

    def _open(self) -> IO[bytes]:
        self.size()
        return Path(self.text).open("rb")

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except ConfigError:
            raise
        except (OSError, ValueError) as error:  # ValueError: a name with a NUL in it.
            raise Missing(f"cannot read {self!r}: {getattr(error, 'strerror', error)}") from error


class S3Location(Location):
    remote = True

    def is_folder(self) -> bool:
        return next(self.objects(), None) is not None

    def etag_and_size(self) -> tuple[str, int]:
        head = self._call("head_object")
        return head.get("ETag", ""), int(head["ContentLength"])

    def size(self) -> int:
        return self.etag_and_size()[1]

    def piece(self, start: int, length: int) -> bytes:
        body = self._call("get_object", Range=f"bytes={start}-{start + length - 1}")["Body"]
        with self.explained(), closing(body):
            return bytes(body.read())

    def entries(self) -> tuple[list[str], list[str]]:
        files, folders = [], []
        for start, page in self._pages(Delimiter="/"):
            files += [item["Key"][start:] for item in page.get("Contents", ())]
            folders += [item["Prefix"][start:-1] for item in page.get("CommonPrefixes", ())]
        return list(filter(None, files)), list(filter(None, folders))

    def objects(self) -> Iterator[tuple[str, Any]]:
        """Each object under this folder, at any depth: its path from here, and S3's entry."""
        for start, page in self._pages():
            yield from ((item["Key"][start:], item) for item in page.get("Contents", ()))

    @contextmanager
    def created(self) -> Iterator[IO[bytes]]:
        with needing_scratch_space(), scratch_folder() as scratch:
            with (scratch / "held").open("wb") as held:
                yield held
            self.upload(scratch / "held")

    def upload(self, path: Path) -> None:
        self._call("upload_file", Filename=str(path))

    def copy_from(self, source: Location) -> None:
        bucket, key = split_uri(source.text)
        self._call("copy", CopySource={"Bucket": bucket, "Key": key})

    def download(self, path: Path) -> None:
        with needing_space(path), replacing(path) as file:
            self._call("download_fileobj", Fileobj=file)

    def remove(self) -> None:
        self._call("delete_object")

    def _open(self) -> IO[bytes]:
        body: IO[bytes] = self._call("get_object")["Body"]
        return body

    def _call(self, method: str, **arguments: Any) -> Any:
        bucket, key = split_uri(self.text)
        with self.explained():
            return getattr(self.aws.client("s3"), method)(Bucket=bucket, Key=key, **arguments)

    def _pages(self, **options: str) -> Iterator[tuple[int, Any]]:
        """The folder's listing, each page with the length of the prefix of its keys."""
        bucket, prefix = split_uri((self / "").text)
        with self.explained():
            listing = self.aws.client("s3").get_paginator("list_objects_v2")
            for page in listing.paginate(Bucket=bucket, Prefix=prefix, **options):
                yield len(prefix), page

    @contextmanager
    def explained(self) -> Iterator[None]:
        from botocore.exceptions import ParamValidationError

        try:
            with calling(f"use {self!r}"):
                try:
                    yield
                except (UnicodeError, ParamValidationError) as error:
                    raise Missing(f"{self!r} is not a possible bucket and key") from error
        except AwsError as error:
            if error.missing:
                raise Missing(f"{self!r} does not exist") from error
            if error.denied:
                cause = f"{self!r} does not exist, or your AWS identity may not use it"
                raise Denied(cause, error.remedy) from error
            raise
