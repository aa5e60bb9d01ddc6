"""Requests to stop a job: Ctrl-C, SIGTERM, or another thread."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Stop:
    def __init__(self, event: threading.Event | None = None) -> None:
        self._event = event or threading.Event()
        self._signals = 0
        self._at_once = False

    @property
    def wanted(self) -> bool:
        return self.signalled or self._event.is_set()

    @property
    def signalled(self) -> bool:
        return self._signals > 0

    @property
    def forced(self) -> bool:
        """A second signal means that the user will not wait."""
        return self._signals > 1

    @contextmanager
    def on_signals(self) -> Iterator[None]:
        """Only the main thread can take signals; elsewhere this does nothing."""
        previous = {}
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                # An ignored hang-up means nohup.
                if not (number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN):
                    previous[number] = signal.signal(number, self._handle)
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """For work that has nothing to save: a signal raises KeyboardInterrupt."""
        self._at_once = True
        try:
            yield
        finally:
            self._at_once = False

    def _handle(self, *_: object) -> None:
        self._signals += 1
        if self._at_once:
            self._at_once = False
            raise KeyboardInterrupt
