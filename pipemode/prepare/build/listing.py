"""A manifest from a folder or an S3 prefix of frames or videos."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby
from math import isclose
from operator import itemgetter
from typing import NamedTuple

from pipemode.errors import ConfigError
from pipemode.fields.classes import Numbering
from pipemode.listings.classes import CLASS, read_numberings
from pipemode.listings.footage.counting import NameCount
from pipemode.listings.footage.files import FootageFiles, top_folders
from pipemode.listings.footage.frames import Frame
from pipemode.listings.footage.sequences import Cutter
from pipemode.listings.footage.videos import VideoFrames
from pipemode.listings.inputs import protect_inputs
from pipemode.listings.manifest import Row
from pipemode.listings.references import is_reference, route
from pipemode.listings.text import TextFile
from pipemode.listings.tracks import with_tracks_stored
from pipemode.notices import uncollected
from pipemode.prepare.build.extraction import Extractor
from pipemode.prepare.build.labels.labelling import Labels
from pipemode.prepare.build.labels.options import LabelOptions
from pipemode.prepare.build.lines import Lines
from pipemode.prepare.build.videos import read_clocks
from pipemode.prepare.manifest.attributes import RECORDING
from pipemode.prepare.manifest.writing import strict_lines
from pipemode.progress import progress
from pipemode.storage.locations import Location
from pipemode.stream.stages.shuffle import groups_of

_LINES_AT_ONCE = 128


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
    options: BuildOptions
    choices: LabelOptions
    of_videos: bool
    """Whether each line is a video."""
    labels: list[str]
    """The attributes that hold them."""
    lists: set[str] = field(default_factory=set)
    """Those of them whose lists are of classes."""
    numbered: str = "label"
    """The one that `classes` is about."""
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
    unit: str = "file"
    """What `unlabelled` counts."""
    counts: list[str] = field(default_factory=list)
    rates: dict[str, float] = field(default_factory=dict)
    """One video at each rate, with that rate."""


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
    listed: Iterable[Frame] = files.frames(cutter, source.absolute.rpartition("/")[2])
    videos = None
    if labels or files.videos:
        with uncollected():
            listed = list(listed)
        videos = _matched(source, listed, options, labels, are_videos=files.videos)
    elif options.fps:
        raise ConfigError("--fps is for videos, or for a table's times", "leave it out")
    whole = files.videos and not options.frames
    choices, held = (labels.options, labels.attributes) if labels else (LabelOptions(), [])
    built = BuildSummary(options, choices, whole, held or ["label"] * options.classes)
    built.ignored, built.stacks = files.ignored, files.stacks
    if labels:
        built.lists, built.numbered = labels.lists, labels.class_attribute
    if options.classes:
        names = labels.as_names() if labels else top_folders(source)
        _number_classes(names, options.classes_from, built.numbered, built)
    classes = built.classes if options.classes else None
    lines = Lines(labels, classes, cutter, drop=options.drop_unlabelled)
    if videos:
        found = lines.along(videos, options.fps, tracks=not options.frames)
        built.rates = {} if options.fps else _rates(videos)
    elif files.videos:
        found = lines.of_whole_videos([video.path for video in listed])
    else:
        found = lines.of_files(listed)
    attribute = options.attribute or ("video-ref" if whole else "image-ref")
    way = root.text if root.remote else route(root.text, out)
    start, previous = "" if way == "." else f"{way.rstrip('/')}/", None
    with out.created() as file:
        with progress("listing", "files") as advance, uncollected():
            for batch in groups_of(found, 1 if whole else _LINES_AT_ONCE):
                rows = [
                    {attribute: start + path, **attributes, options.sequence: sequence}
                    for path, attributes, sequence in batch
                ]
                rows = [with_tracks_stored(row, out) for row in rows] if whole else rows
                file.write(strict_lines(rows))
                built.first = built.first or rows[0]
                built.lines += len(rows)
                for sequence, _ in groupby(batch, itemgetter(2)):
                    for _, name in [(1, sequence)] if isinstance(sequence, str) else sequence.runs:
                        built.sequences += name not in (None, previous)
                        previous = name or previous
                advance(len(rows))
        if videos and options.frames:
            writer = Extractor(options.frames, options.size, built.deep, rounded=options.eight_bit)
            for video in videos.paths:
                deque(writer.frames(source, video, options.fps), 0)
    built.unlabelled, built.unit, built.counts = (
        lines.unlabelled,
        lines.unit,
        [*lines.counts.lines()],
    )
    return built


def _matched(
    source: Location,
    listed: list[Frame],
    options: BuildOptions,
    labels: Labels | None,
    *,
    are_videos: bool,
) -> VideoFrames | None:
    """Match the labels. Returns the frames inside the videos, unless each has a plain line."""
    along = are_videos and labels is not None and labels.go_along(listed, source.absolute)
    wanted = are_videos and (options.frames or options.fps)
    videos = (
        read_clocks(source, [file.path for file in listed], options.fps)
        if along or wanted
        else None
    )
    if labels:
        labels.match(videos if videos and along else listed, source.absolute)
    return videos if wanted or (labels and not labels.whole) else None


def _rates(videos: VideoFrames) -> dict[str, float]:
    """Cameras of one rate differ a little, as 29.97 does from 30."""
    rates: dict[str, float] = {}
    for path, clock in videos.clocks.items():
        if clock.timed and not any(isclose(clock.rate, r, rel_tol=0.02) for r in rates.values()):
            rates[path] = clock.rate
    return rates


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
    if labels and labels.options.group and RECORDING in (*labels.attributes, options.sequence):
        remedy = "choose another name with --label or --sequence"
        raise ConfigError(f"--group writes the attribute {RECORDING!r}", remedy)
    if out.remote and not root.remote:
        cause = f"a manifest held in S3 may not name local files such as {root!r}"
        raise ConfigError(cause, "write it locally, as pipemode run uploads both")
