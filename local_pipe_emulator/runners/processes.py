"""Run a job as a process on this machine."""

import os
import select
import signal
import socket
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from local_pipe_emulator.errors import EmulatorError
from local_pipe_emulator.runners.janitor import Janitor, kill_group
from local_pipe_emulator.runners.relay import Address
from local_pipe_emulator.runners.runner import OPT_ML, HostLaunch, HostProgram, ServerLaunch


class ProcessRunner:
    """Runs `command` once for each host, with no shell. `SAGEMAKER_BASE_DIR` is its /opt/ml.

    It has the caller's environment, then the request's, then `env`. To host a model, it is run
    with `serve` in the place of a last argument `train`, or else after its arguments.
    """

    def __init__(
        self,
        command: Sequence[str | os.PathLike[str]],
        env: Mapping[str, str] | None = None,
        *,
        cwd: str | os.PathLike[str] | None = None,
    ) -> None:
        if isinstance(command, str) or not command:
            raise EmulatorError(f"the command must be a list of arguments, not {command!r}")
        self._command = [os.fspath(argument) for argument in command]
        self._env = dict(env or {})
        self._cwd = cwd

    def seen_as(self, root: Path) -> str:
        return str(root)

    @contextmanager
    def start(self, launch: HostLaunch) -> Iterator[HostProgram]:
        _link_shared(launch)
        with self._running(self._command, launch.root, launch.env, launch.janitor) as program:
            yield program

    @contextmanager
    def start_server(self, launch: ServerLaunch) -> Iterator[tuple[HostProgram, Address]]:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        where = {"SAGEMAKER_BIND_TO_PORT": str(port), "LOCAL_PIPE_BIND_HOST": "127.0.0.1"}
        command = [
            *(self._command[:-1] if self._command[-1] == "train" else self._command),
            "serve",
        ]
        with self._running(
            command, launch.root, {**launch.env, **where}, launch.janitor
        ) as program:
            yield program, port

    @contextmanager
    def _running(
        self, command: Sequence[str], root: Path, given: Mapping[str, str], janitor: Janitor
    ) -> Iterator[HostProgram]:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("LOCAL_PIPE_")}
        env = {"PYTHONUNBUFFERED": "1", **inherited, **given, **self._env}
        try:
            process = subprocess.Popen(
                command,
                env={**env, "SAGEMAKER_BASE_DIR": str(root)},
                cwd=self._cwd,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # Ctrl-C is ours to turn into SIGTERM.
            )
        except (OSError, ValueError) as error:
            raise EmulatorError(f"cannot run {command[0]!r}: {error}") from error
        program = _Process(process)
        with janitor.guarding("group", process.pid):
            try:
                yield program
            finally:
                program.kill()
                process.wait()


class _Process:
    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        self._process = process
        self._gone = threading.Event()

    def output(self) -> Iterator[bytes]:
        assert self._process.stdout is not None
        with self._process.stdout as pipe:
            poller = select.poll()
            poller.register(pipe, select.POLLIN)
            while True:
                gone = self._gone.is_set()  # A daemon that it started may hold the pipe open.
                if poller.poll(0 if gone else 50):
                    if not (data := os.read(pipe.fileno(), 1 << 16)):
                        return
                    yield data
                elif gone:
                    return

    def poll(self) -> int | None:
        code = self._process.poll()
        if code is None:
            return None
        self.kill()  # In a container, children end with the first process.
        return code if code >= 0 else 128 - code

    def terminate(self) -> None:
        # As on the service, only the first process is told.
        self._process.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        if not self._gone.is_set():
            kill_group(self._process.pid)
            self._gone.set()


def _link_shared(launch: HostLaunch) -> None:
    for path, folder in launch.shared.items():
        if not PurePosixPath(path).is_relative_to(OPT_ML) or ".." in PurePosixPath(path).parts:
            raise EmulatorError(
                f"a process cannot be given LocalPath {path}", f"use one below {OPT_ML}, or Docker"
            )
        link = launch.root / PurePosixPath(path).relative_to(OPT_ML)
        if link.exists():
            raise EmulatorError(f"LocalPath {path} is already in use", "choose a folder of its own")
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(folder)
