"""Scaling pixels of shape (height, width, channels) to another height and width."""

import math
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
from numpy.typing import NDArray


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


def resized(pixels: NDArray[Any], height: int, width: int, box: Box | None = None) -> NDArray[Any]:
    """Bilinear, with antialiasing. Pixels that lie wholly outside `box` play no part."""
    if box:
        left, top = int(box.left), int(box.top)
        pixels = pixels[top : math.ceil(box.bottom), left : math.ceil(box.right)]
        box = Box(box.left - left, box.top - top, box.right - left, box.bottom - top)

    def scale(plane: NDArray[Any]) -> NDArray[Any]:
        image = PIL.Image.fromarray(plane)
        return np.array(image.resize((width, height), PIL.Image.Resampling.BILINEAR, box))

    if pixels.dtype == np.uint8:
        if pixels.shape[2] == 3:
            return scale(pixels)
        return np.stack([scale(plane) for plane in np.moveaxis(pixels, 2, 0)], axis=2)
    planes = np.moveaxis(pixels.astype(np.float32), 2, 0)
    scaled = np.stack([scale(plane) for plane in planes], axis=2)
    return scaled if pixels.dtype.kind == "f" else np.rint(scaled).astype(pixels.dtype)
