"""Batches, dense or with each frame held once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, count, pairwise
from operator import attrgetter
from typing import Any, cast

import numpy as np

from pipemode.errors import ConfigError
from pipemode.fields.base import Spec
from pipemode.stream.position import Pass
from pipemode.stream.sample import WINDOW_MASK, WINDOW_ORDER, Numbers, Run, Sample, Window
from pipemode.stream.stacking import Buffers, concatenated, stack
from pipemode.stream.stages.runs import RunCutting
from pipemode.stream.stages.shuffle import groups_of
from pipemode.stream.stages.window import Windowing
from pipemode.stream.step import Specs, Step

WINDOW_INDEX = "window_index"


class Batch(Sample):
    """Samples that are stacked only on demand, so that a replay can pass over them."""

    __slots__ = ("_buffers", "members")

    def __init__(self, members: Sequence[Sample], buffers: Buffers) -> None:
        newest = max(members, key=attrgetter("mark"))
        super().__init__({}, newest.mark, newest.segment, newest.place)
        self.members = members
        self._buffers = buffers

    def holding(self, members: Sequence[Sample]) -> "Batch":
        """A batch of the same kind with other members."""
        return type(self)(members, self._buffers)

    def names(self) -> Iterator[str]:
        return self.members[0].names()

    def get(self, name: str) -> Any:
        first = self.members[0]
        if not isinstance(first, Window):
            return self._stack(self.members, name)
        if name in first.last:
            return self._stack(list(map(attrgetter("labelled"), self.members)), name)
        # Straight from the frames: stacking each window first would copy everything twice.
        stacked = self._stack(self._frames(), name)
        return stacked.reshape(len(self.members), len(first.frames), *stacked.shape[1:])

    def _frames(self) -> list[Sample]:
        return list(chain.from_iterable(map(attrgetter("frames"), self.members)))

    def _stack(self, samples: Sequence[Sample], name: str) -> Any:
        return stack(samples[0].gather(samples, name), name, self.place, self._buffers, batch=True)


class SharedBatch(Batch):
    """Windows as their distinct frames, and an index of each window's frames."""

    def names(self) -> Iterator[str]:
        yield from super().names()
        yield WINDOW_INDEX

    def get(self, name: str) -> Any:
        if name in cast(Window, self.members[0]).last:
            return super().get(name)
        distinct, index = self._shared
        return index if name == WINDOW_INDEX else self._stack(distinct, name)

    @cached_property
    def _shared(self) -> tuple[list[Sample], Numbers]:
        rows: defaultdict[Sample, int] = defaultdict(count().__next__)
        index = np.fromiter(map(rows.__getitem__, self._frames()), np.int32)
        return list(rows), index.reshape(len(self.members), -1)


class RunBatch(Batch):
    """Runs as their distinct frames, and an index of each run's frames."""

    __slots__ = ()

    def names(self) -> Iterator[str]:
        yield from super().names()
        yield WINDOW_INDEX

    def get(self, name: str) -> Any:
        runs = cast(Sequence[Run], self.members)
        if name in (WINDOW_MASK, WINDOW_ORDER) or name in runs[0].last:
            return super().get(name)
        starts = np.cumsum([0, *(len(run.numbers) for run in runs)])
        held = np.stack([run.layout.held for run in runs]) + starts[:-1, None]
        known_as = held
        if runs[0].unchanged:  # Neighbouring runs overlap.
            known_as = np.concatenate([run.numbers for run in runs])[held]
        _, first, index = np.unique(known_as, return_index=True, return_inverse=True)
        # In their own order, so that a run's frames lie together.
        kept, order = np.unique(held.ravel()[first], return_inverse=True)
        if name == WINDOW_INDEX:
            return order.astype(np.int32)[index].reshape(held.shape)
        values = runs[0].frames.gather([run.frames for run in runs], name)
        rows = [kept[(start <= kept) & (kept < stop)] - start for start, stop in pairwise(starts)]
        return concatenated(values, rows, name, self.place, self._buffers)


@dataclass(frozen=True)
class Batching(Step):
    name, saved = "batch", ("size", "drop_remainder")

    size: int
    drop_remainder: bool
    shared: Windowing | None
    """The step whose windows are to share their frames."""
    buffers: Buffers = field(default_factory=Buffers)

    @property
    def needs_order(self) -> bool:
        return True

    @property
    def _of_runs(self) -> bool:
        return isinstance(self.shared, RunCutting)

    def apply(self, elements: Iterator[Sample], this: Pass) -> Iterator[Batch]:
        kind = RunBatch if self._of_runs else SharedBatch if self.shared else Batch
        for members in groups_of(elements, self.size):
            if len(members) == self.size or not self.drop_remainder:
                yield kind(members, self.buffers)

    def specs(self, given: Specs) -> Specs:
        rows = self.size if self.drop_remainder else None
        stacked = {name: Spec((rows, *spec.shape), spec.dtype) for name, spec in given.items()}
        if not self.shared:
            return stacked
        if WINDOW_INDEX in given:
            raise ConfigError(f"share_frames adds {WINDOW_INDEX!r}", "rename your field.")
        for name in given.keys() - self.shared.last - ({WINDOW_MASK} if self._of_runs else set()):
            stacked[name] = Spec((None, *given[name].shape[1:]), given[name].dtype)
        return {**stacked, WINDOW_INDEX: Spec((rows, self.shared.frames), "int32")}

    def count(self, given: int) -> int:
        return given // self.size if self.drop_remainder else -(-given // self.size)
