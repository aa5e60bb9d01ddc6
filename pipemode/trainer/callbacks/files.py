"""The files that a job's callbacks write in its folder.

That folder goes with the host. The checkpoints' folder is the one that outlives a spot
interruption and reaches `--out` from anywhere, so copies are kept there.
"""

import logging
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras

from pipemode.storage.atomic import replacing
from pipemode.storage.markers import DRAFT, is_marker, remove_marked
from pipemode.trainer.network.export import unwritten

log = logging.getLogger("pipemode")

_PATH_ATTRIBUTES = ("filename", "filepath", "log_dir")
"""Of CSVLogger, ModelCheckpoint and TensorBoard."""


class CallbackFiles:
    """Make this before the callbacks. It brings back what an earlier start kept."""

    def __init__(self, folder: Path, checkpoints: Path) -> None:
        self._folder, self._checkpoints = folder.resolve(), checkpoints.resolve()
        self.kept = checkpoints / "files"
        for name in _stamps(self.kept):
            if not (folder / name).exists():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(self.kept / name, folder / name)
        self._seen = _stamps(self._folder, self._checkpoints)

    def keep(self) -> None:
        """Bring the copies up to date."""
        now = _stamps(self._folder, self._checkpoints)
        try:
            for name in self._seen.keys() - now.keys():
                remove_marked(self.kept / name)
            for name, _ in now.items() - self._seen.items():
                with (
                    (self._folder / name).open("rb") as file,
                    replacing(self.kept / name, draft=DRAFT) as copy,
                ):
                    shutil.copyfileobj(file, copy)
        except OSError as error:
            raise unwritten("the callbacks' files", self.kept, error) from error
        self._seen = now

    def warn_of_strays(self, callbacks: Sequence[Any], root: Path) -> None:
        safe = [self._folder, self._checkpoints]
        safe += [(root / name).resolve() for name in ("model", "output")]
        for callback in callbacks:
            for path in filter(None, (getattr(callback, a, None) for a in _PATH_ATTRIBUTES)):
                if not any(map((self._folder / str(path)).resolve().is_relative_to, safe)):
                    log.warning(
                        "warning: %s writes to %s, which is lost with a container or an instance; "
                        "give it a path inside the job's folder, such as a plain file name.",
                        type(callback).__name__,
                        path,
                    )


def continue_logs(callbacks: Sequence[Any], epochs: int) -> None:
    """Have each `CSVLogger` go on after the rows of the first `epochs`, which are complete."""
    for callback in callbacks:
        if isinstance(callback, keras.callbacks.CSVLogger):
            callback.append, path = True, Path(callback.filename)
            if path.is_file():
                rows = path.read_bytes().splitlines(keepends=True)
                # The file may be ahead of the checkpoint, if the newest one was lost.
                while rows and _epoch_of(rows[-1], callback.sep) >= epochs:
                    rows.pop()
                path.write_bytes(b"".join(rows))


def _epoch_of(row: bytes, separator: str) -> int:
    first = row.partition(separator.encode())[0]
    return int(first) if first.isdigit() else -1


def _stamps(folder: Path, left_out: Path | None = None) -> dict[Path, tuple[int, int]]:
    stamps = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [n for n in folders if n != "__pycache__" and Path(parent, n) != left_out]
        for path in (Path(parent, name) for name in names if not is_marker(name)):
            if path.is_file():
                stat = path.stat()
                stamps[path.relative_to(folder)] = stat.st_size, stat.st_mtime_ns
    return stamps
