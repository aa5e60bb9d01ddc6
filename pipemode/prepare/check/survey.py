"""What a check is asked to look for, and the counts that it gathers on the way."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from pipemode.catalogs.window_shape import WindowShape
from pipemode.fields.base import Field
from pipemode.prepare.check.balance import Balance
from pipemode.prepare.check.findings import Finding, Traits
from pipemode.prepare.manifest.classes import Meanings
from pipemode.prepare.manifest.problems import Problems, Where, spell
from pipemode.wording import excerpt

Objects = Literal["all", "some", "none"]

QUICK_SAMPLES = 256
"""A quick check decodes this many from the start."""


class Sequences:
    """A sequence's name is None when the whole epoch is one."""

    def __init__(self, window: WindowShape | None, problems: Problems) -> None:
        self._window, self._problems = window, problems
        self._starts: dict[str | None, Where] = {}
        self._short: dict[str | None, str] = {}
        self.scattered: set[str | None] = set()
        self._name: str | None = None
        self._frames = self._apart = self.windows = self.padded = 0

    def __len__(self) -> int:
        return len(self._starts) + self._apart

    def add(self, names: Iterable[str | None], places: Sequence[Where]) -> None:
        """One frame at each place."""
        at = 0
        for name, run in groupby(names):
            frames = len(list(run))
            self.add_run(name, places[at], frames)
            at += frames

    def add_run(self, name: str | None, place: Where, frames: int) -> None:
        if name != self._name or not self._starts:
            self._close()
            self._name = name
            if name in self._starts:
                self.scattered.add(name)
                began = spell(self._starts[name])
                detail = f"sequence {excerpt(name)}, begun at {began}, reappears after another"
                self._problems.add("interleaved", place, detail)
            else:
                self._starts[name] = place
        self._frames += frames

    def add_apart(self, place: Where, frames: int) -> None:
        """A sequence that one stored value holds, such as a video."""
        self._apart += 1
        if short := self._count(frames):
            self._problems.add("short-sequence", place, f"this sequence {short}")

    def finish(self) -> None:
        self._close()
        for name, short in self._short.items():
            # The pieces of an interleaved sequence are short for that reason alone.
            if name is not None and name not in self.scattered:
                detail = f"sequence {excerpt(name)} {short}"
                self._problems.add("short-sequence", self._starts[name], detail)

    def _close(self) -> None:
        if self._frames and (short := self._count(self._frames)):
            self._short[self._name] = short
        self._frames = 0

    def _count(self, frames: int) -> str | None:
        """Add the windows of a run of frames or, if it has none, say why."""
        if self._window is None:
            return None
        if not (windows := self._window.count(frames)):
            return f"has {frames} of the {self._window.span} frames that a window spans"
        self.windows += windows
        self.padded += self._window.count_padded(frames)
        return None


@dataclass(frozen=True)
class Expected:
    fields: Mapping[str, Field | None]
    """Without a field, values are compared with each other. Empty: what the manifest has."""
    labels: Collection[str] | None = None
    """None: whatever is neither the data nor the sequence."""
    sequence: str | None = None
    window: WindowShape | None = None
    objects: Objects = "all"
    gzip: bool = False
    """Whether the service inflates each object."""
    alike: bool = True
    """Whether images must have one size."""
    one_for_one: bool = True
    """Whether the window gets the samples as they are decoded, so that they can be counted."""


class Survey:
    """One channel's or manifest's problems and counts."""

    def __init__(self, expected: Expected, problems: Problems) -> None:
        self.expected, self.problems = expected, problems
        self.samples = 0
        self.sequences = Sequences(expected.window if expected.one_for_one else None, problems)
        self.balance: dict[str, Balance] = {}
        self.meanings = Meanings()
        self.images: dict[str, Traits] = {}
        """What most of each attribute's first images are like."""
        self.counted = True
        """False once something was left unread that the counts depend on."""

    def add_findings(self, name: str, findings: Sequence[Finding], places: Sequence[Where]) -> None:
        images = Counter(finding.traits for finding in findings if finding.traits)
        if images and self.expected.alike:
            self.images.setdefault(name, images.most_common(1)[0][0])
        for finding, place in zip(findings, places, strict=True):
            traits, usual = finding.traits, self.images.get(name)
            if finding.kind:
                self.problems.add(finding.kind, place, finding.detail, name)
            elif traits and usual and traits != usual:
                kind = "mixed-colour" if traits[:3] == usual[:3] else "mixed-images"
                detail = f"{finding.detail or 'this'} is {traits}, where most are {usual}"
                self.problems.add(kind, place, detail, name)

    def add_expanded(self, sequence: str | None, place: Where, finding: Finding) -> None:
        """A stored value that holds any number of samples."""
        self.samples += finding.frames
        if finding.apart:
            self.sequences.add_apart(place, finding.frames)
        elif not finding.kind:
            self.sequences.add_run(sequence, place, finding.frames)

    @property
    def frames(self) -> int | None:
        """How many samples reach the window, if that is known."""
        return self.samples if self.counted and self.expected.one_for_one else None

    @property
    def windows(self) -> int | None:
        known = self.expected.window and self.expected.one_for_one and self.counted
        return self.sequences.windows if known else None

    def finish(self) -> None:
        if not self.counted:
            return
        self.sequences.finish()
        # With lines unread or sequences in pieces, a count of nothing would only mislead.
        if self.problems.errors and (self.sequences.scattered or not len(self.sequences)):
            return
        if not self.samples:
            self.problems.add("empty", None, "the data is empty, so an epoch would be too")
        elif self.windows == 0 and self.expected.window:
            span = self.expected.window.span
            detail = f"no sequence has the {span} frames that a window spans; shorten the window"
            self.problems.add("no-windows", None, detail)
