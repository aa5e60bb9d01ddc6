"""What a change does to pixels: one warp for all that moves them, one matrix for all light."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[Any]

_OPENCV_DTYPES = frozenset(map(np.dtype, ("uint8", "uint16", "int16", "float32")))
_OPENCV_CHANNELS = 4
_MOST_CHANNELS = 128
"""What any version of OpenCV can warp in one call."""
_SMALL_FRAME = 4096
"""Up to so many values, a call for each frame takes longer than the work that it does."""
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

    @property
    def changes(self) -> bool:
        return self.flipped or self.kept != 1 or self.degrees != 0

    def apply(self, pixels: Pixels, *, blend: bool) -> Pixels:
        """Without `blend`, no value appears that was not there before."""
        if self.kept != 1 or self.degrees:
            return _each_frame(partial(self._warp, blend=blend), pixels)
        return _each_frame(partial(cv2.flip, flipCode=1), pixels) if self.flipped else pixels

    def apply_each(self, frames: Sequence[Pixels], *, blend: bool) -> Iterator[Pixels]:
        """Grey frames are warped as the channels of one picture, in under half the time."""
        for at in range(0, len(frames), _OPENCV_CHANNELS):
            some = list(frames[at : at + _OPENCV_CHANNELS])
            if len(some) > 1 and _are_grey(some) and (self.kept != 1 or self.degrees):
                # Always as many, since OpenCV is slow with two channels, and rounds otherwise.
                warped = self._warp(cv2.merge((some * 2)[:_OPENCV_CHANNELS]), blend)
                yield from (one.reshape(some[0].shape) for one in cv2.split(warped)[: len(some)])
            else:
                yield from (self.apply(frame, blend=blend) for frame in some)

    def apply_together(self, frames: Pixels, *, blend: bool) -> Pixels:
        """Small frames are moved as the channels of a few pictures."""
        if not self.changes:
            return frames
        moved = []
        for some in np.array_split(frames, -(-len(frames) // (_MOST_CHANNELS // frames.shape[3]))):
            picture = np.ascontiguousarray(some.transpose(1, 2, 0, 3))
            warped = self._warp(picture.reshape(*picture.shape[:2], -1), blend)
            moved.append(warped.reshape(picture.shape).transpose(2, 0, 1, 3))
        return np.concatenate(moved, out=np.empty_like(frames, order="C"))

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

    @property
    def changes(self) -> bool:
        return not self.brightness == self.contrast == self.colour == 1

    def apply(self, pixels: Pixels) -> Pixels:
        rgb = pixels.ndim > 2 and pixels.shape[-1] == 3
        return _each_frame(partial(self._relight, rgb=rgb), pixels)

    def apply_together(self, frames: Pixels) -> Pixels:
        """Small frames are lit as one picture, with a row for each."""
        rows = frames.reshape(len(frames), -1, channels := frames.shape[3])
        floats = rows.astype(np.float32)
        means = np.full(rows.shape[1], 1 / rows.shape[1], np.float32) @ floats
        if not math.isfinite(means.sum()):
            return self.apply(frames)
        rgb = channels == 3
        lit: Pixels = cv2.transform(floats, _gains(self, channels, rgb)).reshape(rows.shape)
        lit += self._offsets(means, rgb).astype(np.float32)[:, None]
        if frames.dtype.kind != "f":
            limits = np.iinfo(frames.dtype)
            np.rint(lit, out=lit).clip(limits.min, limits.max, out=lit)
        return lit.astype(frames.dtype, copy=False).reshape(frames.shape)

    def _relight(self, frame: Pixels, rgb: bool) -> Pixels:
        channels = frame.shape[2]
        means = np.array(cv2.mean(frame)[:channels])
        if not math.isfinite(means.sum()):  # One NaN would spread over the whole frame.
            means = np.ma.masked_invalid(frame).mean((0, 1)).filled(0)
        matrix = np.empty((channels, channels + 1))
        matrix[:, :-1], matrix[:, -1] = _gains(self, channels, rgb), self._offsets(means, rgb)
        return cv2.transform(frame, matrix)

    def _offsets(self, means: Pixels, rgb: bool) -> Pixels:
        """Contrast is about each frame's own mean."""
        return self.brightness * (1 - self.contrast) * (means @ _LUMA[:, None] if rgb else means)


@lru_cache
def _gains(light: Lighting, channels: int, rgb: bool) -> Pixels:
    matrix = np.eye(channels)
    mixed = light.colour * matrix + (1 - light.colour) * _LUMA if rgb else matrix
    return mixed * (light.brightness * light.contrast)


def _are_grey(frames: Sequence[Pixels]) -> bool:
    first = frames[0]
    alike = all((frame.shape, frame.dtype) == (first.shape, first.dtype) for frame in frames)
    return alike and first.shape[2:] in ((), (1,)) and first.size > 0 and first.dtype == np.uint8


def are_small(frames: Pixels) -> bool:
    usual = frames.ndim == 4 and frames.shape[3] <= _OPENCV_CHANNELS
    return usual and frames.dtype in _OPENCV_DTYPES and 0 < frames[0].size <= _SMALL_FRAME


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
