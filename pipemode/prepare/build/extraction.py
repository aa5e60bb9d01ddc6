"""Writing a video's frames as PNG files, at the depth that the video has."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import PIL.Image
from numpy.typing import NDArray

from pipemode.errors import SampleError, needs_extra
from pipemode.fields.video.field import MAX_PIXELS, Video
from pipemode.listings.footage.counting import NameCount
from pipemode.listings.footage.frames import Frame
from pipemode.prepare.objects import in_order
from pipemode.progress import progress
from pipemode.storage.locations import Location
from pipemode.wording import excerpt


class Extractor:
    """`deep` gets the videos that are written as 16-bit. With `rounded`, there are none."""

    def __init__(
        self, folder: Location, size: tuple[int, int] | None, deep: NameCount, *, rounded: bool
    ) -> None:
        self._folder, self._size, self._deep, self._rounded = folder, size, deep, rounded

    def frames(self, source: Location, video: str) -> Iterator[Frame]:
        """Write `video`/000000.png and so on, and yield each once its file is there."""

        def write(numbered: tuple[int, tuple[NDArray[Any], float | None]]) -> Frame:
            number, (pixels, seconds) = numbered
            path = f"{video}/{number:06d}.png"
            with (self._folder / path).created() as file:
                file.write(_png(pixels))
            return Frame(path, video, number, seconds)

        decoded = enumerate(self._decoded(source / video, video))
        try:
            with progress(f"extracting {excerpt(video)}", "frames") as advance:
                for frame in in_order(write, decoded, remote=self._folder.remote):
                    advance(1)
                    yield frame
        except SampleError as error:
            raise error.at(repr(source / video)) from None

    def _decoded(self, stored: Location, name: str) -> Iterator[tuple[NDArray[Any], float | None]]:
        """Each frame, and the seconds since the first."""
        with needs_extra("video", "--frames"):
            from pipemode.fields.video.file import decode_all, open_video
            from pipemode.fields.video.frames import Converter

        with open_video(
            stored.read() if stored.remote else Path(stored.text), MAX_PIXELS
        ) as stream:
            first = None
            for frame in decode_all(stream):
                if first is None:
                    first, parts = frame, [p for p in frame.format.components if not p.is_alpha]
                    deep = parts[0].bits > 8 and not self._rounded
                    convert = Converter(
                        Video(None, self._size, dtype="uint16" if deep else "uint8")
                    )
                    if deep:
                        self._deep.add(name)
                if not self._size and (frame.height, frame.width) != (first.height, first.width):
                    raise SampleError("the video changes its size", "scale it with --size HxW")
                pixels = convert(frame)[..., 0] if deep and len(parts) == 1 else convert(frame)
                timed = None not in (frame.pts, first.pts, stream.time_base)
                seconds = float((frame.pts - first.pts) * stream.time_base) if timed else None
                yield np.array(pixels, order="C"), seconds


def _png(pixels: NDArray[Any]) -> bytes:
    if pixels.dtype == np.uint16:  # Pillow has no 16-bit colour.
        return bytes(imagecodecs.png_encode(pixels))
    PIL.Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()
