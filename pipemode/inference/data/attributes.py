"""Which of a job's stored attributes are read, and how each becomes a frame's values."""

import re
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from itertools import zip_longest
from pathlib import Path
from typing import Any, cast

import numpy as np

from pipemode.catalogs.references import is_reference
from pipemode.errors import ConfigError, SampleError
from pipemode.fields.array import Array
from pipemode.fields.base import Field, Origin, Spec, image_format
from pipemode.fields.hdf5.field import Hdf5
from pipemode.fields.image.field import Image
from pipemode.fields.image.picture import with_alpha
from pipemode.fields.text import Bytes, Json, Text
from pipemode.fields.video.field import Video
from pipemode.framing.gzip import MAGIC, inflated
from pipemode.inference.data.stored import Footage, Stored
from pipemode.job.description import PREPARED_AS
from pipemode.job.schema import Job
from pipemode.prepare.objects import IMAGES, suffix
from pipemode.storage.locations import Location, Missing, S3Location
from pipemode.storage.scratch import scratch_folder
from pipemode.stream.sample import own_copy

Values = dict[str, Any]

_ORIGIN = Origin()
"""Every video draws the same frames, so that its answer does not depend on its place."""


class Attributes:
    """`fields` are all of the job's. With `labelled`, the data must hold the targets too."""

    def __init__(self, job: Job, fields: Mapping[str, Field], *, labelled: bool) -> None:
        self._job = job
        self._sequence = job.window.sequence if job.window else None
        self._gzip = any(channel.gzip for channel in job.channels.values())
        self._all = fields
        self.specs: dict[str, Spec] = {
            key: spec for name, field in fields.items() for key, spec in field.specs(name).items()
        }
        used = {*job.input_names, *(job.target_names if labelled else ())}
        read = set(used)
        if self._sequence not in fields:
            read.add(self._sequence or "")
        if job.transforms_of(PREPARED_AS):  # They may read anything.
            # Large labels are left out: they cost time, and an HDF5 file may not have them.
            read |= self.specs.keys() - set(job.target_names)
            read |= {name for name, field in fields.items() if not _is_file(name, field)}
            used |= read - {self._sequence} if labelled else set()
        self.fields = {
            name: _narrowed(field, read)
            for name, field in fields.items()
            if read & field.specs(name).keys()
        }
        """What is read, where the data has it."""
        self.files = [name for name, field in self.fields.items() if _is_file(name, field)]
        """The attributes whose values are a file's bytes."""
        self.required = [name for name, f in self.fields.items() if used & f.specs(name).keys()]
        self.required = self.required or self.files[:1]

    @property
    def takes_pictures(self) -> bool:
        return any(isinstance(field, Image | Video) for field in self.fields.values())

    @property
    def takes_clips(self) -> bool:
        return any(isinstance(field, Video) and field.frames for field in self.fields.values())

    @property
    def has_datasets(self) -> bool:
        return any(isinstance(field, Hdf5) for field in self.fields.values())

    @property
    def job_reads_files(self) -> bool:
        return any(channel.files for channel in self._job.channels.values())

    @property
    def any_name(self) -> bool:
        """Whether an attribute that the job does not know may name the sequences."""
        return self._job.window is None or self._sequence is not None

    def naming(self, present: Collection[str]) -> str | None:
        return self._sequence if self._sequence in present else None

    def is_unnamed_clip(self, stored: Stored) -> bool:
        """Whether `stored` holds a sequence of frames, which takes its source as its name."""
        return stored.sequence is None and any(
            self._holds_sequence(name, value) for name, value in stored.values.items()
        )

    def of_files(self) -> str:
        """The attribute that a bare file fills."""
        named = [name for name in self.files if name in self.required] or self.files
        name = next(iter(named or self.required or self.fields))
        if lacking := [other for other in self.required if other != name]:
            raise ConfigError(
                f"a file gives only {name!r}, and {', '.join(map(repr, lacking))} is needed too",
                "give a manifest that has them all (pipemode manifest build)",
            )
        return name

    def choices(self) -> Iterator[dict[str, Field]]:
        """What records may hold, from everything that training read down to the least."""
        least = set(self.required)
        for names in (self._all, {*self.fields, self._sequence}, {*least, self._sequence}, least):
            yield {name: field for name, field in self._all.items() if name in names}

    def decode(self, stored: Stored) -> tuple[Iterable[Values], bool]:
        """Its frames, which may be decoded only as they are taken, and if they are a sequence."""
        if stored.error:
            raise stored.error
        values: Values = {}
        columns: list[Iterable[Mapping[str, Any]]] = []
        for name, field in self.fields.items():
            if name not in stored.values:
                values |= self._in_pieces(name, field, stored.values)
            elif self._holds_sequence(name, stored.values[name]) or isinstance(field, Hdf5):
                columns.append(self._rows(name, field, stored.values[name]))
            else:
                try:
                    with _blaming(name):
                        values[name] = self._value(field, stored.values[name])
                except SampleError:
                    if name in self.required or name in self.files:
                        raise
        apart = any(self._holds_sequence(*pair) for pair in stored.values.items())
        return (_side_by_side(columns, values) if columns else [values]), apart

    def whole_pictures(self, stored: Stored) -> Generator[tuple[Any, Fraction | None], None, None]:
        """The first picture attribute's frames, with no crop or resize, and their rate."""
        name, field = next(p for p in self.fields.items() if isinstance(p[1], Image | Video))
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

    def _holds_sequence(self, name: str, value: Any) -> bool:
        field = self.fields.get(name)
        if isinstance(field, Image) and isinstance(value, Footage):
            return True
        if field is None or not field.holds_sequence or isinstance(value, np.ndarray):
            return False
        return not (isinstance(field, Video) and _is_still(value))

    def _in_pieces(self, name: str, field: Field, given: Mapping[str, Any]) -> Values:
        """In place of an HDF5 file, its datasets may be given by their own names."""
        pieces = field.fields if isinstance(field, Hdf5) else {}
        values = {}
        for key in filter(given.__contains__, pieces):
            with _blaming(key):
                values[key] = pieces[key].decode(given[key], _ORIGIN)
        if name in self.required and not values:
            present = ", ".join(f"{key!r:.80}" for key in list(given)[:20])
            raise SampleError(
                f"{name!r} is missing" + (f": there is only {present}" if present else ""),
                f"each sample needs {', '.join(map(repr, self.required))}",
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
        elif whole or self._gzip:
            data = value.read()
            yield inflated(data) if self._gzip and data.startswith(MAGIC) else data
        elif isinstance(value, S3Location):
            with scratch_folder() as scratch:
                value.download(scratch / "object")
                yield scratch / "object"
        else:
            value.size()
            yield Path(value.text)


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


def _narrowed(field: Field, names: Collection[str]) -> Field:
    if not isinstance(field, Hdf5):
        return field
    return replace(field, fields={k: v for k, v in field.fields.items() if k in names})


def _is_file(name: str, field: Field) -> bool:
    if isinstance(field, Text | Json):
        return False
    return is_reference(name) or isinstance(field, Image | Video | Hdf5 | Bytes)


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
