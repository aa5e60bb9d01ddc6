"""Giving SageMaker time to sync the last checkpoint: it does so only while the job runs."""

import os
import time
from contextlib import suppress
from pathlib import Path

from pipemode.errors import ConfigError
from pipemode.storage.markers import is_marker, is_uploading

_SECONDS = 30
_SECONDS_PER_BYTE = 1 / 20e6
_LONGEST_SECONDS = 90
"""Of the 120 that a stopped job has before it is killed."""


def _lags() -> bool:
    if os.environ.get("LOCAL_PIPE_EMULATOR"):
        return "LOCAL_PIPE_SYNC_LAGS" in os.environ
    return "TRAINING_JOB_ARN" in os.environ


class CheckpointSync:
    """How long a file in `checkpoints` is taken to need. On a local disk it needs no time."""

    def __init__(self, checkpoints: Path) -> None:
        self._checkpoints, self._lag, self._per_byte = checkpoints, 0.0, 0.0
        if given := os.environ.get("PIPEMODE_SYNC_SECONDS"):
            try:
                self._lag = float(given)
            except ValueError:
                cause = f"PIPEMODE_SYNC_SECONDS is {given!r}"
                raise ConfigError(cause, "set it to a number of seconds") from None
        elif _lags():
            self._lag, self._per_byte = _SECONDS, _SECONDS_PER_BYTE

    def seconds_to_stay(self, *, for_peers: bool, since_stop: float = 0) -> float:
        """`for_peers` is for a host whose exit would end the job, and so another host's sync."""
        if not self._lag:
            return 0
        now = time.time()
        synced = [now + self._lag if for_peers else now]
        for path in self._checkpoints.rglob("*"):
            with suppress(OSError):
                if path.is_file() and not is_marker(path.name):
                    stat = path.stat()
                    synced.append(stat.st_mtime + self._lag + stat.st_size * self._per_byte)
        return max(0, min(max(synced) - now, _LONGEST_SECONDS - since_stop))

    def stay(self, *, for_peers: bool, since_stop: float) -> None:
        """Wait that long, and then, within the same limit, while a file is marked as uploading."""
        limit = time.monotonic() + _LONGEST_SECONDS - since_stop
        if seconds := self.seconds_to_stay(for_peers=for_peers, since_stop=since_stop):
            print(f"waiting {seconds:.0f} s, for the last checkpoint to reach S3", flush=True)
            time.sleep(seconds)
        while self._lag and time.monotonic() < limit:
            if not any(map(is_uploading, self._checkpoints.rglob("*"))):
                return
            time.sleep(0.2)
