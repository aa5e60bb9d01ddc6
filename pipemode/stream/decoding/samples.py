"""One pass's samples: numbered, decoded and expanded, with the bad ones skipped and counted."""

import logging
from collections.abc import Generator
from contextlib import closing

from pipemode.errors import SampleError
from pipemode.stream.decoding.schedule import in_parallel, in_turn
from pipemode.stream.decoding.values import Decoder, Task
from pipemode.stream.position import Pass
from pipemode.stream.sample import Mark, Sample
from pipemode.stream.source import Encoded, Groups, Source, checksum
from pipemode.stream.threads import Stop

log = logging.getLogger("pipemode")

_LOGGED_SKIPS = 10


class _Place:
    """Where a sample came from, put into words only if it is asked. It holds no stored bytes."""

    __slots__ = ("_epoch", "_file", "_frame", "_record", "_source")

    def __init__(self, source: Source, epoch: int, encoded: Encoded) -> None:
        self._source, self._epoch = source, epoch
        self._record, self._file, self._frame = encoded.record, encoded.file, encoded.frame

    def __call__(self) -> str:
        bare = Encoded({}, self._record, self._file, None, self._frame)
        return self._source.place(self._epoch, bare)


def samples(
    source: Source, groups: Groups, reading: Stop, this: Pass
) -> Generator[Sample, None, None]:
    """`reading` is the stop flag that `groups` was opened with."""
    decoder, marked, segment = Decoder(source, this), _marked(groups, this), 0
    decoded = in_turn(decoder, marked) if this.peeking else in_parallel(decoder, marked, reading)
    with closing(decoded):
        for encoded, mark, values in decoded:
            segment += encoded.frame == 0 or encoded.starts_segment
            place = _Place(source, this.epoch, encoded)
            try:
                if isinstance(values, SampleError):
                    raise values
                if not decoder.expanding:
                    this.meter.samples_read += 1
                    yield Sample(values, mark, segment, place)
                    continue
                apart = any(values[name].sequence for name in decoder.expanding)
                segment += apart
                for row in decoder.rows(encoded, values):
                    this.meter.samples_read += 1
                    yield Sample(row, mark, segment, place)
                segment += apart
            except SampleError as error:
                _skip(error, mark, this, source.max_bad)
                segment += 1


def _marked(groups: Groups, this: Pass) -> Generator[Task, None, None]:
    number = digest = 0
    with closing(groups):
        for group in groups:
            marked = []
            for encoded in group:
                if this.unchanged and number <= this.replayed:
                    digest = this.replayed_digest
                else:
                    digest = checksum(encoded.values, digest)
                    if number == 0:
                        this.starts_with(digest)
                marked.append((encoded, Mark(number, digest)))
                number += 1
            yield marked


def _skip(error: SampleError, mark: Mark, this: Pass, limit: int) -> None:
    if not limit:
        raise error
    if this.meter.samples_skipped == limit:
        excess = f"this is bad sample {limit + 1} of the epoch, and max_bad is {limit}"
        raise error.but(cause=f"{error.cause} ({excess})") from error.__cause__
    this.meter.samples_skipped += 1
    if mark.number > this.replayed and not this.peeking:
        this.history.skipped.append(mark.number)
        if this.meter.samples_skipped <= _LOGGED_SKIPS:
            log.warning("skipped a bad sample: %s", error.summary)
