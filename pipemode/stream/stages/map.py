"""Python functions over samples, in parallel and in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from pipemode.errors import PipeModeError, TransformError
from pipemode.stream.drops import Dropped, place_of
from pipemode.stream.functions.call import UserFunction
from pipemode.stream.functions.outputs import Outputs
from pipemode.stream.functions.workers import Workers
from pipemode.stream.position import Pass
from pipemode.stream.sample import Deferred, Sample
from pipemode.stream.step import Specs, Step

Seed = tuple[int, ...]
Seeds = Callable[[Iterator[Sample], Pass, int], Iterator[tuple[Seed, Sample]]]
"""Gives each sample the seed of its `rng`, from a step's own."""


def by_position(elements: Iterator[Sample], this: Pass, seed: int) -> Iterator[tuple[Seed, Sample]]:
    return ((this.seed(seed, number), sample) for number, sample in enumerate(elements))


@contextmanager
def _at(sample: Sample) -> Iterator[None]:
    try:
        yield
    except TransformError as error:
        raise error.at(sample.place()) from error.__cause__


def _editable(sample: Sample) -> dict[str, Any]:
    values = sample.values()
    for name, value in values.items():
        # OpenCV refuses to draw on a strided array.
        if isinstance(value, np.ndarray) and not value.flags.contiguous:
            values[name] = value.copy()
    return values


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
class Map(Step):
    name, saved, one_for_one = "map", ("seed",), True

    function: UserFunction
    outputs: Outputs
    seed: int
    workers: int
    """With none, the function runs on the thread that asks for its results."""
    processes: bool
    seeds: Seeds = by_position
    one_by_one: bool = False
    """Whether one worker was asked for, as a function does that remembers the frame before."""

    @property
    def needs_order(self) -> bool:
        return self.one_by_one

    def specs(self, given: Specs) -> Specs | None:
        return self.outputs.planned(given)

    def apply(self, elements: Iterator[Sample], this: Pass) -> Iterator[Sample]:
        seeded = self.seeds(elements, this, self.seed)
        for seed, sample in seeded:
            if not (self.workers and (this.threads or this.peeking)):
                yield sample.replace(self._inline(sample, seed))
                continue
            if sample.mark.number > this.replayed:
                yield from self._parallel(chain([(seed, sample)], seeded), this)
                return
            results = Deferred(partial(self._inline, sample, seed))
            if self.outputs.specs is None:
                yield sample.replace(results.get())
            else:
                kept = set(sample.names()) - this.history.rewritten
                yield _Unmapped(sample, self.outputs.specs, kept, results)

    def _inline(self, sample: Sample, seed: Seed) -> dict[str, Any]:
        values = _editable(sample)
        with _at(sample):
            return self.outputs.check(self.function(values, seed=seed))

    def _parallel(self, seeded: Iterator[tuple[Seed, Sample]], this: Pass) -> Iterator[Sample]:
        running: deque[tuple[Sample, dict[str, Any], Future[Any]]] = deque()
        ahead = 0 if this.peeking else 2 * self.workers
        workers = Workers(self.function, 1 if this.peeking else self.workers, self.processes)

        def finish() -> Sample:
            sample, labels, future = running.popleft()
            with _at(sample):
                values = self.outputs.check(workers.result(future, this.stop))
            kept = {name for name, now in _labels(values).items() if labels.get(name) == now}
            this.history.rewritten.update(values.keys() - kept)
            return sample.replace(values)

        failure = None
        with closing(workers):
            while True:
                try:
                    seed, sample = next(seeded)
                    values = _editable(sample)
                except StopIteration:
                    break
                except PipeModeError as error:
                    failure = error  # Raised in its turn, after the samples that came before it.
                    break
                running.append((sample, _labels(values), workers.submit([values], seed)))
                while running and (len(running) > ahead or running[0][2].done()):
                    yield finish()
            while running:
                yield finish()
        if failure:
            raise failure


def _decoding_first(method: Callable[..., Any]) -> Any:
    def decoded(self: dict[str, Any], *arguments: Any) -> Any:
        self.update({name: self[name] for name in self})
        return method(self, *arguments)

    return decoded


class _OnDemand(dict[str, Any]):
    """A replayed sample as a filter sees it: a dict that decodes only what is looked at."""

    def __init__(self, sample: Sample) -> None:
        super().__init__({n: Deferred(partial(sample.writable, n)) for n in sample.names()})

    def __getitem__(self, name: str) -> Any:
        value = super().__getitem__(name)
        return value.get() if type(value) is Deferred else value

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def __iter__(self) -> Iterator[str]:
        """With this overridden, `dict(sample)`, `copy()`, `|` and `**` go through `__getitem__`."""
        return super().__iter__()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    items, values = _decoding_first(dict.items), _decoding_first(dict.values)
    pop, popitem = _decoding_first(dict.pop), _decoding_first(dict.popitem)
    setdefault, __repr__ = _decoding_first(dict.setdefault), _decoding_first(dict.__repr__)
    __eq__, __ne__ = _decoding_first(dict.__eq__), _decoding_first(dict.__ne__)


@dataclass(frozen=True)
class Filter(Step):
    name, passes_on = "filter", True

    function: UserFunction
    seeds: Seeds = by_position

    def apply(self, elements: Iterator[Sample], this: Pass) -> Iterator[Sample]:
        for seed, sample in self.seeds(elements, this, 0):
            replayed = sample.mark.number <= this.replayed
            with _at(sample):
                kept = self.keeps(sample, _OnDemand(sample) if replayed else sample.values(), seed)
            if kept:
                yield sample
            else:
                this.meter.samples_filtered += 1
                if this.drops:
                    this.drops.add(Dropped(place_of(sample)))

    def keeps(self, sample: Sample, values: dict[str, Any], seed: Seed) -> bool:
        verdict = self.function(values, seed=seed)
        if verdict is None or np.size(verdict) != 1:
            raise TransformError(
                f"{self.function.name}() returned {verdict!r:.40}",
                "a filter returns True or False.",
            )
        return bool(verdict)
