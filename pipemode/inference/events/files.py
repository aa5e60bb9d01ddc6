"""What `pipemode predict` writes and prints of events, here or from SageMaker's rows."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

from pipemode.errors import ConfigError
from pipemode.inference.events import formats, summary
from pipemode.inference.events.recording import PredictedRecording, require_segments, with_segments
from pipemode.inference.output.table import for_csv
from pipemode.inference.targets import Row, TargetColumns
from pipemode.listings.suffixes import VIDEOS, stem, suffix
from pipemode.storage.aws import Clients
from pipemode.storage.locations import Location, locate
from pipemode.stream.sources.seekable.base import located
from pipemode.wording import plural

_NOT_IN_A_NAME = re.compile(r'[\x00-\x1f\\:*?"<>|%]|^/|(?<=/)/|/$|(?<![^/])\.')
"""A dot or a slash that starts a part of a path could lead out of the folder."""


class EventFiles:
    """`check` them, pass the rows through `watch`, and then `write`."""

    def __init__(
        self, data: str, segments: str | None, summary: str | None, aws: Clients | None = None
    ) -> None:
        def place(name: str) -> Location:
            found = located(name, None)
            return locate(found.text, aws) if aws else found

        self._data = place(data)
        self._segments, self._totals = (place(n) if n else None for n in (segments, summary))
        self.places = list(filter(None, [self._segments, self._totals]))
        self._typed = segments or "", summary or ""
        self._format = suffix(segments) if segments else "csv"
        self._targets: list[TargetColumns] = []
        self._recordings: dict[str, PredictedRecording] = {}

    def check(self) -> None:
        """What can be refused before the model is loaded."""
        if self._format not in ("csv", "vtt", "eaf"):
            cause = f"cannot tell the format of {self._segments!r}"
            raise ConfigError(cause, "end its name in .csv, .vtt or .eaf")
        if self._totals and suffix(self._totals.text) != "csv":
            raise ConfigError(f"--summary writes CSV, not {self._totals!r}", "end it in .csv")
        if self._segments and self._format == "eaf":
            folder = _folder_for(self._segments)
            inside = (folder / path for path in folder.walk()) if folder.is_folder() else ()
            for file in (self._segments, *inside):
                there = suffix(file.text) == "eaf" and file.exists()
                if there and not formats.is_as_written(file.read()):
                    cause = f"{file!r} may hold corrections, which would be lost"
                    raise ConfigError(cause, "give --segments another name")

    def watch(
        self, rows: Iterable[Row], targets: Sequence[TargetColumns], *, windowed: bool
    ) -> Iterator[Row]:
        """Yield the rows. Unless a file was asked for, only classes along time are counted."""
        self._targets = with_segments(targets)
        if self.places:
            require_segments(targets)
        return self._watched(rows, targets, windowed) if self._targets else iter(rows)

    def write(self) -> list[str]:
        """Returns the lines that say what happened, and what was written."""
        recordings, targets = list(self._recordings.values()), self._targets
        lines = summary.lines(recordings, targets)
        if self._segments:
            where = self._typed[0]
            if self._format == "csv":
                _write_table(formats.table(recordings, len(targets) > 1), self._segments)
            elif len(recordings) == 1:
                self._write_document(recordings[0], self._segments)
            else:
                self._write_documents(recordings, _folder_for(self._segments))
                where = f"{stem(where)}/, in a file for each recording"
            count = sum(len(found) for each in recordings for found in each.segments.values())
            lines.append(f"wrote {plural(count, 'segment')} to {where}")
        if self._totals:
            _write_table(summary.table(recordings, targets), self._totals)
            lines.append(f"wrote the totals of each recording to {self._typed[1]}")
        return lines

    def _watched(
        self, rows: Iterable[Row], targets: Sequence[TargetColumns], windowed: bool
    ) -> Iterator[Row]:
        recording = None
        for row in rows:
            if recording is None or row["sequence"] != recording.name:
                if recording:
                    recording.finish()
                recording = self._recordings.get(row["sequence"]) or PredictedRecording(
                    row, targets
                )
            if self.places or windowed or recording.timed:
                self._recordings[recording.name] = recording
                recording.add(row)
            if self._format != "csv" and recording.frames and not recording.timed:
                cause = f".{self._format} needs times, and {recording.name!r} has none"
                raise ConfigError(cause, "give --segments a .csv, which counts in frames")
            yield row
        if recording:
            recording.finish()

    def _write_documents(self, recordings: list[PredictedRecording], folder: Location) -> None:
        for each, name in zip(recordings, _file_names(recordings), strict=True):
            if each.frames:
                self._write_document(each, folder / f"{name}.{self._format}")

    def _write_document(self, recording: PredictedRecording, place: Location) -> None:
        with place.created() as file:
            if self._format == "vtt":
                file.write(formats.subtitles(recording))
            else:
                file.write(formats.elan(recording, self._video_of(recording), place))

    def _video_of(self, recording: PredictedRecording) -> Location | None:
        """A row's `source` starts from the folder that DATA is, or that it is in."""
        data, source = self._data, recording.source or ""
        if suffix(source) not in VIDEOS:
            return None
        if source.startswith(("/", "s3://")):
            return data.sibling(source)
        if data.is_folder():
            return data / source
        return data.sibling(data.text.removesuffix(PurePosixPath(data.text).name) + source)


def _folder_for(place: Location) -> Location:
    """Subtitles and ELAN's documents are of one video, so `a.eaf` stands for `a/*.eaf` too."""
    return place.sibling(stem(place.text))


def _file_names(recordings: Sequence[PredictedRecording]) -> list[str]:
    """Those of the videos, without their suffixes unless only these tell them apart."""
    whole = [_NOT_IN_A_NAME.sub(lambda c: f"%{ord(c[0]):02X}", each.name) for each in recordings]
    short = [stem(name) if suffix(name) in VIDEOS else name for name in whole]
    return short if len({name.casefold() for name in short}) == len(short) else whole


def _write_table(rows: Iterable[list[Any]], place: Location) -> None:
    with place.created() as file:
        text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
        csv.writer(text).writerows(map(for_csv, row) for row in rows)
        text.detach()
