"""The dealer's side of its connections: which ranks exist, and who waits for elements."""

import selectors
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pipemode.adapters.torch.messages import Connection, Failed, Join, Present, listen
from pipemode.adapters.torch.ranks import WAIT_SECONDS, Ranks
from pipemode.errors import PipeModeError, StreamError


@dataclass(eq=False)
class ReaderConnection:
    """One iteration in one process: a rank itself, or a worker of its `DataLoader`."""

    connection: Connection
    rank: int
    worker: int
    workers: int
    asked: int = 0
    """How many times it has wanted an element."""
    left: bool = False


class Readers:
    """`answer` gives the reply to a request, or raises the error that is sent in its place."""

    def __init__(self, name: str, ranks: Ranks, answer: Callable[[Any], Any]) -> None:
        self._ranks, self._answer = ranks, answer
        self._listener = listen(name)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self.waiting: list[ReaderConnection] = []
        """Those that have joined the next iteration."""
        self.lost: PipeModeError | None = None
        """Set once a rank can take part in no further iteration."""

    def attend(self, timeout: float) -> None:
        """Take in what has happened on any connection, waiting up to `timeout` for something."""
        for key, _ in self._selector.select(timeout):
            if key.fileobj is self._listener:
                with suppress(OSError):  # Whoever it was has gone again.
                    self._greet(Connection(self._listener.accept()[0]))
            elif isinstance(key.data, ReaderConnection):
                self._hear(key.data)
            else:
                self._drop(key.fileobj)
                cause = f"{self._ranks.name(key.data)} has died, or no longer has this dataset"
                self.lost = self.lost or StreamError(cause, "see its log")

    def late_rank(self) -> int | None:
        """A rank whose readers have not all joined the next iteration."""
        for rank in range(self._ranks.count):
            joined = [reader for reader in self.waiting if reader.rank == rank]
            if not joined or len(joined) < joined[0].workers:
                return rank
        return None

    def send(self, reader: ReaderConnection, message: Any) -> None:
        try:
            reader.connection.send(message)
        except OSError:
            self._leave(reader)

    def dismiss(self, reader: ReaderConnection, ending: Any) -> None:
        self.send(reader, ending)
        self._leave(reader)

    def close(self) -> None:
        for key in list(self._selector.get_map().values()):
            self._drop(key.fileobj)
        self._selector.close()

    def _greet(self, connection: Connection) -> None:
        connection.socket.settimeout(WAIT_SECONDS)
        request = connection.receive()
        try:
            reply = self._answer(request)
        except PipeModeError as error:
            reply = Failed.of(error)
            if isinstance(request, Present):
                self.lost = error
        connection.send(reply)
        if isinstance(request, Join):
            self._seat(ReaderConnection(connection, *request))
        elif isinstance(request, Present):
            self._selector.register(connection, selectors.EVENT_READ, request.rank)
        else:
            connection.close()

    def _seat(self, new: ReaderConnection) -> None:
        for old in [reader for reader in self.waiting if reader.rank == new.rank]:
            if old.worker == new.worker or old.workers != new.workers:
                self.dismiss(old, Failed(superseded(self._ranks.name(new.rank))))
        self.waiting.append(new)
        self._selector.register(new.connection, selectors.EVENT_READ, new)

    def _hear(self, reader: ReaderConnection) -> None:
        asks = b""
        with suppress(OSError):
            asks = reader.connection.socket.recv(4096)
        reader.asked += len(asks)
        if not asks:
            self._leave(reader)

    def _leave(self, reader: ReaderConnection) -> None:
        if reader.left:
            return
        reader.left = True
        self._drop(reader.connection)
        if reader in self.waiting:
            self.waiting.remove(reader)

    def _drop(self, connection: Any) -> None:
        self._selector.unregister(connection)
        connection.close()


def superseded(rank: str) -> StreamError:
    return StreamError(
        f"{rank} began another iteration of the dataset, which ends this one",
        "use one iterator at a time, and leave a loop at the same step on every rank",
    )
