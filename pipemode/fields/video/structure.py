"""Finding cuts and holes in a video's container, which FFmpeg passes over in silence.

It reads a cut file up to the cut, and goes on behind a hole. A header's frame count is too often
wrong to expose that, and a gap in time may be a dropped frame. The lengths in bytes are reliable.
"""

import zlib
from collections.abc import Callable
from typing import BinaryIO

# Anything else at the top of an MP4 may be a camera's trailer, whose "length" means nothing.
_BOXES = frozenset(
    {b"ftyp", b"styp", b"moov", b"moof", b"mdat", b"sidx", b"free", b"skip", b"wide", b"uuid"}
)
_EBML_HEADER, _SEGMENT, _CLUSTER = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75"
_IN_CLUSTER = frozenset(b"\xa0\xa3\xa7\xab\xaf\xbf\xe7\xec")
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_NEVER_ZEROS = {"mpegts": 256, "h264": 256, "hevc": 256, "mpeg": 4000}
"""These streams have no lengths to follow, but never hold so many zeros in a row."""
_MXF_KEY = bytes.fromhex("060e2b34")
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_BLOCK = 2**22


def declared_length(file: BinaryIO, size: int) -> int:
    """The fewest bytes that an MP4, AVI or Matroska file must have; 0 if it does not say."""
    return _walk(file, 0, size, _outer_length)


def first_hole(file: BinaryIO, size: int, container: str) -> int | None:
    """Where the file stops making sense, if it does. `container` is FFmpeg's name for it."""
    if container in _NEVER_ZEROS:
        return _zeros(file, size, _NEVER_ZEROS[container])
    if container.startswith("mov"):
        # Only fragments can be lost. In any other MP4, the index has every frame.
        end = _walk(file, 0, size, _outer_length)
        first = _walk(file, 0, size, lambda head: head[4:8] != b"moof" and _outer_length(head))
        return end if first < end and _head(file, min(end, size)) == bytes(16) else None
    if container == "asf":
        return _asf_hole(file, size)
    if container == "ogg":
        return _ogg_hole(file, size)
    if container == "mxf":  # It may start with bytes of any kind, and is then not followed.
        end = _walk(file, 0, size, _mxf_step, 25)
        return end if 0 < end < size - 16 else None
    if container not in _INNER:
        return None
    start, step = _INNER[container]
    declared = min(declared_length(file, size), size)
    # A live recording declares no length, and other files may have a trailer beyond theirs.
    limit = size if _head(file, declared).startswith(_SEGMENT) or not declared else declared
    end = _walk(file, start, limit, step)
    return end if end < limit - 16 else None


def _head(file: BinaryIO, at: int, count: int = 16) -> bytes:
    file.seek(at)
    return file.read(count)


def _walk(
    file: BinaryIO, at: int, size: int, step: Callable[[bytes], int | None], count: int = 16
) -> int:
    """Where the steps from each element to the next end. Each sees `count` bytes."""
    while at < size and len(head := _head(file, at, count)) >= 8 and (length := step(head)):
        at += length
    return at


def _zeros(file: BinaryIO, size: int, count: int) -> int | None:
    for start in range(0, size, _BLOCK):
        file.seek(start)
        if (at := file.read(_BLOCK + count).find(bytes(count))) >= 0:
            return start + at
    return None


def _asf_hole(file: BinaryIO, size: int) -> int | None:
    """Its packets are all of one length, and none starts with zeros."""
    header = int.from_bytes(_head(file, 16)[:8], "little")
    file.seek(0)
    properties = file.read(min(header, _BLOCK)).partition(_ASF_PROPERTIES)[2]
    count, length = (int.from_bytes(properties[at : at + 4], "little") for at in (40, 76))
    start = header + 50
    limit = start + count * length
    end = _walk(file, start, min(limit, size), lambda head: any(head) and length)
    return end if end < limit else None


def _ogg_hole(file: BinaryIO, size: int) -> int | None:
    """FFmpeg drops each page whose checksum is wrong. That is zlib's, with all bits mirrored."""
    at = 0
    while len(head := _head(file, at, 27)) == 27 and head.startswith(b"OggS"):
        lengths = file.read(head[26])
        page = head[:22] + bytes(4) + head[26:] + lengths + file.read(sum(lengths))
        checksum = zlib.crc32(page.translate(_MIRRORED), 2**32 - 1) ^ (2**32 - 1)
        if checksum.to_bytes(4, "big").translate(_MIRRORED) != head[22:26]:
            return at
        at += len(page)
    return at if 0 < at < size - 128 else None  # A tagger may append so many bytes.


def _outer_length(head: bytes) -> int | None:
    """The length of the element that starts with `head`. A live recording leaves it open."""
    if head.startswith(b"RIFF"):
        length = int.from_bytes(head[4:8], "little")
        return None if length in (0, 2**32 - 1) else 8 + length
    if head.startswith((_EBML_HEADER, _SEGMENT)):
        return _ebml_length(head, 4)
    if head[4:8] in _BOXES:
        length = int.from_bytes(head[:4], "big")
        if length == 1:
            length = int.from_bytes(head[8:16], "big")
        return length if length >= 8 else None
    return None


def _ebml_length(head: bytes, name: int) -> int | None:
    """Of an element whose name takes that many bytes."""
    width = 9 - head[name].bit_length()
    unknown = 2 ** (7 * width) - 1
    length = int.from_bytes(head[name : name + width], "big") & unknown
    return None if length == unknown or not head[name] else name + width + length


def _matroska_step(head: bytes) -> int | None:
    if head.startswith((_SEGMENT, _CLUSTER)):  # Into these, and over the others.
        return 13 - head[4].bit_length()
    if head[0] in _IN_CLUSTER:
        return _ebml_length(head, 1)
    return _ebml_length(head, 4) if head[0] >> 4 == 1 else None


def _avi_step(head: bytes) -> int | None:
    if head.startswith((b"RIFF", b"LIST")):
        return 12
    length = int.from_bytes(head[4:8], "little")
    return 8 + length + length % 2 if head[:4].rstrip().isalnum() else None


def _flv_step(head: bytes) -> int | None:
    return 15 + int.from_bytes(head[1:4], "big") if head[0] in (8, 9, 18) else None


def _mxf_step(head: bytes) -> int | None:
    if len(head) < 17 or not head.startswith(_MXF_KEY):
        return None
    width = max(0, head[16] - 128)
    return 17 + width + (int.from_bytes(head[17 : 17 + width], "big") if width else head[16])


def _ivf_step(head: bytes) -> int | None:
    length = int.from_bytes(head[:4], "little")
    return 12 + length if length else None


_INNER = {
    "matroska,webm": (0, _matroska_step),
    "avi": (0, _avi_step),
    "flv": (13, _flv_step),
    "ivf": (32, _ivf_step),
}
"""Where a container's first element is, and the step from one to the next."""
