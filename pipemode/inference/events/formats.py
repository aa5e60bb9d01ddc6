"""Segments as a table, as subtitles, and as a document for ELAN."""

import hashlib
import html
import mimetypes
import os
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from pipemode.inference.events.recording import PredictedRecording, label_of
from pipemode.inference.targets import TargetColumns
from pipemode.job.segments.segmenter import background_of
from pipemode.prepare.build.exports.elan import TIER_TYPE
from pipemode.prepare.build.exports.predicted import COLUMNS
from pipemode.storage.locations import Location
from pipemode.wording import printable

_DOCUMENT = {
    "AUTHOR": "pipemode",
    "FORMAT": "3.0",
    "VERSION": "3.0",
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}


def table(recordings: Iterable[PredictedRecording], several_targets: bool) -> Iterator[list[Any]]:
    """A recording with no event has a row with no label, or it would pass for an unlabelled one."""
    yield [*COLUMNS, *["target"] * several_targets]
    for recording in recordings:
        yield from (list(row.values()) for row in recording.rows())
        for name, segments in recording.segments.items():
            if recording.frames and not segments:
                span = round(recording.start, 6), round(recording.end, 6)
                confidence = round(recording.confidence, 4)
                yield [recording.name, *span, None, confidence, *[name] * several_targets]


def subtitles(recording: PredictedRecording) -> bytes:
    """WebVTT. A recording with no event has one empty cue, which a player does not show."""
    cues = [
        (row["start"], row["end"], ": ".join(str(row[k]) for k in ("target", "label") if k in row))
        for row in recording.rows()
    ]
    blocks = [
        f"{_clock(start)} --> {_clock(end)}\n{html.escape(printable(text), quote=False)}\n"
        for start, end, text in cues or [(recording.start, recording.end, "")]
    ]
    return "\n".join(["WEBVTT\n", *blocks]).encode()


def elan(recording: PredictedRecording, video: Location | None, place: Location) -> bytes:
    """The document that is to be at `place`. Its last line is a seal: see `is_as_written`."""
    now = datetime.now(timezone.utc).isoformat(timespec="seconds")
    root = Element("ANNOTATION_DOCUMENT", _DOCUMENT, DATE=now)
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    if video:
        SubElement(header, "MEDIA_DESCRIPTOR", _media(video, place))
    slots = SubElement(root, "TIME_ORDER")

    def slot(seconds: float) -> str:
        name = f"ts{len(slots) + 1}"
        SubElement(slots, "TIME_SLOT", TIME_SLOT_ID=name, TIME_VALUE=str(round(1000 * seconds)))
        return name

    for target in recording.targets:
        tiers = _tiers(root, target)
        for start, end, label, _ in recording.segments[target.name]:
            annotation = SubElement(
                SubElement(tiers[label], "ANNOTATION"),
                "ALIGNABLE_ANNOTATION",
                ANNOTATION_ID=f"a{len(slots) // 2 + 1}",
                TIME_SLOT_REF1=slot(start),
                TIME_SLOT_REF2=slot(end),
                CVE_REF=f"class{label}",
            )
            SubElement(annotation, "ANNOTATION_VALUE").text = _text(target, label)
    # ELAN numbers the annotations that the user adds from here on.
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(slots) // 2)
    _vocabularies(root, recording.targets)
    indent(root, "    ")
    return _sealed(tostring(root, "UTF-8", xml_declaration=True) + b"\n")


def is_as_written(document: bytes) -> bool:
    """Whether nobody has saved changes to it, so that replacing it loses no one's work."""
    return document == _sealed(document.rpartition(b"<!--")[0])


def _sealed(document: bytes) -> bytes:
    return document + f"<!-- {hashlib.sha256(document).hexdigest()} -->\n".encode()


def _tiers(root: Element, target: TargetColumns) -> dict[int, Element]:
    """The tier for each class. Annotations on one tier cannot overlap, so each flag has its own."""
    kind = TIER_TYPE + target.name
    events = [at for at in range(target.score_count) if at != background_of(target)]
    if target.kind != "flags":
        tier = SubElement(root, "TIER", LINGUISTIC_TYPE_REF=kind, TIER_ID=target.name)
        return dict.fromkeys(events, tier)
    names = {at: f"{target.name}: {_text(target, at)}" for at in events}
    return {
        at: SubElement(root, "TIER", LINGUISTIC_TYPE_REF=kind, TIER_ID=name)
        for at, name in names.items()
    }


def _vocabularies(root: Element, targets: list[TargetColumns]) -> None:
    """With these ELAN offers the classes in a list, so that a correction cannot be misspelt."""
    for target in targets:
        SubElement(
            root,
            "LINGUISTIC_TYPE",
            LINGUISTIC_TYPE_ID=TIER_TYPE + target.name,
            CONTROLLED_VOCABULARY_REF=target.name,
            TIME_ALIGNABLE="true",
        )
    SubElement(root, "LANGUAGE", LANG_ID="und")
    for target in targets:
        vocabulary = SubElement(root, "CONTROLLED_VOCABULARY", CV_ID=target.name)
        for at in range(target.score_count):
            entry = SubElement(vocabulary, "CV_ENTRY_ML", CVE_ID=f"class{at}")
            SubElement(entry, "CVE_VALUE", LANG_REF="und").text = _text(target, at)


def _text(target: TargetColumns, label: int) -> str:
    return printable(str(label_of(target, label)))


def _media(video: Location, document: Location) -> dict[str, str]:
    """The relative path lets a folder of documents move to another machine with its videos."""
    kind = mimetypes.guess_type(video.text)[0] or "video/*"
    if video.remote:
        return {"MEDIA_URL": video.text, "MIME_TYPE": kind}
    path = Path(os.path.normpath(Path(video.text).absolute()))
    media = {"MEDIA_URL": f"file://{path}", "MIME_TYPE": kind}
    if not document.remote:
        relative = os.path.relpath(path, Path(document.text).parent)
        media["RELATIVE_MEDIA_URL"] = relative if relative.startswith("../") else f"./{relative}"
    return media


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{rest / 1000:06.3f}"
