"""A job's transforms as steps of prediction's stream, whose samples may lack their labels."""

import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from pipemode.errors import SampleError, TransformError
from pipemode.fields.base import Spec
from pipemode.job import code
from pipemode.job.keys.schema import Job, TransformConfig
from pipemode.job.saved.description import PREPARED_AS
from pipemode.stream.drops import place_of
from pipemode.stream.functions.call import UserFunction
from pipemode.stream.functions.outputs import Outputs
from pipemode.stream.position import Pass
from pipemode.stream.sample import Sample
from pipemode.stream.stages.map import Filter, Map, Seed
from pipemode.stream.stages.unbatch import Unbatching
from pipemode.stream.step import Specs, Step, applied
from pipemode.stream.threads import worker_count

_BLANK = {"str": "", "bytes": b"", "json": None}


class ModelTransforms:
    """Those on one side of the window. Threads may share them.

    Unless they are `labelled`, every frame is to get an answer. So a filter acts only where it
    shapes the model's input: before the window, and by neither labels nor chance.
    """

    def __init__(self, job: Job, folder: Path, *, after_window: bool, labelled: bool) -> None:
        self._job, self._folder = job, folder
        self._after_window, self._labelled = after_window, labelled
        self.steps = self._new_steps()
        self._proven: set[frozenset[str]] = set()

    @property
    def only_filter(self) -> bool:
        return all(isinstance(step, Filter) for step in self.steps)

    def apply(self, sample: Sample) -> list[Sample]:
        """What becomes of one sample or window, which is left as it is."""
        with noting_stand_ins(place_of(sample).absent):
            self.prove_unused(sample)
            return list(applied(self.steps, [_copy(sample)]))

    def prove_unused(self, sample: Sample) -> None:
        """Refuse to go on if a stand-in would reach the model. Fresh steps keep any state apart."""
        absent = place_of(sample).absent
        if not (absent and self.steps) or absent in self._proven:
            return
        steps = self._new_steps()

        def inputs(changes: Mapping[str, Any]) -> list[Any]:
            results = applied(steps, [_copy(sample, changes)])
            return [r.values().get(name) for r in results for name in self._job.input_names]

        if not (first := inputs({})):
            return
        for name in sorted(absent):
            with suppress(TransformError):
                changed = not _same(first, inputs({name: _other(sample.get(name))}))
                if changed and _same(first, inputs({})):
                    raise SampleError(
                        f"the transforms make the model's input from {name!r}, which is missing",
                        "give it beside the other inputs",
                        place=sample.place(),
                    )
        self._proven.add(absent)

    def _new_steps(self) -> list[Step]:
        steps = (
            self._step(config, self._job.train.seed + number)
            for number, config in enumerate(self._job.transforms_of(PREPARED_AS))
            if config.after_window == self._after_window
        )
        return [step for step in steps if step]

    def _step(self, config: TransformConfig, seed: int) -> Step | None:
        if config.unbatch:
            return Unbatching(config.unbatch, None)
        if config.filter:
            function = UserFunction(code.load(config.filter, self._folder))
            if self._labelled:
                return Filter(function, _by_frame)
            if self._after_window or function.takes_rng:
                return None
            return _InputFilter(function, _by_frame, frozenset(self._job.target_names))
        # A function that was given processes may not be safe on threads.
        workers = 1 if config.processes else config.workers or worker_count()
        setup = code.for_workers(config.setup, self._folder, setup=True) if config.setup else None
        kind = _OneCallAtATime if workers == 1 else UserFunction
        function = kind(code.load(config.map or "", self._folder), setup)
        fields = config.fields or {}
        declared = {k: v for name, f in fields.items() for k, v in f.build().specs(name).items()}
        outputs = Outputs(function.name, declared, {}, steady=False)
        return Map(function, outputs, seed, workers if workers > 1 else 0, False, _by_frame)


class StandIns(Step):
    """Fills in the values that a sample lacks, for the transforms that read them."""

    name = "stand-ins"

    def __init__(self, specs: Specs, examples: Mapping[str, Any], then: ModelTransforms) -> None:
        self._specs, self._examples, self._then = specs, examples, then
        self.given: set[str] = set()

    def apply(self, elements: Iterator[Sample], this: Pass) -> Iterator[Sample]:
        for sample in elements:
            values = sample.values()
            if absent := frozenset(self._specs.keys() - values.keys()):
                self.given |= absent
                values |= {n: _stand_in(self._specs[n], self._examples.get(n)) for n in absent}
                sample = sample.replace(values)
                place_of(sample).absent = absent
                self._then.prove_unused(sample)
            yield sample


@contextmanager
def noting_stand_ins(absent: Collection[str]) -> Iterator[None]:
    try:
        yield
    except TransformError as error:
        if not absent:
            raise
        names = ", ".join(map(repr, sorted(absent)))
        note = f"It had stand-ins for {names}, which the data did not give."
        raise error.but(details=note) from error.__cause__


def _stand_in(spec: Spec, example: Any) -> Any:
    if spec.dtype in _BLANK:
        return _BLANK[spec.dtype] if example is None else deepcopy(example)
    if example is not None:
        return np.array(example, spec.dtype)
    return np.zeros([size or 1 for size in spec.shape], spec.dtype)


def _by_frame(elements: Iterator[Sample], this: Pass, seed: int) -> Iterator[tuple[Seed, Sample]]:
    """Draws that depend only on a frame's number, and not on what else is in the data."""
    for place, samples in groupby(elements, place_of):
        for row, sample in enumerate(samples):
            yield (seed, 0, place.number, row) if row else (seed, 0, place.number), sample


class _OneCallAtATime(UserFunction):
    """Even when several threads share the model."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._turn = threading.Lock()

    def __call__(self, *arguments: Any, seed: Sequence[int] = (0,)) -> Any:
        with self._turn:
            return super().__call__(*arguments, seed=seed)


@dataclass(frozen=True)
class _InputFilter(Filter):
    """Keeps every sample of which it reads a label or a stand-in."""

    labels: frozenset[str] = frozenset()

    def keeps(self, sample: Sample, values: dict[str, Any], seed: Seed) -> bool:
        watched, unknown = _Watched(values), self.labels | place_of(sample).absent
        try:
            return super().keeps(sample, watched, seed) or not unknown.isdisjoint(watched.read)
        except TransformError:
            if unknown.isdisjoint(watched.read):
                raise
            return True


class _Watched(dict[str, Any]):
    """A sample that notes which of its values are asked for."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        super().__init__(values)
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        self.read.add(name)
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


def _copy(sample: Sample, changes: Mapping[str, Any] | None = None) -> Sample:
    """One that a function may edit."""
    return sample.replace(deepcopy({**sample.values(), **(changes or {})}))


def _other(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype != object:
        return (value == 0).astype(value.dtype)
    if isinstance(value, np.ndarray):
        return np.frompyfunc(_other, 1, 1)(value)
    return value + b"1" if isinstance(value, bytes) else f"{value}1"


def _same(these: list[Any], those: list[Any]) -> bool:
    return len(these) == len(those) and all(
        np.array_equal(one, other, equal_nan=np.asarray(one).dtype.kind == "f")
        for one, other in zip(these, those, strict=True)
    )
