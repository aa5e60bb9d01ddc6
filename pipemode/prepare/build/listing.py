"""A manifest from a folder or an S3 prefix of frames or videos."""

import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from pipemode.errors import ConfigError
from pipemode.fields.classes import Numbering
from pipemode.listings.classes import CLASS, METADATA, read_numberings
from pipemode.listings.footage.counting import NameCount
from pipemode.listings.footage.files import FootageFiles, top_folders
from pipemode.listings.footage.frames import Frame, Labelled
from pipemode.listings.footage.sequences import Cutter
from pipemode.listings.footage.videos import VideoFrames, next_chapters, recordings
from pipemode.listings.inputs import protect_inputs
from pipemode.listings.manifest import Row, as_sent
from pipemode.listings.references import is_reference, route
from pipemode.listings.text import TextFile
from pipemode.listings.tracks import Track, with_tracks_stored
from pipemode.prepare.build.counts import ClassCounts
from pipemode.prepare.build.extraction import Extractor
from pipemode.prepare.build.labels import Labels
from pipemode.prepare.build.videos import frame_lines, read_clocks, runs_of, track_lines
from pipemode.prepare.manifest.writing import strict_line
from pipemode.progress import progress
from pipemode.storage.locations import Location

_NO_ATTRIBUTES: Row = {}


class BuildOptions(NamedTuple):
    """How the source is read, and what the lines' attributes are called."""

    attribute: str | None = None
    sequence: str = "clip"
    videos: bool = False
    frames: Location | None = None
    """A folder to write the videos' frames to, which the manifest then lists."""
    size: tuple[int, int] | None = None
    classes: bool = False
    drop_unlabelled: bool = False
    classes_from: TextFile | None = None
    """A manifest whose classes keep their numbers."""
    eight_bit: bool = False
    fps: float | None = None
    """The rate to which videos are brought."""


@dataclass
class BuildSummary:
    lines: int = 0
    sequences: int = 0
    first: Row = field(default_factory=dict)
    classes: Numbering = field(default_factory=dict)
    new_classes: NameCount = field(default_factory=NameCount)
    """Those that `classes_from` lacks."""
    ignored: NameCount = field(default_factory=NameCount)
    stacks: NameCount = field(default_factory=NameCount)
    deep: NameCount = field(default_factory=NameCount)
    """The videos whose frames were written as 16-bit."""
    unlabelled: NameCount = field(default_factory=NameCount)
    labelled: int = 0
    unit: str = "file"
    """What those two count: files, or the frames inside videos."""
    counts: ClassCounts = field(default_factory=ClassCounts)
    rates: dict[str, str] = field(default_factory=dict)
    """Each rate that the videos have, with a video that has it."""


_Line = tuple[str, Row, str | Track]
"""A file's path, its attributes and its sequence."""


def build_manifest(
    source: Location, out: Location, options: BuildOptions, labels: Labels | None, cutter: Cutter
) -> BuildSummary:
    """List `source` in time order. Nothing is written unless every frame has its label."""
    root = options.frames or source
    _check(root, out, options, labels)
    texts = filter(None, [options.classes_from, *(labels.files if labels else ())])
    protect_inputs([out], [text.location for text in texts], {source, root})
    if options.frames and source.same_as(options.frames):
        raise ConfigError("the frames need a folder of their own, apart from the videos")
    files = FootageFiles(source, videos=options.videos or bool(options.frames))
    listing = _Listing(source, files, options, labels, cutter)
    built, whole = listing.built, files.videos and not options.frames
    attribute = options.attribute or ("video-ref" if whole else "image-ref")
    way = root.text if root.remote else route(root.text, out)
    previous = None
    with out.created() as file, progress("listing", "files") as advance:
        for path, attributes, sequence in listing.lines():
            advance(1)
            row: Row = {attribute: path if way == "." else f"{way.rstrip('/')}/{path}"}
            row |= {**attributes, options.sequence: sequence}
            row = with_tracks_stored(row, out) if whole else row
            file.write(strict_line(row))
            built.first = built.first or row
            built.lines += 1
            for name in (
                [sequence] if isinstance(sequence, str) else dict(map(reversed, sequence.runs))
            ):
                built.sequences += name not in (None, previous)
                previous = name
        listing.require_labels()
        if options.frames:
            listing.extract(options.frames)
    return built


class _Listing:
    """The source's files, matched with their labels."""

    def __init__(
        self,
        source: Location,
        files: FootageFiles,
        options: BuildOptions,
        labels: Labels | None,
        cutter: Cutter,
    ) -> None:
        self._source, self._options, self._labels, self._cutter = source, options, labels, cutter
        self.built = BuildSummary(ignored=files.ignored, stacks=files.stacks)
        root = _whole(source)
        self._files: Iterable[Frame] = files.frames(cutter, root.rpartition("/")[2])
        if labels or files.videos:
            self._files = listed = list(self._files)
        self._paths = [file.path for file in self._files] if files.videos else []
        self._along = bool(labels and files.videos and labels.go_along(listed, root))
        self._videos: VideoFrames | None = None
        if self._along or (files.videos and (options.frames or options.fps)):
            self._videos = read_clocks(source, self._paths, options.fps)
        elif options.fps and not labels:
            raise ConfigError("--fps is for videos, or for a table's times", "leave it out")
        if labels:
            labels.match(self._videos if self._videos and self._along else listed, root)
            self.built.counts = ClassCounts(labels.lists)
        self._numbered = labels.class_attribute if labels else "label"
        if options.classes:
            names = labels.as_names() if labels else top_folders(source)
            _number_classes(names, options.classes_from, self._numbered, self.built)
        self._numbers = {name: number for number, name in self.built.classes.items()}

    def lines(self) -> Iterator[_Line]:
        options, videos = self._options, self._videos
        if videos is None or (
            self._labels and self._labels.whole and not (options.frames or options.fps)
        ):
            for item, sequence in self._pieces(self._whole_files()):
                yield item.frame.path, self._with_class(item.attributes or {}), sequence
            return
        # Tracks are files too, so none is handed on until all is known to be well.
        with tempfile.TemporaryFile() as held:
            count = 0
            for line in self._video_lines(videos):
                pickle.dump(line, held)
                count += 1
            self.require_labels()
            held.seek(0)
            yield from (pickle.load(held) for _ in range(count))

    def _whole_files(self) -> Iterator[Labelled]:
        if not self._paths:
            yield from (self._labelled(at, file) for at, file in enumerate(self._files))
            return
        places = {path: at for at, path in enumerate(self._paths)}
        if self._videos and self._along:
            places = {path: span.start for path, span in self._videos.spans.items()}
        for chapters in recordings(self._paths, next_chapters(self._paths)):
            for number, path in enumerate(chapters):
                yield self._labelled(places[path], Frame(path, chapters[0], number))

    def _video_lines(self, videos: VideoFrames) -> Iterator[_Line]:
        options, built = self._options, self.built
        built.unit = "frame"
        places = {path: at for at, path in enumerate(self._paths)}
        for chapters in recordings(videos.paths, videos.next):
            frames = videos.of_recording(chapters)
            runs = runs_of(
                self._pieces(
                    self._labelled(at if self._along else places[frame.video or ""], frame)
                    for at, frame in frames
                )
            )
            built.counts.add(runs)
            for run in runs:
                run.attributes = self._with_class(run.attributes)
            if (clock := videos.clocks[chapters[0]]).timed and not options.fps:
                built.rates.setdefault(f"{clock.rate:.2g}", f"{clock.rate:.4g} ({chapters[0]})")
            filmed = (
                {"recording": videos.cameras[chapters[0]]} if chapters[0] in videos.cameras else {}
            )
            lines = (
                frame_lines(runs, videos, options.fps)
                if options.frames
                else track_lines(runs, chapters, videos, options.fps)
            )
            # Tracks may lie in other files, so a line says what its numbers stand for.
            numbering = {str(number): name for number, name in built.classes.items()}
            notes = (
                {self._numbered + METADATA: {"class-map": numbering}}
                if numbering and not options.frames
                else {}
            )
            for path, attributes, sequence in lines:
                yield path, attributes | filmed | notes, sequence

    def _pieces(self, found: Iterable[Labelled]) -> Iterator[tuple[Labelled, str]]:
        timed = bool(self._labels and self._labels.timed)
        for piece in self._cutter.pieces(found, self.built.unlabelled, timed=timed):
            self.built.labelled += 1
            yield piece

    def _labelled(self, at: int, frame: Frame) -> Labelled:
        if self._labels:
            return self._labels.of(at, frame)
        if not self._options.classes:
            return Labelled(frame, _NO_ATTRIBUTES)
        folder, inside, _ = (frame.video or frame.path).partition("/")
        return Labelled(frame, _of_class(folder) if inside else None)

    def _with_class(self, attributes: Row) -> Row:
        if not self._options.classes:
            return attributes
        name = as_sent(attributes[self._numbered])
        # It stays missing, if it is no class.
        return attributes | {self._numbered: self._numbers.get(name, name), CLASS: name}

    def require_labels(self) -> None:
        built, labels = self.built, self._labels
        count = built.unlabelled.count
        if count and not (self._options.drop_unlabelled and built.labelled):
            where = f"in {labels}" if labels else "since they are in no class's folder"
            share = f"{count:,} of {count + built.labelled:,} {built.unit}s"
            cause = f"{share} have no label {where}: {built.unlabelled}"
            raise (
                labels.unlabelled(cause)
                if labels
                else ConfigError(cause, "label them, or add --drop-unlabelled")
            )

    def extract(self, folder: Location) -> None:
        options = self._options
        extractor = Extractor(folder, options.size, self.built.deep, rounded=options.eight_bit)
        for path in self._paths:
            for _ in extractor.frames(self._source, path, options.fps):
                pass


@lru_cache(1)
def _of_class(name: str) -> Row:
    """One object for all of a video's frames, which is how a run of them is known."""
    return {"label": name}


def _number_classes(
    names: list[str], earlier: TextFile | None, label: str, built: BuildSummary
) -> None:
    """The classes of the `earlier` manifest keep their numbers, and the others follow them."""
    known = read_numberings(earlier, [label]).get(label, {}) if earlier else {}
    if earlier and not known:
        cause = f"the lines do not give one {CLASS!r} for each {label!r}"
        raise earlier.fault(None, cause, "name a manifest that was built with --classes")
    numbered = set(known.values())
    new = [name for name in names if name not in numbered]
    built.classes = known | dict(enumerate(new, max(known, default=-1) + 1))
    if earlier:
        for name in new:
            built.new_classes.add(name)


def _check(root: Location, out: Location, options: BuildOptions, labels: Labels | None) -> None:
    if options.attribute and not is_reference(options.attribute):
        remedy = f"use {options.attribute + '-ref'!r}"
        raise ConfigError("only an attribute ending in -ref sends its object", remedy)
    if options.sequence in ("label", CLASS) or is_reference(options.sequence):
        raise ConfigError(f"the sequence attribute cannot be called {options.sequence!r}")
    if (options.size or options.eight_bit) and not options.frames:
        raise ConfigError(f"{'--size' if options.size else '--8-bit'} needs --frames DIR")
    if labels and options.sequence in labels.attributes:
        remedy = "name one of them otherwise, with --label or --sequence"
        raise ConfigError(f"{options.sequence!r} is both a label and the sequence", remedy)
    if out.remote and not root.remote:
        cause = f"a manifest held in S3 may not name local files such as {root!r}"
        raise ConfigError(cause, "write it locally, as pipemode run uploads both")


def _whole(source: Location) -> str:
    return (source.text if source.remote else os.path.abspath(source.text)).rstrip("/")  # noqa: PTH100
