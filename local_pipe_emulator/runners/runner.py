"""What the emulator asks of a runner: start one host's program, and report on it."""

import signal
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from local_pipe_emulator.errors import Notify
from local_pipe_emulator.pipes.scenario import Scenario
from local_pipe_emulator.runners.janitor import Janitor
from local_pipe_emulator.runners.relay import Address

OPT_ML = "/opt/ml"


class StopRequest:
    """Requests to stop a job: Ctrl-C, SIGTERM, or another thread's event."""

    def __init__(self, event: threading.Event | None = None) -> None:
        self._event = event or threading.Event()
        self.signals = 0
        self._at_once = False

    @property
    def wanted(self) -> bool:
        return self.signals > 0 or self._event.is_set()

    @contextmanager
    def on_signals(self) -> Iterator[None]:
        """Only the main thread can take signals; elsewhere this does nothing."""
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                    # An ignored hang-up means nohup.
                    if not (number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN):
                        previous = signal.signal(number, self._handle)
                        stack.callback(signal.signal, number, previous or signal.SIG_DFL)
            yield

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """For work that has nothing to save: a signal raises KeyboardInterrupt."""
        self._at_once = True
        try:
            yield
        finally:
            self._at_once = False

    def _handle(self, *_: object) -> None:
        self.signals += 1
        if self._at_once:
            self._at_once = False
            raise KeyboardInterrupt


@dataclass(frozen=True)
class HostLaunch:
    scenario: Scenario
    host: str
    root: Path
    env: Mapping[str, str]
    shared: Mapping[str, Path]
    """Folders that outlast the host, by their paths on SageMaker."""
    read_only: Sequence[Path]
    janitor: Janitor
    stop: StopRequest


@dataclass(frozen=True)
class ServerLaunch:
    name: str
    image: str
    root: Path
    """Stands for /opt/ml, and holds the folder `model`."""
    env: Mapping[str, str]
    isolated: bool
    janitor: Janitor
    notify: Notify


class HostProgram(Protocol):
    def output(self) -> Iterator[bytes]:
        """Standard output and error as they come, until the program has ended."""

    def poll(self) -> int | None:
        """The exit code, as a shell gives it, or None while the program runs."""

    def terminate(self) -> None: ...

    def kill(self) -> None: ...


class Runner(Protocol):
    def seen_as(self, root: Path) -> str:
        """The path at which the program finds `root`."""

    def start(self, launch: HostLaunch) -> AbstractContextManager[HostProgram]:
        """Run the program during the block, and leave nothing of it afterwards."""

    def start_server(
        self, launch: ServerLaunch
    ) -> AbstractContextManager[tuple[HostProgram, Address]]:
        """The same for the program's `serve`. Only this machine can reach the address."""
