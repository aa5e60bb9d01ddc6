"""Reading one video: its clock, and the pixels of any of its frames."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple, TypeVar

import av
import numpy as np
from numpy.typing import NDArray

from pipemode.fields.base import OpenVideo
from pipemode.fields.video.clock import Clock, Numbers
from pipemode.fields.video.field import SizeChange, Video
from pipemode.fields.video.file import Stored, check_whole, damaged, open_video
from pipemode.fields.video.frames import converted, shown_size
from pipemode.fields.video.index import Misled, PacketIndex, stated_rate
from pipemode.fields.video.packets import packets, tabled

T = TypeVar("T")
Pixels = NDArray[Any]
Choice = Callable[[Clock], Sequence[int] | Numbers]
"""Gives frames' numbers, in order. One may come several times."""

KEPT_BYTES = 16 * 2**20
"""A longer video is read a second time, so that its packets need not be held in memory."""
_SHORT_PIXELS = 2**23
"""In all of a video's frames. They decode in about 20 ms, to 25 MB of RGB."""


class _Opening(NamedTuple):
    """A video from which no frame has been decoded yet."""

    closing: ExitStack
    stream: Any
    packets: Iterable[Any] | None
    """None if making the index has used them up."""


class VideoReader:
    def __init__(self, stored: Stored, field: Video) -> None:
        self._stored, self._field = stored, field
        self._open = partial(open_video, stored, field.max_pixels)
        self._index: PacketIndex | None = None
        self._waiting: list[_Opening] = []
        self._threaded = True

    def for_stream(self) -> OpenVideo:
        """It stays open for its frames, since FFmpeg decodes one at each opening.

        A long file does not, because a stream may hold all of a recording's chapters.
        """
        self._waiting.append(self._opening())
        index, short = self.index, self._is_short()
        if not (short or isinstance(self._stored, bytes)):
            self._close()
        return OpenVideo(
            index.clock,
            self.frames,
            self._field.fps,
            tiny=index.tiny,
            short=short,
            use_one_thread=self._use_one_thread,
            close=self._close,
        )

    def _is_short(self) -> bool:
        index, field = self.index, self._field
        # A video whose header gives no size is not taken for a short one.
        pixels = max(index.pixels or _SHORT_PIXELS, math.prod(field.size or ()))
        value_bytes = np.dtype(field.dtype or "uint8").itemsize
        return pixels * len(index.clock) * value_bytes <= _SHORT_PIXELS

    def _use_one_thread(self) -> None:
        self._threaded = False

    def _close(self) -> None:
        with suppress(IndexError):
            self._waiting.pop().closing.close()

    @property
    def index(self) -> PacketIndex:
        if self._index is None:
            with self._open() as stream:
                self._index = self._indexed(stream, packets(stream))
        return self._index

    @property
    def clock(self) -> Clock:
        return self.index.clock

    @property
    def size(self) -> tuple[int, int]:
        """The first frame's height and width as it is shown, before any crop or scaling."""
        return self.first_frame(partial(shown_size, as_stored=self._field.as_stored))

    @property
    def stated_rate(self) -> float | None:
        """The header's, for which no more of the file is read. A raw stream has none."""
        with self._open() as stream:
            return stated_rate(stream)

    def first_frame(self, look: Callable[[Any, Any], T]) -> T:
        """What `look` makes of PyAV's stream and its first frame, without reading the rest."""
        with self._open() as stream:
            for frame in stream.container.decode(stream):
                return look(stream, frame)
        raise damaged("it has no frames")

    def frames(self, numbers: Sequence[int] | Numbers) -> Iterator[Pixels]:
        """The frames with these numbers. Decoding starts at the key frame before the first."""
        return (pixels for _, pixels in self.chosen(lambda _: numbers))

    def chosen(self, choose: Choice) -> Iterator[tuple[int, Pixels]]:
        """Frames with their numbers. A short file is opened once for its clock and its frames."""
        # Copies, since an RGB video's array is the decoder's own reference frame.
        return ((number, pixels.copy()) for number, pixels, _ in self._views(choose))

    def clip(self, choose: Choice) -> Pixels:
        clip = np.empty(0, np.uint8)
        for row, (_, pixels, count) in enumerate(self._views(choose)):
            if not row:
                clip = np.empty((count, *pixels.shape), pixels.dtype)
            clip[row] = pixels
        return clip

    def _views(self, choose: Choice) -> Iterator[tuple[int, Pixels, int]]:
        """Each frame's number and pixels, and how many frames there will be."""
        closing, stream, source = self._opening()
        with closing:
            numbers, repeats = np.unique(choose(self.clock), return_counts=True)
            if not (count := int(repeats.sum())):
                return
            frames, shape = self._decoded(self.index, stream, source, numbers), None
            for at, pixels in enumerate(converted(frames, self._field, stream)):
                shape = shape or pixels.shape
                if (found := pixels.shape) != shape:
                    raise SizeChange(
                        f"the video changes from {shape[0]}×{shape[1]} to {found[0]}×{found[1]}",
                        "give the field a size, to which every frame is scaled",
                    )
                yield from repeat((int(numbers[at]), pixels, count), repeats[at])

    def _opening(self) -> _Opening:
        with suppress(IndexError):  # In one step, since on a resume two threads may read at once.
            return self._waiting.pop()
        with ExitStack() as closing:
            stream = closing.enter_context(self._open())
            source: Iterable[Any] | None = packets(stream)
            if self._index is None:
                small = 0 < stream.container.size <= KEPT_BYTES
                source = list(packets(stream)) if small else None
                self._index = self._indexed(stream, packets(stream) if source is None else source)
            return _Opening(closing.pop_all(), stream, source)

    def _indexed(self, stream: Any, source: Iterable[Any]) -> PacketIndex:
        table = tabled(stream, source)
        check_whole(self._stored, stream, table["dts"])
        return PacketIndex(stream, table, self._open)

    def _decoded(
        self, index: PacketIndex, stream: Any, source: Iterable[Any] | None, numbers: Numbers
    ) -> Iterator[Any]:
        if source is None:
            with self._open() as again:
                yield from self._decoded(index, again, packets(again), numbers)
            return
        if not self._threaded:
            stream.codec_context.thread_count = 1
        if not index.ordered:
            yield from index.counted(stream, source, numbers)
            return
        done = 0
        # Starting in the middle can upset a decoder, so this does not judge the video.
        with suppress(Misled, av.FFmpegError):
            for frame in index.picked(stream, source, numbers):
                done += 1
                yield frame
        if done < len(numbers):
            # A lost frame shifts those after it, so none is given until all have been counted.
            with self._open() as again:
                deque(index.counted(again, packets(again), numbers[done:]), maxlen=0)
            with self._open() as again:
                yield from index.counted(again, packets(again), numbers[done:])
