"""Checking the objects that one of a manifest's attributes names."""

import sys
import threading
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from pipemode.errors import SampleError, StreamError
from pipemode.fields.base import Field
from pipemode.fields.text import Bytes
from pipemode.listings.suffixes import IMAGES, OTHER_DATA, VIDEOS, suffix
from pipemode.prepare.check.outcomes import AnyImage, NotAnImage, RecordOutcome, read_outcomes
from pipemode.prepare.check.survey import Survey
from pipemode.prepare.objects import in_order
from pipemode.storage.locations import Denied, Location, Missing
from pipemode.storage.reader import ObjectReader
from pipemode.stream.position import Meter
from pipemode.stream.source import Encoded, Groups
from pipemode.stream.sources.seekable.fetching import Fetcher
from pipemode.stream.sources.seekable.references import Fetched, ReferringSource, name_of


class NamedObject(NamedTuple):
    line: int
    location: Location
    decode: bool
    """Otherwise it only has to exist."""


class _Empty(SampleError):
    """An object has no bytes."""


class ObjectChecker(ReferringSource):
    """The source of a batch of objects at a time. Without a field, only images are decoded."""

    max_bad, resumable = sys.maxsize, False

    def __init__(self, manifest: Location, name: str, field: Field | None, survey: Survey) -> None:
        self._name, self._field, self._survey = name, field, survey
        self.location, self.reader = manifest, ObjectReader(manifest.aws)
        self.fields = {name: field or AnyImage()}
        self.limits, self.gzip = survey.scope.limits, survey.scope.gzip
        self._chosen: dict[int, Location] = {}

    def check(self, objects: Sequence[NamedObject], bad: set[int]) -> dict[int, RecordOutcome]:
        """What became of each object that was decoded, by line. `bad` gains the faulty lines."""
        self._chosen = {at: one.location for at, one in enumerate(objects) if self._decodes(one)}
        found: dict[int, RecordOutcome] = {}
        if self._chosen:
            read_outcomes(self, lambda outcome: found.update({outcome.place.record: outcome}))
        others = [one.location for at, one in enumerate(objects) if at not in self._chosen]
        remote = any(location.remote for location in others)
        absences = in_order(_absence, others, remote=True) if remote else map(_absence, others)
        images = []
        for at, (line, location, _) in enumerate(objects):
            error = None if at in self._chosen else next(absences)
            if outcome := found.get(at):
                images += [(traits, line, repr(location)) for _, traits in outcome.images]
                error = next((fault.__cause__ or fault for _, fault in outcome.faults), None)
            if isinstance(error, NotAnImage) and suffix(location.text) not in IMAGES:
                del found[at]
            elif error:
                kind, detail = described(error, location)
                self._survey.problems.add(kind, line, detail, self._name)
                bad.add(line)
        self._survey.add_images(self._name, images)
        return {objects[at].line: outcome for at, outcome in found.items()}

    def _decodes(self, named: NamedObject) -> bool:
        if self._field is None:
            return named.decode and suffix(named.location.text) not in VIDEOS | OTHER_DATA
        return named.decode and not isinstance(self._field, Bytes)

    def read(self, epoch: int, stop: threading.Event, meter: Meter) -> Groups:
        lines = (Encoded({self._name: name_of(file)}, at) for at, file in self._chosen.items())
        with closing(self._fetched(lines, Fetcher(stop, meter))) as groups:
            for group in groups:
                yield [fetched.sample for fetched in group]

    def place(self, epoch: int, sample: Encoded, field: str = "") -> str:
        return ""

    def _fetch(self, line: Encoded) -> Fetched:
        try:
            fetched = super()._fetch(line)
        except StreamError as error:  # It would end training, but a check goes on.
            line.error = SampleError()
            line.error.__cause__ = error.but(place="")
            return Fetched(line, line, [])
        if any(version and not version.size for version in fetched.versions):
            fetched.sample.error = _Empty()
        return fetched


def _absence(location: Location) -> BaseException | None:
    try:
        return None if location.size() else _Empty()
    except Missing as error:
        return error


def described(error: BaseException, location: Location) -> tuple[str, str]:
    """The kind of problem, and its details."""
    if isinstance(error, Denied):
        return "denied", str(error)
    if isinstance(error, Missing):
        remedy = "write / in paths, not \\" if "\\" in location.text else error.remedy
        return "missing-object", str(error.but(remedy=remedy))
    if isinstance(error, _Empty):
        return "empty-object", f"{location!r} has no bytes"
    kind = "unreadable" if isinstance(error, StreamError) else "bad-object"
    return kind, f"{location!r}: {error}"
