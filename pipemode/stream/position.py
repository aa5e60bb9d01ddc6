"""A place in a stream, and the state of one pass over it."""

import threading
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pipemode.errors import ConfigError
from pipemode.stream.drops import Drops
from pipemode.stream.sample import Mark, Sample
from pipemode.stream.threads import worker_count


@dataclass
class Meter:
    """What one epoch has read so far. Each attribute is written by one thread only."""

    bytes_read: int = 0
    samples_read: int = 0
    samples_skipped: int = 0
    samples_filtered: int = 0
    windows_padded: int = 0
    windows_unlabelled: int = 0
    """Those of the runs that were left out for having no known label."""
    samples_cached: int = 0
    """Those of `samples_read` that came from a cache."""
    pipe_seconds: float = 0.0
    """Time for which the reader was blocked because the pipe was absent or empty."""
    starved_seconds: float = 0.0
    """Time for which the stages waited with nothing to decode."""
    encode_seconds: float = 0.0
    """Time for which the stages ran a frozen encoder, which is computing and not input."""


_VERSION = 1
START = Mark(-1, 0)


@dataclass
class History:
    """What a pass learnt by decoding, which a replay needs in order not to decode."""

    first_digest: int | None = None
    skipped: list[int] = field(default_factory=list)
    rewritten: set[str] = field(default_factory=set)
    """Fields whose value some `map` changed."""
    outline: str = ""
    """What a source that can seek noted of the data, by which it need not read it again."""


@dataclass(frozen=True)
class Position:
    """How many of an epoch's elements the consumer has taken, and what they were made from."""

    epoch: int = 0
    consumed: int = 0
    mark: Mark = START
    history: History = field(default_factory=History, compare=False)

    def to_dict(self) -> dict[str, Any]:
        return {
            "version": _VERSION,
            "epoch": self.epoch,
            "consumed": self.consumed,
            "mark": list(self.mark),
            "first_digest": self.history.first_digest if self.consumed else None,
            "skipped": [number for number in self.history.skipped if number <= self.mark.number],
            "rewritten": sorted(self.history.rewritten.copy()),
            **({"outline": self.history.outline} if self.consumed and self.history.outline else {}),
        }

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> "Position":
        try:
            if state["version"] != _VERSION:
                raise ConfigError(
                    f"the stream state has format version {state['version']!r}, and this release "
                    f"reads version {_VERSION}",
                    "upgrade pipemode.",
                )
            history = History(state["first_digest"], [*state["skipped"]], {*state["rewritten"]})
            history.outline = state.get("outline", "")
            return cls(int(state["epoch"]), int(state["consumed"]), Mark(*state["mark"]), history)
        except (KeyError, TypeError) as error:
            raise ConfigError(f"this is not a result of state_dict() ({error!r}).") from None


@dataclass
class Pass:
    """One pass over an epoch, as its stages see it."""

    epoch: int
    stop: threading.Event
    meter: Meter
    history: History = field(default_factory=History)
    replayed: int = -1
    """Stored samples up to this number were consumed before a restart: defer all work on them."""
    peeking: bool = False
    """Only the first element is wanted."""
    threads: bool = True
    """Without them, decoding and functions run on the reader's thread, and nothing reads ahead."""
    drops: Drops | None = None
    """Takes the bad and filtered samples, where the reader wants to hear of them."""
    host: int = 0
    unchanged: bool = False
    """Whether the source has found, without reading them, the replayed samples to be as saved."""
    replayed_digest: int = 0
    """The checksum of those samples."""
    first_dealt: int | None = None
    """The number from which on the samples are clips that were dealt to this share alone."""
    in_segments: bool = False
    """Whether sequences come in segments, which need not follow one another."""
    lanes: int = 1
    """How many recordings are read side by side."""
    busy_lanes: int = 1
    """How many of them hold a recording now."""
    parted: bool = False
    """Whether a chapter has come without the one before it."""

    @cached_property
    def cores(self) -> threading.Semaphore:
        """Lanes take turns at these, so that a video's decoder stays in its core's cache."""
        return threading.Semaphore(worker_count())

    def lane_of(self, sample: Sample) -> int:
        return abs(sample.segment) % self.lanes

    def seed(self, seed: int, number: int) -> tuple[int, ...]:
        """What seeds the random numbers of this pass's element `number`, on this host."""
        return (seed, self.epoch, number, self.host) if self.host else (seed, self.epoch, number)

    def starts_with(self, digest: int) -> None:
        """If this is not the order that was saved, the replay is off before it began."""
        if digest != self.history.first_digest:
            self.replayed = -1
            self.history.skipped.clear()
            self.history.first_digest = digest
