"""RecordIO: magic, flag and length, payload, padding to a multiple of four bytes."""

import struct
import sys
from collections.abc import Callable
from itertools import pairwise
from typing import Any, Protocol

from pipemode import native
from pipemode.errors import StreamError
from pipemode.framing import im2rec
from pipemode.framing.parser import Chunk, SizedParser

MAX_PART_BYTES = (1 << 29) - 1
_MAGIC = 0xCED7230A
MAGIC = _MAGIC.to_bytes(4, "little")
_HEADER = struct.Struct("<II")
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)


def encode(payload: bytes, part_bytes: int = MAX_PART_BYTES) -> bytes:
    """One record, in several parts if the payload is longer than `part_bytes`."""
    parts = [payload[at : at + part_bytes] for at in range(0, len(payload) or 1, part_bytes)]
    flags = [_WHOLE] if len(parts) == 1 else [_FIRST, *[_MIDDLE] * (len(parts) - 2), _LAST]
    return b"".join(
        piece
        for flag, part in zip(flags, parts, strict=True)
        for piece in (_HEADER.pack(_MAGIC, flag << 29 | len(part)), part, bytes(-len(part) % 4))
    )


class RecordIOParser(SizedParser):
    """Joins the parts of a multi-part record as they are, as both of AWS's readers do.

    MXNet is the exception. It cuts a record wherever it holds the magic word, and leaves the word
    out, so in an im2rec record the word is put back.
    """

    header_size = _HEADER.size

    def __init__(self, max_record_bytes: int | None = None, first: int = 0) -> None:
        super().__init__(max_record_bytes, first)
        self._parts = bytearray()
        """What earlier chunks held of an unfinished multi-part record."""
        self._size: int | None = None
        """That record's bytes so far, or None between records."""
        self._cuts: list[int] = []
        """Where its parts so far end."""

    def _scan(self, data: memoryview) -> tuple[int, int]:
        unpack, append, core = _HEADER.unpack_from, self._group.append, native.core
        whole_limit = min(self._limit, MAX_PART_BYTES)
        at, end, needed = 0, len(data), 8
        views: list[memoryview] = []  # Parts that follow `_parts`, and need no copy until the last.
        while (start := at + 8) <= end:
            if core and self._size is None:
                records, used = core.split_recordio(data[at:], int(min(self._limit, sys.maxsize)))
                if records:
                    self._group += records
                    at += used
                    continue
            magic, length = unpack(data, at)
            if magic != _MAGIC:
                raise self._no_magic(data[at : at + 4])
            flag = _WHOLE
            if length > whole_limit or self._size is not None:
                flag, length = length >> 29, length & MAX_PART_BYTES
                self._check_part(flag, length)
            after = start + (length + 3 & -4)
            if after > end:
                needed = after - at
                break
            if flag == _WHOLE:
                append(data[start : start + length].tobytes())
            elif flag == _LAST:
                joined = b"".join([self._parts, *views, data[start : start + length]])
                append(_restored(joined, self._cuts))
                self._parts, self._size, self._cuts, views = bytearray(), None, [], []
            else:
                views.append(data[start : start + length])
                self._size = (self._size or 0) + length
                self._cuts.append(self._size)
            at = after
        for view in views:
            self._parts += view
        return at, needed

    def _no_magic(self, found: bytearray | memoryview) -> StreamError:
        return self._error(
            f"the stream is corrupt: found bytes {found.hex(' ')} where a RecordIO record should "
            "start",
            "look for a truncated file, or one in another format, among the channel's objects",
        )

    def _check_part(self, flag: int, length: int) -> None:
        if flag not in ((_WHOLE, _FIRST) if self._size is None else (_MIDDLE, _LAST)):
            place = "at the start of a" if self._size is None else "inside a multi-part"
            raise self._error(
                f"the stream is corrupt: RecordIO part flag {flag} cannot stand {place} record",
                "write the file again",
            )
        if (size := length + (self._size or 0)) > self._limit:
            raise self._too_large(size)

    def _finish(self) -> None:
        super()._finish()
        if self._size is not None:
            raise self._cut("before the last part of a multi-part record")


class Collector(Protocol):
    """Takes one record's bytes as they arrive, and gives whatever then stands for it."""

    def write(self, piece: Chunk) -> None: ...

    def finish(self) -> Any: ...


class PiecewiseRecordIOParser(RecordIOParser):
    """Holds no record itself, so by default one may be of any size."""

    default_limit = sys.maxsize

    def __init__(
        self, collector: Callable[[], Collector], max_record_bytes: int | None, first: int
    ) -> None:
        super().__init__(max_record_bytes, first)
        self._collector, self._record = collector, collector()
        self._flag = self._length = self._arrived = 0
        """Of the part whose header is held."""

    def _feed(self, chunk: Chunk) -> None:
        data = memoryview(chunk)
        while data:
            if missing := self.header_size - len(self._held):
                self._held += data[:missing]
                data = data[missing:]
                if len(self._held) < self.header_size:
                    return
                self._begin_part()
            piece = data[: (self._length + 3 & -4) - self._arrived]
            self._record.write(piece[: max(0, self._length - self._arrived)])
            self._arrived, data = self._arrived + len(piece), data[len(piece) :]
            if self._arrived == self._length + 3 & -4:
                self._end_part()

    def _begin_part(self) -> None:
        magic, length = _HEADER.unpack(self._held)
        if magic != _MAGIC:
            raise self._no_magic(self._held[:4])
        self._flag, self._length = length >> 29, length & MAX_PART_BYTES
        self._check_part(self._flag, self._length)

    def _end_part(self) -> None:
        self._held, self._arrived = bytearray(), 0
        if self._flag in (_FIRST, _MIDDLE):
            self._size = (self._size or 0) + self._length
        else:
            self._group.append(self._record.finish())
            self._record, self._size = self._collector(), None

    def _finish(self) -> None:
        if len(self._held) == self.header_size:
            raise self._cut(f"after {self._arrived:,} of this record's {self._length:,} bytes")
        self._needed = self.header_size
        super()._finish()


def _restored(parts: bytes, cuts: list[int]) -> bytes:
    if im2rec.image_start(parts) < len(parts) + len(MAGIC) * len(cuts):
        restored = MAGIC.join(parts[start:stop] for start, stop in pairwise([0, *cuts, len(parts)]))
        if im2rec.is_record(restored):
            return restored
    return parts
