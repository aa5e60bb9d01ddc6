"""Rows as JSON Lines or CSV. Arrays that are too large for a row go to files beside it."""

import json
import math
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from itertools import chain
from typing import IO, Any

import numpy as np
import orjson

from pipemode.errors import ConfigError, needs_extra
from pipemode.inference.targets import SKIPPED
from pipemode.listings.suffixes import stem, suffix
from pipemode.prepare.manifest.writing import each_encoded
from pipemode.storage.locations import Location
from pipemode.storage.scratch import scratch_folder
from pipemode.stream.stages.shuffle import groups_of

Row = Mapping[str, Any]

_FINITE_JSON, _LINES_AT_ONCE = json.JSONEncoder(allow_nan=False, check_circular=False), 32
_OPTIONAL = {(SKIPPED,), ("time",), ("frame_time",)}
_QUOTED = re.compile(r'[,"\r\n]')
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def check_table(out: Location) -> None:
    if suffix(out.text) not in ("jsonl", "csv"):
        raise ConfigError(f"cannot tell the format of {out!r}", "end its name in .jsonl or .csv")


def write_rows(rows: Iterable[Row], out: Location, ragged: bool = False) -> list[Location]:
    """Nothing appears unless all is written. Returns the arrays' files.

    Those are HDF5 if the arrays are `ragged`, that is if their shapes may differ.
    """
    check_table(out)
    arrays: dict[str, tuple[Location, Any]] = {}

    def referring(row: Row) -> Iterator[tuple[str, Any]]:
        for name, value in row.items():
            if isinstance(value, np.ndarray):
                if name not in arrays:
                    part = re.sub(r"[^\w-]", "_", name)
                    part += f"-{len(arrays)}" * (part != name)
                    place = out.sibling(f"{stem(out.text)}.{part}.{'h5' if ragged else 'npy'}")
                    arrays[name] = place, stack.enter_context((_hdf5 if ragged else _npy)(place))
                place, append = arrays[name]
                value = {"file": place.text.rpartition("/")[2], "index": append(value)}
            yield name, value

    with ExitStack() as stack:
        file = stack.enter_context(out.created())
        write = _write_csv if suffix(out.text) == "csv" else _write_json_lines
        write((dict(referring(row)) for row in rows), file)
    return [place for place, _ in arrays.values()]


def for_json(value: Any) -> Any:
    """`value` with lists for arrays, and null for the numbers that JSON cannot hold."""
    if isinstance(value, np.ndarray):
        return for_json(value.tolist())
    if isinstance(value, Mapping):
        return {key: for_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [for_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def for_csv(value: Any) -> Any:
    """A spreadsheet would run text that starts as a formula does, but not after an apostrophe."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _write_json_lines(rows: Iterable[Row], file: IO[bytes]) -> None:
    for batch in groups_of(rows, _LINES_AT_ONCE):
        try:
            text = each_encoded(_FINITE_JSON, batch, "\n")
        except ValueError:  # Looking for the rare NaN first would take longer than writing.
            text = each_encoded(_FINITE_JSON, for_json(batch), "\n")
        file.write(text.encode())


def _write_csv(rows: Iterator[Row], file: IO[bytes]) -> None:
    """The first row that has an answer gives the columns."""
    early: list[Row] = []
    for row in rows:
        early.append(row)
        if SKIPPED not in row:
            break
    blocks = [block for block in _cells("", early[-1] if early else {}) if block != (SKIPPED,)]
    blanks = {block: "," * (len(block) - 1) for block in [*blocks, (SKIPPED,)]}
    needed = blanks.keys() - _OPTIONAL

    def write(cells: Iterable[str]) -> None:
        file.write(f"{','.join(cells)}\r\n".encode("utf-8", "backslashreplace"))

    write(map(_cell, chain(*blanks)))
    for row in chain(early, rows):
        cells = _cells("", row)
        if SKIPPED not in row and cells.keys() - _OPTIONAL != needed:
            raise ConfigError("the outputs differ in size, so they fit no columns", "write .jsonl")
        write(map(cells.get, blanks, blanks.values()))


def _cells(name: str, value: Any) -> dict[tuple[str, ...], str]:
    """A column for each of a value's parts, as in `label[0]` and `surface_probabilities[road]`.

    A list of classes has no fixed length, so it is one cell, in the form that a label table takes.
    Floats come as one text for all their columns: one by one, they took most of a row's time.
    """
    if not isinstance(value, dict | list):
        return {(name,): _cell(value)}
    if isinstance(value, dict):
        columns, parts = _columns(name, tuple(value)), [*value.values()]
    elif all(isinstance(part, str) for part in value):
        return {(name,): _cell(json.dumps(value, ensure_ascii=False))}
    else:
        columns, parts = _columns(name, range(len(value))) if value[1:] else (name,), value
    if name and parts and {*map(type, parts)} <= {float, type(None)}:
        text = orjson.dumps(parts).decode()[1:-1]  # JSON has no NaN or infinity.
        return {columns: ",".join(map(_cell, parts)) if "null" in text else text}
    cells: dict[tuple[str, ...], str] = {}
    for column, part in zip(columns, parts, strict=True):
        cells |= _cells(column, part)
    return cells


def _cell(value: Any) -> str:
    text = "" if value is None else str(for_csv(value))
    return '"' + text.replace('"', '""') + '"' if _QUOTED.search(text) else text


@lru_cache(4096)
def _columns(name: str, keys: Sequence[Any]) -> tuple[str, ...]:
    return tuple(f"{name}[{key}]" if name else str(key) for key in keys)


@contextmanager
def _npy(place: Location) -> Iterator[Any]:
    """Yield a function that adds an array along the first axis, and returns its index."""
    count, header = 0, {}

    def append(array: Any) -> int:
        nonlocal count
        header.update(np.lib.format.header_data_from_array_1_0(array[None].copy()))
        if not count:
            np.lib.format.write_array_header_1_0(file, header)
        file.write(array.tobytes())
        count += 1
        return count - 1

    with place.created() as file:
        yield append
        # NumPy leaves room in a header for the first axis to grow.
        file.seek(0)
        np.lib.format.write_array_header_1_0(
            file, header | {"shape": (count, *header["shape"][1:])}
        )


@contextmanager
def _hdf5(place: Location) -> Iterator[Any]:
    """As `_npy`, but each array is a dataset, named by its index."""
    with needs_extra("hdf5", "writing outputs whose shapes differ"):
        import h5py

    def append(array: Any) -> int:
        arrays[str(index := len(arrays))] = array
        return index

    with scratch_folder() as scratch:
        with h5py.File(scratch / "arrays.h5", "w") as arrays:
            yield append
        with place.created() as file, (scratch / "arrays.h5").open("rb") as written:
            shutil.copyfileobj(written, file)
