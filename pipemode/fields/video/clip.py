"""Reading the frames of a video: all of them, or those of one draw."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from pipemode.errors import SampleError
from pipemode.fields.video.file import decode_all, open_video, packets
from pipemode.fields.video.frames import Converter, FrameSettings
from pipemode.fields.video.index import Misled, PacketIndex, indexable, single_packets
from pipemode.fields.video.sampling import Draw

Clip = NDArray[Any]

KEPT_BYTES = 64 * 2**20
"""A longer video is read a second time, so that its packets need not be held in memory."""


class VideoReader:
    def __init__(self, stored: bytes | Path, field: FrameSettings) -> None:
        self._open = partial(open_video, stored, field.max_pixels)
        self._convert = Converter(field)

    def every_frame(self) -> Iterator[Clip]:
        with self._open() as stream:
            # Copies, since an RGB video's array is the decoder's own reference frame.
            yield from map(np.ndarray.copy, self._converted(decode_all(stream)))

    def clip(self, draw: Draw) -> Clip:
        """The frames that `draw` chooses, by the shortest exact way. A short video has fewer."""
        with self._open() as stream:
            if not indexable(stream):
                return self._in_full(stream, draw)
            # Starting in the middle can upset a decoder; the full pass judges the video itself.
            with suppress(Misled, av.FFmpegError):
                return self._by_index(stream, draw)
        with self._open() as stream:
            return self._in_full(stream, draw)

    def _by_index(self, stream: Any, draw: Draw) -> Clip:
        small = 0 < stream.container.size <= KEPT_BYTES
        source = list(single_packets(stream)) if small else single_packets(stream)
        index = PacketIndex(stream, source)
        numbers = draw.numbers(len(index))
        if small:
            return self._stack(index.decode(stream, source, numbers), len(numbers))
        with self._open() as again:
            return self._stack(index.decode(again, single_packets(again), numbers), len(numbers))

    def _in_full(self, stream: Any, draw: Draw) -> Clip:
        if draw.sampling != "uniform":
            frames = draw.pick(decode_all(stream))
            return self._stack(frames, len(frames))
        # Even spacing needs the count first. That of the packets is nearly always right.
        guess = sum(1 for _ in packets(stream))
        frames, count = self._take(draw.numbers(guess))
        if count != guess:
            frames, _ = self._take(draw.numbers(count))
        return self._stack(frames, len(frames))

    def _take(self, numbers: list[int]) -> tuple[list[Any], int]:
        """The frames with these numbers, and how many there are in all."""
        wanted, frames, count = set(numbers), [], 0
        with self._open() as stream:
            for count, frame in enumerate(decode_all(stream), 1):
                if count - 1 in wanted:
                    frames.append(frame)
        return frames, count

    def _stack(self, frames: Iterable[Any], count: int) -> Clip:
        clip = np.empty(0, np.uint8)
        for row, pixels in enumerate(self._converted(frames)):
            if not row:
                clip = np.empty((count, *pixels.shape), pixels.dtype)
            clip[row] = pixels
        return clip

    def _converted(self, frames: Iterable[Any]) -> Iterator[Clip]:
        shape = None
        for pixels in map(self._convert, frames):
            shape = shape or pixels.shape
            if (found := pixels.shape) != shape:
                raise SampleError(
                    f"the video changes from {shape[0]}×{shape[1]} to {found[0]}×{found[1]}",
                    "give the field a size, to which every frame is scaled",
                )
            yield pixels
