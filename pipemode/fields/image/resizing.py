"""Scaling pixels of shape (height, width, channels) to another height and width."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from pipemode import native

_BILINEAR = PIL.Image.Resampling.BILINEAR
_WHOLE = 256
"""What a blend's weights add up to. Its sum then fits in 16 bits, twice as quick as Pillow's 32."""


class Box(NamedTuple):
    """A part of an image, whose edges may lie inside pixels."""

    left: float
    top: float
    right: float
    bottom: float

    def blends(self, height: int, width: int) -> tuple[native.Blends, native.Blends]:
        """Those that resize the part. Pixels wholly outside it play no part."""
        return _blends(self.top, self.bottom, height), _blends(self.left, self.right, width)


def nearest(pixels: NDArray[Any], height: int, width: int) -> NDArray[Any]:
    rows = (2 * np.arange(height) + 1) * pixels.shape[0] // (2 * height)
    columns = (2 * np.arange(width) + 1) * pixels.shape[1] // (2 * width)
    return np.asarray(pixels[rows[:, None], columns])


def resized(pixels: NDArray[Any], height: int, width: int) -> NDArray[Any]:
    """Bilinear, with antialiasing."""

    def scale(plane: NDArray[Any]) -> NDArray[Any]:
        return np.array(PIL.Image.fromarray(plane).resize((width, height), _BILINEAR))

    if pixels.dtype == np.uint8:
        if pixels.shape[2] == 3:
            return scale(pixels)
        if pixels.shape[2] == 1:  # For a small frame, stacking would cost as much as scaling.
            return scale(pixels[..., 0])[..., None]
        return np.stack([scale(plane) for plane in np.moveaxis(pixels, 2, 0)], axis=2)
    planes = np.moveaxis(pixels.astype(np.float32), 2, 0)
    scaled = np.stack([scale(plane) for plane in planes], axis=2)
    return scaled if pixels.dtype.kind == "f" else np.rint(scaled).astype(pixels.dtype)


def resized_box(pixels: native.Bytes, box: Box, height: int, width: int) -> native.Bytes:
    """As `resized`, with coarser weights, for a part of an image."""
    target = np.empty((height, width, pixels.shape[2]), np.uint8)
    blend(pixels, box.blends(height, width), target)
    return target


def blend(
    pixels: native.Bytes, blends: tuple[native.Blends, native.Blends], target: native.Bytes
) -> None:
    if native.core:
        native.core.resize(pixels, blends, target)
        return
    for side in blends:
        sums = np.full((len(side), *pixels.shape[1:]), _WHOLE // 2, np.uint16)
        for tap, weights in enumerate(side.T[1:].astype(np.uint16)):
            sums += pixels[side[:, 0] + tap] * weights[:, None, None]
        pixels = (sums // _WHOLE).swapaxes(0, 1).astype(np.uint8, order="C")
    target[:] = pixels


@lru_cache(32)
def _blends(start: float, end: float, count: int) -> native.Blends:
    """A triangular filter, as wide as two of the old or the new lines, whichever are wider."""
    scale, lowest, limit = (end - start) / count, math.floor(start), math.ceil(end)
    centres, reach = start + (np.arange(count)[:, None] + 0.5) * scale, max(scale, 1)
    taps = min(math.ceil(2 * reach), limit - lowest)
    firsts = np.floor(centres - reach + 0.5).clip(lowest, limit - taps)
    totals = np.maximum(reach - abs(firsts + np.arange(taps) + 0.5 - centres), 0).cumsum(axis=1)
    # Rounding the running totals keeps the sum exact, so that a flat area keeps its value.
    weights = np.diff(np.rint(totals / totals[:, -1:] * _WHOLE), prepend=0)
    return np.hstack([firsts, weights]).astype(np.uint32)
