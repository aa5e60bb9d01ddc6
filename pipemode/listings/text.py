"""The text of a manifest or a table, in pieces, however it was saved."""

import codecs
import gzip
import io
import zlib
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from pipemode.errors import ConfigError
from pipemode.framing.detect import RECORDIO, TFRECORD, binary_kind, detect
from pipemode.framing.gzip import MAGIC, MAX_INFLATION
from pipemode.storage.limit import Limit
from pipemode.storage.locations import Location
from pipemode.storage.text import open_text

USE_UTF8 = "save the file as UTF-8, or name its encoding, as in --encoding cp1252"

_PIECE = 1 << 16
_FREE_BYTES = 1 << 17


class Unreadable(ConfigError):
    """The rest of the file cannot be read."""


class LineLimit(Limit):
    def __init__(self) -> None:
        super().__init__("MANIFEST_LINE", 10_000_000)

    def require(self, characters: int) -> None:
        if characters > self.value:
            raise self.exceeded("the line is longer than", "characters")


@dataclass(frozen=True)
class TextFile:
    """A manifest or a table, with the encoding that its user named."""

    location: Location
    encoding: str | None = None

    def __str__(self) -> str:
        return self.location.text

    def place(self, line: int | None = None) -> str:
        return f"{self}, line {line}" if line else str(self)

    def fault(self, line: int | None, cause: object, remedy: str = "") -> ConfigError:
        return ConfigError(cause, remedy, place=self.place(line))


def read_text(
    chunks: Iterable[bytes], encoding: str | None, oddities: dict[str, str]
) -> Generator[str, None, None]:
    """Pieces of text whose lines all end in a newline alone.

    `oddities` gets each way in which the file is not plain UTF-8, by kind of problem.
    """
    file = io.BufferedReader(_Joined(chunks))
    try:
        if file.peek().startswith(MAGIC):
            oddities["gzip"] = "the file is compressed with gzip"
            file = io.BufferedReader(_Joined(_inflated(file)))
        _require_text(file.peek()[:16])
        text = open_text(file, _known(encoding or "utf-8"))
        if text.encoding == "utf-8-sig":
            oddities["encoding"] = "starts with a byte order mark (BOM)"
        elif text.encoding != "utf-8":
            oddities["encoding"] = f"the file is in {text.encoding.upper()}"
        elif b"\0" in file.peek()[:4]:
            remedy = "save it as UTF-8, or if it is UTF-16, add --encoding utf-16-le or utf-16-be"
            raise Unreadable("the file starts with NUL bytes, which text in UTF-8 lacks", remedy)
        while piece := text.read(_PIECE):
            ends = (text.newlines,) if isinstance(text.newlines, str) else text.newlines or ()
            if "\r" in ends:
                oddities["line-ends"] = "lines end in a carriage return (CR) alone, here or below"
            elif "\r\n" in ends:
                oddities["crlf"] = "lines end in CRLF, here or below"
            yield piece
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        cause = "the stream is cut: it ends inside gzip data"
        cause = cause if isinstance(error, EOFError) else f"the gzip data is corrupt ({error})"
        raise Unreadable(cause) from error
    except UnicodeError as error:
        cause = f"the text is cut or is not {text.encoding.upper()}"
        raise Unreadable(cause, USE_UTF8) from error


class _Joined(io.RawIOBase):
    """Chunks as a file, which gives at most `most` bytes at a time and counts them."""

    def __init__(self, chunks: Iterable[bytes], most: int = _PIECE) -> None:
        self._chunks, self._held, self._most = iter(chunks), bytearray(), most
        self.count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = min(len(buffer), self._most)
        while len(self._held) < size and (chunk := next(self._chunks, b"")):
            self._held += chunk
        size = min(size, len(self._held))
        buffer[:size] = self._held[:size]
        del self._held[:size]
        self.count += size
        return size


def _inflated(file: io.BufferedIOBase) -> Iterator[bytes]:
    """Text costs far more to read than records do, so the limit applies almost at once."""
    limit, packed = Limit("MANIFEST_INFLATION", MAX_INFLATION), _Joined(iter(file.read1, b""), 256)
    with gzip.GzipFile(fileobj=packed) as inflating:
        # Asked for less than 256 bytes can hold, gzip would read ahead and hide the true ratio.
        while piece := inflating.read1(1 << 19):
            if inflating.tell() > max(_FREE_BYTES, packed.count * limit.value):
                raise limit.exceeded("the gzip data inflates more than", "times")
            yield piece


def _require_text(head: bytes) -> None:
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise Unreadable("this is a workbook or an archive", "save it as CSV")
    found = detect(head)
    if kind := f"{found} data" if found in (RECORDIO, TFRECORD) else binary_kind(head):
        raise Unreadable(f"this is {kind}, not text", "see pipemode inspect")


def _known(encoding: str) -> str:
    try:
        b"a".decode(encoding, "ignore")
    except (LookupError, ValueError):
        raise ConfigError(f"unknown encoding {encoding!r}", "use a name such as cp1252") from None
    return codecs.lookup(encoding).name
