"""Checking a channel of record files, packed shards or plain files."""

import sys
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain

import numpy as np

from pipemode.errors import StreamError
from pipemode.fields.array import Array
from pipemode.fields.base import Field
from pipemode.fields.classes import Class
from pipemode.fields.video.field import Video
from pipemode.framing.detect import GZIP, RECORDIO, TEXT, TFRECORD, detect, detect_inflated
from pipemode.framing.gzip import inflated
from pipemode.framing.records import AUTO, Limits
from pipemode.job.keys.schema import ChannelConfig
from pipemode.listings.pack import SHARDS
from pipemode.prepare.channel_files import ChannelFiles
from pipemode.prepare.check.labels import LabelCounts
from pipemode.prepare.check.outcomes import RecordOutcome, read_outcomes
from pipemode.prepare.check.survey import QUICK_SAMPLES, QUICK_VIDEOS, Survey, VideoSequence
from pipemode.prepare.manifest.problems import RecordPlace
from pipemode.progress import progress
from pipemode.storage.locations import Location
from pipemode.stream.position import Meter
from pipemode.stream.records.arrivals import Arrival
from pipemode.stream.records.assembler import Assembler
from pipemode.stream.records.folder import file_arrivals, layout_of
from pipemode.stream.sequences import sequence_id
from pipemode.stream.source import Encoded, Groups, Source
from pipemode.wording import excerpt

_BATCH = 256
_CHUNK_BYTES = 1 << 20


@dataclass(eq=False)
class DeliveredFiles(Source):
    """A channel's files as its mode would deliver them. It goes on after a damaged file."""

    config: ChannelConfig
    files: ChannelFiles
    fields: Mapping[str, Field]
    note: Callable[[str, RecordPlace, str], None] = lambda *_: None
    """Is told, on the reader's thread, of the problems of whole files."""
    most: int = sys.maxsize
    """No record is begun after so many samples."""
    max_bad, resumable = sys.maxsize, False

    def __post_init__(self) -> None:
        self._limits, self._path = Limits(self.config.max_record_bytes), ""
        self.cut_short = self._is_text = False

    def read(self, epoch: int, stop: threading.Event, meter: Meter) -> Groups:
        left = self.most
        for group in self.samples():
            end = next((at for at in range(left, len(group)) if not group[at].frame), None)
            yield group[:end]
            if end is not None:
                self.cut_short = True
                return
            left = max(0, left - len(group))

    def samples(self) -> Groups:
        """Undecoded, with each file's records numbered from its start."""
        paths, layout = self.files.data(), self._layout()
        file, first = None, 0
        while True:
            arrivals = chain.from_iterable(self._arrivals(path, layout) for path in paths)
            try:
                for group in Assembler(self.fields, self._limits).samples(arrivals):
                    for sample in group:
                        if sample.file != file:  # A file of text may start with a header.
                            file, first = sample.file, 0 if self._is_text else sample.record
                        sample.record -= first
                    yield group
                return
            except StreamError as error:
                within = error.place.removeprefix(f"file {self._path!r}").removeprefix(", ")
                self.note("unreadable", self.where(self._path), str(error.but(place=within)))

    def place(self, epoch: int, sample: Encoded, field: str = "") -> str:
        return ""

    def where(self, path: str | None, record: int | None = None) -> RecordPlace:
        name = f"{SHARDS}/{path}" if self.config.packed else str(path)
        return RecordPlace(name, None if self.config.files and not record else record)

    def _layout(self) -> str:
        heads = ((path, self._head(path)) for path in self.files.data())
        if self.config.mode != "Pipe":
            return layout_of(heads, self.fields, AUTO)
        if self.config.files:  # The service wraps each one as a record.
            return layout_of((), self.fields, RECORDIO)
        first = next((detect_inflated(head) for _, head in heads if head), AUTO)
        return first if first in (RECORDIO, TFRECORD) else AUTO

    def _head(self, path: str) -> bytes:
        return next((self.files.folder / path).chunks(), b"")

    def _arrivals(self, path: str, layout: str) -> Iterator[Arrival]:
        self._path = path
        chunks: Iterable[bytes] = (self.files.folder / path).chunks(_CHUNK_BYTES)
        if self.config.gzip and self.config.files:
            chunks = [inflated(b"".join(chunks))]
        elif self.config.gzip and detect(self._head(path)) != GZIP:
            detail = "the channel says gzip: true, but this is not gzip data"
            self.note("settings", self.where(path), detail)
        for arrival in file_arrivals(path, chunks, layout, self._limits, 0):
            self._is_text = arrival.format == TEXT
            yield arrival


def check_records(config: ChannelConfig, folder: Location, survey: Survey) -> None:
    scope, files = survey.scope, ChannelFiles(config, folder)
    fields = {name: field for name, field in scope.fields.items() if field}
    everything = scope.objects == "all"
    recordings = any(isinstance(f, Video) and f.holds_sequence for f in fields.values())
    most = sys.maxsize if everything else QUICK_VIDEOS if recordings else QUICK_SAMPLES
    source = DeliveredFiles(config, files, fields, survey.problems.add, most)
    clips: dict[Hashable, None] = {}
    videos: dict[int, VideoSequence] = {}
    batch: list[tuple[RecordOutcome, RecordPlace]] = []

    def take(outcome: RecordOutcome) -> None:
        place = source.where(outcome.place.file, outcome.place.record)
        _add_record(outcome, place, survey, clips, videos)
        batch.append((outcome, place))
        advance(1)
        if len(batch) == _BATCH or outcome.segments:
            _add_values(batch, fields, survey)
            batch.clear()

    with progress("checking", "records") as advance:
        read_outcomes(source, take, {*(scope.labels or ()), scope.sequence})
    _add_values(batch, fields, survey)
    survey.counted &= not source.cut_short
    if everything or not config.files:  # A channel of single files can take long to list.
        _add_sidecars(config, files, survey)
    survey.finish()


def _add_record(
    outcome: RecordOutcome,
    place: RecordPlace,
    survey: Survey,
    clips: dict[Hashable, None],
    videos: dict[int, VideoSequence],
) -> None:
    """`clips` has the names that the clips so far have given their sequences, in order.

    `videos` has the sequence in which each video ended, by the stream's segment.
    """
    for name, error in outcome.faults:
        survey.problems.add("bad-record" if name is None else "bad-object", place, error, name)
    names = outcome.values.get(survey.scope.sequence or "")
    unread = any(name is None for name, _ in outcome.faults)
    if not any(outcome.runs) and (unread or (survey.scope.sequence and not names)):
        survey.sequences.add_gap()
        return
    if outcome.segments:
        first, last = outcome.segments
        videos[last] = videos.pop(first, VideoSequence(str(place)))
        survey.add_runs(videos[last], place, outcome.runs, apart=False)
        survey.in_pieces |= bool(outcome.context)
        return
    identity = sequence_id(names[0]) if names else None
    if outcome.place.frame is not None:
        if identity in clips and identity != next(reversed(clips)):
            cause = f"sequence {excerpt(identity)} reappears after another"
            remedy = "each record is a sequence, so remove window.sequence"
            survey.problems.add("interleaved", place, f"{cause}; {remedy}")
        clips[identity] = None
    survey.add_runs(identity, place, outcome.runs, apart=outcome.apart)


def _add_values(
    batch: list[tuple[RecordOutcome, RecordPlace]], fields: Mapping[str, Field], survey: Survey
) -> None:
    for name, field in fields.items():
        images = [(t, place, "this") for one, place in batch for n, t in one.images if n == name]
        survey.add_images(name, images)
        values = [value for outcome, _ in batch for value in outcome.values.get(name, ())]
        if values and name in (survey.scope.labels or ()):
            several = isinstance(field, Array | Class) and field.multi_hot
            labels = [
                (np.flatnonzero(v > 0) if several else np.asarray(v)).tolist() for v in values
            ]
            survey.labels.setdefault(name, LabelCounts(several=several)).add(labels)
            if isinstance(field, Class):
                survey.meanings.pairs[name] = set(enumerate(field.names))


def _add_sidecars(config: ChannelConfig, files: ChannelFiles, survey: Survey) -> None:
    piped = files.folder.remote and config.mode == "Pipe"
    for name in files.sidecars():
        # An empty object adds nothing to a pipe, unless it is wrapped as a record.
        if piped and (config.files or (files.folder / name).size()):
            detail = "this is not data, but SageMaker sends every object under the channel's prefix"
            remedy = "move it elsewhere, or use mode: FastFile"
            if not config.packed and (prefix := files.narrower_prefix()):
                narrower = f"select the data by its prefix, as in {config.kind}: {prefix}"
                remedy = f"{narrower}, or {remedy}"
            survey.problems.add("settings", RecordPlace(name), f"{detail}; {remedy}")
        else:
            survey.problems.add("sidecar", RecordPlace(name), "passed over")
