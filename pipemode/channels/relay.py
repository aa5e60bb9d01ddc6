"""Reading a FIFO without making its writer wait for the copy."""

import fcntl
import os
from contextlib import suppress


class Relay:
    """Moves a FIFO's pages to a private pipe, which copies nothing, and reads them from there.

    A pipe has one lock, which `read` and `write` each hold for the whole of their copy. This way
    the writer fills the FIFO again while we copy.
    """

    def __init__(self, fifo: int, size: int) -> None:
        self._fifo = fifo
        self._out, self._in = os.pipe()
        self._works = hasattr(os, "splice")
        # The default of 64 kB makes reader and writer take turns far more often.
        for descriptor in (fifo, self._in):
            with suppress(OSError, AttributeError):
                fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, size)

    def read_into(self, buffer: memoryview) -> int:
        """As a read of the FIFO itself that does not block."""
        if self._works:
            try:
                size = os.splice(self._fifo, self._in, len(buffer), flags=os.SPLICE_F_NONBLOCK)
            except BlockingIOError:
                raise
            except OSError:  # Some sandboxes have no splice.
                self._works = False
            else:
                done = 0
                while done < size:
                    done += os.readv(self._out, [buffer[done:]])
                return size
        return os.readv(self._fifo, [buffer])

    def close(self) -> None:
        os.close(self._in)
        os.close(self._out)
