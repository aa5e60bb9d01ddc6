"""Decoding an image in any format that we read."""

import imagecodecs

from pipemode.errors import SampleError
from pipemode.fields.picture import Picture, damaged
from pipemode.fields.stored import ORDER_HINT, describe, image_format


def read_picture(data: bytes, max_pixels: int) -> Picture:
    kind = image_format(data)
    if kind not in ("PNG", "JPEG"):
        raise SampleError(f"expected an image, found {describe(data)}; {ORDER_HINT}")
    try:
        pixels = (imagecodecs.png_decode if kind == "PNG" else imagecodecs.jpeg8_decode)(data)
    except (RuntimeError, ValueError) as error:
        raise damaged(kind, error) from None
    pixels = pixels.reshape(*pixels.shape[:2], -1)
    return Picture(pixels[..., : 3 if pixels.shape[2] > 2 else 1])
