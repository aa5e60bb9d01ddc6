"""Arrays of any dtype and shape as pictures that a person can look at."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_MAX_FRAMES = 32


def as_frames(value: Any, *, framed: bool, image: bool) -> NDArray[Any] | None:
    """`value` as (frames, height, width, 1 or 3), if it is a picture or several."""
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf" or not value.size:
        return None
    axes = value.ndim - framed
    if axes < 2:
        return None
    if axes > 2 and value.shape[-1] not in (1, 3) and value.shape[-1] < value.shape[-3]:
        value = np.moveaxis(value, -1, -3)  # Channels that are no colours are drawn one by one.
    if axes == 2 or value.shape[-1] not in (1, 3):
        value = value[..., None]
    height, width, channels = value.shape[-3:]
    if not image and min(height, width) < 8:
        return None
    frames = value.reshape(-1, height, width, channels)
    chosen = np.linspace(0, len(frames) - 1, min(len(frames), _MAX_FRAMES)).round().astype(int)
    return np.asarray(frames[chosen])


def visible(frames: NDArray[Any], *, indices: bool) -> NDArray[np.uint8]:
    """8-bit values as they are, classes in colours of their own, and the rest stretched."""
    if indices:
        return np.asarray(frames.astype(np.int64) * [151, 89, 223] % 256, np.uint8)
    if frames.dtype == np.uint8:
        return frames
    values = np.nan_to_num(frames.astype(np.float32), nan=0, posinf=0, neginf=0)
    low, high = values.min(), values.max()
    return np.asarray(((values - low) / ((high - low) or 1) * 255).round(), np.uint8)


def thumbnail(frame: NDArray[np.uint8], tile: int) -> Image.Image:
    image = Image.fromarray(np.ascontiguousarray(frame[..., 0] if frame.shape[2] == 1 else frame))
    scale = tile / max(image.size)
    size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
    return image.resize(size, Image.Resampling.NEAREST if scale > 1 else Image.Resampling.BOX)
