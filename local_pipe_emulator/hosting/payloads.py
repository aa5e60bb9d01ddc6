"""Cut one object of a batch transform into the bodies of its requests."""

import struct
from collections.abc import Iterator
from io import BufferedReader

from local_pipe_emulator.errors import DataError

_RECORDIO_MAGIC = 0xCED7230A
_NO_LIMIT = 1 << 31
"""For MaxPayloadInMB=0. A record must still fit in memory here."""


def payloads(file: BufferedReader, split: str, *, single: bool, megabytes: int) -> Iterator[bytes]:
    """`split` is a SplitType. A batch holds whole records, each still in its framing."""
    limit, batch = megabytes << 20 or _NO_LIMIT, bytearray()
    read = {"Line": _line, "RecordIO": _recordio, "TFRecord": _tfrecord}.get(split, _whole)
    while file.peek(1):
        framed, content = read(file, limit)
        if single:
            yield content
            continue
        if len(batch) + len(framed) > limit:
            yield bytes(batch)
            batch.clear()
        batch += framed
    if batch:
        yield bytes(batch)


def _whole(file: BufferedReader, limit: int) -> tuple[bytes, bytes]:
    data = bytearray()
    while piece := file.read(1 << 20):
        data += piece
        _require_room(len(data), limit)
    return (whole := bytes(data)), whole


def _line(file: BufferedReader, limit: int) -> tuple[bytes, bytes]:
    line = file.readline(limit + 1)
    _require_room(len(line), limit)
    return line, line


def _recordio(file: BufferedReader, limit: int) -> tuple[bytes, bytes]:
    framed, content, flag = b"", b"", 1
    while flag in (1, 2):  # The first and middle parts of a record.
        magic, word = struct.unpack("<II", header := _exactly(file, 8))
        if magic != _RECORDIO_MAGIC:
            raise DataError("it is not in RecordIO format", "check SplitType")
        flag, length = divmod(word, 1 << 29)
        padded = length + -length % 4
        _require_room(len(framed) + len(header) + padded, limit)
        part = _exactly(file, padded)
        framed, content = framed + header + part, content + part[:length]
    return framed, content


def _tfrecord(file: BufferedReader, limit: int) -> tuple[bytes, bytes]:
    length, _ = struct.unpack("<QI", header := _exactly(file, 12))
    _require_room(len(header) + length + 4, limit)
    rest = _exactly(file, length + 4)
    return header + rest, rest[:length]


def _exactly(file: BufferedReader, size: int) -> bytes:
    if len(data := file.read(size)) < size:
        raise DataError("it ends inside a record", "check SplitType, and that the object is whole")
    return data


def _require_room(size: int, limit: int) -> None:
    if size > limit:
        raise DataError(
            f"Too much data for max payload size: a record is over {limit >> 20} MB",
            "raise MaxPayloadInMB, or give a SplitType that cuts it smaller",
        )
