"""Scaling pixels of shape (height, width, channels) to another height and width."""

import math
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from pipemode import native

_BILINEAR = PIL.Image.Resampling.BILINEAR


class Box(NamedTuple):
    """A part of an image, whose edges may lie inside pixels."""

    left: float
    top: float
    right: float
    bottom: float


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
        return np.stack([scale(plane) for plane in np.moveaxis(pixels, 2, 0)], axis=2)
    planes = np.moveaxis(pixels.astype(np.float32), 2, 0)
    scaled = np.stack([scale(plane) for plane in planes], axis=2)
    return scaled if pixels.dtype.kind == "f" else np.rint(scaled).astype(pixels.dtype)


def resized_box(pixels: NDArray[np.uint8], box: Box, height: int, width: int) -> NDArray[np.uint8]:
    """As `resized`, for a part of a grey or RGB image. Pixels wholly outside it play no part.

    The height changes first, which is the quicker order in C, and rounds a little differently.
    """
    if native.core:
        target = np.empty((height, width, pixels.shape[2]), np.uint8)
        native.core.resize(pixels, box, target)
        return target
    left, top = int(box.left), int(box.top)
    part = pixels[top : math.ceil(box.bottom), left : math.ceil(box.right)]
    image = PIL.Image.fromarray(part[..., 0] if part.shape[2] == 1 else part)
    rows = (0, box.top - top, image.width, box.bottom - top)
    columns = (box.left - left, 0, box.right - left, height)
    image = image.resize((image.width, height), _BILINEAR, rows)
    return np.atleast_3d(np.array(image.resize((width, height), _BILINEAR, columns)))
