"""Things that can be made to go wrong, to test how a job copes."""

import dataclasses
import math
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from local_pipe_emulator.errors import EmulatorError, located

GRACE_SECONDS = 120.0


@dataclass(frozen=True)
class Fault:
    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            numeric = name not in _TEXT_KEYS and value is not None
            if numeric and not (isinstance(value, int | float) and 0 <= value < math.inf):
                raise EmulatorError(f"{name} must be a number, 0 or more", place=str(self))


@dataclass(frozen=True)
class PipeFault(Fault):
    """Applies to every FIFO of `channel`, unless `epoch` or `host` narrows it."""

    channel: str
    _: KW_ONLY
    epoch: int | None = None
    host: str | None = None

    def applies(self, channel: str, epoch: int, host: str) -> bool:
        return channel == self.channel and self.epoch in (None, epoch) and self.host in (None, host)


@dataclass(frozen=True)
class SlowPipe(PipeFault):
    """Data arrives no faster than this."""

    bytes_per_second: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.bytes_per_second:
            raise EmulatorError("a pipe that sends nothing is a StalledPipe", place=str(self))


@dataclass(frozen=True)
class StalledPipe(PipeFault):
    """The pipe stays open but silent after `after_bytes`, for `seconds` or for ever."""

    after_bytes: int = 0
    seconds: float | None = None


@dataclass(frozen=True)
class LatePipe(PipeFault):
    """The FIFO appears `seconds` after the last one has closed, or after the start."""

    seconds: float


@dataclass(frozen=True)
class CutPipe(PipeFault):
    """The pipe closes after `after_bytes`, as if that were the end."""

    after_bytes: int


@dataclass(frozen=True, kw_only=True)
class JobFault(Fault):
    """Happens once: `after_seconds` from a start, or from the first log line matching `on_log`."""

    after_seconds: float | None = None
    on_log: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.after_seconds is None and self.on_log is None:
            raise EmulatorError("say when, with after_seconds or on_log", place=str(self))
        try:
            re.compile(self.on_log or "")
        except re.error as error:
            raise EmulatorError(
                f"on_log is not a regular expression: {error}", place=str(self)
            ) from None


@dataclass(frozen=True, kw_only=True)
class SpotInterruption(JobFault):
    """Every host gets SIGTERM, and SIGKILL after `grace` seconds; then the job starts afresh.

    Only the checkpoints survive. With `grace=0` there is no warning.
    """

    grace: float = GRACE_SECONDS


@dataclass(frozen=True)
class DeadHost(JobFault):
    """One host gets SIGKILL."""

    host: str


@dataclass(frozen=True)
class LostWrites(Fault):
    """What changed in the checkpoint folder in the last `seconds` before the hosts end is undone.

    The service syncs that folder only while the job runs.
    """

    seconds: float = 5.0


@dataclass(frozen=True)
class NoCapacity(Fault):
    """A spot job never gets an instance. It ends at once, as if it had waited its time."""


@dataclass(frozen=True)
class WholeKeys(Fault):
    """File mode puts a ManifestFile's S3 objects under their whole keys.

    Otherwise they are at their paths from its prefix. AWS does not say which of the two it does.
    """


_TEXT_KEYS = ("channel", "host", "on_log")
_KINDS: dict[str, type[Fault]] = {
    "slow": SlowPipe,
    "stall": StalledPipe,
    "late": LatePipe,
    "cut": CutPipe,
    "spot": SpotInterruption,
    "dead": DeadHost,
    "lost": LostWrites,
    "unavailable": NoCapacity,
    "whole-keys": WholeKeys,
}


def parse_fault(text: str) -> Fault:
    """Read the command-line form, such as `cut:channel=train,after_bytes=1000,epoch=1`."""
    name, _, settings = text.partition(":")
    with located(f"fault {text!r}"):
        if name not in _KINDS:
            raise EmulatorError(remedy=f"start with one of {', '.join(_KINDS)}, and a colon")
        fields = {field.name: field for field in dataclasses.fields(_KINDS[name])}
        values: dict[str, Any] = {}
        for setting in filter(None, re.split(r",\s*(?=\w+=)", settings)):
            key, equals, value = setting.partition("=")
            if not equals or key not in fields:
                pairs = f"give KEY=VALUE pairs from {', '.join(fields)}"
                raise EmulatorError(remedy=pairs if fields else f"write just {name}")
            try:
                whole = key in ("epoch", "after_bytes")
                values[key] = value if key in _TEXT_KEYS else int(value) if whole else float(value)
            except ValueError:
                raise EmulatorError(f"{key} must be a number, not {value!r}") from None
        for key, field in fields.items():
            if key not in values and field.default is dataclasses.MISSING:
                raise EmulatorError(f"{key} is required")
    return _KINDS[name](**values)


def check_faults(faults: Sequence[Fault], pipes: Sequence[str], hosts: Sequence[str]) -> None:
    """Refuse a fault that could never happen: a test would pass without having met it."""
    for fault in faults:
        if not isinstance(fault, tuple(_KINDS.values())):
            raise EmulatorError(
                f"{fault!r} is not a fault", "use one such as CutPipe, or parse_fault"
            )
        if isinstance(fault, PipeFault) and fault.channel not in pipes:
            raise EmulatorError(
                f"the Pipe channels are {', '.join(pipes) or 'none'}", place=str(fault)
            )
        if getattr(fault, "host", None) not in (None, *hosts):
            raise EmulatorError(f"the hosts are {', '.join(hosts)}", place=str(fault))
