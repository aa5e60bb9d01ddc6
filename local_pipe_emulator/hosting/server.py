"""Start a model's server as SageMaker does, wait until it answers, and call it."""

import http.client
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

from local_pipe_emulator.errors import EmulatorError
from local_pipe_emulator.jobs.logs import Log, lines
from local_pipe_emulator.jobs.scratch import Scratch
from local_pipe_emulator.runners.janitor import Janitor
from local_pipe_emulator.runners.relay import Address, connect
from local_pipe_emulator.runners.runner import HostProgram, Runner, ServerLaunch

STARTUP_SECONDS = 8 * 60
PING_SECONDS = 2
GRACE_SECONDS = 30
_TICK_SECONDS = 0.05


@dataclass(frozen=True)
class Container:
    name: str
    image: str
    fetch_model: Callable[[Path], object]
    """Fills the folder that becomes /opt/ml/model."""
    env: Mapping[str, str] = field(default_factory=dict)
    isolated: bool = False
    startup_seconds: float = STARTUP_SECONDS


class ServerReply(NamedTuple):
    status: int
    """0 if there was none. The body then says why."""
    body: bytes
    headers: Mapping[str, str] = {}
    """By their names in lower case."""

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def text(self) -> str:
        return self.body[:2048].decode(errors="replace")


_TIMED_OUT = b"Your invocation timed out while waiting for a response from container primary."


@dataclass(frozen=True)
class Server:
    program: HostProgram
    address: Address

    def get(self, path: str) -> ServerReply:
        return self._call("GET", path, None, {}, PING_SECONDS)

    def invoke(
        self, body: bytes | IO[bytes], headers: Mapping[str, str], seconds: float
    ) -> ServerReply:
        """A file is sent in chunks, unless `headers` has its Content-Length."""
        return self._call("POST", "/invocations", body, headers, seconds)

    def _call(
        self,
        method: str,
        path: str,
        body: bytes | IO[bytes] | None,
        headers: Mapping[str, str],
        seconds: float,
    ) -> ServerReply:
        connection = http.client.HTTPConnection("localhost", blocksize=1 << 18)
        late = threading.Event()
        try:
            connection.sock = connect(self.address)
            with closing(connection), _cut_after(seconds, connection.sock, late):
                with suppress(ConnectionError):  # It may have answered before the body's end.
                    connection.request(method, path, body, dict(headers))
                with connection.getresponse() as response:
                    named = {name.lower(): value for name, value in response.getheaders()}
                    answer = ServerReply(response.status, response.read(), named)
        except (OSError, http.client.HTTPException) as error:
            answer = ServerReply(
                0, f"could not get a response from the container ({error})".encode()
            )
        return ServerReply(0, _TIMED_OUT) if late.is_set() else answer


@contextmanager
def _cut_after(seconds: float, connection: socket.socket, late: threading.Event) -> Iterator[None]:
    """A socket's own timeout would start again with every byte."""

    def cut() -> None:
        late.set()
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)

    timer = threading.Timer(seconds, cut)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


@contextmanager
def serving(
    container: Container, runner: Runner, log: Log, stop: threading.Event
) -> Iterator[Server]:
    """Yields once /ping has answered 200. Nothing of the server outlasts the block."""
    with ExitStack() as stack:
        janitor = stack.enter_context(closing(Janitor()))
        root = stack.enter_context(janitor.removing(stack.enter_context(Scratch())))
        (root / "model").mkdir()
        container.fetch_model(root / "model")
        launch = ServerLaunch(
            container.name,
            container.image,
            root,
            {**container.env, "LOCAL_PIPE_EMULATOR": "1"},
            container.isolated,
            janitor,
            lambda news: log(f"emulator: {news}"),
        )
        server = Server(*stack.enter_context(runner.start_server(launch)))
        output = server.program.output()
        follower = threading.Thread(target=_follow, args=(output, log), daemon=True)
        follower.start()
        stack.callback(follower.join, 5)
        stack.callback(server.program.kill)
        _await_ping(server, container.startup_seconds, stop)
        stack.callback(_let_end, server.program)
        yield server


def _follow(output: Iterable[bytes], log: Log) -> None:
    for line in lines(output):
        if line:  # CloudWatch has no empty events.
            log(line)


def _await_ping(server: Server, seconds: float, stop: threading.Event) -> None:
    deadline = time.monotonic() + seconds
    while (answer := server.get("/ping")).status != 200:
        if (code := server.program.poll()) is not None:
            why = f"it exited with code {code}"
        elif time.monotonic() > deadline:
            why = f"after {seconds:g} s, /ping gave {answer.status or 'no answer'}"
        elif stop.wait(_TICK_SECONDS):
            why = "it was stopped"
        else:
            continue
        raise EmulatorError(
            f"the container did not pass the ping health check: {why}", "see its log"
        )


def _let_end(program: HostProgram) -> None:
    program.terminate()
    deadline = time.monotonic() + GRACE_SECONDS
    while program.poll() is None and time.monotonic() < deadline:
        time.sleep(_TICK_SECONDS)
