"""A strict manifest from one as people really save it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from typing import NamedTuple

from pipemode.errors import ConfigError
from pipemode.listings.footage.holes import piece_name
from pipemode.listings.inputs import protect_inputs
from pipemode.listings.manifest import NumberedRows, Row, as_sent, read_batches
from pipemode.listings.references import References, is_reference
from pipemode.listings.text import TextFile
from pipemode.prepare.manifest.attributes import (
    absence,
    usual_attributes,
    usual_labels,
    usual_sequence,
)
from pipemode.prepare.manifest.ground_truth import UNEXPANDED, frame_rows, video_labels
from pipemode.prepare.manifest.problems import KINDS, Problems
from pipemode.prepare.manifest.writing import moved_row, strict_line
from pipemode.progress import progress
from pipemode.storage.locations import Location


class Fixed(NamedTuple):
    problems: Problems
    """What was found in the original."""
    written: bool
    lines: int
    dropped: int
    cuts: int | None
    """How many sequences were ended at a dropped line. None if holes were left in them."""


class _Ambiguous(Exception):
    """Leaves the block that writes the copy, which then does not appear."""


def fix_manifest(
    source: TextFile,
    out: Location,
    attributes: Sequence[str] = (),
    *,
    look: bool = True,
    drop_unlabelled: bool = False,
    sequence: str | None = None,
    ignore_gaps: bool = False,
) -> Fixed:
    """Write `out`, unless some line cannot be read for certain: then nothing is written."""
    protect_inputs([out], data=[source.location])
    problems, references = Problems(), References(source.location, look=look)
    lines = dropped = 0
    pieces = _Pieces(source)
    with suppress(_Ambiguous), out.created() as file, progress("fixing", "lines") as advance:
        for batch in _frame_batches(source, references, problems, cut=not ignore_gaps):
            attributes = attributes or usual_attributes(batch.rows)
            sequence = None if ignore_gaps else sequence or usual_sequence(batch.rows[0])
            for row, line in zip(batch.rows, batch.lines, strict=True):
                drop = drop_unlabelled and _unlabelled(row, attributes, sequence)
                if drop_unlabelled and sequence and row.get(sequence) is not None:
                    pieces.follow(row, sequence, line, dropped=drop)
                if drop:
                    dropped += 1
                    continue
                try:
                    for name in filter(is_reference, attributes):
                        if row.get(name) not in (None, ""):
                            strict = references.strict(row[name])
                            row[name] = problems.respelt(row[name], strict, line, name)
                    file.write(strict_line(moved_row(row, references, out, attributes)))
                except ConfigError as error:
                    problems.add("reference", line, error)
                lines += 1
            advance(len(batch.rows))
        if not (written := all(KINDS[group.kind].fixable for group in problems)):
            raise _Ambiguous
    return Fixed(problems, written, lines, dropped, pieces.cuts if sequence else None)


def _frame_batches(
    source: TextFile, references: References, problems: Problems, *, cut: bool
) -> Iterator[NumberedRows]:
    """The manifest's rows, with a row for each frame in place of one for a whole sequence."""
    for batch in read_batches(source, problems.add):
        if not any(map(video_labels, batch.rows)):
            yield batch
            continue
        for row, line in zip(batch.rows, batch.lines, strict=True):
            rows = [row]
            if video_labels(row):
                problems.add("video-frames", line, UNEXPANDED)
                try:
                    rows = list(frame_rows(row, references, cut=cut))
                except ConfigError as error:
                    problems.add("reference", line, error)
            if rows:
                yield NumberedRows([line] * len(rows), rows)


class _Pieces:
    """Gives a sequence a new name after each line that is dropped from its middle."""

    def __init__(self, source: TextFile) -> None:
        self._source = source
        self._current: dict[str, object] = {}
        """What each sequence that has begun is now called."""
        self._broken: set[str] = set()
        self._numbers: Iterator[int] | None = None
        self.cuts = 0

    def follow(self, row: Row, attribute: str, line: int, *, dropped: bool) -> None:
        name = as_sent(row[attribute])
        if dropped:
            if name in self._current:
                self._broken.add(name)
            return
        if name in self._broken:
            self._broken.remove(name)
            self.cuts += 1
            # A job may read the name as a number, so a number stays one.
            numeric = isinstance(row[attribute], int)
            self._current[name] = (
                self._unused(attribute) if numeric else piece_name(name, f"line {line}")
            )
        row[attribute] = self._current.setdefault(name, row[attribute])

    def _unused(self, attribute: str) -> int:
        if self._numbers is None:
            batches = read_batches(self._source, lambda *problem: None)
            names = (row.get(attribute) for batch in batches for row in batch.rows)
            self._numbers = count(max(name for name in names if isinstance(name, int)) + 1)
        return next(self._numbers)


def _unlabelled(row: Row, attributes: Sequence[str], sequence: str | None) -> bool:
    """A misspelt label is not a missing one, so its line stays, to be reported."""
    return any(
        row.get(name) in (None, "")
        and absence(row, name, attributes, label=True)[0] == "unlabelled"
        for name in usual_labels(attributes, sequence)
    )
