"""Labelling tools' exports, each known by its content and read as the same plain rows.

A reader returns None for a file that is not its tool's.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from xml.etree.ElementTree import ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import XMLParser

from pipemode.errors import ConfigError
from pipemode.listings.text import TextFile
from pipemode.prepare.build.exports import (
    activitynet,
    boris,
    cvat,
    elan,
    frame_tables,
    label_studio,
    predicted,
    subtitles,
    via,
)
from pipemode.prepare.build.exports.sheet import Sheet
from pipemode.prepare.build.labels.tables.annotations import Export

_INSTEAD = "export a table with a row for each file, frame or event, as CSV"
_UNREAD = {
    "COCO JSON": r'\A\s*\{(?=.*"images"\s*:\s*\[\s*\{)(?=.*"(file_name|category_id)"\s*:)',
    "a BORIS project": r'\A\s*\{.*"(project_format_version|behaviors_conf)"\s*:',
    "VIA's format for images": r'\A\s*\{.*"(_via_settings|shape_attributes)"\s*:',
    "Pascal VOC XML": r"\A\s*(<\?xml[^>]*>\s*)?<annotation[\s>]",
    "a Praat TextGrid": r'\AFile type = "ooTextFile',
    "a SubStation Alpha script": r"\A\[Script Info\]",
}


def from_text(file: TextFile, start: str, pieces: Iterable[str]) -> Export | None:
    """XML, subtitles or VIA's CSV. `start` is the first of the text, and `pieces` are all of it."""
    for name, pattern in _UNREAD.items():
        if re.match(pattern, start, re.DOTALL):
            raise file.fault(None, f"this is {name}, which pipemode does not read", _INSTEAD)
    with _as_written(file):
        if re.match(r"\s*<(\?xml|!|annotations\b|ANNOTATION_DOCUMENT)", start):
            return _from_xml(file, pieces)
        return subtitles.read(file, start, pieces) or via.read_csv(start, pieces)


def from_json(file: TextFile, first: list[dict[str, Any]], rest: Iterable[Any]) -> Export | None:
    """`rest` are the objects after the `first` few, and are read only if this is an export."""
    with _as_written(file):
        if export := activitynet.read(first[0]) or via.read_project(first[0]):
            if first[1:] or any(rest):
                raise ConfigError("several exports are joined", "give --labels a file for each")
            return export
        return label_studio.read(first, rest)


def from_sheet(
    file: TextFile, head: list[list[str]], rows: Iterator[tuple[int, list[str]]]
) -> Export | None:
    sheet = Sheet(file, head, rows)
    readers = (
        predicted.read,
        boris.read,
        elan.read_tier_columns,
        elan.read_tier_rows,
        frame_tables.read_deepethogram,
        frame_tables.read_deeplabcut,
        frame_tables.read_sleap,
    )
    with _as_written(file):
        return next(filter(None, (read(sheet) for read in readers)), None)


def _from_xml(file: TextFile, pieces: Iterable[str]) -> Export:
    parser = XMLParser()
    try:
        started = False
        for piece in pieces:
            parser.feed(piece if started else piece.lstrip())
            started = started or bool(piece.strip())
        root = parser.close()
    except DefusedXmlException:
        raise ConfigError("the XML declares entities", "remove its DOCTYPE") from None
    except ParseError as error:
        raise ConfigError(f"the XML is cut or damaged: {error}", "export it again") from None
    if export := elan.read_eaf(root) or cvat.read(root):
        return export
    raise ConfigError(f"XML of <{root.tag}> is neither ELAN's nor CVAT's", _INSTEAD)


@contextmanager
def _as_written(file: TextFile) -> Iterator[None]:
    """Readers take a document's structure on trust, so this is where a broken one is reported."""
    try:
        yield
    except ConfigError as error:
        raise error if error.place else error.at(file.place()) from None
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        said = f"it lacks {error}" if isinstance(error, KeyError) else error
        cause = f"the export is not as its tool writes it: {said}"
        raise file.fault(None, cause, "export it again") from None
