"""SIGTERM and Ctrl-C, as a request to stop."""

import signal
import threading
from collections.abc import Callable

STOPPED = 128 + signal.SIGTERM
"""The exit code after a stop. Exit code 0 would tell SageMaker that the job had completed."""


class StopSignal:
    """Sets `event` on either signal. Make it on the main thread."""

    def __init__(self) -> None:
        self.requested = False
        self.event = threading.Event()
        self.forward: Callable[[], None] | None = None
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._handle)

    def _handle(self, *_: object) -> None:
        self.requested = True
        # The handler may have interrupted this thread inside `event.wait`, which holds the lock
        # that `set` needs.
        threading.Thread(target=self.event.set, daemon=True).start()
        if self.forward:
            self.forward()
