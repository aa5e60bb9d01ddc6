"""Tell a record format, or a kind of file, from its first bytes."""

import re
import zlib

from pipemode.framing import gzip, recordio, tfrecord
from pipemode.framing.parser import Chunk

RECORDIO = "RecordIO"
TFRECORD = "TFRecord"
TEXT = "TextLine"
GZIP = "gzip"
UNKNOWN = "unknown"
RECORD_FORMATS = (RECORDIO, TFRECORD, TEXT)

HEAD_BYTES = 12
"""How much `detect` looks at."""

_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_FILES = {
    "PNG": rb"\x89PNG",
    "JPEG": rb"\xff\xd8\xff",
    "TIFF": rb"II\*\x00|MM\x00\*",
    "WebP": rb"RIFF....WEBP",
    "BMP": rb"BM....\x00\x00\x00\x00",
    "AVI": rb"RIFF....AVI ",
    "MP4": rb"\x00\x00..ftyp",
    "Matroska": rb"\x1a\x45\xdf\xa3",
    "HDF5": rb"\x89HDF",
    "NumPy": rb"\x93NUMPY",
    "ZIP": rb"PK\x03\x04",
    "Parquet": rb"PAR1\x15",
    "UTF-16": rb"\xff\xfe|\xfe\xff",
}
FILE_KINDS = frozenset(_FILES)


def detect(data: Chunk) -> str:
    """One of `RECORD_FORMATS`, `GZIP`, one of `FILE_KINDS`, or `UNKNOWN`."""
    head = bytes(data[:HEAD_BYTES])
    if head.startswith(recordio.MAGIC):
        return RECORDIO
    if tfrecord.has_header(head):  # Before gzip, since a length can spell gzip's magic.
        return TFRECORD
    if head.startswith(gzip.MAGIC[:2]):
        return GZIP
    for kind, signature in _FILES.items():
        if re.match(signature, head, re.DOTALL):
            return kind
    return UNKNOWN if not head or _CONTROL.search(head) else TEXT


def detect_inflated(data: Chunk) -> str:
    """As `detect`, but look inside gzip data; give this the first few kilobytes."""
    if (found := detect(data)) != GZIP:
        return found
    try:
        return detect(zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(data[:65536], HEAD_BYTES))
    except zlib.error:
        return GZIP


def describe(data: Chunk) -> str:
    """What `data` is, for messages: "RecordIO", "PNG data", "text starting b'[0, 2, 1]'"."""
    found = detect(data)
    if found in (RECORDIO, TFRECORD):
        return found
    if found == TEXT:
        return f"text starting {bytes(data[:32])!r}"
    if found == UNKNOWN:
        return f"bytes {bytes(data[:8]).hex(' ')}" if data else "nothing"
    return f"{found} data"
