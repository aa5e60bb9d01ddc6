"""What a change does to pixels: one warp for all that moves them, one matrix for all light."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[Any]

_OPENCV_DTYPES = frozenset(map(np.dtype, ("uint8", "uint16", "int16", "float32")))
_OPENCV_CHANNELS = 4
_LUMA = np.array([0.299, 0.587, 0.114])


@dataclass(frozen=True)
class Movement:
    """It is in fractions of a side, so pictures of different sizes move alike."""

    flipped: bool
    kept: float
    """How much of each side the crop keeps."""
    across: float
    down: float
    """Where the crop lies, from -1 at one edge to 1 at the other."""
    degrees: float

    def apply(self, pixels: Pixels, *, blend: bool) -> Pixels:
        """Without `blend`, no value appears that was not there before."""
        if self.kept != 1 or self.degrees:
            return _each_frame(partial(self._warp, blend=blend), pixels)
        return _each_frame(partial(cv2.flip, flipCode=1), pixels) if self.flipped else pixels

    def _warp(self, frame: Pixels, blend: bool) -> Pixels:
        height, width = frame.shape[:2]
        angle, mirror = math.radians(self.degrees), -1 if self.flipped else 1
        cos, sin = self.kept * math.cos(angle), self.kept * math.sin(angle)
        x, y, slack = (width - 1) / 2, (height - 1) / 2, (1 - self.kept) / 2
        # From each pixel of the result to its place in the frame, turning about the centre.
        matrix = [
            [mirror * cos, -sin, x + self.across * slack * width - mirror * cos * x + sin * y],
            [mirror * sin, cos, y + self.down * slack * height - mirror * sin * x - cos * y],
        ]
        flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_LINEAR if blend else cv2.INTER_NEAREST)
        return cv2.warpAffine(
            frame, np.array(matrix), (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE
        )


@dataclass(frozen=True)
class Lighting:
    """Factors, which suit any range of values: 12 bits stored in 16, or floats from 0 to 1."""

    brightness: float
    contrast: float
    colour: float

    def apply(self, pixels: Pixels) -> Pixels:
        if self.brightness == self.contrast == self.colour == 1:
            return pixels
        rgb = pixels.ndim > 2 and pixels.shape[-1] == 3
        return _each_frame(partial(self._relight, rgb=rgb), pixels)

    def _relight(self, frame: Pixels, rgb: bool) -> Pixels:
        channels = frame.shape[2]
        means = np.array(cv2.mean(frame)[:channels])
        if not math.isfinite(means.sum()):  # One NaN would spread over the whole frame.
            means = np.ma.masked_invalid(frame).mean((0, 1)).filled(0)
        matrix = np.eye(channels, channels + 1)
        if rgb:
            matrix[:, :3] = self.colour * matrix[:, :3] + (1 - self.colour) * _LUMA
        matrix *= self.brightness * self.contrast
        matrix[:, -1] = self.brightness * (1 - self.contrast) * (means @ _LUMA if rgb else means)
        return cv2.transform(frame, matrix)


def _each_frame(change: Callable[[Pixels], Pixels], pixels: Pixels) -> Pixels:
    """`change` takes what OpenCV does: (height, width, a few channels), in one of a few dtypes."""
    if not pixels.size:
        return pixels
    if pixels.ndim > 3:
        return np.stack([_each_frame(change, frame) for frame in pixels])
    frame = pixels.reshape(*pixels.shape[:2], -1)
    if frame.shape[2] > _OPENCV_CHANNELS:
        bands = [_each_frame(change, frame[..., band]) for band in range(frame.shape[2])]
        return np.stack(bands, -1)
    if pixels.dtype in _OPENCV_DTYPES:
        return change(frame).reshape(pixels.shape)
    changed = change(frame.astype(np.float64)).reshape(pixels.shape)
    if pixels.dtype.kind in "iu":
        limits = np.iinfo(pixels.dtype)
        changed = changed.round().clip(limits.min, limits.max)
    return changed.astype(pixels.dtype)
