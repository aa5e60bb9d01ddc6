"""What a stream asks of each of its steps."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import ClassVar

from pipemode.errors import ConfigError
from pipemode.fields.base import Spec
from pipemode.stream.position import Meter, Pass
from pipemode.stream.sample import Sample

Specs = dict[str, Spec]


class Step(ABC):
    """One link between a source's samples and a stream's elements. It serves every epoch."""

    name: ClassVar[str]
    saved: ClassVar[tuple[str, ...]] = ()
    """The attributes that decide its order. A saved position holds only under the same."""
    passes_on: ClassVar[bool] = False
    """Whether the windows that it is given come out as windows, which still share frames."""
    one_for_one: ClassVar[bool] = False
    """Whether it makes as many elements as it is given."""

    @property
    def needs_order(self) -> bool:
        """Whether it would matter to it that several recordings' frames came in turns."""
        return False

    @abstractmethod
    def apply(self, elements: Iterator[Sample], this: Pass) -> Iterator[Sample]:
        """A generator of one epoch. Nothing is read, or opened, unless it asks for `elements`."""

    def specs(self, given: Specs) -> Specs | None:
        """Its output's specs, from its input's. None until a first element has shown them."""
        return given

    def count(self, given: int) -> int | None:
        """How many elements it makes of so many, if that is certain."""
        return given if self.one_for_one else None


def applied(steps: Iterable[Step], samples: Iterable[Sample]) -> Iterator[Sample]:
    """What `steps` make of samples that the caller has, on the caller's thread."""
    elements, this = iter(samples), Pass(0, threading.Event(), Meter(), threads=False)
    for step in steps:
        elements = step.apply(elements, this)
    return elements


def require_fields(names: Iterable[str], specs: Mapping[str, Spec], role: str) -> None:
    for name in names:
        if name not in specs:
            raise ConfigError(f"{role} {name!r} is not a field", f"choose from {list(specs)}.")
