"""Checkpoint files.

Each is one NumPy `.npz` archive: arrays, and a JSON text named `state`. One file cannot arrive in
parts, and the archive's checksums show whether all of it has arrived.
"""

import json
import logging
import re
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pipemode.errors import ConfigError, TrainingError
from pipemode.job.instances import more_disk
from pipemode.storage.atomic import replacing
from pipemode.storage.markers import DRAFT, is_uploading, remove_marked
from pipemode.storage.scratch import is_full

log = logging.getLogger("pipemode")

VERSION = 1
_KEPT = 3
_NAME = re.compile(r"step-(\d+)-epoch-(\d+)\.npz")
_DAMAGE = (OSError, ValueError, KeyError, EOFError, NotImplementedError, zipfile.BadZipFile)


@dataclass
class Checkpoint:
    state: dict[str, Any]
    arrays: dict[str, list[Any]]
    """Lists of arrays, by what they belong to."""


def order(name: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", name)))


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._last_good: str | None = None

    def names(self) -> list[str]:
        """Newest first."""
        found = [path.name for path in self.folder.glob("*.npz") if _NAME.fullmatch(path.name)]
        return sorted(found, key=order, reverse=True)

    def read(self, name: str) -> Checkpoint | None:
        """None, with a warning, if the file is not whole."""
        try:
            with zipfile.ZipFile(self.folder / name) as archive:
                state = json.loads(_member(archive, "state").tobytes())
                if (version := state["version"]) == VERSION:
                    arrays = {
                        group: [_member(archive, f"{group}/{number}") for number in range(count)]
                        for group, count in state.pop("arrays").items()
                    }
                    self._last_good = name
                    return Checkpoint(state, arrays)
        except _DAMAGE as error:
            log.warning("checkpoint %s is incomplete or damaged (%s); passing it over", name, error)
            return None
        raise ConfigError(
            f"checkpoint {name} has format version {version!r}, and this release reads version "
            f"{VERSION}",
            "upgrade pipemode, or start afresh with --restart",
        )

    def newest_state(self) -> tuple[str, dict[str, Any]] | None:
        """With its checkpoint's name, and without reading the arrays."""
        for name in self.names():
            with suppress(*_DAMAGE), zipfile.ZipFile(self.folder / name) as archive:
                state = json.loads(_member(archive, "state").tobytes())
                return (name, state) if state["version"] == VERSION else None
        return None

    def write(self, checkpoint: Checkpoint, step: int, epoch: int) -> None:
        name = f"step-{step:09}-epoch-{epoch:04}.npz"
        counts = {group: len(arrays) for group, arrays in checkpoint.arrays.items()}
        text = json.dumps({**checkpoint.state, "version": VERSION, "arrays": counts})
        members: dict[str, Any] = {"state": np.frombuffer(text.encode(), np.uint8)}
        for group, arrays in checkpoint.arrays.items():
            members |= {f"{group}/{number}": array for number, array in enumerate(arrays)}
        try:
            with replacing(self.folder / name, draft=DRAFT, durable=True) as file:
                np.savez(file, **members)
        except OSError as error:
            raise self._unwritten(error, step) from error
        self._last_good = name
        for old in [other for other in self.names() if order(other) <= order(name)][_KEPT:]:
            if not is_uploading(self.folder / old):  # If it is, a later checkpoint removes it.
                remove_marked(self.folder / old)

    def _unwritten(self, error: OSError, step: int) -> TrainingError:
        full = is_full(error)
        cause = "the disk is full" if full else error.strerror
        advice = f"free some space or {more_disk()}" if full else "make it writable"
        kept = f"the last good one, {self._last_good}, is kept; " if self._last_good else ""
        return TrainingError(
            f"cannot write the checkpoint of step {step} in {self.folder}: {cause}",
            f"{kept}{advice}, and run the job again",
        )


def _member(archive: zipfile.ZipFile, name: str) -> Any:
    with archive.open(f"{name}.npy") as file:
        array = np.lib.format.read_array(file, allow_pickle=False)
        file.read()  # The checksum is compared at the end.
    return array
