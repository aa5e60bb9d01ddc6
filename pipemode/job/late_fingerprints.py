"""Fingerprints that reach the trainer after its start, from a launcher on the same machine."""

import json
import logging
import os
import time
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path

from pipemode.job.rerun import Fingerprints
from pipemode.storage.atomic import replacing

log = logging.getLogger("pipemode")

VARIABLE = "_PIPEMODE_FINGERPRINTS"
"""Names the file that they will be in."""


def deliver(fingerprints: Fingerprints, path: Path) -> None:
    with replacing(path) as file:
        file.write(json.dumps(fingerprints).encode())


def with_late_ones(sent: Fingerprints) -> Fingerprints:
    """`sent` and any that are still to come, for which the first use of the result waits."""
    return _Awaited(sent, Path(path)) if (path := os.environ.get(VARIABLE)) else sent


class _Awaited(Mapping[str, Mapping[str, str]]):
    def __init__(self, sent: Fingerprints, path: Path) -> None:
        self._sent, self._path = sent, path

    @cached_property
    def _all(self) -> Fingerprints:
        """A stop does not end the wait, as it needs a checkpoint."""
        if not self._path.exists():
            log.info("the checkpoint waits until the manifests have been read to their end")
        while not self._path.exists():
            time.sleep(0.05)
        return {**self._sent, **json.loads(self._path.read_bytes())}

    def __getitem__(self, group: str) -> Mapping[str, str]:
        return self._all[group]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)
