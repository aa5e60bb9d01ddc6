"""One start of a job: lay out its hosts, run their programs, and say how they ended."""

import re
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Literal

from local_pipe_emulator.errors import DataError, EmulatorError
from local_pipe_emulator.jobs.folders import Host
from local_pipe_emulator.jobs.logs import HostsLog
from local_pipe_emulator.pipes.faults import GRACE_SECONDS, DeadHost, JobFault, SpotInterruption
from local_pipe_emulator.pipes.scenario import Scenario
from local_pipe_emulator.runners.runner import HostLaunch, HostProgram, Runner, StopRequest

Cause = Literal["completed", "failed", "bad data", "stopped", "out of time", "interrupted"]

_TICK_SECONDS = 0.01
_PEER_GRACE_SECONDS = 15.0
"""After one host has failed, the others are likely to be stuck waiting for it."""


@dataclass
class Attempt:
    scenario: Scenario
    hosts: Sequence[Host]
    faults: list[JobFault]
    """Those yet to happen, of which only the first is armed."""
    stop: StopRequest
    log: HostsLog
    ended: Callable[[], None]
    """Called as soon as no program runs, which is before a container has been cleared away."""
    codes: dict[str, int] = field(default_factory=dict)
    """Exit codes, in the order in which the hosts ended."""
    errors: list[EmulatorError] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._programs: dict[str, HostProgram] = {}
        self._over = threading.Event()
        self._matched: float | None = None

    def run(self, runner: Runner, launches: Iterable[HostLaunch], deadline: float) -> Cause:
        try:
            with self.stop.at_once():
                for host in self.hosts:
                    host.lay_out(runner.seen_as(host.root))
            return "stopped" if self.stop.wanted else self._play(runner, launches, deadline)
        except DataError as error:
            self.errors.append(error)
            return "bad data"
        except KeyboardInterrupt:
            return "stopped"

    def _play(self, runner: Runner, launches: Iterable[HostLaunch], deadline: float) -> Cause:
        with ExitStack() as stack:
            self.log.listeners.append(self._hear)
            stack.callback(self.log.listeners.remove, self._hear)
            stack.callback(self.log.drain)
            for host in self.hosts:  # The FIFOs outlast the programs, which are ended first.
                stack.enter_context(host.feeding(self._data_failed))
            stack.callback(self._over.set)
            for launch in launches:
                program = self._programs[launch.host] = stack.enter_context(runner.start(launch))
                self.log.follow(launch.host, program.output())
            self._armed = time.monotonic()
            while (verdict := self._verdict(deadline)) is None:
                time.sleep(_TICK_SECONDS)
            cause, grace = verdict
            self._end(grace)
            self.ended()
            self.log.drain()  # A container's last lines would go with it.
        return "stopped" if cause == "interrupted" and self.stop.wanted else cause

    def _hear(self, host: str, line: str) -> None:
        for fault in self.faults[:1]:
            if fault.on_log is not None and self._matched is None and re.search(fault.on_log, line):
                self._matched = time.monotonic()

    def _data_failed(self, error: EmulatorError) -> None:
        """Holds the feeder, and so its FIFO, until no program can take the close for an end."""
        self.errors.append(error)
        self._over.wait()

    def _verdict(self, deadline: float) -> tuple[Cause, float] | None:
        running = self._running()
        if self.errors or self.log.errors:
            return "bad data", 0
        if not running and not any(self.codes.values()):
            return "completed", 0
        if self.stop.wanted:
            if running and self.stop.signals:
                self.scenario.notify("stopping the job; press Ctrl-C again to kill it")
            return "stopped", GRACE_SECONDS
        if any(self.codes.values()):
            return "failed", _PEER_GRACE_SECONDS
        if time.monotonic() > deadline:
            self.scenario.notify("stopping the job, which has reached MaxRuntimeInSeconds")
            return "out of time", GRACE_SECONDS
        fault = self._due_fault()
        if isinstance(fault, SpotInterruption):
            self.scenario.notify("spot interruption")
            return "interrupted", fault.grace
        if isinstance(fault, DeadHost):
            self.scenario.notify(f"killing {fault.host}")
            self._programs[fault.host].kill()
        return None

    def _due_fault(self) -> JobFault | None:
        if not self.faults:
            return None
        fault = self.faults[0]
        since = self._armed if fault.on_log is None else self._matched
        if since is None or time.monotonic() < since + (fault.after_seconds or 0):
            return None
        self.scenario.played.add(self.faults.pop(0))
        self._armed, self._matched = time.monotonic(), None
        return fault

    def _end(self, grace: float) -> None:
        deadline = time.monotonic() + grace
        for program in self._running() if grace else ():
            program.terminate()
        while running := self._running():
            # A second signal means that the user will not wait.
            if time.monotonic() >= deadline or self.stop.signals > 1:
                for program in running:
                    program.kill()
            time.sleep(_TICK_SECONDS)

    def _running(self) -> Sequence[HostProgram]:
        for host, program in self._programs.items():
            if host not in self.codes and (code := program.poll()) is not None:
                self.codes[host] = code
        return [program for host, program in self._programs.items() if host not in self.codes]
