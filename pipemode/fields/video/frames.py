"""Turning a video's decoded frames into arrays, as a player shows them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, groupby
from typing import Any

import numpy as np
from av.video.format import VideoFormat
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from pipemode.errors import SampleError
from pipemode.fields.image.field import Image
from pipemode.fields.image.picture import Picture
from pipemode.fields.image.resizing import Box
from pipemode.fields.video.cropping import EarlyCrop
from pipemode.fields.video.field import Video
from pipemode.fields.video.file import check_pixels
from pipemode.fields.video.lists import in_lists
from pipemode.fields.video.scaling import PlaneScaler

_BT709, _UNTAGGED = 1, 2


def converted(frames: Iterator[Any], field: Video, stream: Any) -> Iterator[NDArray[Any]]:
    """One video's frames as upright arrays of the field's crop, size and dtype.

    Each is a view, which may be strided.
    """
    turn = None
    for _, alike in groupby(frames, _layout):
        first = next(alike)
        turn = turn or _orientation(first)
        convert = Converter(field, stream, first, turn)
        for some in in_lists(chain([first], alike), convert.at_once):
            yield from convert(some)


def _layout(frame: Any) -> tuple[Any, ...]:
    stored = frame.height, frame.width, frame.planes[0].line_size, frame.format.name
    return stored, frame.interlaced_frame, frame.colorspace, frame.color_range


class Converter:
    """Converts the frames that have one frame's layout, `at_once` or fewer in a call."""

    def __init__(self, field: Video, stream: Any, frame: Any, turn: tuple[bool, int, int]) -> None:
        self._turn = turn
        self._dtype = None if field.dtype is None else str(field.dtype)
        self._reformatter = VideoReformatter()  # Setting one up costs more than using it.
        height, width = frame.height, _shown_width(frame, stream, field.as_stored)
        check_pixels(height, max(width, frame.width), field.max_pixels)
        # This is what mpv takes for HD.
        is_hd = (frame.width >= 1280 or frame.height > 576) and not field.as_stored
        self._colours = _BT709 if is_hd and frame.colorspace == _UNTAGGED else frame.colorspace
        wanted, self._gain = _pixel_format(frame.format.name, self._dtype, field.as_stored)

        rows, columns = _as_stored(field.crop, height, width, *turn)
        inside = min(rows.start, columns.start, height - rows.stop, width - columns.stop) >= 0
        size = field.size[:: -1 if turn[0] else 1] if field.size else (len(rows), len(columns))
        scaled = size != (len(rows), len(columns)) and wanted == "rgb24" and not field.as_stored
        self._early: PlaneScaler | EarlyCrop | None = None
        self._finish = field.frame_field if field.crop or field.channels == 1 else None
        if inside and scaled and PlaneScaler.suits(frame):
            left, right = columns.start / width, columns.stop / width
            part = Box(left, rows.start / height, right, rows.stop / height)
            self._early = PlaneScaler(frame, part, *size)
            grey = field.channels == 1
            self._finish = Image((None, None, 1), self._dtype or "uint8") if grey else None
        elif not field.crop:
            height, width = size
        elif inside and width == frame.width and EarlyCrop.suits(frame, rows, columns):
            self._early = EarlyCrop(frame, rows, columns)
            self._finish = replace(field.frame_field, crop=None)
        self.at_once = self._early.at_once if self._early else 1
        self._to: tuple[Any, Any, str] = (
            (None, None, wanted) if self._early else (width, height, wanted)
        )

    def __call__(self, frames: Sequence[Any]) -> NDArray[Any]:
        early, (transposed, down, across) = self._early, self._turn
        frame = early(frames) if early else frames[0]
        frame.colorspace = self._colours
        frame = self._reformatter.reformat(frame, *self._to, threads=1)
        pixels: NDArray[Any] = np.atleast_3d(frame.to_ndarray())
        pixels = pixels.reshape(self.at_once, -1, *pixels.shape[1:])
        pixels = pixels[(slice(len(frames)), *early.inner)] if early else pixels
        if self._gain != 1:
            pixels = pixels * np.float32(self._gain)
            pixels = np.rint(pixels) if self._dtype == "uint16" else pixels
        pixels = pixels.astype(self._dtype or "uint8", copy=False)
        pixels = (pixels.swapaxes(1, 2) if transposed else pixels)[:, ::down, ::across]
        if self._finish:
            tall = self._finish.convert(Picture(pixels.reshape(-1, *pixels.shape[2:])))
            return tall.reshape(len(frames), -1, *tall.shape[1:])
        return pixels if pixels.shape[3] == 3 else np.broadcast_to(pixels, (*pixels.shape[:3], 3))


def _as_stored(
    crop: tuple[int, int, int, int] | None,
    height: int,
    width: int,
    transposed: bool,
    down: int,
    across: int,
) -> tuple[range, range]:
    """The rows and columns of a frame that a crop of the upright picture takes."""

    def taken(start: int, count: int, side: int, direction: int) -> range:
        start = start if direction > 0 else side - start - count
        return range(start, start + count)

    if crop is None:
        return range(height), range(width)
    top, left, tall, wide = crop
    if transposed:
        return taken(left, wide, height, across), taken(top, tall, width, down)
    return taken(top, tall, height, down), taken(left, wide, width, across)


def shown_size(stream: Any, frame: Any, *, as_stored: bool) -> tuple[int, int]:
    height, width = frame.height, _shown_width(frame, stream, as_stored)
    return (width, height) if _orientation(frame)[0] else (height, width)


def _shown_width(frame: Any, stream: Any, as_stored: bool) -> int:
    aspect = 1 if as_stored else float(stream.sample_aspect_ratio or 1)
    return max(1, round(int(frame.width) * aspect))


@cache
def depth(stored: str) -> tuple[int, bool]:
    """A pixel format's bits, and whether it is a picture to watch, which players show in 8 bits.

    Phones and cameras record those as YUV. Deep grey, RGB and Bayer values may be measurements.
    """
    parts = [part for part in VideoFormat(stored).components if not part.is_alpha]
    depths = [part.bits for part in parts]
    # A Bayer pixel's bits are shared out among its colours.
    bits = sum(depths) if stored.startswith("bayer") else max(depths)
    return bits, bits <= 8 or (len(parts) == 3 and parts[0].is_luma)


@cache
def _pixel_format(stored: str, dtype: str | None, as_stored: bool) -> tuple[str, float]:
    """FFmpeg's name for the grey or RGB to ask for, and what to multiply its values by."""
    bits, watched = depth(stored)
    floating = "f16" in stored or "f32" in stored
    if dtype == "uint8" or (dtype is None and watched) or (bits <= 8 and dtype == "float32"):
        return "rgb24", 1
    if bits <= 8:
        return "rgb24", 257
    if dtype is None or (floating and dtype != "float32"):
        keeps = "float32" if floating else "uint16"
        raise SampleError(
            f"the video is {bits}-bit ({stored}), but the field is {dtype or 'uint8'}",
            f'give the field dtype="{keeps}" to keep its values, or dtype="uint8" to round them',
        )
    layout = "gray" if stored.startswith(("gray", "ya")) else "gbrp"
    white = 255 if watched and dtype == "float32" else 65535
    gain = 1 if floating or as_stored else white / (2**bits - 1)
    return f"{layout}{'f32' if floating else bits}le", gain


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
