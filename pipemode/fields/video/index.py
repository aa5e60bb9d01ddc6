"""Which packet holds each frame of a video, when it is shown, and how to decode it.

Frame k is the k-th of a decoding from the start. Its packet is found without decoding, and never
from a header's count or from time and frame rate. Whatever is decoded is checked against the index.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from pipemode.fields.video.clock import Clock, Numbers, Seconds, joined, usual_rate
from pipemode.fields.video.file import damaged, is_tiny
from pipemode.fields.video.packets import (
    Table,
    can_skip_unreferenced,
    display_order,
    has_display_times,
    is_plain,
    packets,
    restarts,
)

_REORDERING = 32
"""No frame is shown further than this from its packet's place."""


class Misled(Exception):
    """The decoder did not give the frame that the packets promised."""


class PacketIndex:
    def __init__(
        self, stream: Any, table: Table, reopen: Callable[[], AbstractContextManager[Any]]
    ) -> None:
        self._table, self.tiny = table, is_tiny(stream)
        self.pixels = int(stream.height * stream.width)
        """A frame's, by the header."""
        self._skips = can_skip_unreferenced(stream)
        self._keys = np.flatnonzero(table["key"])
        order = display_order(stream, table) if len(table) else None
        self.ordered = order is not None
        """Whether each frame's packet is known, and not only how many frames there are."""
        order = np.arange(len(table)) if order is None else order
        self._ranks = np.argsort(order)
        if len(doubtful := np.flatnonzero(self._doubtful(stream))):
            with reopen() as again:
                start = islice(enumerate(packets(again)), doubtful[-1] + _REORDERING)
                given = [frame.pts for frame in _decoded(again, start)]
            table["shown"][doubtful] = np.isin(doubtful, given)
        self.holders = order[table["shown"][order]]
        """Each frame's packet. Unless the stream is `ordered`, these are only the right set."""
        if not len(self.holders):
            raise damaged("it has no frames")
        starts = table["key"] if self.ordered else table["fresh"]
        self.clock = _clock(stream, table, np.union1d(0, np.flatnonzero(starts[self.holders])))

    def _doubtful(self, stream: Any) -> NDArray[np.bool_]:
        """The packets of which only decoding tells whether they give a frame."""
        doubtful: NDArray[np.bool_] = self._table["doubtful"] | (not is_plain(stream))
        # A stream that was cut out of a longer one may begin with frames that cannot be decoded.
        whole = self._ranks[:1] == 0 if self.ordered else self._table["fresh"][:1]
        if not (whole & self._table["key"][:1]).all():
            doubtful[: self._keys[1] if len(self._keys) > 1 else None] = True
        return doubtful

    def picked(self, stream: Any, source: Iterable[Any], numbers: Numbers) -> Iterator[Any]:
        """These frames of an `ordered` stream, by decoding only what they need."""
        holders = self.holders[numbers]
        needed, wanted = self._needed(holders), np.zeros(len(self._table), bool)
        wanted[holders] = True
        skips = self._skips and not wanted[needed].all()

        def fed() -> Iterator[tuple[int, Any]]:
            for number, packet in enumerate(islice(source, holders.max() + 1)):
                if needed[number]:
                    if skips:
                        stream.codec_context.skip_frame = "DEFAULT" if wanted[number] else "NONREF"
                    yield number, packet

        done, previous = 0, -1
        for frame in _decoded(stream, fed()):
            if frame.pts is None or frame.is_corrupt or self._ranks[frame.pts] <= previous:
                raise Misled
            previous = self._ranks[frame.pts]
            if wanted[frame.pts]:
                if frame.pts != holders[done]:
                    raise Misled
                done += 1
                yield frame
        if done < len(holders):
            raise Misled

    def _needed(self, holders: Numbers) -> NDArray[np.bool_]:
        """The packets from the key frame before each of these up to it."""
        keys = np.union1d(0, self._keys)
        group = np.searchsorted(keys, holders, "right") - 1
        # A frame shown before the key frame that it follows also needs the group before.
        group -= (self._ranks[keys[group]] > self._ranks[holders]) & (group > 0)
        size = len(self._table) + 1
        edges = np.bincount(keys[group], minlength=size) - np.bincount(holders + 1, minlength=size)
        needed = np.cumsum(edges)[:-1] > 0
        needed[0] = True  # It may hold settings for all the others.
        return needed

    def counted(self, stream: Any, source: Iterable[Any], numbers: Numbers) -> Iterator[Any]:
        """These frames, by decoding all from the last sure place before them to the next after."""
        places, wanted = self._sure_places, np.zeros(len(self.clock), bool)
        wanted[numbers] = True
        first = max((at for at, number in places.items() if number <= numbers[0]), default=0)
        number = places.get(first, 0)
        fed = ((at, packet) for at, packet in enumerate(source) if at >= first or not at)
        for frame in _decoded(stream, fed):
            if first and not frame.pts:
                continue
            if frame.is_corrupt:
                raise damaged(f"part of frame {number} is missing")
            if number >= len(wanted) or places.get(frame.pts, number) != number:
                raise damaged(f"its packets and frames do not match before frame {number}")
            if frame.pts in places and number > numbers[-1]:
                return
            if wanted[number]:
                yield frame
            number += 1
        if lost := len(wanted) - number:
            raise damaged(f"{lost:,} of its {len(wanted):,} frames cannot be decoded")

    @cached_property
    def _sure_places(self) -> dict[int, int]:
        """The packets whose frames' numbers are known whatever the order, with those numbers."""
        shown = self._table["shown"]
        sure = np.flatnonzero(self._table["fresh"] & shown)
        return dict(zip(sure.tolist(), (np.cumsum(shown)[sure] - 1).tolist(), strict=True))


def _decoded(stream: Any, source: Iterable[tuple[int, Any]]) -> Iterator[Any]:
    """The frames of numbered packets. Each has its packet's number for `pts`."""
    decoder, previous = stream.codec_context, -1
    for number, packet in source:
        if number > previous + 1 > 0:
            yield from decoder.decode(None)  # This asks for the frames that it holds back.
            decoder.flush_buffers()
        packet.pts = previous = number
        yield from decoder.decode(packet)
    yield from decoder.decode(None)


def stated_rate(stream: Any) -> float | None:
    """The header's. For a raw stream FFmpeg makes one up."""
    raw = av.format.Flags.no_timestamps in av.format.Flags(stream.container.format.flags)
    return None if raw or not stream.guessed_rate else float(stream.guessed_rate)


def _clock(stream: Any, table: Table, keys: Numbers) -> Clock:
    container, shown = stream.container, table["shown"]
    flags, tick = av.format.Flags(container.format.flags), float(stream.time_base or 0)
    stated, stamps = stated_rate(stream), _stamps(stream, table)
    if av.format.Flags.no_timestamps in flags or stamps is None:
        return replace(Clock.steady(int(shown.sum()), stated or 25.0), keys=keys, timed=False)
    again = restarts(stamps, table["key"])[shown]
    parts = [np.sort(p) for p in np.split(stamps[shown] * tick, np.flatnonzero(np.diff(again)) + 1)]
    rate = usual_rate(np.concatenate(parts), stated)
    times = joined(parts, 1 / rate, leaps=av.format.Flags.ts_discont in flags)
    # Sound before 0 only primes its decoder, and is not played.
    times -= min(times[0], max(0, container.start_time or 0) / av.time_base)
    if times[0] < 1e-6:  # The container's start is rounded to that.
        times -= times[0]
    return Clock(times, float(times[-1] + 1 / rate), rate, keys)


def _stamps(stream: Any, table: Table) -> Seconds | None:
    """Times which, sorted, are those of the frames, in the container's unit."""
    if has_display_times(stream, table):
        return table["pts"]
    known = np.flatnonzero(~np.isnan(table["dts"]))
    if not len(known):
        return None
    stamps = table["dts"][known]
    step = np.median(np.diff(stamps) / np.diff(known)) if len(known) > 1 else 1
    # A frame is shown when it leaves the decoder, which is some packets after its own went in.
    leaves = np.arange(len(table)) + stream.codec_context.reorder_depth
    times = np.interp(leaves, known, stamps) + step * (leaves - leaves.clip(known[0], known[-1]))
    return np.asarray(times - times[0] + (stream.start_time or 0))
