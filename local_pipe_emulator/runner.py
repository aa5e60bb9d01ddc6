"""What the emulator asks of a runner: start one host's program, and report on it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from local_pipe_emulator.janitor import Janitor
from local_pipe_emulator.manifests import Notify
from local_pipe_emulator.stopping import Stop
from local_pipe_emulator.validation import Request

OPT_ML = "/opt/ml"


@dataclass(frozen=True)
class Launch:
    request: Request
    host: str
    hosts: Sequence[str]
    root: Path
    env: Mapping[str, str]
    shared: Mapping[str, Path]
    """Folders that outlast the host, by their paths on SageMaker."""
    read_only: Sequence[Path]
    janitor: Janitor
    notify: Notify
    stop: Stop


class Program(Protocol):
    def output(self) -> Iterator[bytes]:
        """Standard output and error as they come, until the program has ended."""

    def poll(self) -> int | None:
        """The exit code, as a shell gives it, or None while the program runs."""

    def terminate(self) -> None: ...

    def kill(self) -> None: ...


class Runner(Protocol):
    def seen_as(self, root: Path) -> str:
        """The path at which the program finds `root`."""

    def start(self, launch: Launch) -> AbstractContextManager[Program]:
        """Run the program during the block, and leave nothing of it afterwards."""
