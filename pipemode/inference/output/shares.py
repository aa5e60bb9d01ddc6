"""Prediction on several hosts: what each is asked, the file that it leaves, and their merging.

A host's file is JSON Lines. The first line is a header. Each other is `[turn, row, arrays]`: the
number of the row's sequence in all the data, the row, and its large arrays as base64 `.npy`.
"""

import base64
import heapq
import io
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from pipemode.errors import ConfigError
from pipemode.inference.output.table import write_rows
from pipemode.storage.atomic import replacing
from pipemode.storage.locations import Location

Row = dict[str, Any]
_VERSION = 1
_SAME_RELEASE = "build the image from the same version of pipemode as the command"


class Task(BaseModel):
    version: Literal["1"] = "1"
    model: str
    data: str
    objects: str | None = None
    """The folder of a local manifest's objects, each named by its reference with URL escapes."""
    max_bad: int | None = None

    def hyperparameters(self) -> dict[str, str]:
        return {key: str(value) for key, value in self if value is not None}

    @classmethod
    def read(cls, hyperparameters: Mapping[str, str]) -> "Task":
        try:
            return cls.model_validate(hyperparameters)
        except ValidationError:
            raise ConfigError("this image cannot read the task", _SAME_RELEASE) from None


def write_share(rows: Iterable[tuple[int, Row]], folder: Path, host: int, *, ragged: bool) -> None:
    with replacing(_file(folder, host)) as file:
        file.write(json.dumps({"version": _VERSION, "ragged": ragged}).encode() + b"\n")
        for turn, row in rows:
            arrays = {name: _packed(v) for name, v in row.items() if isinstance(v, np.ndarray)}
            file.write(json.dumps([turn, row | dict.fromkeys(arrays), arrays]).encode() + b"\n")


def write_merged(folder: Path, hosts: int, out: Location) -> list[Location]:
    """Write the rows as one machine would have. Returns the files of their arrays."""
    with ExitStack() as stack:
        try:
            files = [stack.enter_context(_file(folder, host).open("rb")) for host in range(hosts)]
        except FileNotFoundError as error:
            cause = f"the job left no {Path(error.filename).name}, so its rows are not whole"
            raise ConfigError(cause, "see its log, and run it again") from None
        headers = [json.loads(file.readline()) for file in files]
        if headers[0]["version"] != _VERSION:
            raise ConfigError("the job's rows are in another format", _SAME_RELEASE)
        lines = heapq.merge(*(map(json.loads, file) for file in files), key=itemgetter(0))
        return write_rows(_rows(lines), out, headers[0]["ragged"])


def _rows(lines: Iterable[tuple[int, Row, dict[str, str]]]) -> Iterator[Row]:
    """A name that comes back later in the data goes on counting, though on another host."""
    counts: Counter[str] = Counter()
    last = None
    for turn, row, arrays in lines:
        name = row["sequence"]
        if (frame := (turn, name, row["frame"])) != last:  # A frame may have several rows.
            counts[name], last = counts[name] + 1, frame
        unpacked = {key: np.load(io.BytesIO(base64.b64decode(v))) for key, v in arrays.items()}
        yield row | {"frame": counts[name] - 1} | unpacked


def _packed(array: Any) -> str:
    np.save(buffer := io.BytesIO(), array, allow_pickle=False)
    return base64.b64encode(buffer.getvalue()).decode()


def _file(folder: Path, host: int) -> Path:
    return folder / f"rows-{host + 1}.jsonl"
