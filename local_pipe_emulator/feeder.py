"""Feed one channel of one host: FIFO after FIFO, for as long as someone opens the next."""

import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

from local_pipe_emulator.channels import Channel
from local_pipe_emulator.errors import DataError, EmulatorError
from local_pipe_emulator.faults import LatePipe
from local_pipe_emulator.manifests import Item
from local_pipe_emulator.scenario import Scenario
from local_pipe_emulator.stream import epoch_pieces
from local_pipe_emulator.writing import Ended, Writer

_JOIN_SECONDS = 2.0


class Feeder:
    """`failed` is called before the FIFO closes, as a reader takes that for the epoch's end."""

    def __init__(
        self,
        scenario: Scenario,
        channel: Channel,
        host: str,
        folder: Path,
        failed: Callable[[EmulatorError], None],
    ) -> None:
        self.opened = 0
        self._scenario = scenario
        self._channel = channel
        self._host = host
        self._folder = folder
        self._failed = failed
        self._epoch = 0
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="emulator-feed", daemon=True)

    def start(self) -> None:
        if not self._delays(0):
            self._create(0)
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()
        deadline = time.monotonic() + _JOIN_SECONDS
        while self._thread.is_alive() and time.monotonic() < deadline:
            with suppress(OSError):  # Only a reader can wake a thread that waits in `open`.
                os.close(os.open(self._fifo(self._epoch), os.O_RDONLY | os.O_NONBLOCK))
            self._thread.join(0.005)

    def _run(self) -> None:
        # An early close must be an error here even if the program has restored SIGPIPE.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGPIPE})
        try:
            while not self._stop.is_set() and self._feed(self._epoch):
                self._epoch += 1
        except Exception as error:
            self._fail(error)

    def _feed(self, epoch: int) -> bool:
        if late := self._delays(epoch):
            for fault in late:
                self._scenario.happened(fault)
            if self._stop.wait(max(fault.seconds for fault in late)):
                return False
            self._create(epoch)
        hosts = self._scenario.hosts
        items = self._channel.order(epoch, hosts.index(self._host), len(hosts))
        descriptor = os.open(self._fifo(epoch), os.O_WRONLY)
        try:
            if self._stop.is_set():
                return False
            self.opened += 1
            if not self._delays(epoch + 1):
                self._create(epoch + 1)
            with suppress(Ended):
                self._send(descriptor, epoch, items)
            # A second reader of this epoch should fail at once, not wait for ever.
            self._fifo(epoch).unlink(missing_ok=True)
        except Exception as error:
            self._fail(error)
            return False
        finally:
            os.close(descriptor)
        return True

    def _send(self, descriptor: int, epoch: int, items: Sequence[Item]) -> None:
        faults = self._scenario.pipe_faults(self._channel.name, epoch, self._host)
        writer = Writer(descriptor, faults, self._stop, self._scenario.happened)
        with closing(epoch_pieces(self._channel, items, self._scenario.store)) as pieces:
            for piece in pieces:
                writer.write(piece)
        writer.reach_marks()

    def _fail(self, error: Exception) -> None:
        if self._stop.is_set():
            return
        if not (isinstance(error, DataError) and str(error).startswith("channel ")):
            cause, error = error, DataError(f"channel {self._channel.name!r}: {error}")
            error.__cause__ = cause
        self._failed(error)

    def _delays(self, epoch: int) -> list[LatePipe]:
        faults = self._scenario.pipe_faults(self._channel.name, epoch, self._host)
        return [fault for fault in faults if isinstance(fault, LatePipe)]

    def _fifo(self, epoch: int) -> Path:
        return self._folder / f"{self._channel.name}_{epoch}"

    def _create(self, epoch: int) -> None:
        try:
            os.mkfifo(self._fifo(epoch))
        except OSError as error:
            raise EmulatorError(
                f"cannot make the FIFO {self._fifo(epoch)}: {error.strerror}; "
                "the name must be free, on a file system that has FIFOs"
            ) from error
