"""Write to an open FIFO, with its faults, and never block for longer than a tick."""

import fcntl
import math
import os
import select
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from local_pipe_emulator.faults import CutPipe, Fault, PipeFault, SlowPipe, StalledPipe
from local_pipe_emulator.fetching import Piece, Span, shrank

PIPE_BYTES = 1 << 20
_TICK_SECONDS = 0.05


class Ended(Exception):
    """The epoch is over early: the reader left, the pipe was cut, or the emulator is stopping."""


class Writer:
    def __init__(
        self,
        descriptor: int,
        faults: Sequence[PipeFault],
        stop: threading.Event,
        happened: Callable[[Fault], None],
    ) -> None:
        os.set_blocking(descriptor, False)
        # The default of 64 kB makes reader and writer take turns far more often.
        with suppress(OSError, AttributeError):
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        self._descriptor = descriptor
        self._stop = stop
        self._happened = happened
        self._sent = 0
        marks = [fault for fault in faults if isinstance(fault, StalledPipe | CutPipe)]
        self._marks = sorted(marks, key=lambda fault: fault.after_bytes)
        slow = [fault for fault in faults if isinstance(fault, SlowPipe)]
        self._rate = min((fault.bytes_per_second for fault in slow), default=None)
        for fault in slow:
            happened(fault)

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
            self._happened(fault)
            if isinstance(fault, CutPipe):
                raise Ended
            self._pause(math.inf if fault.seconds is None else fault.seconds)

    def _send(self, size: int, send: Callable[[int, int], int]) -> None:
        done = 0
        while done < size:
            if self._stop.is_set():
                raise Ended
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
                raise Ended from None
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
                raise Ended

    def _poll(self, events: int, seconds: float) -> bool:
        poller = select.poll()
        poller.register(self._descriptor, events)
        return bool(poller.poll(seconds * 1000))
