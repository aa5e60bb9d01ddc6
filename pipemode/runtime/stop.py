"""SIGTERM and Ctrl-C, as a request to stop."""

import signal
import threading
import time
from collections.abc import Callable

from pipemode.errors import Stopped

STOPPED = 128 + signal.SIGTERM
"""The exit code after a stop. Exit code 0 would tell SageMaker that the job had completed."""


class StopSignal:
    """Sets `event` on either signal. Make it on the main thread."""

    def __init__(self) -> None:
        self.requested = False
        self._at: float | None = None
        self.event = threading.Event()
        self.forward: Callable[[], None] | None = None
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._handle)

    @property
    def seconds_ago(self) -> float:
        """Since the first signal; 0 if none has come."""
        return 0 if self._at is None else time.monotonic() - self._at

    def interrupt(self) -> None:
        """From now on, a signal raises `Stopped` on the main thread. For work with no state."""

        def give_up() -> None:
            raise Stopped

        self.forward = give_up
        if self.requested:
            give_up()

    def _handle(self, *_: object) -> None:
        self.requested, self._at = True, self._at or time.monotonic()
        # The handler may have interrupted this thread inside `event.wait`, which holds the lock
        # that `set` needs.
        threading.Thread(target=self.event.set, daemon=True).start()
        if self.forward:
            self.forward()
