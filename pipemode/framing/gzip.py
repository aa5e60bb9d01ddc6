"""Gzip, inflated a piece at a time. Objects joined end to end are members of one stream."""

import zlib
from collections.abc import Iterable, Iterator

from pipemode.errors import StreamError
from pipemode.framing.parser import Chunk

MAGIC = b"\x1f\x8b\x08"
MAX_INFLATION = 500
"""Bytes out for each byte in. Deflate itself stops near 1,030."""
FREE_BYTES = 64 << 20
"""Output that does not count towards the limit, so that small, repetitive files pass."""

_INPUT_BYTES = 64 << 10  # zlib copies what it has not consumed, so it gets little at a time.
_OUTPUT_BYTES = 1 << 20
_GZIP_WRAPPER = 16 + zlib.MAX_WBITS


class GzipError(StreamError):
    """A fault in the compressed data. It has no place until `RecordReader` gives it one."""


def inflate(chunks: Iterable[Chunk], max_inflation: float = MAX_INFLATION) -> Iterator[bytes]:
    """Yield at least one piece, perhaps empty, for every chunk."""
    member = None
    consumed = produced = 0
    for chunk in chunks:
        if not chunk:
            yield b""
        for at in range(0, len(chunk), _INPUT_BYTES):
            data = chunk[at : at + _INPUT_BYTES]
            more = True
            while more:
                member = member or zlib.decompressobj(_GZIP_WRAPPER)
                try:
                    piece = member.decompress(data, _OUTPUT_BYTES)
                except zlib.error as error:
                    raise GzipError(
                        f"the gzip data is corrupt ({str(error).rpartition(': ')[2]})",
                        "look for a damaged or uncompressed file among the channel's objects",
                    ) from error
                rest = member.unused_data if member.eof else member.unconsumed_tail
                consumed += len(data) - len(rest)
                produced += len(piece)
                if produced - FREE_BYTES > consumed * max_inflation:
                    raise GzipError(
                        f"the gzip data inflates more than the limit of {max_inflation:g} times",
                        "if it really is that repetitive, raise max_inflation",
                    )
                more = bool(rest) or (len(piece) == _OUTPUT_BYTES and not member.eof)
                data, member = rest, None if member.eof else member
                yield piece
    if member is not None:
        raise GzipError(
            "the stream is cut: it ends inside gzip data",
            "look for a truncated file or an unfinished upload, and write it again",
        )


def inflated(data: bytes) -> bytes:
    """An object of a channel with `gzip: true`, as the service sends it."""
    if not data.startswith(MAGIC):
        raise StreamError("the channel says gzip: true, but this object is not gzip data")
    return b"".join(inflate([data]))
