"""What a manifest's class numbers stand for, where its lines say so."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any

from pipemode.listings.manifest import Row, read_batches
from pipemode.listings.text import TextFile
from pipemode.prepare.manifest.attributes import METADATA
from pipemode.wording import excerpt

CLASS = "class"
"""The attribute in which `manifest build` names the class."""

Numbering = dict[int, str]

_MAX_CLASSES = 100_000


class Meanings:
    """Gathers the names beside each attribute's numbers: in `class`, or in Ground Truth's notes."""

    def __init__(self) -> None:
        self._pairs: dict[str, set[tuple[int, str]]] = {}

    def __bool__(self) -> bool:
        return bool(self._pairs)

    def add(self, rows: list[Row], labels: Iterable[str]) -> None:
        first = rows[0]
        for name in labels:
            if name + METADATA in first or (
                CLASS in first and isinstance(first.get(name), int | str)
            ):
                pairs = self._pairs.setdefault(name, set())
                if len(pairs) <= _MAX_CLASSES:
                    pairs.update(_pairs(rows, name))

    def numberings(self) -> dict[str, Numbering]:
        """By attribute. One that does not go one to one with the names is no class number."""
        return {
            name: dict(sorted(pairs))
            for name, pairs in self._pairs.items()
            if 0 < len(pairs) == len(dict(pairs)) == len(set(dict(pairs).values()))
        }


def _pairs(rows: list[Row], name: str) -> Iterator[tuple[int, str]]:
    if (notes := name + METADATA) in rows[0]:
        rows = [row for row in rows if isinstance(row.get(notes), dict)]
        meanings = [row[notes].get("class-name") for row in rows]
    else:
        meanings = [row.get(CLASS) for row in rows]
    found: Iterable[tuple[Any, Any]] = list(
        zip([row.get(name) for row in rows], meanings, strict=True)
    )
    with suppress(TypeError):  # A list cannot be in a set.
        found = set(found)
    for number, meaning in found:
        if isinstance(number, int | str) and isinstance(meaning, str):
            with suppress(ValueError):
                yield int(number), meaning


def read_numberings(file: TextFile, labels: Collection[str]) -> dict[str, Numbering]:
    meanings = Meanings()
    for batch in read_batches(file):
        meanings.add(batch.rows, labels)
        if not meanings:
            break
    return meanings.numberings()


def disagreements(ours: Numbering, here: str, theirs: Numbering, there: str) -> Iterator[str]:
    """A sentence for each of our numbers that the other side uses otherwise."""
    numbers = {name: number for number, name in theirs.items()}
    for number, name in ours.items():
        if theirs.get(number, name) != name:
            was = excerpt(theirs[number])
            yield f"label {number} is {was} in {there} and {excerpt(name)} in {here}"
        elif numbers.get(name, number) != number:
            yield f"{excerpt(name)} is label {numbers[name]} in {there} and {number} in {here}"
