"""The `Image` field: a stored picture in a declared shape and dtype."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import PIL.Image
from numpy.typing import DTypeLike, NDArray

from pipemode import native
from pipemode.errors import ConfigError, SampleError, is_whole, whole
from pipemode.fields.array import Shape, cast, check_bytes, checked_dtype, checked_shape
from pipemode.fields.base import Field, Origin, Raw, Rows, Spec, as_bytes, image_format
from pipemode.fields.image.formats import read_picture, read_pictures
from pipemode.fields.image.jpeg import JpegRecipe, Wanted, recipe_for, runs_by_recipe
from pipemode.fields.image.picture import (
    MAX_PIXELS,
    Picture,
    TooLarge,
    check_size,
    warn_of_no_extension,
)
from pipemode.fields.image.png import read_plain_pngs
from pipemode.fields.image.resizing import nearest, resized
from pipemode.fields.raw import raw_values
from pipemode.fields.shrunk.stored import is_shrunk, shrunk_pixels, shrunk_views
from pipemode.wording import excerpt, plural

DTYPES = ("uint8", "uint16", "float32")
_SMALL_PIXELS = 2**24
_FEW_BANDS = 7

# ITU-R BT.601 luma, in units of 2**-16. The sum is 2**16, so grey stored as colour is unchanged.
_LUMA = (19595, 38470, 7471)
_LUMA_SHARES = np.array(_LUMA, np.float32)[:, None] / 2**16
_QUICKER_THAN_PILLOW = 224 * 224 * 3


@dataclass(frozen=True, init=False)
class Image(Field):
    """An encoded image or bare pixels, of shape (height, width) or (height, width, channels).

    Colour is RGB, and grey expands to it; alpha is dropped; no gamma is applied. `dtype` must
    match the stored depth, except that `float32` takes any depth, unscaled. With `resize`, other
    sizes are scaled to the shape; "fast" lets JPEG's decoder do part of that, so pixels differ
    slightly. With `indices`, a mask gives its palette indices, not colours. Channels other than 1
    or 3 are the file's bands, as stored. `crop` is (top, left, height, width), and comes first.
    With `sequence`, each frame of a stack or an animation is a sample.
    """

    shape: Shape
    dtype: str
    resize: bool | Literal["fast"]
    indices: bool
    max_pixels: int
    crop: tuple[int, ...] | None
    sequence: bool

    def __init__(
        self,
        shape: Sequence[int | None],
        dtype: DTypeLike = "uint8",
        resize: bool | Literal["fast"] = False,
        *,
        indices: bool = False,
        max_pixels: int = MAX_PIXELS,
        crop: Sequence[int] | None = None,
        sequence: bool = False,
    ) -> None:
        shape, wrong = checked_shape(shape, "Image"), partial(ConfigError, place="Image")
        if not _is_image_shape(shape):
            raise wrong(
                f"shape must be (height, width, channels) or (height, width), not {excerpt(shape)}",
                "channels come last, and their number must be given",
            )
        if isinstance(resize, str) and resize != "fast":
            raise wrong(f'resize must be True, False or "fast", not {excerpt(resize)}')
        if resize and None in shape:
            raise wrong(f"resize needs a height and a width, not {shape}")
        if indices and shape[2:] not in ((), (1,)):
            raise wrong(f"indices have one channel, so the shape cannot be {shape}")
        most = whole("max_pixels", max_pixels, place="Image")
        dtype = checked_dtype(dtype, DTYPES, "Image")
        check_bytes(shape, dtype, "Image")
        vars(self).update(shape=shape, dtype=dtype, resize=resize, indices=indices, max_pixels=most)
        vars(self).update(
            crop=None if crop is None else self._checked_crop(crop), sequence=sequence
        )

    def _checked_crop(self, crop: Sequence[int]) -> tuple[int, ...]:
        wrong = partial(ConfigError, place="Image")
        four = isinstance(crop, tuple | list) and len(crop) == 4
        if not (four and all(map(is_whole, crop, (0, 0, 1, 1)))):
            raise wrong(f"crop must be (top, left, height, width) in pixels, not {excerpt(crop)}")
        sides = zip(self.shape[:2], crop[2:], strict=True)
        if not self.resize and any(side not in (None, cropped) for side, cropped in sides):
            raise wrong(
                f"the crop is {crop[2]} high and {crop[3]} wide, but the shape is {self.shape}",
                "make them agree, or set resize=True",
            )
        return tuple(map(int, crop))

    def specs(self, name: str) -> dict[str, Spec]:
        return {name: Spec(self.shape, self.dtype)}

    def decode(self, raw: Raw, origin: Origin) -> NDArray[Any]:
        data = as_bytes(raw, "an encoded image")
        if self.sequence:
            return np.stack(list(self._frames(data)))
        if is_shrunk(data):
            return shrunk_pixels(data, self)
        try:
            with self._pixel_limit() as limit:
                return self._read(data, limit)
        except SampleError:
            # Bare pixels do not tell the size from which to crop.
            if self.crop or (pixels := raw_values(data, self.shape, self.dtype)) is None:
                raise
            return pixels

    def _read(self, data: bytes, limit: int) -> NDArray[Any]:
        if self._wanted and image_format(data) == "JPEG":
            recipe = recipe_for(data, limit, self._wanted)
            if recipe and recipe.reduction and (pixels := next(recipe.read([data]))) is not None:
                return self._fitted(pixels)
        return self.convert(read_picture(data, limit))

    @property
    def _wanted(self) -> Wanted | None:
        """What JPEG's decoder may work towards."""
        height, width, channels = (*self.shape, 1)[:3]
        if self.resize == "fast" and height and width and channels in (1, 3) and not self.indices:
            return Wanted(height, width, channels == 1, self.crop)
        return None

    @property
    def expands(self) -> bool:
        return self.sequence

    @property
    def holds_sequence(self) -> bool:
        return self.expands

    def expand(self, name: str, raw: Raw, origin: Origin) -> Rows:
        if not self.sequence:
            return super().expand(name, raw, origin)
        frames = self._frames(as_bytes(raw, "an encoded image"))
        return Rows(({name: frame} for frame in frames), sequence=True)

    def _frames(self, data: bytes) -> Iterator[NDArray[Any]]:
        with self._pixel_limit() as limit:
            if is_shrunk(data):
                yield from shrunk_pixels(data, self)
            elif image_format(data) == "JPEG":
                yield self._read(data, limit)
            else:
                yield from map(self.convert, read_pictures(data, limit))

    @property
    def _most_pixels(self) -> int:
        """An image that is far too large for the shape is not decoded."""
        height, width, channels = (*self.shape, 1)[:3]
        if height and width and not (self.resize or self.crop):
            return min(self.max_pixels, max(max(4, channels or 1) * height * width, _SMALL_PIXELS))
        return self.max_pixels

    @contextmanager
    def _pixel_limit(self) -> Iterator[int]:
        try:
            yield self._most_pixels
        except TooLarge as error:
            check_size(error.width, error.height, self.max_pixels)
            raise self._wrong_size(error.height, error.width) from None

    def decode_together(self, raws: Sequence[Raw]) -> Sequence[NDArray[Any] | None]:
        # A subclass may decode in its own way.
        if type(self) is not Image or self.sequence:
            return super().decode_together(raws)
        if not native.core:
            warn_of_no_extension()
        stored = [_contents(raw) if isinstance(raw, Path) else raw for raw in raws]
        found: list[NDArray[Any] | None] = []
        for recipe, run in runs_by_recipe(stored, self._most_pixels, self._wanted):
            if recipe:
                found += self._jpegs(recipe, run)
            else:
                found += shrunk_views(run, self) if is_shrunk(run[0]) else self._plain_pngs(run)
        return found

    def _jpegs(self, recipe: JpegRecipe, files: list[bytes]) -> Iterator[NDArray[Any] | None]:
        finished = self.dtype == "uint8" and (recipe.reduction or not self.crop)
        for pixels in recipe.read(files):
            if pixels is not None and not (finished and pixels.shape == self.shape):
                try:
                    pixels = (
                        self._fitted(pixels) if recipe.reduction else self.convert(Picture(pixels))
                    )
                except SampleError:
                    pixels = None
            yield pixels

    def _plain_pngs(self, raws: Sequence[Raw]) -> Sequence[NDArray[Any] | None]:
        sizes = tuple(filter(None, self.shape))
        plain = self.dtype == "uint8" and sizes == self.shape and sizes[2:] in ((), (1,), (3,))
        if plain and not self.crop and sizes[0] * sizes[1] <= self.max_pixels:
            return read_plain_pngs(raws, sizes)
        return super().decode_together(raws)

    def convert(self, picture: Picture) -> NDArray[Any]:
        """A decoded picture in this field's shape and dtype."""
        pixels, palette = self._cropped(self._bands(picture)), picture.palette
        if palette is None and pixels.shape == self.shape and pixels.dtype == self.dtype:
            return pixels
        if self.indices and pixels.shape[2] != 1:
            raise SampleError(
                "the image holds colours, not indices", "save the mask with a palette or as grey"
            )
        if palette is not None and not self.indices:
            pixels = palette[pixels[..., 0]]
        return self._fitted(pixels)

    def _fitted(self, pixels: NDArray[Any]) -> NDArray[Any]:
        self._check_depth(pixels.dtype)
        colour = self.shape[2:] == (3,)
        if pixels.shape[2] == 3 and not colour:
            pixels = _grey(pixels)
        pixels = cast(self._sized(pixels), self.dtype)
        if pixels.shape[2] == 1 and colour:
            return np.repeat(pixels, 3, axis=2)
        return np.ascontiguousarray(pixels if len(self.shape) == 3 else pixels[..., 0])

    def _bands(self, picture: Picture) -> NDArray[Any]:
        """The stored values, if the field has room for all but alpha."""
        pixels, wanted = picture.pixels, (*self.shape, 1)[2]
        found = pixels.shape[2]
        if found == wanted or (wanted in (1, 3) and not picture.bands):
            return pixels
        if picture.alpha is not None and picture.palette is None and wanted == found + 1:
            return np.concatenate([pixels, picture.alpha], axis=2)
        found = 3 if picture.palette is not None and picture.colour else found
        raise SampleError(
            f"the image has {plural(found, 'band')}, but the field has {wanted}",
            f"give the field the shape {(*self.shape[:2], found)}",
        )

    def _cropped(self, pixels: NDArray[Any]) -> NDArray[Any]:
        if self.crop is None:
            return pixels
        top, left, height, width = self.crop
        part = pixels[top : top + height, left : left + width]
        if part.shape[:2] != (height, width):
            raise SampleError(
                f"the crop {list(self.crop)} reaches outside an image {pixels.shape[0]} high and "
                f"{pixels.shape[1]} wide",
                "correct the crop, which is [top, left, height, width]",
            )
        return part.copy()  # A view would keep the whole picture alive.

    def _check_depth(self, stored: np.dtype[Any]) -> None:
        if self.dtype in (stored.name, "float32") or (self.indices and stored.name == "uint8"):
            return
        # Widening is refused too: among 16-bit frames, an 8-bit one would be nearly black.
        kind = {"u": "", "i": " signed", "f": " floating-point"}[stored.kind]
        remedy = stored.name if stored.name in DTYPES else "float32"
        raise SampleError(
            f"the image is {stored.itemsize * 8}-bit{kind}, but the field is {self.dtype}",
            f'give the field dtype="{remedy}", or save the image at the field\'s depth',
        )

    def _sized(self, pixels: NDArray[Any]) -> NDArray[Any]:
        found = pixels.shape[:2]
        height, width = self.shape[0] or found[0], self.shape[1] or found[1]
        if found == (height, width):
            return pixels
        if not self.resize:
            raise self._wrong_size(*found)
        # Classes cannot be averaged.
        return (nearest if self.indices else resized)(pixels, height, width)

    def _wrong_size(self, height: int, width: int) -> SampleError:
        return SampleError(
            f"expected shape {self.shape}, found an image {height} high and {width} wide",
            "correct the field's shape, or set resize=True",
        )


def _contents(path: Path) -> Raw:
    """Those of a file that may be decoded with others. Any other would only be read twice."""
    if path.suffix.lower() in (".jpg", ".jpeg", ".png"):
        with suppress(OSError):
            return path.read_bytes()
    return path


def _is_image_shape(shape: Shape) -> bool:
    if len(shape) != 3:
        return len(shape) == 2
    height, width, channels = shape
    channels_first = height in (1, 3) and min(width or 0, channels or 0) > _FEW_BANDS
    return channels is not None and not channels_first


def _grey(pixels: NDArray[Any]) -> NDArray[Any]:
    if pixels.dtype == np.uint8 and pixels.size <= _QUICKER_THAN_PILLOW:
        # float32 holds these sums exactly, so they equal Pillow's.
        return (pixels.astype(np.float32) @ _LUMA_SHARES + 0.5).astype(np.uint8)
    if pixels.dtype == np.uint8:  # Pillow does the same sum, faster and in less memory.
        return np.array(PIL.Image.fromarray(pixels).convert("L"))[..., None]
    if pixels.dtype == np.uint16:
        weighted = pixels @ np.array(_LUMA, np.uint32) + 2**15
        return np.asarray(weighted >> 16, np.uint16)[..., None]
    return np.asarray(pixels @ (np.array(_LUMA) / 2**16))[..., None]
