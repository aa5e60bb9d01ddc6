"""A manifest from a folder or an S3 prefix of frames or videos."""

import os
from dataclasses import dataclass, field
from typing import NamedTuple

from pipemode.errors import ConfigError
from pipemode.listings.footage.counting import NameCount
from pipemode.listings.footage.files import FootageFiles, top_folders
from pipemode.listings.footage.frames import Frame, Labelled
from pipemode.listings.footage.sequences import Cutter
from pipemode.listings.inputs import protect_inputs
from pipemode.listings.manifest import Row, as_sent
from pipemode.listings.references import is_reference, route
from pipemode.listings.text import TextFile
from pipemode.prepare.build.extraction import Extractor
from pipemode.prepare.build.labels import Labels
from pipemode.prepare.manifest.classes import CLASS, Numbering, read_numberings
from pipemode.prepare.manifest.writing import strict_line
from pipemode.progress import progress
from pipemode.storage.locations import Location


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


def build_manifest(
    source: Location, out: Location, options: BuildOptions, labels: Labels | None, cutter: Cutter
) -> BuildSummary:
    """List `source` in time order. Nothing is written unless every file has its label."""
    root = options.frames or source
    _check(root, out, options, labels)
    texts = filter(None, [options.classes_from, *(labels.files if labels else ())])
    protect_inputs([out], [text.location for text in texts], {source, root})
    files = FootageFiles(source, videos=options.videos or bool(options.frames))
    built = BuildSummary(ignored=files.ignored, stacks=files.stacks)
    if options.frames:
        if source.same_as(options.frames):
            raise ConfigError("the frames need a folder of their own, apart from the videos")
        extractor = Extractor(options.frames, options.size, built.deep, rounded=options.eight_bit)
        frames = cutter.extracted(extractor.frames(source, path) for path in files.paths)
    else:
        frames = files.frames(cutter, _whole(source).rpartition("/")[2])
    videos = files.videos and not options.frames
    attribute = options.attribute or ("video-ref" if videos else "image-ref")
    if labels:
        found = labels.match(frames, _whole(source))
    else:
        found = (Labelled(frame, _from_folder(frame, options)) for frame in frames)
    numbered = labels.class_attribute if labels else "label"
    if options.classes:
        names = labels.as_names() if labels else top_folders(source)
        _number_classes(names, options.classes_from, numbered, built)
    numbers = {name: number for number, name in built.classes.items()}
    way = root.text if root.remote else route(root.text, out)
    previous = None
    with out.created() as file, progress("listing", "files") as advance:
        for item, sequence in cutter.pieces(found, built.unlabelled):
            advance(1)
            path = item.frame.path
            row: Row = {attribute: path if way == "." else f"{way.rstrip('/')}/{path}"}
            row.update(item.attributes or {})
            if options.classes:
                row[CLASS] = as_sent(row[numbered])
                row[numbered] = numbers.get(row[CLASS], row[CLASS])  # Missing, if no class.
            row[options.sequence] = sequence
            file.write(strict_line(row))
            built.first = built.first or row
            built.lines += 1
            built.sequences += sequence != previous
            previous = sequence
        if built.unlabelled.count and not (options.drop_unlabelled and built.lines):
            raise _unlabelled(built, labels)
    return built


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


def _from_folder(frame: Frame, options: BuildOptions) -> Row | None:
    """A frame's attributes, where there is no table."""
    if not options.classes:
        return {}
    # Extracted frames lie one folder deeper than their video did.
    inside = frame.path.count("/") > bool(options.frames)
    return {"label": frame.path.partition("/")[0]} if inside else None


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


def _unlabelled(built: BuildSummary, labels: Labels | None) -> ConfigError:
    where = f"in {labels}" if labels else "since they are in no class's folder"
    count, total = built.unlabelled.count, built.unlabelled.count + built.lines
    cause = f"{count:,} of {total:,} files have no label {where}: {built.unlabelled}"
    if labels:
        return labels.unlabelled(cause)
    return ConfigError(cause, "label them, or add --drop-unlabelled")
