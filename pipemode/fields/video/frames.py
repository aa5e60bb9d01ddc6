"""Turning a video's decoded frames into arrays."""

from functools import cache
from typing import Any, Protocol

import numpy as np
from av.video.format import VideoFormat
from av.video.reformatter import VideoReformatter
from numpy.typing import DTypeLike, NDArray

from pipemode.errors import SampleError
from pipemode.fields.video.file import check_pixels


class FrameSettings(Protocol):
    """What a `Video` field says of each frame."""

    @property
    def size(self) -> tuple[int, int] | None: ...
    @property
    def dtype(self) -> DTypeLike | None: ...
    @property
    def max_pixels(self) -> int: ...


class Converter:
    """Turns one video's frames into upright RGB arrays of the field's size and dtype."""

    def __init__(self, field: FrameSettings) -> None:
        self._size, self._max_pixels = field.size, field.max_pixels
        self._dtype = None if field.dtype is None else str(field.dtype)
        self._reformatter = VideoReformatter()  # Setting one up costs more than using it.
        self._turn: tuple[bool, int, int] | None = None

    def __call__(self, frame: Any) -> NDArray[Any]:
        """A view, which may be strided."""
        check_pixels(frame, self._max_pixels)
        self._turn = self._turn or _orientation(frame)
        transposed, down, across = self._turn
        height, width = self._size or (None, None)
        if transposed:
            height, width = width, height
        wanted = _pixel_format(frame.format.name, self._dtype)
        converted = self._reformatter.reformat(frame, width, height, wanted, threads=1)
        pixels: NDArray[Any] = converted.to_ndarray().astype(self._dtype or "uint8", copy=False)
        if pixels.ndim == 2:
            pixels = np.broadcast_to(pixels[..., None], (*pixels.shape, 3))
        return (pixels.transpose(1, 0, 2) if transposed else pixels)[::down, ::across]


@cache
def _pixel_format(stored: str, dtype: str | None) -> str:
    """FFmpeg's name for grey or RGB of the depth that `dtype` asks of this stored format."""
    depths = [part.bits for part in VideoFormat(stored).components if not part.is_alpha]
    # A Bayer pixel's bits are shared out among its colours.
    bits = sum(depths) if stored.startswith("bayer") else max(depths)
    floating = "f16" in stored or "f32" in stored
    if dtype == "uint8" or (bits <= 8 and dtype != "uint16"):
        return "rgb24"
    if bits <= 8:
        # Among deep videos, this one would be nearly black.
        raise SampleError(
            "the video is 8-bit, but the field is uint16", 'remove the dtype, or use "float32"'
        )
    if dtype is None or (floating and dtype != "float32"):
        keeps = "float32" if floating else "uint16"
        raise SampleError(
            f"the video is {bits}-bit ({stored}), but the field is {dtype or 'uint8'}",
            f'give the field dtype="{keeps}" to keep its values, or dtype="uint8" to round them',
        )
    return f"{'gray' if len(depths) == 1 else 'gbrp'}{'f32' if floating else bits}le"


def _orientation(frame: Any) -> tuple[bool, int, int]:
    """Whether to swap rows and columns, and the direction in which to read each afterwards."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, 1, 1
    # A stored point (x, y) is shown at (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    transposed = abs(b) > abs(a)
    down, across = (b, c) if transposed else (d, a)
    return transposed, -1 if down < 0 else 1, -1 if across < 0 else 1
