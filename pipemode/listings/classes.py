"""What a manifest's class numbers stand for, where its lines say so."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from pipemode.errors import ConfigError
from pipemode.fields.base import Field
from pipemode.fields.classes import Class, Numbering
from pipemode.listings.manifest import Row, read_batches
from pipemode.listings.pack import read_index
from pipemode.listings.text import TextFile
from pipemode.storage.locations import Location
from pipemode.wording import excerpt

CLASS = "class"
"""The attribute in which `manifest build` names the class."""
METADATA = "-metadata"
"""Ends the name of Ground Truth's notes on an attribute."""

_LABEL = "label"
"""Where the lines have this attribute, `CLASS` is about no other."""
_MAX_CLASSES = 100_000


class Meanings:
    """Gathers the names beside each attribute's numbers: in `class`, or in Ground Truth's notes."""

    def __init__(self) -> None:
        self.pairs: dict[str, set[tuple[int, str]]] = {}

    def add(self, rows: list[Row], labels: Iterable[str]) -> None:
        first = rows[0]
        for name in labels:
            named = CLASS in first and name != CLASS and (name == _LABEL or _LABEL not in first)
            if name + METADATA in first or (
                named and isinstance(first.get(name), int | str | None)
            ):
                pairs = self.pairs.setdefault(name, set())
                if len(pairs) <= _MAX_CLASSES:
                    pairs.update(_pairs(rows, name))

    def numberings(self) -> dict[str, Numbering]:
        """By attribute. One that does not go one to one with the names is no class number."""
        return {
            name: dict(sorted(pairs))
            for name, pairs in self.pairs.items()
            if 0 < len(pairs) == len(dict(pairs)) == len(set(dict(pairs).values()))
        }


def _pairs(rows: list[Row], name: str) -> Iterator[tuple[int, str]]:
    found: list[tuple[Any, Any]] | set[tuple[Any, Any]]
    if (key := name + METADATA) in rows[0]:
        noted = [(row.get(name), row[key]) for row in rows if isinstance(row.get(key), dict)]
        found = [(number, notes.get("class-name")) for number, notes in noted]
        maps = (notes.get("class-map") for one, notes in noted if not isinstance(one, int | str))
        found += [pair for names in maps if isinstance(names, dict) for pair in names.items()]
    else:
        found = [(row.get(name), row.get(CLASS)) for row in rows]
    with suppress(TypeError):  # A list cannot be in a set.
        found = set(found)
    for number, meaning in found:
        if isinstance(number, int | str) and isinstance(meaning, str):
            with suppress(ValueError):
                if int(number) >= 0:  # A negative one is missing, whatever it is called.
                    yield int(number), meaning


def _read(file: TextFile, labels: Collection[str]) -> Meanings:
    meanings = Meanings()
    for batch in read_batches(file, lambda *_: None) if labels else ():  # Its readers say faults.
        meanings.add(batch.rows, labels)
        if not meanings.pairs:
            break
    return meanings


def read_numberings(file: TextFile, labels: Collection[str]) -> dict[str, Numbering]:
    return _read(file, labels).numberings()


def numberings_for(file: TextFile, fields: Mapping[str, Field | None]) -> dict[str, Numbering]:
    """As `read_numberings`, with what a class field's names add.

    They can show that `class` is about the attribute, though the lines number it in several ways,
    as joined manifests do. They can also show that a single pair is a coincidence.
    """
    meanings = _read(file, fields)
    found = meanings.numberings()
    for name, pairs in meanings.pairs.items():
        if not isinstance(field := fields[name], Class):
            continue
        numbering = dict(sorted(pairs))
        if pairs and all(meaning in field.names for _, meaning in pairs):
            if clashes := sorted(pairs - numbering.items()):
                number, other = clashes[0]
                both = f"{excerpt(other)} on some lines and {excerpt(numbering[number])} on others"
                remedy = "build the manifest in one go, or each later part with --classes-from"
                raise file.fault(None, f"{name!r} {number} is {both}", remedy)
            found[name] = numbering
        elif len(pairs) == 1 and name != _LABEL:
            del found[name]
    return found


def pack_numberings(pack: Location) -> dict[str, Numbering]:
    """Those of the manifest that was packed. Whoever reads a damaged pack says what is wrong."""
    with suppress(ConfigError):
        return read_index(pack).classes
    return {}
