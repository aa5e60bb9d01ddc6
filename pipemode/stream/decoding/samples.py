"""One pass's samples: numbered, decoded and expanded, with the bad ones skipped and counted."""

import logging
from collections.abc import Generator, Iterable
from contextlib import closing
from typing import Any

from pipemode.errors import SampleError
from pipemode.listings.tracks import Timeline
from pipemode.stream.decoding.mixing import mixed
from pipemode.stream.decoding.schedule import in_parallel, in_turn
from pipemode.stream.decoding.values import Decoded, SampleDecoder, Values, VideoLine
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
    decoder, marked = SampleDecoder(source, this), _marked(groups, this, source.resumable)
    decoded = in_parallel(decoder, marked, reading) if this.threads else in_turn(decoder, marked)
    lanes = [_Numbering(decoder, lane).samples for lane in range(this.lanes)]
    with closing(decoded):
        if this.lanes > 1:
            yield from mixed(decoded, lanes, source.follows, this)
        else:
            yield from lanes[0](decoded)


class _Numbering:
    """Gives one lane's samples their places and segments."""

    def __init__(self, decoder: SampleDecoder, lane: int) -> None:
        self._decoder, self._source, self._this = decoder, decoder.source, decoder.this
        self._segment, self._gap = lane, decoder.this.lanes
        self._serial = self._first = 0
        self._latest: tuple[int, Timeline | None, int | None] = 0, None, None
        """The latest video's number and timeline, and the segment of its last frame."""

    def samples(self, decoded: Iterable[Decoded]) -> Generator[Sample, None, None]:
        expanding, meter, words = self._decoder.expanding, self._this.meter, self._words
        for encoded, values in decoded:
            if encoded.frame == 0 or encoded.starts_segment:
                self._segment += self._gap
            serial = self._serial
            if (named := encoded.provenance) and named.number is not None:
                self._first = serial - named.number
            number = serial - self._first
            place = Place(words, encoded.record, encoded.file, encoded.frame, serial, number, named)
            if isinstance(values, SampleError):
                self._skip(values, encoded, place)
            elif expanding or isinstance(values, VideoLine):
                yield from self._expanded(encoded, values, place)
            else:
                meter.samples_read += 1
                self._serial = serial + 1
                yield Sample(values, encoded.mark, self._segment, place)

    def _expanded(
        self, encoded: Encoded, values: Values, place: Place
    ) -> Generator[Sample, None, None]:
        with closing(self._rows(encoded, values, place)) as rows:
            for row, at, segment in rows:
                if isinstance(row, SampleError):
                    self._skip(row, encoded, at)
                else:
                    self._this.meter.samples_read += 1
                    self._serial += 1
                    yield Sample(row, encoded.mark, segment, at)

    def _rows(
        self, encoded: Encoded, values: Values, place: Place
    ) -> Generator[tuple[dict[str, Any] | SampleError, Place, int], None, None]:
        decoder, mark = self._decoder, encoded.mark
        try:
            if isinstance(values, VideoLine):
                line, place.apart = values.frames, True
                self._begin(line.timeline, mark)
                with closing(decoder.frames(encoded, *values)) as frames:
                    for row, moment in zip(frames, line.moments(), strict=True):
                        place.source_frame, place.time, place.rate, starts, context = moment
                        self._segment += self._gap * starts
                        found = _at_frame(row, place) if isinstance(row, SampleError) else row
                        yield found, place, -self._segment if context else self._segment
                        place = place.next_part()
                self._latest = mark.number, line.timeline, self._segment if line.ends_open else None
            else:
                columns = decoder.columns(values)
                place.apart = any(rows.sequence for rows in columns.values())
                self._segment += self._gap * place.apart
                for row in decoder.rows(encoded, columns, values) if columns else [values]:
                    yield row, place, self._segment
                    place = place.next_part()
            self._segment += self._gap * place.apart
        except SampleError as error:
            yield error, place, self._segment

    def _begin(self, timeline: Timeline, mark: Mark) -> None:
        """A video begins a segment, unless it is a chapter that comes straight after its last."""
        (number, earlier, segment), this = self._latest, self._this
        joined = number + 1 == mark.number and timeline.follows(earlier)
        self._segment = segment if joined and segment else self._segment + self._gap
        if timeline.part and timeline.part.follows and not (joined or this.parted or this.peeking):
            this.parted = True
            log.warning(
                "warning: the files of recording %r do not come in a row, so no window spans their "
                "joins. A pipe parts them if it is shuffled or sharded; mode: File does not.",
                timeline.part.recording,
            )

    def _skip(self, error: SampleError, encoded: Encoded, place: Place) -> None:
        _count_bad(error, encoded.mark, self._this, self._source.max_bad)
        if self._this.drops:
            self._this.drops.add(Dropped(place, error, encoded))
        self._segment += self._gap
        self._serial += 1

    def _words(self, at: Place) -> str:
        bare = Encoded({}, at.record, at.file, None, at.frame, provenance=at.provenance)
        part = f", frame {at.part}" if at.part and at.provenance else ""
        return self._source.place(self._this.epoch, bare) + part


def _at_frame(error: SampleError, place: Place) -> SampleError:
    return error.but(place=f"{error.place}, frame {place.source_frame}")


def _marked(groups: Groups, this: Pass, resumable: bool) -> Groups:
    number = digest = 0
    with closing(groups):
        for group in groups:
            for encoded in group:
                if this.unchanged and number <= this.replayed:
                    digest = this.replayed_digest
                elif resumable:
                    digest = checksum(encoded.values, digest)
                    if number == 0:
                        this.starts_with(digest)
                encoded.mark = Mark(number, digest)
                number += 1
            yield group


def _count_bad(error: SampleError, mark: Mark, this: Pass, limit: int) -> None:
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
