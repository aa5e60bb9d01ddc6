"""Keep two emulators out of one folder."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from local_pipe_emulator.errors import EmulatorError

WAIT_SECONDS = 5.0


@contextmanager
def claim(folder: Path) -> Iterator[int]:
    """Create and lock `folder`, and yield the lock's descriptor."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise EmulatorError(f"cannot use the folder {folder}: {cause}; choose another") from error
    try:
        if not os.access(folder, os.W_OK):
            raise EmulatorError(f"cannot write to the folder {folder}; choose another")
        deadline = time.monotonic() + WAIT_SECONDS  # A killed run may still be being cleared away.
        while not _lock(descriptor):
            if time.monotonic() > deadline:
                raise EmulatorError(f"another job is using {folder}; stop it, or choose another")
            time.sleep(0.02)
        try:
            yield descriptor
        finally:
            with suppress(OSError):  # A forked child shares the lock, and may outlive the block.
                fcntl.flock(descriptor, fcntl.LOCK_UN)
    finally:
        os.close(descriptor)


def _lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:  # Some network file systems cannot lock a folder.
        pass
    return True
