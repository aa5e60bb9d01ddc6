"""New footage, brought to the form that a model's field was declared for.

Beside what the field takes, a model takes pixels, a video for images, and images for a video.
"""

import os
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from pipemode.errors import SampleError, needs_extra
from pipemode.fields.array import Array
from pipemode.fields.base import Field, Origin, Raw, Rows, Spec, image_format
from pipemode.fields.hdf5.field import Hdf5
from pipemode.fields.image.field import Image
from pipemode.fields.image.picture import with_alpha
from pipemode.fields.video.field import MAX_PIXELS, Video
from pipemode.framing.gzip import MAGIC, inflated
from pipemode.listings.suffixes import IMAGES, VIDEOS, suffix
from pipemode.storage.locations import Location, Missing, S3Location, locate
from pipemode.storage.scratch import scratch_folder
from pipemode.stream.sources.seekable.references import ObjectName, missing_object

Pictures = Generator[tuple[Any, Fraction | None], None, None]

_ORIGIN = Origin()
"""Every video draws the same frames, so that its answer does not depend on its place."""


@dataclass(frozen=True)
class FootageField(Field):
    """Beside a `Raw` value it takes pixels, or the `Location` of a file that `stays_on_disk`."""

    field: Image | Video | Hdf5
    gzip: bool
    """Whether a file that is gzip data is to be inflated."""
    expands = True

    def specs(self, name: str) -> dict[str, Spec]:
        return self.field.specs(name)

    def decode_together(self, raws: Sequence[Raw]) -> Sequence[Any]:
        stored = all(isinstance(raw, bytes) for raw in raws)
        return self.field.decode_together(raws) if stored else super().decode_together(raws)

    def expand(self, name: str, raw: Any, origin: Origin) -> Any:
        """Rows, which are decoded only as they are taken, or else one sample's value."""
        field = self.field
        if (apart := self.is_sequence(raw)) or isinstance(field, Hdf5):
            return Rows(self._rows(name, raw), apart)
        if isinstance(field, Video) and field.frames is None:
            field = _as_image(field)
        if isinstance(raw, np.ndarray) and isinstance(field, Image):
            return _from_pixels(field, raw)
        if isinstance(raw, np.ndarray):
            return Array(*field.specs("")[""]).convert(raw)
        with self._opened(raw) as opened:
            return field.decode(opened, _ORIGIN)

    def is_sequence(self, raw: Any) -> bool:
        if isinstance(self.field, Image) and _is_file(raw):
            return True
        if not self.field.holds_sequence or isinstance(raw, np.ndarray):
            return False
        return not (isinstance(self.field, Video) and _is_still(raw))

    def whole_pictures(self, raw: Any) -> Pictures:
        """Its frames with no crop or resize, and their rate."""
        field = self.field
        if isinstance(raw, ObjectName):
            raw = self._whole(locate(os.fsdecode(raw)))
        if _is_file(raw) or (isinstance(field, Video) and not _is_still(raw)):
            from pipemode.fields.video.file import open_video

            video = Video(None, dtype="uint8")
            with self._opened(raw) as opened:
                with open_video(opened, video.max_pixels) as stream:
                    rate = stream.average_rate
                yield from ((row[""], rate) for row in video.expand("", opened, _ORIGIN).rows)
            return
        image = field if isinstance(field, Image) else _as_image(field)
        if image.crop or image.resize:
            bands = max(3, (*image.shape, 1)[2] or 0)
            image = Image((None, None, bands), image.dtype, sequence=image.sequence)
        yield from ((row[""], None) for row in image.expand("", raw, _ORIGIN).rows)

    def _rows(self, name: str, raw: Any) -> Iterator[Mapping[str, Any]]:
        field = self.field
        with self._opened(raw) as opened:
            if isinstance(field, Image) and _is_file(raw):
                for row in Video(None, dtype=field.dtype).expand(name, opened, _ORIGIN).rows:
                    yield {name: _from_pixels(field, row[name])}
            else:
                yield from field.expand(name, opened, _ORIGIN).rows

    def _whole(self, file: Location) -> bytes:
        try:
            data = file.read()
        except Missing as absent:
            raise missing_object(absent) from None
        return inflated(data) if self.gzip and data.startswith(MAGIC) else data

    @contextmanager
    def _opened(self, raw: Any) -> Iterator[Any]:
        try:
            if not isinstance(raw, Location):
                yield raw
            elif raw.size() and self.gzip and raw.piece(0, len(MAGIC)) == MAGIC:
                yield self._whole(raw)
            elif isinstance(raw, S3Location):
                with scratch_folder() as scratch:
                    raw.download(scratch / "object")
                    yield scratch / "object"
            else:
                yield Path(raw.text)
        except Missing as absent:
            raise missing_object(absent) from None


def footage_fields(fields: Mapping[str, Field], *, gzip: bool) -> dict[str, FootageField]:
    kinds = Image, Video, Hdf5
    return {name: FootageField(f, gzip) for name, f in fields.items() if isinstance(f, kinds)}


def stays_on_disk(field: Field, path: str, *, video: bool = False) -> bool:
    """Whether the field reads this file in parts, so that it may be larger than memory."""
    if isinstance(field, Video):
        return video or suffix(path) not in IMAGES - {"gif", "apng"}
    return isinstance(field, Hdf5) or (
        isinstance(field, Image) and (video or suffix(path) in VIDEOS)
    )


def frames_in(raw: Any) -> int:
    """By a local video's header, or 0 if that does not tell."""
    if not isinstance(raw, Location):
        return 1
    if raw.remote:
        return 0
    with needs_extra("video", "reading a video"):
        from pipemode.fields.video.file import open_video
    with open_video(Path(raw.text), MAX_PIXELS) as stream:
        return int(stream.frames)


def _is_file(raw: Any) -> bool:
    return isinstance(raw, Location | Path)


def _is_still(raw: Any) -> bool:
    """Of a video field's files, only the images are fetched."""
    if isinstance(raw, ObjectName):
        return True
    return isinstance(raw, bytes) and image_format(raw) not in (None, "GIF")


def _as_image(field: Field) -> Image:
    """The field for one frame of a video field."""
    shape, dtype = field.specs("")[""]
    return Image(shape, dtype, resize=None not in shape)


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
