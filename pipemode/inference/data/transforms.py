"""A job's transforms on one sample at a time, even where the sample lacks its labels."""

import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from copy import deepcopy
from inspect import signature
from typing import Any

import numpy as np

from pipemode.errors import ConfigError, SampleError, TransformError
from pipemode.fields.base import Spec
from pipemode.inference.code import ModelCode
from pipemode.inference.data.decoding import Values
from pipemode.job.description import PREPARED_AS
from pipemode.job.schema import Job, TransformConfig
from pipemode.stream.functions.call import UserFunction
from pipemode.stream.functions.outputs import Outputs
from pipemode.stream.sample import own_copy
from pipemode.stream.threads import worker_count

_BLANK = {"str": "", "bytes": b"", "json": None}


def stand_in(spec: Spec, example: Any = None) -> Any:
    """What a transform is given for an attribute that is absent."""
    if spec.dtype in _BLANK:
        return _BLANK[spec.dtype] if example is None else deepcopy(example)
    if example is not None:
        return np.array(example, spec.dtype)
    return np.zeros([size or 1 for size in spec.shape], spec.dtype)


class Transforms:
    """Those on one side of the window. Threads may share them.

    Unless they are `labelled`, every frame is to get an answer. So a filter acts only where it
    shapes the model's input: before the window, and by neither labels nor chance.
    """

    def __init__(self, job: Job, code: ModelCode, *, after_window: bool, labelled: bool) -> None:
        self._job, self._code, self._labelled = job, code, labelled
        self._configs = [
            (job.train.seed + number, config)
            for number, config in enumerate(job.transforms_of(PREPARED_AS))
            if config.after_window == after_window
            and (labelled or not config.filter or not (after_window or self._is_random(config)))
        ]
        self._steps = self._new_steps()
        self._proven: set[frozenset[str]] = set()
        # A function that was given processes may not be safe on threads.
        counts = [1 if c.processes else c.workers or worker_count() for _, c in self._configs]
        self.workers = min(counts, default=1)
        self._turn: AbstractContextManager[Any] = nullcontext()
        if self.workers == 1:
            self._turn = threading.Lock()

    def __bool__(self) -> bool:
        return bool(self._steps)

    @property
    def only_filter(self) -> bool:
        return all(config.filter for _, config in self._configs)

    def apply(self, values: Values, absent: frozenset[str], number: int) -> list[Values]:
        """What becomes of frame `number` of a sequence. Its `absent` values are stand-ins."""
        with self._turn:
            try:
                if absent and absent not in self._proven:
                    self._prove_unused(values, absent, number)
                return self._run(self._steps, values, absent, number)
            except TransformError as error:
                if not absent:
                    raise
                note = f"It had stand-ins for {_listed(absent)}, which the data did not give."
                raise error.but(details=note) from error.__cause__

    def _run(
        self, steps: Sequence["_Step"], values: Values, absent: frozenset[str], number: int
    ) -> list[Values]:
        unknown = set() if self._labelled else {*absent, *self._job.target_names}
        samples = [{name: _editable(value) for name, value in values.items()}]
        for step in steps:
            samples = [
                result
                for row, sample in enumerate(samples)
                for result in step(sample, unknown, (0, number, row) if row else (0, number))
            ]
        return samples

    def _prove_unused(self, values: Values, absent: frozenset[str], number: int) -> None:
        """Refuse to go on if a stand-in would reach the model. Fresh steps keep any state apart."""
        steps = self._new_steps()

        def inputs(given: Values) -> list[Any]:
            results = self._run(steps, given, absent, number)
            return [result.get(name) for result in results for name in self._job.input_names]

        if not (first := inputs(values)):
            return
        for name in sorted(absent):
            with suppress(TransformError):
                changed = not _same(first, inputs(values | {name: _other(values[name])}))
                if changed and _same(first, inputs(values)):
                    raise SampleError(
                        f"the transforms make the model's input from {name!r}, which is missing",
                        "give it beside the other inputs",
                    )
        self._proven.add(absent)

    def _new_steps(self) -> list["_Step"]:
        return [_Step(config, seed, self._code) for seed, config in self._configs]

    def _is_random(self, config: TransformConfig) -> bool:
        return "rng" in signature(self._code.load(config.filter or "")).parameters


class _Step:
    def __init__(self, config: TransformConfig, seed: int, code: ModelCode) -> None:
        self._config, self._seed = config, seed
        if reference := config.map or config.filter:
            setup = code.inside()(code.load(config.setup)) if config.setup else None
            self._function = UserFunction(code.load(reference), setup)
        fields = config.fields or {}
        self._declared = {
            k: v for n, f in fields.items() for k, v in code.field(f).specs(n).items()
        }

    def __call__(
        self, values: Values, unknown: Collection[str], position: tuple[int, ...]
    ) -> Iterator[Values]:
        if name := self._config.unbatch:
            if name not in values or not np.ndim(values[name]):
                raise ConfigError(f"there is no field {name!r} with rows to unbatch")
            for row in values[name]:
                yield {key: own_copy(value) for key, value in values.items()} | {name: row}
        elif self._config.filter:
            if self._keeps(_Watched(values), unknown, (0, *position)):
                yield values
        else:
            result = self._function(values, seed=(self._seed, *position))
            yield dict(Outputs(self._function.name, self._declared, {}).check(result))

    def _keeps(self, values: "_Watched", unknown: Collection[str], seed: tuple[int, ...]) -> bool:
        try:
            verdict = self._function(values, seed=seed)
        except TransformError:
            if values.read.isdisjoint(unknown):
                raise
            return True
        return not values.read.isdisjoint(unknown) or bool(verdict)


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


def _editable(value: Any) -> Any:
    """A copy, since the frame may be the caller's own, or be needed again."""
    return np.array(value, order="C") if isinstance(value, np.ndarray) else deepcopy(value)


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


def _listed(names: Collection[str]) -> str:
    return ", ".join(map(repr, sorted(names)))
