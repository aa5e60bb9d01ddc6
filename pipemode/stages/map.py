"""Python functions over samples, in parallel and in order."""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from pipemode.errors import TransformError
from pipemode.stages.function import UserFunction
from pipemode.stages.outputs import Outputs
from pipemode.stages.position import Pass
from pipemode.stages.sample import Deferred, Sample
from pipemode.stages.threads import result
from pipemode.stages.workers import process_pool, thread_pool


@contextmanager
def _at(sample: Sample, function: UserFunction) -> Iterator[None]:
    """Put the sample's place in front of a failure."""
    try:
        yield
    except TransformError as error:
        raise TransformError(f"{sample.place()}: {error}") from error.__cause__
    except BrokenExecutor as error:
        raise TransformError(
            f"{sample.place()}: a worker process died while running {function.name}() on this "
            "sample or one near it; look for a crash in native code, or lower `workers` if memory "
            "ran out."
        ) from error


def _editable(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray) and not value.flags.writeable else value


def _labels(values: Mapping[str, Any]) -> dict[str, Any]:
    """The values that could name a sequence, as they are now."""
    return {
        name: value.tolist() if isinstance(value, np.ndarray) else value
        for name, value in values.items()
        if isinstance(value, str | bytes) or (isinstance(value, np.ndarray) and value.size == 1)
    }


class _Unmapped(Sample):
    """A replayed sample on which the function runs only if one of its results is needed."""

    __slots__ = ("_kept", "_results")

    def __init__(self, given: Sample, names: Iterable[str], kept: set[str], results: Deferred):
        values = {name: Deferred(partial(given.get, name)) for name in names}
        super().__init__(values, given.mark, given.segment, given.place)
        self._kept = kept
        self._results = results

    def get(self, name: str) -> Any:
        return super().get(name) if name in self._kept else self._results.get()[name]

    def values(self) -> dict[str, Any]:
        return dict(self._results.get())


@dataclass
class Map:
    function: UserFunction
    outputs: Outputs
    seed: int
    workers: int
    processes: bool

    def __call__(self, samples: Iterable[Sample], this: Pass) -> Iterator[Sample]:
        numbered = enumerate(samples)
        for number, sample in numbered:
            if not this.peeking and sample.mark.number > this.replayed:
                yield from self._parallel(chain([(number, sample)], numbered), this)
                return
            results = Deferred(partial(self._inline, sample, (self.seed, this.epoch, number)))
            if self.outputs.specs is None:
                yield sample.replace(results.get())
            else:
                kept = set(sample.names()) - this.history.rewritten
                yield _Unmapped(sample, self.outputs.specs, kept, results)

    def _inline(self, sample: Sample, seed: tuple[int, ...]) -> dict[str, Any]:
        values = {name: _editable(value) for name, value in sample.values().items()}
        with _at(sample, self.function):
            return self.outputs.check(self.function(values, seed=seed))

    def _parallel(self, numbered: Iterator[tuple[int, Sample]], this: Pass) -> Iterator[Sample]:
        running: deque[tuple[Sample, dict[str, Any], Future[Any]]] = deque()

        def finish() -> Sample:
            sample, labels, future = running.popleft()
            started = time.perf_counter()
            with _at(sample, self.function):
                values = self.outputs.check(result(future, this.stop))
            this.meter.decode_seconds += time.perf_counter() - started
            kept = {name for name, now in _labels(values).items() if labels.get(name) == now}
            this.history.rewritten.update(values.keys() - kept)
            return sample.replace(values)

        pool = process_pool if self.processes else thread_pool
        with pool(self.function, self.workers) as submit:
            for number, sample in numbered:
                values = {name: _editable(value) for name, value in sample.values().items()}
                labels = _labels(values)
                with _at(sample, self.function):
                    future = submit(values, (self.seed, this.epoch, number))
                running.append((sample, labels, future))
                while running and (len(running) > 2 * self.workers or running[0][2].done()):
                    yield finish()
            while running:
                yield finish()


class _OnDemand(Mapping[str, Any]):
    """A replayed sample as a filter sees it: only what it looks at is decoded."""

    def __init__(self, sample: Sample) -> None:
        self._sample = sample

    def __getitem__(self, name: str) -> Any:
        return self._sample.get(name)

    def __iter__(self) -> Iterator[str]:
        return self._sample.names()

    def __len__(self) -> int:
        return sum(1 for _ in self)


def filtered(samples: Iterable[Sample], this: Pass, function: UserFunction) -> Iterator[Sample]:
    for number, sample in enumerate(samples):
        replayed = sample.mark.number <= this.replayed
        with _at(sample, function):
            values = _OnDemand(sample) if replayed else sample.values()
            verdict = function(values, seed=(0, this.epoch, number))
            if verdict is None or np.size(verdict) != 1:
                raise TransformError(
                    f"{function.name}() returned {verdict!r:.40}; a filter returns True or False."
                )
        if verdict:
            yield sample
        else:
            this.meter.samples_filtered += 1
