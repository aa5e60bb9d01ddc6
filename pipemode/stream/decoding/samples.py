"""One pass's samples: numbered, decoded and expanded, with the bad ones skipped and counted."""

import logging
from collections.abc import Generator
from contextlib import closing

from pipemode.errors import SampleError
from pipemode.stream.decoding.schedule import in_parallel, in_turn
from pipemode.stream.decoding.values import SampleDecoder, Task
from pipemode.stream.drops import Dropped
from pipemode.stream.position import Pass
from pipemode.stream.sample import Mark, Place, Sample
from pipemode.stream.source import Encoded, Groups, Source, checksum
from pipemode.stream.threads import Stop

log = logging.getLogger("pipemode")

_LOGGED_SKIPS = 10


def samples(
    source: Source, groups: Groups, reading: Stop, this: Pass
) -> Generator[Sample, None, None]:
    """`reading` is the stop flag that `groups` was opened with."""

    def words(at: Place) -> str:
        bare = Encoded({}, at.record, at.file, None, at.frame, provenance=at.provenance)
        part = f", frame {at.part}" if at.part and at.provenance else ""
        return source.place(this.epoch, bare) + part

    decoder, marked = SampleDecoder(source, this), _marked(groups, this, source.resumable)
    decoded = in_parallel(decoder, marked, reading) if this.threads else in_turn(decoder, marked)
    segment = serial = first = 0
    with closing(decoded):
        for encoded, mark, values in decoded:
            segment += encoded.frame == 0 or encoded.starts_segment
            if (named := encoded.provenance) and named.number is not None:
                first = serial - named.number
            place = Place(
                words, encoded.record, encoded.file, encoded.frame, serial, serial - first, named
            )
            try:
                if isinstance(values, SampleError):
                    raise values
                if not (columns := decoder.expanding and decoder.columns(values)):
                    this.meter.samples_read += 1
                    serial += 1
                    yield Sample(values, mark, segment, place)
                    continue
                place.apart = any(rows.sequence for rows in columns.values())
                segment += place.apart
                for row in decoder.rows(encoded, columns, values):
                    this.meter.samples_read += 1
                    serial += 1
                    yield Sample(row, mark, segment, place)
                    place = place.next_part()
                segment += place.apart
            except SampleError as error:
                _skip(error, mark, this, source.max_bad)
                if this.drops:
                    this.drops.add(Dropped(place, error, encoded))
                segment, serial = segment + 1, serial + 1


def _marked(groups: Groups, this: Pass, resumable: bool) -> Generator[Task, None, None]:
    number = digest = 0
    with closing(groups):
        for group in groups:
            marked = []
            for encoded in group:
                if this.unchanged and number <= this.replayed:
                    digest = this.replayed_digest
                elif resumable:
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
    if mark.number > this.replayed and not (this.peeking or this.drops):
        this.history.skipped.append(mark.number)
        if this.meter.samples_skipped <= _LOGGED_SKIPS:
            log.warning("skipped a bad sample: %s", error.summary)
