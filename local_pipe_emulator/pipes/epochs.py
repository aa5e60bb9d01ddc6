"""The bytes of one epoch: objects and inline values, inflated and wrapped as the channel says."""

import struct
import tempfile
import zlib
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial

from local_pipe_emulator.errors import DataError
from local_pipe_emulator.pipes.channels import InputChannel, Item
from local_pipe_emulator.stores.fetching import (
    PART_BYTES,
    SMALL_BYTES,
    FetchedObject,
    Piece,
    Span,
    contents,
)
from local_pipe_emulator.stores.store import Store

SHORT_RECORD_PART = 4096
MAX_RECORD_PART = (1 << 29) - 1
_HEADER = struct.Struct("<II")
_MAGIC = 0xCED7230A
_FIRST, _MIDDLE, _LAST = 1, 2, 3
_GZIP = zlib.MAX_WBITS | 16


def epoch_pieces(
    channel: InputChannel, order: Sequence[int], store: Store
) -> Generator[Piece, None, None]:
    with closing(contents(store, _uris(channel, order))) as objects:
        yield from _gathered(_pieces(channel, (channel.items[n] for n in order), objects))


def _uris(channel: InputChannel, order: Sequence[int]) -> Iterator[str]:
    with suppress(DataError):  # This runs ahead. A bad line fails when its own turn comes.
        for number in order:
            yield from (part for part in channel.items[number].parts if isinstance(part, str))


def _gathered(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Join small pieces, to save system calls."""
    held = bytearray()
    for piece in pieces:
        small = isinstance(piece, bytes) and len(piece) < SMALL_BYTES
        if len(held) >= SMALL_BYTES or not small:
            yield bytes(held)
            held.clear()
        if small and isinstance(piece, bytes):
            held += piece
        else:
            yield piece
    yield bytes(held)


def _pieces(
    channel: InputChannel, items: Iterable[Item], objects: Iterator[FetchedObject]
) -> Iterator[Piece]:
    for item in items:
        try:
            for part in item.parts:
                if isinstance(part, bytes):
                    content = FetchedObject(len(part), (part,))
                elif channel.gzip:
                    inflated = _inflate(part, next(objects).chunks())
                    yield from _measured_record(inflated) if channel.wrapped else inflated
                    continue
                else:
                    content = next(objects)
                yield from _record(content) if channel.wrapped else content.pieces
        except DataError as error:
            if item.line:
                error.at(f"line {item.line} of {channel.uri.removeprefix('file://')}")
            raise


def _record(content: FetchedObject) -> Iterator[Piece]:
    """Where the service cuts is not known. Two short parts show a reader every flag, cheaply."""
    short = min(SHORT_RECORD_PART, MAX_RECORD_PART)
    if content.size <= short:
        yield _HEADER.pack(_MAGIC, content.size)
        yield from content.pieces
        yield bytes(-content.size % 4)
        return
    # Parts are plain slices: both of AWS's readers join them with nothing in between.
    left, room, length = content.size, 0, 0
    for piece in content.pieces:
        at, end = 0, piece.size if isinstance(piece, Span) else len(piece)
        while at < end:
            if not room:
                room = length = min(
                    left, short if content.size - left < 2 * short else MAX_RECORD_PART
                )
                flag = _FIRST if left == content.size else _LAST if left == length else _MIDDLE
                yield _HEADER.pack(_MAGIC, flag << 29 | length)
            size = min(room, end - at)
            if isinstance(piece, Span):
                span = Span(piece.descriptor, piece.start + at, size)
                # As bytes, a short part goes out in one write with the headers around it.
                yield from span.chunks() if size <= short else (span,)
            else:
                yield piece[at : at + size]
            at, left, room = at + size, left - size, room - size
            if not room:
                yield bytes(-length % 4)


def _measured_record(chunks: Iterator[bytes]) -> Iterator[Piece]:
    """The header needs the length first, so a large object waits in a file."""
    with tempfile.SpooledTemporaryFile(PART_BYTES) as file:
        size = sum(file.write(chunk) for chunk in chunks)
        file.seek(0)
        yield from _record(FetchedObject(size, iter(partial(file.read, PART_BYTES), b"")))


def _inflate(uri: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
    inflater = zlib.decompressobj(_GZIP)
    try:
        for data in chunks:
            while data:
                if inflater.eof:  # Members follow one another, perhaps after padding.
                    if not (data := data.lstrip(b"\0")):
                        break
                    inflater = zlib.decompressobj(_GZIP)
                yield inflater.decompress(data, PART_BYTES)
                data = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
        yield inflater.flush()
    except zlib.error as error:
        raise DataError(
            f"{uri.removeprefix('file://')} is not gzip, or is damaged ({error})",
            "with CompressionType=Gzip every object must be gzipped",
        ) from error
    if not inflater.eof:
        raise DataError(f"{uri.removeprefix('file://')} ends in the middle of its gzip data")
