"""Checking a manifest: its text, its attributes, and the objects that they name."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import filterfalse
from operator import itemgetter
from typing import Any

from pipemode.fields.array import Array
from pipemode.fields.classes import Class
from pipemode.fields.text import Bytes, Json, Text
from pipemode.listings.classes import CLASS
from pipemode.listings.manifest import NumberedRows, Row, as_sent, read_batches
from pipemode.listings.references import BadReference, References, is_reference
from pipemode.listings.text import TextFile
from pipemode.prepare.check.labels import LabelCounts
from pipemode.prepare.check.objects import NamedObject, ObjectChecker
from pipemode.prepare.check.outcomes import RecordOutcome
from pipemode.prepare.check.survey import QUICK_SAMPLES, Survey
from pipemode.prepare.check.values import Check, Fault, against_field, like
from pipemode.prepare.check.videos import VideoChecker
from pipemode.prepare.manifest import attributes
from pipemode.prepare.manifest.ground_truth import SOURCE, UNEXPANDED, video_labels
from pipemode.prepare.manifest.problems import KINDS
from pipemode.prepare.manifest.videos import by_field, examples, track_names
from pipemode.progress import progress
from pipemode.storage.locations import Location, is_s3
from pipemode.wording import excerpt

Column = tuple[list[Any], Sequence[int]]
"""An attribute's values, and their lines."""
_BLANKS: dict[type, tuple[Any, ...]] = {Json: (), Text: (None,)}
"""What counts as no value, for the fields that can hold null or empty text."""


def check_lines(file: TextFile, survey: Survey) -> None:
    checker = None
    with progress("checking", "lines") as advance:
        for batch in read_batches(file, survey.problems.add):
            if not checker and _unexpanded(batch, survey):
                continue
            checker = checker or _LineChecker(file.location, survey, batch.rows)
            checker.add(batch)
            advance(len(batch.rows))
    survey.finish()


def _unexpanded(batch: NumberedRows, survey: Survey) -> bool:
    """Note the lines of a video-frame job. All else that is wrong with them follows from that."""
    if isinstance(survey.scope.fields.get(SOURCE), Json | Text | Bytes):
        return False  # The job means to read the sequence files.
    lines = [line for row, line in zip(batch.rows, batch.lines, strict=True) if video_labels(row)]
    for line in lines:
        survey.problems.add("video-frames", line, UNEXPANDED)
    survey.counted &= not lines
    return bool(lines)


class _LineChecker:
    def __init__(self, location: Location, survey: Survey, first: list[Row]) -> None:
        self._survey, self._problems, scope = survey, survey.problems, survey.scope
        self._references = References(location, look=scope.objects != "none")
        tracks = {name for row in first for name in track_names(row)}
        if tracks := tracks & set(scope.fields or tracks):
            first = examples(first, self._references)
        self._fields = dict(scope.fields or dict.fromkeys(attributes.usual_attributes(first)))
        if not scope.fields and not scope.sequence:
            scope = replace(scope, sequence=attributes.usual_sequence(self._fields))
        if scope.sequence:
            self._fields.setdefault(scope.sequence, None)
        survey.scope = self._scope = replace(scope, fields=self._fields)
        self._names = list(self._fields)
        usual = attributes.usual_labels(self._names, scope.sequence)
        self._labels = usual if scope.labels is None else scope.labels
        self._videos = VideoChecker(self._references, survey, self._faults) if tracks else None
        self._objects = {
            name: ObjectChecker(location, name, field, survey)
            for name, field in self._fields.items()
            if is_reference(name) and not (self._videos and name in self._videos.fields)
        }
        self._expanding = next((n for n, f in self._fields.items() if f and f.expands), None)
        self._checks: dict[str, Check | None] = {}
        """None: to be learnt from the attribute's first values."""
        for name in filterfalse(is_reference, self._names):
            self._prepare(name, first)
        if not self._names:
            self._problems.add("missing-attribute", 1, "the lines have no attribute in common")
        self._seen = 0

    def _prepare(self, name: str, first: list[Row]) -> None:
        field = self._fields[name]
        described = attributes.is_multi_label(first, name) or attributes.lists_names(first, name)
        several = field.multi_hot if isinstance(field, Array | Class) else described
        value = next((row[name] for row in first if name in row), None)
        if field and not isinstance(field, Array | Class | Text | Json) and isinstance(value, str):
            if field.specs(name).get(name, ((), ""))[1] != "bytes":
                detail = f"rename it {name + '-ref'!r}, in the manifest and in the job"
                self._problems.add("inline-reference", 1, detail, name)
        elif field:
            self._checks[name] = against_field(field)
        elif not (several or name == self._scope.sequence or name.endswith(attributes.METADATA)):
            self._checks[name] = None
        if name in self._labels and not isinstance(value, dict):
            self._survey.labels[name] = LabelCounts(
                several=several, numeric=name != CLASS and not isinstance(field, Class | Text)
            )

    def _learn(self, name: str, values: list[Any], lines: Sequence[int]) -> Check:
        if isinstance(values[0], str) and values[0].startswith("s3://"):
            detail = f"training would get the text {excerpt(values[0])}"
            self._problems.add("inline-reference", lines[0], detail, name)
        return like(values, names=name == CLASS or name not in self._labels)

    def _faults(self, name: str, values: list[Any], lines: Sequence[int]) -> Iterator[Fault]:
        if name not in self._checks:
            return iter(())
        check = self._checks[name] = self._checks[name] or self._learn(name, values, lines)
        return check(values, lines)

    def _add_videos(self, batch: NumberedRows, videos: VideoChecker) -> None:
        plain = NumberedRows(batch.lines, list(map(by_field, batch.rows)))
        tracked = dict(zip(batch.lines, map(track_names, batch.rows), strict=True))
        for name in self._names:
            column = zip(*self._column(plain, name), strict=True)
            if not (own := [(v, line) for v, line in column if name not in tracked[line]]):
                continue
            values, lines = map(list, zip(*own, strict=True))
            if name in videos.fields:
                self._usable(name, values, lines)
            elif is_reference(name):
                self._check_references(name, values, lines, set())
            for kind, line, detail in self._faults(name, values, lines):
                self._problems.add(kind, line, detail, name)
        videos.add(batch.rows, batch.lines)

    def add(self, batch: NumberedRows) -> None:
        if self._videos:
            self._add_videos(batch, self._videos)
            return
        columns = {name: self._column(batch, name) for name in self._names}
        expanded: dict[int, RecordOutcome] = {}
        bad: set[int] = set()
        for name, (values, lines) in columns.items():
            if not values:
                continue
            if is_reference(name):
                found = self._check_references(name, values, lines, bad)
                stacks = not expanded and any(outcome.apart for outcome in found.values())
                expanded = found if stacks or name == self._expanding else expanded
            for kind, line, detail in self._faults(name, values, lines):
                self._problems.add(kind, line, detail, name)
                if KINDS[kind].skippable:
                    bad.add(line)
            if name in self._survey.labels:
                self._survey.labels[name].add(values)
        self._survey.meanings.add(batch.rows, self._labels)
        sequence = self._scope.sequence
        names, lines = columns[sequence] if sequence else ([None] * len(batch.rows), batch.lines)
        if sequence and set(map(type, names)) != {str}:
            names = list(map(as_sent, names))
        if self._expanding or expanded:
            self._survey.counted &= len(expanded) == len(lines) or self._scope.objects == "all"
        if expanded or bad:
            self._survey.samples += len(batch.rows) - len(lines)
            for identity, line in zip(names, lines, strict=True):
                held = expanded.get(line)
                runs = held.runs if held else [1]
                runs = [0, 0] if line in bad and len(runs) == 1 else runs
                # How many frames an unreadable object holds is not known.
                apart = bool(held and (held.apart or not any(held.runs)))
                self._survey.add_runs(identity, line, runs, apart=apart)
        else:
            self._survey.samples += len(batch.rows)
            self._survey.sequences.add(names, lines)
        self._seen += len(batch.rows)

    def _column(self, batch: NumberedRows, name: str) -> Column:
        field = self._fields[name]
        blanks = () if getattr(field, "missing", False) else _BLANKS.get(type(field), (None, ""))
        with suppress(KeyError):
            values = list(map(itemgetter(name), batch.rows))
            if all(values) or not any(blank in values for blank in blanks):
                return values, batch.lines
        values, lines = [], []
        for row, line in zip(batch.rows, batch.lines, strict=True):
            if name in row and row[name] not in blanks:
                values.append(row[name])
                lines.append(line)
            else:
                kind, detail = attributes.absence(
                    row, name, self._names, label=name in self._labels
                )
                self._problems.add(kind, line, detail, name)
        return values, lines

    def _check_references(
        self, name: str, values: list[Any], lines: Sequence[int], bad: set[int]
    ) -> dict[int, RecordOutcome]:
        """What became of each object that was decoded, by line. `bad` gains the faulty lines."""
        if not self._references.all_strict(values):
            values, lines = self._usable(name, values, lines)
        if self._scope.objects == "none":
            return {}
        objects = []
        for number, (value, line) in enumerate(zip(values, lines, strict=True)):
            # Past its start, a quick check decodes the last line of ever fewer batches.
            last = number == len(values) - 1 and _is_sampled(self._seen, len(values))
            decode = self._scope.objects == "all" or self._seen + number < QUICK_SAMPLES or last
            if decode or not is_s3(value):
                objects.append(NamedObject(line, self._references.locate(value), decode))
        return self._objects[name].check(objects, bad)

    def _usable(self, name: str, values: list[Any], lines: Sequence[int]) -> Column:
        usable, kept = [], []
        for value, line in zip(values, lines, strict=True):
            try:
                usable.append(
                    self._problems.respelt(value, self._references.strict(value), line, name)
                )
                kept.append(line)
            except BadReference as error:
                self._problems.add("reference", line, error, name)
        return usable, kept


def _is_sampled(seen: int, more: int) -> bool:
    """Whether the count of lines grows by about a tenth, or more, to a new mark."""
    step = 1 << max(0, seen.bit_length() - 4)
    return seen // step != (seen + more) // step
