"""Decoding chosen frames of a video without decoding the others.

Frame numbers come from the packets, never from a header's count or from time and frame rate.
That is sound only where each packet is one frame whose place is known, so there is no index for
other streams, and every frame that comes out is checked against the index.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from av.bitstream import BitStreamFilterContext

from pipemode.fields.video.file import packets

_IN_ORDER = frozenset({
    "vp8", "vp9", "av1", "msmpeg4v2", "msmpeg4v3", "cinepak", "mjpeg", "prores", "ffv1",
    "huffyuv", "rawvideo", "dvvideo",
})  # fmt: skip
_TIMED = frozenset({"h264", "hevc"})
# These can drop a frame on which no other depends. In HEVC a higher layer may still need it.
_SKIPS_UNREFERENCED = frozenset({"h264", "mpeg4"})
_MPEG4_PICTURE = b"\0\0\1\xb6"
_MPEG4_SHORTEST = 10
"""An MPEG-4 picture of no more bytes may be a "not coded" mark, which gives no frame."""


class Misled(Exception):
    """The packets do not tell which frame is which, so the video must be decoded in full."""


class Entry(NamedTuple):
    """What the index keeps of one packet."""

    time: int | None
    key: bool
    shown: bool
    early: bool = False
    """Whether it is an MPEG-4 B-frame, which is shown before the frame that precedes it."""


def indexable(stream: Any) -> bool:
    decoder = stream.codec_context
    codec = decoder.codec.canonical_name
    if codec in _TIMED:
        # These containers' times are made up.
        guessed = stream.container.format.name in ("avi", "h264", "hevc", "mpeg")
        return not (guessed and decoder.has_b_frames)
    return codec in _IN_ORDER or codec == "mpeg4"


def single_packets(stream: Any) -> Iterator[Any]:
    """The stream's packets, with DivX's two-frame packets taken apart."""
    if stream.codec_context.codec.canonical_name != "mpeg4":
        yield from packets(stream)
        return
    unpack = BitStreamFilterContext("mpeg4_unpack_bframes", stream)
    for packet in packets(stream):
        yield from unpack.filter(packet)


class PacketIndex:
    """Which packet holds each frame, and from which packet it can be decoded."""

    def __init__(self, stream: Any, source: Iterable[Any]) -> None:
        decoder = stream.codec_context
        self._codec: str = decoder.codec.canonical_name
        entries = [self._entry(packet) for packet in source]
        order = self._display_order(entries, decoder.has_b_frames)
        self._holders = [number for number in order if entries[number].shown]
        self._shown = set(self._holders)
        self._ranks = {number: rank for rank, number in enumerate(order)}
        self._keys = {number for number, entry in enumerate(entries) if entry.key}
        # A stream that was cut out of a longer one may begin with frames that cannot be decoded.
        if (
            not self._holders
            or 0 not in self._keys
            or self._ranks[self._holders[0]] < self._ranks[0]
        ):
            raise Misled

    def __len__(self) -> int:
        return len(self._holders)

    def _entry(self, packet: Any) -> Entry:
        if packet.is_corrupt:
            raise Misled
        shown = not packet.is_discard  # An MP4 edit list hides these.
        if self._codec == "vp8":
            shown = shown and bool(memoryview(packet)[0] & 0x10)
        if self._codec != "mpeg4":
            return Entry(packet.pts, packet.is_keyframe, shown)
        _, *pictures = bytes(packet).split(_MPEG4_PICTURE)
        if len(pictures) != 1 or len(pictures[0]) + len(_MPEG4_PICTURE) <= _MPEG4_SHORTEST:
            raise Misled
        kind = "IPBS"[pictures[0][0] >> 6]
        return Entry(None, kind == "I", shown, early=kind == "B")

    def _display_order(self, entries: Sequence[Entry], reorders: bool) -> list[int]:
        if self._codec in _TIMED and reorders:
            times = [entry.time for entry in entries if entry.time is not None]
            order = sorted(range(len(times)), key=times.__getitem__)
            # Times that never go back, in a stream that reorders, are only decoding times. A
            # packet far from its place means that the clock was reset.
            moves = [abs(rank - number) for rank, number in enumerate(order)]
            if len(set(times)) != len(entries) or not 0 < max(moves, default=0) <= 32:
                raise Misled
            return order
        order = []
        for number, entry in enumerate(entries):
            order.insert(len(order) - entry.early, number)
        return order

    def _runs(self, wanted: Iterable[int]) -> dict[int, int]:
        """The packets to decode, each with the key packet that starts its unbroken run."""
        # The first packet may hold settings for all the others.
        needed = {0}
        for holder in sorted(wanted):
            number = holder
            # A frame shown before the key frame that it follows also needs the group before.
            while number not in self._keys or self._ranks[number] > self._ranks[holder]:
                needed.add(number)
                number -= 1
            needed.add(number)
        runs = {0: 0}
        for previous, number in pairwise(sorted(needed)):
            runs[number] = runs[previous] if number == previous + 1 else number
        return runs

    def decode(self, stream: Any, source: Iterable[Any], numbers: Iterable[int]) -> Iterator[Any]:
        """The frames with these numbers, in order, from the packets that were indexed."""
        wanted = {self._holders[number] for number in numbers}
        runs = self._runs(wanted)
        skips = self._codec in _SKIPS_UNREFERENCED
        due = wanted | {
            number
            for number, start in runs.items()
            if not skips and number in self._shown and self._ranks[number] >= self._ranks[start]
        }
        previous = -1
        for frame in self._feed(stream.codec_context, source, runs, due if skips else None):
            rank = self._ranks.get(frame.pts, -1)
            if rank <= previous or frame.is_corrupt:
                raise Misled
            if frame.interlaced_frame and self._codec in _TIMED:  # It may take two packets.
                raise Misled
            previous = rank
            due.discard(frame.pts)
            if frame.pts in wanted:
                yield frame
        if due:
            raise Misled

    @staticmethod
    def _feed(
        decoder: Any, source: Iterable[Any], runs: dict[int, int], only: set[int] | None
    ) -> Iterator[Any]:
        for number, packet in zip(range(max(runs) + 1), source, strict=False):
            if number not in runs:
                continue
            if only is not None:
                decoder.skip_frame = "DEFAULT" if number in only else "NONREF"
            packet.pts = number  # The frame inherits it, and so tells which packet it came from.
            yield from decoder.decode(packet)
            if number + 1 not in runs:
                yield from decoder.decode(None)
                decoder.flush_buffers()
