"""Decoding an image in any format that we read.

Pillow's format classes are used directly, since `Image.open` would apply its own pixel limit.
"""

import io
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from typing import Any

import imagecodecs
from PIL.BmpImagePlugin import BmpImageFile
from PIL.GifImagePlugin import GifImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.WebPImagePlugin import WebPImageFile

from pipemode.errors import MissingExtraError, PipeModeError, SampleError
from pipemode.fields.base import TYPE_HINT, describe, image_format
from pipemode.fields.image.jpeg import read_jpeg
from pipemode.fields.image.picture import (
    Picture,
    SeveralFrames,
    check_size,
    damaged,
    from_pillow,
    several_frames,
    warn_of_fallback,
    with_alpha,
)
from pipemode.fields.image.png import read_png
from pipemode.fields.image.pnm import read_pnms
from pipemode.fields.image.tiff import read_tiff, read_tiff_stack
from pipemode.framing.detect import binary_kind
from pipemode.wording import excerpt

IMAGE_SUFFIXES = frozenset({
    ".png", ".apng", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".webp", ".bmp", ".gif",
    ".ppm", ".pgm", ".pbm", ".pnm",
})  # fmt: skip
"""How the files that `Image` decodes are named, for whoever lists a folder."""


def read_picture(data: bytes, max_pixels: int) -> Picture:
    """The stored values of an image, whose format is told from its content."""
    kind = image_format(data)
    if kind is None:
        other_image = (binary_kind(data) or "").endswith(" image")
        remedy = "convert it to PNG" if other_image else TYPE_HINT
        raise SampleError(
            f"expected a PNG, JPEG, TIFF, WebP, BMP, GIF or PPM image, found {describe(data)}",
            remedy if data else "replace the empty object",
        )
    with _decoding(kind):
        return _checked(kind, _READERS[kind](data, max_pixels))


def read_pictures(data: bytes, max_pixels: int) -> Iterator[Picture]:
    """Each frame of a stack or an animation, as it is needed. Any other image is one frame."""
    kind = image_format(data) or ""
    if kind != "TIFF":  # A cut stack can pass for one picture.
        with suppress(SeveralFrames):
            yield read_picture(data, max_pixels)
            return
    with _decoding(kind):
        for picture in _SEQUENCE_READERS[kind](data, max_pixels):
            yield _checked(kind, picture)


@contextmanager
def _decoding(kind: str) -> Iterator[None]:
    """Blames the file for what goes wrong, unless this machine lacks memory or a codec."""
    try:
        yield
    except (PipeModeError, MemoryError):
        raise
    except ImportError as error:
        raise MissingExtraError(
            f"the codec for this {kind} image cannot be loaded ({error})",
            "reinstall imagecodecs, Pillow and tifffile, or save the images in another format",
        ) from error
    except Exception as error:  # On damaged files, these libraries raise nearly every kind.
        raise damaged(kind, error) from error


def _checked(kind: str, picture: Picture) -> Picture:
    if picture.pixels.size == 0:
        raise damaged(kind, "it has no pixels")
    if picture.palette is not None and int(picture.pixels.max()) >= len(picture.palette):
        raise damaged(kind, "an index lies beyond the palette")
    return picture


def _read_webp(data: bytes, max_pixels: int) -> Picture:
    if len(data) < 8 + int.from_bytes(data[4:8], "little"):
        raise damaged("WebP", f"it ends at byte {len(data)}")
    if data[12:16] == b"VP8X":  # Opening allocates the canvas, whose size is declared here.
        width, height = (int.from_bytes(data[at : at + 3], "little") + 1 for at in (24, 27))
        check_size(width, height, max_pixels)
    image = WebPImageFile(io.BytesIO(data))
    check_size(*image.size, max_pixels)
    if image.n_frames > 1:
        raise several_frames("WebP")
    try:
        return with_alpha(imagecodecs.webp_decode(data))
    except ImportError as error:
        warn_of_fallback("imagecodecs' WebP decoder", excerpt(error, 200))
        return from_pillow(image, max_pixels)


def _read_bmp(data: bytes, max_pixels: int) -> Picture:
    return from_pillow(BmpImageFile(io.BytesIO(data)), max_pixels)


def _read_gif(data: bytes, max_pixels: int) -> Picture:
    # Pillow would take a cut animation for a shorter one.
    if not data.rstrip(b"\0\r\n ").endswith(b"\0;"):
        raise damaged("GIF", f"it ends at byte {len(data)}, before its last block")
    width, height = struct.unpack_from("<HH", data, 6)
    check_size(width, height, max_pixels)
    image = GifImageFile(io.BytesIO(data))
    if image.is_animated:
        raise several_frames("GIF")
    return from_pillow(image, max_pixels)


def _read_pnm(data: bytes, max_pixels: int) -> Picture:
    first, *others = islice(read_pnms(data, max_pixels), 2)
    if others:
        raise several_frames("PNM")
    return first


def _read_animation(opener: Callable[..., Any], data: bytes, max_pixels: int) -> Iterator[Picture]:
    """Each frame as a viewer shows it, laid over those before."""
    image = opener(io.BytesIO(data))
    check_size(image.width, image.height, max_pixels)
    if image.format == "PNG" and data[24] == 16:
        raise SampleError(
            "the animated PNG is 16-bit, and could only be read as 8", "save it as a TIFF stack"
        )
    # A PNG may start with a picture for viewers that do not animate.
    for number in range(bool(image.info.get("default_image")), image.n_frames):
        image.seek(number)
        yield from_pillow(image, max_pixels)


_READERS: dict[str, Callable[[bytes, int], Picture]] = {
    "PNG": read_png,
    "JPEG": read_jpeg,
    "TIFF": read_tiff,
    "WebP": _read_webp,
    "BMP": _read_bmp,
    "GIF": _read_gif,
    "PNM": _read_pnm,
}
_SEQUENCE_READERS: dict[str, Callable[[bytes, int], Iterator[Picture]]] = {
    "PNG": partial(_read_animation, PngImageFile),
    "TIFF": read_tiff_stack,
    "WebP": partial(_read_animation, WebPImageFile),
    "GIF": partial(_read_animation, GifImageFile),
    "PNM": read_pnms,
}
