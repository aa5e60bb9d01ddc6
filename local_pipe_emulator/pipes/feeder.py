"""Feed one channel of one host: FIFO after FIFO, for as long as someone opens the next."""

import fcntl
import math
import os
import select
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from local_pipe_emulator.errors import DataError, EmulatorError
from local_pipe_emulator.pipes.channels import InputChannel
from local_pipe_emulator.pipes.epochs import epoch_pieces
from local_pipe_emulator.pipes.faults import (
    CutPipe,
    Fault,
    LatePipe,
    PipeFault,
    SlowPipe,
    StalledPipe,
)
from local_pipe_emulator.pipes.scenario import Scenario
from local_pipe_emulator.stores.fetching import Piece, Span, shrank

PIPE_BYTES = 1 << 20
_TICK_SECONDS = 0.05
_JOIN_SECONDS = 2.0


class EpochEnded(Exception):
    """The epoch is over early: the reader left, the pipe was cut, or the emulator is stopping."""


class Writer:
    """Writes to an open FIFO, with its faults, and never blocks for longer than a tick."""

    def __init__(
        self,
        descriptor: int,
        faults: Sequence[PipeFault],
        stop: threading.Event,
        played: set[Fault],
    ) -> None:
        os.set_blocking(descriptor, False)
        # The default of 64 kB makes reader and writer take turns far more often.
        with suppress(OSError, AttributeError):
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        self._descriptor = descriptor
        self._stop = stop
        self._played = played
        self._sent = 0
        marks = [fault for fault in faults if isinstance(fault, StalledPipe | CutPipe)]
        self._marks = sorted(marks, key=lambda fault: fault.after_bytes)
        slow = [fault for fault in faults if isinstance(fault, SlowPipe)]
        self._rate = min((fault.bytes_per_second for fault in slow), default=None)
        played.update(slow)

    def write(self, piece: Piece) -> None:
        if not isinstance(piece, Span):
            view = memoryview(piece)
            self._send(len(view), lambda at, n: os.write(self._descriptor, view[at : at + n]))
        elif sys.platform == "linux":
            source, start, size = piece
            self._send(size, lambda at, n: os.sendfile(self._descriptor, source, start + at, n))
        else:
            for chunk in piece.chunks():
                self.write(chunk)

    def reach_marks(self) -> None:
        while self._marks and self._marks[0].after_bytes <= self._sent:
            fault = self._marks.pop(0)
            self._played.add(fault)
            if isinstance(fault, CutPipe):
                raise EpochEnded
            self._pause(math.inf if fault.seconds is None else fault.seconds)

    def _send(self, size: int, send: Callable[[int, int], int]) -> None:
        done = 0
        while done < size:
            if self._stop.is_set():
                raise EpochEnded
            self.reach_marks()
            count = min(size - done, PIPE_BYTES)
            if self._marks:
                count = min(count, int(self._marks[0].after_bytes - self._sent) or 1)
            if self._rate:
                count = min(count, math.ceil(self._rate * _TICK_SECONDS))
            try:
                sent = send(done, count)
            except BlockingIOError:
                self._poll(select.POLLOUT, _TICK_SECONDS)
                continue
            except BrokenPipeError:
                raise EpochEnded from None
            if not sent:
                raise shrank()
            done += sent
            self._sent += sent
            if self._rate:
                self._pause(sent / self._rate)

    def _pause(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            # With no events asked for, poll reports only that the reader has gone.
            if self._poll(0, min(left, _TICK_SECONDS)) or self._stop.is_set():
                raise EpochEnded

    def _poll(self, events: int, seconds: float) -> bool:
        poller = select.poll()
        poller.register(self._descriptor, events)
        return bool(poller.poll(seconds * 1000))


@dataclass
class PipeFeeder:
    """`failed` is called before the FIFO closes, as a reader takes that for the epoch's end."""

    scenario: Scenario
    channel: InputChannel
    host: str
    folder: Path
    failed: Callable[[EmulatorError], None]

    def __enter__(self) -> None:
        self._epoch = 0
        self._stop = threading.Event()
        self.scenario.fifos_opened[self.host].setdefault(self.channel.name, 0)
        if not self._delays(0):
            self._create(0)
        self._thread = threading.Thread(target=self._run, name="emulator-feed", daemon=True)
        self._thread.start()

    def __exit__(self, *_: object) -> None:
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
            self.scenario.played.update(late)
            if self._stop.wait(max(fault.seconds for fault in late)):
                return False
            self._create(epoch)
        hosts = self.scenario.hosts
        order = self.channel.order(epoch, hosts.index(self.host), len(hosts))
        descriptor = os.open(self._fifo(epoch), os.O_WRONLY)
        try:
            if self._stop.is_set():
                return False
            self.scenario.fifos_opened[self.host][self.channel.name] += 1
            if not self._delays(epoch + 1):
                self._create(epoch + 1)
            with suppress(EpochEnded):
                self._send(descriptor, epoch, order)
            # A second reader of this epoch should fail at once, not wait for ever.
            self._fifo(epoch).unlink(missing_ok=True)
        except Exception as error:
            self._fail(error)
            return False
        finally:
            os.close(descriptor)
        return True

    def _send(self, descriptor: int, epoch: int, order: Sequence[int]) -> None:
        writer = Writer(descriptor, self._faults(epoch), self._stop, self.scenario.played)
        with closing(epoch_pieces(self.channel, order, self.scenario.store)) as pieces:
            for piece in pieces:
                writer.write(piece)
        writer.reach_marks()

    def _fail(self, error: Exception) -> None:
        if self._stop.is_set():
            return
        if not isinstance(error, EmulatorError):
            cause, error = error, DataError(error)
            error.__cause__ = cause
        self.failed(error.at(self.channel.place))

    def _faults(self, epoch: int) -> list[PipeFault]:
        faults = (fault for fault in self.scenario.faults if isinstance(fault, PipeFault))
        return [fault for fault in faults if fault.applies(self.channel.name, epoch, self.host)]

    def _delays(self, epoch: int) -> list[LatePipe]:
        return [fault for fault in self._faults(epoch) if isinstance(fault, LatePipe)]

    def _fifo(self, epoch: int) -> Path:
        return self.folder / f"{self.channel.name}_{epoch}"

    def _create(self, epoch: int) -> None:
        try:
            os.mkfifo(self._fifo(epoch))
        except OSError as error:
            raise EmulatorError(
                f"cannot make the FIFO {self._fifo(epoch)}: {error.strerror}",
                "the name must be free, on a file system that has FIFOs",
            ) from error
