"""Cutting a video into short files of its own packets, with no frame encoded again."""

import io
from collections import deque
from collections.abc import Generator, Iterable, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np

from pipemode.errors import SampleError
from pipemode.fields.video.clock import Clock, Numbers, Seconds
from pipemode.fields.video.field import Video
from pipemode.fields.video.file import open_video
from pipemode.fields.video.packets import packets
from pipemode.fields.video.reader import VideoReader

_CONTAINERS = ("mp4", "mov", "matroska", "nut", "avi")
"""No one of them takes every codec, and keeps all that a file may say of its picture."""
_TICKS = 120_000
"""To a second. The usual rates have a whole number of them to a frame."""
_COMPARED = Video(None, dtype="float32")


class VideoPiece(NamedTuple):
    data: bytes
    first: int
    """The video's number for the piece's first frame, which is a key frame."""
    frames: int
    time: float
    """The video's time when the piece's own clock shows 0."""


def cut(
    file: Path, spans: Sequence[range], rate: float | None = None
) -> Generator[VideoPiece | None, None, None]:
    """A piece that has the frames of each span. Their starts, and their stops, are in order.

    It is None if no container gives the pixels that the whole video gives at the span's ends.
    `rate` is the clock of a raw stream, which has none of its own.
    """
    whole = _COMPARED.reader(file)
    clock = whole.clock.or_rate(rate)
    ends = sorted({number for span in spans for number in (span[0], span[-1])})
    with open_video(file, _COMPARED.max_pixels) as stream:
        source, expected = packets(stream), zip(ends, whole.frames(ends), strict=True)
        held: deque[Any] = deque()
        pixels: dict[int, Any] = {}
        read = 0
        for span in spans:
            first, wanted = _packets_for(span, whole)
            for packet in islice(source, max(0, wanted[-1] + 1 - read)):
                if read >= wanted[0]:
                    held.append(packet)
                read += 1
            while len(held) > read - wanted[0]:
                held.popleft()
            while span[-1] not in pixels:
                pixels.update([next(expected)])
            pixels = {number: frame for number, frame in pixels.items() if number >= span[0]}
            own = {number: held[number - wanted[0]] for number in wanted.tolist()}
            times = _times(own, first, clock, whole.index.holders)
            compared = {number: pixels[number] for number in (span[0], span[-1])}
            yield _piece(stream, own.values(), times, clock, first, compared)


def _piece(
    stream: Any,
    own: Iterable[Any],
    times: Seconds,
    clock: Clock,
    first: int,
    expected: dict[int, Any],
) -> VideoPiece | None:
    """`own` are its packets, and `expected` some of its frames, by the video's numbers."""
    for container in _CONTAINERS:
        with suppress(av.FFmpegError, ValueError, SampleError):
            data = _written(container, stream, own, times, clock.rate)
            piece, numbers = _COMPARED.reader(data), [number - first for number in expected]
            whole = len(piece.clock) > numbers[-1]
            if whole and all(map(np.array_equal, piece.frames(numbers), expected.values())):
                return VideoPiece(data, first, len(piece.clock), float(clock.times[first]))
    return None


def _packets_for(span: range, video: VideoReader) -> tuple[int, Numbers]:
    """The key frame at which decoding starts, and the numbers of the packets that it takes."""
    keys, holders = video.clock.keys, video.index.holders
    first, stop = int(keys[np.searchsorted(keys, span[0], "right") - 1]), span.stop
    if not video.index.ordered:  # Any packet up to the next key frame may hold the last frame.
        stop = int(np.append(keys, len(holders))[np.searchsorted(keys, stop)])
    numbers = np.arange(holders[first] if first else 0, holders[first:stop].max() + 1)
    # Frames that follow a key frame but are shown before it need the frames before that.
    return first, numbers[~np.isin(numbers, holders[:first][-len(numbers) :])]


def _times(own: dict[int, Any], first: int, clock: Clock, holders: Numbers) -> Seconds:
    """Each packet's, from frame `first`. The container's own may be missing, or start again."""
    near = first + np.argsort(holders[first : first + 2 * len(own)])
    # A packet that gives no frame lies between its neighbours, unless an edit list hides it.
    times = np.interp(list(own), holders[near], clock.times[near] - clock.times[first])
    for at, packet in enumerate(own.values()):
        if packet.is_discard:
            times[at] = (packet.pts - own[holders[first]].pts) * packet.time_base
    return np.asarray(times)


def _written(container: str, stream: Any, own: Iterable[Any], times: Seconds, rate: float) -> bytes:
    shown, unit = np.rint(times * _TICKS).astype(int), Fraction(1, _TICKS)
    # Each packet must be decoded after the one before it, and before its frame is shown.
    decoded = np.sort(shown) - (np.sort(shown) - shown).max()
    with av.open(file := io.BytesIO(), "w", container) as out:
        copy = out.add_stream_from_template(stream, opaque=True)
        copy.time_base = unit
        for packet, pts, dts in zip(own, shown.tolist(), decoded.tolist(), strict=True):
            new = av.Packet(bytes(packet))
            new.stream, new.is_keyframe, new.time_base = copy, packet.is_keyframe, unit
            new.pts, new.dts, new.duration = pts, dts, round(_TICKS / rate)
            out.mux(new)
    return file.getvalue()
