"""Consecutive windows as one element, for a model that slides along them. No window is made."""

import math
import random
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from pipemode.errors import ConfigError
from pipemode.fields.base import Spec
from pipemode.listings.window_shape import WindowShape
from pipemode.stream.position import Meter, Pass
from pipemode.stream.sample import WINDOW_MASK, Frames, Numbers, Run, RunLayout, Sample
from pipemode.stream.stacking import Buffers
from pipemode.stream.stages.window import Windowing
from pipemode.stream.step import Specs, Step


class Cut(NamedTuple):
    """One run, before it has its frames."""

    frames: Numbers
    """The ones that it needs, by their numbers in their sequence."""
    layout: RunLayout
    padded: int
    """How many of its windows repeat an edge frame."""


@dataclass(frozen=True)
class RunShape:
    """Which of a sequence's windows make which run. This is arithmetic only.

    A run has `size` places, a stride apart, and those that the shift passes over are empty. So a
    block of consecutive windows is one run, or one for each phase if their frames interleave.
    """

    window: WindowShape
    size: int

    @cached_property
    def phases(self) -> int:
        return self.window.stride // math.gcd(self.window.shift, self.window.stride)

    @cached_property
    def windows(self) -> int:
        """In a full run."""
        return (self.size - 1) // self._hop + 1

    @cached_property
    def block(self) -> int:
        return self.windows * self.phases

    def first_frame(self, window: int) -> int:
        """The earliest that this window, or any later one, needs."""
        return max(0, self.window.needs(window) - self.window.span)

    def windows_at(self, frames: range) -> range:
        """The windows whose labelled frames these are, with padding."""
        return range(self.window.count(frames.start), self.window.count(frames.stop))

    def cut(self, windows: range, phase: int, frames: int) -> Cut | None:
        """A run of a block's `windows`, in a sequence of so many frames. None if it has none."""
        if not (windows := windows[phase :: self.phases]):
            return None
        shape, filled = self.window, (len(windows) - 1) * self._hop + 1
        places = np.arange(self.size + shape.length - 1)
        mask = (places[: self.size] < filled) & (places[: self.size] % self._hop == 0)
        labelled = shape.labelled(windows[0])
        first = labelled - shape.offset - shape.width + 1
        wanted = first + np.minimum(places, filled + shape.length - 2) * shape.stride
        padded = (wanted[: self.size] < 0) | (wanted[shape.length - 1 :] >= frames)
        labels = labelled + np.maximum.accumulate(places[: self.size] * mask) * shape.stride
        needed, at = np.unique(
            np.concatenate([wanted.clip(0, frames - 1), labels]), return_inverse=True
        )
        layout = RunLayout(at[: len(places)], at[len(places) :], mask)
        return Cut(needed, layout, int(np.count_nonzero(padded & mask)))

    @cached_property
    def _hop(self) -> int:
        """The places from one of a run's windows to the next."""
        return self.window.shift * self.phases // self.window.stride


@dataclass(frozen=True)
class RunCutting(Windowing):
    """The same windows in runs. Each is in exactly one."""

    name, saved = "runs", (*Windowing.saved, "size", "seed")

    size: int = 1
    seed: int | None = None
    """That of a shuffle to come, for which the cuts move from epoch to epoch."""

    @classmethod
    def of(cls, window: Windowing, size: int) -> "RunCutting":
        return cls(**vars(window), size=size)

    @cached_property
    def runs(self) -> RunShape:
        return RunShape(self.shape, self.size)

    @property
    def frames(self) -> int:
        return self.size + self.length - 1

    def first_blocks(self, epoch: int) -> Iterator[int]:
        """For each sequence, its windows before the first cut, unless they all fit in one block.

        Hosts that deal out one sequence's runs must agree on this.
        """
        draw, block = random.Random(f"cuts/{self.seed}/{epoch}").random, self.runs.block
        while True:
            yield block if self.seed is None else 1 + int(draw() * block)

    def apply(self, elements: Iterator[Sample], this: Pass) -> Iterator[Run]:  # type: ignore[override]
        name_of, firsts = self.namer(this), self.first_blocks(this.epoch)
        begin = partial(_UncutFrames, self, this.meter, Buffers())
        lanes: dict[int, _UncutFrames] = {}
        for number, frame in enumerate(elements):
            name = name_of(frame)
            uncut = lanes.get(lane := name[1] % this.lanes)
            if uncut is None or uncut.name != name:
                yield from uncut.last_runs() if uncut else ()
                uncut = lanes[lane] = begin(name, next(firsts))
            if uncut.add(number, frame):
                yield from uncut.whole_runs()
        for uncut in lanes.values():
            yield from uncut.last_runs()

    def specs(self, given: Specs) -> Specs:
        if WINDOW_MASK in super().specs(given):
            raise ConfigError(f"runs add {WINDOW_MASK!r}", "rename your field.")
        return {
            name: Spec((self.size if name in self.last else self.frames, *shape), dtype)
            for name, (shape, dtype) in given.items()
        } | {WINDOW_MASK: Spec((self.size,), "bool")}

    def count(self, given: int) -> None:
        return None


def with_moving_cuts(steps: Sequence[Step], seed: int) -> tuple[Step, ...]:
    return tuple(replace(s, seed=seed) if isinstance(s, RunCutting) else s for s in steps)


class _UncutFrames:
    """What is left of one unbroken sequence, whose frames may arrive in several turns."""

    def __init__(
        self, step: RunCutting, meter: Meter, buffers: Buffers, name: Hashable, first: int
    ) -> None:
        self.name, self._step, self._meter, self._buffers = name, step, meter, buffers
        self._frames: list[Sample] = []
        self._numbers: list[int] = []
        self._dropped = self._seen = 0
        self._own = OwnFrames()
        self._block = range(first)
        # Only a window beyond a whole block shows that the sequence is to be cut at all.
        self._needed = step.shape.needs(step.runs.block)

    def add(self, number: int, frame: Sample) -> bool:
        """Whether there now are `whole_runs`."""
        self._frames.append(frame)
        self._numbers.append(number)
        self._own.note(self._seen, frame)
        self._seen += 1
        return self._seen >= self._needed

    def whole_runs(self) -> Iterator[Run]:
        runs = self._step.runs
        while self._seen >= runs.window.needs(self._block[-1]):
            yield from self._runs(self._block.stop)
        self._needed = runs.window.needs(self._block[-1])
        spent = min(runs.first_frame(self._block.start), self._seen) - self._dropped
        del self._frames[:spent], self._numbers[:spent]
        self._dropped += spent

    def last_runs(self) -> Iterator[Run]:
        count = self._step.shape.count(self._seen)
        if count <= self._step.runs.block:
            self._block = range(count)
        while self._block.start < count:
            yield from self._runs(min(self._block.stop, count))

    def _runs(self, stop: int) -> Iterator[Run]:
        runs, windows = self._step.runs, range(self._block.start, stop)
        self._block = range(stop, stop + runs.block)
        for phase in range(runs.phases):
            if cut := runs.cut(self._own.among(windows, runs), phase, self._seen):
                self._meter.windows_padded += cut.padded
                held = (cut.frames - self._dropped).tolist()
                numbers = np.array([self._numbers[at] for at in held])
                frames = Frames([self._frames[at] for at in held], self._buffers)
                yield Run(frames, numbers, cut.layout, self._step.last)


class OwnFrames:
    """A sequence's frames but for those at its ends that a pack's piece holds only as context."""

    __slots__ = ("_start", "_stop")

    def __init__(self) -> None:
        self._start = self._stop = 0

    def note(self, number: int, frame: Sample) -> None:
        if frame.segment >= 0:
            self._start, self._stop = self._start if self._stop else number, number + 1

    def among(self, windows: range, runs: RunShape) -> range:
        """With padding, a window is made by the piece whose own frame it labels."""
        if not runs.window.pad:
            return windows
        own = runs.windows_at(range(self._start, self._stop))
        return range(max(windows.start, own.start), min(windows.stop, own.stop))


@dataclass(frozen=True)
class KeepingLabelled(Step):
    """Only the runs in which some target is known. A missing number is NaN, and a class -1."""

    name, passes_on = "labelled", True

    targets: tuple[str, ...]

    def apply(self, elements: Iterator[Sample], this: Pass) -> Iterator[Sample]:
        for run in elements:
            if any(_any_known(run.get(name)) for name in self.targets):
                yield run
            else:
                this.meter.windows_unlabelled += int(run.get(WINDOW_MASK).sum())


def _any_known(labels: Numbers) -> bool:
    return bool((~np.isnan(labels) if labels.dtype.kind == "f" else labels >= 0).any())
