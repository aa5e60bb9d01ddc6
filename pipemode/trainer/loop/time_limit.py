"""Telling a stop at the job's time limit from other stops, which send the same signal.

Only the clock can tell. The service's has also run while each instance fetched the image and the
data, so a stop that comes a little early by ours still counts.
"""

import json
import os
import time
from contextlib import suppress
from pathlib import Path

from pipemode.storage.atomic import replacing
from pipemode.storage.markers import DRAFT

_NAME, _VERSION = ".clock.json", 1
_START_UP_SECONDS = 20 * 60
_EMULATED_START_UP_SECONDS = 10


class TimeLimit:
    """The limit covers every start of a spot job, so the time used is noted in `checkpoints`."""

    def __init__(self, checkpoints: Path) -> None:
        self.seconds = float(os.environ.get("PIPEMODE_MAX_RUN_SECONDS") or "inf")
        self._path, self._job = checkpoints / _NAME, os.environ.get("TRAINING_JOB_NAME")
        self._started = float(os.environ.get("_PIPEMODE_STARTED") or time.time())
        self._earlier: float = _START_UP_SECONDS
        if os.environ.get("LOCAL_PIPE_EMULATOR"):
            self._earlier = min(_EMULATED_START_UP_SECONDS, self.seconds / 4)
        with suppress(OSError, ValueError, KeyError, TypeError):
            noted = json.loads(self._path.read_bytes())
            if (noted["version"], noted["job"]) == (_VERSION, self._job):
                self._earlier += noted["seconds"]

    @property
    def reached(self) -> bool:
        return self._used >= self.seconds

    def note(self) -> None:
        if self._job and self.seconds < float("inf"):
            noted = {"version": _VERSION, "job": self._job, "seconds": self._used}
            # If the disk is full, the checkpoint that follows says so.
            with suppress(OSError), replacing(self._path, draft=_NAME + DRAFT) as file:
                file.write(json.dumps(noted).encode())

    @property
    def _used(self) -> float:
        return self._earlier + time.time() - self._started
