"""What each of the manifest's lines holds: a file, its labels and its sequence."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator

from pipemode.errors import ConfigError
from pipemode.fields.classes import Numbering
from pipemode.listings.classes import CLASS, METADATA
from pipemode.listings.footage.counting import NameCount
from pipemode.listings.footage.frames import Frame, Labelled
from pipemode.listings.footage.sequences import Cutter
from pipemode.listings.footage.videos import VideoFrames, next_chapters, recordings
from pipemode.listings.manifest import Row, as_sent
from pipemode.prepare.build.counts import ClassCounts
from pipemode.prepare.build.labels.labelling import Labels
from pipemode.prepare.build.videos import Line, frame_lines, runs_of, track_lines
from pipemode.prepare.manifest.attributes import RECORDING


class Lines:
    """`labels` have been matched. Without them, any `classes` are the top folders."""

    def __init__(
        self, labels: Labels | None, classes: Numbering | None, cutter: Cutter, *, drop: bool
    ) -> None:
        self._labels, self._classes, self._cutter, self._drop = labels, classes, cutter, drop
        self._numbers = {name: number for number, name in (classes or {}).items()}
        self._numbered = labels.class_attribute if labels else "label"
        self._labelled = 0
        self.unlabelled = NameCount()
        self.unit = "file"
        """What `unlabelled` counts."""
        self.counts = ClassCounts(labels.lists if labels else ())

    def of_files(self, files: Iterable[Frame]) -> Iterator[Line]:
        return self._plain(enumerate(files))

    def of_whole_videos(self, paths: list[str]) -> Iterator[Line]:
        frames = (
            Frame(path, chapters[0], number)
            for chapters in recordings(paths, next_chapters(paths))
            for number, path in enumerate(chapters)
        )
        places = {path: at for at, path in enumerate(paths)}
        if self._labels and (videos := self._labels.videos):
            places = {path: span.start for path, span in videos.spans.items()}
        return self._plain((places[frame.path], frame) for frame in frames)

    def _plain(self, frames: Iterable[tuple[int, Frame]]) -> Iterator[Line]:
        grouped = self._labels and self._labels.options.group
        for item, sequence in self._pieces(frames):
            row = self._with_class(item.attributes or {})
            row = row | self._recording(item.frame.sequence) if grouped else row
            yield item.frame.path, row, sequence
        self._require_labels()

    def along(self, videos: VideoFrames, fps: float | None, *, tracks: bool) -> Iterator[Line]:
        """A line for each video with `tracks`, or else for each frame."""
        self.unit, count = "frame", 0
        # A long track is written as a file, so none is handed on until all is known to be well.
        with tempfile.TemporaryFile() as held:
            for line in self._along(videos, fps, tracks=tracks):
                pickle.dump(line, held)
                count += 1
            self._require_labels()
            held.seek(0)
            yield from (pickle.load(held) for _ in range(count))

    def _along(self, videos: VideoFrames, fps: float | None, *, tracks: bool) -> Iterator[Line]:
        places = {path: at for at, path in enumerate(videos.paths)}
        notes: Row = {}
        if tracks and self._classes:  # The names may be in another file, which few readers open.
            numbering = {str(number): name for number, name in self._classes.items()}
            notes[self._numbered + METADATA] = {"class-map": numbering}
        for chapters in recordings(videos.paths, videos.next):
            frames = videos.of_recording(chapters)
            if not (self._labels and self._labels.videos):  # Each video was matched as a whole.
                frames = ((places[frame.video or ""], frame) for _, frame in frames)
            runs = runs_of(self._pieces(frames))
            self.counts.add(runs, {video: videos.clocks[video].kept(fps) for video in chapters})
            for run in runs:
                run.attributes = self._with_class(run.attributes)
            filmed = self._recording(chapters[0], videos.cameras.get(chapters[0]))
            lines = (
                track_lines(runs, chapters, videos, fps)
                if tracks
                else frame_lines(runs, videos, fps)
            )
            yield from ((path, row | filmed | notes, sequence) for path, row, sequence in lines)

    def _pieces(self, frames: Iterable[tuple[int, Frame]]) -> Iterator[tuple[Labelled, str]]:
        labels = self._labels
        found = labels.of(frames) if labels else (self._by_folder(frame) for _, frame in frames)
        timed = bool(labels and labels.timed)
        for piece in self._cutter.pieces(found, self.unlabelled, timed=timed):
            self._labelled += 1
            yield piece

    def _recording(self, sequence: str, filmed: str | None = None) -> Row:
        """What a split keeps together: a group, or else what several cameras `filmed`."""
        if self._labels and self._labels.groups:
            filmed = self._labels.groups.get(sequence, filmed or sequence)
        return {RECORDING: filmed} if filmed else {}

    def _by_folder(self, frame: Frame) -> Labelled:
        if self._classes is None:
            return Labelled(frame, {})
        folder, inside, _ = (frame.video or frame.path).partition("/")
        return Labelled(frame, {"label": folder} if inside else None)

    def _with_class(self, attributes: Row) -> Row:
        if self._classes is None:
            return attributes
        name = as_sent(attributes[self._numbered])
        # It stays missing, if it is no class.
        return attributes | {self._numbered: self._numbers.get(name, name), CLASS: name}

    def _require_labels(self) -> None:
        count, labels = self.unlabelled.count, self._labels
        if count and not (self._drop and self._labelled):
            where = f"in {labels}" if labels else "since they are in no class's folder"
            share = f"{count:,} of {count + self._labelled:,} {self.unit}s"
            cause = f"{share} have no label {where}: {self.unlabelled}"
            if labels:
                raise labels.unlabelled(cause)
            raise ConfigError(cause, "label them, or add --drop-unlabelled")
