"""The epochs of one source, shared by every stream that is derived from it."""

import logging
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from pipemode.errors import Stopped
from pipemode.listings.clips import clip_field
from pipemode.stream.cache.step import Caching, Samples, Upstream
from pipemode.stream.decoding.samples import samples
from pipemode.stream.decoding.shares import own_share
from pipemode.stream.drops import Dropped, Drops
from pipemode.stream.position import START, Meter, Pass, Position
from pipemode.stream.sample import Sample
from pipemode.stream.source import (
    ALONE,
    Encoded,
    Groups,
    Seekable,
    Source,
    SourceRequest,
    cut_at_clips,
)
from pipemode.stream.stages.shard import arranged
from pipemode.stream.step import Specs, Step
from pipemode.stream.threads import Stop

log = logging.getLogger("pipemode")

Element = tuple[Any, Position]

LANES = 8


class _Opened:
    """An epoch that is being read, with what a look at its shapes has taken from it."""

    def __init__(self, source: Source, epoch: int, meter: Meter) -> None:
        self.epoch, self.stop, self.meter = epoch, Stop(), meter
        self.groups = source.read(epoch, self.stop, self.meter)
        self._kept: list[list[Encoded]] = []

    def peek(self) -> Groups:
        yield from self._kept.copy()
        for group in self.groups:
            self._kept.append(group)
            yield group

    def take(self) -> Groups:
        with closing(self.groups):
            while self._kept:
                yield self._kept.pop(0)
            yield from self.groups


class Epochs:
    def __init__(
        self,
        source: Source,
        host: int = 0,
        *,
        threads: bool = True,
        dropped: Callable[[Dropped], None] | None = None,
    ) -> None:
        self.source = source
        self.threads = threads
        """Without them, decoding and functions run on the thread that asks for an element."""
        self.dropped = dropped
        """Is told of each bad or filtered sample, just before the next element is finished."""
        self.host = host
        """Which of a job's hosts reads them. Each draws random numbers of its own."""
        self.lanes = LANES
        """How many recordings are read side by side, where they are to be shuffled."""
        self.position = Position()
        """Just after the last element that the consumer took."""
        self.meter = Meter()
        """Of the latest epoch."""
        self.upcoming = Position()
        """Where the next iteration will start."""
        self.position_checks: list[Callable[[Position], None]] = []
        """Each raises if `position` cannot be trusted, as when other processes take elements."""
        self._opened: _Opened | None = None

    def checked_position(self) -> Position:
        for check in self.position_checks:
            check(self.position)
        return self.position

    def seek(self, position: Position) -> None:
        """Make the next iteration continue from `position`."""
        self.position = self.upcoming = position
        if self._opened and self.source.rereadable:
            self._opened.groups.close()
            self._opened = None

    def peek(self, steps: Sequence[Step], stop: threading.Event | None) -> bool:
        """Pull one element through `steps`, keeping what was read. False if there is none."""
        this = Pass(self.upcoming.epoch, Stop(stop), Meter(), peeking=True, threads=False)
        this.host = self.host
        with self._pipeline(steps, arranged(self.source, steps)[0], this) as elements:
            return next(elements, None) is not None

    def begin(
        self, steps: Sequence[Step], finish: Callable[[Sample], Any], stop: Stop
    ) -> Generator[Element, None, None]:
        """The next epoch: `finish` of each element, and the position just after it."""
        self.position, self.upcoming = self.upcoming, Position(self.upcoming.epoch + 1)
        return self._produce(steps, finish, self.position, stop)

    @contextmanager
    def _pipeline(
        self, steps: Sequence[Step], request: SourceRequest, this: Pass
    ) -> Iterator[Iterator[Sample]]:
        """The elements that come out of `steps`. After a cache, the source may stay unopened."""
        elements: Any
        if cache := next((step for step in steps if isinstance(step, Caching)), None):
            before, after = steps[: (at := steps.index(cache))], steps[at + 1 :]
            upstream = Upstream(
                request,
                partial(self._through, before, request),
                partial(specs_after, self.source, before),
                lambda: length_after(self.source, before) if request.share == ALONE else None,
            )
            elements, steps = cache.serve(upstream, after, this)
        else:
            elements = self._peeked(this) if this.peeking else self._read(request, this)
        with ExitStack() as stack:
            stack.callback(elements.close)
            for step in steps:
                elements = step.apply(elements, this)
                stack.callback(elements.close)
            yield elements

    def _through(self, steps: Sequence[Step], request: SourceRequest, this: Pass) -> Samples:
        with self._pipeline(steps, request, this) as elements:
            yield from elements

    def _peeked(self, this: Pass) -> Samples:
        opened = self._opened = self._opened or _Opened(self.source, this.epoch, Meter())
        opened.stop.parents = (this.stop,)
        try:
            yield from samples(self.source, opened.peek(), opened.stop, this)
        except BaseException:
            if opened.groups.gi_frame is None:  # type: ignore[attr-defined]
                self._opened = None  # The read itself failed: what is left must not pass as whole.
            raise

    def _read(self, request: SourceRequest, this: Pass) -> Samples:
        if self._opened and self._opened.epoch != this.epoch and self.source.rereadable:
            self._opened = None
        opened, self._opened = self._opened or _Opened(self.source, this.epoch, this.meter), None
        opened.stop.parents = (this.stop,)
        if isinstance(self.source, Seekable):
            opened.groups.close()
            groups = self.source.read_share(request, this, opened.stop)
        else:
            groups = own_share(self.source, opened.take(), request, this)
        if request.at_clips:
            groups = cut_at_clips(groups, clip_field(self.source.fields))
        yield from samples(self.source, groups, opened.stop, this)

    def _produce(
        self, steps: Sequence[Step], finish: Callable[[Sample], Any], start: Position, stop: Stop
    ) -> Generator[Element, None, None]:
        self.meter = self._opened.meter if self._opened else Meter()
        saved = start.history
        history = replace(saved, skipped=[*saved.skipped], rewritten={*saved.rewritten})
        request, running = arranged(self.source, steps)
        this = Pass(start.epoch, stop, self.meter, history, start.mark.number)
        this.host, this.replayed_digest = self.host or request.share.host, start.mark.digest
        this.threads = self.threads
        this.lanes = self.lanes if request.mixes and not self.dropped else 1
        this.drops = Drops(self.dropped, at_once=not running) if self.dropped else None
        consumed, mark = 0, START
        with self._pipeline(running, request, this) as elements:
            for element in this.drops.among(elements) if this.drops else elements:
                if stop.is_set():
                    raise Stopped
                consumed, mark = consumed + 1, max(mark, element.mark)
                if consumed <= start.consumed and this.replayed >= 0:
                    if mark > start.mark or (consumed == start.consumed and mark != start.mark):
                        break
                    if consumed == start.consumed:
                        this.replayed = -1  # The rest of a video has the same mark, but is new.
                    continue
                if consumed == 1 and start.consumed:
                    _say_reordered(start)
                yield finish(element), Position(start.epoch, consumed, mark, history)
            else:
                if consumed >= start.consumed or this.replayed < 0:
                    return
        # The order began as it was saved and then differed, and that FIFO is spent.
        _say_reordered(start)
        yield from self._produce(steps, finish, Position(start.epoch), stop)


def specs_after(source: Source, steps: Sequence[Step]) -> Specs | None:
    """The specs, if they can be told without reading."""
    specs: Specs | None = source.specs
    for step in steps:
        specs = None if specs is None else step.specs(specs)
    return specs


def length_after(source: Source, steps: Sequence[Step]) -> int | None:
    """The number of elements, if it can be told without reading."""
    count = None if source.max_bad else source.length()
    for step in steps:
        count = None if count is None else step.count(count)
    return count


def _say_reordered(saved: Position) -> None:
    log.warning(
        "the data arrives in another order than when its position was saved (reshuffled or "
        "changed), so that position (%d consumed) means nothing: restarting the epoch.",
        saved.consumed,
    )
