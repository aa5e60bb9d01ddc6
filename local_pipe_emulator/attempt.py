"""Watch the hosts' programs from one start to their end, and say how it ended."""

import re
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from local_pipe_emulator.errors import EmulatorError
from local_pipe_emulator.faults import GRACE_SECONDS, DeadHost, JobFault, SpotInterruption
from local_pipe_emulator.logs import Console
from local_pipe_emulator.runner import Program
from local_pipe_emulator.scenario import Scenario
from local_pipe_emulator.stopping import Stop

Cause = Literal["completed", "failed", "bad data", "stopped", "out of time", "interrupted"]

_TICK_SECONDS = 0.01
_PEER_GRACE_SECONDS = 15.0
"""After one host has failed, the others are likely to be stuck waiting for it."""


@dataclass
class Ending:
    cause: Cause
    codes: dict[str, int] = field(default_factory=dict)
    """Exit codes, in the order in which the hosts ended."""
    error: EmulatorError | None = None


class Attempt:
    """`faults` are those yet to happen, of which only the first is armed."""

    def __init__(
        self, scenario: Scenario, faults: list[JobFault], stop: Stop, console: Console
    ) -> None:
        self.programs: dict[str, Program] = {}
        self.over = threading.Event()
        """Set once no program is running."""
        self._scenario = scenario
        self._faults = faults
        self._stop = stop
        self._console = console
        self._errors: list[EmulatorError] = []
        self._codes: dict[str, int] = {}
        self._armed = time.monotonic()
        self._matched: float | None = None

    def hear(self, host: str, line: str) -> None:
        for fault in self._faults[:1]:
            if fault.on_log is not None and self._matched is None and re.search(fault.on_log, line):
                self._matched = time.monotonic()

    def data_failed(self, error: EmulatorError) -> None:
        """Holds the feeder, and so its FIFO, until no program can take the close for an end."""
        self._errors.append(error)
        self.over.wait()

    def watch(self, deadline: float) -> Ending:
        self._armed = time.monotonic()
        while (verdict := self._verdict(deadline)) is None:
            time.sleep(_TICK_SECONDS)
        cause, grace = verdict
        self._end(grace)
        if cause == "interrupted" and self._stop.wanted:
            cause = "stopped"
        return Ending(cause, self._codes, self._errors[0] if self._errors else None)

    def _verdict(self, deadline: float) -> tuple[Cause, float] | None:
        running = self._running()
        if self._errors or self._console.errors:
            return "bad data", 0
        if not running and not any(self._codes.values()):
            return "completed", 0
        if self._stop.wanted:
            if running and self._stop.signalled:
                self._scenario.notify("stopping the job; press Ctrl-C again to kill it")
            return "stopped", GRACE_SECONDS
        if any(self._codes.values()):
            return "failed", _PEER_GRACE_SECONDS
        if time.monotonic() > deadline:
            self._scenario.notify("stopping the job, which has reached MaxRuntimeInSeconds")
            return "out of time", GRACE_SECONDS
        fault = self._due_fault()
        if isinstance(fault, SpotInterruption):
            self._scenario.notify("spot interruption")
            return "interrupted", fault.grace
        if isinstance(fault, DeadHost):
            self._scenario.notify(f"killing {fault.host}")
            self.programs[fault.host].kill()
        return None

    def _due_fault(self) -> JobFault | None:
        if not self._faults:
            return None
        fault = self._faults[0]
        since = self._armed if fault.on_log is None else self._matched
        if since is None or time.monotonic() < since + (fault.after_seconds or 0):
            return None
        self._scenario.happened(self._faults.pop(0))
        self._armed, self._matched = time.monotonic(), None
        return fault

    def _end(self, grace: float) -> None:
        deadline = time.monotonic() + grace
        for program in self._running() if grace else ():
            program.terminate()
        while running := self._running():
            if time.monotonic() >= deadline or self._stop.forced:
                for program in running:
                    program.kill()
            time.sleep(_TICK_SECONDS)

    def _running(self) -> Sequence[Program]:
        for host, program in self.programs.items():
            if host not in self._codes and (code := program.poll()) is not None:
                self._codes[host] = code
        return [program for host, program in self.programs.items() if host not in self._codes]
