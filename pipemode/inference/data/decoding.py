"""A stored sample's values as frames, through the job's own fields."""

import re
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from fractions import Fraction
from itertools import zip_longest
from pathlib import Path
from typing import Any, cast

import numpy as np

from pipemode.errors import SampleError
from pipemode.fields.array import Array
from pipemode.fields.base import Field, Origin, image_format
from pipemode.fields.hdf5.field import Hdf5
from pipemode.fields.image.field import Image
from pipemode.fields.image.picture import with_alpha
from pipemode.fields.video.field import Video
from pipemode.framing.gzip import MAGIC, inflated
from pipemode.inference.data.attributes import Attributes
from pipemode.inference.data.stored import Footage, Stored
from pipemode.prepare.objects import IMAGES, suffix
from pipemode.storage.locations import Location, Missing, S3Location
from pipemode.storage.scratch import scratch_folder
from pipemode.stream.sample import own_copy

Values = dict[str, Any]

_ORIGIN = Origin()
"""Every video draws the same frames, so that its answer does not depend on its place."""


class Decoder:
    """Beside what a field takes, this takes pixels, a video for images, and images for a video."""

    def __init__(self, wanted: Attributes) -> None:
        self._wanted = wanted

    def decode(self, stored: Stored) -> tuple[Iterable[Values], bool]:
        """Its frames, which may be decoded only as they are taken, and if they are a sequence."""
        if stored.error:
            raise stored.error
        values: Values = {}
        columns: list[Iterable[Mapping[str, Any]]] = []
        for name, field in self._wanted.fields.items():
            if name not in stored.values:
                values |= self._in_pieces(name, field, stored.values)
            elif holds_sequence(field, stored.values[name]) or isinstance(field, Hdf5):
                columns.append(self._rows(name, field, stored.values[name]))
            else:
                try:
                    with _blaming(name):
                        values[name] = self._value(field, stored.values[name])
                except SampleError:
                    if name in self._wanted.required or name in self._wanted.files:
                        raise
        apart = any(
            holds_sequence(self._wanted.fields.get(n), value) for n, value in stored.values.items()
        )
        return (_side_by_side(columns, values) if columns else [values]), apart

    def whole_pictures(self, stored: Stored) -> Generator[tuple[Any, Fraction | None], None, None]:
        """The first picture attribute's frames, with no crop or resize, and their rate."""
        name, field = next(
            p for p in self._wanted.fields.items() if isinstance(p[1], Image | Video)
        )
        if (value := stored.values.get(name)) is None:
            raise SampleError(f"{name!r} is missing")
        if isinstance(value, Footage) or (isinstance(field, Video) and not _is_still(value)):
            from pipemode.fields.video.file import open_video

            video = Video(None, dtype="uint8")
            with _blaming(name), self._raw(value, whole=False) as raw:
                with open_video(raw, video.max_pixels) as stream:
                    rate = stream.average_rate
                yield from ((row[name], rate) for row in video.expand(name, raw, _ORIGIN).rows)
            return
        image = field if isinstance(field, Image) else _as_image(cast(Video, field))
        if image.crop or image.resize:
            bands = max(3, (*image.shape, 1)[2] or 0)
            image = Image((None, None, bands), image.dtype, sequence=image.sequence)
        yield from ((row[name], None) for row in self._rows(name, image, value))

    def _in_pieces(self, name: str, field: Field, given: Mapping[str, Any]) -> Values:
        """In place of an HDF5 file, its datasets may be given by their own names."""
        pieces = field.fields if isinstance(field, Hdf5) else {}
        values = {}
        for key in filter(given.__contains__, pieces):
            with _blaming(key):
                values[key] = pieces[key].decode(given[key], _ORIGIN)
        if name in self._wanted.required and not values:
            present = ", ".join(f"{key!r:.80}" for key in list(given)[:20])
            raise SampleError(
                f"{name!r} is missing" + (f": there is only {present}" if present else ""),
                f"each sample needs {', '.join(map(repr, self._wanted.required))}",
            )
        return values

    def _value(self, field: Field, value: Any) -> Any:
        if isinstance(field, Video) and field.frames is None:
            field = _as_image(field)
        if isinstance(value, np.ndarray) and isinstance(field, Image):
            return _from_pixels(field, value)
        if isinstance(value, np.ndarray) and isinstance(field, Video):
            return Array(*field.specs("")[""]).convert(value)
        with self._raw(value, whole=not isinstance(field, Video)) as raw:
            return field.decode(raw, _ORIGIN)

    def _rows(self, name: str, field: Field, value: Any) -> Iterator[Mapping[str, Any]]:
        with _blaming(name), self._raw(value, whole=False) as raw:
            if isinstance(field, Image) and isinstance(value, Footage):
                for row in Video(None, dtype=field.dtype).expand(name, raw, _ORIGIN).rows:
                    yield {name: _from_pixels(field, row[name])}
            else:
                yield from field.expand(name, raw, _ORIGIN).rows

    @contextmanager
    def _raw(self, value: Any, *, whole: bool) -> Iterator[Any]:
        """A file that need not be `whole` in memory, as a long video, is read from a disk."""
        value = value.file if isinstance(value, Footage) else value
        if not isinstance(value, Location):
            yield value
        elif whole or (self._wanted.gzip and value.size() and value.piece(0, 2) == MAGIC):
            data = value.read()
            yield inflated(data) if self._wanted.gzip and data.startswith(MAGIC) else data
        elif isinstance(value, S3Location):
            with scratch_folder() as scratch:
                value.download(scratch / "object")
                yield scratch / "object"
        else:
            value.size()
            yield Path(value.text)


def holds_sequence(field: Field | None, value: Any) -> bool:
    if isinstance(field, Image) and isinstance(value, Footage):
        return True
    if field is None or not field.holds_sequence or isinstance(value, np.ndarray):
        return False
    return not (isinstance(field, Video) and _is_still(value))


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except Missing as absent:
        remedy = absent.remedy or "restore it, or correct the reference"
        raise SampleError(absent.cause, remedy, place=f"field {name!r}") from None
    except SampleError as error:
        # A field's advice is for the author of a job, and a model's fields cannot be changed.
        fixed = re.search(r"\b(field|crop)\b", error.remedy)
        remedy = "give data like that of training, or change the job and train again"
        told = error.but(remedy=remedy) if fixed else error
        raise told.at(f"field {name!r}") from error.__cause__


def _is_still(value: Any) -> bool:
    if isinstance(value, Location):
        return suffix(value.text) in IMAGES - {"gif", "apng"}
    return isinstance(value, bytes) and image_format(value) not in (None, "GIF")


def _as_image(field: Video) -> Image:
    """The field for one frame of such a video."""
    shape, dtype = field.specs("")[""]
    return Image(shape, dtype, resize=field.size is not None)


def _from_pixels(field: Image, pixels: Any) -> Any:
    """Through the field's own crop and resize, as if they had been decoded from a file."""
    if pixels.ndim not in (2, 3) or not pixels.size or pixels.dtype.kind not in "uif":
        raise SampleError(
            f"expected an image's pixels, found {pixels.dtype} of shape {pixels.shape}",
            "give (height, width) or (height, width, channels), in RGB order",
        )
    pixels = np.atleast_3d(pixels)
    picture = with_alpha(pixels)
    if pixels.shape[2] > 4 or pixels.shape[2] == (*field.shape, 1)[2]:
        picture = picture._replace(pixels=pixels, alpha=None, bands=pixels.shape[2] not in (1, 3))
    return field.convert(picture)


def _side_by_side(columns: list[Iterable[Mapping[str, Any]]], shared: Values) -> Iterator[Values]:
    for parts in zip_longest(*columns):
        if any(part is None for part in parts):
            raise SampleError("its fields hold different numbers of frames")
        row = {name: value for part in parts for name, value in part.items()}
        yield row | {name: own_copy(value) for name, value in shared.items()}
