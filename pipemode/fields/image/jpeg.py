"""JPEG decoding by libjpeg-turbo: whole, or at a reduced size on the way to a smaller shape."""

import io
from typing import Any, NamedTuple

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import ExifTags
from PIL.JpegImagePlugin import JpegImageFile

from pipemode.fields.image.picture import Picture, check_size
from pipemode.fields.image.resizing import Box, resized

# libjpeg only warns about these, and fills the rest of the picture with grey.
_LOST_DATA = ("premature end", "bad huffman", "bad arithmetic", "instead of rst")
_SPACES = {"L": "GRAY", "RGB": "RGB", "CMYK": "CMYK"}
_DIVISORS = (8, 4, 2)
"""libjpeg can also scale by 3/8 and so on, but without SIMD, which is slower than a half."""
_BLOCK = 8

# The EXIF orientations that make each change to the stored pixels, in this order.
_TRANSPOSED, _MIRRORED, _UPSIDE_DOWN = (5, 6, 7, 8), (2, 3, 6, 7), (3, 4, 7, 8)


class Wanted(NamedTuple):
    """What a field makes of the upright image."""

    height: int
    width: int
    grey: bool
    crop: tuple[int, ...] | None


class _Reduction(NamedTuple):
    """How to get from the file to the wanted size. All is as stored, and not yet upright."""

    decoded: tuple[int, int]
    box: Box
    size: tuple[int, int]


def read_jpeg(data: bytes, max_pixels: int) -> Picture:
    image = JpegImageFile(io.BytesIO(data))
    check_size(*image.size, max_pixels)
    space = _SPACES[image.mode]
    try:
        pixels = simplejpeg.decode_jpeg(data, space, strict=True)
    except ValueError as error:
        if any(sign in str(error).lower() for sign in _LOST_DATA):
            raise
        pixels = None  # Cameras pad between markers, or subsample oddly; Pillow reads those.
    if pixels is None or space == "CMYK":
        pixels = np.atleast_3d(np.array(image.convert("RGB") if space == "CMYK" else image))
    return Picture(_upright(pixels, _orientation(image)))


def read_reduced_jpeg(data: bytes, max_pixels: int, wanted: Wanted) -> Picture | None:
    """The image, cropped and resized. None leaves it to `read_jpeg`, which says what is wrong."""
    try:
        image = JpegImageFile(io.BytesIO(data))
        check_size(*image.size, max_pixels)
        orientation = _orientation(image)
        reduction = _reduction(image.height, image.width, orientation, wanted)
        if reduction is None or image.mode == "CMYK":
            return None
        space = "GRAY" if wanted.grey else _SPACES[image.mode]
        height, width = reduction.decoded
        pixels = simplejpeg.decode_jpeg(data, space, min_height=height, min_width=width)
    except MemoryError:
        raise
    except Exception:
        return None
    return Picture(_upright(resized(pixels, *reduction.size, reduction.box), orientation))


def _reduction(height: int, width: int, orientation: object, wanted: Wanted) -> _Reduction | None:
    """The smallest decoding that leaves no side shorter than is wanted, if it is not the whole."""
    turned = orientation in _TRANSPOSED
    upright = (width, height) if turned else (height, width)
    top, left, rows, columns = wanted.crop or (0, 0, *upright)
    below, beside = upright[0] - top - rows, upright[1] - left - columns
    fitting = (d for d in _DIVISORS if rows >= d * wanted.height and columns >= d * wanted.width)
    divisor = next(fitting, None)
    # The decoder is told a size, and not a scale. Under one block, several scales give one size.
    if divisor is None or min(below, beside) < 0 or min(height, width) < _BLOCK:
        return None
    top = below if orientation in _UPSIDE_DOWN else top
    left = beside if orientation in _MIRRORED else left
    size = (wanted.height, wanted.width)
    if turned:
        top, left, rows, columns, size = left, top, columns, rows, (size[1], size[0])
    box = Box(*(edge / divisor for edge in (left, top, left + columns, top + rows)))
    return _Reduction((-(-height // divisor), -(-width // divisor)), box, size)


def _orientation(image: JpegImageFile) -> object:
    return image.getexif().get(ExifTags.Base.Orientation) if "exif" in image.info else None


def _upright(pixels: NDArray[Any], orientation: object) -> NDArray[Any]:
    if orientation in _TRANSPOSED:
        pixels = pixels.swapaxes(0, 1)
    if orientation in _MIRRORED:
        pixels = pixels[:, ::-1]
    if orientation in _UPSIDE_DOWN:
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)
