"""Writing a video's frames as PNG files."""

import io
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import PIL.Image
from numpy.typing import NDArray

from pipemode.errors import SampleError, needs_extra
from pipemode.fields.image.stamp import Stamp
from pipemode.fields.video.field import SizeChange, Video
from pipemode.listings.footage.counting import NameCount
from pipemode.listings.footage.frames import Frame
from pipemode.prepare.build.videos import on_disk
from pipemode.prepare.objects import in_order
from pipemode.prepare.recordings.digests import FileDigests
from pipemode.progress import progress
from pipemode.storage.locations import Location
from pipemode.wording import excerpt

Extracted = tuple[NDArray[Any], int, Stamp]
"""A frame's pixels, its number in the video, and what its file will say of it."""


class Extractor:
    """`deep` gets the videos that are written as 16-bit. With `rounded`, there are none."""

    def __init__(
        self, folder: Location, size: tuple[int, int] | None, deep: NameCount, *, rounded: bool
    ) -> None:
        self._folder, self._size, self._deep, self._rounded = folder, size, deep, rounded

    def frames(self, source: Location, video: str, fps: float | None = None) -> Iterator[Frame]:
        """Write `video`/000000.png and so on, and yield each once its file is there.

        A file is named by its place among those that `fps` keeps, and a `Frame` has the source's.
        """

        def write(numbered: tuple[int, Extracted]) -> Frame:
            place, (pixels, number, stamp) = numbered
            path = f"{video}/{place:06d}.png"
            with (self._folder / path).created() as file:
                file.write(stamp.put_on(_png(pixels)))
            return Frame(path, video, number, stamp.time)

        stored = source / video
        try:
            with (
                on_disk(stored) as file,
                progress(f"extracting {excerpt(video)}", "frames") as advance,
            ):
                [identity] = FileDigests().identities([stored])
                decoded = enumerate(self._decoded(file, video, identity, fps))
                for frame in in_order(write, decoded, remote=self._folder.remote):
                    advance(1)
                    yield frame
        except SizeChange:
            raise SampleError(
                "the video changes its size", "scale it with --size HxW", place=repr(stored)
            ) from None
        except SampleError as error:
            raise error.at(repr(stored)) from None

    def _decoded(
        self, raw: Path, name: str, identity: str | None, fps: float | None
    ) -> Iterator[Extracted]:
        with needs_extra("video", "--frames"):
            from pipemode.fields.video.frames import depth

        field = Video(None, self._size, dtype="uint8")
        layout = field.reader(raw).first_frame(lambda _, frame: frame.format.name)
        if not (self._rounded or depth(layout)[1]):
            self._deep.add(name)
            field = replace(field, dtype="uint16", channels=1 if "gray" in layout else 3)
        reader = field.reader(raw)
        clock, size = reader.clock.or_rate(fps), reader.size
        rate = fps or (clock.rate if clock.timed else None)
        for number, pixels in reader.chosen(lambda _: clock.kept(fps)):
            time = clock.times[number] if rate else None
            stamp = Stamp(time=time, fps=rate, source=size, video=identity, frame=number)
            yield pixels.squeeze(2) if field.channels == 1 else pixels, number, stamp


def _png(pixels: NDArray[Any]) -> bytes:
    if pixels.dtype == np.uint16:  # Pillow has no 16-bit colour.
        return bytes(imagecodecs.png_encode(pixels))
    PIL.Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()
