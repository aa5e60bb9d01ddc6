"""Augmentation as a stream's step. It only draws: pixels change when a batch asks for them."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import groupby
from typing import Any, cast

import numpy as np

from pipemode.errors import TransformError
from pipemode.fields.base import Spec
from pipemode.stream.augment.changes import Augmentation, Change
from pipemode.stream.functions.outputs import spec_of
from pipemode.stream.position import Pass
from pipemode.stream.sample import Frames, Run, Sample, Window
from pipemode.stream.stages.shuffle import groups_of
from pipemode.stream.step import Specs, Step
from pipemode.stream.threads import worker_count

_THREAD_BYTES = 1 << 19
"""The least that is worth starting a thread to change."""
_SMALL_BYTES = 1 << 16
"""A smaller frame is mostly Python's work, which more threads would only slow down."""
_AT_ONCE = 4
"""How many frames a thread takes: as many as are warped as one picture, if they are grey."""
_APART_FROM_MAPS = (1,)
"""A map with the same seed draws other numbers."""


class ChangedFrame(Sample):
    """A frame under a change. Each value is worked out once, when it is first asked for."""

    __slots__ = ("change", "original")

    def __init__(self, original: Sample, change: Change) -> None:
        super().__init__({}, original.mark, original.segment, original.place)
        self.original, self.change = original, change

    def names(self) -> Iterator[str]:
        return self.original.names()

    def get(self, name: str) -> Any:
        if name in self._values:
            return self._values[name]
        if self.change.augmentation.function is None:
            self._values[name] = self.change.built_in(name, self.original.get)
        else:
            try:
                self._values = self.change.apply(self.original.values())
            except TransformError as error:
                raise error.at(self.place()) from error.__cause__
        return self._values[name]

    @classmethod
    def gather(cls, samples: Sequence[Sample], name: str) -> list[Any]:
        waiting = [
            frame
            for frame in dict.fromkeys(samples)
            if isinstance(frame, ChangedFrame) and name not in frame._values
        ]
        # This also decodes a replay's frames, which is not for several threads to do.
        work = sum(frame._work(name) for frame in waiting)
        alike = groupby(waiting, lambda frame: id(frame.change))
        tasks = [task for _, frames in alike for task in groups_of(frames, _AT_ONCE)]
        if (threads := min(work // _THREAD_BYTES, worker_count(), len(tasks))) > 1:
            with ThreadPoolExecutor(threads, "pipemode-augment") as pool:
                list(pool.map(cls._work_out, tasks, [name] * len(tasks)))
        else:
            for task in tasks:
                cls._work_out(task, name)
        return Sample.gather(samples, name)

    @staticmethod
    def _work_out(frames: list["ChangedFrame"], name: str) -> None:
        """They have one change."""
        change = frames[0].change
        if change.augmentation.function or isinstance(frames[0], ChangedFrames):
            Sample.gather(frames, name)
            return
        values = change.built_in_each(name, [frame.original.get for frame in frames])
        for frame, value in zip(frames, values, strict=True):
            frame._values[name] = value

    def _work(self, name: str) -> int:
        """The bytes to change in order to get `name`, if threads could share them."""
        if self.change.augmentation.function:
            return sum(getattr(self.original.get(each), "nbytes", 0) for each in self.names())
        size = getattr(self.original.get(self.change.source_of(name)), "nbytes", 0)
        return size if size >= _SMALL_BYTES else 0


class ChangedFrames(ChangedFrame):
    """A run's frames under a change, each field as one array."""

    __slots__ = ("_given",)

    def __init__(self, original: Sample, change: Change) -> None:
        super().__init__(original, change)
        self._given = cache(original.get)  # Or each look would stack or read them again.

    def get(self, name: str) -> Any:
        if name not in self._values:
            self._values[name] = self.change.built_in_together(name, self._given)
        return self._values[name]

    def _work(self, name: str) -> int:
        frames = self._given(self.change.source_of(name))
        return int(frames.nbytes) if frames[:1].nbytes >= _SMALL_BYTES else 0


def _changed(original: Sample, change: Change) -> Sample:
    if not isinstance(original, Frames):
        return ChangedFrame(original, change)
    if change.augmentation.function:  # It takes one frame at a time.
        return Frames([ChangedFrame(frame, change) for frame in original.each()])
    return ChangedFrames(original, change)


@dataclass(frozen=True)
class Augmenting(Step):
    """One draw serves `run` consecutive elements, whose windows go on sharing their frames."""

    name, saved, passes_on = "augment", ("seed", "run"), True
    one_for_one = True

    augmentation: Augmentation
    seed: int
    run: int
    last: frozenset[str] | None
    """If its elements are windows, the fields that they hold only once."""

    def apply(self, elements: Iterator[Sample], this: Pass) -> Iterator[Sample]:
        for number, element in enumerate(elements):
            if number == 0:
                self._check(_a_frame(element), this)
            run, place = divmod(number, self.run)
            if place == 0:
                seed = np.random.SeedSequence(this.seed(self.seed, run), spawn_key=_APART_FROM_MAPS)
                change = self.augmentation.draw(np.random.default_rng(seed))
                changed = cache(partial(_changed, change=change))
            yield element.with_frames(changed)

    def of_runs(self) -> "Augmenting":
        """The same for runs, each of which gets a draw, and has every field along time."""
        return replace(self, run=1, last=frozenset())

    def specs(self, given: Specs) -> Specs:
        self.augmentation.check(self._of_a_frame(given))
        return given

    def _of_a_frame(self, given: Specs) -> Mapping[str, Spec]:
        return {
            name: spec if self.last is None or name in self.last else Spec(spec[0][1:], spec.dtype)
            for name, spec in given.items()
        }

    def _check(self, frame: Sample, this: Pass) -> None:
        """After a map that declares nothing, only a frame shows the fields."""
        if frame.mark.number > this.replayed:
            self.augmentation.check({name: spec_of(frame.get(name)) for name in frame.names()})


def _a_frame(element: Sample) -> Sample:
    if isinstance(element, Run):
        return cast(Frames, element.frames).each()[-1]
    return element.labelled if isinstance(element, Window) else element
