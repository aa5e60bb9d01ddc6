"""The records of a File or FastFile channel: those that a pipe would have brought."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import cast

from pipemode.errors import ConfigError, StreamError
from pipemode.fields.base import Field
from pipemode.framing.detect import RECORDIO, TEXT, TFRECORD, detect_inflated
from pipemode.framing.parser import MAX_RECORD_BYTES, Chunk
from pipemode.framing.records import AUTO, Limits, RecordReader
from pipemode.listings.files import NamedFiles
from pipemode.storage.large import IN_MEMORY_BYTES, LargeFile
from pipemode.storage.locations import locate
from pipemode.stream.records.arrivals import Arrival, arrivals, dtype_of
from pipemode.wording import plural

log = logging.getLogger("pipemode")

_LINE_SUFFIXES = {".jsonl", ".ndjson", ".csv", ".tsv"}
_WHOLE_FILES = "whole files"


def folder_arrivals(
    folder: Path,
    read: Callable[[Path], Iterator[Chunk]],
    fields: Mapping[str, Field],
    record_format: str,
    limits: Limits,
) -> Iterator[Arrival]:
    paths = {name: folder / name for name in _data_files(folder)}
    heads = ((name, next(read(path), b"")) for name, path in paths.items())
    layout, count = layout_of(heads, fields, record_format), 0
    for name, path in paths.items():
        if layout == _WHOLE_FILES and _stays_on_disk(path, limits):
            yield Arrival([cast(bytes, LargeFile(path))], count, RECORDIO, name)
            count += 1
            continue
        for arrival in file_arrivals(name, read(path), layout, limits, count):
            count = arrival.first + len(arrival.records)
            yield arrival


def layout_of(
    heads: Iterable[tuple[str, Chunk]], fields: Mapping[str, Field], record_format: str
) -> str:
    """The first file that is not empty decides whether files hold records or each is one."""
    if record_format in (TFRECORD, TEXT):
        return record_format
    layouts = (_layout(Path(name), head, fields, record_format) for name, head in heads if head)
    return next(layouts, _WHOLE_FILES if record_format == RECORDIO else AUTO)


def file_arrivals(
    name: str, chunks: Iterable[Chunk], layout: str, limits: Limits, first: int
) -> Iterator[Arrival]:
    """One file's records, numbered from `first`."""
    try:
        if layout == _WHOLE_FILES:
            yield Arrival([_whole(chunks, limits, first)], first, RECORDIO, name)
        else:
            yield from arrivals(RecordReader(chunks, layout, limits, first), name)
    except StreamError as error:
        raise error.at(f"file {name!r}") from error.__cause__


def _stays_on_disk(path: Path, limits: Limits) -> bool:
    most = limits.max_record_bytes or sys.maxsize
    return bool(limits.collector) and IN_MEMORY_BYTES < path.stat().st_size <= most


def _data_files(folder: Path) -> list[str]:
    """There may be none, as one host of a sharded job may be sent nothing."""
    files = NamedFiles(locate(folder), is_folder=True)
    try:
        names = list(files.names())
    except ConfigError as error:
        raise StreamError(error.cause, "check the channel's data source") from error
    data = [name for name in names if not files.is_sidecar(name)]
    if passed := len(names) - len(data):
        log.info("%s: passed over %s beside the data", folder, plural(passed, "file"))
    return data


def _layout(path: Path, head: Chunk, fields: Mapping[str, Field], record_format: str) -> str:
    if (found := detect_inflated(head)) in (RECORDIO, TFRECORD):
        return found
    only_text = [dtype_of(field) for field in fields.values()] == ["str"]
    of_lines = only_text or _LINE_SUFFIXES.intersection(map(str.lower, path.suffixes))
    return TEXT if found == TEXT and record_format == AUTO and of_lines else _WHOLE_FILES


def _whole(chunks: Iterable[Chunk], limits: Limits, number: int) -> bytes:
    collector = limits.collector and limits.collector()
    limit = limits.max_record_bytes or (sys.maxsize if collector else MAX_RECORD_BYTES)
    pieces: list[Chunk] = []
    size = 0
    for chunk in chunks:
        (collector.write if collector else pieces.append)(chunk)
        if (size := size + len(chunk)) > limit:
            raise StreamError(
                f"the file is over the limit of {limit:,} bytes",
                "raise max_record_bytes",
                place=f"record {number}",
            )
    return collector.finish() if collector else b"".join(pieces)
