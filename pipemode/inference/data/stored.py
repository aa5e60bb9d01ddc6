"""A sample as it is stored, and where it comes from."""

from collections.abc import Generator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pipemode.errors import SampleError
from pipemode.storage.locations import Location


class Footage(NamedTuple):
    """A video, which may stand where a model takes images."""

    file: Location | Path | bytes


@dataclass(slots=True, eq=False)
class Stored:
    values: Mapping[str, Any]
    """By attribute: a `Raw` value, pixels, `Footage`, or a `Location` that is still to be read."""
    place: str
    """For messages."""
    source: str | None = None
    sequence: str | None = None
    """Its sequence's name, if the data gives one."""
    starts: bool = False
    """Whether no window may reach back from it to the sample before."""
    error: SampleError | None = None
    turn: int = 0
    """The number of its sequence in the data, where that is shared out."""


class Data(NamedTuple):
    name: str
    """The sequence of samples that name none."""
    samples: Generator[Stored, None, None]
    remote: bool = False
