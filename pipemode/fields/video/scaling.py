"""Cropping and scaling decoded frames' planes, before their colours are converted.

The filter is the image field's. It takes a quarter of the time of FFmpeg's, which scales every row
across before it drops any.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import av
import numpy as np

from pipemode import native
from pipemode.fields.image.picture import warn_of_no_extension
from pipemode.fields.image.resizing import Box, blend

_FORMAT = re.compile(r"(yuvj?)4(?:20|22|40|44)p(10le)?")
_WHOLE = Box(0, 0, 1, 1)
_PIXELS_AT_ONCE, _MOST_AT_ONCE = 2**19, 16
"""A call costs more than a small frame does, so several share one."""


class PlaneScaler:
    """Gives a part of some frames at another size, as one tall 8-bit frame, which it uses again.

    That has `at_once` equal shares, each with a frame's pixels at `inner`.
    """

    def __init__(self, frame: Any, part: Box, height: int, width: int) -> None:
        """The part's edges are shares of the frame's sides."""
        if not native.core:
            warn_of_no_extension()
        self.inner = slice(height), slice(width)
        self._height = height + height % 2  # FFmpeg converts colours two rows at a time.
        pixels = max(frame.height * frame.width, height * width)
        self.at_once = min(max(1, _PIXELS_AT_ONCE // pixels), _MOST_AT_ONCE)
        # Where FFmpeg's own scaling has two neighbours share a colour, which is quicker to convert.
        paired = part == _WHOLE and width % 2 == 0 and frame.planes[1].width < frame.width
        [(family, deep)] = _FORMAT.findall(frame.format.name)
        name, self._deep = family + ("422p" if paired else "444p"), bool(deep)
        self._tall = av.VideoFrame(width, self.at_once * self._height, name)
        self._tall.color_range = frame.color_range
        self._planes = []
        for old, new in zip(frame.planes, self._tall.planes, strict=True):
            sizes = (old.height, old.width), (height, new.width), (self._height, new.line_size)
            self._planes.append((*_blends(part, *sizes, self.at_once), _rows(new, new.line_size)))

    @staticmethod
    def suits(frame: Any) -> bool:
        upright = all(plane.line_size > 0 for plane in frame.planes)
        return bool(_FORMAT.fullmatch(frame.format.name)) and upright and not frame.interlaced_frame

    def __call__(self, frames: Sequence[Any]) -> Any:
        used = len(frames) * self._height
        planes = zip(*(frame.planes for frame in frames), strict=True)
        for olds, (down, across, new) in zip(planes, self._planes, strict=True):
            joined = b"".join(olds) if len(olds) > 1 else olds[0]
            rows = _rows(joined, olds[0].line_size)
            blend(_top_bits(rows) if self._deep else rows, (down[:used], across), new[:used])
        return self._tall


@lru_cache(32)
def _blends(
    part: Box, old: tuple[int, int], new: tuple[int, int], padded: tuple[int, int], count: int
) -> tuple[native.Blends, native.Blends]:
    """For `count` planes, one below the other. The last row and column fill the padding."""
    box = Box(*np.multiply(part, old[::-1] * 2).round(6).tolist())
    down, across = (
        blends.take(np.arange(side), axis=0, mode="clip")
        for blends, side in zip(box.blends(*new), padded, strict=True)
    )
    down = np.tile(down, (count, 1))
    down[:, 0] += np.arange(count, dtype=down.dtype).repeat(padded[0]) * old[0]
    return down, across


def _rows(plane: Any, line_size: int) -> native.Bytes:
    return np.frombuffer(plane, np.uint8).reshape(-1, line_size, 1)


def _top_bits(rows: native.Bytes) -> native.Bytes:
    """The highest eight of ten."""
    deep = rows[..., 0].view("<u2")[..., None]
    np.right_shift(deep, 2, out=(top := np.empty(deep.shape, np.uint8)), casting="unsafe")
    return top
