"""Values stored as bare bytes, as `array.tobytes()` gives them.

Nothing marks such bytes but their length, which a file or a text can have by chance. So a field
tries this last, and bytes that look like either are refused.
"""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

# More than a signature, which pixels can spell: JPEG's is one pink pixel. PNG and JPEG are also
# known when it is the signature that is damaged.
_HEADERS = re.compile(
    rb"""
      .{12}IHDR | \x89PNG.*(IDAT|IEND)
    | .{6}(JFIF|Exif) | \xff\xd8\xff(.{,4096}\xff)?\xdb\0[\x43\x84]
    | II\*\0(?!\0{4})...[\0-\3] | MM\0\*(?!\0{4})[\0-\3] | II\+\0\x08\0\0\0 | MM\0\+\0\x08\0\0
    | BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0
    | GIF8[79]a | P[1-6]\s+(\#|\d+\s+\d) | RIFF....(WEBP|AVI) | \0\0..ftyp | \x1a\x45\xdf\xa3
    | \x89HDF\r\n | \x93NUMPY | PK\x03\x04 | \x1f\x8b\x08[\0-\x1f]
    """,
    re.DOTALL | re.VERBOSE,
)
_CONTROL = re.compile(rb"[\0-\x08\x0b\x0c\x0e-\x1f\x7f]")
_WORD_BYTES = 16
_PICTURE_BYTES = 256


def raw_size(shape: Sequence[int | None], dtype: str) -> int:
    """How many bytes such an array takes, or 0 if its shape is open."""
    return math.prod(size or 0 for size in shape) * np.dtype(dtype).itemsize


def raw_values(data: bytes, shape: Sequence[int | None], dtype: str) -> NDArray[Any] | None:
    """The little-endian array in `data`, if it can only be that."""
    if not data or len(data) != raw_size(shape, dtype):
        return None
    if _HEADERS.match(data) or _is_text(data, shape, dtype) or (dtype == "bool" and max(data) > 1):
        return None
    values = np.frombuffer(data, np.dtype(dtype).newbyteorder("<"))
    return values.astype(dtype).reshape([size or 0 for size in shape])


def _is_text(data: bytes, shape: Sequence[int | None], dtype: str) -> bool:
    """A dim 8-bit picture is all printable too, so for one of those the size alone decides."""
    if (dtype == "uint8" and len(data) >= _PICTURE_BYTES) or _CONTROL.search(data):
        return False
    if len(data) < _WORD_BYTES and len(shape) < 2:  # It may be a word in any encoding.
        return True
    try:
        return len(set(data.decode())) > 1  # One byte over and over is a blank picture.
    except UnicodeDecodeError:
        return False
