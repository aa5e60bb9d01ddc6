"""A shrunk value: a signature, its header's length, the header as JSON, and bare pixels.

A pipe brings no index, so each value says for itself which field made it, and from what.
"""

import json
import math
import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, TypeGuard

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from pipemode.errors import SampleError
from pipemode.fields.base import Field
from pipemode.framing.detect import SHRUNK_SIGNATURE

PACK_AGAIN = "pack again with this job"
_START = struct.Struct(f"<{len(SHRUNK_SIGNATURE)}sI")
_FREE = frozenset({"max_pixels", "frames", "sampling", "seed", "short"})
"""The settings that change no frame's pixels."""


class HeldFrames(BaseModel):
    """A video's clock, and the frames of it whose pixels follow."""

    numbers: list[NonNegativeInt]
    times: list[float]
    end: float
    rate: PositiveFloat
    timed: bool


class Header(BaseModel):
    version: Literal[1] = 1
    field: dict[str, Any]
    """As `pixel_settings` gives them."""
    shape: tuple[PositiveInt, ...]
    dtype: Literal["uint8", "uint16", "float32"]
    source: tuple[PositiveInt, PositiveInt] | None = None
    """The height and width before any crop or scaling."""
    identity: str | None = None
    """That of the file which it stands for, by which copies of that are known."""
    stamp: dict[str, Any] | None = None
    video: HeldFrames | None = None

    def before(self, pixels: Iterable[NDArray[Any]]) -> bytes:
        """The whole value."""
        text = self.model_dump_json(exclude_none=True).encode()
        text += b" " * (-(_START.size + len(text)) % 4)  # So that deep pixels are aligned.
        arrays = (np.ascontiguousarray(part, self.stored_dtype).data for part in pixels)
        return b"".join([_START.pack(SHRUNK_SIGNATURE, len(text)), text, *arrays])

    @property
    def stored_dtype(self) -> np.dtype[Any]:
        return np.dtype(self.dtype).newbyteorder("<")


def is_shrunk(stored: object) -> TypeGuard[bytes]:
    return isinstance(stored, bytes) and stored.startswith(SHRUNK_SIGNATURE)


def pixel_settings(field: Field) -> dict[str, Any]:
    """The keys of an image or video field that decide its pixels, as a job file has them."""
    kind = type(field).__name__
    if kind not in ("Image", "Video"):
        return {"type": kind}
    given = {key: value for key, value in vars(field).items() if value and key not in _FREE}
    lists = {key: list(value) for key, value in given.items() if isinstance(value, tuple)}
    return {"type": kind.lower(), **given, **lists}


def mismatch(settings: Mapping[str, Any], field: Field) -> str | None:
    """Why pixels that were shrunk with these settings will not do for `field`, if they won't."""
    if settings == (wanted := pixel_settings(field)):
        return None
    keys = [key for key in {**settings, **wanted} if settings.get(key) != wanted.get(key)]
    was, now = (
        ", ".join(
            f"{key}: {json.dumps(side[key])}" if key in side else f"no {key}"
            for key in (["type"] if "type" in keys else keys)
        )
        for side in (settings, wanted)
    )
    return f"the pack was shrunk for a field with {was}, and this one has {now}"


def read_header(data: bytes) -> tuple[Header, int]:
    """With where the pixels start."""
    start = _START.size + int.from_bytes(data[len(SHRUNK_SIGNATURE) : _START.size], "little")
    try:
        return Header.model_validate_json(data[_START.size : start]), start
    except ValidationError as error:
        first = error.errors()[0]
        if first["loc"] == ("version",):
            cause = f"the shrunk pixels have format version {first['input']!r:.20}"
            raise SampleError(cause, "upgrade pipemode, or pack again") from None
        raise damaged(first["msg"]) from None


def header_of(stored: object) -> Header | None:
    """None for any other value, and for one that decoding will refuse."""
    try:
        return read_header(stored)[0] if is_shrunk(stored) else None
    except SampleError:
        return None


def read_shrunk(data: bytes, field: Field) -> tuple[Header, NDArray[Any]]:
    """The pixels are a view of `data`."""
    header, start = read_header(data)
    if cause := mismatch(header.field, field):
        raise SampleError(cause, PACK_AGAIN)
    dtype = header.stored_dtype
    if len(data) - start != math.prod(header.shape) * dtype.itemsize:
        raise damaged(f"{len(data) - start:,} bytes are not of shape {header.shape}")
    return header, np.ndarray(header.shape, dtype, data, start)


def shrunk_pixels(data: bytes, field: Field) -> NDArray[Any]:
    header, pixels = read_shrunk(data, field)
    return pixels.astype(header.dtype)


def shrunk_views(values: Iterable[object], field: Field) -> Iterator[NDArray[Any] | None]:
    """Each one's pixels with no copy, or None where `read_shrunk` has something to say."""
    for stored in values:
        try:
            yield read_shrunk(stored, field)[1] if is_shrunk(stored) else None
        except SampleError:
            yield None


def damaged(cause: str) -> SampleError:
    return SampleError(f"the shrunk pixels are damaged ({cause})", "pack again")
