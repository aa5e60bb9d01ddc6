"""What a check is asked to look for, and the counts that it gathers on the way."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from pipemode.fields.base import Field
from pipemode.framing.records import DEFAULT_LIMITS, Limits
from pipemode.listings.classes import Meanings
from pipemode.listings.window_shape import WindowShape
from pipemode.prepare.check.labels import LabelCounts
from pipemode.prepare.check.outcomes import ImageTraits
from pipemode.prepare.manifest.problems import Problems, Where, spell
from pipemode.wording import excerpt

Objects = Literal["all", "some", "none"]

QUICK_SAMPLES = 256
"""A quick check decodes this many from the start."""
QUICK_VIDEOS = 4
"""Or this many, of videos that may each be hours long."""


@dataclass(eq=False, frozen=True)
class VideoSequence:
    """Stands for a sequence in a video, which is its own whatever others are called."""

    name: str

    def __repr__(self) -> str:
        return repr(self.name)


class SequenceCounts:
    """A sequence's name is None when the whole epoch is one.

    Frames come in runs. A bad sample lies between each run and the next, and no window crosses it.
    """

    def __init__(self, window: WindowShape | None, problems: Problems) -> None:
        self._window, self._problems = window, problems
        self._starts: dict[Hashable, Where] = {}
        self._short: dict[Hashable, str] = {}
        self.scattered: set[Hashable] = set()
        self._name: Hashable = None
        self._frames = self._run = self._apart = self.windows = self.padded = 0
        self.long_enough = False
        """Whether any sequence has the frames for a window, its bad ones included."""

    def __len__(self) -> int:
        return len(self._starts) + self._apart

    def add(self, names: Iterable[Hashable], places: Sequence[Where]) -> None:
        """One good frame at each place."""
        at = 0
        for name, run in groupby(names):
            frames = len(list(run))
            self.add_runs(name, places[at], [frames])
            at += frames

    def add_runs(self, name: Hashable, place: Where, runs: list[int]) -> None:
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
        self._frames += _frames_in(runs)
        self._run += runs[0]
        for run in runs[1:]:
            self.add_gap()
            self._run = run

    def add_gap(self) -> None:
        """No window reaches back past here."""
        self._count_windows(self._run)
        self._run = 0

    def add_apart(self, place: Where, runs: list[int]) -> None:
        """A sequence that one stored value holds, such as a video."""
        self._apart += 1
        for run in runs:
            self._count_windows(run)
        if short := self._shortness(_frames_in(runs)):
            self._problems.add("short-sequence", place, f"this sequence {short}")

    def finish(self) -> None:
        self._close()
        for name, short in self._short.items():
            # The pieces of an interleaved sequence are short for that reason alone.
            if name is not None and name not in self.scattered:
                detail = f"sequence {excerpt(name)} {short}"
                self._problems.add("short-sequence", self._starts[name], detail)

    def _close(self) -> None:
        self.add_gap()
        if self._starts and (short := self._shortness(self._frames)):
            self._short[self._name] = short
        self._frames = 0

    def _count_windows(self, run: int) -> None:
        if self._window and run:
            self.windows += self._window.count(run)
            self.padded += self._window.count_padded(run)

    def _shortness(self, frames: int) -> str | None:
        if self._window is None or self._window.count(frames):
            self.long_enough = True
            return None
        return f"has {frames} of the {self._window.span} frames that a window spans"


def _frames_in(runs: list[int]) -> int:
    return sum(runs) + len(runs) - 1


@dataclass(frozen=True)
class Scope:
    """What a check looks for."""

    fields: Mapping[str, Field | None]
    """Without a field, values are compared with each other. Empty: what the manifest has."""
    labels: Collection[str] | None = None
    """None: whatever is neither the data nor the sequence."""
    sequence: str | None = None
    window: WindowShape | None = None
    objects: Objects = "all"
    gzip: bool = False
    """Whether the service inflates each object."""
    limits: Limits = DEFAULT_LIMITS
    alike: bool = True
    """Whether images must have one size."""
    one_for_one: bool = True
    """Whether the window gets the samples as they are decoded, so that they can be counted."""


class Survey:
    """One channel's or manifest's problems and counts."""

    def __init__(self, scope: Scope, problems: Problems) -> None:
        self.scope, self.problems = scope, problems
        self.samples = 0
        self.sequences = SequenceCounts(scope.window if scope.one_for_one else None, problems)
        self.labels: dict[str, LabelCounts] = {}
        self.meanings = Meanings()
        self.images: dict[str, ImageTraits] = {}
        """What most of each attribute's first images are like."""
        self.further_bad = 0
        """The bad samples beyond one to a problem, since a track's value spoils many frames."""
        self.in_pieces = False
        """Whether videos were cut under a padded window, whose padding is then not counted."""
        self.counted = True
        """False once something was left unread that the counts depend on."""

    def add_images(self, name: str, images: Sequence[tuple[ImageTraits, Where, str]]) -> None:
        """Each with its place, and what to call it."""
        if not (images and self.scope.alike):
            return
        if name not in self.images:
            self.images[name] = Counter(traits for traits, _, _ in images).most_common(1)[0][0]
        usual = self.images[name]
        for traits, place, called in images:
            if traits != usual:
                kind = "mixed-colour" if traits[:3] == usual[:3] else "mixed-images"
                detail = f"{called} is {traits}, where most are {usual}"
                self.problems.add(kind, place, detail, name)

    def add_runs(self, sequence: Hashable, place: Where, runs: list[int], *, apart: bool) -> None:
        """A line or a record that holds any number of samples."""
        self.samples += _frames_in(runs)
        if not apart:
            self.sequences.add_runs(sequence, place, runs)
        elif any(runs):
            self.sequences.add_apart(place, runs)
        else:
            self.sequences.add_gap()

    @property
    def frames(self) -> int | None:
        """How many samples reach the window, if that is known."""
        return self.samples if self.counted and self.scope.one_for_one else None

    @property
    def windows(self) -> int | None:
        known = self.scope.window and self.scope.one_for_one and self.counted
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
        elif self.windows == 0 and self.scope.window and not self.sequences.long_enough:
            span = self.scope.window.span
            detail = f"no sequence has the {span} frames that a window spans; shorten the window"
            self.problems.add("no-windows", None, detail)
